"""What explain, pending, check and the fixes say of Karpenter, with no simulation and no table of types."""

import json

import pytest
from builders import placed, pod
from node_pools import ARCH, TYPE, apart, app, machine, play, pool, rule

import kubeplace as kp
from kubeplace.cli import main

TAINTED = {"taints": [{"key": "team", "value": "ml", "effect": "NoSchedule"}]}


def full(*objects, **settings):
    return kp.load(pool(**settings), machine("m0", "compute-4"), pod("old", cpu="3500m", nodeName="m0"), *objects)


def test_a_node_comes():
    cluster = full(app("web", cpu="2"))
    why, (row,) = kp.explain(cluster, "deployment/web"), kp.pending(cluster).itertuples()
    assert why.summary.endswith("Karpenter will launch a node in NodePool default, such as compute-4 on-demand.")
    assert (why.verdict, row.new_node_helps) == ("stuck", True)
    assert (why.fixes, repr(why.fixes).startswith("No fix is needed. Karpenter will launch")) == ([], True)


def test_a_node_that_is_on_order_is_named():
    midway = play(pool(), app("web", cpu="20"), until=30).cluster
    (row,) = kp.pending(midway).itertuples()
    assert (row.new_node_helps, row.new_node) == (True, "NodePool default: default-new-1 (compute-32 on-demand)")


@pytest.mark.parametrize("needs", [{"cpu": "12"}, {"gpu": 1}, {"nodeSelector": {TYPE: "memory-8"}}])
def test_a_pod_that_no_type_seen_holds_is_never_told_that_no_node_would_help(needs, tmp_path, capsys):
    cluster = full(pod("p", **needs))
    assert "depends on the instance types" in kp.explain(cluster, "p").summary
    assert kp.pending(cluster)["new_node_helps"].isna().all()
    (tmp_path / "cluster.json").write_text(json.dumps({"kind": "List", "items": cluster.manifests()}))
    assert main(["pending", str(tmp_path / "cluster.json")]) == 1
    assert "would not help" not in capsys.readouterr().out


def test_nodes_of_karpenter_without_their_pools_leave_it_open():
    cluster = kp.load(machine("m0", "compute-4"), pod("p", cpu="12"))
    assert kp.pending(cluster)["new_node_helps"].isna().all()
    assert any("no NodePool is loaded" in note for note in kp.explain(cluster, "p").notes)


@pytest.mark.parametrize(
    ("settings", "needs", "words"),
    [
        ({"limits": {"cpu": 4}}, {}, "its limit of 4 CPU is reached"),
        ({"limits": {"cpu": 8}}, {"cpu": "12"}, "its limit of 8 CPU leaves 4"),
        ({"template": TAINTED}, {}, "does not tolerate its taint team=ml:NoSchedule"),
        ({}, {"nodeSelector": {ARCH: "arm64"}}, f"the pool requires {ARCH}=amd64"),
    ],
)
def test_a_reason_that_holds_for_any_type_is_a_no(settings, needs, words):
    cluster = full(pod("p", **{"cpu": "2", **needs}), **settings)
    why = kp.explain(cluster, "p")
    assert "Karpenter launches no node" in why.summary and words in why.summary
    assert words in " ".join(why.notes)
    assert words in kp.pending(cluster)["detail"][0]


def test_the_pending_pods_compete_for_a_limit():
    detail = kp.pending(full(app("web", 5, cpu="3"), limits={"cpu": 12}))["detail"][0]
    assert "For 2 of the pods: Karpenter will launch" in detail
    assert "For the other 3:" in detail
    assert "its limit of 12 CPU is reached" in detail


def test_a_requirement_that_no_node_answers_leaves_it_open():
    cluster = full(pod("p", cpu="2"), requirements=[rule("karpenter.k8s.aws/instance-category", "In", "r")])
    assert "if an instance type meets the requirements" in kp.explain(cluster, "p").summary


def test_a_fix_raises_the_limit_just_far_enough():
    cluster = full(app("web", 2, cpu="3"), limits={"cpu": 4, "memory": "1Ti"})
    fixes = kp.explain(cluster, "deployment/web").fixes
    (fix,) = [fix for fix in fixes if "limit" in fix.summary]
    assert fix.summary == "Raise the limit of NodePool default to 12 CPU"
    assert """-p '{"spec": {"limits": {"cpu": "12", "memory": "1Ti"}}}'""" in fix.command
    assert kp.pending(fix.cluster).empty
    assert not [fix for fix in fixes if "add a node" in fix.summary.lower()]


def test_a_fix_tolerates_the_taint_of_a_pool_without_nodes():
    cluster = full(app("web", cpu="3"), pool("ml", template=TAINTED), limits={"cpu": 4})
    summaries = [fix.summary for fix in kp.explain(cluster, "deployment/web").fixes]
    assert "Tolerate team=ml:NoSchedule, so that NodePool ml grows" in summaries


def test_check_passes_a_change_for_which_nodes_come():
    gate = kp.check(full(), app("web", 2, cpu="3"))
    assert (gate.ok, gate.warnings[0].startswith("Karpenter would launch 2 nodes in NodePool default")) == (True, True)


def test_check_fails_a_rollout_that_a_limit_stalls():
    running = placed(pool(limits={"cpu": 4}), machine("m0", "compute-4"), app("web", cpu="3", affinity=apart("web")))
    gate = kp.check(running, app("web", cpu="3500m", affinity=apart("web")))
    assert "would stall" in gate.problems[0]
    assert "its limit of 4 CPU is reached" in gate.problems[0]


def test_check_does_not_clear_what_hangs_on_unknown_types():
    gate = kp.check(full(), app("web", cpu="12"))
    assert (gate.ok, gate.problems, "depends on the instance types" in gate.unchecked[0]) == (False, [], True)
    vague = full(requirements=[rule("karpenter.k8s.aws/instance-category", "In", "r")])
    assert not kp.check(vague, app("web", cpu="3")).ok
