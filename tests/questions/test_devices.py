"""Claims on devices in the tables, the edits, and the questions that take no time."""

import pytest
from builders import GPU, node, placed, pod, workload
from devices import (
    DRIVER,
    EXTENDED,
    TAINTS,
    claim_template,
    claiming,
    device,
    device_class,
    gpu_node,
    held,
    is_model,
    resource_claim,
    resource_slice,
    selectors,
    taint_rule,
    wish,
)
from snapshots import namespace, quota, snapshot, stored

import kubeplace as kp

POOL, DEVICES = {"eks.amazonaws.com/nodegroup": "gpu"}, f"{DRIVER}.deviceclass.resource.k8s.io/devices"


def two_nodes(*objects, gates=None):
    nodes = [*gpu_node("a", labels=POOL), *gpu_node("b", labels=POOL)]
    classes = [device_class(**({"extendedResourceName": GPU} if gates == EXTENDED else {}))]
    return kp.schedule(kp.load([*classes, *nodes, claim_template(), *objects], feature_gates=gates)).cluster


def users(replicas, name="train", kind="Deployment", **source):
    return claiming(workload(kind, name, replicas), **source)


def gpus(cluster):
    return cluster.nodes["gpu"].tolist(), cluster.nodes["gpu_requested"].sum(), sorted(cluster.pods["gpu"])


def slices(cluster):
    return [obj["spec"] for obj in cluster.manifests() if obj["kind"] == "ResourceSlice"]


def test_the_gpu_columns_count_devices():
    assert gpus(two_nodes(users(5))) == ([2, 2], 4, [1] * 5)
    assert gpus(two_nodes(resource_claim(count=2), users(3, claim="shared"))) == ([2, 2], 2, [2] * 3)
    assert gpus(two_nodes(workload("Deployment", "train", 3, gpu=1), gates=EXTENDED)) == ([2, 2], 3, [1] * 3)


def test_a_gpu_counts_once_and_other_devices_do_not():
    def taking(name, memory):
        return device(name, consumesCounters=[{"counterSet": "card", "counters": {"memory": {"value": memory}}}])

    counters = {"sharedCounters": [{"name": "card", "counters": {"memory": {"value": "40Gi"}}}]}
    objects = [
        *gpu_node("both", gpu=2),
        resource_slice("both", 3, driver="nic.example.com"),
        node("cut"),
        resource_slice("cut", [taking("whole", "40Gi"), taking("half", "20Gi")], spec=counters),
        node("mig"),
        resource_slice("mig", [{"name": "part", "attributes": {"type": {"string": "mig"}}}]),
        resource_slice(None, pool="network"),
        device_class("nic", "nic.example.com"),
        claim_template("nic", device_class="nic"),
        claiming(pod("plugin", gpu=1), "nic"),
    ]
    cluster = kp.load(objects, kubernetes="1.34", feature_gates={"DRAPartitionableDevices": True})
    assert gpus(cluster) == ([2, 1, 0], 0, [1])
    assert gpus(kp.schedule(cluster).cluster) == ([2, 1, 0], 1, [1])


def test_scaling_down_frees_devices():
    smaller = two_nodes(users(4)).scale("train", 1)
    assert len(held(smaller)) == 1 and kp.capacity(smaller, "deployment/train").count == 3


def test_deleting_frees_devices_once_their_pods_are_gone():
    cluster = two_nodes(namespace("default"), users(2), resource_claim(), users(1, "share", claim="shared"))
    assert list(held(cluster.delete("deployment/train"))) == ["shared"] and not held(
        cluster.delete("namespace/default")
    )
    doomed = cluster.delete("resourceclaim/shared")
    assert held(doomed) == held(cluster) and "is being deleted" in str(kp.schedule(doomed.scale("share", 2)))
    assert len(doomed.scale("share", 0).manifests()) == len(doomed.manifests()) - 2


def test_slices_go_and_come_with_nodes():
    cluster = two_nodes(users(4))
    smaller = cluster.delete("node/a")
    assert [each["nodeName"] for each in slices(smaller)] == ["b"] and len(held(smaller)) == 2
    larger = kp.schedule(smaller.resize("gpu", 3).scale("train", 7)).cluster
    assert len({each["pool"]["name"] for each in slices(larger)}) == 3
    assert len({name for (name,) in held(larger).values()}) == 6
    assert not kp.compare({"now": cluster, "less": smaller}).ok and kp.compare({"now": cluster, "same": cluster}).ok


def test_a_new_node_has_devices_with_other_uuids():
    card = {"name": "gpu-0", "attributes": {"uuid": {"string": "GPU-1"}}}
    template = claim_template(selectors=selectors(f"device.attributes['{DRIVER}'].uuid == 'GPU-1'"))
    cluster = placed(device_class(), node("a", labels=POOL), resource_slice("a", [card]), template, users(2))
    assert len(held(kp.schedule(cluster.resize("gpu", 2)).cluster)) == 1


def test_a_node_manifest_brings_no_devices():
    assert len(slices(two_nodes().apply(node("c", labels=POOL)))) == 2


