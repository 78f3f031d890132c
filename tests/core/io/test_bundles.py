"""What people really send: bundles as folders and archives, and text copied from a terminal."""

import gzip
import io
import json
import os
import tarfile
import threading
import tracemalloc
import zipfile

import pytest
import yaml
from builders import node, pod, workload
from snapshots import stored

import kubeplace as kp

LOGS = (
    "==== START logs for container app of pod default/a ====\n{}==== END logs for container app of pod default/a ====\n"
)


def bare(manifest):
    return {part: value for part, value in manifest.items() if part not in ("kind", "apiVersion")}


def listed(kind, *items):
    return {"kind": f"{kind}List", "apiVersion": "v1", "metadata": {}, "items": list(items)}


NODE, RUNNING, WAITING = stored(node("n1")), stored(pod("a", nodeName="n1")), stored(pod("p"))
NODES = json.dumps(listed("Node", bare(NODE)), indent=4) + "\n"
PODS = json.dumps(listed("Pod", bare(RUNNING), bare(WAITING)), indent=4) + "\n"
PLAIN = {"nodes.json": NODES, "pods.json": PODS}
LAYOUTS = {
    "support bundle": {
        "b/version.yaml": "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\nspec: {versionNumber: v1}\n",
        "b/analysis.json": '[{"name": "x", "involvedObject": {"kind": "Pod", "uid": "1"}}]',
        "b/cluster-info/cluster_version.json": '{"info": {"major": "1"}, "string": "v1.34.0"}',
        "b/cluster-resources/nodes.json": NODES,
        "b/cluster-resources/resources.json": '[{"kind": "APIResourceList", "groupVersion": "v1", "resources": []}]',
        "b/cluster-resources/events-errors.json": '{"default": "events is forbidden"}',
        "b/cluster-resources/pods/default.json": PODS,
        "b/cluster-resources/pods/logs/default/a/app.log": '{"level": "info", "kind": "Pod", "uid": "1"}\n',
    },
    "older support bundle": {
        "cluster-resources/nodes.json": json.dumps([bare(NODE)]),
        "cluster-resources/pods/default.json": json.dumps([bare(RUNNING), bare(WAITING)]),
        "cluster-resources/events/default.json": '[{"metadata": {"name": "e", "uid": "2"}, "involvedObject": {}}]',
        "cluster-resources/groups.json": '[{"name": "apps", "versions": []}]',
    },
    "must-gather": {
        "timestamp": "2026-01-31 10:00:00\n",
        "image/event-filter.html": "<html></html>",
        "image/audit_logs/audit.log.gz": gzip.compress(b'{"kind":"Event","apiVersion":"audit.k8s.io/v1","uid":"1"}'),
        "image/cluster-scoped-resources/core/nodes/n.yaml": "---\n" + yaml.safe_dump(NODE),
        "image/namespaces/default/core/pods.yaml": "---\n" + yaml.safe_dump(listed("Pod", RUNNING, WAITING)),
        "image/namespaces/default/apps/deployments.yaml": "apiVersion: apps/v1\nitems: null\nkind: DeploymentList\n",
        "image/namespaces/default/pods/a/a.yaml": yaml.safe_dump(RUNNING),
        "image/namespaces/default/pods/a/app/app/logs/current.log": "started\n",
    },
    "cluster-info dump": {"nodes.json": NODES, "default/pods.json": PODS, "default/a/logs.txt": LOGS.format(PODS)},
    "from a colleague": {
        "nodes.txt": NODES,
        "pods.jsonl": f"{json.dumps(RUNNING)}\n{json.dumps(WAITING)}\n",
        "pods.json.bak": json.dumps(stored(pod("old"))),
        "__MACOSX/._pods.jsonl": b"\x00\x05\x16\x07",
        "tsconfig.json": "// a comment\n{,}",
        "README.md": yaml.safe_dump(pod("example")),
    },
}


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


