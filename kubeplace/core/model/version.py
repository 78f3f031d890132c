"""The Kubernetes versions that kubeplace models, and all that differs between them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from kubeplace.core.model.nodes import Node
from kubeplace.core.model.objects import dig
from kubeplace.errors import InputError

_RELEASE = re.compile(r"v?1\.([0-9]{1,3})(?:[.+-].*)?")


@dataclass(frozen=True)
class KubernetesVersion:
    """The defaults are those of the newest version."""

    minor: int
    stands_in_for: int | None = None  # the cluster's own minor version, if that is not modelled

    # What counts
    pod_level_resources: bool = True
    sidecar_host_ports: bool = True
    resize_status: bool = True
    balances_pods_without_requests: bool = False

    # kube-scheduler's words
    message_names_taint: bool = False
    dynamic_resources_post_filter: bool = True  # "no new claims to deallocate"
    preemption_skips_small_nodes: bool = True  # else a node that is too small has "No preemption victims found"
    volume_affinity_message: str = "node(s) didn't match PersistentVolume's node affinity"
    claim_in_use_message: str = (
        "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode"
        " already in-use by another pod"
    )

    # Cluster Autoscaler's defaults, under the names of its flags
    autoscaler_flags: tuple[tuple[str, object], ...] = ()

    def __str__(self) -> str:
        return f"1.{self.minor}"

    def remark(self) -> str:
        return (
            f"Kubernetes 1.{self.stands_in_for} is not modelled. These are the answers of {self}, the nearest that is,"
            " whose words and scores may differ."
        )


NEWEST = KubernetesVersion(34)
_1_33 = replace(
    NEWEST,
    minor=33,
    pod_level_resources=False,
    sidecar_host_ports=False,
    message_names_taint=True,
    dynamic_resources_post_filter=False,
    preemption_skips_small_nodes=False,
    claim_in_use_message="node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode",
    autoscaler_flags=(("cordon_node_before_terminating", False),),
)
_1_32 = replace(
    _1_33,
    minor=32,
    resize_status=False,
    balances_pods_without_requests=True,
    volume_affinity_message="node(s) had volume node affinity conflict",
    autoscaler_flags=(
        *_1_33.autoscaler_flags,
        ("expander", ("random",)),
        ("blocking_system_pod_distruption_timeout", float("inf")),
    ),
)
VERSIONS = (_1_32, _1_33, NEWEST)


def nearest_version(minor: int) -> KubernetesVersion:
    nearest = min(VERSIONS, key=lambda version: abs(version.minor - minor))
    return nearest if nearest.minor == minor else replace(nearest, stands_in_for=minor)


def minor_of(given: object) -> int:
    """The 33 of ``"1.33"`` or ``"v1.33.4-eks-1"``."""
    release = _RELEASE.fullmatch(given.strip()) if isinstance(given, str) else None
    if not release:
        raise InputError(f"must be text like '1.33', not {given!r}.", field="kubernetes")
    return int(release[1])


def minor_of_nodes(nodes: Iterable[Node]) -> int | None:
    """The newest kubelet's, since no kubelet may be newer than its control plane."""
    versions = {dig(node.manifest, "status", "nodeInfo").get("kubeletVersion", "") for node in nodes}
    return max((int(release[1]) for release in map(_RELEASE.fullmatch, versions) if release), default=None)
