"""Edits to Kueue's queues."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from kubeplace.addons.kueue import names
from kubeplace.core.cluster import Edit, call, kubectl
from kubeplace.core.model import Obj, Path, Store, dig, in_bytes, is_gpu, parse, refuse_missing_unit, with_value
from kubeplace.errors import InputError, suggestion


@dataclass(frozen=True)
class SetQuota(Edit):
    cluster_queue: str
    quotas: tuple[tuple[str, str | float], ...]
    flavor: str | None = None

    def apply(self, store: Store) -> None:
        queue = self._queue(store)
        for path, value in self._changes(queue):
            queue = with_value(queue, path, value)
        store.put(queue)

    def python(self) -> str:
        return call("set_quota", self.cluster_queue, flavor=self.flavor, **dict(self.quotas))

    def kubectl(self, store: Store) -> str:
        patch = [
            {"op": "replace", "path": "".join(f"/{step}" for step in path), "value": value}
            for path, value in self._changes(self._queue(store))
        ]
        return kubectl("patch", f"clusterqueue/{self.cluster_queue}", "--type=json", "-p", json.dumps(patch))

    def _queue(self, store: Store) -> Obj:
        queues = store.all(names.CLUSTER_QUEUE)
        if not isinstance(self.cluster_queue, str) or self.cluster_queue not in queues:
            otherwise = f"There are {', '.join(queues)}." if queues else "None is loaded."
            hint = suggestion(str(self.cluster_queue), queues, otherwise)
            raise InputError(f"No ClusterQueue {self.cluster_queue!r}.{hint}")
        return queues[self.cluster_queue]

    def _changes(self, queue: Obj) -> Iterator[tuple[Path, str]]:
        if not self.quotas:
            raise InputError('Name a quota to set, such as gpu=8 or memory="512Gi".')
        for resource, value in self.quotas:
            path, entry = self._entry(queue, resource)
            if parse(str(value)) < 0:
                raise InputError("must be 0 or more.", field=resource)
            if in_bytes(resource):
                refuse_missing_unit(str(value), parse(str(value)), resource)
            if parse(str(value)) < parse(entry.get("lendingLimit", "0")):
                raise InputError(f"must not be below the lendingLimit, {entry['lendingLimit']}.", field=resource)
            yield (*path, "nominalQuota"), str(value).strip()

    def _entry(self, queue: Obj, resource: str) -> tuple[Path, Obj]:
        every = list(_entries(queue))
        found = [
            (flavor, path, entry)
            for flavor, path, entry in every
            if entry["name"] == resource or (resource == "gpu" and is_gpu(entry["name"]))
        ]
        if not found:
            covered = ", ".join(dict.fromkeys(entry["name"] for _, _, entry in every)) or "nothing"
            problem = f"ClusterQueue {self.cluster_queue} does not cover it. It covers {covered}."
            raise InputError(problem, field=resource)
        chosen = [(path, entry) for flavor, path, entry in found if self.flavor in (None, flavor)]
        if len(chosen) != 1:
            flavors = ", ".join(flavor for flavor, _, _ in found)
            raise InputError(f"must be one of the flavors that have a quota for {resource}: {flavors}.", field="flavor")
        return chosen[0]


def _entries(queue: Obj) -> Iterator[tuple[str, Path, Obj]]:
    """Yield each quota entry of a ClusterQueue, with its flavor and its path in the manifest."""
    for g, group in enumerate(dig(queue, "spec", "resourceGroups")):
        for f, flavor in enumerate(group.get("flavors", ())):
            for r, entry in enumerate(flavor.get("resources", ())):
                if "name" in entry:
                    yield flavor.get("name", ""), ("spec", "resourceGroups", g, "flavors", f, "resources", r), entry
