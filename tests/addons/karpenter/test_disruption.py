"""Rules of disruption that were read from Karpenter's source."""

import pytest
from builders import HOST, ZONE, node, placed, pod, workload
from node_pools import (
    CAPACITY,
    TYPE,
    TYPES,
    USUAL,
    apart,
    app,
    budget,
    fleet,
    labels_of_nodes,
    machine,
    play,
    pool,
    rule,
    spread,
    times,
)

import kubeplace as kp

KEEP = "karpenter.sh/do-not-disrupt"
MONDAY_NOON = "2026-03-02 12:00"
OFFICE_HOURS = {"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h"}


def eager(*budgets, **more):
    return pool(**{"after": "0s", "disruption": {"budgets": list(budgets) or [{"nodes": "100%"}]}, **more})


def machines(number, kind="compute-16", **more):
    return [machine(f"m{i}", kind, **more) for i in range(number)]


def edit(**spec):
    return {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"}, "spec": spec}


def test_a_command_is_checked_again_before_it_is_carried_out():
    assert times(play(eager(), machines(1)), "node_removed") == [15]
    run = play(eager(), machines(1, "compute-2"), actions=kp.at(10).apply(pod("p", cpu="1")))
    assert (times(run, "scale_down"), list(run.kept)) == ([], ["m0"])


def test_the_default_budget_is_a_tenth_rounded_up():
    assert times(play(pool(after="0s"), machines(12)), "node_removed")[:4] == [15, 15, 30, 45]


def test_consolidate_after_starts_again_with_each_pod():
    cluster = placed(eager(after="5m"), machines(1, "compute-2"), app("web"))
    actions = [kp.at("4m").scale("deployment/web", 0)]
    assert times(play(cluster, actions=actions), "node_removed") == [555]
    assert "consolidateAfter of 5m, which ends at 9m" in play(cluster, actions=actions, until="8m").kept["m0"]


def test_the_replacement_is_ready_before_a_pod_is_evicted():
    run = play(placed(eager(), machines(1), app("web", 2)), boot="2m")
    assert (times(run, "node_ordered"), times(run, "evicted"), fleet(run)) == ([15], [135, 135], {"compute-2": 1})
    assert run.evicted["downtime"].tolist() == [30, 30]  # only their start-up


def test_a_replacement_that_is_late_is_given_up():
    run = play(placed(eager(), machines(1), app("web")), boot="11m", until="10m20s")
    assert (times(run, "scale_down_failed"), times(run, "evicted")) == ([615], [])


def test_several_nodes_go_at_once_and_the_pods_move_to_one_that_stays():
    run = play(placed(eager(), machines(4, "compute-2"), app("web", 4, cpu="400m")))
    assert (times(run, "scale_down"), times(run, "node_ordered"), fleet(run)) == ([15] * 3, [], {"compute-2": 1})


def test_the_node_with_the_fewest_pods_goes_first():
    pods = [pod(f"p{i}", nodeName=name) for i, name in enumerate(["m0", "m0", "m0", "m1", "m2", "m2"])]
    run = play(eager({"nodes": "1"}), machines(3, "compute-2"), pods, until=16)
    assert run.events[run.events["event"] == "scale_down"]["node"].tolist() == ["m1"]


def test_one_node_is_never_replaced_by_two():
    pods = [pod(name, nodeName="m0", labels={"app": "x"}, topologySpreadConstraints=spread("x")) for name in "ab"]
    assert "more than one new node" in play(eager(), machines(1), pods).kept["m0"]


def test_consolidation_keeps_the_pods_rules():
    spread_out = placed(
        eager(), [machine(z, zone=z) for z in "abc"], app("web", 3, topologySpreadConstraints=spread("web"))
    )
    assert fleet(play(spread_out), TYPE, ZONE) == {f"compute-2/{zone}": 1 for zone in "abc"}
    assert fleet(play(placed(eager(), machines(3), app("db", 3, affinity=apart("db"))))) == {"compute-2": 3}


def test_a_pod_that_fits_nowhere_else_keeps_its_node():
    cluster = placed(eager(), machine("m0", labels={"disk": "fast"}), app("db", nodeSelector={"disk": "fast"}))
    assert "would fit no other node" in play(cluster).kept["m0"]
    assert "neither sets nor allows that label" in play(cluster).kept["m0"]


def test_pods_move_to_a_node_that_is_not_karpenters():
    run = play(eager(), machines(1), node("fixed"), pod("p", nodeName="m0"))
    assert run.kept == {"fixed": "Karpenter does not manage it"}
    assert run.summary["lost"] == 1  # Karpenter does not ask whether a pod has a controller


def test_on_demand_gives_way_to_spot_where_that_is_allowed():
    anything = eager(requirements=[USUAL[0], USUAL[2]])
    assert fleet(play(placed(anything, machines(1, "compute-2"), app("web"))), TYPE, CAPACITY) == {"compute-2/spot": 1}


def test_spot_replaces_spot_only_behind_its_gate_and_with_fifteen_types():
    types = [{"name": f"compute-{n}", "cpu": n, "memory": f"{2 * n}Gi", "spot_price": n} for n in range(1, 18)]
    spot, gate = eager(requirements=[rule(CAPACITY, "In", "spot")]), "SpotToSpotConsolidation=true"
    large, small = (placed(spot, machines(1, f"compute-{n}", capacity="spot"), app("web")) for n in (16, 15))
    assert "feature gate" in play(large, types=types).kept["m0"]
    assert fleet(play(large, types=types, feature_gates=gate)) == {"compute-1": 1}
    assert "15 cheaper types to choose from, not 14" in play(small, types=types, feature_gates=gate).kept["m0"]


def test_min_values_holds_for_a_replacement():
    picky = eager(requirements=[*USUAL, rule(TYPE, "Exists", minValues=4)])
    assert "minValues" in play(placed(picky, machines(1, "compute-4"), app("web"))).kept["m0"]


def test_a_budget_goes_by_its_reasons():
    cluster = placed(eager({"nodes": "0", "reasons": ["Empty"]}), machines(1), app("web")).apply(
        machine("idle", "compute-2")
    )
    run = play(cluster.taint("idle", "x:NoSchedule"))
    assert ("m0" in run.kept, "allows no disruption for the reason Empty" in run.kept["idle"]) == (False, True)


def test_a_budget_goes_by_its_schedule():
    objects = eager(OFFICE_HOURS), machines(1)
    assert times(play(*objects, start_time=MONDAY_NOON), "node_removed") == [5 * 3600 + 15]
    assert times(play(*objects, start_time="2026-03-01 12:00"), "node_removed") == [15]  # a Sunday
    assert times(play(*objects, start_time="2026-03-02T12:00-05:00"), "node_removed") == [15]
    assert play(*objects, start_time=MONDAY_NOON, until="1h").kept["m0"].endswith("until Monday 17:00 UTC")
    assert any("starts on Thursday 2026-01-01 at 00:00 UTC" in note for note in play(*objects).notes)


@pytest.mark.parametrize(
    "budgets",
    [
        [{"nodes": "0", "schedule": "@hourly", "duration": "90m"}],
        [{"nodes": "0", "schedule": f"0 {hour} * * *", "duration": "12h"} for hour in (0, 12)],
    ],
)
def test_windows_that_never_open_let_the_run_end(budgets):
    run = play(eager(*budgets), machines(1))
    assert (list(run.kept), run.cut_short, "until" in run.kept["m0"]) == (["m0"], False, False)


def test_a_node_that_is_not_ready_uses_up_the_budget():
    cluster = placed(eager({"nodes": "1"}, after="10m"), machines(2))
    assert "1 node leaving or not Ready" in play(cluster, actions=[kp.at(0).fail("m0")]).kept["m1"]


def test_the_annotation_on_a_node_or_for_a_time_on_a_pod():
    kept = machine("m0")
    kept["metadata"]["annotations"] = {KEEP: "true"}
    assert play(eager(), kept).kept == {"m0": f"the node has the annotation {KEEP}"}
    cluster = placed(eager(), machines(1), app("web", annotations={KEEP: "30m"}))
    assert times(play(cluster), "node_ordered") == [1815]
    assert times(play(placed(eager(), machines(1), app("web", annotations={KEEP: "false"}))), "node_ordered") == [15]


def test_a_drain_goes_at_the_pace_of_a_pod_disruption_budget():
    cluster = placed(eager(), machines(1), app("web", 3), budget("web", maxUnavailable=1))
    run = kp.simulate(cluster, autoscaler=kp.Karpenter(TYPES), startup="20s")
    assert times(run, "evicted") == [75, 96, 117]
    assert run.availability.set_index("workload")["min_ready"]["Deployment/default/web"] == 2


def test_daemon_set_pods_are_evicted_after_the_others():
    web = app("web", terminationGracePeriodSeconds=30)
    run = play(placed(eager(), machines(1), web, workload("DaemonSet", "logs", terminationGracePeriodSeconds=5)))
    assert (times(run, "evicted"), times(run, "node_removed"), run.summary["lost"]) == ([75, 105], [110], 0)


def test_expiry_heeds_no_budget_and_launches_no_node_first():
    cluster = placed(eager({"nodes": "0"}, template={"expireAfter": "1h"}), machines(2), app("web", 2))
    run = play(cluster, until="150m")
    assert times(run, "node_removed") == [3600, 3600, 7201]
    assert run.evicted["downtime"].tolist()[:2] == [91, 91]
    assert not play(cluster).cut_short  # a run with no end of its own does not wait for it


@pytest.mark.parametrize("shield", [{"annotations": {KEEP: "true"}}, {}])
def test_an_expired_node_waits_for_its_pod_until_the_termination_grace_period_ends(shield):
    web = [
        app("web", terminationGracePeriodSeconds=60, **shield),
        *([] if shield else [budget("web", maxUnavailable=0)]),
    ]
    stuck = play(placed(pool(template={"expireAfter": "1h"}), machines(1), web), until="3h")
    assert stuck.kept["m0"].startswith("it is being drained (it expired after 1h), but the pod default/web")
    assert times(stuck, "node_ordered") == []
    bounded = pool(template={"expireAfter": "1h", "terminationGracePeriod": "10m"})
    run = play(placed(bounded, machines(1), web), until="90m")
    assert (times(run, "evicted"), times(run, "node_removed"), len(run.pending)) == ([4140], [4200], 0)


@pytest.mark.parametrize(
    ("template", "why"),
    [
        ({"metadata": {"labels": {"team": "a"}}}, "the pool's labels changed"),
        ({"spec": {"expireAfter": "100h"}}, "the pool's expireAfter changed"),
        ({"spec": {"nodeClassRef": {"name": "newer"}}}, "the pool's nodeClassRef changed"),
        ({"spec": {"requirements": [rule(ZONE, "In", "b")]}}, f"the pool requires {ZONE}=b"),
    ],
)
def test_an_edit_of_the_pool_replaces_its_nodes_one_at_a_time(template, why):
    cluster = placed(pool(), machines(2), app("db", 2, affinity=apart("db", HOST)))
    run = play(cluster, actions=kp.at("1m").apply(edit(template=template)))
    assert (times(run, "node_ordered"), times(run, "node_removed")) == ([70, 140], [130, 200])
    assert all(why in detail for detail in run.events[run.events["event"] == "node_removed"]["detail"])


@pytest.mark.parametrize("spec", [{"weight": 5}, {"limits": {"cpu": 99}}, {"template": {"spec": {"requirements": []}}}])
def test_other_edits_cause_no_drift(spec):
    run = play(pool(), app("web"), actions=kp.at("5m").apply(edit(**spec)))
    assert (len(times(run, "node_ordered")), times(run, "node_removed")) == (1, [])


def test_a_pool_edited_before_the_run_has_drifted_from_its_claims():
    cluster = play(pool(), app("web")).cluster.apply(pool(labels={"team": "a"}))
    assert [labels["team"] for labels in labels_of_nodes(play(cluster).cluster).values()] == ["a"]


def test_a_drifted_node_says_what_keeps_it():
    relabel = kp.at(0).apply(edit(template={"metadata": {"labels": {"team": "a"}}}))
    protected = placed(pool(), machines(1), app("web", annotations={KEEP: "true"}))
    assert play(protected, actions=relabel).kept["m0"].startswith("it has drifted, as the pool's labels changed, but")
    taint = kp.at(0).apply(edit(template={"spec": {"taints": [{"key": "new", "effect": "NoSchedule"}]}}))
    assert "does not tolerate its taint new" in play(placed(pool(), machines(1), app("web")), actions=taint).kept["m0"]


def test_deleting_a_claim_or_a_pool_drains_its_nodes():
    cluster = play(pool(), app("web")).cluster
    run = play(cluster, actions=[kp.at(5).delete("nodeclaim/default-new-1")])
    assert (list(run.kept), len(run.pending)) == (["default-new-2"], 0)
    run = play(cluster, actions=[kp.at(5).delete("nodepool/default")])
    assert (run.kept, len(run.pending)) == ({}, 1)
    assert not [obj for obj in run.cluster.manifests() if obj["kind"] == "NodeClaim"]


def test_a_dead_node_is_removed_though_its_pods_never_stop():
    healthy = node("fixed", taints=["x:NoSchedule"])  # with every node down, Kubernetes evicts nothing
    web = app("web", terminationGracePeriodSeconds=30)
    run = play(placed(eager({"nodes": "2"}), machines(1, "compute-2"), healthy, web), actions=[kp.at(0).fail("m0")])
    assert (list(run.kept), len(run.pending), run.summary["stranded"]) == (["fixed", "default-new-1"], 0, 0)


def test_a_users_filter_holds_for_consolidation():
    alone = kp.Profile(plugins=[kp.Plugin("Alone", filter=lambda pod, node: "is taken" if node.pods else None)])
    cluster = placed(eager(), machines(2), app("web", 2))
    assert (fleet(play(cluster, config=alone)), fleet(play(cluster))) == ({"compute-2": 2}, {"compute-2": 1})
