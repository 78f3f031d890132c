"""Whatever was refused, skipped or not loaded changes the verdict, unless it cannot bear on it."""

import copy
import json
import pickle

import pytest
from builders import CASES, node, pod, pod_spec, priority_class, read_case, workload
from hypothesis import given, settings
from hypothesis import strategies as st
from snapshots import stored

import kubeplace as kp
from kubeplace.cli import main

FLOCK = {
    "apiVersion": "example.com/v1",
    "kind": "Flock",
    "metadata": {"name": "f"},
    "spec": {"template": {"spec": pod_spec()}},
}
QUOTA = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cap"}, "spec": {"hard": {"pods": "2"}}}
SUSPENDED = workload("Job", "train", 1)
SUSPENDED["spec"]["suspend"] = True
AUTOSCALER = {
    "apiVersion": "autoscaling/v2",
    "kind": "HorizontalPodAutoscaler",
    "metadata": {"name": "api"},
    "spec": {"scaleTargetRef": {"kind": "Deployment", "name": "api"}, "minReplicas": 90, "maxReplicas": 99},
}


@pytest.mark.parametrize(
    ("objects", "cause", "code"),
    [
        ([workload("Deployment", "api", 3, priorityClassName="glod"), priority_class("gold", 1)], "admission", 1),
        ([workload("Deployment", "api", 3), QUOTA], "quota", 1),
        ([workload("Deployment", "api", 3, cpu="2")], "resources", 1),
        ([FLOCK], "not_checked", 3),
        ([SUSPENDED], "not_checked", 3),
        ([workload("Deployment", "api", 1), AUTOSCALER], "not_checked", 3),
        ([workload("Deployment", "api", 1, runtimeClassName="gvisor")], "not_checked", 3),
        ([workload("Deployment", "api", 1, schedulerName="volcano")], "not_checked", 3),
        ([workload("Deployment", "api", 1, schedulingGates=[{"name": "example.com/wait"}])], "not_checked", 3),
        ([workload("Deployment", "api", 3, cpu="2", nodeName="n")], "not_checked", 3),
        ([workload("Deployment", "api", 1, nodeName="gone")], "not_checked", 3),
        ([workload("Job", "j"), QUOTA | {"spec": {"hard": {"count/jobs.batch": "0"}}}], "not_checked", 3),
    ],
)
def test_no_answer_is_an_all_clear(objects, cause, code, tmp_path):
    (file := tmp_path / "cluster.json").write_text(json.dumps([node("n"), *objects]))
    cluster = kp.load(file)
    assert kp.pending(cluster)["cause"].tolist() == [cause]
    assert kp.schedule(cluster).verdict == ("stuck" if code == 1 else "not_checked")
    assert not kp.compare({"today": kp.load(node("n")), "plan": cluster}).fits
    assert not kp.check(kp.load(node("n")), objects).ok
    assert [main([command, str(file)]) for command in ("schedule", "pending", "explain")] == [code] * 3


def test_a_misspelt_priority_class_does_not_make_pods_vanish():
    today = kp.schedule(kp.load(node("n"), priority_class("gold", 1), workload("Deployment", "api", 3))).cluster
    plan = today.apply(workload("Deployment", "api", 3, priorityClassName="glod"))
    (problem,) = kp.compare({"today": today, "plan": plan}).problems
    assert "3 more pods stuck" in problem and "Did you mean 'gold'" in problem
    assert kp.explain(plan, "api").verdict == "stuck"
    assert kp.schedule(plan.apply(priority_class("glod", 1))).verdict == "fits"


def test_a_victim_that_finds_no_node_is_listed():
    today = kp.schedule(
        kp.load(node("n"), priority_class("high", 1), workload("Deployment", "low", 1, cpu="3"))
    ).cluster
    (row,) = kp.pending(today.apply(pod("p", cpu="3", priorityClassName="high"))).itertuples()
    assert row.workload == "Deployment/default/low" and row.detail.startswith("default/p preempts it")


@pytest.mark.parametrize("without", [None, "ResourceQuota", "ReplicaSet"])
def test_a_rollout_that_shows_a_replica_failure_is_stuck(without, tmp_path):
    whole = kp.load(CASES / "advice/rollout-stalled-by-quota.yaml").manifests()
    cluster = kp.load(
        [obj for obj in whole if obj["kind"] != without and (obj["kind"] != "Pod" or "uid" in obj["metadata"])]
    )
    cluster.save(tmp_path / "saved.json")
    for each in (cluster, kp.load(tmp_path / "saved.json")):
        (row,) = kp.pending(each).itertuples()
        assert (row.workload, row.pods) == ("Deployment/default/notes", 1) and "quota" in row.detail.lower()


