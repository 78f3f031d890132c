"""Undo some changes on a copy of the later store, and leave everything else where it is.

Pods that have to be made again go back to their nodes before the queue runs. Otherwise reverting a neighbour's image
would let a stuck pod take the neighbour's room, and look like a cause.
"""

from collections.abc import Iterable

from kubeplace.core import workloads
from kubeplace.core.admission import PodAdmission
from kubeplace.core.cluster import change_workload, controllers, copied_to, objects_on
from kubeplace.core.model import (
    DIGEST,
    RESTARTED_AT,
    Lineage,
    Node,
    Obj,
    Pod,
    Ref,
    Store,
    dig,
    key_of,
    reference_to,
    with_topology_labels,
    with_value,
)
from kubeplace.core.scheduler import Scheduler
from kubeplace.core.workloads import dependents_of
from kubeplace.questions.diff.changes import CHANGED, READ_BY_ADMISSION, REPLACED, SETTINGS, Change

_RESTARTS = (("image",), ("imagePullPolicy",), (DIGEST,), (RESTARTED_AT,))


class Reversal:
    """`scheduler` has the store of `base`, with the changes taken back to how `source` has them."""

    def __init__(self, base: Scheduler, source: Store, changes: Iterable[Change]) -> None:
        self._base, self._source, self._store = base.store, source, base.store.copy()
        self._twins: dict[str, str] = {}  # for a node that is removed, its like that comes back
        by_object: dict[str, list[Change]] = {}
        for change in changes:
            by_object.setdefault(change.object, []).append(change)
        nodes, owners, others = list[list[Change]](), list[list[Change]](), list[list[Change]]()
        for own in by_object.values():
            is_owner = own[0].is_of_pods or (own[0].object != SETTINGS and workloads.is_workload(_either(own[0])))
            (nodes if own[0].kind == "Node" and not is_owner else owners if is_owner else others).append(own)
        if others:
            with controllers.retrying_refused(self._store):
                for own in others:
                    self._revert_object(own)
        if nodes:
            self._revert_nodes(nodes)
        for own in owners:
            self._revert_workload(own)
        if policies := [own[0] for own in others if own[0].kind in READ_BY_ADMISSION]:
            self._admit_again(policies, {own[0].object for own in owners})
        self._keep_in_place(own[0].object for own in owners if all(map(_is_only_a_restart, own)))
        self.scheduler = base.on(self._store)
        self.pods_moved = self._return_pods()

    def _revert_object(self, changes: list[Change]) -> None:
        store, change = self._store, changes[0]
        if change.object == SETTINGS:
            store.version, store.lineage = self._source.version, Lineage()
        elif manifest := _reverted(changes):
            store.put(manifest)
        elif found := store.find(change.object):
            store.remove(found)

    def _revert_nodes(self, nodes: list[list[Change]]) -> None:
        store, firsts = self._store, [own[0] for own in nodes]
        self._twins = {key_of(c.new): key_of(c.old) for c in firsts if c.kind_of_change == REPLACED and c.old and c.new}
        gone = [key_of(c.new) for c in firsts if c.new and c.kind_of_change != CHANGED]
        for pod in (pod for name in gone for pod in store.pods_on(name) if pod.active and not pod.belongs_to_node):
            store.put_pod(pod.unbound())  # a bare pod would be lost, and leave its room free
        if gone:
            controllers.remove_nodes(store, gone)
        restored = [Node.of(manifest) for own in nodes if (manifest := _reverted(own))]
        back = {node.name for node in restored} - store.nodes.keys()
        for node in (node for node in restored if node.name not in back and node.ready):
            for pod in () if store.nodes[node.name].ready else store.pods_on(node.name):
                if pod.terminating:  # it only waited for the kubelet, which is back
                    store.remove_pod(pod.key)
        for obj in objects_on(self._source, back):
            store.put(obj)
        unchanged = set(filter(self._is_unchanged, {p.workload for name in back for p in self._source.pods_on(name)}))
        for pod in (pod for name in sorted(back) for pod in self._source.pods_on(name) if pod.belongs_to_node):
            if pod.is_static or pod.workload in unchanged:
                store.put_pod(copied_to(pod, pod.node or "") if pod.key in store.pods else pod)
        controllers.put_nodes(store, [node.with_cordon(node.cordoned) for node in restored])
        relabelled = {node.name: node for node in restored if node.name not in back}
        for daemon_set in store.all("DaemonSet").values() if relabelled else ():
            spec = workloads.daemon_spec(daemon_set)
            unwanted = {name for name, node in relabelled.items() if not workloads.daemon_runs_on(spec, node)}
            for pod in store.pods_of(reference_to(daemon_set)) if unwanted else ():
                name = workloads.daemon_node(pod) or ""
                if name in unwanted and (pod.waiting or not spec.node_rules.admit(relabelled[name])):
                    store.remove_pod(pod.key)

    def _is_unchanged(self, name: str) -> bool:
        old, new = (dig(store.find(name), "spec") for store in (self._source, self._store))
        return bool(old == new and (new or self._store.pods_of(name)))

    def _revert_workload(self, changes: list[Change]) -> None:
        store, change = self._store, changes[0]
        name, manifest = change.object, None if change.is_of_pods else _reverted(changes)
        if manifest and change.kind_of_change == CHANGED:
            change_workload(store, manifest)
            if len(workloads.of(manifest, store).pod_sets) == 1 and change.kind != "CronJob":
                controllers.reconcile(store, manifest)
            return
        for pod in _pods_of(store, name):
            store.remove_pod(pod.key)
        if not change.is_of_pods and (found := store.find(name)):
            for obj in (found, *dependents_of(store, name)):
                store.remove(obj)
        if manifest:
            store.put(manifest)
        if manifest and change.kind == "DaemonSet":
            controllers.reconcile(store, manifest)
            return
        for pod in (pod for pod in _pods_of(self._source, name) if pod.active):
            if not pod.belongs_to_node or workloads.daemon_node(pod) in store.nodes:
                store.put_pod(pod if pod.is_static else pod.unbound())

    def _admit_again(self, policies: list[Change], done: set[str]) -> None:
        """Make again the pods that were made since, if admission would now give them other defaults."""
        store, today = self._store, PodAdmission(self._base)
        scopes = {c.object.split("/")[1] if c.kind in ("LimitRange", "Namespace") else None for c in policies}
        pods = (pod for pod in store.pods.values() if None in scopes or pod.cls.namespace in scopes)
        recent = {pod.key: pod for pod in pods if pod.active and (pod.waiting or self._is_new(pod))}
        for name in dict.fromkeys(pod.workload for pod in recent.values()):
            if name in done or not (owner := workloads.find(store, name)):
                continue
            for pod_set in owner.pod_sets:
                mutations, template = today.mutations(owner, pod_set, owner), owner.pod_template(pod_set)
                if mutations.admitted(template, store) != mutations.admitted(template, self._base):
                    own = [pod for pod in controllers.active_pods(store, owner, pod_set) if pod.key in recent]
                    controllers.recreate(store, owner, pod_set, own, mutations)

    def _is_new(self, pod: Pod) -> bool:
        earlier = self._source.pods.get(pod.key)
        return earlier is None or earlier.spec is not pod.spec

    def _keep_in_place(self, owners: Iterable[str]) -> None:
        """Pods that differ only in their image or env stay where they are, and the scheduler need not be asked."""
        for pod in (pod for name in owners for pod in self._store.pods_of(name) if pod.waiting):
            earlier = self._base.pods.get(pod.key)
            stays = earlier and earlier.demand == pod.demand and not pod.spec.manifest.get("resourceClaims")
            if stays and earlier and (node := earlier.node or "") in self._store.nodes:
                self._store.put_pod(with_topology_labels(self._store, pod.bound_to(node)))

    def _return_pods(self) -> int:
        """Bind each pod that had a node, there if it can. One that has lost priority competes in the queue instead."""
        scheduler, moved, homeless = self.scheduler, 0, []
        waiting = [pod for pod in self._store.pods.values() if pod.waiting]
        for pod in sorted(waiting, key=lambda pod: not pod.belongs_to_node):
            earlier = self._base.pods.get(pod.key) or self._source.pods.get(pod.key)
            had_node = earlier is not None and earlier.node and earlier.spec.priority <= pod.spec.priority
            is_new_daemon = pod.belongs_to_node and pod.key not in self._base.pods
            if not (had_node or is_new_daemon) or scheduler.held_back(pod):
                continue
            moved += 1
            node = (earlier and earlier.node) or workloads.daemon_node(pod) or ""
            row = scheduler.state.table.rows.get(node := self._twins.get(node, node))
            if row is not None and not scheduler.framework_for(pod).failing(pod)[row]:
                scheduler.bind(pod, node)
            elif pod.key in self._base.pods:
                homeless.append(pod)
        for pod in homeless:
            if chosen := scheduler.choose(pod):
                scheduler.bind(pod, chosen)
        return moved


