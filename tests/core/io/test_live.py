"""A live cluster: a real API server on loopback."""

import json
import re
import shlex
import socket
import subprocess
import sys

import gangs
import pytest
import yaml
from builders import ROOT, node, pod, workload
from node_pools import AUTO_MODE, AWS, AZURE, node_class
from snapshots import manifest, stored
from urllib3 import HTTPConnectionPool, HTTPResponse

import kubeplace as kp
from conformance.controlplane import wait_for
from kubeplace.cli import main
from kubeplace.core.cluster.cluster import store_of
from kubeplace.core.cluster.edits import Scale
from kubeplace.core.io import live as client
from kubeplace.core.model import DEVICE_KINDS
from kubeplace.core.schema.kinds import KINDS, kind_named
from kubeplace.core.schema.parts import custom_resource

DOCS = (ROOT / "docs/inputs.md").read_text()


@pytest.fixture(scope="module", autouse=True)
def objects(plane):
    plane.create(node("n"))
    plane.create(workload("Deployment", "web", 2))
    for i in range(7):
        manifest = pod(f"p{i}", cpu="3", **({"nodeName": "n"} if i == 0 else {}))
        manifest["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": "hunter2"}]
        plane.create(manifest)


@pytest.fixture
def requests(monkeypatch):
    """The method and URL of each request, with pages of three."""
    made, send = [], HTTPConnectionPool.urlopen

    def recording(self, method, url, *more, **options):
        made.append(f"{method} {url}")
        return send(self, method, url, *more, **options)

    monkeypatch.setattr(HTTPConnectionPool, "urlopen", recording)
    monkeypatch.setattr(client, "_PAGE", 3)
    return made


def kubeconfig(plane, folder, user=None, server=None):
    """The control plane's own, with a second context called "other"."""
    config = json.loads(plane.kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"] | ({"server": server} if server else {})
    config["clusters"].append({"name": "other", "cluster": cluster})
    config["users"].append({"name": "other", "user": user or config["users"][0]["user"]})
    config["contexts"].append({"name": "other", "context": {"cluster": "other", "user": "other"}})
    (folder / "kubeconfig").write_text(json.dumps(config))
    return folder / "kubeconfig"


def token_with_role(plane, name, role):
    plane.kubectl("create", "serviceaccount", name)
    plane.kubectl("create", "clusterrolebinding", name, f"--clusterrole={role}", f"--serviceaccount=default:{name}")
    asking = ("auth", "can-i", "list", "pods", f"--as=system:serviceaccount:default:{name}")
    wait_for(lambda: plane.kubectl(*asking).returncode == 0, "role", seconds=10)
    return plane.kubectl("create", "token", name).stdout.strip()


def test_only_lists_in_pages_and_never_secrets(plane, requests):
    cluster = kp.from_kubeconfig(plane.kubeconfig)
    assert len(cluster.pods) == 9 and cluster.notes == []
    assert "Insufficient cpu" in kp.explain(cluster, "p1").message
    assert all(re.match(r"GET .*[?&]limit=3\b", request) and "secret" not in request for request in requests)
    assert sum("/pods?" in request for request in requests) == 3
    assert all("fieldSelector" in request for request in requests if "configmaps" in request)


def test_expired_page_token_restarts_the_list(plane, requests, monkeypatch):
    get = client.Client._page

    def overtaken(self, kind, version, query):
        if kind == "Pod" and "continue" in query and query["limit"] == 3:
            revision = plane.call("DELETE", "/api/v1/namespaces/default/pods/gone")["metadata"]["resourceVersion"]
            subprocess.run([plane.bin / "etcdctl", f"--endpoints={plane.etcd}", "compact", revision], check=True)
        return get(self, kind, version, query)

    plane.create(pod("gone"))
    monkeypatch.setattr(client.Client, "_page", overtaken)
    pods = list(kp.from_kubeconfig(plane.kubeconfig).pods["pod"])
    assert len(pods) == 9 and "default/gone" not in pods
    assert sum("/pods?" in request for request in requests) == 3


def test_documented_role_is_enough_also_through_exec_credentials(plane, tmp_path):
    (tmp_path / "role.yaml").write_text(re.search(r"```yaml\n(apiVersion: rbac.*?)```", DOCS, re.DOTALL)[1])
    assert plane.kubectl("create", "-f", str(tmp_path / "role.yaml")).returncode == 0
    version = "client.authentication.k8s.io/v1"
    token = token_with_role(plane, "reader", "kubeplace-reader")
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}})
    user = {"exec": {"apiVersion": version, "command": sys.executable, "args": ["-c", f"print({answer!r})"]}}
    cluster = kp.from_kubeconfig(kubeconfig(plane, tmp_path, user), "other")
    assert cluster.notes == [] and len(cluster.pods) == 9


