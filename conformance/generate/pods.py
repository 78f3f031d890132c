"""Pods, running and new, and the workloads that make them."""

from conformance.generate import rules, storage
from conformance.generate.dice import APPS, HUGE, IMAGES, PRODUCT, PRODUCTS, ZONES, Dice, manifest
from kubeplace.core.model.objects import ZONE, Obj
from kubeplace.core.model.pod_specs import containers_total
from kubeplace.core.model.quantities import CPU, GPU, MEMORY, STORAGE, amounts, quantity
from kubeplace.core.model.taints import Toleration

OWNERS = {"db": "StatefulSet", "etl": "ReplicaSet", "train": "ReplicationController"}


def new_pod(dice: Dice, name: str) -> Obj:
    pod = _bare(dice, name)
    spec = pod["spec"] = pod["spec"] | _rules(dice, pod["metadata"]["labels"]["app"])
    if dice.chance(0.7, "storage"):
        spec["volumes"] = storage.mounts(dice)
    if dice.chance(1, "priorities"):
        spec |= dice.maybe(0.9, priorityClassName=dice.choice(["mid", "high", "high", "top", "top", "polite"]))
    if dice.chance(0.4, "profiles"):
        spec["schedulerName"] = "second"
    if dice.nodes and dice.chance(0.1, "priorities"):
        pod["status"] = {"nominatedNodeName": dice.choice(dice.nodes)}
    return pod


def running_pod(dice: Dice, number: int) -> Obj:
    pod = _bare(dice, f"old-{number:02}")
    metadata, spec = pod["metadata"], pod["spec"]
    app = metadata["labels"]["app"]
    if dice.chance(0.25):
        spec |= _neighbour_rules(dice, app)
    spec |= {"nodeName": dice.choice(dice.nodes), "tolerations": [Toleration().manifest()]}
    status = pod["status"] = {
        "phase": "Succeeded" if dice.chance(0.08) else "Running",
        "startTime": f"2026-01-01T{number // 60:02}:{number % 60:02}:00Z",
    }
    status["conditions"] = [{"type": "Ready", "status": str(status["phase"] == "Running" and dice.chance(0.9))}]
    if dice.chance(0.12) and status["phase"] == "Running":
        metadata["deletionTimestamp"] = "2026-01-02T00:00:00Z"
    if dice.chance(1, "priorities"):
        spec |= dice.maybe(0.9, priorityClassName=dice.choice(["filler", "low", "low", "mid", "high"]))
    if dice.chance(0.4, "storage"):
        spec["volumes"] = [storage.mount(name) for name in dice.some(storage.BOUND)]
    if dice.chance(0.3, "resources"):
        _start_resize(dice, status)
    return pod


def workload(dice: Dice, kind: str, app: str, name: str) -> Obj:
    """With no replicas yet."""
    labels = {"app": app, "set": name}
    spec = _resources(dice) | (_rules(dice, app) if dice.chance(0.5, "workloads") else {})
    spec |= {"schedulerName": "second"} if dice.chance(0.5, "profiles") else {}
    selector = labels if kind == "ReplicationController" else {"matchLabels": labels}
    body: Obj = {"replicas": 0, "selector": selector, "template": {"metadata": {"labels": labels}, "spec": spec}}
    if kind == "StatefulSet":
        body |= {"podManagementPolicy": "Parallel"}
        if dice.chance(1, "storage"):
            body["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": storage.new_claim_spec(dice)}]
    return manifest(kind, name, spec=body)


