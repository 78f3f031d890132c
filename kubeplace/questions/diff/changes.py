"""List what changed between two stores. Whatever was only replaced by its like is not a change of its own."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from kubeplace.core import workloads
from kubeplace.core.cluster import objects_on
from kubeplace.core.model import SCORED, Node, NoteKind, Obj, Pod, Ref, Store, counted, dig, readable, reference_to
from kubeplace.core.workloads import owners_of, parent_of
from kubeplace.questions.diff.fields import Field, comparable, fields_between

ADDED, REMOVED, CHANGED, REPLACED = "added", "removed", "changed", "replaced"
SETTINGS = "Cluster"  # the reference of the version and the feature gates
READ_BY_ADMISSION = ("LimitRange", "Namespace", "PriorityClass", "RuntimeClass")
_RECORDS = ("NodeClaim", "VolumeAttachment", "Workload")  # controllers write these about other objects
_OWN_LABELS = ("hostname", "nodeid", "instance-id", "/node")  # how the keys end whose value is unique to a node


@dataclass(frozen=True, eq=False)
class Change:
    """The least that can be reverted: an object that came, went or was replaced, or one field of an object."""

    object: str
    kind_of_change: str
    old: Obj | None = None
    new: Obj | None = None
    fields: tuple[Field, ...] = ()
    is_of_pods: bool = False  # whether it shows only in the object's pods, which are then reverted together

    @property
    def kind(self) -> str:
        return Ref.of(self.object).kind

    @cached_property
    def pool(self) -> str | None:
        return Node.of(self.old or self.new or {}).pool if self.kind == "Node" else None

    @cached_property
    def group(self) -> tuple[str, ...]:
        """Changes with the same group were probably made together, such as one taint on all nodes of a pool."""
        if self.kind != "Node":
            return (self.object,)
        return self.kind_of_change, self.pool or "", *map(str, self.fields)

    @property
    def outline(self) -> str | None:
        """A few words on an object that came or went."""
        return _outline(self.old or self.new or {}) if self.kind_of_change in (ADDED, REMOVED) else None

    def __str__(self) -> str:
        if self.kind_of_change == REPLACED and self.new:
            return f"replaced by {self.new['metadata']['name']}"
        return "; ".join(map(str, self.fields)) or self.kind_of_change


class Changes:
    """`all` the changes from one store to another."""

    def __init__(self, before: Store, after: Store) -> None:
        self._stores = before, after
        self.earlier_name: dict[str, str] = {}  # for a Job or a bare pod that took the place of its like
        unlisted = [{note.missing for note in each.notes if note.kind is NoteKind.NOT_LOADED} for each in self._stores]
        self.not_compared = sorted(kind for kind in unlisted[0] ^ unlisted[1] if before.all(kind) or after.all(kind))
        self._pods = _pods_by_workload(before), _pods_by_workload(after)
        self._objects = self._objects_of(before, after), self._objects_of(after, before)
        found = [*self._of_settings(), *self._of_objects()]
        self.all = self._paired([*found, *self._of_pods(found)])

    def _objects_of(self, store: Store, other: Store) -> dict[str, Obj]:
        with_nodes = set(map(reference_to, objects_on(store, store.nodes.keys() - other.nodes.keys())))
        found = {f"Node/{name}": node.manifest for name, node in store.nodes.items()}
        for kind in (kind for kind in store.kinds() if kind not in (*_RECORDS, *self.not_compared)):
            for key, obj in store.all(kind).items():
                if (reference := f"{kind}/{key}") not in with_nodes and not _follows_from_another(store, obj):
                    found[reference] = obj
        return found

    def _of_settings(self) -> Iterator[Change]:
        old, new = (store.version for store in self._stores)
        gates = (dict.fromkeys(version.gates, True) for version in (old, new))
        if old.minor != new.minor:
            yield Change(SETTINGS, CHANGED, fields=(Field("Kubernetes version", str(old), str(new)),))
        elif fields := fields_between(*({"feature gates": dict(sorted(each.items()))} for each in gates)):
            yield Change(SETTINGS, CHANGED, fields=tuple(fields))

    def _of_objects(self) -> Iterator[Change]:
        before, after = self._objects
        for reference in before | after:
            old, new = before.get(reference), after.get(reference)
            if old and new:
                for field in () if old == new else fields_between(comparable(old), comparable(new)):
                    yield Change(reference, CHANGED, old, new, (field,))
            elif reference not in self._pods[1 if old else 0]:  # or only its manifest is missing
                yield Change(reference, REMOVED if old else ADDED, old, new)

    def _of_pods(self, found: list[Change]) -> Iterator[Change]:
        """Bare pods, workloads known only from their pods, and pods that changed although their workload did not."""
        explained = {change.object for change in found}
        limited = {Ref.of(change.object).namespace for change in found if change.kind == "LimitRange"}
        for name in (name for name in self._pods[0] | self._pods[1] if name not in explained):
            old, new = (pods.get(name, []) for pods in self._pods)
            has_manifests = all(name in objects for objects in self._objects)
            if not has_manifests and not (old and new):
                if not self._came_or_went_with_node(old or new):
                    yield Change(name, REMOVED if old else ADDED, _sample(old), _sample(new), is_of_pods=True)
            elif old and new and not (has_manifests and Ref.of(name).namespace in limited):
                kind = workloads.kind_of(name, self._stores[1])
                is_counted = kind.is_custom or not (has_manifests or old[0].belongs_to_node)
                if fields := fields_between(*(_summary(pods, is_counted, not has_manifests) for pods in (old, new))):
                    yield Change(name, CHANGED, fields=tuple(fields), is_of_pods=True)

    def _came_or_went_with_node(self, pods: list[Pod]) -> bool:
        return pods[0].is_static and not all(pods[0].node in store.nodes for store in self._stores)

    def _paired(self, changes: list[Change]) -> list[Change]:
        """Match what went with its like that came. A pair of nodes stays a change, since a pod may name its node."""
        gone: dict[str, list[Change]] = {}
        for change in changes:
            if change.kind_of_change == REMOVED and change.old and (likeness := _likeness(change.old)):
                gone.setdefault(likeness, []).append(change)
        kept = dict.fromkeys(changes)
        for new in (change for change in changes if gone and change.kind_of_change == ADDED):
            if new.new and (like := gone.get(_likeness(new.new))):
                old = like.pop(0)
                del kept[old], kept[new]
                self.earlier_name[new.object] = old.object
                if new.kind == "Node":
                    kept[Change(old.object, REPLACED, old.old, new.new)] = None
        return list(kept)

    def rows(self) -> Iterator[tuple[str, str, str | None, str | None, str | None]]:
        for change in sorted(self.all, key=lambda change: change.object):
            for field in change.fields:
                yield change.object, CHANGED, field.name, *field.texts
            if change.kind_of_change in (ADDED, REMOVED):
                before, after = (change.outline if obj else None for obj in (change.old, change.new))
                yield change.object, change.kind_of_change, None, before, after
        for pool, count in Counter(each.pool for each in self.all if each.kind_of_change == REPLACED).items():
            yield f"Pool/{pool or '(none)'}", REPLACED, "nodes", counted(count, "node"), f"{count:,} of the same kind"


def _follows_from_another(store: Store, obj: Obj) -> bool:
    """Whether it is finished, or a controller makes it for a pod or a workload. A CronJob's Job counts by itself."""
    if not workloads.is_workload(obj):
        return any(owner.startswith("Pod/") for owner in owners_of(obj))
    parent = Ref.of(parent_of(obj)).kind
    is_made = parent not in ("", "CronJob") and not store.pods_of(reference_to(obj))
    return is_made or workloads.of(obj, store).is_finished


