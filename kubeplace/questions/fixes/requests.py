"""Fixes to the pod's requests: lower one, or correct the name of a device."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kubeplace.core.cluster import SetRequests
from kubeplace.core.model import (
    CPU,
    HOSTNAME,
    MEMORY,
    STORAGE,
    Obj,
    amount,
    amounts,
    containers_with_paths,
    in_bytes,
    is_extended,
    is_gpu,
    is_sidecar,
    limits_of,
    listed,
    quantity,
    readable,
    requests_of,
)
from kubeplace.core.scheduler import Ints, Mask
from kubeplace.questions.fixes.edits import Change, changed, setting
from kubeplace.questions.fixes.steps import Situation, Step, closest

_MIN_SHARE = 0.05  # never cut a request below this share, unless no node is large enough for it
_RISKS = {
    CPU: "It gets a smaller share of the CPU when the node is busy.",
    MEMORY: "If it uses more memory than it requests, it is the first to be evicted when the node runs short.",
}


def lower_requests(situation: Situation) -> Iterator[Step]:
    short = [name for each in situation.diagnosis.rejections if (name := each.failure.resource) and _can_shrink(name)]
    if not short:
        return
    yield from _impossible_request_steps(situation, short)
    rooms = {
        name: _room(situation, name)
        for name in situation.pod.demand
        if name in situation.table.resources and "(" not in name
    }
    open_nodes = situation.usable & ~situation.any_of(lambda rejection: rejection.failure.resource not in short)
    keys = [pod.key for pod in situation.replicas]
    position = keys.index(situation.pod.key) if situation.pod.key in keys else 0
    up_to_this_pod = max(sum(bool(pod.node) for pod in situation.replicas), position) + 1
    # Room for all its replicas. If that would leave them too small, room for one more.
    sizes = dict.fromkeys([1] if situation.pod.belongs_to_node else [len(keys), up_to_this_pod])
    steps = (
        _lower_step(situation, _largest_requests(situation, rooms, short, open_nodes, needed), open_nodes)
        for needed in sizes
    )
    if step := next(filter(None, steps), None):
        yield step
    # Where the pod is too big even for an empty node, other steps can only help once it is smaller.
    too_big = situation.any_of(lambda rejection: rejection.failure.resource in short and rejection.failure.unresolvable)
    blocked_otherwise = situation.any_of(
        lambda rejection: rejection.failure.resource not in short and rejection.failure.unresolvable
    )
    rows = np.flatnonzero(situation.usable & too_big & ~blocked_otherwise)
    if rows.size and not situation.blocked_by_pods.any():
        largest = {name: situation.table.allocatable[situation.table.resource_row(name)] for name in short}
        coverage = sum(np.minimum(largest[name][rows] / float(situation.pod.demand[name]), 1) for name in short)
        row = int(rows[np.argmax(coverage)])
        daemons = [p for p in situation.store.pods_on(situation.table.nodes[row].name) if p.belongs_to_node]
        targets = {name: int(largest[name][row]) - sum(pod.demand.get(name, 0) for pod in daemons) for name in short}
        if (other := _lower_step(situation, targets, too_big)) and not (step and step.summary == other.summary):
            yield other


def rename_device(situation: Situation) -> Iterator[Step]:
    offered = [name for name in situation.table.resources if is_extended(name)]
    unknown = [name for name in situation.pod.demand if is_extended(name) and name not in offered]
    for old in unknown:
        # Another vendor's GPU, or a slice in place of a whole GPU, has a similar name but is not a typo.
        if not is_gpu(old) and (new := closest(old, offered, 0.8)):
            effects = (f"No node offers {old}. Check that {new} is the device that it needs.",)
            yield Step(
                "device",
                f"request {new} in place of {old}",
                3,
                _rename_changes(situation, old, new),
                side_effects=effects,
            )


def _impossible_request_steps(situation: Situation, short: list[str]) -> Iterator[Step]:
    """Fix requests that no node could ever meet: 500 for 500m, 512Gi for 512Mi, or a resource that none offers."""
    demand, everywhere = situation.pod.demand, situation.table.everywhere(True)
    huge = (name for name in short if demand[name] > 8 * situation.table.largest(name) > 0)
    factors = {name: 1000 if name == CPU or demand[name] % 2**30 else 1024 for name in huge}
    if step := _lower_step(situation, {name: demand[name] // factor for name, factor in factors.items()}, everywhere):
        yield replace(step, harm=2, side_effects=("The request looks like a typo in its unit.", *step.side_effects))
    never_offered = [name for name in short if name not in (CPU, MEMORY) and not situation.table.largest(name)]
    for name in never_offered:
        effects = (f"No node offers {name}, so the pod must run without it.",)
        changes = _rename_changes(situation, name, None)
        yield Step("request", f"remove the request for {name}", 8, changes, side_effects=effects)


def _rename_changes(situation: Situation, old: str, new: str | None) -> tuple[Change, ...]:
    return tuple(
        setting(part, i, "resources", side, name, value=value)
        for (part, i), container in containers_with_paths(situation.pod.spec.manifest)
        for side, given in container.get("resources", {}).items()
        if old in given
        for name, value in ((new, given[old]), (old, None))
        if name
    )


def _can_shrink(resource: str) -> bool:
    return resource in (CPU, MEMORY, STORAGE) or resource.startswith("hugepages-")


def _room(situation: Situation, resource: str) -> Ints:
    """Return what is free on each node without the pod's replicas, since their requests are lowered too."""
    room = situation.scheduler.state.free(resource)
    for sibling in situation.replicas:
        pod = situation.store.pods.get(sibling.key)
        if pod and not pod.belongs_to_node and (row := situation.scheduler.state.row_of(pod)) is not None:
            room[row] += pod.demand.get(resource, 0)
    return np.maximum(room, 0)


