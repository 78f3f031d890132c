"""Short ways to write manifests, and where the recordings of real Kubernetes are."""

import gzip
import json
from pathlib import Path

import nbformat

import kubeplace as kp

ROOT = Path(__file__).parents[1]
CASES = ROOT / "tests/cases"
HOST, ZONE, GPU = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "nvidia.com/gpu"
REQUIRED, PREFERRED = (f"{kind}DuringSchedulingIgnoredDuringExecution" for kind in ("required", "preferred"))


def read_case(path):
    data = path.read_bytes()
    return json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)


def node(name, cpu="4", memory="16Gi", pods="110", gpu=0, labels=None, taints=()):
    """Taints are written as kubectl writes them."""
    room = {"cpu": cpu, "memory": memory, "pods": pods, **({GPU: str(gpu)} if gpu else {})}
    parts = [(*text.split(":")[0].partition("=")[::2], text.split(":")[1]) for text in taints]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOST: name, **(labels or {})}},
        "spec": {"taints": [{"key": key, "value": value, "effect": effect} for key, value, effect in parts]},
        "status": {"allocatable": room, "capacity": room},
    }


def pod_spec(cpu="100m", memory="128Mi", gpu=0, **fields):
    resources = {"requests": {"cpu": cpu, "memory": memory}, **({"limits": {GPU: gpu}} if gpu else {})}
    return {"containers": [{"name": "app", "image": "app:1", "resources": resources}], **fields}


def pod(name, labels=None, namespace="default", **spec):
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(**spec)}


def workload(kind, name, replicas=None, namespace="default", **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(**spec)}
    if kind == "Job":
        template["spec"]["restartPolicy"] = "Never"
        body = {"parallelism": replicas}
    else:
        body = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}}
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {field: value for field, value in body.items() if value is not None} | {"template": template},
    }


def priority_class(name, value, **fields):
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return {**kind, "metadata": {"name": name}, "value": value, **fields}


def placed(*objects):
    return kp.schedule(kp.load(objects)).cluster


def write_notebook(path, cells):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells], metadata=kernel), path)
