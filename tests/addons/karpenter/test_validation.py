"""NodePools that the API server refuses, and edits that take a pool past its limit."""

import pytest
from builders import placed, pod
from node_pools import AZURE, M5, app, machine, play, pool, pool_of, rule, said
from snapshots import stored

import kubeplace as kp

OLD_POLICY = pool_of(disruption={"consolidationPolicy": "WhenUnderutilized"})


def with_spec(**spec):
    return pool_of() | {"spec": pool_of()["spec"] | spec}


def full(*objects):
    return placed(machine("m0", "compute-4"), pod("old", cpu="3500m"), *objects)


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (OLD_POLICY, "is called WhenEmptyOrUnderutilized"),
        (with_spec(disruption={"consolidationPolicy": "WhenEmpty"}), "consolidateAfter is required"),
        (pool(template={"kubelet": {"maxPods": 9}}), "kubelet is no field of v1"),
        (pool(template={"nodeClassRef": {"name": "default"}}), "nodeClassRef.group is required"),
        (pool_of(requirements=[rule("karpenter.k8s.aws/instance-famly", "Exists")]), "instance-family"),
        (pool_of(labels={"karpenter.sh/team": "a"}), "restricted domain"),
        (pool_of(AZURE), "cannot be changed"),
        (pool_of(replicas=2), "cannot be added or removed"),
    ],
)
def test_check_fails_a_pool_that_is_refused(manifest, words):
    cluster = full(pool_of(), app("web"))
    assert kp.check(cluster, pool_of(weight=5)).ok
    (problem,) = kp.check(cluster, manifest).problems
    assert words in problem


def test_what_the_server_has_accepted_is_not_refused():
    newer = pool_of(requirements=[rule("karpenter.k8s.aws/of-next-year", "DoesNotExist")])
    assert kp.check(full(stored(newer)), newer, app("web", cpu="2")).ok


def test_a_refused_pool_launches_nothing_until_it_is_mended():
    cluster = full(OLD_POLICY, app("web", cpu="2"))
    (row,) = kp.pending(cluster).itertuples()
    assert "NodePool default: the API server would refuse it (in v1, the consolidationPolicy" in row.detail
    assert "would refuse it" in said(play(cluster))
    assert kp.pending(cluster.apply(pool_of()))["new_node_helps"].tolist() == [True]
    mend = pool_of(disruption={"consolidationPolicy": "WhenEmpty"})
    assert play(cluster, actions=[kp.at("1m").apply(mend)]).summary["nodes_added"] == 1


def test_a_refusal_is_saved(tmp_path):
    full(OLD_POLICY, app("web", cpu="2")).save(tmp_path / "saved.json")
    assert "would refuse it" in kp.pending(kp.load(tmp_path / "saved.json"))["detail"][0]


def test_an_action_that_is_refused_changes_nothing():
    run = play(
        full(pool_of(limits={"cpu": 4}), app("web", cpu="2")),
        actions=[kp.at("1m").apply(OLD_POLICY | {"spec": OLD_POLICY["spec"] | {"limits": {"cpu": 99}}})],
    )
    assert run.summary["nodes_added"] == 0
    assert run.unchecked[0].startswith("The API server would refuse NodePool/default")


def test_a_pool_that_is_not_ready_stays_so_when_it_is_applied_again():
    broken = stored(pool_of()) | {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    assert "it is not Ready" in kp.check(full(broken), pool_of(), app("web", cpu="2")).problems[0]


@pytest.mark.parametrize(("annotations", "removed"), [({}, 1), ({"karpenter.sh/do-not-disrupt": "true"}, 0)])
def test_a_node_gets_the_annotations_of_its_pool(annotations, removed):
    manifest = pool_of(after="0s")
    manifest["spec"]["template"]["metadata"]["annotations"] = annotations
    run = play(manifest, app("web"), actions=[kp.at("10m").scale("deployment/web", 0)], until="1h", types=[M5])
    assert run.summary["nodes_removed"] == removed


def test_nodes_that_take_a_pool_past_its_limit_are_not_cleared():
    cluster = full(pool_of(limits={"cpu": 8}))
    within = cluster.apply(machine("m1", "compute-4"))
    past = within.apply(machine("m2", "compute-4"))
    assert kp.schedule(within).ok
    assert kp.schedule(past).unchecked == [
        "NodePool default has 12 CPU, past its limit of 8. Karpenter would not launch those nodes."
    ]
    assert kp.schedule(past.apply(pool_of(limits={"cpu": 12}))).ok
    assert kp.schedule(past.delete("node/m2")).ok
    assert kp.schedule(within.apply(stored(machine("m2", "compute-4")))).ok
    assert kp.check(within, machine("m2", "compute-4")).unchecked == kp.schedule(past).unchecked


def test_check_warns_of_a_limit_that_is_lowered_below_what_the_pool_has():
    cluster = full(pool_of(limits={"cpu": 99}), machine("m1", "compute-4"))
    gate = kp.check(cluster, pool_of(limits={"cpu": 4}))
    warning = "NodePool default has 8 CPU, past its limit of 4. Karpenter launches no more for it."
    assert (gate.ok, gate.warnings, warning in gate.notes) == (True, [warning], False)
    assert kp.check(cluster, pool_of(limits={"cpu": 8})).warnings == []
    assert warning not in kp.check(gate.cluster, app("small")).warnings


def test_a_resize_past_the_limit_says_so():
    cluster = full(stored(pool_of(limits={"cpu": 8})), stored(machine("m1", "compute-4")))
    assert "has 12 CPU, past its limit of 8" in kp.schedule(cluster.resize("default", 3)).unchecked[0]
