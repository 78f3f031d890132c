"""A store as DataFrames. CPU is in cores and memory in bytes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from kubeplace.core.devices import Gpus
from kubeplace.core.model import CPU, MEMORY, PODS, Store, gc_paused, gpus

if TYPE_CHECKING:
    import pandas as pd

AMOUNT_TYPES = {"cpu": "float64", "memory": "int64", "gpu": "int64"}


def frame(rows: Iterable[Sequence[Any]], **types: str) -> "pd.DataFrame":
    """A DataFrame with the columns and types given, even when it has no rows."""
    with gc_paused():  # or importing pandas would trigger several collections over a large cluster
        import pandas as pd

        from kubeplace.core.cluster.full_text import FullTextFrame

        columns = list(zip(*rows, strict=True)) or [()] * len(types)
        typed = zip(types.items(), columns, strict=True)
        return FullTextFrame({name: pd.Series(values, dtype=kind) for (name, kind), values in typed})


def node_table(store: Store) -> "pd.DataFrame":
    with_gpus = Gpus(store)
    rows = (
        (
            node.name,
            node.pool,
            node.zone,
            *amount_cells(with_gpus.allocatable(node)),
            min(node.allocatable.get(PODS, 0), 2**63 - 1),
            *amount_cells(with_gpus.requested(node)),
            store.requested(node.name).get(PODS, 0),
            node.ready,
            node.cordoned,
            ",".join(map(str, node.taints)),
        )
        for node in store.nodes.values()
    )
    room = AMOUNT_TYPES | {"pods": "int64"}
    requested = {f"{name}_requested": kind for name, kind in room.items()}
    names = {"node": "string", "pool": "string", "zone": "string"}
    return frame(rows, **names, **room, **requested, ready="bool", cordoned="bool", taints="string")


def pod_table(store: Store) -> "pd.DataFrame":
    with_gpus = Gpus(store)
    rows = (
        (
            pod.key,
            pod.cls.owner,
            pod.node,
            pod.phase,
            *amount_cells(with_gpus.demand(pod)),
            pod.spec.priority,
            pod.cls.namespace,
            pod.terminating,
        )
        for pod in store.pods.values()
    )
    names = dict.fromkeys(("pod", "owner", "node", "phase"), "string")
    return frame(rows, **names, **AMOUNT_TYPES, priority="int64", namespace="string", terminating="bool")


def pool_table(store: Store) -> "pd.DataFrame":
    """Allocatable and requested amounts, summed over each pool."""
    nodes = node_table(store)
    amounts = [name + part for name in AMOUNT_TYPES for part in ("", "_requested")]
    by_pool = nodes.assign(nodes=1, pool=nodes["pool"].fillna("(no pool)")).groupby("pool")
    return by_pool[["nodes", *amounts]].sum().reset_index()


def amount_cells(held: Mapping[str, int]) -> tuple[float, int, int]:
    """Cores, bytes and GPUs, clamped to the range of an int64 column."""
    cpu, memory, gpu = (max(min(n, 2**63 - 1), 0) for n in (held.get(CPU, 0), held.get(MEMORY, 0), gpus(held)))
    return cpu / 1000, memory, gpu
