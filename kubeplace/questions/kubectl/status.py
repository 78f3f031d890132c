"""The status that controllers and kubelets would have written by now."""

from typing import Any, NamedTuple

from kubeplace.core import workloads
from kubeplace.core.model import Node, Obj, Pod, Selector, defaulted, dig, reference_to, replaced
from kubeplace.core.simulation import ReplicaSetController
from kubeplace.questions.kubectl.session import Session

REPLICATED = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController")


class Counts(NamedTuple):
    desired: int
    current: int
    updated: int
    ready: int
    available: int


def pods_of(session: Session, workload: Obj) -> list[Pod]:
    """With those that only stand in for pods that were refused."""
    reference = reference_to(workload)
    above = session.store.pods_of(workloads.parent_of(workload) or "")
    return session.store.pods_of(reference) or [pod for pod in above if pod.cls.controller == reference]


def counts_of(session: Session, workload: Obj) -> Counts:
    wanted = [pod for pod in pods_of(session, workload) if pod.active]
    pods = [pod for pod in wanted if not session.refusal(pod)]
    ready = [pod for pod in pods if pod.ready]
    if workload["kind"] == "DaemonSet":
        spec = workloads.daemon_spec(workload)
        nodes = {name for name, node in session.store.nodes.items() if workloads.daemon_runs_on(spec, node)}
        desired = len(nodes)
    elif workload["kind"] == "ReplicaSet" and workloads.parent_of(workload):
        desired = len(wanted)
    else:
        desired = dig(workload, "spec").get("replicas", 1)
    controller = session.parts.controllers.of(reference_to(workload))
    if not isinstance(controller, ReplicaSetController):
        return Counts(desired, len(pods), len(pods), len(ready), len(ready))
    updated = sum(controller.group_of(pod) == controller.current for pod in pods)
    return Counts(desired, len(pods), updated, len(ready), sum(map(controller.is_available, ready)))


def selector_of(workload: Obj) -> str:
    selector = dig(workload, "spec", "selector")
    if workload["kind"] in ("ReplicationController", "Service"):
        selector = {"matchLabels": selector}
    return ",".join(sorted(map(str, Selector.of(selector).requirements))).replace(", ", ",") or "<none>"


def pod_state(pod: Pod) -> str:
    if pod.finished:
        return "Completed" if pod.phase == "Succeeded" else str(pod.status.get("reason", "Error"))
    if pod.terminating:
        return "Terminating"
    return "SchedulingGated" if pod.spec.manifest.get("schedulingGates") else pod.phase


def pod_conditions(session: Session, pod: Pod) -> list[Obj]:
    if pod.node:
        return [{"type": "Ready", "status": str(pod.ready)}, {"type": "PodScheduled", "status": "True"}]
    reason = "SchedulingGated" if pod_state(pod) == "SchedulingGated" else "Unschedulable"
    message = session.world.scheduler.why_pending(pod)
    return [{"type": "PodScheduled", "status": "False", "reason": reason, "message": message}]


def node_state(node: Node) -> str:
    return ("Ready" if node.ready else "NotReady") + (",SchedulingDisabled" if node.cordoned else "")


def node_roles(node: Node) -> str:
    prefix = "node-role.kubernetes.io/"
    roles = {key.removeprefix(prefix) for key in node.labels if key.startswith(prefix)}
    return ",".join(sorted(filter(None, {*roles, node.labels.get("kubernetes.io/role", "")}))) or "<none>"


def with_status(session: Session, obj: Obj) -> Obj:
    """The object as `get -o yaml` shows it."""
    kind, status = obj["kind"], dict[str, Any](obj.get("status", {}))
    if kind == "Pod":
        pod = session.pod(obj)
        return obj | {"status": status | {"phase": pod.phase, "conditions": pod_conditions(session, pod)}}
    if kind == "Node" and not any(each.get("type") == "Ready" for each in status.get("conditions", ())):
        condition = {"type": "Ready", "status": str(Node.of(obj).ready)}
        return replaced(obj, "status", "conditions", value=[*status.get("conditions", ()), condition])
    if kind == "Job":
        succeeded, is_complete = job_progress(session, obj)
        ended = [{"type": "Complete", "status": "True"}] if is_complete else []
        return obj | {"status": {"conditions": ended, **status, "succeeded": succeeded}}
    if kind not in REPLICATED:
        return obj
    desired, current, updated, ready, available = counts_of(session, obj)
    if kind == "DaemonSet":
        names = "desiredNumberScheduled currentNumberScheduled updatedNumberScheduled numberReady numberAvailable"
        return obj | {"status": dict(zip(names.split(), (desired, current, updated, ready, available), strict=True))}
    numbers = {"replicas": current, "updatedReplicas": updated, "readyReplicas": ready, "availableReplicas": available}
    status = {name: number for name, number in numbers.items() if number}
    if kind == "Deployment":
        is_available = available >= desired - workloads.Deployment(obj).rollout_limits(desired)[1]
        reason = f"MinimumReplicas{'Available' if is_available else 'Unavailable'}"
        status["conditions"] = [{"type": "Available", "status": str(is_available), "reason": reason}]
    return replaced(obj, "spec", "replicas", value=desired) | {"status": status}


def job_progress(session: Session, job: Obj) -> tuple[int, bool]:
    """How many of its pods have succeeded, and whether that is all."""
    seen = sum(pod.phase == "Succeeded" for pod in pods_of(session, job))
    succeeded = max(seen, dig(job, "status").get("succeeded", 0))
    return succeeded, succeeded >= defaulted(job, "Job")["spec"].get("completions", 1)
