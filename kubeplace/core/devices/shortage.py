"""Say which request a node cannot meet, and why. kube-scheduler says only "cannot allocate all claims"."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from kubeplace.core.devices.allocator import AllocationError, SearchTooLong, allocate
from kubeplace.core.devices.claims import ClaimSpec, Request
from kubeplace.core.devices.matching import blocking_taints, selects, share_of
from kubeplace.core.devices.phrases import in_words, names_read
from kubeplace.core.devices.selectors import verdict
from kubeplace.core.devices.slices import Device, NodeDevices
from kubeplace.core.devices.usage import Usage
from kubeplace.core.model import MEMORY, Node, abridged, listed, readable


def shortage(claims: Sequence[ClaimSpec], node: Node, usage: Usage) -> Iterator[str]:
    """A sentence for each alternative of the requests that fail alone, or else one for the claims as a whole."""
    devices = usage.inventory.on(node)
    requests = [request for claim in claims for request in claim.requests]
    if unmet := [request for request in requests if not _is_met([ClaimSpec((request,))], devices, usage)]:
        for each in (each for request in unmet for each in request):
            yield f"{each.name} wants {wish(each)}; {_supply(each, devices, usage)}"
        return
    names = listed(request[0].name.partition("/")[0] for request in requests)
    if _is_met([ClaimSpec(claim.requests) for claim in claims], devices, usage):
        rules = [
            f"{'a different' if each.is_distinct else 'the same'} {each.attribute.rpartition('/')[2]}"
            for claim in claims
            for each in claim.constraints
        ]
        yield f"the node has enough free devices for {names}, but not with {listed(rules)}"
    else:
        yield f"the node has enough free devices for each of {names}, but not for all of them together"


def wish(request: Request) -> str:
    """What a request asks for, such as "2 gpu.nvidia.com with memory of 80Gi or more"."""
    terms = [*map(in_words, request.selectors)]
    terms += [f"{readable(MEMORY if n >= 2**20 else '', round(n))} of {name}" for name, n in request.capacity]
    return f"{request.number or 'every'} {request.device_class}" + (f" with {' and '.join(terms)}" if terms else "")


def in_class(request: Request, devices: Sequence[Device]) -> list[Device]:
    return [device for device in devices if selects(request._replace(selectors=()), device) is True]


def values_of(name: str, devices: Sequence[Device]) -> list[str]:
    """The distinct values that the devices have for an attribute or a capacity."""
    entries = (entry for device in devices for part in ("attributes", "capacity") for entry in _part(device, part))
    return list(dict.fromkeys(value for key, value in entries if key.rpartition("/")[2] == name))


def _part(device: Device, part: str) -> Iterator[tuple[str, str]]:
    for key, entry in device.manifest.get(part, {}).items():
        value = entry.get("value", next(iter(entry.values()), ""))
        yield key, str(value).lower() if isinstance(value, bool) else str(value)


def _is_met(claims: Sequence[ClaimSpec], devices: NodeDevices, usage: Usage) -> bool:
    with suppress(AllocationError, SearchTooLong):
        return allocate(claims, devices, usage.in_use) is not None
    return False


def _supply(request: Request, node: NodeDevices, usage: Usage) -> str:
    if not (of_class := in_class(request, node.devices)):
        for pool in node.pools:
            if in_class(request, pool.devices):
                return f"the node's pool is {f'invalid ({pool.fault})' if pool.fault else 'still being published'}"
        return "the node has none"
    suitable = [
        device for device in of_class if selects(request, device) is True and share_of(request, device) is not None
    ]
    if not suitable:
        failing = [
            each for each in request.selectors if not any(verdict(each, d.id[0], d.manifest) is True for d in of_class)
        ]
        names = [*(name for each in failing or request.selectors for name in names_read(each)), *dict(request.capacity)]
        values = {name: values_of(name.rpartition("/")[2], of_class) for name in names}
        has = [f"{name} {abridged(each, 4)}" if each else f"no {name}" for name, each in values.items()]
        return f"the node has {len(of_class)}, " + (f"but with {' and '.join(has)}" if has else "but none matches")
    alone = request._replace(number=1)
    lacking = [each for each in suitable if not _is_met([ClaimSpec(((alone,),))], node.only(each), usage)]
    tainted = [each for each in lacking if each.id not in usage.in_use and blocking_taints(request, each)]
    held = [each for each in lacking if each.id in usage.in_use]
    holders = abridged(list(dict.fromkeys(user for each in held for user in usage.users(each))), 3)
    taints = abridged(sorted({str(taint) for each in tainted for taint in blocking_taints(request, each)}), 2)
    parts = {
        f"held by {holders}": len(held),
        f"tainted {taints}": len(tainted),
        "blocked by partitions in use": len(lacking) - len(held) - len(tainted),
    }
    which = [f"{number} {'is' if number == 1 else 'are'} {words}" for words, number in parts.items() if number]
    if not which and len(suitable) >= (request.number or 0):
        return f"the node has {len(suitable)}, but they overlap"
    return f"the node has {len(suitable)}" + (f", of which {listed(which)}" if which else "")
