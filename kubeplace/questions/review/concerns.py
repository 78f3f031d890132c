"""What is wrong with each workload, given its losses and its drain blockers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from kubeplace.core.model import BUDGET, Pod, Ref, Store, budgets_in, counted, format_duration, listed
from kubeplace.questions.review import drains
from kubeplace.questions.review.drains import Blocker, status_of
from kubeplace.questions.review.events import KINDS, NODE, ZONAL, Disruption
from kubeplace.questions.review.losses import Loss, Losses, worst_losses

# The kinds of finding, the worst first.
OUTAGE, MAJORITY, DRAIN, SINGLE, UNOWNED, BELOW_BUDGET, SURGE, MAXIMUM, FRAGMENTED = RANKING = (
    *("outage", "majority", "drain", "single_replica", "no_controller"),
    *("below_budget", "surge", "maximum", "fragmented"),
)
ONE_ZONE = "one zone"


class Concern(NamedTuple):
    kind: str
    workload: str
    text: str
    cause: str = ""  # concerns of one kind are alike if they share this
    loss: Loss | None = None
    budgets: tuple[str, ...] = ()
    pod: Pod | None = None  # a Pending pod that shows it
    number: int = 0  # how many pods fit under `MAXIMUM`, or are missing under `BELOW_BUDGET`


def concerns_about_losses(
    store: Store, services: Mapping[str, list[Pod]], losses: Losses, blocked: Iterable[str] = ()
) -> Iterator[Concern]:
    """The worst concern about each service, in the smallest event that causes it, but for `blocked` budgets."""
    has_one_zone = len({node.zone for node in store.nodes.values()}) == 1
    found = [concern for loss in worst_losses(losses).values() if (concern := _concern_about(loss, has_one_zone))]
    found += _below_budgets(store, services, losses, set(blocked))
    worst: dict[str, Concern] = {}
    for concern in sorted(found, key=_severity):
        worst.setdefault(concern.workload, concern)
    return iter(worst.values())


def _severity(concern: Concern) -> tuple[bool, int, bool, int]:
    assert concern.loss
    is_back, size = concern.loss.after[-1].ready > 0, KINDS.index(concern.loss.event.kind)
    return concern.cause == ONE_ZONE, RANKING.index(concern.kind), is_back, size


def _concern_about(loss: Loss, has_one_zone: bool) -> Concern | None:
    name, event, (_, serving, replicas, *_) = loss.service.workload, loss.event, loss.before
    kind = Ref.of(name).kind
    if kind == "Pod" or not serving:
        return None
    if not loss.left and has_one_zone and event.kind == ZONAL:
        return Concern(OUTAGE, name, f"{name} goes down with {event}, the cluster's only zone.", ONE_ZONE, loss)
    if not loss.left and replicas == 1:
        if event.kind != NODE:
            return None  # the loss of its node says it all
        return Concern(SINGLE, name, f"{name} has one replica, so it goes down with its node{_for(loss)}.", "", loss)
    if not loss.left:
        text = f"{name} goes down with {event}: none of its {replicas:,} replicas serves{_for(loss)}."
        return Concern(OUTAGE, name, text, event.kind, loss)
    if kind == "StatefulSet" and replicas > 2 and loss.left <= replicas // 2 < serving:
        left = f"{loss.left:,} of {replicas:,} replicas {'is' if loss.left == 1 else 'are'} left"
        return Concern(MAJORITY, name, f"{name} loses its majority with {event}: {left}.", event.kind, loss)
    return None


def _for(loss: Loss) -> str:
    if not loss.is_timed:
        return ""
    return f" for {format_duration(loss.outage)}" if loss.after[-1].ready else ", and it does not come back"


def _below_budgets(
    store: Store, services: Mapping[str, list[Pod]], losses: Losses, blocked: set[str]
) -> Iterator[Concern]:
    events_of: dict[str, list[Disruption]] = {}
    for event, by_name in losses.items():
        for name in by_name:
            events_of.setdefault(name, []).append(event)
    for budget in budgets_in(store):
        covered = Counter(pod.workload for pod in budget.pods(store) if pod.active)
        # The levels count whole services, so they say nothing about a budget for a part of one.
        if budget.key in blocked or any(len(services.get(name, ())) != pods for name, pods in covered.items()):
            continue
        status, worst = status_of(store, budget.key), dict[str, tuple[int, Loss]]()
        for event in dict.fromkeys(event for name in covered for event in events_of.get(name, ())):
            hit = [losses[event][name] for name in covered if name in losses[event]]
            left = status.healthy - _most_down(hit)
            if left < worst.get(event.kind, (status.required,))[0] and status.required <= status.healthy:
                worst[event.kind] = left, max(hit, key=lambda loss: loss.before.ready - loss.left)
        for kind, (left, loss) in worst.items():
            text = f"{loss.service.workload} falls below its budget with {loss.event}: PodDisruptionBudget {budget.key}"
            text += f" wants {counted(status.required, 'pod')}, and {counted(left, 'is', 'are')} left."
            yield Concern(
                BELOW_BUDGET, loss.service.workload, text, kind, loss, (budget.key,), None, status.healthy - left
            )


def _most_down(losses: list[Loss]) -> int:
    """The most pods of these services that were down at one time."""
    changes = Counter[float]()
    for loss in losses:
        for earlier, level in zip(loss.after, loss.after[1:], strict=False):
            changes[level.time] += earlier.ready - level.ready
    down = most = 0
    for time in sorted(changes):
        down += changes[time]
        most = max(most, down)
    return most


def concerns_about_drains(store: Store, blockers: Iterable[Blocker]) -> Iterator[Concern]:
    """A concern for each budget or set of overlapping budgets, and for each pod that nothing would replace."""
    by_pod: dict[tuple[str, str], list[Blocker]] = {}
    for blocker in blockers:
        if blocker.cause == drains.UNOWNED:
            text = f"{blocker.pod.workload} has no controller: it holds up a drain, and is lost with its node."
            yield Concern(UNOWNED, blocker.pod.workload, text)
        elif blocker.budget and not blocker.operator:
            by_pod.setdefault((blocker.pod.key, blocker.cause), []).append(blocker)
    alike: dict[tuple[tuple[str, ...], str], list[Pod]] = {}
    for (_, cause), each in by_pod.items():
        alike.setdefault((tuple(str(blocker.budget) for blocker in each), cause), []).append(each[0].pod)
    for (keys, cause), pods in alike.items():
        workload = Counter(pod.workload for pod in pods).most_common(1)[0][0]
        nodes = counted(len({pod.node for pod in pods}), "node")
        yield Concern(
            DRAIN, workload, f"{workload} blocks the drain of {nodes}: {_why(store, keys, cause)}.", cause, None, keys
        )


def _why(store: Store, keys: tuple[str, ...], cause: str) -> str:
    if cause == drains.OVERLAP:
        return f"Kubernetes evicts no pod that is under several budgets, here {listed(keys)}"
    budget, status = f"{BUDGET} {keys[0]}", status_of(store, keys[0])
    if cause == drains.STALLS:
        return f"the pods that an upgrade evicts do not come back within an hour, and {budget} allows no more"
    if cause == drains.UNHEALTHY:
        return f"{budget} wants {counted(status.required, 'ready pod')}, and has {status.healthy:,}"
    if owner := status.expected.without_scale:
        return f"{budget} never allows an eviction, as Kubernetes cannot read the scale of {owner}"
    rule = next((f"{key}: {status.spec[key]}" for key in ("maxUnavailable", "minAvailable") if key in status.spec), "")
    replicas = f" and {counted(status.expected.number, 'replica')}" if rule else "neither limit set"
    return f"{budget} never allows an eviction, with {rule}{replicas}"
