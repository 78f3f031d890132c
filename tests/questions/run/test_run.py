"""A run as users hold it: bad input, the summary, the charts and the command."""

import json
import pickle
from datetime import timedelta

import altair as alt
import pytest
from builders import CASES, node, pod, workload
from timelines import running, seen

import kubeplace as kp
from kubeplace import at
from kubeplace.cli import main
from kubeplace.core.cluster.cluster import store_of
from kubeplace.core.display.offline import to_svg
from kubeplace.core.model.notes import Note, NoteKind


@pytest.fixture(scope="module")
def cluster():
    return running([node("n1", labels={"pool": "a"})], workload("Deployment", "web", 2), pod("bare"), node("n2"))


@pytest.mark.parametrize(
    ("action", "words"),
    [
        ({"at": 1, "do": "drian", "node": "n1"}, r"actions\[1\].do: 'drian' is no action. Did you mean 'drain'"),
        ({"at": -1, "do": "drain", "node": "n1"}, r"actions\[1\].at: must be from 0"),
        ({"at": float("nan"), "do": "drain", "node": "n1"}, "not a time"),
        ({"at": True, "do": "drain", "node": "n1"}, "not a time"),
        ({"at": "soon", "do": "drain", "node": "n1"}, "not a time"),
        ({"do": "drain", "node": "n1"}, "at: is required"),
        ({"at": 1, "do": "drain", "nodes": "n1"}, "Did you mean 'node'"),
        ({"at": 1, "do": "drain", "node": 7}, "must be text"),
        ("drain n1", "must be a map"),
        (at(1).drain("n11"), "No node 'n11'.*Did you mean 'n1'"),
        (at(1).fail("pool=b"), "No node matches"),
        (at(1).taint("n1", "k=v:NoExec"), "Did you mean 'NoExecute'"),
        (at(1).taint("n1", "k-"), "has no taint"),
        (at(1).label("n1", "a b"), "key=value"),
        (at(1).condition("n1", "MemoryPresure=True"), "Did you mean 'MemoryPressure'"),
        (at(1).condition("n1", "DiskPressure"), "DiskPressure=True"),
        (at(1).scale("deployment/web", -1), "replicas"),
        (at(1).scale("deployment/wbe", 1), "No deployment"),
        (at(1).restart("pod/bare"), "cannot be restarted"),
        (at(1).use("pod/bare", "cpu=1"), "does not evict for 'cpu'"),
        (at(1).apply(pod("p", cpu="lots")), "not a quantity"),
        (at(1).apply(pod("p", priorityClassName="nope")), "PriorityClass"),
        (at(9).recover("n2"), "No node 'n2'"),
    ],
)
def test_a_bad_action_is_refused_before_the_run(cluster, action, words):
    with pytest.raises(kp.InputError, match=words):
        kp.simulate(cluster, [at(5).delete_node("n2"), action], until=0)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: kp.Autoscaler(scan_intreval=5), "Did you mean 'scan_interval'"),
        (lambda: kp.Autoscaler(scan_interval=0), "at least"),
        (lambda: kp.Autoscaler(expander="least-wast"), "Did you mean 'least-waste'"),
        (lambda: kp.Autoscaler(expander="price"), "needs your cloud"),
        (lambda: kp.Autoscaler(scale_down_utilization_threshold=50), "from 0 to 1"),
        (lambda: kp.Autoscaler(scale_down_enabled="maybe"), "true or false"),
        (lambda: kp.Autoscaler(cores_total="9:1"), "the least and the most"),
        (lambda: kp.Autoscaler(boot=-1), "boot"),
        (lambda: kp.Autoscaler(["gpu"]), "list of kp.NodeGroup"),
        (lambda: kp.Autoscaler([kp.NodeGroup("a"), kp.NodeGroup("a")]), "two groups"),
        (lambda: kp.NodeGroup("a", min=3, max=2), "above its max"),
        (lambda: kp.NodeGroup("a", cpu=4), "both cpu and memory"),
        (lambda: kp.NodeGroup("a", cpu=4, memory="1Gi", taints="gpu"), "needs an effect"),
        (lambda: kp.NodeGroup("a", {"cpus": 4}), "Did you mean 'cpu'"),
        (lambda: kp.NodeGroup("a", pod("p")), "must be a Node"),
        (lambda: kp.NodeGroup("a", price=-1), "price"),
        (lambda: kp.simulate(kp.load(node("n")), autoscaler=kp.Autoscaler([kp.NodeGroup("a")])), "no node to copy"),
        (lambda: kp.simulate(kp.load(node("n")), until=5).chart("pods"), "no chart"),
    ],
)
def test_bad_settings_are_refused(make, words):
    with pytest.raises(kp.InputError, match=words):
        make()


