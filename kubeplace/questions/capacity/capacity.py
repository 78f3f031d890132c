"""`capacity` and its result."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kubeplace.core.cluster import AMOUNT_TYPES, Cluster, NewNodes, amount_cells, frame, store_of
from kubeplace.core.devices import Gpus
from kubeplace.core.display import Document, Result, Section, bar_chart, chart_image, plain_bars
from kubeplace.core.io import Config
from kubeplace.core.model import CPU, MEMORY, Node, Note, Store, as_text, counted, gc_paused, is_gpu, progress, readable
from kubeplace.core.scheduler import Scheduler
from kubeplace.questions.capacity.headroom import Headroom, headroom, headroom_on
from kubeplace.questions.capacity.shapes import Shape, shapes_of
from kubeplace.questions.diagnosis import notes_on_cluster
from kubeplace.questions.pending import outcome_of

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd

_NO_POOL, _MAX_POOLS = "(no pool)", 30


class Capacity(Result):
    """How many more of each pod, or of each whole workload, fit. Each is counted alone, and preempts nothing.

    Attributes
    ----------
    count : int
        How many more fit. For several shapes, a dict by their names.
    limited_by : str
        What limits the count: a resource, such as ``cpu`` or ``pods``; a reason, such as ``spread``; ``quota`` for a
        ResourceQuota; ``queue`` for Kueue's quota; or ``gang`` if too few fit for their gang to start. For several
        shapes, a dict by their names.
    problems : list of str
        A sentence for each shape of which no more fit.
    unchecked : list of str
        What may yet stop the pods, and could not be judged. Unless it is empty, `count` may be too high.
    notes : list of str
        Everything in `unchecked`, and anything else that affects the answer.
    """

    _exported = ("count", "limited_by", "stranded", "notes", "by_pool", "by_node")

    def __init__(
        self, _scheduler: Scheduler, _headrooms: list[tuple[Shape, Headroom]], _several: bool, _notes: list[Note]
    ) -> None:
        self._scheduler, self._headrooms = _scheduler, _headrooms
        self._nodes = _scheduler.state.table.nodes
        counts = {shape.name: room.total for shape, room in _headrooms}
        limits = {shape.name: room.main_limit for shape, room in _headrooms}
        first = _headrooms[0][0].name
        self.count: Any = counts if _several else counts[first]
        self.limited_by: Any = limits if _several else limits[first]
        self._has_unchecked_input = any(note.is_unchecked for note in _notes)
        of_shapes = [f"{shape.name}: {gap}" for shape, room in _headrooms for gap in room.unchecked]
        self.unchecked = as_text([*of_shapes, *(note for note in _notes if note.is_unchecked)])
        self.problems = [line for line, (_, room) in zip(self._headlines(), _headrooms, strict=True) if not room.total]
        self.notes = as_text([*self.unchecked, *_notes, *self._caveats(_scheduler.store)])

    @cached_property
    def by_node(self) -> "pd.DataFrame":
        """A row per shape and node: `pod`, `node`, `pool`, `count` (always of pods) and `limited_by`."""
        rows = (
            (shape.name, node.name, node.pool, count, limit)
            for shape, room in self._headrooms
            for node, count, limit in zip(self._nodes, room.counts.tolist(), room.limits, strict=True)
        )
        return frame(rows, pod="string", node="string", pool="string", count="int64", limited_by="string")

    @cached_property
    def by_pool(self) -> "pd.DataFrame":
        """A row per shape and pool: `count` of pods, `limited_by`, `cpu` (cores), `memory` (bytes) and `gpu`.

        Each of those is given as `_idle`, which is free now, and as `_stranded`, which stays free once the pool
        has taken `count` more.
        """
        rows = []
        for shape, pool, room, idle in self._pools():
            taken = {name: sum(amounts.tolist()) for name, amounts in room.taken.items()}
            left = {name: free - taken.get(name, 0) for name, free in idle.items()}
            rows.append((shape.name, pool, room.total, room.main_limit, *amount_cells(idle), *amount_cells(left)))
        amounts = {f"{name}_{part}": kind for part in ("idle", "stranded") for name, kind in AMOUNT_TYPES.items()}
        return frame(rows, pod="string", pool="string", count="int64", limited_by="string", **amounts)

    @cached_property
    def stranded(self) -> list[str]:
        """A sentence for each pool that has enough free resources for a pod in total, but not on any one node."""
        found = []
        for shape, pool, room, idle in self._pools():
            demand, limit = self._gpus.demand(shape.pod), room.main_limit
            name = next(filter(is_gpu, demand), limit)
            is_open = not room.excluded.all() and not room.stopped_by and not shape.is_whole
            if is_open and not room.total and 0 < demand.get(name, 0) <= idle[name]:
                cause = shape.name if limit == name else f"{shape.name}, limited by {limit}"
                found.append(f"{pool}: {_stranded_text(name, idle[name], demand[name])} ({cause})")
        return found

    @cached_property
    def empty_node(self) -> "pd.DataFrame":
        """A row per shape and pool, for one new node of the pool once its DaemonSets' pods are on it.

        The columns are `count`, `limited_by`, and the room left for pods: `cpu` (cores), `memory` (bytes), `gpu`.
        """
        new_nodes, rows = NewNodes(self._scheduler.store), []
        for pool, members in self._rows_by_pool.items():
            nodes = [self._nodes[row] for row in members if not self._nodes[row].is_virtual]
            if not nodes:
                continue
            zones = Counter(node.zone for node in nodes)
            model = min(nodes, key=lambda node: (not node.ready, zones[node.zone]))
            (new,), store = new_nodes.copies(model, model.zone), self._scheduler.store.copy()
            new.put_in(store)
            grown, name = self._scheduler.on(store), new.node.name
            row, free = grown.state.table.rows[name], amount_cells(_free(Gpus(store), new.node))
            for shape, _ in self._headrooms:
                room = headroom_on(grown, shape, name)
                count = room.total if shape.is_whole else int(room.counts[row])
                rows.append((shape.name, pool, count, room.limits[row], *free))
        return frame(rows, pod="string", pool="string", count="int64", limited_by="string", **AMOUNT_TYPES)

    def chart(self) -> "alt.FacetChart":
        """How many more of each shape fit in each pool.

        Returns
        -------
        altair.FacetChart

        Examples
        --------
        >>> import kubeplace as kp
        >>> chart = kp.capacity(kp.example(), {"cpu": 4, "memory": "16Gi"}).chart()
        """
        table = self.by_pool
        largest = table.groupby("pool")["count"].sum().nlargest(_MAX_POOLS).index
        rows = table[table["pool"].isin(largest)][["pod", "pool", "count"]].itertuples(index=False, name=None)
        return bar_chart(plain_bars(rows), "More pods that fit")

    def _document(self) -> Document:
        sections = [
            Section("Pools", table=self._display_table() if self._nodes else None),
            Section("Stranded", self.stranded, ".stranded"),
            Section("Notes", self.notes, ".notes"),
        ]
        picture = chart_image(self.chart, "More pods that fit in each pool") if self._nodes else None
        return Document(self._headlines(), sections, picture)

    def _headlines(self) -> list[str]:
        lines = []
        for shape, room in self._headrooms:
            pods, nodes = int(room.counts.sum()), int((room.counts > 0).sum())
            if room.unchecked or self._has_unchecked_input:
                verb = "passes the checks made" if room.total == 1 else "pass the checks made"
            else:
                verb = "fits" if room.total == 1 else "fit"
            more = counted(room.total, "more copy", "more copies") if shape.is_whole else f"{room.total:,} more"
            answer = f"{more} {verb}"
            if shape.is_whole and pods:
                answer += f", with {counted(pods, 'pod')}"
            if pods:
                answer += f" on {counted(nodes, 'node')}"
            lines.append(f"{shape.name}: {answer}; limited by {room.main_limit}")
        return lines

    def _display_table(self) -> "pd.DataFrame":
        """Return `by_pool` in readable units, without the pools that exclude the pod."""
        table = self.by_pool[["pod", "pool", "count", "limited_by"]].copy()
        if len(self._headrooms) == 1:
            del table["pod"]
        if any(shape.is_whole for shape, _ in self._headrooms):
            table = table.rename(columns={"count": "pods"})
        for name, resource, scale in (("cpu", CPU, 1000), ("memory", MEMORY, 1), ("gpu", "gpu", 1)):
            if self.by_pool[f"{name}_idle"].any():
                pairs = self.by_pool[[f"{name}_stranded", f"{name}_idle"]].to_numpy() * scale
                table[f"{name} stranded of idle"] = [
                    " of ".join(readable(resource, round(v), 1) for v in p) for p in pairs
                ]
        is_open = [room.total > 0 or not room.excluded.all() for _, _, room, _ in self._pools()]
        return table[is_open] if any(is_open) else table

    @cached_property
    def _gpus(self) -> Gpus:
        return Gpus(self._scheduler.store)

    @cached_property
    def _rows_by_pool(self) -> dict[str, list[int]]:
        members: dict[str, list[int]] = {}
        for row, node in enumerate(self._nodes):
            members.setdefault(node.pool or _NO_POOL, []).append(row)
        return dict(sorted(members.items()))

    def _pools(self) -> Iterator[tuple[Shape, str, Headroom, Counter[str]]]:
        idle = {pool: Counter[str]() for pool in self._rows_by_pool}
        for node in self._nodes:
            if node.ready and not node.cordoned:
                idle[node.pool or _NO_POOL].update(_free(self._gpus, node))
        for shape, room in self._headrooms:
            yield from ((shape, pool, room.among(rows), idle[pool]) for pool, rows in self._rows_by_pool.items())

    def _caveats(self, store: Store) -> Iterator[str]:
        yield from notes_on_cluster(store, 0)
        for shape, room in self._headrooms:
            yield from (note for note in shape.notes if not note.is_unchecked)
            if room.stopped_by:
                yield f"{shape.name}: the next one is not admitted. {room.stopped_by}"
            if unready := sum(int(room.counts[row]) for row in room.counts.nonzero()[0] if not self._nodes[row].ready):
                yield f"{shape.name}: {unready:,} of those would be on nodes that are not Ready."


def capacity(cluster: Cluster, pod: Any, *, config: Config = None, whole: bool = False) -> Capacity:
    """Count how many more of a pod fit, under all the scheduler's rules, and say where and what runs out.

    Parameters
    ----------
    cluster : Cluster
        Left unchanged. Its Pending pods are placed first, as by `schedule`.
    pod : str, dict, path, DataFrame or list
        A pod or workload of the cluster (``"ml/train"``), a manifest or a file of them, a row as for
        `from_frames` (``{"cpu": 8, "memory": "64Gi", "gpu": 4}``), a table of rows, or a list of any of these.
    config : path, dict or Profile, optional
        A KubeSchedulerConfiguration; kube-scheduler's defaults when left out.
    whole : bool
        Count copies of a workload with all their pods, such as a Spark driver with its executors. Without it, each
        of a workload's pod sets is counted alone.

    Returns
    -------
    Capacity
        The count, what limits it, and the room by node and by pool. Quotas and queues bound the count too.

    Raises
    ------
    InputError
        If the cluster has no such pod, or Kubernetes would refuse the manifest.

    Examples
    --------
    >>> import kubeplace as kp
    >>> cluster = kp.from_frames([{"name": "n", "count": 2, "cpu": 8, "memory": "32Gi"}])
    >>> kp.capacity(cluster, {"cpu": 3, "memory": "4Gi"}).count
    4
    >>> kp.capacity(cluster, {"cpu": 3, "memory": "4Gi", "replicas": 3}, whole=True).count
    1
    """
    store, notes = store_of(cluster), list[Note]()
    shapes = shapes_of(store, pod, notes, bool(whole))
    several = len(shapes) > 1 or isinstance(pod, list | tuple) or hasattr(pod, "columns")
    outcome = outcome_of(cluster, config)
    scheduler = outcome.scheduler
    if placed := len(outcome.queue.bound):
        notes.append(Note(f"{counted(placed, 'Pending pod was', 'Pending pods were')} placed first."))
    with gc_paused(), progress("Counting", None, "pods") as advance:
        return Capacity(scheduler, [(shape, headroom(scheduler, shape, advance)) for shape in shapes], several, notes)


def _stranded_text(resource: str, idle: int, needed: int) -> str:
    have, need = readable(resource, idle), readable(resource, needed)
    if resource != CPU and not is_gpu(resource):
        return f"{have} of {resource} idle, but no {need} pod fits"
    unit = "CPU" if resource == CPU else "GPU"
    return f"{have} {unit if have == '1' else f'{unit}s'} idle, but no {need}-{unit} pod fits"


def _free(with_gpus: Gpus, node: Node) -> dict[str, int]:
    requested = with_gpus.requested(node)
    return {name: max(total - requested.get(name, 0), 0) for name, total in with_gpus.allocatable(node).items()}
