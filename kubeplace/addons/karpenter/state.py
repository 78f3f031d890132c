"""The state that Karpenter's controllers share during a run."""

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.failures import KnownFailures
from kubeplace.addons.karpenter.node_pool import NODE_POOL, NodePool, NodeSettings
from kubeplace.addons.karpenter.notes import NO_POOLS, notes_on_pools
from kubeplace.addons.karpenter.pools import NodePools
from kubeplace.addons.karpenter.providers import PROVIDERS
from kubeplace.addons.karpenter.sandbox import Sandbox
from kubeplace.core.model import Node, Obj, Pod, dig
from kubeplace.core.simulation import Change, QueuedPods, SchedulingQueue, World

POLL = 10  # seconds between checks for Pending pods, and for nodes to remove

_KINDS_THAT_AFFECT_POOLS = (NODE_POOL, "DaemonSet", "StorageClass", *(provider.kind for provider in PROVIDERS))


class KarpenterState:
    def __init__(self, world: World, queue: SchedulingQueue, pools: NodePools) -> None:
        self.world, self.store, self.queue, self.flags = world, world.store, queue, pools.flags
        self.assigned: dict[str, str] = {}  # the node, not yet initialized, that each Pending pod was planned for
        self.nominated_until: dict[str, float] = {}  # a node nominated for a Pending pod is not disrupted until then
        self.launched_from: dict[str, NodePool] = {}  # each node's pool at its launch, or at the start of the run
        self._catalog = pools.catalog
        self._pools: NodePools | None = None if any(world.zone_outages) else pools
        claims = managed.NodeClaims.of(world.store)
        self._claim_names = {node: claim["metadata"]["name"] for node, claim in claims.of_node.items()}
        for node in [*world.store.nodes.values(), *map(managed.node_for, claims.on_order)]:
            if pool := self.pool_of(node):
                self.launched_from[node.name] = pool
        self._sandbox: Sandbox | None = None
        self._followed = 0  # how many of the run's changes the sandbox has seen
        world.object_watchers.append(self._object_changed)
        world.zone_outages.watchers.append(self._invalidate_pools)

    @property
    def pools(self) -> NodePools:
        if not self._pools:
            self._pools = NodePools(self.store, self._catalog, self.flags, list(self.world.zone_outages))
        return self._pools

    def pool_of(self, node: Node) -> NodePool | None:
        return self.pools.by_name.get(managed.pool_name(node))

    def claim_of(self, node: str) -> Obj:
        """A node's NodeClaim. Empty if it has none."""
        return self.store.all(managed.NODE_CLAIM).get(self._claim_names.get(node, node), {})

    def node_of(self, claim: Obj) -> str:
        return str(dig(claim, "status").get("nodeName", claim["metadata"]["name"]))

    def settings_of(self, node: Node) -> NodeSettings:
        """A node's settings, from its NodeClaim, or else from its pool as it was at launch."""
        pool = self.launched_from.get(node.name) or self.pool_of(node)
        spec = dig(self.claim_of(node.name), "spec")
        if pool and (not spec or spec == pool.claim_spec):
            return pool.settings
        return NodeSettings.of({"expireAfter": pool.claim_spec["expireAfter"] if pool else "Never", **spec})

    def created(self, node: Node) -> float:
        """The simulation time at which the node was launched. A node with no timestamp counts as launched at 0."""
        date = (self.claim_of(node.name) or node.manifest)["metadata"].get("creationTimestamp")
        return self.world.time_of(date) if date else 0

    def wall_clock(self, time: float) -> float:
        """Convert a simulation time to seconds since the epoch, for the budgets' schedules."""
        start = self.flags.start_time
        return time + (-self.world.time_of("1970-01-01T00:00:00Z") if start is None else start)

    def is_starting(self, name: str) -> bool:
        """Whether a node is on order, or has joined and is not yet initialized."""
        if node := self.store.nodes.get(name):
            return not managed.is_initialized(node) and not managed.is_leaving(node)
        return bool(self.claim_of(name))

    def drop_stale_assignments(self) -> None:
        pods, starting = self.store.pods, set(filter(self.is_starting, set(self.assigned.values())))
        assignments = self.assigned.items()
        self.assigned = {
            key: node for key, node in assignments if node in starting and key in pods and pods[key].waiting
        }

    def sandbox(self) -> Sandbox:
        """The sandbox, brought up to date. Plans that were made on it before are void."""
        self.drop_stale_assignments()
        changes = self.world.history.changes
        unseen, self._followed = changes[self._followed :], len(changes)
        if self._sandbox and self._sandbox.can_follow(self.pools):
            self._sandbox.follow(self.assigned, *self._subjects_of(unseen))
        else:
            self._sandbox = Sandbox(self.store, self.pools, self.world.scheduler, self.assigned)
            self.failures = KnownFailures(self._sandbox)
        return self._sandbox

    def unschedulable(self) -> list[QueuedPods]:
        """The groups of equivalent pods for which the scheduler has found no node."""
        groups = (group for group in self.queue.all.values() if not group.held)
        return [group for group in groups if not group.sample.nominated and not group.sample.belongs_to_node]

    def unassigned(self, group: QueuedPods) -> list[Pod]:
        """The pods of such a group that exist, and were not planned for a starting node."""
        over_quota = self.world.over_quota(group.sample.cls.namespace)
        return [self.store.pods[key] for key in group.pods if key not in over_quota and key not in self.assigned]

    def _invalidate_pools(self) -> None:
        self._pools = None

    def _subjects_of(self, changes: list[Change]) -> tuple[set[str], list[Pod]]:
        """The nodes that some changes touch, and the pods without a node."""
        nodes, pods = set[str](), list[Pod]()
        for subject in [subject for _, old, new in changes for subject in (old, new) if subject]:
            if isinstance(subject, Pod):
                if subject.occupied_node:
                    nodes.add(subject.occupied_node)
                else:
                    pods.append(subject)
            elif isinstance(subject, Node):
                nodes.add(subject.name)
            elif subject["kind"] == managed.NODE_CLAIM:
                nodes.update((self.node_of(subject), subject["metadata"]["name"]))
        return nodes, pods

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        kind = (new or old or {}).get("kind")
        if kind in _KINDS_THAT_AFFECT_POOLS:
            self._invalidate_pools()
        if new and kind == NODE_POOL:
            self.world.notes.pop(NO_POOLS, None)
            self.world.notes.update(dict.fromkeys(notes_on_pools(self.pools)))
