"""What the API server adds to a manifest: defaults, then its admission plugins.

Admitting an admitted pod again, under the same policies, changes nothing.
"""

from collections.abc import Iterator

from kubeplace.core.admission import limit_ranges
from kubeplace.core.admission.existence import missing_namespace, missing_service_account
from kubeplace.core.admission.limit_ranges import fill
from kubeplace.core.admission.optional_plugins import device_tolerations, namespace_selector
from kubeplace.core.model import (
    BUILT_IN,
    CPU,
    DEFAULT_SCHEDULER,
    MEMORY,
    NO_EXECUTE,
    REFUSED,
    REFUSED_WITHOUT,
    KubernetesVersion,
    Obj,
    Path,
    Store,
    Toleration,
    amounts,
    containers_of,
    containers_total,
    containers_with_paths,
    deep_copy,
    dig,
    is_stored,
    limits_of,
    quantity,
    replaced,
    requests_of,
    storage,
    uses_gate,
    with_label_keys_merged,
)
from kubeplace.core.schema import DEFAULT_CLASS, checks, format_path
from kubeplace.errors import InputError, suggestion

_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class Refused(InputError):
    """The API server would refuse a pod."""

    def __init__(self, problem: str, path: Path = ()) -> None:
        super().__init__(problem, field=format_path(path) or None)
        self.problem, self.path = problem, path


class Missing(Refused):
    """The pod's namespace or ServiceAccount does not exist. A later manifest may make it."""


def admit_pod(pod: Obj, store: Store) -> Obj:
    """The pod as it would be stored in a cluster that has the policies of `store`.

    Raises Refused if the API server would refuse it.
    """
    namespace = pod["metadata"]["namespace"]
    if "deletionTimestamp" in dig(store.all("Namespace"), namespace, "metadata"):
        raise Refused(f"the namespace {namespace} is being terminated, and takes no new pods.")
    if why := missing_namespace(store, namespace) or missing_service_account(store, namespace, dig(pod, "spec")):
        raise Missing(why)
    pod = deep_copy(pod)
    spec = pod.setdefault("spec", {})
    _drop_or_refuse_gated_fields(spec, store.version)
    _set_defaults(spec)
    _apply_limit_ranges_and_pod_level_defaults(pod, store)
    _apply_namespace_selector(pod, store)
    _resolve_priority(spec, store)
    _add_default_tolerations(spec)
    if store.admission.extended_resource_toleration:
        _tolerate_devices(spec)
    _apply_runtime_class(spec, store)
    return with_label_keys_merged(pod)


def admit_or_mark(pod: Obj, store: Store) -> Obj:
    """As `admit_pod`, for a controller's pod. A refused pod is marked, and represents the missing replica."""
    try:
        return admit_pod(pod, store)
    except Refused as refusal:
        return marked_refused(pod, str(refusal))


def marked_refused(pod: Obj, why: str) -> Obj:
    """The pod as it was asked for, with the reason in an annotation. No scheduler and no kubelet takes it."""
    pod = deep_copy(pod)
    _set_defaults(pod.setdefault("spec", {}))
    _set_pod_level_defaults(pod["spec"])
    pod["spec"].pop("nodeName", None)
    return replaced(pod, "metadata", "annotations", REFUSED, value=why)


def admit_claim(claim: Obj, store: Store) -> Obj:
    """Give a claim that names no StorageClass the default one."""
    classes = store.all(storage.CLASS)
    defaults = [name for name, obj in classes.items() if dig(obj, "metadata", "annotations", DEFAULT_CLASS) == "true"]
    if defaults and "storageClassName" not in claim.get("spec", ()) and not storage.Claim(claim).class_name:
        newest = max(sorted(defaults), key=lambda name: classes[name]["metadata"].get("creationTimestamp", ""))
        claim = replaced(claim, "spec", "storageClassName", value=newest)
    return claim


def _set_defaults(spec: Obj) -> None:
    spec["schedulerName"] = spec.get("schedulerName") or DEFAULT_SCHEDULER
    spec.setdefault("restartPolicy", "Always")
    spec.setdefault("terminationGracePeriodSeconds", 30)
    for container in containers_of(spec):
        resources = container.setdefault("resources", {})
        fill(resources, "requests", resources.get("limits", {}))
        for port in container.get("ports", ()):
            port.setdefault("protocol", "TCP")
            if spec.get("hostNetwork") and not port.get("hostPort"):
                port["hostPort"] = port.get("containerPort", 0)


def _set_pod_level_defaults(spec: Obj, in_full: bool = False) -> None:
    """`in_full` is the later rule, which needs no pod-level limit, and fills in limits too."""
    if not any((resources := dig(spec, "resources")).values()):
        return
    summed = {name: quantity(name, value) for name, value in containers_total(spec).items()}
    huge = (name for name in summed if name.startswith("hugepages-") and name not in resources.get("requests", ()))
    fill(resources, "limits", {name: summed[name] for name in huge})
    if (limits := resources.get("limits", {})) or in_full:
        fill(resources, "requests", limits | {name: summed[name] for name in (CPU, MEMORY) if name in summed})
    for name in (CPU, MEMORY) if in_full else ():
        if all(name in limits_of(container) for container in containers_of(spec)):
            limit = max(containers_total(spec, limits_of)[name], requests_of(spec).get(name, 0))
            fill(resources, "limits", {name: quantity(name, limit)})


