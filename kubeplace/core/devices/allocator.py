"""Find devices for a pod's claims on one node.

The search is kube-scheduler's, depth first: claims in order, their requests, a request's alternatives, and then the
devices. So it finds the same first solution. It is pruned in two ways that lose none. A request stops as soon as too
few devices are left for it, and a device is not tried after one that it cannot be told from has failed.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from kubeplace.core.devices.claims import MAX_DEVICES, ClaimSpec, Request
from kubeplace.core.devices.matching import CLAIM, Share, added, blocking_taints, has_room, selects, share_of
from kubeplace.core.devices.slices import Counter, DeviceId, NodeDevices
from kubeplace.errors import KubeplaceError

InUse: TypeAlias = Mapping[DeviceId, Share | None]  # None for a device that is taken whole

_MAX_STEPS = 100_000


class Pick(NamedTuple):
    """One device for one request."""

    claim: int
    request: Request
    device: int  # its place among the node's
    share: Share | None  # None for the whole device


class AllocationError(KubeplaceError):
    """kube-scheduler gives up on the pod, whatever the other nodes have."""

    def __init__(self, words: str, claim: int = 0) -> None:
        super().__init__(words, claim)
        self.words, self.claim = words, claim

    def message(self, claim_keys: Sequence[str]) -> str:
        return self.words.replace(CLAIM, f"claim {claim_keys[self.claim]}", 1)


class SearchTooLong(KubeplaceError):
    """There are too many combinations to try."""


def allocate(claims: Sequence[ClaimSpec], node: NodeDevices, in_use: InUse) -> list[Pick] | None:
    """The first devices that meet all the claims, or None. May raise `AllocationError` or `SearchTooLong`."""
    return _Search(claims, node, in_use).run()


def may_raise(claims: Sequence[ClaimSpec], node: NodeDevices) -> bool:
    """Whether `allocate` could raise an `AllocationError` on this node, with whichever devices in use."""
    try:
        search = _Search(claims, node, {})
    except AllocationError:
        return True
    has_all = any(claim.constraints and any(each.number is None for each in claim.alternatives) for claim in claims)
    has_fault = not node.skips_unsound and any(pool.fault for pool in node.pools)
    return has_all or has_fault or any(isinstance(each, str) for row in search.verdicts.values() for each in row)


class _Search:
    def __init__(self, claims: Sequence[ClaimSpec], node: NodeDevices, in_use: InUse) -> None:
        self._claims, self._node, self._devices, self._in_use = claims, node, node.devices, in_use
        self._requests = [(number, request) for number, claim in enumerate(claims) for request in claim.requests]
        self._picks: list[Pick] = []
        self._steps = 0
        alternatives = dict.fromkeys(each for claim in claims for each in claim.alternatives)
        self.verdicts = {each: [selects(each, device) for device in self._devices] for each in alternatives}
        self._shares = {each: [share_of(each, device) for device in self._devices] for each in alternatives}
        self._counters: dict[Counter, Fraction] = {}
        for pool in node.pools:
            self._counters |= pool.counters
            for device in pool.all_devices if pool.counters else ():
                if device.id in in_use:
                    self._consume(device.consumes, 1)
        self._all: dict[Request, list[int]] = {}
        for number, claim in enumerate(claims):
            self._validate(number, claim)
        self._looks: dict[int, Hashable] = {}

    def run(self) -> list[Pick] | None:
        return self._picks if self._meet(0) else None

    def _validate(self, number: int, claim: ClaimSpec) -> None:
        for request in claim.alternatives:
            if request.number is None:
                self._all[request] = self._all_devices(number, request)
        least = sum(min(map(self._number, request)) for request in claim.requests)
        if least > MAX_DEVICES:
            problem = f"number of requested devices {least} exceeds the claim limit of {MAX_DEVICES}"
            raise AllocationError(f"{CLAIM}: {problem}", number)

    def _all_devices(self, claim: int, request: Request) -> list[int]:
        for pool in self._node.pools:
            if pool.is_incomplete or pool.fault:
                state = "being updated" if pool.is_incomplete else "invalid"
                problem = f"asks for all devices, but resource pool {pool.driver}/{pool.name} is currently {state}"
                raise AllocationError(f"{CLAIM}, request {_bare(request)}: {problem}", claim)
        selected = (i for i in range(len(self._devices)) if self._is_selected(claim, request, i))
        return [i for i in selected if self._has_capacity(request, i)]

    def _number(self, request: Request) -> int:
        return len(self._all[request]) if request.number is None else request.number

    def _meet(self, step: int) -> bool:
        """Meet the requests from this one on. On failure, `_picks` is as it was."""
        if step == len(self._requests):
            return True
        claim, alternatives = self._requests[step]
        for request in alternatives:
            number = self._number(request)
            if 0 < number <= MAX_DEVICES - sum(pick.claim == claim for pick in self._picks):
                if request.number is None:
                    is_met = self._take_all(step, request, self._all[request])
                else:
                    is_met = self._take(step, request, number, range(len(self._devices)))
                if is_met:
                    return True
        return False

    def _take(self, step: int, request: Request, number: int, among: Sequence[int]) -> bool:
        if not number:
            return self._meet(step + 1)
        self._steps += len(among)
        if self._steps > _MAX_STEPS:
            raise SearchTooLong
        claim, verdicts = self._requests[step][0], self.verdicts[request]
        free = (i for i in among if verdicts[i] and self._is_free(claim, request, i))
        # A device whose selector raises an error stays in, since the search may succeed before it gets there.
        candidates = [i for i in free if verdicts[i] is not True or self._is_usable(claim, request, i)]
        tried = set()
        for place, i in enumerate(candidates):
            self._is_selected(claim, request, i)
            if len(candidates) - place >= number and (look := self._look(i)) not in tried:
                tried.add(look)
                for _ in self._picking(claim, request, i):
                    if self._take(step, request, number - 1, candidates[place + 1 :]):
                        return True
        self._raise_if_invalid()
        return False

    def _take_all(self, step: int, request: Request, devices: list[int]) -> bool:
        if not devices:
            return self._meet(step + 1)
        claim, i = self._requests[step][0], devices[0]
        if not (self._is_free(claim, request, i) and self._is_available(request, i)):
            return False
        if not self._meets_constraints(claim, request, i):
            problem = f"cannot add device {self._devices[i]} because a claim constraint would not be satisfied"
            raise AllocationError(f"{CLAIM}, request {_bare(request)}: {problem}", claim)
        return any(self._take_all(step, request, devices[1:]) for _ in self._picking(claim, request, i))

    def _picking(self, claim: int, request: Request, i: int) -> Iterator[None]:
        """Pick a device, and yield once. The pick is undone only if the caller's loop goes on."""
        device = self._devices[i]
        consumes = {} if self._is_being_shared(i) else device.consumes
        self._picks.append(Pick(claim, request, i, self._shares[request][i] if device.is_shareable else None))
        self._consume(consumes, 1)
        yield
        self._consume(consumes, -1)
        self._picks.pop()

    def _consume(self, counters: Mapping[Counter, Fraction], sign: int) -> None:
        for counter, amount in counters.items():
            self._counters[counter] = self._counters.get(counter, 0) - sign * amount

    def _is_selected(self, claim: int, request: Request, i: int) -> bool:
        device, verdict = self._devices[i], self.verdicts[request][i]
        self._raise_if_invalid(device.id[:2])
        if isinstance(verdict, str):
            raise AllocationError(verdict, claim)
        return verdict

    def _raise_if_invalid(self, up_to: tuple[str, str] | None = None) -> None:
        """1.34 gives up as soon as its search reaches an invalid pool."""
        for pool in () if self._node.skips_unsound else self._node.pools:
            if pool.fault and (up_to is None or (pool.driver, pool.name) <= up_to):
                raise AllocationError(f"pool {pool.name} is invalid: {pool.fault}")

    def _is_free(self, claim: int, request: Request, i: int) -> bool:
        holders = [pick.claim for pick in self._picks if pick.device == i and pick.share is None]
        if request.is_admin:
            return claim not in holders
        return not holders and self._in_use.get(self._devices[i].id, ()) is not None

    def _is_usable(self, claim: int, request: Request, i: int) -> bool:
        return self._is_available(request, i) and self._meets_constraints(claim, request, i)

    def _is_available(self, request: Request, i: int) -> bool:
        device = self._devices[i]
        has_counters = self._is_being_shared(i) or all(self._counters[c] >= n for c, n in device.consumes.items())
        return has_counters and self._has_capacity(request, i) and not blocking_taints(request, device)

    def _has_capacity(self, request: Request, i: int) -> bool:
        device, share = self._devices[i], self._shares[request][i]
        return share is not None and (not device.is_shareable or has_room(device, share, self._used_share(i)))

    def _used_share(self, i: int) -> Share:
        used = self._in_use.get(self._devices[i].id) or ()
        for pick in self._picks:
            if pick.device == i and pick.share:
                used = added(used, pick.share)
        return used

    def _is_being_shared(self, i: int) -> bool:
        """Whether an earlier share of the device has taken its counters."""
        device = self._devices[i]
        return device.is_shareable and (device.id in self._in_use or any(pick.device == i for pick in self._picks))

    def _meets_constraints(self, claim: int, request: Request, i: int) -> bool:
        for constraint in self._claims[claim].constraints:
            if constraint.covers(request):
                value = self._devices[i].attribute(constraint.attribute)
                earlier = (pick for pick in self._picks if pick.claim == claim and constraint.covers(pick.request))
                others = (self._devices[pick.device].attribute(constraint.attribute) for pick in earlier)
                if value is None or any((value == other) == constraint.is_distinct for other in others):
                    return False
        return True

    def _look(self, i: int) -> Hashable:
        """All that the search knows of a device. Two with the same look can change places in any solution."""
        device = self._devices[i]
        if i not in self._looks:
            self._looks[i] = (
                tuple((self.verdicts[each][i], self._shares[each][i]) for each in self.verdicts),
                tuple(device.attribute(each.attribute) for claim in self._claims for each in claim.constraints),
                tuple(device.taints),
                tuple(device.consumes.items()),
                device.is_shareable and str(device.manifest.get("capacity")),
                self._in_use.get(device.id, False),
            )
        return self._looks[i], tuple((pick.claim, pick.share) for pick in self._picks if pick.device == i)


def _bare(request: Request) -> str:
    return request.name.rpartition("/")[2]
