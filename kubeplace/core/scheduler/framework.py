"""One scheduling cycle: filter the nodes, score those that pass, and say why the others fail."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from kubeplace.core.model import Pod, tags
from kubeplace.core.scheduler.cache.ranking import Ranking
from kubeplace.core.scheduler.cache.state import State
from kubeplace.core.scheduler.dry_run import DryRun, DryRuns, arriving
from kubeplace.core.scheduler.node_table import Feasible, Ints, Mask
from kubeplace.core.scheduler.plugin import Failure, FrameworkPlugin, Reason, weighted
from kubeplace.core.scheduler.plugins.dynamic_resources import DynamicResources
from kubeplace.core.scheduler.plugins.node_affinity import NamedNodes, NodeAffinity
from kubeplace.core.scheduler.profile import SchedulerProfile, profile_for

_Kept: TypeAlias = dict[type[FrameworkPlugin], FrameworkPlugin | None]  # None for a plugin with nothing to do


class Rejection(NamedTuple):
    """The nodes that fail one check of one plugin."""

    plugin: FrameworkPlugin
    check: int
    nodes: Mask
    reported: Mask  # those for which kube-scheduler gets as far as this check

    @property
    def failure(self) -> Failure:
        return self.plugin.failures[self.check]


@dataclass(frozen=True)
class Rejections:
    each: list[Rejection]
    unresolvable: Mask  # the nodes on which evicting pods cannot help
    nominated: Mask  # the node that was tried before all others, if any

    def counts(self, among: Mask | bool = True) -> Counter[str]:
        """How many nodes kube-scheduler reports under each of its messages."""
        counts: Counter[str] = Counter()
        for rejection in self.each:
            message = rejection.failure.message
            if isinstance(rejection.plugin, NamedNodes):  # upstream names every plugin that has failed by then
                failed_plugins = {other.plugin.name for other in self.each if (other.reported & self.nominated).any()}
                message = message.replace(NamedNodes.name, " ".join(sorted({NamedNodes.name, *failed_plugins})))
            counts[message] += int(np.count_nonzero(rejection.reported & among))
        return +counts


class Framework:
    """A profile's plugins, compiled for one class of pod. Ask for it again after any change to the state.

    `kept` are the `lasting_plugins` of the class's last framework.
    """

    def __init__(
        self, state: State, pod: Pod, profiles: dict[str, SchedulerProfile], kept: _Kept | None = None
    ) -> None:
        self.state, self._pod, self._profiles = state, pod, profiles
        self.profile = profile_for(pod, profiles)
        if kept:
            self._plugins = {kind: plugin for kind, plugin in kept.items() if plugin}
            self._plugins.update((kind, self._compiled(kind)) for kind in self.profile.plugins if kind not in kept)
        else:
            self._plugins = {kind: self._compiled(kind) for kind in self.profile.plugins}
        self.reusable = all(plugin.caching.per_class for plugin in self._plugins.values())
        self._assemble()

    @property
    def devices(self) -> DynamicResources | None:
        """The plugin for devices, if the pod has claims that it filters for."""
        plugin = self._plugins.get(DynamicResources)
        return plugin if isinstance(plugin, DynamicResources) and plugin in self.filters else None

    def lasting_plugins(self) -> _Kept:
        """Those that stay valid when nodes come and go."""
        kept: _Kept = dict.fromkeys(self.profile.plugins)
        for kind, plugin in self._plugins.items():
            if plugin.filters or plugin.scores or plugin.refusal:
                if plugin.caching.outlasts_nodes:
                    kept[kind] = plugin
                else:
                    del kept[kind]
        return kept

    def follow_taints(self) -> None:
        """Catch up with a change to nothing but the nodes' taints, cordons and conditions."""
        for kind, plugin in self._plugins.items():
            if plugin.caching.reads_taints:
                self._plugins[kind] = self._compiled(kind)
        self._assemble()

    def _compiled(self, kind: type[FrameworkPlugin]) -> FrameworkPlugin:
        return kind(self.state, self._pod, self.profile.args.get(kind.name, {}))

    def _assemble(self) -> None:
        profile, plugins = self.profile, self._plugins
        self.table = table = self.state.table
        before = map(plugins.get, profile.refusers)
        self.refusal = next((plugin.refusal for plugin in before if plugin and plugin.refusal), None)
        self.filters = [plugin for plugin in map(plugins.get, profile.checks) if plugin and plugin.filters]
        weighed = zip(map(plugins.get, profile.weights), profile.weights.values(), strict=True)
        self.scorers = [(plugin, weight) for plugin, weight in weighed if plugin and plugin.scores]

        self._pod_filters: list[FrameworkPlugin] = []  # the filters to ask again after each binding
        self._always_failing = table.everywhere(self.refusal is not None)  # nodes that fail whatever is bound
        for plugin in self.filters:
            if plugin.follows_pods:
                self._pod_filters.append(plugin)
            else:
                for nodes in plugin.filter(()):
                    self._always_failing |= nodes
        self._nominees, self._arriving = list[Pod](), list[DryRun]()
        self._ranking: Ranking | None = None

        if not self.refusal and any(plugin.may_raise for plugin in self.filters):
            errors = (each.plugin.error_on(each.reported) for each in self.rejections(self._pod).each)
            if error := next(filter(None, errors), None):
                self.refusal, self._always_failing = error, table.everywhere(True)
        if error := next((plugin.score_error for plugin, _ in self.scorers if plugin.score_error), None):
            self.reusable = False
            if len(self.feasible(self._pod).rows) > 1:  # a single node is taken without scoring
                self.refusal, self._always_failing = error, table.everywhere(True)

    def failing(self, pod: Pod, dry_runs: DryRuns = ()) -> Mask:
        failing, nowhere = self._always_failing, self.state.table.nowhere
        for scenario in self._dry_runs_to_pass(pod, dry_runs):
            for plugin in self._pod_filters:
                for nodes in plugin.filter(scenario):
                    if nodes is not nowhere:
                        failing = failing | nodes
        return failing

    def feasible(self, pod: Pod) -> Feasible:
        """The nodes to score. A nominated node that passes is used without considering the others."""
        passing = ~self.failing(pod)
        if pod.nominated and (row := self.state.table.rows.get(pod.nominated)) is not None and passing[row]:
            passing = self.state.table.names.index == row
        return Feasible(passing, passing.nonzero()[0])

    def scores(self, feasible: Feasible) -> dict[str, Ints]:
        """Each plugin's weighted score on the feasible nodes."""
        everywhere = np.zeros(len(self.state.table), dtype=np.int64)
        given = {plugin.name: weighted(plugin.score(feasible), np.array(weight)) for plugin, weight in self.scorers}
        return {name: (everywhere + scores)[feasible.rows] for name, scores in given.items()}

    def best(self, pod: Pod) -> Ints:
        """The rows of the feasible nodes that share the highest total."""
        if not self._ranking:
            total_type = self.profile.total_type
            self._ranking = Ranking(self.state, self._always_failing, self._pod_filters, self.scorers, total_type)
        if pod.nominated or self.state.store.keys(tags.NOMINATED):
            return self._ranking.leaders(self.feasible(pod).mask)
        return self._ranking.leaders()

    def rejections(self, pod: Pod, dry_runs: DryRuns = ()) -> Rejections:
        """Every failing check. kube-scheduler itself stops at a node's first failing plugin."""
        found: dict[tuple[FrameworkPlugin, int], Rejection] = {}
        undecided, unresolvable = self.state.table.everywhere(True), self.state.table.everywhere(False)
        skips_small_nodes = self.state.store.version.preemption_skips_small_nodes
        nominated = self.state.table.names.index == self.state.table.rows.get(pod.nominated or "", -1)
        for scenario in self._dry_runs_to_pass(pod, dry_runs):
            for plugin in self.filters:
                reached = undecided
                for check, nodes in enumerate(plugin.filter(scenario)):
                    reported = nodes & (reached if plugin.reports_all else undecided)
                    if isinstance(plugin, NamedNodes) and NodeAffinity in self.profile.filters:
                        reported &= ~nominated
                    undecided = undecided & ~reported
                    if skips_small_nodes or plugin.failures[check].reason is not Reason.RESOURCES:
                        unresolvable |= reported & plugin.failures[check].unresolvable
                    if earlier := found.get((plugin, check)):
                        nodes, reported = nodes | earlier.nodes, reported | earlier.reported
                    found[plugin, check] = Rejection(plugin, check, nodes, reported)
        return Rejections(list(found.values()), unresolvable, nominated)

    def _dry_runs_to_pass(self, pod: Pod, dry_runs: DryRuns) -> list[DryRuns]:
        """A node must pass both with and without its nominated pods of equal or higher priority."""
        store, rows = self.state.store, self.state.table.rows
        if not store.keys(tags.NOMINATED):
            return [dry_runs]
        ours = (other for other in store.tagged(tags.NOMINATED) if other.spec.scheduler in self._profiles)
        others = (other for other in ours if other.key != pod.key)  # a scheduler knows only of its own nominees
        nominees = [other for other in others if other.spec.priority >= pod.spec.priority and other.nominated in rows]
        if nominees != self._nominees:
            self._nominees, self._arriving = nominees, [arriving(self.state, nominees)] if nominees else []
        return [[*dry_runs, *self._arriving], dry_runs] if nominees else [dry_runs]


def unavailable(total: int, counts: Counter[str]) -> str:
    """kube-scheduler's summary."""
    return f"0/{total} nodes are available: {itemised(counts)}."


def itemised(counts: Counter[str]) -> str:
    """Upstream sorts the parts as text, counts and all."""
    return ", ".join(sorted(f"{n} {text}" for text, n in counts.items() if n))
