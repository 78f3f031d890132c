"""A table of pods, as manifests."""

from kubeplace.core.io.limits import MAX_PODS
from kubeplace.core.io.tables.cells import Cells
from kubeplace.core.io.tables.columns import (
    REQUIRED_COLUMNS,
    amounts_in,
    note_memory,
    note_renamed,
    parse_labels,
    parse_tolerations,
    valid_name,
)
from kubeplace.core.io.tables.sheets import Sheet, Table, read_sheet
from kubeplace.core.model import GPU, Note, Obj, reference_to

SPEC_COLUMNS = ("cpu", "memory", "gpu", "priority", "tolerations", "node_selector")  # all that `pod_spec` reads
POD_COLUMNS = ("replicas", "namespace", "labels", "gpu", "priority", "tolerations", "node_selector")

_MAX_NOTES = 100
_HIGHEST_PRIORITY = 1_000_000_000


def read_pods(source: Table) -> tuple[list[Obj], list[Note]]:
    """A Deployment for each row that has `replicas`, a Pod for any other, and their PriorityClasses."""
    sheet = read_sheet(source, "pod", REQUIRED_COLUMNS, (*POD_COLUMNS, "node"))
    cells = Cells(sheet)
    rows: dict[tuple[str, str], int] = {}
    objects: dict[int, Obj] = {}
    room = MAX_PODS
    for row in sheet.rows:
        namespace, name = namespace_and_name(sheet, row)
        if (other := rows.setdefault((namespace, name), row)) != row:
            raise sheet.error(row, "name", f"row {other} is called {name!r} too.")
        objects[row] = _pod_or_deployment(sheet, cells, row, namespace, name)
        room -= objects[row]["spec"].get("replicas", 1)
        if room < 0:
            raise sheet.error(row, "replicas", f"takes the cluster past the limit of {MAX_PODS:,} pods.")
    note_renamed(sheet)
    note_memory(sheet, cells)
    _note_unread(sheet, objects)
    return [*priority_classes(sheet, cells), *objects.values()], sheet.notes


def _pod_or_deployment(sheet: Sheet, cells: Cells, row: int, namespace: str, name: str) -> Obj:
    metadata = {"name": name, "namespace": namespace}
    labels = sheet.get(row, "labels", parse_labels, {})
    spec = pod_spec(sheet, cells, row) | sheet.get(row, "node", lambda text: {"nodeName": valid_name(text)}, {})
    if "replicas" not in sheet.rows[row]:
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata | {"labels": labels}, "spec": spec}
    labels = {"app": name} | labels
    body = {
        "replicas": sheet.get(row, "replicas", cells.count, 1),
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": spec},
    }
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": body}


def _note_unread(sheet: Sheet, objects: dict[int, Obj]) -> None:
    """An unread cell affects only its row's pods, unless they are on a node and so take resources from others."""
    if len(sheet.unread) > _MAX_NOTES or any("node" in sheet.rows[row] for row in sheet.unread):
        sheet.note_unread(list(sheet.unread))
        return
    for row in sheet.unread:
        sheet.note_unread([row], reference_to(objects[row]))


def pod_spec(sheet: Sheet, cells: Cells, row: int) -> Obj:
    requests, priority = amounts_in(sheet, cells, row), sheet.get(row, "priority", cells.integer, 0)
    resources = {"requests": requests} | ({"limits": {GPU: requests[GPU]}} if GPU in requests else {})
    fields = {
        "containers": [{"name": "main", "image": "unknown", "resources": resources}],
        "tolerations": sheet.get(row, "tolerations", parse_tolerations, []),
        "nodeSelector": sheet.get(row, "node_selector", parse_labels, {}),
        "priorityClassName": priority and _class_name(priority),
    }
    return {name: value for name, value in fields.items() if value}


def priority_classes(sheet: Sheet, cells: Cells) -> list[Obj]:
    rows = {sheet.get(row, "priority", cells.integer, 0): row for row in sheet.column("priority")}
    if (highest := max(rows, default=0)) > _HIGHEST_PRIORITY:
        raise sheet.error(rows[highest], "priority", f"Kubernetes keeps those above {_HIGHEST_PRIORITY:,} for itself.")
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return [{**kind, "metadata": {"name": _class_name(value)}, "value": value} for value in sorted(rows) if value]


def _class_name(priority: int) -> str:
    return f"priority-minus-{-priority}" if priority < 0 else f"priority-{priority}"


def namespace_and_name(sheet: Sheet, row: int) -> tuple[str, str]:
    namespace, _, name = sheet.rows[row]["name"].rpartition("/")
    with sheet.at(row, "name"):
        namespace, name = valid_name(namespace or "default"), valid_name(name)
    return sheet.get(row, "namespace", valid_name, namespace).replace(".", "-"), name
