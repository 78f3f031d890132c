"""`anonymize` at 1,000 nodes, against loading the same cluster."""

from collections.abc import Iterator

import kubeplace as kp
from benchmarks.support.clusters import fleet
from benchmarks.support.measure import Options, timed

_PODS_PER_NODE = 20


def run(options: Options) -> Iterator[str]:
    size = options.size(1000)
    saved = kp.load(list(fleet(size, size * _PODS_PER_NODE, options.seed))).manifests()
    loading, cluster = timed(kp.load, saved)
    seconds = timed(cluster.anonymize)[0]
    yield f"{size:,} nodes, {size * _PODS_PER_NODE:,} pods: {seconds:.1f} s, {seconds / loading:.1f} times load"