def test_documented_role_names_every_kind():
    rules = yaml.safe_load(re.search(r"```yaml\n(apiVersion: rbac.*?)```", DOCS, re.DOTALL)[1])["rules"]
    named = {kind_named(f"{resource}.{rule['apiGroups'][0]}") for rule in rules for resource in rule["resources"]}
    assert named == KINDS.keys() - {"WorkloadKind"}


def test_documented_kubectl_line_gives_the_same_snapshot(plane, tmp_path):
    line = re.search(r"^kubectl (get .*) > snapshot.json", DOCS, re.MULTILINE)[1]
    (tmp_path / "snapshot.json").write_text(plane.kubectl(*shlex.split(line)).stdout)
    assert (
        len(line.split()[1].split(",")) == sum(not kind.is_custom for kind in KINDS.values()) - 1
    )  # but the ConfigMap
    manifests = (kp.load(tmp_path / "snapshot.json").manifests(), kp.from_kubeconfig(plane.kubeconfig).manifests())
    ours, theirs = (sorted(json.dumps(obj, sort_keys=True) for obj in each) for each in manifests)
    assert ours == theirs


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_a_real_cluster_info_dump(plane, tmp_path, form):
    dump = ("cluster-info", "dump", "--all-namespaces", "-o", form)
    (tmp_path / "dump.txt").write_text(plane.kubectl(*dump).stdout)
    plane.kubectl(*dump, f"--output-directory={tmp_path / 'dump'}")
    live = kp.from_kubeconfig(plane.kubeconfig)
    for name in ("dump.txt", "dump"):
        cluster = kp.load(tmp_path / name)
        assert cluster.pods.equals(live.pods) and cluster.nodes.equals(live.nodes)
        assert kp.explain(cluster.apply(pod("new")), "new").verdict == "fits"


def test_a_real_page_of_a_list(plane):
    first = plane.call("GET", "/api/v1/pods?limit=5")
    rest = plane.call("GET", f"/api/v1/pods?limit=5&continue={first['metadata']['continue']}")
    assert "one page of the pods" in kp.load(first).notes[0] and kp.load(first, rest).notes == []


def test_forbidden_kind_becomes_a_note(plane, tmp_path):
    plane.kubectl("create", "clusterrole", "few", "--verb=list", "--resource=pods,nodes")
    path = kubeconfig(plane, tmp_path, {"token": token_with_role(plane, "few", "few")})
    cluster = kp.from_kubeconfig(path, "other")
    assert len(cluster.pods) == 7 and "Not loaded, as you may not list them: persistentvolumes." in cluster.notes
    served = {kind for kind in KINDS if not KINDS[kind].is_custom} | set(DEVICE_KINDS) - {"DeviceTaintRule"}
    assert len(cluster.notes) == len(served) - 2
    assert main(["snapshot", "--kubeconfig", str(path), "--context", "other", "-o", str(tmp_path / "saved.json")]) == 0
    for each in (cluster, kp.load(tmp_path / "saved.json")):
        assert any("resourcequotas" in note for note in kp.explain(each.apply(pod("new")), "new").notes)


