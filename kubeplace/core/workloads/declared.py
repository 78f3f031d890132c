"""The custom resources that a WorkloadKind describes, with paths to their replicas and templates."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple

from kubeplace.core.model import Labels, Note, Obj, Path, dig, is_stored, replaced, value_at, with_value
from kubeplace.core.schema import Steps, declared, format_path, is_path, steps_of
from kubeplace.core.workloads.base import MAIN, QUEUE_NAME, PodSet, Replica, generated_name, with_labels
from kubeplace.core.workloads.operated import Operated

# Each loaded object carries its WorkloadKind's spec in this annotation, so that it can be understood without a store.
DECLARATION = "kubeplace.dev/workload-kind"
_POD_SET_LABEL = "kubeplace.dev/pod-set"


class _Match(NamedTuple):
    """A pod set that one entry of the WorkloadKind's `podSets` matches in a manifest."""

    name: str
    template_path: Path
    replicas_path: Path  # empty if the number is fixed
    entry: Obj


class Declared(Operated):
    """`declared_class` makes a subclass for each WorkloadKind."""

    declaration: ClassVar[Obj]  # the WorkloadKind's spec
    has_fixed_indexes: ClassVar[bool] = False

    @cached_property
    def _matches(self) -> list[_Match]:
        entries = self.declaration["podSets"]
        found = [self._match(entry, keys) for entry in entries for keys in self._keys(steps_of(entry["template"]))]
        return [each for each in found if value_at(self.manifest, each.template_path) or not each.entry.get("optional")]

    def _keys(self, steps: Steps, keys: Path = ()) -> Iterator[Path]:
        """Each combination of indexes and keys that the path's wildcards match."""
        wildcards = [i for i, step in enumerate(steps) if step in declared.WILDCARDS]
        if len(keys) == len(wildcards):
            yield keys
            return
        holder = value_at(self.manifest, _fill_wildcards(steps[: wildcards[len(keys)]], keys))
        for key in range(len(holder)) if isinstance(holder, list) else holder:
            yield from self._keys(steps, (*keys, key))

    def _match(self, entry: Obj, keys: Path) -> _Match:
        name = entry.get("name", "")
        if is_path(name):
            words = [value_at(self.manifest, _fill_wildcards(steps_of(name), keys)) or ""]
        else:
            words = [name, *keys]
        name = "-".join(re.findall("[a-z0-9]+", " ".join(map(str, words)).lower())) or MAIN
        replicas_path = _fill_wildcards(steps_of(entry["replicas"]), keys) if is_path(entry.get("replicas")) else ()
        return _Match(name, _fill_wildcards(steps_of(entry["template"]), keys), replicas_path, entry)

    def _pod_sets(self) -> Iterator[PodSet]:
        for match in self._matches:
            if not dig(written := value_at(self.manifest, match.template_path), "spec"):
                continue
            template = {key: written[key] for key in ("metadata", "spec") if key in written}
            if self.declaration.get("finishedWhen") and not template["spec"].get("restartPolicy"):
                template = replaced(template, "spec", "restartPolicy", value="Never")  # or it would count as a service
            labels = _labels(match.entry, self.name, match.name)
            if not labels and not self._has_one_set():
                labels = {_POD_SET_LABEL: match.name}
            size = self._size(match)
            yield PodSet(match.name, 1 if size is None else size, with_labels(template, labels), match.template_path)

    def _size(self, match: _Match) -> int | None:
        size: Any = value_at(self.manifest, match.replicas_path) if match.replicas_path else {}
        fixed = match.entry.get("defaultReplicas") if match.replicas_path else match.entry.get("replicas", 1)
        return size if isinstance(size, int) else fixed

    @classmethod
    def _has_one_set(cls) -> bool:
        first, *others = cls.declaration["podSets"]
        return not others and "*" not in first["template"]

    @cached_property
    def _selectors(self) -> dict[str, Labels]:
        """The labels that identify each set's pods: those that the operator adds, or else the template's."""
        return {
            match.name: _labels(match.entry, self.name, match.name)
            or dig(value_at(self.manifest, match.template_path), "metadata", "labels")
            for match in self._matches
        }

    def set_name(self, labels: Labels) -> str:
        if self._has_one_set() or _POD_SET_LABEL in labels:
            return labels.get(_POD_SET_LABEL) or next(iter(self._selectors), "")
        names = [name for name, selector in self._selectors.items() if selector.items() <= labels.items()]
        return names[0] if len(names) == 1 else ""

    @classmethod
    def names_in(cls, labels: Labels, controller: str) -> Iterable[str]:
        for entry in cls.declaration["podSets"]:
            patterns = entry.get("labels", {})
            for name in (labels[key] for key, value in patterns.items() if value == declared.NAME and key in labels):
                fixed = {key: value for key, value in patterns.items() if declared.POD_SET not in value}
                if _labels({"labels": fixed}, name, "").items() <= labels.items():
                    yield name

    @property
    def is_finished(self) -> bool:
        return self._has_condition(*self.declaration.get("finishedWhen", ()))

    @property
    def queue(self) -> str | None:
        """Kueue can hold back only what it can suspend."""
        return super().queue if self.suspend_path else None

    @property
    def replicas(self) -> int | None:
        scalable = self._scalable()
        return self.pod_set(scalable[0]).size if len(scalable) == 1 else None

    def replica(self, pod_set: PodSet, index: int, revision: str) -> Replica:
        return Replica(generated_name(self.name if self._has_one_set() else f"{self.name}-{pod_set.name}", index))

    def faults(self) -> Iterator[tuple[Path, str]]:
        required = "is required, as its WorkloadKind says that a pod template is there."
        for entry in self.declaration["podSets"]:
            steps = steps_of(entry["template"])
            if not entry.get("optional") and not any(match.entry is entry for match in self._matches):
                holder = next(i for i, step in enumerate(steps) if step in declared.WILDCARDS)
                yield steps[:holder], required
        names = [match.name for match in self._matches]
        for i, match in enumerate(self._matches):
            if not value_at(self.manifest, match.template_path):
                yield match.template_path, required
            elif match.name in names[:i]:
                yield match.template_path, f"is a second pod set called {match.name!r}. Each needs its own name."
        pods = self.store.pods_of(self.reference) if self.store and is_stored(self.manifest) else []
        made = (self.pod_template(pod_set)["metadata"]["labels"] for pod_set in self.pod_sets)
        if not all(map(self.set_name, (*made, *(pod.cls.labels for pod in pods if pod.active)))):
            yield (), "has pods whose pod set is unclear. In its WorkloadKind, give each set the labels of its pods."

    def notes(self) -> Iterator[Note]:
        yield from super().notes()
        if not self._matches:
            yield self._not_checked("it has none of the pod templates that its WorkloadKind names.")
        for match in self._matches:
            if self._size(match) is None:
                advice = "Set it, or give defaultReplicas in its WorkloadKind."
                field = format_path(match.replicas_path)
                yield self._not_checked(f"it has no {field}, so one pod is counted. {advice}")
        for steps in map(steps_of, self.declaration.get("notModelled", ())):
            if steps[-1] in value_at(self.manifest, steps[:-1]) and value_at(self.manifest, steps) is not False:
                yield self._not_checked(f"its {format_path(steps)} is not modelled.")
        if QUEUE_NAME in self.labels and not self.suspend_path:
            yield self._not_checked("it names a Kueue queue, but its WorkloadKind has no suspend field.")

    def _scalable(self) -> list[str]:
        names = {pod_set.name for pod_set in self.pod_sets}
        return [match.name for match in self._matches if match.replicas_path and match.name in names]

    def _scaled(self, pod_set: str, replicas: int) -> Obj:
        path = next(match.replicas_path for match in self._matches if match.name == pod_set)
        changed: Obj = with_value(self.manifest, path, replicas)
        return changed


