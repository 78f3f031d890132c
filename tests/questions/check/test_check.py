"""kp.check and kubeplace check."""

import json

import pytest
from builders import CASES, node, placed, pod, priority_class, workload
from snapshots import quota

import kubeplace as kp
from kubeplace.cli import main
from kubeplace.questions.check.simulated_change import SimulatedChange


def changed(obj, image="app:2", **spec):
    obj["spec"]["template"]["spec"]["containers"][0]["image"] = image
    return obj | {"spec": obj["spec"] | spec}


def autoscaler(least, most):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "api"}, "minReplicas": least, "maxReplicas": most}
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "api"},
        "spec": spec,
    }


def test_old_trouble_does_not_fail_a_change():
    gated = pod("gated", schedulingGates=[{"name": "hold"}])
    cluster = kp.load(node("n"), pod("old", cpu="99"), gated, workload("Deployment", "big", 9, cpu="9"))
    assert kp.check(cluster, workload("Deployment", "api", 2))
    (problem,) = kp.check(cluster, workload("Deployment", "api", 2, cpu="3")).problems
    assert problem.startswith("Deployment/default/api: 1 pod would be stuck. 0/1 nodes are available")


def test_a_node_that_was_dead_already_does_not_fail_a_change():
    dead = node("dead")
    dead["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    cluster = kp.load(node("n"), dead, pod("doomed", nodeName="dead"))
    assert kp.check(cluster, workload("Deployment", "api", 2)).ok


def test_a_rollout_with_no_room_to_surge_stalls():
    def serve():
        return workload("Deployment", "serve", 2, gpu=1)

    today = placed(node("n", gpu=2), serve())
    (problem,) = kp.check(today, changed(serve())).problems
    assert "the rollout would stall, with 2 old pods left" in problem and "Insufficient nvidia.com/gpu" in problem
    assert kp.check(today, changed(serve(), strategy={"type": "Recreate"})).ok
    assert kp.check(today, changed(serve(), strategy={"rollingUpdate": {"maxUnavailable": 1}})).ok

    same = kp.check(today, serve())
    assert same.ok and not same.warnings


def test_a_rollout_that_a_quota_stalls():
    today = placed(node("n"), quota(pods="2"), workload("Deployment", "api", 2))
    (problem,) = kp.check(today, changed(workload("Deployment", "api", 2))).problems
    assert "stall" in problem and "ResourceQuota" in problem


@pytest.mark.parametrize(("kind", "replicas"), [("Deployment", 2), ("StatefulSet", 2), ("DaemonSet", None)])
def test_each_kind_is_rolled_out(kind, replicas):
    today = placed(node("a"), node("b"), workload(kind, "api", replicas))
    assert kp.check(today, changed(workload(kind, "api", replicas))).ok
    assert not kp.check(today, workload(kind, "api", replicas, cpu="9")).ok
    assert not kp.check(today, workload(kind, "api", replicas, priorityClassName="none")).ok


def test_a_field_that_the_change_removes_is_gone():
    nodes = node("a", labels={"disk": "ssd"}), node("b")
    today = placed(*nodes, workload("Deployment", "api", 1, cpu="3", nodeSelector={"disk": "ssd"}))
    gate = kp.check(today, workload("Deployment", "api", 1, cpu="3"))
    assert gate.ok and gate.cluster.pods["node"].tolist() == ["b"]


def test_a_template_that_does_not_roll_out_is_judged_as_its_pods_would_next_be_made():
    today = placed(node("n"), workload("StatefulSet", "db", 1))
    assert not kp.check(
        today, changed(workload("StatefulSet", "db", 1, cpu="9"), updateStrategy={"type": "OnDelete"})
    ).ok


def test_a_workload_known_only_from_its_pods_is_rolled_out():
    objects = placed(node("n", gpu=2), workload("Deployment", "serve", 2, gpu=1)).manifests()
    today = kp.load([obj for obj in objects if obj["kind"] != "Deployment"])
    assert "stall" in kp.check(today, changed(workload("Deployment", "serve", 2, gpu=1))).problems[0]


def test_a_workload_starts_at_its_autoscalers_minimum():
    cluster, api = kp.load(node("n")), workload("Deployment", "api", 1, cpu="1")
    assert not kp.check(cluster, api, autoscaler(5, 9)).ok
    assert not kp.check(placed(node("n"), api), autoscaler(5, 9)).ok
    gate = kp.check(cluster, api, autoscaler(2, 9))
    assert gate.ok and len(gate.cluster.pods) == 2
    assert "maximum of 9 replicas would not fit, but only 4" in gate.warnings[0]
    assert not kp.check(cluster, api, autoscaler(2, 4)).warnings
    assert "is not loaded" in kp.check(cluster, autoscaler(2, 4)).unchecked[0]


def test_harm_to_others_fails_the_change():
    today = placed(
        node("n"), priority_class("high", 9), workload("Deployment", "low", 1, cpu="2"), pod("bare", cpu="2")
    )
    problems = kp.check(today, pod("p", cpu="4", priorityClassName="high")).problems
    assert "Deployment/default/low" in problems[0] and "Nothing would replace default/bare" in problems[1]


def test_a_policy_that_would_refuse_a_running_workloads_next_pod():
    limits = {"limits": [{"type": "Container", "max": {"cpu": "1"}}]}
    policy = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": limits}
    (problem,) = kp.check(placed(node("n"), workload("Deployment", "api", 1, cpu="2")), policy).problems
    assert "could make no more pods" in problem


def test_a_pod_for_another_scheduler_is_unchecked_and_no_problem():
    gate = kp.check(kp.load(node("n")), workload("Deployment", "api", 1, schedulerName="volcano"))
    assert (gate.ok, gate.problems, len(gate.unchecked)) == (False, [], 1)


def test_an_empty_change_is_refused(tmp_path):
    (empty := tmp_path / "rendered.yaml").write_text("---\n# nothing\n")
    for sources in ([], [[]], [empty]):
        with pytest.raises(kp.InputError):
            kp.check(kp.load(node("n")), *sources)


def test_the_command(tmp_path, capsys):
    chart = workload("Deployment", "api", 4, cpu="1")
    del chart["metadata"]["namespace"]
    files = {"snapshot": [node("n"), quota("heron", pods="2")], "chart": chart, "odd": pod("p", runtimeClassName="a")}
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    snapshot, chart, odd = (str(tmp_path / f"{name}.json") for name in files)

    assert main(["check", snapshot, chart]) == 0
    assert main(["check", snapshot, odd]) == 3
    capsys.readouterr()
    assert main(["check", snapshot, chart, "-n", "heron", "--json"]) == 1
    assert "heron/cap" in json.loads(capsys.readouterr().out)["problems"][0]
    assert main(["check", snapshot, chart, "-n", "heron", "--markdown"]) == 1
    assert capsys.readouterr().out.startswith("### kubeplace: The change fails")
    assert main(["explain", snapshot, chart, "-n", "heron", "deployment/api"]) == 1


def test_users_text_stays_text_in_markdown():
    gated = pod("p", schedulerName="<b>[x](http://a) @all")
    text = kp.check(kp.load(node("n")), gated).to_markdown()
    assert r"\<b\>\[x\]" in text and "@all" not in text and "http://" not in text


def test_a_chart_on_a_real_snapshot():
    cluster = kp.load(CASES / "inputs/dump.json.gz")
    assert kp.check(cluster, workload("Deployment", "new", 2, "web")).ok
    assert not kp.check(cluster, workload("Deployment", "new", 2, "web", priorityClassName="glod")).ok


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"nodeName": "gone"}, "no such node"),
        ({"nodeName": "n", "cpu": "3"}, "needs 3 CPU"),  # the first of the two fits
        ({"nodeName": "n", "nodeSelector": {"disk": "ssd"}}, "disk"),
        ({"nodeName": "draining"}, "does not tolerate"),
    ],
)
def test_a_pod_that_names_its_node_must_pass_the_kubelet(spec, words):
    cluster = kp.load(node("n"), node("draining")).taint("draining", "out:NoExecute").taint("n", "own:NoSchedule")
    assert kp.check(cluster, workload("Deployment", "api", 2, nodeName="n")).ok
    assert words in " ".join(kp.check(cluster, workload("Deployment", "api", 2, **spec)).problems)


