"""Random clusters, whose fleets are judged by rules written out here and not by kubeplace's scheduler."""

import csv
import math
import random
from collections import Counter
from itertools import combinations

import pytest
from builders import CASES, GPU, HOST, REQUIRED, ZONE, node, pod, workload

import kubeplace as kp
from kubeplace.core.model.quantities import amount

TYPES = list(csv.DictReader((CASES / "fleets/instance-types.csv").read_text().splitlines()))
ARCH = "kubernetes.io/arch"


def about(app, topology):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology}


def random_cluster(rng):
    objects = [
        node("general-1", labels={"pool": "general", ZONE: "a"}),
        node("batch-1", labels={"pool": "batch", ZONE: "b"}, taints=["batch=true:NoSchedule"]),
        workload("DaemonSet", "agent", cpu=rng.choice(["50m", "400m"]), tolerations=[{"operator": "Exists"}]),
    ]
    for i in range(rng.randint(2, 6)):
        app, other = f"app-{i}", f"app-{rng.randrange(i or 1)}"
        spread = {"maxSkew": rng.randint(1, 2), "whenUnsatisfiable": "DoNotSchedule"}
        rules = [
            {},
            {"gpu": 1},
            {"nodeSelector": {ARCH: "amd64"}},
            {"nodeSelector": {ZONE: rng.choice("abc")}},
            {"nodeSelector": {"pool": "batch"}, "tolerations": [{"key": "batch", "operator": "Exists"}]},
            {"topologySpreadConstraints": [about(app, ZONE) | spread]},
            {"topologySpreadConstraints": [about(app, HOST) | spread]},
            {"affinity": {"podAntiAffinity": {REQUIRED: [about(app, HOST)]}}},
            {"affinity": {"podAntiAffinity": {REQUIRED: [about(other, rng.choice([HOST, ZONE]))]}}},
            {"affinity": {"podAffinity": {REQUIRED: [about(other, rng.choice([HOST, ZONE]))]}}},
        ]
        size = {"cpu": f"{rng.choice([100, 500, 900, 2500, 7000])}m", "memory": f"{rng.choice([1, 2, 5, 20])}Gi"}
        made = workload(
            "Deployment", app, rng.choice([1, 2, 3, 7, 15]), **size, **rng.choice(rules) | rng.choice(rules)
        )
        if rng.random() < 0.15:
            made["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
        objects.append(made)
    return objects


def request(each, resource):
    return amount(resource, str(each["spec"]["containers"][0]["resources"]["requests"].get(resource, 0)))


def broken_rules(cluster, margin):
    objects = cluster.manifests()
    nodes = {o["metadata"]["name"]: o for o in objects if o["kind"] == "Node"}
    pods = [o for o in objects if o["kind"] == "Pod" and o["spec"].get("nodeName")]

    def domain(each, key):
        return nodes[each["spec"]["nodeName"]]["metadata"]["labels"].get(key)

    def selected(rule):
        return [p for p in pods if p["metadata"]["labels"]["app"] == rule["labelSelector"]["matchLabels"]["app"]]

    for name, machine in nodes.items():
        here, room = [p for p in pods if p["spec"]["nodeName"] == name], machine["status"]["allocatable"]
        for resource, share in (("cpu", 1 - margin), ("memory", 1 - margin), (GPU, 1)):
            if sum(request(p, resource) for p in here) > amount(resource, room.get(resource, "0")) * share:
                yield f"{name} lacks {resource}"
        if len(here) > int(room["pods"]) or sum("ports" in p["spec"]["containers"][0] for p in here) > 1:
            yield f"{name} is crowded"
        if [p["metadata"]["labels"]["app"] for p in here].count("agent") != 1:
            yield f"{name} lacks its DaemonSet"
    for each in pods:
        name, spec = each["metadata"]["name"], each["spec"]
        wanted = spec.get("nodeSelector", {})
        if any(domain(each, key) != value for key, value in wanted.items()):
            yield f"{name} is against its selector"
        if domain(each, "pool") == "batch" and not any(
            t.get("key") in ("batch", None) for t in spec.get("tolerations", [])
        ):
            yield f"{name} is on a tainted node"
        for kind in ("podAffinity", "podAntiAffinity"):
            for rule in spec.get("affinity", {}).get(kind, {}).get(REQUIRED, []):
                key, others = rule["topologyKey"], [p for p in selected(rule) if p is not each]
                has_company = any(domain(p, key) == domain(each, key) for p in others)
                if has_company != (kind == "podAffinity") and (others or each not in selected(rule)):
                    yield f"{name} is against its {kind}"
        for rule in spec.get("topologySpreadConstraints", []):
            key = rule["topologyKey"]
            eligible = (n["metadata"]["labels"] for n in nodes.values())
            counts = Counter({labels[key]: 0 for labels in eligible if wanted.items() <= labels.items()})
            counts.update(domain(p, key) for p in selected(rule))
            if max(counts.values()) - min(counts.values()) > rule["maxSkew"]:
                yield f"{name} is skewed"


@pytest.mark.parametrize("seed", range(16))
def test_no_fleet_breaks_a_rule_loses_a_pod_or_undercuts_its_bound(seed):
    rng = random.Random(seed)
    cluster, types, margin = (
        kp.load(random_cluster(rng)),
        rng.sample(TYPES[:-3], 4) + TYPES[-3:-2],
        rng.choice([0, 0, 0.05]),
    )
    plan = kp.rightsize(cluster, types, margin=margin, survive=rng.choice([None, None, None, "node", "zone"]))
    assert list(broken_rules(plan.cluster, 0 if "margin is not kept" in str(plan.notes) else margin)) == []
    before, after = (c.pods[~c.pods["pod"].str.contains("agent")] for c in (cluster, plan.cluster))
    assert set(before["pod"]) == set(after["pod"])
    assert set(after["pod"][after["node"].isna()]) == set(plan.unplaced["pod"])
    prices = {kind["name"]: float(kind["price"]) for kind in types}
    assert plan.price == pytest.approx(sum(map(prices.get, plan.nodes["instance_type"])))
    assert plan.lower_bound <= plan.price


def best_price(sizes, apart, types):
    """By trying every way to share the pods out."""
    cheapest = {(): 0.0}
    for count in range(1, len(sizes) + 1):
        for pods in combinations(range(len(sizes)), count):
            cpu, memory = (sum(sizes[i][part] for i in pods) for part in (0, 1))
            able = [price for cores, gibibytes, price in types if cpu <= cores and memory <= gibibytes]
            alone = min(able, default=math.inf) if len(apart.intersection(pods)) < 2 else math.inf
            parts = (part for size in range(1, count) for part in combinations(pods, size))
            shared = (cheapest[part] + cheapest[tuple(i for i in pods if i not in part)] for part in parts)
            cheapest[pods] = min([alone, *shared])
    return cheapest[tuple(range(len(sizes)))]


@pytest.mark.parametrize("seed", range(12))
def test_the_best_fleet_is_between_the_bound_and_the_plan(seed):
    rng = random.Random(seed)
    types = [(cores, cores * rng.choice([2, 4]), round(cores * rng.uniform(0.04, 0.06), 3)) for cores in (3, 5, 8, 13)]
    sizes = [(rng.randint(1, 6), rng.randint(1, 12)) for _ in range(7)]
    apart = set(rng.sample(range(7), rng.choice([0, 3])))
    rule = {"affinity": {"podAntiAffinity": {REQUIRED: [about("db", HOST)]}}}
    pods = [
        pod(f"p{i}", cpu=str(cpu), memory=f"{memory}Gi", **({"labels": {"app": "db"}, **rule} if i in apart else {}))
        for i, (cpu, memory) in enumerate(sizes)
    ]
    table = [{"name": f"t{cpu}", "cpu": cpu, "memory": f"{memory}Gi", "price": price} for cpu, memory, price in types]
    plan, best = kp.rightsize(kp.load(pods), table), best_price(sizes, apart, types)
    assert plan.lower_bound - 1e-9 <= best <= plan.packed.price + 1e-9 <= 1.1 * best
    nodes = [obj for obj in plan.cluster.manifests() if obj["kind"] == "Node"]
    assert plan.price >= plan.packed.price and kp.schedule(kp.load(nodes, pods)).ok
