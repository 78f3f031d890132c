"""The settings that a snapshot does not state: its Kubernetes version, feature gates and admission plugins."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from kubeplace.core.admission import optional_plugins
from kubeplace.core.cluster.instance_types import PRICES, merged_prices
from kubeplace.core.io import PriceList, feature_gates, word_list
from kubeplace.core.model import (
    GATED_FIELDS,
    GATES,
    SPEED_GATES,
    AdmissionPlugins,
    Node,
    Obj,
    Pod,
    Store,
    dig,
    held_by,
    is_stored,
    may_be_resizing,
    minor_of,
    minor_of_nodes,
    nearest_version,
    unique_kind,
    uses_gate,
)
from kubeplace.errors import InputError

FeatureGates = Mapping[str, bool] | str

_GATE_SETTINGS = ("feature_gates", "shown_gates")
_TEMPLATE_PATHS = dict.fromkeys(
    ("DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"), ("spec", "template")
) | {"CronJob": ("spec", "jobTemplate", "spec", "template")}


def settings_from(
    kubernetes: str | None,
    feature_gates: FeatureGates | None,
    admission_plugins: Iterable[str] | None,
    trust_webhooks: Iterable[str] = (),
) -> Obj:
    """The user's choices as plain data, for `Store.settings`."""
    settings: Obj = {}
    if kubernetes is not None:
        settings["kubernetes"] = f"1.{minor_of(kubernetes)}"
    if feature_gates is not None and (gates := _read_gates(feature_gates)):
        settings["feature_gates"] = gates
    if admission_plugins is not None:
        settings["admission_plugins"] = optional_plugins.checked_names(admission_plugins)
    if trusted := list(word_list(trust_webhooks, "trust_webhooks")):
        settings["trust_webhooks"] = trusted
    return settings


def _read_gates(given: object) -> dict[str, bool]:
    return feature_gates([*GATES, *SPEED_GATES], given, "feature_gates")


def restore(store: Store, saved: Obj) -> None:
    """Restore the settings that were saved with a cluster. Those that the user gives take precedence."""
    chosen = settings_from(
        saved.get("kubernetes"), None, saved.get("admission_plugins"), saved.get("trust_webhooks", ())
    )
    gates = {name: _read_gates(saved[name]) | store.settings.get(name, {}) for name in _GATE_SETTINGS if name in saved}
    prices = merged_prices(store.settings.get(PRICES, {}), _checked_prices(saved.get(PRICES, {})))
    store.settings = saved | chosen | store.settings | gates | ({PRICES: prices} if prices else {})


def _checked_prices(saved: Any) -> PriceList:
    try:
        if all(0 <= price < math.inf for own in saved.values() for price in own.values()):
            return dict(saved)
    except (AttributeError, TypeError):
        pass
    raise InputError("The saved prices are not as kubeplace wrote them. Save the cluster again.")


def choose_version(store: Store, new_nodes: list[Node]) -> None:
    given = store.settings.get("kubernetes")
    if not given and not new_nodes:
        return
    minor = minor_of(given) if given else minor_of_nodes([*store.nodes.values(), *new_nodes])
    if minor is None:
        return
    store.version = nearest_version(minor)
    for remark in store.version.remarks():
        store.note(remark)


def choose_gates(store: Store, objects: Iterable[Obj], has_new_pods: bool) -> None:
    """Set the gates as given, else as stored objects show, else by default. `objects` are those being loaded."""
    stored: dict[str, list[Obj]] = {"Pod": []}
    if has_new_pods:  # replicas share their spec, and a status matters only if it has resources
        pods = [pod for pod in store.pods.values() if "uid" in pod.metadata]
        stored["Pod"] += ({"spec": spec.manifest} for spec in {pod.spec for pod in pods})
        stored["Pod"] += ({"status": pod.status} for pod in pods if "resources" in pod.status)
    for obj in filter(is_stored, objects):
        stored.setdefault(unique_kind(obj), []).append(obj)
        if path := _TEMPLATE_PATHS.get(obj["kind"]):
            stored["Pod"].append(dig(obj, *path))
    defaults = store.version.with_gates({}).gates
    shown = {
        gate: True
        for gate, kind, _ in GATED_FIELDS
        if gate not in defaults and any(uses_gate(obj, kind, gate) for obj in stored.get(kind, ()))
    }
    if shown := store.settings.get("shown_gates", {}) | shown:  # saved, since the object that shows it may be deleted
        store.settings = store.settings | {"shown_gates": shown}
    store.version = store.version.with_gates(shown | store.settings.get("feature_gates", {}))


def choose_admission_plugins(store: Store, objects: Mapping[str, Obj], has_new_evidence: bool) -> None:
    """`objects` are those being loaded, by reference. There is new evidence if they came with pods from a cluster."""
    given = store.settings.get("admission_plugins")
    if has_new_evidence or any(obj["kind"] == "Namespace" for obj in objects.values()):
        store.admission, notes = optional_plugins.inferred(store, objects)
        if given is None:
            store.notes = list(dict.fromkeys(store.notes + notes))
    if given is not None:
        store.admission = AdmissionPlugins(
            extended_resource_toleration=optional_plugins.EXTENDED_RESOURCE_TOLERATION in given,
            pod_node_selector=optional_plugins.POD_NODE_SELECTOR in given,
            seen_selectors=store.admission.seen_selectors,
        )


def recount_resizes(store: Store) -> None:
    """A pod is read before the version is known, and counts its resize as the default version does."""
    for pod in [pod for pod in store.pods.values() if pod.node and may_be_resizing(pod.status)]:
        store.put_pod(
            Pod(pod.key, pod.cls, pod.node, held_by(pod.spec, pod.status, store.version), pod.metadata, pod.status)
        )
