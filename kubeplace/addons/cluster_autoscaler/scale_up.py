"""Scale-up: grow one group for the pods that fit no existing or upcoming node, or record why no group can."""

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
from kubeplace.addons.cluster_autoscaler.template_fit import TemplateFits
from kubeplace.addons.cluster_autoscaler.upcoming_nodes import UpcomingNodes
from kubeplace.core.cluster import NewNode
from kubeplace.core.devices import claims_on, classes_by_resource, wants_devices
from kubeplace.core.model import GPU, NoteKind, Pod, duration, untolerated
from kubeplace.core.scheduler import itemised
from kubeplace.core.simulation import EventKind, QueuedPods, QueueingHints, ScalingLimit
from kubeplace.errors import InputError

_NEW_POD_DELAY, _NEW_GPU_POD_DELAY = 2, 30  # seconds to wait after a pod is created, in case more follow


class ScaleUpStatus(Enum):
    NOTHING = auto()
    WAITING = auto()  # the pods are too young to act on
    GREW = auto()


class ScaleUp:
    def __init__(self, provider: CloudProvider, upcoming_nodes: UpcomingNodes, hints: QueueingHints) -> None:
        self.no_scale_up_reasons: dict[str, str] = {}  # why no group grew, for each pod
        self.undecided: dict[str, str] = {}  # for each pod, a group whose new nodes may have devices for it
        self._provider, self._upcoming_nodes = provider, upcoming_nodes
        self._world, self._flags = provider.world, provider.flags
        self._random = random.Random(provider.world.seed)
        self._template_fits = TemplateFits(provider, upcoming_nodes, hints)
        self._fits_if_not_full = TemplateFits(provider, upcoming_nodes, hints)
        self._templates: dict[Group, NewNode] = {}
        self._no_fit_cache: dict[tuple[QueuedPods, int], str] = {}  # why no group fits, by pods and their version
        self._cached_for: object = None  # the templates and skipped groups for which that cache is valid

    def run(self) -> ScaleUpStatus:
        groups = self._provider.groups
        templates = {group: self._provider.template(group) for group in groups}  # this also caches each one
        skipped = {group: why for group in groups if (why := self._why_skipped(group))}
        self._templates = {group: templates[group] for group in groups if group.upcoming or group not in skipped}
        self._template_fits.begin_scan(self._templates)
        pending = {
            queued: keys
            for queued in self._upcoming_nodes.unschedulable()
            if (keys := self._old_enough(self._still_unplaced(queued)))
        }
        if not pending:
            grew = self._flags.enforce_node_group_min_size and self._reach_minimums()
            return ScaleUpStatus.GREW if grew else ScaleUpStatus.NOTHING
        if self._too_young(pending):
            return ScaleUpStatus.WAITING
        if self._flags.max_nodes_total and self._provider.size() >= self._flags.max_nodes_total:
            for keys in pending.values():
                self._record_no_scale_up(keys, "max total nodes in cluster reached")
            return ScaleUpStatus.NOTHING
        eligible = [group for group in groups if group not in skipped]
        placeable = self._filter_placeable(pending, eligible, skipped)
        fitting = {group: [queued for queued in placeable if not placeable[queued][group]] for group in eligible}
        options = [self._option(group, fitting, pending) for group, all_queued in fitting.items() if all_queued]
        if not (options := [option for option in options if option.nodes]):
            return ScaleUpStatus.NOTHING
        if "priority" in self._flags.expander and len(options) > 1:
            self._note_unmatched([option.group.name for option in options])
        best = expanders.choose(options, self._flags.expander, self._world.store, self._random)
        self._grow(best, balanced(self._similar_groups(best.group, fitting), best.nodes))
        return ScaleUpStatus.GREW

    def limit_on(self, key: str) -> ScalingLimit | None:
        """Upstream names each full group, whether or not the pod would fit it. Here only such a group is a limit."""
        queued = next((each for each in self._upcoming_nodes.unschedulable() if key in each.pods), None)
        if key not in self.no_scale_up_reasons or not queued:
            return None
        full = [group for group in self._provider.groups if self._max_new_nodes([group]) < 1 or group.size >= group.max]
        self._fits_if_not_full.begin_scan({group: self._provider.template(group) for group in full})
        fits_one = not all(self._fits_if_not_full.failures(queued, full).values())
        return ScalingLimit.POOL_LIMIT if fits_one else ScalingLimit.NO_ROOM

    def _filter_placeable(
        self, pending: dict[QueuedPods, list[str]], eligible: list[Group], skipped: dict[Group, str]
    ) -> dict[QueuedPods, dict[Group, list[str]]]:
        """Record a reason for the pods that no group can take. Returns the other pods, with each group's failures."""
        group_state, placeable = (self._templates, skipped), {}
        known = self._no_fit_cache if group_state == self._cached_for else {}
        self._cached_for, self._no_fit_cache = group_state, {}
        self.undecided = {}
        for queued, keys in pending.items():
            if not (why := known.get((queued, queued.version))):
                by_group = self._template_fits.failures(queued, eligible)
                if not all(by_group.values()):
                    placeable[queued] = by_group
                    continue
                why = _summary(*skipped.values(), *chain.from_iterable(by_group.values()))
            self._no_fit_cache[queued, queued.version] = why
            if group := self._may_have_devices(queued.sample, eligible):
                self.undecided |= dict.fromkeys(keys, group.name)
                text = f"Not checked: whether the autoscaler adds a node for the devices of {queued.sample.workload}."
                self._world.note(text, NoteKind.NOT_CHECKED, queued.sample.workload)
            else:
                self._record_no_scale_up(keys, why)
        return placeable

    def _may_have_devices(self, pod: Pod, eligible: list[Group]) -> Group | None:
        """A group that the real autoscaler may grow for the pod's claims, depending on its release and provider."""
        store = self._world.store
        classes = classes_by_resource(store)
        if not wants_devices(pod.spec, classes) or self._world.scheduler_for(pod).framework_for(pod).refusal:
            return None
        for group in (group for group in eligible if group.slices != []):
            node = self._templates[group].node
            is_open = pod.spec.node_rules.admit(node) and not untolerated(node.taints, pod.spec.tolerations)
            if is_open and claims_on(store, pod, node, classes):
                return group
        return None

    def _note_unmatched(self, names: list[str]) -> None:
        priorities = expanders.priorities_in(self._world.store)
        if priorities and all(expanders.priority_of(name, priorities) is None for name in names):
            self._world.note(expanders.no_match_note(names))

    def _still_unplaced(self, queued: QueuedPods) -> list[str]:
        if self._upcoming_nodes.planned and all(key in self._upcoming_nodes.planned for key in reversed(queued.pods)):
            return []
        growing = [group for group in self._provider.groups if group.upcoming]
        by_group = self._template_fits.failures(queued, growing) if growing else {}
        upcoming = [name for group in growing if not by_group[group] for name in group.upcoming]
        return self._upcoming_nodes.still_unplaced(queued, upcoming)

    def _old_enough(self, keys: list[str]) -> list[str]:
        pods, delay = self._world.store.pods, self._flags.new_pod_scale_up_delay
        # Replicas share their annotations, so checking the oldest and the newest is enough.
        if not keys or not (delay or any("annotations" in pods[key].metadata for key in (keys[0], keys[-1]))):
            return keys
        eligible_at = {key: self._world.created_at(pods[key]) + _delay(pods[key], delay) for key in keys}
        return [key for key in keys if not self._provider.before(eligible_at[key])]

    def _too_young(self, pending: dict[QueuedPods, list[str]]) -> bool:
        oldest = [self._world.store.pods[keys[0]] for keys in pending.values()]
        with_gpu = [self._world.created_at(pod) for pod in oldest if pod.demand.get(GPU)]
        eligible_at = min(map(self._world.created_at, oldest)) + _NEW_POD_DELAY
        return self._provider.before(max(eligible_at, min(with_gpu) + _NEW_GPU_POD_DELAY) if with_gpu else eligible_at)

    def _why_skipped(self, group: Group) -> str:
        """Why the group cannot grow, in upstream's words. Empty if it can."""
        if group.size >= group.max:
            return "max node group size reached"
        if self._provider.has_too_many_unready(group.unready, len(group.nodes)):
            return "not ready for scale-up"
        if self._provider.before(group.backoff_ends):
            return "in backoff after failed scale-up"
        exceeded = [resource for resource, nodes in self._cluster_room(group).items() if nodes < 1]
        return f"max cluster {', '.join(exceeded)} limit reached" if exceeded else ""

    def _cluster_room(self, group: Group) -> dict[str, int]:
        """How many of the group's nodes each cluster-wide limit has room for."""
        return self._provider.limits.room_for(self._provider.template(group).node)

    def _max_new_nodes(self, groups: list[Group]) -> int:
        in_cluster = self._flags.max_nodes_total - self._provider.size() if self._flags.max_nodes_total else 2**31
        in_groups = sum(group.max - group.size for group in groups)
        at_once = self._flags.max_nodes_per_scaleup or 2**31
        return min(in_groups, in_cluster, at_once, *self._cluster_room(groups[0]).values())

    def _option(
        self, group: Group, fitting: dict[Group, list[QueuedPods]], pending: dict[QueuedPods, list[str]]
    ) -> Option:
        pods = [self._world.store.pods[key] for queued in fitting[group] for key in pending[queued]]
        max_nodes = self._max_new_nodes(self._similar_groups(group, fitting))
        return estimate(self._upcoming_nodes.snapshot(), group, self._templates[group], pods, max_nodes)

    def _similar_groups(self, group: Group, fitting: dict[Group, list[QueuedPods]]) -> list[Group]:
        """The group itself, and the similar groups that its new nodes are balanced across."""
        if not self._flags.balance_similar_node_groups:
            return [group]
        eligible = (other for other, pods in fitting.items() if other is not group and set(pods) >= set(fitting[group]))
        template = self._templates[group]
        return [
            group,
            *(o for o in eligible if are_similar(template, self._templates[o], self._flags, group.added_labels)),
        ]

    def _grow(self, option: Option, shares: dict[Group, int]) -> None:
        for group, number in shares.items():
            names = self._order(group, number, "pod triggered scale-up", option.pods[0][0])
            for pod, i in option.pods:
                if group is option.group and i < number:
                    self._upcoming_nodes.plan(pod.key, names[i])
        for pod, _ in option.pods:
            self.no_scale_up_reasons.pop(pod.key, None)

    def _reach_minimums(self) -> bool:
        grew = False
        for group in self._provider.groups:
            if group.size >= group.min or self._why_skipped(group):
                continue
            if (number := min(group.min - group.size, self._max_new_nodes([group]))) > 0:
                grew = bool(self._order(group, number, "below the group's minimum"))
        return grew

    def _order(self, group: Group, number: int, why: str, pod: Pod | None = None) -> list[str]:
        change = f"{why}: [{{{group.name} {group.size}->{group.size + number} (max: {group.max})}}]"
        self._world.record(EventKind.SCALE_UP, pod, group=group.name, detail=change)
        return self._provider.order(group, number)

    def _record_no_scale_up(self, keys: list[str], why: str) -> None:
        text = f"pod didn't trigger scale-up: {why}"
        for key in [key for key in keys if self.no_scale_up_reasons.get(key) != text]:
            self.no_scale_up_reasons[key] = text
            self._world.record(EventKind.NO_SCALE_UP, self._world.store.pods[key], detail=text)


@lru_cache(maxsize=256)
def _summary(*reasons: str) -> str:
    return itemised(Counter(reasons)) or "no node group"


def _delay(pod: Pod, minimum: float) -> float:
    if own := pod.annotations.get(f"{PREFIX}pod-scale-up-delay"):
        with suppress(InputError):
            return max(duration(own, ""), minimum)
    return minimum
