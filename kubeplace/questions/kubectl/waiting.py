"""``kubectl rollout``, ``kubectl wait`` and ``sleep``."""

import math
from argparse import Namespace
from collections.abc import Iterator
from functools import partial

from kubeplace.core import workloads
from kubeplace.core.model import TEMPLATE_HASH, Obj, dig, key_of, reference_to, replaced, same_template
from kubeplace.core.schema import plural
from kubeplace.core.simulation import ROLLED_KINDS, RestartAction
from kubeplace.questions.kubectl import server
from kubeplace.questions.kubectl.layout import NONE, aligned
from kubeplace.questions.kubectl.resources import existing, name_of, resource_of, selected
from kubeplace.questions.kubectl.session import Failure, Session, never_ends
from kubeplace.questions.kubectl.status import Counts, counts_of, with_status
from kubeplace.questions.kubectl.writing import report

_PROGRESS_DEADLINE, _WAIT_TIMEOUT = 600, 30  # the defaults, in seconds
_TIMED_OUT = "error: timed out waiting for the condition"


def sleep(session: Session, args: Namespace) -> None:
    session.wait(args.seconds)


def wait(session: Session, args: Namespace) -> None:
    args = Namespace(**vars(args) | {"ignore_not_found": args.condition == "delete"})
    if not (found := list(selected(session, args))) and not session.errors and not args.ignore_not_found:
        raise Failure("error: no matching resources found")
    for obj in found:  # each gets the whole time limit
        seconds = _WAIT_TIMEOUT if args.timeout is None else args.timeout
        if session.wait(seconds, partial(_holds, session, obj, args.condition)):
            session.say(f"{name_of(obj)} condition met")
        else:
            session.fail(f"{_TIMED_OUT} on {plural(obj['kind'])}/{obj['metadata']['name']}")


def _holds(session: Session, awaited: Obj, condition: str) -> bool:
    obj = existing(session, awaited["kind"], key_of(awaited))
    if condition == "delete":  # a StatefulSet's next pod has the same name
        return not obj or ("deletionTimestamp" in awaited["metadata"] and "deletionTimestamp" not in obj["metadata"])
    name, _, wanted = condition.lower().removeprefix("condition=").partition("=")
    conditions = dig(with_status(session, obj), "status").get("conditions", ()) if obj else ()
    return any((each["type"].lower(), each["status"].lower()) == (name, wanted or "true") for each in conditions)


def _rolled(session: Session, args: Namespace, doing: str, kinds: tuple[str, ...] = ROLLED_KINDS) -> Iterator[Obj]:
    for obj in list(selected(session, args)):
        if obj["kind"] in kinds:
            yield obj
        else:
            session.fail(f"error: {_quoted(obj)} {doing} is not supported")


def _quoted(obj: Obj) -> str:
    return f'{resource_of(obj["kind"])} "{obj["metadata"]["name"]}"'


def restart(session: Session, args: Namespace) -> None:
    for obj in _rolled(session, args, "restarting"):
        if obj["spec"].get("paused"):
            session.fail(f"error: {_quoted(obj)} can't restart paused deployment (run rollout resume first)")
        else:
            session.perform(RestartAction, target=reference_to(obj))
            report(session, args, obj, "restarted")


def pause(session: Session, args: Namespace) -> None:
    is_pause = args.verb == "rollout pause"
    for obj in _rolled(session, args, "pausing" if is_pause else "resuming", ("Deployment",)):
        if bool(obj["spec"].get("paused")) == is_pause:
            session.fail(f"error: {_quoted(obj)} is {'already' if is_pause else 'not'} paused")
        else:
            new = replaced(obj, "spec", "paused", value=is_pause or None)
            server.update(session, obj, new, f"{args.verb} {reference_to(obj)}")
            report(session, args, obj, "paused" if is_pause else "resumed")


def _revisions(session: Session, workload: Obj) -> dict[int, Obj]:
    """The workload's templates by their number: those of its loaded ReplicaSets, and those that it has had since."""
    history, reference = session.world.history, reference_to(workload)
    loaded = (each for each in history.start.all("ReplicaSet").values() if workloads.parent_of(each) == reference)
    versions: list[Obj | None] = [*sorted(loaded, key=lambda each: each["metadata"].get("creationTimestamp", ""))]
    versions.append(history.start.find(reference))
    for _, old, new in history.changes:
        if isinstance(new, dict) and reference_to(new) == reference and not new["spec"].get("paused"):
            versions = [*versions, new] if old else [new]
    revisions: dict[int, Obj] = {}
    for version in filter(None, versions):
        template = replaced(version["spec"]["template"], "metadata", "labels", TEMPLATE_HASH, value=None)
        latest = max(revisions, default=0)
        if not latest or not same_template(revisions[latest], template):
            revisions = {number: each for number, each in revisions.items() if not same_template(each, template)}
            revisions[latest + 1] = template
    return revisions


