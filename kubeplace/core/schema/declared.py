"""The schema of the WorkloadKind manifest, and the schema that one implies for the custom resource it describes."""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from kubeplace.core.model import Obj, Path
from kubeplace.core.schema import checks, parts, pod
from kubeplace.core.schema.fields import Reader, count, flag, list_of, map_of, quoted, ruled, string, struct, text
from kubeplace.core.schema.findings import Finding, Findings
from kubeplace.core.schema.parts import Kind

WORKLOAD_KIND = "WorkloadKind"
WILDCARDS = "[*]", "*"  # each entry of a list, and each value of a map
NAME, POD_SET = "$(name)", "$(podSet)"  # placeholders in a label's value
_PATH = re.compile(r"\.spec(\.[A-Za-z][\w-]*|\.\*|\[\*\]){0,12}", re.ASCII)
_TEMPLATE_FIELDS = ("metadata", "spec")

Steps: TypeAlias = tuple[str, ...]


def steps_of(path: str) -> Steps:
    """Split a path into its field names and wildcards.

    >>> steps_of(".spec.tasks[*].template"), steps_of(".spec.roles.*.size")
    (('spec', 'tasks', '[*]', 'template'), ('spec', 'roles', '*', 'size'))
    """
    return tuple(re.findall(r"\[\*]|[^.\[]+", path))


def is_path(value: object) -> bool:
    return isinstance(value, str) and value.startswith(".")


def declared_schema(manifest: Obj) -> Kind:
    """Build the schema of the kind that a WorkloadKind describes. It keeps only the fields named there."""
    spec = manifest["spec"]
    status = {"status": struct("", None, conditions=pod.conditions)} if spec.get("finishedWhen") else {}
    metadata = parts.metadata_with(parts.name)
    reader = struct("", None, apiVersion=text, kind=text, metadata=metadata, spec=_spec_reader(spec), **status)
    first, *others = (f"{spec['group']}/{version}" for version in spec.get("versions") or ["v1"])
    return Kind(first, True, reader, tuple(others), manifest["metadata"]["name"].partition(".")[0])


class _PathsOverlap(Exception):
    """Two paths give one field different types."""


_presence = Reader(lambda value, *_: value if isinstance(value, bool) else {} if isinstance(value, dict) else "set")


def _spec_reader(spec: Obj) -> Reader:
    named: list[tuple[Any, Reader]] = [
        (spec.get("suspend"), flag),
        *((path, _presence) for path in spec.get("notModelled", ())),
    ]
    for pod_set in spec["podSets"]:
        named += (pod_set["template"], pod.custom_template), (pod_set.get("replicas"), count)
        named.append((pod_set.get("name"), text))
    return _reader_for([(steps_of(path)[1:], reader) for path, reader in named if is_path(path)])


def _reader_for(paths: list[tuple[Steps, Reader]]) -> Reader:
    """Combine readers, each for a path below a value, into one reader for that value."""
    below: dict[str, list[tuple[Steps, Reader]]] = {}
    for steps, reader in paths:
        if steps:
            below.setdefault(steps[0], []).append((steps[1:], reader))
    leaves = [reader for steps, reader in paths if not steps]
    leaf = next(iter(leaves), None)
    is_template, has_wildcard = leaf is pod.custom_template, not below.keys().isdisjoint(WILDCARDS)
    if any(other is not leaf for other in leaves) or (has_wildcard and (leaf or len(below) > 1)):
        raise _PathsOverlap
    if has_wildcard:
        ((wildcard, inner),) = below.items()
        return (list_of if wildcard == "[*]" else map_of)(_reader_for(inner), {})
    if leaf and not is_template:
        if below:
            raise _PathsOverlap
        return leaf
    fields = {key: _reader_for(inner) for key, inner in below.items() if not (leaf and key in _TEMPLATE_FIELDS)}
    return _with_inline_template(struct("", None, **fields)) if leaf else struct("", None, **fields)


def _with_inline_template(others: Reader) -> Reader:
    """Some operators keep a template's metadata and spec in one map with other fields, such as replicas."""

    def read(value: Any, path: Path, findings: Findings) -> Any:
        if (kept := others.read(value, path, findings)) is None:
            return None
        template = {key: value[key] for key in _TEMPLATE_FIELDS if key in value}
        return kept | pod.custom_template.read(template, path, findings)

    return Reader(read, {**others.fields, **pod.custom_template.fields})


def _path_problem(path: str) -> str | None:
    if _PATH.fullmatch(path):
        return None
    return (
        f"{quoted(path)} is not a path. Write it like .spec.template,"
        " with [*] for each entry of a list and .* for each value of a map."
    )


def _plain_path_problem(path: str) -> str | None:
    return _path_problem(path) or ("must lead to one field, so it cannot have a *." if "*" in path else None)


def _replicas(value: Any, path: Path, findings: Findings) -> Any:
    return (string(_path_problem) if isinstance(value, str) else count).read(value, path, findings)


def _same_wildcards(pod_set: Obj) -> Iterator[Finding]:
    template = steps_of(pod_set["template"])
    for field in ("name", "replicas"):
        steps = steps_of(pod_set[field]) if is_path(pod_set.get(field)) else ()
        end = max((i + 1 for i, step in enumerate(steps) if step in WILDCARDS), default=0)
        if steps[:end] != template[:end]:
            yield Finding((field,), "must go through the same list or map as template does.")


def _no_overlap(spec: Obj) -> Iterator[Finding]:
    try:
        _spec_reader(spec)
    except _PathsOverlap:
        yield Finding(("podSets",), "has paths that overlap: they take one field for two different things.")


def _matching(pattern: str, problem: str) -> Reader:
    return string(lambda word: None if re.fullmatch(pattern, word) else f"{quoted(word)} {problem}")


_plain_path = string(_plain_path_problem)
_label_value = string(lambda value: checks.label_value(value.replace(NAME, "a").replace(POD_SET, "a")))
_pod_set = struct(
    "template",
    name=string(lambda name: _path_problem(name) if "." in name else checks.short_name(name)),
    template=string(_path_problem),
    replicas=Reader(_replicas),
    defaultReplicas=count,
    optional=flag,
    labels=map_of(_label_value, keys=checks.map_key),
)
_spec = struct(
    "group kind podSets",
    group=_matching(r"[a-z0-9-]+(\.[a-z0-9-]+)+", "is not an API group. Write it like example.com, with no version."),
    kind=_matching("[A-Z][A-Za-z0-9]{0,62}", "is not a kind. Write it as the manifests do, like Flock."),
    versions=list_of(parts.short_name),
    podSets=list_of(ruled(_pod_set, _same_wildcards), {}),
    suspend=_plain_path,
    finishedWhen=parts.texts,
    immutable=flag,
    notModelled=list_of(_plain_path),
)
SCHEMA = parts.custom_resource(
    "kubeplace.dev", "v1", "workloadkinds", namespaced=False, required="spec", spec=ruled(_spec, _no_overlap)
)