def test_actions_can_name_what_earlier_ones_make(cluster):
    actions = [at("1m30s").delete("pod/db-0"), at(timedelta(minutes=1)).apply(workload("StatefulSet", "db", 1))]
    assert seen(kp.simulate(cluster, actions), "created") == [60, 120]


def test_a_run_tells_its_blast_radius_and_leaves_the_cluster_alone(cluster):
    before = cluster.manifests()
    run = kp.simulate(cluster, [at(10).taint("n1", "x:NoExecute")], startup=0)
    assert repr(run).splitlines() == [
        "After 40s: 3 evicted, 2 rescheduled, 0 still Pending, 1 lost for good.",
        "",
        "Lost for good:",
        "  default/bare: does not tolerate x:NoExecute",
    ]
    assert [len(run.at(time).pods) for time in (9, 10, "40s")] == [3, 5, 2]
    assert cluster.manifests() == before
    assert pickle.loads(pickle.dumps(run)).events.equals(run.events)


def test_charts_are_ordinary_offline_and_change_no_setting(cluster):
    settings = alt.renderers.active, alt.data_transformers.active, alt.theme.active
    run = kp.simulate(cluster, [at(10).fail("n1")], autoscaler=kp.Autoscaler())
    for which, words in ((None, "Replicas that serve"), ("evictions", "default/bare"), ("autoscaler", "peak 1")):
        bundle = run.chart(which).properties(title="Mine")._repr_mimebundle_()
        assert "application/vnd.vegalite.v5+json" in bundle
        assert words in bundle["image/svg+xml"]
        assert "Mine" in bundle["image/svg+xml"]
    assert settings == (alt.renderers.active, alt.data_transformers.active, alt.theme.active)


def test_a_run_in_which_nothing_happens_still_shows():
    assert "0 evicted" in kp.simulate(kp.load(node("n1")))._repr_html_()


def test_what_was_not_checked_is_in_the_headline_and_the_title(cluster):
    run = kp.simulate(cluster, [at("1h").drain("n1")], until="1m")
    assert len(run.unchecked) == 1
    assert repr(run).splitlines()[0].endswith("1 thing was not checked.")
    assert "1 thing is not checked" in run.to_svg()


@pytest.mark.parametrize(
    ("kind", "action", "bears"),
    [
        ("PodDisruptionBudget", at(0).drain("n1"), True),
        ("PodDisruptionBudget", at(0).fail("n1"), False),
        ("Deployment", at(0).fail("n1"), True),
        ("StatefulSet", at(0).fail("n1"), False),
    ],
)
def test_a_kind_that_was_withheld_voids_only_a_run_that_needs_it(cluster, kind, action, bears):
    store = store_of(cluster).copy()
    store.notes.append(Note("Not loaded.", NoteKind.NOT_LOADED, missing=kind))
    assert ("Not loaded." in kp.simulate(kp.Cluster(store), [action]).unchecked) == bears


def test_a_list_that_is_cut_says_where_the_rest_is():
    pods = [pod(f"big-{i}", cpu="9") for i in range(5)]
    pods += [pod(f"odd-{i}", schedulerName=f"scheduler-{i}") for i in range(12)]
    run = kp.simulate(kp.load(node("n1"), *pods))
    assert "Still Pending (all are in .pending)" in repr(run) and "and 5 more in .pending" in repr(run)
    assert "scheduler-11" in run._repr_html_()  # folded, and not left out


def test_a_replacement_of_nodes_leads_the_summary(cluster):
    run = kp.simulate(cluster, [at(0).replace_nodes("pool=a", boot=60)])
    assert repr(run).startswith("Replacing 1 node of pool=a took 1m30s.")
    assert run.replacements.loc[0, ["duration", "nodes", "replaced", "forced"]].tolist() == [90, 1, 1, 0]
    cut_off = kp.simulate(cluster, [at(0).replace_nodes("pool=a", boot=60)], until=30)
    assert cut_off.problems == [repr(cut_off).splitlines()[0]]
    assert "was booting" in cut_off.replacements["stopped_by"][0]


