"""Rules of launching that were read from Karpenter's source."""

import pytest
from builders import HOST, PREFERRED, REQUIRED, ZONE, node, pod, workload
from node_pools import (
    ARCH,
    CAPACITY,
    POOL,
    TYPE,
    USUAL,
    apart,
    app,
    fleet,
    labels_of_nodes,
    machine,
    play,
    pool,
    rule,
    said,
    spread,
    term,
    times,
)

import kubeplace as kp
from kubeplace.addons.karpenter.plan import Plan

EBS_ZONE = "topology.ebs.csi.aws.com/zone"


def test_pods_are_batched_until_a_second_passes_without_one():
    later = [kp.at(at).apply(pod(f"p{i}", cpu="1")) for i, at in enumerate((0.5, 1.2, 5))]
    run = play(pool(), pod("first", cpu="1"), actions=later)
    assert (times(run, "node_ordered"), times(run, "node_added")) == ([2.2, 6], [62.2, 66])
    assert fleet(run) == {"compute-4": 1, "compute-2": 1}


def test_a_batch_ends_after_ten_seconds_however_many_pods_come():
    run = play(pool(), actions=[kp.at(i * 0.75).apply(pod(f"p{i}")) for i in range(15)])
    assert times(run, "node_ordered")[0] == 10


def test_a_pod_takes_the_room_left_on_a_node_on_order():
    run = play(pool(), pod("big", cpu="5"), actions=kp.at(30).apply(pod("small", cpu="2")))
    assert (fleet(run), len(run.pending)) == ({"compute-8": 1}, 0)
    assert "default-new-1 is on its way" in said(play(pool(), pod("big", cpu="5"), until=30))


def test_a_claim_in_a_snapshot_is_a_node_on_order():
    midway = play(pool(), app("web", 3, cpu="1"), until=30).cluster
    run = play(kp.load(midway.manifests()))
    assert (list(labels_of_nodes(run.cluster)), len(run.pending), times(run, "scale_up")) == (["default-new-1"], 0, [])


def test_pools_of_one_weight_go_by_falling_name():
    assert fleet(play(pool("a"), pool("b"), pod("p")), POOL) == {"b": 1}
    assert fleet(play(pool("a", weight=1), pool("b"), pod("p")), POOL) == {"a": 1}


def test_a_start_up_taint_needs_no_toleration_and_delays_the_pod():
    starting = pool(template={"startupTaints": [{"key": "cni", "effect": "NoSchedule"}]})
    run = play(starting, pod("p"), startup_taint_duration="45s")
    assert (times(run, "node_added"), times(run, "bound")) == ([61], [106])
    assert any("start-up taint cni:NoSchedule" in note for note in run.notes)


def test_a_soft_taint_is_tolerated_last():
    shy = pool("shy", weight=9, template={"taints": [{"key": "shy", "effect": "PreferNoSchedule"}]})
    assert fleet(play(shy, pool(), pod("p")), POOL) == {"default": 1}
    assert fleet(play(shy, pod("p")), POOL) == {"shy": 1}


