"""The scheduler's mutable state: what is requested on each node, and the caches derived from that."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from kubeplace.core.model import MAX_REQUEST, Node, Pod, PodClass, PodTerm, Store, Tag, tags
from kubeplace.core.scheduler.cache.lasting import LastingCache
from kubeplace.core.scheduler.cache.node_tables import node_table_of
from kubeplace.core.scheduler.node_table import Ints, Known, NodeTable

P = ParamSpec("P")
T = TypeVar("T")

Watcher = Callable[[Pod, int, int], None]  # a pod, its node's row, and 1 if it came or -1 if it left


_MEMO_CELLS = 10_000_000  # entries times nodes; an entry holds a vector or two


class State:
    """Owns a store. Pods change through `put` and `remove` alone, and a change to the nodes must be announced."""

    def __init__(self, store: Store, table: NodeTable | None = None, lasting: LastingCache | None = None) -> None:
        self.store, self.lasting = store, LastingCache(store) if lasting is None else lasting
        self.version = 0  # counts the pods that came to a node or left one
        self.edits = 0  # counts all changes to pods, and to the set of nodes
        self.is_one_off = False  # whether the framework in use will not be kept
        self.frameworks: dict[PodClass, Any] = {}  # the compiled plugins for each class of pod
        self._memo: dict[Hashable, Any] = {}
        self._from_taints: dict[Hashable, Any] = {}  # the part of the memo that `retaint` drops
        self._watchers: dict[Tag, list[Watcher]] = {}
        self._use(table if table is not None else node_table_of(store.nodes, store.lineage), None)

    def _use(self, table: NodeTable, known: Known) -> None:
        self.table, requested = table, table.requested(self.store.node_info, known)
        # Each node's requests and then its capacities, side by side, since a binding reads and writes just one node.
        self.levels: Ints = np.vstack([requested, table.allocatable]).T.copy()
        self.requested: Ints = self.levels.T[: len(requested)]  # [resource, node]
        self._memo_limit = min(_MEMO_CELLS // (len(table) + 1), 20_000)
        self._journal: list[int] = []  # the rows last changed
        self._journal_limit = 2 * len(table)
        # Single cells are several times faster to reach through a memoryview.
        self._cells = {name: self.requested[row].data for name, row in table.resource_rows.items()}

    def free(self, resource: str) -> Ints:
        row = self.table.resource_row(resource)
        free: Ints = self.table.allocatable[row] - self.requested[row]
        return free

    def put(self, pod: Pod) -> None:
        """Add, bind or replace a pod."""
        old = self.store.pods.get(pod.key)
        if (old is None or old.spec is not pod.spec) and not all(map(self._is_carried, pod.spec.terms)):
            self.forget()  # a new affinity term may affect any class of pod
        self.store.put_pod(pod)
        self.edits += 1
        self.lasting.pod_changed(pod.cls.namespace, old, pod)
        stays = old and pod.holds_same_as(old)
        if old and old.occupied_node:
            self._moved(old, old.occupied_node, -1, not stays)
        if pod.occupied_node:
            self._moved(pod, pod.occupied_node, 1, not stays)

    def remove(self, key: str) -> Pod:
        pod = self.store.remove_pod(key)
        self.edits += 1
        self.lasting.pod_changed(pod.cls.namespace, pod, None)
        if pod.occupied_node:
            self._moved(pod, pod.occupied_node, -1, True)
        return pod

    def row_of(self, pod: Pod) -> int | None:
        """The row of the node whose resources the pod holds."""
        return self.table.rows.get(pod.occupied_node or "")

    def watch(self, any_of: Sequence[Tag], watcher: Watcher) -> None:
        """Call `watcher` for each bound pod with one of the tags: now, and whenever one is added or removed."""
        self.follow(any_of, watcher)
        rows = self.table.rows
        for pod in self.store.tagged(*any_of):
            if pod.node and (row := rows.get(pod.occupied_node or "")) is not None:
                watcher(pod, row, 1)

    def follow(self, any_of: Sequence[Tag], watcher: Watcher) -> None:
        """As `watch`, but only for future changes."""
        for tag in any_of:
            self._watchers.setdefault(tag, []).append(watcher)

    def changed_since(self, version: int) -> Sequence[int]:
        """The rows that may have changed."""
        start = len(self._journal) - (self.version - version)
        return self._journal[start:] if start >= 0 else range(len(self.table))

    def forget(self) -> None:
        """Drop all cached results. Needed after a change to a Service, a controller or storage."""
        self.lasting.memo, self.lasting.plugins = {}, {}
        self.frameworks, self._memo, self._from_taints, self._watchers = {}, {}, {}, {}

    def forget_all_but_lasting(self) -> None:
        for cls in self.frameworks.keys() - self.lasting.plugins.keys():
            self.lasting.plugins[cls] = self.frameworks[cls].lasting_plugins()
        self.frameworks, self._memo, self._from_taints, self._watchers = {}, {}, {}, {}

    def follow_nodes(self) -> None:
        """Follow the store after nodes were added, removed or edited."""
        earlier, self.edits = self.table, self.edits + 1
        self.forget_all_but_lasting()
        self._use(earlier.updated(self.store.nodes), (earlier, self.requested))
        if self.table.outline != earlier.outline:
            self.lasting.plugins = {}

    def retaint(self, changed: Iterable[Node]) -> None:
        """Follow the store after a change to nothing but some nodes' taints, cordons and conditions."""
        self.table = self.table.retainted(changed)
        self._from_taints = {}

    def cached_entries(self) -> int:
        return len(self.frameworks) + len(self._memo) + len(self._from_taints) + len(self.lasting)

    def forget_if_full(self) -> None:
        if self.cached_entries() > self._memo_limit:
            self.forget()

    def _is_carried(self, term: PodTerm) -> bool:
        """Whether a pod in the store has the term. If so, every cached framework has taken it into account."""
        if not (any_of := tags.covering(term.selector)[0]):
            return True  # it selects nothing
        carriers = self.store.keys(tags.with_term_on(any_of[0]))
        return any(term in self.store.pods[key].spec.terms for key in carriers)

    def _moved(self, pod: Pod, node: str, sign: int, changes_totals: bool) -> None:
        if (row := self.table.rows.get(node)) is None:
            return
        cells = self._cells
        for name, total in self.store.requested(node).items() if changes_totals else ():
            if name in cells:
                cells[name][row] = total if total < MAX_REQUEST else MAX_REQUEST
        self._journal.append(row)
        if len(self._journal) > self._journal_limit:
            del self._journal[: len(self.table)]
        self.version += 1
        if self._watchers:
            for tag in pod.cls.tags:
                for watcher in self._watchers.get(tag, ()):
                    watcher(pod, row, sign)


