"""Several changes to one pod spec as one edit, so that they cost one rollout and one command."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from kubeplace.cluster.edits import call, kubectl, kubectl_object
from kubeplace.cluster.pod_edits import SpecEdit
from kubeplace.errors import InputError
from kubeplace.model.objects import Obj, dig, replaced
from kubeplace.model.pods import Pod
from kubeplace.model.store import Store

Change: TypeAlias = SpecEdit | Callable[[Obj], Obj]

_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "volumes": "name",
    "ports": "containerPort",
    "topologySpreadConstraints": "topologyKey",
}
_SET_BY_ADMISSION = dict.fromkeys(("priority", "preemptionPolicy"))
_JOB_UIDS = dict.fromkeys(("controller-uid", "batch.kubernetes.io/controller-uid"))


def setting(*path: str | int, value: object) -> Callable[[Obj], Obj]:
    """The change of one field. None removes it, and with it whatever that leaves empty."""
    return partial(_with, path=path, value=value)


def changed(spec: Obj, changes: Sequence[Change]) -> Obj:
    for change in changes:
        spec = change.change(spec) if isinstance(change, SpecEdit) else change(spec)
    return spec


@dataclass(frozen=True)
class Respec(SpecEdit):
    changes: tuple[Change, ...]
    result: tuple[Obj, ...] = field(default=(), compare=False, repr=False)  # for changes that `Cluster` has no word for

    @classmethod
    def of(cls, store: Store, reference: str, changes: Sequence[Change]) -> "Respec":
        if workload := store.find(reference):
            spec = changed(dig(workload, "spec", "template", "spec"), changes)
            result = [replaced(workload, "spec", "template", "spec", value=spec)]
        else:
            pods = cls._pods(store, reference)
            result = [pod.unbound().manifest | {"spec": changed(pod.spec.manifest, changes)} for pod in pods]
        return cls(reference, tuple(changes), tuple(result))

    def change(self, spec: Obj) -> Obj:
        return changed(spec, self.changes)

    @property
    def remakes(self) -> bool:
        """Whether the object must be deleted and made again, as most of a Pod and a Job is immutable."""
        in_place = all(isinstance(change, SpecEdit) and change.in_place for change in self.changes)
        return self.target.startswith("Job/") or (self.target.startswith("Pod/") and not in_place)

    def python(self) -> str:
        calls = [change.python() for change in self.changes if isinstance(change, SpecEdit)]
        return ".".join(calls) if len(calls) == len(self.changes) else call("apply", *self.result)

    def kubectl(self, store: Store) -> str:
        workload, pods = store.find(self.target), self._pods(store, self.target)
        old = dig(workload, "spec", "template", "spec") if workload else pods[0].spec.manifest
        spec = {name: value for name, value in _patch(old, self.change(old)).items() if name not in _SET_BY_ADMISSION}
        patch: Obj = {"spec": spec} if self.target.startswith("Pod/") else {"spec": {"template": {"spec": spec}}}
        if self.remakes:
            return f"{fresh_copy(self.target, patch)} | {kubectl('replace', '--force', '-f', '-')}"
        lines = [kubectl("patch", *kubectl_object(self.target), "-p", json.dumps(patch))]
        if dig(workload or {}, "spec").get("paused"):
            lines.append(kubectl("rollout", "resume", *kubectl_object(self.target)))
        stale = (pod for pod in pods if pod.waiting and _keeps_old_pods(self.target, workload or {}))
        return "\n".join(lines + delete_commands(list(stale)))


def fresh_copy(reference: str, patch: Obj) -> str:
    """A command that prints a live Pod or Job, patched, without what the server must choose afresh."""
    if reference.startswith("Pod/"):
        patch = {"spec": patch.get("spec", {}) | _SET_BY_ADMISSION | {"nodeName": None}}
    elif reference.startswith("Job/"):
        patch = replaced(patch, "spec", "template", "metadata", value={"labels": _JOB_UIDS})
        patch = {"metadata": {"labels": _JOB_UIDS}, "spec": patch["spec"] | {"selector": None}}
    patched = kubectl("patch", "--local", "-f", "-", "-o", "json", "-p", json.dumps(patch))
    return f"{kubectl('get', *kubectl_object(reference), '-o', 'json')} | {patched}"


def delete_commands(pods: Sequence[Pod]) -> list[str]:
    names: dict[str, list[str]] = {}
    for pod in pods:
        names.setdefault(pod.cls.namespace, []).append(f"pod/{pod.name}")
    return [kubectl("delete", *each, "-n", namespace) for namespace, each in names.items()]


def _keeps_old_pods(reference: str, workload: Obj) -> bool:
    """Whether the controller would leave a Pending pod as it is. A StatefulSet waits for it to be Ready first."""
    on_delete = dig(workload, "spec", "updateStrategy").get("type") == "OnDelete"
    return on_delete or reference.startswith(("StatefulSet/", "ReplicaSet/", "ReplicationController/"))


def _with(holder: Any, path: Sequence[str | int], value: object) -> Any:
    step, *rest = path
    if isinstance(step, str):
        value = _with(holder.get(step, {}), rest, value) if rest else value
        return replaced(holder, step, value=None if value in ({}, []) else value)
    if step >= len(holder):
        raise InputError("The pod no longer matches its template.")
    value = _with(holder[step], rest, value) if rest else value
    return [*holder[:step], *([] if value in (None, {}) else [value]), *holder[step + 1 :]]


def _patch(old: Obj, new: Obj) -> Obj:
    """A strategic merge patch. It finds containers by name, and leaves alone the fields dropped at load."""
    patch: Obj = {name: None for name in old if name not in new}
    for name, value in ((name, value) for name, value in new.items() if value != old.get(name)):
        if isinstance(value, dict):
            value = _patch(old.get(name, {}), value)
        elif name in _MERGE_KEYS:
            value = _merged(old.get(name, []), value, _MERGE_KEYS[name])
        patch[name] = value
    return patch


def _merged(old: list[Obj], new: list[Obj], key: str) -> list[Obj]:
    before, after = ({entry.get(key): entry for entry in entries} for entries in (old, new))
    if len(before) < len(old):
        return [*new, {"$patch": "replace"}]
    gone = [{key: name, "$patch": "delete"} for name in before if name not in after]
    return gone + [{key: name} | _patch(before.get(name, {}), e) for name, e in after.items() if e != before.get(name)]
