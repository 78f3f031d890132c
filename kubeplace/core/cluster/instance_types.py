"""Read instance types from the user's table or AWS's description, or infer them from the cluster's nodes."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kubeplace.core.io import Table, is_file, named_stream, price_of, read_ec2_types, read_text, read_type_table
from kubeplace.core.model import (
    ARCH,
    CPU,
    INSTANCE_TYPE,
    MEMORY,
    ON_DEMAND,
    OS,
    PODS,
    SPOT,
    Amounts,
    InstanceType,
    Labels,
    Node,
    Note,
    Store,
    counted,
    listed,
    with_standard_labels,
)
from kubeplace.errors import InputError

# Labels that describe the hardware, whichever pool the node is in.
_TYPE_LABEL = re.compile(
    rf"{OS}|{ARCH}|{INSTANCE_TYPE}|(karpenter\.[\w.]+|eks\.amazonaws\.com)/(instance|sku)-.*|(.*/)?(gke-)?accelerator"
    r"|cloud\.google\.com/machine-family|nvidia\.com/gpu\.(present|product|count|memory|family)"
)
CAPACITY_TYPE = "karpenter.sh/capacity-type"
SPOT_LABELS = {  # each key's value on a spot node, and on any other
    CAPACITY_TYPE: (SPOT, ON_DEMAND),
    "eks.amazonaws.com/capacityType": ("SPOT", "ON_DEMAND"),
    "cloud.google.com/gke-spot": ("true", None),
    "cloud.google.com/gke-preemptible": ("true", None),
    "kubernetes.azure.com/scalesetpriority": ("spot", None),
}


def read_instance_types(source: Table) -> tuple[list[InstanceType], list[Note]]:
    """Read a table, or the JSON of ``aws ec2 describe-instance-types`` as a file or already parsed."""
    if _is_from_ec2(source):
        return read_ec2_types(source, "the instance types")
    if not is_file(source):
        return read_type_table(source)
    file, text = read_text(source)
    if not text.lstrip().startswith(("{", "[")):
        return read_type_table(named_stream(text, file))
    try:
        return read_ec2_types(json.loads(text), file)
    except json.JSONDecodeError as error:
        raise InputError(f"is not valid JSON: {error.msg}.", file=file, line=error.lineno) from None
    except RecursionError:
        raise InputError("is nested too deeply.", file=file) from None


def instance_types_in(store: Store) -> tuple[list[InstanceType], list[Note]]:
    """The types of the cluster's own nodes, and a note that says so. Each is taken to be offered in every zone."""
    types = types_of(store.nodes.values())
    if not types:
        return [], [Note("No instance types were given, and the cluster has no node to learn one from.")]
    seen = f"the {counted(len(types), 'type')} of the cluster's nodes ({listed(kind.name for kind in types)})"
    return types, [Note(f"No instance types were given, so the choice is limited to {seen}. Others may exist.")]


def types_of(nodes: Iterable[Node]) -> list[InstanceType]:
    members: dict[str, list[Node]] = {}
    for node in nodes:
        if not node.is_virtual and all(node.allocatable.get(resource) for resource in (CPU, MEMORY, PODS)):
            members.setdefault(type_name(node), []).append(node)
    return [_type_of(name, alike) for name, alike in sorted(members.items())]


def enriched(types: Iterable[InstanceType], store: Store) -> list[InstanceType]:
    """Add the labels and devices that the cluster's nodes of each type have, and that the user's file lacks."""
    seen = {kind.name: kind for kind in types_of(store.nodes.values())}
    return [
        replace(
            kind,
            labels={**same.labels, **kind.labels},
            capacity=same.capacity | kind.capacity,
            allocatable=same.allocatable | kind.allocatable,
        )
        if (same := seen.get(kind.name))
        else kind
        for kind in types
    ]


def type_name(node: Node) -> str:
    """The node's instance type. If it has none, a name is made from its size."""
    return node.instance_type or with_standard_labels(node.labels, node.capacity)[INSTANCE_TYPE]


def is_spot(node: Node) -> bool:
    return any(node.labels.get(key) == value for key, (value, _) in SPOT_LABELS.items())


def with_capacity_type(labels: Labels, capacity_type: str) -> dict[str, str]:
    """A pool's labels, adjusted for a spot or an on-demand node."""
    keys = [key for key in SPOT_LABELS if key in labels]
    if capacity_type == SPOT:
        return {**labels, **{key: SPOT_LABELS[key][0] for key in keys or [CAPACITY_TYPE]}}
    changed = {**labels, **{key: SPOT_LABELS[key][1] for key in keys}}
    return {key: value for key, value in changed.items() if value is not None}


def is_type_label(key: str) -> bool:
    """Whether the label comes with the hardware, and not with the pool."""
    return bool(_TYPE_LABEL.fullmatch(key))


def _is_from_ec2(source: Any) -> bool:
    if isinstance(source, Mapping):
        return "InstanceTypes" in source
    return isinstance(source, Sequence) and any(isinstance(row, Mapping) and "VCpuInfo" in row for row in source[:1])


def _type_of(name: str, nodes: list[Node]) -> InstanceType:
    model = min(nodes, key=lambda node: node.labels.get(OS, "linux") != "linux")
    first = with_standard_labels(model.labels, model.capacity)
    labels = {
        key: value
        for key, value in first.items()
        if is_type_label(key) and (key in (OS, ARCH) or all(node.labels.get(key, value) == value for node in nodes))
    }
    spot = [node for node in nodes if is_spot(node)]
    return InstanceType(
        name=name,
        capacity=_smallest_amounts([node.capacity for node in nodes]),
        allocatable=_smallest_amounts([node.allocatable for node in nodes]),
        labels=labels,
        price=_highest_price([node for node in nodes if not is_spot(node)]),
        spot_price=_highest_price(spot),
        capacity_types=(ON_DEMAND, SPOT) if spot else (ON_DEMAND,),
    )


def _smallest_amounts(sizes: list[Amounts]) -> Amounts:
    """The smallest non-zero amount of each resource.

    Nodes of one type differ slightly, and one that has just started reports no devices yet.
    """
    resources = dict.fromkeys(resource for size in sizes for resource, value in size.items() if value)
    return {resource: min(size[resource] for size in sizes if size.get(resource)) for resource in resources}


def _highest_price(nodes: list[Node]) -> float | None:
    return max((price for node in nodes if (price := price_of(node.manifest)) is not None), default=None)
