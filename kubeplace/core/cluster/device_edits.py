"""Edits of devices' taints, and of the requests in claims and their templates."""

import json
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256

from kubeplace.core.cluster.edits import Apply, Edit, call, kubectl, kubectl_object
from kubeplace.core.cluster.loading import load_into
from kubeplace.core.cluster.names import Nodes, find_nodes, find_pod, find_reference
from kubeplace.core.cluster.patches import delete_commands, fresh_copy
from kubeplace.core.devices import Device, PodClaim, claims_of, inventory_of
from kubeplace.core.model import (
    CLAIM_TEMPLATE,
    DEVICE_TAINT_RULE,
    NO_EXECUTE,
    RESOURCE_CLAIM,
    RESOURCE_SLICE,
    Obj,
    Pod,
    Ref,
    Store,
    Taint,
    Toleration,
    allocation_of,
    dig,
    reference_to,
    replaced,
    tags,
)
from kubeplace.errors import InputError, suggestion


@dataclass(frozen=True)
class TaintDevices(Edit):
    """A taint is added with a DeviceTaintRule. It is removed from wherever it is: a rule, or the driver's slice."""

    target: Nodes
    specs: tuple[str, ...]

    def apply(self, store: Store) -> None:
        rules, slices, gone = self._changes(store)
        for each in (*rules, *slices):
            store.put(each)
        for rule in gone:
            store.remove(rule)
            if not {"pool", "device"} <= dig(rule, "spec", "deviceSelector").keys():
                store.note(f"{reference_to(rule)} was deleted, so its taint is gone from all that it selected.")

    def python(self) -> str:
        return call("taint_devices", self.target, *self.specs)

    def kubectl(self, store: Store) -> str:
        rules, slices, gone = self._changes(store)
        lines = [kubectl("delete", *kubectl_object(reference_to(rule))) for rule in gone]
        if slices:
            lines.append("# the driver set this taint, and puts it back unless its cause is gone")
        for each in slices:
            reference = reference_to(each)
            pairs = enumerate(zip(dig(store.find(reference), "spec", "devices"), each["spec"]["devices"], strict=True))
            patch = [
                {"op": "replace", "path": f"/spec/devices/{i}/taints", "value": new.get("taints", [])}
                for i, (old, new) in pairs
                if old != new
            ]
            lines.append(kubectl("patch", *kubectl_object(reference), "--type=json", "-p", json.dumps(patch)))
        if rules and "DRADeviceTaintRules" in set(store.version.taint_rule_gates) - store.version.gates:
            lines.append("# this needs the feature gate DRADeviceTaintRules")
        return "\n".join(lines + ([Apply(tuple(rules)).kubectl(store)] if rules else []))

    def _changes(self, store: Store) -> tuple[list[Obj], list[Obj], list[Obj]]:
        """The rules to add, the slices as changed, and the rules to delete."""
        if not self.specs or not all(isinstance(spec, str) for spec in self.specs):
            raise InputError("Give at least one change, as text like 'broken=true:NoSchedule' or 'broken-'.")
        if "DRADeviceTaints" not in store.version.gates:
            raise InputError(f"Devices have no taints in Kubernetes {store.version} without the gate DRADeviceTaints.")
        devices = list(dict.fromkeys(_devices(store, self.target)))
        added = [Taint.parse(spec) for spec in self.specs if not spec.endswith("-")]
        removed = [Taint.parse(spec[:-1]) for spec in self.specs if spec.endswith("-")]
        if wrong := [taint for taint in added if taint.effect not in ("NoSchedule", NO_EXECUTE)]:
            raise InputError(f"The device taint {wrong[0]} needs the effect NoSchedule or NoExecute.")
        present = dict.fromkeys(taint for device in devices for taint in device.taints)
        if absent := [each for each in removed if not any(_names(each, taint) for taint in present)]:
            has = f"They have {', '.join(map(str, present))}." if present else "They have none."
            raise InputError(f"No device of {self.target} has the taint {absent[0]}. {has}")

        def is_removed(taint: Obj) -> bool:
            return any(_names(each, Taint.of(taint)) for each in removed)

        slices, ids = [], {device.id for device in devices}
        for each in store.all(RESOURCE_SLICE).values() if removed else ():
            spec = each["spec"]
            listed = [
                replaced(device, "taints", value=[taint for taint in device["taints"] if not is_removed(taint)] or None)
                if device.get("taints") and (spec["driver"], spec["pool"]["name"], device["name"]) in ids
                else device
                for device in spec.get("devices", ())
            ]
            if listed != spec.get("devices", []):
                slices.append(replaced(each, "spec", "devices", value=listed))
        rules = [rule for rule in store.all(DEVICE_TAINT_RULE).values() if is_removed(rule["spec"]["taint"])]
        gone = [rule for rule in rules if _selects_any(store, rule, self.target)]
        new = [_rule(store, each, taint) for taint in added for each in devices if taint not in each.taints]
        return new, slices, gone


