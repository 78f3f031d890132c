"""Which plugins a scheduler runs, in which order and with which weights and arguments."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kubeplace.core.io import Profile
from kubeplace.core.model import DEFAULT_SCHEDULER, Obj, Plugin, Pod, dig
from kubeplace.core.scheduler.events import QueueingHint, combined
from kubeplace.core.scheduler.plugin import TOP_SCORE, FrameworkPlugin
from kubeplace.core.scheduler.plugins import DEFAULT_PLUGINS
from kubeplace.core.scheduler.plugins.custom import plugin_class
from kubeplace.core.scheduler.plugins.node_affinity import NamedNodes, NodeAffinity
from kubeplace.errors import InputError

_PLUGINS = {plugin.name: plugin for plugin in DEFAULT_PLUGINS}
_POST_FILTERS = ("DynamicResources", "DefaultPreemption")
_GANGS = "GangScheduling"
_WITHOUT_EFFECT = ("SchedulingGates", "PrioritySort", "NodeName", "DefaultBinder")
# Without their earlier step, these fail with an internal error.
_NEED_PRE_SCORE = ("TaintToleration", "PodTopologySpread", "InterPodAffinity")
_NEED_PRE_FILTER = ("NodePorts", "NodeResourcesFit", "VolumeRestrictions", "VolumeBinding", *_NEED_PRE_SCORE[1:])


@dataclass(frozen=True, eq=False)
class SchedulerProfile:
    pre_filters: list[type[FrameworkPlugin]]  # they can refuse a pod outright, even with their filter turned off
    filters: list[type[FrameworkPlugin]]
    weights: dict[type[FrameworkPlugin], int]
    args: dict[str, Obj]
    post_filters: list[str]
    not_modelled: list[str]  # plugins and extenders from outside kube-scheduler, and plugins only half turned on
    holds_gangs: bool

    def queueing_hint(self, pod: Pod) -> QueueingHint:
        """The changes after which any of the filters may accept the pod."""
        hints = [plugin.queueing_hint(pod, self.args.get(plugin.name, {})) for plugin in self.filters]
        for plugin in self.pre_filters:
            if plugin not in self.filters:  # it may refuse the pod, but rules out no node
                hint = plugin.queueing_hint(pod, self.args.get(plugin.name, {}))
                hints.append(hint._replace(requests=(), node_tests=()))
        return combined(hints)

    @cached_property
    def checks(self) -> list[type[FrameworkPlugin]]:
        """The filters, after the part of NodeAffinity's PreFilter that rules nodes out by name."""
        return [NamedNodes, *self.filters] if NodeAffinity in self.pre_filters else self.filters

    @cached_property
    def refusers(self) -> list[type[FrameworkPlugin]]:
        """The plugins that may refuse a pod before any node is tried."""
        return [NamedNodes if kind is NodeAffinity else kind for kind in self.pre_filters]

    @cached_property
    def plugins(self) -> list[type[FrameworkPlugin]]:
        """Each one once, whichever steps it takes part in."""
        return list(dict.fromkeys([*self.pre_filters, *self.checks, *self.weights]))

    @cached_property
    def has_custom_filter(self) -> bool:
        """Whether a filter that is not built in may read anything, even a pod's name."""
        return any(plugin not in DEFAULT_PLUGINS for plugin in self.filters)

    @cached_property
    def total_type(self) -> type:
        """A type that holds any total score. Arrays of the narrow one are several times faster."""
        return np.int16 if TOP_SCORE * sum(self.weights.values()) < 2**15 else np.int64


def profiles_of(config: Profile) -> dict[str, SchedulerProfile]:
    """The profiles of a validated KubeSchedulerConfiguration, by scheduler name."""
    extenders = ["extenders"] if config.manifest.get("extenders") else []
    listed = config.manifest.get("profiles") or [{}]
    profiles = {profile.get("schedulerName", DEFAULT_SCHEDULER): _profile(profile, extenders) for profile in listed}
    for declared in config.plugins:
        for profile in profiles.values():
            _add(profile, declared)
    return profiles


