"""A change that applies an object which exists: what it keeps, and what the API server refuses."""

import copy
import json

import pytest
from builders import REQUIRED, ZONE, node, placed, pod, priority_class, workload
from node_pools import app, machine, pool
from quotas import team, with_teams
from snapshots import stored
from timelines import with_spec

import kubeplace as kp

DISKS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "disks"},
    "provisioner": "disks.example.com",
    "volumeBindingMode": "WaitForFirstConsumer",
}
MOUNT = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


def claim(size="2Gi", mode="ReadWriteOnce", **spec):
    spec = {"storageClassName": "disks", "accessModes": [mode], "resources": {"requests": {"storage": size}}} | spec
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec}


def database(size="1Gi", **spec):
    templates = [{"metadata": {"name": "own"}, "spec": claim(size)["spec"]}]
    return with_spec(
        workload("StatefulSet", "db", 1), **{"serviceName": "db", "volumeClaimTemplates": templates} | spec
    )


def relabelled(obj):
    obj = copy.deepcopy(obj)
    obj["spec"]["selector"]["matchLabels"] = obj["spec"]["template"]["metadata"]["labels"] = {"app": "other"}
    return obj


API, AGENT = workload("Deployment", "api", 1), workload("DaemonSet", "agent")
MIGRATION = workload("Job", "migrate", 1)
BARE, GATED = pod("bare"), pod("gated", schedulingGates=[{"name": "example.com/wait"}])
APART = {"podAntiAffinity": {REQUIRED: [{"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "api"}}}]}}
EXISTING = [DISKS, MIGRATION, claim(), API, AGENT, database(), priority_class("gold", 1), BARE, GATED]
UPDATES = [  # each with a word of the refusal, if there is one
    (relabelled(API), "spec.selector"),
    (relabelled(AGENT), "spec.selector"),
    (database("5Gi"), "spec.volumeClaimTemplates"),
    (database(serviceName="other"), "spec.serviceName"),
    (database(podManagementPolicy="Parallel"), "spec.podManagementPolicy"),
    (workload("Job", "migrate", 1, cpu="200m"), "spec.template"),
    (claim("1Gi"), "cannot be lowered"),
    (claim(storageClassName="other"), "spec.storageClassName"),
    (claim(mode="ReadWriteMany"), "spec.accessModes"),
    (priority_class("gold", 2), "value"),
    (DISKS | {"volumeBindingMode": "Immediate"}, "volumeBindingMode"),
    (DISKS | {"provisioner": "other.example.com"}, "provisioner"),
    (pod("bare", cpu="200m"), "spec.containers"),
    (with_spec(BARE, initContainers=[{"name": "setup", "image": "setup:1"}]), "spec.initContainers"),
    (with_spec(BARE, nodeSelector={ZONE: "a"}), "spec.nodeSelector"),
    (with_spec(BARE, affinity=APART), "spec.affinity"),
    (with_spec(BARE, volumes=MOUNT), "spec.volumes"),
    (with_spec(BARE, schedulerName="other"), "spec.schedulerName"),
    (with_spec(BARE, priorityClassName="gold"), "spec.priorityClassName"),
    (with_spec(GATED, affinity=APART), "spec.affinity"),
    (with_spec(GATED, nodeSelector={ZONE: "a"}), None),
    (with_spec(BARE, containers=[BARE["spec"]["containers"][0] | {"image": "app:2"}]), None),
    (pod("bare", {"team": "red"}, cpu="0.1"), None),
    (database("1024Mi", podManagementPolicy="OrderedReady", replicas=2), None),
    (workload("Deployment", "api", 2, cpu="200m"), None),
    *((obj, None) for obj in EXISTING),
]


def refusals(cluster, update):
    return [problem for problem in kp.check(cluster, update).problems if "API server" in problem]


@pytest.mark.parametrize(("update", "word"), UPDATES)
def test_a_field_that_cannot_be_changed_fails_the_check(update, word):
    found = refusals(kp.load(node("n"), EXISTING), update)
    assert word in found[0] if word else not found


def test_the_real_api_server_refuses_the_same_updates(control_plane, tmp_path):
    with control_plane() as plane:

        def apply(obj, *flags):
            (file := tmp_path / "object.json").write_text(json.dumps(obj))
            return plane.kubectl("apply", "-f", str(file), *flags).returncode == 0

        plane.kubectl("create", "serviceaccount", "default")  # no controller runs to make it
        assert all(map(apply, EXISTING))
        snapshot = plane.kubectl("get", "sc,pvc,deploy,ds,sts,jobs,pc,pods", "-A", "-o", "json").stdout
        cluster = kp.load(node("n"), json.loads(snapshot))
        for update, word in UPDATES:
            assert apply(update, "--dry-run=server") == (not refusals(cluster, update)) == (not word), update


def test_a_job_that_exists_may_change_only_as_a_hook():
    cluster, changed = kp.load(node("n"), MIGRATION), workload("Job", "migrate", 1, cpu="1")
    assert not kp.check(cluster, changed).ok
    changed["metadata"]["annotations"] = {"helm.sh/hook": "pre-upgrade"}
    assert kp.check(cluster, changed).ok


def test_a_bare_pod_may_change_only_as_a_hook():
    cluster, changed = kp.schedule(kp.load(node("n"), BARE)).cluster, pod("bare", cpu="1")
    assert not kp.check(cluster, changed).ok
    changed["metadata"]["annotations"] = {"helm.sh/hook": "test"}
    assert kp.check(cluster, changed).ok


def test_a_bare_pod_that_loses_a_rule_is_not_cleared():
    gate = kp.check(kp.load(node("n"), with_spec(BARE, nodeSelector={ZONE: "a"})), BARE)
    assert not gate.problems and "lacks part of its spec.nodeSelector" in gate.unchecked[0]


def keyed_pods(key):
    term = {"topologyKey": ZONE, "labelSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}
    spread = term | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
    specs = [
        {"affinity": {"podAntiAffinity": {REQUIRED: [term | {"matchLabelKeys": [key]}]}}},
        {"affinity": {"podAntiAffinity": {REQUIRED: [term | {"mismatchLabelKeys": [key]}]}}},
        {"topologySpreadConstraints": [spread | {"matchLabelKeys": [key]}]},
    ]
    return [pod(f"{key}-{i}", {"version": "1"}, **spec) for i, spec in enumerate(specs)]


@pytest.mark.parametrize("keyed", keyed_pods("version"))
def test_a_bare_pod_with_label_keys_is_cleared_only_the_first_time(keyed):
    assert kp.check(kp.load(node("n")), keyed).ok
    gate = kp.check(kp.load(node("n"), keyed), keyed)
    assert not gate.ok and "wrote the label version" in gate.unchecked[0]
    assert kp.check(kp.load(node("n"), keyed), API).ok


def test_the_real_api_server_refuses_the_same_pods_with_label_keys(control_plane, tmp_path):
    with control_plane() as plane:
        plane.kubectl("create", "serviceaccount", "default")
        for key, is_taken_again in (("version", False), ("absent", True)):
            for keyed in keyed_pods(key):
                (file := tmp_path / "pod.json").write_text(json.dumps(keyed))
                first, again = (plane.kubectl("apply", "-f", str(file)).returncode == 0 for _ in range(2))
                cluster = kp.load(node("n"), json.loads(plane.kubectl("get", "pods", "-o", "json").stdout))
                assert first and again == kp.check(cluster, keyed).ok == is_taken_again, keyed


def test_a_node_pool_that_would_no_longer_take_its_pods_fails():
    cluster = placed(pool(), machine("a"), app("web", 2))
    tainted = pool(template={"taints": [{"key": "team", "effect": "NoSchedule"}]})
    [problem] = kp.check(cluster, tainted).problems
    assert "Once the nodes of NodePool default are replaced, 2 pods would be stuck" in problem
    assert kp.check(cluster, pool(limits={"cpu": "100"})).ok


def test_a_queue_that_would_no_longer_admit_a_running_workload_fails():
    serving = workload("Deployment", "serve", 2, gpu=2)
    serving["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "red"}
    cluster = kp.schedule(with_teams(team("red", 8), serving)).cluster
    [problem] = kp.check(cluster, team("red", 1)).problems
    assert "Once one of its pods is replaced" in problem and "insufficient quota" in problem
    assert kp.check(cluster, team("red", 4)).ok


def test_arguments_in_the_wrong_order_clear_nothing():
    assert "no nodes" in kp.check(kp.load(workload("Deployment", "huge", 1, cpu="900")), node("n")).unchecked[0]


def with_a_disk_in_zone_a(*objects, mode="ReadWriteOnce", attaches=True):
    in_zone_a = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}]}
    spec = {
        "accessModes": [mode],
        "capacity": {"storage": "2Gi"},
        "csi": {"driver": DISKS["provisioner"], "volumeHandle": "h"},
        "claimRef": {"namespace": "default", "name": "data"},
        "nodeAffinity": {"required": in_zone_a},
    }
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "pv"}, "spec": spec}
    driver = DISKS | {"kind": "CSIDriver", "metadata": {"name": DISKS["provisioner"]}}
    driver = {part: driver[part] for part in ("apiVersion", "kind", "metadata")} | {
        "spec": {"attachRequired": attaches}
    }
    bound = stored(claim(mode=mode, volumeName="pv"), annotations={"pv.kubernetes.io/bind-completed": "yes"})
    nodes = [node(name, cpu, labels={ZONE: name[0]}) for name, cpu in (("a1", "4"), ("a2", "4"), ("b1", "64"))]
    return kp.schedule(kp.load(nodes, DISKS, driver, volume, bound, *objects)).cluster


def test_a_claim_that_is_applied_again_stays_bound_to_its_zone():
    large = workload("Deployment", "app", 1, cpu="8", volumes=MOUNT)
    assert "would be stuck" in kp.check(with_a_disk_in_zone_a(), claim(), large).problems[0]


def test_a_namespace_that_is_applied_again_keeps_the_labels_that_others_set():
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}
    cluster = kp.load(node("n"), stored(namespace, labels={"pod-security.kubernetes.io/enforce": "restricted"}))
    assert "Pod Security" in " ".join(kp.check(cluster, namespace, API).unchecked)