def test_preferences_cost_nodes_unless_they_are_ignored():
    web = app("web", 3, affinity={"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term("web")}]}})
    assert fleet(play(pool(), web)) == {"compute-2": 3}
    assert fleet(play(pool(), web, preference_policy="Ignore")) == {"compute-2": 1}
    limited = play(pool(requirements=[rule(TYPE, "In", "compute-2")], limits={"cpu": 4}), web)
    assert (fleet(limited), len(limited.pending)) == ({"compute-2": 2}, 0)


def test_a_soft_spread_is_kept_if_it_can_be():
    web = app("web", 3, topologySpreadConstraints=spread("web", when="ScheduleAnyway"))
    assert fleet(play(pool(), web), ZONE) == {"a": 1, "b": 1, "c": 1}


def test_spread_counts_the_pods_that_run():
    web = app("web", 4, cpu="1", topologySpreadConstraints=spread("web"))
    run = play(pool(), machine("old", zone="b"), web)
    assert (fleet(run, ZONE), len(run.pending)) == ({"b": 1}, 0)  # the scheduler knows of one zone, and needs no more
    run = play(pool(), machine("old", "compute-2", zone="b"), web)
    assert (set(fleet(run, ZONE)), len(run.pending)) == ({"a", "b", "c"}, 0)


def test_spread_over_hosts_and_capacity_types():
    assert fleet(play(pool(), app("web", 5, topologySpreadConstraints=spread("web", HOST, maxSkew=2)))).total() == 3
    run = play(pool(requirements=[]), app("web", 4, topologySpreadConstraints=spread("web", CAPACITY)))
    assert fleet(run, CAPACITY) == {"spot": 1, "on-demand": 1}


def test_a_zone_that_the_pool_allows_counts_though_no_type_is_sold_there():
    memory = pool(requirements=[rule(TYPE, "In", "memory-2")])
    run = play(memory, app("web", 3, cpu="1", topologySpreadConstraints=spread("web")))
    assert fleet(run, ZONE) == {"a": 1, "b": 1}
    assert f"topology spread (app=web) needs {ZONE}=c" in said(run)


def test_anti_affinity_by_zone_takes_a_batch_for_each_pod():
    run = play(pool(), app("db", 4, affinity=apart("db", ZONE)))
    assert (fleet(run, ZONE), times(run, "node_ordered")) == ({"a": 1, "b": 1, "c": 1}, [1, 11, 21])
    assert f"rules out every {ZONE}" in said(run)


def test_a_pod_keeps_away_from_one_that_will_not_have_it_near():
    assert fleet(play(pool(), app("fussy", cpu="1", affinity=apart("other")), app("other"))) == {"compute-2": 2}


def test_pod_affinity_joins_a_pod_of_the_same_batch():
    cache = app("cache", cpu="2", affinity={"podAffinity": {REQUIRED: [term("web")]}})
    run = play(pool(), cache, app("web", cpu="1"))
    assert (fleet(run), len(run.pending)) == ({"compute-4": 1}, 0)
    assert "must share a node with app=web" in said(play(pool(), cache))


def test_pod_affinity_by_zone_follows_a_running_pod():
    near = app("cache", cpu="4", affinity={"podAffinity": {REQUIRED: [term("db", ZONE)]}})
    running = pod("db", labels={"app": "db"}, nodeName="old")
    assert fleet(play(pool(), machine("old", "compute-2", zone="c"), running, near), ZONE) == {"c": 2}


def storage(zone, key=ZONE):
    reach = {"required": {"nodeSelectorTerms": [{"matchExpressions": [rule(key, "In", zone)]}]}}
    size = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    volume = size | {"capacity": {"storage": "1Gi"}, "nodeAffinity": reach, "csi": {"driver": "d", "volumeHandle": "v"}}
    claim = size | {"volumeName": "v", "resources": {"requests": {"storage": "1Gi"}}}
    bound = {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    return [
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "v"}, "spec": volume},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": bound, "spec": claim},
        pod("db", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
    ]


@pytest.mark.parametrize("key", [ZONE, EBS_ZONE])
def test_a_volume_decides_the_zone(key):
    run = play(pool(), storage("c", key))
    assert (fleet(run, ZONE), len(run.pending)) == ({"c": 1}, 0)
    elsewhere = pool(requirements=[rule(ZONE, "In", "a")])
    assert f"volumes need {ZONE}=c" in said(play(elsewhere, storage("c", key)))


def test_a_storage_class_decides_the_zone():
    metadata, zones = {"name": "fast"}, [{"matchLabelExpressions": [{"key": EBS_ZONE, "values": ["b"]}]}]
    fast = {"provisioner": "ebs", "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": zones}
    _, claim, db = storage("a")
    del claim["spec"]["volumeName"], claim["metadata"]["annotations"]
    claim["spec"]["storageClassName"] = "fast"
    run = play(
        pool(), {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata} | fast, claim, db
    )
    assert (fleet(run, ZONE), len(run.pending)) == ({"b": 1}, 0)


def test_room_is_kept_for_a_daemon_set_that_any_node_of_the_pool_could_run():
    agent = workload("DaemonSet", "agent", cpu="1500m", nodeSelector={ARCH: "arm64"})
    wanted = pod("p", cpu="1", nodeSelector={ARCH: "amd64"})
    assert fleet(play(pool(requirements=USUAL[1:]), agent, wanted)) == {"compute-4": 1}
    assert fleet(play(pool(), agent, wanted)) == {"compute-2": 1}


def test_numbers_in_labels_are_compared():
    types = [{"name": f"g{n}", "cpu": 4, "memory": "8Gi", "price": n, "labels": f"generation={n}"} for n in (4, 5, 6)]
    for operator, kind in (("Gt", "g6"), ("Gte", "g5")):
        assert fleet(play(pool(requirements=[rule("generation", operator, "5")]), pod("p"), types=types)) == {kind: 1}


def test_min_values_can_be_best_effort():
    picky = pool(requirements=[*USUAL, rule(TYPE, "Exists", minValues=5)])
    assert "minValues asks for 5 values of node.kubernetes.io/instance-type" in said(play(picky, pod("p", cpu="20")))
    assert fleet(play(picky, pod("p", cpu="20"), min_values_policy="BestEffort")) == {"compute-32": 1}


def with_port(manifest):
    spec = manifest["spec"].get("template", manifest)["spec"]
    spec["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return manifest


NOT_READY = {"conditions": [{"type": kind, "status": "False"} for kind in ("Ready", "NodeClassReady")]}
NOT_OURS = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [rule(POOL, "DoesNotExist")]}]}}}


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([pool(limits={"cpu": 6}), pod("p", cpu="4")], "limit of 6 CPU leaves 6, and the smallest instance type"),
        ([pool(limits={"nodes": 1}), machine("m", "compute-2"), pod("p", cpu="4")], "limit of 1 node is reached"),
        ([pool(requirements=[], limits={"nvidia.com/gpu": 0}), pod("p", gpu=1)], "limit of 0 nvidia.com/gpu"),
        ([pool(), pod("p", gpu=1)], "no instance type that it allows has nvidia.com/gpu"),
        ([pool(), pod("p", nodeSelector={ARCH: "arm64"})], f"wants {ARCH}=arm64, and the pool requires {ARCH}=amd64"),
        ([pool(labels={"team": "a"}), pod("p", nodeSelector={"teams": "a"})], "Did you mean 'team'?"),
        ([pool(), pod("p", nodeSelector={TYPE: "memory-2", ZONE: "c"})], f"has {TYPE}=memory-2 and {ZONE}=c"),
        ([pool(requirements=[*USUAL, rule(TYPE, "In", "arm-2")]), pod("p")], f"{ARCH}=amd64 and {TYPE}=arm-2"),
        ([pool(), workload("DaemonSet", "d", cpu="2"), pod("p", cpu="31")], "31.9, of which DaemonSets take 2"),
        ([pool(), with_port(workload("DaemonSet", "d")), with_port(pod("p"))], "80/TCP is held on every new node"),
        ([pool() | {"status": NOT_READY}, pod("p")], "not Ready (NodeClassReady is False)"),
        ([pool(replicas=0), pod("p")], "fixed number of replicas"),
        ([pool(), pod("p", nodeSelector={HOST: "gone"})], "selects nodes by name"),
        ([pool(), pod("p", affinity=NOT_OURS)], "asks not to run on Karpenter's nodes"),
        ([pool(), app("p", topologySpreadConstraints=spread("p", "rack"))], "names no value for that label"),
        ([pod("p")], "There is no NodePool"),
    ],
)
def test_each_pool_gives_its_true_reason(objects, words):
    run = play(*objects)
    assert words in said(run)
    assert (len(times(run, "no_scale_up")), times(run, "node_ordered")) == (1, [])