def _largest_requests(
    situation: Situation, rooms: dict[str, Ints], short: list[str], open_nodes: Mask, needed: int
) -> dict[str, int]:
    """Return the largest requests with which `needed` replicas fit."""
    demand, hosts = situation.pod.demand, open_nodes.copy()
    if not situation.pod.belongs_to_node:
        running = (situation.store.pods.get(pod.key, pod).node for pod in situation.replicas)
        hosts[[situation.table.rows[node] for node in running if node and node in situation.table.rows]] = True
    has_anti_affinity = any(
        not term.attracts and term.weight is None and term.topology == HOSTNAME for term in situation.pod.spec.terms
    )
    most = 1 if has_anti_affinity or situation.pod.spec.ports else needed

    def fits(targets: dict[str, int]) -> bool:
        each = [room[hosts] // min(max(targets.get(name, demand[name]), 1), 2**62) for name, room in rooms.items()]
        return int(np.minimum(np.min(each, axis=0), most).sum()) >= needed

    if any(name not in rooms for name in short):
        return {}
    # Scale all the requests down together until the replicas fit, then raise each again as far as possible.
    cut = bisect_left(
        range(1000), True, key=lambda n: fits({name: demand[name] * (1000 - n) // 1000 for name in short})
    )
    targets = {name: demand[name] * (1000 - cut) // 1000 for name in short}
    for name in short:
        too_much = bisect_left(range(min(demand[name], 2**62) + 1), True, key=lambda n: not fits(targets | {name: n}))
        targets[name] = too_much - 1
    return targets


def _lower_step(situation: Situation, targets: dict[str, int], helped_nodes: Mask) -> Step | None:
    demand, changes, words, effects = situation.pod.demand, list[Change](), [], []
    for name in targets:
        if name.startswith("hugepages-"):
            targets[name] -= targets[name] % amount(name, name.removeprefix("hugepages-"))
    targets = {
        name: _rounded_down(name, target_amount)
        for name, target_amount in targets.items()
        if target_amount < demand[name]
    }
    share = min((target_amount / demand[name] for name, target_amount in targets.items()), default=0)
    if any(
        f <= 0 or (f < _MIN_SHARE * demand[n] and demand[n] <= situation.table.largest(n)) for n, f in targets.items()
    ):
        return None
    for name, target_amount in targets.items():
        for change, where, old, new in _request_changes(situation, name, target_amount):
            changes.append(change)
            words.append(f"the {name} request{where} from {_format_amount(name, old)} to {quantity(name, new)}")
        effects.append(_RISKS.get(name, f"It must run with less {name}."))
    if not changes:
        return None
    spec = situation.pod.spec.manifest
    if _is_guaranteed(spec) and not _is_guaranteed(changed(spec, changes)):
        effects.append("Its QoS class drops from Guaranteed to Burstable, unless you lower the limits too.")
    harm = 2 + 12 * (1 - share) * (1 if targets.keys() == {CPU} else 1.5)
    helped_nodes = helped_nodes if len(situation.siblings) == 1 else situation.table.everywhere(True)
    return Step(
        "request",
        f"lower {listed(words)}",
        harm,
        tuple(changes),
        side_effects=tuple(effects),
        helped_nodes=helped_nodes,
    )


def _request_changes(situation: Situation, resource: str, target_amount: int) -> Iterator[tuple[Change, str, int, int]]:
    """Yield the changes that lower the pod's total to `target_amount`, with their place, old amount and new amount."""
    spec = situation.pod.spec.manifest
    own = {c["name"] for _, c in containers_with_paths(situation.written)}
    target_amount -= amounts(spec.get("overhead", {})).get(resource, 0)
    pod_level = requests_of(spec).get(resource)
    current = {c["name"]: requests_of(c).get(resource, 0) for _, c in containers_with_paths(spec)}
    running = [c["name"] for (part, _), c in containers_with_paths(spec) if part == "containers" or is_sidecar(c)]
    new, excess = dict(current), sum(current[name] for name in running) - target_amount
    reducible = sorted((name for name in running if name in own and current[name]), key=lambda name: -current[name])
    if excess > 0 and reducible:
        # Cut only the largest container, unless that would leave it smaller than the next.
        alone = len(reducible) == 1 or current[reducible[0]] - excess >= current[reducible[1]]
        total = sum(current[name] for name in reducible)
        new |= {} if alone else {name: current[name] * (total - excess) // total for name in reducible[1:]}
        new[reducible[0]] -= sum(new[name] for name in running) - target_amount
    sidecars = 0
    for container in spec.get("initContainers", ()):
        if is_sidecar(container):
            sidecars += new[container["name"]]
        elif container["name"] in own:
            new[container["name"]] = min(current[container["name"]], target_amount - sidecars)
    new = {name: _rounded_down(resource, value) if value < current[name] else value for name, value in new.items()}
    if any(value <= 0 < current[name] for name, value in new.items()):
        return
    for (part, i), container in containers_with_paths(spec):
        if new[name := container["name"]] < current[name]:
            text, where = quantity(resource, new[name]), f" of container {name}" if len(current) > 1 else ""
            edit = SetRequests(situation.target, ((resource, text),), name)
            change = setting(part, i, "resources", "requests", resource, value=text) if pod_level else edit
            yield change, where, current[name], new[name]
    if pod_level and target_amount > 0:
        lowered = setting("resources", "requests", resource, value=quantity(resource, target_amount))
        yield lowered, " of the pod", pod_level, target_amount


def _rounded_down(resource: str, value: int) -> int:
    """Round a size down to whole Mi, or to whole Gi from 100Gi."""
    unit = 1 if not in_bytes(resource) or value < 2**20 else 2**20 if value < 100 * 2**30 else 2**30
    return value // unit * unit


def _format_amount(resource: str, value: int) -> str:
    return readable(resource, value) if in_bytes(resource) and value % 2**20 else quantity(resource, value)


def _is_guaranteed(spec: Obj) -> bool:
    sides = ((requests_of(c), limits_of(c)) for _, c in containers_with_paths(spec))
    return all(name in limits and limits[name] == asked.get(name) for asked, limits in sides for name in (CPU, MEMORY))
