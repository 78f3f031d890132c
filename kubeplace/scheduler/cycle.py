"""One scheduling cycle: filter the nodes, score those that pass, and say why the others fail."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kubeplace.model import tags
from kubeplace.model.pods import Pod
from kubeplace.scheduler.fullness import Fullness, fullness
from kubeplace.scheduler.plugin import Failure, Plugin
from kubeplace.scheduler.plugins.node_affinity import NamedNodes, NodeAffinity
from kubeplace.scheduler.profile import Profile
from kubeplace.scheduler.state import State
from kubeplace.scheduler.table import Ints, Mask
from kubeplace.scheduler.trials import Trial, Trials, arriving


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
    nominated: Mask  # the node that was tried before all others, if any

    def counts(self, among: Mask | bool = True) -> Counter[str]:
        """How many nodes kube-scheduler reports under each of its messages."""
        counts: Counter[str] = Counter()
        for rejection in self.each:
            message = rejection.failure.message
            if isinstance(rejection.plugin, NamedNodes):  # upstream names every plugin that has said no by then
                said_no = {other.plugin.name for other in self.each if (other.reported & self.nominated).any()}
                message = message.replace(NamedNodes.name, " ".join(sorted({NamedNodes.name, *said_no})))
            counts[message] += int(np.count_nonzero(rejection.reported & among))
        return +counts


class Plan:
    """A profile's plugins, compiled for one class of pod. Ask for it again after any change to the state."""

    def __init__(self, state: State, pod: Pod, profile: Profile) -> None:
        self.state, self.profile = state, profile
        named: list[type[Plugin]] = [NamedNodes] if NodeAffinity in profile.pre_filters else []
        plugins = {
            kind: kind(state, pod, profile.args.get(kind.name, {}))
            for kind in dict.fromkeys([*named, *profile.pre_filters, *profile.filters, *profile.weights])
        }
        before = (plugins[NamedNodes if kind is NodeAffinity else kind] for kind in profile.pre_filters)
        self.refusal = next((plugin.refusal for plugin in before if plugin.refusal), None)
        self.filters = [plugins[kind] for kind in named + profile.filters if plugins[kind].failures]
        self.scorers = [(plugins[kind], weight) for kind, weight in profile.weights.items() if plugins[kind].scores]
        self.reusable = all(plugin.reusable for plugin in plugins.values())

        self._following = [plugin for plugin in self.filters if plugin.follows_pods]
        self._closed = state.table.everywhere(self.refusal is not None)
        for plugin in self.filters:
            for nodes in () if plugin.follows_pods else plugin.filter(()):
                self._closed |= nodes
        self._moving = [(plugin, weight) for plugin, weight in self.scorers if plugin.scores_follow_pods]
        self._steady = [(p, weight) for p, weight in self.scorers if not p.scores_follow_pods and not p.need]
        # Most bindings leave the feasible nodes as they were, and with them all that depends on nothing else.
        self._failing, self._rows = b"", np.zeros(0, dtype=np.int64)
        self._steady_rows, self._steady_scores = self._rows, list[Ints]()
        self._nominees, self._arriving = list[Pod](), list[Trial]()

    def failing(self, pod: Pod, trials: Trials = ()) -> Mask:
        failing, nowhere = self._closed, self.state.table.nowhere
        for supposed in self._suppositions(pod, trials):
            for plugin in self._following:
                for nodes in plugin.filter(supposed):
                    if nodes is not nowhere:
                        failing = failing | nodes
        return failing

    def feasible(self, pod: Pod) -> Ints:
        """The rows of the nodes to score. A nominated node that passes is taken without a look at the others."""
        failing = self.failing(pod)
        if pod.nominated and (row := self.state.table.rows.get(pod.nominated)) is not None and not failing[row]:
            return np.array([row])
        if (now := failing.tobytes()) != self._failing:
            self._failing, self._rows = now, (~failing).nonzero()[0]
        return self._rows

    def scores(self, rows: Ints) -> dict[str, Ints | int]:
        """Each plugin's weighted score."""
        return {plugin.name: np.multiply(plugin.score(rows), w, dtype=np.int64) for plugin, w in self.scorers}

    def best(self, rows: Ints) -> Ints:
        """Those of the feasible rows that share the highest total."""
        return rows.take(self.leading(rows))

    def leading(self, rows: Ints) -> Ints:
        """Their places in `rows`."""
        if len(rows) < 2:
            return np.arange(len(rows))
        if rows is not self._steady_rows:
            self._steady_rows, self._steady_scores = rows, self._telling(self._steady, rows)
        total = self._fullness.at(rows)
        for scores in self._steady_scores + self._telling(self._moving, rows) if self._moving else self._steady_scores:
            total += scores
        places: Ints = (total == total.item(total.argmax())).nonzero()[0]
        return places

    @cached_property
    def _fullness(self) -> Fullness:
        needs = tuple((plugin.need, weight) for plugin, weight in self.scorers if plugin.need)
        return fullness(self.state, needs, self.profile.total_type)

    def _telling(self, scorers: list[tuple[Plugin, int]], rows: Ints) -> list[Ints]:
        """The weighted scores, less those that are one number for all nodes."""
        found: list[Ints] = []
        for plugin, weight in scorers:
            if not isinstance(scores := plugin.score(rows), int):
                found.append(scores.astype(self.profile.total_type, copy=False) * weight)
        return found

    def rejections(self, pod: Pod, trials: Trials = ()) -> Rejections:
        """Every failing check. kube-scheduler itself stops at a node's first failing plugin."""
        found: dict[tuple[Plugin, int], Rejection] = {}
        undecided, final = self.state.table.everywhere(True), self.state.table.everywhere(False)
        nominated = self.state.table.names.index == self.state.table.rows.get(pod.nominated or "", -1)
        for supposed in self._suppositions(pod, trials):
            for plugin in self.filters:
                reached = undecided
                for check, nodes in enumerate(plugin.filter(supposed)):
                    reported = nodes & (reached if plugin.reports_all else undecided)
                    if isinstance(plugin, NamedNodes) and NodeAffinity in self.profile.filters:
                        reported &= ~nominated
                    undecided = undecided & ~reported
                    final |= reported & plugin.failures[check].final
                    if earlier := found.get((plugin, check)):
                        nodes, reported = nodes | earlier.nodes, reported | earlier.reported
                    found[plugin, check] = Rejection(plugin, check, nodes, reported)
        return Rejections(list(found.values()), final, nominated)

    def _suppositions(self, pod: Pod, trials: Trials) -> list[Trials]:
        """A node must pass both with and without the pods, no less important, that are nominated for it."""
        store, rows = self.state.store, self.state.table.rows
        if not store.keys(tags.NOMINATED):
            return [trials]
        rivals = (other for other in store.tagged(tags.NOMINATED) if other.key != pod.key)
        nominees = [other for other in rivals if other.spec.priority >= pod.spec.priority and other.nominated in rows]
        if nominees != self._nominees:
            self._nominees, self._arriving = nominees, [arriving(self.state, nominees)] if nominees else []
        return [[*trials, *self._arriving], trials] if nominees else [trials]


def unavailable(total: int, counts: Counter[str]) -> str:
    """kube-scheduler's summary. It sorts the parts as text, counts and all."""
    return f"0/{total} nodes are available: {', '.join(sorted(f'{n} {text}' for text, n in counts.items() if n))}."
