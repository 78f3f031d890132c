"""Fixes for pods and workloads that an operator manages."""

import pytest
from builders import node, placed, pod, workload
from snapshots import manifest, quota, stored

import kubeplace as kp

FENCED = node("n", taints=["team=ml:NoSchedule"])


def owned(obj, kind, name, controller=True):
    owner = {"apiVersion": "example.com/v1", "kind": kind, "name": name, "uid": f"uid-{name}", "controller": controller}
    return obj | {"metadata": obj["metadata"] | {"ownerReferences": [owner]}}


def warnings(fix):
    return [effect for effect in fix.side_effects if "may undo" in effect]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
@pytest.mark.parametrize("controller", [True, False])
def test_a_patch_of_what_an_operator_made_says_so(kind, controller):
    own = workload(kind, "scorer", 1)
    plain, managed = (
        kp.explain(kp.load(FENCED, each), f"{kind}/default/scorer").fixes[0]
        for each in (own, owned(own, "InferenceService", "plover", controller))
    )
    assert plain.command == managed.command and not warnings(plain)
    assert "InferenceService plover" in warnings(managed)[0]


def test_so_does_an_edit_of_any_other_object():
    cluster = placed(node("n"), owned(quota(pods="1"), "Tenant", "blue"), workload("Deployment", "api", 2))
    (fix,) = [fix for fix in kp.explain(cluster, "deployment/default/api").fixes if "quota" in fix.command]
    assert "Tenant blue" in warnings(fix)[0]


@pytest.mark.parametrize(("cpu", "patched"), [("4", "pod"), ("900m", "sparkapplication")])
def test_a_toleration_that_the_resource_has_is_not_added_to_it_again(cpu, patched):
    role = {"tolerations": [{"key": "team", "operator": "Exists"}]}
    spec = {"type": "Scala", "image": "app:1", "driver": role, "executor": role}
    application = stored(manifest("SparkApplication", "sums", "sparkoperator.k8s.io/v1beta2", "default", spec=spec))
    driver = pod("sums-driver", {"spark-role": "driver"}, cpu="1", memory="1408Mi")
    driver["spec"]["containers"][0]["name"] = "spark-kubernetes-driver"
    driver = stored(owned(driver, "SparkApplication", "sums"))
    cluster = kp.load(node("n", cpu, taints=["team=ml:NoSchedule"]), application, driver)
    fixes = [fix for fix in kp.explain(cluster, "default/sums-driver").fixes if "tolerate" in fix.summary.lower()]
    assert fixes and all("webhook did not apply it" in str(fix.side_effects) for fix in fixes)
    assert patched in fixes[0].command.lower()
    assert not any("toleration" in fix.command and "sparkapplication" in fix.command.lower() for fix in fixes)
