"""Where the pods of the unneeded nodes would go.

The real autoscaler tries every move again at each scan. Here the moves stay in a snapshot that follows the cluster,
and a scan tries again only those that some change bears on.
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

Keys = dict[str, None]  # a set that keeps its order


class SimulatedMoves:
    def __init__(
        self,
        provider: CloudProvider,
        upcoming: UpcomingNodes,
        blockers: Blockers,
        hints: QueueingHints,
        last_places: dict[str, str],
    ) -> None:
        self.is_outdated = False  # whether something changed that it cannot follow, so that a new one is needed
        self._provider, self._upcoming, self._blockers, self._hints = provider, upcoming, blockers, hints
        self._store, self._last_places = provider.world.store, last_places
        self._snapshot = upcoming.new_snapshot()
        self._ordered, self._expected = set(upcoming.templates()), upcoming.expected_pods()
        self._cleared: dict[str, Keys] = {}  # the nodes that are gone from the snapshot, each with its moved pods
        self._moved: dict[str, tuple[str, PodClass]] = {}  # each moved pod's real node
        self._moved_of: dict[PodClass, Keys] = {}
        self._watching: dict[Tag, dict[PodClass, None]] = {}  # the moved pods that a pod with the tag bears on
        self._changed_pods: Keys = {}
        self._changed_nodes: Keys = {}
        self._to_retry: Keys = {}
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
        """Bring the changes to the cluster into the snapshot. `retry` then mends the moves that they bear on."""
        self._follow_orders()
        nodes, self._changed_nodes = self._changed_nodes, {}
        for name in nodes:
            self._follow_node(name)
        expected = self._upcoming.expected_pods()
        self._changed_pods.update(dict.fromkeys(key for key, _ in sorted(expected.items() ^ self._expected.items())))
        self._expected = expected
        keys, self._changed_pods = self._changed_pods, {}
        changed = {pod.cls: pod for key in keys for pod in self._follow_pod(key)}
        for pod in changed.values():
            self._suspect_neighbours_of(pod)

    def retry(self) -> list[str]:
        """Find a place again for each move in doubt. Returns the nodes that are put back, as one of theirs has none."""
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
        """Take the node out and move its pods, and its guests. If one finds no place, undo it all and say so."""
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
            self._remember(pod, name)
        return ""

    def lacks_room_for(self, name: str) -> bool:
        """A quick test that `clear` would fail: the pods ask for more CPU than all the other nodes have free."""
        room = self._snapshot.room_beside(name)
        wanted = (pod.demand.get(CPU, 0) for pod in self.pods_on(name) if self._must_move(pod, name))
        return any(so_far > room for so_far in accumulate(wanted))

    def clear_anyway(self, name: str) -> None:
        """Take out a node that is empty or on its way out. `retry` finds places for the pods on it."""
        if name not in self._cleared:
            self._cleared[name] = {}
            self._snapshot.hide(name)
            for pod in self.pods_on(name):
                if self._must_move(pod, name):
                    self._remember(pod, name)
                    self._snapshot.unbind(pod)
                    self._to_retry[pod.key] = None

    def restore(self, name: str) -> None:
        """Put a cleared node back, with its own pods."""
        if name in self._cleared:
            keys = [*self._cleared[name]]
            for key in keys:
                self._forget(key)
            del self._cleared[name]
            self._snapshot.add(NewNode(self._store.nodes[name], [self._store.pods[key] for key in keys], None))

    def _must_move(self, pod: Pod, name: str) -> bool:
        """A pod that was evicted from a node on its way out has a replacement already."""
        return self._blockers.must_move(pod) and (pod.active or name not in self._provider.deleting)

    def _move(self, key: str) -> bool:
        if pod := self._on_a_node(key):
            self._snapshot.unbind(pod)
        return self._place(self._store.pods[key])

    def _on_a_node(self, key: str) -> Pod | None:
        """The pod as the snapshot has it, unless it is between two nodes there."""
        pod = self._snapshot.store.pods.get(key)
        return pod if pod and pod.node else None

    def _place(self, pod: Pod) -> bool:
        if place := self._snapshot.place(pod.unbound(), hint=self._last_places.get(pod.key, "")):
            self._last_places[pod.key] = place
        return bool(place)

    def _remember(self, pod: Pod, name: str) -> None:
        if pod.key in self._moved or self._store.pods[pod.key].node != name:
            return  # a guest stays its own node's, and a Pending pod is no node's
        self._moved[pod.key] = name, pod.cls
        self._cleared[name][pod.key] = None
        if pod.cls not in self._moved_of:
            for tag in self._hints.hint(pod).pods:
                self._watching.setdefault(tag, {})[pod.cls] = None
        self._moved_of.setdefault(pod.cls, {})[pod.key] = None

    def _forget(self, key: str) -> None:
        name, cls = self._moved.pop(key)
        del self._cleared[name][key]
        del self._moved_of[cls][key]

    def _follow_orders(self) -> None:
        templates = self._upcoming.templates()
        if templates.keys() == self._ordered:
            return
        for name in sorted(self._ordered - templates.keys()):
            self._snapshot.take_out(name)
        for name in sorted(templates.keys() - self._ordered):
            self._snapshot.set_closed(name, True)
            self._snapshot.add(templates[name])
        self._ordered = set(templates)
        self._suspect_spreads()

    def _follow_node(self, name: str) -> None:
        snapshot, node = self._snapshot, self._store.nodes.get(name)
        old, was_closed = snapshot.store.nodes.get(name), name in snapshot.closed
        if node is None:
            self._suspect_guests_on(name)
            snapshot.hide(name)
            for key in [*self._cleared.get(name, ())]:
                self._forget(key)
                self.pod_changed(key)
            self._cleared.pop(name, None)
            return
        is_closed = name in self._provider.unready or name in self._provider.deleting
        snapshot.set_closed(name, is_closed)
        if is_closed != was_closed or old is None or not _filters_see_same(old, node):
            snapshot.replace_node(node)
            self._suspect_guests_on(name)
        if name not in self._cleared:
            snapshot.add(NewNode(node, [], self._store.all("CSINode").get(name)))
        if old is None or not old.is_built_as(node):
            self._suspect_spreads()

    def _follow_pod(self, key: str) -> list[Pod]:
        """Returns the pod, as it was or as it is, if its change can bear on other pods."""
        snapshot, pod = self._snapshot, self._store.pods.get(key)
        if pod and not pod.node and key in self._expected:
            pod = pod.bound_to(self._expected[key])
        name = pod.occupied_node if pod and not self._upcoming.is_expendable(pod) else None
        old = self._on_a_node(key)
        is_to_move = bool(pod and name in self._cleared and key not in self._expected and self._must_move(pod, name))
        if key in self._moved:
            if pod and is_to_move and self._moved[key] == (name, pod.cls) and old and _presence(old) == _presence(pod):
                return []
            self._forget(key)
        elif old and pod and old.occupied_node == name and (old.cls, old.demand) == (pod.cls, pod.demand):
            snapshot.put(pod)
            return [pod] if name and old.terminating != pod.terminating else []
        if pod and name:
            if old:
                snapshot.unbind(old)
            self._follow_claims(pod)
            if is_to_move:
                self._remember(pod, name)
                self._to_retry[key] = None
            else:
                self._make_room(pod, name)
                snapshot.put(pod)
        elif key in snapshot.store.pods:
            snapshot.remove(key)
        return [each for each in (old, pod) if each and each.occupied_node]

    def _make_room(self, pod: Pod, name: str) -> None:
        """Turn guests out until the pod passes. The real autoscaler moves them in order, so the last ones lose."""
        turned_out = []
        for guest in (each for each in reversed(self.pods_on(name)) if each.key in self._moved):
            if self._snapshot.has_room(pod, name) and self._snapshot.passes(pod, name):
                break
            self._snapshot.unbind(guest)
            turned_out.append(guest.key)
        self._to_retry.update(dict.fromkeys(reversed(turned_out)))

    def _follow_claims(self, pod: Pod) -> None:
        """Claims are made and bound along with their pods, and nobody is told."""
        for obj in storage.objects_of(self._store, pod.cls.claims):
            if self._snapshot.store.find(reference_to(obj)) is not obj:
                self._snapshot.put_object(obj)

    def _suspect_guests_on(self, name: str) -> None:
        self._to_retry.update((pod.key, None) for pod in self.pods_on(name) if pod.key in self._moved)

    def _suspect_spreads(self) -> None:
        """A node that comes or is relabelled may be a new domain."""
        for cls, keys in self._moved_of.items():
            if any(rule.hard for rule in cls.spec.spread):
                self._to_retry.update(keys)

    def _suspect_neighbours_of(self, changed: Pod) -> None:
        """The moves to other nodes that a pod's coming or going bears on. One stands for its like in its domain."""
        theirs = _wide_topologies(changed)
        for cls in {cls: None for tag in changed.cls.tags for cls in self._watching.get(tag, ())}:
            pods = [pod for key in self._moved_of[cls] if (pod := self._on_a_node(key))]
            if not pods:
                continue
            topologies = [*theirs, *_wide_topologies(pods[0]), *(s.topology for s in self._hints.scopes(pods[0]))]
            if cls.claims or cls in self._watching.get(EVERY_POD, ()):
                self._to_retry.update((pod.key, None) for pod in pods)
            elif topologies:
                for alike in self._by_domain(pods, topologies):
                    if not self._still_passes(alike[0]):
                        self._to_retry.update((pod.key, None) for pod in alike)

    def _by_domain(self, pods: list[Pod], topologies: list[str]) -> Iterable[list[Pod]]:
        alike: dict[object, list[Pod]] = {}
        for pod in pods:
            node = self._store.nodes.get(pod.node or "")
            alike.setdefault(node and tuple(map(node.labels.get, topologies)), []).append(pod)
        return alike.values()

    def _still_passes(self, pod: Pod) -> bool:
        self._snapshot.unbind(pod)
        passes = self._snapshot.passes(pod, pod.node or "")
        self._snapshot.put(pod)
        return passes


def _presence(pod: Pod) -> object:
    """All that a filter reads of a pod on a node."""
    return pod.cls, pod.demand, pod.terminating


def _filters_see_same(old: Node, new: Node) -> bool:
    same_taints = untolerated(old.taints, ()) == untolerated(new.taints, ())
    return same_taints and old.cordoned == new.cordoned and old.is_built_as(new)


def _wide_topologies(pod: Pod) -> list[str]:
    """Those of its required terms, but for anti-affinity on one node, which the filters check when a pod comes."""
    required = (term for term in pod.spec.terms if term.weight is None)
    return [term.topology for term in required if term.attracts or term.topology != HOSTNAME]
