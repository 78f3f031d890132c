"""The LeaderWorkerSet controller, which creates, restarts and updates each group as a unit."""

from kubeplace.addons.operators.lws.workload import GROUP_INDEX, LEADER, WORKER, LeaderWorkerSet
from kubeplace.core.model import Pod, dig
from kubeplace.core.simulation import Operator
from kubeplace.core.workloads import PodSet


class LeaderWorkerSetOperator(Operator[LeaderWorkerSet]):
    def prepare(self) -> None:
        self._outdated: set[int] = set()  # the groups that have the old template
        self._recreating: set[int] = set()  # the groups whose new leader waits until all their old pods are gone

    def keeps_names(self, pod_set: PodSet) -> bool:
        return True

    def template_changed(self) -> None:
        partition = dig(self.owner.spec, "rolloutStrategy", "rollingUpdateConfiguration").get("partition", 0)
        self._outdated = {group for group in map(_group_of, self.pods(LEADER)) if group >= partition}

    def outdated(self) -> list[Pod]:
        return [pod for pod in self.pods() if _group_of(pod) in self._outdated]

    def on_pod_lost(self, pod: Pod, has_failed: bool) -> None:
        """Losing a leader deletes its workers under any restartPolicy, since it owns their StatefulSet."""
        if self.group_of(pod) == LEADER or self.owner.group.get("restartPolicy") not in ("None", "Default"):
            self._recreate(_group_of(pod), f"its group has lost {pod.name}", wanted=False)

    def sync(self) -> None:
        groups: dict[int, list[Pod]] = {}
        for pod in self.pods():
            groups.setdefault(_group_of(pod), []).append(pod)
        wanted = self.owner.groups
        surge, unavailable = self.owner.rollout_limits(wanted)
        self._outdated &= groups.keys()
        ready = {group for group, pods in groups.items() if self._is_ready(pods)}
        # The surge stays until the last updated group is ready.
        unfinished = sum(group in self._outdated or group not in ready for group in range(wanted))
        is_rolling = self._outdated or any(group >= wanted for group in groups)
        size = wanted + min(surge, unfinished) if is_rolling else wanted
        for group in [group for group in groups if group >= size]:
            self.delete_pods(groups.pop(group), "scaled down")
            ready.discard(group)
        spare = len(ready) - (wanted - unavailable)
        for group in sorted(self._outdated & groups.keys(), reverse=True):
            if group in ready and spare <= 0:
                break
            spare -= group in ready
            self._recreate(group, "rollout", wanted=True)
            del groups[group]
        self._recreating &= set(map(_group_of, self.leaving.values()))
        for group in range(size):
            if group not in self._recreating:
                self._create_missing_pods(group, groups.get(group, []))

    def _is_ready(self, pods: list[Pod]) -> bool:
        return len(pods) > self.owner.workers_per_group and all(pod.healthy for pod in pods)

    def _recreate(self, group: int, cause: str, wanted: bool) -> None:
        self._outdated.discard(group)
        self._recreating.add(group)
        self.delete_pods([pod for pod in self.pods() if _group_of(pod) == group], cause, wanted=wanted)

    def _create_missing_pods(self, group: int, pods: list[Pod]) -> None:
        each = self.owner.workers_per_group
        leader = next((pod for pod in pods if self.group_of(pod) == LEADER), None)
        if not leader:  # its creation triggers another sync, which creates the workers
            leaders = self.owner.pod_set(LEADER)
            self.create(leaders, [self.owner.replica(leaders, group, "")])
        elif len(pods) <= each and (leader.healthy or self.owner.spec.get("startupPolicy") != "LeaderReady"):
            workers = self.owner.pod_set(WORKER)
            self.create(workers, (self.owner.replica(workers, group * each + i, "") for i in range(each)))


def _group_of(pod: Pod) -> int:
    index = pod.cls.labels.get(GROUP_INDEX, "")[:9]
    return int(index) if index.isdecimal() else 0
