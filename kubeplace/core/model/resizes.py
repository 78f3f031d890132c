"""What a running pod takes from its node while it is resized in place: the larger of its old and new requests."""

from collections.abc import Callable
from functools import reduce

from kubeplace.core.model.objects import Obj, dig, replaced
from kubeplace.core.model.pod_specs import demand_of, is_sidecar, larger, requests_of
from kubeplace.core.model.quantities import Amounts, amounts, quantity
from kubeplace.core.model.version import KubernetesVersion


def may_be_resizing(status: Obj) -> bool:
    """Loading keeps these parts of a status only if they differ from the spec."""
    return "containerStatuses" in status or "initContainerStatuses" in status or "resources" in status


def resized_demand(spec: Obj, status: Obj, version: KubernetesVersion) -> Amounts:
    if "InPlacePodVerticalScaling" not in version.gates:
        return demand_of(spec)
    conditions = ((each.get("type"), each.get("reason")) for each in status.get("conditions", ()))
    infeasible = ("PodResizePending", "Infeasible") in conditions
    if "InPlacePodLevelResourcesVerticalScaling" not in version.gates:
        status = replaced(status, "resources", value=None)
    if "resources" in status and (asked := requests_of(spec)):
        held = _held(status, asked, infeasible)
        spec = replaced(
            spec, "resources", "requests", value={name: quantity(name, held.get(name, 0)) for name in asked}
        )
    statuses = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
    by_name = {each.get("name"): each for each in statuses if "resources" in each}
    if version.compares_resized_totals:
        return _largest_total(spec, status, by_name, infeasible)
    finished = {container.get("name") for container in spec.get("initContainers", ()) if not is_sidecar(container)}

    def request(container: Obj) -> Amounts:
        name, asked = container.get("name"), requests_of(container)
        return _held(by_name[name], asked, infeasible) if name in by_name and name not in finished else asked

    return demand_of(spec, request)


def _allocated(status: Obj) -> Amounts:
    return amounts(status.get("allocatedResources", {}))


def _held(status: Obj, asked: Amounts, infeasible: bool) -> Amounts:
    held = larger(requests_of(status), _allocated(status))
    return held if infeasible else larger(held, asked)


def _largest_total(spec: Obj, status: Obj, by_name: dict[str, Obj], infeasible: bool) -> Amounts:
    """Add the pod up as it is specified, as it is allocated and as it runs, and take the largest of each resource."""

    def total(reported: Callable[[Obj], Amounts]) -> Amounts:
        if _allocated(status) and dig(status, "resources", "requests"):
            return demand_of(spec | {"containers": [status], "initContainers": []}, reported)

        def request(container: Obj) -> Amounts:
            if (name := container.get("name")) in by_name:
                return reported(by_name[name]) or requests_of(by_name[name])
            return {} if infeasible else requests_of(container)

        return demand_of(spec, request)

    return reduce(larger, (total(_allocated), total(requests_of)), {} if infeasible else demand_of(spec))
