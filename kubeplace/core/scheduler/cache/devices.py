"""The devices in use, and what a set of claims would get on each node. A binding redoes only the nodes it affects."""

from collections.abc import Hashable, Iterable
from itertools import repeat
from typing import TypeAlias

import numpy as np

from kubeplace.core.admission import quotas_in
from kubeplace.core.devices import (
    AllocationError,
    ClaimSpec,
    Pick,
    SearchTooLong,
    Usage,
    allocate,
    classes_by_resource,
    has_device_plugin,
    limits_devices,
    may_raise,
    refused_claims,
    relevant,
    wants_devices,
    words_in,
)
from kubeplace.core.model import Amounts, Pod, tags
from kubeplace.core.scheduler.cache.state import State, cached_on_state
from kubeplace.core.scheduler.node_table import Ints, Mask

Outcome: TypeAlias = list[Pick] | AllocationError | SearchTooLong | None
TOP_RANK = 8  # the score of a request's first alternative; each later one scores 1 less


@cached_on_state
def device_classes(state: State) -> dict[str, str]:
    """The DeviceClass of each extended resource that has one."""
    return classes_by_resource(state.store)


@cached_on_state
def nodes_with_plugin(state: State, resource: str) -> Mask:
    return np.array([has_device_plugin(state.store, node, resource) for node in state.table.nodes], dtype=bool)


class DeviceState:
    """Follows the pods, and keeps for each node a number that is equal wherever the same devices are in use."""

    def __init__(self, state: State) -> None:
        self._state, self.usage = state, Usage(state.store)
        self.nodes = [self.usage.inventory.on(node) for node in state.table.nodes]
        self._rows: dict[tuple[str, str], list[int]] = {}
        for row, node in enumerate(self.nodes):
            for pool in node.pools:
                self._rows.setdefault((pool.driver, pool.name), []).append(row)
        unsound = [node.skips_unsound and any(pool.fault for pool in node.pools) for node in self.nodes]
        self.with_invalid_pool: Mask = np.array(unsound, dtype=bool) if any(unsound) else state.table.nowhere
        self._use_codes: dict[Hashable, int] = {}
        self.use = [self._use_of(row) for row in range(len(self.nodes))]
        self.changed_rows: list[int] = []  # grows with every change
        self.reserved_for: str | None = None  # the pod that is about to be bound, whose claims `usage` already has
        self._arrivals = 0
        self._refused: dict[str, tuple[int, dict[str, str]]] = {}
        self.usage.changed_pools.clear()
        state.follow([tags.EVERY_POD], self._pod_moved)

    def refused_by_quota(self, namespace: str, quotas: dict[str, Amounts]) -> dict[str, str]:
        """As `refused_claims`. Binding a pod charges nothing new, so the answer is kept until any other change."""
        edits = self._state.edits - self._arrivals
        if namespace not in self._refused or self._refused[namespace][0] != edits:
            self._refused[namespace] = edits, refused_claims(self._state.store, namespace, quotas)
        return self._refused[namespace][1]

    def _pod_moved(self, pod: Pod, row: int, sign: int) -> None:
        usage = self.usage
        self._arrivals += sign > 0
        if pod.key is not self.reserved_for and wants_devices(pod.spec, usage.classes):
            usage.follow(pod, sign > 0)
        self.reserved_for = None
        while usage.changed_pools:
            for each in self._rows.get(usage.changed_pools.pop(), ()):
                self.use[each] = self._use_of(each)
                self.changed_rows.append(each)

    def _use_of(self, row: int) -> int:
        use = tuple(map(self.usage.in_use.get, self.nodes[row].related, repeat(False)))
        return self._use_codes.setdefault(use, len(self._use_codes))


device_state = cached_on_state(DeviceState)


@cached_on_state
def device_quotas(state: State, namespace: str) -> dict[str, Amounts]:
    store = state.store
    return {quota.key: quota.hard for quota in quotas_in(store, namespace) if limits_devices(store, quota.hard)}


class Allocations:
    """What some claims would get on each node. Nodes with the same layout and the same use share one search."""

    def __init__(self, state: State, claims: tuple[ClaimSpec, ...]) -> None:
        self.claims, self._devices = claims, device_state(state)
        requests = [request for claim in claims for request in claim.alternatives]
        words = words_in(
            each for request in requests for each in (*(request.class_selectors or ()), *request.selectors)
        )
        if words is not None:
            words |= {each.attribute.rpartition("/")[2] for claim in claims for each in claim.constraints}
        self.layouts = _layouts(state, tuple(relevant(self._devices.usage.inventory.attributes, words)))
        self.may_raise = any(may_raise(claims, self._devices.nodes[row]) for row in set(self.layouts))
        self.gave_up = False
        self._known: dict[Hashable, tuple[Outcome, bool, int]] = {}
        self.outcomes: list[Outcome] = [None] * len(self.layouts)
        self.failing: Mask = state.table.everywhere(False)
        self.ranks: Ints = np.zeros(len(self.layouts), dtype=np.int64)
        self._cells = self.failing.data, self.ranks.data  # single cells are faster to write through a memoryview
        self._seen = len(self._devices.changed_rows)
        self._update(range(len(self.layouts)))

    def refreshed(self) -> "Allocations":
        if self._seen != len(changed := self._devices.changed_rows):
            self._update(changed[self._seen :])
            self._seen = len(changed)
        return self

    def search(self, row: int) -> Outcome:
        try:
            return allocate(self.claims, self._devices.nodes[row], self._devices.usage.in_use)
        except (AllocationError, SearchTooLong) as error:
            return error

    def _update(self, rows: Iterable[int]) -> None:
        layouts, use, known, failing, ranks = self.layouts, self._devices.use, self._known, *self._cells
        for row in rows:
            if (found := known.get(key := (layouts[row], use[row]))) is None:
                found = known[key] = self._judged(self.search(row))
            self.outcomes[row], failing[row], ranks[row] = found

    def _judged(self, outcome: Outcome) -> tuple[Outcome, bool, int]:
        self.gave_up |= isinstance(outcome, SearchTooLong)
        if not isinstance(outcome, list):
            return outcome, True, 0
        chosen = [{pick.request.name for pick in outcome if pick.claim == number} for number in range(len(self.claims))]
        return outcome, False, sum(map(rank, self.claims, chosen))


@cached_on_state
def _layouts(state: State, attributes: tuple[str, ...]) -> list[int]:
    """For each node, the first row whose devices differ from its own only in names and in other attributes."""
    first_rows: dict[Hashable, int] = {}
    return [first_rows.setdefault(node.layout(attributes), row) for row, node in enumerate(device_state(state).nodes)]


allocations_for = cached_on_state(Allocations)


def rank(claim: ClaimSpec, chosen: set[str]) -> int:
    """A claim's score, given the names of the alternatives that it got."""
    alternatives = (each for request in claim.requests for each in enumerate(request))
    return sum(TOP_RANK - place for place, each in alternatives if "/" in each.name and each.name in chosen)
