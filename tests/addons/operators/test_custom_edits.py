"""Edits and fixes change the custom resource, and their commands do the same to a real one."""

import io
import json
import os
import subprocess

import pytest
from builders import GPU, HOST, REQUIRED, node, priority_class, workload
from hypothesis import given
from hypothesis import strategies as st
from operators import BIG_NODES, ONE_OF_EACH, as_snapshot, pods_in, reference, resource, running

import kubeplace as kp
from kubeplace.core.cluster.cluster import edited, store_of
from kubeplace.core.cluster.edits import Scale
from kubeplace.core.cluster.pod_edits import SetNodeSelector, SetRequests, Tolerate, Untolerate
from kubeplace.core.schema.kinds import KINDS

TAINTED = [node(f"n{i}", "64", "512Gi", gpu=16, taints=["team=ml:NoSchedule"]) for i in range(3)]


@pytest.mark.parametrize("case", ONE_OF_EACH)
def test_an_edit_reaches_every_pod_set(case):
    cluster = kp.load(TAINTED, resource(case))
    tolerant = cluster.tolerate("app", "team=ml:NoSchedule").set_node_selector("app", f"{HOST}=n1")
    assert list(tolerant.pods["pod"].sort_values()) == list(cluster.pods["pod"].sort_values())
    assert {pod["spec"]["nodeSelector"][HOST] for pod in pods_in(tolerant).values()} == {"n1"}
    undone = tolerant.set_node_selector("app", f"{HOST}-")
    assert kp.schedule(undone).verdict == "fits"
    assert kp.schedule(undone.untolerate("app", "team")).pods["node"].isna().sum() == len(cluster.pods)


@pytest.mark.parametrize(
    ("case", "target", "replicas", "pods"),
    [
        ("spark-scala", "app", 2, 3),
        ("spark-dynamic-allocation", "app", 1, 2),  # below its initialExecutors
        ("spark-dynamic-allocation", "app", 30, 31),  # above its maxExecutors
        ("raycluster-autoscaler-and-hosts", "app:gpu", 5, 17),
        ("rayjob-submitter", "app", 0, 2),
        ("jobset-leader-and-workers", "app:solve", 1, 3),
        ("pytorchjob-master-and-workers", "app", 5, 6),
        ("mpijob-launcher-and-workers", "app:worker", 1, 2),
        ("leaderworkerset-with-leader", "app", 1, 4),
        ("leaderworkerset-with-leader", "app:worker", 1, 4),
        ("rollout-canary", "app", 7, 7),
        ("cronjob-one-run", "app", 4, 4),
    ],
)
def test_scaling_gives_the_pods_of_the_scaled_manifest(case, target, replicas, pods):
    scaled = running(resource(case)).scale(target, replicas)
    manifest = next(obj for obj in scaled.manifests() if obj["kind"] not in ("Node", "Pod"))
    del manifest["metadata"]["annotations"]
    assert len(scaled.pods) == pods
    assert sorted(scaled.pods["cpu"]) == sorted(kp.load(manifest).pods["cpu"])
    assert scaled.pods["node"].notna().any()


def test_other_groups_of_the_same_number_of_pods():
    cluster = kp.load(resource("leaderworkerset-with-leader"))
    other = resource("leaderworkerset-with-leader", replicas=3, leaderWorkerTemplate__size=3)
    assert set(cluster.apply(other).pods["pod"]) == set(kp.load(other).pods["pod"])


@pytest.mark.parametrize(
    ("case", "target", "message"),
    [
        ("raycluster-clamped", "app", "several pod sets. Scale RayCluster/default/app:wide or"),
        ("spark-scala", "app:driver", "only one driver"),
        ("spark-scala", "app:executors", "Did you mean 'executor'"),
        ("spark-scala", "default/app-driver:executor", "has no pod sets"),
    ],
)
def test_a_pod_set_that_cannot_be_scaled(case, target, message):
    with pytest.raises(kp.InputError, match=message):
        kp.load(resource(case)).scale(target, 2)


@given(st.sampled_from(["spark-scala", "spark-python", "spark-pyspark-and-off-heap", "spark-core-request"]), st.data())
def test_a_spark_pod_gets_just_the_memory_that_is_set(case, data):
    mebibytes = data.draw(st.integers(4000, 100_000))
    cluster = kp.load(resource(case)).set_requests("app:executor", memory=f"{mebibytes}Mi", cpu="1500m", gpu=1)
    executors = cluster.pods[cluster.pods["pod"].str.contains("exec")]
    assert set(map(tuple, executors[["cpu", "memory", "gpu"]].to_numpy())) == {(1.5, mebibytes * 2**20, 1)}


