"""Runs against what Kubernetes 1.34.3 and Cluster Autoscaler 1.30.7 really did."""

from collections import Counter

import pytest
from builders import CASES, read_case
from timelines import running, seen

import kubeplace as kp

OBSERVABLE = {"tainted", "untainted", "created", "bound", "evicted", "preempted", "deleted"}


def cases(folder):
    paths = sorted((CASES / folder).glob("*.json"))
    assert paths
    return pytest.mark.parametrize("case", [pytest.param(read_case(path), id=path.stem) for path in paths])


def matches(event, entry):
    on_time = "at" not in entry or abs(event["time"] - entry["at"]) <= entry["within"]
    return on_time and all(event[field] == value for field, value in entry.items() if field not in ("at", "within"))


@pytest.mark.parametrize("seed", [0, 1])
@cases("evictions")
def test_events_pair_off_with_the_recording(case, seed):
    run = kp.simulate(running(*case["objects"]), case["actions"], until=case["until"], seed=seed, startup=0)
    left = [e for e in run.events.astype(object).fillna("").to_dict("records") if e["event"] in OBSERVABLE]
    assert [event for event in left if any(matches(event, entry) for entry in case["never"])] == []
    for entry in sorted(case["expect"], key=len, reverse=True):
        event = next((event for event in left if matches(event, entry)), None)
        assert event, f"missing {entry}"
        left.remove(event)
    assert left == []


@pytest.mark.parametrize("seed", [0, 1])
@cases("autoscaler")
def test_the_autoscaler_ends_where_the_real_one_did(case, seed):
    groups = [kp.NodeGroup(g["name"], g["template"], min=g["min"], max=g["max"]) for g in case["groups"]]
    autoscaler = kp.Autoscaler(groups, boot=3, **case["flags"])
    run, real = kp.simulate(kp.load(case["objects"]), until=600, autoscaler=autoscaler, seed=seed), case["expect"]
    assert seen(run, "node_ordered", "group") == [up["group"] for up in real["scale_ups"] for _ in range(up["added"])]
    assert sorted(seen(run, "node_removed", "node")) == real["removed_nodes"]
    assert Counter(run.cluster.nodes["pool"].dropna()) == +Counter(real["final_sizes"])
    assert len(run.pending) == real["pending"]
    assert {node: run.kept[node] for node in real["kept"]} == real["kept"]
    texts = {text for text in seen(run, "no_scale_up", "detail") if "max total nodes" not in text}  # new in 1.34
    assert {_parts(text) for text in texts} == {_parts(text) for text in real["no_scale_up_events"]}


def _parts(text):
    return frozenset(text.removeprefix("pod didn't trigger scale-up: ").split(", "))
