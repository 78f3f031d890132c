"""The changes that are worth trying for each kind of concern, the least intrusive first. `remedies` tries them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from kubeplace.core.cluster import SPOT_LABELS, HorizontalAutoscaler, horizontal_autoscalers
from kubeplace.core.model import (
    BUDGET,
    HOSTNAME,
    OLD_ZONE,
    REQUIRED,
    TEMPLATE_HASH,
    ZONE,
    Budget,
    Obj,
    Ref,
    Store,
    budgets_in,
    counted,
    dig,
)
from kubeplace.questions.review import concerns, drains
from kubeplace.questions.review.concerns import Concern
from kubeplace.questions.review.drains import status_of
from kubeplace.questions.review.events import NODE, SPOT, UPGRADE, ZONAL

_MANY_REPLICAS = "It holds only if the application can run as several replicas."


class Patch(NamedTuple):
    reference: str
    spec: Obj | None  # a merge patch of the object's spec. None deletes the object
    is_new: bool = False


class Proposal(NamedTuple):
    summary: str
    patches: list[Patch]
    side_effects: tuple[str, ...] = ()
    general: str = ""  # the summary without its figures, if it has any

    @property
    def in_general(self) -> str:
        return self.general or self.summary


def _spread(store: Store, concern: Concern, hard: bool = False, more: int = 0) -> Proposal | None:
    """Spread the pods over the places that the event strikes one of, perhaps with `more` replicas."""
    workload, event = _editable(store, concern), concern.loss.event.kind if concern.loss else NODE
    if (
        not workload
        or concern.cause == concerns.ONE_ZONE
        or (replicas := workload["spec"].get("replicas", 1) + more) < 2
    ):
        return None
    template = dig(workload, "spec", "template", "spec")
    zones = [ZONE] if all(ZONE in node.labels for node in store.nodes.values()) else []
    wanted = {ZONAL: zones, SPOT: _capacity_keys(store)[:1]}.get(event, [HOSTNAME])
    if not wanted:
        return None
    rules = {key: _constraint(workload, key, is_hard=False) for key in (*zones, HOSTNAME)}
    rules |= {key: _constraint(workload, key, hard) for key in wanted}
    own = template.get("topologySpreadConstraints", [])
    kept = [
        rule for rule in own if rule["topologyKey"] not in wanted or rule.get("whenUnsatisfiable") == "DoNotSchedule"
    ]
    added = [rule for key, rule in rules.items() if key not in {each["topologyKey"] for each in kept}]
    spec: Obj = {"topologySpreadConstraints": kept + added} if added else {}
    if pins := [key for key in (ZONE, OLD_ZONE) if key in dig(template, "nodeSelector") and event == ZONAL]:
        spec["nodeSelector"] = dict.fromkeys(pins)
    if not spec and not more:
        return None
    places = {ZONAL: "zones", SPOT: "spot and on-demand nodes"}.get(event, "nodes")
    words = f"{'require' if hard else 'prefer'} a spread over {places}{', in place of its one zone' * bool(pins)}"
    patches = [Patch(concern.workload, {"template": {"spec": spec}})] if spec else []
    if not more:
        return Proposal(words.capitalize(), patches)
    scaled, doubts = _scaled(store, concern.workload, replicas), (_MANY_REPLICAS,) * (replicas - more == 1)
    return Proposal(f"Run {replicas:,} replicas, and {words}", patches + scaled, doubts, f"Add replicas, and {words}")


def _constraint(workload: Obj, key: str, is_hard: bool) -> Obj:
    when = "DoNotSchedule" if is_hard else "ScheduleAnyway"
    rule = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": when, "labelSelector": workload["spec"]["selector"]}
    if is_hard:  # or a node that is down would count, and keep the replacements Pending
        rule["nodeTaintsPolicy"] = "Honor"
    if workload["kind"] == "Deployment":  # or the old pods would count while it rolls out
        rule["matchLabelKeys"] = [TEMPLATE_HASH]
    return rule


def _capacity_keys(store: Store) -> list[str]:
    """The labels that tell spot from on-demand nodes here by their value."""
    labels = {label for node in store.nodes.values() for label in node.labels.items()}
    return [key for key, values in SPOT_LABELS.items() if all((key, value) in labels for value in values)]


def _on_demand(store: Store, concern: Concern) -> Proposal | None:
    if concern.cause != SPOT or not (workload := _editable(store, concern)):
        return None
    template, labels = dig(workload, "spec", "template", "spec"), {k for n in store.nodes.values() for k in n.labels}
    if not (key := next((key for key in SPOT_LABELS if key in labels), None)):
        return None
    spot, on_demand = SPOT_LABELS[key]
    spec: Obj = {"nodeSelector": {key: on_demand}}
    if not on_demand:  # the other nodes have no such label
        if dig(template, "affinity", "nodeAffinity", REQUIRED):
            return None
        term = {"matchExpressions": [{"key": key, "operator": "NotIn", "values": [spot]}]}
        spec["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    patch = Patch(concern.workload, {"template": {"spec": spec}})
    return Proposal("Run on on-demand nodes", [patch], ("On-demand nodes cost more.",))


def _new_budget(store: Store, concern: Concern) -> Proposal | None:
    if concern.cause != UPGRADE or not (workload := _editable(store, concern)):
        return None
    key, pods = Ref.of(concern.workload).key, store.pods_of(concern.workload)
    if key in store.all(BUDGET) or any(set(budget.pods(store)) & set(pods) for budget in budgets_in(store)):
        return None
    spec = {"selector": workload["spec"]["selector"], "maxUnavailable": 1}
    return Proposal("Add a PodDisruptionBudget with maxUnavailable: 1", [Patch(f"{BUDGET}/{key}", spec, is_new=True)])


def _allow_one(store: Store, concern: Concern) -> Proposal | None:
    if concern.cause != drains.NEVER:
        return None
    status = status_of(store, key := concern.budgets[0])
    spec: Obj
    if status.expected.without_scale or not any(pod.cls.owner for pod in Budget(store.all(BUDGET)[key]).pods(store)):
        summary, spec = "Give the budget a number in minAvailable", {"minAvailable": max(status.healthy - 1, 0)}
        spec |= {"maxUnavailable": None}
    else:
        summary, spec = "Set the budget to maxUnavailable: 1", {"maxUnavailable": 1, "minAvailable": None}
    down = (f"{concern.workload} has one pod, so a drain then takes it down.",) * (status.healthy == 1)
    return Proposal(summary, [Patch(f"{BUDGET}/{key}", spec)], down)


def _one_more_replica(store: Store, concern: Concern) -> Proposal | None:
    """It helps a budget whose minAvailable is a number."""
    if not concern.budgets or not (workload := _editable(store, concern)) or concern.cause == drains.OVERLAP:
        return None
    status, replicas = status_of(store, concern.budgets[0]), workload["spec"].get("replicas", 1)
    if not isinstance(status.spec.get("minAvailable"), int):
        return None
    lost = concern.number * 3 // 2 + 1 if concern.kind == concerns.BELOW_BUDGET else 1
    wanted = replicas + max(status.required - status.healthy + lost, 1)
    patches, doubts = _scaled(store, concern.workload, wanted), (_MANY_REPLICAS,) * (replicas == 1)
    return Proposal(f"Run {wanted:,} replicas", patches, doubts, "Add replicas")


def _evict_unhealthy(store: Store, concern: Concern) -> Proposal | None:
    if concern.cause != drains.UNHEALTHY:
        return None
    patch = Patch(f"{BUDGET}/{concern.budgets[0]}", {"unhealthyPodEvictionPolicy": "AlwaysAllow"})
    return Proposal("Let the budget's unready pods be evicted, with AlwaysAllow", [patch])


def _keep_one_budget(store: Store, concern: Concern, which: int) -> Proposal | None:
    """`which` counts from the budget with the fewest pods."""
    if concern.cause != drains.OVERLAP:
        return None
    covered = {key: Budget(store.all(BUDGET)[key]).pods(store) for key in concern.budgets}
    kept = sorted(covered, key=lambda key: len(covered[key]))[which]
    gone = [key for key in covered if key != kept]
    exposed = {pod for key in gone for pod in covered[key]}.difference(covered[kept])
    effects = (f"The deleted budget also covers {counted(len(exposed), 'other pod')}.",) * bool(exposed)
    patches = [Patch(f"{BUDGET}/{key}", None) for key in gone]
    return Proposal(
        f"Delete the budget {', '.join(gone)}, and keep {kept}", patches, effects, "Keep one budget for each"
    )


def _looser_budget(store: Store, concern: Concern) -> Proposal:
    patch = Patch(f"{BUDGET}/{concern.budgets[0]}", {"maxUnavailable": concern.number, "minAvailable": None})
    effect = "It saves no pod, and lets a drain evict as many at once. Do it only if the rest can carry the load."
    return Proposal(f"Set the budget to maxUnavailable: {concern.number:,}", [patch], (effect,), "Loosen the budget")


def _roll_in_place(store: Store, concern: Concern) -> Proposal:
    patch = Patch(concern.workload, {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}})
    return Proposal("Roll out with maxUnavailable: 1", [patch], ("One pod fewer serves during a rollout.",))


def _lower_maximum(store: Store, concern: Concern) -> Proposal | None:
    own = [each for each in horizontal_autoscalers(store) if each.target == concern.workload]
    if any(each.least > concern.number or not store.find(each.reference) for each in own):
        return None
    patches = [_limits(each, each.least, concern.number) for each in own]
    effect = "It adds no room, so the peak is served by fewer pods."
    return Proposal(f"Lower maxReplicas to {concern.number:,}", patches, (effect,), "Lower maxReplicas to what fits")


def _scaled(store: Store, workload: str, replicas: int) -> list[Patch]:
    """An HPA would undo a change of the replicas alone."""
    own = (each for each in horizontal_autoscalers(store) if each.target == workload and each.least < replicas)
    limits = [_limits(each, replicas, max(each.most, replicas)) for each in own]
    return [*limits, Patch(workload, {"replicas": replicas})]


def _limits(autoscaler: HorizontalAutoscaler, least: int, most: int) -> Patch:
    suffix = "Replicas" if Ref.of(autoscaler.reference).kind == "HorizontalPodAutoscaler" else "ReplicaCount"  # KEDA's
    changed = {"min": least} if least != autoscaler.least else {}
    changed |= {"max": most} if most != autoscaler.most else {}
    return Patch(autoscaler.reference, {f"{limit}{suffix}": value for limit, value in changed.items()})


def _editable(store: Store, concern: Concern) -> Obj | None:
    return store.find(concern.workload) if Ref.of(concern.workload).kind in ("Deployment", "StatefulSet") else None


_Proposer = Callable[[Store, Concern], Proposal | None]
_APART: list[_Proposer] = [_new_budget, _spread, partial(_spread, hard=True), _on_demand]
PROPOSERS: dict[str, list[_Proposer]] = {
    concerns.OUTAGE: _APART,
    concerns.MAJORITY: [*_APART, partial(_spread, hard=True, more=2)],
    concerns.SINGLE: [partial(_spread, more=1), partial(_spread, hard=True, more=1)],
    concerns.BELOW_BUDGET: [*_APART, _one_more_replica, _looser_budget],
    concerns.DRAIN: [
        *(_allow_one, _one_more_replica, _evict_unhealthy),
        *(partial(_keep_one_budget, which=0), partial(_keep_one_budget, which=-1)),
    ],
    concerns.SURGE: [_roll_in_place],
    concerns.MAXIMUM: [_lower_maximum],
}


def why_none(store: Store, concern: Concern) -> str:
    """The sentence for a finding that has no proven fix."""
    has_volumes = any(pod.cls.claims for pod in store.pods_of(concern.workload))
    if concern.kind == concerns.UNOWNED:
        why = "No patch gives a pod a controller. Move such pods, or let them end, before a drain."
    elif concern.cause == concerns.ONE_ZONE:
        why = "It takes nodes in a second zone."
    elif concern.cause == ZONAL and has_volumes:
        why = "A pod stays in the zone of its volume. Move the data of some replicas to volumes in other zones."
    elif concern.kind == concerns.DRAIN and concern.cause != drains.NEVER:
        why = "The budget's pods must be able to become ready. Review.run shows what they wait for."
    elif not _editable(store, concern):
        why = "Only a Deployment or a StatefulSet that is loaded is patched."
    else:
        why = "Each change that was tried left the finding, or left pods Pending."
    return f"No fix was found. {why}"
