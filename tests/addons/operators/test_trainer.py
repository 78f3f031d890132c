"""A TrainJob is its runtime's JobSet, with the job's own size, resources and patches, as in Kubeflow Trainer 2.3."""

import pytest
from builders import GPU, node, placed, pod, pod_spec, priority_class
from snapshots import manifest, pods_in, stored

import kubeplace as kp

VERSION, STEP = "trainer.kubeflow.org/v1alpha1", "trainer.kubeflow.org/trainjob-ancestor-step"
ON_GPUS = {"nodeSelector": {"pool": "gpu"}}


def replicated(name, step=None, container="node", **fields):
    spec = pod_spec("1")
    spec["containers"][0]["name"] = container
    labels = {STEP: step} if step else {}
    return {"name": name, "template": {"metadata": {"labels": labels}, "spec": {"template": {"spec": spec}}}, **fields}


def runtime(*jobs, namespace=None, **policy):
    spec = {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": list(jobs or [replicated("node", "trainer")])}}}
    return manifest(
        "TrainingRuntime" if namespace else "ClusterTrainingRuntime", "torch", VERSION, namespace, spec=spec
    )


def train_job(nodes=None, resources=None, **spec):
    trainer = {"numNodes": nodes, "resourcesPerNode": resources, "env": [{"name": "TOKEN", "value": "canary"}]}
    return manifest(
        "TrainJob", "fit", VERSION, "default", spec={"runtimeRef": {"name": "torch"}, "trainer": trainer} | spec
    )


def patch_of(job, spec):
    jobs = [{"name": job, "template": {"spec": {"template": {"spec": spec}}}}]
    return [{"manager": "example.com/me", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}]


def sets(*objects):
    labels = (each["metadata"]["labels"] for each in pods_in(kp.load(objects).manifests()))
    return sorted(each["jobset.sigs.k8s.io/replicatedjob-name"] for each in labels)


def test_the_job_sets_the_size_and_merges_the_resources():
    assert len(kp.load(runtime(numNodes=2), train_job()).pods) == 2
    cluster = kp.load(train_job(3, {"limits": {GPU: 2}, "requests": {"memory": "1Gi"}}), runtime(numNodes=2))
    assert cluster.pods[["cpu", "memory", "gpu"]].values.tolist() == [[1, 2**30, 2]] * 3
    assert "canary" not in str(cluster.manifests()) and len(cluster.scale("fit", 5).pods) == 5


def test_mpi_counts_the_launcher_as_a_node_only_if_told_to():
    jobs = replicated("launcher", "trainer"), replicated("node")
    assert sets(runtime(*jobs, mpi={}), train_job(3)) == ["launcher", *["node"] * 3]
    cluster = kp.load(runtime(*jobs, mpi={"runLauncherAsNode": True}), train_job(3, {"requests": {"cpu": 2}}))
    assert list(cluster.pods["cpu"]) == [2] * 3 and len(cluster.scale("fit", 4).pods) == 5


@pytest.mark.parametrize(
    "patches",
    [
        {"runtimePatches": patch_of("node", ON_GPUS)},
        {"podTemplateOverrides": [{"targetJobs": [{"name": "node"}], "spec": ON_GPUS}]},
        {"podSpecOverrides": [{"targetJobs": [{"name": "node"}], **ON_GPUS}]},
    ],
)
def test_patches_and_edits_go_to_the_job_they_name(patches):
    nodes = node("cpu"), node("gpu", labels={"pool": "gpu"}, taints=["gpu=yes:NoSchedule"])
    fetch = replicated("dataset-initializer", "dataset-initializer", "dataset-initializer")
    cluster = kp.load(nodes, runtime(fetch, replicated("node", "trainer")), train_job(2, **patches))
    assert kp.schedule(cluster).pods["node"].isna().sum() == 2
    fix = next(fix for fix in kp.explain(cluster, "trainjob/default/fit:node").fixes if "tolerations" in fix.command)
    assert f"/spec/{next(iter(patches))}" in fix.command and "trainjob" in fix.command
    assert sorted(kp.schedule(fix.cluster).pods["node"]) == ["cpu", "gpu", "gpu"]


def test_an_edit_that_only_the_runtime_could_take_is_refused():
    cluster = kp.load(node("n", "1"), runtime(), train_job(2), priority_class("high", 10))
    pinned = replicated("node", "trainer")
    pinned["template"]["spec"]["template"]["spec"] |= ON_GPUS
    assert list(cluster.set_requests("fit", cpu="500m").pods["cpu"]) == [0.5, 0.5]
    with pytest.raises(kp.InputError, match="Change ClusterTrainingRuntime/torch"):
        kp.load(runtime(pinned), train_job()).set_node_selector("fit", "pool-")
    fixes = kp.explain(kp.schedule(cluster).cluster, "fit").fixes
    assert fixes and all(kp.schedule(fix.cluster).ok for fix in fixes)
    with pytest.raises(kp.InputError, match="is for the job 'worker'"):
        kp.load(runtime(), train_job(runtimePatches=patch_of("worker", ON_GPUS)))


def test_it_needs_its_runtime_which_may_come_later(tmp_path):
    alone = kp.load(node("n"), train_job(3))
    assert "ClusterTrainingRuntime/torch, which is not loaded" in kp.schedule(alone).unchecked[0]
    whole = kp.schedule(alone.apply(runtime()))
    assert whole.ok and len(whole.pods) == 3
    whole.cluster.save(tmp_path / "saved.json")
    assert kp.load(tmp_path / "saved.json").manifests() == whole.cluster.manifests()
    assert len(kp.simulate(alone, kp.at(5).apply(runtime())).at(60).pods) == 3
    own = train_job(2, runtimeRef={"name": "torch", "kind": "TrainingRuntime"})
    assert kp.check(kp.load(node("n"), runtime(namespace="default")), own).ok
    assert kp.check(kp.load(node("n"), runtime(namespace="other")), own).unchecked
    assert kp.capacity(kp.load(node("n"), runtime()), train_job(2), whole=True).count == 2


def test_a_gang_is_not_checked():
    gang = runtime()
    gang["spec"]["podGroupPolicy"] = {"coscheduling": {}}
    assert "podGroupPolicy" in kp.check(kp.load(node("n"), gang), train_job()).unchecked[0]


def test_a_lost_pod_is_replaced_by_its_job():
    run = kp.simulate(placed(node("a"), node("b"), runtime(), train_job(2)), kp.at(10).drain("a"))
    assert run.ok and list(run.at(run.end).pods["node"]) == ["b", "b"]


@pytest.mark.parametrize("has_runtime", [True, False])
def test_a_running_job_owns_its_jobsets_pods_and_no_longer_follows_its_runtime(has_runtime):
    spec = runtime()["spec"]["template"]["spec"]
    jobset = manifest("JobSet", "fit", "jobset.x-k8s.io/v1alpha2", "default", spec=spec)
    labels = {"jobset.sigs.k8s.io/jobset-name": "fit", "jobset.sigs.k8s.io/replicatedjob-name": "node"}
    of_job = {"kind": "Job", "name": "fit-node-0", "controller": True}
    objects = [stored(node("n")), stored(train_job()), stored(pod("p", labels, nodeName="n"), ownerReferences=[of_job])]
    objects.append(stored(jobset, ownerReferences=[{"kind": "TrainJob", "name": "fit", "controller": True}]))
    cluster = kp.load(objects, [stored(runtime())] * has_runtime)
    assert list(cluster.pods["owner"]) == [f"{'TrainJob' if has_runtime else 'JobSet'}/default/fit"]
    assert kp.schedule(cluster).ok and list(cluster.apply(runtime(numNodes=3)).pods["node"]) == ["n"]
