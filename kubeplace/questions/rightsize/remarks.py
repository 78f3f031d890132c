"""What a reader should know about a fleet before buying it."""

from collections.abc import Iterator

from kubeplace.core.cluster import is_spot, unchecked_in_cluster
from kubeplace.core.model import ARCH, CPU, HOSTNAME, MEMORY, Pod, Store, amounts, counted, dig, listed, readable
from kubeplace.core.scheduler import Scheduler
from kubeplace.questions.rightsize.reach import arch_of, architectures_named
from kubeplace.questions.rightsize.search import FleetSearch, Goal
from kubeplace.questions.rightsize.trials import ZONE
from kubeplace.questions.rightsize.usage import Measured


def not_checked(today: Scheduler, search: FleetSearch) -> Iterator[str]:
    """What may keep a pod from running on the fleet, or may bring pods that it has no room for."""
    store = today.store
    yield from unchecked_in_cluster(store)
    if store.is_snapshot() and not store.pods:
        yield "No pod is loaded. Take the snapshot with pods from all namespaces."
    bought = [search.planner.offerings[node.offering] for node in search.fleet.nodes.values()]
    daemons = {pod.workload: pod for offering in bought for pod in offering.daemons}
    noted = {note.scope for note in store.notes}
    samples = {pod.key if f"Pod/{pod.key}" in noted else pod.cls: pod for pod in search.start.pods}
    for pod in [*samples.values(), *daemons.values()]:
        yield from (note.prefixed(pod.cls.owner or pod.key) for note in today.unchecked(pod))
    yield from _over_limits(search.fleet.scheduler.store)


def _over_limits(after: Store) -> Iterator[str]:
    for name, pool in after.all("NodePool").items():
        members = [node for node in after.nodes.values() if node.labels.get("karpenter.sh/nodepool") == name]
        for resource, limit in amounts(dig(pool, "spec", "limits")).items():
            total = len(members) if resource == "nodes" else sum(node.capacity.get(resource, 0) for node in members)
            if total > limit:
                has, most = readable(resource, total), readable(resource, limit)
                yield f"The plan has {has} of {resource} in NodePool {name}, above its limit of {most}."


def remarks(today: Store, search: FleetSearch, goal: Goal) -> Iterator[str]:
    after = search.fleet.scheduler.store
    placed = [after.pods[pod.key] for node in search.fleet.nodes.values() for pod in node.pods]
    for name, why in list(search.start.kept.items())[:1]:
        more = len(search.start.kept) - 1
        yield f"{name} stays as it is, since {why}." + (
            f" {counted(more, 'other node stays', 'other nodes stay')} too." if more else ""
        )
    ours, theirs = (
        {node.zone for node in today.nodes.values() if node.zone},
        {z for kind in goal.types for z in kind.zones},
    )
    if ours and theirs and ours.isdisjoint(theirs):
        yield f"The instance types are in {listed(sorted(theirs))}, but today's nodes are in {listed(sorted(ours))}."
    yield from _on_moves(today, after, placed)
    if idle := [pod for pod in placed if not pod.demand.get(CPU) and not pod.demand.get(MEMORY)]:
        yield f"No room is kept for {_pods(idle)} without requests."
    if bare := [pod for pod in placed if not pod.is_replaced and today.pods[pod.key].node]:
        yield f"No controller would make {_pods(bare)} again on a new node."
    if goal.margin and (
        tight := [name for name, node in search.fleet.nodes.items() if node.pods and _is_tight(after, name, goal)]
    ):
        yield f"The margin is not kept on {listed(tight)}, whose pods fit no node with it."
    if spread := [pod for pod in placed if any(rule.hard and rule.topology == HOSTNAME for rule in pod.spec.spread)]:
        yield f"Of {_pods(spread)} that spread over nodes, at most maxSkew go on one. The bound allows more."
    zonal = [pod for pod in placed if any(rule.hard and rule.topology.endswith("/zone") for rule in pod.spec.spread)]
    if goal.survive == ZONE and (
        waiting := [pod for pod in zonal if not all(r.honors_taints for r in pod.spec.spread if r.hard)]
    ):
        yield f"A hard spread over zones holds {_pods(waiting)} back until the lost nodes are deleted."
    if search.planner.deadline.was_hit:
        yield "The search ran out of time. More `seconds` may find a cheaper fleet or a closer bound."


def remarks_on_usage(usage: Measured) -> Iterator[str]:
    yield "The usage is only as good as its busiest moment. Trim by the peak of a week, not by one reading."
    if usage.unknown:
        yield f"The usage of {listed(usage.unknown)} is left out, as the cluster has no such pod."
    if usage.unmeasured:
        yield f"There is no usage for {counted(usage.unmeasured, 'running pod')}, whose requests are left as they are."
    hungry = [
        pod for trim in usage.trims if any(trim.used[r] > trim.requested[r] for r in trim.used) for pod in trim.pods
    ]
    if hungry:
        yield f"The usage is above the requests for {_pods(hungry)}. Raising those would take back some of the saving."


def _on_moves(today: Store, after: Store, placed: list[Pod]) -> Iterator[str]:
    moved: dict[str, list[Pod]] = {}
    to_spot = []
    for pod in placed:
        old, new = today.nodes.get(today.pods[pod.key].node or ""), after.nodes[pod.node or ""]
        arch = arch_of(new)
        if arch != (arch_of(old) if old else "amd64") and arch not in architectures_named(pod):
            moved.setdefault(arch, []).append(pod)
        if is_spot(new) and not (old and is_spot(old)):
            to_spot.append(pod)
    for arch, pods in moved.items():
        yield f"The plan moves {_pods(pods)} to {arch}. A pod without such an image needs a selector on {ARCH}."
    if to_spot:
        yield f"The plan moves {_pods(to_spot)} to spot nodes, which the cloud may take back."


def _is_tight(store: Store, name: str, goal: Goal) -> bool:
    room, taken = store.nodes[name].allocatable, store.requested(name)
    return any(taken.get(resource, 0) > room.get(resource, 0) * (1 - goal.margin) for resource in (CPU, MEMORY))


def _pods(pods: list[Pod]) -> str:
    return f"{counted(len(pods), 'pod')} ({listed(dict.fromkeys(pod.workload for pod in pods), 3)})"
