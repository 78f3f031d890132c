"""No two ways of asking may contradict each other about a workload. SEEDS=500 tries more snapshots."""

import json
import os
import random

import pytest
from builders import ZONE, node, pod, priority_class, workload
from node_pools import machine, pool
from quotas import job, kueue_object, team
from snapshots import injector, namespace, pods_in, quota, sidecar, snapshot, stored, terminate, with_sidecars

import kubeplace as kp
from kubeplace.cli import main

EXIT_CODES = {"fits": 0, "stuck": 1, "preempts": 1, "not_checked": 3}
TYPES = [
    {"name": "four", "cpu": 4, "memory": "16Gi", "price": 1},
    {"name": "gpu", "cpu": 8, "memory": "32Gi", "gpu": 4, "price": 5},
]
seeds = pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "12"))))


def random_workload(rng, name):
    rules = rng.choice([{}, {}, {}, {"nodeSelector": {ZONE: rng.choice("ab")}}, {"priorityClassName": "high"}])
    kind, place = rng.choice(["Deployment", "Deployment", "StatefulSet"]), rng.choice(["default", "mesh", "capped"])
    return workload(kind, name, rng.randint(1, 3), place, cpu=rng.choice(["200m", "500m", "1", "2"]), **rules)


def mixed(seed):
    """A snapshot with a mesh, a quota, and by chance a DaemonSet, Terminating pods, a queue and a NodePool."""
    rng = random.Random(seed)
    objects = [
        node(f"n{i}", rng.choice("48"), labels={ZONE: "ab"[i % 2], "pool": "general"}) for i in range(rng.randint(2, 4))
    ]
    objects += [
        namespace("default"),
        namespace("mesh", mesh="on"),
        namespace("capped"),
        priority_class("high", 9),
    ]
    objects += [quota("capped", pods=rng.randint(2, 6)), workload("Deployment", "meshed", 1, "mesh")]
    if rng.random() < 0.5:
        objects.append(workload("DaemonSet", "agent", cpu="200m"))
    if rng.random() < 0.3:
        objects += [pool(), machine("k", "compute-4")]
    if rng.random() < 0.4:
        objects += [node("g", "8", gpu=4, labels={"model": "a100"}), *team("vision", rng.randint(1, 6))]
        objects.append(kueue_object("ResourceFlavor", "a100", spec={"nodeLabels": {"model": "a100"}}))
        objects += [job(f"train-{i}", "vision", rng.randint(1, 3)) for i in range(rng.randint(1, 3))]
    objects += [random_workload(rng, f"app-{i}") for i in range(rng.randint(1, 4))]
    objects = snapshot(*objects, *(pod(f"bare-{i}", cpu="1") for i in range(rng.randint(0, 2))))
    never_made = (
        obj
        for obj in pods_in(objects)
        if obj["metadata"]["namespace"] == "capped" or "train" in obj["metadata"]["name"]
    )
    unplaced = [obj for obj in never_made if "nodeName" not in obj["spec"]]
    objects = [obj for obj in objects if obj not in unplaced] + [stored(injector())]
    for obj in pods_in(objects):
        if obj["metadata"]["namespace"] == "mesh":
            obj["spec"]["containers"] = [*obj["spec"]["containers"], sidecar("100m")]
        if "nodeName" in obj["spec"] and rng.random() < 0.06:
            terminate(obj)
    return objects, [random_workload(rng, f"new-{i}") for i in range(rng.randint(0, 2))]


def stuck_in(cluster):
    pods = cluster.pods
    waiting = pods[pods["node"].isna()]
    return set(waiting["owner"].fillna("Pod/" + waiting["pod"]))


def named_in(problems):
    return {problem.partition(": ")[0] for problem in problems}


@seeds
def test_explain_pending_schedule_the_report_and_the_commands(seed, tmp_path):
    cluster = kp.load(*mixed(seed))
    placed, table = kp.schedule(cluster), kp.pending(cluster)
    report = kp.report(cluster, tmp_path / "report.html")
    stuck = set(table["workload"][~table["cause"].isin(["not_checked", "preempted"])])
    lost = set("Pod/" + placed.preempted["pod"][~placed.preempted["replaced"]])
    assert stuck == named_in(placed.problems) and stuck | lost == named_in(report.problems)
    assert table.empty == report.ok and (table.empty or not placed.ok)
    for name in stuck_in(cluster) - {name for name in stuck_in(cluster) if name.startswith("Pod/")}:
        why = kp.explain(cluster, name)
        assert (why.verdict == "stuck") == (name in stuck)
        for fix in why.fixes:
            assert (name in stuck_in(kp.schedule(fix.cluster).cluster)) == bool(fix.leaves)
    cluster.save(file := str(tmp_path / "cluster.json"))
    codes = [main([command, file]) for command in ("schedule", "explain", "pending")]
    assert codes == [EXIT_CODES[result.verdict] for result in (placed, placed, report)]


