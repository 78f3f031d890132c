"""Node classes decide a new node's disk, pod limit and reserved resources. The values follow the providers' source."""

import json

import pytest
from builders import ZONE, node, placed, pod
from node_pools import AUTO_MODE, AWS, AZURE, CAPACITY, M5, POOL, TYPE, app, asking, ec2_type, node_class, play, pool_of
from snapshots import stored

import kubeplace as kp
from kubeplace.core.cluster import store_of

DISK, MIB, GIB = "ephemeral-storage", 2**20, 2**30
M5_MEMORY = (16384 - 1229) * MIB  # less the 7.5% that the operating system never sees


def disks(*sizes, **more):
    return {
        "blockDeviceMappings": [
            {"deviceName": f"/dev/xvd{c}", "ebs": {"volumeSize": s}} for c, s in zip("abc", sizes, strict=False)
        ]
    } | more


def image(alias):
    return {"amiSelectorTerms": [{"alias": f"{alias}@latest"}]}


def member(name="m0", of="default", kind="m5.xlarge", disk=None, **room):
    manifest = node(name, labels={POOL: of, TYPE: kind, CAPACITY: "on-demand", ZONE: "a"}, **room)
    manifest["status"]["allocatable"].update({DISK: disk} if disk else {})
    return manifest


def new_node(*objects, types=(M5,), cpu="3"):
    """The status of the one node that is launched, in base units."""
    before = {obj["metadata"]["name"] for obj in objects}
    run = play(*objects, pod("new", cpu=cpu, nodeSelector={POOL: "default"}), types=list(types))
    (launched,) = (each for name, each in store_of(run.cluster).nodes.items() if name not in before)
    return launched


@pytest.mark.parametrize(
    ("provider", "spec", "size"),
    [
        (AWS, {}, 20 * GIB),
        (AWS, disks("250Gi"), 250 * GIB),
        (AWS, disks("50Gi", "900Gi"), 50 * GIB),
        (AWS, disks("4Gi", "300Gi", **image("bottlerocket")), 300 * GIB),
        (AWS, disks("4Gi", **image("bottlerocket")), 20 * GIB),
        (
            AWS,
            {"blockDeviceMappings": [{"deviceName": "/dev/sdf", "rootVolume": True, "ebs": {"volumeSize": "70Gi"}}]},
            70 * GIB,
        ),
        (AWS, image("windows2022"), 50 * GIB),
        (AWS, disks("50Gi", instanceStorePolicy="RAID0"), 50 * GIB),
        (AUTO_MODE, {}, 80 * GIB),
        (AUTO_MODE, {"ephemeralStorage": {"size": "160Gi"}}, 160 * GIB),
        (AZURE, {}, 128 * 10**9),
        (AZURE, {"osDiskSizeGB": 256}, 256 * 10**9),
    ],
)
def test_the_class_sets_the_disk(provider, spec, size):
    assert new_node(pool_of(provider), node_class(provider, **spec)).capacity[DISK] == size


@pytest.mark.parametrize(("spec", "size"), [({"instanceStorePolicy": "RAID0"}, 150 * 10**9), ({}, 20 * GIB)])
def test_local_disks_count_only_if_the_class_uses_them(spec, size):
    with_nvme = ec2_type("m5d.xlarge", InstanceStorageInfo={"TotalSizeInGB": 150, "NvmeSupport": "required"})
    assert new_node(pool_of(), node_class(**spec), types=[with_nvme]).capacity[DISK] == size


def test_pods_get_the_disk_less_what_the_kubelet_keeps():
    assert new_node(pool_of(), node_class(**disks("100Gi"))).allocatable[DISK] == 89 * GIB


