"""The Spark controller. A running driver creates a few executors each second; losing it ends the attempt."""

from collections.abc import Iterator
from itertools import islice

from kubeplace.addons.operators.spark.role import DRIVER
from kubeplace.addons.operators.spark.workload import EXECUTOR_ID, SparkApplication
from kubeplace.core.model import Pod, dig
from kubeplace.core.simulation import Operator
from kubeplace.core.workloads import PodSet, Replica

_BATCH_SIZE, _BATCH_DELAY = 5, 1
_RETRY_INTERVAL = 5


class SparkOperator(Operator[SparkApplication]):
    def prepare(self) -> None:
        numbers = (pod.cls.labels.get(EXECUTOR_ID, "")[:9] for pod in self.world.store.pods_of(self.reference))
        self._executors_made = max((int(number) for number in numbers if number.isdecimal()), default=0)
        self._next_batch = 0.0
        self._reruns = 0

    def keeps_names(self, pod_set: PodSet) -> bool:
        return True

    def fill(self, pod_set: PodSet, missing: int) -> None:
        if pod_set.name == DRIVER:
            super().fill(pod_set, missing)
        elif missing > 0 and self.world.clock.reached(self._next_batch) and any(p.healthy for p in self.pods(DRIVER)):
            size = int(dig(self.owner.spec, "sparkConf").get("spark.kubernetes.allocation.batch.size", _BATCH_SIZE))
            self.create(pod_set, islice(self._new_executors(pod_set), min(missing, size)))
            self._next_batch = self.world.clock.now + _BATCH_DELAY
        if pod_set.name != DRIVER and not self.world.clock.reached(self._next_batch):
            self.alarm.set(self._next_batch)

    def _new_executors(self, pod_set: PodSet) -> Iterator[Replica]:
        """Yield executors with increasing IDs, since Spark never reuses one."""
        while True:
            self._executors_made += 1
            yield self.owner.replica(pod_set, self._executors_made - 1, "")

    def on_pod_lost(self, pod: Pod, has_failed: bool) -> None:
        if self.group_of(pod) != DRIVER:
            self._next_batch = max(self._next_batch, self.world.clock.now + _BATCH_DELAY)
        elif self._reruns < self.owner.retries:
            self._reruns += 1
            interval = dig(self.owner.spec, "restartPolicy").get("onFailureRetryInterval", _RETRY_INTERVAL)
            self.restart("it lost its driver", delay=interval * self._reruns)
        else:
            self.fail("it lost its driver")
