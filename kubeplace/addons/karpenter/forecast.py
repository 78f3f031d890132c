"""Predict what Karpenter will do for the Pending pods, without a simulation.

A cluster does not list the instance types that can be launched. Unless the user gives them, the types of its nodes are
used. The answer is then yes if one of those types fits, and no if the reason for failing applies to every possible
type. Otherwise it is unknown.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.flags import KarpenterFlags
from kubeplace.addons.karpenter.node_claim import NodeClaim
from kubeplace.addons.karpenter.node_pool import NODE_POOL
from kubeplace.addons.karpenter.objections import objections, why_ignored
from kubeplace.addons.karpenter.overlays import OverlayEffect, OverlayEffects
from kubeplace.addons.karpenter.plan import Plan
from kubeplace.addons.karpenter.pools import Catalog, NodePools
from kubeplace.addons.karpenter.providers import CAPACITY_TYPE
from kubeplace.addons.karpenter.rejections import PoolCause, PoolRejection, summary
from kubeplace.addons.karpenter.sandbox import PodAttempt, Sandbox
from kubeplace.core.model import Node, NoteKind, Pod, Store, listed
from kubeplace.core.scheduler import Reason, Scheduler, gang_of

_NO_POOLS = "Karpenter runs here and may add a node for this pod, but no NodePool is loaded."


class Forecast(NamedTuple):
    will_launch: bool | None  # whether the pod gets a node; None if unknown
    text: str  # whole sentences
    node: str = ""  # which node, if any: "NodePool default, such as m5.large on-demand"
    objections: tuple[PoolRejection, ...] = ()  # each pool's reason, if no node is known to come
    launched: Node | None = None  # the new node, unless it was already on order


# Cached because the explorer and the report ask about many pods of the same cluster, one at a time.
_forecast_cache: WeakKeyDictionary[Scheduler, tuple[int, dict[str, Forecast]]] = WeakKeyDictionary()


def forecast(scheduler: Scheduler, pods: Iterable[Pod], earlier: Store | None = None) -> dict[str, Forecast]:
    """Forecast for some Pending pods of the scheduler's store, by key. All of its Pending pods form the batch.

    A pod that Karpenter would never see has no entry: a DaemonSet's, one that is held back, or one that is waiting
    for preemption. A cluster without Karpenter gives none at all. The instance types are learnt from the `earlier`
    store if one is given, since the nodes that show them may be gone by now.
    """
    store = scheduler.store
    if not _may_have_karpenter(store):
        return {}
    wanted = [pod for pod in pods if _is_provisionable(scheduler, pod)]
    if not store.all(NODE_POOL):
        return {pod.key: Forecast(None, _NO_POOLS) for pod in wanted if "resourceClaims" not in pod.spec.manifest}
    return _Batches(scheduler, Catalog(earlier or store)).forecasts(wanted) if wanted else {}


def forecast_for(scheduler: Scheduler, pod: Pod, earlier: Store | None = None) -> Forecast | None:
    """Like `forecast`, for one pod, which need not be in the store."""
    pods = scheduler.store.pods
    if pods.get(pod.key) is not pod:
        return forecast(scheduler, [pod], earlier).get(pod.key)
    if _forecast_cache.get(scheduler, (None,))[0] != scheduler.state.edits:
        _forecast_cache[scheduler] = scheduler.state.edits, forecast(scheduler, pods.values(), earlier)
    return _forecast_cache[scheduler][1].get(pod.key)


def forecast_for_all(scheduler: Scheduler, pods: Sequence[Pod]) -> Forecast | None:
    """Combine the forecasts for a workload's Pending pods. A limit may give a node to only some of them."""
    found = [each for pod in pods if (each := forecast_for(scheduler, pod))]
    helped, others = [each for each in found if each.will_launch], [each for each in found if not each.will_launch]
    if not helped or not others:
        return next(iter(found), None)
    text = f"For {len(helped):,} of the pods: {helped[0].text} For the other {len(others):,}: {others[0].text}"
    return others[0]._replace(text=text, node=helped[0].node)