def test_impersonation_has_the_rights_of_the_other_user(plane, tmp_path):
    plane.kubectl("create", "clusterrole", "node-reader", "--verb=list", "--resource=nodes")
    plane.kubectl("create", "clusterrolebinding", "auditors", "--clusterrole=node-reader", "--group=auditors")
    wait_for(
        lambda: plane.kubectl("auth", "can-i", "list", "nodes", "--as=x", "--as-group=auditors").returncode == 0,
        "role",
        seconds=10,
    )
    admin = json.loads(plane.kubeconfig.read_text())["users"][0]["user"]
    other = {"as": "jane", "as-groups": ["staff", "auditors"], "as-user-extra": {"example.com/why": ["audit"]}}
    cluster = kp.from_kubeconfig(kubeconfig(plane, tmp_path, admin | other), "other")
    assert (len(cluster.nodes), len(cluster.pods)) == (1, 0)
    with pytest.raises(kp.KubeplaceError, match=r'neither nodes nor pods.*User "jane" cannot list'):
        kp.from_kubeconfig(kubeconfig(plane, tmp_path, admin | {"as": "jane"}), "other")


def install(plane, folder, plural, obj, scope="Namespaced"):
    """Create a custom resource, after its definition."""
    group, version = obj["apiVersion"].split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
    spec = {
        "group": group,
        "scope": scope,
        "names": {"kind": obj["kind"], "plural": plural},
        "versions": versions,
    }
    for each in (manifest("CustomResourceDefinition", f"{plural}.{group}", "apiextensions.k8s.io/v1", spec=spec), obj):
        (folder / "new.json").write_text(json.dumps(each))
        wait_for(lambda: plane.kubectl("create", "-f", str(folder / "new.json")).returncode == 0, "object", seconds=20)


def test_a_declared_kind_is_listed_and_its_commands_run(plane, tmp_path):
    spec = {"size": 2, "token": "canary", "template": {"spec": pod("p")["spec"]}}
    install(plane, tmp_path, "geese", manifest("Goose", "g", "example.org/v3", spec=spec))
    spec = {
        "group": "example.org",
        "kind": "Goose",
        "podSets": [{"replicas": ".spec.size", "template": ".spec.template"}],
    }
    (tmp_path / "kinds.json").write_text(json.dumps(manifest("WorkloadKind", "goose", "kubeplace.dev/v1", spec=spec)))
    options = ["--kubeconfig", str(plane.kubeconfig), "--kinds", str(tmp_path / "kinds.json")]
    assert main(["snapshot", "-o", str(tmp_path / "saved.json"), *options]) == 0
    cluster = kp.load(tmp_path / "saved.json")
    assert list(cluster.pods["owner"].dropna()).count("Goose/default/g") == 2
    assert "canary" not in (tmp_path / "saved.json").read_text()
    assert plane.kubectl(*shlex.split(Scale("goose/g", 3).kubectl(store_of(cluster)))[1:]).returncode == 0
    owners = kp.from_kubeconfig(plane.kubeconfig, kinds=tmp_path / "kinds.json").pods["owner"]
    assert list(owners.dropna()).count("Goose/default/g") == 3
    with pytest.raises(kp.InputError, match="must hold WorkloadKind manifests"):
        kp.from_kubeconfig(plane.kubeconfig, kinds=pod("p"))


@pytest.mark.parametrize("provider", [AWS, AUTO_MODE, AZURE])
def test_a_snapshot_has_the_node_classes_without_their_secrets(plane, tmp_path, provider):
    private = {"userData": "canary", "role": "canary", "tags": {"canary": "canary"}}
    install(plane, tmp_path, f"{provider[1].lower()}es", node_class(provider, **private), scope="Cluster")
    assert main(["snapshot", "-o", str(tmp_path / "saved.json"), "--kubeconfig", str(plane.kubeconfig)]) == 0
    assert provider[1] in {obj["kind"] for obj in kp.load(tmp_path / "saved.json").manifests()}
    assert "canary" not in (tmp_path / "saved.json").read_text()