@pytest.mark.parametrize(
    ("hard", "is_ok"), [({"pods": "3"}, True), ({"pods": "2"}, False), ({"limits.cpu": "100"}, False)]
)
def test_a_quota_fails_if_it_would_refuse_a_replacement(hard, is_ok):
    cluster = placed(node("n"), workload("Deployment", "api", 3))
    assert kp.check(cluster, quota(**hard)).ok is is_ok
    assert kp.check(cluster.apply(quota(**hard)), quota(**hard, services="5")).ok  # no worse than before


def capped(hard, **status):
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cap"}, "spec": {"hard": hard}, **status}


def claim(name, size):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}


@pytest.mark.parametrize(
    ("cap", "new", "cause"),
    [
        (capped({"count/deployments.apps": "1"}), workload("Deployment", "more", 1), "1 of 1 used"),
        (capped({"count/deployments.apps": "2"}), workload("Deployment", "more", 1), None),
        (capped({"count/deployments.apps": "1"}), workload("Deployment", "api", 2), None),
        (capped({"count/jobs.batch": "3"}, status={"used": {"count/jobs.batch": "3"}}), workload("Job", "j"), "3 of 3"),
        (capped({"requests.storage": "10Gi"}), claim("more", "3Gi"), "adds 3Gi to requests.storage, with 8Gi of 10Gi"),
        (capped({"requests.storage": "10Gi"}), [claim("more", "3Gi"), capped({"requests.storage": "11Gi"})], None),
    ],
)
def test_a_quota_counts_objects_other_than_pods_too(cap, new, cause):
    gate = kp.check(placed(node("n"), workload("Deployment", "api", 1), claim("data", "8Gi"), cap), new)
    assert cause in gate.problems[0] if cause else gate.ok