def tarred(files, mode="w:gz"):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"./{name}")
            entry.size = len(as_bytes(content))
            archive.addfile(entry, io.BytesIO(as_bytes(content)))
    return data.getvalue()


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.fixture(params=["folder", "tar", "zip"])
def bundle(request, tmp_path):
    def write(files):
        path = tmp_path / "bundle"
        if request.param != "folder":
            path.write_bytes((tarred if request.param == "tar" else zipped)(files))
            return path
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(as_bytes(content))
        return path

    return write


@pytest.mark.parametrize(("layout", "skipped"), list(zip(LAYOUTS, (5, 1, 4, 1, 4), strict=True)))
def test_real_layouts_load_and_count_what_they_skip(bundle, layout, skipped):
    cluster = kp.load(bundle(LAYOUTS[layout]))
    assert sorted(cluster.pods["pod"]) == ["default/a", "default/p"]
    holds_some_namespaces = layout in ("must-gather", "cluster-info dump")
    assert kp.explain(cluster, "p").verdict == ("not_checked" if holds_some_namespaces else "fits")
    assert any(note.startswith(f"Skipped {skipped} file") for note in cluster.notes)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("more.json", PODS[:-40]),
        ("pods-errors.json", '{"other": "pods is forbidden"}'),
        ("other/pods.yaml", ""),
        ("other/pods.json", "error: You must be logged in to the server\n"),
        ("job.txt", yaml.safe_dump(pod("big", cpu="99"))),
        ("pods.data", PODS),
        ("more.tar.gz", tarred(PLAIN)),
        ("more.zip", zipped({"inner.tgz": tarred(PLAIN)})),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "archive",
)
def test_a_file_that_may_hold_objects_is_no_all_clear(bundle, name, content):
    cluster = kp.load(bundle(PLAIN | {name: content}))
    assert kp.explain(cluster, "p").verdict == "not_checked" and name in " ".join(cluster.notes)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("logs.zip", zipped({"kubelet.log": "started"})),
        ("plan.xlsx", zipped({"[Content_Types].xml": ""})),
        ("old.log.gz", gzip.compress(b"started")[:-5]),
        ("events.json", json.dumps(listed("Event", {"metadata": {"uid": "1"}}))[:-5]),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "packed",
)
def test_a_file_that_cannot_bear_is_named(bundle, name, content):
    cluster = kp.load(bundle(PLAIN | {name: content}))
    assert kp.explain(cluster, "p").verdict == "fits" and name in " ".join(cluster.notes)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (yaml.safe_dump(pod("b")) + "  oops: [\n", None),
        (yaml.safe_dump(bare(pod("b"))), 1),
        (json.dumps(pod("b")) + '\n{"replicas": 3}', 2),
    ],
)
def test_a_broken_manifest_among_the_files_stays_an_error(bundle, content, line):
    with pytest.raises(kp.InputError) as caught:
        kp.load(bundle(PLAIN | {"deep/b.yaml": content}))
    assert caught.value.file.endswith("bundle/deep/b.yaml") and caught.value.line == (line or caught.value.line)


def test_a_bundle_with_no_object_says_what_it_has(bundle):
    with pytest.raises(kp.InputError, match=r"holds no Kubernetes object.*app\.log"):
        kp.load(bundle({"app.log": "started"}))


