"""What is kept between bindings must equal what is worked out afresh."""

import random

import pytest
from builders import PREFERRED, ZONE, node, pod

import kubeplace as kp
from kubeplace.core.cluster.cluster import store_of
from kubeplace.core.io.config import read_config
from kubeplace.core.model.taints import Taint
from kubeplace.core.scheduler.cache import score_cache
from kubeplace.core.scheduler.scheduler import Scheduler


def scoring(strategy, weight=1, **arguments):
    resources = [{"name": "cpu", "weight": 2}, {"name": "memory"}, {"name": "nvidia.com/gpu", "weight": 3}]
    args = {"scoringStrategy": {"type": strategy, "resources": resources, **arguments}}
    profile = {
        "plugins": {"score": {"enabled": [{"name": "NodeResourcesFit", "weight": weight}]}},
        "pluginConfig": [{"name": "NodeResourcesFit", "args": args}],
    }
    return {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": [profile]}


CONFIGS = {
    "default": None,
    "packing": scoring("MostAllocated"),
    "too heavy for 16 bits": scoring("LeastAllocated", weight=5000),
    "shaped": scoring(
        "RequestedToCapacityRatio",
        requestedToCapacityRatio={"shape": [{"utilization": 0, "score": 1}, {"utilization": 100, "score": 9}]},
    ),
}


def top_scorers(scheduler, pod):
    framework = scheduler.fork().framework_for(pod)
    feasible = framework.feasible(pod)
    if not len(feasible.rows):
        return []
    totals = sum(framework.scores(feasible).values())
    return feasible.rows[totals == totals.max()].tolist()


@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize("most_lines", [1, 3, 192])
def test_the_top_scorers_stay_right_as_pods_come_and_go(monkeypatch, config, most_lines):
    """Few shapes make many twins. Pods leave in bursts, some longer than the state's journal."""
    monkeypatch.setattr(score_cache, "_MAX_LINES", most_lines)
    monkeypatch.setattr(score_cache, "_BATCH", 4)
    dice = random.Random(most_lines)
    nodes = [node(f"n{i:02}", cpu="48"[i % 2], pods="6", gpu=2 * (i % 3 == 0)) for i in range(12)]
    sizes = [{"cpu": c, "memory": m, "gpu": g} for c in ("0", "1", "3") for m in ("0", "5Gi") for g in (0, 0, 1)]
    pods = [pod(f"p{i}", **dice.choice(sizes)) for i in range(300)]
    scheduler = Scheduler(store_of(kp.load(nodes, pods)).copy(), read_config(CONFIGS[config]))
    running, stuck = [], 0
    for each in list(scheduler.store.pods.values()):
        assert scheduler.framework_for(each).best(each).tolist() == top_scorers(scheduler, each)
        if chosen := scheduler.choose(each):
            running.append(scheduler.bind(each, chosen).key)
        stuck += not chosen
        for _ in range(min(dice.choices([0, 1, 6, 40], [85, 10, 4, 1])[0], len(running))):
            scheduler.state.remove(running.pop(dice.randrange(len(running))))
    assert 0 < stuck < 250


def test_a_new_size_of_pod_is_not_scored_from_a_node_that_has_filled_since():
    """Node a comes to hold what b once did, but the large pod was first scored when b was fuller."""
    pods = [*(pod(f"small{i}", cpu="1") for i in range(4)), pod("large", cpu="2")]
    scheduler = Scheduler(store_of(kp.load(node("a", cpu="4"), node("b", cpu="4"), pods)).copy(), kp.Profile())
    *small, large = scheduler.store.pods.values()
    scheduler.choose(small[0])
    scheduler.bind(small[0], "b")
    scheduler.choose(small[1])
    scheduler.bind(small[1], "b")
    scheduler.bind(small[2], "b")
    assert scheduler.choose(large) == "a"
    scheduler.bind(small[3], "a")
    assert scheduler.choose(large) == "a"


@pytest.mark.parametrize("seed", range(4))
def test_the_top_scorers_stay_right_as_nodes_are_tainted_and_cordoned(seed):
    dice = random.Random(seed)
    nodes = [node(f"n{i}", cpu="64", labels={ZONE: "abc"[i % 3]}) for i in range(6)]
    spread = {"maxSkew": 1, "topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "a"}}}
    specs = [{}, {"tolerations": [{"key": "x", "operator": "Exists"}]}] + [
        {"topologySpreadConstraints": [spread | {"whenUnsatisfiable": strictness, "nodeTaintsPolicy": policy}]}
        for strictness in ("DoNotSchedule", "ScheduleAnyway")
        for policy in ("Honor", "Ignore")
    ]
    pods = [pod(f"p{i}", labels={"app": "a"}, **dice.choice(specs)) for i in range(150)]
    scheduler = Scheduler(store_of(kp.load(nodes, pods)).copy(), kp.Profile())
    taints = [[], [], [Taint("x", effect="NoSchedule")], [Taint("x", effect="PreferNoSchedule")]]
    for each in list(scheduler.store.pods.values()):
        assert scheduler.framework_for(each).best(each).tolist() == top_scorers(scheduler, each)
        if chosen := scheduler.choose(each):
            scheduler.bind(each, chosen)
        changed = scheduler.store.nodes[f"n{dice.randrange(6)}"]
        changed = changed.with_taints(dice.choice(taints)).with_cordon(dice.random() < 0.1)
        scheduler.store.nodes[changed.name] = changed
        scheduler.taints_changed([changed])
    assert len(scheduler.state.frameworks) == len(specs)


def prefers(weight, zone):
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    return {"weight": weight, "preference": term}


@pytest.mark.parametrize(
    "spec",
    [
        {"affinity": {"nodeAffinity": {PREFERRED: [prefers(-100, "a"), prefers(1, "b")]}}},
        {"topologySpreadConstraints": [{"topologyKey": ZONE, "maxSkew": -900, "whenUnsatisfiable": "ScheduleAnyway"}]},
        {"cpu": "-4000"},
    ],
)
def test_no_score_of_an_edited_snapshot_can_open_or_shut_a_node(spec):
    """Failing nodes are marked in the sign of the total, so no figure that the API server refuses may reach it."""
    nodes = [
        node(name, memory=room, labels={ZONE: name}) for name, room in {"a": "1Gi", "b": "1Gi", "c": "1Mi"}.items()
    ]
    pods = [pod(f"p{i}", memory="1Gi", **spec) for i in range(3)]
    for each in pods:
        each["metadata"]["uid"] = each["metadata"]["name"]
    assert sorted(kp.schedule(kp.load(nodes, pods)).pods["node"].dropna()) == ["a", "b"]


def test_a_pod_with_preferences_stays_pending_where_there_is_no_node():
    term = {"labelSelector": {}, "topologyKey": ZONE}
    wish = {"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}}
    [message] = kp.schedule(kp.load(pod("p", affinity=wish))).pods["message"]
    assert message == "no nodes available to schedule pods"


def test_one_question_never_answers_for_the_nodes_of_the_one_before():
    """The node table is carried from one cluster to the next where it can be."""
    asking = pod("p", cpu="2", nodeSelector={"disk": "ssd"})
    ssd = {"labels": {"disk": "ssd"}}
    base = kp.load(node("a", **ssd), node("b", **ssd), asking)
    variants = [
        (base.taint("a", "x:NoSchedule"), ["b"]),
        (base.cordon("b"), ["a"]),
        (base.label("a", "disk-"), ["b"]),
        (base.apply(node("b", cpu="1", **ssd)), ["a"]),
        (base.delete("node/b").apply(node("c", **ssd)), ["a", "c"]),
    ]
    for cluster, feasible in variants:
        assert kp.explain(base, "p").feasible == ["a", "b"]
        assert kp.explain(cluster, "p").feasible == feasible
