"""Gangs: pods of which none is bound unless enough of them fit.

A trial places the members in turn, each by the ordinary cycle, and then takes them off again. The caller binds them if
enough did fit. Kubernetes' own gangs and those of replayed jobs differ only in who lists the members.
"""

from typing import TYPE_CHECKING, NamedTuple

from kubeplace.core.model import POD_GROUP, GroupRef, Note, NoteKind, Pod, counted, tags
from kubeplace.core.scheduler.cache.state import State, cached_on_state
from kubeplace.core.scheduler.pod_groups import group_in_effect, members_needed, missing_group, preemption_gaps
from kubeplace.core.scheduler.preemption import Eviction, may_find_victims

if TYPE_CHECKING:
    from kubeplace.core.scheduler.scheduler import Scheduler
TRIED_TOO_EARLY = "is tried before the members that it needs"


class Gang(NamedTuple):
    """A gang that has fewer members on nodes than it needs."""

    waiting: list[Pod]  # the members to try, in order
    min_count: int
    bound: int = 0
    held: tuple[tuple[Pod, Note], ...] = ()  # the members that the scheduler would not try, each with the reason
    group: GroupRef | None = None  # a replayed job has none


class GangTrial(NamedTuple):
    gang: Gang
    placed: list[tuple[Pod, Eviction]]  # the members that fit, each with its node and any victims
    left: list[Pod]  # those that do not
    unchecked: tuple[Note, ...] = ()

    @property
    def starts(self) -> bool:
        return self.gang.bound + len(self.placed) >= self.gang.min_count

    @property
    def victims(self) -> list[Pod]:
        return [victim for _, eviction in self.placed for victim in eviction.victims]

    @property
    def summary(self) -> str:
        """A clause that says how many members fit."""
        gang = self.gang
        fit, size = gang.bound + len(self.placed), gang.bound + len(gang.waiting) + len(gang.held)
        text = f"{f'Only {fit:,}' if fit else 'None'} of the gang's {counted(size, 'pod')} fit{'s' * (fit < 2)}"
        return f"{text}, and {gang.group} needs {gang.min_count:,}" if gang.group else text

    def bind_in(self, scheduler: "Scheduler") -> "Scheduler":
        """Bind the members that fit, to show what stops the rest. The trial must have no victims."""
        for pod, eviction in self.placed:
            scheduler.bind(pod, eviction.node)
        return scheduler

    def first_blocked(self, after: "Scheduler") -> Pod:
        """The member that shows best what stops the rest. `after` has those that fit on their nodes."""
        return next((pod for pod in self.left if _fits_nowhere(after, pod)), self.left[0])


def gang_of(scheduler: "Scheduler", pod: Pod) -> Gang | None:
    """The gang that a Pending pod waits for. None if it is placed by itself, as it is once enough members are bound."""
    store, state = scheduler.store, scheduler.state
    if not (group := group_in_effect(store, pod)) or not _is_in_queue(scheduler, pod):
        return None
    known, now = _known_gangs(state), (state.edits, id(scheduler.admissions))
    if group not in known or known[group][0] != now:
        known[group] = now, _gang(scheduler, group)
    return known[group][1]


def quorum_note(scheduler: "Scheduler", pod: Pod) -> Note | None:
    """Why the pod's gang is not tried at all: its group is missing, or too few members have reached the queue."""
    if not pod.spec.group or not _is_in_queue(scheduler, pod) or scheduler.held_back_alone(pod):
        return None
    if not (gang := gang_of(scheduler, pod)):
        return missing_group(scheduler.store, pod)
    if (ready := gang.bound + len(gang.waiting)) >= gang.min_count:
        return None
    text = f"The gang has only {counted(ready, 'pod')} to schedule, and {gang.group} needs {gang.min_count:,}."
    is_undecided = ready + sum(why.is_unchecked for _, why in gang.held) >= gang.min_count
    text += next((f" {member.key} is held back: {why}" for member, why in gang.held), "")
    return Note(text, NoteKind.HELD_BACK if is_undecided else NoteKind.NO_QUORUM, pod.workload)


