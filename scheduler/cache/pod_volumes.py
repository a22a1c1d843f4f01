"""The volumes of a pod that limit where it can run."""

from typing import NamedTuple

from kube.objects import Json

# In-tree disks that a CSI driver now attaches: source field -> (plugin, driver, handle field).
_MIGRATED = {
    "awsElasticBlockStore": ("aws-ebs", "ebs.csi.aws.com", "volumeID"),
    "azureDisk": ("azure-disk", "disk.csi.azure.com", "diskURI"),
    "cinder": ("cinder", "cinder.csi.openstack.org", "volumeID"),
    "gcePersistentDisk": ("gce-pd", "pd.csi.storage.gke.io", "pdName"),
    "portworxVolume": ("portworx-volume", "pxd.portworx.com", "volumeID"),
    "vsphereVolume": ("vsphere-volume", "csi.vsphere.vmware.com", "volumePath"),
}
DRIVER_OF_PLUGIN = {f"kubernetes.io/{plugin}": driver for plugin, driver, _ in _MIGRATED.values()}


class Attachable(NamedTuple):
    driver: str
    handle: str


class PodVolume(NamedTuple):
    claim: str | None = None
    """`namespace/name`."""
    is_ephemeral: bool = False
    disks: tuple[tuple[str, ...], ...] = ()
    """Names of an inline disk, which a node can mount for one writer only."""
    is_read_only: bool = False
    attachable: Attachable | None = None


def attachable_of(source: Json) -> Attachable | None:
    """What a PersistentVolume's spec, or an inline volume, attaches to its node."""
    if handle := (source.get("csi") or {}).get("volumeHandle"):
        return Attachable(source["csi"]["driver"], handle)
    for field, (_, driver, handle_field) in _MIGRATED.items():
        if source.get(field):
            return Attachable(driver, source[field][handle_field])
    return None


def volumes_of(pod: Json) -> tuple[PodVolume, ...]:
    volumes = (_parsed(each, pod["metadata"]) for each in pod["spec"].get("volumes") or ())
    return tuple(each for each in volumes if each.claim or each.disks or each.attachable)


def _parsed(volume: Json, metadata: Json) -> PodVolume:
    namespace = metadata["namespace"]
    if source := volume.get("persistentVolumeClaim"):
        return PodVolume(f"{namespace}/{source['claimName']}")
    if volume.get("ephemeral"):
        return PodVolume(f"{namespace}/{metadata['name']}-{volume['name']}", is_ephemeral=True)
    disks: list[tuple[str, ...]] = []
    if source := volume.get("awsElasticBlockStore"):
        disks = [("ebs", source["volumeID"])]
    elif source := volume.get("gcePersistentDisk"):
        disks = [("gce", source["pdName"])]
    elif source := volume.get("iscsi"):
        disks = [("iscsi", source["iqn"])]
    elif source := volume.get("rbd"):
        disks = [("rbd", host, source["pool"], source["image"]) for host in source["monitors"]]
    # Not even readers can share an EBS disk.
    is_read_only = bool(source and source.get("readOnly") and "awsElasticBlockStore" not in volume)
    return PodVolume(
        disks=tuple(disks), is_read_only=is_read_only, attachable=attachable_of(volume)
    )
