"""What keeps Karpenter from evicting a pod: the do-not-disrupt annotation, and PodDisruptionBudgets."""

import math
from typing import NamedTuple, TypeAlias

from kubeplace.addons.karpenter import managed
from kubeplace.core.model import BUDGET, NodeInfo, Obj, Pod, dig, format_duration, is_tolerated, parse_duration
from kubeplace.core.simulation import World

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"

_Eviction: TypeAlias = tuple[str, bool]  # all that the eviction API reads of a pod: its budget, and whether it is ready


class NodeProtection(NamedTuple):
    """What may protect one node's pods. It changes only with those pods, and not with their budgets' status."""

    until: float = 0  # one of them is protected until then, whatever its budget allows
    evictions: frozenset[_Eviction] = frozenset()


def is_drained(pod: Pod) -> bool:
    """Whether a drain evicts the pod. Static pods, and those that tolerate the disruption taint, end with the node."""
    return not is_tolerated(managed.DISRUPTED, pod.spec.tolerations) and not pod.is_static


class Protection:
    def __init__(self, world: World) -> None:
        self._world = world
        self._to_reschedule: dict[str, tuple[NodeInfo, list[Pod]]] = {}  # by node
        self._refused: set[_Eviction] = set()
        self._asked: dict[str, set[bool]] = {}  # by budget, the readiness of each eviction that `_refused` knows of
        self._changed_budgets: dict[str, None] = {}
        world.budgets.watchers.append(self._changed_budgets.setdefault)
        world.object_watchers.append(self._object_changed)

    def annotated_until(self, pod: Pod) -> float | None:
        """When the pod's do-not-disrupt annotation expires, or None if none is in force."""
        if (value := pod.annotations.get(DO_NOT_DISRUPT)) is None or not pod.active:
            return None
        if value == "true":
            return math.inf
        if value.isdigit() or not (seconds := parse_duration(value)):
            return None
        started = pod.status.get("startTime")
        end = (self._world.time_of(started) if started else 0) + seconds
        return None if self._world.clock.reached(end) else end

    def why_protected(self, pod: Pod) -> str:
        """Why Karpenter may not evict the pod now. Empty if it may."""
        if (end := self.annotated_until(pod)) is not None:
            until = "" if math.isinf(end) else f" until {format_duration(end)}"
            return f"the pod {pod.key} has the annotation {DO_NOT_DISRUPT}{until}"
        if self._world.budgets.over(pod) and is_drained(pod) and (why := self._world.budgets.objection(pod)):
            return f"the pod {pod.key} cannot be evicted: {why}"
        return ""

    def of_node(self, node: str) -> NodeProtection:
        until, evictions = 0.0, set[_Eviction]()
        for pod in self._world.store.node_info(node).pods:
            until = max(until, self.annotated_until(pod) or 0)
            if (keys := self._world.budgets.guarding(pod)) and is_drained(pod):
                evictions.add((keys[0], pod.healthy))
                until = until if len(keys) == 1 else math.inf
        for key, is_ready in sorted(evictions):
            if is_ready not in (asked := self._asked.setdefault(key, set())):
                asked.add(is_ready)
                self._changed_budgets[key] = None
        return NodeProtection(until, frozenset(evictions))

    def is_in_force(self, protection: NodeProtection) -> bool:
        """Whether `why_protected` has a reason for any of the node's pods."""
        if self._changed_budgets:
            self._ask_budgets()
        until, evictions = protection
        return not self._refused.isdisjoint(evictions) or (until > 0 and not self._world.clock.reached(until))

    def pods_to_reschedule(self, node: str) -> list[Pod]:
        """A node's pods that need room elsewhere. Those that may never be evicted get no new node, so are omitted."""
        info, known = self._world.store.node_info(node), self._to_reschedule.get(node)
        if known and known[0] is info:
            return known[1]
        pods = list(filter(managed.is_reschedulable, info.pods))
        pods = [pod for pod in pods if not pod.spec.manifest.get("resourceClaims")]  # it plans nothing for these
        unprotected = [pod for pod in pods if self.annotated_until(pod) is None]
        found = [pod for pod in unprotected if not self._is_never_evicted(pod)]
        if len(unprotected) == len(pods):  # an annotation may expire
            self._to_reschedule[node] = info, found
        return found

    def _ask_budgets(self) -> None:
        for key in self._changed_budgets:
            for is_ready in self._asked.get(key, ()):
                is_permitted = self._world.budgets.permits(key, is_ready)
                (self._refused.discard if is_permitted else self._refused.add)((key, is_ready))
        self._changed_budgets.clear()

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        if (new or old or {}).get("kind") == BUDGET:
            self._to_reschedule, self._refused, self._asked = {}, set(), {}

    def _is_never_evicted(self, pod: Pod) -> bool:
        keys = self._world.budgets.over(pod)
        if not keys or not pod.active or not is_drained(pod):
            return False
        spec = dig(self._world.store.all(BUDGET)[keys[0]], "spec")
        return len(keys) > 1 or spec.get("maxUnavailable") in (0, "0%") or spec.get("minAvailable") == "100%"
