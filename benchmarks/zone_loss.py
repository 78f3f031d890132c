"""Simulate an hour after a zone of 1,000 nodes and 30,000 pods fails, against placing those pods once."""

from collections.abc import Iterator

import kubeplace as kp
from benchmarks.support.clusters import fleet
from benchmarks.support.measure import Options, timed
from conformance.generate.dice import ZONES
from kubeplace.model.objects import ZONE, Obj


def run(options: Options) -> Iterator[str]:
    nodes, pods = options.size(1000), options.size(30_000)
    cluster = kp.load(map(_owned, fleet(nodes, pods, options.seed)))
    placing, placed = timed(kp.schedule, cluster)
    yield f"{nodes:,} nodes, {pods:,} pods: schedule takes {placing:.2f} s"
    actions = [kp.at("1m").fail(f"{ZONE}={ZONES[0]}")]
    seconds, done = timed(lambda: kp.simulate(placed.cluster, actions, until="1h", autoscaler=kp.Autoscaler()))
    figures = done.summary
    yield (
        f"an hour with the autoscaler on takes {seconds:.2f} s: {len(done.events):,} events,"
        f" {figures['evicted']:,} pods evicted, {figures['rescheduled']:,} rescheduled,"
        f" {figures['nodes_added']:,} nodes added, {figures['nodes_removed']:,} removed"
    )
    yield f"ratio: {seconds / placing:.1f}x"


def _owned(obj: Obj) -> Obj:
    """Give each app's pods a ReplicaSet, so that they are replaced."""
    if obj["kind"] == "Pod":
        app = obj["metadata"]["labels"]["app"]
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
        obj["metadata"]["ownerReferences"] = [owner]
    return obj
