"""Actions on nodes. `node` is a name, a pool or a label selector, and is read when the action happens."""

import re
from abc import abstractmethod
from dataclasses import dataclass

from kubeplace.core.cluster import Edit, SetLabels, SetTaints, check_count, find_nodes
from kubeplace.core.model import BUILT_IN, Node, Store, Taint, duration, share
from kubeplace.core.simulation.actions.base import Action, Components, Validation
from kubeplace.core.simulation.nodes.node_lifecycle import (
    CONDITIONS,
    FALSE,
    PRESSURES,
    READY,
    TRUE,
    NodeLifecycle,
    is_managed,
    with_conditions,
)
from kubeplace.core.simulation.nodes.replacement import UpgradeSettings
from kubeplace.core.simulation.world import World
from kubeplace.errors import InputError, suggestion


@dataclass(kw_only=True)
class NodeAction(Action):
    node: str

    def validate(self, validation: Validation) -> None:
        find_nodes(validation.store, self.node)

    def perform(self, parts: Components) -> None:
        self.perform_on(parts, find_nodes(parts.world.store, self.node))

    @abstractmethod
    def perform_on(self, parts: Components, nodes: list[Node]) -> None: ...


class NodeEditAction(NodeAction):
    """An action that changes the Node object."""

    @abstractmethod
    def edited(self, node: Node) -> Node: ...

    def validate(self, validation: Validation) -> None:
        for node in find_nodes(validation.store, self.node):
            validation.store.nodes[node.name] = self.edited(node)

    def perform_on(self, parts: Components, nodes: list[Node]) -> None:
        for node in nodes:
            write_node(parts.world, self.edited(node))


@dataclass(kw_only=True)
class TaintAction(NodeEditAction):
    verb = "taint"
    spec: str

    def validate(self, validation: Validation) -> None:
        if self.spec.startswith(BUILT_IN) and self.spec.endswith("-"):  # the run itself may have set it by then
            find_nodes(validation.store, self.node)
            Taint.parse(self.spec[:-1])
        else:
            SetTaints(self.node, (self.spec,), overwrite=True).apply(validation.store)

    def edited(self, node: Node) -> Node:
        try:
            return _apply_edit(SetTaints(node.name, (self.spec,), overwrite=True), node)
        except InputError:  # not every node of a selector has the taint to remove
            return node


@dataclass(kw_only=True)
class LabelAction(NodeEditAction):
    verb = "label"
    spec: str

    def edited(self, node: Node) -> Node:
        return _apply_edit(SetLabels(node.name, (self.spec,), overwrite=True), node)


class CordonAction(NodeEditAction):
    verb = "cordon"

    def edited(self, node: Node) -> Node:
        return node.with_cordon(True)


class UncordonAction(NodeEditAction):
    verb = "uncordon"

    def edited(self, node: Node) -> Node:
        return node.with_cordon(False)


class DrainAction(CordonAction):
    verb = "drain"

    def perform_on(self, parts: Components, nodes: list[Node]) -> None:
        super().perform_on(parts, nodes)
        for node in nodes:
            parts.drains.start(node.name)


class OutageAction(NodeAction):
    def perform_on(self, parts: Components, nodes: list[Node]) -> None:
        store, outages = parts.world.store, parts.world.zone_outages
        for node in nodes:
            self.take_down(parts.node_lifecycle, node.name)
        outages.fail(outages.named_by(self.node))
        if self.node.removeprefix("node/") in store.nodes:
            outages.fail_if_all_nodes_down(store, parts.kubelets.down)

    @abstractmethod
    def take_down(self, lifecycle: NodeLifecycle, name: str) -> None: ...


class FailAction(OutageAction):
    verb = "fail"

    def take_down(self, lifecycle: NodeLifecycle, name: str) -> None:
        lifecycle.fail(name)


class NotReadyAction(OutageAction):
    verb = "not_ready"

    def take_down(self, lifecycle: NodeLifecycle, name: str) -> None:
        lifecycle.report(name, {READY: FALSE})


