"""How kubectl names kinds and objects, and which objects a command means."""

import io
from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kubeplace.core.cluster import SHORT_NAMES
from kubeplace.core.io import declared_in, objects
from kubeplace.core.model import TEMPLATE_HASH, Obj, Ref, Selector, Store, dig, key_of, replaced, unique_kind
from kubeplace.core.schema import KINDS, plural
from kubeplace.core.simulation import ReplicaSetController
from kubeplace.errors import InputError, suggestion
from kubeplace.questions.kubectl.session import Failure, Session

EVENT = "Event"
_ALL = ("Pod", "ReplicationController", "Service", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet")
_ALL_KINDS = (*_ALL, "HorizontalPodAutoscaler", "CronJob", "Job")
_SHORT_NAMES = SHORT_NAMES | {"ev": EVENT, "quota": "ResourceQuota", "limits": "LimitRange", "sa": "ServiceAccount"}
_NOT_NAMESPACED = ("ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "IngressClass", "APIService")


class Target(NamedTuple):
    kind: str
    name: str = ""  # none means all that the selectors match


def read_targets(words: list[str], store: Store) -> list[Target]:
    """Read ``pods``, ``pods a b``, ``pods,nodes`` or ``pod/a node/b``. A kind that is not kept is refused."""
    if not any("/" in word for word in words):
        kinds = [kind for word in words[:1] for part in word.split(",") for kind in _kinds_named(part, store)]
        return [Target(kind, name) for kind in kinds for name in words[1:] or [""]]
    if not all(word.count("/") == 1 and not word.endswith("/") for word in words):
        raise InputError("Write every object as type/name, or give one type and then names. A namespace goes in -n.")
    parts = (word.partition("/") for word in words)
    return [Target(kind, name) for word, _, name in parts for kind in _kinds_named(word, store)]


def _kinds_named(word: str, store: Store) -> tuple[str, ...]:
    if word == "all":
        return _ALL_KINDS
    kinds = [*KINDS.keys() - {"ConfigMap"}, EVENT, *(each["spec"]["kind"] for each in declared_in(store))]
    spellings = {name: kind for kind in kinds for name in (kind.lower(), plural(kind))} | _SHORT_NAMES
    if kind := spellings.get(word.lower()) or spellings.get(word.lower().partition(".")[0]):
        return (kind,)
    hint = suggestion(word, sorted(spellings), "It keeps only what bears on scheduling.")
    raise InputError(f"kubeplace has no resource type {word!r}.{hint}")


def is_namespaced(kind: str) -> bool:
    return KINDS[kind].namespaced if kind in KINDS else kind not in _NOT_NAMESPACED


def _with_group(word: str, api_version: str) -> str:
    return f"{word}.{api_version.partition('/')[0]}" if "/" in api_version else word


def type_of(obj: Obj) -> str:
    return _with_group(obj["kind"].lower(), str(obj.get("apiVersion")))


def name_of(obj: Obj) -> str:
    """Such as ``deployment.apps/web``."""
    return f"{type_of(obj)}/{obj['metadata']['name']}"


def resource_of(kind: str) -> str:
    """Such as ``deployments.apps``."""
    return _with_group(plural(kind), KINDS[kind].api_version if kind in KINDS else "")


def not_found(kind: str, name: str, during: str = "") -> str:
    return f'Error from server (NotFound): {during}{resource_of(kind)} "{name}" not found'


def existing(session: Session, kind: str, key: str) -> Obj | None:
    if kind == "ReplicaSet":
        return _replica_sets(session).get(key)
    if kind == "Pod" and key in session.store.pods and session.refusal(session.store.pods[key]):
        return None
    if kind == "Namespace":
        return _namespaces(session.store).get(key)
    return session.store.manifest(f"{kind}/{key}")


def selected(session: Session, args: Namespace) -> Iterator[Obj]:
    """The objects that the command names. Each that is missing is reported, unless it ignores those."""
    namespace = args.namespace or "default"
    wanted = [(kind, f"{namespace}/{name}" if is_namespaced(kind) else name, name) for kind, name in args.targets]
    wanted += ((unique_kind(obj), key_of(obj), obj["metadata"]["name"]) for obj, _ in manifests(session, args))
    for kind, key, name in wanted:
        if not name:
            yield from _listed(session, kind, args)
        elif args.all_namespaces and is_namespaced(kind):
            raise Failure("error: a resource cannot be retrieved by name across all namespaces")
        elif obj := existing(session, kind, key):
            yield obj
        elif not args.ignore_not_found:
            session.fail(not_found(kind, name))


def _listed(session: Session, kind: str, args: Namespace) -> list[Obj]:
    store = session.store
    prefix = f"{args.namespace or 'default'}/" if is_namespaced(kind) and not args.all_namespaces else ""
    found: Mapping[str, Obj]
    if kind == "Pod":
        pods = (pod for key, pod in store.pods.items() if key.startswith(prefix) and not session.refusal(pod))
        found = {pod.key: pod.manifest for pod in pods}
    elif kind == "Node":
        found = {name: node.manifest for name, node in store.nodes.items()}
    elif kind == EVENT:
        found = _events(session)
    elif kind == "Namespace":
        found = _namespaces(store)
    else:
        found = _replica_sets(session) if kind == "ReplicaSet" else store.all(kind)
    in_scope = (found[key] for key in (found if kind == EVENT else sorted(found)) if key.startswith(prefix))
    labelled = (obj for obj in in_scope if (args.selector or Selector()).matches(dig(obj, "metadata", "labels")))
    if not args.field_selector:
        return list(labelled)
    return [obj for obj in labelled if _has_fields(session, obj, args.field_selector)]


def _has_fields(session: Session, obj: Obj, selector: Selector) -> bool:
    fields = {f"metadata.{name}": obj["metadata"].get(name, "") for name in ("name", "namespace")}
    if obj["kind"] == "Pod":
        pod = session.pod(obj)
        fields |= {"spec.nodeName": pod.node or "", "status.phase": pod.phase, "spec.schedulerName": pod.spec.scheduler}
    elif obj["kind"] == "Node":
        fields["spec.unschedulable"] = str(bool(dig(obj, "spec", "unschedulable"))).lower()
    elif obj["kind"] == EVENT:
        fields |= {f"involvedObject.{name}": text for name, text in obj["involvedObject"].items()}
        fields |= {"reason": obj["reason"], "type": obj["type"]}
    for rule in selector.requirements:
        if rule.key not in fields:
            raise Failure(f"Error from server (BadRequest): field label not supported: {rule.key}")
    return selector.matches(fields)


def _namespaces(store: Store) -> dict[str, Obj]:
    """A namespace exists if anything is in it, since many snapshots lack the Namespace objects."""
    used = {pod.cls.namespace for pod in store.pods.values()}
    used.update(obj["metadata"].get("namespace", "default") for obj in store.others())
    implied = {
        name: {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in used | {"default"}
    }
    return {**implied, **store.all("Namespace")}


def _replica_sets(session: Session) -> dict[str, Obj]:
    """The simulation makes no ReplicaSet objects for a Deployment, so those are worked out from its pods."""
    store, found = session.store, dict(session.store.all("ReplicaSet"))
    for cls in dict.fromkeys(pod.cls for pod in store.pods.values()):
        if cls.controller_kind == "ReplicaSet" and (deployment := store.find(cls.owner)):
            name, revision = Ref.of(cls.controller), cls.labels.get(TEMPLATE_HASH)
            owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": Ref.of(cls.owner).name, "controller": True}
            metadata = {"name": name.name, "namespace": cls.namespace, "labels": cls.labels, "ownerReferences": [owner]}
            controller = session.parts.controllers.of(cls.owner or "")
            is_current = isinstance(controller, ReplicaSetController) and controller.current == revision
            pod_spec = deployment["spec"]["template"]["spec"] if is_current else cls.spec.manifest
            spec = {
                "selector": replaced(deployment["spec"]["selector"], "matchLabels", TEMPLATE_HASH, value=revision),
                "template": {"metadata": {"labels": cls.labels}, "spec": pod_spec},
            }
            found.setdefault(
                name.key, {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec}
            )
    return found


def _events(session: Session) -> dict[str, Obj]:
    found = {}
    for number, (event, time) in enumerate(session.events.all()):
        subject, date = Ref.of(event.subject), session.world.date(time - session.now)
        metadata = {"name": f"{subject.name}.{number:x}", "namespace": subject.namespace or "default"}
        obj = {
            "apiVersion": "v1",
            "kind": EVENT,
            "metadata": metadata | {"creationTimestamp": date},
            "involvedObject": {"kind": subject.kind, "name": subject.name, "namespace": subject.namespace},
            "source": {"component": event.source},
        }
        texts = {"type": event.type, "reason": event.reason, "message": event.message, "lastTimestamp": date}
        found[key_of(obj)] = obj | texts
    return found


def read_file(source: str | io.StringIO) -> list[Obj] | str:
    """The manifests in a file or a folder, or the error to print."""
    try:
        return [obj for obj, _ in objects(source)]
    except InputError as error:
        return f"error: {error}"


def manifests(session: Session, args: Namespace) -> Iterator[tuple[Obj, str]]:
    """The manifests of ``-f``, each in its namespace and with the name of its file."""
    for file, content in args.files:
        for obj in _content(session, content, args.verb):
            if not isinstance(obj.get("kind"), str) or not isinstance(metadata := obj.get("metadata"), dict):
                raise Failure(f'error: error validating "{file}": an object needs an apiVersion, a kind and metadata')
            if not isinstance(metadata.get("name"), str) and not (args.verb == "create" and "generateName" in metadata):
                raise Failure(f'error: error when retrieving current configuration from "{file}": it has no name')
            own = metadata.get("namespace") if is_namespaced(obj["kind"]) else None
            if own and args.namespace and own != args.namespace:
                raise Failure(
                    f'error: the namespace from the provided object "{own}" does not match the namespace'
                    f" \"{args.namespace}\". You must pass '--namespace={own}' to perform this operation."
                )
            namespace = own or args.namespace or "default" if is_namespaced(obj["kind"]) else None
            yield replaced(obj, "metadata", "namespace", value=namespace), file


def _content(session: Session, content: list[Obj] | str | None, verb: str) -> list[Obj]:
    if content is None:
        if not (session.stdin or "").strip():
            raise Failure(f"error: no objects passed to {verb}")
        stream = io.StringIO(session.stdin)
        stream.name = "STDIN"
        content = read_file(stream)
    if isinstance(content, str):
        raise Failure(content)
    return content
