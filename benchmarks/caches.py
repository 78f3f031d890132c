"""Time and memory of `schedule` when every pod has a different spec, so that no cache can help."""

from collections.abc import Iterator

import kubeplace as kp
from benchmarks.support.clusters import fleet, pod_spec
from benchmarks.support.measure import Options, in_new_process, peak_gigabytes, timed


def run(options: Options) -> Iterator[str]:
    for pods in map(options.size, (15_000, 150_000)):
        yield in_new_process(_measure, options, pods)


def _measure(options: Options, pods: int) -> str:
    objects = [
        obj | {"spec": obj["spec"] | pod_spec("250m", f"{500_000 + i}Ki")} if obj["kind"] == "Pod" else obj
        for i, obj in enumerate(fleet(options.size(5000), pods, options.seed))
    ]
    cluster = kp.load(objects)
    loaded = peak_gigabytes()
    seconds, _ = timed(kp.schedule, cluster)
    growth = peak_gigabytes() - loaded
    return f"{pods:,} pods: {seconds / pods * 1e6:.0f} microseconds a pod, and the peak rises by {growth:.2f} GB"