def test_pending_knows_that_a_node_helps():
    (row,) = kp.pending(two_nodes(users(5))).itertuples()
    assert (row.pods, row.new_node_helps) == (1, True)


@pytest.mark.parametrize("form", ["json", "yaml"])
@pytest.mark.parametrize("gates", [None, EXTENDED])
def test_allocations_survive_a_save(tmp_path, form, gates):
    plain = workload("Deployment", "plain", 1, gpu=1 if gates else 0)
    cluster = two_nodes(users(2), resource_claim(), users(2, "share", claim="shared"), plain, gates=gates)
    cluster.save(tmp_path / f"saved.{form}")
    again = kp.load(tmp_path / f"saved.{form}")
    assert held(again) == held(cluster) and len(held(again)) == 3 + bool(gates)
    assert again.manifests() == cluster.manifests()
    assert len(held(again.scale("train", 0).scale("share", 0))) == bool(gates)


def test_audit_compares_the_message_on_claims():
    def agrees(message):
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
        waiting = stored(claiming(pod("p"), claim="shared")) | {"status": {"conditions": [condition]}}
        objects = snapshot(device_class(), *gpu_node("a"), *gpu_node("b"), resource_claim(count=3))
        return kp.audit(kp.load([*objects, waiting]))["agrees"].tolist()

    preemption = "preemption: 0/2 nodes are available: 2 Preemption is not helpful for scheduling."
    assert agrees(f"0/2 nodes are available: 2 cannot allocate all claims. still not schedulable, {preemption}") == [
        True
    ]
    assert agrees(f"0/2 nodes are available: 2 Insufficient cpu. no new claims to deallocate, {preemption}") == [False]


@pytest.mark.parametrize(
    ("objects", "shape", "count", "limit"),
    [
        ([], claiming(pod("p")), 4, "device"),
        ([users(1)], "deployment/train", 3, "device"),
        ([users(1), claim_template("two", 2)], claiming(pod("p"), "two"), 1, "device"),
        ([], [claim_template("two", 2), claiming(pod("p"), "two")], 2, "device"),
        ([resource_claim()], claiming(pod("p", cpu="1"), claim="shared"), 4, "cpu"),
        ([users(1), quota(**{DEVICES: "3"})], "deployment/train", 2, "quota"),
        ([quota(**{"count/resourceclaims.resource.k8s.io": "1"})], claiming(pod("p")), 1, "quota"),
    ],
)
def test_capacity(objects, shape, count, limit, tmp_path):
    if isinstance(shape, list):
        shape = {"apiVersion": "v1", "kind": "List", "items": shape}
    room = kp.capacity(two_nodes(*objects), shape)
    assert (room.count, room.limited_by) == (count, limit) and not room.unchecked


def test_capacity_of_whole_workloads_extended_resources_and_new_nodes():
    assert kp.capacity(two_nodes(), users(3), whole=True).count == 1
    room = kp.capacity(two_nodes(users(1), gates=EXTENDED), {"cpu": "100m", "memory": "1Mi", "gpu": 2})
    assert room.count == 1 and room.by_pool[["gpu_idle", "gpu_stranded"]].values.tolist() == [[3, 1]]
    assert kp.capacity(two_nodes(users(4)), "deployment/train").empty_node[["count", "gpu"]].values.tolist() == [[2, 2]]


def test_capacity_of_a_shared_claim_ends_at_its_users():
    objects = [device_class(), *gpu_node("a", pods="400"), resource_claim()]
    assert kp.capacity(kp.load(objects), claiming(pod("p", cpu="1m", memory="1Mi"), claim="shared")).count == 256


def test_check_of_new_claims():
    cluster = two_nodes(users(2))
    assert kp.check(cluster, users(2, "more")).ok and kp.check(cluster, claim_template(), device_class()).ok
    assert "cannot allocate all claims" in kp.check(cluster, users(3, "more")).problems[0]
    assert kp.check(cluster, claim_template("h100", model="h100"), users(1, "more", template="h100")).problems
    assert kp.check(cluster, users(1, "more", template="typo")).problems
    either = [wish(name="best", model="h100"), wish(name="other", model="a100")]
    assert kp.check(cluster, claim_template("any", first_available=either), users(2, "more", template="any")).ok


@pytest.mark.parametrize(
    "change",
    [
        device_class() | {"spec": {"selectors": selectors(is_model("h100"))}},
        resource_slice("a", 1),
        taint_rule(effect="NoSchedule", pool="a"),
    ],
)
def test_check_replaces_the_pods_whose_devices_change(change):
    (problem,) = kp.check(two_nodes(users(4), gates=TAINTS), change).problems
    assert "Once its pods are replaced" in problem
    assert kp.check(two_nodes(workload("Deployment", "web", 2), gates=TAINTS), change).ok


def test_check_of_a_taint_that_evicts():
    assert kp.check(two_nodes(users(4), gates=TAINTS), taint_rule(pool="a")).problems
    assert not kp.check(two_nodes(claiming(pod("bare", nodeName="a")), gates=TAINTS), taint_rule(pool="a")).ok
    assert kp.check(two_nodes(users(4), gates=TAINTS), taint_rule(pool="elsewhere")).ok


