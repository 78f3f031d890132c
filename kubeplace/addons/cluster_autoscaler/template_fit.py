"""Whether Pending pods would fit a new node of each group.

The exact answer needs a snapshot of the whole cluster, which is slow to build, and scale-up asks at every scan. So each
result is cached until the group's template changes, or until the queue raises the pods' `version`. On a miss, two
shortcuts come before the snapshot. First the template is tried alone: a failure of a filter that reads only the node,
such as a taint, holds in any cluster. Second, if topology spread rejects the member that the template was copied from,
it also rejects a new node in the same domains. Both must give the messages that the snapshot would.
"""

from itertools import takewhile
from typing import NamedTuple
from weakref import WeakKeyDictionary

from kubeplace.addons.cluster_autoscaler.cloud_provider import KUBE_PROXY, CloudProvider
from kubeplace.addons.cluster_autoscaler.estimator import numbered_node
from kubeplace.addons.cluster_autoscaler.groups import Group
from kubeplace.addons.cluster_autoscaler.snapshot import FilterFailures, Snapshot
from kubeplace.addons.cluster_autoscaler.upcoming_nodes import UpcomingNodes
from kubeplace.core.cluster import NewNode
from kubeplace.core.model import CPU, HOSTNAME, WITH_VOLUMES, Pod, Spread, Store
from kubeplace.core.scheduler import SKEWED, ClusterEvent, FrameworkPlugin, PodTopologySpread, profile_for
from kubeplace.core.simulation import QueuedPods, QueueingHints


class _Fit(NamedTuple):
    messages: list[str]
    template: NewNode
    version: int | None  # the queued pods' version; None if no other pod or node can change the result


