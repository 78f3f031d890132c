"""PodDisruptionBudgets, computed from the pods so that they stay true after an edit."""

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
        """Whether it goes by the replicas of its pods' owners. Only a minAvailable that is a number does not."""
        return "maxUnavailable" in self.spec or isinstance(self.spec.get("minAvailable"), str)

    def pods(self, store: Store) -> list[Pod]:
        return store.select(self.namespace, self.selector)

    def disruptions_allowed(self, store: Store, pods: list[Pod] | None = None) -> int:
        """How many of its pods may be evicted now. A caller that has those pods at hand may pass them."""
        return BudgetStatus(store, self, pods or self.pods(store)).allowed


class _Scaled(NamedTuple):
    """The object whose replicas a budget asks for, and the workload under which the store lists its pods."""

    reference: str
    workload: str


class ExpectedPods(NamedTuple):
    """How many pods a budget's owners want."""

    number: int
    without_scale: str = ""  # an owner that has no number of replicas, for which the budget allows nothing
    guessed: str = ""  # an owner that is not loaded, so that its pods were counted instead


class BudgetStatus:
    """What the disruption controller works out for one budget. `count` keeps it true as pods change.

    `snapshot` is the cluster as it was loaded, if `store` has moved on since.
    """

    def __init__(self, store: Store, budget: Budget, covered: list[Pod], snapshot: Store | None = None) -> None:
        self.spec = budget.spec
        self.healthy = sum([pod.healthy for pod in covered])
        self._store, self._snapshot, self._reported = store, snapshot or store, dig(budget.manifest, "status")
        self._needs_scale, self._pods = budget.needs_scale, len(covered)
        self._owners: Counter[_Scaled | None] = Counter()
        if self._needs_scale:
            for cls, number in Counter([pod.cls for pod in covered]).items():
                self._owners[_scaled(cls)] += number
        self._expected: ExpectedPods | None = None
        self._come_or_gone: set[_Scaled | None] = set()  # the owners, since `_expected` was worked out

    def count(self, pod: Pod, sign: int) -> None:
        """A pod that it covers has come (1) or gone (-1)."""
        self._pods += sign
        if pod.healthy:
            self.healthy += sign
        if self._needs_scale:
            owner = _scaled(pod.cls)
            before = self._owners[owner]
            self._owners[owner] = before + sign
            if 0 in (before, before + sign):
                self._come_or_gone ^= {owner}

    def owner_changed(self) -> None:
        self._expected = None

    @property
    def expected(self) -> ExpectedPods:
        if not self._needs_scale:
            return ExpectedPods(self._pods if "minAvailable" in self.spec else 0)
        if self._expected is None or self._come_or_gone:
            self._expected = self._replicas_wanted()
            self._come_or_gone.clear()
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
        # The real controller could read these owners, so the budget's status tells what it found.
        if any(condition.get("reason") == "SyncFailed" for condition in self._reported.get("conditions", ())):
            custom = [owner for owner in unknown if not owner.reference.startswith(_WITH_SCALE)]
            return ExpectedPods(0, without_scale=(custom or unknown)[0].reference)
        known_then = sum(_replicas(self._snapshot, owner) or 0 for owner in owners)
        if (others := self._reported.get("expectedPods", 0) - known_then) > 0:
            return ExpectedPods(known + others)
        counted = sum(_active_pods(self._snapshot, owner) or _active_pods(self._store, owner) for owner in unknown)
        return ExpectedPods(known + counted, guessed=unknown[0].reference)


def budgets_in(store: Store) -> list[Budget]:
    return list(map(Budget, store.all(BUDGET).values()))


def covering(store: Store, pods: PodClass) -> list[Budget]:
    return [
        each for each in budgets_in(store) if each.namespace == pods.namespace and each.selector.matches(pods.labels)
    ]


def share(count_or_percent: int | str, total: int) -> int:
    """A number of pods, or a percentage of `total` rounded up."""
    if isinstance(count_or_percent, int):
        return count_or_percent
    return math.ceil(int(count_or_percent.removesuffix("%")) * total / 100)


def _scaled(pods: PodClass) -> _Scaled | None:
    """The disruption controller looks past a ReplicaSet to its Deployment, and past no other controller."""
    if not pods.owner or not pods.controller:
        return None
    return _Scaled(pods.owner if Ref.of(pods.owner).kind == "Deployment" else pods.controller, pods.owner)


def _replicas(store: Store, owner: _Scaled) -> int | None:
    workload = store.find(owner.reference) if owner.reference.startswith(_WITH_SCALE) else None
    return int(dig(workload, "spec").get("replicas", 1)) if workload else None


def _active_pods(store: Store, owner: _Scaled) -> int:
    active = Counter([pod.cls for pod in store.pods_of(owner.workload) if pod.active])
    return sum(number for cls, number in active.items() if _scaled(cls) == owner)
