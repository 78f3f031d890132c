"""Sources, long lists, limits, and bytes of any kind."""

import bz2
import gzip
import io
import json
import lzma
import os
import tracemalloc
from contextlib import suppress
from datetime import datetime
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
import yaml
from builders import CASES, node, pod, read_case, workload
from hypothesis import given, settings
from hypothesis import strategies as st

import kubeplace as kp
from kubeplace.core.io.files import documents
from kubeplace.core.model.quantities import parse

TEXTS = [case["text"].encode() for case in read_case(CASES / "inputs/manifests.json")["cases"]]


def keys(*sources):
    return list(kp.load(*sources).pods["pod"])


def listed(*items, kind="List"):
    return {"apiVersion": "v1", "items": list(items), "kind": kind}


@pytest.fixture(params=["whole", "entry by entry"])
def either_way(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr(documents, "_LARGE", 10)
        monkeypatch.setattr("kubeplace.core.io.files.streams._BLOCK", 17)


@pytest.mark.parametrize("write", [yaml.safe_dump, lambda value: json.dumps(value, indent=2)])
class TestLists:
    def test_error_has_the_line_in_the_file(self, write, either_way):
        text = write(listed(pod("a"), pod("b", memory="16GB"), pod("c")))
        with pytest.raises(kp.InputError, match="Did you mean 16Gi") as caught:
            kp.load(io.StringIO(text))
        assert "16GB" in text.splitlines()[caught.value.line - 1]

    def test_kind_of_the_list_may_follow_its_entries(self, write, either_way):
        bare = {part: value for part, value in pod("a").items() if part not in ("kind", "apiVersion")}
        assert keys(io.StringIO(write(listed(bare, kind="PodList")))) == ["default/a"]

    def test_one_object_has_lines_too(self, write, either_way):
        text = write(pod("a", nodeSelector={"spot": True}))
        with pytest.raises(kp.InputError) as caught:
            kp.load(io.StringIO(text))
        assert "spot" in text.splitlines()[caught.value.line - 1]

    @pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
    def test_windows_text_through_a_pipe(self, write, either_way, encoding):
        reading, writing = os.pipe()
        os.write(writing, gzip.compress(write(listed(pod("a"), pod("b"))).replace("\n", "\r\n").encode(encoding)))
        os.close(writing)
        with open(reading, "rb") as pipe:
            assert keys(pipe) == ["default/a", "default/b"]


def test_anchors_reach_across_entries(either_way):
    first = pod("a")
    text = yaml.safe_dump(listed(first, pod("b") | {"spec": first["spec"]}))
    assert "*id001" in text
    assert list(kp.load(io.StringIO(text)).pods["cpu"]) == [0.1, 0.1]


def test_indented_list_with_comments_and_further_documents(either_way):
    entries = "".join(f"  # {name}\n\n  - {json.dumps(pod(name))}\n" for name in "ab")
    text = f"apiVersion: v1\nitems:\n{entries}kind: List\n---\n{yaml.safe_dump(pod('c'))}"
    assert keys(io.StringIO(text)) == ["default/a", "default/b", "default/c"]


def test_edited_entry_of_a_long_list_is_typed_as_kubectl_types_it(either_way):
    text = yaml.safe_dump(listed(pod("a", cpu="CPU"))).replace("CPU", "010")
    assert kp.load(io.StringIO(text)).pods["cpu"][0] == 8


def test_outputs_appended_without_a_separator_all_count(either_way):
    alone = pod("c")
    alone["metadata"]["uid"] = "1"
    parts = [listed(node("n1")), listed(pod("a")), listed(), alone, listed(pod("b", memory="1Gi"))]
    text = "".join(yaml.safe_dump(json.loads(json.dumps(part))) for part in parts)
    cluster = kp.load(io.StringIO(text))
    assert (len(cluster.nodes), len(cluster.pods), cluster.notes) == (1, 3, [])
    with pytest.raises(kp.InputError) as caught:
        kp.load(io.StringIO(text.replace("1Gi", "1GB")))
    assert "1Gi" in text.splitlines()[caught.value.line - 1]


def test_a_manifest_lost_for_want_of_a_separator_is_no_all_clear():
    text = yaml.safe_dump(pod("big", cpu="99")) + yaml.safe_dump(pod("a"))
    assert kp.explain(kp.load(node("n"), io.StringIO(text)), "a").verdict == "not_checked"


def test_yaml_list_cut_short_is_refused_or_whole_wherever_it_ends(either_way):
    text = yaml.safe_dump(json.loads(json.dumps(listed(pod("a"), pod("b")))))
    for end in range(text.index("items:") + 6, text.rindex("kind: List") + 4, 3):
        with pytest.raises(kp.InputError, match="cut short"):
            kp.load(io.StringIO(text[:end]))
    assert keys(io.StringIO(text[:-3])) == ["default/a", "default/b"]


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, bytes])
def test_compression_is_told_by_content_and_not_by_name(pack, tmp_path):
    (tmp_path / "pod.json.gz").write_bytes(pack(json.dumps(pod("a")).encode()))
    assert keys(tmp_path / "pod.json.gz") == keys(tmp_path) == ["default/a"]


