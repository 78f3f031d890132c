"""Say which request a node cannot meet, and why. kube-scheduler says only "cannot allocate all claims"."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from functools import cached_property

from kubeplace.core.devices.allocator import AllocationError, InUse, SearchTooLong, allocate
from kubeplace.core.devices.claims import ClaimSpec, Request
from kubeplace.core.devices.matching import blocking_taints, selects, share_of
from kubeplace.core.devices.phrases import names_read, values_of, wish
from kubeplace.core.devices.selectors import verdict
from kubeplace.core.devices.slices import Device, NodeDevices
from kubeplace.core.devices.usage import Usage
from kubeplace.core.model import NO_EXECUTE, Taint, Toleration, abridged, listed, untolerated


class Lack(IntEnum):
    """Why a node's devices do not serve, from the easiest to cure to the hardest."""

    HELD = 0
    TAINTED = 1
    TOO_FEW = 2  # even with no device held or tainted
    NONE_SUITS = 3
    NONE_OF_CLASS = 4


class Shortage:
    """Why one node cannot meet a pod's unallocated claims. `names` are the pod's own for them."""

    def __init__(self, claims: Sequence[ClaimSpec], names: Sequence[str], node: NodeDevices, usage: Usage) -> None:
        self.claims, self._names, self.node, self._usage = claims, names, node, usage

    @cached_property
    def unmet(self) -> list[tuple[int, tuple[Request, ...]]]:
        """The requests that fail even alone, each as the number of its claim and its alternatives."""
        requests = ((number, request) for number, claim in enumerate(self.claims) for request in claim.requests)
        return [each for each in requests if not is_met([ClaimSpec((each[1],))], self.node, self._usage.in_use)]

    @cached_property
    def lack(self) -> Lack:
        if is_met(self.claims, self.node, {}):
            return Lack.HELD
        if is_met(self._tolerating(self._taints), self.node, {}):
            return Lack.TAINTED
        return max((min(map(self._lack_of, request)) for _, request in self.unmet), default=Lack.TOO_FEW)

    @property
    def missing(self) -> float:
        """The share of the wanted devices that is not free, added up over the requests."""
        shares = (min(1 - len(self._free(each)) / self._wanted(each) for each in request) for _, request in self.unmet)
        return sum(shares)

    def sentences(self, node: str = "the node") -> Iterator[str]:
        """One for each request that fails alone, or else one for the claims as a whole."""
        for claim, request in self.unmet:
            parts = (
                f"{self.label(claim, each)} wants {wish(each)}; {self._supply(each, node, len(request) == 1)}"
                for each in request
            )
            yield "; failing that, ".join(parts)
        if self.unmet:
            return
        requests = [(number, each[0]) for number, claim in enumerate(self.claims) for each in claim.requests]
        wishes = listed(f"{self.label(number, each)} wants {wish(each)}" for number, each in requests)
        if is_met([ClaimSpec(claim.requests) for claim in self.claims], self.node, self._usage.in_use):
            rules = (
                f"{'a different' if each.is_distinct else 'the same'} {each.attribute.rpartition('/')[2]}"
                + ("" if any(d.attribute(each.attribute) for d in self.node.devices) else ", which none of them has")
                for claim in self.claims
                for each in claim.constraints
            )
            yield f"{wishes}; {node} has enough free, but not with {listed(rules)}"
        else:
            yield f"{wishes}; {node} has enough free for each, but not for all of them together"

    def label(self, claim: int, request: Request) -> str:
        """How to refer to a request. The claim for extended resources is the scheduler's, and has no name."""
        if not self._names[claim]:
            return "it"
        is_ambiguous = sum(each.name == request.name for claim in self.claims for each in claim.alternatives) > 1
        return f"request {request.name}" + (f" of claim {self._names[claim]}" if is_ambiguous else "")

    def could_meet(self, request: Request) -> bool:
        return is_met([ClaimSpec(((request,),))], self.node, self._usage.in_use)

    def taints_to_tolerate(self) -> list[Taint]:
        """A minimal set of taints whose toleration meets the claims: now if possible, or else with no device held."""
        for in_use in (self._usage.in_use, {}):
            if is_met(self._tolerating(needed := self._taints), self.node, in_use):
                for taint in sorted(self._taints, key=lambda taint: taint.effect != NO_EXECUTE):
                    if is_met(self._tolerating(fewer := [each for each in needed if each != taint]), self.node, in_use):
                        needed = fewer
                return needed
        return []

    def holders_to_move(self, movable: Sequence[str]) -> list[str]:
        """A minimal set of these pods whose going meets the claims, sparing the first ones. Empty if there is none."""
        in_use = self._usage.in_use
        users = {d.id: {*self._usage.users(d)} for pool in self.node.pools for d in pool.all_devices if d.id in in_use}

        def is_enough(gone: list[str]) -> bool:
            return is_met(self.claims, self.node, {id: in_use[id] for id in users if not users[id] <= set(gone)})

        needed = [pod for pod in movable if any(pod in each for each in users.values())]
        if not is_enough(needed):
            return []
        for pod in needed:
            if is_enough(fewer := [other for other in needed if other != pod]):
                needed = fewer
        return needed

    @cached_property
    def _taints(self) -> list[Taint]:
        return sorted({taint for device in self.node.devices for taint in untolerated(device.taints, ())})

    def _tolerating(self, taints: list[Taint]) -> list[ClaimSpec]:
        def tolerant(request: Request) -> Request:
            return request._replace(tolerations=(*request.tolerations, *(Toleration(*taint) for taint in taints)))

        return [c._replace(requests=tuple(tuple(map(tolerant, each)) for each in c.requests)) for c in self.claims]

    def _lack_of(self, request: Request) -> Lack:
        if suitable(request, self.node.devices):
            return Lack.TOO_FEW
        return Lack.NONE_SUITS if in_class(request, self.node.devices) else Lack.NONE_OF_CLASS

    def _wanted(self, request: Request) -> int:
        return request.number or len(suitable(request, self.node.devices)) or 1

    def _free(self, request: Request) -> list[Device]:
        one = [ClaimSpec(((request._replace(number=1),),))]
        devices = suitable(request, self.node.devices)
        return [each for each in devices if is_met(one, self.node.only(each), self._usage.in_use)]

    def _supply(self, request: Request, node: str, in_full: bool) -> str:
        if not (of_class := in_class(request, self.node.devices)):
            for pool in self.node.pools:
                if in_class(request, pool.devices):
                    state = f"invalid ({pool.fault})" if pool.fault else "still being published"
                    return f"{node} has them in the pool {pool.name}, which is {state}"
            return f"{node} has none" + (f" of class {request.device_class}" if request.selectors else "")
        if not (devices := suitable(request, of_class)):
            return f"{node} has none" + (
                f", only {others}" if in_full and (others := on_offer(request, of_class)) else ""
            )
        free, by_state = self._free(request), dict[str, list[Device]]()
        for device in (device for device in devices if device not in free):
            state = "held" if device.id in self._usage.in_use else "tainted" if blocking_taints(request, device) else ""
            by_state.setdefault(state, []).append(device)
        has = f"{node} has {'only ' if len(devices) < self._wanted(request) else ''}{len(devices)}"
        if not by_state:
            return has if len(devices) < self._wanted(request) else f"{has}, but they are overlapping partitions"
        parts = [
            (len(each), f"{'is' if len(each) == 1 else 'are'} {self._obstacle(request, state, each)}")
            for state in ("held", "tainted", "")
            if (each := by_state.get(state))
        ]
        if parts[0][0] == len(devices):
            return f"{has}, which {parts[0][1]}"
        return f"{has}, of which {listed(f'{number} {words}' for number, words in parts)}"

    def _obstacle(self, request: Request, state: str, devices: list[Device]) -> str:
        if state == "tainted":
            taints = sorted({str(taint) for each in devices for taint in blocking_taints(request, each)})
            return f"tainted ({abridged(taints, 2)})"
        holding = devices if state else [other for each in devices for other in overlapping(each, self.node)]
        users = abridged(sorted({user for each in holding for user in self._usage.users(each)}), 3)
        if not state:
            return f"blocked by the partitions of {users}" if users else "larger than what the pool's counters allow"
        is_partly = all(self._usage.in_use[each.id] for each in devices)
        return f"shared by {users}, with too little left" if is_partly else f"held by {users}"