class RecoverAction(NodeAction):
    verb = "recover"

    def perform(self, parts: Components) -> None:
        zones = parts.world.zone_outages.named_by(self.node)
        parts.world.zone_outages.recover(zones)
        nodes = parts.world.store.nodes.values()
        if not zones or any(node.zone in zones for node in nodes):  # a zone may have no nodes left
            super().perform(parts)

    def perform_on(self, parts: Components, nodes: list[Node]) -> None:
        for node in nodes:
            parts.node_lifecycle.report(node.name, {READY: TRUE})
        parts.world.zone_outages.recover(node.zone for node in nodes)


@dataclass(kw_only=True)
class ConditionAction(NodeAction):
    verb = "condition"
    spec: str

    def __post_init__(self) -> None:
        self._kind, _, self._status = self.spec.partition("=")
        if self._kind not in CONDITIONS:
            hint = suggestion(self._kind, CONDITIONS, f"The conditions are {', '.join(CONDITIONS)}.")
            raise InputError(f"{self._kind!r} is not a condition.{hint}", field="spec")
        if self._status not in (TRUE, FALSE):
            raise InputError(f"must be {self._kind}=True or {self._kind}=False.", field="spec")

    def perform_on(self, parts: Components, nodes: list[Node]) -> None:
        for node in nodes:
            parts.node_lifecycle.report(node.name, {self._kind: self._status})
        if self._kind in PRESSURES and self._status == TRUE:
            parts.world.note("A pressure condition evicts nothing. The kubelet evicts by usage: set that with 'use'.")


@dataclass(kw_only=True)
class ReplaceNodesAction(NodeAction):
    verb = "replace_nodes"
    surge: int | str = 1
    unavailable: int | str = 0
    boot: float = 180
    timeout: float | None = None
    force: bool = False

    def __post_init__(self) -> None:
        self.surge = _count_or_percent(self.surge, "surge")
        self.unavailable = _count_or_percent(self.unavailable, "unavailable")
        if not share(self.surge, 100) and not share(self.unavailable, 100):
            raise InputError("must be above 0 when unavailable is 0, or no node could be replaced.", field="surge")
        self.boot = duration(self.boot, "boot")
        if self.timeout is not None:
            self.timeout = duration(self.timeout, "timeout")
            if not self.timeout:
                raise InputError("must be above 0. Leave it out to wait indefinitely.", field="timeout")
        if not isinstance(self.force, bool):
            raise InputError(f"must be true or false, not {self.force!r}.", field="force")
        if self.force and self.timeout is None:
            raise InputError("needs a timeout, after which the pods that are left are killed.", field="force")

    def validate(self, validation: Validation) -> None:
        self._machines(find_nodes(validation.store, self.node))

    def perform_on(self, parts: Components, nodes: list[Node]) -> None:
        machines = self._machines(nodes)
        if len(machines) < len(nodes):
            parts.world.note(f"{self} leaves out the virtual nodes, which have no machine to replace.")
        surge, unavailable = share(self.surge, len(machines)), share(self.unavailable, len(machines))
        settings = UpgradeSettings(surge, unavailable, self.boot, self.timeout, self.force)
        parts.replacements.start(self.node, machines, settings)

    def _machines(self, nodes: list[Node]) -> list[Node]:
        if machines := [node for node in nodes if not node.is_virtual]:
            return machines
        raise InputError(f"{self.node} names only virtual nodes, which cannot be replaced.", field="node")


def write_node(world: World, node: Node) -> None:
    """Store a node as the user wrote it, and then correct its built-in taints as the node controller would."""
    old = world.store.nodes.get(node.name)
    if old and old.cordoned == node.cordoned and any(is_managed(t) and t not in old.taints for t in node.taints):
        world.note(
            "Kubernetes removes a built-in taint that no condition calls for."
            " To fail a node, use the actions fail, not_ready or condition."
        )
    if node is not old:
        world.put_node(node)
    if (controlled := with_conditions(node, {})) is not node:
        world.put_node(controlled)


def _apply_edit(edit: Edit, node: Node) -> Node:
    scratch = Store()
    scratch.nodes[node.name] = node
    edit.apply(scratch)
    return scratch.nodes[node.name]


def _count_or_percent(value: int | str, field: str) -> int | str:
    if not isinstance(value, str):
        check_count(value, field)
        return int(value)
    if not re.fullmatch(r"(100|[0-9]{1,2})%", value):
        raise InputError(f"must be a whole number, or a percentage such as '25%', not {value!r}.", field=field)
    return value
