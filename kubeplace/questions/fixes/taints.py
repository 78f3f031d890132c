"""Fixes for nodes that refuse the pod: tolerate a taint, or uncordon."""

from collections.abc import Iterator
from functools import cache
from itertools import islice

from kubeplace.core.cluster import Cordon, Tolerate, Untolerate
from kubeplace.core.model import BUILT_IN, CORDON, NO_EXECUTE, Taint, Toleration, counted, gpus, listed, untolerated
from kubeplace.core.scheduler import Reason
from kubeplace.questions.diagnosis import trouble_in
from kubeplace.questions.fixes.steps import Situation, Step, closest

_MAX_CHOICES = 4


def tolerate(now: Situation) -> Iterator[Step]:
    @cache
    def in_the_way(taints: tuple[Taint, ...]) -> tuple[Taint, ...]:
        return tuple(taint for taint in untolerated(taints, now.pod.spec.tolerations) if taint != CORDON)

    nodes, groups = now.table.nodes, dict[tuple[Taint, ...], list[int]]()
    has_workers = not all(node.is_control_plane for node in nodes)
    for row in now.nearest(now.failing(Reason.TAINT) & ~now.failing(Reason.NODE_AFFINITY), Reason.TAINT):
        groups.setdefault(in_the_way(nodes[row].taints), []).append(row)
    allowed = (
        (taints, rows)
        for taints, rows in groups.items()
        if taints
        and not any(map(trouble_in(now.store), taints))
        and not any(nodes[row].is_virtual for row in rows)
        and not (has_workers and any(nodes[row].is_control_plane for row in rows))
    )
    for taints, rows in islice(allowed, _MAX_CHOICES):
        yield _tolerating(now, taints, rows)


def uncordon(now: Situation) -> Iterator[Step]:
    cordoned = now.table.cordoned & ~now.failing(Reason.NODE_AFFINITY)
    nodes = (now.table.nodes[row] for row in now.nearest(cordoned, Reason.CORDONED, Reason.TAINT))
    sound = (node for node in nodes if not any(map(trouble_in(now.store), node.taints)))
    for node in islice((n for n in sound if set(untolerated(n.taints, now.pod.spec.tolerations)) <= {CORDON}), 2):
        yield Step(
            "uncordon",
            f"uncordon {node.name}",
            3,
            before=(Cordon(node.name, cordoned=False),),
            side_effects=(f"Any pod may then go to {node.name}. Find out first why it was cordoned.",),
            opens=now.table.names.index == now.table.rows[node.name],
        )


def _tolerating(now: Situation, taints: tuple[Taint, ...], rows: list[int]) -> Step:
    nodes, opens = [now.table.nodes[row] for row in rows], now.table.everywhere(False)
    opens[rows] = True
    slips = _slips(now, taints)
    changes: list[Tolerate | Untolerate] = [Tolerate(now.target, tuple(map(str, taints)))]
    summary, harm = f"tolerate {listed(taints)}", 1 + len(taints) - min(len(slips), 1)
    effects = [f"It may then use {counted(len(nodes), 'node')} set aside by {listed(taints)}."]
    if slips and now.base.find(now.target):  # a pod that exists can gain a toleration, but not lose one
        changes.insert(0, Untolerate(now.target, tuple(map(str, slips))))
        summary += f" in place of {listed(slips)}"
    elif slips:
        summary += f", which its toleration {listed(slips)} misses"
    if gpus(nodes[0].allocatable) and not gpus(now.pod.demand):
        harm += 6
        effects.append("It uses no GPU, and takes CPU and memory that GPU pods may need.")
    if any(taint.key == "CriticalAddonsOnly" for taint in taints):
        harm += 6
        effects.append("It competes with the cluster's own add-ons.")
    if nodes[0].is_control_plane:
        effects.append("It shares a node with the control plane, as the cluster has no other.")
    if evicting := [taint for taint in taints if taint.effect == NO_EXECUTE]:
        effects.append(f"{listed(evicting)} no longer evicts it.")
    return Step("tolerate", summary, harm, tuple(changes), side_effects=tuple(effects), opens=opens)


def _slips(now: Situation, taints: tuple[Taint, ...]) -> list[Toleration]:
    """The pod's tolerations that were meant for one of the taints, and cover none in the cluster."""
    own = [Toleration.of(entry) for entry in now.written.get("tolerations", ())]
    alike = [t for t in own if not t.key.startswith(BUILT_IN) and closest(t.key, (x.key for x in taints), 0.8)]
    present = {taint for node in now.table.nodes for taint in node.taints} if alike else set()
    return [toleration for toleration in alike if not any(map(toleration.tolerates, present))]
