"""What a pod's claims ask for, with their templates and DeviceClasses looked up."""

from fractions import Fraction
from typing import NamedTuple

from kubeplace.core.devices.slices import expressions_of
from kubeplace.core.model import (
    CLAIM_TEMPLATE,
    DEVICE_CLASS,
    RESOURCE_CLAIM,
    Node,
    Obj,
    Pod,
    PodSpec,
    Store,
    Toleration,
    allocation_of,
    claim_key,
    dig,
    digest_of,
    extended_claim_key,
    is_sidecar,
    parse,
    requests_of,
    seconds,
)

MAX_DEVICES = 32  # of one claim
CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"  # followed by a class's name, it asks for that class's devices


class Request(NamedTuple):
    """An exact request, or one alternative of a request with `firstAvailable`."""

    name: str  # "gpu", or "gpu/h100" for an alternative
    device_class: str
    class_selectors: tuple[str, ...] | None  # None if the class does not exist
    selectors: tuple[str, ...] = ()
    number: int | None = 1  # None for all the devices that match
    is_admin: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: tuple[tuple[str, Fraction], ...] = ()


class Constraint(NamedTuple):
    attribute: str
    is_distinct: bool  # else the devices must all have the same value
    requests: frozenset[str]  # empty for all of them

    def covers(self, request: Request) -> bool:
        return not self.requests or not self.requests.isdisjoint((request.name, request.name.partition("/")[0]))


class ClaimSpec(NamedTuple):
    requests: tuple[tuple[Request, ...], ...]  # each with its alternatives, in order of preference
    constraints: tuple[Constraint, ...] = ()

    @property
    def alternatives(self) -> list[Request]:
        return [each for request in self.requests for each in request]

    @classmethod
    def of(cls, store: Store, spec: Obj) -> "ClaimSpec":
        requests = tuple(
            tuple(_request(store, f"{each['name']}/{other['name']}", other) for other in each.get("firstAvailable", ()))
            or (_request(store, each["name"], each.get("exactly", {})),)
            for each in dig(spec, "devices", "requests")
        )
        constraints = tuple(
            Constraint(
                each.get("matchAttribute") or each.get("distinctAttribute", ""),
                "distinctAttribute" in each,
                frozenset(each.get("requests", ())),
            )
            for each in dig(spec, "devices", "constraints")
        )
        return cls(requests, constraints)


class PodClaim(NamedTuple):
    """One claim of a pod."""

    entry: Obj  # of the pod's `resourceClaims`; empty for the claim of its extended resources
    key: str
    manifest: Obj | None  # None until it is made
    spec: Obj | None  # None if it is missing, and so is its template

    @property
    def name(self) -> str:
        return str(self.entry.get("name", ""))

    @property
    def template(self) -> str | None:
        return self.entry.get("resourceClaimTemplateName")

    @property
    def allocation(self) -> Obj | None:
        return allocation_of(self.manifest)


def asked_for(store: Store, obj: Obj) -> tuple[ClaimSpec, str | None]:
    """What a claim or a template asks for, with defaults filled in. An update cannot change it."""
    return ClaimSpec.of(store, obj["spec"].get("spec", obj["spec"])), digest_of(obj)


def claims_of(store: Store, pod: Pod) -> list[PodClaim]:
    """The claims in a pod's `resourceClaims`. One from a template is made only when the pod is bound."""
    claims = []
    for entry in pod.spec.manifest.get("resourceClaims", ()):
        manifest = store.all(RESOURCE_CLAIM).get(key := claim_key(pod, entry))
        source = manifest or dig(template_of(store, pod, entry), "spec")
        claims.append(PodClaim(entry, key, manifest, source.get("spec")))
    return claims


def has_fresh_claims(store: Store, pod: Pod) -> bool:
    """Whether each of the pod's claims is just as its template would make it now."""
    return all(
        not claim.manifest
        or (
            (claim.allocation is None and "deletionTimestamp" not in claim.manifest["metadata"])
            and claim.spec == dig(template_of(store, pod, claim.entry), "spec", "spec")
        )
        for claim in claims_of(store, pod)
    )


