"""The base of all operators: it fills each pod set once the earlier ones are ready, and can fail or restart."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Generic, TypeVar, cast

from kubeplace.core import workloads
from kubeplace.core.admission import Mutations
from kubeplace.core.cluster import active_pods, notes_on_unstarted_sets
from kubeplace.core.model import Labels, Note, Obj, Pod, Store, suffix
from kubeplace.core.simulation.controllers.base import Controller
from kubeplace.core.simulation.history import EventKind
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.world import World
from kubeplace.core.workloads import Operated, PodSet, Replica

K = TypeVar("K", bound=Operated)


class Operator(Controller, Generic[K]):
    """By default, a lost pod is recreated at once, and a new template restarts the whole workload."""

    def __init__(self, world: World, kubelets: Kubelets, reference: str) -> None:
        super().__init__(world, kubelets, reference)
        self.owner = cast(K, workloads.find(world.store, reference))
        self.failed = self.owner.is_finished
        self._succeeded: dict[str, list[Pod]] = {}  # by pod set; these are not recreated
        self._lost: list[tuple[Pod, bool]] = []
        self._is_deleting_own_pods = False
        self._not_before = 0.0
        self._used_names: set[str] = set()
        self._mutations: dict[str, tuple[K, Mutations]] = {}  # by pod set, for one version of the workload
        pods = world.store.pods_of(reference)
        for pod in pods:
            self._add(pod)
            pod_set = self.owner.pod_set_of(pod)
            if pod_set and pod.phase == "Succeeded":
                self._succeeded.setdefault(pod_set.name, []).append(pod)
        self._started_sets = {self.group_of(pod) for pod in pods}
        self.wanted = {pod_set.name: self.owner.wanted(pod_set) for pod_set in self.owner.pod_sets}
        for pod_set in self.owner.pod_sets:
            found = len(self.pods(pod_set.name))
            is_under_way = any("uid" in pod.metadata for pod in pods) and self._may_begin(pod_set)
            if self.owner.makes_pods and (found > pod_set.size or (self.owner.is_elastic(pod_set) and is_under_way)):
                self.wanted[pod_set.name] = found
        self.prepare()

    # Hooks for subclasses

    def sync(self) -> None:
        for pod_set in self.owner.pod_sets:
            surplus = len(self.active.get(pod_set.name, ())) - self.wanted[pod_set.name]
            if surplus > 0:
                self.delete_pods(self.owner.in_scale_down_order(self.pods(pod_set.name))[:surplus], "scaled down")
            elif surplus < 0 and self.world.clock.reached(self._not_before) and self._may_begin(pod_set):
                self._started_sets.add(pod_set.name)
                self.fill(pod_set, -surplus - len(self._succeeded.get(pod_set.name, ())))

    def fill(self, pod_set: PodSet, missing: int) -> None:
        self.create(pod_set, islice(self.missing_replicas(pod_set), max(missing, 0)))

    def on_pod_lost(self, pod: Pod, has_failed: bool) -> None:
        """Handle a pod that the operator did not delete itself. `has_failed` means that its kubelet ended it."""

    def keeps_names(self, pod_set: PodSet) -> bool:
        """Whether a new pod has the name of the one that it replaces, and so must wait until that is gone."""
        return False

    def template_changed(self) -> None:
        self.delete_pods(self.pods(), "its template changed")
        self.start_over()

    def outdated(self) -> list[Pod]:
        """The pods that an update has yet to replace."""
        return []

    # Helpers for subclasses

    def group_of(self, pod: Pod) -> str:
        return self.owner.set_name(pod.cls.labels)

    def missing_replicas(self, pod_set: PodSet, holders: list[Pod] | None = None) -> Iterator[Replica]:
        """The replicas of the set that have no pod, in order."""
        if holders is None:
            holders = self.pods(pod_set.name) + self._succeeded.get(pod_set.name, [])
        held = Counter(self._slot(pod.cls.labels) for pod in holders)
        for index in range(self.wanted[pod_set.name]):
            replica = self.owner.replica(pod_set, index, "")
            if held[slot := self._slot(replica.labels)]:
                held[slot] -= 1
            else:
                yield replica

    def create(self, pod_set: PodSet, replicas: Iterable[Replica]) -> None:
        shared = None
        for replica in list(replicas):
            if name := self._free_name(pod_set, replica.name):
                shared = shared or self._admitted(pod_set)
                self._create(Pod.of(self.owner.pod(shared, replica._replace(name=name))), self.owner.manifest)

    def delete_pods(
        self, pods: Iterable[Pod], cause: str, *, wanted: bool = True, event: EventKind = EventKind.EVICTED
    ) -> None:
        """Delete pods. With `wanted` false, they are casualties of another pod's loss, and count as disrupted."""
        self._is_deleting_own_pods = True
        for pod in list(pods):
            self.kubelets.delete(pod.key, cause, wanted=wanted, event=event if pod.node else EventKind.EVICTED)
        self._is_deleting_own_pods = False

    def start_over(self, delay: float = 0) -> None:
        """Reset the progress, so that the first pod sets are created again after `delay`."""
        self._started_sets.clear()
        self._succeeded.clear()
        self._lost.clear()
        self.wanted = {pod_set.name: self.owner.wanted(pod_set) for pod_set in self.owner.pod_sets}
        self._not_before = self.world.clock.now + delay
        self.alarm.set(self._not_before)

    def restart(self, why: str, delay: float = 0) -> None:
        self.world.record(EventKind.JOB_RESTARTED, detail=f"{self.reference}: {why}")
        self.delete_pods(self.pods(), f"{self.reference} starts again", wanted=False)
        self.start_over(delay)

    def fail(self, why: str, pods: list[Pod] | None = None) -> None:
        """Fail the workload permanently, and delete `pods`, or by default all its pods."""
        self.failed = True
        self.world.record(EventKind.JOB_FAILED, detail=f"{self.reference}: {why}")
        self.world.note(f"{self.reference} failed, as {why}.", scope=self.reference)
        self.delete_pods(self.pods() if pods is None else pods, f"{self.reference} has failed", wanted=False)
        self.world.put_object(self.owner.manifest | {"status": self.owner.status | self.owner.failed_status})

    # Called by `Controllers`

    def observe(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            self._remove(old)
            if old.active and not (new and new.active) and not self._is_deleting_own_pods and not old.cls.refusal:
                self._lost.append((old, bool(new and new.finished)))
        if new:
            self._add(new)
        self.alarm.set()

    def update(self, workload: Obj | None) -> None:
        if workload is None:
            self.deleted = True
            return
        old, self.owner = self.owner, cast(K, workloads.of(workload, self.world.store))
        before = {pod_set.name: pod_set for pod_set in old.pod_sets}
        is_new = bool(self.owner.sets_changed_since(old))
        if self.failed and is_new:  # it is submitted again
            self.failed, self.owner = False, cast(K, workloads.of(self.owner.resubmitted(), self.world.store))
            self.world.put_object(self.owner.manifest)
        if self.failed:
            return
        for pod_set in self.owner.pod_sets:
            earlier = before.pop(pod_set.name, None)
            if not earlier or old.wanted(earlier) != self.owner.wanted(pod_set):
                self.wanted[pod_set.name] = self.owner.wanted(pod_set)
            if self.owner.makes_pods and self.owner.spec != old.spec:
                self.delete_pods(self.owner.out_of_range(pod_set, self.pods(pod_set.name)), "scaled down")
        for name in before:
            self.delete_pods(self.pods(name), "scaled down")
        if not self.owner.makes_pods:
            self.delete_pods(self.pods(), f"{self.reference} is suspended")
            self.start_over()
        elif is_new:
            self.template_changed()
        self.alarm.set()

    def suspend(self, cause: str) -> None:
        self.delete_pods(self.pods(), cause, wanted=False, event=EventKind.PREEMPTED)
        self.start_over()

    def unfinished_rollout(self) -> str | None:
        before = self.world.history.start.find(self.reference)
        if self.deleted or self.failed or not before or before.get("spec") == self.owner.manifest.get("spec"):
            return None
        missing = sum(self.wanted.values()) - len(self.pods()) - sum(map(len, self._succeeded.values()))
        return self._remaining(len(self.outdated()), missing)

    def _retry_refused(self) -> None:
        """Retry admission. A pod that was not admitted is a placeholder for one that the operator keeps requesting."""
        for pod in [pod for pod in self.pods() if pod.cls.refusal]:
            if pod_set := self.owner.pod_set_of(pod):
                new = Pod.of(self.owner.pod(self._admitted(pod_set), self.owner.successor(pod)))
                if new.cls.refusal != pod.cls.refusal:
                    self.world.put_pod(new)
                if not new.cls.refusal:
                    self.world.record(EventKind.ADMITTED, new)

    def _wake(self) -> None:
        while self._lost and not self.deleted and not self.failed:
            self.on_pod_lost(*self._lost.pop(0))
        if not self.deleted and not self.failed:
            self.sync()

    def _may_begin(self, pod_set: PodSet) -> bool:
        def is_up(name: str) -> bool:
            return self.available[name] + len(self._succeeded.get(name, ())) >= self.wanted.get(name, 0)

        return pod_set.name in self._started_sets or all(map(is_up, pod_set.after))

    def _slot(self, labels: Labels) -> tuple[str | None, ...]:
        return tuple(map(labels.get, self.owner.index_labels))

    def _free_name(self, pod_set: PodSet, name: str) -> str | None:
        pods, namespace = self.world.store.pods, self.owner.namespace
        if self.keeps_names(pod_set):
            holder = pods.get(f"{namespace}/{name}")
            if holder and holder.finished and holder.cls.owner == self.reference:
                self.kubelets.remove(holder.key)
            return None if f"{namespace}/{name}" in pods else name
        stem = name.rpartition("-")[0]
        while name in self._used_names or f"{namespace}/{name}" in pods:
            name = f"{stem}-{suffix(stem, 'new', next(self._serial))}"
        return name

    def _admitted(self, pod_set: PodSet) -> Obj:
        owner, mutations = self._mutations.get(pod_set.name, (None, None))
        if mutations is None or owner is not self.owner:
            old = workloads.find(self.world.history.start, self.reference)
            mutations = self.world.admission.mutations(self.owner, pod_set, old)
            self._mutations[pod_set.name] = self.owner, mutations
        return mutations.admitted(self.owner.pod_template(pod_set), self.world.store)

    def _add(self, pod: Pod) -> None:
        self._used_names.add(pod.name)
        super()._add(pod)


def remove_pods_created_later(store: Store) -> None:
    """Loading a manifest creates all its pods. Before a run, remove those that its operator creates only later."""
    accounted_for: set[Note] = set()
    for owner in workloads.all_of(store, workloads.kinds_in(store, Operated)):
        accounted_for.update(notes_on_unstarted_sets(owner).values())
        for pod_set in owner.pod_sets:
            if not pod_set.after:
                continue
            earlier = [pod for pod in store.pods_of(owner.reference) if owner.set_name(pod.cls.labels) in pod_set.after]
            pods = active_pods(store, owner, pod_set)
            is_early = any(pod.active and not pod.healthy for pod in earlier)
            if is_early and not any(pod.node or "uid" in pod.metadata for pod in pods):
                for pod in pods:
                    store.remove_pod(pod.key)
    store.notes = [note for note in store.notes if note not in accounted_for]
