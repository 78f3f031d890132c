"""`with_prices` and `cost` at 1,000 and 5,000 nodes, against building the table of pods."""

from collections.abc import Iterator

import kubeplace as kp
from benchmarks.support.clusters import fleet
from benchmarks.support.measure import Options, timed

_PODS_PER_NODE = 20


def run(options: Options) -> Iterator[str]:
    for size in map(options.size, (1000, 5000)):
        objects = list(fleet(size, size * _PODS_PER_NODE, options.seed))
        nodes = [obj["metadata"] for obj in objects if obj["kind"] == "Node"]
        for node in nodes:
            node["labels"]["node.kubernetes.io/instance-type"] = node["labels"]["pool"]
        for i, pod in enumerate(obj for obj in objects if obj["kind"] == "Pod"):
            pod["spec"] = pod["spec"] | {"nodeName": nodes[i % size]["name"]}
        cluster = kp.load(objects)
        prices = [{"name": pool, "price": 1} for pool in cluster.nodes["pool"].unique()]
        joining, priced = timed(cluster.with_prices, prices)
        listing = timed(getattr, priced, "pods")[0]
        yield f"{size:,} nodes, {size * _PODS_PER_NODE:,} pods: with_prices {joining:.2f} s, .pods {listing:.2f} s"
        for by in ("namespace", "workload", "app"):
            seconds = timed(kp.cost, priced, by)[0]
            yield f"  by {by}: {seconds:.2f} s, {seconds / listing:.1f} times .pods"
