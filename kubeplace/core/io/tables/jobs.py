"""A table of jobs to replay."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kubeplace.core.io.objects.document import Document
from kubeplace.core.io.objects.validate import read
from kubeplace.core.io.tables.cells import Cells, flag
from kubeplace.core.io.tables.columns import note_memory, parse_labels
from kubeplace.core.io.tables.finished_pods import finished_pods, sniffed
from kubeplace.core.io.tables.pods import POD_COLUMNS, SPEC_COLUMNS, namespace_and_name, pod_spec, priority_classes
from kubeplace.core.io.tables.sheets import Sheet, Table, read_sheet
from kubeplace.core.model import Note, Obj
from kubeplace.core.schema import checks
from kubeplace.errors import InputError

_AMOUNTS = ("cpu", "memory")
_OPTIONAL = (*_AMOUNTS, *POD_COLUMNS, "gang", "manifest", "scheduler_name")


class JobRow(NamedTuple):
    name: str  # as in the table, where it may repeat
    namespace: str
    stem: str  # a valid name for its pods, which no other row of the namespace has
    labels: dict[str, str]
    spec: Obj  # before admission; shared by identical rows. With a manifest, only what is added to its pods
    replicas: int  # 0 to keep the manifest's own count
    gang: bool
    submit: float
    duration: float
    queue: str | None = None
    manifest: tuple[Document, ...] = ()  # shared by the rows that name the same one
    place: str = ""  # of a row with a manifest, for errors


class JobTable(NamedTuple):
    rows: list[JobRow]
    classes: list[Obj]  # the PriorityClasses that the specs name
    notes: list[Note]


def read_jobs(
    source: Table,
    *,
    has_queues: bool = False,
    kinds: Sequence[Obj] = (),
    exists: Callable[[str], bool] = lambda reference: False,
) -> JobTable:
    """Read a table of jobs, or a list of finished pods. `exists` says whether the cluster has an object.

    Unless the cluster `has_queues`, a `queue` column is unrelated to Kueue and is not read.
    """
    source, has_pods = sniffed(source)
    if has_pods:
        return _from_pods(source, exists)
    source, given = _without_dicts(source)
    optional = (*_OPTIONAL, "queue") if has_queues else _OPTIONAL
    sheet = read_sheet(source, "job", ("name", "submit", "duration"), optional)
    _check_amounts(sheet)
    cells = Cells(sheet)
    folder = Path(source).parent if isinstance(source, str | os.PathLike) else Path()
    manifests = _Manifests(sheet, given, folder, kinds)
    specs: dict[object, Obj] = {}
    stems = _Stems()
    jobs = []
    for row, submit in cells.submissions().items():
        filled = sheet.rows[row]
        namespace, name = namespace_and_name(sheet, row)
        manifest = () if "cpu" in filled else manifests.of(row)
        if manifest and "namespace" not in filled and "/" not in filled["name"]:
            namespace = _namespace_of(manifest)
        if (shape := tuple(map(filled.get, (*SPEC_COLUMNS, "scheduler_name")))) not in specs:
            specs[shape] = _spec(sheet, cells, row)
        replicas = sheet.get(row, "replicas", cells.count, 0 if manifest else 1)
        if not replicas and "replicas" in filled:
            raise sheet.error(row, "replicas", "a job needs at least one.")
        job = JobRow(
            name=filled["name"],
            namespace=namespace,
            stem=stems.next_for(namespace, name),
            labels=sheet.get(row, "labels", parse_labels, {}),
            spec=specs[shape],
            replicas=replicas,
            gang=sheet.get(row, "gang", flag, False),
            submit=submit,
            duration=sheet.get(row, "duration", cells.duration, 0.0),
            queue=sheet.get(row, "queue", _queue_name, None),
            manifest=manifest,
            place=f"{sheet.file}, row {row}" if manifest else "",
        )
        jobs.append(job)
    note_memory(sheet, cells)
    return JobTable(jobs, priority_classes(sheet, cells), sheet.notes)


def _from_pods(source: Any, exists: Callable[[str], bool]) -> JobTable:
    notes, stems, rows = list[Note](), _Stems(), []
    pods = finished_pods(source, notes, exists)
    manifests = {id(pod.document): (pod.document,) for pod in pods}
    no_additions: Obj = {}
    for key, created, duration, document in pods:
        namespace, _, name = key.partition("/")
        stem, submit = stems.next_for(namespace, name), created - pods[0].created
        row = JobRow(key, namespace, stem, {}, no_additions, 1, False, submit, duration)
        rows.append(row._replace(manifest=manifests[id(document)], place=key))
    return JobTable(rows, [], notes)


class _Stems:
    """Makes job names unique within a namespace: a repeated name gets a suffix such as ``-run2``."""

    def __init__(self) -> None:
        self._uses: dict[tuple[str, str], int] = {}

    def next_for(self, namespace: str, name: str) -> str:
        stem = name
        while (namespace, stem) in self._uses:
            self._uses[namespace, name] += 1
            stem = f"{name}-run{self._uses[namespace, name]}"
        self._uses[namespace, stem] = 1
        return stem


class _Manifests:
    """Reads each manifest once. A path is first looked up relative to the table's folder."""

    def __init__(self, sheet: Sheet, given: dict[str, Any], folder: Path, kinds: Sequence[Obj]) -> None:
        self._sheet, self._given, self._folder, self._kinds = sheet, given, folder, kinds
        self._read: dict[str, tuple[Document, ...]] = {}

    def of(self, row: int) -> tuple[Document, ...]:
        cell = self._sheet.rows[row]["manifest"]
        if cell not in self._read:
            beside = self._folder / cell
            source = self._given.get(cell, beside if os.path.exists(beside) else cell)
            try:
                self._read[cell] = tuple(read(source, self._sheet.notes, kinds=self._kinds))
            except InputError as error:
                if error.file and error.line:  # its own file and line say more than the table's
                    raise
                raise self._sheet.error(row, "manifest", str(error)) from None
            if not self._read[cell]:
                raise self._sheet.error(row, "manifest", "holds no workload of a kind that kubeplace models.")
        return self._read[cell]