def test_a_raised_limit_lets_a_stuck_pod_go():
    raised = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"}}
    run = play(pool(limits={"cpu": 1}), pod("p"), actions=kp.at("5m").apply(raised | {"spec": {"limits": {"cpu": 8}}}))
    assert (times(run, "node_ordered"), len(run.pending)) == ([311], 0)


def test_pods_that_the_scheduler_never_tries_get_no_node():
    gated = pod("gated", schedulingGates=[{"name": "wait"}])
    claiming = pod("claiming", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
    assert not fleet(play(pool(), gated, claiming))


def test_a_users_filter_holds_for_new_nodes():
    def general_only(pod, node):
        return None if node.labels[TYPE].startswith("general") else "is not general"

    def two_at_most(pod, node):
        return "has two pods" if len(node.pods) >= 2 else None

    profile = kp.Profile(plugins=[kp.Plugin("General", filter=general_only), kp.Plugin("Two", filter=two_at_most)])
    run = play(pool(), app("web", 5), config=profile)
    assert (fleet(run), len(run.pending)) == ({"general-2": 3}, 0)
    never = kp.Profile(plugins=[kp.Plugin("Never", filter=lambda pod, node: "is unlucky")])
    assert "Never: is unlucky" in said(play(pool(), pod("p"), config=never))


def test_a_node_that_the_scheduler_refuses_is_launched_once():
    added = {"addedAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [rule("blessed", "Exists")]}]}}}
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"pluginConfig": [{"name": "NodeAffinity", "args": added}]}],
    }
    run = play(pool(after="0s"), pod("p"), config=config)
    assert (fleet(run), run.cut_short) == ({"compute-2": 1}, False)
    assert "expects it to fit default-new-1" in said(run)


