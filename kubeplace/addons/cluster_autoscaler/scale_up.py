"""Grow one group for the pods that nothing else will hold, or say why none can."""

import random
from collections import Counter
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from itertools import chain

from kubeplace.addons.cluster_autoscaler import expanders
from kubeplace.addons.cluster_autoscaler.cloud_provider import CloudProvider
from kubeplace.addons.cluster_autoscaler.estimator import Option, estimate
from kubeplace.addons.cluster_autoscaler.expanders import are_similar, balanced
from kubeplace.addons.cluster_autoscaler.groups import PREFIX, Group
from kubeplace.addons.cluster_autoscaler.upcoming_nodes import UpcomingNodes
from kubeplace.addons.cluster_autoscaler.verdicts import Verdicts
from kubeplace.core.cluster import NewNode
from kubeplace.core.model import GPU, Pod, dig, duration
from kubeplace.core.scheduler import itemised
from kubeplace.core.simulation import EventKind, QueuedPods, QueueingHints
from kubeplace.errors import InputError

_YOUNG, _YOUNG_WITH_GPU = 2, 30  # seconds in which more pods may be about to come


class ScaleUpStatus(Enum):
    NOTHING = auto()
    WAITING = auto()  # the pods are too young to act on
    GREW = auto()


class ScaleUp:
    def __init__(self, provider: CloudProvider, upcoming_nodes: UpcomingNodes, hints: QueueingHints) -> None:
        self.told: dict[str, str] = {}  # why no group grew, for each pod
        self._provider, self._upcoming_nodes = provider, upcoming_nodes
        self._world, self._flags = provider.world, provider.flags
        self._dice = random.Random(provider.world.seed)
        self._verdicts = Verdicts(provider, upcoming_nodes, hints)
        self._templates: dict[Group, NewNode] = {}
        self._hopeless: dict[tuple[QueuedPods, int], str] = {}  # why no group could take them, at that version
        self._circumstances: object = None  # the groups as they were when that was found

    def run(self) -> ScaleUpStatus:
        groups = self._provider.groups
        templates = {group: self._provider.template(group) for group in groups}  # each is remembered, needed now or not
        skipped = {group: why for group in groups if (why := self._obstacle(group))}
        self._templates = {group: templates[group] for group in groups if group.upcoming or group not in skipped}
        self._verdicts.begin_scan(self._templates)
        needy = {
            queued: keys
            for queued in self._upcoming_nodes.unhelped()
            if (keys := self._old_enough(self._left_over(queued)))
        }
        if not needy:
            grew = self._flags.enforce_node_group_min_size and self._reach_minimums()
            return ScaleUpStatus.GREW if grew else ScaleUpStatus.NOTHING
        if self._too_young(needy):
            return ScaleUpStatus.WAITING
        if self._flags.max_nodes_total and self._provider.size() >= self._flags.max_nodes_total:
            for keys in needy.values():
                self._tell(keys, "max total nodes in cluster reached")
            return ScaleUpStatus.NOTHING
        able = [group for group in groups if group not in skipped]
        hopeful = self._tell_the_hopeless(needy, able, skipped)
        fitting = {group: [queued for queued in hopeful if not hopeful[queued][group]] for group in able}
        options = [self._option(group, fitting, needy) for group, all_queued in fitting.items() if all_queued]
        if not (options := [option for option in options if option.nodes]):
            return ScaleUpStatus.NOTHING
        if "priority" in self._flags.expander and len(options) > 1:
            self._note_unmatched([option.group.name for option in options])
        best = expanders.choose(options, self._flags.expander, self._world.store, self._dice)
        self._grow(best, balanced(self._peers(best.group, fitting), best.nodes))
        return ScaleUpStatus.GREW

    def _tell_the_hopeless(
        self, needy: dict[QueuedPods, list[str]], able: list[Group], skipped: dict[Group, str]
    ) -> dict[QueuedPods, dict[Group, list[str]]]:
        """Say why to the pods that no group can take. Returns the others, with each group's objections."""
        circumstances, hopeful = (self._templates, skipped), {}
        known = self._hopeless if circumstances == self._circumstances else {}
        self._circumstances, self._hopeless = circumstances, {}
        for queued, keys in needy.items():
            if not (why := known.get((queued, queued.version))):
                against = self._verdicts.objections(queued, able)
                if not all(against.values()):
                    hopeful[queued] = against
                    continue
                why = _summary(*skipped.values(), *chain.from_iterable(against.values()))
            self._hopeless[queued, queued.version] = why
            self._tell(keys, why)
        return hopeful

    def _note_unmatched(self, names: list[str]) -> None:
        priorities = expanders.priorities_in(self._world.store)
        if priorities and all(expanders.priority_of(name, priorities) is None for name in names):
            self._world.note(expanders.unmatched(names))

    def _left_over(self, queued: QueuedPods) -> list[str]:
        if self._upcoming_nodes.promised and all(key in self._upcoming_nodes.promised for key in reversed(queued.pods)):
            return []
        growing = [group for group in self._provider.groups if group.upcoming]
        against = self._verdicts.objections(queued, growing) if growing else {}
        return self._upcoming_nodes.left_over(
            queued, [name for group in growing if not against[group] for name in group.upcoming]
        )

    def _old_enough(self, keys: list[str]) -> list[str]:
        pods, delay = self._world.store.pods, self._flags.new_pod_scale_up_delay
        # Replicas share their annotations, so the oldest and the newest speak for the rest.
        if not keys or not (delay or any("annotations" in pods[key].metadata for key in (keys[0], keys[-1]))):
            return keys
        return [
            key for key in keys if not self._provider.before(self._world.born(pods[key]) + _delay(pods[key], delay))
        ]

    def _too_young(self, needy: dict[QueuedPods, list[str]]) -> bool:
        oldest = [self._world.store.pods[keys[0]] for keys in needy.values()]
        with_gpu = [self._world.born(pod) for pod in oldest if pod.demand.get(GPU)]
        ripe = min(map(self._world.born, oldest)) + _YOUNG
        return self._provider.before(max(ripe, min(with_gpu) + _YOUNG_WITH_GPU) if with_gpu else ripe)

    def _obstacle(self, group: Group) -> str:
        if group.size >= group.max:
            return "max node group size reached"
        if self._provider.is_failing(group.unready, len(group.nodes)):
            return "not ready for scale-up"
        if self._provider.before(group.backoff_ends):
            return "in backoff after failed scale-up"
        passed = [resource for resource, nodes in self._cluster_room(group).items() if nodes < 1]
        return f"max cluster {', '.join(passed)} limit reached" if passed else ""

    def _cluster_room(self, group: Group) -> dict[str, int]:
        """How many of the group's nodes each cluster-wide limit has room for."""
        return self._provider.limits.room_for(self._provider.template(group).node)

    def _room(self, groups: list[Group]) -> int:
        in_cluster = self._flags.max_nodes_total - self._provider.size() if self._flags.max_nodes_total else 2**31
        in_groups = sum(group.max - group.size for group in groups)
        at_once = self._flags.max_nodes_per_scaleup or 2**31
        return min(in_groups, in_cluster, at_once, *self._cluster_room(groups[0]).values())

    def _option(
        self, group: Group, fitting: dict[Group, list[QueuedPods]], needy: dict[QueuedPods, list[str]]
    ) -> Option:
        pods = [self._world.store.pods[key] for queued in fitting[group] for key in needy[queued]]
        most = self._room(self._peers(group, fitting))
        return estimate(self._upcoming_nodes.snapshot(), group, self._templates[group], pods, most)

    def _peers(self, group: Group, fitting: dict[Group, list[QueuedPods]]) -> list[Group]:
        """The group, and those with which it shares its new nodes."""
        if not self._flags.balance_similar_node_groups:
            return [group]
        able = (other for other, pods in fitting.items() if other is not group and set(pods) >= set(fitting[group]))
        template = self._templates[group]
        return [group, *(o for o in able if are_similar(template, self._templates[o], self._flags, group.own_labels))]

    def _grow(self, option: Option, shares: dict[Group, int]) -> None:
        for group, number in shares.items():
            names = self._order(group, number, "pod triggered scale-up", option.pods[0][0])
            for pod, i in option.pods:
                if group is option.group and i < number:
                    self._upcoming_nodes.promise(pod.key, names[i])
        for pod, _ in option.pods:
            self.told.pop(pod.key, None)

    def _reach_minimums(self) -> bool:
        grew = False
        for group in (group for group in self._provider.groups if group.size < group.min and not self._obstacle(group)):
            if (number := min(group.min - group.size, self._room([group]))) > 0:
                grew = bool(self._order(group, number, "below the group's minimum"))
        return grew

    def _order(self, group: Group, number: int, why: str, pod: Pod | None = None) -> list[str]:
        change = f"{why}: [{{{group.name} {group.size}->{group.size + number} (max: {group.max})}}]"
        self._world.record(EventKind.SCALE_UP, pod, group=group.name, detail=change)
        return self._provider.order(group, number)

    def _tell(self, keys: list[str], why: str) -> None:
        text = f"pod didn't trigger scale-up: {why}"
        for key in [key for key in keys if self.told.get(key) != text]:
            self.told[key] = text
            self._world.record(EventKind.NO_SCALE_UP, self._world.store.pods[key], detail=text)


@lru_cache(maxsize=256)
def _summary(*reasons: str) -> str:
    return itemised(Counter(reasons)) or "no node group"


def _delay(pod: Pod, least: float) -> float:
    if own := dig(pod.metadata, "annotations").get(f"{PREFIX}pod-scale-up-delay"):
        with suppress(InputError):
            return max(duration(own, ""), least)
    return least
