"""Why a workload waits for quota, and who holds that quota. The shortfalls are in Kueue's words."""

from collections.abc import Mapping
from typing import NamedTuple

from kubeplace.addons.kueue.cycles import PendingWorkloads
from kubeplace.addons.kueue.flavors import assign_flavors
from kubeplace.addons.kueue.quota import ClusterQueue, FlavorResource, QuotaUsage, queues_under
from kubeplace.addons.kueue.workload import FlavorChoice, FlavorOption, KueueWorkload, QuotaRequest
from kubeplace.core.model import abridged, readable

_MAX_HOLDERS = 4


class Shortfall(NamedTuple):
    text: str
    lasting: bool = False  # whether it would remain if nothing else were admitted


def why_it_waits(
    workload: KueueWorkload, pending: Mapping[ClusterQueue, PendingWorkloads], short: Shortfall | None
) -> str:
    """`short` is the `shortfall` of its request."""
    queue = workload.queue
    if short and short.lasting:
        return f"Waiting for quota that ClusterQueue {queue.name} can never give: {short.text}"
    reasons = [short.text] if short else []
    if queue.strict and (head := pending[queue].active[0]) is not workload:
        reasons.insert(0, f"the queue is StrictFIFO, and {head.key} is ahead of it.")
    if not reasons:
        others = (pending[other] for other in queues_under(queue.root) if other.strict and other is not queue)
        heads = [each.active[0] for each in others if each.active]
        keepers = [f"{head.key} in {head.queue.name}" for head in heads if assign_flavors(head).complete]
        reasons.append(f"what is unused is kept for {abridged(keepers, _MAX_HOLDERS) or 'others in its cohort'}.")
    return f"Waiting for quota in ClusterQueue {queue.name}: {' There is also '.join(reasons)}"


def shortfall(request: QuotaRequest) -> Shortfall | None:
    """What the request lacks, if it does not fit as things are."""
    for lasting in (True, False):
        taken: QuotaUsage = {}
        for choice in request.choices:
            fitting = (option for option in choice.usable if not _lacks(request.queue, option, taken, lasting))
            if not (option := next(fitting, None)):
                return Shortfall(_words(request, choice, taken), lasting)
            taken |= {key: taken.get(key, 0) + value for key, value in option.amounts}
    return None


def _lacks(queue: ClusterQueue, option: FlavorOption, taken: QuotaUsage, lasting: bool) -> QuotaUsage:
    """How much more of each resource it would take."""
    lacking = {}
    for key, value in option.amounts:
        room = queue.most(key) if lasting else max(queue.available(key), 0)
        if (more := taken.get(key, 0) + value - room) > 0:
            lacking[key] = more
    return lacking


def _words(request: QuotaRequest, choice: FlavorChoice, taken: QuotaUsage) -> str:
    queue = request.queue
    reasons = [] if choice.options else [f"resource {name} unavailable in ClusterQueue" for name in choice.resources]
    contested: list[FlavorResource] = []
    for option in choice.options:
        if option.mismatch:
            reasons.append(option.mismatch)
        elif beyond := _lacks(queue, option, taken, lasting=True):
            for (flavor, resource), more in beyond.items():
                most = queue.most((flavor, resource))
                amounts = f"{readable(resource, most + more)} needed and {readable(resource, most)} at most"
                reasons.append(f"insufficient quota for {resource} in flavor {flavor}, {amounts}")
        else:
            for (flavor, resource), more in _lacks(queue, option, taken, lasting=False).items():
                amounts = f"{readable(resource, more)} more needed"
                reasons.insert(
                    len(contested), f"insufficient unused quota for {resource} in flavor {flavor}, {amounts}"
                )
                contested.append((flavor, resource))
    pod_set = f" (pod set {request.pod_sets[choice.pod_set].name})" if len(request.pod_sets) > 1 else ""
    holders = _holders(queue, contested)
    return f"{'; '.join(reasons)}{pod_set}.{f' It is held by {holders}.' if holders else ''}"


def _holders(queue: ClusterQueue, contested: list[FlavorResource]) -> str:
    """Those in other queues who borrow come first, and then the queue's own, each by what they hold."""
    if not contested:
        return ""
    resource = contested[-1][1]
    keys = [key for key in contested if key[1] == resource]
    holders = []
    for other in queues_under(queue.root):
        borrows = other.borrows(keys)
        if other is queue:
            rank, place = 1, ""
        elif borrows:
            rank, place = 0, f" in {other.name}, which borrows"
        elif any(other.used[key] > other.kept[key] for key in keys) and _may_borrow(queue, keys):
            rank, place = 2, f" in {other.name}"
        else:
            continue
        for holder in other.admitted:
            if held := sum(holder.usage.get(key, 0) for key in keys):
                holders.append((rank, -held, holder.reserved, holder.key, place))
    shown = [f"{key} ({readable(resource, -held)}{place})" for _, held, _, key, place in sorted(holders)[:_MAX_HOLDERS]]
    return abridged(shown, None, len(holders))


def _may_borrow(queue: ClusterQueue, keys: list[FlavorResource]) -> bool:
    return any(queue.most(key) > queue.total[key] for key in keys)
