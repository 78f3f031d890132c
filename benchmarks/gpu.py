"""Race kube-scheduler on an oversubscribed GPU cluster: generated, or the production one with --trace."""

from collections.abc import Iterator

from benchmarks.support.clusters import gpu_cluster, gpu_trace
from benchmarks.support.measure import Options
from benchmarks.support.race import race


def run(options: Options) -> Iterator[str]:
    generated = gpu_cluster(options.size(1500), options.size(8000), options.seed)
    return race(list(gpu_trace(options.trace) if options.trace else generated))
