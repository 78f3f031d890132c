"""Fixes to what the pod asks for: a lower request, or the right name for a device."""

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
    in_bytes,
    is_extended,
    is_gpu,
    is_sidecar,
    limits_of,
    listed,
    placed_containers,
    quantity,
    readable,
    requests_of,
)
from kubeplace.core.scheduler import Ints, Mask
from kubeplace.questions.fixes.edits import Change, changed, setting
from kubeplace.questions.fixes.steps import Situation, Step, closest

_SMALLEST_SHARE = 0.05  # a pod with less of its request than this is another pod, unless no node is that big
_RISKS = {
    CPU: "It gets a smaller share of the CPU when the node is busy.",
    MEMORY: "If it uses more memory than it requests, it is the first to be evicted when the node runs short.",
}


def lower_requests(now: Situation) -> Iterator[Step]:
    short = [name for each in now.diagnosis.rejections if (name := each.failure.resource) and _can_shrink(name)]
    if not short:
        return
    yield from _slips(now, short)
    rooms = {name: _room(now, name) for name in now.pod.demand if name in now.table.resources and "(" not in name}
    open_nodes = now.usable & ~now.any_of(lambda rejection: rejection.failure.resource not in short)
    keys = [pod.key for pod in now.replicas]
    in_turn = (
        max(sum(bool(pod.node) for pod in now.replicas), keys.index(now.pod.key) if now.pod.key in keys else 0) + 1
    )
    # Room for all its replicas. If that would leave them too small, room for one more.
    sizes = dict.fromkeys([1] if now.pod.belongs_to_node else [len(keys), in_turn])
    steps = (_lowering(now, _shares(now, rooms, short, open_nodes, needed), open_nodes) for needed in sizes)
    if step := next(filter(None, steps), None):
        yield step
    # Where the pod is too big even for an empty node, other steps can only help once it is smaller.
    too_big = now.any_of(lambda rejection: rejection.failure.resource in short and rejection.failure.unresolvable)
    lasting = now.any_of(lambda rejection: rejection.failure.resource not in short and rejection.failure.unresolvable)
    if not now.crowded.any() and (rows := np.flatnonzero(now.usable & too_big & ~lasting)).size:
        largest = {name: now.table.allocatable[now.table.resource_row(name)] for name in short}
        row = int(
            rows[np.argmax(sum(np.minimum(largest[name][rows] / float(now.pod.demand[name]), 1) for name in short))]
        )
        fixed = [p for p in now.store.pods_on(now.table.nodes[row].name) if p.belongs_to_node]
        figures = {name: int(largest[name][row]) - sum(pod.demand.get(name, 0) for pod in fixed) for name in short}
        if (other := _lowering(now, figures, too_big)) and not (step and step.summary == other.summary):
            yield other


def rename_device(now: Situation) -> Iterator[Step]:
    offered = [name for name in now.table.resources if is_extended(name)]
    unknown = [name for name in now.pod.demand if is_extended(name) and name not in offered]
    for old in unknown:
        # Another vendor's device, or a slice in place of a whole GPU, is not the same thing misspelt.
        if not is_gpu(old) and (new := closest(old, offered, 0.8)):
            effects = (f"No node offers {old}. Check that {new} is the device that it needs.",)
            yield Step("device", f"request {new} in place of {old}", 3, _renaming(now, old, new), side_effects=effects)