def _pods_by_workload(store: Store) -> dict[str, list[Pod]]:
    groups: dict[str, list[Pod]] = {}
    for pod in store.pods.values():
        if pod.active:
            groups.setdefault(f"Pod/{pod.key}" if pod.cls.owner_kind == "Node" else pod.workload, []).append(pod)
    return groups


def _sample(pods: list[Pod]) -> Obj | None:
    return pods[0].manifest if pods else None


def _summary(pods: list[Pod], is_counted: bool, with_spec: bool) -> Obj:
    """What a workload's pods show of it: their number, their largest requests, and the rules of the newest."""
    most: dict[str, int] = {}
    for demand in {id(pod.demand): pod.demand for pod in pods}.values():
        most |= {name: max(amount, most.get(name, 0)) for name, amount in demand.items()}
    requests = {name: readable(name, amount) for name, amount in most.items() if name not in SCORED.values()}
    summary: Obj = {"pods": len(pods) if is_counted else None, "pods' requests": requests}
    if with_spec:
        newest = max(pods, key=lambda pod: (pod.created, pod.waiting))
        rules = ["nodeSelector", "tolerations", "priority", "schedulerName", "schedulingGates"]
        rules += [] if newest.belongs_to_node else ["affinity"]
        summary["spec"] = {rule: newest.spec.manifest.get(rule) for rule in rules}
        summary["spec"]["topologySpreadConstraints"] = [
            {key: value for key, value in rule.items() if key != "labelSelector"}  # which may hold a revision's hash
            for rule in newest.spec.manifest.get("topologySpreadConstraints", ())
        ] or None
        if not newest.cls.owner:
            summary["labels"] = dict(newest.cls.labels)
    return summary


def _likeness(obj: Obj) -> str:
    """The same text for objects that differ only in their generated names. Empty if its name is its identity."""
    kind, metadata, parts = obj["kind"], obj["metadata"], comparable(obj)
    if kind == "Node":
        labels = {key: value for key, value in parts["metadata"].get("labels", {}).items() if value != metadata["name"]}
        parts["metadata"] = {key: value for key, value in labels.items() if not key.lower().endswith(_OWN_LABELS)}
    elif kind == "Pod":
        parts["spec"].pop("nodeName", None)
        parts["stem"] = metadata["name"].rpartition("-")[0] or metadata["name"]
    elif not (kind in ("ResourceSlice", "CSIStorageCapacity") or (kind == "Job" and parent_of(obj))):
        return ""
    owner = parent_of(obj) if kind in ("Job", "Pod") else None
    return json.dumps([kind, metadata.get("namespace"), owner, parts], sort_keys=True)


def _outline(obj: Obj) -> str | None:
    if obj["kind"] == "Node":
        node = Node.of(obj)
        size = [f"{readable(name, node.allocatable.get(name, 0))} {name}" for name in ("cpu", "memory")]
        return ", ".join(filter(None, [node.pool and f"pool {node.pool}", node.instance_type, node.zone, *size]))
    spec = obj["spec"] if obj["kind"] == "Pod" else dig(obj, "spec", "template", "spec")
    if "containers" not in spec:
        return None
    demand = Pod.of({"metadata": {"name": "", "namespace": ""}, "spec": spec}).demand
    asked = (name for name, amount in demand.items() if amount and name not in ("pods", *SCORED.values()))
    requests = ", ".join(f"{readable(name, demand[name])} {name}" for name in asked) or "no requests"
    count = dig(obj, "spec").get("replicas")
    return requests if obj["kind"] == "Pod" else f"{'pods' if count is None else counted(count, 'pod')} with {requests}"
