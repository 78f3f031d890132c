"""The fix that costs money: another node, in the right pool and zone."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

from kubeplace.addons.karpenter import NODE_POOL, pool_name
from kubeplace.core.cluster import NewNodes
from kubeplace.core.io import price_of
from kubeplace.core.model import (
    CPU,
    MEMORY,
    ZONE,
    Node,
    NodeTerm,
    Obj,
    counted,
    gpus,
    kept_with_argument,
    listed,
    storage,
)
from kubeplace.core.scheduler import NodeTable, Reason, Scheduler
from kubeplace.questions.diagnosis import Diagnosis
from kubeplace.questions.fixes.edits import AddNodes
from kubeplace.questions.fixes.steps import Situation, Step, failing

Option = tuple[Node, str | None]  # a node to copy, and the zone for the copy

_MAX_MODELS, _MAX_OFFERED = 60, 3


def add_node(now: Situation) -> Iterator[Step]:
    for model, zone in islice(to_buy(now), _MAX_OFFERED):
        yield adding(now, [(model, zone, 1)])


def to_buy(now: Situation) -> Iterator[Option]:
    pools = now.store.all(NODE_POOL)  # nobody but Karpenter adds a node to one of these
    return (option for option in helpful_nodes(now) if pool_name(option[0]) not in pools)


def helpful_nodes(now: Situation) -> Iterator[Option]:
    """The nodes of which an empty copy in some zone would take the pod, the most fitting first."""
    if now.pod.belongs_to_node or now.diagnosis.framework.refusal or not (models := _models(now)):
        return
    own = {(_kind(model), model.zone) for model in models}
    zones = sorted({model.zone for model in models if model.zone} | _zones_of(now))
    kinds = {_kind(model): model for model in reversed(models) if model.zone}
    new = [(model, zone) for model in kinds.values() for zone in zones if (_kind(model), zone) not in own]
    options = [(model, model.zone) for model in models] + new[: 4 * _MAX_MODELS]
    options.sort(key=lambda option: (option[0].zone != option[1], _cost(option[0])))
    verdict, rows = _judged(now, tuple(options))
    skewed = failing(verdict, Reason.SPREAD)
    others = failing(verdict, *(reason for reason in Reason if reason is not Reason.SPREAD))
    yield from (option for option, row in zip(options, rows, strict=True) if not others[row] and not skewed[row])
    # Together the spares may open empty domains that one alone would not.
    if not (others | skewed)[rows].all():
        return
    only_skewed = [option for option, row in zip(options, rows, strict=True) if not others[row] and skewed[row]]
    for option in only_skewed[:_MAX_OFFERED]:
        alone, (row,) = _judged(now, (option,))
        if row in alone.rows:
            yield option


def is_same(one: Option, other: Option) -> bool:
    return (_kind(one[0]), one[1]) == (_kind(other[0]), other[1])


def where(model: Node, zone: str | None) -> str:
    return (f"in pool {model.pool}" if model.pool else f"like {model.name}") + (f" in {zone}" if zone else "")


def _judged(now: Situation, options: tuple[Option, ...]) -> tuple[Diagnosis, list[int]]:
    """The verdict with a spare node for each option, and their rows. The last such cluster is kept for the next pod."""
    last = _last_with_spares(now.scheduler)
    if options not in last:
        store, new_nodes = now.store.copy(), NewNodes(now.store)
        spares = [new_nodes.copies(node, zone, stem=f"spare-{i}")[0] for i, (node, zone) in enumerate(options)]
        for spare in spares:
            spare.put_in(store)
        scheduler = now.scheduler.on(store)
        rows = [scheduler.state.table.rows[spare.node.name] for spare in spares]
        last.clear()
        last[options] = scheduler, rows
    scheduler, rows = last[options]
    return Diagnosis(scheduler, now.pod), rows


@kept_with_argument
def _last_with_spares(scheduler: Scheduler) -> dict[tuple[Option, ...], tuple[Scheduler, list[int]]]:
    return {}


def _models(now: Situation) -> list[Node]:
    """One node for each pool, shape and zone. Where that is too many, those that the pod wants and could fit."""
    groups = [(model, rows) for model, rows in _alike(now.table) if now.focus[rows].any()]
    if len(groups) > _MAX_MODELS:
        too_small = now.any_of(lambda r: r.failure.reason is Reason.RESOURCES and r.failure.unresolvable)
        unfit = too_small * 4 + now.diagnosis.unwanted * 2 + now.failing(Reason.TAINT)
        groups.sort(key=lambda group: int(unfit[group[1][0]]))
    return [model for model, _ in groups[:_MAX_MODELS]]


@kept_with_argument
def _alike(table: NodeTable) -> list[tuple[Node, list[int]]]:
    nodes, groups = table.nodes, dict[object, list[int]]()
    for row, node in enumerate(nodes):
        groups.setdefault((_kind(node), node.zone), []).append(row)
    models = (
        (next((nodes[row] for row in rows if nodes[row].ready), nodes[rows[0]]), rows) for rows in groups.values()
    )
    return [(model, rows) for model, rows in models if not model.is_control_plane and not model.is_virtual]


def _kind(node: Node) -> object:
    # Nodes of one type differ by a few pages of memory.
    size = node.allocatable
    # The labels tell apart the nodes of a cluster without pools, where a zone or a name does not.
    labels = () if node.pool else tuple(item for item in node.labels.items() if item[1] not in (node.name, node.zone))
    return node.pool, labels, node.taints, size.get(CPU), size.get(MEMORY, 0) >> 30, gpus(size)


def _zones_of(now: Situation) -> set[str]:
    """The cluster's zones, and those that the pod or its volumes ask for, which may have no node at all."""
    rules = now.pod.spec.node_rules
    terms = [NodeTerm(rules.selector.requirements), *(rules.required or ())]
    zones = set(now.table.label(ZONE).codes)
    for claim in storage.claims_of(now.store, now.pod.cls.claims):
        volume = claim.volume(now.store) or storage.Volume({})
        terms += volume.node_affinity or claim.storage_class(now.store).allowed_topologies or ()
        zones |= {value for key, value in volume.labels.items() if key.endswith("/zone")}
    named = (rule for term in terms for rule in term.on_labels if rule.key.endswith("/zone") and rule.operator == "In")
    return zones | {value for rule in named for value in rule.values}


