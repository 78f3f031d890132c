"""Read pods' usage from a table, ``kubectl top pods`` or PodMetrics, and trim their requests to it."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from kubeplace.core.io import (
    REQUIRED_COLUMNS,
    Cells,
    Table,
    is_file,
    named_stream,
    note_memory,
    objects,
    read_sheet,
    read_text,
)
from kubeplace.core.model import (
    CPU,
    MEMORY,
    Amounts,
    Note,
    Obj,
    Pod,
    PodSpec,
    Ref,
    Store,
    amount,
    dig,
    is_sidecar,
    key_of,
    quantity,
    replaced,
)
from kubeplace.errors import InputError

Usage: TypeAlias = dict[str, Amounts]  # by ``namespace/name``, or by the name alone

_TOP_HEADER = re.compile(r"^(NAMESPACE +)?(POD +)?NAME +CPU\(cores\) +MEMORY\(bytes\)", re.M)
_TOP_LINE = re.compile(r"(?:([a-z0-9-]+)\s+)?([a-z0-9.-]+)\s+(\d+m)\s+(\d+Mi)")
_TOP_SUM = re.compile(r"^[ \t]*_+(?:[ \t]+_+)+[ \t\r]*\n[ \t]*\d+m(?:[ \t]+\d+Mi)+[ \t\r]*$", re.M)  # of --sum
_MANIFEST = re.compile(r"\A\s*[{\[]|^(apiVersion|kind|items):", re.M)


def read_usage(source: Table) -> tuple[Usage, list[Note]]:
    """Return each pod's peak usage, and notes on readings that look wrong."""
    file, notes = "usage", list[Note]()
    if isinstance(source, str) and "\n" in source:
        source = named_stream(source, file)
    if is_file(source):
        file, text = read_text(source)
        source = named_stream(text, file)
        if _TOP_HEADER.search(text) or _TOP_LINE.fullmatch(text.strip().partition("\n")[0].strip()):
            return _peaks(_top_readings(text, file), file), notes
        is_metrics = bool(_MANIFEST.search(text))
    else:
        first = source[0] if isinstance(source, Sequence) and source else source
        is_metrics = isinstance(first, Mapping) and bool({"items", "containers"} & first.keys())
    return _peaks(_metrics_readings(source, file) if is_metrics else _table_readings(source, notes), file), notes


def _peaks(readings: Iterable[tuple[str, Amounts]], file: str) -> Usage:
    peaks: Usage = {}
    for name, used in readings:
        peaks[name] = {resource: max(value, peaks.get(name, used)[resource]) for resource, value in used.items()}
    if not peaks:
        raise InputError("holds no pod's usage.", file=file)
    return peaks


def _table_readings(source: Table, notes: list[Note]) -> Iterator[tuple[str, Amounts]]:
    sheet = read_sheet(source, "pod", REQUIRED_COLUMNS, ("namespace",))
    cells = Cells(sheet)
    for row, given in sheet.rows.items():
        name = given["name"]
        if "/" not in name and "namespace" in given:
            name = f"{given['namespace']}/{name}"
        yield name, _amounts(sheet.get(row, "cpu", cells.cpu, ""), sheet.get(row, "memory", cells.memory, ""))
    note_memory(sheet, cells)
    notes += sheet.notes


def _top_readings(text: str, file: str) -> Iterator[tuple[str, Amounts]]:
    """Several runs may be appended to one file. With ``--containers``, a pod's lines add up within each run."""
    columns: list[str] = []
    run: dict[str, Amounts] = {}
    for number, line in enumerate(_TOP_SUM.sub("\n", text).splitlines(), 1):
        if _TOP_HEADER.match(line):
            yield from run.items()
            columns, run = line.split(), {}
        elif line.strip() and not line.startswith(("Warning:", "W0", "W1")):
            try:
                name, used = _top_line(line, columns)
            except ValueError:
                raise InputError("is not a line of `kubectl top pods`.", file=file, line=number) from None
            if "POD" in columns:
                run[name] = {resource: value + run.get(name, {}).get(resource, 0) for resource, value in used.items()}
            else:
                yield name, used
    yield from run.items()


def _top_line(line: str, columns: list[str]) -> tuple[str, Amounts]:
    words = line.split()
    columns = columns or ["NAMESPACE", "NAME", "CPU(cores)", "MEMORY(bytes)"][-max(len(words), 3) :]
    cells = dict(zip(columns, words, strict=True))
    name = "/".join(filter(None, (cells.get("NAMESPACE"), cells.get("POD") or cells["NAME"])))
    return name, _amounts(cells["CPU(cores)"], cells["MEMORY(bytes)"])


def _metrics_readings(source: Any, file: str) -> Iterator[tuple[str, Amounts]]:
    for i, (metrics, _) in enumerate(objects(source)):
        try:
            parts = [_amounts(each["usage"][CPU], each["usage"][MEMORY]) for each in metrics["containers"] or ()]
            name = key_of({"metadata": {field: value for field, value in metrics["metadata"].items() if value}})
        except (AttributeError, KeyError, TypeError, ValueError):
            problem = "is no PodMetrics. Give the output of `kubectl get podmetrics -A -o json`."
            raise InputError(problem, file=file, field=f"items[{i}]") from None
        if parts:
            yield name, {resource: sum(part[resource] for part in parts) for resource in (CPU, MEMORY)}


