"""The autoscaler of one workload. It syncs on multiples of the sync period, but only after something has changed."""

import math
from collections.abc import Callable
from fractions import Fraction

from kubeplace.core import workloads
from kubeplace.core.cluster import HorizontalAutoscaler, Metric
from kubeplace.core.io import MAX_PODS
from kubeplace.core.model import CPU, NoteKind, Obj, Pod
from kubeplace.core.simulation.clock import Alarm, Stage, Timer
from kubeplace.core.simulation.history import Event, EventKind
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.scaling import metrics
from kubeplace.core.simulation.scaling.behavior import SYNC_PERIOD, Stabilizer
from kubeplace.core.simulation.scaling.metrics import PodCounts
from kubeplace.core.simulation.scaling.record import ScalingLimit, ScalingRecord, ScalingStep, counts_as_replica
from kubeplace.core.simulation.world import World
from kubeplace.core.workloads import Workload

Obstacle = tuple[ScalingLimit, str]
_BRIEF_WAIT = 300  # a pod that gets its node sooner has waited for one, and has hit no limit


class Scaler:
    """`obstacle_to` says what keeps a Pending pod from a node, unless one is on its way."""

    def __init__(
        self,
        world: World,
        kubelets: Kubelets,
        autoscaler: HorizontalAutoscaler,
        factor: Fraction,
        obstacle_to: Callable[[Pod], Obstacle | None],
    ) -> None:
        self._world, self._kubelets, self._obstacle_to = world, kubelets, obstacle_to
        self.autoscaler, self.factor, self.is_stopped = autoscaler, factor, False
        self._usage: dict[tuple[object, ...], Fraction] = {}  # by metric, of all pods together at a factor of 1
        self._usage_in_replicas = Fraction(self._replicas)  # for a metric that has no status
        self._stabilizer = Stabilizer(world.clock.now, self._replicas)
        self._alarm = Alarm(world.clock, self._sync, Stage.SYNC)
        self._activation: Timer | None = None
        self._blocked: dict[str, Obstacle] = {}  # by Pending pod
        self._is_scaled_to_zero = not self._replicas and not autoscaler.least
        start = ScalingStep(world.clock.now, self._replicas, self._replicas)
        self.record = ScalingRecord(
            autoscaler.target, self._workload.manifest, autoscaler.reference, autoscaler.most, [start]
        )
        self.update(autoscaler, factor)

    @property
    def is_idle(self) -> bool:
        """Whether it has no load that traffic could multiply."""
        return not (self._usage_in_replicas or any(self._usage.values()))

    def update(self, autoscaler: HorizontalAutoscaler, factor: Fraction) -> None:
        self.autoscaler, self.factor, self.is_stopped = autoscaler, factor, False
        self._load_since = self._world.clock.now
        self.record.autoscaler, self.record.maximum = autoscaler.reference, autoscaler.most
        self._record_step()
        self._plan_activation()
        self.wake()

    def wake(self) -> None:
        self._alarm.set_next_tick(SYNC_PERIOD)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and not (new and new.waiting) and (obstacle := self._blocked.pop(old.key, None)):
            was_brief = new and new.node and self._world.clock.now - self._world.created_at(new) <= _BRIEF_WAIT
            if not was_brief:
                self.record.limits.setdefault(*obstacle)
        self.wake()

    def finish(self) -> ScalingRecord:
        self.end_load(is_last=True)
        for obstacle in self._blocked.values():
            self.record.limits.setdefault(*obstacle)
        return self.record

    def end_load(self, is_last: bool = False) -> None:
        """Record what keeps it from a load that is about to change, or with which the run ends."""
        self.look_for_limits()
        if self.is_stopped or self.factor <= 1 or self.autoscaler.is_paused:
            return
        replicas, has_lasted = self._replicas, self._world.clock.now - self._load_since > _BRIEF_WAIT
        if (self._recommendation(replicas) or 0) <= replicas:
            return
        if replicas == self.autoscaler.most:
            self._hit_maximum()
        elif (is_last or has_lasted) and not self.record.limits:
            self._hit(ScalingLimit.RATE, "Its autoscaler had not yet scaled up that far")

    def _hit_maximum(self) -> None:
        self._hit(ScalingLimit.MAXIMUM, f"Its autoscaler has a maximum of {self.autoscaler.most:,}")

    def look_for_limits(self) -> None:
        """Find what holds back its Pending pods, if it has grown or should."""
        if self.is_stopped or (self.factor <= 1 and self._replicas <= self.record.steps[0].replicas):
            return
        waiting = [pod for pod in self._world.store.pods_of(self.autoscaler.target) if pod.waiting]
        for pod in waiting[:1] + waiting[-1:]:  # a quota lets the first ones through
            if obstacle := self._obstacle_to(pod):
                self._blocked[pod.key] = obstacle

    @property
    def _workload(self) -> Workload:
        store = self._world.store
        return workloads.of(store.find(self.autoscaler.target) or {}, store)

    @property
    def _replicas(self) -> int:
        return self._workload.replicas or 0

    def _sync(self) -> None:
        if self.is_stopped:
            return
        autoscaler, now, replicas = self.autoscaler, self._world.clock.now, self._replicas
        self._stabilizer.begin_sync(now)
        self.look_for_limits()
        self._record_step()
        self._plan_activation()
        if (bounded := autoscaler.bounded(replicas)) != replicas:
            self._scale(bounded, "to be within its bounds")
        elif autoscaler.is_paused:
            self._hit(ScalingLimit.PAUSED, f"{autoscaler.reference} is paused")
        elif (replicas or self._is_scaled_to_zero) and (recommended := self._recommendation(replicas)) is not None:
            if (desired := self._stabilizer.desired(now, autoscaler, replicas, recommended)) != replicas:
                self._stabilizer.scaled(now, desired - replicas)
                self._scale(desired, f"as its metrics ask for {recommended:,}")
                return
            if replicas == autoscaler.most:
                self._hit_maximum()
            if autoscaler.bounded(recommended or 1) != replicas or not (recommended or autoscaler.least):
                self._wait_for_expiry()
        if autoscaler.behavior.up.select == "Disabled":
            self._hit(ScalingLimit.PAUSED, f"{autoscaler.reference} has scaling up disabled")

    def _wait_for_expiry(self) -> None:
        if expiry := self._stabilizer.next_expiry(self._world.clock.now, self.autoscaler.behavior):
            self._alarm.set(math.ceil(expiry / SYNC_PERIOD) * SYNC_PERIOD)

    def _recommendation(self, replicas: int) -> int | None:
        """The most that a metric asks for. While one cannot be read, the others may only scale up."""
        autoscaler, pods = self.autoscaler, self._count_pods()
        if autoscaler.failure:
            self._hit(ScalingLimit.NO_METRICS, f"{autoscaler.reference} does not scale: {autoscaler.failure}")
            return None
        asked, unrequested = [], []
        for metric in autoscaler.metrics:
            load, is_readable = self._load(metric)
            ceiling = metrics.ceiling(metric, self._pod_spec()) if metric.name == CPU else None
            if ceiling is not None and load > ceiling * pods.serving:
                load = ceiling * pods.serving
                if ceiling <= 1 + autoscaler.behavior.up.tolerance and len(autoscaler.metrics) == 1:
                    why = "its pods' CPU limit keeps their use from rising past the target"
                    self._hit(ScalingLimit.NO_METRICS, f"{autoscaler.reference} does not scale: {why}")
            if not is_readable:
                unrequested.append(metric.name)
            elif (wanted := metrics.recommendation(metric, load, replicas, pods, autoscaler.behavior)) is not None:
                asked.append(wanted)
        if unrequested and len(unrequested) == len(autoscaler.metrics):
            why = f"a container has no {unrequested[0]} request"
            self._hit(ScalingLimit.NO_METRICS, f"{autoscaler.reference} does not scale: {why}")
        if not asked or (len(asked) < len(autoscaler.metrics) and max(asked) < replicas):
            return None
        return max(asked)

    def _load(self, metric: Metric) -> tuple[Fraction, bool]:
        """The replicas that would be exactly at the metric's target, and whether the controller can work that out."""
        request = (
            metrics.total(metric, self._pod_spec(), "requests") if metric.target_type == "Utilization" else Fraction(1)
        )
        if request is None:
            return self._usage_in_replicas * self.factor, False
        per_replica = request * (metric.target or 1)
        key = metric.source, metric.name, metric.container, metric.target_type, metric.target is None
        if key not in self._usage:  # so a later change to the target or the request changes the replicas
            has_status = metric.current is not None
            load = metrics.load_at_start(metric, self._replicas, self._count_pods())
            self._usage[key] = (load if has_status else self._usage_in_replicas) * per_replica
        return self._usage[key] * self.factor / per_replica, True

    def _pods(self) -> list[Pod]:
        owner = self._workload
        pods = self._world.store.pods_of(owner.reference)
        return [pod for pod in pods if pod.active and counts_as_replica(owner, pod)]

    def _pod_spec(self) -> Obj:
        """The newest pod's, which has what admission added. Without pods, that of the next one."""
        if pods := self._pods():
            return max(reversed(pods), key=self._world.created_at).spec.manifest
        owner = self._workload
        return dict(self._world.admission.next_pod(owner, owner.pod_sets[0], "")["spec"])

    def _count_pods(self) -> PodCounts:
        pods = self._pods()
        up = [pod for pod in pods if pod.node and self._kubelets.is_up(pod.node)]
        serving, pending = sum(pod.healthy for pod in up), sum(pod.waiting for pod in pods)
        return PodCounts(serving, len(up) - serving, pending, len(pods) - len(up) - pending)

    def _record_step(self) -> None:
        load = max((self._load(metric)[0] for metric in self.autoscaler.metrics), default=self._usage_in_replicas)
        replicas, steps = self._replicas, self.record.steps
        is_enough = replicas and metrics.is_tolerated(load / replicas, self.autoscaler.behavior)
        step = ScalingStep(self._world.clock.now, replicas if is_enough else math.ceil(load), replicas)
        if step[1:] != steps[-1][1:]:
            steps.append(step)

    def _hit(self, limit: ScalingLimit, reason: str) -> None:
        _, needed, replicas = self.record.steps[-1]
        if needed > replicas and self.factor > 1:
            self.record.limits.setdefault(limit, reason)

    def _scale(self, replicas: int, why: str) -> None:
        world, owner, before = self._world, self._workload, self._replicas
        if len(world.store.pods) + replicas - before > MAX_PODS:
            text = f"Not checked: {owner.reference} at {replicas:,} replicas, past the limit of {MAX_PODS:,} pods."
            world.note(text, NoteKind.NOT_CHECKED, owner.reference)
            return
        detail = f"{self.autoscaler.reference} scales from {before:,} to {replicas:,}, {why}"
        world.history.events.append(Event(world.clock.now, EventKind.RESCALED, owner=owner.reference, detail=detail))
        self._is_scaled_to_zero = not replicas and not self.autoscaler.least
        world.put_object(owner.with_replicas(replicas))
        self._record_step()

    def _plan_activation(self) -> None:
        """Set or cancel the timer that takes the workload to zero, or from zero."""
        clock, activation, behavior = self._world.clock, self.autoscaler.activation, self.autoscaler.behavior
        has_load, time = bool(self.record.steps[-1].needed), None
        if activation and has_load and not self._replicas and behavior.up.select != "Disabled":
            time = clock.next_tick(activation.period)
        elif activation and not has_load and self._replicas and behavior.down.select != "Disabled":
            time = None if activation.cooldown is None else clock.next_tick(activation.period) + activation.cooldown
        if time is None and self._activation:
            self._activation.cancel()
            self._activation = None
        elif time is not None and not self._activation:
            self._activation = clock.at(time, self._activate, Stage.POLL)

    def _activate(self) -> None:
        self._activation = None
        if self.is_stopped:
            return
        if not self.record.steps[-1].needed:
            self._scale(0, "as it has had no load for its cooldown period")
        elif not self._replicas:
            self._scale(self.autoscaler.least, "as it has load")