def _without_dicts(source: Table) -> tuple[Table, dict[str, Any]]:
    """Replace each manifest that is given as an object with a key, since a sheet's cells must be text."""
    if isinstance(source, str | os.PathLike) or hasattr(source, "readline"):
        return source, {}
    import pandas as pd

    try:
        frame = source if isinstance(source, pd.DataFrame) else pd.DataFrame(source)
    except (ValueError, TypeError):
        return source, {}  # for read_sheet to say what is wrong
    given: dict[str, Any] = {}

    def to_key(cell: Any) -> Any:
        if not isinstance(cell, Mapping | list):
            return cell
        given[key := f"<object {id(cell)}>"] = cell
        return key

    for position, heading in enumerate(frame.columns):
        if str(heading).strip().lower() == "manifest":
            frame = frame.copy()
            frame.isetitem(position, frame.iloc[:, position].astype(object).map(to_key).to_numpy())
    return frame, given


def _check_amounts(sheet: Sheet) -> None:
    """A row has cpu and memory, or a manifest in their place."""
    for name in _AMOUNTS:
        if name not in sheet.units and "manifest" not in sheet.units:
            unread = "".join(f" ({note})" for note in sheet.notes[:1])  # it may name the column that was meant
            raise InputError(f"needs a column {name!r}, or else 'manifest'.{unread}", file=sheet.file, field=name)
    both = []
    for row, filled in sheet.rows.items():
        missing = [name for name in _AMOUNTS if name not in filled]
        if "manifest" not in filled and missing:
            raise sheet.error(row, missing[0], "is empty, and every row needs it.")
        if "manifest" in filled and not missing:
            both.append(row)
        elif "manifest" in filled:
            for name in (*_AMOUNTS, "gpu"):
                if name in filled and (name, filled[name]) != ("gpu", "0"):
                    raise sheet.error(row, name, "cannot be given beside a manifest, which has its own requests.")
    if both:
        sheet.note(both, "manifest", "is not read, as the row has cpu and memory. Leave those empty to run it.")


def _spec(sheet: Sheet, cells: Cells, row: int) -> Obj:
    filled = sheet.rows[row]
    spec = pod_spec(sheet, cells, row) | {"restartPolicy": "Never"}
    if "cpu" not in filled:
        spec = {field: value for field, value in spec.items() if field not in ("containers", "restartPolicy")}
    return spec | {"schedulerName": filled["scheduler_name"]} if "scheduler_name" in filled else spec


def _namespace_of(manifest: tuple[Document, ...]) -> str:
    named = (document.obj["metadata"].get("namespace", "default") for document in manifest)
    return next((namespace for namespace in named if namespace != "default"), "default")


def _queue_name(text: str) -> str:
    if problem := checks.label_value(text):
        raise InputError(problem)
    return text
