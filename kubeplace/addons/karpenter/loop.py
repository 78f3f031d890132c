"""Wire up Karpenter's controllers for one run."""

from collections.abc import Iterator
from typing import NamedTuple

from kubeplace.addons.karpenter.disruption import Disruption
from kubeplace.addons.karpenter.launcher import Launcher
from kubeplace.addons.karpenter.notes import note_on_clock
from kubeplace.addons.karpenter.offerings import first_row
from kubeplace.addons.karpenter.pools import NodePools
from kubeplace.addons.karpenter.protection import Protection
from kubeplace.addons.karpenter.providers import CAPACITY_TYPE
from kubeplace.addons.karpenter.provisioner import Provisioner
from kubeplace.addons.karpenter.state import KarpenterState
from kubeplace.addons.karpenter.termination import Terminations
from kubeplace.core.cluster import node_price, price_list
from kubeplace.core.model import INSTANCE_TYPE, ZONE, Node
from kubeplace.core.simulation import Kubelets, ScalingLimit, SchedulingQueue, World


class PreparedKarpenter(NamedTuple):
    pools: NodePools
    boot: float
    disrupts: bool = True

    def templates(self) -> Iterator[Node]:
        """For each pool, a node of each type, zone and capacity type that it may launch."""
        offerings = self.pools.offerings
        by_value = [bits for key in (INSTANCE_TYPE, ZONE, CAPACITY_TYPE) for bits in offerings.by_value(key).values()]
        for name, template in self.pools.templates.items():
            for row in sorted({first_row(bits & template.options) for bits in by_value if bits & template.options}):
                yield template.node(row, template.requirements, f"{name} {row} template")

    def start(self, world: World, kubelets: Kubelets, queue: SchedulingQueue) -> "RunningKarpenter":
        return RunningKarpenter(KarpenterState(world, queue, self.pools), kubelets, self.boot, self.disrupts)


class RunningKarpenter:
    def __init__(self, state: KarpenterState, kubelets: Kubelets, boot: float, disrupts: bool) -> None:
        self._state, protection = state, Protection(state.world)
        self._launcher = Launcher(state, kubelets, boot)
        self._provisioner = Provisioner(state, self._launcher, protection)
        self._disruption: Disruption | None = None
        if not disrupts:
            return
        self._disruption = Disruption(state, self._launcher, Terminations(state, kubelets, protection), protection)
        self._provisioner.watchers.append(self._disruption.changed)
        has_schedule = any(budget.schedule for pool in state.pools.by_name.values() for budget in pool.budgets)
        if has_schedule and state.flags.start_time is None:
            state.world.notes[note_on_clock(state.wall_clock(0))] = None

    def kept(self) -> dict[str, str]:
        return self._disruption.why_kept() if self._disruption else {}

    def prices(self) -> dict[str, float]:
        """The price of each node. A node with no price of its own gets that of its instance type."""
        start = self._state.world.history.start
        offered = price_list(row.kind for row in self._state.pools.offerings.rows)
        known = {name: node_price(node, start, offered) for name, node in start.nodes.items()}
        return self._launcher.prices | {name: price for name, price in known.items() if price is not None}

    def is_undecided(self, key: str) -> bool:
        return self._provisioner.is_undecided(key)

    def limit_on(self, key: str) -> ScalingLimit | None:
        return self._provisioner.limit_on(key)

    def verdict_on(self, key: str) -> str:
        return self._provisioner.verdict_on(key)
