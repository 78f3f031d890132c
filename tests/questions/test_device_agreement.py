"""On random clusters with devices, the questions agree, and no device is held twice. SEEDS=500 tries more."""

import os
import random

import pytest
from builders import GPU, node, priority_class, workload
from devices import (
    DRIVER,
    EXTENDED,
    TAINTS,
    claim_template,
    claiming,
    device_class,
    held,
    resource_claim,
    resource_slice,
    taint_rule,
    wish,
)
from snapshots import quota

import kubeplace as kp

POOL = {"eks.amazonaws.com/nodegroup": "gpu"}
seeds = pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "12"))))


def random_workload(rng, name, replicas):
    kind, source = (
        rng.choice(["Deployment", "StatefulSet"]),
        rng.choice(["one", "two", "h100", "either", "shared", GPU]),
    )
    fields = {"cpu": rng.choice(["100m", "1", "2"]), **rng.choice([{}, {}, {"priorityClassName": "high"}])}
    if source == GPU:
        return workload(kind, name, replicas, gpu=rng.randint(1, 2), **fields)
    return claiming(workload(kind, name, replicas, **fields), source, claim=source if source == "shared" else None)


def random_cluster(rng):
    objects = [device_class(extendedResourceName=GPU), priority_class("high", 9), resource_claim()]
    objects += [claim_template("one"), claim_template("two", 2), claim_template("h100", model="h100")]
    objects.append(claim_template("either", first_available=[wish(name="best", model="h100"), wish(2, name="other")]))
    for i in range(rng.randint(2, 4)):
        objects += [
            node(f"n{i}", labels=POOL),
            resource_slice(f"n{i}", rng.randint(1, 4), model=rng.choice(["a100", "h100"])),
        ]
    if rng.random() < 0.3:
        objects.append(resource_slice(None, 2, pool="network"))
    if rng.random() < 0.3:
        objects.append(quota(**{f"{DRIVER}.deviceclass.resource.k8s.io/devices": str(rng.randint(3, 9))}))
    owners = [random_workload(rng, f"w{i}", rng.randint(1, 3)) for i in range(rng.randint(1, 3))]
    return kp.load(objects + owners, feature_gates=TAINTS | EXTENDED)


def assert_sound(cluster):
    """Each device has one claim, and the claims' users are the pods with a node, which has their devices."""
    devices = [name for names in held(cluster).values() for name in names]
    assert len(devices) == len(set(devices))
    nodes = dict(cluster.pods.dropna(subset="node")[["pod", "node"]].values)
    reserved = set()
    for claim in (obj for obj in cluster.manifests() if obj["kind"] == "ResourceClaim" and obj.get("status")):
        pools = {result["pool"] for result in claim["status"]["allocation"]["devices"]["results"]} - {"network"}
        for user in claim["status"]["reservedFor"]:
            reserved.add(key := f"default/{user['name']}")
            assert pools <= {nodes[key]}
    assert reserved == nodes.keys()
    assert (cluster.nodes["gpu_requested"] <= cluster.nodes["gpu"]).all()


@seeds
def test_the_questions_agree(seed, tmp_path):
    rng = random.Random(seed)
    placement = kp.schedule(random_cluster(rng))
    cluster = placement.cluster
    assert_sound(cluster)
    cluster.save(tmp_path / "saved.json")
    assert held(kp.load(tmp_path / "saved.json")) == held(cluster) == held(kp.simulate(cluster).cluster)
    for key in cluster.pods[cluster.pods["node"].isna()]["pod"]:
        assert kp.explain(cluster, key).verdict == "stuck"

    new = random_workload(rng, "new", 1)
    new["spec"]["template"]["spec"].pop("priorityClassName", None)
    room, grown = kp.capacity(cluster, new).count, cluster.apply(new)
    fits = kp.explain(grown, f"{new['kind']}/new").verdict == "fits"
    assert fits == (room > 0) == kp.check(cluster, new).ok
    for answer in (kp.schedule, kp.simulate):
        after = answer(grown.scale("new", room + 1)).cluster
        assert_sound(after)
        assert after.pods[after.pods["owner"].str.endswith("/new")]["node"].isna().any()


@seeds
def test_no_device_is_held_twice_in_a_run(seed):
    rng = random.Random(seed)
    cluster, actions = random_cluster(rng), []
    for time in sorted(rng.sample(range(1, 900), 6)):
        at, name = kp.at(time), f"n{rng.randrange(2)}"
        scale, rule = at.scale("w0", rng.randint(0, 5)), at.apply(taint_rule(pool=name))[0]
        actions.append(rng.choice([scale, scale, rule, at.restart("w0"), at.drain(name), at.fail(name)]))
    run = kp.simulate(cluster, [*actions, *([kp.at(950).delete_node("n1")] if seed % 2 else [])])
    for time in sorted(set(run.events["time"]))[::3]:
        assert_sound(run.at(time))
    assert_sound(run.cluster)
    assert held(run.at(run.end)) == held(run.cluster)
    assert held(kp.schedule(run.cluster).cluster) == held(run.cluster)  # no pod slept through a free device
