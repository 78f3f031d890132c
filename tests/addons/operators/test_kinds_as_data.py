"""TFJob, XGBoostJob and DaskCluster, which are shipped as WorkloadKinds."""

import pytest
from builders import node, placed, pod, pod_spec, workload
from snapshots import manifest, pods_in, stored

import kubeplace as kp


def training_job(kind, field, **roles):
    specs = {name: {"template": {"spec": pod_spec("1")}} | ({"replicas": n} if n else {}) for name, n in roles.items()}
    return manifest(kind, "fit", "kubeflow.org/v1", "default", spec={field: specs})


def dask(workers):
    worker = {"replicas": workers, "metadata": {"labels": {"team": "ml"}}, "spec": pod_spec("1")}
    spec = {"worker": worker, "scheduler": {"spec": pod_spec("500m"), "service": {"type": "ClusterIP"}}}
    return manifest("DaskCluster", "calc", "kubernetes.dask.org/v1", "default", spec=spec)


@pytest.mark.parametrize(("kind", "field"), [("TFJob", "tfReplicaSpecs"), ("XGBoostJob", "xgbReplicaSpecs")])
def test_a_training_job_has_a_pod_set_for_each_role(kind, field):
    job = training_job(kind, field, Master=None, Worker=3)
    labels = [each["metadata"]["labels"] for each in pods_in(kp.load(job).manifests())]
    assert sorted(each["training.kubeflow.org/replica-type"] for each in labels) == ["master", *["worker"] * 3]
    assert kp.check(kp.load(node("n")), job).ok and kp.check(kp.load(node("n", "3")), job).problems
    assert "made again" in kp.check(placed(node("n"), job), training_job(kind, field, Worker=3)).problems[0]
    job["spec"]["runPolicy"] = {"schedulingPolicy": {"minAvailable": 4}}
    assert "schedulingPolicy" in kp.check(kp.load(node("n")), job).unchecked[0]


def test_a_dask_cluster_scales_its_workers(tmp_path):
    kp.load(dask(2)).save(tmp_path / "saved.yaml")
    assert sorted(kp.load(tmp_path / "saved.yaml").scale("calc", 3).pods["cpu"]) == [0.5, 1, 1, 1]


def test_a_dask_cluster_owns_the_pods_of_its_default_worker_group_alone():
    def worker(group):
        labels = {"dask.org/cluster-name": "calc", "dask.org/component": "worker", "dask.org/workergroup-name": group}
        labels["sidecar.istio.io/inject"] = "false"
        deployment = workload("Deployment", group, 1)
        deployment["metadata"]["labels"] = labels
        of_group = {"kind": "DaskWorkerGroup", "name": group, "controller": True}
        of_deployment = {"kind": "Deployment", "name": group, "controller": True}
        running = stored(pod(f"{group}-1", labels, nodeName="n"), ownerReferences=[of_deployment])
        return [stored(deployment, ownerReferences=[of_group]), running]

    pods = kp.load(stored(node("n")), stored(dask(1)), worker("calc-default"), worker("big")).pods
    assert dict(zip(pods["pod"], pods["owner"], strict=True)) == {
        "default/calc-default-1": "DaskCluster/default/calc",
        "default/big-1": "Deployment/default/big",
    }