def _amounts(cpu: object, memory: object) -> Amounts:
    used = {CPU: amount(CPU, str(cpu)), MEMORY: amount(MEMORY, str(memory))}
    if min(used.values()) < 0:
        raise InputError("Usage cannot be negative.")
    return used


_STEPS = {CPU: 10, MEMORY: 2**20}  # what a trimmed request is rounded up to


class Trim(NamedTuple):
    """The pods of one workload that have equal requests, and what those can be trimmed to. Amounts are per pod."""

    workload: str
    pods: list[Pod]
    requested: Amounts
    used: Amounts  # by the busiest of the pods
    trimmed: Amounts  # never above `requested`

    def saving(self, resource: str) -> int:
        return (self.requested[resource] - self.trimmed[resource]) * len(self.pods)


class UsageAnalysis(NamedTuple):
    trims: list[Trim]  # includes the pods that request no more than they need
    unknown: list[str]  # names in the usage that match no pod
    unmeasured: int  # running pods whose workload has no usage


def analyse_usage(store: Store, usage: Usage, headroom: float) -> UsageAnalysis:
    """Compare requests with usage. `headroom` is the share that a trimmed request keeps above the usage."""
    groups: dict[tuple[str, int, int], list[Pod]] = {}
    for pod in store.pods.values():
        if pod.active and not pod.belongs_to_node:
            groups.setdefault((pod.workload, pod.demand.get(CPU, 0), pod.demand.get(MEMORY, 0)), []).append(pod)
    peaks, unknown = _by_pod(store, usage)
    trims, unmeasured = [], 0
    for (workload, cpu, memory), pods in groups.items():
        if not (samples := [peaks[pod.key] for pod in pods if pod.key in peaks]):
            unmeasured += sum(pod.node is not None for pod in pods)
            continue
        requested = {CPU: cpu, MEMORY: memory}
        used = {name: max(sample[name] for sample in samples) for name in _STEPS}
        needed = {
            name: max(math.ceil(used[name] * (1 + headroom) / step - 1e-9), 1) * step for name, step in _STEPS.items()
        }
        trimmed = {name: min(needed[name], requested[name]) for name in _STEPS}
        trims.append(Trim(workload, pods, requested, used, trimmed))
    return UsageAnalysis(trims, unknown, unmeasured)


def with_trimmed(store: Store, trims: list[Trim]) -> Store:
    """Return a copy of the store in which the pods request their trimmed amounts."""
    store = store.copy()
    for trim in trims:
        shares = {name: trim.trimmed[name] / asked for name, asked in trim.requested.items() if asked}
        specs: dict[PodSpec, Obj] = {}
        for pod in trim.pods:
            if pod.spec not in specs:
                specs[pod.spec] = _scaled_spec(pod.spec.manifest, shares)
            place = {"nodeName": pod.node} if pod.node else {}
            store.put_pod(Pod.of(pod.manifest | {"spec": specs[pod.spec] | place}))
    return store


def _by_pod(store: Store, usage: Usage) -> tuple[dict[str, Amounts], list[str]]:
    """Return the peak usage by pod key, and the names that match no pod.

    A name may be a pod's or a workload's, with or without its namespace.
    """
    pods_by_name: dict[str, list[Pod]] = {}
    for pod in store.pods.values():
        kind, key = Ref.of(pod.workload)
        for name in {pod.key, pod.name, key, key.rpartition("/")[2], pod.workload, f"{kind.lower()}/{key}"}:
            pods_by_name.setdefault(name, []).append(pod)
    peaks: dict[str, Amounts] = {}
    for name, used in usage.items():
        pods = [store.pods[name]] if name in store.pods else pods_by_name.get(name, [])
        if len(namespaces := sorted({pod.cls.namespace for pod in pods})) > 1:
            problem = f"{name!r} could be in {' or '.join(namespaces[:3])}. Give its namespace too."
            raise InputError(problem, field="usage")
        for pod in pods:
            peaks[pod.key] = {each: max(value, peaks.get(pod.key, used)[each]) for each, value in used.items()}
    unknown = [name for name in usage if name not in pods_by_name]
    if not peaks:
        raise InputError(f"names no pod of this cluster. Its first name is {unknown[0]!r}.", field="usage")
    return peaks, unknown


def _scaled_spec(spec: Obj, shares: dict[str, float]) -> Obj:
    """Init containers that end before the pod runs were not measured, and keep their requests."""
    spec = _scaled(spec, shares) | {"containers": [_scaled(each, shares) for each in spec.get("containers", ())]}
    if init := spec.get("initContainers"):
        spec["initContainers"] = [_scaled(each, shares) if is_sidecar(each) else each for each in init]
    return spec


def _scaled(pod_or_container: Obj, shares: dict[str, float]) -> Obj:
    for name, share in shares.items():
        if text := dig(pod_or_container, "resources", "requests").get(name):
            trimmed = quantity(name, math.ceil(amount(name, text) * share - 1e-6))
            pod_or_container = replaced(pod_or_container, "resources", "requests", name, value=trimmed)
    return pod_or_container
