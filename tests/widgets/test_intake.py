"""Pasting a manifest and uploading a snapshot, through the messages that the page sends."""

import bz2
import gzip
import io
import json
import tarfile
import zipfile

import pytest
from builders import node, pod
from explorer_user import User, text_of
from ipywidgets import Dropdown, Text

import kubeplace as kp
from kubeplace.widgets import intake, own_input
from kubeplace.widgets.intake import Intake

DEPLOYMENT = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: mine}
spec:
  replicas: 2
  selector: {matchLabels: {app: mine}}
  template:
    metadata: {labels: {app: mine}}
    spec:
      containers:
        - name: main
          image: mine
          command: [run, hunter2]
          env: [{name: PASSWORD, value: hunter2}]
          resources: {requests: {cpu: 500}}
---
{apiVersion: v1, kind: Secret, metadata: {name: mine}, stringData: {password: hunter2}}
"""
UNKNOWN = "{apiVersion: example.com/v1, kind: Database, metadata: {name: db}, spec: {replicas: 3, password: hunter2}}"
SNAPSHOT = json.dumps(
    {"kind": "List", "items": [node("theirs", labels={"rack": "r1"}), pod("waits", cpu="999")]}
).encode()


@pytest.fixture
def user():
    user = User(kp.example("dedicated-gpu"), "ml/train")
    user.press("Load…")
    (user.intake,), user.start = user.widgets(Intake), user.cluster
    return user


def send(user, data, **message):
    user.intake._handle_custom_msg(message | {"request": "r"}, [memoryview(data)])


def paste(user, text, namespace=""):
    send(user, text.encode(), paste=True, namespace=namespace)


def upload(user, files, part=100):
    parts = [(i, name, at) for i, (name, data) in enumerate(files.items()) for at in range(0, len(data), part)]
    for i, name, at in parts:
        send(
            user, files[name][at : at + part], upload="u", file=i, name=name, offset=at, last=(i, name, at) == parts[-1]
        )


def beside(user, place):
    return text_of(user.intake.messages[place])


def rebuilt(user):
    names = {"cluster": user.start, "kp": kp}
    exec(user.code()[0], names)
    return names["cluster"]


def test_a_pasted_workload_is_selected_and_undone(user):
    paste(user, DEPLOYMENT, "team")
    assert "Applied Deployment/team/mine." in beside(user, "paste")
    assert user.headline().startswith("team/mine-") and "0 of 3 nodes fit" in user.headline()
    assert rebuilt(user).manifests() == user.cluster.manifests()
    assert user.code()[1].startswith("kubectl apply -f pasted.yaml -n team")
    user.press("Undo")
    assert user.cluster is user.start


def test_what_only_the_text_can_tell_is_read_from_a_file_in_the_code(user, tmp_path, monkeypatch):
    paste(user, DEPLOYMENT)
    paste(user, f"{UNKNOWN}\n---{DEPLOYMENT.replace('mine', 'second')}")
    assert "Database" in beside(user, "paste") and "apply('pasted-2.yaml')" in user.code()[0]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pasted-2.yaml").write_text(f"{UNKNOWN}\n---{DEPLOYMENT.replace('mine', 'second')}")
    assert rebuilt(user).manifests() == user.cluster.manifests()
    assert any("Database/default/db" in note for note in rebuilt(user).notes)


@pytest.mark.parametrize("text", [DEPLOYMENT, UNKNOWN, DEPLOYMENT + "\n  password: [hunter2", "password: hunter2"])
def test_no_secret_of_a_pasted_text_is_shown_or_saved(user, text):
    paste(user, text)
    assert "hunter2" not in repr([user.code(), user.reads(), user.intake.messages, user.explorer._static_bundle()])


@pytest.mark.parametrize("form", ["{}", "{}\n", '"{}"', "[{}]", "- {}", "file://{}", "{{kind: List, items: [{}]}}"])
def test_a_pasted_path_is_only_text(user, tmp_path, form):
    (path := tmp_path / "private.yaml").write_text(DEPLOYMENT)
    paste(user, form.format(path))
    assert "mine" not in repr(user.cluster.manifests())
    assert "kubeplace failed" not in beside(user, "paste") and "Applied" not in beside(user, "paste")


@pytest.mark.parametrize(
    ("text", "namespace", "problem"),
    [
        (" \n", "", "Paste a manifest first."),
        (DEPLOYMENT.replace("cpu: 500", "cpu: <i>"), "", "pasted.yaml, line 16"),
        (DEPLOYMENT, "Not A Name", "namespace"),
        ("#" * (own_input.MAX_PASTE + 1), "", "limit of 2 MiB"),
    ],
    ids=["empty", "quantity", "namespace", "large"],
)
def test_a_bad_paste_is_an_error_beside_the_text_and_changes_nothing(user, text, namespace, problem):
    paste(user, text, namespace)
    assert problem in beside(user, "paste") and "<i>" not in user.intake.messages["paste"]
    assert user.cluster is user.start and user.intake.layout.display is None


def zipped(data, name="all.json"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
    return buffer.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("all.json")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


PACKINGS = {
    "all.tgz": tarred,
    "all.json": bytes,
    "all.json.gz": gzip.compress,
    "all.json.bz2": bz2.compress,
    "all.zip": zipped,
}
PACKINGS["twice.zip"] = lambda data: zipped(gzip.compress(data), "all.json.gz")


@pytest.mark.parametrize("name", PACKINGS)
def test_an_upload_replaces_the_cluster_until_it_is_undone(user, name, tmp_path, monkeypatch):
    user.search("train")
    user.submit("cordon")
    before = user.cluster
    upload(user, {name: PACKINGS[name](SNAPSHOT)})
    assert list(user.cluster.nodes.node) == ["theirs"] and "1 node, 1 pod, 1 Pending" in user.reads()
    assert user.widgets(Text)[0].value == "" and user.code()[0] == f"cluster = kp.load({name!r})"
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(PACKINGS[name](SNAPSHOT))
    assert rebuilt(user).manifests() == user.cluster.manifests()
    user.press("Undo")
    assert user.cluster is before and "cordon" in user.code()[0]


def test_reset_and_the_groups_follow_the_uploaded_cluster(user):
    files = {f"{rack}.json": json.dumps(node(rack, labels={"rack": rack[0]})).encode() for rack in ("a1", "a2", "b1")}
    upload(user, files)
    theirs = user.cluster
    assert len(theirs.nodes) == 3 and ("Group: rack", "rack") in user.widgets(Dropdown)[0].options
    user.widgets(Dropdown)[0].value = "rack"
    paste(user, DEPLOYMENT)
    user.press("Reset")
    assert user.cluster is theirs and user.code()[0] == "cluster = kp.load('a1.json', 'a2.json', 'b1.json')"
    for _ in range(3):
        user.press("Undo")
    assert user.cluster is user.start and user.widgets(Dropdown)[0].value == "" and "failed" not in user.reads()


@pytest.mark.parametrize(
    ("name", "data", "problem"),
    [
        ("cut.json.gz", gzip.compress(SNAPSHOT)[:-30], "cut.json.gz: is a damaged"),
        ("<i>.json", SNAPSHOT[:-30], "<i>.json"),
        ("mine.yaml", DEPLOYMENT.encode(), "has no nodes"),
        ("photo.png", b"\x89PNG\r\n\x1a\n" + bytes(100), "photo.png"),
    ],
    ids=["gzip", "json", "manifest", "picture"],
)
def test_a_bad_upload_is_an_error_beside_its_button_and_keeps_the_edits(user, name, data, problem):
    user.submit("cordon")
    before = user.cluster
    upload(user, {name: data})
    assert problem in beside(user, "upload") and "<i>" not in user.intake.messages["upload"]
    assert user.cluster is before and user.intake.layout.display is None
    upload(user, {"all.json": SNAPSHOT})
    assert beside(user, "upload") == "" and len(user.cluster.nodes) == 1


@pytest.mark.parametrize("name", PACKINGS)
def test_an_upload_over_the_limit_is_refused_before_it_is_parsed(user, name, monkeypatch):
    for module in (intake, own_input):
        monkeypatch.setattr(module, "MAX_UPLOAD", 10_000)
    data = PACKINGS[name](b"{ not JSON" + b" " * 10_000)
    upload(user, {name: data}, part=6000)
    assert beside(user, "upload").strip() == own_input.UPLOAD_TOO_LARGE and user.cluster is user.start


def test_the_limit_is_on_all_files_together(user, monkeypatch):
    monkeypatch.setattr(own_input, "MAX_UPLOAD", 10_000)
    upload(user, {name: PACKINGS[name](SNAPSHOT + b" " * 6000) for name in ("all.json.gz", "all.zip")})
    assert beside(user, "upload").strip() == own_input.UPLOAD_TOO_LARGE


def test_an_upload_with_a_missing_part_is_refused(user):
    send(user, SNAPSHOT[:10], upload="u", file=0, name="all.json", offset=0, last=False)
    send(user, SNAPSHOT[20:], upload="u", file=0, name="all.json", offset=20, last=True)
    assert "went missing" in beside(user, "upload") and user.cluster is user.start
