"""The scheduler that everything else calls: `explain`, `schedule`, the simulation and the analyses."""

import copy
import random
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from kubeplace.core import workloads
from kubeplace.core.admission import Admissions, queueing
from kubeplace.core.devices import has_fresh_claims
from kubeplace.core.io import Profile
from kubeplace.core.model import (
    CLAIM_STATUSES,
    DEVICE_CLASS,
    NO_PODS,
    RESOURCE_SLICE,
    Node,
    Note,
    NoteKind,
    Obj,
    Pod,
    Store,
    dig,
    with_topology_labels,
)
from kubeplace.core.scheduler.cache.equivalence import representative
from kubeplace.core.scheduler.cache.one_off import best_without_keeping
from kubeplace.core.scheduler.cache.pinned import pinned_node
from kubeplace.core.scheduler.cache.state import State
from kubeplace.core.scheduler.framework import Framework, unavailable
from kubeplace.core.scheduler.gangs import Gang, gang_of, quorum_note, why_gang_waits
from kubeplace.core.scheduler.plugins.custom import CustomPlugin, verdict_of
from kubeplace.core.scheduler.preemption import Draw, Eviction, awaits_victims, may_find_victims, preempt
from kubeplace.core.scheduler.profile import profile_for, profiles_of
from kubeplace.core.scheduler.unchecked import blocking_notes, denials, unchecked_for
from kubeplace.errors import InputError

NOT_TRIED = "The run ended before the scheduler tried it."
NODE_DRIVER_KINDS = ("CSINode", RESOURCE_SLICE)  # they come with each new node


class NoFit(NamedTuple):
    message: str  # of the FailedScheduling event
    evictions: list[Eviction]  # the equally good best ways to make room


