"""HorizontalPodAutoscalers under traffic. The right values are worked out from the controller's rules."""

import io
import json
import random

import pytest

import kubeplace as kp
from kubeplace import at
from kubeplace.core.simulation.scaling.behavior import SYNC_PERIOD
from kubeplace.core.simulation.scaling.scaler import Scaler
from tests.autoscaling import cpu, custom, hpa, sizes, sizes_in, web
from tests.builders import node, placed, workload


def policy(kind, value, period=60):
    return {"type": kind, "value": value, "periodSeconds": period}


def reading(percent):
    current = {"name": "cpu", "current": {"averageUtilization": percent}}
    return {"currentMetrics": [{"type": "Resource", "resource": current}]}


class TestMetrics:
    @pytest.mark.parametrize(
        "metric",
        [
            cpu(),
            cpu(name="memory"),
            {
                "type": "Resource",
                "resource": {"name": "cpu", "target": {"type": "AverageValue", "averageValue": "50m"}},
            },
            {"type": "ContainerResource", "containerResource": cpu()["resource"] | {"container": "app"}},
            custom("Pods"),
            *(custom(source, target) for source in ("Object", "External") for target in ("Value", "AverageValue")),
        ],
    )
    def test_it_doubles_at_each_sync_and_waits_five_minutes_to_scale_down(self, metric):
        cluster = web(hpa(metrics=[metric]))
        assert sizes(cluster, at(60).traffic(3), at(1800).traffic(1)) == [(75, 8), (90, 12), (2100, 4)]

    @pytest.mark.parametrize(("factor", "expected"), [(1.1, []), (0.9, []), (1.15, [23]), (0.85, [17]), (0, [1])])
    def test_tolerance(self, factor, expected):
        assert [size for _, size in sizes(web(hpa(), replicas=20), at(0).traffic(factor))] == expected

    @pytest.mark.parametrize(("version", "expected"), [("1.34", []), ("1.35", [(15, 21)])])
    def test_its_own_tolerance_needs_the_gate(self, version, expected):
        objects = node("n"), workload("Deployment", "web", 20), hpa(behavior={"scaleUp": {"tolerance": "0.02"}})
        assert sizes(kp.schedule(kp.load(objects, kubernetes=version)).cluster, at(0).traffic(1.05)) == expected

    def test_the_status_gives_the_load(self):
        cluster = web(hpa(least=4, status=reading(20)))
        assert sizes(cluster, at(0).traffic(3)) == []
        assert sizes(cluster, at(0).traffic(6)) == [(15, 8)]

    def test_a_reading_from_before_it_scaled(self):
        run = kp.simulate(web(hpa(status=reading(120) | {"currentReplicas": 4})), at(0).traffic(1))
        assert (sizes_in(run), sizes(run.cluster, at(0).traffic(1))) == ([(15, 8)], [])

    def test_the_highest_metric_wins(self):
        status = {"currentMetrics": [{"type": ""}, {"type": "External", "external": {"current": {"averageValue": 15}}}]}
        assert sizes(web(hpa(metrics=[cpu(), custom("External")], status=status)), at(0).traffic(1)) == [(15, 6)]

    def test_version_1(self):
        old = hpa(status={"currentCPUUtilizationPercentage": 25}) | {"apiVersion": "autoscaling/v1"}
        del old["spec"]["metrics"]
        old["spec"]["targetCPUUtilizationPercentage"] = 50
        assert sizes(web(old), at(0).traffic(4)) == [(15, 8)]

    def test_pods_that_wait_do_not_drive_it_to_its_maximum(self):
        cluster = placed(node("n", "5"), workload("Deployment", "web", 4, cpu="1"), hpa())
        assert sizes(cluster, at(0).traffic(2), until="1h") == [(15, 8)]
        assert sizes(web(hpa()), at(0).traffic(2), startup="10m") == [(15, 8)]

    def test_pods_on_a_dead_node_count_as_busy_on_the_way_down(self):
        cluster = placed(
            node("a"),
            node("b"),
            workload("Deployment", "web", 8),
            hpa(behavior={"scaleDown": {"stabilizationWindowSeconds": 0}}),
        )
        # Four pods are at 12% and four count as 100%, which is within the tolerance of 60%.
        assert sizes(cluster, at(0).fail("b"), at(0).traffic(0.1), until=200) == []
        assert sizes(cluster, at(0).traffic(0.1), until=200) == [(15, 1)]

    def test_a_container_without_a_request(self):
        containers = [
            *workload("Deployment", "web")["spec"]["template"]["spec"]["containers"],
            {"name": "b", "image": "b"},
        ]
        run = kp.simulate(web(hpa(), containers=containers), at(0).traffic(3))
        assert (sizes_in(run), run.verdict, list(run.scaling["limit"])) == ([], "stuck", ["no metrics"])
        assert "has no cpu request" in run.problems[0]
        both = web(hpa(metrics=[cpu(), custom("Pods")]), containers=containers)
        assert sizes(both, at(0).traffic(2), at(60).traffic(1)) == [(15, 8)]  # up on the other metric, and never down

    def test_a_cpu_limit_caps_what_it_sees(self):
        limited = [{"name": "app", "image": "app", "resources": {"limits": {"cpu": "100m"}}}]
        assert sizes(web(hpa(), containers=limited), at(0).traffic(3)) == [(15, 7), (60, 12)]  # 100% over 60% at most
        run = kp.simulate(web(hpa(metrics=[cpu(95)]), containers=limited), at(0).traffic(3))
        assert sizes_in(run) == [] and "CPU limit" in run.problems[0]

    def test_two_autoscalers_of_one_workload_do_nothing(self):
        run = kp.simulate(web(hpa(), hpa() | {"metadata": {"name": "other"}}), at(0).traffic(3))
        assert (sizes_in(run), list(run.scaling["limit"])) == ([], ["no metrics"])

    def test_a_new_target_or_request_changes_the_replicas(self):
        assert sizes(web(hpa()), at(0).traffic(1), at(60).apply(hpa(metrics=[cpu(30)]))) == [(75, 8)]
        run = kp.simulate(web(hpa()), [at(0).traffic(1), at(60).apply(workload("Deployment", "web", cpu="200m"))])
        assert list(run.scaling["end"]) == [2]


