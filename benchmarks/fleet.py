"""Race kube-scheduler on 5,000 nodes and 10,000 pods with spread and anti-affinity."""

from collections.abc import Iterator

from benchmarks.support.clusters import fleet
from benchmarks.support.measure import Options
from benchmarks.support.race import race


def run(options: Options) -> Iterator[str]:
    return race(list(fleet(options.size(5000), options.size(10_000), options.seed)))
