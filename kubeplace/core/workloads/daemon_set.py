"""DaemonSets: one pod on each node that the template matches."""

from typing import ClassVar

from kubeplace.core.model import (
    BUILT_IN,
    NO_EXECUTE,
    NO_SCHEDULE,
    Node,
    Obj,
    Path,
    Pod,
    PodSpec,
    Toleration,
    dig,
    share,
    untolerated,
)
from kubeplace.core.workloads.base import REVISION_HASH, PodSet
from kubeplace.core.workloads.parts import RollingUpdate

_TOLERATIONS = (
    *(Toleration(BUILT_IN + key, None, NO_EXECUTE) for key in ("not-ready", "unreachable")),
    *(
        Toleration(BUILT_IN + key, None, NO_SCHEDULE)
        for key in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
    ),
)
_NO_NETWORK = Toleration(f"{BUILT_IN}network-unavailable", None, NO_SCHEDULE)


class DaemonSet(RollingUpdate):
    revision_label: ClassVar[str] = REVISION_HASH
    replicas_path: ClassVar[Path] = ()
    has_scale: ClassVar[bool] = False
    keeps_old_pods: ClassVar[bool] = False

    def pod_template(self, pod_set: PodSet, revision: str | None = None) -> Obj:
        shared = super().pod_template(pod_set, revision)
        return shared | {"spec": _with_tolerations(shared["spec"])}

    @property
    def rolls_out(self) -> bool:
        return bool(dig(self.spec, "updateStrategy").get("type") != "OnDelete")

    def rollout_limits(self, replicas: int) -> tuple[int, int]:
        settings = dig(self.spec, "updateStrategy", "rollingUpdate")
        if surge := share(settings.get("maxSurge", 0), replicas):
            return surge, 0
        return 0, max(share(settings.get("maxUnavailable", 1), replicas), 1)


def daemon_spec(daemon_set: Obj) -> PodSpec:
    """The spec that the DaemonSet controller matches against nodes, with the tolerations that it adds."""
    spec = _with_tolerations(dig(daemon_set, "spec", "template", "spec"))
    return PodSpec.of(spec, daemon_set["metadata"]["namespace"])


def daemon_runs_on(spec: PodSpec, node: Node) -> bool:
    """Whether the DaemonSet controller would create a pod for the node."""
    named = spec.manifest.get("nodeName") or node.name
    return named == node.name and spec.node_rules.admit(node) and not untolerated(node.taints, spec.tolerations)


def daemon_node(pod: Pod) -> str | None:
    """The node that a DaemonSet's pod is on, or is meant for."""
    if pod.node:
        return pod.node
    pins = [rule for term in pod.spec.node_rules.required or () for rule in term.on_name]
    return next((rule.values[0] for rule in pins if rule.operator == "In" and rule.values), None)


def _with_tolerations(spec: Obj) -> Obj:
    added = (*_TOLERATIONS, _NO_NETWORK) if spec.get("hostNetwork") else _TOLERATIONS
    own = [t for t in spec.get("tolerations", ()) if Toleration.of(t)._replace(seconds=None) not in added]
    return {**spec, "tolerations": own + [toleration.manifest() for toleration in added]}
