"""Which server is read and as whom, against small servers on loopback."""

import json
import os
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from builders import node
from kubernetes.config import incluster_config

import kubeplace as kp
from kubeplace.core.schema.kinds import kind_named


class Lister(BaseHTTPRequestHandler):
    """Lists one node, after giving the server's `refusals` in turn."""

    def do_GET(self):
        self.server.asked.append(self.headers)
        status, headers = self.server.refusals.pop(0) if self.server.refusals else (200, {})
        kind = kind_named(self.path.partition("?")[0].rpartition("/")[2])
        items = [node(self.server.node)] if kind == "Node" else []
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(
            json.dumps({"apiVersion": "v1", "kind": f"{kind}List", "metadata": {}, "items": items}).encode()
        )

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    servers = []

    def start(name="n", refusals=(), tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Lister)
        server.node, server.refusals, server.asked = name, list(refusals), []
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def kubeconfig(folder, server, user=None, **fields):
    name = server.node
    config = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
        "users": [{"name": name, "user": {"token": name} if user is None else user}],
    }
    (folder / name).write_text(json.dumps(config | fields))
    return str(folder / name)


def node_read(*arguments, **options):
    return kp.from_kubeconfig(*arguments, **options).nodes["node"][0]


def test_the_first_file_that_sets_a_context_counts(serve, tmp_path, monkeypatch):
    unset, staging, prod = serve("unset"), serve("staging"), serve("prod")
    (tmp_path / "empty").touch()
    files = [str(tmp_path / "missing"), str(tmp_path / "empty"), kubeconfig(tmp_path, unset, **{"current-context": ""})]
    monkeypatch.setenv(
        "KUBECONFIG", os.pathsep.join([*files, kubeconfig(tmp_path, staging), kubeconfig(tmp_path, prod)])
    )
    assert node_read() == "staging" and not prod.asked
    assert node_read(context="prod") == "prod" and prod.asked[0]["Authorization"] == "Bearer prod"
    with pytest.raises(kp.InputError, match=r"no current context\. Choose one of unset"):
        kp.from_kubeconfig(files[-1])


@pytest.mark.parametrize(
    ("plugin", "cause"),
    [
        ({"command": sys.executable, "args": ["-c", "exit('The SSO session has expired')"]}, "SSO session has expired"),
        ({"command": sys.executable, "args": ["-c", "print('hunter2')"]}, "failed to decode"),
        ({"command": "./no-such-plugin", "installHint": "Install it\nfirst."}, "no-such-plugin.*Install it first"),
    ],
)
def test_a_failed_exec_plugin_is_named_and_nothing_is_asked(serve, tmp_path, plugin, cause):
    server = serve()
    path = kubeconfig(tmp_path, server, {"exec": plugin | {"apiVersion": "client.authentication.k8s.io/v1"}})
    with pytest.raises(kp.KubeplaceError, match=f"exec plugin.*{cause}") as caught:
        kp.from_kubeconfig(path)
    assert not server.asked and "hunter2" not in str(caught.value)


def test_no_credentials_are_not_missing_rights(serve, tmp_path):
    with pytest.raises(kp.KubeplaceError, match="has no credentials"):
        kp.from_kubeconfig(kubeconfig(tmp_path, serve(refusals=[(403, {})] * 100), user={}))


def test_a_busy_server_is_asked_again(serve, tmp_path):
    server = serve(refusals=[(429, {"Retry-After": "0"})] * 3 + [(503, {"Retry-After": "0"})])
    assert node_read(kubeconfig(tmp_path, server)) == "n"


def test_a_wait_beyond_the_timeout_is_not_begun(serve, tmp_path):
    server = serve(refusals=[(429, {"Retry-After": "3600"})])
    with pytest.raises(kp.KubeplaceError, match=r"too busy \(429\).*timeout of 5 s"):
        kp.from_kubeconfig(kubeconfig(tmp_path, server), timeout=5)
    assert len(server.asked) == 1


def test_a_redirect_does_not_take_the_token_elsewhere(serve, tmp_path):
    other = serve("other")
    server = serve(refusals=[(302, {"Location": f"http://127.0.0.1:{other.server_port}/api/v1/pods"})])
    with pytest.raises(kp.KubeplaceError, match="302"):
        kp.from_kubeconfig(kubeconfig(tmp_path, server))
    assert not other.asked


def test_inside_a_pod(serve, tmp_path, monkeypatch):
    key, certificate, token = tmp_path / "key", tmp_path / "ca.crt", tmp_path / "token"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=test"
    command = [
        "openssl",
        *request.split(),
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-keyout",
        key,
        "-out",
        certificate,
    ]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    server = serve("own", tls=tls)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(certificate))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
    with pytest.raises(kp.InputError, match="no such kubeconfig"):  # a slip in KUBECONFIG must not mean this cluster
        kp.from_kubeconfig()
    monkeypatch.delenv("KUBECONFIG")
    with pytest.raises(kp.InputError, match="service account cannot be used"):
        kp.from_kubeconfig()
    token.write_text("mine\n")
    assert node_read() == "own" and server.asked[0]["Authorization"].lower() == "bearer mine"


@pytest.mark.parametrize(("scheme", "problem"), [("socks5", "pip install PySocks"), ("ftp", "must be a URL")])
def test_a_proxy_that_cannot_be_used(serve, tmp_path, monkeypatch, scheme, problem):
    server = serve()
    address = f"127.0.0.1:{server.server_port}"
    monkeypatch.setitem(sys.modules, "socks", None)
    monkeypatch.delitem(sys.modules, "urllib3.contrib.socks", raising=False)
    monkeypatch.setenv("no_proxy", "other.invalid")
    monkeypatch.setenv("NO_PROXY", "other.invalid")
    cluster = {"server": f"http://{address}", "proxy-url": f"{scheme}://me:hunter2@{address}"}
    with pytest.raises(kp.KubeplaceError, match=problem) as raised:
        kp.from_kubeconfig(kubeconfig(tmp_path, server, clusters=[{"name": "n", "cluster": cluster}]))
    assert "hunter2" not in str(raised.value) and not server.asked
