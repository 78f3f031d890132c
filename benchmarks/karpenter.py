"""Karpenter's scale-up for 10,000 pods and its look at 1,000 full nodes, each against placing those pods once."""

import random
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import kubeplace as kp
from benchmarks.support.clusters import node, pod_spec
from benchmarks.support.measure import Options
from conformance.generate.dice import ZONES, manifest
from kubeplace.core.model.nodes import INSTANCE_TYPE
from kubeplace.core.model.objects import HOSTNAME, PREFERRED, REQUIRED, ZONE, Obj

T = TypeVar("T")

_CAPACITY_TYPE = "karpenter.sh/capacity-type"
_SIZES = (2, 4, 8, 16, 32)


def run(options: Options) -> Iterator[str]:
    pods, workloads = options.size(10_000), options.size(500)
    for families in (4, 160):
        yield _scale_up(list(_pods(pods, workloads, options.seed)), _types(families, options.seed))
    yield _consolidation(options.size(1000), options.seed)


def _scale_up(pods: list[Obj], types: list[Obj]) -> str:
    cluster = kp.load(_pool("Never"), pods)
    seconds, done = _cpu_time(lambda: kp.simulate(cluster, autoscaler=kp.Karpenter(types)))
    result = kp.load(_nodes_of(done.cluster), pods)
    placing, _ = _cpu_time(lambda: kp.schedule(result))
    figures = done.summary
    return (
        f"scale-up for {len(pods):,} pods with {len(types):,} instance types: {seconds:.2f} s for the whole run,"
        f" {figures['nodes_added']:,} nodes added, {figures['pending']:,} pods left;"
        f" schedule on the result takes {placing:.2f} s; ratio: {seconds / placing:.1f}x"
    )


def _consolidation(size: int, seed: int) -> str:
    """Thirty pods of as many workloads fill each node of the cheapest type, so every node is tried and none can go."""
    types = _types(4, seed)
    cheapest = min((kind for kind in types if kind["cpu"] == 16), key=lambda kind: kind["price"])
    labels = {"karpenter.sh/nodepool": "default", _CAPACITY_TYPE: "on-demand", INSTANCE_TYPE: cheapest["name"]}
    nodes = [node(f"node-{i:04}", labels | {ZONE: ZONES[i % 3]}, "15900m", cheapest["memory"], 0) for i in range(size)]
    pods = list(_pods(30 * size, max(3 * size // 2, 1), seed, cpus=("530m",), memories=("128Mi", "512Mi", "1Gi")))
    empty = kp.load(nodes, pods)
    placing, placed = _cpu_time(lambda: kp.schedule(empty))
    bound = [obj for obj in placed.cluster.manifests() if obj["kind"] == "Pod" and "nodeName" in obj["spec"]]
    full = kp.load(_pool("0s"), nodes, bound)
    seconds, done = _cpu_time(lambda: kp.simulate(full, until=1, autoscaler=kp.Karpenter(types)))
    tried = sum("its pods" in why for why in done.kept.values())
    return (
        f"consolidation's look at {len(nodes):,} nodes with {len(bound):,} pods: {seconds:.2f} s for the whole run,"
        f" {tried:,} nodes tried and kept; schedule takes {placing:.2f} s; ratio: {seconds / placing:.1f}x"
    )


def _cpu_time(action: Callable[[], T]) -> tuple[float, T]:
    start = time.process_time()
    result = action()
    return time.process_time() - start, result


def _nodes_of(cluster: kp.Cluster) -> list[Obj]:
    return [obj for obj in cluster.manifests() if obj["kind"] == "Node"]


def _pool(consolidate_after: str) -> Obj:
    on_demand = {"key": _CAPACITY_TYPE, "operator": "In", "values": ["on-demand"]}
    node_class = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
    claim = {"nodeClassRef": node_class, "requirements": [on_demand]}
    spec = {"template": {"spec": claim}, "disruption": {"consolidateAfter": consolidate_after}}
    return {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"}, "spec": spec}


def _types(families: int, seed: int) -> list[Obj]:
    """Five sizes of each family, at invented prices."""
    rng, types = random.Random(seed), []
    for family in range(families):
        memory = (2, 4, 8, 4)[family % 4]
        rate = (0.03 + 0.005 * memory) * rng.uniform(1, 1.3)
        types += [
            {"name": f"family{family}-{cpu}", "cpu": cpu, "memory": f"{cpu * memory}Gi", "zones": ",".join(ZONES[:3])}
            | {"price": rate * cpu, "spot_price": rate * cpu * rng.uniform(0.3, 0.5), "reserved_cpu": "100m"}
            for cpu in _SIZES
        ]
    return types


def _pods(
    pods: int,
    workloads: int,
    seed: int,
    cpus: tuple[str, ...] = ("100m", "250m", "500m", "1", "2"),
    memories: tuple[str, ...] = ("128Mi", "512Mi", "1Gi", "3Gi"),
) -> Iterator[Obj]:
    """Two workloads in five spread over zones or keep their pods apart."""
    rng = random.Random(seed)
    specs = []
    for app in range(workloads):
        own = {"labelSelector": {"matchLabels": {"app": f"app-{app}"}}}
        spread = own | {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        apart = own | {"topologyKey": HOSTNAME}
        rules: list[Obj] = [
            {},
            {"topologySpreadConstraints": [spread]},
            {"affinity": {"podAntiAffinity": {REQUIRED: [apart]}}},
            {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": apart}]}}},
        ]
        size = pod_spec(rng.choice(cpus), rng.choice(memories))
        specs.append(size | rng.choices(rules, [60, 20, 10, 10])[0])
    for i in range(pods):
        app = i * workloads // pods
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"app-{app}", "controller": True}
        metadata = {"labels": {"app": f"app-{app}"}, "ownerReferences": [owner]}
        yield manifest("Pod", f"pod-{i:06}", metadata, spec=specs[app])
