"""A table of nodes, as manifests."""

import math

from kubeplace.errors import InputError
from kubeplace.io.limits import MOST_NODES
from kubeplace.io.tables.cells import Cells
from kubeplace.io.tables.columns import (
    REQUIRED_COLUMNS,
    amounts_in,
    label_value,
    note_memory,
    note_renamed,
    parse_labels,
    parse_taints,
    valid_name,
)
from kubeplace.io.tables.sheets import Sheet, Table, read_sheet
from kubeplace.model.nodes import POOL_LABELS, with_standard_labels
from kubeplace.model.notes import Note
from kubeplace.model.objects import HOSTNAME, ZONE, Obj, dig
from kubeplace.model.quantities import PODS, amounts

PRICE = "kubeplace.dev/price-per-hour"


def price_of(node: Obj) -> float | None:
    """What an hour of the node costs, if the user has said."""
    text = dig(node, "metadata", "annotations").get(PRICE)
    try:
        if text is None or 0 <= float(text) < math.inf:
            return None if text is None else float(text)
    except ValueError:
        pass
    raise InputError(f"{text!r} on the node {node['metadata']['name']} is not a price.", field=PRICE)


def read_nodes(source: Table) -> tuple[list[Obj], list[Note]]:
    """The manifests, and notes on what is suspect."""
    optional = ("count", "gpu", "pods", "pool", "zone", "labels", "taints", "price")
    sheet = read_sheet(source, "node", REQUIRED_COLUMNS, optional)
    cells = Cells(sheet)
    rows: dict[str, int] = {}
    nodes: list[Obj] = []
    for row in sheet.rows:
        stem, count = sheet.get(row, "name", valid_name, ""), sheet.get(row, "count", cells.count, 1)
        if len(nodes) + count > MOST_NODES:
            raise sheet.error(row, "count", f"would take the cluster past {MOST_NODES:,} nodes.")
        labels, shared = _node_labels(sheet, row, stem), _node_body(sheet, cells, row)
        labels = with_standard_labels(labels, amounts(shared["status"]["capacity"]))
        price = sheet.get(row, "price", lambda text: {"annotations": {PRICE: repr(cells.price(text))}}, {})
        names = [stem] if count == 1 else [valid_name(f"{stem}-{i + 1}") for i in range(count)]
        for name in names:
            if rows.setdefault(name, row) != row:
                raise sheet.error(row, "name", f"row {rows[name]} has a node {name!r} too.")
            nodes.append(shared | {"metadata": {"name": name, "labels": {HOSTNAME: name} | labels, **price}})
    if not sheet.rows:
        raise InputError("has no rows.", file=sheet.file)
    note_renamed(sheet)
    note_memory(sheet, cells)
    return nodes, sheet.notes


def _node_labels(sheet: Sheet, row: int, name: str) -> dict[str, str]:
    labels = sheet.get(row, "labels", parse_labels, {})
    for column, key in (("pool", "pool"), ("zone", ZONE)):
        if (value := sheet.get(row, column, label_value, "")) and labels.setdefault(key, value) != value:
            raise sheet.error(row, column, f"is {value}, while the labels say {key}={labels[key]}.")
    is_pool = "count" in sheet.rows[row] and not labels.keys() & POOL_LABELS
    return labels | {"pool": name} if is_pool else labels


def _node_body(sheet: Sheet, cells: Cells, row: int) -> Obj:
    room = amounts_in(sheet, cells, row) | {PODS: str(sheet.get(row, "pods", cells.count, 110))}
    spec = {"taints": sheet.get(row, "taints", parse_taints, [])}
    return {"apiVersion": "v1", "kind": "Node", "spec": spec, "status": {"allocatable": room, "capacity": room}}
