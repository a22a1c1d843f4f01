"""Storage objects."""

DRIVER = "disk.example.com"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
BOUND = {"pv.kubernetes.io/bind-completed": "yes"}


def storage_class(name, provisioner=DRIVER, mode="WaitForFirstConsumer", **fields):
    return {
        "metadata": {"name": name},
        "provisioner": provisioner,
        "volumeBindingMode": mode,
        **fields,
    }


def claim_spec(class_name, size="1Gi", modes=("ReadWriteOnce",), **fields):
    resources = {"requests": {"storage": size}}
    return {
        "storageClassName": class_name,
        "accessModes": list(modes),
        "resources": resources,
        **fields,
    }


def claim(name, *arguments, annotations=None, **fields):
    metadata = {"name": name, "annotations": annotations or {}}
    return {"metadata": metadata, "spec": claim_spec(*arguments, **fields)}


def volume(
    name, class_name, size="1Gi", modes=("ReadWriteOnce",), *, terms=(), labels=None, **fields
):
    spec = {
        "storageClassName": class_name,
        "capacity": {"storage": size},
        "accessModes": list(modes),
        "csi": {"driver": DRIVER, "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": list(terms)}} if terms else None,
        **fields,
    }
    return {"metadata": {"name": name, "labels": labels or {}}, "spec": spec}


def mounting(claim_name):
    return {"name": claim_name, "persistentVolumeClaim": {"claimName": claim_name}}


def ephemeral(name, spec):
    return {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}
