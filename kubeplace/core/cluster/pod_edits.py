"""Edits of a pod's spec. A target is a pod, a workload whose templates change, or ``workload:pod set``."""

from abc import abstractmethod
from dataclasses import dataclass

from kubeplace.core import workloads
from kubeplace.core.cluster import controllers
from kubeplace.core.cluster.applying import change_workload
from kubeplace.core.cluster.edits import Edit, call, check_count
from kubeplace.core.cluster.names import find_target
from kubeplace.core.cluster.node_edits import label_changes
from kubeplace.core.cluster.patches import patch_commands, workload_commands
from kubeplace.core.model import (
    CPU,
    GPU,
    MEMORY,
    MUTATED,
    NO_EXECUTE,
    STORAGE,
    Obj,
    Pod,
    Ref,
    Store,
    Toleration,
    dig,
    quantities,
    reference_to,
    replaced,
)
from kubeplace.errors import InputError, suggestion


class NotInSpec(InputError):
    """A spec lacks the item that an edit refers to. That is an error only if all of the workload's pod sets lack it."""


@dataclass(frozen=True)
class SpecEdit(Edit):
    target: str

    @property
    def in_place(self) -> bool:
        """Whether Kubernetes allows this change on an existing pod."""
        return False

    @abstractmethod
    def change(self, spec: Obj) -> Obj:
        """A changed copy of a pod's or a template's spec."""

    def apply(self, store: Store) -> None:
        reference, _ = self._target(store)
        if workload := self.edited_workload(store):
            if workload != store.find(reference_to(workload)):
                change_workload(store, workload)
            return
        for pod in self._pods(store, reference):
            spec = self.change(pod.spec.manifest)
            if spec != pod.spec.manifest:
                before = (pod if self.in_place and Ref.of(reference).kind == "Pod" else pod.unbound()).manifest
                spec = replaced(spec, "nodeName", value=before["spec"].get("nodeName"))
                if pod.cls.owner and Ref.of(reference).kind == "Pod":  # so that its siblings do not inherit the edit
                    before = replaced(before, "metadata", "annotations", MUTATED, value="false")
                store.put_pod(Pod.of(before | {"spec": spec}))

    def kubectl(self, store: Store) -> str:
        reference, _ = self._target(store)
        if workload := self.edited_workload(store):
            return workload_commands(store, workload)
        if workloads.kind_of(reference, store).is_custom:
            controllers.workload_of(store, reference)  # raises: its pods do not show where its templates are
        old = self._pods(store, reference)[0].spec.manifest
        return patch_commands(store, reference, old, self.change(old), self.in_place)

    def edited_workload(self, store: Store) -> Obj | None:
        """The manifest in which the target's templates are written, with the change. None if it is not loaded."""
        reference, named = self._target(store)
        if not (owner := workloads.find(store, reference)):
            return None
        owner = workloads.of(controllers.workload_of(store, owner.template_source), store)
        by_path = {pod_set.path: pod_set.name for pod_set in owner.pod_sets if named in (None, pod_set.name)}
        if not by_path:
            raise InputError(f"{reference} makes no pods of its own.")
        errors = []
        for name in by_path.values():
            written = owner.written_spec(owner.pod_set(name))
            try:
                spec = self.change(written)
            except NotInSpec as error:
                errors.append(error)
                continue
            if spec != written:
                owner = workloads.of(owner.with_spec(owner.pod_set(name), spec), store)
        if len(errors) == len(by_path):
            raise InputError(str(errors[0]))
        return owner.manifest

    def _target(self, store: Store) -> tuple[str, str | None]:
        reference, pod_set = find_target(store, self.target)
        if Ref.of(reference).kind not in ("Pod", *workloads.kinds_in(store)):
            raise InputError(f"{reference} has no pod spec. Name a pod or a workload.")
        return reference, pod_set

    @staticmethod
    def _pods(store: Store, reference: str) -> list[Pod]:
        if Ref.of(reference).kind == "Pod":
            return [store.pods[Ref.of(reference).key]]
        pods = store.pods_of(reference)
        return [pod for pod in pods if pod.active] or pods


@dataclass(frozen=True)
class Tolerate(SpecEdit):
    specs: tuple[str, ...]
    seconds: int | None = None

    @property
    def in_place(self) -> bool:
        return True

    def change(self, spec: Obj) -> Obj:
        added = _tolerations(self.specs, self.seconds)
        if self.seconds is not None:
            check_count(self.seconds, "seconds")
            if any(toleration.effect != NO_EXECUTE for toleration in added):
                raise InputError("Only a NoExecute toleration can have seconds, as in 'spot:NoExecute'.")
        listed = list(spec.get("tolerations", ()))
        for toleration in added:
            texts = [str(Toleration.of(entry)) for entry in listed]
            if str(toleration) not in texts:
                listed.append(toleration.manifest())
            elif Toleration.of(listed[position := texts.index(str(toleration))]) != toleration:
                listed[position] = toleration.manifest()
        return {**spec, "tolerations": listed}

    def python(self) -> str:
        return call("tolerate", self.target, *self.specs, seconds=self.seconds)