def _may_have_karpenter(store: Store) -> bool:
    are_unloaded = any(note.kind is NoteKind.NOT_LOADED and note.missing == NODE_POOL for note in store.notes)
    return bool(store.all(NODE_POOL)) or are_unloaded or any(map(managed.pool_name, store.nodes.values()))


def _is_provisionable(scheduler: Scheduler, pod: Pod) -> bool:
    return pod.waiting and not (pod.nominated or pod.belongs_to_node or scheduler.held_back(pod))


class _Batches:
    """Runs Karpenter's provisioning batches on a copy of the store, until one launches nothing."""

    def __init__(self, scheduler: Scheduler, catalog: Catalog) -> None:
        self._scheduler, self._store = scheduler, scheduler.store.copy()
        self._pools = NodePools(self._store, catalog, KarpenterFlags())
        self._node_of_pod: dict[str, str] = {}  # each pod's node
        self._launched: dict[str, NodeClaim] = {}
        self._overlays, self._overlaid = OverlayEffects(self._store), dict[str, OverlayEffect]()

    def forecasts(self, wanted: list[Pod]) -> dict[str, Forecast]:
        for pod in wanted:
            if self._store.pods.get(pod.key) is not pod:
                self._store.put_pod(pod)
        sandbox = Sandbox(self._store, self._pools, self._scheduler, {})
        waiting = [pod for pod in self._store.pods.values() if _is_provisionable(self._scheduler, pod)]
        ignored = {pod.key: why for pod in waiting if (why := why_ignored(sandbox, pod))}
        found = {key: Forecast(False, f"Karpenter launches no node. {why}.") for key, why in ignored.items()}
        found |= self._run(sandbox, [pod for pod in waiting if pod.key not in ignored], {pod.key for pod in wanted})
        found |= self._of_placed(sandbox, [pod for pod in wanted if pod.key in self._node_of_pod])
        return {pod.key: found.get(self._deciding_pod(pod).key, found[pod.key]) for pod in wanted}

    def _deciding_pod(self, pod: Pod) -> Pod:
        """A member that fits an existing node starts with the one that completes its gang."""
        if not pod.spec.group or not self._fits_existing(pod) or not (gang := gang_of(self._scheduler, pod)):
            return pod
        return sorted(gang.waiting, key=self._fits_existing, reverse=True)[gang.min_count - gang.bound - 1]

    def _fits_existing(self, pod: Pod) -> bool:
        return self._node_of_pod.get(pod.key) in self._scheduler.store.nodes

    def _run(self, sandbox: Sandbox, pods: list[Pod], wanted: set[str]) -> dict[str, Forecast]:
        """Run the batches, and return the forecasts for the wanted pods that get no node."""
        while True:
            with Plan(sandbox) as plan:
                plan.place(pods)
                self._node_of_pod.update((pod.key, node) for node, placed in plan.on_nodes.items() for pod in placed)
                if not plan.claims:
                    return self._of_stuck(plan, [pod for pod in plan.stuck if pod.key in wanted])
            for claim in plan.claims:
                self._launch(claim)
            sandbox.follow(self._node_of_pod, set(self._launched))
            pods = plan.stuck

    def _launch(self, claim: NodeClaim) -> None:
        name = f"{claim.name}.{len(self._launched)}"
        node = claim.template.node(row := next(claim.cheapest()), claim.requirements, name)
        self._overlaid[name] = self._overlays.of_launch(self._pools, claim, row)
        self._store.put(managed.claim_for(node, claim.pool, "2000-01-01T00:00:00Z"))
        self._launched[name] = claim
        self._node_of_pod.update((pod.key, name) for pod in claim.pods)

    def _of_stuck(self, plan: Plan, pods: list[Pod]) -> dict[str, Forecast]:
        samples: dict[PodAttempt, Pod] = {plan.last_attempt(pod): pod for pod in pods}
        alike = {attempt: self._refusal(objections(plan, pod)) for attempt, pod in samples.items()}
        return {pod.key: alike[plan.last_attempt(pod)] for pod in pods}

    def _refusal(self, found: list[PoolRejection]) -> Forecast:
        # Nodes of other types might have used less of a limit than those launched here.
        grown = {claim.pool.name for claim in self._launched.values()}
        undecided = [
            each.pool for each in found if not each.is_final or (each.cause is PoolCause.LIMIT and each.pool in grown)
        ]
        if doubtful := [each for each in found if not each.is_certain]:
            return Forecast(None, f"Karpenter may launch a node. {summary(doubtful)}.", objections=tuple(found))
        if not undecided or self._pools.catalog.is_complete:
            return Forecast(False, f"Karpenter launches no node. {summary(found)}.", objections=tuple(found))
        known = "only those of the cluster's nodes are known" if self._pools.catalog.types else "none is known"
        text = f"Whether Karpenter launches a node in {listed(undecided)} depends on the instance types, and {known}."
        return Forecast(None, f"{text} {summary(found)}.", objections=tuple(found))

    def _of_placed(self, sandbox: Sandbox, pods: list[Pod]) -> dict[str, Forecast]:
        if not pods:
            return {}
        sandbox.follow(self._node_of_pod, set(self._launched))
        checker = self._scheduler.on(sandbox.cluster.store)
        refusals: dict[Hashable, str] = {}
        found: dict[tuple[str, str], Forecast] = {}
        forecasts = {}
        for pod in pods:
            node = self._node_of_pod[pod.key]
            if (alike := self._scheduler.equivalence_key(pod)) not in refusals:
                refusals[alike] = _why_refused(checker, pod, node)
            if (case := (node, refusals[alike])) not in found:
                found[case] = self._forecast_on_node(checker.store, *case)
            forecasts[pod.key] = found[case]
        return forecasts

    def _forecast_on_node(self, planned: Store, name: str, refusal: str) -> Forecast:
        node, claim = planned.nodes[name], self._launched.get(name)
        if managed.is_initialized(node):
            return Forecast(None, f"Karpenter expects the pod to fit {name}, and so launches no node for it yet.")
        offering = f"{node.instance_type} {node.labels.get(CAPACITY_TYPE, '')}".rstrip()
        which = f"NodePool {managed.pool_name(node)}" + (f", such as {offering}" if claim else f": {name} ({offering})")
        action = f"will launch a node in {which}" if claim else f"has a node on its way in {which}"
        if refusal:
            return Forecast(None, f"Karpenter {action}, but the scheduler would not put the pod on it: {refusal}.")
        if claim and (keys := claim.assumed_labels()):
            condition = f"if an instance type meets the requirements on {listed(keys)}, a label that no node here has"
            return Forecast(None, f"Karpenter will launch a node in NodePool {claim.pool.name} {condition}.")
        if claim and (doubts := [*claim.doubts(), *self._overlaid[name].doubts]):
            return Forecast(None, f"Karpenter may launch a node in {which}. Not checked: {doubts[0]}.")
        caveat = self._overlaid[name].caveat if claim else ""
        return Forecast(True, f"Karpenter {action}{caveat}.", which, launched=node if claim else None)


def _why_refused(checker: Scheduler, pod: Pod, node: str) -> str:
    """Why kube-scheduler would reject a planned node, if so. Karpenter does not read the scheduler's configuration."""
    bound, row = checker.store.pods[pod.key], checker.state.table.rows[node]
    checker.state.put(pod)
    framework = checker.framework_for(pod)
    failures = [each.failure for each in framework.rejections(pod).each if each.nodes[row]]
    checker.state.put(bound)
    if framework.refusal:
        return framework.refusal.detail
    return next((failure.message for failure in failures if failure.reason is not Reason.PLUGIN), "")