def test_a_stateful_set_that_a_quota_keeps_short_is_stuck():
    objects = kp.schedule(kp.load(node("n"), workload("StatefulSet", "db", 2))).cluster.manifests()
    for obj in objects:
        obj["metadata"].pop("annotations", None)
        obj["spec"] |= {"replicas": 3} if obj["kind"] == "StatefulSet" else {}
    assert kp.pending(kp.load(list(map(stored, objects)))).empty
    assert kp.pending(kp.load(list(map(stored, [*objects, QUOTA]))))["cause"].tolist() == ["quota"]


def test_an_unreadable_date_in_another_workload_voids_nothing():
    other = stored(pod("other", nodeName="n"), creationTimestamp="yesterday")
    cluster = kp.load(node("n"), other, pod("p"))
    assert cluster.notes and kp.explain(cluster, "p").verdict == kp.schedule(cluster).verdict == "fits"


def test_an_unreadable_request_of_a_running_pod_voids_the_answer():
    cluster = kp.load(node("n"), stored(pod("other", cpu="lots", nodeName="n")), pod("p"))
    assert kp.explain(cluster, "p").verdict == "not_checked"


MAY_BE_LACKING = {"Pod", "LimitRange", "ResourceQuota", "PodDisruptionBudget"}


def fitting_without_a_kind(objects, config=None):
    """The stuck pods that plainly fit once one kind is left out, each with that kind."""
    whole = kp.load(objects)
    waiting = whole.pods[whole.pods["node"].isna()]["pod"]
    stuck = [key for key in waiting if kp.explain(whole, key, config).verdict == "stuck"]
    found = []
    for kind in sorted({obj["kind"] for obj in objects} - MAY_BE_LACKING) if stuck else []:
        partial = kp.load([obj for obj in objects if obj["kind"] != kind])
        present = set(partial.pods["pod"])
        found += [(kind, key) for key in stuck if key in present and kp.explain(partial, key, config).verdict == "fits"]
    return found


@pytest.mark.parametrize("path", sorted(CASES.glob("faults/*.json.gz")), ids=lambda path: path.name)
def test_leaving_a_kind_out_of_a_dump_never_makes_a_stuck_pod_fit(path):
    dump = read_case(path)
    assert fitting_without_a_kind(dump.get("items") or dump["objects"]) == []


@settings(max_examples=12)
@given(theme=st.sampled_from(["storage", "neighbours", "workloads", "mixed"]), seed=st.integers(0, 10**6))
def test_leaving_a_kind_out_of_a_random_snapshot_never_makes_a_stuck_pod_fit(theme, seed):
    from conformance.generate.scenarios import scenario

    drawn = scenario(theme, seed, steps=12)
    cluster = kp.load(drawn["objects"], [step["pod"] for step in drawn["steps"] if "pod" in step])
    snapshot = [stored(obj) for obj in kp.schedule(cluster, drawn["config"]).cluster.manifests()]
    assert fitting_without_a_kind(snapshot, drawn["config"]) == []


def test_results_can_be_pickled_and_copied():
    cluster = kp.example()
    why = kp.explain(cluster, "ml/train")
    results = [
        why,
        why.fixes,
        kp.schedule(cluster),
        kp.capacity(cluster, {"cpu": 1}),
        kp.compare({"a": cluster, "b": cluster.resize("general", 1)}),
        kp.simulate(cluster, kp.at(0).drain("general-2")),
        kp.check(cluster, pod("p", cpu="99")),
    ]
    for result in results:
        shown = repr(result)
        assert (
            repr(pickle.loads(pickle.dumps(result))) == repr(copy.deepcopy(result)) == repr(copy.copy(result)) == shown
        )
    assert len(pickle.loads(pickle.dumps(why.fixes[0])).cluster.pods) == len(cluster.pods)
    assert pickle.loads(pickle.dumps(kp.pending(cluster))).equals(kp.pending(cluster))


def test_notes_are_plain_strings():
    cluster = kp.load(node("n"), FLOCK, pod("p", runtimeClassName="gvisor"))
    for result in (cluster, kp.explain(cluster, "p"), kp.schedule(cluster), kp.simulate(cluster)):
        assert {type(note) for note in result.notes} == {str}


@pytest.mark.parametrize("command", ["pending", "explain", "schedule"])
def test_a_file_with_nothing_to_judge_is_no_all_clear(command, tmp_path, capsys):
    (tmp_path / "secret.yaml").write_text("{apiVersion: v1, kind: Secret, metadata: {name: key}}")
    assert main([command, str(tmp_path / "secret.yaml")]) == 3
    assert "nothing was checked" in capsys.readouterr().out
