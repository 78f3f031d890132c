"""Fixes for nodes that refuse the pod: tolerate a taint, or uncordon."""

from collections.abc import Iterator
from functools import cache
from itertools import islice

from kubeplace.core.cluster import Cordon, Tolerate, Untolerate
from kubeplace.core.model import BUILT_IN, CORDON, NO_EXECUTE, Taint, Toleration, counted, gpus, listed, untolerated
from kubeplace.core.scheduler import Reason
from kubeplace.questions.diagnosis import unhealthy_taint_test
from kubeplace.questions.fixes.steps import Situation, Step, closest

_MAX_CHOICES = 4


def tolerate(situation: Situation) -> Iterator[Step]:
    @cache
    def blocking(taints: tuple[Taint, ...]) -> tuple[Taint, ...]:
        return tuple(taint for taint in untolerated(taints, situation.pod.spec.tolerations) if taint != CORDON)

    nodes, groups = situation.table.nodes, dict[tuple[Taint, ...], list[int]]()
    has_workers = not all(node.is_control_plane for node in nodes)
    tainted = situation.failing(Reason.TAINT) & ~situation.failing(Reason.NODE_AFFINITY)
    for row in situation.nearest(tainted, Reason.TAINT):
        groups.setdefault(blocking(nodes[row].taints), []).append(row)
    allowed = (
        (taints, rows)
        for taints, rows in groups.items()
        if taints
        and not any(map(unhealthy_taint_test(situation.store), taints))
        and not any(nodes[row].is_virtual for row in rows)
        and not (has_workers and any(nodes[row].is_control_plane for row in rows))
    )
    for taints, rows in islice(allowed, _MAX_CHOICES):
        yield _tolerate_step(situation, taints, rows)


def uncordon(situation: Situation) -> Iterator[Step]:
    cordoned = situation.table.cordoned & ~situation.failing(Reason.NODE_AFFINITY)
    nodes = (situation.table.nodes[row] for row in situation.nearest(cordoned, Reason.CORDONED, Reason.TAINT))
    healthy = (node for node in nodes if not any(map(unhealthy_taint_test(situation.store), node.taints)))
    only_cordoned = (n for n in healthy if set(untolerated(n.taints, situation.pod.spec.tolerations)) <= {CORDON})
    for node in islice(only_cordoned, 2):
        yield Step(
            "uncordon",
            f"uncordon {node.name}",
            3,
            before=(Cordon(node.name, cordoned=False),),
            side_effects=(f"Any pod may then go to {node.name}. Find out first why it was cordoned.",),
            helped_nodes=situation.table.names.index == situation.table.rows[node.name],
        )


def _tolerate_step(situation: Situation, taints: tuple[Taint, ...], rows: list[int]) -> Step:
    nodes, helped_nodes = [situation.table.nodes[row] for row in rows], situation.table.everywhere(False)
    helped_nodes[rows] = True
    typos = _mistyped_tolerations(situation, taints)
    changes: list[Tolerate | Untolerate] = [Tolerate(situation.target, tuple(map(str, taints)))]
    summary, harm = f"tolerate {listed(taints)}", 1 + len(taints) - min(len(typos), 1)
    effects = [f"It may then use {counted(len(nodes), 'node')} set aside by {listed(taints)}."]
    if typos and situation.base.find(situation.target):  # a pod that exists can gain a toleration, but not lose one
        changes.insert(0, Untolerate(situation.target, tuple(map(str, typos))))
        summary += f" in place of {listed(typos)}"
    elif typos:
        summary += f", which its toleration {listed(typos)} misses"
    if gpus(nodes[0].allocatable) and not gpus(situation.pod.demand):
        harm += 6
        effects.append("It uses no GPU, and takes CPU and memory that GPU pods may need.")
    if any(taint.key == "CriticalAddonsOnly" for taint in taints):
        harm += 6
        effects.append("It competes with the cluster's own add-ons.")
    if nodes[0].is_control_plane:
        effects.append("It shares a node with the control plane, as the cluster has no other.")
    if evicting := [taint for taint in taints if taint.effect == NO_EXECUTE]:
        effects.append(f"{listed(evicting)} no longer evicts it.")
    return Step("tolerate", summary, harm, tuple(changes), side_effects=tuple(effects), helped_nodes=helped_nodes)


def _mistyped_tolerations(situation: Situation, taints: tuple[Taint, ...]) -> list[Toleration]:
    """Return the pod's tolerations that resemble one of the taints, and match no taint in the cluster."""
    own = [Toleration.of(entry) for entry in situation.written.get("tolerations", ())]
    similar = [t for t in own if not t.key.startswith(BUILT_IN) and closest(t.key, (x.key for x in taints), 0.8)]
    present = {taint for node in situation.table.nodes for taint in node.taints} if similar else set()
    return [toleration for toleration in similar if not any(map(toleration.tolerates, present))]