def _cost(node: Node) -> tuple[float, int, int]:
    price = price_of(node.manifest)
    return math.inf if price is None else price, gpus(node.allocatable), node.allocatable.get(CPU, 0)


def adding(now: Situation, groups: Iterable[tuple[Node, str | None, int]]) -> Step:
    """Each group is a model, a zone and a number of nodes."""
    merged: dict[object, tuple[Node, str | None, int]] = {}
    for model, zone, number in groups:
        first, _, earlier = merged.get((_kind(model), zone), (model, zone, 0))
        merged[_kind(model), zone] = first, zone, earlier + number
    store, manifests, words, effects = now.store.copy(), list[Obj](), [], []
    for model, zone, number in merged.values():
        words.append(
            f"{'a node' if number == 1 else counted(number, 'node')} {where(model, zone)}".replace(
                " in pool ", " to pool ", 1
            )
        )
        for new in NewNodes(store).copies(model, zone, number):
            store.nodes[new.node.name] = new.node
            manifests += filter(None, (new.node.manifest, new.csi_node))
        if zone != model.zone:
            effects.append(f"No such node is in {zone} now. Check that your provider offers it there.")
    prices = [price * number for model, _, number in merged.values() if (price := price_of(model.manifest)) is not None]
    cost = f"It costs {sum(prices):g} an hour." if len(prices) == len(merged) else "It costs money."
    is_wasteful = not gpus(now.pod.demand) and any(gpus(model.allocatable) for model, *_ in merged.values())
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
