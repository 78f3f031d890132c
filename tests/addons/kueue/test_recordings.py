"""Kueue 0.17.8 itself was given each of these Jobs, one at a time."""

import pytest
from builders import CASES, read_case

import kubeplace as kp

RECORDINGS = sorted(CASES.glob("kueue/*.json.gz"))
each_recording = pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name.split(".")[0])


def admissions(cluster):
    return {row.workload: dict(row.flavors) if row.admitted else None for row in kp.queues(cluster).itertuples()}


@each_recording
def test_a_run_admits_what_the_real_one_did(path):
    case = read_case(path)
    actions = [
        kp.at(60 * i).apply(step["apply"]) if "apply" in step else kp.at(60 * i).delete(step["delete"])
        for i, step in enumerate(case["steps"])
    ]
    run = kp.simulate(kp.load(case["objects"]), actions, until=60 * len(actions))
    for i, step in enumerate(case["steps"]):
        assert admissions(run.at(60 * i + 59)) == step["admitted"], f"step {i}"


@each_recording
def test_edits_admit_the_same_and_a_save_keeps_it(path):
    case = read_case(path)
    cluster = kp.load(case["objects"])
    for i, step in enumerate(case["steps"]):
        cluster = cluster.apply(step["apply"]) if "apply" in step else cluster.delete(step["delete"])
        cluster = kp.schedule(cluster).cluster
        assert admissions(cluster) == step["admitted"], f"step {i}"
    assert admissions(kp.load(cluster.manifests())) == admissions(cluster)


@pytest.mark.parametrize("without", [None, "Pod", "Workload"])
def test_a_real_snapshot_tells_what_is_admitted(without):
    case = read_case(CASES / "inputs/kueue-snapshot.json.gz")
    cluster = kp.load([obj for obj in case["objects"] if obj["kind"] != without])
    assert admissions(cluster) == case["admitted"]
    waiting = {workload for workload, flavors in case["admitted"].items() if not flavors}
    assert set(kp.pending(cluster)["workload"]) == waiting
