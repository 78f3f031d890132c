"""Notes for a run with Karpenter: its assumptions, and what could not be checked."""

from collections.abc import Iterator
from datetime import UTC, datetime

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.node_claim import NodeClaim
from kubeplace.addons.karpenter.overlays import OverlayEffect, overlays_on
from kubeplace.addons.karpenter.pools import NodePools
from kubeplace.core.model import Note, NoteKind, Store, listed

NO_POOLS = Note("Not checked: what Karpenter would do, as no NodePool is loaded.", NoteKind.NOT_CHECKED)


def notes_on_inputs(store: Store, pools: NodePools) -> Iterator[Note]:
    if not pools.by_name:
        yield NO_POOLS
    elif missing := sorted({managed.pool_name(node) for node in store.nodes.values()} - {"", *pools.by_name}):
        names = listed(missing)
        yield _not_checked(f"what Karpenter would do with the nodes of {names}, as no such NodePool is loaded.")
    if any(offering.price is None for offering in pools.offerings.rows):
        yield Note("Some instance types have no price. For those, smaller types and spot are assumed to be cheaper.")
    if gates := [gate for gate in ("NodeRepair", "StaticCapacity") if pools.flags.feature_gates.get(gate)]:
        yield _not_checked(f"what Karpenter's {listed(gates)} would change, which is not modelled.")
    templates = pools.templates.values()
    if overlays := {each.name: None for t in templates for each in overlays_on(store, pools, t, t.options)}:
        yield Note(f"NodeOverlays may make Karpenter choose other types, at another cost: {listed(overlays)}.")
    if pools.by_name and store.is_snapshot() and store.lacks("PodDisruptionBudget"):
        yield Note("No PodDisruptionBudget is loaded, so none keeps Karpenter from removing a node.")


def notes_on_pools(pools: NodePools) -> Iterator[Note]:
    for pool in pools.by_name.values():
        if pool.is_static:
            yield _not_checked(f"the replicas of the static NodePool {pool.name}, whose nodes are left as they are.")
        if pool.node_class.has_reservations:
            yield Note(f"NodePool {pool.name} may use capacity reservations first. Here it is taken to have none left.")
        if pool.policy == "Balanced":
            yield _not_checked(f"the policy Balanced of NodePool {pool.name}, taken as WhenEmptyOrUnderutilized.")
        if "maxPods" in pool.claim_spec.get("kubelet", ()):
            yield _not_checked(f"the maxPods of NodePool {pool.name}. The instance types' own number of pods is used.")


def note_on_clock(start: float) -> Note:
    date = datetime.fromtimestamp(start, UTC)
    return Note(
        f"For the budgets' schedules, the run starts on {date:%A %Y-%m-%d at %H:%M} UTC."
        " Give Karpenter a start_time to change that."
    )


def notes_on_claim(claim: NodeClaim, overlaid: OverlayEffect) -> Iterator[Note]:
    if keys := claim.assumed_labels():
        yield _not_checked(
            f"the requirements on {listed(keys)}. No instance type has such a label, so all are taken to meet them."
            " Give the types' labels to Karpenter, in the column labels or as AWS's own JSON."
        )
    yield from (_not_checked(f"{doubt}.") for doubt in (*claim.doubts(), *overlaid.doubts))
    if taints := sorted(claim.pool.settings.startup_taints):
        yield Note(
            f"Something on each new node is taken to remove the start-up taint {listed(taints)},"
            " once startup_taint_duration has passed."
        )


def _not_checked(text: str) -> Note:
    return Note(f"Not checked: {text}", NoteKind.NOT_CHECKED)