def try_gang(scheduler: "Scheduler", gang: Gang, *, may_preempt: bool = True) -> GangTrial:
    """See which members fit, and leave the scheduler as it was. A gang preempts only if that lets it start."""
    with scheduler.tentatively(gang.waiting):
        trial = _place(scheduler, gang, may_preempt=False)
    if trial.starts or not may_preempt or not any(may_find_victims(scheduler.store, pod) for pod in trial.left):
        return trial
    preempting = _place(scheduler.fork(), gang, may_preempt=True)
    first, victims = gang.waiting[0], preempting.victims
    unchecked = preemption_gaps(scheduler.store, first, victims)
    if gang.group and victims and not preempting.starts and not unchecked:
        text = f"Not checked: members of {gang.group} may preempt pods, though that would not let the gang start."
        unchecked = [Note(text, NoteKind.NOT_CHECKED, first.workload, POD_GROUP)]
    return (preempting if preempting.starts and victims else trial)._replace(unchecked=tuple(unchecked))


def why_gang_waits(scheduler: "Scheduler", gang: Gang) -> str | None:
    """How many members fit, and the message of the first that does not. None if enough fit."""
    known, key = _known_messages(scheduler.state), gang.group or gang.waiting[0].key
    if key not in known or known[key][0] != scheduler.state.edits:
        fork, message = scheduler.fork(), None
        if not (trial := _place(fork, gang, may_preempt=False)).starts:
            pod = trial.first_blocked(fork)
            why = fork.no_fit(pod).message if _fits_nowhere(fork, pod) else f"{pod.key} {TRIED_TOO_EARLY}."
            message = f"{trial.summary}. {why}"
        known[key] = scheduler.state.edits, message
    return known[key][1]


def _fits_nowhere(scheduler: "Scheduler", pod: Pod) -> bool:
    return not scheduler.framework_for(pod).feasible(pod).rows.size


def _place(scheduler: "Scheduler", gang: Gang, may_preempt: bool) -> GangTrial:
    trial = GangTrial(gang, [], [])
    for pod in gang.waiting:
        node = scheduler.choose(pod)
        eviction = Eviction(node, [], 0) if node else None
        if not node and may_preempt and not trial.starts:
            eviction = scheduler.make_room(pod)
        if not eviction or (gang.group and any(victim.spec.group == gang.group for victim in eviction.victims)):
            trial.left.append(pod)
            continue
        for victim in eviction.victims:
            scheduler.state.remove(victim.key)
        scheduler.bind(pod, eviction.node)
        trial.placed.append((pod, eviction))
    return trial


def _gang(scheduler: "Scheduler", group: GroupRef) -> Gang | None:
    store = scheduler.store
    if not (needed := members_needed(store, group)):
        return None
    members = store.tagged(tags.in_group(group))
    bound = sum(pod.occupied_node is not None for pod in members)
    pending = sorted((pod for pod in members if pod.waiting), key=lambda pod: (-pod.spec.priority, pod.created))
    holds = [(pod, scheduler.held_back_alone(pod)) for pod in pending]
    held = tuple((pod, why) for pod, why in holds if why)
    return Gang([pod for pod, why in holds if not why], bound + needed, bound, held, group)


def _is_in_queue(scheduler: "Scheduler", pod: Pod) -> bool:
    stored = scheduler.store.pods.get(pod.key)
    return stored is not None and stored.waiting and stored.spec.group == pod.spec.group


@cached_on_state
def _known_gangs(state: State) -> dict[GroupRef, tuple[object, Gang | None]]:
    """Every member asks, so each answer is kept until a pod changes."""
    return {}


@cached_on_state
def _known_messages(state: State) -> dict[object, tuple[int, str | None]]:
    return {}
