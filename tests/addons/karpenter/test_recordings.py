"""Karpenter 1.13.0 itself was given each of these clusters."""

import pytest
from builders import CASES, ZONE, read_case
from node_pools import CAPACITY, POOL, TYPE, fleet, labels_of_nodes, play

import kubeplace as kp


@pytest.mark.parametrize("path", sorted(CASES.glob("karpenter/*.json*")), ids=lambda path: path.name.split(".")[0])
def test_the_outcome_is_the_real_one(path):
    case = read_case(path)
    cluster, real = kp.load(case["objects"]), case["expect"]
    run = play(cluster, until=900, boot=1)
    assert fleet(run, POOL, TYPE, CAPACITY) == real["nodes"]
    assert len(labels_of_nodes(run.cluster).keys() & labels_of_nodes(cluster)) == real["survivors"]
    assert len(run.pending) == real["pending"]
    assert fleet(run, ZONE) == real.get("zones", fleet(run, ZONE))
    assert real.get("cause", "") in " ".join([*run.pending["message"], *run.kept.values()])
