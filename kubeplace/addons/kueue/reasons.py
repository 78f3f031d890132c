"""Explain why a workload waits for quota, and who holds that quota. Shortfalls use Kueue's wording."""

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
    permanent: bool = False  # whether it would remain if nothing else were admitted


def why_it_waits(
    workload: KueueWorkload, pending: Mapping[ClusterQueue, PendingWorkloads], short: Shortfall | None
) -> str:
    """Write the message for a waiting workload. `short` is the result of `shortfall` for its request."""
    queue = workload.queue
    if short and short.permanent:
        return f"Waiting for quota that ClusterQueue {queue.name} can never give: {short.text}"
    reasons = [short.text] if short else []
    if queue.strict and (head := pending[queue].active[0]) is not workload:
        reasons.insert(0, f"the queue is StrictFIFO, and {head.key} is ahead of it.")
    if not reasons:
        others = (pending[other] for other in queues_under(queue.root) if other.strict and other is not queue)
        heads = [each.active[0] for each in others if each.active]
        blockers = [f"{head.key} in {head.queue.name}" for head in heads if assign_flavors(head).complete]
        reasons.append(f"what is unused is kept for {abridged(blockers, _MAX_HOLDERS) or 'others in its cohort'}.")
    return f"Waiting for quota in ClusterQueue {queue.name}: {' There is also '.join(reasons)}"


def shortfall(request: QuotaRequest) -> Shortfall | None:
    """Describe the quota that a request lacks, or return None if it fits now."""
    for permanent in (True, False):
        taken: QuotaUsage = {}
        for choice in request.choices:
            fitting = (option for option in choice.usable if not _lacks(request.queue, option, taken, permanent))
            if not (option := next(fitting, None)):
                return Shortfall(_describe_shortfall(request, choice, taken), permanent)
            taken |= {key: taken.get(key, 0) + value for key, value in option.amounts}
    return None


def _lacks(queue: ClusterQueue, option: FlavorOption, taken: QuotaUsage, permanent: bool) -> QuotaUsage:
    """How much of each resource is missing for this flavor to fit."""
    lacking = {}
    for key, value in option.amounts:
        room = queue.potential_available(key) if permanent else max(queue.available(key), 0)
        if (more := taken.get(key, 0) + value - room) > 0:
            lacking[key] = more
    return lacking


def _describe_shortfall(request: QuotaRequest, choice: FlavorChoice, taken: QuotaUsage) -> str:
    queue = request.queue
    reasons = [] if choice.options else [f"resource {name} unavailable in ClusterQueue" for name in choice.resources]
    contested: list[FlavorResource] = []
    for option in choice.options:
        if option.mismatch:
            reasons.append(option.mismatch)
        elif beyond := _lacks(queue, option, taken, permanent=True):
            for (flavor, resource), more in beyond.items():
                most = queue.potential_available((flavor, resource))
                amounts = f"{readable(resource, most + more)} needed and {readable(resource, most)} at most"
                reasons.append(f"insufficient quota for {resource} in flavor {flavor}, {amounts}")
        else:
            for (flavor, resource), more in _lacks(queue, option, taken, permanent=False).items():
                amounts = f"{readable(resource, more)} more needed"
                reason = f"insufficient unused quota for {resource} in flavor {flavor}, {amounts}"
                reasons.insert(len(contested), reason)
                contested.append((flavor, resource))
    pod_set = f" (pod set {request.pod_sets[choice.pod_set].name})" if len(request.pod_sets) > 1 else ""
    holders = _holders(queue, contested)
    return f"{'; '.join(reasons)}{pod_set}.{f' It is held by {holders}.' if holders else ''}"


def _holders(queue: ClusterQueue, contested: list[FlavorResource]) -> str:
    """List who holds the contested quota: borrowers, then the queue's own workloads, then others, each by size."""
    if not contested:
        return ""
    resource = contested[-1][1]
    keys = [key for key in contested if key[1] == resource]
    holders = []
    for other in queues_under(queue.root):
        borrows = other.borrows(keys)
        if other is queue:
            rank, where = 1, ""
        elif borrows:
            rank, where = 0, f" in {other.name}, which borrows"
        elif any(other.used[key] > other.guaranteed[key] for key in keys) and _may_borrow(queue, keys):
            rank, where = 2, f" in {other.name}"
        else:
            continue
        for holder in other.admitted:
            if held := sum(holder.usage.get(key, 0) for key in keys):
                holders.append((rank, -held, holder.reserved, holder.key, where))
    shown = [f"{key} ({readable(resource, -held)}{where})" for _, held, _, key, where in sorted(holders)[:_MAX_HOLDERS]]
    return abridged(shown, None, len(holders))


def _may_borrow(queue: ClusterQueue, keys: list[FlavorResource]) -> bool:
    return any(queue.potential_available(key) > queue.total[key] for key in keys)
