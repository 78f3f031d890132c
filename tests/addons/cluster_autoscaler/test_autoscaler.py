"""The autoscaler's rules that no recording covers."""

import pytest
from builders import ZONE, node, pod, workload
from timelines import GROUP, annotated, budget, member, on, running, seen

import kubeplace as kp
from kubeplace import Autoscaler, NodeGroup, at


def group(name="general", **options):
    return NodeGroup(name, **{"cpu": 4, "memory": "16Gi"} | options)


def grown(objects, groups, actions=(), **flags):
    return kp.simulate(kp.load(objects), actions, autoscaler=Autoscaler(groups, **flags))


def beside_a_busy_node(*objects, actions=(), until=None, **flags):
    """The objects run on n1, which is under-used."""
    busy = [member("busy", cpu="64"), pod("load", cpu="40", nodeName="busy")]
    cluster = running([member("n1")], *objects, busy)
    return kp.simulate(cluster, actions, until, autoscaler=Autoscaler([NodeGroup("general")], **flags))


def test_a_node_comes_after_the_scan_and_the_boot_and_goes_after_the_timers():
    run = grown([workload("Deployment", "web", 1)], [group(price=3.6)], [at("1h").scale("deployment/web", 0)])
    assert (seen(run, "scale_up"), seen(run, "node_added"), seen(run, "bound")) == ([10], [190], [190])
    assert seen(run, "scale_up", "detail") == ["pod triggered scale-up: [{general 0->1 (max: 10)}]"]
    assert (seen(run, "node_unneeded"), seen(run, "node_removed")) == ([3800], [4405])  # a recheck is 5m apart
    assert run.summary["cost"] == pytest.approx(4.395)


def test_gpu_pods_hold_up_the_others_for_30_seconds():
    run = grown([pod("train", gpu=1), pod("web")], [group(gpu=1)])
    assert seen(run, "scale_up") == [30]


@pytest.mark.parametrize(
    ("flags", "notes"), [({"new_pod_scale_up_delay": "95s"}, {}), ({}, {"pod_scale_up_delay": "95s"})]
)
def test_young_pods_can_be_told_to_wait(flags, notes):
    assert seen(grown([annotated(pod("p"), **notes)], [group()], **flags), "scale_up") == [100]


@pytest.mark.parametrize(("cpu", "added"), [("7900m", 1), ("7901m", 0)])
def test_an_empty_group_is_imagined_with_kube_proxy(cpu, added):
    run = grown([pod("p", cpu=cpu)], [group(cpu=8)])
    assert run.summary["nodes_added"] == added
    assert any("kube-proxy" in note for note in run.notes) != added


def test_a_live_member_is_imagined_without_it():
    run = grown([member("n1"), pod("a", cpu="4", nodeName="n1"), pod("b", cpu="4")], [NodeGroup("general")])
    assert run.summary["nodes_added"] == 1


def test_daemon_sets_take_their_share_of_a_node_from_zero():
    run = grown([workload("DaemonSet", "logs", cpu="1500m"), workload("Deployment", "web", 4, cpu="1")], [group()])
    assert len(seen(run, "scale_up")) == 1
    assert (run.summary["nodes_added"], run.summary["pending"], len(run.cluster.pods)) == (2, 0, 6)


def test_startup_taints_are_dropped_from_a_template():
    tainted = group(taints="startup-taint.cluster-autoscaler.kubernetes.io/cni:NoSchedule")
    assert grown([pod("p")], [tainted]).summary["pending"] == 0


@pytest.mark.parametrize(
    ("flags", "added", "why"),
    [
        ({"cores_total": "0:9"}, 2, "1 max cluster cpu limit reached"),
        ({"memory_total": (0, 16)}, 1, "1 max cluster memory limit reached"),
        ({"max_nodes_total": 3}, 3, "max total nodes in cluster reached"),
    ],
)
def test_cluster_limits(flags, added, why):
    run = grown([workload("Deployment", "web", 5, cpu="3")], [group()], **flags)
    assert run.summary["nodes_added"] == added
    assert run.pending["message"][0].endswith(f"pod didn't trigger scale-up: {why}.")


def test_one_scale_up_is_capped():
    run = grown([workload("Deployment", "web", 5, cpu="3")], [group()], max_nodes_per_scaleup=2)
    assert seen(run, "node_ordered") == [10, 10, 20, 20, 30]


def test_expanders_apply_in_turn_and_chance_breaks_the_last_tie():
    web, groups = workload("Deployment", "web", 4, cpu="3"), [group("s"), group("l", cpu=13), group("xl", cpu=64)]

    def first(expander, seed):
        run = kp.simulate(kp.load(web), until=10, autoscaler=Autoscaler(groups, expander=expander), seed=seed)
        return seen(run, "scale_up", "group")[0]

    assert {first("random", seed) for seed in range(12)} == {"s", "l", "xl"}
    assert {first("least-nodes", seed) for seed in range(12)} == {"l", "xl"}
    assert {first("least-nodes,least-waste", seed) for seed in range(4)} == {"l"}


