"""Whole scenarios: a cluster, a scheduler's configuration, and the steps that bring new pods."""

from typing import NamedTuple

from conformance.generate import configs, devices, pods, storage
from conformance.generate.dice import APPS, HUGE, IMAGES, PRODUCT, PRODUCTS, TAINTS, ZONES, Dice, manifest
from kubeplace.core.model.objects import HOSTNAME, ZONE, Obj, reference_to
from kubeplace.core.model.quantities import GPU, STORAGE
from kubeplace.core.model.taints import EFFECTS, PREFER_NO_SCHEDULE, Taint

_PRIORITIES = {"filler": -10, "low": 10, "mid": 100, "high": 1000, "top": 5000}


class Theme(NamedTuple):
    topics: tuple[str, ...]
    nodes: range = range(8, 20)
    pods_per_node: int = 1


THEMES = {
    "resources": Theme(("resources",), pods_per_node=2),
    "neighbours": Theme(("neighbours", "owners"), pods_per_node=2),
    "workloads": Theme(("workloads", "neighbours")),
    "spreading": Theme(("workloads", "profiles")),
    "storage": Theme(("storage", "workloads")),
    "profiles": Theme(("profiles", "neighbours", "owners", "resources")),
    "preemption": Theme(("priorities", "neighbours", "owners"), range(5, 12), 4),
    "mixed": Theme(("priorities", "profiles", "neighbours", "owners", "resources", "storage"), range(5, 12), 3),
    "devices": Theme(("devices",), range(4, 10)),
    "empty": Theme((), range(1)),
}


def scenario(theme: str, seed: int, steps: int = 40) -> Obj:
    """A step creates a `pod`, or names a workload to `scale` up by one. With `waits`, its victims are slow to go."""
    topics, sizes, pods_per_node = THEMES[theme]
    dice = Dice(f"{theme}-{seed}", topics, sizes)
    workloads = _workloads(dice) if "workloads" in topics else []
    running = [pods.running_pod(dice, number) for number in range(pods_per_node * len(dice.nodes))]
    _part_ports(running)
    objects = [*_policies(dice), *(_node(dice, name) for name in dice.nodes), *workloads]
    objects += storage.objects(dice) if "storage" in topics else []
    objects += devices.objects(dice) if "devices" in topics else []
    objects += _owners(dice, running) if "owners" in topics else []

    def step(number: int) -> Obj:
        if workloads and dice.chance(0.3 if "storage" in topics else 0.85):
            return {"scale": reference_to(dice.choice(workloads))}
        pod = pods.new_pod(dice, f"pod-{number:02}")
        if "devices" in topics:
            pod["metadata"]["namespace"], pod["spec"]["resourceClaims"] = "default", devices.claims(dice)
        return {"pod": pod} | dice.maybe(0.4, waits=True)

    return {
        "config": configs.config(dice) if "profiles" in topics else None,
        "objects": objects + running,
        "steps": [step(number) for number in range(steps if dice.nodes else 1)],
    }


def _part_ports(running: list[Obj]) -> None:
    """Leave host ports to one pod per node. A kubelet would not run two that clash."""
    holders: dict[str, Obj] = {}
    for pod in running:
        for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
            if "ports" in container and holders.setdefault(pod["spec"]["nodeName"], pod) is not pod:
                del container["ports"]


def _node(dice: Dice, name: str) -> Obj:
    labels = {"generation": str(dice.randint(3, 7))} | dice.maybe(0.95, **{HOSTNAME: name, ZONE: dice.choice(ZONES)})
    labels |= dice.maybe(0.5, disk=dice.choice(["ssd", "ssd", "hdd"]))
    room = {
        "cpu": dice.choice(["3920m", "4", "7910m"] + ([] if "priorities" in dice.topics else ["2", "16"])),
        "memory": dice.choice(["7291Mi", "15Gi", "31616456Ki", "64G"]),
        "pods": dice.choice(["5", "17", "110", "110"]),
    } | dice.maybe(0.9, **{STORAGE: dice.choice(["18242267924", "100Gi"])})
    if dice.chance(0.35):
        labels[PRODUCT], room[GPU] = dice.choice(PRODUCTS), dice.choice(["1", "4", "8"])
    if dice.chance(0.5, "resources"):
        room[HUGE] = dice.choice(["0", "1Gi", "4Gi"])
    drawn = dice.some(TAINTS, 3) if dice.chance(0.35) else []
    taints = {(key, dice.choice([*EFFECTS, PREFER_NO_SCHEDULE])): value for key, value in drawn}
    spec = {"taints": [Taint(key, value, effect).manifest() for (key, effect), value in taints.items()]}
    images = [{"names": [image], "sizeBytes": size} for image, size in IMAGES.items() if dice.chance(0.3, "neighbours")]
    status = {"allocatable": room, "capacity": room, "images": images}
    return manifest("Node", name, {"labels": labels}, spec=spec | dice.maybe(0.06, unschedulable=True), status=status)


def _policies(dice: Dice) -> list[Obj]:
    isolation = {"nodeSelector": {"disk": "ssd"}, "tolerations": [{"key": "dedicated", "operator": "Exists"}]}
    found = [
        manifest("Namespace", "team", {"labels": {"tier": "research"}}),
        manifest("RuntimeClass", "sandbox", handler="a", overhead={"podFixed": {"cpu": "250m", "memory": "120Mi"}}),
        manifest("RuntimeClass", "isolated", handler="b", scheduling=isolation),
    ]
    for name, selector in {"web": {"app": "web"}, "canary": {"app": "db", "rev": "r2"}, "external": {}}.items():
        found.append(manifest("Service", name, spec={"selector": selector, "ports": [{"port": 80}]}))
    if "priorities" in dice.topics:
        default = dice.choice([*_PRIORITIES, None])
        found += [manifest("PriorityClass", n, value=v, globalDefault=n == default) for n, v in _PRIORITIES.items()]
        found.append(manifest("PriorityClass", "polite", value=2000, preemptionPolicy="Never"))
        for app in dice.some(APPS, 3):
            limit = {dice.choice(["minAvailable", "maxUnavailable"]): dice.choice([0, 1, 2, 4, "30%", "80%"])}
            found.append(manifest("PodDisruptionBudget", app, spec={"selector": {"matchLabels": {"app": app}}} | limit))
    return found


def _workloads(dice: Dice) -> list[Obj]:
    kinds = ["Deployment", "Deployment", "StatefulSet", dice.choice(["ReplicaSet", "ReplicationController"])]
    return [pods.workload(dice, kind, dice.choice(APPS), f"set-{i}") for i, kind in enumerate(kinds)]


def _owners(dice: Dice, running: list[Obj]) -> list[Obj]:
    """The workloads that some of the pods name as their owner. No controller acts on them."""
    found = []
    for app, kind in pods.OWNERS.items():
        owner = pods.workload(dice, kind, app, app)
        owned = sum(pod["metadata"]["labels"].get("set") == app for pod in running)
        owner["spec"]["replicas"] = owned and owned + dice.randint(0, 1)
        found.append(owner)
    return found