def test_a_deadlock_leads_the_summary_the_problems_and_the_picture():
    part = {"cores": 1, "memory": "512m"}
    spec = {"type": "Scala", "mode": "cluster", "image": "spark:4", "driver": part, "executor": part | {"instances": 1}}
    kind = {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication"}
    jobs = [{"name": "etl", "manifest": kind | {"metadata": {"name": "etl"}, "spec": spec}, "submit": 0, "duration": 9}]
    run = kp.simulate(kp.load(node("n1")), jobs=jobs * 4)
    assert repr(run).startswith("Deadlock: 4 Spark drivers")
    assert run.problems[0].startswith("Deadlock: 4 Spark drivers")
    assert "Deadlock, as 4 Spark drivers" in run.to_svg()


def test_names_stay_text():
    name = "<img src=x>\"']+alert(1)"
    group = kp.NodeGroup(name, node("t"))
    jobs = [{"name": name, "cpu": cpu, "memory": "1Gi", "submit": 0, "duration": 5} for cpu in (1, 99)]
    run = kp.simulate(kp.load(node("n1", cpu="1m")), jobs=jobs, autoscaler=kp.Autoscaler([group]))
    assert "<img src=x>" not in run._repr_html_()
    assert "&lt;img src=x&gt;" in to_svg(run.chart())
    assert "&lt;img src=x&gt;" in run.to_svg()


@pytest.mark.slow
def test_a_large_run_is_aggregated_and_keeps_its_peak():
    jobs = [{"name": f"j{i}", "cpu": 1, "memory": "1Gi", "submit": i * 7, "duration": 30} for i in range(3000)]
    run = kp.simulate(kp.load(node("n1")), jobs=jobs)
    assert len(run.events) > 5000
    assert max(map(len, run.chart().to_dict()["datasets"].values())) < 5000
    change = run.events["event"].map({"created": 1, "bound": -1}).fillna(0)
    peak = change.groupby(run.events["time"]).sum().cumsum().max()
    assert (
        max(row.get("count", 0) for rows in run.chart("pending").to_dict()["datasets"].values() for row in rows) == peak
    )


@pytest.fixture
def command(cluster, tmp_path, capsys):
    def run(text, *flags):
        cluster.save(tmp_path / "cluster.yaml")
        (tmp_path / "scenario.yaml").write_text(text)
        code = main(["simulate", str(tmp_path / "cluster.yaml"), str(tmp_path / "scenario.yaml"), *flags])
        return code, "".join(capsys.readouterr())

    return run


def test_the_command_prints_the_blast_radius(command):
    code, out = command("actions:\n- {at: 1m, do: drain, node: n1}\n", "--events")
    assert (code, "1 lost for good" in out, "drained  n1" in out) == (1, True, True)
    code, out = command("- {at: 0, do: cordon, node: n1}\n", "--json")
    assert (code, json.loads(out)["summary"]["evicted"], json.loads(out)["summary"]["cost"]) == (0, 0, None)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("action: []", "Did you mean 'actions'"),
        ("version: 2", "reads version 1"),
        ("actions: drain", "actions: must be a list"),
        ("actions: [{at: 0, do: drain, node: n9}]", "actions[0]: No node 'n9'"),
        ("autoscaler: {flags: {scan: 1}}", "autoscaler: The autoscaler has no flag"),
        ("autoscaler: {groups: [{name: a, maxx: 1}]}", "autoscaler.groups[0]: A node group has no 'maxx'"),
        ("until: 5\n---\nuntil: 6", "must be one map"),
    ],
)
def test_a_bad_scenario_names_its_file_and_field(command, text, words):
    code, out = command(text)
    assert code == 2
    assert "scenario.yaml" in out
    assert words in out


def test_a_scenario_of_version_1_opens_for_ever(capsys):
    """Never edit these files: users have their like."""
    folder = CASES / "scenarios"
    assert main(["simulate", str(folder / "cluster.yaml"), str(folder / "version-1.yaml"), "--json", "--events"]) == 1
    answer = json.loads(capsys.readouterr().out)
    assert answer["problems"] == ["Deployment/default/web: no pod served for 20s."]
    assert sum(event["event"] == "action" for event in answer["events"]) == 15
    assert (answer["summary"]["jobs_finished"], answer["summary"]["nodes_added"], answer["unchecked"]) == (1, 2, [])


def test_a_gang_that_loses_a_pod_as_it_ends_restarts_as_a_whole():
    jobs = [{"name": "pair", "cpu": 3, "memory": "1Gi", "submit": 0, "duration": 60, "replicas": 2, "gang": True}]
    for name in "abc":
        run = kp.simulate(kp.load(*map(node, "abc")), kp.at(10).delete_node(name), jobs=jobs)
        assert run.jobs["end"].notna().all() and (run.events["event"] == "completed").sum() == 2
