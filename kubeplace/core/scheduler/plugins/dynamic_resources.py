from collections.abc import Hashable, Iterator

import numpy as np

from kubeplace.core.devices import (
    AllocationError,
    ClaimSpec,
    Device,
    Pick,
    PodClaim,
    Shortage,
    allocation_from,
    claims_of,
    extended_claim,
    model_of,
    new_claim,
    reserved_for,
    served_by_classes,
    wants_devices,
)
from kubeplace.core.model import (
    RESOURCE_CLAIM,
    Obj,
    Pod,
    abridged,
    claim_key,
    dig,
    extended_claim_key,
    is_stored,
    node_terms,
    tags,
    users_of,
)
from kubeplace.core.scheduler.cache.devices import (
    Allocations,
    allocations_for,
    device_classes,
    device_quotas,
    device_state,
    nodes_with_plugin,
    rank,
)
from kubeplace.core.scheduler.cache.opt_in import NODES_ONLY, PER_CLASS, Caching
from kubeplace.core.scheduler.dry_run import DryRuns
from kubeplace.core.scheduler.events import ClusterEvent, QueueingHint
from kubeplace.core.scheduler.node_table import Feasible, Ints, Mask
from kubeplace.core.scheduler.plugin import Failure, FrameworkPlugin, Reason, Refusal, scaled_to_top

_MAX_USERS = 256
_ADMIN_ACCESS = "resource.kubernetes.io/admin-access"
_INVALID_POOL = Failure(Reason.DEVICE, "invalid resource pools were encountered", unresolvable=True)
_NO_DEVICES = Failure(Reason.DEVICE, "cannot allocate all claims", unresolvable=True)
_ELSEWHERE = Failure(Reason.DEVICE, "resourceclaim not available on the node", unresolvable=True)


