"""Read the shapes to count from the user's input: a pod or workload of the cluster, manifests, or table rows."""

import os
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

from kubeplace.core import workloads
from kubeplace.core.admission import PodAdmission, Refused, admit_claim, admit_pod
from kubeplace.core.cluster import check_workload, find_pod, find_target, workload_of
from kubeplace.core.io import MAX_PODS, Document, declared_in, read, read_pods
from kubeplace.core.model import Note, Obj, Pod, Ref, Store, is_stored, key_of, replaced, storage
from kubeplace.core.workloads import Operated, PodSet, Workload
from kubeplace.errors import InputError

_FILES = (".yaml", ".yml", ".json", ".gz")


class Shape(NamedTuple):
    """One pod, or with `is_whole` a workload with all its pods."""

    name: str
    pod: Pod  # unbound; the first of a whole workload's
    objects: tuple[Obj, ...] = ()  # what it needs that the cluster lacks, such as its claims
    workload: Obj | None = None
    is_whole: bool = False
    notes: tuple[Note, ...] = ()  # on what its manifest asks for that the pods do not show


def shapes_of(store: Store, given: Any, notes: list[Note], whole: bool = False) -> list[Shape]:
    shapes: dict[str, Shape] = {}
    for shape in _ShapeReader(store, notes, whole).shapes(given):
        numbered = (f"{shape.name} ({i})" for i in count(2))
        name = shape.name
        while name in shapes:
            name = next(numbered)
        shapes[name] = shape._replace(name=name)
    if not shapes and (unknown := next((note for note in notes if note.is_unchecked), None)):
        raise InputError(f"There is no pod to count. {unknown}")
    if not shapes:
        raise InputError("Give a pod to count: a name like 'ml/train', a manifest, or {'cpu': 4, 'memory': '16Gi'}.")
    return list(shapes.values())


def pods_of_set(
    store: Store, owner: Workload, pod_set: PodSet, number: int, source_workload: str | None = None
) -> list[Pod]:
    """Return the first pods of a set, after admission. The pods of `source_workload` show what webhooks add."""
    original, revision = workloads.find(store, source_workload), owner.revision(store, pod_set)
    mutations = PodAdmission(store).mutations(original or owner, pod_set, original)
    shared = mutations.admitted(owner.pod_template(pod_set, revision), store)
    return [Pod.of(owner.pod(shared, owner.replica(pod_set, i, revision))).unbound() for i in range(number)]


