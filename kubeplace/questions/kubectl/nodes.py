"""The verbs for nodes: taint, cordon, uncordon and drain."""

from argparse import Namespace

from kubeplace.core.cluster import SetTaints, covers
from kubeplace.core.model import Node, Obj, Pod
from kubeplace.core.simulation import CordonAction, EventKind, TaintAction, UncordonAction
from kubeplace.questions.kubectl.layout import go_duration
from kubeplace.questions.kubectl.resources import selected
from kubeplace.questions.kubectl.session import Failure, Session, never_ends
from kubeplace.questions.kubectl.writing import going_on, report

_BUDGET = "Cannot evict pod as it would violate the pod's disruption budget."


def _nodes(session: Session, args: Namespace) -> list[Obj]:
    if any(kind != "Node" for kind, _ in args.targets):
        raise Failure("error: invalid resource type, only node types are supported")
    if any(not name for _, name in args.targets) and not (args.all or args.selector):
        raise Failure("error: at least one resource name must be specified since 'all' parameter is not set")
    return list(selected(session, args))


def taint(session: Session, args: Namespace) -> None:
    if not args.changes:
        raise Failure("error: at least one taint update is required")
    edit = SetTaints("", tuple(args.changes))
    added, removed = edit.parsed()
    for obj in _nodes(session, args):
        with going_on(session):
            node = Node.of(obj)
            clashes = [new.key for new in added if any(covers(new, t) for t in node.taints)]
            if clashes and not args.overwrite:
                keys = ",".join(clashes)
                raise Failure(
                    f"error: node {node.name} already has {keys} taint(s) with same effect(s) and --overwrite is false"
                )
            for gone in removed:
                if not any(covers(gone, t) for t in node.taints):
                    raise Failure(f'error: taint "{gone}" not found')
            for spec in () if args.dry_run else reversed(args.changes):  # each goes in front
                session.perform(TaintAction, node=node.name, spec=spec)
            is_modified = args.overwrite or (added and removed)
            report(session, args, obj, "modified" if is_modified else "tainted" if added else "untainted")


def cordon(session: Session, args: Namespace) -> None:
    for obj in _nodes(session, args):
        _cordon(session, args, obj)


def _cordon(session: Session, args: Namespace, obj: Obj) -> None:
    node, is_wanted = Node.of(obj), args.verb != "uncordon"
    if node.cordoned != is_wanted and not args.dry_run:
        label = f"{args.verb} {node.name}"
        session.perform(CordonAction if is_wanted else UncordonAction, label, node=node.name)
    report(session, args, obj, f"{'already ' if node.cordoned == is_wanted else ''}{'' if is_wanted else 'un'}cordoned")


def drain(session: Session, args: Namespace) -> None:
    """kubectl cordons all the nodes first, and then drains one after another."""
    nodes, failed, reasons = _nodes(session, args), [], []
    for obj in nodes:
        _cordon(session, args, obj)
    for obj in nodes:
        name = obj["metadata"]["name"]
        if errors := _drain(session, args, name):
            why = errors[0] if len(errors) == 1 else f"[{', '.join(errors)}]"
            session.fail(f'error: unable to drain node "{name}" due to error: {why}, continuing command...')
            failed.append(f" {name}")
            reasons += errors
        else:
            report(session, args, obj, "drained")
    if failed:
        session.warn("\n".join(["There are pending nodes to be drained:", *failed, *reasons]))


def _drain(session: Session, args: Namespace, node: str) -> list[str]:
    """Return the errors."""
    world, drains = session.world, session.parts.drains
    pods = sorted(session.store.assigned_to(node), key=lambda pod: pod.key)
    errors, warnings = _objections(pods, args)
    if errors:
        return errors
    if warnings:
        session.warn(f"Warning: {'; '.join(warnings)}")
    leaving = {pod.key: pod for pod in pods if not pod.belongs_to_node}
    for key in leaving:
        session.say(f"evicting pod {key}{' (dry run)' if args.dry_run else ''}")
    if args.dry_run:
        return []
    start = len(world.history.events)
    drains.start(node, args.grace_period if args.grace_period is not None and args.grace_period >= 0 else None)
    is_done = session.wait(args.timeout or None, lambda: not drains.is_under_way(node))
    for event in world.history.events[start:]:
        if pod := leaving.get(event.pod or ""):
            if event.event is EventKind.EVICTION_BLOCKED:
                session.warn(f"{_evicting(pod)} (will retry after 5s): {_BUDGET}")
            elif event.event in (EventKind.DELETED, EventKind.COMPLETED):
                session.say(f"pod/{leaving.pop(pod.key).name} evicted")
    if is_done:
        return []
    why = drains.why_blocked(node)
    drains.cancel(node)
    if not args.timeout:
        raise never_ends(f"It waits for {why}.")
    reached = f"global timeout reached: {go_duration(args.timeout)}"
    errors = [
        f'error when waiting for pod "{pod.name}" in namespace "{pod.cls.namespace}" to terminate: {reached}'
        if session.store.pods[key].terminating
        else f"{_evicting(pod)}: {reached}"
        for key, pod in leaving.items()
    ]
    listed = errors[0] if len(errors) == 1 else f"[{', '.join(errors)}]"
    session.warn(f'There are pending pods in node "{node}" when an error occurred: {listed}')
    session.warn("\n".join(f"pod/{pod.name}" for pod in leaving.values()))
    return errors


def _evicting(pod: Pod) -> str:
    return f'error when evicting pods/"{pod.name}" -n "{pod.cls.namespace}"'


def _objections(pods: list[Pod], args: Namespace) -> tuple[list[str], list[str]]:
    """The errors and the warnings of kubectl's filters. Only a pod's first error counts."""
    errors: dict[str, list[str]] = {}
    warnings: dict[str, list[str]] = {}
    for pod in (pod for pod in pods if not pod.finished and not pod.is_static):
        has_storage = any("emptyDir" in volume for volume in pod.spec.manifest.get("volumes", ()))
        filters = (
            (pod.belongs_to_node, "ignore-daemonsets", "ignore", "DaemonSet-managed Pods"),
            (has_storage and not pod.belongs_to_node, "delete-emptydir-data", "override", "Pods with local storage"),
            (not pod.cls.controller, "force", "override", "Pods that declare no controller"),
        )
        applying = [each[1:] for each in filters if each[0]]
        for flag, verb, what in applying:
            if not getattr(args, flag.replace("-", "_")):
                refusal = "cannot delete " * (2 if flag == "force" else 1)  # kubectl 1.34 does say it twice
                errors.setdefault(f"{refusal}{what} (use --{flag} to {verb})", []).append(pod.key)
                break
        for _, verb, what in applying[-1:]:
            warnings.setdefault(f"{'ignoring' if verb == 'ignore' else 'deleting'} {what}", []).append(pod.key)
    first, second = ([f"{text}: {', '.join(keys)}" for text, keys in each.items()] for each in (errors, warnings))
    return first, second
