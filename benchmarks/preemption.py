"""Time per preempting pod in one `schedule`, at 5,000 nodes and 150,000 running pods."""

from collections.abc import Iterator

import kubeplace as kp
from benchmarks.support.measure import Options, timed
from benchmarks.support.snapshots import running_fleet, urgent_pods


def run(options: Options) -> Iterator[str]:
    cluster = kp.load(list(running_fleet(options.size(5000), options.size(150_000), options.seed)))
    for count in (1, options.size(500)):
        seconds, done = timed(kp.schedule, cluster.apply(urgent_pods(count)))
        yield f"{count:,} preempting: {seconds / count * 1000:.1f} ms each, with its victims' return. {done.summary}"
