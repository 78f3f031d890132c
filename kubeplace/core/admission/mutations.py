"""Infer what admission added to a real pod by comparing it with its template, and apply that to new pods.

A new pod is made from the template, but it also passes the cluster's webhooks and the policies that were not loaded.
Only existing pods show what those do. A difference in a field that can be changed on a running pod, such as its size,
is not evidence of a mutation.
"""

from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, Self

from kubeplace.core.admission import queueing
from kubeplace.core.admission.optional_plugins import with_optional_plugins
from kubeplace.core.admission.pods import admit_or_mark
from kubeplace.core.model import (
    LIMIT_RANGER,
    REFUSED,
    REQUIRED,
    Obj,
    Pod,
    Store,
    Toleration,
    containers_of,
    dig,
    fingerprint,
    is_stored,
    replaced,
)

_VPA_UPDATES = "vpaUpdates"  # the Vertical Pod Autoscaler's webhook has set the pod's resources
_ANY_CONTAINER = ""
_PRIORITY = ("priorityClassName", "priority", "preemptionPolicy")
_RULES = ("nodeSelector", "affinity", "topologySpreadConstraints", "runtimeClassName", "overhead")
_NODE_TERMS = ("affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")


@dataclass
class Mutations:
    """The changes that admission makes to a pod template."""

    # Part of a pod spec. Its lists are appended, and its other values fill in missing fields.
    added: Obj = field(default_factory=dict)
    first_init_containers: list[Obj] = field(default_factory=list)
    node_terms: list[Obj] = field(default_factory=list)  # a required node affinity, ANDed with the pod's own
    forced: Obj = field(default_factory=dict)  # fields that replace the template's
    default_resources: dict[str, Obj] = field(default_factory=dict)  # by container
    set_resources: dict[str, Obj] = field(default_factory=dict)
    priority: Obj = field(default_factory=dict)  # of a PriorityClass that is not loaded
    annotations: dict[str, str] = field(default_factory=dict, compare=False)

    @classmethod
    def of_containers(cls, template: Obj, pod: Pod) -> Self:
        """Infer only the injected containers: those that the pod has and the template lacks."""
        found, real = cls(), pod.spec.manifest
        own = {container.get("name") for container in containers_of(template["spec"])}
        init = real.get("initContainers", [])
        if any(container.get("name") in own for container in init):  # a sidecar counts towards those after it
            found.first_init_containers = list(takewhile(lambda container: container.get("name") not in own, init))
        for part, containers in (
            ("containers", real.get("containers", ())),
            ("initContainers", init[len(found.first_init_containers) :]),
        ):
            if injected := [container for container in containers if container.get("name") not in own]:
                found.added[part] = injected
        return found

    @classmethod
    def between(cls, template: Obj, pods: list[Pod], snapshot: Store, made_from_template: bool) -> Self:
        """Infer mutations from `pods`, the most typical first. Most fields count only if `made_from_template`."""
        found, real = cls.of_containers(template, pods[0]), pods[0].spec.manifest
        annotations = pods[0].annotations
        if "priorityClassName" in real and not _is_class_known(snapshot, real["priorityClassName"]):
            found.priority = {name: real[name] for name in _PRIORITY if name in real}
        expected = found.admitted(template, snapshot)["spec"]
        if _VPA_UPDATES in annotations:
            found.set_resources, found.annotations = _resources(real), {_VPA_UPDATES: annotations[_VPA_UPDATES]}
        elif LIMIT_RANGER not in annotations:
            found.default_resources = _added_resources(expected, real) if made_from_template else {}
        elif pods[0].cls.namespace not in snapshot.settings.get("deleted_limit_ranges", ()):
            found.default_resources = _added_resources(expected, real)
            found.annotations = {LIMIT_RANGER: annotations[LIMIT_RANGER]} if found.default_resources else {}
        if made_from_template:
            found._find_added_fields(expected, pods, snapshot)
        return found

    @classmethod
    def of_dry_run(cls, template: Obj, pod: Pod, store: Store) -> Self:
        """Infer mutations from a pod that the API server made in a dry run, where every difference is admission's."""
        found, real = cls.between(template, [pod, pod], store, made_from_template=True), pod.spec.manifest
        found.set_resources = _resources(real)
        found.forced |= {
            name: real[name] for name in ("nodeSelector", "schedulingGates", "tolerations") if name in real
        }
        found.priority = {name: real[name] for name in _PRIORITY if name in real and "priorityClassName" in real}
        return found

    @property
    def container_names(self) -> frozenset[str]:
        return frozenset(c.get("name", "") for c in (*self.first_init_containers, *containers_of(self.added)))

    def for_another_workload(self) -> "Mutations":
        """Return the mutations without the parts that are specific to this workload or its container names."""
        defaults: Obj = {}
        for resources in () if LIMIT_RANGER in self.annotations else self.default_resources.values():
            defaults = _merged(defaults, resources)
        by_container = {_ANY_CONTAINER: defaults} if defaults else {}
        return replace(self, default_resources=by_container, set_resources={}, priority={}, annotations={})

    def merged_with(self, other: "Mutations") -> "Mutations":
        return Mutations(*(_merged(*pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True)))

    def admitted(self, template: Obj, store: Store) -> Obj:
        """Return a pod template as the cluster would admit it. One that it would refuse is marked as refused."""
        pod = self.applied_to(template)
        name, spec = self.priority.get("priorityClassName"), pod["spec"]
        takes_priority = name and spec.get("priorityClassName", name) == name and name not in store.all("PriorityClass")
        if takes_priority:
            spec.pop("priorityClassName", None)
        pod = admit_or_mark(pod, store)
        if takes_priority:
            pod["spec"].update(self.priority)
        return pod

    def applied_to(self, pod: Obj) -> Obj:
        """Return a mutated copy of a pod or a template, before the API server's own plugins run."""
        spec = pod["spec"]
        if self.default_resources or self.set_resources:
            spec = spec | {
                part: list(map(self._resized, spec[part])) for part in ("containers", "initContainers") if part in spec
            }
        if self.first_init_containers:
            spec = spec | {"initContainers": _merged(self.first_init_containers, spec.get("initContainers", []))}
        spec = _merged(spec, self.added) | self.forced
        if self.node_terms:
            terms = [_merged(own, added) for own in dig(spec, *_NODE_TERMS) or [{}] for added in self.node_terms]
            spec = replaced(spec, *_NODE_TERMS, value=terms)
        metadata = _merged(pod["metadata"], {"annotations": self.annotations} if self.annotations else {})
        return pod | {"metadata": metadata, "spec": spec}

    def _find_added_fields(self, expected: Obj, pods: list[Pod], snapshot: Store) -> None:
        pod = pods[0]
        real = queueing.gate.spec_before_admission(snapshot, pod, expected)
        if "admission_plugins" in snapshot.settings:  # do not credit a webhook with the work of a disabled plugin
            expected = with_optional_plugins(expected, snapshot, pod.cls.namespace)
        if terms := dig(real, *_NODE_TERMS):
            real = replaced(real, *_NODE_TERMS, value=None)
            # The DaemonSet controller replaces the template's node affinity with its own.
            self.node_terms = [] if pod.belongs_to_node else _added_terms(dig(expected, *_NODE_TERMS), terms)
        self.added |= _additions(expected, {name: real[name] for name in _RULES if name in real})
        has_added_node_rules = bool(self.node_terms or self.added.keys() & {"nodeSelector", "affinity"})
        if real.get("schedulerName", expected["schedulerName"]) != expected["schedulerName"]:
            self.forced["schedulerName"] = real["schedulerName"]
        if "priorityClassName" not in expected and real.get("priorityClassName") in snapshot.all("PriorityClass"):
            self.added["priorityClassName"] = real["priorityClassName"]
        named = {volume.get("name") for volume in expected.get("volumes", ())}
        volumes = (volume for volume in real.get("volumes", ()) if volume.get("name") not in named)
        # A claim that is named after the pod is that pod's alone.
        if shared := [v for v in volumes if pod.name not in dig(v, "persistentVolumeClaim").get("claimName", "")]:
            self.added["volumes"] = shared
        # A toleration may also have been added to one pod by hand.
        if has_added_node_rules or len(pods) > 1 or "uid" not in pod.metadata:
            common = set.intersection(*(set(spec.tolerations) for spec in {each.spec for each in pods}))
            common.difference_update(map(Toleration.of, expected.get("tolerations", ())))
            if tolerations := [each for each in real.get("tolerations", ()) if Toleration.of(each) in common]:
                self.added["tolerations"] = tolerations

    def _resized(self, container: Obj) -> Obj:
        name, own = container.get("name", ""), container.get("resources", {})
        if name in self.set_resources:
            return container | {"resources": self.set_resources[name]}
        defaults = self.default_resources.get(name) or self.default_resources.get(_ANY_CONTAINER, {})
        # A missing request defaults to the container's own limit, before any other default applies.
        filled = _merged(_merged(own, {"requests": own.get("limits", {})}), defaults)
        return container | {"resources": {part: amounts for part, amounts in filled.items() if amounts}}