@pytest.mark.parametrize(
    ("ignored", "sizes"), [([GROUP], [{"a": 4, "b": 4}]), ([], [{"a": 5, "b": 3}, {"a": 1, "b": 7}])]
)
def test_balancing_fills_the_smaller_of_similar_groups(ignored, sizes):
    nodes = [
        member(f"{name}{i}", name, labels={ZONE: name}) for name, size in (("a", 1), ("b", 3)) for i in range(size)
    ]
    objects = [*nodes, workload("Deployment", "web", 8, cpu="3")]
    run = grown(
        objects, [NodeGroup("a"), NodeGroup("b")], balance_similar_node_groups=True, balancing_ignore_label=ignored
    )
    assert run.cluster.nodes["pool"].value_counts().to_dict() in sizes


@pytest.mark.parametrize(("enforced", "added"), [(False, 0), (True, 2)])
def test_a_minimum_is_reached_only_when_enforced(enforced, added):
    assert grown([node("other")], [group(min=2)], enforce_node_group_min_size=enforced).summary["nodes_added"] == added


def test_a_stock_out_backs_off_and_falls_to_the_next_group():
    run = grown([pod("p", cpu="3")], [group("spot", boot="1d"), group("dear", cpu=16)])
    assert seen(run, "order_failed") == [910]
    assert seen(run, "scale_up", "group") == ["spot", "dear"]
    alone = kp.simulate(kp.load(pod("p")), until="70m", autoscaler=Autoscaler([group(boot="1d")]))
    assert seen(alone, "scale_up") == [10, 1210, 2710]
    assert "1 in backoff after failed scale-up" in alone.pending["message"][0]


def test_hostname_spread_is_not_skewed_by_nodes_that_were_only_considered():
    rule = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule"}
    spread = [rule | {"labelSelector": {"matchLabels": {"app": "web"}}}]
    run = grown([workload("Deployment", "web", 9, cpu="1", topologySpreadConstraints=spread)], [group()])
    assert (seen(run, "node_ordered"), run.summary["pending"]) == ([10, 10, 10], 0)


def test_nothing_is_done_while_most_nodes_are_unready():
    nodes = [member(f"n{i}", labels={"sick": str(i < 4)}) for i in range(6)]
    actions = [at(0).not_ready("sick=True"), at(20).apply(pod("big", cpu="6")), at(100).recover("n0")]
    run = grown(nodes, [NodeGroup("general"), group("large", cpu=8)], actions)
    assert (seen(run, "autoscaler_halted"), seen(run, "scale_up")) == ([0], [110])


def test_a_failing_group_is_skipped():
    nodes = [member(f"n{i}") for i in range(4)] + [node(f"o{i}", cpu="1") for i in range(9)]
    run = grown(
        nodes, [NodeGroup("general", min=4)], [at(0).not_ready(f"{GROUP}=general"), at(9).apply(pod("p", cpu="2"))]
    )
    assert "1 not ready for scale-up" in run.pending["message"][0]


@pytest.mark.parametrize(("enabled", "removed"), [(True, [1205]), (False, [])])
def test_an_unready_node_goes_after_its_own_time(enabled, removed):
    run = beside_a_busy_node(actions=[at(0).not_ready("n1")], scale_down_unready_enabled=enabled)
    assert seen(run, "node_removed") == removed


def test_a_system_pod_blocks_for_an_hour():
    dns = workload("Deployment", "dns", 1, namespace="kube-system")
    assert "kube-system pod present" in beside_a_busy_node(dns, until="59m").kept["n1"]
    assert seen(beside_a_busy_node(dns), "scale_down") == [4200]
    assert seen(beside_a_busy_node(dns, skip_nodes_with_system_pods=False), "scale_down") == [600]


def owned_by(kind, name):
    obj = pod("p")
    obj["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": kind, "name": name, "uid": "1", "controller": True}
    ]
    return obj


@pytest.mark.parametrize(
    ("objects", "why", "flag"),
    [
        (
            [owned_by("SparkApplication", "etl")],
            "default/p is not replicated",
            "skip_nodes_with_custom_controller_pods",
        ),
        (
            [workload("ReplicaSet", "other", 0), owned_by("ReplicaSet", "gone")],
            "replication controller for default/p is not available",
            "skip_nodes_with_custom_controller_pods",
        ),
        (
            [workload("Deployment", "w", 1, volumes=[{"name": "v", "hostPath": {"path": "/x"}}])],
            "pod with local storage present",
            "skip_nodes_with_local_storage",
        ),
    ],
)
def test_blockers_and_the_flags_that_lift_them(objects, why, flag):
    assert why in beside_a_busy_node(*objects).kept["n1"]
    assert "n1" not in beside_a_busy_node(*objects, **{flag: False}).kept


