"""Files against what kubectl and the API server made of them."""

import base64
import gzip
import io
import json
import pickle
import re
import shlex

import pytest
from builders import CASES, node, read_case

import kubeplace as kp
from kubeplace.core.io.files import yaml
from kubeplace.core.io.files.yaml_stream import _FastParser

INPUTS = CASES / "inputs"
CANARY = b"canary-not-a-real-secret-7391"
TAKEN_ANYWAY = {"JSON array of pods", "kind List with no items"}  # kubectl refuses them, but they are clear


def cases(name, label):
    return [pytest.param(case, id=str(case[label])) for case in read_case(INPUTS / name)["cases"]]


def names(place, text):
    if place.startswith("line "):
        return bool(re.search(rf"{place}\b", text))
    return re.sub(r"\[(\D[^]]*)\]", r".\1", place) in text


def assert_same_spec(spec, stored):
    for field in ("tolerations", "nodeSelector", "priority", "affinity", "topologySpreadConstraints"):
        assert (spec.get(field) or None) == (stored.get(field) or None)
    ports = [[p.get("hostPort") for c in s["containers"] for p in c.get("ports", ())] for s in (spec, stored)]
    assert ports[0] == ports[1]
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "uid": "1"}, "spec": s} for s in (spec, stored)
    ]
    assert kp.load(pods[0]).pods.equals(kp.load(pods[1]).pods)


@pytest.mark.parametrize("case", cases("manifests.json", "name"))
def test_manifest(case, tmp_path):
    paths = [tmp_path / f"{part}.yaml" for part in ("given", "text") if part in case]
    for path in paths:
        path.write_bytes(case[path.stem].encode(case.get("encoding", "utf-8")))
    if case["name"] in TAKEN_ANYWAY:
        assert len(kp.load(paths).pods) == case["text"].count('"Pod"')
    elif not case["accepted"]:
        with pytest.raises(kp.InputError) as caught:
            kp.load(paths)
        assert caught.value.file == str(paths[-1])
        assert not case["field"] or (caught.value.line and names(case["field"], str(caught.value)))
    else:
        cluster = kp.load(paths)
        found = {f"{obj['kind']}/{obj['metadata']['name']}": obj for obj in cluster.manifests()}
        assert set(case["objects"]) <= found.keys()
        if "stored" in case:
            assert_same_spec(found[case["objects"][0]]["spec"], case["stored"])
        if "suspect" in case:
            assert names(case["suspect"], " ".join(cluster.notes))


@pytest.mark.parametrize("case", cases("scalars.json", "text"))
def test_scalar(case):
    (read,) = yaml.documents(f"plain: {case['text']}\nwritten: {case['written_as']}", "file")
    assert read["written"] == case["text"]
    assert read["plain"] == (pytest.approx(case["read_as"]) if type(read["plain"]) is float else case["read_as"]) or (
        float(read["plain"]) == float(case["read_as"]) >= 2**63  # kubectl goes through a float up there
    )
    quick = _FastParser().entry(f"- plain: {case['text']}\n")
    assert quick is None or repr(quick["plain"]) == repr(read["plain"])


@pytest.mark.parametrize("case", cases("quantities.json", "yaml"))
def test_quantity(case):
    text = (
        "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - name: c\n    image: app\n"
        f"    resources:\n      requests:\n        cpu: {case['yaml']}\n        memory: {case['yaml']}\n"
    )
    if not case["accepted"]:
        with pytest.raises(kp.InputError, match=r"line 10, spec.containers\[0\].resources.requests.cpu"):
            kp.load(io.StringIO(text))
        return
    cluster = kp.load(io.StringIO(text), node("n"))
    if case["cpu_millicores"] is not None and case["cpu_millicores"] < 2**52:
        row = cluster.pods.iloc[0]
        assert (round(row["cpu"] * 1000), row["memory"]) == (case["cpu_millicores"], case["memory_bytes"])
    else:
        assert not kp.explain(cluster, "p").feasible


@pytest.mark.parametrize("case", cases("taints.json", "args"))
def test_taint_and_label(case):
    recorded = read_case(INPUTS / "taints.json")["node"]
    manifest = node(recorded["name"]) | {"spec": {"taints": recorded["taints"]}}
    manifest["metadata"]["labels"] = recorded["labels"]
    words = shlex.split(case["args"])
    edit, specs = getattr(kp.load(manifest), case["verb"]), [word for word in words if word != "--overwrite"]
    if not case["accepted"]:
        with pytest.raises(kp.InputError):
            edit(recorded["name"], *specs, overwrite="--overwrite" in words)
        return
    (after,) = edit(recorded["name"], *specs, overwrite="--overwrite" in words).manifests()
    if case["verb"] == "label":
        assert after["metadata"]["labels"] == case["labels"]
    else:
        assert after["spec"]["taints"] == case["taints"]


@pytest.mark.parametrize("case", cases("rendered.expected.json", "name"))
def test_rendered(case):
    cluster = kp.load(INPUTS / case["file"])
    found = {(o["kind"], o["metadata"]["name"], o["metadata"].get("namespace")): o for o in cluster.manifests()}
    if case["kind"] == "ConfigMap":
        assert f"1 {case['kind']}" in cluster.notes[0]
        return
    spec = found[case["kind"], case["name"], case.get("namespace")].get("spec")
    spec = spec["jobTemplate"]["spec"] if case["kind"] == "CronJob" else spec
    if "stored" in case:
        assert_same_spec(spec, case["stored"])
    if "stored_template" in case:
        assert_same_spec(spec["template"]["spec"], case["stored_template"])
        counts = (case[count] for count in ("replicas", "parallelism", "completions") if count in case)
        wanted = min(counts, default=0)  # a DaemonSet has no nodes here
        assert cluster.pods["pod"].str.startswith(f"{case['namespace']}/{case['name']}-").sum() == wanted


@pytest.fixture(scope="module")
def dump():
    return kp.load(INPUTS / "dump.json.gz")


def test_dump_has_no_faults_and_keeps_no_secret(dump):
    assert dump.notes == ["Skipped, as kinds that kubeplace does not model: 1 Pipeline, 1 Secret."]
    assert len(dump.pods) == read_case(INPUTS / "dump.expected.json")["kinds"]["Pod"]
    assert CANARY in gzip.decompress((INPUTS / "dump.json.gz").read_bytes())
    kept = pickle.dumps(dump) + json.dumps(dump.manifests()).encode()
    assert CANARY not in kept and base64.b64encode(CANARY) not in kept


@pytest.mark.parametrize("form", ["json", "yaml"])
@pytest.mark.parametrize("large", [False, True])
def test_dump_reads_alike_whole_and_entry_by_entry(dump, form, large, monkeypatch):
    monkeypatch.setattr("kubeplace.core.io.files.documents._LARGE", 1000 if large else 2**30)
    monkeypatch.setattr("kubeplace.core.io.files.streams._BLOCK", 50_001)
    cluster = kp.load(INPUTS / f"dump.{form}.gz")
    assert (cluster.manifests(), cluster.notes) == (dump.manifests(), dump.notes)
