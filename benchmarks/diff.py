"""The cause of a stuck workload among many changes, at 200 and 1,000 nodes, against one schedule of all pods."""

from collections.abc import Iterator

import kubeplace as kp
from benchmarks.support.clusters import fleet, pod_spec
from benchmarks.support.measure import Options, timed
from conformance.generate.dice import manifest

_PODS_PER_NODE = 16


def run(options: Options) -> Iterator[str]:
    for size in map(options.size, (200, 1000)):
        placing, placed = timed(kp.schedule, kp.load(list(fleet(size, size * _PODS_PER_NODE, options.seed))))
        names = list(placed.cluster.nodes["node"])
        culprit = names[len(names) * 2 // 3]
        spec = pod_spec("0", "0") | {"nodeSelector": {"disk": "fast"}, "tolerations": [{"operator": "Exists"}]}
        before = placed.cluster.label(culprit, "disk=fast").apply(manifest("Pod", "db", {}, spec=spec))
        after = before.label(names, "disk=plain", overwrite=True)
        for rack in range(min(20, len(names))):
            after = after.label(names[rack::20], f"rack={rack}")
        seconds, result = timed(kp.diff, before, after)
        is_found = f"Node/{culprit}" in set(result.causes["object"].dropna())
        yield (
            f"{size:,} nodes, {len(result.objects):,} changes, culprit {'found' if is_found else 'not found'}:"
            f" {seconds:.2f} s, {seconds / placing:.1f} times one schedule"
        )
