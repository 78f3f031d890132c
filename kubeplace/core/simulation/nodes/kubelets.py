"""The lifecycle of a bound pod: it is Ready after its startup time, and takes its whole grace period to stop."""

from collections.abc import Callable
from functools import partial

from kubeplace.core.cluster import NewNode
from kubeplace.core.devices import claims_in_use
from kubeplace.core.model import SCORED, NoteKind, Pod, format_duration
from kubeplace.core.simulation.clock import Timer
from kubeplace.core.simulation.history import EventKind
from kubeplace.core.simulation.startup import Startup
from kubeplace.core.simulation.world import World, with_condition, with_status

_DEFAULT_GRACE = 30
_STARTING = [{"type": "Ready", "status": "False"}]


class Kubelets:
    def __init__(self, world: World, startup: Startup) -> None:
        self.down: set[str] = set()  # nodes whose kubelets neither start nor stop pods
        self.recovery_watchers: list[Callable[[str], None]] = []
        self.unready_since: dict[str, float] = {}
        self.deadlines: dict[str, float] = {}  # the end of each Terminating pod's grace period
        self._world, self._startup = world, startup
        self._known = set(world.store.nodes)  # a kubelet outlives its Node object
        self._starting: dict[str, Timer] = {}
        self._interrupted: set[str] = set()  # pods that are unready only because their node is
        self._directly_deleted: set[str] = set()
        world.node_watchers.append(lambda _, new: self._known.add(new.name) if new else None)

    def begin(self) -> None:
        world = self._world
        for pod in [pod for pod in world.store.pods.values() if pod.terminating or pod.node in self.down]:
            if pod.terminating:
                self._schedule_stop(pod, world.time_of(pod.metadata["deletionTimestamp"]))
                if pod.condition("DisruptionTarget").get("status") != "True":
                    self._directly_deleted.add(pod.key)
            if pod.node in self.down:
                self._interrupted.add(pod.key)

    def resume_starts(self) -> None:
        """Let the pods become Ready that were still starting when an earlier run ended."""
        world = self._world
        for pod in world.store.pods.values():
            is_ours = "uid" not in pod.metadata and "startTime" in pod.status
            if is_ours and pod.active and not pod.ready and self.is_up(pod.node):
                due = world.time_of(pod.status["startTime"]) + self._startup.of(pod)
                self._starting[pod.key] = world.clock.at(due, partial(self._become_ready, pod.key))

    def is_up(self, node: str | None) -> bool:
        return node in self._known and node not in self.down

    def is_disrupted(self, key: str) -> bool:
        """Whether a pod that is ending has the condition DisruptionTarget, which a plain deletion does not set."""
        return key not in self._directly_deleted

    def bind(self, pod: Pod, node: str) -> None:
        """Give a pod its node, and run it."""
        self._world.bind(pod, node, self._started)

    def start(self, key: str) -> None:
        """Run a pod that sets its own nodeName, and so bypasses the scheduler."""
        pod = self._world.store.pods[key]
        if obstacle := self._obstacle(pod):
            text = f"Not checked: whether {pod.workload} would run on the node that it names. {pod.node} {obstacle}."
            self._world.note(text, NoteKind.NOT_CHECKED, pod.workload)
        self._world.put_pod(self._started(pod))

    def boot(self, zone: str | None, seconds: float, then: Callable[[], None]) -> None:
        """Call `then` once a machine has booted. A boot neither starts nor finishes while its zone is down."""
        world = self._world

        def finish() -> None:
            if zone in world.zone_outages:
                self.boot(zone, seconds, then)
            else:
                then()

        def begin() -> None:
            world.clock.after(seconds, finish)

        if zone in world.zone_outages:
            world.note(f"No new node comes up in {zone} while that zone is down.")
        world.zone_outages.when_up(zone, begin)

    def register(self, new: NewNode) -> None:
        """Add a node that has booted, with its static pods. The DaemonSet controllers create their own pods."""
        for obj in new.objects:
            self._world.put_object(obj)
        self._world.put_node(new.node)
        for pod in new.static_pods:
            self._world.create_pod(pod)
            self.start(pod.key)

    def mark_unready(self, node: str) -> None:
        for pod in self._world.store.pods_on(node):
            if pod.ready:
                self._interrupted.add(pod.key)
                self.unready_since[pod.key] = self._world.clock.now
                self._world.put_pod(with_condition(pod, "Ready", "False"))

    def catch_up(self, node: str) -> None:
        """Bring a recovered node's pods up to date: stop the Terminating ones, and resume the others."""
        self.down.discard(node)
        for pod in self._world.store.assigned_to(node):
            if pod.terminating:
                self._stop(pod.key)
            elif pod.key in self._interrupted and not pod.finished:
                self._interrupted.remove(pod.key)
                self.unready_since.pop(pod.key, None)
                if pod.phase == "Pending":
                    self._world.put_pod(self._started(pod))
                else:
                    self._world.put_pod(with_status(with_condition(pod, "Ready", "True"), phase="Running"))
        for listener in self.recovery_watchers:
            listener(node)

    def delete(
        self,
        key: str,
        cause: str,
        *,
        event: EventKind = EventKind.EVICTED,
        wanted: bool = False,
        plain: bool = False,
        max_grace: float | None = None,
        grace: int | None = None,
    ) -> None:
        """Request a pod's graceful deletion.

        `wanted` means that the pod's owner has no more use for it, so this is no disruption. `plain` means a direct
        deletion, as by ``kubectl delete``, which does not set DisruptionTarget. `max_grace` caps the grace period,
        and `grace` replaces the pod's own.
        """
        world, pod = self._world, self._world.store.pods.get(key)
        if pod is None or pod.terminating:
            return
        if pod.active and not wanted:
            world.history.disruptions.add(len(world.history.events))
        if plain:
            self._directly_deleted.add(key)
        world.record(event, pod, detail=cause)
        if not (grace := _grace_period(pod, grace, max_grace)):
            self.remove(key)
            return
        if event == "preempted":
            pod = with_condition(pod, "DisruptionTarget", "True", reason="PreemptionByScheduler")
        metadata = pod.metadata | {"deletionTimestamp": world.date(grace), "deletionGracePeriodSeconds": grace}
        self._schedule_stop(pod, world.clock.now + grace)
        world.put_pod(Pod(key, pod.cls, pod.node, pod.demand, metadata, pod.status))

    def kill(self, key: str, cause: str) -> None:
        """Remove a pod now, whatever is left of its grace period."""
        pod = self._world.store.pods[key]
        if pod.terminating:
            self.remove(key)
        else:
            self.delete(key, cause, wanted=pod.belongs_to_node, max_grace=0)

    def remove(self, key: str, event: EventKind = EventKind.DELETED) -> None:
        """Remove the Pod object."""
        self._world.record(event, self._world.store.pods[key])
        self.deadlines.pop(key, None)
        if timer := self._starting.pop(key, None):
            timer.cancel()
        self._world.remove_pod(key)
        self._interrupted.discard(key)
        self._directly_deleted.discard(key)
        self.unready_since.pop(key, None)

    def _obstacle(self, pod: Pod) -> str | None:
        """Why a real kubelet might not run the pod."""
        store = self._world.store
        if not (node := store.nodes.get(pod.node or "")):
            return "does not exist"
        if not pod.spec.node_rules.admit(node):
            return "does not match its node rules"
        if any(claim.allocation is None for claim in claims_in_use(store, pod)):
            return "has no devices for it, as only the scheduler allocates claims"
        requested = store.requested(node.name)
        asked = (name for name, amount in pod.demand.items() if amount and name not in SCORED.values())
        short = [name for name in asked if requested[name] > node.allocatable.get(name, 0)]
        return f"has too little {' and '.join(short)}" if short else None

    def _started(self, pod: Pod) -> Pod:
        """The pod with the status that its kubelet gives it. It stays Pending if that kubelet is down."""
        if not self.is_up(pod.node):
            self._interrupted.add(pod.key)
            return with_status(pod, phase="Pending")
        if delay := self._startup.of(pod):
            self._starting[pod.key] = self._world.clock.after(delay, partial(self._become_ready, pod.key))
        return with_status(pod, phase="Running", startTime=self._world.date(), conditions=_STARTING if delay else None)

    def _become_ready(self, key: str) -> None:
        del self._starting[key]
        pod = self._world.store.pods[key]
        if not self.is_up(pod.node):
            self._interrupted.add(key)
        elif pod.active:
            self._world.record(EventKind.READY, pod, detail=f"after {format_duration(self._startup.of(pod))}")
            self._world.put_pod(with_condition(pod, "Ready", "True"))

    def _schedule_stop(self, pod: Pod, time: float) -> None:
        self.deadlines[pod.key] = time
        self._world.clock.at(time, partial(self._stop, pod.key))

    def _stop(self, key: str) -> None:
        due = key in self.deadlines and self._world.clock.reached(self.deadlines[key])
        if due and ((node := self._world.store.pods[key].node) is None or self.is_up(node)):
            self.remove(key)


def _grace_period(pod: Pod, given: int | None, limit: float | None) -> int:
    if not pod.occupied_node:
        return 0
    grace: int = pod.spec.manifest.get("terminationGracePeriodSeconds", _DEFAULT_GRACE) if given is None else given
    if grace < 0:
        grace = 1  # as the API server reads it
    return grace if limit is None else min(grace, int(limit))