def test_without_a_table_the_types_are_those_of_the_nodes():
    run = play(pool(), machine("m", "compute-4"), app("web", 3, cpu="3"), types=None)
    assert fleet(run) == {"compute-4": 3}
    assert any("Others may exist" in note for note in run.notes)


def test_a_requirement_that_the_table_cannot_answer_is_not_checked():
    run = play(pool(requirements=[rule("karpenter.k8s.aws/instance-category", "In", "c")]), pod("p"))
    assert any("karpenter.k8s.aws/instance-category" in note for note in run.unchecked)
    assert not play(pool(), pod("p")).unchecked
    assert "no NodePool is loaded" in play(node("n")).unchecked[0]


def test_a_node_that_never_registers_is_ordered_again():
    run = play(pool(), pod("p"), boot="20m", until="20m")
    assert (times(run, "order_failed"), times(run, "node_ordered")) == ([901], [1, 911])


def test_a_node_is_paid_for_from_its_order_at_its_offerings_price():
    run = play(pool(), machine("old", "compute-2"), pod("p", cpu="3"), until=3601)
    assert run.summary["cost"] == pytest.approx(0.087 * 3601 / 3600 + 0.171)


def test_the_seed_picks_among_zones_of_one_price():
    assert {next(iter(fleet(play(pool(), pod("p"), seed=seed), ZONE))) for seed in range(12)} == {"a", "b", "c"}


def test_an_action_may_name_nodes_that_are_yet_to_come():
    run = play(pool(), app("web"), actions=[kp.at("5m").drain(f"{POOL}=default")])
    assert (times(run, "node_added"), len(run.pending)) == ([61, 361], 0)


def test_a_queue_behind_a_limit_is_not_tried_whole_for_each_node(monkeypatch):
    sizes, place = [], Plan.place

    def counting(plan, pods, *max_claims):
        if plan.removed:
            sizes.append(len(pods))
        place(plan, pods, *max_claims)

    monkeypatch.setattr(Plan, "place", counting)
    limited = pool(after="0s", limits={"cpu": 8}, requirements=[rule(TYPE, "In", "compute-2")])
    run = play(limited, [pod(f"p{i}", cpu="1", labels={"job": str(i)}) for i in range(200)])
    assert (len(run.pending), max(sizes) < 20) == (196, True)


def test_a_pool_that_an_action_adds_is_used_and_judged():
    run = play(pod("p"), actions=kp.at(30).apply(pool()))
    assert (len(run.pending), run.unchecked) == (0, [])
    assert "static NodePool" in play(pod("p"), actions=kp.at(30).apply(pool(replicas=1))).unchecked[0]


def test_no_node_comes_in_a_zone_until_it_is_back():
    web = app("web", nodeSelector={ZONE: "a"})
    run = play(pool(), machine("a"), machine("b", zone="b"), web, actions=[kp.at(1).fail(f"{ZONE}=a")])
    assert (run.summary["nodes_added"], len(run.pending)) == (0, 1)
    actions = [kp.at(1).fail(f"{ZONE}=a"), kp.at("1h").recover(f"{ZONE}=a")]
    back = play(pool(), machine("a"), machine("b", zone="b"), web, actions=actions)
    assert back.pending.empty and not (back.events.query("event == 'node_added'")["time"] < 3600).any()
