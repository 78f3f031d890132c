"""Whether one device suits one request, whoever else uses it."""

from fractions import Fraction
from typing import TypeAlias

from kubeplace.core.devices.claims import Request
from kubeplace.core.devices.selectors import verdict
from kubeplace.core.devices.slices import Device
from kubeplace.core.model import Obj, Taint, parse, untolerated

Share: TypeAlias = tuple[tuple[str, Fraction], ...]  # of each of a device's capacities
CLAIM = "claim {claim}"  # errors start with this, and the caller knows the claim's name


def selects(request: Request, device: Device) -> bool | str:
    """Whether the selectors of the class and of the request match, or kube-scheduler's words for their error."""
    owners = (f"class {request.device_class}", request.class_selectors or ()), (CLAIM, request.selectors)
    for owner, expressions in owners:
        for i, expression in enumerate(expressions):
            if (result := verdict(expression, device.id[0], device.manifest)) is not True:
                return result and f"{owner}: selector #{i}: CEL runtime error: {result}"
    return True


def blocking_taints(request: Request, device: Device) -> list[Taint]:
    return untolerated(device.taints, request.tolerations)


def share_of(request: Request, device: Device) -> Share | None:
    """What a request takes of each capacity of a device. None if it asks for too much, or for one that is not there."""
    capacities, asked = device.manifest.get("capacity", {}), dict(request.capacity)
    if not asked.keys() <= capacities.keys():
        return None
    share = []
    for name, capacity in capacities.items():
        whole = parse(capacity["value"])
        amount = _rounded(asked.get(name), whole, capacity.get("requestPolicy", {}) if device.is_shareable else {})
        if amount is None or amount > whole:
            return None
        share.append((name, amount))
    return tuple(share)


def has_room(device: Device, share: Share, used: Share) -> bool:
    taken, capacities = dict(used), device.manifest.get("capacity", {})
    return all(amount + taken.get(name, 0) <= parse(capacities[name]["value"]) for name, amount in share)


def added(one: Share, other: Share) -> Share:
    total = dict(one)
    for name, amount in other:
        total[name] = total.get(name, 0) + amount
    return tuple(total.items())


def _rounded(asked: Fraction | None, whole: Fraction, policy: Obj) -> Fraction | None:
    if asked is None:
        return parse(policy["default"]) if "default" in policy else whole
    if valid := policy.get("validValues"):
        return min((value for value in map(parse, valid) if value >= asked), default=None)
    bounds = {name: parse(value) for name, value in policy.get("validRange", {}).items()}
    above = max(asked - bounds.get("min", Fraction()), Fraction())
    amount = bounds.get("min", Fraction()) + (-(-above // step) * step if (step := bounds.get("step")) else above)
    return amount if amount <= bounds.get("max", amount) else None
