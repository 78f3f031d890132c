"""What must hold for any pools and any workloads."""

import random

import pytest
from builders import HOST, PREFERRED, REQUIRED, ZONE, workload
from node_pools import ARCH, CAPACITY, POOL, TYPE, apart, app, budget, labels_of_nodes, play, pool, rule, spread, term

import kubeplace as kp

SEEDS = range(8)


def random_pools(rng, after):
    pools = []
    for name in "pqr"[: rng.randint(1, 3)]:
        rules = [
            rule(ARCH, "In", rng.choice(["amd64", "arm64"])),
            rule(CAPACITY, "In", "on-demand"),
            rule(ZONE, "In", *rng.sample("abc", 2)),
            rule("team", "Exists"),
            rule(TYPE, "NotIn", "gpu-1", "gpu-4", "gpu-8", minValues=2),
        ]
        taints = [{"key": "reserved", "effect": rng.choice(["NoSchedule", "PreferNoSchedule"])}]
        template = {"taints": taints} if rng.random() < 0.25 else {}
        limits = {"limits": {"cpu": rng.choice([8, 24, 64])}} if rng.random() < 0.4 else {}
        pools.append(pool(name, rng.sample(rules, rng.randint(0, 3)), template=template, after=after, **limits))
    return pools


def random_workloads(rng):
    objects = [workload("DaemonSet", "logs", cpu="200m", tolerations=[{"operator": "Exists"}])]
    for name in "abcdef"[: rng.randint(2, 6)]:
        wish = {"weight": 1, "preference": {"matchExpressions": [rule(ZONE, "In", rng.choice("abc"))]}}
        rules = [
            {},
            {"nodeSelector": {rng.choice([ZONE, "team"]): rng.choice("abc")}},
            {"nodeSelector": {ARCH: "arm64"}},
            {"tolerations": [{"key": "reserved", "operator": "Exists"}]},
            {"affinity": apart(rng.choice([name, "a"]), rng.choice([HOST, HOST, ZONE]))},
            {"affinity": {"podAffinity": {REQUIRED: [term(rng.choice([name, "a"]), ZONE)]}}},
            {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term(name)}]}}},
            {"affinity": {"nodeAffinity": {PREFERRED: [wish]}}},
            {"topologySpreadConstraints": spread(name, rng.choice([ZONE, HOST]))},
            {"topologySpreadConstraints": spread(name, when="ScheduleAnyway")},
        ]
        size = {"cpu": rng.choice(["100m", "500m", "1", "3", "7"]), "memory": rng.choice(["256Mi", "2Gi", "12Gi"])}
        objects.append(app(name, rng.randint(1, 7), **size, **rng.choice(rules) | rng.choice(rules)))
        if rng.random() < 0.3:
            objects.append(budget(name, maxUnavailable=1))
    return objects


def cores_of_pools(cluster):
    pools = {name: labels[POOL] for name, labels in labels_of_nodes(cluster).items()}
    return cluster.nodes.groupby(cluster.nodes["node"].map(pools))["cpu"].sum()


@pytest.mark.parametrize("seed", SEEDS)
def test_launching_settles_within_the_limits_and_explains_the_rest(seed):
    rng = random.Random(seed)
    pools = random_pools(rng, "Never")
    run = play(pools, random_workloads(rng))
    assert not run.cut_short
    limits = {each["metadata"]["name"]: each["spec"].get("limits", {}).get("cpu", 10_000) for each in pools}
    assert all(cores <= limits[name] for name, cores in cores_of_pools(run.cluster).items())
    for row in run.pending.itertuples():
        assert "Karpenter launches no node. NodePool" in row.message or row.owner.startswith("DaemonSet/")
        assert "all of the pod's rules at once" not in row.message


@pytest.mark.parametrize("seed", SEEDS)
def test_a_forecast_of_no_node_holds_with_a_full_table_of_types(seed):
    rng = random.Random(seed)
    objects = random_pools(rng, "Never"), random_workloads(rng)
    rows = kp.pending(kp.load(*objects))
    refused = rows[rows["detail"].str.contains("Karpenter launches no node")]["workload"]
    pods = play(*objects).cluster.pods
    assert pods[pods["owner"].isin(refused)]["node"].isna().all()


@pytest.mark.parametrize("seed", SEEDS)
def test_consolidation_says_why_each_node_stays(seed):
    rng = random.Random(seed)
    busy = play(random_pools(rng, "0s"), random_workloads(rng), until=62).cluster
    run = play(busy, actions=[kp.at("5m").scale("deployment/a", 1), kp.at("5m").scale("deployment/b", 0)])
    assert not run.cut_short
    assert run.kept.keys() == labels_of_nodes(run.cluster).keys()
    assert not [why for why in run.kept.values() if "its turn" in why or "being removed" in why]
