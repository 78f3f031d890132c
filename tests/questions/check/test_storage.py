"""Claims and StorageClasses that the API server refuses."""

import json

import pytest
from builders import node, placed, workload
from snapshots import manifest, quota, stored
from timelines import with_spec

import kubeplace as kp

SAVED_EARLIER = manifest(
    "StorageClass", "disks", "storage.k8s.io/v1", provisioner="example.com/d", volumeBindingMode="WaitForFirstConsumer"
)
DISKS = SAVED_EARLIER | {"parameters": {"type": "gp2", "key": "hunter2"}, "allowVolumeExpansion": True}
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
    fixed = SAVED_EARLIER | {"reclaimPolicy": "Delete"}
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


@pytest.mark.parametrize("old", [SAVED_EARLIER, stored(SAVED_EARLIER)])
def test_a_class_that_was_saved_without_a_digest(old):
    cluster = placed(node("n"), old, existing("1Gi"))
    assert kp.check(cluster, DISKS | {"reclaimPolicy": "Retain"}).ok and kp.check(cluster, claim("2Gi")).ok
