"""Time per pod placed, at 15,000 and at 150,000 pods on 5,000 nodes."""

from collections.abc import Iterator

import kubeplace as kp
from benchmarks.support.clusters import fleet
from benchmarks.support.measure import Options, timed


def run(options: Options) -> Iterator[str]:
    costs = []
    for pods in map(options.size, (15_000, 150_000)):
        seconds, done = timed(kp.schedule, kp.load(list(fleet(options.size(5000), pods, options.seed))))
        costs.append(seconds / pods)
        yield f"{costs[-1] * 1e6:.0f} microseconds a pod: {done.summary}"
    yield f"ratio: {costs[1] / costs[0]:.2f}"