def test_a_link_to_a_folder_elsewhere_is_not_passed_over(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/all.json").write_text(NODES + PODS)
    (tmp_path / "in/self").symlink_to(tmp_path / "in")
    assert kp.explain(kp.load(tmp_path / "in"), "p").verdict == "fits"
    (tmp_path / "in/base").symlink_to(tmp_path)
    assert kp.explain(kp.load(tmp_path / "in"), "p").verdict == "not_checked"


@pytest.mark.parametrize("data", [tarred(PLAIN, "w:xz"), zipped(PLAIN)], ids=["tar", "zip"])
def test_an_archive_through_a_pipe(data):
    reading, writing = os.pipe()

    def drip():
        with open(writing, "wb", buffering=0) as pipe:
            pipe.writelines(data[i : i + 1] for i in range(len(data)))

    threading.Thread(target=drip).start()
    with open(reading, "rb", buffering=0) as pipe:
        assert len(kp.load(pipe).pods) == 2


@pytest.mark.parametrize("data", [tarred(PLAIN), tarred(PLAIN, "w"), zipped(PLAIN)], ids=["tar.gz", "tar", "zip"])
def test_a_cut_off_archive_never_loads(data):
    last = len(data.rstrip(b"\0"))
    for end in [*range(300, last, 97), *range(512, last, 512)]:
        with pytest.raises(kp.InputError, match="cut"):
            kp.load(io.BytesIO(data[:end]))


@pytest.mark.parametrize("pack", [tarred, zipped])
@pytest.mark.parametrize("inner", [bytes, gzip.compress])
def test_the_size_limit_is_for_the_whole_archive(pack, inner):
    data = pack({f"{i}.json": inner((NODES + " " * 40_000).encode()) for i in range(5)})
    assert len(kp.load(io.BytesIO(data), max_bytes=300_000).nodes) == 1
    with pytest.raises(kp.InputError, match="more than 150,000 bytes"):
        kp.load(io.BytesIO(data), max_bytes=150_000)


def test_the_number_of_files_and_a_tar_header_are_limited(monkeypatch):
    with pytest.raises(kp.InputError, match="damaged"):
        kp.load(io.BytesIO(tarred({"x" * 2**21: ""})))
    monkeypatch.setattr("kubeplace.core.io.files.members.MAX_FILES", 1)
    with pytest.raises(kp.InputError, match="limit of 1 files"):
        kp.load(io.BytesIO(zipped(PLAIN)))


@pytest.mark.parametrize(
    ("body", "limit"),
    [
        (b"a,1,1\n" * 6_000_000, "rows"),
        (b"\n" * 30_000_000, "lines"),
        (b"," * 30_000_000, "longer"),
        (b'"\n",' * 400_000, "longer"),
    ],
    ids=["rows", "lines", "cells", "quotes"],
)
def test_a_small_packed_table_is_refused_in_little_memory(body, limit, monkeypatch):
    monkeypatch.setattr("kubeplace.core.io.tables.sheets.MAX_NODES", 10_000)
    monkeypatch.setattr("kubeplace.core.io.tables.csv_files._MAX_LINES", 1_000_000)
    stream = io.BytesIO(gzip.compress(b"name,cpu,memory\n" + body, 1))
    tracemalloc.start()
    try:
        with pytest.raises(kp.InputError, match=limit):
            kp.from_frames(stream)
        assert tracemalloc.get_traced_memory()[1] < 50 * 2**20
    finally:
        tracemalloc.stop()


def test_an_apply_action_takes_no_part_of_a_list_and_not_too_much(monkeypatch):
    with pytest.raises(kp.InputError, match="one page"):
        kp.at(0).apply(listed("Pod", pod("a")) | {"metadata": {"continue": "x"}})
    monkeypatch.setattr("kubeplace.core.io.files.decode.MAX_APPLIED", 1)
    with pytest.raises(kp.InputError, match="limit of 1 objects"):
        kp.at(0).apply(listed("Pod", pod("a"), pod("b")))


@pytest.fixture(params=["whole", "in small blocks"])
def any_block_size(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr("kubeplace.core.io.files.documents._LARGE", 100)
        monkeypatch.setattr("kubeplace.core.io.files.streams._BLOCK", 17)


@pytest.mark.parametrize("write", [str, lambda text: "---\n" + yaml.safe_dump(json.loads(text))], ids=["json", "yaml"])
@pytest.mark.usefixtures("any_block_size")
class TestTerminalText:
    def test_cluster_info_dump_with_logs(self, write):
        logs = LOGS.format(json.dumps(pod("logged")) + "\nError: \x1b[31m\x00\n" + "x" * 20_000)
        cluster = kp.load(io.StringIO(write(NODES) + logs + write(PODS) + LOGS.format("")))
        assert len(cluster.pods) == 2 and "logs of 2 containers" in cluster.notes[0]
        assert "only some namespaces" in kp.explain(cluster, "p").unchecked[0]
        with pytest.raises(kp.InputError, match="cluster-info dump that is cut short"):
            kp.load(io.StringIO(write(NODES) + logs[:-100]))

    @pytest.mark.parametrize(
        "above",
        [
            "Warning: v1 ComponentStatus is deprecated in v1.19+\n",
            "W0131 10:00:00.000000   123 gcp.go:120] WARNING: the gcp auth plugin is deprecated\n",
            "Pulled: registry.example.com/chart:1\nDigest: sha256:ab\n",
            "walk.go:74: found symbolic link in path\nWARNING: Kubernetes configuration file is group-readable\n",
            "$ kubectl get pods -o json\n",
            "[me@laptop ~]$ kubectl get pods -o json\n\x1b[33;1mWarning:\x1b[0m deprecated\n",
            "PS C:\\Users\\me> helm template .\n\ufeff",
        ],
    )
    def test_messages_above_the_text_keep_its_line_numbers(self, write, above):
        cluster = kp.load(io.StringIO(above + write(NODES) + above + write(PODS)))
        assert kp.explain(cluster, "p").verdict == "fits" and "messages" in cluster.notes[0]
        text = above + write(json.dumps(pod("b", memory="16GB"), indent=1))
        with pytest.raises(kp.InputError) as caught:
            kp.load(io.StringIO(text))
        assert "16GB" in text.splitlines()[caught.value.line - 1]


def test_a_message_quoted_in_one_long_line_stays(any_block_size):
    noisy = pod("a")
    noisy["metadata"]["annotations"] = {"x": "Warning: " * 3000}
    assert len(kp.load(io.StringIO(json.dumps([noisy, pod("b")]))).pods) == 2


def test_helms_dry_run_names_the_namespace():
    web = workload("Deployment", "web", 2)
    del web["metadata"]["namespace"]
    text = (
        'Release "web" has been upgraded. Happy Helming!\nNAME: web\nLAST DEPLOYED: Sat Jan 31 10:00:00 2026\n'
        "NAMESPACE: shop\nSTATUS: pending-upgrade\nREVISION: 2\nUSER-SUPPLIED VALUES:\nreplicas: 2\n\nHOOKS:\n"
        f"MANIFEST:\n---\n# Source: web/templates/web.yaml\n{yaml.safe_dump(web)}\nNOTES:\n1. Run: this: now\n---\n[\n"
    )
    assert [key[:9] for key in kp.load(io.StringIO(text)).pods["pod"]] == ["shop/web-"] * 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Name:         web-0\nNamespace:    default\nEvents:\n  Type  Reason\n", "kubectl describe.*kubectl get"),
        ("Warning: x\nName:     n\nRoles:    <none>\nLabels:   a=b\n          c=d\n", "kubectl describe"),
        ("me@laptop:~$ kubectl describe node n1\nName:     n1\nRoles:    <none>\n", "kubectl describe"),
        (NODES + yaml.safe_dump(WAITING), "YAML seems to follow"),
        ("name;cpu;memory\na;1;1Gi\n", "from_frames"),
        (zipped({"[Content_Types].xml": "", "xl/workbook.xml": ""}), "workbook.*CSV"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "workbook"),
        ("<!DOCTYPE html>\n<html>", "web page"),
        (PODS[:-40], "cut short.*kubeplace snapshot"),
        (tarred({"chart/Chart.yaml": "name: x"}), "helm template"),
        ("error: You must be logged in to the server\n", "an error of the command"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_what_is_no_snapshot_is_named(content, cause):
    with pytest.raises(kp.InputError, match=cause):
        kp.load(io.BytesIO(as_bytes(content)))