class TestBehavior:
    @pytest.mark.parametrize(
        ("behavior", "expected"),
        [
            (None, [(15, 4), (30, 8), (45, 10)]),
            ({}, [(15, 5), (30, 10)]),
            ({"scaleUp": {"policies": [policy("Pods", 4)]}}, [(15, 5), (75, 9)]),  # 9 is within the tolerance
            ({"scaleUp": {"stabilizationWindowSeconds": 120}}, [(120, 5), (135, 10)]),
            ({"scaleUp": {"selectPolicy": "Min"}}, [(15, 2), (30, 4), (45, 8), (60, 10)]),
            ({"scaleUp": {"selectPolicy": "Disabled"}}, []),
        ],
    )
    def test_up(self, behavior, expected):
        assert sizes(web(hpa(behavior=behavior), replicas=1), at(0).traffic(10), startup=0) == expected

    @pytest.mark.parametrize(
        ("rules", "expected"),
        [
            ({}, [(300, 2)]),
            ({"stabilizationWindowSeconds": 0, "policies": [policy("Percent", 50)]}, [(15, 5), (75, 2)]),
            ({"policies": [policy("Percent", 10), policy("Pods", 5)]}, [(300, 5), (360, 2)]),
            ({"selectPolicy": "Disabled"}, []),
        ],
    )
    def test_down(self, rules, expected):
        assert sizes(web(hpa(behavior={"scaleDown": rules}), replicas=10), at(0).traffic(0.2)) == expected

    def test_bounds(self):
        assert sizes(web(hpa(least=3, most=6)), at(0).traffic(9), at(60).traffic(0)) == [(15, 6), (360, 3)]
        run = kp.simulate(web(hpa(least=6)), at(0).traffic(1))
        assert (sizes_in(run), run.verdict) == ([(15, 6)], "fits")

    def test_it_undoes_a_scale_unless_that_is_to_zero(self):
        assert sizes(web(hpa()), at(0).traffic(1), at(60).scale("deployment/web", 9)) == [(390, 4)]
        assert sizes(web(hpa()), at(0).traffic(1), at(60).scale("deployment/web", 0)) == []

    def test_scale_to_zero(self):
        objects = node("n"), workload("Deployment", "web", 2), hpa(least=0, metrics=[custom("External")])
        cluster = kp.schedule(kp.load(objects, kubernetes="1.37")).cluster
        assert sizes(cluster, at(0).traffic(0), at(600).traffic(1)) == [(300, 0), (615, 2)]
        assert "HPAScaleToZero" in kp.check(kp.load(objects[0], kubernetes="1.36"), *objects[1:]).problems[0]

    def test_without_traffic_only_an_applied_one_acts(self):
        assert sizes(web(hpa(status=reading(120))), at(0).cordon("n")) == []
        assert sizes(web(), at(0).apply(hpa(least=6))) == [(15, 6)]

    def test_a_deleted_one_stops(self):
        assert sizes(web(hpa()), at(0).traffic(4), at(20).delete("hpa/web")) == [(15, 8)]
        assert sizes(web(hpa()), at(0).traffic(4), at(20).delete("deployment/web")) == [(15, 8)]


