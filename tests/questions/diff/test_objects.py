import json
from xml.etree import ElementTree

import pytest
from builders import HOST, node, placed, pod, workload
from snapshots import manifest, snapshot, stored

import kubeplace as kp
from kubeplace.cli import main

API = workload("Deployment", "api", 2)


def rows(before, after):
    table = kp.diff(kp.load(before), kp.load(after)).objects
    return [tuple(row) for row in table.astype(object).where(table.notna(), None).to_numpy()]


def test_a_row_for_each_field():
    budget = manifest("PodDisruptionBudget", "api", "policy/v1", "default")
    before = [node("n", taints=["a:NoSchedule"]), node("gone", "2"), API, budget | {"spec": {"minAvailable": 1}}]
    after = [node("n", taints=["b=1:NoExecute", "a:NoSchedule"]), workload("Deployment", "api", 3, cpu="1")]
    after += [budget | {"spec": {"minAvailable": "50%"}}, pod("debug", cpu="2", memory="1Gi")]
    assert sorted(rows(before, after), key=str) == [
        ("Deployment/default/api", "changed", "containers[app].requests.cpu", "100m", "1"),
        ("Deployment/default/api", "changed", "replicas", "2", "3"),
        ("Node/gone", "removed", None, "2 cpu, 16Gi memory", None),
        ("Node/n", "changed", "taints", None, "b=1:NoExecute"),
        ("Pod/default/debug", "added", None, None, "2 cpu, 1Gi memory"),
        ("PodDisruptionBudget/default/api", "changed", "minAvailable", "1", "50%"),
    ]


def test_names_uids_statuses_and_spellings_are_not_changes():
    def day(number, cpu, memory):
        objects = snapshot(node("n", cpu, memory), node("m"), API, workload("DaemonSet", "agent"))
        for obj in objects:
            obj["metadata"]["uid"] += str(number)
            if obj["kind"] == "Pod":
                obj["metadata"]["name"] += str(number)
            elif obj["kind"] == "Deployment":
                obj["status"] = {"readyReplicas": number}
        owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "api", "uid": "u", "controller": True}
        return [*objects, stored(workload("ReplicaSet", f"api-{number}", 0), ownerReferences=[owner])]

    assert rows(day(1, "4", "16Gi"), day(2, "4000m", "16384Mi")) == []


def test_a_manifest_equals_its_stored_copy():
    assert rows([node("n"), API], snapshot(node("n"), API)) == []


def test_nodes_that_were_replaced_by_their_like_are_a_count():
    def nodes(*names):
        made = [node(name, labels={"pool": "main"}) for name in names]
        return [*made, *(manifest("CSINode", name, "storage.k8s.io/v1", spec={"drivers": []}) for name in names)]

    assert rows(nodes("a", "b", "c"), nodes("c", "d", "e", "f")) == [
        ("Node/f", "added", None, None, "pool main, 4 cpu, 16Gi memory"),
        ("Pool/main", "replaced", "nodes", "2 nodes", "2 of the same kind"),
    ]


def test_the_next_run_of_a_cron_job_is_neither_a_change_nor_newly_stuck():
    owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "backup", "uid": "u", "controller": True}

    def day(number):
        job = stored(workload("Job", f"backup-{number}", cpu="9"), ownerReferences=[owner])
        job["spec"]["template"]["metadata"]["labels"] = {"job-name": f"backup-{number}"}
        return kp.load(node("n"), job)

    result = kp.diff(day(1), day(2))
    assert result.objects.empty and result.notes == ["Stuck before too: Job/default/backup-2."] and result.ok


def test_the_version():
    before, after = (kp.load(node("n"), kubernetes=version) for version in ("1.33", "1.34"))
    assert kp.diff(before, after).objects.to_numpy().tolist() == [
        ["Cluster", "changed", "Kubernetes version", "1.33", "1.34"]
    ]


def test_a_change_of_env_shows_without_its_value():
    def with_env(value):
        made = workload("Deployment", "api")
        made["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": value}]
        return kp.load(node("n"), made)

    result = kp.diff(with_env("canary-1"), with_env("canary-2"))
    assert len(result.objects) == 1 and "canary" not in json.dumps(result.to_dict()) + str(result)


def test_the_picture_has_the_finding_as_its_title_and_names_stay_text():
    hostile = workload("Deployment", "api", 2, image=None, nodeSelector={HOST: "m"})
    del hostile["spec"]["template"]["spec"]["image"]
    hostile["spec"]["template"]["spec"]["containers"][0]["image"] = "<script>&"
    result = kp.diff(placed(node("n"), API), placed(node("n"), hostile))
    picture = ElementTree.fromstring(result.to_svg())
    assert picture[0].text == result.summary and "2 pods" in "".join(picture.itertext())
    assert "script" in str(result) and "<script>" not in result._repr_html_() + result.to_markdown()


def test_only_clusters_are_taken():
    with pytest.raises(kp.InputError, match="Expected a Cluster"):
        kp.diff("monday.json", kp.example())


def test_the_command(tmp_path, capsys):
    good = placed(node("n"), API)
    clusters = {"good": good, "bad": good.scale("deployment/api", 99), "odd": good.apply(pod("p", schedulerName="x"))}
    for name, cluster in clusters.items():
        cluster.save(tmp_path / f"{name}.json")

    def run(name, *flags):
        return main(
            ["diff", str(tmp_path / "good.json"), str(tmp_path / f"{name}.json"), *flags]
        ), capsys.readouterr().out

    assert [run(name)[0] for name in ("good", "bad", "missing", "odd")] == [0, 1, 2, 3]
    assert json.loads(run("bad", "--json")[1])["causes"][0]["object"] == "Deployment/default/api"
    assert run("bad", "--markdown")[1].startswith("### kubeplace: Deployment/default/api is newly stuck")
