"""The notes and unchecked items of a `FleetPlan`: what to know about a fleet before buying it."""

from collections.abc import Iterator

from kubeplace.addons.karpenter import overlays_in
from kubeplace.core.cluster import unchecked_in_cluster
from kubeplace.core.devices import claims_in_use
from kubeplace.core.model import ARCH, CPU, HOSTNAME, MEMORY, Pod, Store, amounts, counted, dig, listed, readable
from kubeplace.core.scheduler import Scheduler
from kubeplace.questions.rightsize.eligibility import arch_of, moved_to_other_arch, moved_to_spot
from kubeplace.questions.rightsize.search import FleetSearch, Goal
from kubeplace.questions.rightsize.starting_state import waits_for_devices
from kubeplace.questions.rightsize.trials import ZONE
from kubeplace.questions.rightsize.usage import UsageAnalysis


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
    left = (pod for pod in search.start.store.pods.values() if not pod.belongs_to_node)
    with_devices = [pod for pod in left if (claims_in_use if pod.node else waits_for_devices)(store, pod)]
    with_devices += (pod for pod in daemons.values() if pod.spec.manifest.get("resourceClaims"))
    if with_devices:
        yield f"The plan buys no devices for the claims of {_pods(with_devices)}, and keeps the nodes that they use."
    yield from _over_limits(search.fleet.scheduler.store)


def _over_limits(after: Store) -> Iterator[str]:
    for name, pool in after.all("NodePool").items():
        members = [node for node in after.nodes.values() if node.labels.get("karpenter.sh/nodepool") == name]
        for resource, limit in amounts(dig(pool, "spec", "limits")).items():
            total = len(members) if resource == "nodes" else sum(node.capacity.get(resource, 0) for node in members)
            if total > limit:
                has, maximum = readable(resource, total), readable(resource, limit)
                yield f"The plan has {has} of {resource} in NodePool {name}, above its limit of {maximum}."


def remarks(today: Store, search: FleetSearch, goal: Goal) -> Iterator[str]:
    after = search.fleet.scheduler.store
    placed = [after.pods[pod.key] for node in search.fleet.nodes.values() for pod in node.pods]
    if search.start.kept:
        (name, why), *others = search.start.kept.items()
        also = f" {counted(len(others), 'other node stays', 'other nodes stay')} too." if others else ""
        yield f"{name} stays as it is, since {why}.{also}"
    node_zones = {node.zone for node in today.nodes.values() if node.zone}
    type_zones = {zone for kind in goal.types for zone in kind.zones}
    if node_zones and type_zones and node_zones.isdisjoint(type_zones):
        offered, used = listed(sorted(type_zones)), listed(sorted(node_zones))
        yield f"The instance types are in {offered}, but today's nodes are in {used}."
    yield from _remarks_on_moves(today, after, placed)
    if without_requests := [pod for pod in placed if not pod.demand.get(CPU) and not pod.demand.get(MEMORY)]:
        yield f"No room is kept for {_pods(without_requests)} without requests."
    if bare := [pod for pod in placed if not pod.is_replaced and today.pods[pod.key].node]:
        yield f"No controller would make {_pods(bare)} again on a new node."
    occupied = (name for name, node in search.fleet.nodes.items() if node.pods)
    if goal.margin and (tight := [name for name in occupied if _breaks_margin(after, name, goal)]):
        yield f"The margin is not kept on {listed(tight)}, whose pods fit no node with it."
    if spread := [pod for pod in placed if any(rule.hard and rule.topology == HOSTNAME for rule in pod.spec.spread)]:
        yield f"Of {_pods(spread)} that spread over nodes, at most maxSkew go on one. The lower bound allows more."
    zonal = [pod for pod in placed if any(rule.hard and rule.topology.endswith("/zone") for rule in pod.spec.spread)]
    waiting = [pod for pod in zonal if not all(rule.honors_taints for rule in pod.spec.spread if rule.hard)]
    if goal.survive == ZONE and waiting:
        yield f"A hard spread over zones holds {_pods(waiting)} back until the lost nodes are deleted."
    if goal.priced and (overlays := [each.name for each in overlays_in(today) if each.sets_price]):
        yield f"The prices are the instance types' own, without the changes of NodeOverlay {listed(overlays)}."
    if search.planner.deadline.was_hit:
        yield "The search ran out of time. More `seconds` may find a cheaper fleet or a closer bound."


def remarks_on_usage(usage: UsageAnalysis) -> Iterator[str]:
    yield "The usage may miss the real peak. Trim by the peak of a week, not by one reading."
    if usage.unknown:
        yield f"The usage of {listed(usage.unknown)} is left out, as the cluster has no such pod."
    if usage.unmeasured:
        yield f"There is no usage for {counted(usage.unmeasured, 'running pod')}, whose requests are left as they are."
    over = [
        pod for trim in usage.trims if any(trim.used[r] > trim.requested[r] for r in trim.used) for pod in trim.pods
    ]
    if over:
        yield f"The usage is above the requests for {_pods(over)}. Raising those would take back some of the saving."


def _remarks_on_moves(today: Store, after: Store, placed: list[Pod]) -> Iterator[str]:
    moved: dict[str, list[Pod]] = {}
    for pod in placed:
        if moved_to_other_arch(today, after, pod):
            moved.setdefault(arch_of(after.nodes[pod.node or ""]), []).append(pod)
    for arch, pods in moved.items():
        yield f"The plan moves {_pods(pods)} to {arch}. A pod without such an image needs a selector on {ARCH}."
    if to_spot := [pod for pod in placed if moved_to_spot(today, after, pod)]:
        yield f"The plan moves {_pods(to_spot)} to spot nodes, which the cloud may take back."


def _breaks_margin(store: Store, name: str, goal: Goal) -> bool:
    room, taken = store.nodes[name].allocatable, store.requested(name)
    return any(taken.get(resource, 0) > room.get(resource, 0) * (1 - goal.margin) for resource in (CPU, MEMORY))


def _pods(pods: list[Pod]) -> str:
    return f"{counted(len(pods), 'pod')} ({listed(dict.fromkeys(pod.workload for pod in pods), 3)})"
