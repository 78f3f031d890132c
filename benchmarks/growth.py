"""CPU time at ten times the size, for drains, rollouts, volumes, scale-down and placing.

The events grow tenfold, so a ratio near 10 means that the time follows them.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import kubeplace as kp
from benchmarks.support.clusters import fleet, node, pod_spec
from benchmarks.support.measure import Options, timed
from conformance.generate.dice import ZONES, manifest, within
from kubeplace.core.model.objects import HOSTNAME, ZONE, Obj

Work: TypeAlias = Callable[[], object]

_DRAIN = kp.at(0).drain("pool=a")


class Case(NamedTuple):
    nodes: int
    prepare: Callable[[int], Work]


def run(options: Options) -> Iterator[str]:
    for name, case in CASES.items():
        nodes = max(options.size(case.nodes), 4)
        small = statistics.median(_cpu_seconds(case.prepare(nodes)) for _ in range(3))
        large = _cpu_seconds(case.prepare(10 * nodes))
        yield f"{name}: {small:.2f} s at {nodes:,} nodes, {large:.2f} s at {10 * nodes:,}; ratio: {large / small:.0f}x"
    costs = []
    for pods in map(options.size, (15_000, 150_000)):
        seconds, done = timed(kp.schedule, kp.load(list(fleet(options.size(5000), pods, options.seed))))
        costs.append(seconds / pods)
        yield f"placing takes {costs[-1] * 1e6:.0f} microseconds a pod: {done.summary}"
    yield f"time per pod placed; ratio: {costs[1] / costs[0]:.2f}"


def _cpu_seconds(work: Work) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def _cluster(nodes: int, objects: list[Obj]) -> kp.Cluster:
    labels = ({"pool": "abcd"[i % 4], ZONE: ZONES[i % 3]} for i in range(nodes))
    return kp.load([node(f"n{i}", each, "16", "64Gi", 0) for i, each in enumerate(labels)], objects)


def _playing(nodes: int, objects: list[Obj], *actions: Obj, autoscaler: kp.Autoscaler | None = None) -> Work:
    cluster = kp.schedule(_cluster(nodes, objects)).cluster
    return lambda: kp.simulate(cluster, actions, autoscaler=autoscaler).summary


def _workload(kind: str, name: str, cpu: str = "100m", **spec: object) -> Obj:
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(cpu, "64Mi")}
    return manifest(kind, name, spec={"selector": {"matchLabels": {"app": name}}, "template": template, **spec})


def _apps(count: int, replicas: int = 10) -> list[Obj]:
    return [_workload("Deployment", f"app{i}", "1", replicas=replicas) for i in range(count)]


def _budgets(count: int) -> list[Obj]:
    specs = ({"selector": {"matchLabels": {"app": f"app{i}"}}, "maxUnavailable": 1} for i in range(count))
    return [manifest("PodDisruptionBudget", f"app{i}", spec=spec) for i, spec in enumerate(specs)]


def _restarting(nodes: int, kind: str, **spec: object) -> Work:
    return _playing(nodes, [_workload(kind, "w", "100m", **spec)], kp.at(0).restart(f"{kind}/default/w"))


def _deployment_rollout(nodes: int) -> Work:
    one_by_one = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    return _restarting(nodes, "Deployment", replicas=4 * nodes, strategy=one_by_one)


def _local_volumes(nodes: int) -> Work:
    """Two disks on each node, and as many StatefulSet pods that each claim one."""
    disks = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    claim = {"metadata": {"name": "data"}, "spec": disks | {"resources": {"requests": {"storage": "1Gi"}}}}
    binding = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    objects = [manifest("StorageClass", "local", None, **binding)]
    settings = {"replicas": 2, "serviceName": "db", "podManagementPolicy": "Parallel", "volumeClaimTemplates": [claim]}
    objects += [_workload("StatefulSet", f"db{i}", "100m", **settings) for i in range(nodes)]
    for i in range(2 * nodes):
        reach = {"required": {"nodeSelectorTerms": [within(HOSTNAME, [f"n{i % nodes}"])]}}
        spec = disks | {"capacity": {"storage": "10Gi"}, "local": {"path": "/data"}, "nodeAffinity": reach}
        objects.append(manifest("PersistentVolume", f"pv{i}", spec=spec, status={"phase": "Available"}))
    cluster = _cluster(nodes, objects)
    return lambda: kp.schedule(cluster).summary


CASES = {
    "drain_under_one_budget": Case(40, lambda n: _playing(n, _apps(1, 4 * n) + _budgets(1), _DRAIN)),
    "drain_under_many_budgets": Case(60, lambda n: _playing(n, _apps(n) + _budgets(n), _DRAIN)),
    "deployment_rollout": Case(40, _deployment_rollout),
    "daemon_set_rollout": Case(100, lambda n: _restarting(n, "DaemonSet")),
    "stateful_set_rollout": Case(60, lambda n: _restarting(n, "StatefulSet", replicas=2 * n, serviceName="w")),
    "local_volumes": Case(30, _local_volumes),
    "scale_down": Case(100, lambda n: _playing(n, _apps(n // 2), autoscaler=kp.Autoscaler())),
}
