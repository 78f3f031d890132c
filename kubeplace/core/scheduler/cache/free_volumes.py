"""The PersistentVolumes that no claim has yet, indexed by node, so that a claim need not look at each one."""

from collections.abc import Hashable

import numpy as np

from kubeplace.core.model import Claim, Selector, Volume, storage
from kubeplace.core.scheduler.cache.state import State, cached_on_state
from kubeplace.core.scheduler.node_table import Ints


class EquivalentVolumes:
    """Free volumes that suit the same claims, and differ only in the nodes that reach them."""

    def __init__(self, state: State, volumes: list[Volume]) -> None:
        self.sample = volumes[0]
        self.counts: Ints = np.zeros(len(state.table), dtype=np.int64)  # how many each node reaches
        self._volumes = {volume.key: volume for volume in volumes}
        self._rows = {
            name: state.table.matching(volume.node_affinity).nonzero()[0] for name, volume in self._volumes.items()
        }
        self._everywhere: list[str] = []
        self._by_row: dict[int, list[str]] = {}
        for name, rows in self._rows.items():
            self.counts[rows] += 1
            if len(rows) == len(state.table):
                self._everywhere.append(name)
            else:
                for row in rows.tolist():
                    self._by_row.setdefault(row, []).append(name)

    def first_on(self, row: int) -> Volume:
        return self._volumes[
            min(name for name in self._by_row.get(row, []) + self._everywhere if name in self._volumes)
        ]

    def discard(self, name: str) -> None:
        if self._volumes.pop(name, None):
            self.counts[self._rows[name]] -= 1


class FreeVolumes:
    def __init__(self, state: State) -> None:
        self._state = state
        self._reserved: dict[str, list[Volume]] = {}  # by the claim that each names
        self._groups: dict[tuple[Selector, ...], list[EquivalentVolumes]] = {}
        for volume in storage.volumes_in(state.store):
            if volume.reserved_for:
                self._reserved.setdefault(volume.reserved_for, []).append(volume)

    def for_claims(self, claims: list[Claim]) -> list[list[EquivalentVolumes]]:
        """For each of one pod's claims, the volumes that could serve it, smallest first."""
        selectors = [claim.selector for claim in claims]
        groups = self._grouped(tuple(dict.fromkeys(selectors)))
        return [self._for_claim(claim, selector, groups) for claim, selector in zip(claims, selectors, strict=True)]

    def take(self, name: str) -> None:
        for groups in self._groups.values():
            for group in groups:
                group.discard(name)

    def _for_claim(self, claim: Claim, selector: Selector, groups: list[EquivalentVolumes]) -> list[EquivalentVolumes]:
        for volume in self._reserved.get(claim.key, ()):
            if volume.can_bind(claim):
                return [EquivalentVolumes(self._state, [volume])]
        return [group for group in groups if _is_selected(group.sample, selector) and group.sample.can_bind(claim)]

    def _grouped(self, selectors: tuple[Selector, ...]) -> list[EquivalentVolumes]:
        if selectors not in self._groups:
            free = (volume for volume in storage.volumes_in(self._state.store) if volume.is_free)
            alike: dict[Hashable, list[Volume]] = {}
            for volume in sorted(free, key=lambda volume: (volume.size, volume.key)):
                selected = tuple(_is_selected(volume, selector) for selector in selectors)
                alike.setdefault((_offer(volume), selected), []).append(volume)
            self._groups[selectors] = [EquivalentVolumes(self._state, volumes) for volumes in alike.values()]
        return self._groups[selectors]


free_volumes = cached_on_state(FreeVolumes)


def _offer(volume: Volume) -> Hashable:
    spec = volume.spec
    modes = spec.get("volumeMode"), *spec.get("accessModes", ())
    return volume.class_name, volume.size, spec.get("volumeAttributesClassName"), modes


def _is_selected(volume: Volume, selector: Selector) -> bool:
    return selector.matches(volume.labels)
