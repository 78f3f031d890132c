"""Edits of device taints and of requests."""

import pytest
from builders import pod
from devices import DRIVER, claim_template, claiming, device_class, gpu_node, resource_claim, taint_rule, wish

import kubeplace as kp

JOB = [device_class(), *gpu_node("a"), *gpu_node("b"), claim_template(count=2), claiming(pod("job"))]


def feasible(cluster):
    return kp.explain(cluster, "job").feasible


def test_one_device_is_tainted_tolerated_and_cleared():
    start = kp.load(*JOB)
    tainted = start.taint_devices("a:gpu-1", "hot=yes:NoSchedule")
    assert feasible(tainted) == ["b"]
    assert feasible(tainted.tolerate("job", "*")) == ["b"]
    assert feasible(tainted.tolerate_devices("job", "hot")) == ["a", "b"]
    assert tainted.tolerate_devices("job", "hot").untolerate_devices("job", "hot").manifests() == tainted.manifests()
    assert feasible(tainted.taint_devices("a", "hot-")) == ["a", "b"]


def test_only_the_rules_that_select_the_devices_are_deleted():
    rules = [taint_rule("hot", "NoSchedule", driver=DRIVER, pool=name) | {"metadata": {"name": name}} for name in "ab"]
    cleared = kp.load(*JOB, *rules).taint_devices("a", "hot-")
    assert feasible(cleared) == ["a"]
    assert any("DeviceTaintRule/a was deleted" in note for note in cleared.notes)


def test_a_pending_pods_claim_is_made_again_from_the_new_template():
    made = claiming(pod("job")) | {"status": {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "job-x"}]}}
    made["metadata"]["uid"] = "1"
    start = kp.load(*JOB[:-2], claim_template(count=3), resource_claim("job-x", 3), made)
    assert feasible(start.apply(claim_template(count=1))) == []
    assert feasible(start.set_device_requests("resourceclaimtemplate/gpu", {"name": "gpu", "exactly": wish()})) == [
        "a",
        "b",
    ]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda c: c.taint_devices("a:gpu-9", "x:NoSchedule"), "a has no device 'gpu-9'"),
        (lambda c: c.taint_devices("a", "x:PreferNoSchedule"), "needs the effect"),
        (lambda c: c.taint_devices("a", "x-"), "They have none"),
        (lambda c: c.taint_devices("a"), "at least one"),
        (lambda c: c.untolerate_devices("job", "x"), "No request"),
        (lambda c: c.apply(pod("plain")).tolerate_devices("plain", "x"), "uses no ResourceClaim"),
        (lambda c: c.set_device_requests("job", {"name": "gpu"}), "Name a ResourceClaim"),
        (lambda c: c.set_device_requests("resourceclaimtemplate/gpu", {"name": "gpu"}), "exactly one of"),
        (lambda c: kp.load(*JOB, kubernetes="1.34").taint_devices("a", "x:NoSchedule"), "gate DRADeviceTaints"),
    ],
)
def test_bad_input(edit, words):
    with pytest.raises(kp.InputError, match=words):
        edit(kp.load(*JOB))


def test_a_claim_that_has_its_devices_is_not_replaced():
    running = kp.schedule(kp.load(*JOB[:-2], resource_claim(), claiming(pod("job"), claim="shared"))).cluster
    with pytest.raises(kp.InputError, match="has its devices already"):
        running.tolerate_devices("job", "hot")
