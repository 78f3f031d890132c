"""KEDA's ScaledObjects, as the HorizontalPodAutoscalers that they make."""

import pytest

import kubeplace as kp
from kubeplace import at
from tests.autoscaling import custom, hpa, scaled_object, sizes, sizes_in, web
from tests.builders import node, workload

CPU = {"type": "cpu", "metricType": "Utilization", "metadata": {"value": "60"}}


def test_it_scales_as_an_hpa_with_its_behavior():
    assert sizes(web(scaled_object(maxReplicaCount=10)), at(0).traffic(3)) == [(15, 8), (30, 10)]
    config = {"behavior": {"scaleUp": {"stabilizationWindowSeconds": 90}}}
    assert sizes(web(scaled_object(advanced={"horizontalPodAutoscalerConfig": config})), at(0).traffic(2)) == [(90, 8)]


def test_to_zero_after_the_cooldown_and_back_at_the_next_poll():
    actions = at(0).traffic(0), at(1000).traffic(1)
    assert sizes(web(scaled_object(cooldownPeriod=600)), *actions) == [(300, 1), (630, 0), (1020, 1), (1035, 4)]
    assert sizes(web(scaled_object(minReplicaCount=2)), *actions) == [(300, 2), (1005, 4)]
    assert sizes(web(scaled_object(minReplicaCount=2, idleReplicaCount=0)), *actions)[:3] == [
        (300, 2),
        (330, 0),
        (1020, 2),
    ]


def test_load_within_the_cooldown_keeps_it_up():
    assert sizes(web(scaled_object()), at(0).traffic(0), at(200).traffic(1)) == []


@pytest.mark.parametrize("name", ["keda-hpa-web", "renamed"])
def test_its_own_hpa_gives_the_status_and_is_not_counted(name):
    status = {"currentMetrics": [{"type": "External", "external": {"current": {"averageValue": "5"}}}]}
    owner = {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "web", "uid": "1"}
    made = hpa(metrics=[custom("External")], status=status) | {"metadata": {"name": name, "ownerReferences": [owner]}}
    run = kp.simulate(web(scaled_object(), made), at(0).traffic(4))
    assert (sizes_in(run), list(run.scaling["autoscaler"])) == ([(15, 8)], ["ScaledObject/default/web"])


@pytest.mark.parametrize(
    ("annotations", "expected", "limit"),
    [
        ({"paused": "true"}, [], "paused"),
        ({"paused-replicas": "2"}, [(15, 2)], "paused"),
        ({"paused-replicas": "0"}, [(15, 0)], "paused"),
        ({"paused-scale-out": "true"}, [], "paused"),
        ({"paused": "false"}, [(15, 8)], ""),
    ],
)
def test_paused(annotations, expected, limit):
    run = kp.simulate(web(scaled_object(annotations)), at(0).traffic(2))
    assert (sizes_in(run), list(run.scaling["limit"].fillna(""))) == (expected, [limit])


def test_its_hpa_goes_with_it():
    owner = {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "web", "uid": "1", "controller": True}
    made = hpa() | {"metadata": {"name": "keda-hpa-web", "ownerReferences": [owner]}}
    assert sizes(web(scaled_object(), made), at(0).delete("so/web"), at(60).traffic(2)) == []


def test_what_traffic_cannot_say_is_not_checked():
    assert "cron" in kp.simulate(web(scaled_object(triggers=[{"type": "cron"}])), at(0).traffic(2)).unchecked[0]
    assert "No load" in kp.simulate(web(scaled_object(), replicas=0), at(0).traffic(2)).unchecked[0]


class TestCheck:
    def check(self, replicas, scaler, cpu="1"):
        return kp.check(kp.load(node("n")), workload("Deployment", "web", replicas, cpu=cpu), scaler)

    def test_the_minimum_must_fit_and_the_maximum_is_tried(self):
        assert self.check(1, scaled_object(maxReplicaCount=4)).warnings == []
        result = self.check(1, scaled_object(maxReplicaCount=9))
        assert result.verdict == "fits" and "maximum of 9 replicas would not fit, but only 4" in result.warnings[0]
        assert self.check(1, scaled_object(minReplicaCount=5)).verdict == "stuck"
        assert self.check(0, scaled_object(minReplicaCount=5)).verdict == "stuck"

    def test_at_zero_the_first_pod_must_fit(self):
        assert self.check(0, scaled_object(), cpu="9").verdict == "stuck"

    def test_a_paused_one_holds_its_replicas(self):
        assert self.check(1, scaled_object({"paused-replicas": "5"})).verdict == "stuck"
        for annotations in ({"paused": "true"}, {"paused-replicas": "0"}):
            result = self.check(1, scaled_object(annotations, minReplicaCount=5))
            assert (result.verdict, result.warnings) == ("fits", [])

    @pytest.mark.parametrize("spec", [{"minReplicaCount": 101}, {"idleReplicaCount": 0}, {"triggers": [CPU]}])
    def test_what_its_webhook_refuses(self, spec):
        with pytest.raises(kp.InputError, match="ReplicaCount"):
            self.check(1, scaled_object(**spec))


def test_nothing_private_is_kept(tmp_path):
    web(scaled_object({"paused-replicas": "2"}, advanced={"scalingModifiers": {"formula": "private"}})).save(
        tmp_path / "c.json"
    )
    assert "private" not in (tmp_path / "c.json").read_text()
    assert sizes(kp.load(tmp_path / "c.json"), at(0).traffic(1)) == [(15, 2)]
