"""Take a new node from NodeClaim through registration to initialization."""

import random
from collections.abc import Callable, Iterator
from functools import partial

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.node_claim import NodeClaim
from kubeplace.addons.karpenter.notes import notes_on_claim
from kubeplace.addons.karpenter.overlays import OverlayEffects
from kubeplace.addons.karpenter.state import KarpenterState
from kubeplace.core.cluster import NewNodes, node_names
from kubeplace.core.io import price_of
from kubeplace.core.model import Node, Obj, format_duration, replaced
from kubeplace.core.simulation import EventKind, Kubelets, Timer

_REGISTRATION_TIMEOUT = 900


class Launcher:
    def __init__(self, state: KarpenterState, kubelets: Kubelets, boot: float) -> None:
        self.prices: dict[str, float] = {}  # of the nodes ordered
        self.watchers: list[Callable[[], None]] = []  # called when a launch fails
        self._state, self._world, self._kubelets, self._boot = state, state.world, kubelets, boot
        self._new_nodes = NewNodes(state.world.history.start)
        self._random = random.Random(state.world.seed)
        self._taken = {*state.store.nodes, *state.store.all(managed.NODE_CLAIM)}
        self._deadlines: dict[str, Timer] = {}  # of the orders
        self._overlays = OverlayEffects(state.store)
        self._names: dict[str, Iterator[str]] = {}
        for claim in managed.NodeClaims.of(state.store).on_order:
            node = managed.node_for(claim)
            self._await_registration(node, "ordered before the snapshot was taken", min(state.created(node), 0))
        for node in state.store.nodes.values():
            if state.pool_of(node) and not managed.is_initialized(node) and node.ready:
                self._world.clock.after(state.flags.startup_taint_duration, partial(self._initialize, node.name))

    def launch(self, claim: NodeClaim, purpose: str) -> str:
        """Order the claim's cheapest offering, and return the name that its node will have."""
        world, pool = self._world, claim.pool
        names = self._names.setdefault(pool.name, node_names(pool.name, self._taken))
        name = next(name for name in names if name not in world.store.nodes)
        row = self._random.choice(list(claim.cheapest()))
        node, offering = claim.template.node(row, claim.requirements, name), claim.offerings.rows[row]
        self._taken.add(name)
        self._state.launched_from[name] = pool
        world.put_status(managed.claim_for(node, pool, world.date()))
        overlaid = self._overlays.of_launch(self._state.pools, claim, row)
        world.notes.update(dict.fromkeys(notes_on_claim(claim, overlaid)))
        world.churn += 1
        detail = f"{offering}, {purpose}{overlaid.caveat}"
        world.record(EventKind.SCALE_UP, claim.pods[0].unbound(), group=pool.name, detail=f"launching {name}: {detail}")
        self._await_registration(node, detail, world.clock.now)
        return name

    def _await_registration(self, node: Node, detail: str, ordered: float) -> None:
        world = self._world
        world.history.groups[node.name] = managed.pool_name(node)
        world.record(EventKind.NODE_ORDERED, node=node.name, detail=detail)
        if (price := price_of(node.manifest)) is not None:
            self.prices[node.name] = price
        if self._boot <= _REGISTRATION_TIMEOUT:
            left = max(ordered + self._boot - world.clock.now, 0)
            self._kubelets.boot(node.zone, left, partial(self._register, node.name, True))
        time_out = partial(self._register, node.name, False)
        self._deadlines[node.name] = world.clock.at(max(ordered + _REGISTRATION_TIMEOUT, world.clock.now), time_out)

    def _register(self, name: str, has_booted: bool) -> None:
        if name not in self._deadlines:  # it timed out before its zone recovered
            return
        self._deadlines.pop(name).cancel()
        world, claim = self._world, self._state.claim_of(name)
        late = "" if has_booted else f"not registered within {format_duration(_REGISTRATION_TIMEOUT)}"
        if why := self._why_not_registered(name, claim) or late:
            if claim:
                world.remove_object(claim)
            world.record(EventKind.ORDER_FAILED, node=name, detail=why)
            for watcher in self.watchers:
                watcher()
            return
        world.put_status(replaced(claim, "status", "nodeName", value=name))
        node = managed.node_for(claim)
        startup_taints = sorted(self._state.settings_of(node).startup_taints)
        node = node.with_taints([*node.taints, *startup_taints]) if startup_taints else _initialized(node)
        self._kubelets.register(self._new_nodes.without_daemons(node))
        if startup_taints:
            world.clock.after(self._state.flags.startup_taint_duration, partial(self._initialize, name))

    def _why_not_registered(self, name: str, claim: Obj) -> str:
        if not claim:
            return "its NodeClaim was deleted"
        if name in self._world.store.nodes:
            return "another node has taken its name"
        if managed.pool_name(managed.node_for(claim)) not in self._state.pools.by_name:
            return "its NodePool is gone"
        return ""

    def _initialize(self, name: str) -> None:
        if node := self._world.store.nodes.get(name):
            startup = {(taint.key, taint.effect) for taint in self._state.settings_of(node).startup_taints}
            taints = [taint for taint in node.taints if (taint.key, taint.effect) not in startup]
            self._world.put_node(_initialized(node.with_taints(taints)))


def _initialized(node: Node) -> Node:
    return node.with_labels({**node.labels, managed.INITIALIZED: "true"})
