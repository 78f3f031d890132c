"""The extension points of the core. An add-on fills in an `Addon` and passes it to `register`."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kubeplace.core.admission import TRUSTED, VALIDATORS, QueueGate, Validator, queueing
from kubeplace.core.cluster import AUTOSCALER_READERS, EDIT_WATCHERS, SHORT_NAMES, AutoscalerReader
from kubeplace.core.io import read
from kubeplace.core.model import Store, budgets
from kubeplace.core.schema import ANNOTATION_PREFIXES, KINDS, Kind, declared_schema
from kubeplace.core.simulation import CONTROLLERS, Controller, QueueController, engine
from kubeplace.core.workloads import WORKLOADS, Workload, declared_class


@dataclass(frozen=True, kw_only=True)
class Addon:
    kinds: Mapping[str, Kind] = field(default_factory=dict)  # the schema of each of its custom resources
    workloads: Mapping[type[Workload], type[Controller]] = field(default_factory=dict)  # classes are named by kind
    declared: Path | None = None  # a file of WorkloadKinds, for the kinds that need no code
    short_names: Mapping[str, str] = field(default_factory=dict)  # kubectl's short names for its kinds
    without_scale: Sequence[str] = ()  # its kinds that own pods and have no scale subresource, which a PDB needs
    annotations: Sequence[str] = ()  # prefixes of the annotations to keep when loading
    webhooks: Sequence[str] = ()  # patterns for the names of its own admission webhooks, which are trusted
    refusals: Validator | None = None  # why its webhooks or its definitions would refuse a manifest
    after_edit: Callable[[Store, Store], None] | None = None  # adds notes to the second store, which is the edited one
    autoscalers: Mapping[str, AutoscalerReader] = field(default_factory=dict)  # for its kinds that make HPAs
    queueing: tuple[QueueGate, type[QueueController]] | None = None


def register(addon: Addon) -> None:
    KINDS.update(addon.kinds)
    for kind, controller in addon.workloads.items():
        WORKLOADS[kind.__name__], CONTROLLERS[kind.__name__] = kind, controller
    for manifest in [each.obj for each in read(addon.declared, [])] if addon.declared else ():
        name = manifest["spec"]["kind"]
        KINDS[name], WORKLOADS[name] = declared_schema(manifest), declared_class(json.dumps(manifest["spec"]))
    AUTOSCALER_READERS.update(addon.autoscalers)
    SHORT_NAMES.update(addon.short_names)
    budgets.WITHOUT_SCALE.update(addon.without_scale)
    ANNOTATION_PREFIXES.extend(addon.annotations)
    TRUSTED.extend(addon.webhooks)
    VALIDATORS.extend(filter(None, [addon.refusals]))
    EDIT_WATCHERS.extend(filter(None, [addon.after_edit]))
    if addon.queueing:
        queueing.gate, engine.queue_controller = addon.queueing