def _is_only_a_restart(change: Change) -> bool:
    return bool(change.fields) and all(each.path[-1:] in _RESTARTS for each in change.fields)


def _either(change: Change) -> Obj:
    return change.old or change.new or {}


def _reverted(changes: list[Change]) -> Obj | None:
    """The object without these changes. None if it did not exist."""
    if changes[0].kind_of_change != CHANGED:
        return changes[0].old
    manifest = changes[0].new or {}
    if manifest["kind"] == "Node":
        status = dig(manifest, "status")
        status = status | {"allocatable": status.get("allocatable") or dig(status, "capacity")}
        if any(field.name == "taints" for change in changes for field in change.fields):  # they follow its conditions
            status["conditions"] = dig(changes[0].old, "status").get("conditions", [])
        manifest = manifest | {"status": status}
    for field in (field for change in changes for field in change.fields):
        manifest = _pruned(with_value(manifest, field.path, field.before), changes[0].old, field.path)
    return manifest


def _pruned(value: Obj, old: object, path: tuple[str | int, ...]) -> Obj:
    """Drop the maps on `path` that are left empty and were not there before, since an empty selector selects all."""
    if not path or not isinstance(value, dict) or not isinstance(step := path[0], str) or step not in value:
        return value
    earlier = old.get(step) if isinstance(old, dict) else None
    inner = _pruned(value[step], earlier, path[1:])
    return {k: v for k, v in value.items() if k != step} if inner == {} and earlier is None else value | {step: inner}


def _pods_of(store: Store, reference: str) -> list[Pod]:
    kind, key = Ref.of(reference)
    return [store.pods[key]] if kind == "Pod" and key in store.pods else store.pods_of(reference)
