"""Actions on pods, workloads and other objects. `target` is written as for kubectl."""

from dataclasses import dataclass

from kubeplace.core.admission import quota_notes
from kubeplace.core.cluster import Delete, Scale, check_count, find_nodes, find_reference, find_target, workload_of
from kubeplace.core.model import RESTARTED_AT, Obj, Ref, Store, after_deletion, dig, reference_to, replaced
from kubeplace.core.simulation.actions.base import Action, Components, Validation
from kubeplace.core.simulation.nodes.pressure import read_usage
from kubeplace.errors import InputError

ROLLED_KINDS = ("Deployment", "StatefulSet", "DaemonSet")


@dataclass(kw_only=True)
class ScaleAction(Action):
    verb = "scale"
    target: str
    replicas: int

    def __post_init__(self) -> None:
        check_count(self.replicas, "replicas")

    @property
    def max_new_pods(self) -> int:
        return self.replicas or 1

    def validate(self, validation: Validation) -> None:
        store = validation.store
        before = store.pods_of(find_target(store, self.target)[0])
        Scale(self.target, self.replicas).apply(store)
        for pod in before:  # the run decides which of them are deleted
            store.put_pod(pod)

    def perform(self, parts: Components) -> None:
        parts.world.put_object(Scale(self.target, self.replicas).scaled(parts.world.store))

    def __str__(self) -> str:
        return f"{super().__str__()} {self.replicas}"


@dataclass(kw_only=True)
class RestartAction(Action):
    verb = "restart"
    target: str

    def validate(self, validation: Validation) -> None:
        self._restarted(validation.store)

    def perform(self, parts: Components) -> None:
        workload = self._restarted(parts.world.store)
        if dig(workload, "spec").get("paused"):
            parts.world.note(f"{reference_to(workload)} is paused, so {self} replaces no pod until it is resumed.")
        parts.world.notes.update(dict.fromkeys(quota_notes(parts.world.store, [], [workload])))
        parts.world.put_object(workload)

    def _restarted(self, store: Store) -> Obj:
        reference = find_reference(store, self.target)
        if Ref.of(reference).kind not in ROLLED_KINDS:
            raise InputError(f"{reference} cannot be restarted. Name a Deployment, StatefulSet or DaemonSet.")
        workload = replaced(workload_of(store, reference), "status", value=None)  # it describes the old template
        path = "spec", "template", "metadata", "annotations", RESTARTED_AT
        mark = f"action {self.position}"
        if dig(workload, *path) == mark:  # left by an earlier run
            mark += " again"
        return replaced(workload, *path, value=mark)


@dataclass(kw_only=True)
class UseAction(Action):
    verb = "use"
    target: str
    spec: str

    def __post_init__(self) -> None:
        self._resource, self._amount = read_usage(self.spec)

    def validate(self, validation: Validation) -> None:
        find_reference(validation.store, self.target)

    def perform(self, parts: Components) -> None:
        store = parts.world.store
        reference = find_reference(store, self.target)
        kind, key = Ref.of(reference)
        pods = [store.pods[key]] if kind == "Pod" else store.pods_of(reference)
        parts.pressure.use(pods, self._resource, self._amount)


@dataclass(kw_only=True)
class DeleteAction(Action):
    """Deletes one `target`, or the nodes that `node` selects."""

    verb = "delete"
    target: str = ""
    node: str = ""

    def __post_init__(self) -> None:
        if not self.target and not self.node:
            raise InputError("is required in delete.", field="target")
        if self.target and self.node:
            raise InputError("A delete takes a target or a node, and not both.")

    def validate(self, validation: Validation) -> None:
        store = validation.store
        if self.node:
            for node in find_nodes(store, self.node):
                if node.name not in validation.future_nodes:
                    del store.nodes[node.name]
            return
        reference = find_reference(store, self.target)
        kind, key = Ref.of(reference)
        if kind != "Pod" or not store.pods[key].is_replaced:  # otherwise a pod of that name may be recreated
            Delete(reference).apply(store)

    def perform(self, parts: Components) -> None:
        world = parts.world
        if self.node:
            for node in find_nodes(world.store, self.node):
                world.remove_node(node.name, "deleted")
            return
        reference = find_reference(world.store, self.target)
        kind, key = Ref.of(reference)
        if kind == "Node":
            world.remove_node(key, "deleted")
        elif kind == "Pod":
            parts.kubelets.delete(key, "delete", plain=True)
        else:
            self._delete_with_dependents(parts, reference)

    def _delete_with_dependents(self, parts: Components, reference: str) -> None:
        world = parts.world
        Delete(reference).apply(after := world.store.copy())
        for obj in [
            obj for obj in world.store.others() if (name := reference_to(obj)) == reference or not after.find(name)
        ]:
            if left := after_deletion(obj, world.date()):
                world.put_object(left)
            else:
                world.remove_object(obj)
        for pod in [pod for pod in world.store.pods.values() if pod.key not in after.pods]:
            parts.controllers.stop(pod.cls.owner or "")
            parts.kubelets.delete(pod.key, f"{reference} is deleted", wanted=True, plain=True)