def test_too_few_replicas_block():
    assert "too few replicas" in beside_a_busy_node(workload("Deployment", "w", 1), min_replica_count=2).kept["n1"]


def test_daemon_sets_can_be_left_out_of_utilization():
    logs = workload("DaemonSet", "logs", cpu="2")
    assert "(50% of allocatable)" in beside_a_busy_node(logs).kept["n1"]
    assert "n1" not in beside_a_busy_node(logs, ignore_daemonsets_utilization=True).kept


def test_safe_to_evict_skips_the_budget_check_but_not_the_eviction():
    web = annotated(workload("Deployment", "web", 1), safe_to_evict="true")
    run = beside_a_busy_node(web, budget("web", minAvailable=1), until=800)
    assert (seen(run, "scale_down"), seen(run, "scale_down_failed"), seen(run, "evicted")) == ([600], [725], [])
    assert "default/web" in run.kept["n1"]
    assert not run.cluster.nodes["cordoned"].any()


def test_a_long_grace_period_is_cut_short():
    run = beside_a_busy_node(workload("Deployment", "web", 1, terminationGracePeriodSeconds=9999))
    assert (seen(run, "evicted"), seen(run, "deleted"), seen(run, "node_removed")) == ([605], [1205], [1205])


def test_the_clock_restarts_when_a_node_is_needed_again():
    actions = [
        at(300).apply(pod("visit", cpu="3", terminationGracePeriodSeconds=0, **on("n1"))),
        at(400).delete("visit"),
    ]
    run = beside_a_busy_node(actions=actions)
    assert (seen(run, "node_unneeded"), seen(run, "node_needed"), seen(run, "scale_down")) == ([0, 410], [310], [1010])


@pytest.mark.parametrize(("local", "time"), [(False, 1110), (True, 600)])
def test_a_scale_up_pauses_scale_down(local, time):
    groups, actions = [NodeGroup("general"), group("gpu", cpu=8)], [at(500).apply(pod("big", cpu="6"))]
    assert seen(grown([member("n1")], groups, actions, scale_down_delay_type_local=local), "scale_down") == [time]


def test_empty_nodes_go_ten_at_a_time_down_to_the_cluster_minimum():
    run = grown([member(f"n{i}") for i in range(14)], [NodeGroup("general", max=20)], cores_total="8:100")
    assert seen(run, "scale_down") == [600] * 10 + [610] * 2
    assert set(run.kept.values()) == {"minimal limit exceeded for [cpu]"}


def test_nodes_with_pods_drain_one_at_a_time():
    cluster = running([member("n1"), member("n2")], workload("Deployment", "web", 2), node("home", cpu="64"))
    run = kp.simulate(cluster, autoscaler=Autoscaler([NodeGroup("general")]))
    assert seen(run, "scale_down")[1] >= seen(run, "node_removed")[0] == 635
    assert list(run.cluster.pods["node"]) == ["home", "home"]


@pytest.mark.parametrize(
    "label", ["eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool"]
)
def test_groups_are_inferred_from_pool_labels_zone_by_zone(label):
    nodes = [node(f"n{z}", labels={label: "work", ZONE: z}) for z in "ab"] + [
        node("k", labels={"karpenter.sh/nodepool": "k"})
    ]
    cluster = kp.load(nodes, workload("Deployment", "web", 2, cpu="3", nodeSelector={ZONE: "b"}))
    assert [g.name for g in NodeGroup.from_cluster(cluster)] == ["work-a", "work-b"]
    run = kp.simulate(cluster, until=300, autoscaler=Autoscaler())
    assert seen(run, "node_added", "group") == ["work-b"]
    assert set(run.cluster.nodes["pool"]) == {"work", "k"}
    assert "different autoscaler" in run.notes[0]


def test_idle_scans_do_not_run(monkeypatch):
    from kubeplace.addons.cluster_autoscaler.loop import Loop

    scans, scan = [], Loop._scan
    monkeypatch.setattr(Loop, "_scan", lambda loop: (scans.append(1), scan(loop)))
    run = beside_a_busy_node(pod("bare"), pod("huge", cpu="999"), until="365d")
    assert run.kept["n1"] == "default/bare is not replicated"
    assert 0 < len(scans) < 5


@pytest.mark.parametrize(("zone", "added"), [("a", 0), ("b", 1)])
def test_no_node_comes_in_a_zone_that_has_failed(zone, added):
    nodes = [node("old", labels={ZONE: "a"}), node("small", cpu="1", labels={ZONE: "b"})]
    actions = [at(0).fail(f"{ZONE}=a"), at("2m").apply(pod("p", cpu="2"))]
    run = kp.simulate(kp.load(nodes), actions, until="1h", autoscaler=Autoscaler([group(labels=f"{ZONE}={zone}")]))
    assert (run.summary["nodes_added"], len(run.pending)) == (added, 1 - added)