def _bare(dice: Dice, name: str) -> Obj:
    app, namespace = dice.choice(APPS), "team" if "storage" not in dice.topics and dice.chance(0.15) else "default"
    metadata: Obj = {"namespace": namespace, "labels": {"app": app, "rev": dice.choice(["r1", "r2"])}}
    if app in OWNERS and namespace == "default" and dice.chance(0.6, "owners"):
        owner = manifest(OWNERS[app], app)
        metadata["labels"]["set"] = app
        metadata["ownerReferences"] = [
            {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": app, "uid": app, "controller": True}
        ]
    return manifest("Pod", name, metadata, spec=_resources(dice))


def _resources(dice: Dice) -> Obj:
    spec: Obj = {"containers": [_container(dice, name) for name in ["main", "extra"][: 1 + dice.chance(0.2)]]}
    if dice.chance(0.2):
        steps = range(dice.randint(1, 3))
        spec["initContainers"] = [
            _container(dice, f"init-{i}") | dice.maybe(0.4, restartPolicy="Always") for i in steps
        ]
    if dice.chance(0.15, "resources"):
        spec["runtimeClassName"] = dice.choice(["sandbox", "isolated"])
    if dice.chance(0.3, "resources"):
        needed = containers_total(spec, _stated)
        extra = amounts({CPU: dice.choice(["100m", "1"]), MEMORY: dice.choice(["64Mi", "2Gi"])})
        whole = {name: quantity(name, needed.get(name, 0) + extra[name]) for name in dice.some([CPU, MEMORY])}
        spec["resources"] = {dice.choice(["requests", "requests", "limits"]): whole}
    if dice.chance(0.15, "neighbours"):
        port = {"containerPort": 80, "hostPort": dice.choice([80, 80, 9100])}
        holder = dice.choice(spec["containers"] + spec.get("initContainers", []))
        holder["ports"] = [port | dice.maybe(0.25, protocol="UDP", hostIP="127.0.0.1")]
    return spec


def _stated(container: Obj) -> dict[str, int]:
    return amounts(container["resources"].get("limits", {}) | container["resources"].get("requests", {}))


def _container(dice: Dice, name: str) -> Obj:
    cpus = ["500m", "1", "1500m", "2"] if "priorities" in dice.topics else ["50m", "250m", "0.5", "1", "1500m", "0"]
    stated = dice.maybe(0.8, cpu=dice.choice(cpus), memory=dice.choice(["64Mi", "500M", "1.5Gi", "4Gi", "1e9"]))
    stated |= dice.maybe(0.1, **{STORAGE: dice.choice(["1Gi", "12Gi"])})
    resources = {"limits" if dice.chance(0.15) else "requests": stated} if stated else {}
    if dice.chance(0.08):
        resources.setdefault("limits", {})[GPU] = dice.choice(["1", "1", "2", "8"])
    if CPU in stated and dice.chance(0.15, "resources"):
        resources.setdefault("limits", {})[HUGE] = dice.choice(["128Mi", "1Gi"])
    return {"name": name, "image": dice.choice([*IMAGES, "nginx", "busybox"]), "resources": resources}


def _rules(dice: Dice, app: str) -> Obj:
    selector = dice.choice([{"disk": "ssd"}, {PRODUCT: dice.choice(PRODUCTS)}, {ZONE: dice.choice(ZONES)}])
    spec = _neighbour_rules(dice, app) | dice.maybe(0.1, nodeSelector=selector)
    spec |= dice.maybe(0.65, tolerations=[rules.toleration(dice) for _ in range(dice.randint(1, 4))])
    if affinity := rules.node_affinity(dice, 0.22):
        spec.setdefault("affinity", {})["nodeAffinity"] = affinity
    return spec


def _neighbour_rules(dice: Dice, app: str) -> Obj:
    if "neighbours" not in dice.topics:
        return {}
    affinity = {kind: terms for kind in ("podAffinity", "podAntiAffinity") if (terms := rules.pod_affinity(dice))}
    spread = dice.maybe(0.3, topologySpreadConstraints=rules.spread(dice, app))
    return spread | ({"affinity": affinity} if affinity else {})


def _start_resize(dice: Dice, status: Obj) -> None:
    """What a kubelet reports while a container still has other resources than its spec asks for."""

    def held() -> Obj:
        return dice.maybe(0.8, cpu=dice.choice(["100m", "2"]), memory=dice.choice(["32Mi", "3Gi"]))

    def report(name: str) -> Obj:
        fixed = {"name": name, "image": "app", "imageID": "", "ready": True, "restartCount": 0}
        return fixed | dice.maybe(0.85, resources={"requests": held()}, allocatedResources=held())

    status |= {"containerStatuses": [report("main")], "initContainerStatuses": [report("init-0")]}
    if dice.chance(0.5):
        reason = dice.choice(["Infeasible", "Deferred"])
        status["conditions"].append({"type": "PodResizePending", "status": "True", "reason": reason})
