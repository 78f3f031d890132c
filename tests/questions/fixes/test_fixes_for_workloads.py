"""A fix is sized for all the stuck pods of a workload, and says what it frees and destroys."""

import re

import pytest
from builders import ZONE, node, placed, pod, workload
from node_pools import spread
from quotas import job, submitted, team, with_teams
from snapshots import quota

import kubeplace as kp

GENERAL = {"pool": "general"}


def waiting(cluster):
    return list(cluster.pods["pod"][cluster.pods["node"].isna()])


def left_by(fix):
    return len(waiting(kp.schedule(fix.cluster).cluster))


def test_each_fix_frees_all_whichever_pod_is_named():
    cluster = placed([node(f"n{i}", labels=GENERAL) for i in range(2)], workload("Deployment", "web", 15, cpu="1"))
    fixes = [kp.explain(cluster, name).fixes for name in (*waiting(cluster), "deployment/web")]
    (summaries,) = {tuple(fix.summary for fix in each) for each in fixes}
    assert {summary.partition(";")[0] for summary in summaries} == {
        "Add 2 nodes to pool general",
        "Lower the cpu request from 1 to 500m",
    }
    assert [(fix.frees, fix.leaves, left_by(fix)) for fix in fixes[0]] == [(7, 0, 0)] * 2
    assert "(frees all 7 stuck pods)" in repr(fixes[0])


def test_nodes_are_added_in_each_zone_that_a_spread_needs():
    nodes = [node(zone, "2", labels=GENERAL | {ZONE: zone}) for zone in "abc"]
    cluster = placed(nodes, workload("Deployment", "web", 18, cpu="1", topologySpreadConstraints=spread("web")))
    (fix,) = (fix for fix in kp.explain(cluster, "deployment/web").fixes if fix.summary.startswith("Add"))
    assert left_by(fix) == 0 and fix.cluster.nodes["zone"].value_counts().tolist() == [3, 3, 3]


def test_no_pod_is_stopped_to_start_half_of_a_job():
    cluster = placed(
        [node(f"g{i}", gpu=4, labels=GENERAL) for i in range(2)], workload("Deployment", "serve", 2, gpu=1)
    )
    fixes = kp.explain(cluster.apply(workload("Job", "train", 2, gpu=4)), "job/train").fixes
    assert left_by(fixes[0]) == 0 and not any(fix.leaves and fix.destroys for fix in fixes)


def test_it_names_what_it_destroys():
    cluster = placed(node("a"), node("b"), pod("one", cpu="1", nodeName="a"), pod("two", cpu="1", nodeName="b"))
    (fix,) = (fix for fix in kp.explain(cluster.apply(pod("p", cpu="4")), "p").fixes if fix.summary.startswith("Move"))
    assert len(fix.destroys) == 1 and f"restarts {fix.destroys[0]}" in repr(fix) and "restarts" not in fix.summary


def test_a_fix_that_is_not_complete_says_so():
    cluster = placed(node("a", "1", gpu=1), workload("DaemonSet", "agent", cpu="2", gpu=1), node("b", "1"))
    (fix, *_) = kp.explain(cluster, waiting(cluster)[0]).fixes
    assert (fix.frees, fix.leaves) == (1, 1) and "frees 1 of 2 stuck pods" in repr(fix)


@pytest.mark.parametrize(("cores", "more"), [("16", ""), ("4", "; add a node to pool general")])
def test_a_resource_quota(cores, more):
    hard = {"requests.cpu": "2", "requests.memory": "1Ti", "services": "0"}
    cluster = placed(node("n", cores, labels=GENERAL), quota(**hard), workload("Deployment", "web", 5, cpu="1"))
    fixes = {fix.summary: fix for fix in kp.explain(cluster, "deployment/web").fixes}
    fix = fixes[f"Raise ResourceQuota default/cap to 5 for requests.cpu{more}"]
    assert left_by(fix) == 0 and fix.command.startswith("kubectl patch resourcequota/cap -n default")


def test_a_queue_is_raised_for_those_ahead_too_and_only_where_it_is_short():
    cluster = submitted(
        with_teams(team("vision", 4)), job("a", "vision", 4), job("b", "vision", 2), job("c", "vision", 3)
    )
    assert [kp.explain(cluster, f"job/{name}").fixes[0].summary for name in "bc"] == [
        f"Raise the nominalQuota of ClusterQueue vision to {gpus} for nvidia.com/gpu on a100" for gpus in (6, 9)
    ]


def test_a_refusal_that_no_quota_mends_has_no_fix():
    cluster = placed(node("n"), quota(**{"limits.cpu": "9"}), workload("Deployment", "web", 1))
    assert "must state limits.cpu" in repr(kp.explain(cluster, "deployment/web").fixes)


def test_amounts_are_written_as_people_write_them():
    (fix, *_) = kp.explain(kp.load(node("n", memory="8405365814"), pod("p", memory="9Gi")), "p").fixes
    assert "from 9Gi to 8015Mi" in fix.summary and not re.search(r"\d{7}", repr(fix))


def test_the_nearest_node_is_not_beaten_on_every_resource():
    nodes = [node(name, "64", "512Gi", gpu=8) for name in ("busy", "calm")]
    others = (
        pod("big", cpu="40", memory="300Gi", gpu=6, nodeName="busy"),
        pod("small", cpu="8", memory="64Gi", gpu=1, nodeName="calm"),
    )
    assert "calm" in kp.explain(kp.load(nodes, others, pod("p", cpu="60", memory="500Gi", gpu=8)), "p").summary