def test_a_pod_swallowed_by_a_skipped_object_is_noted():
    text = yaml.safe_dump(pod("a")) + "apiVersion: v1\nkind: Secret\n"
    assert "---" in kp.load(io.StringIO(text)).notes[0]


def test_repeated_key_in_json_is_noted():
    text = json.dumps(pod("a"), indent=1).replace('"cpu": "100m"', '"cpu": "1",\n"cpu": "2"')
    cluster = kp.load(io.StringIO(text))
    assert cluster.pods["cpu"][0] == 2 and "cpu is given twice" in cluster.notes[0]


def test_json_cut_short_is_refused_wherever_it_ends(either_way):
    text = json.dumps(listed(pod("a"), pod("b")))
    for end in range(1, len(text), 7):
        with pytest.raises(kp.InputError):
            kp.load(io.StringIO(text[:end]))


def test_folder_leaves_out_hidden_and_empty_files(tmp_path):
    for name, content in {"a.yaml": pod("a"), "deep/b.JSON": pod("b"), ".ipynb_checkpoints/c.yaml": pod("c")}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    (tmp_path / "off.yaml").write_text("# disabled\n")
    assert keys(tmp_path) == ["default/a", "default/b"]


@pytest.mark.parametrize(("name", "hint"), [("Chart.yaml", "helm template"), ("kustomization.yaml", "kustomize")])
def test_folder_that_needs_rendering(tmp_path, name, hint):
    (tmp_path / name).write_text("name: x")
    (tmp_path / "A-patch.yaml").write_text(json.dumps(pod("a")))
    with pytest.raises(kp.InputError, match=hint):
        kp.load(tmp_path)


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        ("kind: Secret\npassword: hunter2", "io.StringIO"),
        (b"kind: Pod", "io.BytesIO"),
        (pd.DataFrame({"name": ["a"]}), "from_frames"),
        (None, "NoneType"),
        (io.StringIO("```yaml\nkind: Pod\n```\n"), "Markdown fence"),
        (io.StringIO('// pods\n{"kind":"Pod"}'), "cannot have comments"),
        (io.StringIO("NAME   READY   STATUS\nweb    1/1     Running\n"), "-o json"),
        (io.BytesIO(gzip.compress(TEXTS[0])[:-20]), "cut-off compressed"),
        (io.StringIO("kind: Secret\nstringData:\n  password: *hunter2\n"), "line 3"),
        (io.StringIO('kind: Secret\nstringData:\n  password: "hunter2\n'), "line 3"),
        (io.StringIO("kind: Secret\nstringData:\n  password: hunter2: x\n"), "line 3"),
        (io.StringIO('{"kind": "Secret",\n"password": "hunter2" "x"}'), "line 2"),
    ],
)
def test_wrong_source_gets_a_hint_and_is_not_quoted(source, hint):
    with pytest.raises(kp.InputError, match=hint) as caught:
        kp.load(source)
    assert "hunter2" not in str(caught.value)


def test_missing_file_suggests_its_neighbour(tmp_path):
    (tmp_path / "snapshot.json").touch()
    with pytest.raises(kp.InputError, match=r"Did you mean 'snapshot\.json'"):
        kp.load(tmp_path / "snapshot.jsn")


def test_python_values_become_plain_data():
    manifest = workload(
        "Deployment", "web", np.int64(2), cpu=np.float64(0.5), nodeSelector={np.str_("a"): np.str_("b")}
    )
    manifest["metadata"]["creationTimestamp"] = datetime(2026, 1, 31)
    manifest["spec"]["template"]["spec"]["tolerations"] = (MappingProxyType({"operator": "Exists"}),)
    cluster = kp.load(MappingProxyType(manifest))
    assert list(cluster.pods["cpu"]) == [0.5, 0.5]
    assert json.loads(json.dumps(cluster.manifests())) == cluster.manifests()


def test_dicts_are_neither_changed_nor_kept():
    manifests = [node("n"), pod("a", labels={"app": "a"}), workload("Deployment", "web", 2)]
    before = json.dumps(manifests)
    cluster = kp.load(manifests)
    assert json.dumps(manifests) == before
    saved = json.dumps(cluster.manifests())

    def empty(value):
        for inner in value.values() if isinstance(value, dict) else value:
            if isinstance(inner, dict | list):
                empty(inner)
        value.clear()

    empty(manifests)
    empty(cluster.manifests())
    assert json.dumps(cluster.manifests()) == saved