@dataclass(frozen=True)
class ClaimEdit(Edit):
    """Changes the requests of a claim, of a template, or of all that a pod or a workload uses.

    Their specs are immutable, so they are replaced. The claims that Pending pods have from a template are made again.
    """

    target: str

    @abstractmethod
    def change(self, requests: list[Obj]) -> list[Obj]: ...

    def apply(self, store: Store) -> None:
        for source in self._changed(store):
            for _, claim in _stale_claims(store, source):
                store.remove(claim)
            store.put(source)

    def kubectl(self, store: Store) -> str:
        lines = []
        for source in self._changed(store):
            patch = _with_requests({"kind": source["kind"]}, requests_in(source))
            copy = fresh_copy(reference_to(source), {"spec": patch["spec"]})
            lines.append(f"{copy} | {kubectl('replace', '--force', '-f', '-')}")
            # Deleting only its claim leaves a pod Pending, so the pod is made again.
            pods = list({pod.key: pod for pod, _ in _stale_claims(store, source)}.values())
            lines += delete_commands([pod for pod in pods if pod.is_replaced])
            copies = (fresh_copy(f"Pod/{pod.key}", {}) for pod in pods if not pod.is_replaced)
            lines += [f"{each} | {kubectl('replace', '--force', '-f', '-')}" for each in copies]
        return "\n".join(lines)

    def _changed(self, store: Store) -> list[Obj]:
        reference = find_reference(store, self.target)
        if Ref.of(reference).kind in (RESOURCE_CLAIM, CLAIM_TEMPLATE):
            sources = [store.find(reference) or {}]
        elif not (sources := claim_sources(store, find_pod(store, self.target))):
            raise InputError(f"{self.target} uses no ResourceClaim or ResourceClaimTemplate that exists.")
        pairs = ((source, self.change(requests_in(source))) for source in sources)
        changed = [_with_requests(source, requests) for source, requests in pairs if requests != requests_in(source)]
        for source in filter(allocation_of, changed):
            raise InputError(f"{reference_to(source)} has its devices already, and cannot be replaced while it does.")
        return changed


@dataclass(frozen=True)
class SetDeviceRequests(ClaimEdit):
    requests: tuple[Obj, ...]

    def change(self, requests: list[Obj]) -> list[Obj]:
        return list(self.requests)

    def apply(self, store: Store) -> None:
        if Ref.of(find_reference(store, self.target)).kind not in (RESOURCE_CLAIM, CLAIM_TEMPLATE):
            raise InputError(f"{self.target} has no requests. Name a ResourceClaim or a ResourceClaimTemplate.")
        for source in self._changed(store):  # a manifest is checked on loading, unless it has a uid
            metadata = {field: source["metadata"][field] for field in ("name", "namespace")}
            load_into(Store(), [source | {"metadata": metadata}])
        super().apply(store)

    def python(self) -> str:
        return call("set_device_requests", self.target, *self.requests)


