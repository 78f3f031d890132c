"""Read a KubeSchedulerConfiguration. As in kube-scheduler, any unknown key is an error."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from kubeplace.core.io.files import decode
from kubeplace.core.io.files.decode import Source
from kubeplace.core.io.files.origin import Origin
from kubeplace.core.model import Obj, Path, Plugin
from kubeplace.core.schema import (
    Fault,
    Finding,
    Findings,
    Reader,
    between,
    checks,
    count,
    flag,
    format_path,
    keys,
    list_of,
    one_of,
    parts,
    ruled,
    string,
    struct,
    structs,
    text,
)
from kubeplace.errors import InputError

Config: TypeAlias = "str | os.PathLike[str] | Mapping[str, Any] | Profile | None"

KIND = "KubeSchedulerConfiguration"


def _arguments(dropped: str = "", /, **fields: Reader) -> Reader:
    return struct("", f"apiVersion kind {dropped}", **fields)


_weights = structs("name", name=text, weight=between(0, 100))
_shape = structs(utilization=between(0, 100), score=between(0, 10))
_ARGUMENTS = {
    "NodeResourcesFit": _arguments(
        scoringStrategy=struct(
            type=one_of("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"),
            resources=_weights,
            requestedToCapacityRatio=struct("shape", shape=_shape),
        ),
        ignoredResources=parts.texts,
        ignoredResourceGroups=parts.texts,
    ),
    "NodeResourcesBalancedAllocation": _arguments(resources=_weights),
    "NodeAffinity": _arguments(addedAffinity=parts.node_affinity),
    "PodTopologySpread": _arguments(
        defaultingType=one_of("System", "List"), defaultConstraints=list_of(parts.spread_constraint, {})
    ),
    "InterPodAffinity": _arguments(hardPodAffinityWeight=between(0, 100), ignorePreferredTermsOfExistingPods=flag),
    "DefaultPreemption": _arguments("minCandidateNodesPercentage minCandidateNodesAbsolute"),
    "VolumeBinding": _arguments("bindTimeoutSeconds", shape=_shape),
    "DynamicResources": _arguments("filterTimeout"),
}
_BUILT_IN = (
    *_ARGUMENTS,
    *("SchedulingGates", "PrioritySort", "NodeUnschedulable", "NodeName", "TaintToleration", "NodePorts"),
    *("VolumeRestrictions", "NodeVolumeLimits", "VolumeZone", "ImageLocality", "NodeDeclaredFeatures"),
    "DefaultBinder",
)
_POINTS = (
    "multiPoint preEnqueue queueSort preFilter filter postFilter preScore score reserve permit preBind bind postBind"
)


def _plugin_name(name: str) -> str | None:
    """Report only a likely typo of a built-in plugin. Any other name may belong to a custom scheduler build."""
    near = None if name in _BUILT_IN else keys.nearest(name, _BUILT_IN, 0.9)
    return near and f"there is no plugin {name!r}. Did you mean {near!r}?"


_plugin = string(_plugin_name)
_entry = struct("name", "args", name=_plugin)


def _plugin_config(value: Any, path: Path, findings: Findings) -> Any:
    entry = _entry.read(value, path, findings)
    if entry and entry.get("name") in _ARGUMENTS and value.get("args") is not None:
        before, reader = len(findings), _ARGUMENTS[entry["name"]]
        entry["args"] = reader.read(value["args"], (*path, "args"), findings)
        findings[before:] = _with_hints(findings[before:], reader, len(path) + 1)
    return entry


def _with_hints(findings: list[Finding], root: Reader, depth: int = 0) -> Iterator[Finding]:
    for found in findings:
        if found.fault is Fault.UNKNOWN_KEY and not found.problem:
            found = found._replace(problem=f"is no field here. {keys.hint_for(found.path[depth:], root) or ''}".strip())
        yield found


_names = structs("name", name=_plugin, weight=count)
_profiles = structs(
    "",
    "percentageOfNodesToScore",
    schedulerName=text,
    plugins=struct(**dict.fromkeys(_POINTS.split(), struct(enabled=_names, disabled=_names))),
    pluginConfig=ruled(list_of(Reader(_plugin_config), {}), checks.distinct("name", lambda entry: entry["name"])),
)
_config = struct(
    "",
    "apiVersion kind clientConnection delayCacheUntilActive enableContentionProfiling enableProfiling leaderElection"
    " parallelism percentageOfNodesToScore podInitialBackoffSeconds podMaxBackoffSeconds",
    extenders=structs("", None),
    profiles=ruled(_profiles, checks.distinct("schedulerName", lambda profile: profile.get("schedulerName"))),
)


class Profile:
    """A scheduler with plugins of your own. Pass it as ``config=``.

    Parameters
    ----------
    config : path, dict or Profile, optional
        The KubeSchedulerConfiguration to add them to; kube-scheduler's defaults when left out.
    plugins : list of Plugin
        Their filters run after the built-in ones, in this order, in every profile of the configuration.

    Raises
    ------
    InputError
        If the configuration is not valid, or two plugins share a name.

    Examples
    --------
    >>> import kubeplace as kp
    >>> packing = kp.Plugin("PackGPUs", score=lambda pod, node: 100 if node.requested["gpu"] else 0, weight=5)
    >>> kp.Profile(plugins=[packing])
    <Profile with PackGPUs>
    """

    def __init__(self, config: Config = None, plugins: Iterable[Plugin] | Plugin = ()) -> None:
        if isinstance(config, Plugin) or (isinstance(config, list) and any(isinstance(c, Plugin) for c in config)):
            raise InputError("is for a KubeSchedulerConfiguration. Write kp.Profile(plugins=[...]).", field="config")
        added = list(plugins) if isinstance(plugins, Iterable) else [plugins]
        if not all(isinstance(plugin, Plugin) for plugin in added):
            raise InputError("must be a list of kp.Plugin.", field="plugins")
        self.manifest: Obj = config.manifest if isinstance(config, Profile) else _read_manifest(config)
        self.plugins: tuple[Plugin, ...] = (*(config.plugins if isinstance(config, Profile) else ()), *added)
        taken = {*_BUILT_IN, "total"}  # the last is a column of the scores
        for plugin in self.plugins:
            if plugin.name in taken:
                raise InputError(f"the name {plugin.name!r} is taken. Give each plugin its own.", field="plugins")
            taken.add(plugin.name)

    def __repr__(self) -> str:
        return f"<Profile with {', '.join(plugin.name for plugin in self.plugins) or 'no plugin of your own'}>"


def read_config(source: Config) -> Profile:
    """Read a scheduler configuration. None means kube-scheduler's defaults."""
    if isinstance(source, Plugin):
        raise InputError("is a Plugin. Give kp.Profile(plugins=[...]).", field="config")
    return source if isinstance(source, Profile) else Profile(source)


def _read_manifest(source: "Source | None") -> Obj:
    """The parts of a KubeSchedulerConfiguration that change the scheduler's answers."""
    if source is None:
        return {}
    if isinstance(source, Mapping):
        source = {"kind": KIND, **source}
    file = None
    for obj, origin in decode.located(source):
        if obj.get("kind") == KIND:
            return _checked(obj, origin)
        file = origin.file
    raise InputError(f"must be {KIND}.", file=file, field="kind")


def _checked(obj: Obj, origin: Origin) -> Obj:
    findings = Findings()
    config: Obj = _config.read(obj, (), findings)
    faults = [found for found in _with_hints(findings, _config) if found.fault is not Fault.SUSPECT]
    faults += (Finding((*duplicate.path, duplicate.keys[0]), "is given twice.") for duplicate in origin.duplicates())
    if faults:
        path, problem, _ = min(faults, key=lambda found: found.fault is not Fault.UNKNOWN_KEY)
        raise InputError(problem, file=origin.file, line=origin.line(*path), field=format_path(path))
    return config
