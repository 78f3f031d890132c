"""PodDisruptionBudgets. Their status is computed from the pods, so that it stays correct after an edit."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from kubeplace.core.model.objects import Obj, Ref, dig, key_of
from kubeplace.core.model.pods import Pod, PodClass
from kubeplace.core.model.selectors import Selector
from kubeplace.core.model.store import Store

BUDGET = "PodDisruptionBudget"

_WITH_SCALE = ("Deployment/", "ReplicaSet/", "ReplicationController/", "StatefulSet/")
WITHOUT_SCALE = {"DaemonSet", "Job", "Node", "Pod"}


@dataclass(frozen=True, slots=True)
class Budget:
    manifest: Obj

    @property
    def key(self) -> str:
        return key_of(self.manifest)

    @property
    def namespace(self) -> str:
        return str(self.manifest["metadata"]["namespace"])

    @property
    def spec(self) -> Obj:
        spec: Obj = dig(self.manifest, "spec")
        return spec

    @property
    def selector(self) -> Selector:
        return Selector.of(self.spec.get("selector"))

    @property
    def needs_scale(self) -> bool:
        """Whether it depends on the replica count of its pods' owners. Only an integer minAvailable does not."""
        return "maxUnavailable" in self.spec or isinstance(self.spec.get("minAvailable"), str)

    def pods(self, store: Store) -> list[Pod]:
        return store.select(self.namespace, self.selector)

    def disruptions_allowed(self, store: Store, pods: list[Pod] | None = None) -> int:
        """How many of its pods may be evicted now. Pass `pods` to save looking them up."""
        return BudgetStatus(store, self, pods or self.pods(store)).allowed


class _ScaleTarget(NamedTuple):
    """The object whose replica count a budget reads, and the workload under which the store indexes its pods."""

    reference: str
    workload: str


class ExpectedPods(NamedTuple):
    """A budget's expectedPods: the number of pods that their owners want."""

    number: int
    without_scale: str = ""  # an owner with no scale subresource, so the budget allows no disruption
    guessed: str = ""  # an owner that is not loaded, so that its pods were counted instead


class BudgetStatus:
    """The status that the disruption controller computes for one budget. `count` updates it as pods change.

    `snapshot` is the cluster as it was loaded, if `store` has changed since.
    """

    def __init__(self, store: Store, budget: Budget, covered: list[Pod], snapshot: Store | None = None) -> None:
        self.spec = budget.spec
        self.healthy = sum([pod.healthy for pod in covered])
        self._store, self._snapshot, self._reported = store, snapshot or store, dig(budget.manifest, "status")
        self._needs_scale, self._pods = budget.needs_scale, len(covered)
        self._owners: Counter[_ScaleTarget | None] = Counter()
        if self._needs_scale:
            for cls, number in Counter([pod.cls for pod in covered]).items():
                self._owners[_scale_target(cls)] += number
        self._expected: ExpectedPods | None = None
        self._owners_added_or_removed: set[_ScaleTarget | None] = set()  # since `_expected` was computed

    def count(self, pod: Pod, sign: int) -> None:
        """Record that a pod that the budget covers was added (1) or removed (-1)."""
        self._pods += sign
        if pod.healthy:
            self.healthy += sign
        if self._needs_scale:
            owner = _scale_target(pod.cls)
            before = self._owners[owner]
            self._owners[owner] = before + sign
            if 0 in (before, before + sign):
                self._owners_added_or_removed ^= {owner}

    def owner_changed(self) -> None:
        self._expected = None

    @property
    def expected(self) -> ExpectedPods:
        if not self._needs_scale:
            return ExpectedPods(self._pods if "minAvailable" in self.spec else 0)
        if self._expected is None or self._owners_added_or_removed:
            self._expected = self._replicas_wanted()
            self._owners_added_or_removed.clear()
        return self._expected

    @property
    def required(self) -> int:
        """How many pods must stay healthy."""
        expected = self.expected.number
        if not expected:
            return 0
        if "maxUnavailable" in self.spec:
            return max(expected - share(self.spec["maxUnavailable"], expected), 0)
        return share(self.spec["minAvailable"], expected)

    @property
    def allowed(self) -> int:
        """How many pods may be evicted now. A budget that expects none allows none."""
        return max(self.healthy - self.required, 0) if self.expected.number else 0

    def _replicas_wanted(self) -> ExpectedPods:
        """The sum of the owners' replicas. Bare pods add nothing."""
        owners = [owner for owner, pods in self._owners.items() if owner and pods]
        for owner in owners:
            if Ref.of(owner.reference).kind in WITHOUT_SCALE:
                return ExpectedPods(0, without_scale=owner.reference)
        replicas = {owner: _replicas(self._store, owner) for owner in owners}
        known = sum(filter(None, replicas.values()))
        unknown = [owner for owner in owners if replicas[owner] is None]
        if not unknown:
            return ExpectedPods(known)
        # The real controller could read these owners, so the budget's status shows what it found.
        if any(condition.get("reason") == "SyncFailed" for condition in self._reported.get("conditions", ())):
            custom = [owner for owner in unknown if not owner.reference.startswith(_WITH_SCALE)]
            return ExpectedPods(0, without_scale=(custom or unknown)[0].reference)
        known_in_snapshot = sum(_replicas(self._snapshot, owner) or 0 for owner in owners)
        if (others := self._reported.get("expectedPods", 0) - known_in_snapshot) > 0:
            return ExpectedPods(known + others)
        counted = sum(_active_pods(self._snapshot, owner) or _active_pods(self._store, owner) for owner in unknown)
        return ExpectedPods(known + counted, guessed=unknown[0].reference)


def budgets_in(store: Store) -> list[Budget]:
    return list(map(Budget, store.all(BUDGET).values()))


def share(count_or_percent: int | str, total: int) -> int:
    """A number of pods, or a percentage of `total` rounded up."""
    if isinstance(count_or_percent, int):
        return count_or_percent
    return math.ceil(int(count_or_percent.removesuffix("%")) * total / 100)


def _scale_target(pods: PodClass) -> _ScaleTarget | None:
    """The disruption controller follows a ReplicaSet up to its Deployment, but follows no other owner chain."""
    if not pods.owner or not pods.controller:
        return None
    return _ScaleTarget(pods.owner if Ref.of(pods.owner).kind == "Deployment" else pods.controller, pods.owner)


def _replicas(store: Store, owner: _ScaleTarget) -> int | None:
    workload = store.find(owner.reference) if owner.reference.startswith(_WITH_SCALE) else None
    return int(dig(workload, "spec").get("replicas", 1)) if workload else None


def _active_pods(store: Store, owner: _ScaleTarget) -> int:
    active = Counter([pod.cls for pod in store.pods_of(owner.workload) if pod.active])
    return sum(number for cls, number in active.items() if _scale_target(cls) == owner)
