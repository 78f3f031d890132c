"""Scale-down's simulation of where the pods of the unneeded nodes would go.

A node is unneeded only if its pods fit elsewhere. The real autoscaler simulates every such move again at each scan,
which is too slow for a long run. Here the moves stay in one snapshot between scans. Changes to the cluster are
collected, `catch_up` copies them into the snapshot and marks the moves that they could invalidate, and `retry`
simulates only those again. The invariant is that after `retry`, every pod that must leave a cleared node has a place on
another node. If a pod finds none, its node is restored, unless the node is already being deleted.
"""

from collections.abc import Iterable
from itertools import accumulate

from kubeplace.addons.cluster_autoscaler.blockers import Blockers
from kubeplace.addons.cluster_autoscaler.cloud_provider import CloudProvider
from kubeplace.addons.cluster_autoscaler.upcoming_nodes import UpcomingNodes
from kubeplace.core import workloads
from kubeplace.core.cluster import NewNode
from kubeplace.core.model import (
    BUDGET,
    CPU,
    EVERY_POD,
    HOSTNAME,
    Node,
    Obj,
    Pod,
    PodClass,
    Tag,
    reference_to,
    storage,
    untolerated,
)
from kubeplace.core.simulation import QueueingHints

OrderedKeys = dict[str, None]  # an ordered set


