"""The events that a review tries, and the actions that stand for each in a run."""

from typing import NamedTuple

from kubeplace.core.cluster import is_spot
from kubeplace.core.model import OLD_ZONE, POOL_LABELS, ZONE, Node, Obj, Store
from kubeplace.core.simulation import at

NODE, SPOT, ZONAL, UPGRADE = KINDS = "node", "spot", "zone", "upgrade"  # the losses are in order of size
START, END = 60.0, 3600.0  # when an event happens, and when the run of a loss ends
ALL_SPOT, NO_POOL = "all", "(no pool)"


class Disruption(NamedTuple):
    kind: str
    where: str  # a node, a zone, a pool or `ALL_SPOT`

    def __str__(self) -> str:
        """A noun phrase."""
        if self.kind == UPGRADE:
            return "an upgrade of the nodes" if self.where == NO_POOL else f"an upgrade of the pool {self.where}"
        return "the loss of all spot nodes" if self.kind == SPOT else f"the loss of {self.kind} {self.where}"

    @property
    def until(self) -> float | None:
        return None if self.kind == UPGRADE else END

    def actions(self, nodes: list[Node]) -> list[Obj]:
        then = at(START)
        if self.kind == NODE:
            return [then.fail(f"node/{self.where}")]
        if self.kind == ZONAL:
            keys = dict.fromkeys(ZONE if ZONE in node.labels else OLD_ZONE for node in nodes)
            return [then.fail(f"{key}={self.where}") for key in keys]
        if self.kind == SPOT:  # the cloud takes the machines back, so their Node objects go too
            return [then.delete_node(f"node/{node.name}") for node in nodes]
        pool = ",".join(f"!{key}" for key in POOL_LABELS) if self.where == NO_POOL else f"pool={self.where}"
        # Forcing a drain that times out lets the run go on, and so find every later hold-up too.
        return [then.replace_nodes(pool, surge="10%", timeout="1h", force=True)]


def disruptions_in(store: Store) -> dict[Disruption, list[Node]]:
    """Each event that can happen to the cluster, with the nodes that it strikes."""
    found: dict[Disruption, list[Node]] = {}
    for node in store.nodes.values():
        places = {
            NODE: node.name,
            SPOT: ALL_SPOT if is_spot(node) else None,
            ZONAL: node.zone,
            UPGRADE: None if node.is_virtual else node.pool or NO_POOL,
        }
        for kind, where in places.items():
            if where:
                found.setdefault(Disruption(kind, where), []).append(node)
    return dict(sorted(found.items(), key=lambda entry: (KINDS.index(entry[0].kind), entry[0].where)))
