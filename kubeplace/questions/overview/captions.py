"""The words on the map: beside each pool, and in the tooltips."""

from collections import Counter

import numpy as np

from kubeplace.core.model import Pod, abridged, counted, listed
from kubeplace.core.scheduler import Ints
from kubeplace.questions.graph import Diagnoser
from kubeplace.questions.overview.fullness import Fullness


class Captions:
    """With a `pod`, they give its verdicts in place of the namespaces."""

    def __init__(self, diagnoser: Diagnoser, fullness: Fullness, pod: Pod | None) -> None:
        self._diagnoser, self._fullness = diagnoser, fullness
        self.verdicts = diagnoser.verdicts(pod) if pod else None

    def requests(self, rows: Ints) -> str:
        cpu, memory, pods = self._fullness.overall(rows)
        return _requests(cpu, memory, pods)

    def gpus(self, rows: Ints) -> list[str]:
        """How many GPUs are free on the nodes that are up and not cordoned, and whether they are scattered."""
        total, diagnoser = self._fullness.gpus[rows], self._diagnoser
        free = np.where(diagnoser.down[rows] | diagnoser.table.cordoned[rows], 0, self._fullness.free_gpus[rows])
        if not total.any():
            return []
        words = f"{free.sum():,} of {counted(int(total.sum()), 'GPU')} free"
        if 0 < free.max() < min(free.sum(), total.max()):
            return [f"{words},", f"but at most {free.max():,} on one node"]
        return [words]

    def conditions(self, rows: Ints) -> str:
        counts = {"down": self._diagnoser.down[rows].sum(), "cordoned": self._diagnoser.table.cordoned[rows].sum()}
        return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)

    def contents(self, rows: Ints) -> str:
        """The namespaces that fill these nodes, the largest first, or the verdicts on them."""
        if self.verdicts is not None:
            return ", ".join(self.verdict_counts(rows))
        ranked = self._fullness.largest_in(rows.tolist())
        total = sum(share for _, share in ranked)
        for count in (1, 2, 3):
            if sum(share for _, share in ranked[:count]) > 0.6 * total:
                return ("mostly " if count < len(ranked) else "only ") + listed(name for name, _ in ranked[:count])
        return counted(len(ranked), "namespace") if ranked else "empty"

    def verdict_counts(self, rows: Ints) -> list[str]:
        """In the order of the bars."""
        assert self.verdicts is not None
        diagnoser, counts = self._diagnoser, Counter(self.verdicts[rows].tolist())
        by_name = {diagnoser.verdict_names[code]: count for code, count in counts.items()}
        return [
            f"{count:,} {'fit' if name == 'fits' and count > 1 else style.label}"
            for name, style in diagnoser.styles.items()
            if (count := by_name.get(name))
        ]

    def of_bars(self, firsts: Ints, sizes: list[int]) -> list[str]:
        """A tooltip for each bar, about its first node. This runs for hundreds of bars at each click."""
        diagnoser, fullness, tooltips = self._diagnoser, self._fullness, []
        columns = (firsts, fullness.shares.T[firsts], fullness.gpus[firsts], fullness.free_gpus[firsts])
        for size, row, shares, gpus, free in zip(sizes, *(column.tolist() for column in columns), strict=True):
            name = diagnoser.table.nodes[row].name
            lines = [name if size == 1 else f"{size:,} nodes, such as {name}", _requests(*shares)]
            if gpus:
                lines.append(f"{free:,} of {counted(gpus, 'GPU')} free")
            if self.verdicts is not None:
                lines.append(diagnoser.styles[diagnoser.verdict_names[self.verdicts[row]]].label)
            else:
                parts = [f"{name} {share:.0%}" for name, share in fullness.largest_in([row])]
                lines.append(abridged(parts, 4))
                lines += ["down"] * int(diagnoser.down[row]) + ["cordoned"] * int(diagnoser.table.cordoned[row])
            tooltips.append("\n".join(filter(None, lines)))
        return tooltips


def _requests(cpu: float, memory: float, pods: float) -> str:
    return f"CPU {cpu:.0%}, memory {memory:.0%}" + (f", pods {pods:.0%}" if pods > max(cpu, memory) else "")
