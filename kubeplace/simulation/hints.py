"""Which changes could help a stuck pod. Like kube-scheduler's queueing hints, they may say yes in vain, never no."""

from collections.abc import Hashable

from kubeplace.model import tags
from kubeplace.model.nodes import Node
from kubeplace.model.objects import dig
from kubeplace.model.pods import Pod
from kubeplace.model.quantities import Amounts
from kubeplace.model.requests import SCORED
from kubeplace.model.rules import Spread
from kubeplace.model.store import Store
from kubeplace.model.taints import untolerated
from kubeplace.scheduler.profile import Profile


class Hints:
    def __init__(self, store: Store, profiles: dict[str, Profile]) -> None:
        self._store = store
        configured = (dig(profile.args, "PodTopologySpread", "defaultConstraints") for profile in profiles.values())
        self._default_spread = [rule for listed in configured for rule in map(Spread.of, listed) if rule.hard]
        self._every_request_counts = all(map(_checks_every_request, profiles.values()))

    def likeness(self, pod: Pod) -> Hashable:
        """Pods that are alike in this pass the same filters, whoever owns them."""
        cls = pod.cls
        return cls if self._default_spread else (cls.spec, cls.claims, *cls.labels.items())

    def hard_spread(self, pod: Pod) -> list[Spread]:
        return [rule for rule in pod.spec.spread if rule.hard] if pod.spec.spread else self._default_spread

    def neighbours(self, pod: Pod) -> list[tags.Tag]:
        """The tags of the pods that can open a node for this one by coming to, or leaving, another node."""
        selectors = [rule.selector for rule in pod.spec.spread if rule.hard]
        selectors += [term.selector for term in pod.spec.terms if term.weight is None]
        found = [tag for selector in selectors for tag in tags.covering(selector)[0]]
        found += [*map(tags.with_term_on, tags.labelled(pod.cls.labels)), *map(tags.using_claim, pod.cls.claims)]
        return list(dict.fromkeys(found + [tags.EVERY_POD] * bool(self._default_spread)))

    def need(self, pod: Pod) -> list[tuple[str, int]]:
        """The amounts without which a node certainly fails."""
        asked = pod.demand.items() if self._every_request_counts else ()
        return [(name, value) for name, value in asked if name not in SCORED.values()]

    def room(self, node: Node, priority: int) -> Amounts:
        """What a node could offer a pod, were all less important pods preempted."""
        store = self._store
        taken = dict(store.requested(node.name))
        for pod in store.pods_on(node.name) if priority > store.priority_floor else ():
            for name, value in pod.demand.items() if pod.spec.priority < priority else ():
                taken[name] -= value
        return {name: value - taken.get(name, 0) for name, value in node.allocatable.items()}

    def shifts_domains(self, pod: Pod, old: Node | None, new: Node | None) -> bool:
        """Whether the node's change could alter which domains the pod's hard spread rules compare."""
        rules, node = self.hard_spread(pod), old or new
        if old and new:
            return old.taints != new.taints and any(rule.honors_taints for rule in rules)
        for rule in rules:
            if node and _counts(node, pod, rule, rules):
                value = node.labels[rule.topology]
                peers = (n for n in self._store.nodes.values() if n.labels.get(rule.topology) == value and n is not new)
                if not any(_counts(peer, pod, rule, rules) for peer in peers):
                    return True
        return False


def _counts(node: Node, pod: Pod, rule: Spread, rules: list[Spread]) -> bool:
    return (
        all(other.topology in node.labels for other in rules)
        and (not rule.honors_affinity or pod.spec.node_rules.admit(node))
        and not (rule.honors_taints and untolerated(node.taints, pod.spec.tolerations))
    )


def _checks_every_request(profile: Profile) -> bool:
    args = dig(profile.args, "NodeResourcesFit")
    ignores = args.get("ignoredResources") or args.get("ignoredResourceGroups")
    return not ignores and any(plugin.name == "NodeResourcesFit" for plugin in profile.filters)
