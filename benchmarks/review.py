"""Review 1,000 nodes of services with budgets and spreads, against placing their pods once."""

import random
from collections.abc import Iterator

import kubeplace as kp
from benchmarks.support.clusters import node, pod_spec
from benchmarks.support.measure import Options, timed
from conformance.generate.dice import ZONES
from kubeplace.core.model.objects import ZONE, Obj

POOLS = 4


def run(options: Options) -> Iterator[str]:
    nodes = max(options.size(1000), 12)
    placing, placed = timed(kp.schedule, kp.load(services(nodes, options.seed)))
    yield f"{nodes:,} nodes, {len(placed.pods):,} pods: schedule takes {placing:.2f} s"
    one, _ = timed(lambda: kp.simulate(placed.cluster, kp.at(60).fail("node-0"), until="1h").availability)
    yield f"a run for each node would take about {one * nodes:.1f} s"
    seconds, findings = timed(lambda: kp.review(placed.cluster).findings)
    yield f"the whole review takes {seconds:.2f} s, and has {len(findings)} findings"
    yield f"ratio: {seconds / placing:.1f}x"


def services(nodes: int, seed: int) -> Iterator[Obj]:
    rng = random.Random(seed)
    for i in range(nodes):
        yield node(f"node-{i}", {ZONE: ZONES[i % 3], "pool": f"pool-{i % POOLS}"}, "16", "64Gi", 0)
    for i in range(nodes * 4 // 5):
        name, replicas = f"app-{i}", rng.choice([1, 2, 3, 3, 6, 6, 12, 24, 45])
        metadata, selector = {"name": name, "namespace": f"team-{i % 20}"}, {"matchLabels": {"app": name}}
        spec = pod_spec(f"{rng.randrange(50, 1500, 50)}m", "1Gi") | {"nodeSelector": {"pool": f"pool-{i % POOLS}"}}
        if i % 3 == 0:
            rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}
            spec["topologySpreadConstraints"] = [rule]
        template = {"metadata": {"labels": {"app": name}}, "spec": spec}
        body = {"replicas": replicas, "selector": selector, "template": template}
        yield {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": body}
        if replicas > 1 and i % 2:
            budget = {"selector": selector, "maxUnavailable": "50%"}
            yield {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": budget}