def profile_for(pod: Pod, profiles: dict[str, SchedulerProfile]) -> SchedulerProfile:
    """The first profile stands in for a scheduler that is not among them."""
    return profiles.get(pod.spec.scheduler) or next(iter(profiles.values()))


def _add(profile: SchedulerProfile, declared: Plugin) -> None:
    plugin = plugin_class(declared)
    if declared.filter:
        profile.filters.append(plugin)
    if declared.score:
        profile.weights[plugin] = int(declared.weight)
    if declared.name in profile.not_modelled:  # the configuration names a plugin of another build, and this is it
        profile.not_modelled.remove(declared.name)


def _profile(profile: Obj, extenders: list[str]) -> SchedulerProfile:
    points = profile.get("plugins", {})
    defaults = {plugin.name: weight for plugin, weight in DEFAULT_PLUGINS.items()}
    defaults = dict.fromkeys((*defaults, *_POST_FILTERS, _GANGS), 0) | defaults
    everywhere = _without_disabled(defaults, dig(points, "multiPoint")) | _enabled(dig(points, "multiPoint"))

    def at(point: str) -> dict[str, int]:
        """Plugins named again at an extension point come first, and new ones last."""
        inherited, named = _without_disabled(everywhere, dig(points, point)), _enabled(dig(points, point))
        return {name: 0 for name in named if name in inherited} | inherited | named

    filters, scores = at("filter"), at("score")
    args = {entry["name"]: entry.get("args", {}) for entry in profile.get("pluginConfig", ())}
    _check(args)
    known = (*_PLUGINS, *_POST_FILTERS, *_WITHOUT_EFFECT, _GANGS)
    steps = ((filters, "preFilter", _NEED_PRE_FILTER), (scores, "preScore", _NEED_PRE_SCORE))
    broken = [
        f"{n} without its {step}"
        for used, step, dependent in steps
        for n in dependent
        if n in used and n not in at(step)
    ]
    foreign = [name for name in at("preFilter") | filters | scores | at("postFilter") if name not in known]
    return SchedulerProfile(
        pre_filters=[_PLUGINS[name] for name in at("preFilter") if name in _PLUGINS],
        filters=[_PLUGINS[name] for name in filters if name in _PLUGINS],
        weights={p: weight or 1 for name, weight in scores.items() if (p := _PLUGINS.get(name)) and DEFAULT_PLUGINS[p]},
        args=args,
        post_filters=[name for name in at("postFilter") if name in _POST_FILTERS],
        not_modelled=foreign + broken + extenders,
        holds_gangs=_GANGS in at("preEnqueue") and _GANGS in at("permit"),
    )


def _enabled(point: Obj) -> dict[str, int]:
    return {entry["name"]: entry.get("weight", 0) for entry in point.get("enabled", ())}


def _without_disabled(plugins: dict[str, int], point: Obj) -> dict[str, int]:
    disabled = {entry["name"] for entry in point.get("disabled", ())}
    return {} if "*" in disabled else {name: weight for name, weight in plugins.items() if name not in disabled}


def _check(args: dict[str, Obj]) -> None:
    strategy = dig(args, "NodeResourcesFit", "scoringStrategy")
    shapes = {"VolumeBinding.shape": shape} if (shape := dig(args, "VolumeBinding", "shape")) else {}
    if strategy.get("type") == "RequestedToCapacityRatio":
        shapes["requestedToCapacityRatio.shape"] = dig(strategy, "requestedToCapacityRatio", "shape")
    for field, points in shapes.items():
        uses = [point.get("utilization", 0) for point in points]
        if not uses or uses != sorted(set(uses)):
            raise InputError("needs points in rising order of utilization.", field=field)
    spread = dig(args, "PodTopologySpread")
    if spread.get("defaultConstraints") and spread.get("defaultingType") != "List":
        raise InputError("must be List when there are defaultConstraints.", field="defaultingType")
