"""Read a KubeSchedulerConfiguration."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from kubeplace.errors import InputError
from kubeplace.io import decode, schema
from kubeplace.io.fields import Findings, between, flag, one_of, spell, struct, structs, text
from kubeplace.model.objects import Obj

Config: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | None

KIND = "KubeSchedulerConfiguration"

_names = structs("name", name=text, weight=between(0))
_weights = structs("name", name=text, weight=between(0, 100))
_plugins = struct(enabled=_names, disabled=_names)
_arguments = struct(
    scoringStrategy=struct(
        type=one_of("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"),
        resources=_weights,
        requestedToCapacityRatio=struct("shape", shape=structs(utilization=between(0, 100), score=between(0, 10))),
    ),
    ignoredResources=schema.texts,
    ignoredResourceGroups=schema.texts,
    resources=_weights,
    addedAffinity=schema.node_affinity,
    defaultingType=one_of("System", "List"),
    defaultConstraints=schema.spread_constraints,
    hardPodAffinityWeight=between(0, 100),
    ignorePreferredTermsOfExistingPods=flag,
)
_config = struct(
    extenders=structs(),
    profiles=structs(
        schedulerName=text,
        plugins=struct(multiPoint=_plugins, filter=_plugins, score=_plugins, postFilter=_plugins),
        pluginConfig=structs("name", name=text, args=_arguments),
    ),
)


def read_config(source: Config) -> Obj:
    """The parts of the configuration that change a scheduler's answers. None is the default one."""
    if source is None:
        return {}
    if isinstance(source, Mapping):
        source = {"kind": KIND, **source}
    found = list(decode.objects(source))
    for obj, file in found:
        if obj.get("kind") == KIND:
            findings: Findings = []
            config: Obj = _config(obj, (), findings)
            if findings:
                raise InputError(findings[0][1], file=file, field=spell(findings[0][0]))
            return config
    raise InputError(f"must be {KIND}.", file=found[0][1] if found else None, field="kind")