def with_declaration(obj: Obj, workload_kind: Obj | None) -> Obj:
    """Annotate the object with its WorkloadKind's spec. None removes the annotation."""
    declaration = workload_kind and json.dumps(workload_kind["spec"], sort_keys=True)
    annotations = replaced(dig(obj, "metadata", "annotations"), DECLARATION, value=declaration)
    return replaced(obj, "metadata", "annotations", value=annotations or None)


@lru_cache(maxsize=256)
def declared_class(declaration: str) -> type[Declared]:
    """Build the workload class for a WorkloadKind's spec, which is given as JSON."""
    spec = json.loads(declaration)
    settings = {
        "declaration": spec,
        "suspend_path": steps_of(spec.get("suspend", "")),
        "is_immutable": spec.get("immutable", False),
        "can_deadlock": bool(spec.get("finishedWhen")),
    }
    return type(spec["kind"], (Declared,), settings)


def _fill_wildcards(steps: Steps, keys: Path) -> Path:
    remaining = iter(keys)
    return tuple(next(remaining) if step in declared.WILDCARDS else step for step in steps)


def _labels(entry: Obj, name: str, pod_set: str) -> dict[str, str]:
    patterns = entry.get("labels", {})
    return {key: text.replace(declared.NAME, name).replace(declared.POD_SET, pod_set) for key, text in patterns.items()}
