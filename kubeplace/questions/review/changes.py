"""The findings that a change brings to the workloads that it touches.

`check` must stay quick, so this counts the pods that each loss takes down at once, and runs no loss and no upgrade.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from kubeplace.core.model import BUDGET, Budget, Note, Ref, Store
from kubeplace.questions.review import drains
from kubeplace.questions.review.concerns import DRAIN, RANKING, Concern, concerns_about_drains, concerns_about_losses
from kubeplace.questions.review.events import KINDS, disruptions_in
from kubeplace.questions.review.findings import grouped, summary_of
from kubeplace.questions.review.headroom import surge_concerns
from kubeplace.questions.review.losses import first_losses, services_in
from kubeplace.questions.review.trials import Settings, Trials


class NewFindings(NamedTuple):
    problems: list[str]  # budgets that would block every drain
    warnings: list[str]
    unchecked: list[Note]


def new_findings(before: Store, after: Store, applied: Collection[str], settings: Settings) -> NewFindings:
    """Both clusters are at rest. `applied` are the change's objects."""
    touched = {name for name in applied if after.pods_of(name)}
    for budget in (after.find(name) for name in applied if Ref.of(name).kind == BUDGET):
        touched.update(pod.workload for pod in (Budget(budget).pods(after) if budget else ()))
    if not touched:
        return NewFindings([], [], [])
    known_notes, notes = dict[Note, None](), dict[Note, None]()
    known = _concerns(before, sorted(touched), known_notes)
    new = [each for each in _concerns(after, sorted(touched), notes) if not _is_known(each, known)]
    if stalling := list(surge_concerns(Trials.at_rest(after, settings), touched)):
        stalled = surge_concerns(Trials.at_rest(before, settings), {each.workload for each in stalling})
        known_to_stall = {each.workload for each in stalled}
        new += (each for each in stalling if each.workload not in known_to_stall)
    blocking = [each for each in new if each.kind == DRAIN and each.cause in (drains.NEVER, drains.OVERLAP)]
    warnings = [summary_of(group) for group in grouped(each for each in new if each not in blocking)]
    return NewFindings([each.text for each in blocking], warnings, [n for n in notes if n not in known_notes])


def _concerns(store: Store, names: list[str], notes: dict[Note, None]) -> list[Concern]:
    pods = [pod for name in names for pod in store.pods_of(name)]
    services, blockers = services_in(store, pods), list(drains.blockers_in(store, pods, notes))
    # No change to a workload could save it from an event that takes every node.
    events = {event: nodes for event, nodes in disruptions_in(store).items() if len(nodes) < len(store.nodes)}
    losses, blocked = first_losses(store, services, events), (each.budget for each in blockers if each.budget)
    return [*concerns_about_losses(store, services, losses, blocked), *concerns_about_drains(store, blockers)]


def _is_known(concern: Concern, known: Iterable[Concern]) -> bool:
    if concern.kind == DRAIN:
        return any((each.budgets, each.cause) == (concern.budgets, concern.cause) for each in known)
    own = [each for each in known if each.workload == concern.workload]
    if not concern.loss:
        return any(each.kind == concern.kind for each in own)
    return any(_harm(each) <= _harm(concern) for each in own if each.loss)


def _harm(concern: Concern) -> tuple[int, int]:
    """The worst is the least: to go down at all, and then to do so in a smaller event."""
    assert concern.loss
    return RANKING.index(concern.kind) if concern.loss.left else 0, KINDS.index(concern.loss.event.kind)