@dataclass(frozen=True)
class Untolerate(SpecEdit):
    specs: tuple[str, ...]

    def change(self, spec: Obj) -> Obj:
        own = [Toleration.of(entry) for entry in spec.get("tolerations", ())]
        gone: list[Toleration] = []
        for named in _tolerations(self.specs, None):
            exact = [t for t in own if str(t) == str(named)]
            same_key = (t for t in own if t.key == named.key and (named.value is None or named.sign == t.sign))
            matching = [t for t in same_key if named.value in (None, t.value) and named.effect in ("", t.effect)]
            if not matching:
                has = f"It has {', '.join(map(str, own))}." if own else "It has none of its own."
                raise NotInSpec(f"{self.target} has no toleration {named}. {has}")
            gone += exact or matching
        return {**spec, "tolerations": [entry for entry in spec["tolerations"] if Toleration.of(entry) not in gone]}

    def python(self) -> str:
        return call("untolerate", self.target, *self.specs)


@dataclass(frozen=True)
class SetNodeSelector(SpecEdit):
    specs: tuple[str, ...]

    def change(self, spec: Obj) -> Obj:
        (added, removed), own = label_changes(self.specs), spec.get("nodeSelector", {})
        if unknown := removed - own.keys():
            raise NotInSpec(f"{self.target} has no nodeSelector on {min(unknown)}.{suggestion(min(unknown), own)}")
        return replaced(spec, "nodeSelector", value={k: v for k, v in own.items() if k not in removed} | added or None)

    def python(self) -> str:
        return call("set_node_selector", self.target, *self.specs)


@dataclass(frozen=True)
class SetRequests(SpecEdit):
    requests: tuple[tuple[str, str | float], ...]
    container: str | None = None

    def change(self, spec: Obj) -> Obj:
        if not self.requests:
            raise InputError("Give at least one request, such as cpu='500m' or memory='2Gi'.")
        places = {
            c.get("name"): (part, i) for part in ("containers", "initContainers") for i, c in enumerate(dig(spec, part))
        }
        name = self.container or next(iter(places), "")
        if name not in places:
            raise NotInSpec(f"{self.target} has no container {name!r}.{suggestion(name, map(str, places))}")
        part, i = places[name]
        container = spec[part][i]
        for word, value in self.requests:
            container = _with_request(container, _resource(word, container), str(value))
        if overridden := dig(spec, "resources", "requests").keys() & dict(self.requests):
            raise InputError(f"{self.target} requests {min(overridden)} for the whole pod. Change that with apply.")
        return {**spec, part: [*spec[part][:i], container, *spec[part][i + 1 :]]}

    def python(self) -> str:
        return call("set_requests", self.target, container=self.container, **dict(self.requests))


def _tolerations(specs: tuple[str, ...], seconds: int | None) -> list[Toleration]:
    if not specs or not all(isinstance(spec, str) for spec in specs):
        raise InputError("Give at least one toleration, as text like 'gpu=true:NoSchedule'.")
    return [Toleration.parse(spec, seconds) for spec in specs]


def _resource(word: str, container: Obj) -> str:
    if word == "gpu":
        return next(filter(quantities.is_gpu, dig(container, "resources", "limits")), GPU)
    resource = STORAGE if word == "ephemeral_storage" else word
    if resource in (CPU, MEMORY, STORAGE) or "/" in resource or resource.startswith("hugepages-"):
        return resource
    raise InputError(f"{word!r} is no resource.{suggestion(word, [CPU, MEMORY, 'gpu', 'ephemeral_storage'])}")


def _with_request(container: Obj, resource: str, text: str) -> Obj:
    """Set a request, and adjust the limit if Kubernetes would otherwise refuse the pod."""
    value, limit = quantities.parse(text), dig(container, "resources", "limits").get(resource)
    if value < 0 or (quantities.is_extended(resource) and value.denominator != 1):
        raise InputError(f"cannot be {text}: requests are 0 or more, and devices come whole.", field=resource)
    if quantities.in_bytes(resource):
        quantities.refuse_missing_unit(text, value, resource)
    if resource not in (CPU, MEMORY, STORAGE) or (limit and quantities.parse(limit) < value):
        container = replaced(container, "resources", "limits", resource, value=text)
    return replaced(container, "resources", "requests", resource, value=text)