def test_too_little_memory_for_spark():
    with pytest.raises(kp.InputError, match="450m of heap"):
        kp.load(resource("spark-scala")).set_requests("app", memory="600Mi")


def test_a_named_container_is_changed_where_it_is():
    cluster = kp.load(resource("spark-gpu-and-sidecar")).set_requests("app", container="log-shipper", cpu="1")
    assert list(cluster.pods["cpu"]) == [1, 5, 5]
    with pytest.raises(kp.InputError, match="no container 'nope'"):
        cluster.set_requests("app", container="nope", cpu="1")


@pytest.mark.parametrize("from_a_cluster", [False, True])
@pytest.mark.parametrize("case", ONE_OF_EACH)
def test_a_fix_patches_the_custom_resource(case, from_a_cluster):
    obj = resource(case)
    cluster = kp.load(TAINTED, obj)
    if from_a_cluster:
        cluster = kp.load(as_snapshot(cluster, with_owners_between=True))
    fix = next(fix for fix in kp.explain(cluster, reference(obj)).fixes if fix.summary.startswith("Tolerate"))
    assert f"{obj['kind'].lower()}/app" in fix.command and "pod/" not in fix.command
    assert kp.schedule(fix.cluster).verdict == "fits"
    exec(fix.python, scope := {"cluster": cluster})
    assert scope["cluster"].manifests() == fix.cluster.manifests()


def test_a_fix_of_one_pod_set_leaves_the_others():
    rule = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["bgi"]}]}
    cluster = kp.load(
        BIG_NODES,
        resource("spark-scala", executor__affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [rule]}}}),
    )
    fix = kp.explain(cluster, "app:executor").fixes[0]
    assert "/spec/executor/affinity" in fix.command and "driver" not in fix.command
    assert kp.schedule(fix.cluster).verdict == "fits"


def test_an_edit_keeps_the_executors_that_dynamic_allocation_has_added():
    objects = as_snapshot(running(resource("spark-dynamic-allocation", executor__instances=9)))
    next(obj for obj in objects if obj["kind"] == "SparkApplication")["spec"]["executor"]["instances"] = 2
    assert len(kp.load(objects).tolerate("app", "spot").pods) == 10


def test_a_driver_is_lost_with_its_node_and_ends_its_application():
    cluster = running(resource("spark-scala"))
    home = cluster.pods.set_index("pod")["node"]["default/app-driver"]
    after = cluster.delete(f"node/{home}")
    assert len(after.pods) == 0 and any("ends with default/app-driver" in note for note in after.notes)
    retrying = running(resource("spark-scala", restartPolicy={"type": "Always"}))
    assert len(retrying.delete(f"node/{home}").pods) == 8


@pytest.mark.parametrize("obj", [workload("Deployment", "app", 2, priorityClassName="high"),
                                 resource("spark-scala", executor__priorityClassName="high")])  # fmt: skip
def test_refused_pods_come_back_with_what_they_lacked(obj):
    cluster = kp.load(BIG_NODES, obj)
    assert kp.schedule(cluster).verdict != "fits"
    assert kp.schedule(cluster.apply(priority_class("high", 5))).verdict == "fits"


def test_refused_pods_come_back_when_the_limit_range_goes():
    limits = {"limits": [{"type": "Container", "max": {"cpu": "1"}}]}
    policy = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": limits}
    cluster = kp.load(BIG_NODES, policy, workload("Deployment", "app", 2, cpu="2"))
    assert kp.schedule(cluster).pods["node"].isna().sum() == 2
    assert kp.schedule(cluster.delete("limitrange/small")).verdict == "fits"
    limits["limits"][0]["max"]["cpu"] = "4"
    assert kp.schedule(cluster.apply(policy)).verdict == "fits"


