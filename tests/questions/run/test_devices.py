"""Claims on devices over time, and beside the autoscalers and Kueue."""

import pytest
from builders import GPU, node, placed, pod, priority_class, workload
from devices import (
    EXTENDED,
    TAINTS,
    claim_template,
    claiming,
    device_class,
    gpu_node,
    held,
    resource_claim,
    resource_slice,
    taint_rule,
)
from gangs import GATES, group, job
from node_pools import TYPES, machine, pool
from quotas import job as queued_job
from quotas import team, with_teams
from snapshots import quota

import kubeplace as kp

POOL = {"eks.amazonaws.com/nodegroup": "gpu"}


def cluster_of(*objects, nodes="a", cards=1, gates=TAINTS, **template):
    machines = [obj for name in nodes for obj in gpu_node(name, cards, labels=POOL)]
    served = device_class(**({"extendedResourceName": GPU} if gates == EXTENDED else {}))
    loaded = kp.load([served, *machines, claim_template(**template), *objects], feature_gates=gates)
    return kp.schedule(loaded).cluster


def users(replicas, name="train", **source):
    return claiming(workload("Deployment", name, replicas), **source)


def times(run, event):
    return run.events[run.events["event"] == event]["time"].tolist()


def test_claims_come_and_go_with_their_pods():
    cluster = cluster_of(claiming(pod("first")), claiming(pod("second")))
    run = kp.simulate(cluster, [kp.at(100).delete("pod/first"), kp.at(200).delete("pod/second")])
    moments = [held(run.at(time)) for time in (0, 129, 130, 230)]
    assert moments == [{"first.gpu": ["a/gpu-0"]}] * 2 + [{"second.gpu": ["a/gpu-0"]}, {}]
    assert not held(run.cluster)