def test_check_of_a_taint_rule_that_is_not_served():
    cluster, rule = two_nodes(users(4), gates={"DRADeviceTaints": False}), taint_rule(pool="a")
    assert "DRADeviceTaints" in kp.check(cluster, rule).unchecked[0]
    assert kp.simulate(cluster, kp.at(5).apply(rule)).verdict == "not_checked"


@pytest.mark.parametrize(
    "change",
    [
        claim_template(count=2),
        claim_template() | {"spec": {"metadata": {"labels": {"a": "b"}}, **claim_template()["spec"]}},
        resource_claim(model="a100"),
        resource_slice("a", spec={"nodeName": "b"}),
    ],
)
def test_check_refuses_a_change_of_what_is_immutable(change):
    assert "cannot be changed" in kp.check(two_nodes(resource_claim()), change).problems[0]


def test_check_sees_a_change_of_a_drivers_settings(tmp_path):
    def configured(**parameters):
        template = claim_template("tuned")
        template["spec"]["spec"]["devices"]["config"] = [{"opaque": {"driver": DRIVER, "parameters": parameters}}]
        return template

    two_nodes(configured(key="hunter2", mode="a")).save(tmp_path / "saved.yaml")
    cluster = kp.load(tmp_path / "saved.yaml")
    assert "hunter2" not in (tmp_path / "saved.yaml").read_text()
    assert kp.check(cluster, configured(mode="a", key="hunter2")).ok
    for change in (configured(key="hunter2", mode="b"), claim_template("tuned")):
        assert "cannot be changed" in kp.check(cluster, change).problems[0]


def test_check_fills_in_the_defaults_of_a_claim():
    cluster = two_nodes(resource_claim(allocationMode="ExactCount"), users(1, claim="shared"))
    bare = resource_claim()
    del bare["spec"]["devices"]["requests"][0]["exactly"]["count"]
    assert kp.check(cluster, bare).ok and held(cluster.apply(bare)) == held(cluster)


def test_check_of_quotas_on_devices():
    cluster = two_nodes(users(2), quota(**{DEVICES: "3"}))
    assert kp.check(cluster, resource_claim()).ok and kp.check(cluster, users(3)).ok
    assert f"it adds 2 to {DEVICES}, with 2 of 3 used" in kp.check(cluster, resource_claim(count=2)).problems[0]
    assert kp.check(cluster, users(4)).problems


def test_a_pod_with_a_node_name_needs_an_allocated_claim():
    cluster = two_nodes(
        resource_claim(), claiming(pod("first", nodeSelector={"kubernetes.io/hostname": "a"}), claim="shared")
    )
    assert "only the scheduler allocates" in kp.check(cluster, claiming(pod("p", nodeName="a"))).problems[0]
    assert kp.check(cluster, claiming(workload("Deployment", "d", 1, nodeName="a"))).problems
    assert kp.check(two_nodes(gates=EXTENDED), pod("p", gpu=1, nodeName="a")).problems
    assert kp.check(cluster, claiming(pod("p", nodeName="a"), claim="shared")).ok
    assert "on other nodes" in kp.check(cluster, claiming(pod("p", nodeName="b"), claim="shared")).problems[0]


@pytest.mark.parametrize(("cards", "ok"), [(2, False), (3, True)])
def test_a_rollout_needs_a_spare_device(cards, ok):
    cluster, newer = placed(device_class(), *gpu_node("a", cards), claim_template(), users(2)), users(2)
    newer["spec"]["template"]["spec"]["containers"][0]["image"] = "app:2"
    assert kp.check(cluster, newer).ok == ok
    newer["spec"]["strategy"] = {"type": "Recreate"}
    assert kp.check(cluster, newer).ok


@pytest.mark.parametrize(
    ("entries", "error"),
    [
        ([{"name": "gpus", "resourceClaimName": "x"}], "not among the pod's resourceClaims. Did you mean 'gpus'"),
        ([{"name": "gpu"}], "exactly one of"),
        ([{"name": "gpu", "resourceClaimName": "x"}] * 2, "another claim too"),
    ],
)
def test_a_pod_names_its_claims_rightly(entries, error):
    manifest = claiming(pod("p"))
    manifest["spec"]["resourceClaims"] = entries
    with pytest.raises(kp.InputError, match=error):
        kp.load(manifest)


def test_rightsize_keeps_the_nodes_that_claims_use():
    plan = kp.rightsize(two_nodes(users(1), workload("Deployment", "web", 2)))
    assert len(plan.cluster.nodes) == 1 and len(held(plan.cluster)) == len(slices(plan.cluster)) == 1
    assert "buys no devices" in plan.unchecked[0]
    assert kp.rightsize(two_nodes(users(5))).verdict == "not_checked"
    assert not kp.rightsize(two_nodes(workload("Deployment", "web", 2))).unchecked
