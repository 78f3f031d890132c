"""The ReplicaSet controller, which is also the base class of the other built-in workloads' controllers."""

from functools import cached_property, partial

from kubeplace.core import workloads
from kubeplace.core.model import NoteKind, Obj, Pod, controller_of, dig, suffix
from kubeplace.core.simulation.clock import Timer
from kubeplace.core.simulation.controllers.base import Controller
from kubeplace.core.simulation.controllers.revisions import PodTemplates
from kubeplace.core.simulation.controllers.scale_down_order import ScaleDownOrder
from kubeplace.core.simulation.history import EventKind
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.world import World
from kubeplace.core.workloads import Replica


class ReplicaSetController(Controller):
    """Maintains a number of pods. Owners of a kind that kubeplace does not know are assumed to do the same."""

    def __init__(self, world: World, kubelets: Kubelets, reference: str) -> None:
        super().__init__(world, kubelets, reference)
        self.kind = workloads.kind_of(reference)
        self.workload = world.store.find(reference)
        self._deleting = ""  # the pod that the controller itself is deleting
        self._min_ready_timers: dict[str, Timer] = {}  # Ready, but not yet for minReadySeconds
        self._order: ScaleDownOrder | None = None
        self._prototypes: dict[str, tuple[Obj, Pod]] = {}  # per revision, one parsed pod to copy and rename
        self._should_retry_admission = False
        self._initial_workload = self.workload
        self._initial_pods = sorted(world.store.pods_of(reference), key=world.created_at)
        for pod in self._initial_pods:
            self._add(pod)
        # If the workload is not loaded, its replica count is the number of pods that it had.
        self.wanted = workloads.replicas_wanted(self.workload) if self.workload else self.size
        self.prepare()

    @cached_property
    def revisions(self) -> PodTemplates:
        return PodTemplates(self.world, self.reference, self._initial_workload, self._initial_pods)

    @property
    def current(self) -> str:
        """The revision of the workload's template."""
        return self.revisions.current

    @property
    def spec(self) -> Obj:
        spec: Obj = self.workload.get("spec", {}) if self.workload else {}
        return spec

    @property
    def has_rolling_update(self) -> bool:
        """Whether its updateStrategy replaces outdated pods, rather than waiting for somebody to delete them."""
        return bool(self.workload) and dig(self.spec, "updateStrategy").get("type") != "OnDelete"

    @property
    def size(self) -> int:
        return sum(map(len, self.active.values()))

    def group_of(self, pod: Pod) -> str:
        return pod.cls.labels.get(self.kind.revision_label, "")

    def is_available(self, pod: Pod) -> bool:
        return pod.healthy and pod.key not in self._min_ready_timers

    # Hooks for subclasses

    def sync(self) -> None:
        for _ in range(self.wanted - self.size):
            self.create(self.current)
        for revision in list(self.active):
            self.scale_down(revision, self.size - self.wanted, "scaled down")

    def on_pod_lost(self, pod: Pod) -> None:
        """Handle a pod that something other than this controller has deleted or failed."""
        if self.kind is workloads.Workload:
            text = f"Not checked: how {self.reference} replaces a pod. It is taken to do so at once."
            self.world.note(text, NoteKind.NOT_CHECKED, self.reference)

    def became_available(self, pod: Pod) -> None:
        """A pod has been Ready for minReadySeconds."""

    def replacement_for(self, pod: Pod) -> Pod | None:
        """The pod that the controller would create now in place of one that was not admitted."""
        return self.make(self.current, pod.name)

    def observe(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            self._remove(old)
            if old.active and not (new and new.active) and old.key != self._deleting:
                self.on_pod_lost(old)
        if new and new.healthy and not (old and old.healthy):
            if delay := self.spec.get("minReadySeconds"):
                elapsed = partial(self._min_ready_elapsed, new.key)
                self._min_ready_timers[new.key] = self.world.clock.after(delay, elapsed)
        elif old and not (new and new.healthy) and (timer := self._min_ready_timers.pop(old.key, None)):
            timer.cancel()
        if new:
            self._add(new)
        if self._order:
            self._order.observe(old, new)
        self.alarm.set()

    def update(self, workload: Obj | None) -> None:
        self.workload, self.deleted = workload, workload is None
        self.wanted = workloads.replicas_wanted(workload) if workload else 0
        self.alarm.set()
        if workload and "template" in self.spec and self.revisions.update(workload):
            self._retry_refused()

    def due_for_update(self) -> list[Pod] | None:
        """The outdated pods that the controller will replace. None for a kind that has no rollouts."""
        return None

    def unfinished_rollout(self) -> str | None:
        is_changed = self.workload is not self.world.history.start.find(self.reference)
        if not is_changed or self.deleted or (outdated := self.due_for_update()) is None:
            return None
        missing = self.wanted - self.size if self.kind.replicas_path else 0
        left = self._remaining(len(outdated), missing)
        if not left and self.size and not self.active.get(self.current):
            text = f"Not checked: the new template of {self.reference}, which has made no pod from it."
            self.world.note(text, NoteKind.NOT_CHECKED, self.reference)
        return left

    def outdated(self) -> list[Pod]:
        return [pod for pod in self.pods() if self.group_of(pod) != self.current]

    # Making and deleting pods

    def make(self, revision: str, name: str | None = None, node: str | None = None) -> Pod | None:
        """Build a pod without creating it. None if there is no template. `node` is for a DaemonSet's pod."""
        if not (shared := self.revisions.pod_template(revision)):
            return None
        source, prototype = self._prototypes.get(revision, (None, None))
        if prototype and source is shared and not name:
            pod = prototype.renamed(self.generate_name(shared))
        else:
            pod = Pod.of(self.kind(self.workload or {}).pod(shared, Replica(name or self.generate_name(shared))))
            if not (name or pod.cls.claims):
                self._prototypes[revision] = shared, pod
        return pod.pinned_to(node) if node else pod

    def create(self, revision: str, name: str | None = None, node: str | None = None) -> None:
        if not (pod := self.make(revision, name, node)):
            return
        if self.revisions.had_no_ready_pod(revision):
            text = f"Not checked: whether new pods of {self.reference} become Ready."
            text += " Its existing pods of the same revision are not."
            self.world.note(text, NoteKind.NOT_CHECKED, self.reference)
        self.launch(pod)

    def launch(self, pod: Pod) -> None:
        self._create(pod, self.workload)

    def delete_pods(self, pod: Pod, cause: str, event: EventKind = EventKind.EVICTED) -> None:
        self._deleting = pod.key
        self.kubelets.delete(pod.key, cause, event=event, wanted=event != EventKind.PREEMPTED)
        self._deleting = ""

    def suspend(self, cause: str) -> None:
        for pod in self.pods():
            if pod.node:
                self.delete_pods(pod, cause, EventKind.PREEMPTED)

    def scale_down(self, revision: str, number: int, cause: str) -> None:
        """Delete the pods of a revision that come first in the kind's scale-down order."""
        if number <= 0:
            return
        if not self._order:
            pods = [pod for pod in self.world.store.pods_of(self.reference) if pod.active]
            self._order = ScaleDownOrder(self.kind, self.world.created_at, pods)
        for pod in self._order.take(revision, number):
            self.delete_pods(pod, cause)

    def generate_name(self, pod_template: Obj, infix: str = "") -> str:
        namespace = pod_template["metadata"]["namespace"]
        stem = (controller_of(pod_template) or {}).get("name", "") + infix
        names = (f"{stem}-{suffix(stem, 'new', serial)}" for serial in self._serial)
        return next(name for name in names if f"{namespace}/{name}" not in self.world.store.pods)

    def _wake(self) -> None:
        if self.deleted:
            return
        if self._should_retry_admission:
            self._should_retry_admission = False
            self._retry_admission()
        self.sync()

    def _retry_refused(self) -> None:
        self._should_retry_admission = True
        self.alarm.set()

    def _retry_admission(self) -> None:
        """A pod that was not admitted is a placeholder for one that the controller keeps requesting."""
        world = self.world
        for pod in [pod for pod in self.pods() if pod.waiting and self._is_placeholder(pod)]:
            new = self.replacement_for(pod)
            if not new or new.cls is pod.cls:
                continue
            revision = self.group_of(pod)
            if self.group_of(new) == revision and pod.cls.refusal and self._is_still_refused(revision):
                continue
            world.put_pod(new)
            if pod.cls.refusal and not new.cls.refusal:
                world.record(EventKind.ADMITTED, new)
            if new.node:
                world.record(EventKind.BOUND, new)
                self.kubelets.start(new.key)

    def _is_placeholder(self, pod: Pod) -> bool:
        return bool(pod.cls.refusal) or pod.key in self.world.over_quota(pod.cls.namespace)

    def _is_still_refused(self, revision: str) -> bool:
        return "template" in self.spec and self.revisions.reported_refusal(revision) is not None

    def _min_ready_elapsed(self, key: str) -> None:
        del self._min_ready_timers[key]
        pod = self.world.store.pods[key]
        self.available[self.group_of(pod)] += 1
        self.became_available(pod)
        self.alarm.set()
