"""Node changes that the scheduler has not been told of.

Telling it costs all that it has worked out. While a zone dies a node changes every few seconds, but most pods
were shut out of those nodes already, and so get the same answer from the old table.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache

from kubeplace.core.model import HOSTNAME, Node, Pod, PodClass, SpreadScope, Taint, Toleration, untolerated
from kubeplace.core.scheduler import Scheduler
from kubeplace.core.simulation.scheduling.queueing_hints import QueueingHints

_MAX_TRACES = 64  # each class of pod is held against each trace of a gone node, which must cost less than a new table

_ShutsOut = Callable[[tuple[Toleration, ...]], bool]  # whether a node is shut to a pod both before and after


@dataclass
class _GoneNodes:
    """The nodes that are gone, and still in the table. Most leave the same traces, which are kept once."""

    shifts: list[Callable[[SpreadScope], bool]] = field(default_factory=list)  # whether each alters a scope's domains
    taints: dict[tuple[Taint, ...], _ShutsOut] = field(default_factory=dict)
    left_behind: set[PodClass] = field(default_factory=set)  # of their pods that still count towards a spread
    hidden: dict[PodClass, int] = field(default_factory=dict)  # how many of them are known to be hidden from a class

    def __len__(self) -> int:
        return len(self.shifts)


class DeferredNodeChanges:
    def __init__(self, scheduler: Scheduler) -> None:
        self.shows_to_all = False  # whether the table is of no use to any pod, and need not follow the pods
        self._scheduler, self._store = scheduler, scheduler.store
        self._hints = QueueingHints(scheduler.store, scheduler.profiles)
        self._retainted: dict[str, Node] = {}
        self._taint_changes: dict[object, _ShutsOut] = {}  # one change of taints stands for all like it
        self._gone = _GoneNodes()
        self._up_to_date: set[PodClass] = set()  # the classes to which nothing that is deferred shows
        self._has_images = any(node.images for node in self._store.nodes.values())
        filters = ([plugin.name for plugin in profile.filters] for profile in scheduler.profiles.values())
        has_custom_filter = any(profile.has_custom_filter for profile in scheduler.profiles.values())
        self._taints_shut_out = all("TaintToleration" in names for names in filters) and not has_custom_filter

    def add(self, old: Node | None, new: Node | None) -> None:
        self._up_to_date.clear()
        if old and new and old.is_built_as(new):
            self._retainted[new.name] = new
            if (change := (old.taints, new.taints)) not in self._taint_changes:
                self._taint_changes[change] = _shutting_out(*change)
        elif old and not new and not self._has_images:  # ImageLocality goes by the number of nodes
            self._add_gone(old)
        else:
            self.shows_to_all, self._has_images = True, self._has_images or bool(new and new.images)

    def tell(self) -> None:
        if self.shows_to_all or self._gone:
            self._scheduler.nodes_changed()
            self.shows_to_all, self._gone = False, _GoneNodes()
            self._retainted, self._taint_changes = {}, {}
        elif self._retainted:
            self._tell_taints()

    def tell_what_shows_to(self, pod: Pod) -> None:
        """Tell of the changes that could alter which nodes pass for the pod, or their scores."""
        if pod.cls in self._up_to_date:
            return
        if self.shows_to_all or self._some_removal_shows(pod):
            self.tell()
        elif not self._is_shut_out(pod, self._taint_changes.values()):
            self._tell_taints()
        self._up_to_date.add(pod.cls)

    def _add_gone(self, node: Node) -> None:
        gone, pods = self._gone, self._store.pods_on(node.name)
        gone.shifts.append(self._hints.shifted_by(node, None))
        gone.taints.setdefault(node.taints, _shutting_out(node.taints, node.taints))
        gone.left_behind.update(pod.cls for pod in pods if not pod.terminating)
        is_mostly_gone = len(gone) > max(len(self._store.nodes), _MAX_TRACES)
        is_cluttered = len(gone.taints) + len(gone.left_behind) > _MAX_TRACES
        self.shows_to_all |= is_mostly_gone or is_cluttered or not all(map(_minds_only_its_own_node, pods))

    def _tell_taints(self) -> None:
        self._scheduler.taints_changed(self._retainted.values())
        self._retainted, self._taint_changes = {}, {}

    def _some_removal_shows(self, pod: Pod) -> bool:
        gone = self._gone
        if (hidden := gone.hidden.get(pod.cls, 0)) == len(gone):
            return False
        gone.hidden[pod.cls] = len(gone)
        return (
            bool(pod.cls.claims)
            or not _minds_only_its_own_node(pod)
            or not self._is_shut_out(pod, gone.taints.values())
            or any(_may_count(other, pod) for other in gone.left_behind)
            or any(shifts(scope) for scope in self._hints.scopes(pod) for shifts in gone.shifts[hidden:])
        )

    def _is_shut_out(self, pod: Pod, nodes: Iterable[_ShutsOut]) -> bool:
        return all(self._taints_shut_out and shuts_out(pod.spec.tolerations) for shuts_out in nodes)


def _shutting_out(before: tuple[Taint, ...], after: tuple[Taint, ...]) -> _ShutsOut:
    return cache(lambda tolerations: bool(untolerated(before, tolerations) and untolerated(after, tolerations)))


def _minds_only_its_own_node(pod: Pod) -> bool:
    return all(term.topology == HOSTNAME and not term.attracts for term in pod.spec.terms)


def _may_count(other: PodClass, pod: Pod) -> bool:
    """A default spread counts the pods behind the same Service or controller, which share a label."""
    if pod.spec.spread:
        return any(rule.selector.matches(other.labels) for rule in pod.spec.spread)
    return bool(other.labels.items() & pod.cls.labels.items())
