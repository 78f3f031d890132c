from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kubeplace.core.model import (
    MAX_REQUEST,
    Claim,
    NodeRules,
    Obj,
    Pod,
    Selector,
    StorageClass,
    amount,
    dig,
    readable,
    storage,
)
from kubeplace.core.scheduler.cache.free_volumes import EquivalentVolumes, free_volumes
from kubeplace.core.scheduler.cache.opt_in import NODES_ONLY, Caching
from kubeplace.core.scheduler.dry_run import DryRuns
from kubeplace.core.scheduler.events import ClusterEvent, QueueingHint
from kubeplace.core.scheduler.node_table import Feasible, Ints, Mask, clamped
from kubeplace.core.scheduler.plugin import Failure, FrameworkPlugin, Reason, Refusal
from kubeplace.core.scheduler.plugins.node_affinity import misses
from kubeplace.core.scheduler.plugins.node_resources_fit import curve_of, shape_of

_NO_VOLUME = Failure(Reason.VOLUME, "node(s) didn't find available persistent volumes to bind", unresolvable=True)
_NO_SPACE = Failure(Reason.VOLUME, "node(s) did not have enough free storage", unresolvable=True)
_MOST_FREE = ((0, 100), (100, 0))


@dataclass
class _VolumeOptions:
    """How an unbound claim could get a volume on each node."""

    claim: Claim
    existing: list[tuple[EquivalentVolumes, Mask]]  # the free volumes, each with the nodes where it would get one
    elsewhere: Mask  # the nodes other than the one for which it is being provisioned
    no_volume: Mask
    no_space: Mask
    pools: list[tuple[Obj, Mask]]  # the CSIStorageCapacities that have room for it, each with its nodes