def template_of(store: Store, pod: Pod, entry: Obj) -> Obj | None:
    return store.all(CLAIM_TEMPLATE).get(f"{pod.cls.namespace}/{entry.get('resourceClaimTemplateName')}")


def classes_by_resource(store: Store) -> dict[str, str]:
    """The extended resources that DeviceClasses serve. Of several classes, the newest wins, and then the first name."""
    if not (classes := store.all(DEVICE_CLASS)) or "DRAExtendedResource" not in store.version.gates:
        return {}
    names = sorted(
        sorted(classes, reverse=True), key=lambda n: seconds(classes[n]["metadata"].get("creationTimestamp"))
    )
    named = {resource: name for name in names if (resource := classes[name]["spec"].get("extendedResourceName"))}
    return {CLASS_RESOURCE + name: name for name in names} | named


def has_device_plugin(store: Store, node: Node, resource: str) -> bool:
    """Whether a node serves an extended resource itself, so that its DeviceClass is not asked."""
    return resource in (node.offered if store.version.zero_allocatable_goes_to_device_class else node.allocatable)


def served_by_classes(store: Store, spec: PodSpec, node: Node, classes: dict[str, str]) -> dict[str, str]:
    """The pod's extended resources that this node would serve from its slices, each with its class."""
    return {r: classes[r] for r in spec.demand if r in classes and not has_device_plugin(store, node, r)}


def extended_claim(store: Store, pod: Pod, served: dict[str, str]) -> PodClaim:
    """The claim for a pod's extended resources. An init container uses the devices of the containers after it."""
    spec, requests = pod.spec.manifest, []
    initial = spec.get("initContainers", [])
    left = {resource: pod.spec.demand[resource] for resource in served}
    numbered = list(enumerate([*initial, *spec["containers"]]))
    for i, container in sorted(numbered, key=lambda each: each[0] < len(initial) and not is_sidecar(each[1])):
        for j, (resource, wanted) in enumerate(sorted(requests_of(container).items())):
            if number := min(wanted, left.get(resource, 0)):
                left[resource] -= number
                exactly = {"deviceClassName": served[resource], "count": number}
                requests.append({"name": f"container-{i}-request-{j}", "exactly": exactly})
    manifest = store.all(RESOURCE_CLAIM).get(key := extended_claim_key(pod))
    return PodClaim({}, key, manifest, {"devices": {"requests": requests}})


def claims_on(store: Store, pod: Pod, node: Node, classes: dict[str, str]) -> list[PodClaim]:
    """All the claims that a pod has if it runs on this node. `classes` is from `classes_by_resource`."""
    served = classes and served_by_classes(store, pod.spec, node, classes)
    return [*claims_of(store, pod), extended_claim(store, pod, served)] if served else claims_of(store, pod)


def wants_devices(spec: PodSpec, classes: dict[str, str]) -> bool:
    """Whether a pod has claims, or may get one. `classes` is from `classes_by_resource`."""
    return bool(spec.manifest.get("resourceClaims") or (classes and not classes.keys().isdisjoint(spec.demand)))


def _request(store: Store, name: str, request: Obj) -> Request:
    device_class = store.all(DEVICE_CLASS).get(class_name := request.get("deviceClassName", ""))
    capacity = dig(request, "capacity", "requests") if "DRAConsumableCapacity" in store.version.gates else {}
    return Request(
        name,
        class_name,
        expressions_of(device_class["spec"]) if device_class else None,
        expressions_of(request),
        None if request.get("allocationMode") == "All" else request.get("count", 1),
        request.get("adminAccess", False) and "DRAAdminAccess" in store.version.gates,
        tuple(map(Toleration.of, request.get("tolerations", ()))),
        tuple((name, parse(amount)) for name, amount in capacity.items()),
    )
