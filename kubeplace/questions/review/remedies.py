"""Fixes for a finding. Each is rolled out in a run, and is kept only if the same trials no longer show the finding."""

import json
from collections.abc import Iterator
from itertools import chain

from kubeplace.core.cluster import Apply, kubectl, kubectl_object, store_of
from kubeplace.core.model import BUDGET, Obj, Ref, Store, as_text, counted, listed
from kubeplace.core.scheduler import Scheduler
from kubeplace.questions.diagnosis import Diagnosis
from kubeplace.questions.fixes import Advice, Fixes, fixes_for, put_back_warning
from kubeplace.questions.review import concerns
from kubeplace.questions.review.concerns import RANKING, Concern, concerns_about_drains, concerns_about_losses
from kubeplace.questions.review.drains import blockers_in
from kubeplace.questions.review.events import UPGRADE
from kubeplace.questions.review.headroom import maximum_concerns, surge_concerns
from kubeplace.questions.review.proposals import PROPOSERS, Patch, Proposal, why_none
from kubeplace.questions.review.trials import Trials
from kubeplace.questions.run import Run

_MAX_FIXES = 3
_VERSIONS = {BUDGET: "policy/v1", "HorizontalPodAutoscaler": "autoscaling/v2", "ScaledObject": "keda.sh/v1alpha1"}


class Remedy(Advice):
    """A change after which the trials that showed a finding no longer show it.

    Attributes
    ----------
    summary : str
        What to change, in a sentence.
    command : str
        Lines for a POSIX shell that make the change with kubectl.
    python : str
        A statement that makes the change to a variable called `cluster`, without an autoscaler.
    side_effects : list of str
        What else happens, and what was not checked.
    workloads, leaves : list of str
        The finding's workloads that it fixes, and those that it does not.
    cluster : Cluster
        The cluster after the change and its rollouts.
    """

    def __init__(self, _proposals: dict[str, Proposal], _leaves: list[str], _run: Run, _effects: list[str]) -> None:
        self.workloads, self.leaves, self.cluster = list(_proposals), _leaves, _run.cluster
        summaries = list(dict.fromkeys(each.summary for each in _proposals.values()))
        names = listed([Ref.of(name).key for name in _proposals], 3)
        self.summary = f"{summaries[0] if len(summaries) == 1 else next(iter(_proposals.values())).in_general}: {names}"
        patches = _patches(_proposals)
        self.command = "\n".join(map(_command, patches))
        self.python = f"cluster = kp.simulate(cluster, {list(map(_action, patches))!r}).cluster"
        self.side_effects = as_text([*chain(*(each.side_effects for each in _proposals.values())), *_effects])

    @property
    def outcome(self) -> str:
        """A few words on how much of the finding it removes."""
        if not self.leaves:
            return "tried again, the finding is gone"
        return f"fixes {len(self.workloads):,} of {len(self.workloads) + len(self.leaves):,} workloads"


def fixes_for_concerns(trials: Trials, group: list[Concern]) -> Fixes[Advice]:
    first = group[0]
    if first.pod:  # it is stuck today, so the fixes are those of `explain`
        scheduler = Scheduler(store_of(trials.baseline.cluster).copy(), trials.settings.config)
        found = [fixes_for(Diagnosis(scheduler, each.pod)) for each in group if each.pod]
        return Fixes(chain(*found), repr(found[0]))
    remedies: list[Remedy] = []
    for propose in PROPOSERS.get(first.kind, ()):
        proposals = {each.workload: made for each in group if (made := propose(trials.at_start, each))}
        remedy = _proven(trials, group, proposals)
        if remedy and not any(other.command == remedy.command for other in remedies):
            remedies.append(remedy)
        if sum(not each.leaves for each in remedies) == _MAX_FIXES:
            break
    return Fixes(sorted(remedies, key=lambda each: len(each.leaves))[:_MAX_FIXES], why_none(trials.at_start, first))


