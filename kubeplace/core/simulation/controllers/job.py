"""Jobs and CronJobs: a lost pod counts as a failure, and its replacement waits out a back-off."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from kubeplace.core import workloads
from kubeplace.core.model import NoteKind, Obj, Pod, dig, replaced
from kubeplace.core.simulation.controllers.replica_set import ReplicaSetController
from kubeplace.core.simulation.history import EventKind
from kubeplace.core.workloads import COMPLETION_INDEX

COUNT, IGNORE, FAIL_INDEX, FAIL_JOB = "Count", "Ignore", "FailIndex", "FailJob"
KILLED, TERMINATED = 137, 143  # the exit codes after SIGKILL and SIGTERM


def action_for(job_spec: Obj, pod: Pod, is_disrupted: bool, exit_code: int | None) -> str:
    """The action of the first podFailurePolicy rule that matches. `exit_code` is None if no container reported one."""
    conditions = {c.get("type"): c.get("status") for c in pod.status.get("conditions", ())} | {"Ready": "False"}
    if is_disrupted:
        conditions["DisruptionTarget"] = "True"
    for rule in dig(job_spec, "podFailurePolicy", "rules"):
        if rule.get("action") == FAIL_INDEX and "backoffLimitPerIndex" not in job_spec:
            continue
        if "onExitCodes" in rule:
            matches = exit_code is not None and _matches_exit(rule["onExitCodes"], pod, exit_code)
        else:
            patterns = dig(rule, "onPodConditions")
            matches = any(conditions.get(c.get("type")) == c.get("status", "True") for c in patterns)
        if matches:
            return str(rule.get("action"))
    return COUNT


def _matches_exit(rule: Obj, pod: Pod, exit_code: int) -> bool:
    spec = pod.spec.manifest
    finished = {c.get("name") for c in spec.get("initContainers", ()) if c.get("restartPolicy") != "Always"}
    if rule.get("containerName") in finished:
        return False  # that init container already exited with 0, which no rule matches
    is_listed = exit_code in rule.get("values", ())
    return is_listed if rule.get("operator") == "In" else not is_listed


_INITIAL_BACKOFF, _MAX_BACKOFF = 10, 600
_SYNC_DELAY = 1
_DEFAULT_LIMIT = 6
_INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"


class _PodFailure(NamedTuple):
    pod: Pod
    unready_since: float
    is_disrupted: bool


class JobController(ReplicaSetController):
    def prepare(self) -> None:
        status = dig(self.workload or {}, "status")
        self._counted: int = status.get("failed", 0)  # against backoffLimit
        self._counted_by_index: Counter[int] = Counter()
        self._failed_indexes = _read_indexes(status.get("failedIndexes", ""))
        self._completed_indexes = _read_indexes(status.get("completedIndexes", ""))
        self._lost_indexes: dict[int, None] = {}
        # Keyed by index if the Job has backoffLimitPerIndex. Otherwise None is the key for the whole Job.
        self._failures: Counter[int | None] = Counter()
        self._not_before: dict[int | None, float] = {}
        self._stopping: dict[str, _PodFailure] = {}  # lost pods that count only once they are gone
        for pod in self.pods():
            earlier = pod.annotations.get(_INDEX_FAILURES, "")
            if (index := _index_of(pod)) is not None and _is_number(earlier):
                self._counted_by_index[index] = self._failures[index] = int(earlier)
        if self._waits_for_pods and self.wanted:
            for key, pod in self.leaving.items():
                self._stopping[key] = _PodFailure(pod, 0, pod.condition("DisruptionTarget").get("status") == "True")

    def on_pod_lost(self, pod: Pod) -> None:
        if (index := _index_of(pod)) is not None:
            self._lost_indexes[index] = None
        if pod.cls.refusal:
            return  # it never existed
        if not self.workload and not self.deleted:
            text = f"Not checked: whether {self.reference} survives the loss of a pod, as the Job is not loaded."
            self.world.note(text, NoteKind.NOT_CHECKED, self.reference)
        since = self.kubelets.unready_since.get(pod.key, self.world.clock.now)
        failure = _PodFailure(pod, since, self.kubelets.is_disrupted(pod.key))
        if self._waits_for_pods:
            self._stopping[pod.key] = failure
        else:
            self._count(failure, has_exited=False)

    def observe(self, old: Pod | None, new: Pod | None) -> None:
        super().observe(old, new)
        if old and old.terminating and not new and "backoffLimitPerIndex" in self.spec and not self._waits_for_pods:
            index = _index_of(old)
            if index in self._lost_indexes and not self._may_create(index) and self._has_exited(old):
                self._back_off(index, since=self.world.clock.now)  # the back-off restarts when the last pod exits

    def sync(self) -> None:
        for key in [key for key in self._stopping if key not in self.leaving]:
            failure = self._stopping.pop(key)
            self._count(failure, self._has_exited(failure.pod))
        if self.failed:
            self.scale_down("", self.size, "its Job has failed")
            return
        self.scale_down("", self.size - self.wanted, "scaled down")
        missing = self._max_active - self.size
        if self._waits_for_pods:
            missing -= len(self.leaving)
        if missing <= 0 or not self._may_create(None):
            return
        if self.spec.get("completionMode") == "Indexed":
            self._create_indexed(missing)
        else:
            for _ in range(missing):
                self.create("")

    @property
    def _waits_for_pods(self) -> bool:
        default = "Failed" if "podFailurePolicy" in self.spec else ""
        return bool(self.spec.get("podReplacementPolicy", default) == "Failed")

    @property
    def _max_active(self) -> int:
        if not self._failed_indexes:
            return self.wanted
        ended = dig(self.workload or {}, "status").get("succeeded", 0) + sum(map(len, self._failed_indexes))
        return min(self.wanted, int(self.spec.get("completions", 0) - ended))

    # Failures

    def _count(self, failure: _PodFailure, has_exited: bool) -> None:
        action = self._action_for(failure, has_exited)
        index = _index_of(failure.pod) if "backoffLimitPerIndex" in self.spec else None
        self._failures[index] += 1
        self._back_off(index, since=self.world.clock.now if has_exited else failure.unready_since)
        if action == IGNORE:
            return
        self._counted += 1
        limit = self.spec.get("backoffLimit", _DEFAULT_LIMIT if index is None else None)
        if action == FAIL_JOB:
            self._fail_soon("its podFailurePolicy says so")
        elif limit is not None and self._counted > limit:
            self._fail_soon(f"its backoffLimit is {limit}")
        elif index is not None:
            self._counted_by_index[index] += 1
            if action == FAIL_INDEX:
                self._fail_index(failure.pod, index, "its podFailurePolicy says so")
            elif self._counted_by_index[index] > self.spec["backoffLimitPerIndex"]:
                self._fail_index(failure.pod, index, f"its backoffLimitPerIndex is {self.spec['backoffLimitPerIndex']}")

    def _has_exited(self, pod: Pod) -> bool:
        """Whether a kubelet has reported the end of a pod that is now gone."""
        return pod.phase == "Running" and pod.node in self.world.store.nodes and self.kubelets.is_up(pod.node)

    def _action_for(self, failure: _PodFailure, has_exited: bool) -> str:
        """Pods always use their whole grace period here, so their containers exit on SIGKILL."""
        if not has_exited:
            return action_for(self.spec, failure.pod, failure.is_disrupted, None)
        action = action_for(self.spec, failure.pod, failure.is_disrupted, KILLED)
        if action != action_for(self.spec, failure.pod, failure.is_disrupted, TERMINATED):
            text = (
                f"Not checked: the exit code of {self.reference}'s containers. They are taken to be killed ({KILLED}),"
                f" and its podFailurePolicy would decide otherwise if they ended on SIGTERM ({TERMINATED})."
            )
            self.world.note(text, NoteKind.NOT_CHECKED, self.reference)
        return action

    def _back_off(self, index: int | None, since: float) -> None:
        delay = min(_INITIAL_BACKOFF * 2 ** min(self._failures[index] - 1, 10), _MAX_BACKOFF)
        self._not_before[index] = max(since + delay, self.world.clock.now + _SYNC_DELAY)
        self.alarm.set(self._not_before[index])

    def _may_create(self, index: int | None) -> bool:
        return self.world.clock.reached(self._not_before.get(index, 0))

    def _fail_index(self, pod: Pod, index: int, why: str) -> None:
        self._failed_indexes.append(range(index, index + 1))
        self._lost_indexes.pop(index, None)
        text = ",".join(map(_format_indexes, sorted(self._failed_indexes, key=lambda indexes: indexes.start)))
        if (stored := self.world.store.find(self.reference)) and stored["kind"] == "Job":
            self.world.put_status(replaced(stored, "status", "failedIndexes", value=text))
        self.world.record(EventKind.INDEX_FAILED, pod, detail=why)
        self.world.note(f"{self.reference} gave up index {index} on losing its pod, as {why}.", scope=self.reference)
        if sum(map(len, self._failed_indexes)) > self.spec.get("maxFailedIndexes", float("inf")):
            self._fail_soon(f"its maxFailedIndexes is {self.spec['maxFailedIndexes']}")
        elif self._max_active <= 0:
            self._fail_soon("it has no other index left to run")

    def _fail_soon(self, why: str) -> None:
        self._not_before[None] = max(self._not_before.get(None, 0), self.world.clock.now + _SYNC_DELAY)
        self.world.clock.after(_SYNC_DELAY, lambda: self._fail(why))

    def _fail(self, why: str) -> None:
        if not self.failed and not self.deleted:
            self.failed = True
            self.world.record(EventKind.JOB_FAILED, detail=f"{self.reference}: {why}")
            self.world.note(f"{self.reference} failed on losing a pod, as {why}.", scope=self.reference)
            self.alarm.set()
            if stored := self.world.store.find(self.reference):
                conditions = [*dig(stored, "status", "conditions"), {"type": "Failed", "status": "True"}]
                self.world.put_object(replaced(stored, "status", "conditions", value=conditions))

    # Indexes

    def _create_indexed(self, number: int) -> None:
        if not (shared := self.revisions.pod_template("")):
            return
        for index in list(islice(self._open_indexes(), number)):
            if self._may_create(index):
                self._lost_indexes.pop(index, None)
                self.create("", self.generate_name(shared, f"-{index}"))

    def _open_indexes(self) -> Iterator[int]:
        """The indexes that have not ended and have no pod. Those that have lost one come first."""
        stopping = set(map(_index_of, self.leaving.values())) if self._waits_for_pods else set()
        lost = sorted(self._lost_indexes.keys() - stopping)
        yield from lost
        taken = {*stopping, *lost, *map(_index_of, self.pods())}
        start = 0
        for ended in sorted(self._completed_indexes + self._failed_indexes, key=lambda indexes: indexes.start):
            yield from (index for index in range(start, ended.start) if index not in taken)
            start = max(start, ended.stop)
        end = self.spec.get("completions", self.wanted)
        yield from (index for index in range(start, end) if index not in taken)


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 12


def _index_of(pod: Pod) -> int | None:
    index = pod.cls.labels.get(COMPLETION_INDEX, "")
    return int(index) if _is_number(index) else None


def _read_indexes(text: str) -> list[range]:
    """Parse a list of indexes from a Job's status, such as ``1,3-5``."""
    ends = [part.split("-") for part in text.split(",")]
    return [range(int(each[0]), int(each[-1]) + 1) for each in ends if all(map(_is_number, each))]


def _format_indexes(indexes: range) -> str:
    return str(indexes[0]) if len(indexes) == 1 else f"{indexes[0]}-{indexes[-1]}"


class CronJobController(JobController):
    def prepare(self) -> None:
        self.workload = self._initial_workload = _flattened(self.workload)
        super().prepare()

    def update(self, workload: Obj | None) -> None:
        super().update(_flattened(workload))


def _flattened(workload: Obj | None) -> Obj | None:
    return workloads.of(workload).flattened() if workload else None
