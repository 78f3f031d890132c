"""The verbs that change objects: apply, create -f, replace, patch, label, set, scale and delete."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any

from kubeplace.core import workloads
from kubeplace.core.cluster import Scale, label_changes, strategic_patch
from kubeplace.core.io import yaml
from kubeplace.core.model import Obj, containers_with_paths, dig, key_of, reference_to, replaced, value_at, with_value
from kubeplace.core.simulation import DeleteAction, EventKind, ScaleAction, merge_patched
from kubeplace.errors import InputError
from kubeplace.questions.kubectl import server
from kubeplace.questions.kubectl.layout import serialized
from kubeplace.questions.kubectl.patching import json_patched, merge_patch, strategically_merged
from kubeplace.questions.kubectl.resources import existing, manifests, name_of, not_found, selected, type_of
from kubeplace.questions.kubectl.session import Failure, Session, never_ends
from kubeplace.questions.kubectl.status import pods_of

_FORCED = (
    "Warning: Immediate deletion does not wait for confirmation that the running resource has been terminated."
    " The resource may continue to run on the cluster indefinitely."
)


@contextmanager
def going_on(session: Session) -> Iterator[None]:
    """An error in one object does not keep kubectl from the next."""
    try:
        yield
    except Failure as failure:
        session.fail(str(failure))


def report(session: Session, args: Namespace, obj: Obj, outcome: str) -> None:
    if args.output in ("json", "yaml"):
        is_stored = not args.dry_run and not args.local
        session.say(serialized((is_stored and session.store.manifest(reference_to(obj))) or obj, args.output))
    elif args.output == "name":
        session.say(name_of(obj))
    else:
        session.say(
            f"{name_of(obj)} {outcome}" + {"client": " (dry run)", "server": " (server dry run)"}.get(args.dry_run, "")
        )


def apply(session: Session, args: Namespace) -> None:
    for manifest, file in list(manifests(session, args)):
        with going_on(session):
            reference, manifest = reference_to(manifest), server.as_new(manifest)
            last, old = session.applied.get(reference), session.store.manifest(reference)
            if old:
                is_changed = server.update(
                    session, old, _reapplied(session, old, last, manifest), "", bool(args.dry_run)
                )
                outcome = "configured" if is_changed else "unchanged"
            elif last and not server.as_stored(session.store, manifest):
                outcome = "unchanged" if last == manifest else "configured"
            else:
                server.create(session, manifest, f'error when creating "{file}": ', bool(args.dry_run))
                outcome = "created"
            if not args.dry_run:
                session.applied[reference] = manifest
            report(session, args, manifest, outcome)


def _reapplied(session: Session, old: Obj, last: Obj | None, manifest: Obj) -> Obj:
    """kubectl removes only what the last manifest had. If that is not known, the edit `Apply` decides."""
    kept = server.as_stored(session.store, manifest) or manifest
    if last is None and old["kind"] not in ("Pod", "Node"):
        new = server.tried(session.store, manifest).manifest(reference_to(old)) or kept
        return new | {"metadata": merge_patched(old["metadata"], new["metadata"])}
    removals = strategic_patch(server.as_stored(session.store, last) or last, kept) if last else {}
    if _is_custom(old):
        return merge_patched(merge_patched(old, merge_patch(last or {}, kept)), kept)
    return strategically_merged(strategically_merged(old, removals), kept)


def _is_custom(obj: Obj) -> bool:
    group = str(obj.get("apiVersion")).rpartition("/")[0]
    return "." in group and not group.endswith(".k8s.io")


def create(session: Session, args: Namespace) -> None:
    for manifest, file in list(manifests(session, args)):
        with going_on(session):
            made = server.create(session, manifest, f'error when creating "{file}": ', bool(args.dry_run))
            report(session, args, made, "created")


def replace(session: Session, args: Namespace) -> None:
    given = list(manifests(session, args))
    if args.force:
        old = (existing(session, obj["kind"], key_of(obj)) for obj, _ in given)
        _delete(session, list(filter(None, old)), args, grace=None)
    for manifest, file in given:
        with going_on(session):
            if args.force:
                server.create(session, manifest)
            elif live := session.store.manifest(reference_to(manifest)):
                new = replaced(server.as_new(manifest), "metadata", "uid", value=live["metadata"].get("uid"))
                server.update(session, live, new)
            else:
                during = f'error when replacing "{file}": '
                raise Failure(not_found(manifest["kind"], manifest["metadata"]["name"], during))
            report(session, args, manifest, "replaced")


def change_each(
    session: Session, args: Namespace, change: Callable[[Obj], Obj], outcome: str, otherwise: str | None
) -> None:
    """Update each selected object. `otherwise` is printed for one that stays the same."""
    for old in [obj for obj, _ in manifests(session, args)] if args.local else list(selected(session, args)):
        with going_on(session):
            new, label = change(old), f"{args.verb} {old['kind']}/{old['metadata']['name']}"
            if not args.local and not session.store.manifest(reference_to(old)):
                raise Failure(f"kubeplace: {name_of(old)} cannot be changed here, as it is only implied by its pods.")
            if args.local or server.update(session, old, new, label, bool(args.dry_run)):
                report(session, args, new, outcome)
            elif otherwise:
                report(session, args, new, otherwise)


def patch(session: Session, args: Namespace) -> None:
    given: Any
    try:
        (given,) = yaml.documents(args.patch, "the patch")
    except (InputError, ValueError):
        given = None
    expected = list if args.type == "json" else dict
    if not issubclass(type(given), expected):
        raise Failure(f"error: unable to parse the patch: it must be a {'list' if expected is list else 'map'}")

    def patched(old: Obj) -> Obj:
        if args.type == "strategic" and _is_custom(old):
            kind = f"{old['apiVersion']}, Kind={old['kind']}"
            raise Failure(f"error: application/strategic-merge-patch+json is not supported by {kind}: try --type=merge")
        try:
            if args.type == "json":
                return json_patched(old, given)
            return merge_patched(old, given) if args.type == "merge" else strategically_merged(old, given)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise Failure(
                "The request is invalid: the server rejected our request due to an error in our request"
            ) from None

    change_each(session, args, patched, "patched", "patched (no change)")


def label(session: Session, args: Namespace) -> None:
    if not args.changes:
        raise Failure("error: at least one label update is required")
    added, removed = label_changes(tuple(args.changes))

    def labelled(old: Obj) -> Obj:
        labels = dig(old, "metadata", "labels")
        for key, value in added.items():
            if labels.get(key, value) != value and not args.overwrite:
                raise Failure(f"error: '{key}' already has a value ({labels[key]}), and --overwrite is false")
        for key in sorted(removed - labels.keys()):
            session.say(f'label "{key}" not found.')
        kept = {key: value for key, value in labels.items() if key not in removed}
        return replaced(old, "metadata", "labels", value=kept | added or None)

    change_each(session, args, labelled, "labeled" if added else "unlabeled", "not labeled")


def _with_containers(old: Obj, names: list[str], change: Callable[[Obj], Obj]) -> Obj:
    path = {"Pod": (), "CronJob": ("spec", "jobTemplate", "spec", "template")}.get(old["kind"], ("spec", "template"))
    containers = containers_with_paths(value_at(old, (*path, "spec")))
    if not containers:
        raise Failure(f"error: the object is not a pod or does not have a pod template: {name_of(old)}")
    for name in names:
        if not (matching := [(place, each) for place, each in containers if fnmatchcase(each.get("name", ""), name)]):
            raise Failure(f'error: unable to find container named "{name}"')
        for place, container in matching:
            old = with_value(old, (*path, "spec", *place), change(container))
    return old


def set_resources(session: Session, args: Namespace) -> None:
    given = {part: getattr(args, part) for part in ("requests", "limits") if getattr(args, part)}
    if not given:
        raise Failure("error: you must specify an update to requests or limits (in the form of --requests/--limits)")

    def changed(old: Obj) -> Obj:
        return _with_containers(old, [args.containers or "*"], lambda each: merge_patched(each, {"resources": given}))

    change_each(session, args, changed, "resource requirements updated", None)


def set_image(session: Session, args: Namespace) -> None:
    if not (images := dict(each.partition("=")[::2] for each in args.changes)):
        raise Failure("error: at least one image update is required")

    def changed(old: Obj) -> Obj:
        return _with_containers(
            old, list(images), lambda each: each | {"image": images.get(each["name"]) or images.get("*")}
        )

    change_each(session, args, changed, "image updated", None)


def scale(session: Session, args: Namespace) -> None:
    if args.replicas < 0:
        raise Failure("error: The --replicas=COUNT flag is required, and COUNT must be greater than or equal to 0")
    if not (found := list(selected(session, args))):
        missing = (error.partition(": ")[2] for error in session.errors)
        session.printed = []
        raise Failure(" ".join(["error: no objects passed to scale", *missing]))
    for obj in found:
        reference, now = reference_to(obj), dig(obj, "spec").get("replicas", 1)
        if not workloads.is_workload(obj) or not workloads.kind_of(reference, session.store).has_scale:
            raise Failure("Error from server (NotFound): the server could not find the requested resource")
        if args.current_replicas not in (None, now):
            raise Failure(f"error: Expected replicas to be {args.current_replicas}, was {now}")
        Scale(reference, args.replicas).apply(session.store.copy())  # refuses too many pods
        if not args.dry_run:
            session.perform(ScaleAction, target=reference, replicas=args.replicas)
        report(session, args, obj, "scaled")


def delete(session: Session, args: Namespace) -> None:
    if any(not name for _, name in args.targets) and not (args.all or args.selector or args.field_selector):
        raise Failure("error: resource(s) were provided, but no name was specified")
    grace = 1 if args.now else args.grace_period if (args.grace_period or 0) > 0 else None
    if args.force and not grace:
        grace = 0
        session.warn(_FORCED)
    elif args.grace_period == 0:
        grace = 1
    found = list(selected(session, Namespace(**vars(args) | {"files": []})))
    for manifest, file in manifests(session, args):
        if obj := existing(session, manifest["kind"], key_of(manifest)):
            found.append(obj)
        elif not server.as_stored(session.store, manifest) and reference_to(manifest) in session.applied:
            found.append(manifest)
        elif not args.ignore_not_found:
            session.fail(not_found(manifest["kind"], manifest["metadata"]["name"], f'error when deleting "{file}": '))
    if not found and not session.errors and not args.ignore_not_found:
        session.say("No resources found")
    missing, session.printed = session.printed[bool(grace == 0) :], session.printed[: bool(grace == 0)]
    _delete(session, found, args, grace)
    session.printed += missing


def _delete(session: Session, found: list[Obj], args: Namespace, grace: int | None) -> None:
    store, awaited = session.store, set[str]()
    for obj in found:
        reference, metadata = reference_to(obj), obj["metadata"]
        if not args.dry_run:
            if obj["kind"] == "Pod":
                awaited.add(key_of(obj))
                session.world.record(EventKind.ACTION, detail=f"delete {reference}")
                session.parts.kubelets.delete(key_of(obj), "delete", plain=True, grace=grace)
                if grace == 0 and key_of(obj) in store.pods:
                    session.parts.kubelets.kill(key_of(obj), "delete")
            elif obj["kind"] == "Namespace":
                awaited.update(key for key, pod in store.pods.items() if pod.cls.namespace == metadata["name"])
                session.world.put_status(obj)  # it may only have been implied
            if obj["kind"] == "ReplicaSet" and workloads.parent_of(obj):  # its Deployment makes it again
                for pod in pods_of(session, obj):
                    session.parts.kubelets.delete(pod.key, "delete", plain=True)
            elif obj["kind"] != "Pod" and store.manifest(reference):
                session.perform(DeleteAction, target=reference)
            session.applied.pop(reference, None)
        where = f" from {metadata['namespace']} namespace" if "namespace" in metadata else ""
        how = f"{'force ' if grace == 0 else ''}deleted{where}{' (dry run)' if args.dry_run else ''}"
        session.say(name_of(obj) if args.output == "name" else f'{type_of(obj)} "{metadata["name"]}" {how}')

    def left() -> list[str]:
        awaited.intersection_update([key for key in awaited if key in store.pods and store.pods[key].terminating])
        return sorted(awaited)

    if args.wait is not False and not session.wait(args.timeout or None, lambda: not left()):
        timed_out = Failure(f"error: timed out waiting for the condition on pods/{left()[0].partition('/')[2]}")
        raise timed_out if args.timeout else never_ends(f"{left()[0]} is on a node that is down.")
