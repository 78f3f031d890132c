"""Groups and ranks concerns into a few findings."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from kubeplace.core.display import html
from kubeplace.core.model import Ref, listed
from kubeplace.questions.fixes import Advice, Fixes
from kubeplace.questions.review import concerns, drains
from kubeplace.questions.review.concerns import RANKING, Concern
from kubeplace.questions.review.events import KINDS, NODE, SPOT, UPGRADE, ZONAL
from kubeplace.questions.review.remedies import fixes_for_concerns
from kubeplace.questions.review.trials import Trials

_MAX_APART, _MAX_STATEFUL_APART = 2, 3  # alike concerns that each get a finding of their own
_EVENTS = {NODE: "one node", ZONAL: "one zone", SPOT: "the spot nodes", UPGRADE: "an upgrade of their pool"}
_GROUPS = {
    concerns.OUTAGE: "services go down with {event}",
    (concerns.OUTAGE, concerns.ONE_ZONE): "services go down with the cluster's only zone",
    concerns.MAJORITY: "StatefulSets lose their majority with {event}",
    concerns.SINGLE: "services have one replica, so they go down with their node",
    concerns.UNOWNED: "pods have no controller, so they hold up a drain and are lost with their node",
    concerns.BELOW_BUDGET: "workloads fall below their budgets with {event}",
    (concerns.DRAIN, drains.NEVER): "workloads block a drain, as their budgets never allow an eviction",
    (concerns.DRAIN, drains.OVERLAP): "workloads block a drain, as their pods are under several budgets",
    (concerns.DRAIN, drains.UNHEALTHY): "workloads block a drain, as their budgets have too few ready pods",
    (concerns.DRAIN, drains.STALLS): "workloads stall an upgrade, as their evicted pods do not come back",
    concerns.SURGE: "Deployments have no room to surge, so their next rollout would stall",
    concerns.MAXIMUM: "workloads have no room for their autoscaler's maximum",
    concerns.FRAGMENTED: "workloads wait for GPUs that are free, but scattered over several nodes",
}


class Finding:
    """One thing that would break, for one workload or for several alike.

    Attributes
    ----------
    summary : str
        What would break, in a sentence.
    kind : str
        ``"outage"``, ``"majority"``, ``"drain"``, ``"single_replica"``, ``"no_controller"``, ``"below_budget"``,
        ``"surge"``, ``"maximum"`` or ``"fragmented"``.
    workload : str
        The worst hit of its `workloads`, as ``Kind/namespace/name``.
    workloads : list of str
        All that it is about.
    details : list of str
        A sentence for each of them.
    event, where : str or None
        The trial that shows it for `workload`, as `Review.run` takes it. None if it needs no event.
    """

    def __init__(self, _trials: Trials, _concerns: list[Concern]) -> None:
        self._trials, self._concerns = _trials, _concerns
        first = _concerns[0]
        self.kind, self.workload = first.kind, first.workload
        self.workloads = list(dict.fromkeys(each.workload for each in _concerns))
        self.details = [each.text for each in _concerns]
        self.event = first.loss.event.kind if first.loss else None
        self.where = first.loss.event.where if first.loss else None
        self.summary = summary_of(_concerns)

    @cached_property
    def fixes(self) -> Fixes[Advice]:
        """Changes after which the same trials no longer show it. They are looked for on first use.

        Each has a `summary`, a kubectl `command`, `side_effects`, and the `cluster` after it. An empty list says why.
        """
        return fixes_for_concerns(self._trials, self._concerns)

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return html.block(
            html.headline(self.summary), html.notes(self.details, 5, ".details") * (len(self.details) > 1)
        )


def fixes_as_data(finding: Finding) -> dict[str, Any]:
    fixes = [
        {key: getattr(fix, key) for key in ("summary", "outcome", "command", "side_effects")} for fix in finding.fixes
    ]
    return {"finding": finding.summary, "fixes": fixes, "why_none": None if fixes else repr(finding.fixes)}


def grouped(found: Iterable[Concern]) -> list[list[Concern]]:
    """The concerns of each finding, the worst first."""
    alike: dict[tuple[str, str, bool], list[Concern]] = {}
    for concern in sorted(found, key=_rank):
        # A StatefulSet holds data, so it is not hidden among the stateless services that fail as it does.
        is_stateful = Ref.of(concern.workload).kind == "StatefulSet" and not _is_always_grouped(concern)
        alike.setdefault((concern.kind, concern.cause, is_stateful), []).append(concern)
    groups = []
    for (_, _, is_stateful), each in alike.items():
        is_one = len(each) > (_MAX_STATEFUL_APART if is_stateful else _MAX_APART) or _is_always_grouped(each[0])
        groups += [each] if is_one else [[concern] for concern in each]
    return sorted(groups, key=lambda group: _rank(group[0]))


def summary_of(group: list[Concern]) -> str:
    first, *others = group
    if not others:
        return first.text
    words = (_GROUPS.get((first.kind, first.cause)) or _GROUPS[first.kind]).format(event=_EVENTS.get(first.cause))
    names = list(dict.fromkeys(Ref.of(each.workload).key for each in group))
    return f"{len(names):,} {words}: {listed(names, 3)}."


def _is_always_grouped(concern: Concern) -> bool:
    is_minor = concern.kind in (concerns.SINGLE, concerns.UNOWNED, concerns.BELOW_BUDGET)
    return is_minor or concern.cause == concerns.ONE_ZONE


def _rank(concern: Concern) -> tuple[Any, ...]:
    if not (loss := concern.loss):
        return RANKING.index(concern.kind), concern.cause != drains.NEVER, concern.cause, concern.workload
    is_back, event = loss.after[-1].ready > 0, KINDS.index(loss.event.kind)
    return (
        RANKING.index(concern.kind),
        is_back,
        event,
        -loss.outage,
        -concern.number,
        -loss.before.wanted,
        concern.workload,
    )
