"""The interface between the simulation and a node autoscaler."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Protocol, Self

from kubeplace.core.model import Node, Note, Store
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.scaling.record import ScalingLimit
from kubeplace.core.simulation.scheduling.queue import SchedulingQueue
from kubeplace.core.simulation.world import World


class NodeAutoscaler(ABC):
    """An autoscaler as users declare it. It holds no state, so one can serve many runs."""

    _scales_down = True

    def _without_scale_down(self) -> Self:
        """A copy that adds nodes and removes none."""
        growing = copy.copy(self)
        growing._scales_down = False
        return growing

    @abstractmethod
    def _prepare(self, store: Store, notes: list[Note]) -> "PreparedAutoscaler":
        """Read the cluster for one run, or raise InputError."""


class PreparedAutoscaler(Protocol):
    def templates(self) -> Iterable[Node]:
        """A node of each kind that it may add, so that actions can name such nodes before they exist."""

    def start(self, world: World, kubelets: Kubelets, queue: SchedulingQueue) -> "RunningAutoscaler":
        """Start watching the world, and acting on its clock."""


class RunningAutoscaler(Protocol):
    def kept(self) -> dict[str, str]:
        """Why each node stays."""

    def prices(self) -> dict[str, float]:
        """The hourly price of each node, past or present, whose price it knows."""

    def verdict_on(self, key: str) -> str:
        """A sentence on what the autoscaler did for a Pending pod. Empty if there is nothing to report."""

    def limit_on(self, key: str) -> ScalingLimit | None:
        """Why it adds no node for a Pending pod. None if it does, or has yet to look."""

    def is_undecided(self, key: str) -> bool:
        """Whether the real one may add a node for a Pending pod, for all that is known."""
