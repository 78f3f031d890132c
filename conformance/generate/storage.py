"""Classes, drivers, volumes and claims, in good health and in bad."""

from conformance.generate.dice import ZONES, Dice, manifest, within
from kubeplace.core.model.objects import HOSTNAME, ZONE, Obj
from kubeplace.core.model.storage import BIND_COMPLETED, CLAIM, CLASS, NO_PROVISIONER, SELECTED_NODE, VOLUME
from kubeplace.core.schema.parts import DEFAULT_CLASS

DISK, POOLED = "disk.example.com", "pooled.example.com"
BOUND, WAITING = [f"data-{i}" for i in range(16)], [f"new-{i}" for i in range(24)]
_BROKEN = ["missing", "immediate", "lost", "deleted", "orphan", "half-bound", "classless"]


def objects(dice: Dice) -> list[Obj]:
    found = [*_classes(dice), *(_drivers(dice, node) for node in dice.nodes)]
    for name in BOUND:
        found += _bound_pair(dice, name)
    for name in WAITING:
        chosen = dice.maybe(0.1, annotations={SELECTED_NODE: dice.choice(dice.nodes)})
        found.append(manifest(CLAIM, name, chosen, spec=new_claim_spec(dice)))
    found += [_local_volume(dice, number) for number in range(14)]
    for name in dice.sample(BOUND, 3):
        spec = {"attacher": DISK, "nodeName": dice.choice(dice.nodes), "source": {"persistentVolumeName": f"pv-{name}"}}
        found.append(manifest("VolumeAttachment", name, spec=spec))
    return found + _broken_claims(dice)


def mount(claim: str) -> Obj:
    return {"name": claim, "persistentVolumeClaim": {"claimName": claim}}


def mounts(dice: Dice) -> list[Obj]:
    groups = dice.choices([BOUND, WAITING, _BROKEN], [5, 5, 1.5], k=dice.randint(1, 2))
    volumes = [mount(claim) for claim in dict.fromkeys(map(dice.choice, groups))]
    if dice.chance(0.2):
        volumes.append({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": new_claim_spec(dice)}}})
    return volumes


def new_claim_spec(dice: Dice) -> Obj:
    spec = _claim_spec(dice.choice(["5Gi", "12Gi", "20Gi"]), dice.choice(["zonal", "local", "local", "pooled"]))
    if dice.chance(0.15):
        del spec["storageClassName"]
    return spec | dice.maybe(0.08, selector={"matchLabels": {"speed": "fast"}}, volumeMode="Block")


def _claim_spec(size: str, class_name: str, mode: str = "ReadWriteOnce") -> Obj:
    return {"accessModes": [mode], "storageClassName": class_name, "resources": {"requests": {"storage": size}}}


def _classes(dice: Dice) -> list[Obj]:
    waits: Obj = {"volumeBindingMode": "WaitForFirstConsumer"}
    zones = [{"matchLabelExpressions": [{"key": ZONE, "values": dice.some(ZONES)}]}]
    found = [
        manifest(CLASS, "now", provisioner=DISK),
        manifest(CLASS, "anywhere", {"annotations": {DEFAULT_CLASS: "true"}}, provisioner=DISK, **waits),
        manifest(CLASS, "zonal", provisioner=DISK, allowedTopologies=zones, **waits),
        manifest(CLASS, "local", provisioner=NO_PROVISIONER, **waits),
        manifest(CLASS, "pooled", provisioner=POOLED, **waits),
        manifest("CSIDriver", POOLED, spec={"storageCapacity": True}),
    ]
    for zone in ZONES:
        offer = dice.maybe(0.9, nodeTopology={"matchLabels": {ZONE: zone}}, capacity=dice.choice(["10Gi", "100Gi"]))
        offer |= dice.maybe(0.3, maximumVolumeSize="15Gi")
        found.append(manifest("CSIStorageCapacity", zone, storageClassName="pooled", **offer))
    return found


def _drivers(dice: Dice, node: str) -> Obj:
    drivers = [
        {"name": name, "nodeID": node, "topologyKeys": [ZONE]}
        | dice.maybe(0.9, allocatable={"count": dice.choice([1, 2, 3, 25])})
        for name in (DISK, POOLED)
    ]
    return manifest("CSINode", node, spec={"drivers": drivers})


def _reach(key: str, values: list[str]) -> Obj:
    return {"required": {"nodeSelectorTerms": [within(key, values)]}}


def _bound_claim(name: str, mode: str = "ReadWriteOnce") -> Obj:
    spec = _claim_spec("10Gi", "now", mode) | {"volumeName": f"pv-{name}"}
    return manifest(CLAIM, name, {"annotations": {BIND_COMPLETED: "yes"}}, spec=spec, status={"phase": "Bound"})


def _bound_pair(dice: Dice, name: str) -> list[Obj]:
    mode = dice.choice(["ReadWriteOnce", "ReadWriteOnce", "ReadWriteOncePod"])
    spec = {
        "accessModes": [mode],
        "capacity": {"storage": "10Gi"},
        "storageClassName": "now",
        "csi": {"driver": DISK, "volumeHandle": name},
        "claimRef": {"namespace": "default", "name": name},
    } | dice.maybe(0.5, nodeAffinity=_reach(ZONE, dice.some(ZONES)))
    key = dice.choice([ZONE, ZONE, "failure-domain.beta.kubernetes.io/zone"])
    labels = dice.maybe(0.3, labels={key: "__".join(dice.some(ZONES))})
    return [manifest(VOLUME, f"pv-{name}", labels, spec=spec, status={"phase": "Bound"}), _bound_claim(name, mode)]


def _local_volume(dice: Dice, number: int) -> Obj:
    spec = {
        "accessModes": ["ReadOnlyMany" if dice.chance(0.1) else "ReadWriteOnce"],
        "capacity": {"storage": f"{10 + number}Gi"},  # all different, as kube-scheduler breaks ties by chance
        "storageClassName": dice.choice(["local", "local", "local", "zonal"]),
        "local": {"path": "/mnt/disk"},
        "nodeAffinity": _reach(HOSTNAME, dice.some(dice.nodes, 3)),
    } | dice.maybe(0.1, volumeMode="Block", claimRef={"namespace": "default", "name": WAITING[number]})
    status = {"phase": "Released" if dice.chance(0.1) else "Available"}
    return manifest(VOLUME, f"local-{number}", dice.maybe(0.4, labels={"speed": "fast"}), spec=spec, status=status)


def _broken_claims(dice: Dice) -> list[Obj]:
    volume, deleted = _bound_pair(dice, "deleted")
    deleted["metadata"]["deletionTimestamp"] = "2026-01-02T00:00:00Z"
    return [
        volume,
        deleted,
        manifest(CLAIM, "immediate", spec=_claim_spec("1Gi", "now")),
        manifest(CLAIM, "classless", spec=_claim_spec("1Gi", dice.choice(["", "absent"]))),
        manifest(CLAIM, "half-bound", spec=_claim_spec("1Gi", "zonal") | {"volumeName": "pv-half-bound"}),
        _bound_claim("lost") | {"status": {"phase": "Lost"}},
        _bound_claim("orphan"),
    ]
