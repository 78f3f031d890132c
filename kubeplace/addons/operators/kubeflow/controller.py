"""Training job controllers. A deleted pod is recreated with its name; one that the kubelet kills may fail the job."""

from kubeplace.addons.operators.kubeflow.workloads import LAUNCHER, MPIJob, PyTorchJob
from kubeplace.core.model import Pod, dig
from kubeplace.core.simulation import DEFAULT_LIMIT, Backoff, Operator
from kubeplace.core.workloads import PodSet


class PyTorchOperator(Operator[PyTorchJob]):
    def keeps_names(self, pod_set: PodSet) -> bool:
        return True

    def on_pod_lost(self, pod: Pod, has_failed: bool) -> None:
        if has_failed and self.owner.role(self.group_of(pod)).get("restartPolicy") == "Never":
            self.fail(f"{pod.name} failed under the restartPolicy Never")


class MPIOperator(Operator[MPIJob]):
    def prepare(self) -> None:
        self._backoff = Backoff(self.world.clock, self.alarm)

    def keeps_names(self, pod_set: PodSet) -> bool:
        return pod_set.name != LAUNCHER

    def fill(self, pod_set: PodSet, missing: int) -> None:
        if self._backoff.has_elapsed(pod_set.name):
            super().fill(pod_set, missing)

    def on_pod_lost(self, pod: Pod, has_failed: bool) -> None:
        if self.group_of(pod) == LAUNCHER:
            limit = dig(self.owner.spec, "runPolicy").get("backoffLimit", DEFAULT_LIMIT)
            if self._backoff.count(LAUNCHER) > limit:
                self.fail(f"it lost its launcher, and its backoffLimit is {limit}")
        elif has_failed:
            self.fail(f"its worker {pod.name} was evicted by the kubelet")

    def start_over(self, delay: float = 0) -> None:
        super().start_over(delay)
        self._backoff.clear()
