"""The node groups of an eksctl ClusterConfig."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from kubeplace.core.cluster import ZoneLabels, copy_node, node_of_type
from kubeplace.core.io import Source, objects, whole
from kubeplace.core.model import (
    EFFECTS,
    ON_DEMAND,
    OS,
    PODS,
    SPOT,
    STORAGE,
    InstanceType,
    Labels,
    Node,
    Note,
    Obj,
    Taint,
    dig,
    is_label_key,
    is_label_value,
)
from kubeplace.errors import InputError

_DEFAULT_TYPE, _DEFAULT_SIZE = "m5.large", 2
_DEFAULT_VOLUME_GIB = 80
_TEMPLATE_TAG = "k8s.io/cluster-autoscaler/node-template/"
_EFFECTS_IN_EKS = dict(zip(("NO_SCHEDULE", "PREFER_NO_SCHEDULE", "NO_EXECUTE"), EFFECTS, strict=True))


@dataclass(frozen=True, eq=False)
class EksctlGroup:
    name: str
    min: int
    max: int
    type_name: str | None  # None if eksctl picks the type through an instanceSelector
    kind: InstanceType | None  # from the user's table
    capacity_type: str
    labels: Labels
    taints: tuple[Taint, ...]
    zones: tuple[str, ...]
    max_pods: int | None
    volume_bytes: int
    notes: tuple[Note, ...]
    untagged: frozenset[str]  # the keys of the labels and taints that the autoscaler sees only on a running node

    @property
    def price(self) -> float | None:
        return self.kind.price_as(self.capacity_type) if self.kind else None

    def launch_template(self, name: str, sample_node: Node | None, seen: list[InstanceType], zones: ZoneLabels) -> Node:
        """Copy the sample node, unless the config names another type. `seen` are the types of the cluster's nodes."""
        is_same_type = sample_node and (self.type_name is None or sample_node.instance_type in (None, self.type_name))
        if sample_node and (is_same_type or not self._kind(seen)):
            node = copy_node(sample_node, name, self.taints)
            return node.with_labels({**node.labels, **self.labels})
        if not (kind := self._kind(seen)):
            what = f"the size of {self.type_name}" if self.type_name else "the type that its instanceSelector picks"
            raise InputError(
                f"The node group {self.name!r} has no node to copy, and {what} is not known."
                " Give kp.NodeGroup.from_eksctl a table of instance types."
            )
        sizes = {STORAGE: self.volume_bytes * 9 // 10}  # the kubelet keeps a tenth of the disk free
        if self.max_pods:
            sizes[PODS] = self.max_pods
        kind = replace(kind, capacity=kind.capacity | sizes, allocatable=kind.allocatable | sizes)
        zone = next(iter(self.zones or kind.zones or zones.known), None)
        price = kind.price_as(self.capacity_type)
        return node_of_type(kind, name, {**zones.of(zone), **self.labels}, self.taints, price)

    def _kind(self, seen: list[InstanceType]) -> InstanceType | None:
        return self.kind or next((kind for kind in seen if kind.name == self.type_name), None)


def read_cluster_config(source: Source, types: list[InstanceType]) -> list[EksctlGroup]:
    found = [(obj, file) for obj, file in objects(source) if obj.get("kind") == "ClusterConfig"]
    if len(found) != 1:
        raise InputError(f"must hold one eksctl ClusterConfig, not {len(found)}.", field="groups")
    ((config, file),) = found
    groups = []
    for field, entry in _entries(config, file):
        try:
            groups.append(_group(config, entry, field.startswith("managed"), {kind.name: kind for kind in types}))
        except InputError as error:
            raise InputError(str(error), file=file, field=field) from None
        except (AttributeError, KeyError, TypeError):
            raise InputError("is not a valid eksctl node group.", file=file, field=field) from None
    if not groups:
        raise InputError("has no nodeGroups or managedNodeGroups.", file=file)
    return groups


def _entries(config: Obj, file: str | None) -> Iterator[tuple[str, Any]]:
    for field in ("nodeGroups", "managedNodeGroups"):
        if not isinstance(entries := config.get(field) or [], list):
            raise InputError("must be a list.", file=file, field=field)
        yield from ((f"{field}[{i}]", entry) for i, entry in enumerate(entries))


def _group(config: Obj, entry: Obj, is_managed: bool, types: dict[str, InstanceType]) -> EksctlGroup:
    entry = {field: value for field, value in entry.items() if value is not None}
    if not isinstance(name := entry.get("name"), str) or not name:
        raise InputError("needs a name.")
    desired = entry.get("desiredCapacity")
    min_size = whole(entry.get("minSize", _DEFAULT_SIZE if desired is None else desired), "minSize")
    max_size = whole(entry.get("maxSize", min_size if desired is None else desired), "maxSize")
    names = _type_names(entry)
    kind = types.get(names[0]) if names else None
    mixed = dig(entry, "instancesDistribution")
    is_spot = entry.get("spot") is True or mixed.get("onDemandPercentageAboveBaseCapacity") == 0
    notes = []
    if len(names) > 1:
        notes.append(Note(f"The node group {name} mixes instance types. The autoscaler uses the first, {names[0]}."))
    labels, taints = _labels(config, entry, is_managed, is_spot), tuple(_taints(entry.get("taints", [])))
    untagged = frozenset[str]()
    if not is_managed and entry.get("propagateASGTags") is not True:
        tags = entry.get("tags", {})
        keys = (*(f"label/{key}" for key in labels if key != OS), *(f"taint/{taint.key}" for taint in taints))
        untagged = frozenset(key.partition("/")[2] for key in keys if _TEMPLATE_TAG + key not in tags)
    return EksctlGroup(
        name=name,
        min=min(min_size, max_size) if "minSize" not in entry else min_size,
        max=max_size,
        type_name=names[0] if names else None,
        kind=kind,
        capacity_type=SPOT if is_spot else ON_DEMAND,
        labels=labels,
        taints=taints,
        zones=_string_list(entry, "availabilityZones") or _string_list(config, "availabilityZones"),
        max_pods=whole(entry.get("maxPodsPerNode", 0), "maxPodsPerNode") or None,
        volume_bytes=whole(entry.get("volumeSize", _DEFAULT_VOLUME_GIB), "volumeSize") * 2**30,
        notes=tuple(notes),
        untagged=untagged,
    )


def _type_names(entry: Obj) -> tuple[str, ...]:
    mixed = dig(entry, "instancesDistribution")
    if names := _string_list(entry, "instanceTypes") or _string_list(mixed, "instanceTypes"):
        return names
    if "instanceSelector" in entry and "instanceType" not in entry:
        return ()
    return (str(entry.get("instanceType", _DEFAULT_TYPE)),)


def _string_list(parent: Obj, field: str) -> tuple[str, ...]:
    texts = parent.get(field) or []
    if not isinstance(texts, list) or not all(isinstance(text, str) and is_label_value(text) for text in texts):
        raise InputError("must be a list of names.", field=field)
    return tuple(texts)


def _labels(config: Obj, entry: Obj, is_managed: bool, is_spot: bool) -> dict[str, str]:
    labels = {"alpha.eksctl.io/nodegroup-name": entry["name"]}
    if cluster := dig(config, "metadata").get("name"):
        labels["alpha.eksctl.io/cluster-name"] = str(cluster)
    if is_managed:
        labels["eks.amazonaws.com/nodegroup"] = entry["name"]
        labels["eks.amazonaws.com/capacityType"] = "SPOT" if is_spot else "ON_DEMAND"
    if entry.get("amiFamily", "").startswith("Windows"):
        labels[OS] = "windows"
    labels |= {key: _as_text(value) for key, value in entry.get("labels", {}).items()}
    for key, value in labels.items():
        if not is_label_key(key) or not is_label_value(value):
            raise InputError(f"{key}={value} cannot be a node's label.")
    return labels


def _taints(given: Any) -> Iterator[Taint]:
    """A list of taints, or in older configs a map from each key to ``value:Effect``."""
    if isinstance(given, dict):
        texts = [f"{key}={rest}" for key, rest in given.items()]
    else:
        effects = (_EFFECTS_IN_EKS.get(each["effect"], each["effect"]) for each in given)
        texts = [
            f"{t['key']}={_as_text(t.get('value', ''))}:{effect}" for t, effect in zip(given, effects, strict=True)
        ]
    for taint in map(Taint.parse, texts):
        if not taint.effect:
            raise InputError(f"The taint {taint} needs an effect, as in {taint}:NoSchedule.")
        yield taint


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
