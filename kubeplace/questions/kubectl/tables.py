"""The columns of ``kubectl get``, for each kind. Those that follow AGE are shown only by ``-o wide``."""

from collections.abc import Callable

from kubeplace.core.model import Obj, dig, is_sidecar, key_of
from kubeplace.questions.kubectl.layout import NONE, age, joined, pairs
from kubeplace.questions.kubectl.resources import EVENT
from kubeplace.questions.kubectl.session import Session
from kubeplace.questions.kubectl.status import counts_of, job_progress, node_roles, node_state, pod_state, selector_of

Cells = dict[str, object]
UNKNOWN = "<unknown>"


def row_of(session: Session, obj: Obj, is_wide: bool) -> Cells:
    if obj["kind"] == EVENT:
        return _event(session, obj)
    usual, wide = _COLUMNS.get(obj["kind"], lambda *_: ({}, {}))(session, obj)
    # The kinds that have columns after AGE hold its place.
    cells = {"NAME": obj["metadata"]["name"], **usual} | {"AGE": age(session.age_of(obj))}
    return cells | wide if is_wide else cells


def _event(session: Session, event: Obj) -> Cells:
    subject = event["involvedObject"]
    return {
        "LAST SEEN": age(session.now - session.world.time_of(event["lastTimestamp"])),
        "TYPE": event["type"],
        "REASON": event["reason"],
        "OBJECT": f"{subject['kind'].lower()}/{subject['name']}",
        "MESSAGE": event["message"],
    }


def _pod(session: Session, obj: Obj) -> tuple[Cells, Cells]:
    pod, spec = session.pod(obj), obj["spec"]
    containers = len(spec.get("containers", ())) + sum(map(is_sidecar, spec.get("initContainers", ())))
    return (
        {"READY": f"{containers * pod.ready}/{containers}", "STATUS": pod_state(pod), "RESTARTS": 0},
        {"IP": NONE, "NODE": pod.node or NONE, "NOMINATED NODE": pod.nominated or NONE, "READINESS GATES": NONE},
    )


def _node(session: Session, obj: Obj) -> tuple[Cells, Cells]:
    node, info = session.store.nodes[obj["metadata"]["name"]], dig(obj, "status", "nodeInfo")
    return (
        {"STATUS": node_state(node), "ROLES": node_roles(node), "AGE": "", "VERSION": info.get("kubeletVersion", "")},
        {"INTERNAL-IP": NONE, "EXTERNAL-IP": NONE, "OS-IMAGE": UNKNOWN, "KERNEL-VERSION": UNKNOWN}
        | {"CONTAINER-RUNTIME": info.get("containerRuntimeVersion") or UNKNOWN},
    )


def _containers(workload: Obj, has_selector: bool = True) -> Cells:
    containers = dig(workload, "spec", "template", "spec").get("containers", ())
    cells: Cells = {f"{part.upper()}S": joined(each.get(part, "") for each in containers) for part in ("name", "image")}
    selector = {"SELECTOR": selector_of(workload)} if has_selector else {}
    return {"CONTAINERS": cells["NAMES"], "IMAGES": cells["IMAGES"], **selector}


def _deployment(session: Session, obj: Obj) -> tuple[Cells, Cells]:
    desired, _, updated, ready, available = counts_of(session, obj)
    return {"READY": f"{ready}/{desired}", "UP-TO-DATE": updated, "AVAILABLE": available}, _containers(obj)


def _stateful_set(session: Session, obj: Obj) -> tuple[Cells, Cells]:
    counts = counts_of(session, obj)
    return {"READY": f"{counts.ready}/{counts.desired}"}, _containers(obj, has_selector=False)


def _replica_set(session: Session, obj: Obj) -> tuple[Cells, Cells]:
    counts = counts_of(session, obj)
    return {"DESIRED": counts.desired, "CURRENT": counts.current, "READY": counts.ready}, _containers(obj)


def _daemon_set(session: Session, obj: Obj) -> tuple[Cells, Cells]:
    counts, (cells, wide) = counts_of(session, obj), _replica_set(session, obj)
    nodes = joined(pairs(dig(obj, "spec", "template", "spec", "nodeSelector")))
    return cells | {"UP-TO-DATE": counts.updated, "AVAILABLE": counts.available, "NODE SELECTOR": nodes}, wide


def _job(session: Session, obj: Obj) -> tuple[Cells, Cells]:
    (succeeded, is_complete), spec = job_progress(session, obj), obj["spec"]
    ended = (each["type"] for each in dig(obj, "status").get("conditions", ()) if each.get("status") == "True")
    state = "Complete" if is_complete else "Suspended" if spec.get("suspend") else "Running"
    state = "Failed" if "Failed" in ended else state
    parallel = f" of {spec['parallelism']}" if "completions" not in spec and spec.get("parallelism", 1) > 1 else ""
    duration = {"Running": age(session.age_of(obj)), "Suspended": ""}.get(state, UNKNOWN)
    completions = f"{succeeded}/{spec.get('completions', 1)}{parallel}"
    return {"STATUS": state, "COMPLETIONS": completions, "DURATION": duration}, _containers(obj)


def _cron_job(session: Session, obj: Obj) -> tuple[Cells, Cells]:
    spec = obj["spec"]
    return {"SCHEDULE": spec["schedule"], "SUSPEND": bool(spec.get("suspend"))}, _containers(spec["jobTemplate"])


def _budget(session: Session, obj: Obj) -> tuple[Cells, Cells]:
    spec = dig(obj, "spec")
    limits = {"MIN AVAILABLE": spec.get("minAvailable", "N/A"), "MAX UNAVAILABLE": spec.get("maxUnavailable", "N/A")}
    return limits | {"ALLOWED DISRUPTIONS": session.world.budgets.allowed(key_of(obj))}, {}


def _priority_class(session: Session, obj: Obj) -> tuple[Cells, Cells]:
    cells = {"VALUE": obj.get("value", 0), "GLOBAL-DEFAULT": str(obj.get("globalDefault", False)).lower(), "AGE": ""}
    return cells | {"PREEMPTIONPOLICY": obj.get("preemptionPolicy", "PreemptLowerPriority")}, {}


def _namespace(session: Session, obj: Obj) -> tuple[Cells, Cells]:
    return {"STATUS": "Terminating" if "deletionTimestamp" in obj["metadata"] else "Active"}, {}


_COLUMNS: dict[str, Callable[[Session, Obj], tuple[Cells, Cells]]] = {
    "Pod": _pod,
    "Node": _node,
    "Deployment": _deployment,
    "StatefulSet": _stateful_set,
    "ReplicaSet": _replica_set,
    "ReplicationController": _replica_set,
    "DaemonSet": _daemon_set,
    "Job": _job,
    "CronJob": _cron_job,
    "PodDisruptionBudget": _budget,
    "PriorityClass": _priority_class,
    "Namespace": _namespace,
}
