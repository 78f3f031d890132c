"""Scale-down keeps its simulated moves from scan to scan. They must stay moves that the filters would pass."""

import random

import pytest
from builders import HOST, REQUIRED, ZONE, workload
from timelines import budget, member, seen

import kubeplace as kp
from kubeplace import Autoscaler, NodeGroup, at
from kubeplace.addons.cluster_autoscaler.unneeded import Unneeded
from kubeplace.core.scheduler.scheduler import Scheduler


def rules(dice, app):
    own = {"labelSelector": {"matchLabels": {"app": app}}}
    spread = own | {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    return dice.choice(
        [
            {},
            {},
            {"nodeSelector": {ZONE: dice.choice("abc")}},
            {"topologySpreadConstraints": [spread]},
            {"affinity": {"podAntiAffinity": {REQUIRED: [own | {"topologyKey": dice.choice([HOST, HOST, ZONE])}]}}},
        ]
    )


def random_run(seed):
    dice = random.Random(seed)
    nodes = [member(f"n{i}", labels={ZONE: "abc"[i % 3]}) for i in range(12)]
    apps = [f"app{i}" for i in range(7)]
    work = [
        workload("Deployment", app, dice.randint(1, 5), cpu=dice.choice(["200m", "500m", "900m"]), **rules(dice, app))
        for app in apps
    ]
    cluster = kp.schedule(kp.load(nodes, work, budget("app0", maxUnavailable=1))).cluster
    actions = [at(dice.randrange(900)).scale(dice.choice(apps), dice.randint(0, 7)) for _ in range(8)]
    actions += [at(dice.randrange(900)).cordon(f"n{dice.randrange(12)}") for _ in range(2)]
    actions.append(at(dice.randrange(900)).taint(f"n{dice.randrange(12)}", "x:NoSchedule"))
    flags = {"scale_down_unneeded_time": dice.choice(["3m", "10m"]), "unremovable_node_recheck_timeout": "1m"}
    return kp.simulate(cluster, actions, "2h", autoscaler=Autoscaler([NodeGroup("general", max=12)], **flags))


def faults_of_the_moves(unneeded):
    """What a scheduler that starts afresh finds wrong with the places of the unneeded nodes' pods."""
    real, imagined = unneeded._world.store, unneeded._moves._snapshot.store
    for name in unneeded.listed.occupied:
        for pod in real.pods_on(name):
            place = imagined.pods[pod.key].node if pod.key in imagined.pods else None
            if place is None or place in unneeded.listed.since or real.nodes[place].cordoned:
                yield f"{pod.key} of {name} is moved to {place}"
                continue
            fresh = Scheduler(imagined.copy(), kp.Profile())
            if imagined.requested(place)["cpu"] > real.nodes[place].allocatable["cpu"]:
                yield f"{place} is overfull"
            fresh.state.remove(pod.key)
            is_spread = pod.spec.spread  # a later move may skew an earlier one, in the real autoscaler too
            if not is_spread and fresh.framework_for(pod).failing(pod.unbound())[fresh.state.table.rows[place]]:
                yield f"{pod.key} does not fit {place}"


@pytest.mark.parametrize("seed", range(10))
def test_every_scan_leaves_each_moved_pod_a_place(seed, monkeypatch):
    update, checked = Unneeded.update, []

    def update_and_check(unneeded, *arguments):
        update(unneeded, *arguments)
        if unneeded.listed.occupied:
            checked.append(list(faults_of_the_moves(unneeded)))

    monkeypatch.setattr(Unneeded, "update", update_and_check)
    run = random_run(seed)
    assert checked and not any(checked)
    assert run.summary["nodes_removed"]


def test_a_node_with_many_pods_is_unneeded_at_the_first_scan():
    nodes = [member(f"n{i}", cpu="64") for i in range(8)]
    cluster = kp.schedule(kp.load(nodes, workload("Deployment", "tiny", 400, cpu="10m", memory="1Mi"))).cluster
    run = kp.simulate(cluster, until="1m", autoscaler=Autoscaler([NodeGroup("general")]))
    assert seen(run, "node_unneeded") == [seen(run, "node_unneeded")[0]] * 4  # 110 pods to a node
    assert seen(run, "node_unneeded")[0] <= 10
