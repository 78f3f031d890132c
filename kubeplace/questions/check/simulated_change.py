"""Simulate a change on a copy of the cluster, and collect the problems, warnings and notes that `check` reports.

The cluster is first simulated without the change until it settles, and that state is the baseline. The change is
applied to the baseline and its rollouts are simulated. Only what is then worse than the baseline is a problem.
"""

from collections.abc import Callable, Container, Iterator
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple

from kubeplace.addons.cluster_autoscaler import Autoscaler, inferred
from kubeplace.addons.karpenter import NODE_POOL, POOL_LIMITS, Karpenter, forecast_for, update_limit_notes
from kubeplace.addons.kueue import ClosedQueue, newly_closed
from kubeplace.core.cluster import Cluster, store_of
from kubeplace.core.devices import why_not_served
from kubeplace.core.io import Profile
from kubeplace.core.model import (
    CLUSTER,
    NATIVE_WORKLOAD,
    POD_GROUP,
    RESTARTED_AT,
    NoteKind,
    Obj,
    Pod,
    Ref,
    Store,
    by_workload,
    counted,
    listed,
    with_value,
)
from kubeplace.core.scheduler import Scheduler, why_group_is_refused
from kubeplace.core.schema import HOOK_KINDS
from kubeplace.core.simulation import NodeAutoscaler
from kubeplace.core.workloads import Workload
from kubeplace.questions.check.change import ProposedChange
from kubeplace.questions.check.kubelet import contested_claims
from kubeplace.questions.check.regressions import churn_scenarios, newly_stuck, newly_unchecked, stalled_rollout
from kubeplace.questions.diagnosis import notes_on_cluster
from kubeplace.questions.review import NewFindings, NextPods, Settings, growing_autoscaler, new_findings
from kubeplace.questions.run import Run, autoscaler_verdict, is_undecided_in, outages_of, simulate, unchecked_in_run


class _Regression(NamedTuple):
    """A workload that is worse off."""

    text: str
    is_certain: bool  # false if something that is not modelled may yet place its pods


class _EndState(NamedTuple):
    run: Run
    scheduler: Scheduler  # on the run's last state