def history(session: Session, args: Namespace) -> None:
    for obj in _rolled(session, args, "viewing its history"):
        rows = (f"{number}\t{NONE}" for number in _revisions(session, obj))
        session.say(f"{name_of(obj)}\n" + aligned(["REVISION\tCHANGE-CAUSE", *rows]) + "\n")


def undo(session: Session, args: Namespace) -> None:
    for obj in _rolled(session, args, "rolling back"):
        revisions = _revisions(session, obj)
        if args.to_revision and args.to_revision not in revisions:
            raise Failure(f"error: unable to find specified revision {args.to_revision} in history")
        if not args.to_revision and len(revisions) < 2:
            found = f'no rollout history found for deployment "{obj["metadata"]["name"]}"'
            raise Failure(f"error: {found if obj['kind'] == 'Deployment' else 'no last revision to roll back to'}")
        if obj["spec"].get("paused"):
            advice = "resume it first with 'kubectl rollout resume' and try again"
            raise Failure(f"error: you cannot rollback a paused deployment; {advice}")
        number = args.to_revision or sorted(revisions)[-2]
        new = replaced(obj, "spec", "template", value=revisions[number])
        skipped = f"skipped rollback (current template already matches revision {number})"
        report(
            session,
            args,
            obj,
            "rolled back" if server.update(session, obj, new, f"undo {reference_to(obj)}") else skipped,
        )


def status(session: Session, args: Namespace) -> None:
    for obj in _rolled(session, args, "watching its status"):
        if dig(obj, "spec", "updateStrategy").get("type") == "OnDelete":
            raise Failure("error: rollout status is only available for RollingUpdate strategy type")
        _watch(session, obj, args)


def _watch(session: Session, obj: Obj, args: Namespace) -> None:
    end, deadline, last = session.now + (args.timeout or math.inf), math.inf, ""
    if obj["kind"] == "Deployment" and not obj["spec"].get("paused"):
        deadline = dig(session.applied.get(reference_to(obj)), "spec").get(
            "progressDeadlineSeconds", _PROGRESS_DEADLINE
        )
    session.wait(0)
    while True:
        counts = counts_of(session, obj)
        if (message := _progress(obj, counts)) != last:
            session.say(last := message)
        if not message.startswith("Waiting") or args.watch is False:
            return
        seconds = min(end - session.now, deadline)
        if not session.wait(None if seconds == math.inf else seconds, partial(_has_moved, session, obj, counts)):
            if seconds == math.inf:
                raise never_ends("The rollout makes no more progress.")
            late = f'error: deployment "{obj["metadata"]["name"]}" exceeded its progress deadline'
            raise Failure(late if session.now < end else _TIMED_OUT)


def _has_moved(session: Session, obj: Obj, counts: Counts) -> bool:
    return counts_of(session, obj) != counts


def _progress(obj: Obj, counts: Counts) -> str:
    desired, current, updated, ready, available = counts
    if obj["kind"] == "StatefulSet":
        due = desired - dig(obj, "spec", "updateStrategy", "rollingUpdate").get("partition", 0)
        if ready < desired:
            return f"Waiting for {desired - ready} pods to be ready..."
        if updated < due:
            return f"Waiting for partitioned roll out to finish: {updated} out of {due} new pods have been updated..."
        return f"partitioned roll out complete: {updated} new pods have been updated..."
    kind, units = ("deployment", "replicas") if obj["kind"] == "Deployment" else ("daemon set", "pods")
    name = f'{kind} "{obj["metadata"]["name"]}"'
    if updated < desired:
        left = f"{updated} out of {desired} new {units} have been updated"
    elif current > updated:
        left = f"{current - updated} old {units} are pending termination"
    elif available < updated:
        left = f"{available} of {updated} updated {units} are available"
    else:
        return f"{name} successfully rolled out"
    return f"Waiting for {name} rollout to finish: {left}..."
