"""Node changes that have not been passed to the scheduler yet.

Updating the scheduler's nodes clears its caches. During a zone failure or a scale-down a node changes every few
seconds, but taints already keep most pods off those nodes, so the outdated node table gives them the same results.
Taint changes and node removals are therefore collected here. The invariant is that before the scheduler is asked about
a pod, `flush_for` applies every change that could alter that pod's feasible nodes or their scores.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache

from kubeplace.core.model import HOSTNAME, Labels, Node, Pod, PodClass, SpreadScope, Taint, Toleration, untolerated
from kubeplace.core.scheduler import Scheduler
from kubeplace.core.simulation.scheduling.queueing_hints import QueueingHints

# Each pod class is checked against each taint list and leftover pod's labels of the removed nodes. This limit keeps
# that cheaper than building a new node table.
_MAX_TRACKED = 64

_Excludes = Callable[[tuple[Toleration, ...]], bool]  # whether taints exclude a pod both before and after


@dataclass
class _RemovedNodes:
    """Removed nodes that are still in the table. Most share their taints and pod labels, which are stored once."""

    # For each node, whether its removal changes a scope's domains.
    domain_tests: list[Callable[[SpreadScope], bool]] = field(default_factory=list)
    taints: dict[tuple[Taint, ...], _Excludes] = field(default_factory=dict)
    leftovers: dict[object, Labels] = field(
        default_factory=dict
    )  # the labels of their pods that still count in a spread
    checked: dict[PodClass, int] = field(default_factory=dict)  # how many of the nodes are known not to affect a class

    def __len__(self) -> int:
        return len(self.domain_tests)


class DeferredNodeChanges:
    def __init__(self, scheduler: Scheduler) -> None:
        self._affects_all_pods = False
        self._scheduler, self._store = scheduler, scheduler.store
        self._hints = QueueingHints(scheduler.store, scheduler.profiles)
        self._retainted: dict[str, Node] = {}
        self._taint_changes: dict[object, _Excludes] = {}  # equal taint changes share one entry
        self._removed = _RemovedNodes()
        self._up_to_date: set[PodClass] = set()  # the classes that no deferred change affects
        self._has_images = any(node.images for node in self._store.nodes.values())
        filters = ([plugin.name for plugin in profile.filters] for profile in scheduler.profiles.values())
        has_custom_filter = any(profile.has_custom_filter for profile in scheduler.profiles.values())
        self._taints_are_enforced = all("TaintToleration" in names for names in filters) and not has_custom_filter

    def add(self, old: Node | None, new: Node | None) -> None:
        self._up_to_date.clear()
        if old and new and old.equals_ignoring_taints(new):
            self._retainted[new.name] = new
            if (change := (old.taints, new.taints)) not in self._taint_changes:
                self._taint_changes[change] = _exclusion_test(*change)
        elif old and not new and not self._has_images:  # ImageLocality's score depends on the node count
            self._add_removed(old)
        else:
            self._affects_all_pods, self._has_images = True, self._has_images or bool(new and new.images)

    def flush(self) -> None:
        """Apply all deferred changes."""
        if self._affects_all_pods or self._removed:
            self._scheduler.nodes_changed()
            self._affects_all_pods, self._removed = False, _RemovedNodes()
            self._retainted, self._taint_changes = {}, {}
        elif self._retainted:
            self._flush_taints()

    def flush_for(self, pod: Pod) -> None:
        """Apply the deferred changes that could alter which nodes pass for the pod, or their scores."""
        if pod.cls in self._up_to_date:
            return
        if self._affects_all_pods or self._any_removal_affects(pod):
            self.flush()
        elif not self._is_excluded(pod, self._taint_changes.values()):
            self._flush_taints()
        self._up_to_date.add(pod.cls)

    def _add_removed(self, node: Node) -> None:
        removed, pods = self._removed, self._store.pods_on(node.name)
        removed.domain_tests.append(self._hints.changes_domains(node, None))
        if node.taints not in removed.taints:
            removed.taints[node.taints] = _exclusion_test(node.taints, node.taints)
        removed.leftovers.update((tuple(pod.cls.labels.items()), pod.cls.labels) for pod in pods if not pod.terminating)
        is_mostly_removed = len(removed) > max(len(self._store.nodes), _MAX_TRACKED)
        tracks_too_much = len(removed.taints) + len(removed.leftovers) > _MAX_TRACKED
        affects_other_nodes = not all(map(_has_only_hostname_anti_affinity, pods))
        self._affects_all_pods |= is_mostly_removed or tracks_too_much or affects_other_nodes

    def _flush_taints(self) -> None:
        self._scheduler.taints_changed(self._retainted.values())
        self._retainted, self._taint_changes = {}, {}

    def _any_removal_affects(self, pod: Pod) -> bool:
        removed = self._removed
        if (checked := removed.checked.get(pod.cls, 0)) == len(removed):
            return False
        removed.checked[pod.cls] = len(removed)
        return (
            bool(pod.cls.claims)
            or not _has_only_hostname_anti_affinity(pod)
            or not self._is_excluded(pod, removed.taints.values())
            or any(_may_count(other, pod) for other in removed.leftovers.values())
            or any(test(scope) for scope in self._hints.scopes(pod) for test in removed.domain_tests[checked:])
        )

    def _is_excluded(self, pod: Pod, nodes: Iterable[_Excludes]) -> bool:
        return all(self._taints_are_enforced and excludes(pod.spec.tolerations) for excludes in nodes)


def _exclusion_test(before: tuple[Taint, ...], after: tuple[Taint, ...]) -> _Excludes:
    return cache(lambda tolerations: bool(untolerated(before, tolerations) and untolerated(after, tolerations)))


def _has_only_hostname_anti_affinity(pod: Pod) -> bool:
    return all(term.topology == HOSTNAME and not term.attracts for term in pod.spec.terms)


def _may_count(other: Labels, pod: Pod) -> bool:
    """Whether the pod's spread may count pods with these labels. A default one counts only pods that share a label."""
    if pod.spec.spread:
        return any(rule.selector.matches(other) for rule in pod.spec.spread)
    return bool(other.items() & pod.cls.labels.items())
