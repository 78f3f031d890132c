"""Stuck pods with different causes and owners, and the fix to try on each."""

from typing import Any, NamedTuple

from kubeplace.core.model.objects import HOSTNAME, REQUIRED, ZONE, Obj
from kubeplace.core.model.quantities import GPU


class Case(NamedTuple):
    """Each stage is applied once the one before has settled. The last leaves a pod of `stuck` Pending."""

    name: str
    stages: list[list[Obj]]
    stuck: str
    fix: str  # words from the summary of the fix
    kinds: str = "deployments,replicasets,statefulsets,daemonsets,jobs,priorityclasses,pvc,pv,storageclasses"


def node(name: str, cpu: int = 4, gpus: int = 0, taint: str = "", cordoned: bool = False, **labels: str) -> Obj:
    room = {"cpu": str(cpu), "memory": "16Gi", "pods": "110", GPU: str(gpus)}
    labels = {ZONE if key == "zone" else key: value for key, value in labels.items()} | {HOSTNAME: name}
    spec = {"taints": [{"key": taint, "value": "yes", "effect": "NoSchedule"}] * bool(taint), "unschedulable": cordoned}
    status = {"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": spec,
        "status": status,
    }


def app(kind: str, name: str, replicas: int = 1, cpu: str = "1", gpus: int = 0, port: int = 0, **fields: Any) -> Obj:
    resources = {"requests": {"cpu": cpu}, "limits": {GPU: gpus}}
    ports = [{"containerPort": 80, "hostPort": port}] * bool(port)
    container = {"name": "main", "image": "app", "resources": resources, "ports": ports, "env": [{"name": "KEPT"}]}
    spec, labels = {"containers": [container], **fields}, {"app": name}
    if kind == "Pod":
        return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": labels}, "spec": spec}
    template = {
        "metadata": {"labels": labels},
        "spec": spec | {"restartPolicy": "Never" if kind == "Job" else "Always"},
    }
    size = {"Job": {"parallelism": replicas}, "DaemonSet": {}}.get(kind, {"replicas": replicas})
    body = size | {"template": template} | ({} if kind == "Job" else {"selector": {"matchLabels": labels}})
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": body,
    }


def _requiring(key: str, value: str) -> Obj:
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}


def _storage(claim: str, storage_class: str) -> list[Obj]:
    """A node, a local disk in the class "local", and a claim."""
    modes, size = {"accessModes": ["ReadWriteOnce"]}, {"storage": "1Gi"}
    local = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    disk = modes | {"capacity": size, "storageClassName": "local", "hostPath": {"path": "/disk"}}
    wish = modes | {"resources": {"requests": size}, "storageClassName": storage_class}
    return [
        node("a"),
        {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "local"}, **local},
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": disk},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": claim}, "spec": wish},
    ]


_MOUNT = [
    {"name": "settings", "configMap": {"name": "c"}},
    {"name": "v", "persistentVolumeClaim": {"claimName": "datasets"}},
]
_WEB = {"labelSelector": {"matchLabels": {"app": "web"}}}
_APART = {"podAntiAffinity": {REQUIRED: [_WEB | {"topologyKey": HOSTNAME}]}}
_SPREAD = [_WEB | {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
_MISSPELT = [{"key": "spot", "value": "true", "effect": "NoSchedule"}]
_TWO = [node("a"), node("b")]
_FRAGMENTS = [node(name, gpus=4) for name in "ab"] + [app("Pod", f"on-{n}", gpus=2, nodeName=n) for n in "ab"]

CASES = [
    Case("taint", [[node("a", taint="gpu"), app("Pod", "train")]], "train", "Tolerate gpu=yes"),
    Case(
        "wrong toleration",
        [[node("a", taint="spot"), app("Deployment", "web", 2, tolerations=_MISSPELT)]],
        "deployment/web",
        "in place of spot=true",
    ),
    Case(
        "selector and taint of a Job",
        [[node("a", taint="gpu", pool="gpu"), app("Job", "fit", nodeSelector={"pool": "gpus"})]],
        "job/fit",
        "pool=gpu in place of pool=gpus; tolerate",
    ),
    Case(
        "affinity of a StatefulSet",
        [[node("a", disk="ssd"), app("StatefulSet", "db", 2, affinity=_requiring("disk", "SSD"))]],
        "statefulset/db",
        "disk=ssd in place of",
    ),
    Case("request", [[node("a"), app("Pod", "big", cpu="5")]], "big", "from 5 to 4"),
    Case(
        "request, with only pods in the snapshot",
        [[node("a", taint="spot"), app("Deployment", "web", cpu="5")]],
        "deployment/web",
        "from 5 to 4",
        "priorityclasses",
    ),
    Case(
        "request of running replicas",
        [[node("a"), app("Deployment", "web", 3, cpu="1500m")]],
        "deployment/web",
        "to 1333m; set the rollout",
    ),
    Case("bare neighbour", [_FRAGMENTS, [app("Pod", "train", gpus=4)]], "train", "Move default/on-"),
    Case(
        "owned neighbour",
        [[node("a"), app("Deployment", "batch", cpu="3")], [node("b", cpu=3)], [app("Pod", "big", cpu="4")]],
        "big",
        "Move default/batch-",
    ),
    Case(
        "spread",
        [
            [
                node("a", zone="a"),
                node("b", taint="old", zone="b"),
                app("Deployment", "web", 2, topologySpreadConstraints=_SPREAD),
            ]
        ],
        "deployment/web",
        "nodeTaintsPolicy: Honor",
    ),
    Case(
        "rollout",
        [
            [*_TWO, app("Deployment", "web", 2, affinity=_APART)],
            [app("Deployment", "web", 2, cpu="2", affinity=_APART)],
        ],
        "deployment/web",
        "maxUnavailable to 1",
    ),
    Case(
        "anti-affinity",
        [[*_TWO, app("Deployment", "web", 3, affinity=_APART)]],
        "deployment/web",
        "Prefer, not require",
    ),
    Case(
        "priority of a DaemonSet",
        [[node("a"), app("Deployment", "batch", cpu="4")], [app("DaemonSet", "logs")]],
        "daemonset/logs",
        "system-node-critical",
    ),
    Case(
        "new priority",
        [[node("a"), app("Deployment", "batch", cpu="4")], [app("Pod", "urgent")]],
        "urgent",
        "a new PriorityClass",
    ),
    Case(
        "host port",
        [[node("a"), app("DaemonSet", "one", port=9100)], [app("DaemonSet", "two", port=9100)]],
        "daemonset/two",
        "9101",
    ),
    Case("cordon", [[node("a", cordoned=True), app("Pod", "web")]], "web", "Uncordon a"),
    Case(
        "node",
        [[node("a", pool="cpu", zone="a"), app("Pod", "far", nodeSelector={ZONE: "b"})]],
        "far",
        "to pool cpu in b",
    ),
    Case("label", [[node("a"), app("Pod", "web", nodeSelector={"team": "ml"})]], "web", "Label a with team=ml"),
    Case(
        "claim's class",
        [_storage("datasets", "locals"), [app("Pod", "web", volumes=_MOUNT)]],
        "web",
        "StorageClass local in",
    ),
    Case(
        "claim's name",
        [_storage("dataset", "local"), [app("Deployment", "web", volumes=_MOUNT)]],
        "deployment/web",
        "Mount the claim",
    ),
    Case(
        "missing claim",
        [_storage("other", "none"), [app("Pod", "web", volumes=_MOUNT)]],
        "web",
        "Create the missing claim",
    ),
]
