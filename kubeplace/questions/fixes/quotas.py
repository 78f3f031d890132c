"""Fixes for pods that never reach the scheduler: raise a ResourceQuota, or a ClusterQueue's quota."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from kubeplace.addons import kueue
from kubeplace.addons.kueue import ClusterQueue, QueueManager, QuotaRequest, QuotaUsage, SetQuota
from kubeplace.core.admission import QUOTA, quotas_needed, unit_of
from kubeplace.core.cluster import Apply, kubectl, kubectl_object
from kubeplace.core.model import NoteKind, Store, listed, quantity, reference_to, replaced
from kubeplace.questions.fixes.steps import Situation, Step, rounded_up


@dataclass(frozen=True)
class SetHard(Apply):
    entries: tuple[tuple[str, str], ...]

    def kubectl(self, store: Store) -> str:
        target = kubectl_object(reference_to(self.manifests[0]))
        return kubectl("patch", *target, "--type=merge", "-p", json.dumps({"spec": {"hard": dict(self.entries)}}))


def raise_quota(situation: Situation) -> Iterator[Step]:
    refusal = situation.diagnosis.not_admitted
    if refusal and refusal.kind is NoteKind.OVER_QUOTA:
        yield from _resource_quota_steps(situation)
    elif refusal and refusal.kind is NoteKind.QUEUED and kueue.has_queues(situation.store):
        yield from _nominal_quota_steps(situation)


def _resource_quota_steps(situation: Situation) -> Iterator[Step]:
    edits, words = [], []
    for key, needed in quotas_needed(situation.store, situation.pod.cls.namespace, situation.pod.workload).items():
        quota = situation.store.all(QUOTA)[key]
        entries = {name: quantity(unit_of(name), rounded_up(unit_of(name), most)) for name, most in needed.items()}
        raised = replaced(quota, "spec", "hard", value=quota["spec"]["hard"] | entries)
        edits.append(SetHard((raised,), tuple(entries.items())))
        words.append(f"ResourceQuota {key} to {listed(f'{text} for {name}' for name, text in entries.items())}")
    if edits:
        effects = ("The namespace may then take that much more of the cluster.",)
        yield Step("quota", f"raise {listed(words)}", 3, before=tuple(edits), side_effects=effects, complete=True)


def _nominal_quota_steps(situation: Situation) -> Iterator[Step]:
    """Yield a step for each flavor that the workload may get."""
    manager, submission = QueueManager(situation.store), kueue.submission_of(situation.store, situation.pod)
    if not submission or not (entry := manager.entries.get(submission.key)):
        return
    request = entry.workload.request
    waiting = [each.workload.request for each in manager.entries.values() if not each.is_admitted]
    for choice in range(max((len(each.usable) for each in request.choices), default=0)):
        own = _usage(request, choice)
        all_waiting = sum(
            (Counter(_usage(each, choice)) for each in waiting if each.queue is request.queue),
            Counter[tuple[str, str]](),
        )
        if step := _smallest_increase(situation, request.queue, own, all_waiting):
            yield step


def _usage(request: QuotaRequest, choice: int) -> QuotaUsage:
    flavors: list[dict[str, str]] = [{} for _ in request.pod_sets]
    for each in (each for each in request.choices if each.usable):
        flavors[each.pod_set] |= dict.fromkeys(each.resources, each.usable[min(choice, len(each.usable) - 1)].flavor)
    return request.usage_on(flavors)


def _smallest_increase(
    situation: Situation, queue: ClusterQueue, own: QuotaUsage, all_waiting: QuotaUsage
) -> Step | None:
    """Find the smallest of a few quotas that admits the workload, by running Kueue's admission on each.

    Its own request may not be enough: workloads ahead in the queue take new quota first, and so may the cohort.
    """

    def edits(quotas: QuotaUsage) -> list[SetQuota]:
        raised: dict[str, list[tuple[str, str]]] = {}
        for (flavor, name), value in quotas.items():
            if value > queue.nominal[flavor, name]:
                raised.setdefault(flavor, []).append((name, quantity(name, rounded_up(name, value))))
        return [SetQuota(queue.name, tuple(entries), flavor) for flavor, entries in raised.items()]

    def admits(quotas: QuotaUsage) -> bool:
        store = situation.store.copy()
        for edit in edits(quotas):
            edit.apply(store)
        scheduler = situation.scheduler.on(store)
        scheduler.admit()
        return not scheduler.queued(store.pods[situation.pod.key])

    keys = [key for key in own if key in queue.nominal]
    quotas = {key: max(queue.nominal[key], queue.used[key]) + all_waiting[key] for key in keys}
    if not admits(quotas):
        return None
    for key in keys:
        nominal, used = queue.nominal[key], queue.used[key]
        smaller = sorted({nominal, *(base + more for base in (used, nominal) for more in (own[key], all_waiting[key]))})
        tried = (value for value in smaller if nominal <= value < quotas[key] and admits(quotas | {key: value}))
        quotas[key] = next(tried, quotas[key])
    if not (changes := edits(quotas)):
        return None
    words = (f"{listed(f'{text} for {name}' for name, text in each.quotas)} on {each.flavor}" for each in changes)
    effects = ("Quota adds no capacity: the queues together may then admit more than the nodes hold.",)
    summary = f"raise the nominalQuota of ClusterQueue {queue.name} to {listed(words)}"
    return Step("quota", summary, 3, before=tuple(changes), side_effects=effects, complete=True)
