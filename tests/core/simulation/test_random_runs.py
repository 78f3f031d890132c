"""What must hold in any run, tried on random clusters and actions."""

import random

import pytest
from builders import HOST, REQUIRED, ZONE, node, priority_class, workload
from timelines import budget

import kubeplace as kp
from kubeplace import at
from kubeplace.core.model import budgets_in
from kubeplace.core.simulation.nodes.kubelets import Kubelets

NODES, APPS = [f"n{i}" for i in range(6)], [f"app{i}" for i in range(6)]


def random_app(dice, name):
    selector = {"labelSelector": {"matchLabels": {"app": dice.choice([name, name, dice.choice(APPS)])}}}
    term = selector | {"topologyKey": dice.choice([HOST, ZONE])}
    spread = term | {
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": dice.choice(["Honor", "Ignore"]),
    }
    rules = [
        {},
        {"topologySpreadConstraints": [spread]},
        {"topologySpreadConstraints": [spread]},
        {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}},
        {"affinity": {"podAffinity": {REQUIRED: [term]}}},
        {"nodeSelector": {"disk": "ssd"}},
        {"priorityClassName": "high"},
    ]
    kind = dice.choice(["Deployment", "Deployment", "StatefulSet", "Job"])
    return workload(kind, name, dice.randint(1, 6), cpu=dice.choice(["500m", "1", "2"]), **dice.choice(rules))


def random_run(seed):
    dice = random.Random(seed)
    nodes = [node(name, labels={ZONE: "abc"[i % 3], "pool": "p"}) for i, name in enumerate(NODES)]
    apps = [random_app(dice, name) for name in APPS]
    others = [priority_class("high", 9), budget("app0", maxUnavailable=1), workload("DaemonSet", "logs")]
    actions, names = [at(2000).delete_node("n5")], NODES[:5]
    for _ in range(12):
        then, name, app = at(dice.randrange(1500)), dice.choice(names), dice.choice(apps)
        target = f"{app['kind']}/default/{app['metadata']['name']}"
        actions.append(dice.choice([
            then.fail(name), then.recover(name), then.not_ready(name), then.drain(name), then.uncordon(name),
            then.label(name, "disk=ssd"), then.label(name, f"{ZONE}=d"), then.scale(target, dice.randrange(8)),
            then.restart("daemonset/logs" if app["kind"] == "Job" else target), then.use(target, "memory=9Gi"),
            [then.taint(name, "x:NoExecute"), at(1600).taint(name, "x:NoExecute"), at(1600).taint(name, "x-")],
        ]))  # fmt: skip
    autoscaler = kp.Autoscaler() if seed % 2 else None
    return kp.simulate(kp.load(nodes, apps, others), actions, until=6000, autoscaler=autoscaler, seed=seed)


@pytest.mark.parametrize("seed", range(24))
def test_no_pod_sleeps_through_its_chance_and_no_node_is_overfull(seed):
    run = random_run(seed)
    times = sorted(set(run.events["time"]))
    for time in random.Random(seed).sample(times, min(len(times), 6)):
        cluster = run.at(time)
        assert (cluster.nodes["cpu_requested"] <= cluster.nodes["cpu"]).all()
        for key in cluster.pods[cluster.pods["node"].isna()].drop_duplicates("owner")["pod"]:
            assert not kp.explain(cluster, key).feasible, f"{key} at {time}"
    assert run.at(run.end).pods.equals(run.cluster.pods)
    assert run.at(run.end).nodes.equals(run.cluster.nodes)


def test_the_same_seed_gives_the_same_run():
    assert random_run(3).events.equals(random_run(3).events)


def random_upgrade(seed):
    dice = random.Random(seed)
    nodes = [node(name, labels={ZONE: "abc"[i % 3], "pool": "p"}) for i, name in enumerate(NODES)]
    apps = [workload(dice.choice(["Deployment", "StatefulSet"]), name, dice.randint(2, 5), cpu="700m") for name in APPS]
    limits = [{"maxUnavailable": 1}, {"maxUnavailable": "50%"}, {"minAvailable": 1}, {"minAvailable": "30%"}]
    budgets = [budget(name, **dice.choice(limits)) for name in APPS]
    surge, unavailable = dice.choice([(1, 0), (3, 0), (0, 1), (2, 2)])
    actions = [at(dice.random()).replace_nodes("p", surge, unavailable, boot=dice.randrange(60))]
    for app in dice.sample(APPS, 3):
        actions.append(dice.choice([at(dice.randrange(300)).restart(app), at(dice.randrange(300)).scale(app, 4)]))
    cluster = kp.schedule(kp.load(nodes, apps, budgets, workload("DaemonSet", "logs"))).cluster
    return kp.simulate(cluster, actions, startup=dice.randrange(40), seed=seed), surge, unavailable


@pytest.mark.parametrize("seed", range(12))
def test_an_upgrade_ends_within_its_surge_and_every_budget(seed, monkeypatch):
    delete, allowed = Kubelets.delete, []

    def count_afresh(kubelets, key, cause, **options):
        store = kubelets._world.store
        if cause == "drain" and (pod := store.pods[key]).healthy:
            allowed.extend(each.disruptions_allowed(store) for each in budgets_in(store) if pod in each.pods(store))
        delete(kubelets, key, cause, **options)

    monkeypatch.setattr(Kubelets, "delete", count_afresh)
    run, surge, unavailable = random_upgrade(seed)
    assert min(allowed) > 0
    assert (run.problems, run.unchecked) == ([], [])
    assert not set(run.cluster.nodes["node"]) & set(NODES)
    sizes = len(NODES) + run.events["event"].map({"node_added": 1, "node_removed": -1}).dropna().cumsum()
    assert sizes.between(len(NODES) - unavailable, len(NODES) + surge).all()
