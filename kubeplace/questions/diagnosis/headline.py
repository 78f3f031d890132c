"""Summarises a pod's diagnosis in one sentence."""

from collections import Counter

from kubeplace.addons.kueue import admitted_by
from kubeplace.core.model import BUILT_IN, Pod, Taint, Toleration, abridged, counted, replaced, untolerated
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
    count = f"{passing:,} of {counted(len(diagnosis.table), 'node')} {_verb(diagnosis)}"
    remark = _remark(diagnosis)
    if pod.waiting and not diagnosis.held_back and (queue := admitted_by(diagnosis.store, diagnosis.pod)):
        is_stuck = diagnosis.no_fit and not diagnosis.no_fit.evictions
        admitted = f"admitted by ClusterQueue {queue}{_kueue_victims(diagnosis)}"
        remark = f"{admitted}{', but cannot be placed:' if is_stuck else ';'} {remark}"
    if pod.occupied_node:
        again = f"if it were made again{':' if remark[0].isupper() else ','} {remark}"
        remark = f"{_current_location(diagnosis, pod.occupied_node, down)}{_kueue_preemptor(diagnosis)}; {again}"
    return f"{pod.key}: {count}", remark


def _verb(diagnosis: Diagnosis) -> str:
    if diagnosis.not_admitted:
        refused = "a replacement would not be admitted" if diagnosis.subject.node else "it is not admitted"
        return f"would take it, but {refused}" if diagnosis.passing else f"fit, and {refused}"
    if diagnosis.passing and diagnosis.blocked_member:
        return "would take it, but its gang does not fit"
    return "pass the checks made" if diagnosis.passing and diagnosis.unchecked else "fit"


def _current_location(diagnosis: Diagnosis, name: str, down: bool) -> str:
    node = diagnosis.store.nodes.get(name)
    if diagnosis.subject.terminating:
        return f"it is Terminating on {name}"
    return f"it is on {name}, which is down" if down or (node and not node.ready) else f"it runs on {name}"


def _kueue_victims(diagnosis: Diagnosis) -> str:
    """The pods that still run in the user's cluster, but that the diagnosis has taken off their nodes."""
    pod, admissions = diagnosis.subject, diagnosis.scheduler.admissions
    if not admissions or admissions is diagnosis.origin.admissions:
        return ""
    victims = [victim.key for victim, by in admissions.preempted if by in (pod.workload, f"Pod/{pod.key}")]
    return f", which preempts {abridged(victims, 2)} for it" if victims else ""


def _kueue_preemptor(diagnosis: Diagnosis) -> str:
    preempted = diagnosis.origin.fork().admit() if diagnosis.not_admitted else ()
    by = next((by for victim, by in preempted if victim.key == diagnosis.subject.key), None)
    return f", but will be preempted by {by}" if by else ""


def sentence(diagnosis: Diagnosis) -> str:
    count, remark = headline(diagnosis)
    return f"{count}{'.' if remark[0].isupper() else ';'} {remark}"


def _remark(diagnosis: Diagnosis) -> str:
    pod, no_fit = diagnosis.subject, diagnosis.no_fit
    if hold := diagnosis.held_back:
        return _first_sentence(hold) if hold.is_unchecked else hold
    if cause := gang_cause(diagnosis):
        return _with_karpenter(f"{cause.detail.removesuffix('.')}.", diagnosis)
    if diagnosis.gang and (victims := diagnosis.gang.victims):
        return f"its gang would preempt {counted(len(victims), 'pod')}"
    if diagnosis.unchecked and no_fit is None:
        return _first_sentence(diagnosis.unchecked[0])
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
    if diagnosis.karpenter and diagnosis.karpenter.will_launch:
        return diagnosis.karpenter.text
    return _with_karpenter(_why_stuck(diagnosis), diagnosis)


def _with_karpenter(cause: str, diagnosis: Diagnosis) -> str:
    return f"{cause.removesuffix('.')}. {diagnosis.karpenter.text}" if diagnosis.karpenter else cause


def _first_sentence(note: str) -> str:
    """Any advice that follows is shown with the notes."""
    first, stop, _ = note.partition(". ")
    return first + stop.rstrip()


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
