"""Fixes that let Karpenter launch a node: raise a NodePool's limit, or tolerate its taints."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from kubeplace.addons.karpenter import NODE_POOL, NODES, NodePool, PoolCause, describe_amount, forecast, managed
from kubeplace.core.cluster import Apply, Tolerate, copy_node, kubectl, node_names
from kubeplace.core.model import Node, Pod, Store, counted, gpus, listed, quantity, replaced, untolerated
from kubeplace.questions.fixes.edits import AddNodes, changed
from kubeplace.questions.fixes.steps import Situation, Step, rounded_up


@dataclass(frozen=True)
class SetLimits(Apply):
    def kubectl(self, store: Store) -> str:
        (pool,) = self.manifests
        patch = json.dumps({"spec": {"limits": pool["spec"]["limits"]}})
        return kubectl("patch", f"nodepools.karpenter.sh/{pool['metadata']['name']}", "--type=merge", "-p", patch)


@dataclass(frozen=True)
class LaunchedNodes(AddNodes):
    def kubectl(self, store: Store) -> str:
        return f"# Karpenter then launches {self.request} by itself."


def unblock_pool(situation: Situation) -> Iterator[Step]:
    if situation.steps or not (found := situation.diagnosis.karpenter):
        return
    for objection in found.objections:
        pool = NodePool.of(situation.store.all(NODE_POOL)[objection.pool], situation.store)
        if objection.cause is PoolCause.LIMIT:
            yield from _raise_limit_steps(situation, pool)
        elif objection.cause is PoolCause.TAINT:
            yield from _tolerate_steps(situation, pool)


def _raise_limit_steps(situation: Situation, pool: NodePool) -> Iterator[Step]:
    """Raise the limits enough for all the Pending pods that would go to the pool, since they compete for it."""
    store = situation.store.copy()
    store.put(replaced(pool.manifest, "spec", "limits", value=None))
    if not (nodes := _launched(situation, store, pool, [pod for pod in store.pods.values() if pod.waiting])):
        return
    used = Counter[str]()
    on_order = map(managed.node_for, managed.NodeClaims.of(store).on_order)
    for node in (*store.nodes.values(), *on_order, *nodes):
        if managed.pool_name(node) == pool.name and not managed.is_leaving(node):
            used.update({**node.capacity, NODES: 1})
    if not (raised := {name: rounded_up(name, used[name]) for name, most in pool.limits.items() if used[name] > most}):
        return
    limits = pool.manifest["spec"]["limits"] | {resource: quantity(resource, most) for resource, most in raised.items()}
    amounts = listed(describe_amount(resource, most) for resource, most in raised.items())
    yield Step(
        "limit",
        f"raise the limit of NodePool {pool.name} to {amounts}",
        5,
        before=(SetLimits((replaced(pool.manifest, "spec", "limits", value=limits),)),),
        after=(_launch_edit(nodes),),
        side_effects=(_cost(nodes),),
        complete=True,
    )


def _tolerate_steps(situation: Situation, pool: NodePool) -> Iterator[Step]:
    taints = untolerated(pool.taints, situation.pod.spec.tolerations)
    change, store = Tolerate(situation.target, tuple(map(str, taints))), situation.store.copy()
    pods = [
        Pod.of(pod.manifest | {"spec": changed(pod.spec.manifest, [change])})
        for pod in situation.siblings
        if store.pods.get(pod.key, pod).waiting
    ]
    for pod in pods:
        store.put_pod(pod)
    if taints and (nodes := _launched(situation, store, pool, pods)):
        is_wasteful = gpus(nodes[0].allocatable) > 0 and not gpus(situation.pod.demand)
        yield Step(
            "pool",
            f"tolerate {listed(taints)}, so that NodePool {pool.name} grows",
            8 if is_wasteful else 4,
            changes=(change,),
            after=(_launch_edit(nodes),),
            side_effects=(_cost(nodes),),
            complete=True,
        )


def _launched(situation: Situation, store: Store, pool: NodePool, pods: list[Pod]) -> list[Node]:
    """Return the nodes that the pool would launch for `pods`, or nothing if none of them is for the stuck pod."""
    found = forecast(situation.scheduler.on(store), pods)
    new = {key: each.launched for key, each in found.items() if each.will_launch and each.launched}
    ours = {key: node for key, node in new.items() if managed.pool_name(node) == pool.name}
    if situation.pod.key not in ours:
        return []
    distinct = {node.name: node for node in ours.values()}
    names = node_names(pool.name, {*store.nodes, *store.all(managed.NODE_CLAIM)})
    return [copy_node(node, next(names)) for node in distinct.values()]


def _launch_edit(nodes: list[Node]) -> LaunchedNodes:
    return LaunchedNodes(tuple(node.manifest for node in nodes), counted(len(nodes), "node"))


def _cost(nodes: list[Node]) -> str:
    types = listed(dict.fromkeys(str(node.instance_type) for node in nodes))
    return f"It costs money: Karpenter launches {counted(len(nodes), 'node')}, such as {types}."
