"""Whom a change of taints would evict."""

from kubeplace.model.pods import Pod
from kubeplace.model.store import Store
from kubeplace.model.taints import NO_EXECUTE, Taint, Toleration


def stay(taints: tuple[Taint, ...], tolerations: tuple[Toleration, ...]) -> float:
    """The seconds for which a pod may stay. For each taint the first matching toleration counts, not the shortest."""
    firsts = [
        next((t for t in tolerations if t.tolerates(taint)), None) for taint in taints if taint.effect == NO_EXECUTE
    ]
    limits = (0 if first is None else first.seconds for first in firsts)
    return min((max(limit, 0) for limit in limits if limit is not None), default=float("inf"))


def newly_exposed(before: Store, after: Store) -> list[tuple[Pod, float]]:
    """The pods that the NoExecute taints of `after` would evict and those of `before` not, with their seconds left."""
    exposed = []
    for name, node in after.nodes.items():
        old = before.nodes.get(name, node)
        if old is not node and any(taint.effect == NO_EXECUTE and taint not in old.taints for taint in node.taints):
            for pod in after.pods_on(name):
                if pod.active and (left := stay(node.taints, pod.spec.tolerations)) < stay(
                    old.taints, pod.spec.tolerations
                ):
                    exposed.append((pod, left))
    return sorted(exposed, key=lambda entry: (entry[1], entry[0].key))
