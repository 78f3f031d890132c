"""Tables of nodes and of instance types."""

import math
import re
from dataclasses import replace

from kubeplace.core.io.limits import MAX_NODES
from kubeplace.core.io.tables.cells import Cells
from kubeplace.core.io.tables.columns import (
    REQUIRED_COLUMNS,
    amounts_in,
    label_value,
    note_memory,
    note_renamed,
    parse_labels,
    parse_taints,
    valid_name,
)
from kubeplace.core.io.tables.sheets import Sheet, Table, read_sheet
from kubeplace.core.model import (
    ARCH,
    CPU,
    GPU,
    HOSTNAME,
    INSTANCE_TYPE,
    MEMORY,
    ON_DEMAND,
    PODS,
    POOL_LABELS,
    SPOT,
    STORAGE,
    ZONE,
    Amounts,
    InstanceType,
    Note,
    Obj,
    amount,
    amounts,
    dig,
    with_standard_labels,
)
from kubeplace.errors import InputError

_STATES = {"reserved_cpu": CPU, "reserved_memory": MEMORY, "pods": PODS, "ephemeral_storage": STORAGE}
PRICE = "kubeplace.dev/price-per-hour"
PriceList = dict[str, dict[str, float]]  # per hour, by the type's name in lower case, and then on demand or spot


def price_of(node: Obj) -> float | None:
    """The node's price per hour, if the user gave one."""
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
        if len(nodes) + count > MAX_NODES:
            raise sheet.error(row, "count", f"would take the cluster past {MAX_NODES:,} nodes.")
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


ARCHITECTURES = {"x86_64": "amd64", "x86-64": "amd64", "x64": "amd64", "aarch64": "arm64"}

_OPTIONAL = (
    *("gpu", "pods", "arch", "zones", "labels", "ephemeral_storage"),
    *("price", "spot_price", "reserved_cpu", "reserved_memory"),
)
_DEFAULT_PODS = 110


def read_type_table(source: Table) -> tuple[list[InstanceType], list[Note]]:
    """The types, and notes on what is suspect."""
    sheet = read_sheet(source, "instance type", REQUIRED_COLUMNS, _OPTIONAL)
    if not sheet.rows:
        raise InputError("has no rows.", file=sheet.file)
    reader = _RowReader(sheet)
    first_rows: dict[str, int] = {}
    for row, name in sheet.column("name").items():
        if first_rows.setdefault(name, row) != row:
            raise sheet.error(row, "name", f"row {first_rows[name]} is called {name!r} too.")
    types = [reader.read(row) for row in sheet.rows]
    note_memory(sheet, reader.cells)
    return types, sheet.notes


def read_price_table(source: Table) -> tuple[PriceList, bool, list[Note]]:
    """The prices in a table of types, whether it also has columns for their sizes, and notes on what is suspect."""
    sheet = read_sheet(source, "instance type", ("name",), (CPU, MEMORY, *_OPTIONAL))
    if not sheet.rows:
        raise InputError("has no rows.", file=sheet.file)
    reader, prices, first_rows = _RowReader(sheet), PriceList(), dict[str, int]()
    for row in sheet.rows:
        name, own = sheet.get(row, "name", label_value, "").lower(), reader.prices(row)
        first = first_rows.setdefault(name, row)
        if prices.setdefault(name, own) != own:
            raise sheet.error(row, "name", f"row {first} gives {name!r} another price. Keep one row for each type.")
    return {name: own for name, own in prices.items() if own}, bool({CPU, MEMORY} & sheet.units.keys()), sheet.notes


class _RowReader:
    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self.cells = Cells(sheet)
        self._reserved = self._with_units(cpu="reserved_cpu", memory="reserved_memory", price="spot_price")
        self._disk = self._with_units(memory="ephemeral_storage")

    def read(self, row: int) -> InstanceType:
        sheet = self._sheet
        capacity = self._capacity(row)
        prices = self.prices(row)
        return InstanceType(
            name=sheet.get(row, "name", label_value, ""),
            capacity=capacity,
            allocatable=self._allocatable(row, capacity),
            labels=with_standard_labels(self._labels(row), capacity),
            zones=sheet.get(row, "zones", _zones, ()),
            price=prices.get(ON_DEMAND),
            spot_price=prices.get(SPOT),
            capacity_types=(ON_DEMAND, SPOT) if SPOT in prices else (ON_DEMAND,),
            stated=frozenset({GPU, *(resource for column, resource in _STATES.items() if column in sheet.rows[row])}),
        )

    def prices(self, row: int) -> dict[str, float]:
        columns = ((ON_DEMAND, "price", self.cells.price), (SPOT, "spot_price", self._reserved.price))
        found = {bought: self._sheet.get(row, column, parse, None) for bought, column, parse in columns}
        return {bought: price for bought, price in found.items() if price is not None}

    def _with_units(self, **columns: str) -> Cells:
        """A cell parser that takes its units from the headings of other columns."""
        units = {kind: self._sheet.units.get(column, "") for kind, column in columns.items()}
        return Cells(replace(self._sheet, units=self._sheet.units | units))

    def _capacity(self, row: int) -> Amounts:
        sheet, cells = self._sheet, self.cells
        capacity = {
            CPU: amount(CPU, sheet.get(row, "cpu", cells.cpu, "0")),
            MEMORY: amount(MEMORY, sheet.get(row, "memory", cells.memory, "0")),
            PODS: sheet.get(row, "pods", cells.count, _DEFAULT_PODS),
        }
        for resource, value in capacity.items():
            if not value:
                raise sheet.error(row, resource, "must be more than 0.")
        if count := sheet.get(row, "gpu", cells.count, 0):
            capacity[GPU] = count
        if size := amount(STORAGE, sheet.get(row, "ephemeral_storage", self._disk.memory, "0")):
            capacity[STORAGE] = size
        return capacity

    def _allocatable(self, row: int, capacity: Amounts) -> Amounts:
        allocatable = dict(capacity)
        for resource, parse in ((CPU, self._reserved.cpu), (MEMORY, self._reserved.memory)):
            column = f"reserved_{resource}"
            allocatable[resource] -= amount(resource, self._sheet.get(row, column, parse, "0"))
            if allocatable[resource] <= 0:
                raise self._sheet.error(row, column, f"leaves no {resource} for pods.")
        return allocatable

    def _labels(self, row: int) -> dict[str, str]:
        sheet = self._sheet
        labels = sheet.get(row, "labels", parse_labels, {})
        for column, key, parse in (("name", INSTANCE_TYPE, label_value), ("arch", ARCH, _architecture)):
            if (value := sheet.get(row, column, parse, "")) and labels.setdefault(key, value) != value:
                raise sheet.error(row, column, f"is {value}, while the labels say {key}={labels[key]}.")
        return labels


def _architecture(text: str) -> str:
    return label_value(ARCHITECTURES.get(text.lower(), text.lower()))


def _zones(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(label_value(zone) for zone in re.split(r"[\s,;|]+", text) if zone))
