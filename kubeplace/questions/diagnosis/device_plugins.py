"""Explains why a node that should have GPUs offers none: the device plugin's DaemonSet does not run on it."""

import re
from collections.abc import Iterator

from kubeplace.core import workloads
from kubeplace.core.devices import classes_by_resource
from kubeplace.core.model import Node, PodSpec, Ref, Store, dig, is_extended, is_gpu, reference_to, untolerated
from kubeplace.questions.diagnosis.diagnosis import Diagnosis

_PLUGIN = re.compile(r"device[-_]?plugin|gpu[-_]?plugin", re.I)
_GPU_HINT = re.compile(r"gpu|nvidia|accelerator", re.I)


def on_device_plugins(diagnosis: Diagnosis) -> Iterator[str]:
    """A note for each device plugin that is missing from nodes that the pod selects."""
    pod, store = diagnosis.pod, diagnosis.store
    devices = [name for name in pod.demand if is_extended(name) and name not in classes_by_resource(store)]
    if not devices or len(diagnosis.rows):
        return
    device = next(filter(is_gpu, devices), devices[0])
    wanted = (node for node, out in zip(diagnosis.table.nodes, diagnosis.unwanted.tolist(), strict=True) if not out)
    without_device = [node for node in wanted if not node.allocatable.get(device)]
    is_selected = bool(diagnosis.unwanted.any())
    if not without_device:
        return
    for name, spec in _plugins(store, device).items():
        rules = spec.node_rules.selector.requirements
        has_own_selector = any(not rule.key.startswith("kubernetes.io/") for rule in rules)
        likely = (
            n
            for n in without_device
            if is_selected or _appears_to_have_gpus(n) or (has_own_selector and spec.node_rules.admit(n))
        )
        served = {pod.node for pod in store.pods_of(name) if pod.occupied_node}
        waiting = {workloads.daemon_node(pod): pod.key for pod in store.pods_of(name) if pod.waiting}
        blocked = {n.name: why for n in likely if n.name not in served and (why := _obstacle(spec, n, waiting))}
        for node, why in list(blocked.items())[:1]:
            more = f" {len(blocked) - 1} more such nodes lack it too." if len(blocked) > 1 else ""
            yield f"{node} offers no {device}, and the device plugin {name} is not on it: {why}.{more}"


def _plugins(store: Store, device: str) -> dict[str, PodSpec]:
    """The DaemonSets that appear to be device plugins. If no DaemonSet is loaded, their pods' specs are used."""
    specs = {reference_to(each): workloads.daemon_spec(each) for each in store.all("DaemonSet").values()}
    specs = specs or _specs_from_pods(store)
    search_text = {name: " ".join([name, *spec.images, *_host_paths(spec)]) for name, spec in specs.items()}
    plugins = [name for name in specs if _PLUGIN.search(search_text[name])]
    hint = _GPU_HINT if is_gpu(device) else re.compile(re.escape(device.rpartition("/")[2]), re.I)
    return {name: specs[name] for name in [name for name in plugins if hint.search(search_text[name])] or plugins}


def _host_paths(spec: PodSpec) -> list[str]:
    return [dig(volume, "hostPath").get("path", "") for volume in dig(spec.manifest, "volumes")]


def _specs_from_pods(store: Store) -> dict[str, PodSpec]:
    specs = {}
    for pod in store.pods.values():
        if (owner := pod.cls.owner) and owner not in specs and Ref.of(owner).kind == "DaemonSet":
            unpinned = {name: value for name, value in pod.spec.manifest.items() if name != "affinity"}
            specs[owner] = PodSpec.of(unpinned, pod.cls.namespace)
    return specs


def _appears_to_have_gpus(node: Node) -> bool:
    labels = [f"{key}={value}" for key, value in node.labels.items() if value != "false"]
    return bool(_GPU_HINT.search(" ".join([node.name, *labels, *map(str, node.taints)])))


def _obstacle(spec: PodSpec, node: Node, waiting: dict[str | None, str]) -> str | None:
    if taints := untolerated(node.taints, spec.tolerations):
        return f"it does not tolerate {', '.join(map(str, taints))}"
    if not spec.node_rules.admit(node):
        return "its node selector or affinity leaves the node out"
    return f"its pod {waiting[node.name]} is Pending" if node.name in waiting else None
