"""Compare two manifests field by field, without the fields that change on their own, and word the differences."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from kubeplace.core.model import CORDON, DIGEST, JOB_UID_LABELS, Obj, Path, Taint, canonical, defaulted, dig
from kubeplace.errors import InputError

_CHURN = {"uid", "generation", "resourceVersion", "timeAdded", "nodeID", "providerID", "volumeHandle"}
_GENERATED_KEYS = (
    *JOB_UID_LABELS,
    *("job-name", "batch.kubernetes.io/job-name", "batch.kubernetes.io/cronjob-scheduled-timestamp"),
    *("pod-template-hash", "controller-revision-hash", "pod-template-generation", "deployment.kubernetes.io/"),
    *("pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/storage-provisioner"),
    *("karpenter.sh/nodepool-hash", "karpenter.k8s.aws/ec2nodeclass-hash", "kubeplace.dev/"),
)
_TEXT_MAPS = ("labels", "annotations", "matchLabels")
_AMOUNTS = ("allocatable", "hard", "default", "defaultRequest", "min", "max")
_FILLED_IN = {("spec", "volumeName"), ("spec", "claimRef")}  # by binding
_IMPLIED_STEPS = ("spec", "template", "metadata", "status", "resources")


class Field(NamedTuple):
    """One field that differs. A value is None where the field is not set."""

    name: str
    before: Any
    after: Any
    path: Path = ()  # in the later manifest; empty if the field cannot be reverted by itself

    @property
    def texts(self) -> tuple[str | None, str | None]:
        """The two values in words. Of two lists, only the entries that the other lacks."""
        old, new = self.before, self.after
        if self.name == "taints":
            old, new = ([str(Taint.of(taint)) for taint in each or ()] for each in (old, new))
        if isinstance(old, list) and isinstance(new, list):
            only = [each for each in old if each not in new], [each for each in new if each not in old]
            old, new = only if any(only) else (old, new)
            if (names := _entry_names([*old, *new])) and not (old and new) and "name" in (old or new)[0]:
                old, new = names[: len(old)], names[len(old) :]
        return _words(old) or None, _words(new) or None

    def __str__(self) -> str:
        old, new = self.texts
        if old and new:
            return f"{self.name}: {old} → {new}"
        if self.after is True:
            return f"{self.name}: true"
        return f"{self.name}: {new} added" if new else f"{self.name}: {old} removed"


def comparable(obj: Obj) -> Obj:
    """The part of a manifest that somebody chose, with the API server's defaults. Its paths are the manifest's."""
    metadata = {part: obj["metadata"].get(part, {}) for part in ("labels", "annotations")}
    metadata["deletionTimestamp"] = "set" if "deletionTimestamp" in obj["metadata"] else None
    kept = {key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "status")}
    kept["metadata"] = metadata
    if obj["kind"] == "Node":
        status = dig(obj, "status")
        room = status.get("allocatable") or status.get("capacity")
        kept["status"] = {"allocatable": room, "declaredFeatures": status.get("declaredFeatures")}
        taints = (taint for taint in dig(obj, "spec", "taints") if Taint.of(taint) != CORDON)
        kept["spec"] = {
            "taints": sorted(taints, key=lambda taint: str(Taint.of(taint))),
            "unschedulable": dig(obj, "spec", "unschedulable") or None,
        }
    elif obj["kind"] == "Service":  # its selector decides how pods are spread by default
        kept = {"spec": {"selector": dig(obj, "spec", "selector")}}
    cleaned: Obj = _without_churn(defaulted(kept, obj["kind"]), "")
    return cleaned


def _without_churn(value: Any, name: str) -> Any:
    if isinstance(value, list):
        return [_without_churn(entry, name) for entry in value]
    if not isinstance(value, dict):
        return value
    if name in _TEXT_MAPS:
        return {key: text for key, text in value.items() if key == DIGEST or not key.startswith(_GENERATED_KEYS)}
    if name in _AMOUNTS:
        with suppress(InputError):
            return {key: canonical(str(amount)) for key, amount in value.items()}
    return {key: _without_churn(entry, key) for key, entry in value.items() if key not in _CHURN}


def fields_between(old: Obj, new: Obj) -> list[Field]:
    """The fields in which two `comparable` manifests differ."""
    return list(_differences(old, new, (), ()))


def _differences(old: Any, new: Any, path: Path, names: tuple[str, ...]) -> Iterator[Field]:
    if old == new or (path in _FILLED_IN and not old):
        return
    if path[-1:] == (DIGEST,):
        if old and new:
            yield Field("digest of the pods' other fields", old, new, path)
    elif isinstance(old or {}, dict) and isinstance(new or {}, dict) and dict in (type(old), type(new)):
        old, new = old or {}, new or {}
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), (*path, key), (*names, key))
    elif (entries := _entry_names(old)) and entries == _entry_names(new):
        for i, entry in enumerate(entries):
            yield from _differences(old[i], new[i], (*path, i), (*names[:-1], f"{names[-1]}[{entry}]"))
    else:
        shown = [name for name in names[:-1] if name not in _IMPLIED_STEPS]
        is_of_pods = "template" in names and "metadata" in names
        yield Field(".".join(["template"] * is_of_pods + [*shown, names[-1]]), old, new, path)


def _entry_names(value: Any) -> list[str]:
    """What tells the entries of a list apart, if anything does."""
    if isinstance(value, list) and all(isinstance(entry, dict) for entry in value):
        for key in ("name", "groupName", "type", "topologyKey"):
            if all(key in entry for entry in value):
                return [str(entry[key]) for entry in value]
        if len(value) == 1 and any(isinstance(inner, list | dict) for inner in value[0].values()):
            return [str(value[0].get("key", 0))]
    return []


def _words(value: Any, is_nested: bool = False) -> str:
    if isinstance(value, dict):
        text = ", ".join(f"{key}: {_words(entry, True)}" for key, entry in value.items() if entry not in (None, {}))
        return f"{{{text}}}"
    if isinstance(value, list):
        text = ", ".join(_words(entry, True) for entry in value)
        return f"[{text}]" if is_nested else text
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value) or '""'