class SimulatedMoves:
    def __init__(
        self,
        provider: CloudProvider,
        upcoming: UpcomingNodes,
        blockers: Blockers,
        hints: QueueingHints,
        last_nodes: dict[str, str],
    ) -> None:
        self.is_outdated = False  # set by a change that cannot be applied incrementally; the caller must rebuild
        self._provider, self._upcoming, self._blockers, self._hints = provider, upcoming, blockers, hints
        self._store, self._last_nodes = provider.world.store, last_nodes
        self._snapshot = upcoming.new_snapshot()
        self._ordered, self._expected = set(upcoming.templates()), upcoming.expected_pods()
        self._cleared: dict[str, OrderedKeys] = {}  # nodes removed from the snapshot, each with its moved pods
        self._moved: dict[str, tuple[str, PodClass]] = {}  # each moved pod's real node, and its class
        self._moved_by_class: dict[PodClass, OrderedKeys] = {}
        self._watching: dict[Tag, dict[PodClass, None]] = {}  # moved classes that a pod with the tag can affect
        self._changed_pods: OrderedKeys = {}
        self._changed_nodes: OrderedKeys = {}
        self._to_retry: OrderedKeys = {}
        for name in (*self._ordered, *provider.unready, *provider.deleting):
            self._snapshot.set_closed(name, True)

    def pod_changed(self, key: str) -> None:
        self._changed_pods[key] = None

    def node_changed(self, name: str) -> None:
        self._changed_nodes[name] = None

    def object_changed(self, old: Obj | None, new: Obj | None) -> None:
        kind = (obj := new or old or {})["kind"]
        # No filter reads these, except for the selectors of default spread constraints.
        if kind == BUDGET or workloads.is_workload(obj):
            if new:
                self._snapshot.store.put(new)
        elif not (kind == "CSINode" and old is None) and not (kind == storage.CLAIM and new is None):
            self.is_outdated = True

    def release(self) -> None:
        self._snapshot.release()

    def catch_up(self) -> None:
        """Apply the cluster's changes to the snapshot, and mark the moves that they may invalidate for `retry`."""
        self._sync_upcoming_nodes()
        nodes, self._changed_nodes = self._changed_nodes, {}
        for name in nodes:
            self._sync_node(name)
        expected = self._upcoming.expected_pods()
        self._changed_pods.update(dict.fromkeys(key for key, _ in sorted(expected.items() ^ self._expected.items())))
        self._expected = expected
        keys, self._changed_pods = self._changed_pods, {}
        changed = {pod.cls: pod for key in keys for pod in self._sync_pod(key)}
        for pod in changed.values():
            self._invalidate_moves_affected_by(pod)

    def retry(self) -> list[str]:
        """Simulate each marked move again. Returns the nodes that were restored because a pod found no place."""
        failed = []
        keys, self._to_retry = self._to_retry, {}
        for key in keys:
            if key in self._moved and not self._move(key):
                node = self._moved[key][0]
                if node not in self._provider.deleting:
                    self.restore(node)
                    failed.append(node)
        return failed

    def pods_on(self, name: str) -> list[Pod]:
        """The node's own pods, and those that were moved to it."""
        return self._snapshot.store.pods_on(name)

    def clear(self, name: str) -> str:
        """Remove the node from the snapshot and move all its pods, including those that were moved to it.

        Returns "" on success. If a pod finds no place, everything is undone and the reason is returned.
        """
        pods = [pod for pod in self.pods_on(name) if self._must_move(pod, name)]
        self._snapshot.hide(name)
        for pod in pods:
            self._snapshot.unbind(pod)
        for moved, pod in enumerate(pods):
            if not self._place(pod):
                self._snapshot.add(NewNode(self._store.nodes[name], pods, None))
                return f"can reschedule only {moved} out of {len(pods)} pods"
        self._cleared[name] = {}
        for pod in pods:
            self._record_move(pod, name)
        return ""

    def lacks_room_for(self, name: str) -> bool:
        """A cheap precheck that `clear` would fail: the pods request more CPU than all other nodes have free."""
        room = self._snapshot.free_cpu_excluding(name)
        wanted = (pod.demand.get(CPU, 0) for pod in self.pods_on(name) if self._must_move(pod, name))
        return any(so_far > room for so_far in accumulate(wanted))

    def clear_unchecked(self, name: str) -> None:
        """Remove a node that is empty or being deleted, without a check. `retry` finds places for the pods on it."""
        if name not in self._cleared:
            self._cleared[name] = {}
            self._snapshot.hide(name)
            for pod in self.pods_on(name):
                if self._must_move(pod, name):
                    self._record_move(pod, name)
                    self._snapshot.unbind(pod)
                    self._to_retry[pod.key] = None

    def restore(self, name: str) -> None:
        """Put a cleared node back, with its own pods."""
        if name in self._cleared:
            keys = [*self._cleared[name]]
            for key in keys:
                self._forget_move(key)
            del self._cleared[name]
            self._snapshot.add(NewNode(self._store.nodes[name], [self._store.pods[key] for key in keys], None))

    def _must_move(self, pod: Pod, name: str) -> bool:
        """A pod that was evicted from a node that is being deleted already has a replacement, so it need not move."""
        return self._blockers.must_move(pod) and (pod.active or name not in self._provider.deleting)

    def _move(self, key: str) -> bool:
        if pod := self._bound_in_snapshot(key):
            self._snapshot.unbind(pod)
        return self._place(self._store.pods[key])

    def _bound_in_snapshot(self, key: str) -> Pod | None:
        """The snapshot's version of the pod, or None while it has no node there."""
        pod = self._snapshot.store.pods.get(key)
        return pod if pod and pod.node else None

    def _place(self, pod: Pod) -> bool:
        if place := self._snapshot.place(pod.unbound(), hint=self._last_nodes.get(pod.key, "")):
            self._last_nodes[pod.key] = place
        return bool(place)

    def _record_move(self, pod: Pod, name: str) -> None:
        if pod.key in self._moved or self._store.pods[pod.key].node != name:
            return  # a pod that moves again stays recorded under its real node, and a Pending pod has none
        self._moved[pod.key] = name, pod.cls
        self._cleared[name][pod.key] = None
        if pod.cls not in self._moved_by_class:
            for tag in self._hints.hint(pod).pods:
                self._watching.setdefault(tag, {})[pod.cls] = None
        self._moved_by_class.setdefault(pod.cls, {})[pod.key] = None

    def _forget_move(self, key: str) -> None:
        name, cls = self._moved.pop(key)
        del self._cleared[name][key]
        del self._moved_by_class[cls][key]

    def _sync_upcoming_nodes(self) -> None:
        templates = self._upcoming.templates()
        if templates.keys() == self._ordered:
            return
        for name in sorted(self._ordered - templates.keys()):
            self._snapshot.remove_node(name)
        for name in sorted(templates.keys() - self._ordered):
            self._snapshot.set_closed(name, True)
            self._snapshot.add(templates[name])
        self._ordered = set(templates)
        self._invalidate_spread_moves()

    def _sync_node(self, name: str) -> None:
        snapshot, node = self._snapshot, self._store.nodes.get(name)
        old, was_closed = snapshot.store.nodes.get(name), name in snapshot.closed
        if node is None:
            self._invalidate_moves_to(name)
            snapshot.hide(name)
            for key in [*self._cleared.get(name, ())]:
                self._forget_move(key)
                self.pod_changed(key)
            self._cleared.pop(name, None)
            return
        is_closed = name in self._provider.unready or name in self._provider.deleting
        snapshot.set_closed(name, is_closed)
        if is_closed != was_closed or old is None or not _same_to_filters(old, node):
            snapshot.replace_node(node)
            self._invalidate_moves_to(name)
        if name not in self._cleared:
            snapshot.add(NewNode(node, [], self._store.all("CSINode").get(name)))
        if old is None or not old.equals_ignoring_taints(node):
            self._invalidate_spread_moves()

    def _sync_pod(self, key: str) -> list[Pod]:
        """Update one pod in the snapshot. Returns its old and new versions, if the change can affect other pods."""
        snapshot, pod = self._snapshot, self._store.pods.get(key)
        if pod and not pod.node and key in self._expected:
            pod = pod.bound_to(self._expected[key])
        name = pod.occupied_node if pod and not self._upcoming.is_expendable(pod) else None
        old = self._bound_in_snapshot(key)
        is_to_move = bool(pod and name in self._cleared and key not in self._expected and self._must_move(pod, name))
        if key in self._moved:
            is_same_move = pod and is_to_move and self._moved[key] == (name, pod.cls)
            if is_same_move and pod and old and _filter_inputs(old) == _filter_inputs(pod):
                return []
            self._forget_move(key)
        elif old and pod and old.occupied_node == name and (old.cls, old.demand) == (pod.cls, pod.demand):
            snapshot.put(pod)
            return [pod] if name and old.terminating != pod.terminating else []
        if pod and name:
            if old:
                snapshot.unbind(old)
            self._sync_claims(pod)
            if is_to_move:
                self._record_move(pod, name)
                self._to_retry[key] = None
            else:
                self._make_room(pod, name)
                snapshot.put(pod)
        elif key in snapshot.store.pods:
            snapshot.remove(key)
        return [each for each in (old, pod) if each and each.occupied_node]

    def _make_room(self, pod: Pod, name: str) -> None:
        """Undo simulated moves to this node until the pod fits.

        The latest moves are undone first, because the real autoscaler moves pods in order.
        """
        undone = []
        for moved_pod in (each for each in reversed(self.pods_on(name)) if each.key in self._moved):
            if self._snapshot.has_room(pod, name) and self._snapshot.passes(pod, name):
                break
            self._snapshot.unbind(moved_pod)
            undone.append(moved_pod.key)
        self._to_retry.update(dict.fromkeys(reversed(undone)))

    def _sync_claims(self, pod: Pod) -> None:
        """Copy the pod's storage objects. Claims are created and bound with their pods, without notifying watchers."""
        for obj in storage.objects_of(self._store, pod.cls.claims):
            if self._snapshot.store.find(reference_to(obj)) is not obj:
                self._snapshot.put_object(obj)

    def _invalidate_moves_to(self, name: str) -> None:
        self._to_retry.update((pod.key, None) for pod in self.pods_on(name) if pod.key in self._moved)

    def _invalidate_spread_moves(self) -> None:
        """Mark the moves of pods with a hard spread constraint: a new or relabelled node may be a new domain."""
        for cls, keys in self._moved_by_class.items():
            if any(rule.hard for rule in cls.spec.spread):
                self._to_retry.update(keys)

    def _invalidate_moves_affected_by(self, changed: Pod) -> None:
        """Mark the moves to other nodes that adding or removing this pod may invalidate.

        Only one pod per class and topology domain is checked, since the others would get the same result.
        """
        changed_topologies = _cross_node_topologies(changed)
        for cls in {cls: None for tag in changed.cls.tags for cls in self._watching.get(tag, ())}:
            pods = [pod for key in self._moved_by_class[cls] if (pod := self._bound_in_snapshot(key))]
            if not pods:
                continue
            topologies = [
                *changed_topologies,
                *_cross_node_topologies(pods[0]),
                *(s.topology for s in self._hints.scopes(pods[0])),
            ]
            if cls.claims or cls in self._watching.get(EVERY_POD, ()):
                self._to_retry.update((pod.key, None) for pod in pods)
            elif topologies:
                for same_domain in self._by_domain(pods, topologies):
                    if not self._still_passes(same_domain[0]):
                        self._to_retry.update((pod.key, None) for pod in same_domain)

    def _by_domain(self, pods: list[Pod], topologies: list[str]) -> Iterable[list[Pod]]:
        same_domain: dict[object, list[Pod]] = {}
        for pod in pods:
            node = self._store.nodes.get(pod.node or "")
            same_domain.setdefault(node and tuple(map(node.labels.get, topologies)), []).append(pod)
        return same_domain.values()

    def _still_passes(self, pod: Pod) -> bool:
        self._snapshot.unbind(pod)
        passes = self._snapshot.passes(pod, pod.node or "")
        self._snapshot.put(pod)
        return passes


def _filter_inputs(pod: Pod) -> object:
    """The parts of a bound pod that filters read."""
    return pod.cls, pod.demand, pod.terminating


def _same_to_filters(old: Node, new: Node) -> bool:
    same_taints = untolerated(old.taints, ()) == untolerated(new.taints, ())
    return same_taints and old.cordoned == new.cordoned and old.equals_ignoring_taints(new)


def _cross_node_topologies(pod: Pod) -> list[str]:
    """The topology keys of the pod's required affinity terms.

    Per-hostname anti-affinity is left out, because the filters check it when a pod is added to the node.
    """
    required = (term for term in pod.spec.terms if term.weight is None)
    return [term.topology for term in required if term.attracts or term.topology != HOSTNAME]
