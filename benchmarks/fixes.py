"""The fixes for a stuck pod, at 5,000 nodes and 150,000 running pods, and behind a long queue."""

from collections.abc import Iterator
from statistics import median

import kubeplace as kp
from benchmarks.support.clusters import fleet, pod_spec
from benchmarks.support.measure import Options, timed
from benchmarks.support.snapshots import running_fleet
from conformance.generate.dice import manifest
from kubeplace.core.model.objects import ZONE

_REPEATS = 3


def run(options: Options) -> Iterator[str]:
    cluster = kp.load(list(running_fleet(options.size(5000), options.size(150_000), options.seed)))
    nodes = cluster.nodes
    untainted = nodes[nodes["taints"] == ""]
    free = int((untainted["cpu"] - untainted["cpu_requested"]).max() * 1000)
    specs = {
        "more CPU than any node has free": pod_spec(f"{free + 500}m", "1Gi"),
        "more memory than any node has": pod_spec("1", str(int(nodes["memory"].max() * 1.1))),
        "a GPU, and no toleration": pod_spec("1", "1Gi", 1),
        "a misspelt zone": pod_spec("1", "1Gi") | {"nodeSelector": {ZONE: f"{nodes['zone'][0]}x"}},
        "64 GPUs, which nothing cures": pod_spec("1", "1Gi", 64),
    }
    for title, spec in specs.items():
        stuck = cluster.apply(manifest("Pod", "stuck", {}, spec=spec))
        runs = [timed(getattr, kp.explain(stuck, "default/stuck"), "fixes") for _ in range(_REPEATS)]
        times = [seconds * 1000 for seconds, _ in runs]
        yield f"{title} ({len(runs[0][1])} fixes): median {median(times):.0f} ms, slowest {max(times):.0f} ms"

    queued = kp.load(list(fleet(options.size(1000), options.size(5000), options.seed)))
    placing = min(timed(kp.schedule, queued)[0] for _ in range(_REPEATS))
    for title in ("more memory than any node has", "a GPU, and no toleration", "a misspelt zone"):
        stuck = queued.apply(manifest("Pod", "stuck", {}, spec=specs[title]))
        seconds, fixes = min(
            (timed(getattr, kp.explain(stuck, "default/stuck"), "fixes") for _ in range(_REPEATS)),
            key=lambda run: run[0],
        )
        yield f"behind a queue, {title} ({len(fixes)} fixes): {seconds / placing:.1f} times one schedule of it"
