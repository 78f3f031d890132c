"""Feature gates, the tolerations Gt and Lt that need one, and fields of a later Kubernetes."""

import json

import pytest
from builders import node, pod, workload
from snapshots import manifest, snapshot, stored

import kubeplace as kp
from kubeplace.cli import main
from kubeplace.core.model.version import GATED_FIELDS, GATES
from kubeplace.core.schema import KINDS

COMPARISON = "TaintTolerationComparisonOperators"
ON = {COMPARISON: True}
NODES = [node(f"n{value}", taints=[f"sla={value}:NoSchedule"]) for value in ("800", "900", "950", "0990", "high")]


def toleration(operator, value, effect="NoSchedule"):
    return [{"key": "sla", "operator": operator, "value": value, "effect": effect}]


def reloaded(cluster, tmp_path, **options):
    cluster.save(tmp_path / "saved.json")
    return kp.load(tmp_path / "saved.json", **options)


class TestGates:
    def test_each_version_has_its_defaults(self):
        on = {version: kp.load(node("n"), kubernetes=version).feature_gates for version in ("1.35", "1.36", "1.37")}
        assert ["DRADeviceTaints" in gates for gates in on.values()] == [False, True, True]
        assert ["DRADeviceTaintRules" in gates for gates in on.values()] == [False, False, True]

    @pytest.mark.parametrize("given", [ON | {"DRADeviceTaints": False}, f"{COMPARISON}=true, DRADeviceTaints=false"])
    def test_given_ones_hold_through_edits_and_a_save(self, given, tmp_path):
        cluster = reloaded(kp.load(node("n"), feature_gates=given).apply(node("m")), tmp_path)
        assert COMPARISON in cluster.feature_gates and "DRADeviceTaints" not in cluster.feature_gates
        gates = reloaded(cluster, tmp_path, feature_gates={"DRADeviceTaints": True}).feature_gates
        assert {COMPARISON, "DRADeviceTaints"} <= set(gates)

    @pytest.mark.parametrize(
        ("given", "complaint"),
        [
            ({"DRADeviceTaint": True}, "Did you mean 'DRADeviceTaints'"),
            ({"KubeletTracing": True}, "no feature gate that is modelled"),
            ("DRADeviceTaints", "must be true or false"),
            (["DRADeviceTaints"], "or a dict"),
        ],
    )
    def test_bad_ones_are_refused(self, given, complaint):
        with pytest.raises(kp.InputError, match=complaint):
            kp.load(node("n"), feature_gates=given)

    def test_one_that_only_speeds_the_scheduler_up_changes_nothing(self):
        assert (
            kp.load(node("n"), feature_gates="OpportunisticBatching=false").feature_gates
            == kp.load(node("n")).feature_gates
        )

    @pytest.mark.parametrize(
        "obj",
        [
            pod("p", tolerations=toleration("Lt", "5")),
            workload("Deployment", "p", 0, tolerations=toleration("Gt", "5")),
        ],
    )
    def test_a_stored_object_shows_its_gate_even_once_it_is_gone(self, obj, tmp_path):
        cluster = kp.load(node("n"), stored(obj))
        assert COMPARISON in reloaded(cluster.delete(f"{obj['kind']}/default/p"), tmp_path).feature_gates
        assert COMPARISON not in kp.load(node("n"), stored(obj), feature_gates={COMPARISON: False}).feature_gates

    def test_a_manifest_shows_nothing(self):
        driver = manifest("CSIDriver", "d.io", "storage.k8s.io/v1", spec={"preventPodSchedulingIfMissing": True})
        assert ["VolumeLimitScaling" in kp.load(each).feature_gates for each in (driver, stored(driver))] == [
            False,
            True,
        ]

    @pytest.mark.parametrize(("gate", "kind", "paths"), GATED_FIELDS)
    def test_loading_keeps_each_gated_field(self, gate, kind, paths):
        assert gate in GATES and kind in KINDS
        for path in paths.split():
            reader = KINDS[kind].reader
            for step in path.partition("=")[0].split("."):
                reader = reader.fields[step]
                assert reader is not None

    def test_the_flag(self, tmp_path, capsys):
        (tmp_path / "c.json").write_text(json.dumps([*NODES, pod("p", tolerations=toleration("Gt", "900"))]))
        command = ["explain", str(tmp_path / "c.json"), "--pod", "p"]
        assert main(command) == 2 and f"needs the feature gate {COMPARISON}" in capsys.readouterr().err
        assert main([*command, "--feature-gates", f"{COMPARISON}=true"]) == 0

    def test_1_37_is_labelled_as_only_read(self):
        why = kp.explain(kp.load(node("n"), pod("p"), kubernetes="1.37"), "p")
        assert why.verdict == "fits" and any("1.37 were read from its source" in note for note in why.notes)


