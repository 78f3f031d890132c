"""The autoscaler's cluster snapshot: a copy in which nodes are added and removed, and only filters run.

The autoscaler adds and removes nodes all the time, and each such change would need a new node table in the scheduler,
which is slow to build. So the table may hold placeholders: rows for nodes that are not added yet, or already removed. A
mask keeps pods off them. Placeholders must never change a filter's result, so when they would add a topology domain to
a pod's spread constraint, the table is rebuilt without them.
"""

from collections.abc import Callable, Collection, Hashable, Iterable

import numpy as np

from kubeplace.core.cluster import NewNode
from kubeplace.core.model import CPU, Node, Obj, Pod, Store, untolerated
from kubeplace.core.scheduler import Failure, FrameworkPlugin, Mask, Reason, Scheduler, domains_in, taint_failure
from kubeplace.core.simulation import QueueingHints

FilterFailures = list[tuple[FrameworkPlugin | None, Failure]]  # each with its plugin; None if no node was tried


class Snapshot:
    def __init__(self, store: Store, scheduler_on: Callable[[Store], Scheduler], hints: QueueingHints) -> None:
        self.store = store
        self.placeholders_skew_spread = False  # whether placeholders have ever added a domain to a pod's spread
        self._scheduler_on, self._hints = scheduler_on, hints
        self._scheduler: Scheduler | None = None
        self._placeholders: set[str] = set()
        self.closed: set[str] = set()  # nodes that exist, but accept no pods
        self._is_real = self._is_open = np.zeros(0, dtype=bool)  # per table row: not a placeholder; accepts pods
        self._retainted: dict[str, Node] = {}  # closed nodes whose taints are out of date in the table
        self._last_row = -1

    @property
    def scheduler(self) -> Scheduler:
        if not self._scheduler:
            self._scheduler, self._retainted = self._scheduler_on(self.store), {}
            table = self._scheduler.state.table
            self._is_real, self._is_open = table.everywhere(True), table.everywhere(True)
            for name in self._placeholders | self.closed:
                self._update_masks(name)
        return self._scheduler

    def release(self) -> None:
        """Drop the node table and the caches derived from it. They are rebuilt on demand."""
        if self._scheduler:
            self._scheduler.release_caches()
        self._scheduler = None

    # Nodes

    def add_placeholders(self, templates: Iterable[NewNode]) -> None:
        """Put nodes that may be added later into the table, as placeholders."""
        for node, _, drivers, _ in templates:
            if node.name not in self.store.nodes:
                self.store.nodes[node.name] = node
                self._placeholders.add(node.name)
                self.release()
                if drivers:
                    self.store.put(drivers)

    def add(self, template: NewNode) -> None:
        self.add_placeholders([template])
        self._placeholders.discard(template.node.name)
        self._update_masks(template.node.name)
        for pod in template.pods:
            self.put(pod)

    def remove_node(self, name: str) -> None:
        """Undo `add`."""
        for pod in self.store.pods_on(name):
            self.remove(pod.key)
        self.hide(name)

    def hide(self, name: str) -> None:
        """Turn a node into a placeholder. Any pods that are left on it must not affect other nodes."""
        if name in self.store.nodes:
            self._placeholders.add(name)
            self._update_masks(name)

    def set_closed(self, name: str, closed: bool) -> None:
        if closed:
            self.closed.add(name)
        else:
            self.closed.discard(name)
        self._update_masks(name)

    def replace_node(self, node: Node) -> None:
        """Update a node. A closed node's taints matter only to a spread that honours taints, so they are deferred."""
        if old := self.store.nodes.get(node.name):
            self.store.nodes[node.name] = node
            self._retainted[node.name] = node
            if not old.equals_ignoring_taints(node):
                self.release()
            elif node.name not in self.closed:
                self._flush_taints()

    # Pods and other objects

    def put(self, pod: Pod) -> None:
        if self._scheduler:
            self._scheduler.state.put(pod)
        else:
            self.store.put_pod(pod)

    def remove(self, key: str) -> None:
        if self._scheduler:
            self._scheduler.state.remove(key)
        else:
            self.store.remove_pod(key)

    def unbind(self, pod: Pod) -> None:
        """Unbind a pod that will be placed again. Removing the only pod with some affinity term clears all caches."""
        self.put(pod.unbound())

    def put_object(self, obj: Obj) -> None:
        self.store.put(obj)
        if self._scheduler:
            self._scheduler.objects_changed()

    def place(self, pod: Pod, among: Collection[str] | None = None, *, hint: str = "") -> str:
        """Bind the pod to the hinted node, or to the next that passes after the last one used. Empty if none does."""
        passing = ~self._failing(pod) & self._is_open
        table = self.scheduler.state.table
        if not (hint in table.rows and passing[table.rows[hint]] and (among is None or hint in among)):
            rows = passing.nonzero()[0] if among is None else self._rows_among(among, passing)
            if not len(rows):
                return ""
            self._last_row = rows.item(int(np.searchsorted(rows, self._last_row, side="right")) % len(rows))
            hint = table.nodes[self._last_row].name
        self.put(pod.bound_to(hint))
        return hint

    def free_cpu_excluding(self, name: str) -> int:
        """The total free CPU on the other nodes that accept pods."""
        state = self.scheduler.state
        free = state.free(CPU).clip(0) * self._is_open
        return int(free.sum() - free[state.table.rows[name]])

    def has_room(self, pod: Pod, name: str) -> bool:
        """A cheap precheck of the pod's requests alone. If it fails, the filters would fail too."""
        room, taken = self.store.nodes[name].allocatable, self.store.requested(name)
        return all(room.get(each, 0) - taken.get(each, 0) >= need for each, need in self._hints.hint(pod).requests)

    def equivalence_key(self, pod: Pod) -> Hashable:
        return self._hints.equivalence_key(pod)

    def passes(self, pod: Pod, name: str) -> bool:
        """Whether the filters let a pod that is not in the snapshot onto the node."""
        failing = self._failing(pod)
        row = self.scheduler.state.table.rows.get(name)
        return row is not None and not failing[row]

    def failures(self, pod: Pod, name: str) -> FilterFailures:
        """The filter failures on one node, worded as the autoscaler words them."""
        if self.passes(pod, name):
            return []
        framework, row = self.scheduler.framework_for(pod), self.scheduler.state.table.rows[name]
        if framework.refusal:
            return [(None, Failure(framework.refusal.reason, framework.refusal.message, unresolvable=True))]
        found = {each.failure.message: each for each in framework.rejections(pod).each if each.reported[row]}
        return [(each.plugin, self._with_taint_name(each.failure, pod, name)) for each in found.values()]

    def _with_taint_name(self, failure: Failure, pod: Pod, name: str) -> Failure:
        if failure.reason is not Reason.TAINT:
            return failure
        return taint_failure(untolerated(self.store.nodes[name].taints, pod.spec.tolerations)[0])

    def _flush_taints(self) -> None:
        if self._scheduler:
            self._scheduler.taints_changed(self._retainted.values())
        self._retainted = {}

    def _update_masks(self, name: str) -> None:
        if self._scheduler and (row := self._scheduler.state.table.rows.get(name)) is not None:
            self._is_real[row] = name not in self._placeholders
            self._is_open[row] = name not in self._placeholders and name not in self.closed

    def _rows_among(self, names: Collection[str], passing: Mask) -> np.ndarray:
        known = self.scheduler.state.table.rows
        rows = np.sort(np.array([known[name] for name in names if name in known], dtype=np.int64))
        return rows[passing[rows]]

    def _failing(self, pod: Pod) -> Mask:
        scopes = self._hints.scopes(pod)
        if self._retainted and any(scope.tolerations is not None for scope in scopes):
            self._flush_taints()
        if scopes and self._placeholders and self._placeholders_add_a_domain(pod):
            for name in self._placeholders:
                del self.store.nodes[name]
            self._placeholders, self.placeholders_skew_spread = set(), True
            self.release()
        return self.scheduler.framework_for(pod).failing(pod)

    def _placeholders_add_a_domain(self, pod: Pod) -> bool:
        state = self.scheduler.state
        columns = (domains_in(state, scope) for scope in self._hints.scopes(pod))
        return any(len(domains.only(self._is_real).in_use) < len(domains.in_use) for domains in columns)
