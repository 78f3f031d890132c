"""Pod groups, the annotations that bear on admission, and Workloads whose pods are unknown."""

import pytest
from builders import GPU, workload
from quotas import job, kueue_object, marked, states, team, with_teams

import kubeplace as kp

SPEC = workload("Job", "j", 1, gpu=1)["spec"]["template"]["spec"]
PARTS = pytest.mark.parametrize("part", ["labels", "annotations"])


def group(name, pods, total, part="labels", **annotations):
    for index in range(pods):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"{name}-{index}"}, "spec": SPEC}
        pod = marked(marked(pod, "labels", {"queue-name": "red"}), part, {"pod-group-name": name})
        yield marked(pod, "annotations", annotations | ({"pod-group-total-count": str(total)} if total else {}))


def record(name, pods, owner=None, admitted=False):
    pod_sets = [{"name": "main", "count": pods, "template": {"spec": SPEC}}]
    made = kueue_object("Workload", name, "default", spec={"queueName": "red", "podSets": pod_sets})
    if owner:
        kind, _, owner_name = owner.partition("/")
        reference = {"apiVersion": "example.com/v1", "kind": kind, "name": owner_name, "uid": "1", "controller": True}
        made["metadata"] |= {"uid": name, "ownerReferences": [reference]}
    if admitted:
        held = {"name": "main", "count": pods, "flavors": {GPU: "a100"}, "resourceUsage": {GPU: pods}}
        made["status"] = {"admission": {"clusterQueue": "red", "podSetAssignments": [held]}}
    return made


def gpus_in_use(cluster):
    return kp.queue_quotas(cluster).set_index("resource")["used"][GPU]


@PARTS
def test_a_group_is_admitted_as_one(part):
    cluster = with_teams(team("red", 5), [*group("a", 3, 3, part), *group("b", 3, 3, part)])
    assert states(cluster) == {"a": "running", "b": "waiting"}
    assert gpus_in_use(cluster) == 3


@PARTS
def test_a_group_waits_for_its_last_pod(part):
    *first, last = group("a", 3, 3, part)
    cluster = kp.schedule(with_teams(team("red", 8), first)).cluster
    assert states(cluster) == {"a": "waiting"} and gpus_in_use(cluster) == 0
    assert "has 2 pods" in kp.pending(cluster).to_json()
    assert states(cluster.apply(last)) == {"a": "running"}
    assert kp.simulate(cluster, [kp.at("1m").apply(last)]).ok


@PARTS
def test_a_group_in_the_default_queue(part):
    pods = list(group("a", 2, 3, part))
    for pod in pods:
        del pod["metadata"]["labels"]["kueue.x-k8s.io/queue-name"]
    assert states(with_teams(team("default", 8), pods)) == {"a": "waiting"}


@PARTS
def test_a_stateful_set_and_the_workload_of_its_pods_are_one(part):
    owner = marked(workload("StatefulSet", "db", 2, gpu=1), "labels", {"queue-name": "red"})
    owner["metadata"]["uid"] = "1"
    controller = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "1", "controller": True}
    pods = [pod | {"spec": SPEC | {"nodeName": "n"}} for pod in group("a", 2, 2, part)]
    for pod in pods:
        pod["metadata"] |= {"uid": pod["metadata"]["name"], "ownerReferences": [controller]}
    assert gpus_in_use(with_teams(team("red", 8), owner, pods, record("a", 2, admitted=True))) == 2


def test_fast_admission_takes_the_quota_of_the_whole_group():
    cluster = with_teams(team("red", 8), list(group("a", 1, 3, **{"pod-group-fast-admission": "true"})))
    assert states(cluster) == {"a": "running"} and gpus_in_use(cluster) == 3


def test_a_group_with_a_wrong_count():
    cluster = with_teams(team("red", 8))
    assert "would refuse" in kp.check(cluster, list(group("a", 2, None))).problems[0]
    assert kp.check(cluster, list(group("a", 3, 2))).verdict == "not_checked"


@PARTS
def test_a_prebuilt_workload_is_counted_once(part):
    prebuilt = marked(job("j", "red", 1, 2), part, {"prebuilt-workload-name": "ready"})
    assert gpus_in_use(with_teams(team("red", 8), prebuilt, record("ready", 2))) == 2
    assert "ready is not loaded" in kp.check(with_teams(team("red", 8)), prebuilt).unchecked[0]


def test_an_admission_gate_holds_a_job_until_it_is_lifted():
    plain = job("j", "red", 1)
    cluster = with_teams(team("red", 8), marked(plain, "annotations", {"admission-gated-by": "example.com/budget"}))
    assert states(cluster) == {"j": "not_checked"} and gpus_in_use(cluster) == 0
    assert states(kp.schedule(cluster).cluster.apply(plain)) == {"j": "running"}


def test_kueue_lifts_the_gate_of_an_elastic_job():
    gated = job("j", "red", 1, schedulingGates=[{"name": "kueue.x-k8s.io/elastic-job"}])
    assert kp.check(with_teams(team("red", 8)), marked(gated, "annotations", {"elastic-job": "true"})).ok


def test_concurrent_admission_matters_only_with_a_choice_of_flavors():
    queues = team("red", 8, concurrentAdmissionPolicy={"migration": {"mode": "TryPreferredFlavors"}})
    assert states(with_teams(queues, job("j", "red", 1))) == {"j": "running"}
    flavors = queues[0]["spec"]["resourceGroups"][0]["flavors"]
    flavors.append(flavors[0] | {"name": "spot"})
    assert states(with_teams(queues, kueue_object("ResourceFlavor", "spot"), job("j", "red", 1))) == {
        "j": "not_checked"
    }


@pytest.mark.parametrize("second", [record("grown", 3, "Fit/x"), record("variant", 2, "Workload/first", admitted=True)])
def test_a_second_workload_of_one_job_takes_no_quota(second):
    assert gpus_in_use(with_teams(team("red", 8), record("first", 2, "Fit/x", admitted=True), second)) == 2


@pytest.mark.parametrize(("pods", "state"), [(9, "waiting"), (2, "not_checked")])
def test_a_workload_whose_owner_is_not_loaded(pods, state):
    cluster = with_teams(team("red", 8), record("fit-x", pods, "Fit/x"))
    assert states(cluster) == {"x": state}
    assert kp.schedule(cluster).verdict == kp.simulate(cluster).verdict == "not_checked"
    assert kp.check(cluster, workload("Deployment", "web", 1)).ok


def test_a_workload_that_has_started_does_not_void_the_answer():
    assert kp.schedule(with_teams(team("red", 8), record("fit-x", 2, "Fit/x", admitted=True))).ok