@seeds
def test_schedule_simulate_and_rightsize(seed):
    cluster = kp.load(*mixed(seed))
    placed, run, table = kp.schedule(cluster), kp.simulate(cluster), kp.pending(cluster)
    if placed.ok:
        assert run.pending.empty
    if "deletionTimestamp" not in json.dumps(cluster.manifests()) and placed.preempted.empty:
        assert stuck_in(placed.cluster) <= stuck_in(run.cluster) <= set(table["workload"])
    plan = kp.rightsize(cluster, TYPES)
    assert set(plan.unplaced["workload"]) == stuck_in(plan.cluster)
    assert set(table["workload"][table["cause"].isin(["quota", "queue"])]) == set(plan.unplaced["workload"])


@seeds
def test_one_more_replica_by_capacity_check_schedule_and_simulate(seed):
    objects, new = mixed(seed)
    cluster = kp.simulate(kp.load(objects, new)).cluster
    stuck = stuck_in(cluster)
    owners = [obj for obj in cluster.manifests() if obj["kind"] in ("Deployment", "StatefulSet")]
    for obj in (obj for obj in owners if "priorityClassName" not in obj["spec"]["template"]["spec"]):
        name, more = "{kind}/{metadata[namespace]}/{metadata[name]}".format(**obj), obj["spec"]["replicas"] + 1
        has_room = kp.capacity(cluster, name).count > 0
        if name in stuck:
            assert not has_room
            continue
        assert has_room == (name not in stuck_in(kp.schedule(cluster.scale(name, more)).cluster))
        assert has_room == (name not in stuck_in(kp.simulate(cluster, kp.at(1).scale(name, more)).cluster))
        metadata = {key: obj["metadata"][key] for key in ("name", "namespace")}
        change = {
            "apiVersion": "apps/v1",
            "kind": obj["kind"],
            "metadata": metadata,
            "spec": obj["spec"] | {"replicas": more},
        }
        assert has_room == (name not in named_in(kp.check(cluster, change, autoscaler=False).problems))


@seeds
def test_loading_twice_or_saving_changes_nothing(seed, tmp_path):
    objects, new = mixed(seed)
    cluster = kp.load(objects, new)
    cluster.save(tmp_path / "saved.yaml")
    for other in (
        kp.load(objects, objects, new, new),
        kp.load(tmp_path / "saved.yaml"),
        kp.load(*[tmp_path / "saved.yaml"] * 2),
    ):
        assert other.pods.equals(cluster.pods)
        assert kp.schedule(other).to_dict() == kp.schedule(cluster).to_dict()
        assert kp.simulate(other).events.equals(kp.simulate(cluster).events)


def test_all_agree_on_what_runs_on_a_new_node():
    objects = with_sidecars(snapshot(node("n", labels={"pool": "general"}), workload("DaemonSet", "agent")), "2")
    for loaded in (objects, [obj for obj in objects if obj["kind"] != "DaemonSet"]):
        for cpu, fits in (("1900m", True), ("2", False)):
            cluster = kp.load(loaded, pod("filler", cpu="1", nodeName="n"), pod("late", cpu=cpu))
            assert kp.pending(cluster)["new_node_helps"].tolist() == [fits]
            assert kp.schedule(cluster.resize("general", 2)).ok is fits
            assert kp.simulate(cluster, autoscaler=kp.Autoscaler()).pending.empty is fits
            assert kp.rightsize(cluster).ok is fits
            assert kp.capacity(cluster, "late").empty_node["count"].tolist() == [int(fits)]


def test_a_lost_victim_is_no_all_clear_anywhere(tmp_path):
    objects = [node("n"), priority_class("high", 9), pod("low", cpu="3", nodeName="n")]
    cluster = kp.load(objects, urgent := pod("urgent", cpu="3", priorityClassName="high"))
    assert kp.pending(cluster)["cause"].tolist() == ["preempted"]
    results = (
        kp.schedule(cluster),
        kp.explain(cluster, "urgent"),
        kp.simulate(cluster),
        kp.check(kp.load(objects), urgent),
    )
    assert [result.verdict for result in results] == ["preempts", "preempts", "stuck", "stuck"]


@pytest.mark.parametrize("cpu", ["1", "99"])
def test_every_result_has_the_same_attributes(cpu, tmp_path):
    empty, big = kp.load(node("n")), pod("p", cpu=cpu)
    cluster = empty.apply(big)
    results = [kp.schedule(cluster), kp.explain(cluster, "p"), kp.simulate(cluster), kp.check(empty, big)]
    results += [kp.capacity(empty, big), kp.rightsize(cluster), kp.report(cluster, tmp_path / "report.html")]
    for result in (*results, kp.compare({"today": empty, "then": cluster})):
        assert (result.verdict, result.unchecked) == ("fits" if cpu == "1" else "stuck", [])
        assert bool(result) is result.ok is (not result.problems)
        assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["problems"] == result.problems
        assert result.to_markdown().startswith("### kubeplace: ")