def _proven(trials: Trials, group: list[Concern], proposals: dict[str, Proposal]) -> Remedy | None:
    """Try the proposals together. Those that fail are dropped, and the rest are tried again without them."""
    before = store_of(trials.baseline.cluster)
    while proposals:
        run = trials.simulate(map(_action, _patches(proposals)), store=before)
        after = Trials(store_of(run.cluster), trials.settings)
        after.noted(run)
        worse = _with_more_stuck_pods(before, after.store) | run.rollouts.keys()
        failed = worse & proposals.keys()
        if worse and not failed:
            return None  # it takes the room of other workloads
        failed = failed or proposals.keys() & _still_concerned(after, [c for c in group if c.workload in proposals])
        if not failed:
            leaves = [name for name in dict.fromkeys(each.workload for each in group) if name not in proposals]
            return Remedy(proposals, leaves, run, [*_effects(before, run, proposals), *_doubts(after, proposals)])
        proposals = {name: each for name, each in proposals.items() if name not in failed}
    return None


def _still_concerned(after: Trials, group: list[Concern]) -> set[str]:
    """The workloads that have the same concern after the change, or a worse one in the same trials."""
    kind, names = group[0].kind, {each.workload for each in group}
    if kind in (concerns.SURGE, concerns.MAXIMUM):
        return {
            each.workload for each in (surge_concerns if kind == concerns.SURGE else maximum_concerns)(after, names)
        }
    for event_kind in {each.loss.event.kind if each.loss else UPGRADE for each in group}:
        for event in after.events_for(names, event_kind):
            after.attempt(event)
    store = after.at_start
    if kind == concerns.DRAIN:
        keys = {key for each in group for key in each.budgets}
        pods = (pod for pod in store.pods.values() if pod.cls.namespace in {key.split("/")[0] for key in keys})
        blockers = [*blockers_in(store, pods, after.unchecked), *after.stalled]
        held = {blocker.pod.workload for blocker in blockers if blocker.budget}
        still = {key for each in concerns_about_drains(store, blockers) for key in each.budgets}
        return held | {each.workload for each in group if still.intersection(each.budgets)}
    found = concerns_about_losses(store, after.services, after.losses)
    down = {name for by_name in after.losses.values() for name, loss in by_name.items() if not loss.left}
    return down | {each.workload for each in found if RANKING.index(each.kind) <= RANKING.index(kind)}


def _with_more_stuck_pods(before: Store, after: Store) -> set[str]:
    def stuck(store: Store, name: str) -> int:
        return sum(pod.waiting for pod in store.pods_of(name))

    names = {pod.workload for pod in after.pods.values() if pod.waiting}
    return {name for name in names if stuck(after, name) > stuck(before, name)}


def _effects(before: Store, run: Run, proposals: dict[str, Proposal]) -> Iterator[str]:
    patches = _patches(proposals)
    if restarted := [each.reference for each in patches if each.spec and "template" in each.spec]:
        yield f"It restarts the pods of {listed(restarted, 3)}."
    if added := int(run.summary["nodes_added"]):
        yield f"The autoscaler adds {counted(added, 'node')}."
    for patch in patches:
        yield from put_back_warning(before, patch.reference)


def _doubts(after: Trials, proposals: dict[str, Proposal]) -> Iterator[str]:
    pods = [pod for name in proposals for pod in after.store.pods_of(name)]
    return (note for note in after.unchecked if any(map(note.applies_to, pods)))


def _patches(proposals: dict[str, Proposal]) -> list[Patch]:
    return list({repr(patch): patch for each in proposals.values() for patch in each.patches}.values())


def _manifest(patch: Patch) -> Obj:
    kind, namespace, name = patch.reference.split("/")
    version = _VERSIONS.get(kind, "apps/v1")
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": patch.spec}


def _action(patch: Patch) -> Obj:
    if patch.spec is None:
        return {"at": 0, "do": "delete", "target": patch.reference}
    return {"at": 0, "do": "apply", "object": _manifest(patch)}


def _command(patch: Patch) -> str:
    if patch.spec is None:
        return kubectl("delete", *kubectl_object(patch.reference))
    if patch.is_new:
        return Apply((_manifest(patch),)).kubectl(Store())
    return kubectl("patch", *kubectl_object(patch.reference), "--type=merge", "-p", json.dumps({"spec": patch.spec}))
