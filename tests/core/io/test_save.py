"""A saved cluster loads back as it was, and kubectl can create it."""

import gzip
import json
import lzma
import os
import random

import pytest
from builders import CASES, HOST, REQUIRED, node, pod, priority_class, workload

import kubeplace as kp
from kubeplace.core.io.files.save import refuse_overwriting, save

LIMIT_RANGE = {
    "apiVersion": "v1",
    "kind": "LimitRange",
    "metadata": {"name": "late", "namespace": "typed"},
    "spec": {"limits": [{"type": "Container", "max": {"cpu": "50m", "ephemeral-storage": "1Gi"}}]},
}


def edited_dump():
    cluster = kp.load(CASES / "inputs/dump.json.gz", CASES / "inputs/helm-template.yaml")
    return kp.schedule(cluster.resize("spot", 9).scale("deployment/airflow/airflow-worker", 20)).cluster


def typed_with_late_policies():
    term = {"topologyKey": HOST, "labelSelector": {}, "matchLabelKeys": ["app"]}
    kinds = ("Deployment", "StatefulSet", "Job", "ReplicaSet")
    cluster = kp.load(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "typed"}},
        [node(name, labels={"y": "1e3", "on": "010"}) for name in ("a", "b")],
        [workload(kind, kind.lower(), 3, "typed", affinity={"podAntiAffinity": {REQUIRED: [term]}}) for kind in kinds],
        workload("DaemonSet", "agent", namespace="typed", hostNetwork=True),
        workload("Deployment", "emptied", 1, "typed"),
    )
    emptied = next(key for key in cluster.pods["pod"] if "emptied" in key)
    cluster = kp.schedule(cluster.delete(f"pod/{emptied}")).cluster
    return cluster.apply(LIMIT_RANGE, priority_class("usual", 5, globalDefault=True))


@pytest.fixture(scope="module", params=[edited_dump, typed_with_late_policies])
def cluster(request):
    return request.param()


@pytest.mark.parametrize("name", ["saved.yaml", "saved.json.gz"])
def test_loads_back_to_the_same_answers(cluster, name, tmp_path):
    cluster.save(tmp_path / name)
    again = kp.load(tmp_path / name)
    assert again.notes == [] and again.manifests() == cluster.manifests()
    assert again.pods.equals(cluster.pods) and again.nodes.equals(cluster.nodes)
    for key in cluster.pods["pod"][::25]:
        before, after = kp.explain(cluster, key), kp.explain(again, key)
        assert before.message == after.message and before.scores.equals(after.scores)
    assert kp.schedule(again).pods.equals(kp.schedule(cluster).pods)


def with_a_history(seed):
    """Manifests and objects from a cluster, applied and scheduled in a random order."""
    rng = random.Random(seed)

    def perhaps_stored(manifest):
        manifest["metadata"] |= {"uid": manifest["metadata"]["name"]} if rng.random() < 0.4 else {}
        return manifest

    spec = {"maxUnavailable": 1, "selector": {}}
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "all"}, "spec": spec}
    cluster = kp.load(priority_class("high", 10), priority_class("low", 1))
    for name in rng.sample("abcd", 4):
        cluster = cluster.apply(perhaps_stored(node(name)))
    for i in rng.sample(range(9), 7):
        kind, priority = rng.choice(["Deployment", "StatefulSet", "ReplicaSet"]), rng.choice(["high", "low"])
        cluster = cluster.apply(
            perhaps_stored(workload(kind, f"w{i}", rng.randint(1, 5), cpu="600m", priorityClassName=priority))
        )
        if rng.random() < 0.5:
            cluster = kp.schedule(cluster).cluster
    return kp.schedule(cluster.apply(budget)).cluster


