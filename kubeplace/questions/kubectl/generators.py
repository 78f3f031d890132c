"""The verbs that write a manifest from flags: run, and create deployment, job, namespace, priorityclass and pdb."""

import re
from argparse import Namespace

from kubeplace.core.model import Obj, replaced
from kubeplace.core.simulation import merge_patched
from kubeplace.questions.kubectl import server
from kubeplace.questions.kubectl.resources import is_namespaced
from kubeplace.questions.kubectl.session import Failure, Session
from kubeplace.questions.kubectl.writing import report


def _create(session: Session, args: Namespace, api_version: str, kind: str, body: Obj, failed: str = "") -> None:
    metadata = {"name": args.name, **({"namespace": args.namespace} if args.namespace and is_namespaced(kind) else {})}
    manifest = merge_patched({"apiVersion": api_version, "kind": kind, "metadata": metadata}, body)
    if args.dry_run != "client":
        if is_namespaced(kind):
            manifest = replaced(manifest, "metadata", "namespace", value=args.namespace or "default")
        try:
            server.create(session, manifest, is_dry_run=bool(args.dry_run))
        except Failure as failure:
            why = re.sub(r"^Error from server \(\w+\): ", "", str(failure))
            raise Failure(f"error: failed to create {failed}: {why}" if failed else str(failure)) from None
    report(session, args, manifest, "created")


def _container(args: Namespace, name: str, image: str, command: str = "command") -> Obj:
    ports = {"ports": [{"containerPort": args.port}]} if args.port else {}
    return {"name": name, "image": image, "resources": {}, **ports, **({command: args.rest} if args.rest else {})}


def run(session: Session, args: Namespace) -> None:
    container = _container(args, args.name, args.image[-1], "command" if args.command else "args")
    if args.env:
        container["env"] = [dict(zip(("name", "value"), each.partition("=")[::2], strict=True)) for each in args.env]
    spec = {"containers": [container], "dnsPolicy": "ClusterFirst", "restartPolicy": args.restart or "Always"}
    body = {"metadata": {"labels": args.labels or {"run": args.name}}, "spec": spec}
    _create(session, args, "v1", "Pod", merge_patched(body, args.overrides or {}))


def deployment(session: Session, args: Namespace) -> None:
    labels = {"app": args.name}
    names = (re.split("[:@]", image.rpartition("/")[2])[0] for image in args.image)
    containers = [
        _container(args, re.sub("[_.]", "-", name), image) for name, image in zip(names, args.image, strict=True)
    ]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
    replicas = 1 if args.replicas is None else args.replicas
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "strategy": {}, "template": template}
    _create(session, args, "apps/v1", "Deployment", {"metadata": {"labels": labels}, "spec": spec}, "deployment")


def job(session: Session, args: Namespace) -> None:
    spec = {"containers": [_container(args, args.name, args.image[-1])], "restartPolicy": "Never"}
    _create(session, args, "batch/v1", "Job", {"spec": {"template": {"spec": spec}}}, "job")


def namespace(session: Session, args: Namespace) -> None:
    _create(session, args, "v1", "Namespace", {})


def priority_class(session: Session, args: Namespace) -> None:
    body = {"value": args.value or 0, "globalDefault": args.global_default, "preemptionPolicy": args.preemption_policy}
    _create(session, args, "scheduling.k8s.io/v1", "PriorityClass", body, "priorityclass")


def budget(session: Session, args: Namespace) -> None:
    given = {"minAvailable": args.min_available, "maxUnavailable": args.max_unavailable}
    limits = {name: int(text) if text.isdecimal() else text for name, text in given.items() if text}
    if len(limits) != 1:
        raise Failure("error: one of min-available or max-unavailable must be specified")
    rules = args.selector.requirements
    selector: Obj = {"matchExpressions": [rule._asdict() | {"values": list(rule.values)} for rule in rules]}
    if all(rule.operator == "In" and len(rule.values) == 1 for rule in rules):
        selector = {"matchLabels": {rule.key: rule.values[0] for rule in rules}}
    spec = {"spec": limits | {"selector": selector}}
    _create(session, args, "policy/v1", "PodDisruptionBudget", spec, "poddisruptionbudgets")