@pytest.mark.parametrize(("selector", "ok"), [({}, False), ({"kubernetes.io/os": "windows"}, True)])
def test_a_pod_that_may_land_on_another_operating_system_is_not_cleared(selector, ok):
    nodes = [node(system, labels={"kubernetes.io/os": system}) for system in ("linux", "windows")]
    gate = kp.check(placed(*nodes), workload("Deployment", "iis", 1, os={"name": "windows"}, nodeSelector=selector))
    assert gate.ok is ok and not gate.problems


def test_only_a_maximum_that_may_not_fit_takes_a_simulation(monkeypatch):
    runs = []
    simulate = SimulatedChange._simulate
    monkeypatch.setattr(SimulatedChange, "_simulate", lambda *given: runs.append(1) or simulate(*given))

    def checked(*maximums):
        runs.clear()
        chart = []
        for i, most in enumerate(maximums):
            scaler = autoscaler(1, most)
            scaler["metadata"]["name"] = scaler["spec"]["scaleTargetRef"]["name"] = f"api-{i}"
            chart += [workload("Deployment", f"api-{i}", 1, cpu="1"), scaler]
        return kp.check(kp.load(node("n", cpu="16")), *chart).warnings, len(runs)

    _, for_one = checked(9)
    assert checked(*[9] * 8) == ([], for_one)  # each has the free room to itself
    (warning,), for_eight = checked(*[9] * 7, 10)
    assert "api-7: its autoscaler's maximum of 10 replicas would not fit, but only 9" in warning
    assert for_eight == for_one + 1
