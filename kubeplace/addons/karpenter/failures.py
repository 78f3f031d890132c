"""Remember why nodes could not be removed, for as long as nothing changes that the simulation read.

Most looks at a cluster follow a change to a few nodes, and would simulate the removal of every other node again.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from kubeplace.addons.karpenter.constraints import TopologyGroup, TopologyKind
from kubeplace.addons.karpenter.offerings import Bits
from kubeplace.addons.karpenter.plan import Plan
from kubeplace.addons.karpenter.sandbox import PodAttempt, Sandbox


class _Failure(NamedTuple):
    why: str
    pods: object  # those that were planned
    nodes: set[str]  # those that were removed, or were given pods
    attempts: list[PodAttempt]
    groups: set[TopologyGroup]
    capacity_in_use: dict[str, dict[str, int]]  # of the pools whose limits were read
    version: int  # of the topology


class KnownFailures:
    """A plan takes the first node that fits. So it stays the same if a node that it did not use only fills up."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._failures: dict[Hashable, _Failure] = {}
        self._checked: dict[Hashable, int] = {}  # how many of the sandbox's changes each failure is known to outlast
        self._since: dict[int, tuple[set[str], Bits]] = {}
        self._version = sandbox.topology.version

    def add(self, key: Hashable, pods: object, plans: Sequence[Plan], why: str) -> None:
        sandbox, attempts = self.sandbox, [attempt for plan in plans for attempt in plan.tried]
        if any(attempt.user_filter for attempt in attempts):  # it may prefer a fuller node
            return
        if len(self._failures) > 4 * len(sandbox.table):
            self._failures, self._checked = {}, {}
        nodes = {name for plan in plans for name in (*plan.removed, *plan.on_nodes)}
        # The other rules by host read only the node in question.
        groups = {rule.group for each in attempts for rule in each.per_host if rule.kind is TopologyKind.AFFINITY}
        groups.update(rule.group for each in attempts for rule in each.per_domain)
        in_use = {pool: dict(sandbox.capacity_in_use[pool]) for plan in plans for pool in plan.limits_read}
        self._failures[key] = _Failure(why, pods, nodes, attempts, groups, in_use, sandbox.topology.version)
        self._checked[key] = len(sandbox.changes)

    def why(self, key: Hashable, pods: object) -> str:
        """Why the same simulation failed, if it would still fail in that way."""
        failure = self._failures.get(key)
        if not failure or failure.pods != pods or not self._holds(failure, self._checked[key]):
            return ""
        self._checked[key] = len(self.sandbox.changes)
        return failure.why

    def _holds(self, failure: _Failure, checked: int) -> bool:
        sandbox, (changed, opened) = self.sandbox, self._changes_since(checked)
        return (
            sandbox.topology.rules_changed_in <= failure.version
            and changed.isdisjoint(failure.nodes)
            and all(max(group.changed_in, group.scope.changed_in) <= failure.version for group in failure.groups)
            and all(
                sandbox.capacity_in_use[pool].items() == used.items() for pool, used in failure.capacity_in_use.items()
            )
            and not (opened and any(sandbox.nodes_for(each) & opened for each in failure.attempts))
        )

    def _changes_since(self, start: int) -> tuple[set[str], Bits]:
        """The nodes that have changed, and those of them that may take a pod that they did not."""
        sandbox = self.sandbox
        if self._version != sandbox.topology.version:
            self._version, self._since = sandbox.topology.version, {}
        if start not in self._since:
            changes = sandbox.changes[start:]
            opened = {name for name, has_opened in changes if has_opened and name in sandbox.table.rows}
            self._since[start] = {name for name, _ in changes}, sandbox.bits_of_nodes(opened) & sandbox.staying
        return self._since[start]