class Scheduler:
    """Judges the pods of a store, and changes that store when it binds one: give it a copy."""

    def __init__(self, store: Store, config: Profile, seed: int = 0) -> None:
        if not hasattr(seed, "__index__"):
            raise InputError(f"must be a whole number, not {seed!r}.", field="seed")
        self.store, self.config, self.profiles = store, config, profiles_of(config)
        self.state = State(store)
        self._random = random.Random(int(seed))
        self.admissions: Admissions | None = None  # None until `admit` has run

    def __reduce__(self) -> tuple[object, ...]:
        """A copy starts with empty caches, which hold closures that cannot be pickled."""
        return Scheduler, (self.store, self.config)

    def fork(self) -> "Scheduler":
        """A scheduler like this one, on a copy of the store."""
        clone = self._clone(State(self.store.copy(), self.state.table), copy.copy(self._random))
        clone.admissions = self.admissions
        return clone

    def on(self, store: Store, seed: int = 0) -> "Scheduler":
        """A scheduler with the same profiles on another store."""
        table = self.state.table
        same = store.nodes == {node.name: node for node in table.nodes}
        return self._clone(State(store, table if same else None), random.Random(seed))

    def nodes_changed(self) -> None:
        """Call this after nodes of the store were added, removed or edited."""
        self.state.follow_nodes()

    def taints_changed(self, nodes: Iterable[Node]) -> None:
        """As `nodes_changed` but cheaper, when only the taints, cordons and conditions of `nodes` have changed."""
        self.state.retaint(nodes)

    def objects_changed(self) -> None:
        """Call this after a change to a Service, a workload, a policy or storage in the store."""
        self.state.lasting.drop_ledgers()
        self.state.forget()

    def object_changed(self, old: Obj | None, new: Obj | None) -> None:
        """As `objects_changed` but cheaper, for one object that was created, updated or deleted."""
        obj, state = new or old or {}, self.state
        if obj["kind"] in NODE_DRIVER_KINDS:
            outlasts = len(self.store.all(obj["kind"])) > 1
        elif workloads.is_workload(obj):
            state.lasting.drop_ledgers(obj["metadata"].get("namespace"))
            if old and new and old | {"status": None} == new | {"status": None}:
                return  # no other cache reads a workload's status
            outlasts = bool(old and new) and _without_replicas(old) == _without_replicas(new)
        else:
            state.lasting.drop_ledgers()
            outlasts = False
        if outlasts:
            state.forget_all_but_lasting()
        else:
            state.forget()

    def release_caches(self) -> None:
        """Drop the caches. They hold reference cycles, which would keep much memory until the next full collection."""
        self.state.forget()

    def unchecked(self, pod: Pod) -> list[Note]:
        """What may stop the pod, and could not be judged."""
        notes = unchecked_for(self.state, pod, self.profiles)
        if self.store.all(DEVICE_CLASS) and (plugin := self.framework_for(pod).devices) and plugin.gave_up():
            text = "Not checked: some nodes, which have too many combinations of devices to try."
            notes.append(Note(text, NoteKind.NOT_CHECKED, pod.workload))
        if pod.spec.group and (wait := quorum_note(self, pod)) and wait.is_unchecked:
            notes = [wait, *notes]
        queued = self.queued(pod)
        return [queued, *notes] if queued and queued.is_unchecked else notes

    def not_admitted(self, pod: Pod) -> Note | None:
        """Why the pod would never reach the scheduler, if admission, a queue, a quota or its gang keeps it out."""
        wait = quorum_note(self, pod)
        return wait if wait and not wait.is_unchecked else self.not_admitted_alone(pod)

    def not_admitted_alone(self, pod: Pod) -> Note | None:
        """As `not_admitted`, whatever the rest of its gang does."""
        hold = self._held_before_scheduler(pod)
        return None if hold and hold.is_unchecked else hold

    def _held_before_scheduler(self, pod: Pod) -> Note | None:
        if pod.cls.refusal:
            return Note(f"Kubernetes would refuse the pod: {pod.cls.refusal}", NoteKind.REFUSED, pod.workload)
        if pod.waiting and "uid" not in pod.metadata and (denial := denials(self.state).get(pod.workload)):
            return denial
        if queued := self.queued(pod):
            return queued
        if pod.waiting and (why := self.over_quota(pod.cls.namespace).get(pod.key)):
            return Note(why, NoteKind.OVER_QUOTA, pod.workload)
        return None

    def held_back(self, pod: Pod) -> Note | None:
        """Why the scheduler would not try the pod at all."""
        return self.held_back_alone(pod) or quorum_note(self, pod)

    def held_back_alone(self, pod: Pod) -> Note | None:
        """As `held_back`, whatever the rest of its gang does."""
        return self._held_before_scheduler(pod) or next(blocking_notes(self.store, pod, self.profiles), None)

    def is_undecided(self, pod: Pod) -> bool:
        """Whether a pod that has no node waits for something that is not modelled, and so is not known to be stuck."""
        hold = self.held_back(pod)
        return hold is not None and hold.is_unchecked

    def admit(self) -> tuple[tuple[Pod, str], ...]:
        """Let Kueue admit what its queues would. Returns the pods that it preempted, each with its preemptor."""
        if not queueing.gate.has_queues(self.store):
            return ()
        self.admissions = queueing.gate.admit(self.store, self.state)
        return self.admissions.preempted

    def queued(self, pod: Pod) -> Note | None:
        """Why Kueue keeps the pod from the scheduler, if it does."""
        return queueing.gate.why_held(self.store, pod, self.admissions)

    def why_pending(self, pod: Pod, gang: Gang | None = None) -> str:
        """The message for why a pod has no node. Every caller uses this wording. `gang` is a replayed job's."""
        if held := self.held_back(pod):
            return str(held)
        if (gang := gang or gang_of(self, pod)) and (why := why_gang_waits(self, gang)):
            return why
        if self.framework_for(pod).feasible(pod).rows.size:
            return NOT_TRIED
        return self.no_fit(pod).message

    def over_quota(self, namespace: str) -> dict[str, str]:
        """The namespace's pods that a ResourceQuota would reject, each with the reason. Replicas can differ in this."""
        return self.state.lasting.over_quota(namespace)

    def equivalence_key(self, pod: Pod) -> Hashable:
        """Pods with the same key pass the same filters, in the same state."""
        if pod.nominated or CLAIM_STATUSES in pod.status or profile_for(pod, self.profiles).has_custom_filter:
            return pod.key
        return representative(self.state.lasting, pod.cls)

    def user_filter(self, pod: Pod) -> Callable[[Node, Sequence[Pod]], str | None] | None:
        """The user's own filters alone, for a node that does not exist yet and its pods. None if there are none."""
        filters = profile_for(pod, self.profiles).filters
        plugins = [plugin.declared for plugin in filters if issubclass(plugin, CustomPlugin)]

        def why_not(node: Node, pods: Sequence[Pod]) -> str | None:
            info = NO_PODS.plus(*pods)
            verdicts = ((plugin.name, verdict_of(plugin, pod, node, info)) for plugin in plugins)
            return next((f"{name}: {verdict}" for name, verdict in verdicts if verdict), None)

        return why_not if plugins else None

    def framework_for(self, pod: Pod) -> Framework:
        """The plugins of the pod's profile, set up for it."""
        state = self.state
        if CLAIM_STATUSES in pod.status and not has_fresh_claims(self.store, pod):
            return Framework(state, pod, self.profiles)  # its class does not show which claims it has
        framework: Framework | None = state.frameworks.get(pod.cls)
        if framework is None:
            framework = state.frameworks.get(representative(state.lasting, pod.cls))
        if framework is None:
            state.forget_if_full()
            cls = representative(state.lasting, pod.cls)
            framework = Framework(state, pod, self.profiles, state.lasting.plugins.get(cls))
            if framework.reusable:
                state.frameworks[cls] = framework
        elif framework.table is not state.table:
            framework.follow_taints()
        return framework

    def choose(self, pod: Pod, draw: float | None = None, is_alone: bool = False) -> str | None:
        """One of the top-scoring nodes for an unbound pod, or None if none passes the filters.

        `draw`, from 0 up to 1, breaks a tie. It is random by default. `is_alone` says that no pod like this one
        is waiting, which affects only the speed.
        """
        if pod.cls.unpinned and (node := pinned_node(self, pod, pod.cls.unpinned)):
            self._draw(1, draw)  # each choice takes one draw, so the shortcut changes no later one
            return node
        if not is_alone or (rows := best_without_keeping(self.state, pod, self.profiles)) is None:
            rows = self.framework_for(pod).best(pod)
        return self.state.table.nodes[rows.item(self._draw(len(rows), draw))].name if len(rows) else None

    def bind(self, pod: Pod, node: str) -> Pod:
        """Put the pod on a node that passes the filters, and return it as Running."""
        self.reserve(pod, node)
        bound = with_topology_labels(self.store, pod.bound_to(node))
        self.state.put(bound)
        return bound

    def reserve(self, pod: Pod, node: str) -> None:
        """Take what the pod needs on the node, other than its requests."""
        if pod.cls.claims or self.store.all(DEVICE_CLASS):
            for plugin in self.framework_for(pod).filters:
                plugin.reserve(pod, self.state.table.rows[node])

    def free_idle_claim(self, pod: Pod) -> Obj | None:
        """For a pod that no node fits, deallocate an unused claim that ties it to other nodes. Returns that claim."""
        if not pod.spec.manifest.get("resourceClaims") or not (claim := _idle_claim(self.framework_for(pod), pod)):
            return None
        freed: Obj = claim | {"status": {}}
        self.store.put(freed)
        self.objects_changed()
        return freed

    @contextmanager
    def tentatively(self, pods: Sequence[Pod]) -> Iterator[None]:
        """Undo the bindings of these Pending pods when the block ends, with all that they reserved."""
        draws = self._random.getstate()
        with self.store.restoring_objects() as changed_kinds:
            yield
            for pod in pods:
                if self.store.pods[pod.key] is not pod:
                    self.state.put(pod)
        if changed_kinds:
            self.objects_changed()
        self._random.setstate(draws)

    def make_room(self, pod: Pod) -> Eviction | None:
        """Whom to evict for a pod that no node fits, if that would help. Nothing is evicted yet."""
        evictions = self._no_fit(pod, self._draw).evictions if may_find_victims(self.store, pod) else []
        return evictions[0] if evictions else None

    def awaits_victims(self, pod: Pod) -> bool:
        """Whether a pod that no node fits keeps its nomination, as room is still being made for it."""
        framework = self.framework_for(pod)
        return not framework.refusal and awaits_victims(framework, pod, framework.rejections(pod).unresolvable)

    def no_fit(self, pod: Pod) -> NoFit:
        """kube-scheduler's verdict on a pod that no node fits."""
        return self._no_fit(pod, None)

    def _no_fit(self, pod: Pod, draw: Draw | None) -> NoFit:
        framework, size = self.framework_for(pod), len(self.state.table)
        if not size:
            return NoFit("no nodes available to schedule pods", [])
        refusal, version = framework.refusal, self.store.version
        if refusal and refusal.is_error:
            return NoFit(refusal.message, [])
        if refusal:
            message = f"0/{size} nodes are available: {refusal.message}."
            unresolvable = self.state.table.everywhere(True)
        else:
            rejections = framework.rejections(pod)
            message, unresolvable = unavailable(size, rejections.counts()), rejections.unresolvable

        remarks = []
        for name in framework.profile.post_filters:
            if name == "DefaultPreemption":
                outcome = preempt(framework, pod, unresolvable, draw)
                if isinstance(outcome, list):
                    if words := version.preemption_message.format(
                        node=outcome[0].node, victims=len(outcome[0].victims)
                    ):
                        message = f"{message} preemption: {words}"
                    return NoFit(message, outcome)
                remarks.append(f"preemption: {outcome}")
            elif framework.devices and not refusal:
                is_freed = _idle_claim(framework, pod)
                remarks.append("deallocation of ResourceClaim completed" if is_freed else "still not schedulable")
            elif version.dynamic_resources_post_filter and refusal and refusal.plugin != name:
                return NoFit(f"{message} not found", [])  # an upstream bug: its PreFilter state is missing
            elif version.dynamic_resources_post_filter and version.nothing_to_deallocate_message:
                remarks.append(version.nothing_to_deallocate_message)
        return NoFit(f"{message} {', '.join(remarks)}".rstrip(), [])

    def _clone(self, state: State, rng: random.Random) -> "Scheduler":
        clone = object.__new__(type(self))
        vars(clone).update(vars(self), store=state.store, state=state, _random=rng)
        clone.admissions = None
        return clone

    def _draw(self, ties: int, draw: float | None = None) -> int:
        return int((self._random.random() if draw is None else draw) * ties)


def _without_replicas(workload: Obj | None) -> Obj:
    return {field: value for field, value in dig(workload, "spec").items() if field != "replicas"}


def _idle_claim(framework: Framework, pod: Pod) -> Obj | None:
    if not (plugin := framework.devices) or framework.refusal or plugin.name not in framework.profile.post_filters:
        return None
    reached = [each.reported for each in framework.rejections(pod).each if each.plugin is plugin]
    return plugin.idle_claim(np.logical_or.reduce(reached))
