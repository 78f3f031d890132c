"""`check --server`, against a real API server that calls a webhook of this test's own on loopback."""

import base64
import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from builders import node, pod, workload
from snapshots import manifest, namespace, sidecar, webhook

import kubeplace as kp
from conformance.controlplane import ControlPlane, wait_for
from kubeplace.cli import main


class Hook(BaseHTTPRequestHandler):
    """It gives each pod a sidecar of 1 CPU, and refuses an image tagged latest."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = {"uid": review["request"]["uid"], "allowed": True}
        if self.path.startswith("/mutate"):
            patch = json.dumps([{"op": "add", "path": "/spec/containers/-", "value": sidecar("1")}])
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(patch.encode()).decode()}
        elif ":latest" in json.dumps(review["request"]["object"]):
            response |= {"allowed": False, "status": {"message": "pin your images"}}
        body = json.dumps({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def plane(control_plane, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hook")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    subject = ["-subj", "/CN=hook", "-addext", "subjectAltName=IP:127.0.0.1"]
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *subject]
    subprocess.run(make, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with (
        HTTPServer(("127.0.0.1", 0), Hook) as server,
        control_plane(lambda: ControlPlane("TaintNodesByCondition")) as plane,
    ):
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for obj in (
            node("n"),
            manifest("ServiceAccount", "default"),
            workload("Deployment", "old", 0, nodeSelector={"a": "b"}),
        ):
            plane.create(obj)
        for kind, path in (("Mutating", "mutate"), ("Validating", "validate")):
            client = {
                "url": f"https://127.0.0.1:{server.server_port}/{path}",
                "caBundle": base64.b64encode(certificate.read_bytes()).decode(),
            }
            url = f"/apis/admissionregistration.k8s.io/v1/{kind.lower()}webhookconfigurations"
            plane.call("POST", url, webhook(kind, f"{path}.corp.test", clientConfig=client))
        wait_for(
            lambda: "pin your" in plane.kubectl("run", "p", "--image=a:latest", "--dry-run=server").stderr, "webhook"
        )
        wait_for(
            lambda: "proxy" in plane.kubectl("run", "p", "--image=a:1", "--dry-run=server", "-oyaml").stdout, "webhook"
        )
        yield plane
        server.shutdown()


@pytest.fixture
def ask(plane, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(plane.kubeconfig))
    context, before = json.loads(plane.kubeconfig.read_text())["current-context"], kp.from_kubeconfig(plane.kubeconfig)
    yield lambda *change, **options: kp.check(before, *change, server=context, **options)
    left = plane.kubectl("get", "pods,deployments,statefulsets,daemonsets,jobs,serviceaccounts", "-A", "-o", "name")
    assert left.stdout.split() == ["deployment.apps/old", "serviceaccount/default"]


def with_container(obj, **fields):
    obj["spec"].get("template", obj)["spec"]["containers"][0] |= fields
    return obj


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "Job"])
def test_the_pod_that_comes_back_is_judged(plane, ask, kind):
    assert kp.check(kp.from_kubeconfig(plane.kubeconfig), workload(kind, "api", 4)).verdict == "not_checked"
    assert ask(workload(kind, "api", 3)).ok
    assert "Insufficient cpu" in ask(workload(kind, "api", 4)).problems[0]


def test_so_is_a_daemon_and_a_bare_pod(ask):
    assert ask(workload("DaemonSet", "agent", cpu="3")).ok and ask(workload("DaemonSet", "agent", cpu="3100m")).problems
    assert ask(pod("p", cpu="3")).ok and ask(pod("p", cpu="3100m")).problems


def test_a_refusal_fails_in_the_webhooks_words(ask):
    (problem,) = ask(with_container(workload("Deployment", "api", 1), image="app:latest")).problems
    assert "Deployment/default/api" in problem and "pin your images" in problem


def test_kinds_that_are_not_modelled_are_asked_about_too(ask):
    assert ask(manifest("ConfigMap", "settings", data={"a": "b"})).ok
    assert "valid config key" in ask(manifest("ConfigMap", "settings", data={"a b": "c"})).problems[0]
    assert "has no kind Certificate" in ask(manifest("Certificate", "site", "certs.test/v1")).problems[0]


def test_a_field_that_the_manifest_no_longer_has_is_gone(ask):
    assert ask(workload("Deployment", "old", 1)).ok


def test_an_account_that_the_change_makes(ask):
    own = workload("Deployment", "api", 4, serviceAccountName="api")
    assert 'serviceaccount "api" not found' in ask(own).problems[0]
    assert "Insufficient cpu" in ask(own, manifest("ServiceAccount", "api")).problems[0]


def test_in_a_namespace_that_the_change_makes_the_server_cannot_tell(ask):
    assert ask(namespace("new"), workload("Deployment", "api", 1, "new")).verdict == "not_checked"
    assert ask(workload("Deployment", "api", 1, "new")).problems


def test_the_command(plane, ask, tmp_path):
    kp.from_kubeconfig(plane.kubeconfig).save(tmp_path / "snapshot.json")
    (tmp_path / "api.json").write_text(json.dumps(workload("Deployment", "api", 1)))
    command = ["check", str(tmp_path / "snapshot.json"), str(tmp_path / "api.json")]
    assert [main([*command, *flags]) for flags in ([], ["--server"], ["--server", "no-such-context"])] == [3, 0, 2]
