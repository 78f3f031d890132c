"""Claims and StorageClasses that the API server refuses."""

import json

import pytest
from builders import CASES, node, placed, workload
from snapshots import manifest, quota, stored
from timelines import with_spec

import kubeplace as kp

BARE = manifest(
    "StorageClass", "disks", "storage.k8s.io/v1", provisioner="example.com/d", volumeBindingMode="WaitForFirstConsumer"
)
DISKS = BARE | {"parameters": {"type": "gp2", "key": "hunter2"}, "allowVolumeExpansion": True}
BOUNDS = {"type": "PersistentVolumeClaim", "min": {"storage": "2Gi"}, "max": {"storage": "10Gi"}}
SIZES = manifest("LimitRange", "sizes", spec={"limits": [BOUNDS]})


def claim(size, name="data", **parts):
    spec = {"storageClassName": "disks", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return manifest("PersistentVolumeClaim", name, spec=spec, **parts)


def existing(size, name="data", phase="Bound"):
    return stored(claim(size, name, status={"phase": phase}))


def problems(cluster, *change):
    return " ".join(kp.check(cluster, *change).problems)


@pytest.mark.parametrize("entry", ["requests.storage", "disks.storageclass.storage.k8s.io/requests.storage"])
def test_a_claim_that_grows_is_charged_what_it_adds(entry):
    cap = stored(quota(**{entry: "5Gi", "persistentvolumeclaims": "2"}))
    cluster = placed(node("n"), DISKS, cap, existing("2Gi"), existing("1Gi", "logs"))
    assert kp.check(cluster, claim("4Gi")).ok
    assert f"adds 3Gi to {entry}" in problems(cluster, claim("5Gi"))
    assert "default/logs" in problems(cluster, claim("4Gi"), claim("2Gi", "logs"))
    assert [kp.simulate(cluster, kp.at(1).apply(claim(size))).ok for size in ("4Gi", "5Gi")] == [True, False]


def test_an_unchanged_claim_passes_limits_that_came_later():
    cluster = placed(node("n"), DISKS, SIZES, stored(quota(**{"requests.storage": "1Gi"})), existing("20Gi"))
    assert kp.check(cluster, claim("20Gi")).ok
    assert "LimitRange default/sizes" in problems(cluster, claim("20Gi", labels={"team": "a"}))


@pytest.mark.parametrize(
    ("size", "why"), [("1Gi", "at least 2Gi"), ("2Gi", ""), ("10Gi", ""), ("11Gi", "at most 10Gi")]
)
def test_a_limit_range_bounds_claims_and_templates(size, why):
    cluster = placed(node("n"), DISKS, SIZES)
    templates = [{"metadata": {"name": "own"}, "spec": claim(size)["spec"]}]
    database = with_spec(workload("StatefulSet", "db", 3), volumeClaimTemplates=templates)
    for change in (claim(size), database):
        assert why in problems(cluster, change) and kp.check(cluster, change).ok == (not why)
    loaded = kp.load(cluster.manifests(), database)
    assert kp.explain(loaded, "db-0").ok == kp.simulate(loaded).ok == (not why)


def test_only_a_bound_claim_of_an_expandable_class_grows():
    assert "until it is bound" in problems(placed(node("n"), DISKS, existing("1Gi", phase="Pending")), claim("2Gi"))
    fixed = BARE | {"reclaimPolicy": "Delete"}
    assert "allowVolumeExpansion" in problems(placed(node("n"), stored(fixed), existing("1Gi")), claim("2Gi"))


@pytest.mark.parametrize(
    ("edit", "field"),
    [
        ({"parameters": {"key": "hunter2", "type": "gp2"}, "reclaimPolicy": "Delete"}, ""),
        ({"mountOptions": ["noatime"], "allowVolumeExpansion": False}, ""),
        ({"parameters": {"type": "gp3", "key": "hunter2"}}, "parameters"),
        ({"parameters": None}, "parameters"),
        ({"reclaimPolicy": "Retain"}, "reclaimPolicy"),
        ({"provisioner": "example.com/other"}, "provisioner"),
        ({"volumeBindingMode": "Immediate"}, "volumeBindingMode"),
    ],
)
def test_what_a_storage_class_cannot_change(edit, field):
    saved = placed(node("n"), stored(DISKS | {"reclaimPolicy": "Delete"})).manifests()
    assert "hunter2" not in json.dumps(saved)
    result = kp.check(kp.load(saved), DISKS | edit)
    assert result.ok == (not field) and field in " ".join(result.problems)


def saved_and_loaded(cluster, folder):
    cluster.save(folder / "saved.yaml")
    return kp.load(folder / "saved.yaml")


@pytest.mark.parametrize("old", [BARE, stored(BARE, resourceVersion="7")])
def test_a_class_without_settings_is_judged_in_full(old, tmp_path):
    fresh = placed(node("n"), old, existing("1Gi"), workload("Deployment", "api", 1))
    for cluster in (fresh, saved_and_loaded(fresh, tmp_path)):
        assert "parameters cannot be changed" in problems(cluster, DISKS)
        assert "reclaimPolicy" in problems(cluster, BARE | {"reclaimPolicy": "Retain"})
        assert "allowVolumeExpansion" in problems(cluster, claim("2Gi"))
        assert kp.check(cluster, BARE).ok and kp.check(cluster, BARE | {"allowVolumeExpansion": True}).ok


@pytest.mark.parametrize("old", [DISKS, stored(DISKS)])
def test_parameters_cannot_be_removed(old):
    assert "parameters cannot be changed" in problems(placed(node("n"), old), BARE)


def test_a_class_that_an_earlier_release_saved(tmp_path):
    old = placed(node("n"), stored(BARE), existing("1Gi"))
    for cluster in (old, saved_and_loaded(old, tmp_path)):
        assert {kp.check(cluster, change).verdict for change in (DISKS, BARE, claim("2Gi"))} == {"not_checked"}
        assert "provisioner" in problems(cluster, BARE | {"provisioner": "example.com/other"})
        assert kp.check(cluster, claim("1Gi"), claim("1Gi", "logs"), workload("Deployment", "api", 1)).ok


def test_a_manifest_of_a_class_that_an_earlier_release_saved(tmp_path):
    old = kp.load(CASES / "saved/version-1.yaml.gz")
    change = DISKS | {"provisioner": "disk.example.com", "metadata": {"name": "disk"}}
    for cluster in (old, saved_and_loaded(old, tmp_path)):
        result = kp.check(cluster, change)
        assert result.verdict == "not_checked" and "its parameters" in result.unchecked[0]


def test_a_claim_grows_only_if_its_class_is_known_to_allow_it():
    assert kp.check(placed(node("n"), existing("1Gi")), claim("2Gi")).verdict == "not_checked"
    old, new = (with_spec(each, storageClassName="") for each in (existing("1Gi"), claim("2Gi")))
    assert "it has no StorageClass" in problems(placed(node("n"), old), new)


def test_a_job_that_an_earlier_release_saved_may_have_had_another_command():
    job = workload("Job", "migrate", 1)
    assert kp.check(placed(node("n"), stored(job, resourceVersion="7")), job).ok
    assert "its env and commands" in kp.check(placed(node("n"), stored(job)), job).unchecked[0]
