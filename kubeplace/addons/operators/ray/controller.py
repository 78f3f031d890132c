"""The KubeRay controllers. A lost pod is recreated alone, or together with the other hosts of its replica."""

from itertools import islice

from kubeplace.addons.operators.ray.workloads import HEAD, REPLICA_INDEX, SUBMITTER, RayCluster, RayJob
from kubeplace.core import workloads
from kubeplace.core.model import NoteKind, Pod, dig
from kubeplace.core.simulation import Backoff, Operator
from kubeplace.core.workloads import PodSet

_SUBMITTER_RETRIES = 2
_DELETION_DELAY = 60


class RayClusterOperator(Operator[RayCluster]):
    def on_pod_lost(self, pod: Pod, has_failed: bool) -> None:
        group, replica = self.group_of(pod), pod.cls.labels.get(REPLICA_INDEX)
        if self.owner.hosts(group) > 1 and replica is not None:
            hosts = [other for other in self.pods(group) if other.cls.labels.get(REPLICA_INDEX) == replica]
            self.delete_pods(hosts, f"its replica has lost {pod.name}", wanted=False)

    def template_changed(self) -> None:
        text = f"Not checked: the new template of {self.reference}, as KubeRay keeps the pods that it has."
        self.world.note(text, NoteKind.NOT_CHECKED, self.reference)


class RayJobOperator(RayClusterOperator):
    owner: RayJob

    def prepare(self) -> None:
        self._backoff = Backoff(self.world.clock, self.alarm)
        self._reruns = 0

    def fill(self, pod_set: PodSet, missing: int) -> None:
        if self._backoff.has_elapsed(pod_set.name):
            super().fill(pod_set, missing)

    def on_pod_lost(self, pod: Pod, has_failed: bool) -> None:
        if self.group_of(pod) == SUBMITTER:
            limit = dig(self.owner.spec, "submitterConfig").get("backoffLimit", _SUBMITTER_RETRIES)
            if self._backoff.count(SUBMITTER) > limit:
                self._retry_or_fail(f"it lost its submitter, whose backoffLimit is {limit}")
        elif self.group_of(pod) == HEAD and self.owner.mode == "SidecarMode":
            self._retry_or_fail("it lost its head, which runs the submitter")
        else:
            super().on_pod_lost(pod, has_failed)

    def _retry_or_fail(self, why: str) -> None:
        if self._reruns < self.owner.retries:
            self._reruns += 1
            self.restart(why)
        else:
            self.fail(why, None if self.owner.spec.get("shutdownAfterJobFinishes") else [])

    def start_over(self, delay: float = 0) -> None:
        super().start_over(delay)
        self._backoff.clear()

    def template_changed(self) -> None:
        Operator.template_changed(self)


class RayServiceOperator(RayClusterOperator):
    """A new template starts a second cluster. The old one is deleted some time after the new one is ready."""

    def prepare(self) -> None:
        self._old: set[str] = set()  # the pods of the cluster that still serves
        self._switched_at: float | None = None

    def template_changed(self) -> None:
        if not workloads.rolls_out(self.owner):
            Operator.template_changed(self)
            return
        if self._old and self._switched_at is None:  # an upgrade that never became ready is dropped
            self.delete_pods([pod for pod in self.pods() if pod.key not in self._old], "rollout")
        self._old, self._switched_at = {pod.key for pod in self.pods()}, None
        self.start_over()

    def outdated(self) -> list[Pod]:
        return [pod for pod in self.pods() if pod.key in self._old]

    def sync(self) -> None:
        if not (old := self.outdated()):
            self._old = set()
            super().sync()
            return
        for pod_set in self.owner.pod_sets:
            new = [pod for pod in self.pods(pod_set.name) if pod.key not in self._old]
            self.create(
                pod_set, islice(self.missing_replicas(pod_set, new), max(self.wanted[pod_set.name] - len(new), 0))
            )
        if self._switched_at is None and all(pod.healthy for pod in self.pods() if pod.key not in self._old):
            self._switched_at = self.world.clock.now
        if self._switched_at is not None:
            due = self._switched_at + self.owner.spec.get("rayClusterDeletionDelaySeconds", _DELETION_DELAY)
            if self.world.clock.reached(due):
                self.delete_pods(old, "rollout")
            else:
                self.alarm.set(due)
