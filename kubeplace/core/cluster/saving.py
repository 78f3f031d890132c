"""Convert a store to manifests that kubectl can create in order, and that load back unchanged."""

from collections.abc import Iterable

from kubeplace.core import workloads
from kubeplace.core.admission import QUOTA, without_stale_usage
from kubeplace.core.cluster import controllers
from kubeplace.core.cluster.horizontal_autoscalers import HPA
from kubeplace.core.io import WITHOUT_PODS, as_config_map, with_digest
from kubeplace.core.model import (
    DEFAULT_VERSION,
    JOB_UID_LABELS,
    Obj,
    Store,
    deep_copy,
    dig,
    digest_of,
    is_stored,
    minor_of_nodes,
    reference_to,
    replaced,
    rules_with_selectors,
    storage,
)
from kubeplace.core.schema import KINDS, VALIDATING_POLICY, WEBHOOK_KINDS, has_metrics, with_webhooks_disabled

# These are created last, or they would alter or refuse pods that existed before them.
_LAST = ("LimitRange", QUOTA, f"{VALIDATING_POLICY}Binding")
_NODE_INFO = (
    *("architecture", "bootID", "containerRuntimeVersion", "kernelVersion", "kubeProxyVersion", "kubeletVersion"),
    *("machineID", "operatingSystem", "osImage", "systemUUID"),
)


def manifests_of(store: Store) -> list[Obj]:
    """The store's objects, which share their parts with it and so must not be changed."""
    kinds = sorted(KINDS, key=lambda kind: kind != "Namespace")  # not the order in which they happened to be loaded
    kinds += (kind for kind in workloads.kinds_in(store) if kind not in KINDS)
    others = [_other(store, obj) for kind in kinds for obj in _keeping_order(store.all(kind).values())]
    nodes = [_node(node.manifest) for node in store.nodes.values()]
    if any(map(is_stored, (*nodes, *others))):  # or the next load would treat nodes without a uid as new nodes
        nodes = [node if is_stored(node) else with_digest(node) for node in nodes]
    pods = [_pod(pod.manifest) for pod in store.pods.values()]
    # A default class goes just before the first pod that has it, since it would apply to the pods that have none.
    defaults = [obj for obj in others if obj.get("globalDefault")]
    names = {obj["metadata"]["name"] for obj in defaults}
    first = next((i for i, pod in enumerate(pods) if pod["spec"].get("priorityClassName") in names), len(pods))
    ordered = [
        *(obj for obj in others if obj["kind"] not in _LAST and not obj.get("globalDefault")),
        *nodes,
        *pods[:first],
        *defaults,
        *pods[first:],
        *(obj for obj in others if obj["kind"] in _LAST),
    ]
    if state := as_config_map(_settings(store), store.notes):
        ordered.append(state)
    return ordered


def _settings(store: Store) -> Obj:
    """With the version, if the nodes that showed it are gone."""
    minor = store.version.stands_in_for or store.version.minor
    is_shown = minor == (minor_of_nodes(store.nodes.values()) or DEFAULT_VERSION.minor)
    return store.settings if is_shown else {"kubernetes": f"1.{minor}"} | store.settings


def _keeping_order(objects: Iterable[Obj]) -> list[Obj]:
    """Loading puts manifests after admitted objects, so mark any that precedes such an object as admitted."""
    objects = list(objects)
    last = max((i for i, obj in enumerate(objects) if is_stored(obj)), default=0)
    return [obj if i >= last or is_stored(obj) else with_digest(obj) for i, obj in enumerate(objects)]


def _node(node: Obj) -> Obj:
    """Fill in nodeInfo, which kubectl accepts only with all of its fields."""
    if "nodeInfo" not in dig(node, "status"):
        return node
    return replaced(node, "status", "nodeInfo", value=dict.fromkeys(_NODE_INFO, "") | node["status"]["nodeInfo"])


def _pod(pod: Obj) -> Obj:
    if any(rule.get("matchLabelKeys") or rule.get("mismatchLabelKeys") for rule in rules_with_selectors(pod["spec"])):
        pod = deep_copy(pod)
        for rule in rules_with_selectors(pod["spec"]):
            _drop_merged_keys(rule)
    return pod if is_stored(pod) else with_digest(pod)


def _drop_merged_keys(rule: Obj) -> None:
    """Admission has written these keys into the selector, and the API server refuses to do that twice."""
    merged = {expression.get("key") for expression in dig(rule, "labelSelector", "matchExpressions")}
    for field in ("matchLabelKeys", "mismatchLabelKeys"):
        if left := [key for key in rule.pop(field, ()) if key not in merged]:
            rule[field] = left


def _other(store: Store, obj: Obj) -> Obj:
    if obj["kind"] == QUOTA:
        return without_stale_usage(store, obj)
    if obj["kind"] in WEBHOOK_KINDS:
        return with_webhooks_disabled(obj)
    labels = dig(obj, "spec", "template", "metadata", "labels") if obj["kind"] == "Job" else {}
    if labels.keys() & JOB_UID_LABELS:  # a new Job gets a new uid, and is refused if it names the old one
        own = {key: value for key, value in labels.items() if key not in JOB_UID_LABELS}
        obj = replaced(obj, "spec", "template", "metadata", "labels", value=own)
    if is_workload := workloads.is_workload(obj):
        wants_pods = obj["kind"] == "DaemonSet" or workloads.replicas_wanted(obj, store)
        obj = workloads.with_declaration(obj, None)
        if wants_pods and not controllers.has_pods(store, obj):
            return with_digest(obj, WITHOUT_PODS)
        active = sum(pod.active for pod in store.pods_of(reference_to(obj)))
        if 0 < active < wants_pods:  # or the next load would look for the reason, and make the missing pods
            return with_digest(obj)
    has_unknown_parameters = obj["kind"] == storage.CLASS and not digest_of(obj)  # or it would load as having none
    has_unknown_metrics = obj["kind"] == HPA and not has_metrics(obj) and not digest_of(obj)
    needs_mark = obj["kind"] == storage.CLAIM or is_workload or has_unknown_parameters or has_unknown_metrics
    return with_digest(obj) if needs_mark and not is_stored(obj) else obj
