"""Edits as values. Each can change a store, and print itself as Python and as a kubectl command."""

import json
import shlex
from abc import ABC, abstractmethod
from dataclasses import dataclass

from kubeplace.core import workloads
from kubeplace.core.cluster import controllers
from kubeplace.core.cluster.applying import change_workload, forget_notes
from kubeplace.core.cluster.json_patch import json_patch
from kubeplace.core.cluster.loading import load_into
from kubeplace.core.cluster.names import find_reference, find_target
from kubeplace.core.model import Obj, Ref, Store, after_deletion, reference_to, with_value
from kubeplace.core.workloads import dependents_of, owners_of
from kubeplace.errors import InputError


class Edit(ABC):
    @abstractmethod
    def apply(self, store: Store) -> None:
        """Change the store, or raise InputError. After an error the store must be discarded."""

    @abstractmethod
    def python(self) -> str:
        """The call of `Cluster`'s method, such as ``cordon('n1')``."""

    @abstractmethod
    def kubectl(self, store: Store) -> str:
        """The shell command that does the same to a real cluster in the state of `store`."""


def call(method: str, *arguments: object, **options: object) -> str:
    """Python source for a call, without the options that are None or False."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    named = [
        f"{name}={value!r}" if name.isidentifier() else f"**{{{name!r}: {value!r}}}" for name, value in given.items()
    ]
    return f"{method}({', '.join([*map(repr, arguments), *named])})"


def kubectl(*words: str) -> str:
    return shlex.join(["kubectl", *words])


def kubectl_object(reference: str) -> list[str]:
    """kubectl's arguments for ``Kind/namespace/name``."""
    kind, *namespace, name = reference.split("/")
    return [f"{kind.lower()}/{name}", *(["-n", namespace[0]] if namespace else [])]


@dataclass(frozen=True)
class Apply(Edit):
    manifests: tuple[Obj, ...]

    def apply(self, store: Store) -> None:
        load_into(store, self.manifests)

    def python(self) -> str:
        return call("apply", *self.manifests)

    def kubectl(self, store: Store) -> str:
        document = json.dumps({"apiVersion": "v1", "kind": "List", "items": self.manifests})
        return f"printf %s {shlex.quote(document)} | {kubectl('apply', '-f', '-')}"


@dataclass(frozen=True)
class Delete(Edit):
    target: str

    def apply(self, store: Store) -> None:
        reference = find_reference(store, self.target)
        kind, key = Ref.of(reference)
        if kind == "Node":
            controllers.remove_nodes(store, [key])
            return
        if kind == "Pod":
            store.remove_pod(key)
            for obj in [obj for obj in store.all("Workload").values() if reference in owners_of(obj)]:
                store.remove(obj)
            return
        objects = [obj for obj in (store.find(reference), *dependents_of(store, reference)) if obj]
        owners = dict.fromkeys([reference, *map(reference_to, objects)])
        pods = [pod for owner in owners for pod in store.pods_of(owner)]
        if kind == "Namespace":
            objects += (obj for obj in store.others() if obj["metadata"].get("namespace") == key)
            pods = [pod for pod in store.pods.values() if pod.cls.namespace == key]
        for pod in pods:
            store.remove_pod(pod.key)
        if kind == "LimitRange" and any("uid" in pod.metadata for pod in store.pods.values()):
            # The pods still have its defaults, which would otherwise imply a LimitRange that is not loaded.
            namespaces = sorted({*store.settings.get("deleted_limit_ranges", ()), key.partition("/")[0]})
            store.settings = store.settings | {"deleted_limit_ranges": namespaces}
        forget_notes(store, (workloads.of(obj, store) for obj in objects if workloads.is_workload(obj)))
        with controllers.retrying_refused(store):
            for obj in filter(None, map(store.find, map(reference_to, objects))):  # some claims went with their pods
                if left := after_deletion(obj):
                    store.put(left)
                else:
                    store.remove(obj)

    def python(self) -> str:
        return call("delete", self.target)

    def kubectl(self, store: Store) -> str:
        return kubectl("delete", *kubectl_object(find_reference(store, self.target)))


@dataclass(frozen=True)
class Scale(Edit):
    target: str
    replicas: int

    def apply(self, store: Store) -> None:
        workload = self.scaled(store)
        change_workload(store, workload)
        if len(workloads.of(workload, store).pod_sets) == 1:  # it may have had too few pods before the edit
            controllers.reconcile(store, controllers.workload_of(store, reference_to(workload)))

    def scaled(self, store: Store) -> Obj:
        """The workload's new manifest."""
        check_count(self.replicas, "replicas")
        reference, pod_set = find_target(store, self.target)
        if Ref.of(reference).kind not in workloads.kinds_in(store) or Ref.of(reference).kind == "DaemonSet":
            raise InputError(f"{reference} cannot be scaled. Name a Deployment, a Job or another workload.")
        return workloads.of(controllers.workload_of(store, reference), store).with_replicas(self.replicas, pod_set)

    def python(self) -> str:
        return call("scale", self.target, self.replicas)

    def kubectl(self, store: Store) -> str:
        reference, pod_set = find_target(store, self.target)
        kind = workloads.kind_of(reference, store)
        if kind.has_scale and not pod_set:
            return kubectl("scale", *kubectl_object(reference), f"--replicas={self.replicas}")
        if kind.is_custom:
            return custom_patch_command(controllers.workload_of(store, reference), self.scaled(store))
        patch = with_value({}, kind.replicas_path, int(self.replicas))
        return kubectl("patch", *kubectl_object(reference), "-p", json.dumps(patch))


def custom_patch_command(old: Obj, new: Obj) -> str:
    """The command that changes a custom resource: a patch, or a forced replace if the kind is immutable."""
    reference, operations = reference_to(old), json.dumps(list(json_patch(old["spec"], new["spec"], "/spec")))
    if not workloads.of(old).is_immutable:
        return kubectl("patch", *kubectl_object(reference), "--type=json", "-p", operations)
    live = kubectl("get", *kubectl_object(reference), "-o", "json")
    patched = kubectl("patch", "--local", "-f", "-", "-o", "json", "--type=json", "-p", operations)
    return f"{live} | {patched} | {kubectl('replace', '--force', '-f', '-')}"


def check_count(count: object, name: str) -> None:
    if isinstance(count, bool) or not hasattr(count, "__index__") or count.__index__() < 0:
        raise InputError(f"must be a whole number, 0 or more, not {count!r}.", field=name)