class DynamicResources(FrameworkPlugin):
    """Keep a pod where its allocated claims reach, and where its other claims can get devices.

    A victim's devices count as taken until it is gone, so dry runs change nothing here.
    """

    name = "DynamicResources"
    caching = NODES_ONLY

    @classmethod
    def queueing_hint(cls, pod: Pod, args: Obj) -> QueueingHint:
        if not pod.spec.manifest.get("resourceClaims"):
            return QueueingHint()  # NodeResourcesFit's hint covers extended resources
        events = ClusterEvent.NODE_LABELS_CHANGED, ClusterEvent.OBJECT_CHANGED
        return QueueingHint(events, pods=(tags.WITH_DEVICE_CLAIMS,))

    def prepare(self, args: Obj) -> None:
        store = self.state.store
        if not wants_devices(self.spec, device_classes(self.state)):
            return
        self._devices, claims = device_state(self.state), claims_of(store, self.pod)
        self._allocated = [claim for claim in claims if claim.allocation is not None]
        self._new = [claim for claim in claims if claim.allocation is None]
        specs = tuple(ClaimSpec.of(store, claim.spec or {}) for claim in self._new)
        self.caching = Caching()
        self.refusal = next(self._refusals(claims, specs), None)
        if self.refusal:
            return
        self._resources = [resource for resource in self.spec.demand if resource in device_classes(self.state)]
        groups = [(nodes, allocations_for(self.state, specs + more)) for nodes, more in self._extended_claims()]
        (_, self._allocations), *self._other_groups = groups
        self.failures = [_INVALID_POOL, _NO_DEVICES, _ELSEWHERE]
        self.may_raise = any(allocations.may_raise for _, allocations in groups)
        self._elsewhere, self._invalid = self.table.nowhere, self._devices.with_invalid_pool
        for claim in self._allocated:
            self._elsewhere = self._elsewhere | ~self._reach(claim)
        self._allocated_rank = sum(map(self._rank_of, self._allocated))
        has_ranks = self._allocated_rank or any("/" in each.name for spec in specs for each in spec.alternatives)
        self.scores = bool(has_ranks) and store.version.scores_device_alternatives
        is_own = all(claim.template for claim in claims) and not self._allocated
        if is_own and not self.may_raise and not device_quotas(self.state, self.pod.cls.namespace):
            self.caching = PER_CLASS

    def filter(self, dry_runs: DryRuns) -> list[Mask]:
        failing = self._allocations.refreshed().failing
        for nodes, allocations in self._other_groups:
            failing = np.where(nodes, allocations.refreshed().failing, failing)
        if self._invalid is self.table.nowhere:
            return [self._invalid, failing, self._elsewhere]
        return [failing & self._invalid, failing & ~self._invalid, self._elsewhere]

    def error_on(self, nodes: Mask) -> Refusal | None:
        for row in nodes.nonzero()[0].tolist():
            allocations = self._allocations_on(row)
            if isinstance(allocations.outcomes[row], AllocationError):
                error = allocations.search(row)  # the outcome may be that of another node with the same layout
                assert isinstance(error, AllocationError)
                cause = error.message([claim.key for claim in self._claims_on(row)])
                detail = f"an error on {self.table.nodes[row].name} stops the pod on every node: {cause}"
                return Refusal(self.name, Reason.DEVICE, f'running "{self.name}" filter plugin: {cause}', detail, True)
        return None

    def gave_up(self) -> bool:
        """Whether some node failed only because it has too many combinations of devices to try."""
        return any(
            each.refreshed().gave_up for each in (self._allocations, *(other for _, other in self._other_groups))
        )

    def describe(self, failure: int, row: int) -> list[str]:
        if self.failures[failure] is not _ELSEWHERE:
            return list(self.shortage_on(row).sentences())
        found = []
        for claim in self._allocated:
            if not (reach := self._reach(claim))[row]:
                nodes = abridged([self.table.nodes[each].name for each in reach.nonzero()[0]], 3)
                found.append(f"the claim {claim.key} has its devices on {nodes or 'a node that is gone'}")
        return found

    @property
    def out_of_reach(self) -> Mask:
        """The nodes that do not reach the devices of the claims that are allocated."""
        return self._elsewhere

    def shortage_on(self, row: int) -> Shortage:
        names = [claim.name for claim in self._new] + [""]  # the last is for extended resources
        return Shortage(self._allocations_on(row).claims, names, self._devices.nodes[row], self._devices.usage)

    def shortages(self) -> list[tuple[Shortage, list[int]]]:
        """The nodes whose devices do not meet the claims, grouped so that one `Shortage` stands for each group."""
        groups: dict[Hashable, list[int]] = {}
        for row in np.logical_or(*self.filter(())[:2]).nonzero()[0].tolist():
            allocations = self._allocations_on(row)
            groups.setdefault((allocations, allocations.layouts[row], self._devices.use[row]), []).append(row)
        return [(self.shortage_on(rows[0]), rows) for rows in groups.values()]

    def devices_on(self, nodes: Mask) -> list[Device]:
        """The devices of these nodes, without those that are like another node's in model and to the selectors."""
        kinds: dict[Hashable, Device] = {}
        for row in nodes.nonzero()[0].tolist():
            for device in (device for pool in self._devices.nodes[row].pools for device in pool.devices):
                kinds.setdefault((self._allocations.layouts[row], device.id[::2], model_of(device)), device)
        return list(kinds.values())

    def score(self, feasible: Feasible) -> Ints | int:
        return scaled_to_top(self._allocations.refreshed().ranks + self._allocated_rank, feasible)

    def picks_on(self, row: int) -> list[tuple[PodClaim, Pick, Device]]:
        """The devices that the pod's unallocated claims would get on a node."""
        claims = self._claims_on(row)
        return [(claims[pick.claim], pick, device) for pick, device in self._picks_on(row)]

    def reserve(self, pod: Pod, row: int) -> None:
        store, node, picks = self.state.store, self.table.nodes[row], self._picks_on(row)
        for claim in self._allocated:
            store.put(reserved_for(claim.manifest or {}, pod, claim.allocation or {}))
        usage, claims = self._devices.usage, [(claim_key(pod, claim.entry), claim.spec) for claim in self._new]
        if self._resources and (served := served_by_classes(store, pod.spec, node, usage.classes)):
            claims.append((extended_claim_key(pod), extended_claim(store, pod, served).spec))
        for number, (key, spec) in enumerate(claims):
            mine = picks if len(claims) == 1 else [each for each in picks if each[0].claim == number]
            allocation, made = allocation_from(mine, node), store.all(RESOURCE_CLAIM).get(key)
            store.put(reserved_for(made, pod, allocation) if made else new_claim(key, spec, pod, allocation))
            usage.hold(key, allocation["devices"]["results"])
        self._devices.reserved_for = pod.key

    def idle_claim(self, nodes: Mask) -> Obj | None:
        """An allocated claim that has no user and keeps the pod off one of the nodes. PostFilter frees it."""
        for claim in self._allocated:
            is_idle = all(user["name"] == self.pod.name for user in users_of(claim.manifest))
            if is_idle and (nodes & ~self._reach(claim)).any():
                return claim.manifest
        return None

    def _refusals(self, claims: list[PodClaim], specs: tuple[ClaimSpec, ...]) -> Iterator[Refusal]:
        """Why no node is tried. Until all its claims exist, a pod is not even queued, and has no event."""
        namespace = self.pod.cls.namespace
        unmade = f'pod "{self.pod.key}": ResourceClaim not created yet'
        for claim in claims:
            if claim.spec is None and claim.template:
                yield self._held(unmade, f"the ResourceClaimTemplate {namespace}/{claim.template} does not exist")
            elif claim.spec is None:
                yield self._held(f'could not find ResourceClaim "{claim.key}"', f"the claim {claim.key} does not exist")
            elif "deletionTimestamp" in dig(claim.manifest, "metadata"):
                message = f'resourceclaim "{claim.key.partition("/")[2]}" is being deleted'
                yield self._held(message, f"the claim {claim.key} is being deleted")
        quotas = device_quotas(self.state, namespace)
        if quotas and (why := self._devices.refused_by_quota(namespace, quotas).get(self.pod.key)):
            yield self._held(unmade, why)
        for claim in self._allocated:
            if len(users_of(claim.manifest)) >= _MAX_USERS:
                yield Refusal(self.name, Reason.DEVICE, "resourceclaim in use", f"{claim.key} has {_MAX_USERS} users")
        allows_admin = self.state.store.namespace_labels(namespace).get(_ADMIN_ACCESS) == "true"
        for claim, spec in zip(self._new, specs, strict=True):
            for request in spec.alternatives:
                if request.is_admin and not (allows_admin or (claim.manifest and is_stored(claim.manifest))):
                    yield self._held(unmade, f"adminAccess needs the label {_ADMIN_ACCESS}=true on the namespace")
                if request.class_selectors is None:
                    message = f"request {request.name}: device class {request.device_class} does not exist"
                    yield Refusal(self.name, Reason.DEVICE, message, message)

    def _held(self, message: str, detail: str) -> Refusal:
        return Refusal(self.name, Reason.DEVICE, message, detail, is_error=True)

    def _extended_claims(self) -> Iterator[tuple[Mask, tuple[ClaimSpec, ...]]]:
        """Group the nodes by the extended resources that they leave to a class, and give each group its claim."""
        classes, store = device_classes(self.state), self.state.store
        resources = self._resources
        groups = sum(
            (~nodes_with_plugin(self.state, each) << i for i, each in enumerate(resources)), self.table.nowhere
        )
        for group in np.unique(groups).tolist() or [0]:
            served = {each: classes[each] for i, each in enumerate(resources) if group >> i & 1}
            spec = ClaimSpec.of(store, extended_claim(store, self.pod, served).spec or {})
            yield groups == group, (spec,) if served else ()

    def _allocations_on(self, row: int) -> Allocations:
        for nodes, allocations in self._other_groups:
            if nodes[row]:
                return allocations.refreshed()
        return self._allocations.refreshed()

    def _claims_on(self, row: int) -> list[PodClaim]:
        return [*self._new, extended_claim(self.state.store, self.pod, {})]

    def _picks_on(self, row: int) -> list[tuple[Pick, Device]]:
        picks, devices = self._allocations_on(row).outcomes[row], self._devices.nodes[row].devices
        return [(pick, devices[pick.device]) for pick in picks] if isinstance(picks, list) else []

    def _reach(self, claim: PodClaim) -> Mask:
        return self.table.matching(node_terms((claim.allocation or {}).get("nodeSelector")))

    def _rank_of(self, claim: PodClaim) -> int:
        chosen = {result["request"] for result in dig(claim.allocation, "devices", "results")}
        return rank(ClaimSpec.of(self.state.store, claim.spec or {}), chosen)
