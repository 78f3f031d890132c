"""What a blocked drain waits for, and whether an operator may unblock it."""

import pytest
from builders import node, pod, workload
from snapshots import manifest, pods_in, snapshot

import kubeplace as kp

POOL = {"eks.amazonaws.com/nodegroup": "main"}


def budget(name="db", metadata=None, **spec):
    spec = {"selector": {"matchLabels": {"app": name}}, **(spec or {"minAvailable": "100%"})}
    made = manifest("PodDisruptionBudget", name, "policy/v1", "default", spec=spec)
    return made | {"metadata": made["metadata"] | (metadata or {})}


def owner(kind):
    return {"ownerReferences": [{"apiVersion": "example.com/v1", "kind": kind, "name": "db", "controller": True}]}


def cluster(*objects):
    return kp.load(snapshot(node("a", labels=POOL), workload("StatefulSet", "db", 2), *objects), node("b"))


@pytest.mark.parametrize(
    ("unready", "policy", "words"),
    [
        (2, "IfHealthyBudget", "unhealthyPodEvictionPolicy: AlwaysAllow"),
        (1, "AlwaysAllow", "while default/db-0 is not ready"),
    ],
)
def test_it_says_that_it_waits_for_pods_that_are_not_ready(unready, policy, words):
    guard = budget(maxUnavailable=1, unhealthyPodEvictionPolicy=policy)
    objects = snapshot(node("a"), workload("StatefulSet", "db", 2), guard)
    for each in pods_in(objects)[:unready]:
        each["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}
    run = kp.simulate(kp.load(objects), kp.at(0).drain("a"))
    assert words in run.drains["a"] and run.verdict == "stuck"


@pytest.mark.parametrize(
    "action",
    [kp.at(0).drain("a"), kp.at(0).replace_nodes("main"), kp.at(0).replace_nodes("main", timeout="10m")],
    ids=str,
)
@pytest.mark.parametrize(
    ("metadata", "verdict"),
    [
        ({}, "stuck"),
        ({"labels": {"app.kubernetes.io/managed-by": "Helm"}}, "stuck"),
        (owner("StatefulSet"), "stuck"),
        (owner("Elasticsearch"), "not_checked"),
        ({"labels": {"app.kubernetes.io/managed-by": "strimzi-cluster-operator"}}, "not_checked"),
    ],
)
def test_a_budget_that_an_operator_manages_is_not_checked(action, metadata, verdict):
    assert kp.simulate(cluster(budget(metadata=metadata)), action).verdict == verdict


def test_so_is_a_pod_that_an_operator_may_move():
    primary = pod("pg-1", {"app": "pg"}, nodeName="a")
    primary["metadata"] |= owner("Cluster")
    run = kp.simulate(kp.load(node("a"), node("b"), primary, budget("pg", minAvailable=1)), kp.at(0).drain("a"))
    assert (run.verdict, list(run.drains)) == ("not_checked", ["a"])
    assert "the operator of Cluster db" in str(run.unchecked)


def test_a_pod_that_no_operator_moves_still_blocks_it():
    others = workload("Deployment", "web", 1), budget("web")
    assert kp.simulate(cluster(budget(metadata=owner("Kafka")), *others), kp.at(0).drain("a")).verdict == "stuck"
