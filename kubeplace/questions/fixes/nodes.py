"""The fix that adds nodes, in the right pool and zone."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

from kubeplace.addons.karpenter import NODE_POOL, pool_name
from kubeplace.core.cluster import NewNodes
from kubeplace.core.io import price_of
from kubeplace.core.model import CPU, MEMORY, ZONE, Node, NodeTerm, Obj, counted, gpus, listed, storage, weak_cache
from kubeplace.core.scheduler import NodeTable, Reason, Scheduler
from kubeplace.questions.diagnosis import Diagnosis
from kubeplace.questions.fixes.edits import AddNodes
from kubeplace.questions.fixes.steps import Situation, Step, failing

Option = tuple[Node, str | None]  # a node to copy, and the zone for the copy

_MAX_MODELS, _MAX_OFFERED = 60, 3


def add_node(situation: Situation) -> Iterator[Step]:
    for model, zone in islice(node_options(situation), _MAX_OFFERED):
        yield add_nodes_step(situation, [(model, zone, 1)])


def node_options(situation: Situation) -> Iterator[Option]:
    pools = situation.store.all(NODE_POOL)  # only Karpenter adds nodes to a NodePool
    if any(pool_name(model) not in pools for model, _ in _node_groups(situation.table)):
        yield from (option for option in node_options_that_fit(situation) if pool_name(option[0]) not in pools)


def node_options_that_fit(situation: Situation) -> Iterator[Option]:
    """Yield each node and zone where an empty copy would take the pod: in the node's own zone first, then by cost."""
    if situation.pod.belongs_to_node or situation.diagnosis.framework.refusal or not (models := _models(situation)):
        return
    own = {(_equivalence_key(model), model.zone) for model in models}
    zones = sorted({model.zone for model in models if model.zone} | _zones_of(situation))
    kinds = {_equivalence_key(model): model for model in reversed(models) if model.zone}
    new = [(model, zone) for model in kinds.values() for zone in zones if (_equivalence_key(model), zone) not in own]
    options = [(model, model.zone) for model in models] + new[: 4 * _MAX_MODELS]
    options.sort(key=lambda option: (option[0].zone != option[1], _cost(option[0])))
    diagnosis, rows = _diagnose_with_spares(situation, tuple(options))
    skewed = failing(diagnosis, Reason.SPREAD)
    others = failing(diagnosis, *(reason for reason in Reason if reason is not Reason.SPREAD))
    yield from (option for option, row in zip(options, rows, strict=True) if not others[row] and not skewed[row])
    # Added together, the spares may create empty domains that one alone would not, so retry a few singly.
    if not (others | skewed)[rows].all():
        return
    only_skewed = [option for option, row in zip(options, rows, strict=True) if not others[row] and skewed[row]]
    for option in only_skewed[:_MAX_OFFERED]:
        alone, (row,) = _diagnose_with_spares(situation, (option,))
        if row in alone.rows:
            yield option


def is_same(one: Option, other: Option) -> bool:
    return (_equivalence_key(one[0]), one[1]) == (_equivalence_key(other[0]), other[1])


def where(model: Node, zone: str | None) -> str:
    return (f"in pool {model.pool}" if model.pool else f"like {model.name}") + (f" in {zone}" if zone else "")


def _diagnose_with_spares(situation: Situation, options: tuple[Option, ...]) -> tuple[Diagnosis, list[int]]:
    """Diagnose the pod with a spare node for each option, and return their rows too.

    The last such cluster is cached for the next pod.
    """
    last = _last_with_spares(situation.scheduler)
    if options not in last:
        store, new_nodes = situation.store.copy(), NewNodes(situation.store)
        spares = [new_nodes.copies(node, zone, stem=f"spare-{i}")[0] for i, (node, zone) in enumerate(options)]
        for spare in spares:
            spare.put_in(store)
        scheduler = situation.scheduler.on(store)
        rows = [scheduler.state.table.rows[spare.node.name] for spare in spares]
        last.clear()
        last[options] = scheduler, rows
    scheduler, rows = last[options]
    return Diagnosis(scheduler, situation.pod), rows


@weak_cache
def _last_with_spares(scheduler: Scheduler) -> dict[tuple[Option, ...], tuple[Scheduler, list[int]]]:
    return {}