def test_objects_of_the_python_client():
    from kubernetes import client

    resources = client.V1ResourceRequirements(limits={"cpu": "2"})
    spec = client.V1PodSpec(
        containers=[client.V1Container(name="c", image="app", resources=resources)], node_selector={"disk_type": "ssd"}
    )
    made = client.V1Pod(metadata=client.V1ObjectMeta(name="a"), spec=spec)
    for source in (made, [made], client.V1PodList(items=[made])):
        cluster = kp.load(source)
        assert cluster.pods["cpu"][0] == 2 and cluster.manifests()[0]["spec"]["nodeSelector"] == {"disk_type": "ssd"}
    with pytest.raises(kp.InputError, match="object itself"):
        kp.load(made.to_dict())


def laughs(use):
    return "a0: &a0 {k: v}\n" + "".join(f"a{i + 1}: &a{i + 1} {use([f'*a{i}'] * 10)}\n" for i in range(12))


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: "[" * 100_000, "levels deep"),
        (lambda: '{"a":' * 100_000, "levels deep"),
        (lambda: "- " * 100_000, "levels deep"),
        (lambda: "items:\n" + "- " * 3_000_000, "levels deep"),
        (lambda: laughs(lambda aliases: f"[{', '.join(aliases)}]"), "aliases expand"),
        (lambda: laughs(lambda aliases: f"{{<<: [{', '.join(aliases)}]}}"), "aliases expand"),
        (lambda: f"a: &a {'x' * 100_000}\nb: [{'*a,' * 1000}]", "aliases expand"),
        (lambda: "a: &a [*a]", "no anchor"),
        (lambda: "a: " + "x" * 20_000_000, "16 MiB"),
        (lambda: '{"a": "' + "x" * 20_000_000, "16 MiB"),
        (lambda: json.dumps(workload("Deployment", "web", 2_000_001)), "spec.replicas.*2,000,000 pods"),
        (lambda: json.dumps([workload("Job", name, 900_000) for name in "abc"]), "2,000,000 pods.*Job/default/c"),
    ],
)
def test_limit_is_refused_in_little_memory(make, limit):
    stream = io.BytesIO(make().encode())
    tracemalloc.start()
    try:
        with pytest.raises(kp.InputError, match=limit):
            kp.load(stream)
        assert tracemalloc.get_traced_memory()[1] < 100 * 2**20
    finally:
        tracemalloc.stop()


def test_size_counts_after_decompression_and_can_be_raised(tmp_path):
    path = tmp_path / "pod.yaml.gz"
    path.write_bytes(gzip.compress(TEXTS[0].replace(b"true", b"x") + b"# padding\n" * 1000))
    with pytest.raises(kp.InputError, match="max_bytes"):
        kp.load(path, max_bytes=5000)
    assert len(kp.load(io.StringIO(json.dumps(pod("a"))), max_bytes=5000).pods) == 1


def test_number_of_nodes_is_limited(monkeypatch):
    monkeypatch.setattr("kubeplace.core.cluster.loading.MAX_NODES", 2)
    cluster = kp.load(node("a"), node("b")).apply(node("b", cpu="8"))
    with pytest.raises(kp.InputError, match="limit of 2 nodes"):
        cluster.apply(node("c"))


def test_list_that_holds_itself():
    sources, items = [], listed()
    sources.append(sources)
    items["items"].append(items)
    for source in (sources, items):
        with pytest.raises(kp.InputError, match="levels deep"):
            kp.load(source)


@st.composite
def damaged_files(draw):
    data = bytearray(draw(st.sampled_from(TEXTS) | st.binary(max_size=40)))
    marks = st.sampled_from([*(bytes([c]) for c in b"\n\t :-[]{},&*!|>?#%'\"\\"), b"---\n", b"<<: ", b"items:\n- "])
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(data)))
        data[at : at + draw(st.integers(0, 6))] = draw(marks | st.binary(max_size=3))
    return bytes(data)


@settings(max_examples=500)
@given(damaged_files(), st.sampled_from([10, 2**20]))
def test_any_bytes_give_a_cluster_or_an_input_error(data, large):
    with pytest.MonkeyPatch.context() as patch, suppress(kp.InputError):
        patch.setattr(documents, "_LARGE", large)
        assert isinstance(kp.load(io.BytesIO(data)), kp.Cluster)


@settings(max_examples=300)
@given(st.text(max_size=8) | st.text("0123456789.+-eEinumkKMGTP ", max_size=8))
def test_any_text_gives_a_quantity_or_an_input_error(text):
    with suppress(kp.InputError):
        value = parse(text)
        assert value < 0 or kp.load(pod("a", memory=text)).pods["memory"][0] >= min(value, 2**50)