def refusal_in(pod_template: Obj) -> str | None:
    refusal: str | None = dig(pod_template, "metadata", "annotations").get(REFUSED)
    return refusal


def _is_class_known(snapshot: Store, name: str) -> bool:
    """Whether the class is loaded, or is known to be gone."""
    classes = snapshot.all("PriorityClass")
    return name in classes or any(map(is_stored, classes.values()))


def _additions(expected: Obj, real: Obj) -> Obj:
    """The keys that only `real` has, at any depth, and the entries by which its lists are longer."""
    found = {}
    for key, value in real.items():
        if isinstance(value, dict):
            value = _additions(expected.get(key, {}), value)
        elif isinstance(value, list):  # a shared entry may be written in two ways, so compare the lengths
            own = expected.get(key, [])
            extra = len(value) - len(own)
            value = [entry for entry in value if entry not in own][-extra:] if extra > 0 else []
        elif key in expected:
            continue
        if value not in ({}, []):
            found[key] = value
    return found


def _merged(own: Any, added: Any) -> Any:
    """Maps merge, and a list gains the entries whose names it lacks. Otherwise `own` wins."""
    if isinstance(own, dict):
        return own | {key: _merged(own[key], value) if key in own else value for key, value in added.items()}
    if isinstance(own, list):
        names = {entry.get("name") for entry in own} - {None}
        return own + [entry for entry in added if entry not in own and entry.get("name") not in names]
    return own


def _added_terms(expected: list[Obj], real: list[Obj]) -> list[Obj]:
    """Return the rules that a webhook added to the node affinity. Terms are ORed, so it must add them to each term."""
    own = [rule for term in expected for rules in term.values() for rule in rules]
    terms = ({part: [rule for rule in rules if rule not in own] for part, rules in term.items()} for term in real)
    added = {fingerprint(term): {part: rules for part, rules in term.items() if rules} for term in terms}
    return list(added.values()) if all(added.values()) else []


def _resources(spec: Obj) -> dict[str, Obj]:
    return {container.get("name", ""): container.get("resources", {}) for container in containers_of(spec)}


def _added_resources(expected: Obj, real: Obj) -> dict[str, Obj]:
    own = _resources(expected)
    return _additions(own, {name: resources for name, resources in _resources(real).items() if name in own})