@pytest.mark.parametrize(
    ("spec", "volume", "word"),
    [
        ({}, {}, "Recreate"),
        ({"strategy": {"type": "Recreate"}}, {}, None),
        ({"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}, {}, None),
        ({"strategy": {"type": "Recreate"}, "replicas": 2}, {}, "different nodes"),
        ({"replicas": 2}, {"mode": "ReadWriteMany"}, None),
        ({"replicas": 2}, {"attaches": False}, None),
    ],
)
def test_a_disk_that_two_nodes_may_want_at_once_is_not_cleared(spec, volume, word):
    old, new = (workload("Deployment", "app", 1, cpu=cpu, volumes=MOUNT) for cpu in ("1", "1100m"))
    cluster = with_a_disk_in_zone_a(old, **volume)
    gate = kp.check(cluster, with_spec(new, **spec))
    assert word in gate.unchecked[0] if word else gate.ok
    assert kp.check(cluster, old).ok


def test_a_node_overlay_in_the_change_is_not_checked():
    kind = {"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "cheap"}}
    overlay = kind | {"spec": {"priceAdjustment": "-50%"}}
    assert kp.check(kp.load(node("n")), overlay).verdict == "not_checked"
    assert kp.check(kp.load(node("n"), stored(overlay)), API).ok
