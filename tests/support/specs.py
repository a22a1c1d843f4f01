"""Short ways to write parts of pods and of the scorer's config."""

from kube.selectors import PREFERRED, REQUIRED

# For tests that set readings by hand, whatever pods run: none is waited for beyond its window, a
# fall is no pause, and nothing is learnt.
PROMPT_LOADS = {"warmUp": "0s", "impact": "none"}
# Seconds after which no started pod is waited for, by default.
WARMED_UP = 661


def expression(key, operator, *values):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}


def term(*expressions):
    return {"matchExpressions": list(expressions)}


def requiring(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def preferring(weight, preference):
    return {"nodeAffinity": {PREFERRED: [{"weight": weight, "preference": preference}]}}


def terms_of(pod):
    return pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]


def pod_term(labels, topology_key="kubernetes.io/hostname", **fields):
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": topology_key, **fields}


def spreading(labels, topology_key, mode="DoNotSchedule", max_skew=1):
    return {**pod_term(labels, topology_key), "whenUnsatisfiable": mode, "maxSkew": max_skew}


def deployment(pod, replicas=1, name="web"):
    labels = {"app": name}
    metadata = {"labels": labels, "annotations": pod["metadata"].get("annotations", {})}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": metadata, "spec": pod["spec"]},
        },
    }


def metric(query, ideal=0, worst=100, weight=1, **more):
    return {"query": query, "ideal": ideal, "worst": worst, "weight": weight, **more}