class TestComparisons:
    @pytest.mark.parametrize(
        ("text", "feasible"), [("sla>900", ["n950"]), ("sla<900:NoSchedule", ["n800"]), ("sla<-1", [])]
    )
    def test_an_edit_adds_and_removes_one(self, text, feasible):
        cluster = kp.load(NODES, workload("Deployment", "web", 1), feature_gates=ON).tolerate("deployment/web", text)
        assert kp.explain(cluster, "web").feasible == feasible
        assert kp.explain(cluster.untolerate("deployment/web", text), "web").feasible == []
        with pytest.raises(kp.InputError, match="has no toleration sla=900"):
            cluster.untolerate("deployment/web", "sla=900")

    @pytest.mark.parametrize("value", ["high", "0900", "1.5", "", str(2**63)])
    def test_the_value_is_a_plain_whole_number(self, value):
        with pytest.raises(kp.InputError, match="whole number"):
            kp.load(pod("p", tolerations=toleration("Gt", value)), feature_gates=ON)
        with pytest.raises(kp.InputError, match="whole number"):
            kp.load(pod("p"), feature_gates=ON).tolerate("p", f"sla>{value}")

    def test_without_the_gate_nothing_passes(self):
        for replicas in (0, 1):
            web = workload("Deployment", "web", replicas, tolerations=toleration("Gt", "900"))
            assert COMPARISON in " ".join(kp.check(kp.load(NODES), web).problems)
        old = stored(pod("p", tolerations=toleration("Gt", "900")))
        assert kp.explain(kp.load(NODES, old, feature_gates={COMPARISON: False}), "p").verdict == "not_checked"

    def test_a_taint_evicts_only_beyond_the_number(self):
        pods = [
            pod(name, nodeName="n", tolerations=toleration(name.title(), "900", "NoExecute")) for name in ("gt", "lt")
        ]
        run = kp.simulate(
            kp.load(node("n"), pods, feature_gates=ON), kp.at(10).taint("n", "sla=950:NoExecute"), until=99
        )
        assert list(run.cluster.pods["pod"]) == ["default/gt"]

    def test_a_daemon_set_runs_where_it_compares_well(self):
        agent = workload("DaemonSet", "agent", tolerations=toleration("Gt", "850"))
        assert sorted(kp.schedule(kp.load(NODES, agent, feature_gates=ON)).pods["node"]) == ["n900", "n950"]

    def test_a_miss_is_explained_and_fixed(self):
        web = workload("Deployment", "web", 1, tolerations=toleration("Gt", "900"))
        why = kp.explain(kp.load(NODES[0], web, feature_gates=ON), "web")
        assert "sla>900:NoSchedule covers only plain whole numbers above 900" in str(why)
        assert why.fixes[0].summary == "Tolerate sla=800:NoSchedule in place of sla>900:NoSchedule"
        assert kp.schedule(why.fixes[0].cluster).ok


class TestUnknownFields:
    FIELDS = ({"placementHints": {"rack": "a"}}, {"affinity": {"rackGravity": {}}})

    @pytest.mark.parametrize("field", FIELDS)
    @pytest.mark.parametrize("as_loaded", [dict, stored])
    def test_one_in_a_pods_spec_makes_that_pod_not_checked(self, field, as_loaded, tmp_path):
        cluster = kp.load(node("n"), as_loaded(pod("plain")), as_loaded(pod("odd", **field)))
        for each in (cluster, reloaded(cluster, tmp_path), cluster.tolerate("odd", "k")):
            assert [kp.explain(each, name).verdict for name in ("plain", "odd")] == ["fits", "not_checked"]
            assert list(kp.pending(each).query("cause == 'not_checked'")["workload"]) == ["Pod/default/odd"]
            assert kp.schedule(each).verdict == kp.simulate(each, until=60).verdict == "not_checked"
        assert f"the field spec.{next(iter(field))}" in kp.explain(cluster, "odd").unchecked[0]

    @pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "Job"])
    def test_one_in_a_template_holds_until_it_is_taken_out(self, kind, tmp_path):
        cluster, odd = kp.load(node("n")), workload(kind, "w", **self.FIELDS[0])
        assert kp.check(cluster, odd).verdict == "not_checked"
        assert kp.schedule(reloaded(cluster.apply(odd), tmp_path)).verdict == "not_checked"
        assert kp.schedule(cluster.apply(odd).apply(workload(kind, "w"))).verdict == "fits"

    def test_one_in_a_rollout_is_not_checked(self):
        cluster = kp.load(snapshot(node("n"), workload("Deployment", "w", 2)))
        assert kp.check(cluster, workload("Deployment", "w", 2, **self.FIELDS[0])).verdict == "not_checked"

    def test_one_in_a_running_pod_or_outside_the_pod_voids_nothing(self):
        web = workload("Deployment", "web", 1)
        web["spec"]["rolloutHorizon"] = 1
        cluster = kp.load(node("n"), stored(pod("old", nodeName="n", **self.FIELDS[0])), web)
        assert kp.schedule(cluster).verdict == kp.check(cluster, pod("new")).verdict == "fits"

    def test_the_fields_of_1_37_are_known(self):
        volumes = [
            {"name": "a", "emptyDir": {"mode": 448}},
            {"name": "b", "image": {"reference": "m", "pullPolicy": "Never"}},
        ]
        cluster = kp.load(node("n"), stored(pod("p", evictionResponders=[{"name": "a.io/b"}], volumes=volumes)))
        assert kp.explain(cluster, "p").verdict == "fits" and not any("no field" in note for note in cluster.notes)