@pytest.mark.parametrize(
    ("provider", "spec", "pods"),
    [
        (AWS, {}, 58),
        (AWS, {"kubelet": {"maxPods": 200}}, 200),
        (AWS, {"kubelet": {"maxPods": 200, "podsPerCore": 5}}, 20),
        (AWS, {"kubelet": {"podsPerCore": 5}, **image("bottlerocket")}, 58),
        (AZURE, {"maxPods": 30}, 30),
    ],
)
def test_the_class_sets_the_pod_limit(provider, spec, pods):
    assert new_node(pool_of(provider), node_class(provider, **spec)).allocatable["pods"] == pods


def test_auto_mode_runs_at_most_110_pods():
    many = ec2_type(NetworkInfo={"MaximumNetworkInterfaces": 8, "Ipv4AddressesPerInterface": 30})
    assert new_node(pool_of(AUTO_MODE), types=[many]).allocatable["pods"] == 110


@pytest.mark.parametrize(
    ("spec", "cpu", "reserved_mib"),
    [
        ({}, 3920, 11 * 58 + 255 + 100),
        ({"kubelet": {"maxPods": 20}}, 3920, 11 * 58 + 255 + 100),
        ({"kubelet": {"maxPods": 20}, **image("bottlerocket")}, 3920, 11 * 20 + 255 + 100),
        ({"kubelet": {"kubeReserved": {"cpu": "500m", "memory": "1Gi"}}}, 3500, 1024 + 100),
        (
            {"kubelet": {"systemReserved": {"cpu": "300m"}, "evictionHard": {"memory.available": "1Gi"}}},
            3620,
            893 + 1024,
        ),
    ],
)
def test_the_class_sets_what_is_reserved(spec, cpu, reserved_mib):
    room = new_node(pool_of(), node_class(**spec)).allocatable
    assert (room["cpu"], room["memory"]) == (cpu, M5_MEMORY - reserved_mib * MIB)


def test_a_pod_limit_that_is_an_expression_is_not_checked():
    run = play(pool_of(), node_class(kubelet={"maxPods": "vcpus * 8"}), app("web"), types=[M5])
    assert "kubelet.maxPods" in run.unchecked[0]


def test_another_pools_disk_does_not_count():
    cluster = placed(
        member(of="big", disk="450Gi"),
        pool_of(name="big", node_class="big"),
        node_class(name="big", **disks("500Gi")),
        pool_of(),
        node_class(),
    )
    (problem,) = kp.check(cluster, asking(DISK, "100Gi", nodeSelector={POOL: "default"})).problems
    assert "its EC2NodeClass default leaves 17Gi for pods" in problem
    assert kp.check(cluster, asking(DISK, "300Gi", replicas=2, nodeSelector={POOL: "big"})).ok


def test_another_pools_pod_limit_does_not_count():
    other = [member(of="dense", pods="250"), pool_of(name="dense", node_class="dense")]
    assert new_node(*other, pool_of(), node_class()).allocatable["pods"] == 58


def test_without_its_class_a_pool_learns_from_its_own_nodes():
    own, other = member(disk="180Gi", pods="33"), member("m1", of="other", disk="900Gi")
    pools = pool_of(), pool_of(name="other", node_class="other")
    room = new_node(own, other, *pools, types=[M5, ec2_type("m5.2xlarge", 8)], cpu="6").allocatable
    assert (room[DISK], room["pods"]) == (180 * GIB, 33)


def test_a_disk_that_nothing_shows_is_not_checked():
    run = play(pool_of(), asking(DISK, "100Gi"), types=[M5])
    assert (run.verdict, "node class, which sets its size, is not loaded" in run.unchecked[0]) == ("not_checked", True)


@pytest.mark.parametrize(
    ("present", "words"),
    [
        (stored(node_class(name="other")), "does not exist"),
        (stored(node_class()) | {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}, "is not Ready"),
    ],
)
def test_a_pool_needs_a_class_that_works(present, words):
    assert f"its EC2NodeClass default {words}" in play(pool_of(), present, app("web"), types=[M5]).pending["message"][0]