def _slips(now: Situation, short: list[str]) -> Iterator[Step]:
    """Requests that no node could ever meet: 500 for 500m, 512Gi for 512Mi, or a resource that is not set up."""
    demand, everywhere = now.pod.demand, now.table.everywhere(True)
    huge = (name for name in short if demand[name] > 8 * now.table.largest(name) > 0)
    factors = {name: 1000 if name == CPU or demand[name] % 2**30 else 1024 for name in huge}
    if step := _lowering(now, {name: demand[name] // factor for name, factor in factors.items()}, everywhere):
        yield replace(step, harm=2, side_effects=("The request looks like a slip in its unit.", *step.side_effects))
    never_offered = [name for name in short if name not in (CPU, MEMORY) and not now.table.largest(name)]
    for name in never_offered:
        effects = (f"No node offers {name}, so it must do without.",)
        yield Step("request", f"remove the request for {name}", 8, _renaming(now, name, None), side_effects=effects)


def _renaming(now: Situation, old: str, new: str | None) -> tuple[Change, ...]:
    return tuple(
        setting(part, i, "resources", side, name, value=value)
        for (part, i), container in placed_containers(now.pod.spec.manifest)
        for side, given in container.get("resources", {}).items()
        if old in given
        for name, value in ((new, given[old]), (old, None))
        if name
    )


def _can_shrink(resource: str) -> bool:
    return resource in (CPU, MEMORY, STORAGE) or resource.startswith("hugepages-")


def _room(now: Situation, resource: str) -> Ints:
    """What is free on each node once the pod's siblings, which shrink with it, are off."""
    room = now.scheduler.state.free(resource)
    for sibling in now.replicas:
        pod = now.store.pods.get(sibling.key)
        if pod and not pod.belongs_to_node and (row := now.scheduler.state.row_of(pod)) is not None:
            room[row] += pod.demand.get(resource, 0)
    return np.maximum(room, 0)


def _shares(now: Situation, rooms: dict[str, Ints], short: list[str], open_nodes: Mask, needed: int) -> dict[str, int]:
    """The largest requests with which so many replicas fit."""
    demand, hosts = now.pod.demand, open_nodes.copy()
    if not now.pod.belongs_to_node:
        running = (now.store.pods.get(pod.key, pod).node for pod in now.replicas)
        hosts[[now.table.rows[node] for node in running if node and node in now.table.rows]] = True
    apart = any(not term.attracts and term.weight is None and term.topology == HOSTNAME for term in now.pod.spec.terms)
    most = 1 if apart or now.pod.spec.ports else needed

    def fits(figures: dict[str, int]) -> bool:
        each = [room[hosts] // min(max(figures.get(name, demand[name]), 1), 2**62) for name, room in rooms.items()]
        return int(np.minimum(np.min(each, axis=0), most).sum()) >= needed

    if any(name not in rooms for name in short):
        return {}
    # Shrink them all alike until it fits, then give back to each what it can have.
    cut = bisect_left(
        range(1000), True, key=lambda n: fits({name: demand[name] * (1000 - n) // 1000 for name in short})
    )
    figures = {name: demand[name] * (1000 - cut) // 1000 for name in short}
    for name in short:
        too_much = bisect_left(range(min(demand[name], 2**62) + 1), True, key=lambda n: not fits(figures | {name: n}))
        figures[name] = too_much - 1
    return figures


def _lowering(now: Situation, figures: dict[str, int], opens: Mask) -> Step | None:
    demand, changes, words, effects = now.pod.demand, list[Change](), [], []
    for name in figures:
        if name.startswith("hugepages-"):
            figures[name] -= figures[name] % amount(name, name.removeprefix("hugepages-"))
    figures = {name: _rounded_down(name, figure) for name, figure in figures.items() if figure < demand[name]}
    share = min((figure / demand[name] for name, figure in figures.items()), default=0)
    if any(
        f <= 0 or (f < _SMALLEST_SHARE * demand[n] and demand[n] <= now.table.largest(n)) for n, f in figures.items()
    ):
        return None
    for name, figure in figures.items():
        for change, where, old, new in _cuts(now, name, figure):
            changes.append(change)
            words.append(f"the {name} request{where} from {_spelt(name, old)} to {quantity(name, new)}")
        effects.append(_RISKS.get(name, f"It must make do with less {name}."))
    if not changes:
        return None
    spec = now.pod.spec.manifest
    if _is_guaranteed(spec) and not _is_guaranteed(changed(spec, changes)):
        effects.append("Its QoS class drops from Guaranteed to Burstable, unless you lower the limits too.")
    harm = 2 + 12 * (1 - share) * (1 if figures.keys() == {CPU} else 1.5)
    opens = opens if len(now.siblings) == 1 else now.table.everywhere(True)
    return Step("request", f"lower {listed(words)}", harm, tuple(changes), side_effects=tuple(effects), opens=opens)


def _cuts(now: Situation, resource: str, figure: int) -> Iterator[tuple[Change, str, int, int]]:
    """The changes that bring the pod's total down to `figure`, each with its place and its old and new amount."""
    spec = now.pod.spec.manifest
    own = {c["name"] for _, c in placed_containers(now.written)}
    figure -= amounts(spec.get("overhead", {})).get(resource, 0)
    whole = requests_of(spec).get(resource)
    held = {c["name"]: requests_of(c).get(resource, 0) for _, c in placed_containers(spec)}
    running = [c["name"] for (part, _), c in placed_containers(spec) if part == "containers" or is_sidecar(c)]
    new, excess = dict(held), sum(held[name] for name in running) - figure
    ours = sorted((name for name in running if name in own and held[name]), key=lambda name: -held[name])
    if excess > 0 and ours:
        # From the largest container alone, unless that would leave it smaller than the next.
        alone = len(ours) == 1 or held[ours[0]] - excess >= held[ours[1]]
        total = sum(held[name] for name in ours)
        new |= {} if alone else {name: held[name] * (total - excess) // total for name in ours[1:]}
        new[ours[0]] -= sum(new[name] for name in running) - figure
    sidecars = 0
    for container in spec.get("initContainers", ()):
        if is_sidecar(container):
            sidecars += new[container["name"]]
        elif container["name"] in own:
            new[container["name"]] = min(held[container["name"]], figure - sidecars)
    new = {name: _rounded_down(resource, value) if value < held[name] else value for name, value in new.items()}
    if any(value <= 0 < held[name] for name, value in new.items()):
        return
    for (part, i), container in placed_containers(spec):
        if new[name := container["name"]] < held[name]:
            text, where = quantity(resource, new[name]), f" of container {name}" if len(held) > 1 else ""
            edit = SetRequests(now.target, ((resource, text),), name)
            yield (
                setting(part, i, "resources", "requests", resource, value=text) if whole else edit,
                where,
                held[name],
                new[name],
            )
    if whole and figure > 0:
        yield setting("resources", "requests", resource, value=quantity(resource, figure)), " of the pod", whole, figure


def _rounded_down(resource: str, value: int) -> int:
    """To whole Mi, or Gi from 100Gi, as people write sizes."""
    unit = 1 if not in_bytes(resource) or value < 2**20 else 2**20 if value < 100 * 2**30 else 2**30
    return value // unit * unit


def _spelt(resource: str, value: int) -> str:
    return readable(resource, value) if in_bytes(resource) and value % 2**20 else quantity(resource, value)


def _is_guaranteed(spec: Obj) -> bool:
    sides = ((requests_of(c), limits_of(c)) for _, c in placed_containers(spec))
    return all(name in limits and limits[name] == asked.get(name) for asked, limits in sides for name in (CPU, MEMORY))
