"""One edit and then one `explain`, at 5,000 nodes and 150,000 running pods."""

from collections.abc import Callable, Iterator
from statistics import median

import kubeplace as kp
from benchmarks.support.clusters import pod_spec
from benchmarks.support.measure import Options, timed
from benchmarks.support.snapshots import running_fleet, urgent_pods
from conformance.generate.dice import manifest

_REPEATS = 5
_APPS_PER_BUDGET = 4


def run(options: Options) -> Iterator[str]:
    objects = list(running_fleet(options.size(5000), options.size(150_000), options.seed))
    node, apps = (
        objects[0]["metadata"]["name"],
        [obj["spec"]["selector"] for obj in objects if obj["kind"] == "Service"],
    )
    new = manifest("Pod", "new", {"labels": apps[0]}, spec=pod_spec("1", "1Gi"))
    cluster = kp.load(objects, new, urgent_pods(1))
    del objects
    guarded = cluster.apply([
        manifest("PodDisruptionBudget", app["app"], spec={"selector": {"matchLabels": app}, "maxUnavailable": 1})
        for app in apps[::_APPS_PER_BUDGET]
    ])  # fmt: skip

    def tainted(base: kp.Cluster) -> Callable[[], kp.Cluster]:
        return lambda: base.taint(node, "maintenance=true:NoSchedule")

    cases = {
        "taint a node, explain a Pending pod": (tainted(cluster), "default/new"),
        "add a toleration, explain that pod": (lambda: cluster.tolerate("default/new", "pool"), "default/new"),
        "taint a node, explain a running pod": (tainted(cluster), "default/pod-000001"),
        "taint a node, explain a pod that must preempt": (tainted(cluster), "default/urgent-0"),
        f"the same, with a disruption budget on one app in {_APPS_PER_BUDGET}": (tainted(guarded), "default/urgent-0"),
    }
    for title, (edit, pod) in cases.items():
        runs = [timed(_ask, edit, pod) for _ in range(_REPEATS)]
        times = [seconds * 1000 for seconds, _ in runs]
        yield f"{title} ({runs[0][1]}): median {median(times):.0f} ms, slowest {max(times):.0f} ms"


def _ask(edit: Callable[[], kp.Cluster], pod: str) -> str:
    return kp.explain(edit(), pod).verdict
