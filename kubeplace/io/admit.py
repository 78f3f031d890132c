"""What the API server adds to a manifest: defaults, then its admission plugins.

Admitting an admitted object changes nothing, so a saved cluster loads back as it was.
"""

from collections.abc import Iterator

from kubeplace.errors import InputError, suggestion
from kubeplace.io.schema import DEFAULT_CLASS, LIMIT_RANGER
from kubeplace.model import storage
from kubeplace.model.objects import PREFERRED, REQUIRED, Labels, Obj, deep_copy, dig, replaced
from kubeplace.model.pods import DEFAULT_SCHEDULER
from kubeplace.model.quantities import CPU, MEMORY, quantity
from kubeplace.model.requests import containers_total
from kubeplace.model.store import Store
from kubeplace.model.taints import BUILT_IN, NO_EXECUTE, Toleration

_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


def admit_pod(pod: Obj, store: Store) -> Obj:
    """The pod as it would be stored in a cluster that has the policies of `store`.

    Raises InputError, with the field, if the API server would refuse it.
    """
    pod = deep_copy(pod)
    spec = pod["spec"]
    _default(spec)
    _apply_limit_ranges(pod, store)
    _resolve_priority(spec, store)
    _tolerate_node_trouble(spec)
    _apply_runtime_class(spec, store)
    _merge_label_keys(spec, pod["metadata"].get("labels", {}))
    return pod


def admit_claim(claim: Obj, store: Store) -> Obj:
    """Give a claim that names no StorageClass the default one."""
    classes = store.all(storage.CLASS)
    defaults = [name for name, obj in classes.items() if dig(obj, "metadata", "annotations", DEFAULT_CLASS) == "true"]
    if defaults and "storageClassName" not in claim.get("spec", ()) and not storage.class_name(claim):
        newest = max(sorted(defaults), key=lambda name: classes[name]["metadata"].get("creationTimestamp", ""))
        claim = replaced(claim, "spec", "storageClassName", value=newest)
    return claim


def _containers(spec: Obj) -> list[Obj]:
    return [*spec.get("containers", ()), *spec.get("initContainers", ())]


def _default(spec: Obj) -> None:
    spec["schedulerName"] = spec.get("schedulerName") or DEFAULT_SCHEDULER
    spec.setdefault("restartPolicy", "Always")
    spec.setdefault("terminationGracePeriodSeconds", 30)
    for container in _containers(spec):
        resources = container.setdefault("resources", {})
        _fill(resources, "requests", resources.get("limits", {}))
        for port in container.get("ports", ()):
            port.setdefault("protocol", "TCP")
            if spec.get("hostNetwork") and not port.get("hostPort"):
                port["hostPort"] = port.get("containerPort", 0)
    if limits := dig(spec, "resources", "limits"):
        total = containers_total(spec)
        summed = {resource: quantity(resource, total[resource]) for resource in (CPU, MEMORY) if resource in total}
        _fill(spec["resources"], "requests", limits | summed)


def _fill(resources: Obj, part: str, defaults: Obj) -> list[str]:
    """Add the amounts that are missing, and return their names."""
    missing = sorted(defaults.keys() - resources.get(part, {}).keys())
    for resource in missing:
        resources.setdefault(part, {})[resource] = defaults[resource]
    return missing


def _apply_limit_ranges(pod: Obj, store: Store) -> None:
    namespace, changes = pod["metadata"]["namespace"], []
    ranges = (obj for _, obj in sorted(store.all("LimitRange").items()) if obj["metadata"]["namespace"] == namespace)
    for rule in (rule for obj in ranges for rule in dig(obj, "spec", "limits") if rule.get("type") == "Container"):
        limits = rule.get("max", {}) | rule.get("default", {})
        requests = rule.get("min", {}) | limits | rule.get("defaultRequest", {})
        for container in _containers(pod["spec"]):
            _fill(container["resources"], "limits", limits)
            if filled := _fill(container["resources"], "requests", requests):
                changes.append(f"{', '.join(filled)} request for container {container.get('name')}")
    if changes:
        pod["metadata"].setdefault("annotations", {})[LIMIT_RANGER] = f"LimitRanger plugin set: {'; '.join(changes)}"


def _resolve_priority(spec: Obj, store: Store) -> None:
    classes = {name: {"value": value} for name, value in _SYSTEM_PRIORITIES.items()} | dict(store.all("PriorityClass"))
    defaults = [name for name, obj in classes.items() if obj.get("globalDefault")]
    if defaults and not spec.get("priorityClassName") and "priority" not in spec:
        spec["priorityClassName"] = min(defaults, key=lambda name: (classes[name].get("value", 0), name))
    name = spec.get("priorityClassName")
    if name and name not in classes:
        hint = suggestion(name, classes, "Load it too.")
        raise InputError(f"there is no PriorityClass {name!r}.{hint}", field="spec.priorityClassName")
    chosen: Obj = classes.get(name or "", {})
    if spec.setdefault("priority", chosen.get("value", 0)) != chosen.get("value", 0):
        raise InputError("is set by Kubernetes. Name a class in priorityClassName instead.", field="spec.priority")
    spec["preemptionPolicy"] = chosen.get("preemptionPolicy") or spec.get("preemptionPolicy", "PreemptLowerPriority")


def _tolerate_node_trouble(spec: Obj) -> None:
    own = [Toleration.of(toleration) for toleration in spec.setdefault("tolerations", [])]
    for key in (f"{BUILT_IN}not-ready", f"{BUILT_IN}unreachable"):
        if not any(toleration.key in ("", key) and toleration.effect in ("", NO_EXECUTE) for toleration in own):
            spec["tolerations"].append(Toleration(key, None, NO_EXECUTE, 300).manifest())


def _apply_runtime_class(spec: Obj, store: Store) -> None:
    name, classes = spec.get("runtimeClassName"), store.all("RuntimeClass")
    if not name or not classes:
        return  # few snapshots hold RuntimeClasses, so `explain` notes the gap
    if name not in classes:
        hint = suggestion(name, classes, "Load it too.")
        raise InputError(f"there is no RuntimeClass {name!r}.{hint}", field="spec.runtimeClassName")
    if overhead := dig(classes[name], "overhead", "podFixed"):
        spec["overhead"] = overhead
    for key, value in dig(classes[name], "scheduling", "nodeSelector").items():
        if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
            raise InputError(f"conflicts with {key}={value} of RuntimeClass {name!r}.", field="spec.nodeSelector")
    spec["tolerations"] += [t for t in dig(classes[name], "scheduling", "tolerations") if t not in spec["tolerations"]]


def _merge_label_keys(spec: Obj, labels: Labels) -> None:
    for rule in _rules_with_selectors(spec):
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
            for key in (key for key in rule.get(field, ()) if key in labels and "labelSelector" in rule):
                expression = {"key": key, "operator": operator, "values": [labels[key]]}
                if expression not in (expressions := rule["labelSelector"].setdefault("matchExpressions", [])):
                    expressions.append(expression)


def _rules_with_selectors(spec: Obj) -> Iterator[Obj]:
    yield from spec.get("topologySpreadConstraints", ())
    for kind in ("podAffinity", "podAntiAffinity"):
        yield from dig(spec, "affinity", kind, REQUIRED)
        yield from (preference.get("podAffinityTerm", {}) for preference in dig(spec, "affinity", kind, PREFERRED))
