"""Split the pools into parts that have no effect on each other, so that a trial of one part can leave out the rest.

Two pools are in one part if the scheduler could put a pod in either, or if their pods are tied by an owner, an affinity
or spread rule, or a volume.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cache

import numpy as np

from kubeplace.core.model import PodClass, Selector, Store, storage
from kubeplace.core.scheduler import Mask
from kubeplace.questions.rightsize.fleet import BuiltFleet
from kubeplace.questions.rightsize.planner import Planner

_UNBOUND = "unbound claims"  # they compete for the same free volumes


def parts_of(planner: Planner, built: BuiltFleet) -> list[Mask]:
    """The offerings of each part."""
    store, eligibility = built.scheduler.store, planner.eligibility
    pools = np.array([each.name_prefix for each in planner.offerings], dtype=str)
    pools_in = cache(lambda number: frozenset(pools[eligibility.sets.masks[number]].tolist()))
    used_by: defaultdict[PodClass, set[str]] = defaultdict(set)
    for pod in store.pods.values():
        if (number := eligibility.reached.get(pod.key)) is not None:
            used_by[pod.cls] |= pools_in(number)
        elif node := built.nodes.get(pod.node or ""):
            used_by[pod.cls].add(pools.item(node.offering))
    tied: defaultdict[Hashable, set[str]] = defaultdict(set)
    for cls, used in used_by.items():
        for tie in _ties(store, cls):
            tied[tie] |= used
    for tie, used in tied.items():
        if isinstance(tie, Selector):
            candidates = {pod.cls for pod in store.tagged(*store.narrowest(tie))}
            used.update(*(used_by[cls] for cls in candidates if tie.matches(cls.labels)))
    groups = {frozenset(used) for used in (*tied.values(), *([pool] for pool in pools.tolist())) if used}
    return sorted((np.isin(pools, list(part)) for part in _merged(groups)), key=lambda part: int(part.argmax()))


def _ties(store: Store, cls: PodClass) -> Iterator[Hashable]:
    """What the pods share with others. A selector ties them to the pods that it selects too."""
    if cls.owner_kind != "DaemonSet":
        yield cls.controller or cls
    yield from (term.selector for term in cls.spec.terms)
    yield from (rule.selector for rule in cls.spec.spread)
    yield from cls.claims
    yield from (_UNBOUND for claim in storage.claims_of(store, cls.claims) if not claim.volume(store))


def _merged(groups: Iterable[frozenset[str]]) -> list[frozenset[str]]:
    parts: list[frozenset[str]] = []
    for group in groups:
        apart = [part for part in parts if group.isdisjoint(part)]
        parts = [*apart, group.union(*(part for part in parts if part not in apart))]
    return parts
