"""The fix that costs money: another node, in the right pool and zone."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from kubeplace.analysis.explain import Diagnosis
from kubeplace.analysis.fixes.steps import Situation, Step, counted, failing, is_control_plane, rebuilt
from kubeplace.analysis.spare import copies, unlisted_daemons, with_spares
from kubeplace.cluster.room_edits import AddNodes
from kubeplace.io.tables import price_of
from kubeplace.model import storage
from kubeplace.model.nodes import Node
from kubeplace.model.objects import dig
from kubeplace.model.quantities import CPU, MEMORY, gpus
from kubeplace.model.selectors import NodeTerm
from kubeplace.scheduler.plugin import Reason

_MOST_MODELS, _MOST_OFFERED = 60, 3


def add_node(now: Situation) -> Iterator[Step]:
    for model, zone in helpful_nodes(now)[:_MOST_OFFERED]:
        yield _adding(now, model, zone, 1)


def helpful_nodes(now: Situation) -> list[tuple[Node, str | None]]:
    """The nodes of which an empty copy in some zone would take the pod, the most fitting first."""
    if now.pod.belongs_to_node or now.diagnosis.plan.refusal:
        return []
    models = _models(now)
    own = {(model.pool, model.zone) for model in models}
    zones = sorted({node.zone for node in now.table.nodes if node.zone} | _zones_named(now))
    kinds = {_kind(model): model for model in reversed(models) if model.zone}
    new = [(model, zone) for model in kinds.values() for zone in zones if (model.pool, zone) not in own]
    options = [(model, model.zone) for model in models] + new[: 4 * _MOST_MODELS]
    if not options:
        return []
    spares = [(model, copies(now.store, model, zone, stem=f"spare-{i}")) for i, (model, zone) in enumerate(options)]
    verdict = Diagnosis(rebuilt(now.scheduler, with_spares(now.store, spares)), now.pod)
    # Together the spares may open domains that one alone would not, so spread only ranks them.
    skewed = failing(verdict, Reason.SPREAD)
    others = failing(verdict, *(reason for reason in Reason if reason is not Reason.SPREAD))
    rows = [verdict.table.rows[manifests[0]["metadata"]["name"]] for _, manifests in spares]
    passing = [(bool(skewed[row]), *option) for row, option in zip(rows, options, strict=True) if not others[row]]
    passing.sort(key=lambda found: (found[0], found[1].zone != found[2], _cost(found[1])))
    return [(model, zone) for _, model, zone in passing]


def _models(now: Situation) -> list[Node]:
    """One node for each pool, shape and zone that is big enough. A Ready one, where there is one."""
    rows = np.flatnonzero(now.focus & ~now.any_of(lambda r: r.failure.reason is Reason.RESOURCES and r.failure.final))
    unwanted = now.diagnosis.unwanted
    models: dict[object, Node] = {}
    for node in (now.table.nodes[row] for row in rows[np.argsort(unwanted[rows], kind="stable")]):
        if (kind := (_kind(node), node.zone)) not in models or not models[kind].ready:
            models[kind] = node
    return [model for model in models.values() if not is_control_plane(model)][:_MOST_MODELS]


def _kind(node: Node) -> object:
    # Nodes of one type differ by a few pages of memory.
    size = node.allocatable
    return node.pool, node.taints, size.get(CPU), size.get(MEMORY, 0) >> 30, gpus(size)


def _zones_named(now: Situation) -> set[str]:
    """The zones that the pod or its volumes ask for, which may have no node at all."""
    rules = now.pod.spec.node_rules
    terms = [NodeTerm(rules.selector.requirements), *(rules.required or ())]
    zones = set()
    for claim in storage.claims_of(now.store, now.pod.cls.claims):
        volume = storage.volume_of(now.store, claim) or {}
        terms += storage.reach_of(volume) or storage.allowed_topologies(storage.class_of(now.store, claim)) or ()
        zones |= {value for key, value in dig(volume, "metadata", "labels").items() if key.endswith("/zone")}
    named = (rule for term in terms for rule in term.on_labels if rule.key.endswith("/zone") and rule.operator == "In")
    return zones | {value for rule in named for value in rule.values}


def _cost(node: Node) -> tuple[float, int, int]:
    price = price_of(node.manifest)
    return math.inf if price is None else price, gpus(node.allocatable), node.allocatable.get(CPU, 0)


def _adding(now: Situation, model: Node, zone: str | None, number: int) -> Step:
    what = "a node" if number == 1 else counted(number, "node")
    summary = (
        f"add {what} {f'to pool {model.pool}' if model.pool else f'like {model.name}'}{f' in {zone}' * bool(zone)}"
    )
    price = price_of(model.manifest)
    effects = ["It costs money." if price is None else f"It costs {price * number:g} an hour."]
    if zone != model.zone:
        effects.append(f"No such node is in {zone} now. Check that your provider offers it there.")
    if daemons := unlisted_daemons(now.store, model):
        effects.append(f"Room is left for {counted(len(daemons), 'DaemonSet pod')} like those on {model.name}.")
    wasteful = bool(gpus(model.allocatable)) and not gpus(now.pod.demand)
    return Step(
        "node",
        summary,
        6.5 + math.log2(number) / 2 + (zone != model.zone) + 4 * wasteful,
        before=(AddNodes(tuple(copies(now.store, model, zone, number)), summary),),
        side_effects=tuple(effects),
        complete=True,
        times=partial(_adding, now, model, zone),
    )
