"""Devices in a real API server, with its scheduler and its claim controller."""

import json

import pytest
from builders import node, pod
from devices import DRIVER, claim_template, claiming, device_class, held, resource_claim, resource_slice

import kubeplace as kp
from conformance.controlplane import ControlPlane, wait_for
from kubeplace.core.schema.kinds import KINDS as SCHEMAS

CONFIG = [{"opaque": {"driver": DRIVER, "parameters": {"token": "hunter2"}}}]
KINDS = "deviceclasses,resourceslices,resourceclaims,resourceclaimtemplates"


def template():
    made = claim_template()
    made["spec"]["spec"]["devices"]["config"] = CONFIG
    return made


@pytest.fixture(scope="module", autouse=True)
def beta_versions():
    """The control plane is made later, and serves them too."""
    spawn = ControlPlane.spawn

    def with_betas(self, program, *flags):
        served = "--runtime-config=resource.k8s.io/v1beta1=true,resource.k8s.io/v1beta2=true"
        return spawn(self, program, *flags, *([served] if program == "kube-apiserver" else ()))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ControlPlane, "spawn", with_betas)
        yield


@pytest.fixture(scope="module")
def cluster(plane):
    objects = [node("a"), device_class(config=CONFIG), resource_slice("a", 2), template(), resource_claim()]
    objects += [claiming(pod("sharer"), claim="shared"), claiming(pod("first")), claiming(pod("second"))]
    (plane.dir / "devices.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    assert plane.kubectl("create", "-f", str(plane.dir / "devices.json")).returncode == 0
    plane.start_controllers("--controllers=resourceclaim-controller")
    plane.start_scheduler()

    def is_settled():
        pods = plane.call("GET", "/api/v1/pods")["items"]
        return sum("nodeName" in each["spec"] for each in pods) == 2 and "cannot allocate all" in json.dumps(pods)

    wait_for(is_settled, "the scheduler's verdicts", seconds=60)
    plane.stop("kube-scheduler")
    return kp.from_kubeconfig(plane.kubeconfig)


def test_a_snapshot_has_the_devices_and_none_of_the_drivers_settings(cluster, plane):
    assert sorted(held(cluster).values()) == [["a/gpu-0"], ["a/gpu-1"]] and cluster.notes == []
    assert cluster.nodes[["gpu", "gpu_requested"]].values.tolist() == [[2, 2]]
    assert kp.audit(cluster)["agrees"].tolist() == [True]
    assert "hunter2" in plane.kubectl("get", KINDS, "-o", "json").stdout
    assert "hunter2" not in json.dumps(cluster.manifests())
    assert kp.check(cluster, template(), resource_claim(), device_class()).ok


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_a_server_that_has_only_a_beta_version(cluster, plane, monkeypatch, version):
    for kind in ("DeviceClass", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate"):
        others = (f"resource.k8s.io/{version}",)
        monkeypatch.setitem(
            SCHEMAS, kind, SCHEMAS[kind]._replace(api_version="resource.k8s.io/v9", other_versions=others)
        )
    older = kp.from_kubeconfig(plane.kubeconfig)
    specs = ([obj.get("spec") for obj in each.manifests()] for each in (older, cluster))
    assert older.notes == [] and held(older) == held(cluster) and next(specs) == next(specs)


def test_the_waiting_pod_gets_the_device_that_another_leaves(cluster):
    holder = cluster.pods.dropna(subset="node")["pod"].iloc[0]
    run = kp.simulate(cluster, [kp.at(10).delete(f"pod/{holder}")])
    assert run.pending.empty and sorted(held(run.cluster).values()) == [["a/gpu-0"], ["a/gpu-1"]]


def test_kubectl_takes_a_saved_file(cluster, plane, tmp_path):
    objects = [node("b"), device_class("other"), resource_slice("b"), claim_template("own", device_class="other")]
    kp.schedule(kp.load([*objects, claiming(pod("ours"), "own")])).cluster.save(tmp_path / "saved.yaml")
    answer = plane.kubectl("create", "--dry-run=server", "-f", str(tmp_path / "saved.yaml"))
    assert (answer.returncode, answer.stderr) == (0, "") and "resourceclaim.resource.k8s.io/ours.own" in answer.stdout