@pytest.mark.parametrize("holder", [pod("first", gpu=1), claiming(pod("first"))])
@pytest.mark.parametrize("waiter", [pod("second", gpu=1, cpu="4"), claiming(pod("second", cpu="4"))])
def test_a_device_on_the_network_is_freed_for_another_node(holder, waiter):
    objects = [node("small", "1"), node("large"), resource_slice(None, 1, pool="network")]
    holder["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "small"}
    cluster = cluster_of(*objects, holder, waiter, nodes="", gates=EXTENDED)
    assert times(kp.simulate(cluster, [kp.at(100).delete("pod/first")]), "bound") == [130]


@pytest.mark.parametrize("waiter", [pod("p", gpu=2), claiming(pod("p"))])
def test_a_new_slice_wakes_a_pod(waiter):
    run = kp.simulate(cluster_of(waiter, gates=EXTENDED, count=2), kp.at(50).apply(resource_slice("a", 2)))
    assert times(run, "bound") == [50]


@pytest.mark.parametrize("source", [{}, {"claim": "shared"}])
def test_a_deleted_workload_keeps_its_devices_while_its_pods_stop(source):
    cluster = cluster_of(resource_claim(), users(1, **source)).apply(claiming(pod("next")))
    run = kp.simulate(cluster, [kp.at(10).delete("resourceclaim/shared"), kp.at(20).delete("deployment/train")])
    assert times(run, "bound") == [50] and held(run.at(49)) == held(cluster)
    assert run.usage["idle_gpu_hours"].tolist() == [0]


def test_an_action_cannot_change_a_claim():
    with pytest.raises(kp.InputError, match="cannot be changed"):
        kp.simulate(cluster_of(), kp.at(5).apply(claim_template(count=2)))


def test_a_quota_on_devices_frees_up():
    limit = quota(**{"count/resourceclaims.resource.k8s.io": "1"})
    cluster = cluster_of(limit, claiming(pod("huge", cpu="99")), claiming(pod("small")))
    assert times(kp.simulate(cluster, [kp.at(50).delete("pod/huge")]), "bound") == [50]


TAINTED = resource_slice("a", 1, taints=[{"key": "broken", "effect": "NoExecute"}])


@pytest.mark.parametrize("taint", [taint_rule(pool="a"), TAINTED])
@pytest.mark.parametrize(("toleration", "evicted"), [(None, [100]), ({"tolerationSeconds": 60}, [160]), ({}, [])])
@pytest.mark.parametrize("written", [{}, {"nodeName": "a"}])
def test_a_device_taint_evicts(taint, toleration, evicted, written):
    tolerations = (
        [] if toleration is None else [{"key": "broken", "operator": "Exists", "effect": "NoExecute", **toleration}]
    )
    own = [{"operator": "Exists"}]  # the pod's own do not count
    cluster = cluster_of(claiming(pod("p", tolerations=own, **written)), pod("other"), tolerations=tolerations)
    run = kp.simulate(cluster, kp.at(100).apply(taint))
    assert times(run, "evicted") == evicted
    assert all("broken:NoExecute on the device gpu.nvidia.com/a/gpu-0" in cause for cause in run.evicted["cause"])


def test_a_device_taint_that_is_there_at_the_start_or_is_lifted():
    brief = [{"key": "broken", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}]
    cluster = cluster_of(claiming(pod("p")), tolerations=brief).apply(taint_rule())
    assert times(kp.simulate(cluster), "evicted") == [60]
    assert times(kp.simulate(cluster, [kp.at(30).delete("devicetaintrule/broken")]), "evicted") == []
    assert times(kp.simulate(cluster_of(users(1)), kp.at(9).apply(taint_rule(effect="NoSchedule"))), "evicted") == []


@pytest.mark.parametrize("source", [{}, {"claim": "shared"}])
@pytest.mark.parametrize("action", ["drain", "delete_node"])
def test_pods_take_the_devices_of_another_node(source, action):
    cluster = cluster_of(resource_claim(), users(1, **source), nodes="ab")
    (old,) = cluster.pods["node"]
    run = kp.simulate(cluster, [getattr(kp.at(10), action)(old)])
    assert list(held(run.cluster).values()) == [[f"{'ab'.replace(old, '')}/gpu-0"]]
    assert held(run.at(3600 if run.end > 3600 else run.end)) == held(run.cluster)


def test_a_failed_node_keeps_a_shared_claim():
    """Its pod stays Terminating, and so is a user of the claim."""
    for source, pending in (({}, 0), ({"claim": "shared"}, 1)):
        cluster = cluster_of(resource_claim(), users(1, **source), nodes="ab")
        assert len(kp.simulate(cluster, [kp.at(10).fail(cluster.pods["node"][0])]).pending) == pending


def test_a_replaced_node_has_devices():
    run = kp.simulate(cluster_of(users(2), nodes="ab"), [kp.at(10).replace_nodes("gpu")])
    assert {name.partition("/")[0] for (name,) in held(run.cluster).values()} == set(run.cluster.nodes["node"])
    assert run.cluster.nodes["gpu"].tolist() == [1, 1] and "a" not in set(run.cluster.nodes["node"])


def test_preemption_frees_cpu_but_is_not_for_devices():
    urgent = claiming(pod("urgent", cpu="3", priorityClassName="high"))
    for cards, preempted in ((1, []), (2, [10])):
        cluster = cluster_of(priority_class("high", 10), claiming(pod("low", cpu="3")), cards=cards)
        run = kp.simulate(cluster, kp.at(10).apply(urgent))
        assert times(run, "preempted") == preempted
        assert list(held(run.cluster)) == ["urgent.gpu" if preempted else "low.gpu"]


def test_a_gang_holds_no_device_until_it_starts():
    objects = [device_class(), *gpu_node("a", 3), claim_template(), claiming(pod("first", nodeName="a"))]
    cluster = kp.load([*objects, group(3), claiming(job(3, "1"))], kubernetes="1.36", feature_gates=GATES)
    run = kp.simulate(cluster, [kp.at(100).delete("pod/first")])
    assert list(held(run.at(50))) == ["first.gpu"] and times(run, "bound") == [130] * 3
    assert sorted(held(run.cluster).values()) == [[f"a/gpu-{i}"] for i in range(3)]


def test_gpu_hours_are_those_of_plain_gpus():
    actions = [kp.at("1h").scale("train", 3), kp.at("2h").scale("train", 0), kp.at("3h").delete_node("b")]
    plain = placed(node("a", gpu=2), node("b", gpu=2), workload("Deployment", "train", 1, gpu=1))
    served = cluster_of(workload("Deployment", "train", 1, gpu=1), nodes="ab", cards=2, gates=EXTENDED)
    for cluster in (plain, served, cluster_of(users(1), nodes="ab", cards=2)):
        usage = kp.simulate(cluster, actions, until="4h").usage
        assert (usage["gpu_hours"].sum(), usage["idle_gpu_hours"].sum()) == pytest.approx((14, 10 - 90 / 3600))


def test_replayed_jobs_take_the_devices_of_a_class():
    jobs = [{"name": f"j{i}", "cpu": 1, "memory": "1Gi", "gpu": 1, "submit": 0, "duration": 100} for i in range(3)]
    run = kp.simulate(cluster_of(cards=2, gates=EXTENDED), jobs=jobs)
    assert times(run, "bound") == [0, 0, 100] and not held(run.cluster)
    assert "2 at the peak" in run.to_svg()


def test_a_pod_with_a_node_name_is_not_checked():
    run = kp.simulate(cluster_of(), kp.at(5).apply(claiming(pod("p", nodeName="a"))))
    assert run.verdict == "not_checked" and any("only the scheduler" in note for note in run.notes)


def autoscaled(cluster, maximum=3):
    return kp.simulate(cluster, autoscaler=kp.Autoscaler([kp.NodeGroup("gpu", max=maximum)]), until="1h")


def test_cluster_autoscaler_may_add_a_node_for_devices():
    run = autoscaled(cluster_of(users(2)))
    assert run.verdict == "not_checked" and len(run.cluster.nodes) == 1
    assert (
        kp.check(cluster_of(), users(2), autoscaler=kp.Autoscaler([kp.NodeGroup("gpu", max=3)])).verdict
        == "not_checked"
    )
    assert autoscaled(cluster_of(users(2)), maximum=1).verdict == "stuck"
    assert autoscaled(cluster_of(users(1), device_class="missing")).verdict == "stuck"


def test_cluster_autoscaler_keeps_a_node_with_claims_and_adds_nodes_with_slices():
    run = autoscaled(cluster_of(users(2), nodes="abc", cards=4))
    assert len(run.cluster.nodes) == 2 and run.evicted.empty and run.verdict == "not_checked"
    grown = autoscaled(cluster_of(workload("Deployment", "web", 2, cpu="3")))
    assert grown.cluster.nodes["gpu"].tolist() == [1, 1] and grown.verdict == "fits"


def test_karpenter_ignores_claims():
    nodes = [obj for name in "ab" for obj in (machine(name), resource_slice(name, 2))]
    objects = [device_class(), claim_template(), pool(after="30s"), *nodes]
    run = kp.simulate(placed(*objects, users(2)), autoscaler=kp.Karpenter(TYPES), until="1h")
    assert list(run.cluster.nodes["node"]) == ["a", "b"] and run.evicted.empty
    (problem,) = kp.check(placed(*objects), users(5)).problems
    assert "Karpenter launches no node. It ignores a pod that uses ResourceClaims" in problem
    run = kp.simulate(placed(*objects, users(5)), autoscaler=kp.Karpenter(TYPES), until="1h")
    assert len(run.cluster.nodes) == 2 and run.verdict == "stuck"


def test_kueue_is_not_checked_for_claims():
    cluster = with_teams(*team("vision", 4), device_class(), resource_slice("n"), claim_template())
    assert kp.check(cluster, queued_job("plain", "vision", 1)).ok
    result = kp.check(cluster, claiming(queued_job("train", "vision", 1)))
    assert not result.problems and "resourceClaims" in result.unchecked[0]
