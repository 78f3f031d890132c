"""How one state of a cluster is worse than another, now or once its pods and nodes are replaced."""

from collections import Counter
from collections.abc import Container, Iterator
from typing import NamedTuple

from kubeplace.addons import kueue
from kubeplace.addons.karpenter import NODE_POOL, NodePool, managed
from kubeplace.addons.kueue import SETTINGS
from kubeplace.core import workloads
from kubeplace.core.cluster import unchecked_in_cluster
from kubeplace.core.devices import claims_in_use
from kubeplace.core.model import (
    DEVICE_CLASS,
    DEVICE_TAINT_RULE,
    RESOURCE_SLICE,
    Note,
    Obj,
    Pod,
    Ref,
    Store,
    counted,
    dig,
    listed,
)
from kubeplace.core.scheduler import Scheduler


def newly_stuck(before: Store, after: Store, recreated: Container[str] = ()) -> list[Pod]:
    """Return each workload's stuck pods beyond the number that it had before.

    Pods are compared by count, since replicas change their names. Every stuck pod of a `recreated` workload is new.
    """
    waiting = [pod for pod in before.pods.values() if pod.waiting and pod.workload not in recreated]
    allowed_stuck, known = Counter(pod.workload for pod in waiting), {pod.key for pod in waiting}
    new = []
    for pod in sorted((pod for pod in after.pods.values() if pod.waiting), key=lambda pod: pod.key not in known):
        allowed_stuck[pod.workload] -= 1
        if allowed_stuck[pod.workload] < 0:
            new.append(pod)
    return new


class Stall(NamedTuple):
    text: str
    pod: Pod | None  # a Pending pod that holds the rollout up


def stalled_rollout(before: Store, after: Scheduler, workload: str) -> Stall | None:
    """Describe how a rollout has stalled, if pods of the old template remain once the cluster has settled."""
    pods = [pod for pod in after.store.pods_of(workload) if pod.active]
    outdated = _outdated(before, after.store, workload, pods)
    if not outdated:
        return None
    stuck = min((pod for pod in pods if pod.waiting), key=lambda pod: pod.key in outdated, default=None)
    why = after.why_pending(stuck) if stuck else "Too many of its pods are unavailable for it to go on."
    return Stall(f"the rollout would stall, with {counted(len(outdated), 'old pod')} left. {why}", stuck)


def _outdated(before: Store, after: Store, workload: str, pods: list[Pod]) -> set[str]:
    first_pods = [pod for pod in before.pods_of(workload) if pod.active]
    if label := workloads.kind_of(workload).revision_label:
        revisions = {pod.cls.labels.get(label) for pod in first_pods}
        return {pod.key for pod in pods if pod.cls.labels.get(label) in revisions}
    # Without a revision label, the outdated pods are the unchanged pods of the pod sets that have changed.
    old, new = workloads.find(before, workload), workloads.find(after, workload)
    if not old or not new:
        return set()
    templates = {pod_set.name: pod_set.template for pod_set in old.pod_sets}
    changed = {pod_set.name for pod_set in new.pod_sets if pod_set.template != templates.get(pod_set.name)}
    classes = {pod.cls for pod in first_pods if old.set_name(pod.cls.labels) in changed}
    return {pod.key for pod in pods if pod.cls in classes}


def newly_unchecked(before: Store, after: Scheduler) -> Iterator[Note]:
    """What could not be judged about the pods that are new, changed or moved, and what else is new and not modelled."""
    changed = (
        pod for pod in after.store.pods.values() if pod.occupied_node and _differs(pod, before.pods.get(pod.key))
    )
    samples = {(pod.workload, pod.spec, pod.cls.claims): pod for pod in changed}
    firsts = {pod.workload: notes[0] for pod in samples.values() if (notes := after.unchecked(pod))}
    for workload, note in firsts.items():
        yield Note(f"{workload} may not fit. {note}", note.kind, workload)
    known = set(unchecked_in_cluster(before))
    yield from (note for note in unchecked_in_cluster(after.store) if note not in known)


def _differs(pod: Pod, before: Pod | None) -> bool:
    return before is None or before.node != pod.node or before.spec is not pod.spec


class ChurnScenario(NamedTuple):
    """A routine replacement of nodes or pods, which should go no worse after the change than before."""

    condition: str  # begins a sentence
    actions: list[Obj]


def churn_scenarios(before: Store, after: Store, applied: list[str]) -> Iterator[ChurnScenario]:
    kinds = {Ref.of(reference).kind for reference in applied}
    pools = [
        name
        for name, old in before.all(NODE_POOL).items()
        if not (new := NodePool.of(after.all(NODE_POOL)[name], after)).refusal
        and _launch_settings(NodePool.of(old, before)) != _launch_settings(new)
    ]
    nodes = [node.name for node in before.nodes.values() if managed.pool_name(node) in pools]
    if actions := [{"at": 0, "do": "delete", "node": name} for name in nodes if name in after.nodes]:
        yield ChurnScenario(f"Once the nodes of NodePool {listed(pools)} are replaced", actions)
    if kinds.intersection(SETTINGS) and (actions := [_delete(f"Pod/{key}") for key in _queued_pods(before, after)]):
        yield ChurnScenario("Once one of its pods is replaced", actions)
    offers = (name for name in applied if Ref.of(name).kind in (DEVICE_CLASS, RESOURCE_SLICE, DEVICE_TAINT_RULE))
    has_changed = any(dig(before.find(name), "spec") != dig(after.find(name), "spec") for name in offers)
    if has_changed and (actions := [_delete(f"Pod/{key}") for key in _device_users(before, after)]):
        yield ChurnScenario("Once its pods are replaced", actions)


def _device_users(before: Store, after: Store) -> list[str]:
    """The pods that keep their devices whatever changes, and whose successors would have to get others."""
    pods = (pod for pod in before.pods.values() if pod.is_replaced and claims_in_use(before, pod))
    return [pod.key for pod in pods if pod.key in after.pods and pod.cls.owner_kind != "Job"]


def _launch_settings(pool: NodePool) -> list[object]:
    """What decides which nodes a NodePool can launch."""
    return [pool.limits, pool.all_rules, pool.taints, pool.why_unused(), pool.node_class.spec]


def _queued_pods(before: Store, after: Store) -> list[str]:
    """One pod of each workload whose pods go through a queue one by one. A Job keeps its quota until it ends."""
    pods = (pod for pod in before.pods.values() if pod.occupied_node and pod.key in after.pods)
    samples = {pod.workload: pod for pod in pods if kueue.admitted_by(before, pod)}
    return [pod.key for name, pod in samples.items() if (owner := workloads.find(before, name)) and owner.has_scale]


def _delete(target: str) -> Obj:
    return {"at": 0, "do": "delete", "target": target}
