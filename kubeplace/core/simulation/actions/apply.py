"""The action ``apply``: create an object, or merge it into the one of that name."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kubeplace.core import workloads
from kubeplace.core.admission import (
    ADMISSION,
    PodAdmission,
    Request,
    Validators,
    admit_claim,
    admit_pod,
    pod_security,
    quota_notes,
    refusal_notes,
)
from kubeplace.core.cluster import controllers, load_into
from kubeplace.core.devices import asked_for, why_not_served
from kubeplace.core.io import MAX_DEPTH, MAX_NODES, MAX_OBJECT_BYTES, MAX_PODS, TOO_DEEP, declared_in, read
from kubeplace.core.model import (
    CLAIM_TEMPLATE,
    RESOURCE_CLAIM,
    Node,
    Note,
    NoteKind,
    Obj,
    Pod,
    Store,
    budgets,
    deep_copy,
    dig,
    is_stored,
    reference_to,
    replaced,
    same_template,
    storage,
)
from kubeplace.core.simulation.actions.base import Action, Components, Validation
from kubeplace.core.simulation.actions.on_nodes import write_node
from kubeplace.core.simulation.actions.on_objects import ROLLED_KINDS
from kubeplace.core.workloads import takes_new_template
from kubeplace.errors import InputError


@dataclass(kw_only=True)
class ApplyAction(Action):
    verb = "apply"
    object: Obj

    def __post_init__(self) -> None:
        if not isinstance(self.object, dict) or not isinstance(self.object.get("metadata"), dict):
            raise InputError("must be one manifest, with a kind and metadata.", field="object")
        _check_size(self.object)
        with suppress(ValueError):  # not plain data, which the schema check reports later
            self.object = deep_copy(self.object)

    def validate(self, validation: Validation) -> None:
        store, obj = validation.store, self._applied(validation.store, [])
        if isinstance(obj, Node):
            if obj.name not in store.nodes:
                specs = map(workloads.daemon_spec, store.all("DaemonSet").values())
                validation.future_daemon_pods += sum(workloads.daemon_runs_on(spec, obj) for spec in specs)
            store.nodes[obj.name] = obj
        elif isinstance(obj, Pod):
            store.put_pod(obj)
        elif obj:
            store.put(obj)
            if workloads.is_workload(obj):
                _add_missing_pods(store, obj)
        if len(store.nodes) - len(validation.future_nodes) > MAX_NODES:
            raise InputError(f"takes the cluster past the limit of {MAX_NODES:,} nodes.")
        if len(store.pods) + validation.future_daemon_pods > MAX_PODS:
            raise InputError(f"takes the cluster past the limit of {MAX_PODS:,} pods.")

    def perform(self, parts: Components) -> None:
        world, notes = parts.world, list[Note]()
        obj = self._applied(world.store, notes)
        if isinstance(obj, dict) and self._is_refused(parts, obj):
            return
        if obj:
            notes += self._unchecked(world.store, obj.manifest if isinstance(obj, Pod | Node) else obj)
        world.notes.update(dict.fromkeys(notes))
        if isinstance(obj, Node):
            write_node(world, obj)
        elif isinstance(obj, Pod) and obj.key in world.store.pods:
            world.put_pod(obj)
        elif isinstance(obj, Pod):
            world.create_pod(obj)
            if obj.node:
                parts.kubelets.start(obj.key)
        elif obj and workloads.is_workload(obj) and obj == world.store.find(reference_to(obj)):
            world.note(f"{self} changed nothing. To replace its pods all the same, use 'restart'.")
        elif obj:
            world.put_object(obj)

    def __str__(self) -> str:
        metadata = self.object["metadata"]
        return f"apply {self.object.get('kind')}/{metadata.get('name') or metadata.get('generateName')}"

    def _is_refused(self, parts: Components, obj: Obj) -> bool:
        """Whether an add-on refuses the object. A refusal of the manifest that it replaces no longer holds if not."""
        store, reference = parts.world.store, reference_to(obj)
        old = store.find(reference)
        for note in refusal_notes(store, obj, old):
            parts.world.notes[Note(f"{note} The run goes on without it.", NoteKind.NOT_CHECKED, reference)] = None
            return True
        mended = refusal_notes(store, old, None) if old else []
        store.notes = [note for note in store.notes if note not in mended]
        return False

    def _unchecked(self, store: Store, obj: Obj) -> Iterator[Note]:
        """Note what is not modelled about the object, or may reject it. The run continues as if it were admitted."""
        old = store.manifest(reference_to(obj))
        if workloads.is_workload(obj):
            yield from workloads.of(obj, store).notes()
        if workloads.is_workload(obj) or (obj["kind"] == "Pod" and not old):
            version = pod_security.policy_version(store, obj["metadata"]["namespace"])
            breaches = pod_security.breaches(self.object, version, workloads.of(obj, store))
            # A patch shows all that it adds, which is enough to check baseline, but not to check restricted.
            if not old or "baseline" in breaches:
                yield from pod_security.notes_on(store, reference_to(obj), breaches)
        if why := why_not_served(store, obj):
            yield Note(f"{reference_to(obj)} may be refused. {why}", NoteKind.NOT_CHECKED)
        if obj["kind"] != "Node":
            yield from self._validated(store, obj, old)
        if obj["kind"] in ("Pod", "Node"):
            return
        yield from quota_notes(store, [obj])
        if old and obj["kind"] in ROLLED_KINDS and _has_new_template(old, obj):
            yield from quota_notes(store, [], [obj])

    def _validated(self, store: Store, obj: Obj, old: Obj | None) -> Iterator[Note]:
        """A patch is not the whole object, so the policies that select an update cannot be evaluated on it."""
        reference = reference_to(obj)
        if not (validators := Validators(store, [])).hooks:
            return
        if old:
            selecting = (hook for hook in validators.hooks if hook.selects(Request(obj, old), store))
            hooks = (hook for hook in selecting if not hook.is_trusted(store))
            texts = [f"{reference}: {hook} may refuse the change. {hook.how_to_trust}" for hook in hooks]
        else:
            load_into(store := store.copy(), self.object)
            texts = [note for note in store.notes if note.missing == ADMISSION and note.scope == reference]
        yield from (Note(text, NoteKind.NOT_CHECKED, reference, ADMISSION) for text in texts)

    def _applied(self, store: Store, notes: list[Note]) -> Pod | Node | Obj | None:
        """The object as the API server would hold it. None for a kind that is not modelled."""
        old = _existing(store, self.object)
        merged = merge_patched(old, self.object) if old else self.object
        if old and is_stored(old) and not is_stored(self.object):
            _refuse_new_faults(store, old, merged)
        documents = list(read(merged, notes, kinds=declared_in(store), exists=lambda name: bool(store.manifest(name))))
        if not documents:
            return None
        obj = documents[0].obj
        if obj["kind"] == "Node":
            return Node.of(obj)
        if obj["kind"] == "Pod":
            if old:
                return _changed_pod(Pod.of(old), obj)
            return Pod.of(admit_pod(PodAdmission(store).with_injected(obj), store))
        if workloads.is_workload(obj) and not is_stored(self.object):
            for path, problem in workloads.of(obj).faults():
                raise documents[0].error(path, problem)
        if old:
            return _changed_object(old, obj, store)
        return admit_claim(obj, store) if obj["kind"] == storage.CLAIM else obj


def _check_size(obj: Obj) -> None:
    """Apply the size and depth limits, which a manifest that was given as a dict has not been checked against."""
    size = 0
    stack: list[tuple[Any, int]] = [(obj, 0)]
    while stack:
        value, depth = stack.pop()
        size += len(value) if isinstance(value, str | dict | list) else 1
        if depth > MAX_DEPTH:
            raise InputError(f"is {TOO_DEEP}", field="object")
        if size > MAX_OBJECT_BYTES:
            raise InputError(f"is larger than the limit of {MAX_OBJECT_BYTES >> 20} MiB.", field="object")
        if isinstance(value, dict):
            stack += [(part, depth + 1) for part in value.values()]
        elif isinstance(value, list):
            stack += [(part, depth + 1) for part in value]


def _add_missing_pods(store: Store, workload: Obj) -> None:
    """Add the pods that the workload lacks, but remove none: the run decides which pods are deleted."""
    before = store.pods_of(reference_to(workload))
    if before or not controllers.has_pods(store, workload):
        controllers.reconcile(store, workload)
    for pod in before:
        if pod.key not in store.pods:
            store.put_pod(pod)


def _existing(store: Store, given: Obj) -> Obj | None:
    kind, name = given.get("kind"), given["metadata"].get("name")
    namespace = given["metadata"].get("namespace") or "default"
    return store.manifest(f"{kind}/{namespace}/{name}") or store.manifest(f"{kind}/{name}")


def merge_patched(old: Any, patch: Obj) -> Obj:
    """A JSON merge patch: maps merge, lists are replaced, and null removes."""
    merged = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patched(merged.get(key), value) if isinstance(value, dict) else value
    return merged


def _refuse_new_faults(store: Store, old: Obj, merged: Obj) -> None:
    """A fault in an object from a cluster is only noted. One that the user's change introduces is an error."""
    if (fault := _fault_in(store, merged)) and not _fault_in(store, old):
        raise fault