class TestWork:
    def test_an_idle_one_does_not_sync(self, monkeypatch):
        syncs, sync = [], Scaler._sync
        monkeypatch.setattr(Scaler, "_sync", lambda self: (syncs.append(1), sync(self)))
        run = kp.simulate(web(hpa(most=10)), [at(60).traffic(3), at("3d").traffic(1)], until="6d")
        assert run.settled and len(syncs) < 20

    @pytest.mark.parametrize("seed", range(25))
    def test_skipped_syncs_change_nothing(self, seed, monkeypatch):
        rng = random.Random(seed)

        def rules():
            policies = [policy(rng.choice(["Pods", "Percent"]), rng.randint(1, 60), rng.randint(1, 200)) for _ in "ab"]
            window, select = rng.choice([0, 40, 200]), rng.choice(["Min", "Max"])
            return {"stabilizationWindowSeconds": window, "policies": policies, "selectPolicy": select}

        behavior = rng.choice([None, {"scaleUp": rules(), "scaleDown": rules()}])
        metric = rng.choice([cpu(), cpu(name="memory"), custom("External"), custom("Object", "Value")])
        cluster = web(hpa(least=2, most=20, metrics=[metric], behavior=behavior))
        actions = [at(rng.randrange(1500)).traffic(rng.choice([0, 0.5, 1, 2.2, 4, 9])) for _ in range(6)]
        skipping, sync = sizes(cluster, *actions, until=2500, startup=40), Scaler._sync

        def polling(self):
            sync(self)
            self._alarm.set(self._world.clock.now + SYNC_PERIOD)

        monkeypatch.setattr(Scaler, "_sync", polling)
        assert skipping == sizes(cluster, *actions, until=2500, startup=40) != []


class TestInput:
    @pytest.mark.parametrize("target", ["deployment/shop/cart", "hpa/shop/cart", "namespace/shop"])
    def test_a_target(self, target):
        cluster = web(hpa(), workload("Deployment", "cart", 2, "shop"), hpa("cart", namespace="shop"))
        ends = kp.simulate(cluster, at(0).traffic(2, target)).scaling.set_index("workload")["end"]
        assert ends.to_dict() == {"Deployment/shop/cart": 4, "Deployment/default/web": 4}

    @pytest.mark.parametrize("factor", [-1, "3x", True, float("nan"), float("inf"), None])
    def test_a_bad_factor(self, factor):
        with pytest.raises(kp.InputError, match="factor"):
            kp.simulate(web(hpa()), at(0).traffic(factor))

    def test_traffic_that_reaches_nothing(self):
        with pytest.raises(kp.InputError, match="has no HorizontalPodAutoscaler"):
            kp.simulate(web(), at(0).traffic(2, "deployment/web"))
        assert kp.simulate(web(), at(0).traffic(2)).verdict == "not_checked"
        assert kp.simulate(web(hpa(), hpa("absent")), at(0).traffic(2)).verdict == "not_checked"
        assert kp.simulate(web(hpa(), hpa("absent")), at(0).traffic(2, "deployment/web")).verdict == "fits"

    def test_a_saved_cluster_keeps_the_rules_and_nothing_private(self, tmp_path):
        behavior = {"scaleUp": {"policies": [policy("Pods", 1)]}}
        web(hpa(metrics=[cpu(), custom("External")], status=reading(90), behavior=behavior)).save(tmp_path / "c.json")
        assert "private" not in (tmp_path / "c.json").read_text()
        assert sizes(kp.load(tmp_path / "c.json"), at(0).traffic(1)) == [(15, 5), (75, 6)]

    def test_a_manifest_without_metrics_is_said_to_have_the_default(self):
        bare = hpa()
        del bare["spec"]["metrics"]
        run = kp.simulate(web(bare), at(0).traffic(2))
        assert run.ok and any("default of 80% CPU: HorizontalPodAutoscaler/default/web" in note for note in run.notes)
        assert not any("80% CPU" in note for note in kp.simulate(web(hpa()), at(0).traffic(2)).notes)

    def test_one_that_an_earlier_release_saved(self):
        saved = hpa() | {"metadata": {"name": "web", "uid": "1"}}
        del saved["spec"]["metrics"]
        run = kp.simulate(web(io.StringIO(json.dumps(saved))), at(0).traffic(2))
        assert sizes_in(run) == [(15, 8)] and "Saved without metrics" in run.unchecked[0]

    def test_one_from_a_manifest_that_an_earlier_release_saved(self, tmp_path):
        saved = hpa()
        del saved["spec"]["metrics"]
        path, again = tmp_path / "old.json", tmp_path / "again.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": [*web().manifests(), saved]}))
        (old := kp.load(path)).save(again)
        for cluster in (old, kp.load(again), kp.load(old.manifests()), old.anonymize()):
            run = kp.simulate(cluster, at(0).traffic(2))
            assert run.verdict == "not_checked" and "Saved without metrics" in run.unchecked[0]
        assert kp.simulate(kp.load(path, hpa()), at(0).traffic(2)).ok

    def test_one_that_an_earlier_release_saved_with_a_snapshot(self, tmp_path):
        saved, objects = hpa(), web().manifests()
        del saved["spec"]["metrics"]
        for index, each in enumerate(objects):
            each["metadata"] |= {"uid": str(index), "annotations": {}}
        (tmp_path / "old.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": [*objects, saved]}))
        run = kp.simulate(kp.load(tmp_path / "old.json"), at(0).traffic(2))
        assert any("Saved without metrics" in note for note in run.unchecked)

    def test_a_manifest_without_metrics_keeps_the_default_when_it_is_saved(self, tmp_path):
        bare = hpa()
        del bare["spec"]["metrics"]
        web(bare).save(tmp_path / "new.json")
        for cluster in (kp.load(tmp_path / "new.json"), web(bare).anonymize()):
            assert kp.simulate(cluster, at(0).traffic(2)).ok
