"""One scheduling cycle: filter the nodes, score those that pass, and say why the others fail."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kubeplace.model import tags
from kubeplace.model.pods import Pod
from kubeplace.scheduler.counting import Trial, Trials
from kubeplace.scheduler.plugin import Failure, Plugin
from kubeplace.scheduler.plugins.node_affinity import NamedNodes, NodeAffinity
from kubeplace.scheduler.profile import Profile
from kubeplace.scheduler.state import State
from kubeplace.scheduler.table import Ints, Mask


class Rejection(NamedTuple):
    """The nodes that fail one check of one plugin."""

    plugin: Plugin
    check: int
    nodes: Mask
    reported: Mask  # those for which kube-scheduler gets as far as this check

    @property
    def failure(self) -> Failure:
        return self.plugin.failures[self.check]


@dataclass(frozen=True)
class Rejections:
    each: list[Rejection]
    final: Mask  # the nodes on which evicting pods cannot help

    def counts(self, among: Mask | bool = True) -> Counter[str]:
        """How many nodes kube-scheduler reports under each of its messages."""
        counts: Counter[str] = Counter()
        for rejection in self.each:
            counts[rejection.failure.message] += int(np.count_nonzero(rejection.reported & among))
        return +counts


class Plan:
    """A profile's plugins, compiled for one class of pod. Ask for it again after any change to the state."""

    def __init__(self, state: State, pod: Pod, profile: Profile) -> None:
        self.state, self.profile = state, profile
        kinds: list[type[Plugin]] = [NamedNodes] if NodeAffinity in profile.filters else []
        kinds += profile.filters
        plugins = {
            kind: kind(state, pod, profile.args.get(kind.name, {}))
            for kind in dict.fromkeys([*kinds, *profile.weights])
        }
        self.refusal = next((plugins[kind].refusal for kind in kinds if plugins[kind].refusal), None)
        self.filters = [plugins[kind] for kind in kinds if plugins[kind].failures]
        self.scorers = [(plugins[kind], weight) for kind, weight in profile.weights.items() if plugins[kind].scores]
        self.reusable = all(plugin.reusable for plugin in plugins.values())
        self._following = [plugin for plugin in self.filters if plugin.follows_pods]
        self._closed = state.table.everywhere(self.refusal is not None)
        for plugin in self.filters:
            for nodes in () if plugin.follows_pods else plugin.filter(()):
                self._closed |= nodes

    def failing(self, pod: Pod, trials: Trials = ()) -> Mask:
        failing = self._closed
        for supposed in self._suppositions(pod, trials):
            for plugin in self._following:
                for nodes in plugin.filter(supposed):
                    failing = failing | nodes
        return failing

    def feasible(self, pod: Pod) -> Ints:
        """The rows of the nodes to score. A nominated node that passes is taken without a look at the others."""
        failing = self.failing(pod)
        if pod.nominated and (row := self.state.table.rows.get(pod.nominated)) is not None and not failing[row]:
            return np.array([row])
        return (~failing).nonzero()[0]

    def scores(self, rows: Ints) -> dict[str, Ints | int]:
        """Each plugin's weighted score."""
        return {plugin.name: plugin.score(rows) * weight for plugin, weight in self.scorers}

    def best(self, rows: Ints) -> Ints:
        """Those of the feasible rows that share the highest total."""
        total = None
        for plugin, weight in self.scorers if len(rows) > 1 else ():
            score = plugin.score(rows)
            if not isinstance(score, int):
                score = score if weight == 1 else score * weight
                total = score if total is None else total + score
        return rows if total is None else rows[total == total.max()]

    def rejections(self, pod: Pod, trials: Trials = ()) -> Rejections:
        """Every failing check. kube-scheduler itself stops at a node's first failing plugin."""
        found: dict[tuple[Plugin, int], Rejection] = {}
        undecided, final = self.state.table.everywhere(True), self.state.table.everywhere(False)
        for supposed in self._suppositions(pod, trials):
            for plugin in self.filters:
                reached = undecided
                for check, nodes in enumerate(plugin.filter(supposed)):
                    reported = nodes & (reached if plugin.reports_all else undecided)
                    undecided = undecided & ~nodes
                    final |= reported & plugin.failures[check].final
                    if earlier := found.get((plugin, check)):
                        nodes, reported = nodes | earlier.nodes, reported | earlier.reported
                    found[plugin, check] = Rejection(plugin, check, nodes, reported)
        return Rejections(list(found.values()), final)

    def _suppositions(self, pod: Pod, trials: Trials) -> list[Trials]:
        """A node must pass both with and without the pods, no less important, that are nominated for it."""
        store, rows = self.state.store, self.state.table.rows
        if not store.keys(tags.NOMINATED):
            return [trials]
        rivals = (other for other in store.tagged(tags.NOMINATED) if other.key != pod.key)
        nominees = [other for other in rivals if other.spec.priority >= pod.spec.priority and other.nominated in rows]
        homes = np.array([rows[other.nominated or ""] for other in nominees], dtype=np.int64)
        return [[*trials, Trial(self.state, nominees, homes, 1)], trials] if nominees else [trials]


def unavailable(total: int, counts: Counter[str]) -> str:
    """kube-scheduler's summary. It sorts the parts as text, counts and all."""
    return f"0/{total} nodes are available: {', '.join(sorted(f'{n} {text}' for text, n in counts.items() if n))}."