def _drop_or_refuse_gated_fields(spec: Obj, version: KubernetesVersion) -> None:
    if "PodLevelResources" not in version.gates:
        spec.pop("resources", None)
    for container in () if "ContainerRestartRules" in version.gates else containers_of(spec):
        container.pop("restartPolicyRules", None)
    for why in gates_lacking(spec, version):
        raise Refused(why)


def gates_lacking(spec: Obj, version: KubernetesVersion) -> Iterator[str]:
    """Why the API server refuses a pod's spec, or a template, for a feature gate that is off."""
    for gate, what in REFUSED_WITHOUT.items():
        if gate not in version.gates and uses_gate({"spec": spec}, "Pod", gate):
            problem = f"{what} needs the feature gate {gate}, which is off here in Kubernetes {version}."
            yield f"{problem} If your cluster has it on, say so with feature_gates= or --feature-gates."


def _apply_limit_ranges_and_pod_level_defaults(pod: Obj, store: Store) -> None:
    rules, is_late = limit_ranges.rules_for(pod["metadata"]["namespace"], store), store.version.late_pod_level_defaults
    if not is_late:
        _set_pod_level_defaults(pod["spec"])
    limit_ranges.add_defaults(pod, rules)
    if is_late:
        _set_pod_level_defaults(pod["spec"], in_full=True)
    if not rules:
        return
    for path, problem, _ in checks.pod_level_resources(pod["spec"]):
        raise Refused(f"{problem} LimitRange {rules[0][0]} sets defaults here.", ("spec", *path))
    for place, container in containers_with_paths(pod["spec"]):
        for path, problem, _ in checks.requests_within_limits(container["resources"]):
            text = f"{problem} LimitRange {rules[0][0]} sets defaults here."
            raise Refused(text, ("spec", *place, "resources", *path))
    for path, problem, _ in limit_ranges.violations(pod["spec"], rules):
        raise Refused(problem, path)


def _apply_namespace_selector(pod: Obj, store: Store) -> None:
    namespace = pod["metadata"]["namespace"]
    for key, value in namespace_selector(store, namespace).items():
        if pod["spec"].setdefault("nodeSelector", {}).setdefault(key, value) != value:
            problem = f"conflicts with {key}={value}, which PodNodeSelector gives every pod of {namespace}."
            raise Refused(problem, ("spec", "nodeSelector", key))


def _tolerate_devices(spec: Obj) -> None:
    own = list(map(Toleration.of, spec["tolerations"]))
    spec["tolerations"] += [toleration.manifest() for toleration in device_tolerations(spec) if toleration not in own]


def _resolve_priority(spec: Obj, store: Store) -> None:
    classes = {name: {"value": value} for name, value in _SYSTEM_PRIORITIES.items()} | dict(store.all("PriorityClass"))
    defaults = [name for name, obj in classes.items() if obj.get("globalDefault")]
    if defaults and not spec.get("priorityClassName") and "priority" not in spec:
        spec["priorityClassName"] = min(defaults, key=lambda name: (classes[name].get("value", 0), name))
    name = spec.get("priorityClassName")
    if name and name not in classes:
        classes |= _classes_of_pods(store)
    if name and name not in classes:
        hint = suggestion(name, classes, "Load it too.")
        raise Refused(f"there is no PriorityClass {name!r}.{hint}", ("spec", "priorityClassName"))
    chosen: Obj = classes.get(name or "", {})
    if spec.setdefault("priority", chosen.get("value", 0)) != chosen.get("value", 0):
        raise Refused("is set by Kubernetes. Name a class in priorityClassName instead.", ("spec", "priority"))
    spec["preemptionPolicy"] = chosen.get("preemptionPolicy") or spec.get("preemptionPolicy", "PreemptLowerPriority")


def _classes_of_pods(store: Store) -> dict[str, Obj]:
    """In a snapshot without PriorityClasses, its pods show what each class means."""
    if any(map(is_stored, store.all("PriorityClass").values())):
        return {}
    specs = (spec.manifest for spec in dict.fromkeys(p.cls.spec for p in store.pods.values() if "uid" in p.metadata))
    return {
        spec["priorityClassName"]: {"value": spec["priority"], "preemptionPolicy": spec.get("preemptionPolicy")}
        for spec in specs
        if "priorityClassName" in spec and "priority" in spec
    }


def _add_default_tolerations(spec: Obj) -> None:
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
        raise Refused(f"there is no RuntimeClass {name!r}.{hint}", ("spec", "runtimeClassName"))
    overhead: Obj = dig(classes[name], "overhead", "podFixed")
    if overhead and amounts(spec.setdefault("overhead", overhead)) != amounts(overhead):
        raise Refused(f"differs from that of RuntimeClass {name!r}. Leave it out.", ("spec", "overhead"))
    for key, value in dig(classes[name], "scheduling", "nodeSelector").items():
        if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
            raise Refused(f"conflicts with {key}={value} of RuntimeClass {name!r}.", ("spec", "nodeSelector", key))
    spec["tolerations"] += [t for t in dig(classes[name], "scheduling", "tolerations") if t not in spec["tolerations"]]