class _ShapeReader:
    def __init__(self, store: Store, notes: list[Note], whole: bool) -> None:
        self._store, self._notes, self._whole = store, notes, whole

    def shapes(self, given: Any) -> Iterator[Shape]:
        if isinstance(given, list | tuple):
            others = self._supporting_objects([each for each in given if _is_manifest(each)])
            for each in given:
                yield from self._from_manifests(each, others) if _is_manifest(each) else self.shapes(each)
        elif isinstance(given, os.PathLike) or (isinstance(given, str) and given.endswith(_FILES)):
            yield from self._from_manifests(given, self._supporting_objects(given))
        elif isinstance(given, str):
            yield from self._from_name(given)
        elif _is_manifest(given):
            yield from self.shapes([given])
        elif isinstance(given, Mapping) or hasattr(given, "columns"):
            objects, remarks = read_pods([_as_row(given)] if isinstance(given, Mapping) else given)
            self._notes += remarks
            for shape in self.shapes(objects):
                yield shape._replace(name=shape.name.removeprefix("default/"))
        else:
            raise InputError(f"Cannot count a {type(given).__name__}. Give a pod's name, a manifest or a list of them.")

    def _from_name(self, name: str) -> Iterator[Shape]:
        store = self._store
        reference, pod_set = find_target(store, name)
        if self._whole and Ref.of(reference).kind == "Pod":
            reference = find_pod(store, name).workload
        owner = workloads.find(store, reference)
        if self._whole and Ref.of(reference).kind != "Pod":
            if pod_set:
                raise InputError(f"{name} is one pod set, and whole counts whole workloads. Leave out :{pod_set}.")
            yield from self._from_workload(store, name, workloads.of(workload_of(store, reference), store), ())
        elif owner and (isinstance(owner, Operated) or not any(pod.waiting for pod in store.pods_of(reference))):
            yield from self._from_workload(store, name.partition(":")[0], owner, (), pod_set)
        else:
            pod = find_pod(store, name)
            yield Shape(name, pod.unbound(), (), store.find(pod.cls.owner))

    def _supporting_objects(self, source: Any) -> tuple[Obj, ...]:
        objects = (document.obj for document in read(source, self._notes, kinds=declared_in(self._store)))
        needed = (obj for obj in objects if obj["kind"] != "Node" and not workloads.makes_or_is_pod(obj))
        return tuple(admit_claim(obj, self._store) if obj["kind"] == storage.CLAIM else obj for obj in needed)

    def _from_manifests(self, source: Any, others: tuple[Obj, ...]) -> Iterator[Shape]:
        store = self._store
        if others:
            store = store.copy()
            for obj in others:
                store.put(obj)
        for document in read(source, [], kinds=declared_in(store)):
            obj = document.obj
            if obj["kind"] == "Pod":
                pod = replaced(obj, "spec", "nodeName", value=None)
                if not is_stored(pod):
                    pod = admit_pod(PodAdmission(store).with_injected(pod), store)
                yield Shape(key_of(obj), Pod.of(pod).unbound(), others)
            elif workloads.is_workload(obj):
                check_workload(store, Document(replaced(obj, "metadata", "uid", value=None), document.origin))
                owner = workloads.of(obj, store)
                for pod_set in owner.pod_sets:
                    try:
                        admit_pod(owner.pod_template(pod_set), store)
                    except Refused as refusal:
                        raise document.error((), f"its pods would be refused: {refusal}") from None
                yield from self._from_workload(store, key_of(obj), owner, others)

    def _from_workload(
        self, store: Store, name: str, owner: Workload, others: tuple[Obj, ...], only: str | None = None
    ) -> Iterator[Shape]:
        """A workload is counted as it starts, even if it is suspended or has finished."""
        source_workload = owner.reference
        owner = workloads.of(replaced(owner.manifest, "status", value=None), store)
        notes = tuple(owner.notes())
        pod_sets = [pod_set for pod_set in owner.pod_sets if only in (None, pod_set.name)]
        if self._whole:
            pod_sets = _first_of_whole(owner)
        elif not pod_sets:
            raise InputError(notes[0] if notes else f"{owner.reference} makes no pods.")
        for pod_set in pod_sets:
            label = f"{name}:{pod_set.name}" if len(owner.pod_sets) > 1 and not self._whole else name
            (pod,) = pods_of_set(store, owner, pod_set, 1, source_workload)
            yield Shape(label, pod, others, owner.manifest, self._whole, notes)


def _first_of_whole(owner: Workload) -> list[PodSet]:
    size = sum(pod_set.size for pod_set in owner.pod_sets)
    if isinstance(owner, workloads.DaemonSet):
        raise InputError(f"{owner.reference} has a pod for each node, so it cannot be counted whole.")
    if not 0 < size <= MAX_PODS:
        raise InputError(f"{owner.reference} makes {size:,} pods, so it cannot be counted whole.")
    return [pod_set for pod_set in owner.pod_sets if pod_set.size][:1]


def _is_manifest(given: object) -> bool:
    return isinstance(given, Mapping) and "kind" in given


def _as_row(given: Mapping[str, Any]) -> dict[str, Any]:
    name = "-".join(f"{given[amount]}-{amount}" for amount in ("gpu", "cpu") if given.get(amount)) or "pod"
    return {"name": name.lower(), "cpu": 0, "memory": 0, **given}