class TemplateFits:
    def __init__(self, provider: CloudProvider, upcoming_nodes: UpcomingNodes, hints: QueueingHints) -> None:
        self._upcoming_nodes, self._hints, self._world = upcoming_nodes, hints, provider.world
        self._cache: WeakKeyDictionary[QueuedPods, dict[Group, _Fit]] = WeakKeyDictionary()
        self._templates: dict[Group, NewNode] = {}
        self._isolated: Snapshot | None = None  # a snapshot with only the templates

    def begin_scan(self, templates: dict[Group, NewNode]) -> None:
        """`templates` must include every group that `failures` may be asked about in this scan."""
        if templates != self._templates:
            self._templates, self._isolated = templates, None

    def failures(self, queued: QueuedPods, groups: list[Group]) -> dict[Group, list[str]]:
        """The filters' messages against a new node of each group. An empty list means that the pods fit."""
        fits = self._cache.setdefault(queued, {})
        if outdated := [group for group in groups if not self._is_valid(fits.get(group), queued, group)]:
            skewed = self._skewed_on_sample_nodes(queued, outdated)
            for group in outdated:
                fits[group] = self._evaluate(queued, group, fits.get(group), group in skewed)
        return {group: fits[group].messages for group in groups}

    def _is_valid(self, fit: _Fit | None, queued: QueuedPods, group: Group) -> bool:
        if fit is None or fit.template is not self._templates[group]:
            return False
        return fit.version is None or fit.version == queued.version

    def _evaluate(self, queued: QueuedPods, group: Group, earlier: _Fit | None, is_skewed: bool) -> _Fit:
        """`is_skewed` means that topology spread rejects the node. An earlier filter's failure takes precedence."""
        pod, template = queued.sample, self._templates[group]
        skewed = _Fit([SKEWED.message], template, queued.version)
        if earlier and earlier.template is template:
            if is_skewed and earlier.messages == skewed.messages:
                return skewed
        elif WITH_VOLUMES not in pod.cls.tags:
            failures = self._failures_in_isolation(pod, template)
            if self._are_permanent(failures, pod):
                return self._to_fit(failures, queued, group)
            if is_skewed and self._only_node_filters_precede_spread(pod):
                return skewed
        return self._to_fit(self._failures_in_cluster(pod, template), queued, group)

    def _failures_in_isolation(self, pod: Pod, template: NewNode) -> FilterFailures:
        """Filter the template without the cluster. Only failures of filters that read just the node are reliable."""
        if not self._isolated:
            store = Store()
            store.version = self._world.store.version
            self._isolated = Snapshot(store, self._world.scheduler_on, self._hints)
            for each in self._templates.values():
                self._isolated.add(numbered_node(each, 0))
        return self._isolated.failures(pod, numbered_node(template, 0).node.name)

    def _failures_in_cluster(self, pod: Pod, template: NewNode) -> FilterFailures:
        snapshot, new = self._upcoming_nodes.snapshot(), numbered_node(template, 0)
        if new.node.name not in snapshot.store.nodes and not snapshot.placeholders_skew_spread:
            snapshot.add_placeholders(numbered_node(other, 0) for other in self._templates.values())
        snapshot.add(new)
        failures = snapshot.failures(pod, new.node.name)
        snapshot.remove_node(new.node.name)
        return failures

    def _to_fit(self, failures: FilterFailures, queued: QueuedPods, group: Group) -> _Fit:
        template, reasons = self._templates[group], [failure for _, failure in failures]
        if [failure.resource for failure in reasons] == [CPU] and KUBE_PROXY in template.pods:
            self._note_kube_proxy(group, queued.sample.demand[CPU] - template.free[CPU])
        version = None if self._are_permanent(failures, queued.sample) else queued.version
        return _Fit([failure.message for failure in reasons], template, version)

    def _are_permanent(self, failures: FilterFailures, pod: Pod) -> bool:
        plugin = failures[0][0] if failures else None
        return plugin is not None and self._reads_only_the_node(plugin, pod)

    def _reads_only_the_node(self, plugin: FrameworkPlugin, pod: Pod) -> bool:
        """Whether the filter's queueing hint says that no other pod, node or object can change its result."""
        hint = plugin.queueing_hint(pod, profile_for(pod, self._world.profiles).args.get(plugin.name, {}))
        return not hint.pods and not hint.domains and ClusterEvent.OBJECT_CHANGED not in hint.events

    def _only_node_filters_precede_spread(self, pod: Pod) -> bool:
        """Whether every filter before PodTopologySpread reads only the node."""
        filters = self._world.scheduler_for(pod).framework_for(pod).filters
        before = takewhile(lambda plugin: not isinstance(plugin, PodTopologySpread), filters)
        return all(self._reads_only_the_node(plugin, pod) for plugin in before)

    def _skewed_on_sample_nodes(self, queued: QueuedPods, groups: list[Group]) -> list[Group]:
        """The groups whose sample node topology spread rejects. A new node in the same domains is rejected too."""
        pod = queued.sample
        rules = [rule for rule in pod.spec.spread if rule.hard]
        if not rules or self._upcoming_nodes.may_differ_from_scheduler(queued):
            return []
        if profile_for(pod, self._world.profiles).has_custom_filter:
            return []  # it may run before the spread filter, and give a different message
        if any(rule.topology == HOSTNAME or rule.honors_taints or rule.min_domains > 1 for rule in rules):
            return []
        framework = self._world.scheduler_for(pod).framework_for(pod)
        skewed = framework.table.everywhere(False)
        for plugin in framework.filters:
            if isinstance(plugin, PodTopologySpread):
                for failure, nodes in zip(plugin.failures, plugin.filter(()), strict=True):
                    skewed |= nodes if failure is SKEWED else False
        rows = framework.table.rows
        return [g for g in groups if g.sample_node and skewed[rows[g.sample_node]] and self._shares_domains(g, rules)]

    def _shares_domains(self, group: Group, rules: list[Spread]) -> bool:
        sample_node, new = self._world.store.nodes[group.sample_node].labels, self._templates[group].node.labels
        return all(rule.topology in new and new[rule.topology] == sample_node.get(rule.topology) for rule in rules)

    def _note_kube_proxy(self, group: Group, shortfall: int) -> None:
        if shortfall <= KUBE_PROXY.demand[CPU]:
            self._world.note(
                "The autoscaler reserves 100m of CPU for kube-proxy in a group that has had no node yet,"
                f" and so finds {group.name} just too small for some pods."
            )
