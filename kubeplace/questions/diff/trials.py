"""Which workloads are newly stuck, and which of them are freed when some changes are reverted."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property

from kubeplace.addons.karpenter import forecast
from kubeplace.core.model import Pod, Store, by_workload
from kubeplace.core.scheduler import QueueResult, Scheduler, place_all
from kubeplace.errors import InputError
from kubeplace.questions.diff.changes import ADDED, REMOVED, Change, Changes
from kubeplace.questions.diff.reverting import Reversal
from kubeplace.questions.pending import Outcome

# What a workload needs in order to run at all, and often arrives with it
PREREQUISITES = (
    *("Namespace", "ServiceAccount", "PriorityClass", "RuntimeClass", "LocalQueue", "PodGroup"),
    *("PersistentVolumeClaim", "PersistentVolume", "StorageClass", "ResourceClaim", "ResourceClaimTemplate"),
)
# The search may do this much work, in units of about one binding. A small cluster never reaches it.
_LEAST_WORK, _WORK_PER_POD = 20_000, 3


class Trials:
    """Runs and remembers the trials. One trial answers for every workload."""

    def __init__(self, before: Outcome, after: Outcome, changes: Changes) -> None:
        self.before, self.after, self._changes = before, after, changes
        self._order = {change: i for i, change in enumerate(changes.all)}
        self._work_left = max(_LEAST_WORK, _WORK_PER_POD * len(after.store.pods))
        self.freed: dict[frozenset[Change], dict[str, str]] = {}  # by trial: each workload, and any doubt about it

        earlier = Counter(pod.workload for pod in self._stuck(before.scheduler, before.queue, before.queue.held_back))
        self.stuck = by_workload(self._stuck(after.scheduler, after.queue, after.queue.held_back))
        allowed = {name: earlier[changes.earlier_name.get(name, name)] for name in self.stuck}
        self.newly_stuck = {name: n for name, pods in self.stuck.items() if (n := len(pods) - allowed[name]) > 0}
        self.stuck_before = set(earlier)
        held = Counter(after.store.pods[key].workload for key in after.queue.held_back)
        self._allowed = {name: allowed[name] + held[name] for name in self.newly_stuck}

    @property
    def is_exhausted(self) -> bool:
        return self._work_left <= 0

    def frees(self, workload: str, changes: frozenset[Change]) -> bool:
        """Whether no more of its pods are stuck than before, once these changes are reverted."""
        if changes not in self.freed:
            self.freed[changes] = self._try(self.after, self.before, sorted(changes, key=self._order.__getitem__))
        return workload in self.freed[changes]

    def fitted_before(self, addition: Change) -> bool:
        """Whether a new workload would have fitted in the earlier cluster."""
        needed = (c for c in self._changes.all if c.kind_of_change == ADDED and c.kind in PREREQUISITES)
        forwards = [Change(c.object, REMOVED, c.new, None, is_of_pods=c.is_of_pods) for c in (*needed, addition)]
        return addition.object in self._try(self.before, self.after, forwards)

    def _try(self, base: Outcome, source: Outcome, changes: list[Change]) -> dict[str, str]:
        try:
            reversal = Reversal(base.scheduler, source.store, changes)
        except InputError:  # the API server or an operator would refuse this mix of old and new fields
            return {}
        scheduler, store = reversal.scheduler, reversal.scheduler.store
        queue = place_all(scheduler, messages=False)
        waiting = Counter(store.pods[key].workload for key in queue.stuck)
        classes = {store.pods[key].cls for key in (*queue.stuck, *queue.bound) if key in store.pods}
        self._work_left -= 10 + len(store.pods) // 16 + 2 * reversal.pods_moved + queue.bindings + 4 * len(classes)
        if any(waiting[name] > most for name, most in self._allowed.items()):
            waiting = Counter(pod.workload for pod in self._stuck(scheduler, queue))
        waiting.update(pod.workload for pod, _ in queue.preempted if pod.key not in store.pods)
        doubts = {store.pods[key].workload: store.pods[key] for key in queue.unchecked_pods if key in store.pods}
        freed = {
            name: str(next(iter(scheduler.unchecked(doubts[name])), "")) if name in doubts else ""
            for name, most in self._allowed.items()
            if waiting[name] <= most
        }
        scheduler.release_caches()
        return freed

    def _stuck(self, scheduler: Scheduler, queue: QueueResult, ignored: Collection[str] = ()) -> Iterable[Pod]:
        """The pods that stay Pending, and for which Karpenter is not sure to launch a node."""
        pods = [scheduler.store.pods[key] for key in queue.stuck if key not in ignored]
        launches = forecast(scheduler, pods, self._with_all_nodes) if pods else {}
        self._work_left -= len(scheduler.store.pods) // 8 + 4 * len(launches) if launches else 0
        return [pod for pod in pods if not (pod.key in launches and launches[pod.key].will_launch)]

    @cached_property
    def _with_all_nodes(self) -> Store:
        """The nodes of both snapshots show which instance types there are."""
        store = self.after.store.copy()
        store.nodes = self.before.store.nodes | store.nodes
        return store