def _fault_in(store: Store, obj: Obj) -> InputError | None:
    try:
        list(read(replaced(obj, "metadata", "uid", value=None), [], kinds=declared_in(store)))
    except InputError as error:
        return error
    return None


def _has_new_template(old: Obj, new: Obj) -> bool:
    return not same_template(dig(old, "spec", "template"), dig(new, "spec", "template"))


def _changed_object(old: Obj, new: Obj, store: Store) -> Obj:
    """The updated object, without its status if the change makes that stale."""
    kind = new["kind"]
    has_new_template = _has_new_template(old, new)
    if kind == "Job" and has_new_template and takes_new_template(old, new, store.version) is False:
        raise InputError(f"{reference_to(new)} exists, and a Job's template cannot be changed.", field="spec.template")
    if kind in (RESOURCE_CLAIM, CLAIM_TEMPLATE) and asked_for(store, old) != asked_for(store, new):
        raise InputError(f"{reference_to(new)} exists, and what it asks for cannot be changed.", field="spec")
    if kind == budgets.BUDGET:
        before, after = budgets.Budget(old), budgets.Budget(new)
        is_outdated = not before.needs_scale or before.selector != after.selector
    else:
        is_outdated = kind in ROLLED_KINDS and has_new_template
    return replaced(new, "status", value=None) if is_outdated else new


def _changed_pod(old: Pod, obj: Obj) -> Pod:
    """An existing pod can gain tolerations and labels and lose its gates. Its node and other fields stay."""
    if Pod.of(obj).spec.node_rules != old.spec.node_rules:
        raise InputError(f"the pod {old.key} exists, so its node rules cannot be changed.", field="spec")
    spec, given = old.spec.manifest, obj["spec"]
    named = {(t.get("key"), t.get("effect")) for t in given.get("tolerations", ())}
    kept = [t for t in spec.get("tolerations", ()) if (t.get("key"), t.get("effect")) not in named]
    spec = spec | {"tolerations": [*given.get("tolerations", ()), *kept]}
    spec = replaced(spec, "schedulingGates", value=given.get("schedulingGates"))
    spec = replaced(spec, "nodeName", value=old.node)
    return Pod.of(old.manifest | {"metadata": obj["metadata"], "spec": spec})
