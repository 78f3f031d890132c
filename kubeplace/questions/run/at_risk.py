"""Finds the few workloads that may have had an outage, so that a summary need not trace every pod of a large run."""

from collections import Counter
from collections.abc import Container
from dataclasses import replace

from kubeplace.core.model import Node, Pod
from kubeplace.core.simulation import EventKind, History, RunRecord
from kubeplace.questions.run.availability import is_service


def workloads_at_risk(record: RunRecord) -> set[str]:
    """The workloads that lost their last healthy pod, or had one on a node that was down. No other had an outage."""
    history, found = record.history, set[str]()
    down = {name for name, node in history.start.nodes.items() if not node.ready}
    down.update(event.node or "" for event in history.events if event.event is EventKind.NODE_FAILED)
    healthy = Counter(pod.workload for pod in history.start.pods.values() if _may_serve(pod))
    for _, old, new in history.changes:
        if isinstance(new, Pod):
            if _may_serve(new):
                healthy[new.workload] += 1
            if isinstance(old, Pod) and old.cls is not new.cls and _role(old) != _role(new):
                found.update((old.workload, new.workload))
        elif isinstance(node := new or old, Node) and not (new and node.ready):
            down.add(node.name)
        if isinstance(old, Pod) and _may_serve(old):
            healthy[workload := old.workload] -= 1
            if not healthy[workload] or old.node in down:
                found.add(workload)
    return found.union(pod.workload for node in down for pod in filter(_may_serve, record.store.pods_on(node)))


def history_of(history: History, workloads: Container[str]) -> History:
    """The history without the pods whose names never belong to one of the workloads."""
    subjects = [new or old for _, old, new in history.changes]
    pods = history.start.pods.values()
    keys = {pod.key for pod in (*pods, *subjects) if isinstance(pod, Pod) and pod.workload in workloads}
    changes = zip(history.changes, subjects, strict=True)
    return replace(
        history,
        start=history.start.with_only([pod for pod in pods if pod.key in keys]),
        changes=[change for change, subject in changes if not isinstance(subject, Pod) or subject.key in keys],
        events=[event for event in history.events if not event.pod or event.pod in keys],
        disruptions=set(),
    )


def _may_serve(pod: Pod) -> bool:
    return pod.healthy and not pod.belongs_to_node and pod.node is not None and is_service(pod)


def _role(pod: Pod) -> tuple[str, bool]:
    return pod.workload, is_service(pod)
