"""Find the workload that an object belongs to, through intermediate owners such as Jobs, StatefulSets or pods."""

from collections.abc import Iterator

from kubeplace.core.model import (
    NOT_REPLACED,
    OWNER,
    Obj,
    Pod,
    PodClass,
    Ref,
    Store,
    controller_of,
    dig,
    is_stored,
    reference_to,
    replaced,
)
from kubeplace.core.workloads.base import Workload
from kubeplace.core.workloads.parts import CustomResource
from kubeplace.core.workloads.registry import BUILT_IN, find, kind_of, kinds_in

_MAX_OWNER_DEPTH = 8  # owner references may form a cycle


def parent_of(obj: Obj) -> str | None:
    """The reference of the object's controller."""
    owner = controller_of(obj)
    return f"{owner.get('kind')}/{obj['metadata'].get('namespace')}/{owner.get('name')}" if owner else None


def owners_of(obj: Obj) -> list[str]:
    """The references of all its owners, whether they control it or not."""
    namespace, owners = obj["metadata"].get("namespace"), obj["metadata"].get("ownerReferences", ())
    return [f"{owner.get('kind')}/{namespace}/{owner.get('name')}" for owner in owners]


def adopter_of(store: Store, obj: Obj) -> Workload | None:
    """The topmost custom resource above the object that counts the pods below it as its own."""
    adopter, labels = None, dig(obj, "metadata", "labels")
    for _ in range(_MAX_OWNER_DEPTH):
        if not (reference := parent_of(obj)):
            break
        pod = store.pods.get(reference.removeprefix("Pod/"))
        if not (parent := pod.manifest if pod else store.find(reference)):
            return adopter or _adopter_from_labels(store, labels, reference)
        owner = find(store, reference)
        if owner and owner.is_custom and owner.adopts:
            adopter = owner
        obj = parent
    return adopter


def _adopter_from_labels(store: Store, labels: Obj, missing: str) -> Workload | None:
    namespace = Ref.of(missing).namespace
    for kind in kinds_in(store):
        cls = kind_of(kind, store)
        for name in cls.names_in(labels, missing) if issubclass(cls, CustomResource) else ():
            owner = find(store, f"{kind}/{namespace}/{name}")
            if owner and owner.adopts:
                parent = find(store, parent_of(owner.manifest))
                return parent if parent and parent.adopts else owner
    return None


def adopt_pods(store: Store) -> set[str]:
    """Annotate each pod with the custom resource that it belongs to. Return those that gained pods from a cluster."""
    if not any(store.all(kind) for kind in kinds_in(store) if kind not in BUILT_IN):
        return set()
    marks: dict[PodClass, dict[str, str]] = {}
    gained = set()
    for pod in [pod for pod in store.pods.values() if pod.cls.controller]:
        if pod.cls not in marks:
            adopter = adopter_of(store, pod.manifest)
            marks[pod.cls] = adopter.marks(pod.cls.labels) if adopter else {}
        if marks[pod.cls] and (marked := _annotated(pod, marks[pod.cls])) is not pod:
            store.put_pod(marked)
            if marked.cls.owner and marked.cls.owner != pod.cls.owner and is_stored(pod.manifest):
                gained.add(marked.cls.owner)
    return gained


def _annotated(pod: Pod, marks: dict[str, str]) -> Pod:
    annotations = pod.annotations
    wanted = {key: value for key, value in annotations.items() if key not in (OWNER, NOT_REPLACED)} | marks
    return pod if wanted == annotations else Pod.of(replaced(pod.manifest, "metadata", "annotations", value=wanted))


def dependents_of(store: Store, reference: str) -> list[Obj]:
    """The objects, other than pods, that the garbage collector would delete after this one."""
    children: dict[str, list[Obj]] = {}
    for obj in store.others():
        for parent in owners_of(obj):
            children.setdefault(parent, []).append(obj)
    found: dict[str, Obj] = {}
    parents = [reference]
    while parents:
        parent = parents.pop()
        parents += [f"Pod/{pod.key}" for pod in store.pods_of(parent) if f"Pod/{pod.key}" in children]
        for child in children.pop(parent, ()):
            found[reference_to(child)] = child
            parents.append(reference_to(child))
    return list(found.values())


def pods_below(store: Store, reference: str) -> Iterator[Pod]:
    """A workload's own pods, and then those of the workloads that it made, such as a CronJob's Jobs."""
    yield from store.pods_of(reference)
    owner = find(store, reference)
    if Ref.of(reference).kind == "CronJob" or (owner and owner.is_custom and not owner.adopts):
        for child in dependents_of(store, reference):
            yield from store.pods_of(reference_to(child))