class SimulatedChange:
    def __init__(
        self,
        cluster: Cluster,
        apply: Callable[[Store], tuple[Store, list[Obj]]],
        config: Profile,
        autoscaler: NodeAutoscaler | Literal[False] | None,
    ) -> None:
        """`apply` is `applied_change` with the change's arguments bound."""
        self._config, self._autoscaler = config, autoscaler
        # Let the cluster settle first, so that what would happen anyway is not blamed on the change.
        self._before = store_of(self._simulate(cluster).cluster)
        start, written = apply(self._before)
        update_limit_notes(self._before, start)
        self._change = ProposedChange.of(self._before, start, written, config)
        rollouts = [{"at": 0, "do": "apply", "object": patch} for patch in self._change.rollouts.values()]
        self._end = self._end_state(Cluster(self._change.start), *rollouts)
        self.run, self._after = self._end

    def problems(self) -> Iterator[str]:
        change = self._change
        yield from change.refused.values()
        yield from (regression.text for regression in self._regressions.values() if regression.is_certain)
        yield from (queue.text for queue in self._closed_queues if queue.has_work and queue.is_certain)
        lost = self.run.evicted[self.run.evicted["outcome"].isin(["lost", "waiting"])]
        for cause, pods in lost.groupby("cause", sort=False)["pod"]:
            yield f"Nothing would replace {listed(pods)}: {cause}."
        yield from (text for name, text in self._outages.items() if name not in change.rollouts)
        reasons = chain(change.kubelet_rejections.items(), change.over_quota())
        yield from (f"{reference}: {why}" for reference, why in reasons if reference not in change.refused)
        for reference, why in change.refused_updates():
            if reference not in change.refused:
                yield f"The API server would refuse {reference}: {why}"
        for workload, why in change.newly_refused():
            yield f"{workload} could make no more pods: {why}"
        yield from self._findings.problems

    def unchecked(self) -> Iterator[str]:
        change = self._change
        yield from (regression.text for regression in self._regressions.values() if not regression.is_certain)
        on_input = [note for note in change.notes if note.is_unchecked or note.kind is NoteKind.NOT_LOADED]
        reported = {*change.refused, *change.kubelet_rejections, *dict(change.over_quota())}  # those are problems
        reported |= {note.scope for note in on_input if note.scope != CLUSTER}
        yield from (note for note in newly_unchecked(self._before, self._after) if note.scope not in reported)
        yield from on_input
        yield from (queue.text for queue in self._closed_queues if queue.has_work and not queue.is_certain)
        in_rollouts = (note for note in unchecked_in_run(self.run) if note.scope in change.rollouts)
        yield from (note for note in in_rollouts if note.kind is NoteKind.PODS_NOT_MODELLED and note not in on_input)
        yield from self._on_groups()
        for reference in change.applied:
            if (obj := change.start.find(reference)) and (why := why_not_served(change.start, obj)):
                yield f"{reference} may be refused. {why}"
        yield from self._contested_claims()
        yield from self._stalls_if_restarted()
        yield from self._findings.unchecked
        if self.run.summary["nodes_added"]:  # report what was assumed about the new nodes
            yield from (note for note in unchecked_in_run(self.run) if note.scope not in reported)
        if not self._before.nodes and not self._before.all(NODE_POOL) and not self._autoscaler:
            yield "The cluster has no nodes. Give the snapshot first, and then the change."
        if self.run.cut_short:
            yield "The cluster does not come to rest after the change."

    def warnings(self) -> Iterator[str]:
        for name, text in self._outages.items():
            if name in self._change.rollouts:
                yield f"{text} Its update strategy allows that."
        for workload, pods in by_workload(pod for pod in self._after.store.pods.values() if pod.waiting).items():
            if workload in self._change.applied and workload not in self._regressions.keys() | self._change.refused:
                yield f"{workload}: {counted(len(pods), 'pod is', 'pods are')} stuck, as before the change."
        yield from (queue.text for queue in self._closed_queues if not queue.has_work)
        yield from self._maximums_that_do_not_fit()
        yield from (note for note in self._change.notes if note.missing == POOL_LIMITS and not note.is_unchecked)
        ordered = self.run.events[self.run.events["event"] == "node_ordered"]
        for pool, details in ordered.groupby("group")["detail"]:
            nodes = counted(len(details), "node")
            if isinstance(self._autoscaler, Autoscaler):
                yield f"Cluster Autoscaler would add {nodes} to {pool}, if the cloud has room."
            else:
                yield f"Karpenter would launch {nodes} in NodePool {pool}, if the cloud has room: {details.iloc[0]}."
        yield from self._findings.warnings

    def notes(self) -> Iterator[str]:
        yield from (note for note in self._change.notes if note.missing != POOL_LIMITS)
        moved = self.run.evicted[self.run.evicted["outcome"] == "rescheduled"]
        if len(moved):
            yield f"The change evicts {listed(moved['pod'])}, whose replacements find a node."
        if self._autoscaler is None and self._regressions and inferred(self._before):
            yield "If Cluster Autoscaler runs here, name its groups with --node-group NAME=MAX, or give autoscaler=."
        if self._before.is_snapshot() and all(map(self._before.lacks, HOOK_KINDS)) and not self._change.start.dry_runs:
            yield "The snapshot shows no admission webhook or policy. kubeplace snapshot fetches any that there are."
        yield from notes_on_cluster(self._before, 0)

    def _simulate(self, cluster: Cluster, *actions: Obj) -> Run:
        autoscaler = growing_autoscaler(store_of(cluster), self._autoscaler)
        return simulate(cluster, actions, autoscaler=autoscaler, config=self._config)

    def _end_state(self, cluster: Cluster, *actions: Obj) -> _EndState:
        run = self._simulate(cluster, *actions)
        scheduler = Scheduler(store_of(run.cluster).copy(), self._config)
        scheduler.admit()  # nothing more is admitted, but it learns why each workload waits
        return _EndState(run, scheduler)

    @cached_property
    def _regressions(self) -> dict[str, _Regression]:
        found = dict(self._stuck_workloads(self._before, self._end, "", self._change.with_new_pods()))
        for workload in self._change.rollouts:
            if stall := stalled_rollout(self._before, self._after, workload):
                found[workload] = self._regression(self._end, workload, stall.text, stall.pod)
        for condition, actions in churn_scenarios(self._before, self._after.store, self._change.applied):
            without_change = store_of(self._simulate(Cluster(self._before), *actions).cluster)
            with_change = self._end_state(self.run.cluster, *actions)
            for workload, regression in self._stuck_workloads(without_change, with_change, f"{condition}, "):
                found.setdefault(workload, regression)
        return {workload: regression for workload, regression in found.items() if workload not in self._change.refused}

    @cached_property
    def _findings(self) -> NewFindings:
        """What a review would newly find. A workload that fails the check anyway is left out."""
        after, failing = store_of(self.run.cluster), self._regressions.keys() | self._change.refused
        applied = [reference for reference in self._change.applied if reference not in failing]
        settings = Settings(self._config, growing_autoscaler(after, self._autoscaler))
        return new_findings(self._before, after, applied, settings)

    @cached_property
    def _closed_queues(self) -> list[ClosedQueue]:
        return list(newly_closed(self._before, self._after.store))

    @cached_property
    def _outages(self) -> dict[str, str]:
        """The temporary outages, by workload. A workload that stays down is in `_regressions` instead."""
        reported = self._regressions.keys() | self._change.refused
        return {workload: text for workload, text in outages_of(self.run).items() if workload not in reported}

    def _stuck_workloads(
        self, before: Store, end: _EndState, condition: str, recreated: Container[str] = ()
    ) -> Iterator[tuple[str, _Regression]]:
        for workload, pods in by_workload(newly_stuck(before, end.scheduler.store, recreated)).items():
            text = f"{condition}{counted(len(pods), 'pod')} would be stuck. {end.scheduler.why_pending(pods[0])}"
            yield workload, self._regression(end, workload, text, pods[0])

    def _regression(self, end: _EndState, workload: str, text: str, stuck: Pod | None) -> _Regression:
        text = f"{workload}: {text}"
        if stuck is None:
            return _Regression(text, is_certain=True)
        # Without the user's own instance types, Karpenter may know of one that kubeplace does not.
        autoscaler = self._autoscaler
        is_guessing = autoscaler is None or (isinstance(autoscaler, Karpenter) and not autoscaler._types)
        if (
            is_guessing
            and not self._before.instance_types
            and (karpenter := forecast_for(end.scheduler, stuck, self._change.start))
        ):
            return _Regression(_joined(text, karpenter.text), is_certain=karpenter.will_launch is not None)
        is_undecided = end.scheduler.is_undecided(stuck) or is_undecided_in(end.run, stuck.key)
        return _Regression(_joined(text, autoscaler_verdict(end.run, stuck.key)), is_certain=not is_undecided)

    def _on_groups(self) -> Iterator[str]:
        """Yield the groups that the cluster may not take, and the preemptions of groups that are not modelled."""
        start = self._change.start
        for reference in self._change.applied:
            obj = start.find(reference) if Ref.of(reference).kind in (POD_GROUP, NATIVE_WORKLOAD) else None
            if obj and (why := why_group_is_refused(start, obj)):
                yield f"{reference} may be refused. {why}"
        yield from (note for note in unchecked_in_run(self.run) if note.missing == POD_GROUP)

    def _contested_claims(self) -> Iterator[str]:
        """Yield the ReadWriteOnce conflicts of the workloads that get new pods from the change."""
        for workload in self._change.applied:
            if any(pod.cls.claims and pod.key not in self._before.pods for pod in self._after.store.pods_of(workload)):
                reasons = contested_claims(self._after, workload, is_rolling_out=workload in self._change.rollouts)
                yield from (f"{workload} may not start: {why}" for why in reasons)

    def _maximums_that_do_not_fit(self) -> Iterator[str]:
        after = store_of(self.run.cluster)
        next_pods = NextPods(self._after.fork(), after)
        for autoscaler in self._change.autoscalers:
            more = autoscaler.most - (autoscaler.replicas_in(after) or 0)
            if autoscaler.target in self._change.refused or next_pods.surely_fit(autoscaler.target, max(more, 1)):
                continue
            grown = store_of(self._simulate(self.run.cluster.scale(autoscaler.target, autoscaler.most)).cluster)
            pods = [pod for pod in grown.pods_of(autoscaler.target) if pod.active]
            if stuck := [pod for pod in pods if pod.waiting]:
                yield (
                    f"{autoscaler.target}: its autoscaler's maximum of {autoscaler.most:,} replicas would not fit,"
                    f" but only {len(pods) - len(stuck):,}. {Scheduler(grown, self._config).why_pending(stuck[0])}"
                )

    def _stalls_if_restarted(self) -> Iterator[str]:
        owners = [
            each
            for each in self._change.without_digest()
            if each.reference not in self._regressions and each.reference not in self._change.refused
        ]
        if not owners:
            return
        restarts = [{"at": 0, "do": "apply", "object": _restarted(each)} for each in owners]
        restarted = self._end_state(self.run.cluster, *restarts)
        for name in (owner.reference for owner in owners):
            if stall := stalled_rollout(self._after.store, restarted.scheduler, name):
                yield (
                    f"{name}: if its env or command has changed, {stall.text}"
                    " A new snapshot would tell, as it keeps a digest of them."
                )


def _joined(message: str, sentence: str) -> str:
    """Not every message of the scheduler ends with a full stop."""
    return f"{message.removesuffix('.')}. {sentence}" if sentence else message


def _restarted(owner: Workload) -> Obj:
    manifest = owner.flattened()
    for pod_set in owner.pod_sets:
        manifest = with_value(manifest, (*pod_set.path, "metadata", "annotations", RESTARTED_AT), "now")
    return manifest