def test_scaling_down_spares_the_pods_that_cost_most():
    objects = as_snapshot(running(workload("Deployment", "app", 4)))
    pods = [obj for obj in objects if obj["kind"] == "Pod"]
    for pod, cost in zip(pods, ("-5", "0", "-1", "9"), strict=True):
        pod["metadata"] |= {"annotations": {"controller.kubernetes.io/pod-deletion-cost": cost}}
    cluster = kp.load(objects)
    spared = {f"default/{pods[i]['metadata']['name']}" for i in (1, 3)}
    assert set(cluster.scale("app", 2).pods["pod"]) == spared
    assert set(kp.simulate(cluster, [kp.at(1).scale("app", 2)]).cluster.pods["pod"]) == spared


@pytest.mark.parametrize(
    ("kind", "label"),
    [("StatefulSet", "apps.kubernetes.io/pod-index"), ("Job", "batch.kubernetes.io/job-completion-index")],
)
def test_match_label_keys_sees_a_pods_own_index(kind, label):
    term = {"labelSelector": {"matchLabels": {"app": "w"}}, "matchLabelKeys": [label], "topologyKey": HOST}
    obj = workload(kind, "w", 3, affinity={"podAntiAffinity": {REQUIRED: [term]}})
    if kind == "Job":
        obj["spec"] |= {"completionMode": "Indexed", "completions": 3}
    assert kp.schedule(kp.load(node("only"), obj)).verdict == "fits"


def test_an_ephemeral_claim_is_owned_by_its_pod():
    claim = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}
    disks = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "d"}, "provisioner": "x"}
    obj = workload("StatefulSet", "w", 1, volumes=[{"name": "scratch", "ephemeral": {"volumeClaimTemplate": claim}}])
    (made,) = (each for each in kp.load(disks, obj).manifests() if each["kind"] == "PersistentVolumeClaim")
    assert [(o["kind"], o["name"], o["controller"]) for o in made["metadata"]["ownerReferences"]] == [
        ("Pod", "w-0", True)
    ]


def definition(kind):
    group, version = KINDS[kind].api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{KINDS[kind].plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": KINDS[kind].plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def test_each_command_has_the_effect_of_its_edit_and_keeps_what_was_dropped(control_plane):
    env = [{"name": "TOKEN", "value": "kept"}]
    objects = [
        resource("spark-template", "spark", executor__template__spec__containers__0__env=env, driver__env=env),
        resource("raycluster-clamped", "ray", workerGroupSpecs__1__template__spec__containers__0__env=env),
        resource(
            "jobset-leader-and-workers",
            "set",
            replicatedJobs__1__template__spec__template__spec__containers__0__env=env,
        ),
        resource("cronjob-one-run", "cron", jobTemplate__spec__template__spec__containers__0__env=env),
    ]
    edits = [
        Tolerate("spark", ("a", "b")),
        Untolerate("spark:driver", ("a",)),
        SetNodeSelector("spark:executor", ("pool-", "example.com/disk=ssd")),
        SetRequests("spark:executor", (("memory", "7Gi"), ("gpu", 1), ("ephemeral_storage", "1Gi"))),
        SetRequests("ray:deep", ((GPU, 2),)),
        Scale("ray:wide", 6),
        SetRequests("set:solve", (("cpu", 7),)),
        Scale("set:solve", 1),
        SetRequests("cron", (("cpu", 3),)),
        Scale("cron", 2),
    ]
    with control_plane() as plane:
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        own = {
            "PATH": f"{plane.bin}{os.pathsep}{os.defpath}",
            "KUBECONFIG": str(plane.kubeconfig),
            "HOME": str(plane.dir),
        }

        def run(command, given=None):
            done = subprocess.run(
                ["bash", "-o", "pipefail", "-c", command], env=own, input=given, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{command}\n{done.stderr}"
            return done.stdout

        def specs(cluster):
            return {
                obj["kind"]: obj["spec"] for obj in cluster.manifests() if obj["kind"] in {o["kind"] for o in objects}
            }

        run("kubectl create -f -", "".join(json.dumps(definition(obj["kind"])) for obj in objects[:3]))
        run("kubectl wait --for=condition=Established crd --all")
        run("kubectl create -f -", listed)
        cluster = kp.from_kubeconfig(plane.kubeconfig)
        assert len(specs(cluster)) == 4
        for edit in edits:
            run(edit.kubectl(store_of(cluster)))
            cluster = edited(cluster, edit)
        live = run("kubectl get sparkapplications,rayclusters,jobsets,cronjobs -o json")
    assert specs(kp.load(io.StringIO(live))) == specs(cluster)
    assert live.count('"kept"') == 5
