"""The in-tree volume types that have been migrated to CSI drivers."""

from typing import NamedTuple


class MigratedDisk(NamedTuple):
    provisioner: str
    driver: str
    id_field: str


MIGRATED_DISKS = {
    "awsElasticBlockStore": MigratedDisk("kubernetes.io/aws-ebs", "ebs.csi.aws.com", "volumeID"),
    "azureDisk": MigratedDisk("kubernetes.io/azure-disk", "disk.csi.azure.com", "diskURI"),
    "cinder": MigratedDisk("kubernetes.io/cinder", "cinder.csi.openstack.org", "volumeID"),
    "gcePersistentDisk": MigratedDisk("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "pdName"),
}
