"""Summarises a pod's diagnosis in one sentence."""

from collections import Counter

from kubeplace.addons.kueue import admitted_by
from kubeplace.core.model import BUILT_IN, Pod, Taint, Toleration, counted, replaced, untolerated
from kubeplace.core.scheduler import Reason
from kubeplace.questions.diagnosis.cause import closest_node, cluster_wide_cause, shared_failure, unhealthy_taint_test
from kubeplace.questions.diagnosis.device_cause import closest_shortage
from kubeplace.questions.diagnosis.diagnosis import CORDON_DISTANCE, REASONS, Diagnosis
from kubeplace.questions.diagnosis.gang_cause import gang_cause

_NOT_FOR_ORDINARY_PODS = (BUILT_IN, "node-role.kubernetes.io/", "CriticalAddonsOnly")


def headline(diagnosis: Diagnosis, down: bool = False) -> tuple[str, str]:
    """How many nodes fit, and the one thing most worth knowing about that.

    `down` says that the pod's node has died, though it may still be Ready for Kubernetes.
    """
    pod, passing = diagnosis.subject, diagnosis.passing
    verb = "fit"
    if passing and diagnosis.not_admitted:
        verb = "would take it, but it is not admitted"
    elif passing and diagnosis.blocked_member:
        verb = "would take it, but its gang does not fit"
    elif passing and diagnosis.unchecked:
        verb = "pass the checks made"
    elif diagnosis.not_admitted:
        verb = "fit, and it is not admitted"
    count = f"{passing:,} of {counted(len(diagnosis.table), 'node')} {verb}"
    remark = _remark(diagnosis)
    if pod.waiting and not diagnosis.held_back and (queue := admitted_by(diagnosis.store, diagnosis.pod)):
        is_stuck = diagnosis.no_fit and not diagnosis.no_fit.evictions
        remark = f"admitted by ClusterQueue {queue}{', but cannot be placed:' if is_stuck else ';'} {remark}"
    if pod.occupied_node:
        remark = f"{_current_location(diagnosis, pod.occupied_node, down)}; if it were made again, {remark}"
    return f"{pod.key}: {count}", remark


def _current_location(diagnosis: Diagnosis, name: str, down: bool) -> str:
    node = diagnosis.store.nodes.get(name)
    if diagnosis.subject.terminating:
        return f"it is Terminating on {name}"
    return f"it is on {name}, which is down" if down or (node and not node.ready) else f"it runs on {name}"


def sentence(diagnosis: Diagnosis) -> str:
    count, remark = headline(diagnosis)
    return f"{count}{'.' if remark.endswith('.') else ';'} {remark}"


def _remark(diagnosis: Diagnosis) -> str:
    pod, no_fit = diagnosis.subject, diagnosis.no_fit
    if diagnosis.held_back:
        return diagnosis.held_back
    if cause := gang_cause(diagnosis):
        launch = f" {diagnosis.karpenter.text}" if diagnosis.karpenter and diagnosis.karpenter.will_launch else ""
        return f"{cause.detail.removesuffix('.')}.{launch}"
    if diagnosis.gang and (victims := diagnosis.gang.victims):
        return f"its gang would preempt {counted(len(victims), 'pod')}"
    if diagnosis.unchecked and no_fit is None:
        return diagnosis.unchecked[0]
    if no_fit is None:
        best = diagnosis.best
        top = f"{best[0]} scores highest"
        if len(best) != 1:
            top = f"{len(best):,} tie for the top score, such as {best[0]}"
        siblings = diagnosis.store.pods_of(pod.cls.owner or "")
        other_pending = sum(other.waiting and other.key != pod.key for other in siblings)
        if other_pending and not pod.occupied_node and not (diagnosis.gang and not diagnosis.gang.left):
            return f"{top}; its workload has {other_pending:,} more Pending, which may not all fit"
        return top
    if diagnosis.evictions:
        node, victims, _ = diagnosis.evictions[0]
        return f"it would preempt {counted(len(victims), 'pod')} on {node}"
    if not (karpenter := diagnosis.karpenter):
        return _why_stuck(diagnosis)
    if karpenter.will_launch:
        return karpenter.text
    verdict = "may add a node" if karpenter.will_launch is None else "launches no node"
    return f"{_why_stuck(diagnosis).removesuffix('.')}; Karpenter {verdict}"


def _why_stuck(diagnosis: Diagnosis) -> str:
    if cause := cluster_wide_cause(diagnosis):
        return cause.detail
    is_only_cordoned = diagnosis.distances[diagnosis.ranking[0]] == CORDON_DISTANCE
    toleration = None if is_only_cordoned else _best_toleration(diagnosis)
    if shortage := closest_shortage(diagnosis):
        return f"{shortage}; {toleration}" if toleration else shortage
    suggestion = toleration or closest_node(diagnosis).detail
    shared = shared_failure(diagnosis)
    return f"{shared.detail}; {suggestion}" if shared else suggestion


def _best_toleration(diagnosis: Diagnosis) -> str | None:
    """Suggest the tolerations that make the most nodes feasible, after checking them with the scheduler."""
    only_tainted = diagnosis.verdicts == REASONS.index(Reason.TAINT)
    for rejection in diagnosis.rejections:
        only_tainted &= ~rejection.nodes | (rejection.failure.reason is Reason.TAINT)
    lists = Counter(diagnosis.table.nodes[row].taints for row in only_tainted.nonzero()[0].tolist())
    is_transient_taint = unhealthy_taint_test(diagnosis.store)
    wanted: Counter[tuple[Taint, ...]] = Counter()
    for taints, nodes in lists.items():
        missing = tuple(untolerated(taints, diagnosis.pod.spec.tolerations))
        if not any(is_transient_taint(taint) or taint.key.startswith(_NOT_FOR_ORDINARY_PODS) for taint in missing):
            wanted[missing] += nodes
    for missing, _ in wanted.most_common(3):
        pod = _tolerating(diagnosis.pod, missing)
        if opened := len(diagnosis.scheduler.framework_for(pod).feasible(pod).rows):
            return f"tolerating {' and '.join(map(str, missing))} opens {opened:,}"
    return None


def _tolerating(pod: Pod, taints: tuple[Taint, ...]) -> Pod:
    tolerations = [*pod.spec.manifest.get("tolerations", ()), *(Toleration(*taint).manifest() for taint in taints)]
    return Pod.of(replaced(pod.manifest, "spec", "tolerations", value=tolerations))
