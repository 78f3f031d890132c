"""A NodePool's reason for launching no node, and which of the pools' reasons are worth telling."""

import operator
from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from kubeplace.core.model import counted, listed

_MAX_REASONS = 2


class PoolCause(StrEnum):
    """Why a pool launches nothing, ordered from the furthest from a launch to the closest."""

    TAINT = "taint"
    REQUIREMENT = "requirement"
    POOL = "pool"
    INSTANCE_TYPE = "instance_type"
    VOLUME = "volume"
    HOST_PORT = "host_port"
    MIN_VALUES = "min_values"
    TOPOLOGY = "topology"
    LIMIT = "limit"
    PLUGIN = "plugin"


class PoolRejection(NamedTuple):
    pool: str
    cause: PoolCause
    text: str
    is_final: bool  # whether it applies to every possible instance type
    is_selected: bool = True  # whether the pod's node selector and affinity allow the pool
    has_devices: bool | None = True  # whether one of its types has the pod's devices; None if no pool's type does
    is_tolerated: bool = True
    is_certain: bool = True  # false if it hangs on what is not known of the provider or the node class
    labels_asked_for: int = 0  # how many of the pool's own labels the pod selects
    unmet: str = ""  # the pod's rules that rule the pool out

    def __str__(self) -> str:
        return f"NodePool {self.pool}: {self.text}"


def relevant(found: Sequence[PoolRejection]) -> list[PoolRejection]:
    """The pools that the pod wants most: it selects them, they have its devices, and it tolerates their taints.

    If it selects none, it most likely meant the pool whose labels it names.
    """

    def wanted(pool: PoolRejection) -> tuple[int, ...]:
        tests = pool.is_selected, pool.has_devices is not False, pool.is_tolerated or pool.has_devices is None
        return *accumulate(tests, operator.and_), 0 if pool.is_selected else pool.labels_asked_for

    best = max(map(wanted, found), default=None)
    return [each for each in found if wanted(each) == best]


def summary(found: Sequence[PoolRejection]) -> str:
    """The reasons of the pools that matter, closest to a launch first. Pools with one reason are named together."""
    return _summary(tuple(found))


@lru_cache(maxsize=1024)  # a stuck pod gets the same reasons from batch after batch
def _summary(found: tuple[PoolRejection, ...]) -> str:
    pools: dict[str, list[str]] = {}
    for objection in sorted(relevant(found), key=lambda objection: -list(PoolCause).index(objection.cause)):
        pools.setdefault(objection.text, []).append(objection.pool)
    unmet = {"" if each.labels_asked_for else each.unmet for each in found}
    if len(pools) > 1 and len(unmet) == 1 and all(unmet):
        return f"The pod wants {found[0].unmet}, and no NodePool allows that"
    parts = [f"NodePool{'s' if len(names) > 1 else ''} {listed(names)}: {text}" for text, names in pools.items()]
    if others := sum(map(len, list(pools.values())[_MAX_REASONS:])):
        parts[_MAX_REASONS:] = [f"{counted(others, 'other pool')} would launch none either"]
    return ". ".join(parts) or "There is no NodePool"
