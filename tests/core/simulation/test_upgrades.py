"""replace_nodes, start-up times, the names of pools, the limits of apply, and a long run's progress."""

import copy
import gc
import io
import json
import pickle
import shlex
import sys

import pytest
from builders import ZONE, node, pod, workload
from timelines import budget, on, running, seen, with_spec

import kubeplace as kp
from kubeplace import at
from kubeplace.cli import main
from kubeplace.core.cluster.cluster import store_of
from kubeplace.core.cluster.node_edits import Cordon
from kubeplace.core.model import progress_bar
from kubeplace.core.simulation.actions import apply as apply_action
from kubeplace.core.simulation.world import World

EKS, GKE = "eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool"


def pool(size, **options):
    return [node(f"n{i}", labels={EKS: "general", ZONE: "ab"[i % 2]}, **options) for i in range(size)]


def sizes(run):
    return [len(run.at(time).nodes) for time in sorted(set(run.events["time"]))]


class TestReplaceNodes:
    def test_one_by_one_each_new_node_is_ready_before_an_old_one_is_drained(self):
        cluster = running(pool(3, cpu="2"), workload("DaemonSet", "logs"), workload("Deployment", "web", 3, cpu="1"))
        run = kp.simulate(cluster, at("1m").replace_nodes("pool=general"))
        assert seen(run, "node_ordered") == [60, 270, 480]
        assert seen(run, "drain_started") == seen(run, "node_added") == [240, 450, 660]
        assert seen(run, "node_removed", "node") == ["n0", "n1", "n2"]
        assert list(run.cluster.nodes["zone"]) == ["a", "b", "a"]
        assert set(run.cluster.nodes["pool"]) == {"general"}
        assert run.cluster.pods["node"].value_counts().to_list() == [2, 2, 2]
        assert (run.replacements["duration"][0], run.problems, run.unchecked) == (630, [], [])
        assert repr(run).startswith("Replacing 3 nodes of pool=general took 10m30s.")

    @pytest.mark.parametrize(
        ("surge", "unavailable", "fewest", "most", "took"),
        [(2, 0, 6, 8, 390), (0, 1, 5, 6, 780), (2, 1, 5, 7, 260), ("50%", 0, 6, 9, 260), (99, 0, 6, 12, 130)],
    )
    def test_surge_and_unavailable_bound_the_pool(self, surge, unavailable, fewest, most, took):
        pods = [pod(f"p{i}", **on(f"n{i}")) for i in range(6)]
        run = kp.simulate(running(pool(6), pods), at(0).replace_nodes("general", surge, unavailable, boot=100))
        assert (min(sizes(run)), max(sizes(run)), len(run.cluster.nodes)) == (fewest, most, 6)
        assert run.replacements["duration"][0] == took

    def test_a_budget_and_the_start_up_time_pace_it_and_keep_the_service_up(self):
        cluster = running(pool(1), workload("Deployment", "web", 3), workload("Deployment", "solo", 1))
        run = kp.simulate(cluster.apply(budget("web", maxUnavailable=1)), at(0).replace_nodes("general"), startup=42)
        assert seen(run, "evicted", owner="Deployment/default/web") == [180, 225, 270]
        served = run.availability.set_index("workload")
        assert served.loc["Deployment/default/web", ["min_ready", "outage"]].to_list() == [2, 0]
        assert served.loc["Deployment/default/solo", ["min_ready", "outage"]].to_list() == [0, 42]

    @pytest.fixture
    def guarded(self):
        return running(pool(3), workload("StatefulSet", "db", 1, **on("n1")), budget("db", minAvailable=1))

    def test_a_budget_that_allows_nothing_stops_it_and_is_named(self, guarded):
        run = kp.simulate(guarded, at(0).replace_nodes("general"))
        (row,) = run.replacements.to_dict("records")
        assert (row["nodes"], row["replaced"]) == (3, 1)
        assert "n1 waits for default/db-0: PodDisruptionBudget default/db" in row["stopped_by"]
        assert row["stopped_by"] in repr(run).splitlines()[0]
        assert run.problems
        for twin in (pickle.loads(pickle.dumps(run)), copy.deepcopy(run)):
            assert twin.replacements.equals(run.replacements)

    def test_after_a_time_out_it_does_not_go_on(self, guarded):
        run = kp.simulate(guarded, [at(0).replace_nodes("general", timeout="10m"), at("1h").delete("pdb/db")])
        assert (seen(run, "drain_timed_out"), seen(run, "evicted")) == ([960], [])
        assert "n1 timed out after 10m" in run.replacements["stopped_by"][0]
        assert seen(run, "node_removed", "node") == ["n0"]
        assert run.problems

    def test_force_kills_what_is_left_and_is_no_all_clear(self):
        cluster = running(pool(2), workload("StatefulSet", "db", 1), budget("db", minAvailable=1))
        run = kp.simulate(cluster, at(0).replace_nodes("general", surge=2, timeout=60, force=True))
        assert (seen(run, "evicted"), list(run.evicted["outcome"])) == ([240], ["rescheduled"])
        assert run.replacements[["replaced", "forced"]].values.tolist() == [[2, 1]]
        assert ["default/db" in problem for problem in run.problems] == [True, True]  # it was killed, and so was down

    def test_a_drain_that_ends_just_at_the_time_out_has_not_timed_out(self):
        cluster = running(pool(1), workload("Deployment", "web", 1))
        assert kp.simulate(cluster, at(0).replace_nodes("general", timeout=30), startup=0).problems == []
        assert "still Terminating" in repr(kp.simulate(cluster, at(0).replace_nodes("general", timeout=29)))

    def test_a_run_that_ends_while_a_node_boots_is_no_all_clear(self):
        run = kp.simulate(kp.load(pool(2)), at(0).replace_nodes("general"), until=200)
        assert "booting" in run.problems[0]

    def test_a_dead_node_holds_it_up(self):
        cluster = running(pool(1), workload("Deployment", "web", 1), node("other"))
        run = kp.simulate(cluster, [at(0).fail("n0"), at(1).replace_nodes("general")])
        assert "as the node is down" in run.replacements["stopped_by"][0]

    def test_a_node_that_has_gone_or_is_being_replaced_is_passed_over(self):
        actions = [at(0).replace_nodes("general"), at(1).replace_nodes("general"), at(2).delete_node("n2")]
        run = kp.simulate(kp.load(pool(3)), actions)
        assert (list(run.replacements["replaced"]), len(run.cluster.nodes), run.problems) == ([1, 1], 2, [])

    def test_a_new_node_has_the_old_ones_price_taints_and_static_pods(self):
        (old,) = pool(1, taints=["gpu=true:NoSchedule"])
        old["metadata"]["annotations"] = {"kubeplace.dev/price-per-hour": "3600"}
        proxy = pod("proxy-n0", nodeName="n0")
        proxy["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "x"}
        run = kp.simulate(kp.load(old, proxy), at(0).replace_nodes("general", boot=100), until=300)
        (name,) = run.cluster.nodes["node"]
        assert run.summary["cost"] == pytest.approx(100 + 300)
        assert list(run.cluster.pods["pod"]) == [f"default/proxy-{name}"]
        assert "gpu=true:NoSchedule" in run.cluster.nodes["taints"][0]

    def test_it_works_beside_the_autoscaler(self):
        cluster = running(pool(3, cpu="2"), workload("Deployment", "web", 3, cpu="1500m"))
        run = kp.simulate(cluster, at(0).replace_nodes("general"), autoscaler=kp.Autoscaler())
        assert (run.replacements["replaced"][0], len(run.cluster.nodes), run.problems) == (3, 3, [])

    @pytest.mark.parametrize(
        ("fields", "words"),
        [
            ({"surge": 0}, "surge: must be above 0 when unavailable is 0"),
            ({"surge": -1}, "surge: must be a whole number"),
            ({"surge": 1.5}, "surge: must be a whole number"),
            ({"unavailable": "many"}, "unavailable: must be a whole number, or a percentage"),
            ({"boot": "soon"}, "boot: 'soon' is not a time"),
            ({"timeout": 0}, "timeout: must be above 0"),
            ({"force": True}, "force: needs a timeout"),
            ({"time_out": 5}, "Did you mean 'timeout'"),
            ({"node": "genral"}, "Did you mean 'general'"),
        ],
    )
    def test_bad_settings_are_refused(self, fields, words):
        with pytest.raises(kp.InputError, match=words):
            kp.simulate(kp.load(pool(1)), {"at": 0, "do": "replace_nodes", "node": "general", **fields})


class TestStartup:
    @pytest.mark.parametrize(
        ("kind", "created"), [("Deployment", [0, 20]), ("StatefulSet", [30, 80]), ("DaemonSet", [30, 80])]
    )
    def test_it_paces_a_rollout(self, kind, created):
        cluster = running(pool(2), workload(kind, "web", None if kind == "DaemonSet" else 2))
        run = kp.simulate(cluster, at(0).restart("web"), startup="20s")
        assert (seen(run, "created"), seen(run, "ready")) == (created, [time + 20 for time in created])

    def test_min_ready_seconds_follow_it(self):
        cluster = running(pool(1), with_spec(workload("Deployment", "web", 1), minReadySeconds=7))
        assert seen(kp.simulate(cluster, at(0).restart("web"), startup=20), "evicted") == [27]

    def test_each_workload_can_have_its_own(self):
        cluster = kp.load(pool(1), workload("StatefulSet", "db", 1), workload("Deployment", "web", 1))
        assert seen(kp.simulate(cluster, startup={"sts/db": "5m", "*": 20}), "ready") == [20, 300]

    def test_a_pod_does_not_become_ready_on_a_dead_node(self):
        cluster = kp.load(pool(1), workload("StatefulSet", "db", 2))
        run = kp.simulate(cluster, [at(5).fail("n0"), at(40).recover("n0")], startup=20)
        assert seen(run, "ready", pod="default/db-0") == []
        assert run.availability["outage"][0] == 35  # from the failure

    @pytest.mark.parametrize(("startup", "words"), [(-1, "startup: must be from 0"), ({"wbe": 1}, "startup: No pod")])
    def test_a_bad_one_is_refused(self, startup, words):
        with pytest.raises(kp.InputError, match=words):
            kp.simulate(kp.load(pool(1)), startup=startup)


class TestPoolNames:
    @pytest.fixture
    def cluster(self):
        labels = {"m1": {EKS: "memory", ZONE: "a"}, "m2": {EKS: "memory"}, "g1": {GKE: "gpu"}, "g2": {"pool": "gpu"}}
        return kp.load([node(name, labels=each) for name, each in labels.items()])

    @pytest.mark.parametrize("name", ["memory", "pool=memory", "pool in (memory, other)", "pool!=gpu", f"{EKS}=memory"])
    def test_every_edit_and_action_takes_it(self, cluster, name):
        for edited in (cluster.cordon(name), cluster.taint(name, "x:NoSchedule")):
            assert list(edited.nodes["node"][edited.nodes["taints"].map(len) > 0]) == ["m1", "m2"]
        assert list(cluster.resize(name, 0).nodes["node"]) == ["g1", "g2"]
        assert seen(kp.simulate(cluster, at(0).drain(name)), "drained", "node") == ["m1", "m2"]

    @pytest.mark.parametrize(
        ("name", "words"),
        [
            ("memory", ["-l", f"{EKS}=memory"]),
            (f"pool=memory,{ZONE}=a", ["-l", f"{EKS}=memory,{ZONE}=a"]),
            ("pool=gpu", ["g1", "g2"]),
            (f"{ZONE}=a", ["-l", f"{ZONE}=a"]),
        ],
    )
    def test_kubectl_is_given_the_real_label(self, cluster, name, words):
        assert shlex.split(Cordon(name).kubectl(store_of(cluster))) == ["kubectl", "cordon", *words]


class TestApply:
    @pytest.fixture
    def cluster(self):
        return running(pool(1), workload("Deployment", "web", 1), workload("DaemonSet", "logs"))

    @pytest.mark.parametrize("name", ["web", "new"])
    def test_too_many_replicas_are_refused_at_once(self, cluster, name):
        with pytest.raises(kp.InputError, match=r"actions\[0\].*2,000,000 pods"):
            kp.simulate(cluster, at(0).apply(workload("Deployment", name, 2**31 - 1)))

    @pytest.mark.parametrize(
        ("limit", "objects", "words"),
        [
            ("MAX_NODES", [node(f"x{i}") for i in range(4)], "4 nodes"),
            ("MAX_PODS", [pod(f"x{i}") for i in range(3)], "4 pods"),
            ("MAX_PODS", [node(f"x{i}") for i in range(3)], "4 pods"),
        ],
    )
    def test_the_limits_hold_for_all_actions_together(self, cluster, monkeypatch, limit, objects, words):
        monkeypatch.setattr(apply_action, limit, 4)
        kp.simulate(cluster, at(0).apply(objects[:-1]))
        with pytest.raises(kp.InputError, match=f"limit of {words}"):
            kp.simulate(cluster, at(0).apply(objects))

    def test_an_object_that_is_too_large_or_too_deep_is_refused(self, cluster):
        large, endless = pod("large"), workload("Deployment", "web", 1)
        large["spec"]["containers"][0]["args"] = ["x" * 2**20] * 17
        endless["spec"]["again"] = endless
        for obj, words in ((large, "16 MiB"), (endless, "100 levels")):
            with pytest.raises(kp.InputError, match=words):
                kp.simulate(cluster, {"at": 0, "do": "apply", "object": obj})

    def test_a_bad_value_is_an_error_also_for_an_object_from_a_cluster(self):
        web = workload("Deployment", "web", 1)
        cluster = kp.load(pool(1), web | {"metadata": web["metadata"] | {"uid": "1"}})
        with pytest.raises(kp.InputError, match="not a quantity"):
            kp.simulate(cluster, at(0).apply(workload("Deployment", "web", 1, cpu="lots")))

    @pytest.mark.parametrize(
        ("obj", "words"),
        [
            (pod("p", nodeName="n9"), "n9 does not exist"),
            (workload("Deployment", "pinned", 2, cpu="3", nodeName="n0"), "n0 has too little cpu"),
            (with_spec(workload("Job", "later", 1, cpu="99"), suspend=True), "Job/default/later"),
        ],
    )
    def test_what_no_scheduler_judges_is_no_all_clear(self, cluster, obj, words):
        assert [words in note for note in kp.simulate(cluster, at(0).apply(obj)).unchecked] == [True]

    def test_a_job_that_is_resumed_is_judged(self, cluster):
        job = workload("Job", "later", 1)
        run = kp.simulate(cluster, [at(t).apply(with_spec(job, suspend=not t)) for t in (0, 9)])
        assert (seen(run, "bound"), run.unchecked) == ([9], [])

    def test_each_generated_name_is_new(self, cluster):
        task = pod("x") | {"metadata": {"generateName": "task-"}}
        assert len(set(seen(kp.simulate(cluster, [at(0).apply(task), at(1).apply(task)]), "created", "pod"))) == 2


class TestLongRuns:
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    @pytest.mark.parametrize("until", [None, "1h"])
    def test_a_bar_shows_the_virtual_time(self, monkeypatch, until):
        monkeypatch.setattr(progress_bar, "_DELAY_SECONDS", 0)
        monkeypatch.setattr(sys, "stderr", self.Terminal())
        kp.simulate(kp.load(pool(2)), at(7).drain("n0"), until=until)
        assert "Simulating" in sys.stderr.getvalue()
        assert ("/3600" in sys.stderr.getvalue()) == bool(until)

    def test_an_interrupted_run_leaves_no_trace(self, monkeypatch):
        cluster = running(pool(2), workload("Deployment", "web", 4))
        manifests, expected = cluster.manifests(), kp.simulate(cluster, at(0).drain("n0")).events

        def interrupt(*_):
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(World, "remove_pod", interrupt)
            kp.simulate(cluster, at(0).drain("n0"))
        assert gc.isenabled()
        assert cluster.manifests() == manifests
        assert kp.simulate(cluster, at(0).drain("n0")).events.equals(expected)


class TestCommand:
    @pytest.fixture
    def command(self, tmp_path, capsys):
        def run(cluster, scenario):
            cluster.save(tmp_path / "cluster.yaml")
            (tmp_path / "scenario.yaml").write_text(scenario)
            code = main(["simulate", str(tmp_path / "cluster.yaml"), str(tmp_path / "scenario.yaml"), "--json"])
            return code, json.loads(capsys.readouterr().out)

        return run

    def test_the_scenario_file_takes_an_upgrade_and_a_start_up_time(self, command):
        cluster = running(pool(1), workload("Deployment", "web", 1))
        scenario = "startup: 45s\nactions: [{at: 0, do: replace_nodes, node: general, boot: 1m, timeout: 15m}]"
        code, answer = command(cluster, scenario)
        assert (code, answer["replacements"][0]["duration"], answer["availability"][0]["outage"]) == (1, 90, 45)
        code, answer = command(cluster.apply(budget("web", minAvailable=1)), scenario)
        assert (code, "default/web" in answer["replacements"][0]["stopped_by"]) == (1, True)

    def test_an_action_that_was_never_played_gives_exit_code_3(self, command):
        code, answer = command(kp.load(pool(1)), "until: 5\nactions: [{at: 1m, do: drain, node: n0}]")
        assert (code, answer["problems"], len(answer["unchecked"])) == (3, [], 1)
