"""Large clusters with a queue of Pending pods, as manifests."""

import csv
import random
from collections.abc import Iterator
from pathlib import Path

from conformance.generate.dice import PRODUCT, PRODUCTS, ZONES, manifest, within
from kubeplace.core.model.objects import HOSTNAME, PREFERRED, REQUIRED, ZONE, Obj
from kubeplace.core.model.quantities import GPU

_POOLS = {
    "general": ("15890m", "58Gi", 0),
    "compute": ("31850m", "58Gi", 0),
    "memory": ("15890m", "120Gi", 0),
    "spot": ("31850m", "120Gi", 0),
    "gpu": ("47810m", "360Gi", 4),
}
_APPS_AT_ONCE = 8


def node(name: str, labels: Obj, cpu: str, memory: str, gpus: int, taint: Obj | None = None) -> Obj:
    room = {"cpu": cpu, "memory": memory, "pods": "110", **({GPU: str(gpus)} if gpus else {})}
    spec = {"taints": [taint | {"effect": "NoSchedule"}] if taint else []}
    status = {"allocatable": room, "capacity": room}
    return manifest("Node", name, {"labels": {HOSTNAME: name, **labels}}, spec=spec, status=status)


def pod_spec(cpu: str, memory: str, gpus: int = 0) -> Obj:
    resources = {"requests": {"cpu": cpu, "memory": memory}, **({"limits": {GPU: str(gpus)}} if gpus else {})}
    return {"containers": [{"name": "main", "image": "app", "resources": resources}]}


def fleet(nodes: int, pods: int, seed: int) -> Iterator[Obj]:
    """Five pools in three zones. Each app has a Service, so default spreading applies, and half have a rule too."""
    rng = random.Random(seed)
    for i in range(nodes):
        pool = rng.choices(list(_POOLS), [40, 20, 15, 20, 5])[0]
        taint = {"key": "pool", "value": pool} if pool in ("spot", "gpu") else None
        yield node(f"{pool}-{i:04}", {"pool": pool, ZONE: ZONES[i % 3]}, *_POOLS[pool], taint)
    specs: dict[str, Obj] = {}
    left: dict[str, int] = {}
    for i in range(pods):
        while len(left) < _APPS_AT_ONCE:
            app = f"app-{len(specs)}"
            yield manifest("Service", app, spec={"selector": {"app": app}, "clusterIP": "None"})
            specs[app] = _app_spec(rng, app)
            left[app] = min(rng.choice([1, 2, 3, 3, 5, 10, 30, 100, 300]), max(nodes // 4, 1))
        app = rng.choice(list(left))
        yield manifest("Pod", f"pod-{i:06}", {"labels": {"app": app}}, spec=specs[app])
        left[app] -= 1
        if not left[app]:
            del left[app]


def gpu_cluster(nodes: int, tasks: int, seed: int) -> Iterator[Obj]:
    """Tasks of 150 shapes ask for more GPUs than there are, and a third of them for particular models."""
    rng = random.Random(seed)
    for i in range(nodes):
        gpus = rng.choices([0, 2, 4, 8], [24, 35, 5, 36])[0]
        cores = rng.choice([64, 96, 104, 128])
        yield _gpu_node(f"node-{i:04}", str(cores), f"{cores * rng.choice([4, 8])}Gi", gpus, rng.choice(PRODUCTS))
    shapes = [
        (f"{rng.randrange(2000, 16000, 100)}m", f"{rng.randint(4, 60)}Gi", rng.choices([0, 1, 2, 8], [13, 85, 1, 1])[0])
        for _ in range(150)
    ]
    for i, (cpu, memory, gpus) in enumerate(rng.choices(shapes, [1 / rank for rank in range(5, 155)], k=tasks)):
        models = rng.sample(PRODUCTS, rng.randint(1, 2)) if gpus and rng.random() < 1 / 3 else []
        yield _gpu_task(f"task-{i:04}", cpu, memory, gpus, models)


def gpu_trace(folder: Path) -> Iterator[Obj]:
    """Alibaba's 2023 GPU cluster, with every task submitted at once. A shared GPU counts as a whole one."""
    with (folder / "openb_node_list_all_node.csv").open() as file:
        for row in csv.DictReader(file):
            yield _gpu_node(row["sn"], f"{row['cpu_milli']}m", f"{row['memory_mib']}Mi", int(row["gpu"]), row["model"])
    with (folder / "openb_pod_list_gpuspec33.csv").open() as file:
        for row in csv.DictReader(file):
            models = row["gpu_spec"].split("|") if row["gpu_spec"] else []
            yield _gpu_task(row["name"], f"{row['cpu_milli']}m", f"{row['memory_mib']}Mi", int(row["num_gpu"]), models)


def _gpu_node(name: str, cpu: str, memory: str, gpus: int, model: str) -> Obj:
    labels, taint = ({PRODUCT: model}, {"key": GPU, "value": "present"}) if gpus else ({}, None)
    return node(name, labels, cpu, memory, gpus, taint)


def _gpu_task(name: str, cpu: str, memory: str, gpus: int, models: list[str]) -> Obj:
    spec = pod_spec(cpu, memory, gpus)
    if gpus:
        spec["tolerations"] = [{"key": GPU, "operator": "Exists"}]
    if models:
        spec["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [within(PRODUCT, sorted(set(models)))]}}}
    return manifest("Pod", name, spec=spec)


def _app_spec(rng: random.Random, app: str) -> Obj:
    spec = pod_spec(rng.choice(["50m", "100m", "250m", "500m", "1"]), rng.choice(["128Mi", "512Mi", "1Gi", "3Gi"]))
    own: Obj = {"labelSelector": {"matchLabels": {"app": app}}}
    apart = own | {"topologyKey": HOSTNAME}
    rules: list[Obj] = [
        {},
        {
            "topologySpreadConstraints": [
                own | {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
            ]
        },
        {"affinity": {"podAntiAffinity": {REQUIRED: [apart]}}},
        {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": apart}]}}},
        {
            "tolerations": [{"key": "pool", "operator": "Exists"}],
            "affinity": {"nodeAffinity": {PREFERRED: [{"weight": 50, "preference": within("pool", ["spot"])}]}},
        },
    ]
    return spec | rng.choices(rules, [50, 15, 10, 10, 15])[0]
