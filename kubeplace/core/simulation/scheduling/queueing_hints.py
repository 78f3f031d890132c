"""The plugins' queueing hints for each pod, and the tests of whether a change to the cluster matches them."""

from collections.abc import Callable, Hashable
from functools import cache, partial

from kubeplace.core.devices import classes_by_resource
from kubeplace.core.model import CLAIM_STATUSES, MAX_REQUEST, Amounts, Node, Pod, PodClass, PodSpec, SpreadScope, Store
from kubeplace.core.scheduler import PodTopologySpread, QueueingHint, SchedulerProfile, profile_for


class QueueingHints:
    def __init__(self, store: Store, profiles: dict[str, SchedulerProfile]) -> None:
        self._store, self._profiles = store, profiles
        self._hints: dict[PodClass, QueueingHint] = {}
        self._scopes: dict[PodSpec, list[SpreadScope]] = {}

    def hint(self, pod: Pod) -> QueueingHint:
        if (hint := self._hints.get(pod.cls)) is None:
            hint = self._hints[pod.cls] = profile_for(pod, self._profiles).queueing_hint(pod)
        return hint

    def equivalence_key(self, pod: Pod) -> Hashable:
        """Pods with the same key pass the same filters throughout a run, whoever owns them."""
        cls, profile = pod.cls, profile_for(pod, self._profiles)
        if profile.has_custom_filter or CLAIM_STATUSES in pod.status:
            return pod.key
        if PodTopologySpread.name in profile.args:  # its default constraints depend on the owner
            return cls
        return cls.spec, cls.claims, cls.refusal, *cls.labels.items()

    def scopes(self, pod: Pod) -> list[SpreadScope]:
        """The scopes of the pod's hard spread constraints."""
        if (scopes := self._scopes.get(pod.spec)) is None:
            may_spread = pod.spec.spread or PodTopologySpread.name in profile_for(pod, self._profiles).args
            scopes = self._scopes[pod.spec] = list(self.hint(pod).domains) if may_spread else []
        return scopes

    def room(self, node: Node, priority: int) -> Amounts:
        """The resources that a node would have free if all pods below `priority` were preempted."""
        store = self._store
        taken = dict(store.requested(node.name))
        if priority > store.priority_floor:
            lower_priority = [pod for pod in store.pods_on(node.name) if pod.spec.priority < priority]
            for pod in lower_priority:
                for name, value in pod.demand.items():
                    taken[name] -= value
        room = {name: value - taken.get(name, 0) for name, value in node.allocatable.items()}
        return room | {name: MAX_REQUEST for name in classes_by_resource(store) if name not in node.offered}

    def changes_domains(self, old: Node | None, new: Node | None) -> Callable[[SpreadScope], bool]:
        """Return a test of whether this node change could alter the domains that a spread constraint compares."""
        if old and new:
            return lambda scope: scope.tolerations is not None and old.taints != new.taints
        return cache(partial(self._is_alone_in_domain, old, new))

    def _is_alone_in_domain(self, old: Node | None, new: Node | None, scope: SpreadScope) -> bool:
        if not (node := old or new) or not scope.includes_node(node):
            return False
        value, nodes = node.labels[scope.topology], reversed(self._store.nodes.values())  # new nodes come in groups
        in_domain = (other for other in nodes if other.labels.get(scope.topology) == value and other is not new)
        return not any(map(scope.includes_node, in_domain))