def is_met(claims: Sequence[ClaimSpec], node: NodeDevices, in_use: InUse) -> bool:
    with suppress(AllocationError, SearchTooLong):
        return allocate(claims, node, in_use) is not None
    return False


def in_class(request: Request, devices: Sequence[Device]) -> list[Device]:
    plain = request._replace(selectors=())
    return [device for device in devices if selects(plain, device) is True]


def suitable(request: Request, devices: Sequence[Device]) -> list[Device]:
    """The devices that the request would take, were they free and without taints."""
    return [each for each in devices if selects(request, each) is True and share_of(request, each) is not None]


def overlapping(device: Device, node: NodeDevices) -> list[Device]:
    """The devices that draw on one of the same counters."""
    others = (other for pool in node.pools for other in pool.all_devices)
    return [other for other in others if not device.consumes.keys().isdisjoint(other.consumes)]


def on_offer(request: Request, devices: Sequence[Device]) -> str:
    """The values that some devices have for what the request asks in vain, such as "memory 40Gi or 24Gi"."""
    failing = [
        each for each in request.selectors if not any(verdict(each, d.id[0], d.manifest) is True for d in devices)
    ]
    names = [name for each in failing or request.selectors for name in names_read(each)]
    names += [name.rpartition("/")[2] for name, _ in request.capacity if not failing]
    values = {name: values_of(name, devices) for name in names}
    parts = [f"{name} {_either(each)}" if each else f"no {name}" for name, each in values.items()]
    return f"devices with {', and '.join(parts)}" if parts else ""


def states(node: NodeDevices, usage: Usage) -> Iterator[tuple[Device, str]]:
    """Each of a node's devices, and whether it is free, held, shared, tainted, or blocked by a partition in use."""
    for pool in node.pools:
        left = dict(pool.counters)
        for device in (device for device in pool.all_devices if left and device.id in usage.in_use):
            left |= {counter: left.get(counter, 0) - amount for counter, amount in device.consumes.items()}
        is_skipped = node.skips_unsound and (pool.is_incomplete or pool.fault)
        for device in pool.devices:
            if device.id in usage.in_use:
                yield device, "held" if usage.in_use[device.id] is None else "shared"
            elif "taints" in device.manifest and untolerated(device.taints, ()):
                yield device, "tainted"
            elif is_skipped or (left and any(left.get(counter, 0) < n for counter, n in device.consumes.items())):
                yield device, "blocked"
            else:
                yield device, "free"


def _either(values: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(values[:-1]), values[-1]])) if len(values) <= 6 else abridged(values, 6)