def test_custom_resource_is_listed_in_the_version_that_is_installed(plane, tmp_path, monkeypatch):
    monkeypatch.setitem(KINDS, "Flock", custom_resource("example.com", "v2 v1", "flocks", namespaced=True))
    monkeypatch.setitem(KINDS, "Herd", custom_resource("example.com", "v1", "herds", namespaced=True))
    assert kp.from_kubeconfig(plane.kubeconfig).notes == []
    install(plane, tmp_path, "flocks", manifest("Flock", "f", "example.com/v1"))
    (found,) = (obj for obj in kp.from_kubeconfig(plane.kubeconfig).manifests() if obj["kind"] == "Flock")
    assert found["apiVersion"] == "example.com/v1"
    plane.kubectl("create", "clusterrole", "pod-reader", "--verb=list", "--resource=pods")
    path = kubeconfig(plane, tmp_path, {"token": token_with_role(plane, "pod-reader", "pod-reader")})
    notes = " ".join(kp.from_kubeconfig(path, "other").notes)
    assert "flocks" in notes and "herds" not in notes


def test_wrong_credentials_and_context(plane, tmp_path):
    path = kubeconfig(plane, tmp_path, {"token": "expired"})
    with pytest.raises(kp.KubeplaceError, match="does not accept your credentials"):
        kp.from_kubeconfig(path, "other")
    with pytest.raises(kp.InputError, match="Did you mean 'other'"):
        kp.from_kubeconfig(path, "othr")


def test_silent_server_times_out(plane, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        path = kubeconfig(plane, tmp_path, server=f"https://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(kp.KubeplaceError, match=r"No answer from .*timed out"):
            kp.from_kubeconfig(path, "other", timeout=0.2)


@pytest.mark.parametrize("text", [None, "", "users: [{token: hunter2", "- hunter2", "kind: Config"])
def test_unusable_kubeconfig_is_not_quoted(text, tmp_path):
    if text is not None:
        (tmp_path / "kubeconfig").write_text(text)
    with pytest.raises(kp.InputError, match="kubeconfig") as caught:
        kp.from_kubeconfig(tmp_path / "kubeconfig")
    assert "hunter2" not in str(caught.value)


def test_snapshot_command(plane, tmp_path, monkeypatch, capsys):
    path = tmp_path / "snapshot.yaml"
    assert main(["snapshot", "-o", str(path)]) == 2
    assert "no such kubeconfig" in capsys.readouterr().err and not path.exists()
    monkeypatch.setenv("KUBECONFIG", str(plane.kubeconfig))
    assert main(["snapshot", "-o", str(path)]) == 0
    assert "9 pods" in capsys.readouterr().out and "hunter2" not in path.read_text()
    assert main(["snapshot", "-o", str(plane.kubeconfig)]) == 2 and "overwritten" in capsys.readouterr().err
    assert main(["snapshot", "-o", "-"]) == 0
    assert json.loads(capsys.readouterr().out)["items"] == kp.load(path).manifests()


def test_groups_are_listed_where_they_are_served(plane, monkeypatch):
    """This control plane is too old to serve them, so those two answers are made up."""
    served, send = {}, client.Client._send
    for obj in (gangs.group(3, version="1.35"), gangs.group(3)):
        listing = {
            "apiVersion": obj["apiVersion"],
            "kind": f"{obj['kind']}List",
            "metadata": {},
            "items": [stored(obj)],
        }
        served[f"/apis/{obj['apiVersion']}/{obj['kind'].lower()}s"] = HTTPResponse(
            json.dumps(listing).encode(), status=200
        )
    monkeypatch.setattr(
        client.Client, "_send", lambda self, method, path: served.get(path.split("?")[0]) or send(self, method, path)
    )
    store = store_of(kp.from_kubeconfig(plane.kubeconfig))
    assert [len(store.all(kind)) for kind in ("Workload.scheduling.k8s.io", "PodGroup", "Workload")] == [1, 1, 0]
    assert "GenericWorkload" in store.version.gates
