"""Simulate an hour after a zone of 1,000 nodes and 30,000 pods fails, against placing those pods once."""

from collections.abc import Iterator

import kubeplace as kp
from benchmarks.support.clusters import fleet
from benchmarks.support.measure import Options, timed
from conformance.generate.dice import ZONES
from kubeplace.core.model.objects import ZONE, Obj


def run(options: Options) -> Iterator[str]:
    nodes, pods = options.size(1000), options.size(30_000)
    placing, placed = timed(kp.schedule, unplaced(nodes, pods, options.seed))
    yield f"{nodes:,} nodes, {pods:,} pods: schedule takes {placing:.2f} s"
    seconds, done = timed(lose_a_zone, placed.cluster, kp.Autoscaler())
    figures = done.summary
    yield (
        f"an hour with the autoscaler on takes {seconds:.2f} s: {len(done.events):,} events,"
        f" {figures['evicted']:,} pods evicted, {figures['rescheduled']:,} rescheduled,"
        f" {figures['nodes_added']:,} nodes added, {figures['nodes_removed']:,} removed"
    )
    yield f"ratio: {seconds / placing:.1f}x"
    del done
    seconds, _ = timed(lose_a_zone, placed.cluster, None)
    yield f"with no autoscaler it takes {seconds:.2f} s: {seconds / placing:.1f}x"


def unplaced(nodes: int, pods: int, seed: int) -> kp.Cluster:
    return kp.load(map(_owned, fleet(nodes, pods, seed)))


def lose_a_zone(cluster: kp.Cluster, autoscaler: kp.Autoscaler | None) -> kp.Run:
    return kp.simulate(cluster, [kp.at("1m").fail(f"{ZONE}={ZONES[0]}")], until="1h", autoscaler=autoscaler)


def _owned(obj: Obj) -> Obj:
    """Give each app's pods a ReplicaSet, so that they are replaced."""
    if obj["kind"] == "Pod":
        app = obj["metadata"]["labels"]["app"]
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
        obj["metadata"]["ownerReferences"] = [owner]
    return obj
