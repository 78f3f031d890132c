"""``kubectl describe``: the parts that bear on scheduling, in kubectl's order."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator

from kubeplace.core.model import (
    CPU,
    MEMORY,
    STORAGE,
    Node,
    Obj,
    canonical,
    containers_of,
    controller_of,
    defaulted,
    dig,
    limits_of,
    pod_limits,
    quantity,
    reference_to,
    requests_of,
    service_account_of,
)
from kubeplace.questions.kubectl.get import say_none_found
from kubeplace.questions.kubectl.layout import NONE, age, aligned, pairs
from kubeplace.questions.kubectl.resources import selected
from kubeplace.questions.kubectl.session import Session
from kubeplace.questions.kubectl.status import (
    REPLICATED,
    counts_of,
    job_progress,
    node_roles,
    pod_conditions,
    pods_of,
    selector_of,
    with_status,
)


def describe(session: Session, args: Namespace) -> None:
    found = [obj for target in args.targets for obj in _named_or_starting(session, args, target)]
    found += selected(session, Namespace(**vars(args) | {"targets": []}))
    texts = [aligned([*_describe(session, obj), *_events(session, obj)]) for obj in found]
    if texts:
        session.say("\n\n\n".join(texts))
    else:
        say_none_found(session, args)


def _named_or_starting(session: Session, args: Namespace, target: tuple[str, str]) -> list[Obj]:
    """A name that no object has is taken as the start of a name."""
    kind, name = target

    def matching(name: str, **flags: bool) -> list[Obj]:
        return list(selected(session, Namespace(**vars(args) | {"targets": [(kind, name)], "files": [], **flags})))

    exact = matching(name, ignore_not_found=True)
    return exact or [obj for obj in matching("") if obj["metadata"]["name"].startswith(name)] or matching(name)


def _describe(session: Session, obj: Obj) -> Iterator[str]:
    metadata = obj["metadata"]
    yield f"Name:\t{metadata['name']}"
    if "namespace" in metadata:
        yield f"Namespace:\t{metadata['namespace']}"
    if obj["kind"] == "Pod":
        yield from _pod(session, obj)
    elif obj["kind"] == "Node":
        yield from _node(session, session.store.nodes[metadata["name"]])
    elif obj["kind"] in (*REPLICATED, "Job"):
        yield from _workload(session, obj)
    else:
        yield from _listed("Labels", pairs(dig(metadata, "labels")))
        spec = {name: part for name, part in dig(obj, "spec").items() if "template" not in name.lower()}
        yield from _fields({"spec": spec} if spec else {}, "")


def _fields(holder: Obj, indent: str) -> Iterator[str]:
    for name, value in sorted(holder.items()):
        is_nested = isinstance(value, dict | list)
        yield f"{indent}{name[:1].upper()}{name[1:]}:" + ("" if is_nested else f"\t{value}")
        for entry in (value if isinstance(value, list) else [value]) if is_nested else ():
            yield from _fields(entry, f"{indent}  ") if isinstance(entry, dict) else [f"{indent}  {entry}"]


def _listed(title: str, entries: Iterable[str]) -> Iterator[str]:
    first, *others = list(entries) or [NONE]
    yield f"{title}:\t{first}"
    yield from (f"\t{entry}" for entry in others)


def _table(title: str, header: str, rows: Iterable[Iterable[object]]) -> Iterator[str]:
    names = header.split(",")
    yield title
    yield from ("  " + "\t".join(map(str, row)) for row in (names, ["-" * len(name) for name in names], *rows))


def _events(session: Session, obj: Obj) -> Iterator[str]:
    events = session.events.on(reference_to(obj)).items()
    rows = [(each.type, each.reason, age(session.now - time), each.source, each.message) for each, time in events]
    if rows:
        header = ["Events:", "  Type\tReason\tAge\tFrom\tMessage", "  ----\t------\t----\t----\t-------"]
        yield from (*header, *("  " + "\t".join(row) for row in rows))
    elif obj["kind"] != "Deployment":  # its events are about ReplicaSets, which the run does not record
        yield f"Events:\t{NONE}"


def _pod(session: Session, obj: Obj) -> Iterator[str]:
    pod, spec = session.pod(obj), obj["spec"]
    yield f"Priority:\t{pod.spec.priority}"
    if name := spec.get("priorityClassName"):
        yield f"Priority Class Name:\t{name}"
    if account := service_account_of(spec):
        yield f"Service Account:\t{account}"
    yield f"Node:\t{f'{pod.node}/' if pod.node else NONE}"
    yield from _listed("Labels", pairs(pod.cls.labels))
    yield f"Status:\t{'Terminating' if pod.terminating and not pod.finished else pod.phase}"
    if owner := controller_of(obj):
        yield f"Controlled By:\t{owner['kind']}/{owner['name']}"
    if pod.nominated:
        yield f"NominatedNodeName:\t{pod.nominated}"
    yield from _containers(spec, "", "  ")
    yield from ("Conditions:", "  Type\tStatus")
    yield from (f"  {each['type']} \t{each['status']}" for each in pod_conditions(session, pod))
    yield f"QoS Class:\t{_qos_class(spec)}"
    yield from _placement(spec, "")


def _qos_class(spec: Obj) -> str:
    holders = [spec] if spec.get("resources") else containers_of(spec)
    amounts = [(requests_of(each).get(name), limits_of(each).get(name)) for each in holders for name in (CPU, MEMORY)]
    if not any(map(any, amounts)):
        return "BestEffort"
    return "Guaranteed" if all(limit and request == limit for request, limit in amounts) else "Burstable"


def _containers(spec: Obj, indent: str, step: str) -> Iterator[str]:
    for title, part in (("Init Containers", "initContainers"), ("Containers", "containers")):
        if spec.get(part):
            yield f"{indent}{title}:"
        for container in spec.get(part, ()):
            yield from (f"{indent}{step}{container.get('name')}:", f"    Image:\t{container.get('image', '')}")
            for kind in ("limits", "requests"):
                if given := dig(container, "resources", kind):
                    yield f"    {kind.title()}:"
                    yield from (f"      {name}:\t{canonical(str(given[name]))}" for name in sorted(given))


def _placement(spec: Obj, indent: str) -> Iterator[str]:
    yield from _listed(f"{indent}Node-Selectors", pairs(spec.get("nodeSelector", {})))
    tolerations = sorted(spec.get("tolerations", ()), key=lambda each: each.get("key", ""))
    yield from _listed(f"{indent}Tolerations", map(_toleration, tolerations))


def _toleration(given: Obj) -> str:
    text = given.get("key", "") + "".join(
        sign + given[part] for sign, part in (("=", "value"), (":", "effect")) if given.get(part)
    )
    if given.get("operator") == "Exists":
        text += " op=Exists"
    return str(text + (f" for {given['tolerationSeconds']}s" if "tolerationSeconds" in given else "")).strip()


def _node(session: Session, node: Node) -> Iterator[str]:
    status = with_status(session, node.manifest)["status"]
    yield f"Roles:\t{node_roles(node)}"
    yield from _listed("Labels", pairs(node.labels))
    yield from _listed("Taints", map(str, sorted(node.taints, key=lambda taint: (taint.effect, taint.key))))
    yield f"Unschedulable:\t{str(node.cordoned).lower()}"
    yield from _table("Conditions:", "Type,Status", ((each["type"], each["status"]) for each in status["conditions"]))
    for part in ("capacity", "allocatable"):
        given = status.get(part) or status.get("allocatable") or status.get("capacity", {})
        yield f"{part.title()}:"
        yield from (f"  {name}:\t{canonical(str(given[name]))}" for name in sorted(given))

    def share(resource: str, amounts: Counter[str]) -> str:
        total, text = node.allocatable.get(resource), quantity(resource, amounts[resource])
        is_basic = resource in (CPU, MEMORY, STORAGE) or resource.startswith("hugepages-")
        return f"{text} ({100 * amounts[resource] // total if total else 0}%)" if is_basic else text

    pods = sorted(session.store.pods_on(node.name), key=lambda pod: pod.key)
    asked = [(Counter(pod.demand), Counter(pod_limits(pod.spec.manifest))) for pod in pods]
    rows = (
        (
            pod.cls.namespace,
            pod.name,
            *(share(name, each) for name in (CPU, MEMORY) for each in both),
            age(session.age_of(pod.manifest)),
        )
        for pod, both in zip(pods, asked, strict=True)
    )
    header = "Namespace,Name,CPU Requests,CPU Limits,Memory Requests,Memory Limits,Age"
    yield from _table(f"Non-terminated Pods:\t({len(pods)} in total)", header, rows)
    totals = [sum((both[part] for both in asked), Counter[str]()) for part in (0, 1)]
    others = sorted(node.allocatable.keys() - {CPU, MEMORY, STORAGE, "pods"}, key=lambda name: ("/" in name, name))
    used = ((name, *(share(name, each) for each in totals)) for name in (CPU, MEMORY, STORAGE, *others))
    yield "Allocated resources:"
    yield from _table(
        "  (Total limits may be over 100 percent, i.e., overcommitted.)", "Resource,Requests,Limits", used
    )


def _workload(session: Session, obj: Obj) -> Iterator[str]:
    kind, spec, counts = obj["kind"], defaulted(obj, obj["kind"])["spec"], counts_of(session, obj)
    labels, selector = _listed("Labels", pairs(dig(obj, "metadata", "labels"))), f"Selector:\t{selector_of(obj)}"
    if kind == "Deployment":
        yield from (*labels, selector)
        totals = f"{counts.desired} desired | {counts.updated} updated | {counts.current} total"
        missing = max(counts.desired, counts.current) - counts.available
        yield f"Replicas:\t{totals} | {counts.available} available | {missing} unavailable"
        yield f"StrategyType:\t{spec['strategy']['type']}"
        yield f"MinReadySeconds:\t{spec.get('minReadySeconds', 0)}"
        if spec["strategy"]["type"] == "RollingUpdate":
            unavailable, surge = (
                dig(spec, "strategy", "rollingUpdate").get(each, "25%") for each in ("maxUnavailable", "maxSurge")
            )
            yield f"RollingUpdateStrategy:\t{unavailable} max unavailable, {surge} max surge"
    else:
        yield from (*([selector] if "selector" in spec else ()), *labels)
        yield from _numbers(session, obj, spec)
    template = obj["spec"]["template"]
    yield "Pod Template:"
    yield from _listed("  Labels", pairs(dig(template, "metadata", "labels")))
    yield from _containers(template["spec"], "  ", " ")
    yield from _placement(template["spec"], "  ")
    if kind == "Deployment":
        (available,) = with_status(session, obj)["status"]["conditions"]
        is_refused = any(map(session.refusal, pods_of(session, obj)))
        failure = [("ReplicaFailure", "True", "FailedCreate")] if is_refused else []
        yield from _table("Conditions:", "Type,Status,Reason", [available.values(), *failure])


def _numbers(session: Session, obj: Obj, spec: Obj) -> Iterator[str]:
    kind, counts = obj["kind"], counts_of(session, obj)
    phases = Counter(pod.phase for pod in pods_of(session, obj) if not session.refusal(pod))
    if kind == "Job":
        yield from (f"Parallelism:\t{spec['parallelism']}", f"Completions:\t{spec.get('completions', 1)}")
        active = f"{counts.current} Active ({counts.ready} Ready)"
        yield f"Pods Statuses:\t{active} / {job_progress(session, obj)[0]} Succeeded / {phases['Failed']} Failed"
        return
    if kind == "DaemonSet":
        yield f"Desired Number of Nodes Scheduled: {counts.desired}"
        yield f"Current Number of Nodes Scheduled: {counts.current}"
        yield f"Number of Nodes Scheduled with Up-to-date Pods: {counts.updated}"
        yield f"Number of Nodes Scheduled with Available Pods: {counts.available}"
    elif kind == "StatefulSet":
        yield f"Replicas:\t{counts.desired} desired | {counts.current} total"
        yield f"Update Strategy:\t{spec['updateStrategy']['type']}"
    else:
        yield f"Replicas:\t{counts.current} current / {counts.desired} desired"
    ended = f"{phases['Succeeded']} Succeeded / {phases['Failed']} Failed"
    yield f"Pods Status:\t{phases['Running']} Running / {phases['Pending']} Waiting / {ended}"
