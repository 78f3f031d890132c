"""Find the cheapest fleet for a dozen apps and for 1,000 nodes, and say how far it is above the lower bound."""

import random
from collections.abc import Iterator

import kubeplace as kp
from benchmarks.support.clusters import fleet, pod_spec
from benchmarks.support.measure import Options, timed
from conformance.generate.dice import ZONES, manifest
from kubeplace.core.model.objects import HOSTNAME, REQUIRED, ZONE, Obj

_FAMILIES = {"compute": (2, 0.0425), "general": (4, 0.048), "memory": (8, 0.063)}  # GiB and price, for each core
_SAMPLES = 5


def run(options: Options) -> Iterator[str]:
    types, gaps = instance_types(options.seed), []
    for seed in range(options.seed, options.seed + options.size(_SAMPLES)):
        seconds, plan = timed(kp.rightsize, kp.load(dozen_apps(seed)), types)
        gaps.append(plan.packed.gap)
        yield _line("a dozen apps", seconds, plan)
    yield f"worst gap: {max(gaps):.2%}"
    nodes, pods = options.size(1000), options.size(30_000)
    placing, placed = timed(kp.schedule, kp.load(fleet(nodes, pods, options.seed)))
    seconds, plan = timed(kp.rightsize, placed.cluster, types)
    yield f"{_line(f'{nodes:,} nodes today', seconds, plan)}; {seconds / placing:.0f}x one schedule"


def instance_types(seed: int) -> list[Obj]:
    """Invented types, whose prices are not quite in step with their sizes."""
    rng = random.Random(seed)
    return [
        {
            "name": f"{family}-{cores}",
            "cpu": cores,
            "memory": f"{cores * gibibytes}Gi",
            "pods": min(cores * 10, 110),
            "zones": ZONES,
            "price": round(cores * price * rng.uniform(0.98, 1.02), 4),
            "reserved_cpu": "100m",
            "reserved_memory": "500Mi",
        }
        for family, (gibibytes, price) in _FAMILIES.items()
        for cores in (2, 4, 8, 16, 32)
    ]


def dozen_apps(seed: int) -> Iterator[Obj]:
    """About 800 pods and a DaemonSet. Three apps spread over zones, and two keep one pod to a node."""
    rng = random.Random(seed)
    yield _workload("DaemonSet", "agent", pod_spec("100m", "200Mi"))
    for i in range(12):
        app, cpu = f"app-{i}", rng.choice([100, 250, 500, 750, 1000, 1500, 2000, 3000])
        spec = pod_spec(f"{cpu}m", f"{int(cpu * rng.choice([1, 2, 3, 4, 6, 10]))}Mi")
        own: Obj = {"labelSelector": {"matchLabels": {"app": app}}}
        replicas = rng.randint(40, 110)
        if i < 3:
            rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [own | rule]
        elif i < 5:
            spec["affinity"] = {"podAntiAffinity": {REQUIRED: [own | {"topologyKey": HOSTNAME}]}}
            replicas = rng.randint(10, 50)
        yield _workload("Deployment", app, spec, replicas=replicas)


def _workload(kind: str, app: str, spec: Obj, **more: int) -> Obj:
    template = {"metadata": {"labels": {"app": app}}, "spec": spec}
    body = {"selector": {"matchLabels": {"app": app}}, "template": template, **more}
    return manifest(kind, app, spec=body) | {"apiVersion": "apps/v1"}


def _line(what: str, seconds: float, plan: kp.FleetPlan) -> str:
    return (
        f"{what}, {len(plan.cluster.pods):,} pods: {len(plan.nodes):,} nodes at {plan.price:.3f},"
        f" {plan.packed.gap:.2%} above the bound, {len(plan.unplaced):,} pods without a node, in {seconds:.1f} s"
    )
