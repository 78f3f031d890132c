"""What each question says about a gang."""

import pytest
import quotas
from builders import node, pod
from gangs import GATES, bound, group, job, joins, members, two_nodes
from node_pools import TYPES, pool
from snapshots import quota, stored

import kubeplace as kp


def binds(run):
    return run.events[run.events["event"] == "bound"]["time"].tolist()


def test_the_explanation_says_how_many_fit_and_what_stops_the_rest(tmp_path):
    cluster = two_nodes(group(3), job(3, "3"))
    why, (row,) = kp.explain(cluster, "job/team"), kp.pending(cluster).itertuples()
    assert "its gang does not fit" in why.summary
    assert (row.cause, row.pods, row.new_node_helps) == ("gang", 3, True)
    for text in (why.summary, row.detail):
        assert "Only 2 of the gang's 3 pods fit, and PodGroup default/team needs 3" in text
        assert "lack CPU" in text
    assert kp.report(cluster, tmp_path / "report.html").verdict == "stuck"


def test_a_member_that_is_tried_before_the_one_it_needs():
    term = {"labelSelector": {"matchLabels": {"role": "leader"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    pods = [pod("worker", affinity=affinity, **joins()), pod("leader", {"role": "leader"}, **joins())]
    assert kp.schedule(two_nodes(group(2), *reversed(pods))).ok
    cluster = two_nodes(group(2), *pods)
    assert "default/worker is tried before" in kp.explain(cluster, "leader").summary
    assert kp.pending(cluster)["cause"].tolist() == ["gang"] * 2


@pytest.mark.parametrize(
    ("pods", "nodes", "first"),
    [
        ([job(5, "3")], {}, "Add 3 nodes"),
        (members(5, "3"), {}, "Add 3 nodes"),
        ([job(5, "1")], {"taints": ["team=a:NoSchedule"]}, "Tolerate"),
    ],
)
def test_a_fix_starts_the_whole_gang(pods, nodes, first):
    cluster = two_nodes(group(5), *pods, **nodes)
    fixes = kp.explain(cluster, "job/team" if len(pods) == 1 else "team-0").fixes
    assert any(fix.summary.startswith(first) for fix in fixes)
    assert all(len(bound(kp.schedule(fix.cluster).cluster)) == 5 for fix in fixes)


def test_audit_agrees_with_both_messages_of_a_gang():
    messages = ["pod group is unschedulable, waiting for minCount pods", "0/2 nodes are available: 2 Insufficient cpu."]
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    statuses = ({"conditions": [condition | {"message": messages[i % 2]}]} for i in range(3))
    pods = [stored(each) | {"status": status} for each, status in zip(members(3, "3"), statuses, strict=True)]
    assert kp.audit(two_nodes(group(3), *pods))["agrees"].tolist() == [True] * 3


def test_check():
    assert kp.check(two_nodes(), group(3), job(3, "2")).ok
    assert "3 pods would be stuck. Only 2 of" in kp.check(two_nodes(), group(3), job(3, "3")).problems[0]
    assert "does not exist" in kp.check(two_nodes(), job(3, "1")).problems[0]
    assert "does not serve it" in kp.check(two_nodes(gates=None), group(3)).unchecked[0]


@pytest.mark.parametrize("limits", [[], [quota(pods="100")]])
@pytest.mark.parametrize(("min_count", "count", "limit"), [(20, 20, "cpu"), (21, 0, "gang"), (None, 20, "cpu")])
def test_capacity_is_none_if_the_gang_cannot_start(min_count, count, limit, limits):
    room = kp.capacity(two_nodes(group(min_count), *limits), pod("p", cpu="400m", **joins()))
    assert (room.count, room.limited_by) == (count, limit)


@pytest.mark.parametrize(
    ("objects", "action"),
    [
        ([group(3), *members(2, "1")], kp.at(50).apply(pod("last", **joins()))),
        (members(3, "1"), kp.at(50).apply(group(3))),
        ([group(4), *members(3, "1")], kp.at(50).apply(group(3))),
        ([group(3), *members(3, "3")], kp.at(50).apply(node("n2"))),
        ([group(3), job(2, "1", kind="Deployment")], kp.at(50).scale("deployment/team", 3)),
    ],
)
def test_a_gang_starts_as_soon_as_it_can(objects, action):
    assert binds(kp.simulate(two_nodes(*objects), action)) == [50] * 3


def test_a_lost_member_is_replaced_alone_and_two_only_together():
    nodes = [node(f"n{i}") for i in range(3)]
    cluster = kp.schedule(kp.load(nodes, group(3), job(3, "3", kind="Deployment"), feature_gates=GATES)).cluster
    spare = kp.at(0).apply(node("spare"))
    assert len(binds(kp.simulate(cluster, [kp.at(0).fail("n0"), spare], until="1h"))) == 1
    gone = [kp.at(0).delete("node/n0"), kp.at(0).delete("node/n1"), kp.at(600).apply(node("spare"))]
    run = kp.simulate(cluster, gone, until="1h")
    assert binds(run) == []
    assert "Only 2 of the gang's 3 pods fit" in repr(run)


@pytest.mark.parametrize("karpenter", [False, True])
def test_an_autoscaler_adds_nodes_for_the_members_that_do_not_fit(karpenter):
    cluster = two_nodes(group(3), job(3, "3"), *([pool()] if karpenter else []))
    autoscaler = kp.Karpenter(TYPES) if karpenter else kp.Autoscaler([kp.NodeGroup("more", cpu=4, memory="16Gi")])
    run = kp.simulate(cluster, autoscaler=autoscaler, until="1h")
    assert (run.summary["nodes_added"], len(bound(run.cluster))) == (1, 3)
    assert len(set(binds(run)[:3])) == 1


def test_no_node_is_added_for_a_gang_with_too_few_pods():
    autoscaler = kp.Autoscaler([kp.NodeGroup("more", cpu=8, memory="16Gi")])
    assert kp.simulate(two_nodes(group(3), job(2, "6")), autoscaler=autoscaler).summary["nodes_added"] == 0


def test_karpenters_forecast_is_for_the_whole_gang():
    why = kp.explain(two_nodes(group(3), *members(3, "3"), pool()), "team-0", instance_types=TYPES)
    assert "Karpenter will launch a node" in why.summary
    assert not why.fixes
    full = two_nodes(pool(limits={"cpu": "0"}))
    assert "Karpenter launches no node" in kp.check(full, group(3), job(3, "3")).problems[0]


@pytest.mark.parametrize("version", ["1.35", "1.36"])
@pytest.mark.parametrize(("quota_gpus", "node_gpus", "placed"), [(8, 8, 3), (8, 4, 0), (4, 8, 0)])
def test_a_gang_in_a_kueue_queue(version, quota_gpus, node_gpus, placed):
    queued = quotas.job("train", "a", 2, pods=3, **joins(version=version))
    objects = quotas.with_teams(quotas.team("a", quota_gpus), gpus=node_gpus).manifests()
    cluster = kp.load(objects, group(3, version=version), queued, kubernetes=version, feature_gates=GATES)
    result = kp.schedule(cluster)
    assert len(bound(result.cluster)) == len(bound(kp.simulate(cluster).cluster)) == placed
    assert result.verdict == kp.explain(cluster, "job/train").verdict == ("fits" if placed else "stuck")
