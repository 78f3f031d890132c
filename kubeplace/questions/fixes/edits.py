"""The edits that only fixes make: several changes to one pod spec at once, and making room for a pod."""

import json
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

from kubeplace.core.cluster import Apply, Edit, SpecEdit, call, delete_commands, fresh_copy, kubectl, kubectl_object
from kubeplace.core.model import Obj, Pod, Store, replaced
from kubeplace.core.workloads import with_declaration
from kubeplace.errors import InputError

Change: TypeAlias = SpecEdit | Callable[[Obj], Obj]


def setting(*path: str | int, value: object) -> Callable[[Obj], Obj]:
    """Return a change that sets one field. None removes the field, and any parents that this leaves empty."""
    return partial(_with, path=path, value=value)


def changed(spec: Obj, changes: Sequence[Change]) -> Obj:
    for change in changes:
        spec = change.change(spec) if isinstance(change, SpecEdit) else change(spec)
    return spec


@dataclass(frozen=True)
class SpecPatch(SpecEdit):
    changes: tuple[Change, ...]
    result: tuple[Obj, ...] = field(default=(), compare=False, repr=False)  # for changes that have no `Cluster` method

    @classmethod
    def of(cls, store: Store, reference: str, changes: Sequence[Change]) -> "SpecPatch":
        edit = cls(reference, tuple(changes))
        if workload := edit.edited_workload(store):
            result = [with_declaration(workload, None)]
        else:
            pods = cls._pods(store, reference)
            result = [pod.unbound().manifest | {"spec": changed(pod.spec.manifest, changes)} for pod in pods]
        return replace(edit, result=tuple(result))

    def change(self, spec: Obj) -> Obj:
        return changed(spec, self.changes)

    @property
    def in_place(self) -> bool:
        return all(isinstance(change, SpecEdit) and change.in_place for change in self.changes)

    def python(self) -> str:
        edits = (change for change in self.changes if isinstance(change, SpecEdit))
        calls = [replace(edit, target=self.target).python() for edit in edits]
        return ".".join(calls) if len(calls) == len(self.changes) else call("apply", *self.result)


def _with(holder: Any, path: Sequence[str | int], value: object) -> Any:
    step, *rest = path
    if isinstance(step, str):
        value = _with(holder.get(step, {}), rest, value) if rest else value
        return replaced(holder, step, value=None if value in ({}, []) else value)
    if step >= len(holder):
        raise InputError("The pod no longer matches its template.")
    value = _with(holder[step], rest, value) if rest else value
    return [*holder[:step], *([] if value in (None, {}) else [value]), *holder[step + 1 :]]


_SECONDS_TO_SETTLE = 5


@dataclass(frozen=True)
class Evict(Edit):
    """Evict pods. They are recreated, and so queue behind the pods that are already Pending."""

    pods: tuple[Pod, ...]
    waiting: str | None  # the pod that is to get their room, unless a rollout will rename it

    @property
    def replacements(self) -> list[Pod]:
        return [Pod.of(_recreated(pod)) for pod in self.pods]

    def apply(self, store: Store) -> None:
        for pod in self.replacements:
            store.remove_pod(_existing_pod(store, pod.key).key)
            store.put_pod(pod)

    def python(self) -> str:
        deletions = [call("delete", f"pod/{pod.key}") for pod in self.pods]
        return ".".join([*deletions, call("apply", *map(_recreated, self.pods))])

    def kubectl(self, store: Store) -> str:
        owned, bare = [pod for pod in self.pods if pod.is_replaced], [pod for pod in self.pods if not pod.is_replaced]
        files = [f"{pod.cls.namespace}.{pod.name}.json" for pod in bare]
        lines = [
            f"{fresh_copy(f'Pod/{pod.key}', {})} > {shlex.quote(file)} && {delete_commands([pod])[0]}"
            for pod, file in zip(bare, files, strict=True)
        ]
        if nodes := list(dict.fromkeys(pod.node for pod in owned if pod.node)):
            # The cordon keeps the replacements from going straight back.
            pause = f"sleep {_SECONDS_TO_SETTLE}"
            lines += [kubectl("cordon", *nodes), *delete_commands(owned), pause, kubectl("uncordon", *nodes)]
        if bare:
            target = kubectl_object(f"Pod/{self.waiting}")
            placed = kubectl("wait", "--for=condition=PodScheduled", *target, "--timeout=6m")
            lines.append(placed if self.waiting else f"sleep {3 * _SECONDS_TO_SETTLE}")
        return "\n".join(lines + [kubectl("create", "-f", file) for file in files])


@dataclass(frozen=True)
class SetMaxUnavailable(Edit):
    """Raise a Deployment's maxUnavailable, so that its controller removes the old pods in `retiring`."""

    deployment: str
    count: int
    retiring: tuple[str, ...] = ()
    loaded: Obj | None = field(default=None, compare=False, repr=False)  # the Deployment, for `python`

    def apply(self, store: Store) -> None:
        if workload := store.find(self.deployment):
            store.put(self._set_in(workload))
        for key in self.retiring:
            store.remove_pod(_existing_pod(store, key).key)

    def python(self) -> str:
        first = call("apply", *([self._set_in(self.loaded)] if self.loaded else []))
        return ".".join([first, *(call("delete", f"pod/{key}") for key in self.retiring)])

    def kubectl(self, store: Store) -> str:
        return kubectl("patch", *kubectl_object(self.deployment), "-p", json.dumps(self._set_in({})))

    def _set_in(self, workload: Obj) -> Obj:
        return replaced(workload, "spec", "strategy", "rollingUpdate", "maxUnavailable", value=self.count)


@dataclass(frozen=True)
class AddNodes(Apply):
    request: str  # what to ask the provider for

    def kubectl(self, store: Store) -> str:
        return f"# kubectl cannot do this. At your provider: {' '.join(self.request.split())}"


@dataclass(frozen=True)
class AddPriorityClass(Apply):
    def kubectl(self, store: Store) -> str:
        (made,) = self.manifests
        return kubectl("create", "priorityclass", made["metadata"]["name"], f"--value={made['value']}")


@dataclass(frozen=True)
class ReplaceClaim(Apply):
    """Recreate an unbound claim with another StorageClass, since that field is immutable."""

    def kubectl(self, store: Store) -> str:
        (claim,) = self.manifests
        reference = f"pvc/{claim['metadata']['namespace']}/{claim['metadata']['name']}"
        patch = {"spec": {"storageClassName": claim["spec"]["storageClassName"]}}
        return f"{fresh_copy(reference, patch)} | {kubectl('replace', '--force', '-f', '-')}"


def _existing_pod(store: Store, key: str) -> Pod:
    if key not in store.pods:
        raise InputError(f"The pod {key} is no longer in this cluster.")
    return store.pods[key]


def _recreated(pod: Pod) -> Obj:
    return replaced(pod.unbound().manifest, "metadata", "creationTimestamp", value=None)