def _models(situation: Situation) -> list[Node]:
    """Return a node per pool, shape and zone. If there are too many, prefer those that the pod selects and fits."""
    groups = [(model, rows) for model, rows in _node_groups(situation.table) if situation.focus[rows].any()]
    if len(groups) > _MAX_MODELS:
        too_small = situation.any_of(lambda r: r.failure.reason is Reason.RESOURCES and r.failure.unresolvable)
        unfit = too_small * 4 + situation.diagnosis.unwanted * 2 + situation.failing(Reason.TAINT)
        groups.sort(key=lambda group: int(unfit[group[1][0]]))
    return [model for model, _ in groups[:_MAX_MODELS]]


@weak_cache
def _node_groups(table: NodeTable) -> list[tuple[Node, list[int]]]:
    nodes, groups = table.nodes, dict[object, list[int]]()
    for row, node in enumerate(nodes):
        groups.setdefault((_equivalence_key(node), node.zone), []).append(row)
    models = (
        (next((nodes[row] for row in rows if nodes[row].ready), nodes[rows[0]]), rows) for rows in groups.values()
    )
    return [(model, rows) for model, rows in models if not model.is_control_plane and not model.is_virtual]


def _equivalence_key(node: Node) -> object:
    # Nodes of one type differ by a few pages of memory.
    size = node.allocatable
    # Without a pool, labels distinguish the nodes, except those that hold the zone or the node's name.
    labels = () if node.pool else tuple(item for item in node.labels.items() if item[1] not in (node.name, node.zone))
    return node.pool, labels, node.taints, size.get(CPU), size.get(MEMORY, 0) >> 30, gpus(size)


def _zones_of(situation: Situation) -> set[str]:
    """The cluster's zones, and those that the pod or its volumes ask for, which may have no node at all."""
    rules = situation.pod.spec.node_rules
    terms = [NodeTerm(rules.selector.requirements), *(rules.required or ())]
    zones = set(situation.table.label(ZONE).codes)
    for claim in storage.claims_of(situation.store, situation.pod.cls.claims):
        volume = claim.volume(situation.store) or storage.Volume({})
        terms += volume.node_affinity or claim.storage_class(situation.store).allowed_topologies or ()
        zones |= {value for key, value in volume.labels.items() if key.endswith("/zone")}
    named = (rule for term in terms for rule in term.on_labels if rule.key.endswith("/zone") and rule.operator == "In")
    return zones | {value for rule in named for value in rule.values}


def _cost(node: Node) -> tuple[float, int, int]:
    price = price_of(node.manifest)
    return math.inf if price is None else price, gpus(node.allocatable), node.allocatable.get(CPU, 0)


def add_nodes_step(situation: Situation, groups: Iterable[tuple[Node, str | None, int]]) -> Step:
    """Return the step that adds the groups. Each is a model, a zone and a number of nodes."""
    merged: dict[object, tuple[Node, str | None, int]] = {}
    for model, zone, number in groups:
        first, _, earlier = merged.get((_equivalence_key(model), zone), (model, zone, 0))
        merged[_equivalence_key(model), zone] = first, zone, earlier + number
    store, manifests, words, effects = situation.store.copy(), list[Obj](), [], []
    for model, zone, number in merged.values():
        how_many = "a node" if number == 1 else counted(number, "node")
        words.append(f"{how_many} {where(model, zone)}".replace(" in pool ", " to pool ", 1))
        for new in NewNodes(store).copies(model, zone, number):
            store.nodes[new.node.name] = new.node
            manifests += (new.node.manifest, *new.objects)
        if zone != model.zone:
            effects.append(f"No such node is in {zone} now. Check that your provider offers it there.")
    prices = [price * number for model, _, number in merged.values() if (price := price_of(model.manifest)) is not None]
    cost = f"It costs {sum(prices):g} an hour." if len(prices) == len(merged) else "It costs money."
    is_wasteful = not gpus(situation.pod.demand) and any(gpus(model.allocatable) for model, *_ in merged.values())
    summary = f"add {listed(words)}"
    return Step(
        "node",
        summary,
        6.5 + math.log2(sum(number for *_, number in merged.values())) / 2 + bool(effects) + 4 * is_wasteful,
        before=(AddNodes(tuple(manifests), summary),),
        side_effects=(cost, *effects),
        complete=True,
        nodes=tuple(merged.values()),
    )
