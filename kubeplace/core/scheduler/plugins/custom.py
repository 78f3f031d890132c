"""Runs a rule that the user wrote as plain Python functions, one node at a time."""

from collections.abc import Callable
from numbers import Real
from typing import ClassVar

import numpy as np

from kubeplace.core.model import NO_PODS, Node, NodeInfo, NodeView, Obj, Plugin, Pod, PodView
from kubeplace.core.scheduler.dry_run import DryRuns
from kubeplace.core.scheduler.node_table import Feasible, Ints, Mask
from kubeplace.core.scheduler.plugin import TOP_SCORE, Failure, FrameworkPlugin, Reason
from kubeplace.errors import KubeplaceError

_NUMBERS = (float, int, np.bool_, Real)  # the last is slow to test


class CustomPlugin(FrameworkPlugin):
    """Each distinct reason that the filter gives is one failure. Evicting pods is assumed to be able to fix any."""

    declared: ClassVar[Plugin]
    failures: list[Failure]

    def prepare(self, args: Obj) -> None:
        self.scores = self.declared.score is not None
        self._reasons: dict[str, int] = {}  # each with its place in `failures`
        self._verdicts: dict[tuple[int, tuple[Pod, ...]], str | None] = {}
        self.failures = []
        if self.declared.filter:
            self._place_of("")  # takes part in filtering before any node has failed

    def filter(self, dry_runs: DryRuns) -> list[Mask]:
        refused: dict[int, list[int]] = {}
        for row in range(len(self.table)):
            if (reason := self._verdict(row, self._info(row, dry_runs))) is not None:
                refused.setdefault(self._place_of(reason), []).append(row)
        masks = [self.table.nowhere] * len(self.failures)
        for place, rows in refused.items():
            masks[place] = self.table.everywhere(False)
            masks[place][rows] = True
        return masks

    def describe(self, failure: int, row: int) -> list[str]:
        return [f"{self.name}: {list(self._reasons)[failure]}"]

    def score(self, feasible: Feasible) -> Ints:
        scores = np.zeros(len(self.table), dtype=np.int64)
        for row in feasible.rows.tolist():
            node = self.table.nodes[row]
            scores[row] = score_of(self.declared, self.pod, node, self.state.store.node_info(node.name))
        return scores

    def _verdict(self, row: int, info: NodeInfo) -> str | None:
        if (key := (row, info.pods)) not in self._verdicts:
            self._verdicts[key] = verdict_of(self.declared, self.pod, self.table.nodes[row], info)
        return self._verdicts[key]

    def _info(self, row: int, dry_runs: DryRuns) -> NodeInfo:
        info = self.state.store.node_info(self.table.nodes[row].name)
        for dry_run in dry_runs:
            arriving, leaving = dry_run.moved_on(row)
            if arriving or leaving:
                info = NO_PODS.plus(*(pod for pod in info.pods if pod not in leaving), *arriving)
        return info

    def _place_of(self, reason: str) -> int:
        if reason not in self._reasons:
            self._reasons[reason] = len(self.failures)
            message = f"node(s) were refused by {self.name}: {reason}"
            self.failures.append(Failure(Reason.PLUGIN, message, unresolvable=False))
        return self._reasons[reason]


def verdict_of(plugin: Plugin, pod: Pod, node: Node, info: NodeInfo) -> str | None:
    """Why the plugin's filter refuses the pod on a node with the pods of `info`, or None if it does not."""
    given = _call(plugin, plugin.filter, pod, node, info)
    if given is None or (isinstance(given, str) and given.strip()):
        return given
    raise _error(plugin, pod, node, f"its filter gave {given!r}, and must give None, or text that says why not")


def score_of(plugin: Plugin, pod: Pod, node: Node, info: NodeInfo) -> int:
    given = _call(plugin, plugin.score, pod, node, info)
    if isinstance(given, _NUMBERS) and 0 <= float(given) <= TOP_SCORE:
        return round(float(given))
    raise _error(plugin, pod, node, f"its score gave {given!r}, and must give a number from 0 to {TOP_SCORE}")


def _call(plugin: Plugin, function: Callable[..., object] | None, pod: Pod, node: Node, info: NodeInfo) -> object:
    assert function
    try:
        return function(PodView(pod), NodeView(node, info))
    except Exception as error:
        raise _error(plugin, pod, node, f"{type(error).__name__}: {error}") from error


def _error(plugin: Plugin, pod: Pod, node: Node, problem: str) -> KubeplaceError:
    return KubeplaceError(f"The plugin {plugin.name} failed on the pod {pod.key} and the node {node.name}: {problem}")


def plugin_class(declared: Plugin) -> type[FrameworkPlugin]:
    return type(declared.name, (CustomPlugin,), {"name": declared.name, "declared": declared})
