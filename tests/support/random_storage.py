"""The storage of a random cluster."""

from scheduler.cache.storage import SELECTED_NODE
from tests.support import volumes
from tests.support.lab import STORAGE
from tests.support.specs import expression, term
from tests.support.volumes import BOUND, DRIVER, NO_PROVISIONER

ZONE = "topology.kubernetes.io/zone"
TRACKED = "tracked.example.com"
SIZES = ["1Gi", "2G", "5Gi"]


class RandomStorage:
    def __init__(self, rng, lab, namespace, nodes):
        self._rng, self._api, self._namespace, self._nodes = rng, lab.api, namespace, nodes
        self._claims_path = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims"
        self._claims = ["missing"]
        self._create_classes()
        for number in range(10):
            self._create_bound_claim(f"bound-{number}")
        for number in range(12):
            self._create_unbound_claim(f"unbound-{number}")
        for number in range(8):
            self._create_static_volume(f"static-{number}")
        for node in nodes:
            self._create_limits(node)

    def pod_volumes(self):
        rng = self._rng
        names = rng.sample(self._claims, rng.choice([0, 0, 0, 1, 1, 2]))
        found = [volumes.mounting(name) for name in names]
        if rng.chance(0.06):
            found.append(volumes.ephemeral("scratch", volumes.claim_spec("zonal")))
        if rng.chance(0.3):
            disk = rng.choice(
                [
                    {
                        "iscsi": {
                            "iqn": "iqn.2001-04.com.example:a",
                            "targetPortal": "127.0.0.1",
                            "lun": 0,
                        }
                    },
                    {"rbd": {"image": "a", "monitors": rng.sample(["m1", "m2", "m3"], 1)}},
                ]
            )
            next(iter(disk.values()))["readOnly"] = rng.chance(0.5)
            found.append({"name": "inline", **disk})
        return found

    def create_ephemeral_claims(self, pod):
        """As the controller would, but sometimes late, or for another owner."""
        rng, metadata = self._rng, pod["metadata"]
        for each in pod["spec"].get("volumes", ()):
            if "ephemeral" in each and rng.chance(0.85):
                claim = volumes.claim(f"{metadata['name']}-{each['name']}", "zonal")
                uid = metadata["uid"] if rng.chance(0.85) else "another"
                owner = {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": uid}
                claim["metadata"]["ownerReferences"] = [{**owner, "controller": True}]
                self._api.post(self._claims_path, claim)

    def _create_classes(self):
        rng = self._rng
        zones = [
            {"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]}
            for zone in rng.sample("abc", 2)
        ]
        for each in (
            volumes.storage_class("local", NO_PROVISIONER),
            volumes.storage_class("zonal", allowedTopologies=zones),
            volumes.storage_class("tracked", TRACKED),
            volumes.storage_class("immediate", mode="Immediate"),
        ):
            self._api.post(f"{STORAGE}/storageclasses", each)
        self._api.post(
            f"{STORAGE}/csidrivers",
            {"metadata": {"name": TRACKED}, "spec": {"storageCapacity": True}},
        )
        for zone in "abc":
            capacity = {
                "metadata": {"name": zone},
                "storageClassName": "tracked",
                "nodeTopology": {"matchLabels": {ZONE: zone}} if rng.chance(0.9) else None,
                "capacity": rng.choice(SIZES),
                "maximumVolumeSize": rng.choice([None, *SIZES]),
            }
            self._api.post(f"{STORAGE}/namespaces/{self._namespace}/csistoragecapacities", capacity)

    def _volume_terms(self, probability):
        rng = self._rng

        def one():
            if rng.chance(0.15):
                return {"matchFields": [expression("metadata.name", "In", rng.choice(self._nodes))]}
            if rng.chance(0.5):
                return term(expression(ZONE, "In", *rng.sample("abc", 2)))
            return term(expression("kubernetes.io/hostname", "In", *rng.sample(self._nodes, 4)))

        return rng.some(one, probability)

    def _create_claim(self, claim):
        name = claim["metadata"]["name"]
        self._api.post(self._claims_path, claim)
        self._claims.append(name)
        if self._rng.chance(0.03):
            self._api.request("DELETE", f"{self._claims_path}/{name}")
        elif self._rng.chance(0.03):
            self._api.patch(f"{self._claims_path}/{name}/status", {"status": {"phase": "Lost"}})

    def _create_bound_claim(self, name):
        rng = self._rng
        modes = [rng.choice(["ReadWriteOnce", "ReadWriteOnce", "ReadWriteOncePod"])]
        zones = dict.fromkeys(
            [ZONE, "failure-domain.beta.kubernetes.io/zone"], ("a", "a__b", "b__c")
        )
        if rng.chance(0.95):
            terms, labels = self._volume_terms(0.4), rng.labels(zones, 0.2)
            volume = volumes.volume(name, "zonal", modes=modes, terms=terms, labels=labels)
            self._api.post("/api/v1/persistentvolumes", volume)
        annotations = BOUND if rng.chance(0.95) else {}
        self._create_claim(
            volumes.claim(name, "zonal", modes=modes, volumeName=name, annotations=annotations)
        )

    def _create_unbound_claim(self, name):
        rng = self._rng
        class_name = rng.choice(["local"] * 5 + ["zonal", "tracked"] * 3 + ["immediate", "unknown"])
        self._create_claim(
            volumes.claim(
                name,
                class_name,
                rng.choice(SIZES),
                [rng.choice(["ReadWriteOnce"] * 4 + ["ReadWriteMany"])],
                annotations=rng.labels({SELECTED_NODE: self._nodes}, 0.12),
                selector={"matchLabels": {"fast": "yes"}} if rng.chance(0.15) else None,
                volumeMode="Block" if rng.chance(0.08) else None,
            )
        )

    def _create_static_volume(self, name):
        rng = self._rng
        reference = {"namespace": self._namespace, "name": f"unbound-{rng.randrange(14)}"}
        volume = volumes.volume(
            name,
            rng.choice(["local", "local", "local", "zonal"]),
            rng.choice([*SIZES, "9Gi"]),
            ["ReadWriteOnce", *(["ReadWriteMany"] if rng.chance(0.4) else [])],
            terms=self._volume_terms(0.9),
            labels=rng.labels({"fast": ["yes"]}, 0.5),
            volumeMode="Block" if rng.chance(0.1) else None,
            claimRef=reference if rng.chance(0.15) else None,
        )
        self._api.post("/api/v1/persistentvolumes", volume)
        if rng.chance(0.9):
            self._api.patch(
                f"/api/v1/persistentvolumes/{name}/status", {"status": {"phase": "Available"}}
            )

    def _create_limits(self, node):
        rng = self._rng
        if rng.chance(0.6):
            driver = {"name": DRIVER, "nodeID": node, "allocatable": {"count": rng.randint(0, 2)}}
            self._api.post(
                f"{STORAGE}/csinodes", {"metadata": {"name": node}, "spec": {"drivers": [driver]}}
            )
        if rng.chance(0.3):
            source = {"persistentVolumeName": f"bound-{rng.randrange(10)}"}
            spec = {"attacher": DRIVER, "nodeName": node, "source": source}
            self._api.post(
                f"{STORAGE}/volumeattachments", {"metadata": {"name": node}, "spec": spec}
            )