@dataclass(frozen=True)
class TolerateDevices(ClaimEdit):
    specs: tuple[str, ...]
    tolerated: bool = True

    def change(self, requests: list[Obj]) -> list[Obj]:
        if not self.specs or not all(isinstance(spec, str) for spec in self.specs):
            raise InputError("Give at least one toleration, as text like 'broken=true:NoSchedule'.")
        return [
            request | {"exactly": self._changed_wish(request["exactly"])}
            if "exactly" in request
            else request | {"firstAvailable": list(map(self._changed_wish, request.get("firstAvailable", ())))}
            for request in requests
        ]

    def apply(self, store: Store) -> None:
        if not self.tolerated and not self._changed(store):
            raise InputError(f"No request of {self.target} has the toleration {self.specs[0]}.")
        super().apply(store)

    def python(self) -> str:
        return call("tolerate_devices" if self.tolerated else "untolerate_devices", self.target, *self.specs)

    def _changed_wish(self, wish: Obj) -> Obj:
        named = {str(each): each for each in map(Toleration.parse, self.specs)}
        for each in named.values():
            if each.sign != "=" or each.effect not in ("", "NoSchedule", NO_EXECUTE):
                raise InputError(f"A device toleration cannot be {each}. It has no Gt, Lt or PreferNoSchedule.")
        own = {str(Toleration.of(entry)): entry for entry in wish.get("tolerations", ())}
        if self.tolerated:
            listed = [*own.values(), *(each.manifest() for text, each in named.items() if text not in own)]
        else:
            listed = [entry for text, entry in own.items() if text not in named]
        return replaced(wish, "tolerations", value=listed or None)


def source_of(store: Store, pod: Pod, claim: PodClaim) -> Obj | None:
    """The object in which a claim's requests are written: its template, or else the claim itself."""
    return store.all(CLAIM_TEMPLATE).get(f"{pod.cls.namespace}/{claim.template}") if claim.template else claim.manifest


def claim_sources(store: Store, pod: Pod) -> list[Obj]:
    sources = filter(None, (source_of(store, pod, claim) for claim in claims_of(store, pod)))
    return list({reference_to(source): source for source in sources}.values())


def requests_in(source: Obj) -> list[Obj]:
    return list(dig(source, *_path(source)))


def _path(source: Obj) -> tuple[str, ...]:
    return ("spec",) * (2 if source["kind"] == CLAIM_TEMPLATE else 1) + ("devices", "requests")


def _with_requests(source: Obj, requests: list[Obj]) -> Obj:
    return replaced(source, *_path(source), value=requests)


def _stale_claims(store: Store, source: Obj) -> list[tuple[Pod, Obj]]:
    """The Pending pods that have a claim from a template, each with that claim."""
    if source["kind"] != CLAIM_TEMPLATE:
        return []
    name, namespace = source["metadata"]["name"], source["metadata"]["namespace"]
    pods = (pod for pod in store.tagged(tags.WITH_DEVICE_CLAIMS) if pod.waiting and pod.cls.namespace == namespace)
    claims = ((pod, claim) for pod in pods for claim in claims_of(store, pod) if claim.template == name)
    return [(pod, claim.manifest) for pod, claim in claims if claim.manifest and claim.allocation is None]


def _devices(store: Store, target: Nodes) -> Iterator[Device]:
    """The devices of some nodes. ``node:device`` names a single one."""
    inventory = inventory_of(store)
    for each in target if isinstance(target, list | tuple) and target else [target]:
        nodes, _, name = each.partition(":") if isinstance(each, str) else (each, "", "")
        devices = [d for node in find_nodes(store, nodes) for pool in inventory.on(node).pools for d in pool.devices]
        if not (named := [device for device in devices if name in ("", device.id[2])]):
            hint = f" {name!r}.{suggestion(name, [device.id[2] for device in devices])}" if devices else "."
            raise InputError(f"{nodes} has no device{hint}")
        yield from named


def _names(spec: Taint, taint: Taint) -> bool:
    return spec.key == taint.key and spec.effect in ("", taint.effect) and spec.value in ("", taint.value)


def _selects_any(store: Store, rule: Obj, target: Nodes) -> bool:
    """Whether some of the target's devices have a taint less without the rule."""
    without = store.copy()
    without.remove(rule)
    before, after = (sum(len(device.taints) for device in _devices(each, target)) for each in (store, without))
    return after < before


def _rule(store: Store, device: Device, taint: Taint) -> Obj:
    version = store.version.taint_rule_api
    name = f"{device.id[2][:40].rstrip('-')}-{sha256(f'{device} {taint}'.encode()).hexdigest()[:10]}"
    selector = dict(zip(("driver", "pool", "device"), device.id, strict=True))
    written = {field: value for field, value in taint._asdict().items() if value}
    head = {"apiVersion": f"resource.k8s.io/{version}", "kind": DEVICE_TAINT_RULE, "metadata": {"name": name}}
    return head | {"spec": {"deviceSelector": selector, "taint": written}}