def test_the_subnets_of_a_class_bound_its_zones():
    in_b = stored(node_class()) | {"status": {"subnets": [{"id": "subnet-1", "zone": "b", "zoneID": "z2"}]}}
    assert new_node(pool_of(), in_b, member(of="other")).zone == "b"


def replaced_nodes(cluster, *edits):
    actions = [kp.at("5m").apply(edit) for edit in edits]
    return play(cluster, actions=actions, until="2h", types=[M5]).summary["nodes_removed"]


@pytest.fixture
def running():
    return placed(pool_of(), node_class(amiSelectorTerms=[{"id": "ami-1"}]), member(), app("web"))


@pytest.mark.parametrize("spec", [disks("40Gi"), {"userData": "echo hello"}, {"amiSelectorTerms": [{"id": "ami-2"}]}])
def test_an_edit_to_a_class_replaces_its_nodes_once(running, spec):
    assert replaced_nodes(running, node_class() | {"spec": spec}) == 1
    assert replaced_nodes(running.apply(node_class(**{"amiSelectorTerms": [{"id": "ami-1"}]} | spec))) == 1


def test_the_same_class_again_is_no_drift(running):
    same = node_class(amiSelectorTerms=[{"id": "ami-1"}])
    assert (replaced_nodes(running, same), replaced_nodes(running.apply(same))) == (0, 0)


def test_check_replaces_the_nodes_of_an_edited_class():
    cluster = placed(pool_of(), node_class(**disks("200Gi")), member(disk="179Gi"), asking(DISK, "30Gi"))
    assert kp.check(cluster, node_class(**disks("60Gi"))).ok
    assert (
        "Once the nodes of NodePool default are replaced" in kp.check(cluster, node_class(**disks("30Gi"))).problems[0]
    )


def test_a_saved_file_keeps_drift_and_invents_none(running, tmp_path):
    same, edited = (node_class(amiSelectorTerms=[{"id": ami}]) for ami in ("ami-1", "ami-2"))
    running.save(tmp_path / "before.json")
    running.apply(edited).save(tmp_path / "after.json")
    before, after = kp.load(tmp_path / "before.json"), kp.load(tmp_path / "after.json")
    assert [replaced_nodes(each) for each in (before, before.apply(same), before.apply(edited), after)] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("provider", "spec"),
    [
        (AWS, disks("64Gi", kubelet={"maxPods": 9})),
        (AUTO_MODE, {"ephemeralStorage": {"size": "64Gi"}}),
        (AZURE, {"osDiskSizeGB": 64}),
    ],
)
def test_a_saved_class_has_no_secret_and_launches_the_same_node(provider, spec, tmp_path):
    private = {"userData": "canary", "role": "canary", "instanceProfile": "canary", "tags": {"canary": "canary"}}
    private["subnetSelectorTerms"] = [{"tags": {"canary": "canary"}}]
    manifest = node_class(provider, **spec, **private)
    manifest = stored(manifest, annotations={"kubectl.kubernetes.io/last-applied-configuration": json.dumps(manifest)})
    manifest["status"] = {
        "instanceProfile": "canary",
        "subnets": [{"id": "canary", "zone": "a"}],
        "conditions": [{"type": "Ready", "status": "True", "message": "canary"}],
    }
    kp.load(pool_of(provider), manifest).save(tmp_path / "saved.json")
    assert "canary" not in (tmp_path / "saved.json").read_text()
    saved = kp.load(tmp_path / "saved.json").manifests()
    assert new_node(*saved).allocatable == new_node(pool_of(provider), manifest).allocatable


def test_rightsize_gives_a_node_the_disk_of_its_class():
    def verdict(size):
        cluster = placed(pool_of(), node_class(**disks(size)), asking(DISK, "100Gi", nodeSelector={POOL: "default"}))
        return kp.rightsize(cluster, [M5]).verdict

    assert (verdict("200Gi"), verdict("50Gi")) == ("fits", "stuck")
