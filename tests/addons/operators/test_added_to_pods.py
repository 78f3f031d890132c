"""What an operator adds to a pod counts for Pod Security and for placement."""

import pytest
from builders import node, placed, pod_spec, workload
from snapshots import manifest, stored

import kubeplace as kp

CONFINED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}
PRIVILEGED = {"privileged": True}
HELPER = {"name": "helper", "image": "helper:1"}
MOUNT = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
TRAINER = "trainer.kubeflow.org/v1alpha1"


def enforcing(level, *objects):
    namespace = manifest("Namespace", "default", labels={"pod-security.kubernetes.io/enforce": level})
    return placed(node("n", cpu="32", memory="64Gi"), namespace, *objects)


def strictest(*change, loaded=()):
    """The strictest level under which the change passes."""
    results = {level: kp.check(enforcing(level, *loaded), change) for level in ("privileged", "baseline", "restricted")}
    assert all(result.ok or "Pod Security" in str(result.unchecked) for result in results.values())
    return [level for level, result in results.items() if result.ok][-1]


def spark(executor=None, **spec):
    role = {"securityContext": CONFINED}
    spec |= {"type": "Scala", "image": "spark", "driver": role, "executor": role | (executor or {})}
    return manifest("SparkApplication", "etl", "sparkoperator.k8s.io/v1beta2", spec=spec)


def template(context=CONFINED, name="app", **fields):
    spec = pod_spec(**fields)
    spec["containers"][0] |= {"name": name, "securityContext": context}
    return {"spec": spec}


def ray(kind="RayCluster", worker=None, **cluster):
    group = {"groupName": "w", "replicas": 2, "template": worker or template()}
    cluster |= {"headGroupSpec": {"template": template()}, "workerGroupSpecs": [group]}
    return manifest(kind, "ray", "ray.io/v1", spec=cluster if kind == "RayCluster" else {"rayClusterSpec": cluster})


def runtime(context):
    pods = template(context, "node")
    pods["spec"]["containers"][0]["livenessProbe"] = {"exec": {"command": ["hunter2"]}}
    spec = {"template": {"spec": {"replicatedJobs": [{"name": "node", "template": {"spec": {"template": pods}}}]}}}
    return manifest("ClusterTrainingRuntime", "torch", TRAINER, spec=spec)


def train_job(**patch):
    jobs = [{"name": "node", "template": {"spec": {"template": {"spec": patch}}}}]
    patches = [{"manager": "example.com/me", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}]
    return manifest("TrainJob", "fit", TRAINER, spec={"runtimeRef": {"name": "torch"}, "runtimePatches": patches})


@pytest.mark.parametrize(
    ("resource", "level"),
    [
        (spark(), "restricted"),
        (spark({"securityContext": None}), "baseline"),
        (spark({"securityContext": PRIVILEGED}), "privileged"),
        (spark({"podSecurityContext": {"runAsUser": 0}}), "baseline"),
        (spark({"hostNetwork": True, "instances": 1}, sparkConf={"spark.blockManager.port": "0"}), "privileged"),
        (spark({"sidecars": [HELPER]}), "baseline"),
        (spark({"sidecars": [HELPER | {"securityContext": CONFINED}]}), "restricted"),
        (spark({"initContainers": [HELPER | {"securityContext": PRIVILEGED}]}), "privileged"),
        (spark({"template": {"spec": {"hostPID": True}}}), "privileged"),
        (spark({"annotations": {"container.apparmor.security.beta.kubernetes.io/x": "unconfined"}}), "privileged"),
        (spark(MOUNT, volumes=[{"name": "v", "hostPath": {"path": "/v"}}]), "privileged"),
        (spark(volumes=[{"name": "v", "hostPath": {"path": "/v"}}]), "restricted"),  # nothing mounts it
        (spark(MOUNT, volumes=[{"name": "v", "nfs": {"server": "s", "path": "/v"}}]), "baseline"),
        (spark(MOUNT, volumes=[{"name": "v", "secret": {"secretName": "s"}}]), "restricted"),
        (spark(sparkConf={"spark.kubernetes.executor.volumes.hostPath.v.options.path": "/v"}), "privileged"),
        (spark({"securityContext": ["odd"], "lifecycle": 3}), "baseline"),
        (ray(), "restricted"),  # the init container takes the worker's securityContext
        (ray(worker=template(PRIVILEGED)), "privileged"),
        (ray(enableInTreeAutoscaling=True), "baseline"),
        (ray(enableInTreeAutoscaling=True, autoscalerOptions={"securityContext": CONFINED}), "restricted"),
        (ray(enableInTreeAutoscaling=True, autoscalerOptions={"securityContext": PRIVILEGED}), "privileged"),
        (ray("RayJob"), "baseline"),  # its default submitter has no securityContext
    ],
)
def test_a_resource_is_judged_by_the_pods_that_its_operator_makes(resource, level):
    assert strictest(resource) == level
    run = kp.simulate(enforcing("baseline"), kp.at(0).apply(resource))
    assert ("Pod Security" in str(run.unchecked)) == (level == "privileged")


@pytest.mark.parametrize(
    ("context", "patch", "level"),
    [
        (CONFINED, {}, "restricted"),
        ({}, {}, "baseline"),
        (PRIVILEGED, {}, "privileged"),
        ({}, {"containers": [{"name": "node", "securityContext": CONFINED}]}, "restricted"),
        (CONFINED, {"securityContext": {"runAsUser": 0}}, "baseline"),
        (CONFINED, {"volumes": [{"name": "v", "hostPath": {"path": "/v"}}]}, "privileged"),
    ],
)
def test_a_train_job_is_judged_with_its_runtime(context, patch, level):
    assert strictest(runtime(context), train_job(**patch)) == level
    assert strictest(train_job(**patch), loaded=[stored(runtime(context))]) == level


def test_a_runtime_counts_after_a_save_and_when_it_comes_last(tmp_path):
    enforcing("baseline", runtime(PRIVILEGED)).save(tmp_path / "saved.yaml")
    assert "hunter2" not in (tmp_path / "saved.yaml").read_text()
    saved = kp.load(tmp_path / "saved.yaml")
    assert saved.manifests() == enforcing("baseline", runtime(PRIVILEGED)).manifests()
    assert "is privileged" in str(kp.check(saved, train_job()).unchecked)
    late = enforcing("baseline", train_job()).apply(runtime(PRIVILEGED))
    assert "is privileged" in str(kp.explain(late, "trainjob/default/fit").unchecked)


def test_a_rollout_is_judged_by_the_template_that_it_refers_to():
    source = workload("Deployment", "api", 0)
    source["spec"]["template"] |= template()
    spec = {"workloadRef": {"kind": "Deployment", "name": "api"}}
    assert strictest(source, manifest("Rollout", "api", "argoproj.io/v1alpha1", spec=spec)) == "restricted"


@pytest.mark.parametrize(
    ("resource", "nodes"),
    [
        (spark({"instances": 2}), 1),
        (spark({"instances": 2, "hostNetwork": True}), 2),
        (spark({"instances": 2, "hostNetwork": True}, sparkConf={"spark.blockManager.port": "0"}), 1),
        (ray(worker=template(hostNetwork=True)), 2),
    ],
)
def test_the_ports_that_an_operator_adds_clash_on_the_hosts_network(resource, nodes):
    fits = [kp.check(kp.load([node(f"n{i}") for i in range(count)]), resource).ok for count in (1, 2)]
    assert fits == [nodes == 1, True]
