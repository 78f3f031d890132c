"""DaemonSets: one pod for each eligible node."""

from collections import OrderedDict

from kubeplace.core import workloads
from kubeplace.core.cluster import daemon_from_pods
from kubeplace.core.model import NO_EXECUTE, Node, Obj, Pod, PodSpec, untolerated
from kubeplace.core.simulation.controllers.replica_set import ReplicaSetController


class DaemonSetController(ReplicaSetController):
    """A sync checks only the nodes that have changed, or whose pods have."""

    def prepare(self) -> None:
        nodes = self.world.store.nodes
        self._pods_by_node: dict[str, dict[str, Pod]] = {}
        for pod in [*self.pods(), *self.leaving.values()]:
            self._pods_by_node.setdefault(workloads.daemon_node(pod) or "", {})[pod.key] = pod
        self._changed = dict.fromkeys([*nodes, *self._pods_by_node] if self.workload else ())
        self._rules: PodSpec | None = workloads.daemon_spec(self.workload) if self.workload else None
        self._inferred_from_pods = None if self.workload else daemon_from_pods(self.world.history.start, self.reference)
        self._initial_nodes = set(nodes)
        # These three are kept only during a rollout.
        self._eligible: set[str] = set()
        self._in_progress: set[str] = set()  # the nodes that count against maxSurge or maxUnavailable
        self._to_update: OrderedDict[str, Pod] = OrderedDict()

    def node_changed(self, name: str) -> None:
        if self.workload or name in self._pods_by_node or name not in self._initial_nodes:
            self._changed[name] = None
            self.alarm.set()

    def observe(self, old: Pod | None, new: Pod | None) -> None:
        super().observe(old, new)
        if old:
            self._pods_by_node.get(name := workloads.daemon_node(old) or "", {}).pop(old.key, None)
            self._changed[name] = None
        if new and not new.finished:
            self._pods_by_node.setdefault(name := workloads.daemon_node(new) or "", {})[new.key] = new
            self._changed[name] = None

    def became_available(self, pod: Pod) -> None:
        self._changed[pod.node or ""] = None

    def update(self, workload: Obj | None) -> None:
        super().update(workload)
        self._rules = workloads.daemon_spec(workload) if workload else None
        self._changed.update(dict.fromkeys(self.world.store.nodes))
        self._eligible, self._in_progress, self._to_update = set(), set(), OrderedDict()

    def replacement_for(self, pod: Pod) -> Pod | None:
        return self.make(self.current, pod.name, workloads.daemon_node(pod))

    def due_for_update(self) -> list[Pod]:
        return self.outdated() if self.has_rolling_update else []

    def sync(self) -> None:
        has_outdated = any(pods for revision, pods in self.active.items() if revision != self.current)
        rolls = has_outdated and self.has_rolling_update
        surges = rolls and self._limits(1)[0] > 0
        while self._changed:
            names, self._changed = self._changed, {}
            for name in names:
                self._manage(name)
                if rolls:
                    self._roll(name, surges)
        room = sum(self._limits(len(self._eligible))) - len(self._in_progress) if rolls else 0
        for _ in range(min(room, len(self._to_update))):
            self._replace(*self._to_update.popitem(last=False), surges)

    def _limits(self, nodes: int) -> tuple[int, int]:
        """maxSurge and maxUnavailable, of which only one is above 0."""
        return workloads.DaemonSet(self.workload or {}).rollout_limits(nodes)

    def _manage(self, name: str) -> None:
        node, pods = self.world.store.nodes.get(name), list(self._pods_by_node.get(name, {}).values())
        if node and not pods and self._should_run_on(node):
            self.create(self.current, node=name)
        for pod in pods:
            if self._must_leave(node) if node else not pod.node:
                self.delete_pods(pod, "its DaemonSet no longer belongs on the node")

    def _roll(self, name: str, surges: bool) -> None:
        """Take the rollout steps that no limit applies to, and classify the node as in progress, waiting or done."""
        node = self.world.store.nodes.get(name)
        is_eligible = node is not None and self._should_run_on(node)
        pods = [pod for pod in self._pods_by_node.get(name, {}).values() if pod.active] if node else []
        new = next((pod for pod in pods if self.group_of(pod) == self.current), None)
        old = next((pod for pod in pods if self.group_of(pod) != self.current), None)
        waits = old and not new and (is_eligible or not surges)
        if old and waits and self.is_available(old):
            self._to_update[name] = old
        else:
            self._to_update.pop(name, None)
        if old and waits and not self.is_available(old):
            self._replace(name, old, surges)
        elif old and new and (not surges or self.is_available(new) or not self.is_available(old)):
            self.delete_pods(old, "rollout")
        if surges:
            is_in_progress = bool(old and new)
        else:
            needs_pod = bool(node and self._pods_by_node.get(name)) or is_eligible
            is_in_progress = needs_pod and name not in self._to_update and not (new and self.is_available(new))
        _set_membership(self._in_progress, name, is_in_progress)
        _set_membership(self._eligible, name, is_eligible)

    def _replace(self, node: str, old: Pod, surges: bool) -> None:
        if surges:
            self.create(self.current, node=node)
        else:
            self.delete_pods(old, "rollout")

    def _should_run_on(self, node: Node) -> bool:
        if self._rules:
            return workloads.daemon_runs_on(self._rules, node)
        return bool(self._inferred_from_pods and self._inferred_from_pods.runs_on(node))

    def _must_leave(self, node: Node) -> bool:
        if self._rules:
            evicting = untolerated(node.taints, self._rules.tolerations, (NO_EXECUTE,))
            return bool(evicting) or not self._rules.node_rules.admit(node)
        return bool(self._inferred_from_pods and not self._inferred_from_pods.rules.selector.matches(node.labels))


def _set_membership(names: set[str], name: str, belongs: bool) -> None:
    if belongs:
        names.add(name)
    else:
        names.discard(name)
