"""What one NodePool could launch, before any pod narrows the choice."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from kubeplace.addons.karpenter.node_pool import NodePool
from kubeplace.addons.karpenter.offerings import Bits, Offerings, bits_of
from kubeplace.addons.karpenter.preferences import PodNeeds, requests_of
from kubeplace.addons.karpenter.requirements import Requirements, admit, possible_values, with_rules
from kubeplace.core.cluster import Daemon, node_of_type
from kubeplace.core.model import Node, NodeRules, NodeTerm, Requirement, untolerated


class NodeClaimTemplate:
    def __init__(self, pool: NodePool, offerings: Offerings, daemons: Sequence[Daemon], available: Bits) -> None:
        self.pool, self.offerings = pool, offerings
        self.requirements = with_rules({}, pool.all_rules)
        is_satisfiable = all(map(possible_values, self.requirements.values()))
        self.offered = offerings.of_pool[pool.name]  # before the pool's own requirements
        self.options = self.offered & offerings.meeting(pool.all_rules) & available if is_satisfiable else 0
        # Karpenter keeps room for every DaemonSet that could run on some node of the pool, whichever it launches.
        self.daemons = [
            daemon
            for daemon in daemons
            if self.could_meet(daemon.rules) and not untolerated(pool.taints, daemon.tolerations)
        ]
        self.overhead = dict(sum((Counter(requests_of(daemon.pod.demand)) for daemon in self.daemons), Counter()))
        self.ports = [port for daemon in self.daemons for port in daemon.pod.spec.ports]
        self.min_values = {key: least for key, least in pool.min_values.items() if key in offerings.keys}
        self._options_for: dict[PodNeeds, Bits] = {}
        self._types_by_value = {
            key: [offerings.of_same_types(bits) for bits in offerings.by_value(key).values()] for key in self.min_values
        }

    @cached_property
    def ordinary(self) -> Bits:
        """The offerings that the provider launches by preference."""
        if self.pool.min_values:
            return self.offerings.all
        return bits_of(np.array([not self.pool.provider.is_special(row.kind) for row in self.offerings.rows]))

    def options_for(self, needs: PodNeeds) -> Bits:
        """The offerings whose labels and taints suit a pod."""
        if needs not in self._options_for:
            refused = (
                needs.required.on_name
                or untolerated(self.pool.taints, needs.spec.tolerations, needs.effects)
                or self.conflict(needs.rules)
            )
            self._options_for[needs] = 0 if refused else self.options & self.offerings.meeting(needs.rules)
        return self._options_for[needs]

    def can_have_label(self, key: str) -> bool:
        """Whether a node of the pool can have the label."""
        return key in self.requirements or key in self.offerings.keys or self.pool.provider.sets(key)

    def conflict(self, rules: Iterable[Requirement]) -> str | None:
        """Find a label whose rules no node of the pool could meet, whatever its instance type."""
        for key, wanted in with_rules({}, rules).items():
            combined = self.requirements.get(key, ()) + wanted
            is_satisfiable = possible_values(combined) if self.can_have_label(key) else admit(wanted, None)
            if not is_satisfiable:
                return key
        return None

    def could_meet(self, rules: NodeRules) -> bool:
        terms = rules.required or [NodeTerm()]
        return any(not self.conflict(rules.selector.requirements + term.on_labels) for term in terms)

    def domains(self, key: str) -> list[str]:
        """The values of a label over which Karpenter expects to spread pods in this pool."""
        rules = self.requirements.get(key, ())
        named = [value for rule in rules if rule.operator == "In" for value in rule.values]
        offered = self.offerings.by_value(key) if key in self.offerings.keys else ()
        return [value for value in (*offered, *named) if admit(rules, value)]

    def count_values(self, key: str, options: Bits) -> int:
        """Count the distinct values of a label among the options' types, stopping at its minValues."""
        found = 0
        for bits in self._types_by_value[key]:
            found += bool(bits & options)
            if found == self.min_values[key]:
                break
        return found

    def node(self, row: int, requirements: Requirements, name: str) -> Node:
        """The node of one offering, with a value for each other label that is required."""
        offering, labels = self.offerings.rows[row], dict(self.offerings.table.nodes[row].labels)
        for key, rules in requirements.items():
            if key not in self.offerings.keys and (value := possible_values(rules)[0]) is not None:
                labels[key] = value
        return node_of_type(offering.kind, name, labels, self.pool.taints, offering.price)
