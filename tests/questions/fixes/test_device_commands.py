"""The commands of the fixes and edits for devices, on a real API server with the real scheduler and controllers."""

import io
import json
from contextlib import ExitStack

import pytest
from devices import claim_template, claiming, device, device_class, resource_claim, resource_slice

import kubeplace as kp
from conformance.binaries import Unavailable
from conformance.controlplane import ControlPlane
from conformance.fix_cases import Case, app, node
from conformance.fixes import _clear, _shell, confirm, running_cluster
from kubeplace.core.cluster import TaintDevices, store_of

pytestmark = pytest.mark.kubernetes

KINDS = "deployments,replicasets,deviceclasses,resourceslices,resourceclaims,resourceclaimtemplates,devicetaintrules"
HOT = [device("gpu-0"), device("gpu-1", taints=[{"key": "hot", "effect": "NoSchedule"}])]
A100, H100 = [node("a"), resource_slice("a", 2)], [node("h"), resource_slice("h", 1, model="h100")]


def case(name, fix, *stages, kind="Deployment", claim=None):
    job = claiming(app(kind, "job"), "wanted", claim)
    return Case(name, [[device_class(), *stages[0]], *stages[1:], [job]], f"{kind.lower()}/job", fix, KINDS)


CASES = [
    case("selector", "Select model 'a100'", [*A100, claim_template("wanted", model="A100")]),
    case("named claim", "Select model 'a100'", [*A100, resource_claim(model="A100")], kind="Pod", claim="shared"),
    case("taint", "Tolerate the device taint", [node("a"), resource_slice("a", HOT), claim_template("wanted", 2)]),
    case("alternative", "fall back on 2", [*A100, *H100, claim_template("wanted", 2, model="h100")], kind="Pod"),
    case(
        "holder",
        "off h",
        [*H100, claim_template(), claiming(app("Deployment", "tune"))],
        [*A100, claim_template("wanted", model="h100")],
    ),
]


class WithDeviceTaints(ControlPlane):
    def spawn(self, program, *flags):
        gates = ["--feature-gates=DRADeviceTaints=true"] * (program != "etcd")
        served = ["--runtime-config=resource.k8s.io/v1alpha3=true"] * (program == "kube-apiserver")
        return super().spawn(program, *flags, *gates, *served)


@pytest.fixture(scope="module")
def plane(unavailable):
    with ExitStack() as stack:
        try:
            plane = stack.enter_context(running_cluster(WithDeviceTaints))
        except Unavailable as error:
            unavailable(str(error))
        yield plane


def snapshot(plane):
    return kp.load(io.StringIO(_shell(plane, f"kubectl get nodes,{KINDS} -o json")), kubernetes="1.34")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_command_does_what_was_foretold(plane, case):
    assert confirm(plane, case) is None


def test_the_commands_taint_devices_and_clear_them(plane):
    _clear(plane)
    objects = {"apiVersion": "v1", "kind": "List", "items": [node("a"), resource_slice("a", HOT)]}
    _shell(plane, "kubectl apply -f -", json.dumps(objects))
    for target, spec, expected in [
        ("a:gpu-0", "old=yes:NoSchedule", {"tainted": 2}),
        ("a", "hot-", {"tainted": 1, "free": 1}),
        ("a", "old-", {"free": 2}),
    ]:
        before = snapshot(plane)
        _shell(plane, TaintDevices(target, (spec,)).kubectl(store_of(before)))
        for after in (snapshot(plane), before.taint_devices(target, spec)):
            assert kp.graph(after).nodes["a"]["devices"] == {"a100": expected}
