"""The JobSet controller. Each Job replaces its own pods, and a Job that fails restarts or fails the whole JobSet."""

from collections import Counter
from itertools import islice

from kubeplace.addons.operators.jobset.workload import JobSet
from kubeplace.core.model import Labels, NoteKind, Pod, dig
from kubeplace.core.simulation import DEFAULT_LIMIT, FAIL_JOB, IGNORE, KILLED, Backoff, Operator, action_for
from kubeplace.core.workloads import JOB_NAME, PodSet


class JobSetOperator(Operator[JobSet]):
    def prepare(self) -> None:
        self._backoff = Backoff(self.world.clock, self.alarm)
        self._failures: Counter[str] = Counter()  # for each Job, against its backoffLimit
        self._restarts: int = self.owner.status.get("restartsCountTowardsMax", 0)
        self._is_restarting = False

    def fill(self, pod_set: PodSet, missing: int) -> None:
        if self._is_restarting and self.leaving:  # the old Jobs are deleted in the foreground
            return
        self._is_restarting = False
        if pod_set.after and self.owner.waits_for_completion:
            text = f"Not checked: when the Jobs of {self.reference} complete. Later Jobs start once they are ready."
            self.world.note(text, NoteKind.NOT_CHECKED, self.reference)
        spec = self.owner.job_spec(pod_set.name)
        waits = spec.get("podReplacementPolicy", "Failed" if "podFailurePolicy" in spec else "") == "Failed"
        stopping = {_job_of(pod.cls.labels) for pod in self.leaving.values() if waits}
        jobs = (
            (replica, _job_of(replica.labels)) for replica in islice(self.missing_replicas(pod_set), max(missing, 0))
        )
        self.create(
            pod_set, (replica for replica, job in jobs if self._backoff.has_elapsed(job) and job not in stopping)
        )

    def on_pod_lost(self, pod: Pod, has_failed: bool) -> None:
        if not (pod_set := self.owner.pod_set_of(pod)):
            return
        job, spec = _job_of(pod.cls.labels), self.owner.job_spec(pod_set.name)
        self._backoff.count(job)
        action = action_for(spec, pod, self.kubelets.is_disrupted(pod.key), KILLED)
        if action == IGNORE:
            return
        self._failures[job] += 1
        limit = spec.get("backoffLimit", DEFAULT_LIMIT)
        if action == FAIL_JOB:
            self._job_failed(pod_set.name, "PodFailurePolicy", f"the podFailurePolicy of its Job {job} says so")
        elif self._failures[job] > limit:
            self._job_failed(pod_set.name, "BackoffLimitExceeded", f"the backoffLimit of its Job {job} is {limit}")

    def _job_failed(self, replicated_job: str, reason: str, why: str) -> None:
        policy = dig(self.owner.spec, "failurePolicy")
        matching = (
            rule.get("action", "")
            for rule in policy.get("rules", ())
            if reason in (rule.get("onJobFailureReasons") or [reason])
            and replicated_job in (rule.get("targetReplicatedJobs") or [replicated_job])
        )
        action = next(matching, "RestartJobSet")
        is_uncounted = action.endswith("IgnoreMaxRestarts")
        if action == "FailJobSet" or (not is_uncounted and self._restarts >= policy.get("maxRestarts", 0)):
            self.fail(why)
        else:
            self._restarts += not is_uncounted
            self.restart(why)

    def start_over(self, delay: float = 0) -> None:
        super().start_over(delay)
        self._backoff.clear()
        self._failures.clear()
        self._is_restarting = True


def _job_of(labels: Labels) -> str:
    return labels.get(JOB_NAME, "")
