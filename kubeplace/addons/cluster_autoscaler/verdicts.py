"""Whether some Pending pods would fit a new node of a group. A verdict stands until something bears on it."""

from itertools import takewhile
from typing import NamedTuple
from weakref import WeakKeyDictionary

from kubeplace.addons.cluster_autoscaler.cloud_provider import KUBE_PROXY, CloudProvider
from kubeplace.addons.cluster_autoscaler.estimator import spare
from kubeplace.addons.cluster_autoscaler.groups import Group
from kubeplace.addons.cluster_autoscaler.snapshot import Objections, Snapshot
from kubeplace.addons.cluster_autoscaler.upcoming_nodes import UpcomingNodes
from kubeplace.core.cluster import NewNode
from kubeplace.core.model import CPU, HOSTNAME, WITH_VOLUMES, Pod, Spread, Store
from kubeplace.core.scheduler import SKEWED, ClusterEvent, FrameworkPlugin, PodTopologySpread, profile_for
from kubeplace.core.simulation import QueuedPods, QueueingHints


class _Verdict(NamedTuple):
    objections: list[str]
    template: NewNode
    version: int | None  # of the queued pods; None if no other pod or node can change it


class Verdicts:
    """A snapshot of the whole cluster is slow to build, so it is the last thing to be asked."""

    def __init__(self, provider: CloudProvider, upcoming_nodes: UpcomingNodes, hints: QueueingHints) -> None:
        self._upcoming_nodes, self._hints, self._world = upcoming_nodes, hints, provider.world
        self._known: WeakKeyDictionary[QueuedPods, dict[Group, _Verdict]] = WeakKeyDictionary()
        self._templates: dict[Group, NewNode] = {}
        self._apart: Snapshot | None = None  # holds the templates, and no other node

    def begin_scan(self, templates: dict[Group, NewNode]) -> None:
        """`templates` holds that of each group that may be asked about in this scan."""
        if templates != self._templates:
            self._templates, self._apart = templates, None

    def objections(self, queued: QueuedPods, groups: list[Group]) -> dict[Group, list[str]]:
        verdicts = self._known.setdefault(queued, {})
        if outdated := [group for group in groups if not self._stands(verdicts.get(group), queued, group)]:
            skewed = self._skewed_on_their_models(queued, outdated)
            for group in outdated:
                verdicts[group] = self._judge(queued, group, verdicts.get(group), group in skewed)
        return {group: verdicts[group].objections for group in groups}

    def _stands(self, verdict: _Verdict | None, queued: QueuedPods, group: Group) -> bool:
        if verdict is None or verdict.template is not self._templates[group]:
            return False
        return verdict.version is None or verdict.version == queued.version

    def _judge(self, queued: QueuedPods, group: Group, earlier: _Verdict | None, is_skewed: bool) -> _Verdict:
        """`is_skewed` says that the spread refuses the node. That is the verdict if no earlier filter does too."""
        pod, template = queued.sample, self._templates[group]
        skewed = _Verdict([SKEWED.message], template, queued.version)
        if earlier and earlier.template is template:
            if is_skewed and earlier.objections == skewed.objections:
                return skewed
        elif WITH_VOLUMES not in pod.cls.tags:
            objections = self._objections_apart(pod, template)
            if self._are_lasting(objections, pod):
                return self._worded(objections, queued, group)
            if is_skewed and self._spread_speaks_next(pod):
                return skewed
        return self._worded(self._objections_in_cluster(pod, template), queued, group)

    def _objections_apart(self, pod: Pod, template: NewNode) -> Objections:
        """With no cluster around the node, so only those of the filters that go by the node alone are true."""
        if not self._apart:
            store = Store()
            store.version = self._world.store.version
            self._apart = Snapshot(store, self._world.scheduler_on, self._hints)
            for each in self._templates.values():
                self._apart.add(spare(each, 0))
        return self._apart.objections(pod, spare(template, 0).node.name)

    def _objections_in_cluster(self, pod: Pod, template: NewNode) -> Objections:
        snapshot, new = self._upcoming_nodes.snapshot(), spare(template, 0)
        if new.node.name not in snapshot.store.nodes and not snapshot.placeholders_matter:
            snapshot.expect(spare(other, 0) for other in self._templates.values())
        snapshot.add(new)
        objections = snapshot.objections(pod, new.node.name)
        snapshot.take_out(new.node.name)
        return objections

    def _worded(self, objections: Objections, queued: QueuedPods, group: Group) -> _Verdict:
        template, failures = self._templates[group], [failure for _, failure in objections]
        if [failure.resource for failure in failures] == [CPU] and KUBE_PROXY in template.pods:
            self._mention_proxy(group, queued.sample.demand[CPU] - template.free[CPU])
        version = None if self._are_lasting(objections, queued.sample) else queued.version
        return _Verdict([failure.message for failure in failures], template, version)

    def _are_lasting(self, objections: Objections, pod: Pod) -> bool:
        plugin = objections[0][0] if objections else None
        return plugin is not None and self._goes_by_the_node_alone(plugin, pod)

    def _goes_by_the_node_alone(self, plugin: FrameworkPlugin, pod: Pod) -> bool:
        """Whether the filter says that no other pod, node or object can change its mind."""
        hint = plugin.queueing_hint(pod, profile_for(pod, self._world.profiles).args.get(plugin.name, {}))
        return not hint.pods and not hint.domains and ClusterEvent.OBJECT_CHANGED not in hint.events

    def _spread_speaks_next(self, pod: Pod) -> bool:
        """Whether every filter before the spread goes by the node alone."""
        filters = self._world.scheduler_for(pod).framework_for(pod).filters
        before = takewhile(lambda plugin: not isinstance(plugin, PodTopologySpread), filters)
        return all(self._goes_by_the_node_alone(plugin, pod) for plugin in before)

    def _skewed_on_their_models(self, queued: QueuedPods, groups: list[Group]) -> list[Group]:
        """A new node shares its model's zone, so the real scheduler's view of that zone holds for it too."""
        pod = queued.sample
        rules = [rule for rule in pod.spec.spread if rule.hard]
        if not rules or self._upcoming_nodes.differs_for(queued):
            return []
        if profile_for(pod, self._world.profiles).has_custom_filter:
            return []  # it may come before the spread, and have other words
        if any(rule.topology == HOSTNAME or rule.honors_taints or rule.min_domains > 1 for rule in rules):
            return []
        framework = self._world.scheduler_for(pod).framework_for(pod)
        skewed = framework.table.everywhere(False)
        for plugin in framework.filters:
            if isinstance(plugin, PodTopologySpread):
                for failure, nodes in zip(plugin.failures, plugin.filter(()), strict=True):
                    skewed |= nodes if failure is SKEWED else False
        rows = framework.table.rows
        return [g for g in groups if g.model and skewed[rows[g.model]] and self._shares_domains(g, rules)]

    def _shares_domains(self, group: Group, rules: list[Spread]) -> bool:
        model, new = self._world.store.nodes[group.model].labels, self._templates[group].node.labels
        return all(rule.topology in new and new[rule.topology] == model.get(rule.topology) for rule in rules)

    def _mention_proxy(self, group: Group, short: int) -> None:
        if short <= KUBE_PROXY.demand[CPU]:
            self._world.note(
                "The autoscaler keeps 100m of CPU for kube-proxy in a group that it has seen no node of,"
                f" and so finds {group.name} just too small for some pods."
            )