def cached_on_state(build: Callable[Concatenate[State, P], T]) -> Callable[Concatenate[State, P], T]:
    """Cache a function's result on the state, so that classes of pod with the same arguments share it."""

    @wraps(build)
    def recall(state: State, /, *arguments: P.args, **options: P.kwargs) -> T:
        key = (build, arguments, *options.items()) if options else (build, arguments)
        result: T | None = state._memo.get(key)
        if result is not None:
            return result
        tainted: T | None = state._from_taints.get(key)
        if tainted is not None:
            state.table.taint_reads += 1
            return tainted
        was_one_off, state.is_one_off = state.is_one_off, False  # what is kept must follow the pods
        reads, built = state.table.taint_reads, build(state, *arguments, **options)
        state.is_one_off = was_one_off
        (state._memo if reads == state.table.taint_reads else state._from_taints)[key] = built
        return built

    return recall


def cached_unless_one_off(build: Callable[Concatenate[State, P], T]) -> Callable[Concatenate[State, P], T]:
    """As `cached_on_state`, for what few classes share."""
    cached = cached_on_state(build)

    @wraps(build)
    def recall(state: State, /, *arguments: P.args, **options: P.kwargs) -> T:
        return (build if state.is_one_off else cached)(state, *arguments, **options)

    return recall
