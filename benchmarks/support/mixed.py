"""A cluster that is as mixed as a real one: NodePools, DaemonSets, quotas, PDBs, HPAs and volumes, in three zones."""

import random
from collections.abc import Iterator

from benchmarks.support.clusters import node, pod_spec
from conformance.generate.dice import ZONES, manifest, within
from kubeplace.core.model.nodes import INSTANCE_TYPE
from kubeplace.core.model.objects import HOSTNAME, REQUIRED, ZONE, Obj

POOL, DRIVER = "karpenter.sh/nodepool", "disks.example.com"
_GIB_PER_CORE = {"general": 4, "memory": 8}
TYPES: list[Obj] = [
    {
        "name": f"{pool}-{cpu}",
        "cpu": cpu,
        "memory": f"{cpu * gib}Gi",
        "price": cpu * gib / 80,
        "labels": f"family={pool}",
    }
    for pool, gib in _GIB_PER_CORE.items()
    for cpu in (8, 16, 32)
]


def mixed(nodes: int, seed: int) -> Iterator[Obj]:
    """Manifests for about 14 pods a node, and four workloads for every five nodes."""
    rng, teams = random.Random(seed), [f"team-{i}" for i in range(max(nodes // 10, 2))]
    yield manifest("StorageClass", "disks", provisioner=DRIVER, volumeBindingMode="WaitForFirstConsumer")
    for team in teams[::2]:
        yield manifest("ResourceQuota", "compute", {"namespace": team}, spec={"hard": {"requests.cpu": "2000"}})
    for pool in _GIB_PER_CORE:
        node_class = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
        template = {"spec": {"nodeClassRef": node_class, "requirements": within("family", [pool])["matchExpressions"]}}
        yield manifest("NodePool", pool, spec={"template": template, "disruption": {"consolidateAfter": "5m"}})
    for i in range(nodes):
        yield from _node(rng, f"node-{i}", "memory" if i % 7 == 6 else "general", ZONES[i % 3])
    for i in range(6):
        yield _workload("DaemonSet", f"agent-{i}", "kube-system", pod_spec("50m", "100Mi"))
    for i in range(nodes * 4 // 5):
        yield from (_database if i % 8 == 7 else _service)(rng, f"app-{i}", teams[i % len(teams)])


def _node(rng: random.Random, name: str, pool: str, zone: str) -> Iterator[Obj]:
    kind = rng.choice([each for each in TYPES if each["name"].startswith(pool)])
    labels = {
        POOL: pool,
        "family": pool,
        ZONE: zone,
        INSTANCE_TYPE: kind["name"],
        "karpenter.sh/capacity-type": "on-demand",
    }
    labels |= {"karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"}
    yield node(name, labels, str(kind["cpu"]), kind["memory"], 0)
    yield manifest("CSINode", name, spec={"drivers": [{"name": DRIVER, "nodeID": name, "topologyKeys": [ZONE]}]})


def _service(rng: random.Random, name: str, team: str) -> Iterator[Obj]:
    replicas, own, here = (
        rng.choice([1, 2, 2, 3, 3, 6, 6, 12, 24, 45]),
        {"matchLabels": {"app": name}},
        {"namespace": team},
    )
    spec = pod_spec(f"{rng.randrange(50, 1500, 50)}m", f"{rng.randrange(128, 4096, 64)}Mi")
    spec["nodeSelector"] = {POOL: "general"}
    if replicas <= 6 and rng.random() < 0.4:
        spec["affinity"] = {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": own}]}}
    if rng.random() < 0.4:
        when = rng.choice(["DoNotSchedule", "ScheduleAnyway"])
        rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": when, "labelSelector": own}
        spec["topologySpreadConstraints"] = [rule]
    yield _workload("Deployment", name, team, spec, replicas=replicas)
    if replicas > 1 and rng.random() < 0.6:
        yield manifest(
            "PodDisruptionBudget", name, here, spec={"selector": own, "maxUnavailable": rng.choice([1, "25%"])}
        )
    if rng.random() < 0.2:
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
        limits = {"minReplicas": replicas, "maxReplicas": 3 * replicas}
        yield manifest("HorizontalPodAutoscaler", name, here, spec={"scaleTargetRef": target} | limits)


def _database(rng: random.Random, name: str, team: str) -> Iterator[Obj]:
    spec = pod_spec("1", f"{rng.randint(2, 12)}Gi") | {"nodeSelector": {POOL: "memory"}}
    wanted = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "disks",
        "resources": {"requests": {"storage": "1Gi"}},
    }
    claims = [{"metadata": {"name": "data"}, "spec": wanted}]
    yield _workload("StatefulSet", name, team, spec, replicas=3, serviceName=name, volumeClaimTemplates=claims)


def _workload(kind: str, name: str, namespace: str, spec: Obj, **more: object) -> Obj:
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    body = {"selector": {"matchLabels": {"app": name}}, "template": template, **more}
    return manifest(kind, name, {"namespace": namespace}, spec=body)