class VolumeBinding(FrameworkPlugin):
    """Keep a pod where its bound volumes reach, and where its unbound claims can get a volume.

    With StorageCapacityScoring, it also favours the nodes where those claims leave the most storage free.
    """

    name = "VolumeBinding"
    reports_all = True
    caching = NODES_ONLY

    @classmethod
    def queueing_hint(cls, pod: Pod, args: Obj) -> QueueingHint:
        return QueueingHint((ClusterEvent.NODE_LABELS_CHANGED, ClusterEvent.OBJECT_CHANGED))

    def prepare(self, args: Obj) -> None:
        store = self.state.store
        if not self.pod.cls.claims:
            return
        claims = storage.claims_of(store, self.pod.cls.claims)
        unbound = sorted((claim for claim in claims if not claim.is_bound), key=_binding_order)
        self.refusal = self._unusable() or self._not_yet_bound(unbound)
        self._volumes = [v for claim in claims if claim.is_bound and (v := claim.volume(store))]
        self._reaches = tuple(volume.node_affinity for volume in self._volumes)
        # With an unbound claim, the next binding may take one of the free volumes.
        self.caching = Caching(filter_ignores_pods=True) if unbound else NODES_ONLY._replace(filter_terms=self._reaches)
        self._taken: dict[EquivalentVolumes, Ints] = {}  # by the pod's earlier claims, on each node
        waiting = [claim for claim in unbound if claim.waits_for_pod(store)]
        candidates = free_volumes(self.state).for_claims(waiting) if waiting else []
        self._options = list(map(self._options_of, waiting, candidates))
        out_of_reach = Failure(Reason.VOLUME, store.version.volume_affinity_message, unresolvable=True)
        self.failures = [out_of_reach, _NO_VOLUME, _NO_SPACE]
        self.scores = bool(waiting) and "StorageCapacityScoring" in store.version.gates
        self._shape = shape_of(args.get("shape", ())) or _MOST_FREE

    def filter(self, dry_runs: DryRuns) -> list[Mask]:
        out_of_reach, no_volume, no_space = (self.table.everywhere(False) for _ in self.failures)
        for terms in self._reaches:
            out_of_reach |= ~self.table.matching(terms)
        for options in self._options:
            no_volume |= options.elsewhere
        for options in self._options:  # upstream stops at the first claim that cannot be provisioned
            no_volume |= options.no_volume & ~no_space
            no_space |= options.no_space & ~no_volume
        return [out_of_reach, no_volume, no_space]

    def describe(self, failure: int, row: int) -> list[str]:
        node = self.table.nodes[row]
        if self.failures[failure] not in (_NO_VOLUME, _NO_SPACE):
            reaches = ((volume.key, volume.node_affinity) for volume in self._volumes)
            return [
                f"the volume {name} " + "; or else ".join(" and ".join(misses(term, node)) for term in terms or ())
                for name, terms in reaches
                if not NodeRules(required=terms).admit(node)
            ]
        lacking = (p.claim for p in self._options if (p.no_volume, p.no_space)[failure - 1][row])
        return [f"the claim {claim.key} {self._lack(claim, self.failures[failure])}" for claim in lacking]

    def score(self, feasible: Feasible) -> Ints:
        # For each class, the bytes requested and the capacity on each node.
        existing = defaultdict[str, Ints](lambda: np.zeros((2, len(self.table)), dtype=np.int64))
        provisioned = existing.copy()
        for options in self._options:
            name, size = options.claim.class_name, options.claim.size
            for volumes, nodes in options.existing:
                existing[name][:, nodes] += clamped([size, volumes.sample.size])[:, None]
            for pool, nodes in options.pools:
                provisioned[name][0, nodes] += min(size, MAX_REQUEST)
                provisioned[name][1, nodes] = min(amount("storage", pool.get("capacity") or "0"), MAX_REQUEST)
        from_existing, has_existing = self._mean_score(existing.values())
        return np.where(has_existing, from_existing, self._mean_score(provisioned.values())[0])

    def _mean_score(self, classes: Iterable[Ints]) -> tuple[Ints, Mask]:
        """The rounded mean over the classes that a node serves, and whether it serves any."""
        total, count = np.zeros((2, len(self.table)), dtype=np.int64)
        for requested, capacity in classes:
            used = np.where(requested < capacity, requested * 100 // capacity.clip(1), 100)
            total += curve_of(self._shape)[used] * (requested > 0)
            count += requested > 0
        return (2 * total + count) // (2 * count.clip(1)), count > 0

    def reserve(self, pod: Pod, row: int) -> None:
        for options in self._options:
            if volumes := next((volumes for volumes, nodes in options.existing if nodes[row]), None):
                volume = volumes.first_on(row)
                storage.bind(self.state.store, options.claim, volume)
                free_volumes(self.state).take(volume.key)
            else:
                storage.provision(self.state.store, options.claim, self.table.nodes[row])

    def _unusable(self) -> Refusal | None:
        store, volumes = self.state.store, self.spec.manifest["volumes"]
        claimed = (volume for volume in volumes if "ephemeral" in volume or "persistentVolumeClaim" in volume)
        for volume, key in zip(claimed, self.pod.cls.claims, strict=True):
            named, claim = f'persistentvolumeclaim "{key.partition("/")[2]}"', store.all(storage.CLAIM).get(key, {})
            if storage.is_missing(store, key):
                refusal = missing_claim(self.name, key)
                awaited = f"waiting for ephemeral volume controller to create the {named}"
                return refusal._replace(message=awaited) if "ephemeral" in volume else refusal
            if dig(claim, "status", "phase") == "Lost":
                message = f'{named} bound to non-existent persistentvolume "{Claim(claim).volume_name}"'
                return Refusal(self.name, Reason.VOLUME, message, f"the claim {key} has lost its volume")
            if "deletionTimestamp" in dig(claim, "metadata"):
                message = f"{named} is being deleted"
                return Refusal(self.name, Reason.VOLUME, message, f"the claim {key} is being deleted")
            if "ephemeral" in volume and claim and not Claim(claim).is_made_for(self.pod.metadata):
                message = f"PVC {key} was not created for pod {self.pod.key} (pod is not owner)"
                return Refusal(self.name, Reason.VOLUME, message, f"the claim {key} exists, and is not this pod's")
        return None

    def _not_yet_bound(self, unbound: list[Claim]) -> Refusal | None:
        for claim in unbound:
            if not claim.waits_for_pod(self.state.store):
                name = claim.class_name
                known = "should bind it at once" if claim.storage_class(self.state.store).manifest else "does not exist"
                why = f"its StorageClass {name} {known}" if name else "it has no StorageClass"
                detail = f"the claim {claim.key} has no volume yet, and {why}"
                return Refusal(self.name, Reason.VOLUME, "pod has unbound immediate PersistentVolumeClaims", detail)
        return None

    def _options_of(self, claim: Claim, candidates: list[EquivalentVolumes]) -> _VolumeOptions:
        store, table = self.state.store, self.table
        unserved, elsewhere, existing = table.everywhere(True), table.everywhere(False), []
        if selected := claim.selected_node:
            elsewhere, candidates = table.names.index != table.rows.get(selected, -1), []
        for volumes in candidates:
            taken = self._taken.setdefault(volumes, np.zeros_like(volumes.counts))
            nodes = (volumes.counts > taken) & unserved
            taken += nodes
            unserved &= ~nodes
            existing.append((volumes, nodes))
        storage_class = claim.storage_class(store)
        offered = table.matching(storage_class.allowed_topologies) & storage_class.provisions
        no_volume = unserved & (~offered | elsewhere)
        no_space, pools = unserved & ~no_volume & self._tracks_capacity(storage_class), []
        for pool in store.all("CSIStorageCapacity").values() if no_space.any() else ():
            largest = amount("storage", pool.get("maximumVolumeSize") or pool.get("capacity") or "0")
            if pool.get("storageClassName") == claim.class_name and largest >= claim.size:
                pools.append((pool, no_space & table.admitted_by(NodeRules(Selector.of(pool.get("nodeTopology"))))))
                no_space &= ~pools[-1][1]
        return _VolumeOptions(claim, existing, elsewhere, no_volume, no_space, pools)

    def _tracks_capacity(self, storage_class: StorageClass) -> bool:
        return bool(dig(self.state.store.all("CSIDriver"), storage_class.provisioner, "spec", "storageCapacity"))

    def _lack(self, claim: Claim, failure: Failure) -> str:
        storage_class = claim.storage_class(self.state.store)
        wants = f"wants {readable('storage', claim.size)} of {claim.class_name}"
        if failure is _NO_SPACE:
            return f"{wants}, more than the driver has for this node"
        if selected := claim.selected_node:
            return f"is being provisioned for {selected}"
        if terms := storage_class.allowed_topologies:
            return f"{wants}, which provisions only in {' or '.join(map(str, terms))}"
        return f"{wants}, which provisions nothing, and no free volume that suits it is within the node's reach"


def _binding_order(claim: Claim) -> int:
    """Claims that are being provisioned come first, and then the others from the smallest up."""
    return -1 if claim.selected_node else claim.size


def missing_claim(plugin: str, key: str) -> Refusal:
    message = f'persistentvolumeclaim "{key.partition("/")[2]}" not found'
    return Refusal(plugin, Reason.VOLUME, message, f"the claim {key} does not exist")