@pytest.mark.parametrize("seed", range(5))
def test_a_save_changes_neither_the_order_nor_a_seeded_run(seed):
    cluster = with_a_history(seed)
    again = kp.load(cluster.manifests())
    assert again.manifests() == cluster.manifests()
    urgent = workload("Deployment", "new", 3, cpu="2", priorityClassName="high")
    actions = [kp.at(10).drain("a"), kp.at(50).apply(urgent), kp.at(100).fail("b")]
    before, after = (kp.simulate(each, actions, seed=3, until=600) for each in (cluster, again))
    assert before.events.equals(after.events)


def test_kubectl_creates_it(cluster, plane, tmp_path):
    cluster.save(tmp_path / "saved.yaml")
    done = plane.kubectl("create", "--validate=strict", "-o", "name", "-f", str(tmp_path / "saved.yaml"))
    errors = [line for line in done.stderr.splitlines() if not line.startswith("Warning")]
    assert [line for line in errors if "AlreadyExists" not in line] == []
    assert len(done.stdout.splitlines()) + len(errors) == len(cluster.manifests())


def test_a_saved_pod_that_is_edited_is_admitted_again():
    (saved,) = kp.load(pod("a")).manifests()
    saved["spec"]["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": 1}
    assert kp.load(saved).pods["gpu"][0] == 1
    saved["spec"]["toleration"] = []
    with pytest.raises(kp.InputError, match="tolerations"):
        kp.load(saved)


def test_a_saved_workload_alone_or_edited():
    saved = kp.schedule(kp.load(node("a"), workload("Deployment", "web", 2))).cluster.manifests()
    assert len(kp.load(saved[0]).pods) == 2
    assert kp.load(saved, workload("Deployment", "web", 2)).pods["node"].notna().all()
    saved[0]["spec"]["template"]["spec"]["nodeSelector"] = {"pool": "gpu"}
    assert kp.load(saved).pods["node"].isna().all()


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "saved.json"
    path.write_text("old")
    with pytest.raises(TypeError):
        save([pod("a"), {"not JSON": object()}], path)
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["saved.json"]


@pytest.mark.parametrize(("suffix", "unpack"), [(".gz", gzip.decompress), (".xz", lzma.decompress)])
def test_a_packed_file_is_the_same_each_time(tmp_path, suffix, unpack):
    paths = [tmp_path / f"{name}.json{suffix}" for name in "ab"]
    for path in paths:
        save([pod("a")], path)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert json.loads(unpack(paths[0].read_bytes()))["items"] == [pod("a")]


@pytest.mark.parametrize("name", ["saved.yaml", "saved.json.gz"])
def test_a_full_disk_gives_one_error_and_leaves_the_old_file(tmp_path, name):
    resource = pytest.importorskip("resource")
    cluster, limits = kp.example(), resource.getrlimit(resource.RLIMIT_FSIZE)
    (tmp_path / name).write_text("old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(kp.InputError, match="cannot be written"):
            cluster.save(tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / name).read_text() == "old" and os.listdir(tmp_path) == [name]


def test_an_output_may_not_be_an_input_under_any_name(tmp_path):
    (tmp_path / "in").mkdir()
    snapshot, link, page = tmp_path / "in/snapshot.json", tmp_path / "link", tmp_path / "in/report.html"
    snapshot.touch()
    page.touch()
    link.symlink_to(snapshot)
    for output, source in ((snapshot, snapshot), (link, snapshot), (snapshot, link), (link, tmp_path / "in")):
        with pytest.raises(kp.InputError, match="overwritten"):
            refuse_overwriting(output, [None, source])
    refuse_overwriting(page, [tmp_path / "in", snapshot])


def test_a_link_and_the_permissions_stay(tmp_path):
    path, link = tmp_path / "saved.yaml", tmp_path / "link.yaml"
    path.touch(0o600)
    link.symlink_to(path)
    kp.load().save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600 and kp.load(path).manifests() == []


@pytest.mark.parametrize("name", ["missing/saved.json", "."])
def test_a_place_that_cannot_be_written(tmp_path, name):
    with pytest.raises(kp.InputError, match="cannot be written"):
        kp.load(pod("a")).save(tmp_path / name)
