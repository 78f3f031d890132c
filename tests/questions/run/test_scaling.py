"""What a run with traffic says: waits, limits and cost."""

import json

import pytest

import kubeplace as kp
from kubeplace import at
from kubeplace.cli import main
from tests.autoscaling import hpa, web
from tests.builders import node, placed, workload

PEAK = [at(0).traffic(2), at("30m").traffic(0.5)]
TYPES = [{"name": "m", "cpu": 4, "memory": "16Gi", "price": 1}]


def small(*objects):
    return placed(node("n", labels={"pool": "a"}), workload("Deployment", "web", 4, cpu="900m"), hpa(), *objects)


def node_pool(cpu):
    spec = {"requirements": [], "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "a"}}
    pool = {"template": {"spec": spec}, "limits": {"cpu": cpu}}
    return {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "p"}, "spec": pool}


def test_the_figures():
    run = kp.simulate(web(hpa()), PEAK, until="1h", startup=40)
    row = run.scaling.iloc[0]
    assert list(row[["start", "needed", "peak", "served", "end", "new_pods", "never_served"]]) == [4, 8, 8, 8, 2, 4, 0]
    assert list(row[["serve_median", "serve_max", "shortfall"]]) == [40, 40, 55]
    assert row["extra_replica_hours"] == pytest.approx((4 * (2100 - 15) - 2 * 1500) / 3600)
    assert run.ok and "Of 4 new pods, 4 served after 40s." in repr(run)
    assert "Traffic x2 at 0s: 1 workload scales and none hits a limit" in " ".join(run.chart().title.text)
    assert json.dumps(run.to_dict()["scaling"])


def test_the_wait_includes_a_new_node():
    cluster = kp.load(node("n"), workload("Deployment", "web", 4, cpu="900m"), hpa(), node_pool(8))
    run = kp.simulate(kp.schedule(cluster).cluster, at(0).traffic(2), "1h", autoscaler=kp.Karpenter(TYPES, boot=120))
    assert run.ok and 150 <= run.summary["serve_max"] <= 165 and run.summary["nodes_added"] == 1


def test_the_extra_cost():
    nodes = [{"name": "n", "cpu": 4, "memory": "16Gi", "pool": "a", "price": 2}]
    cluster = kp.schedule(kp.from_frames(nodes).apply([workload("Deployment", "web", 4, cpu="900m"), hpa()])).cluster
    run = kp.simulate(cluster, at(0).traffic(2), "1h", autoscaler=kp.Autoscaler([kp.NodeGroup("a", max=3)]))
    ordered = run.events.query("event == 'node_ordered'")["time"].item()
    assert run.summary["extra_cost"] == pytest.approx(2 * (3600 - ordered) / 3600)
    assert "more than for the nodes of second 0" in repr(run) and "the nodes cost" in run.to_svg()


QUOTA = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"pods": "6"}}}


@pytest.mark.parametrize(
    ("cluster", "autoscaler", "limit", "served"),
    [
        (lambda: web(hpa(most=6)), None, "maximum", 6),
        (lambda: web(hpa(), QUOTA), None, "quota", 6),
        (small, None, "no room", 4),
        (small, kp.Autoscaler([kp.NodeGroup("a", max=1)]), "pool limit", 4),
        (lambda: small(node_pool(2)), kp.Karpenter(TYPES), "pool limit", 4),
        (small, kp.Autoscaler([kp.NodeGroup("tiny", template=node("t", "500m"), max=0)]), "no room", 4),
    ],
)
def test_a_limit_is_a_problem_even_once_the_peak_is_over(cluster, autoscaler, limit, served):
    run = kp.simulate(cluster(), PEAK, until="1h", autoscaler=autoscaler)
    assert list(run.scaling.iloc[0][["limit", "served", "needed", "end"]]) == [limit, served, 8, 2]
    assert len(run.problems) == 1 and f"{served} of 8 needed replicas served" in run.problems[0]
    assert f"default/web stops at {served} of 8" in " ".join(run.chart("scaling").title.text)


def test_a_brief_wait_for_room_is_no_limit():
    cluster = placed(node("n"), node("m"), workload("Deployment", "web", 4, cpu="900m"), hpa())
    cluster = cluster.apply(workload("Deployment", "other", 4, cpu="900m"))
    for freed_at, verdict in ((60, "fits"), (600, "stuck")):
        assert kp.simulate(cluster, [at(0).traffic(2), at(freed_at).scale("deploy/other", 0)]).verdict == verdict


def test_a_load_that_it_never_catches_up_with():
    slow = hpa(behavior={"scaleUp": {"policies": [{"type": "Pods", "value": 1, "periodSeconds": 1800}]}})
    for scaler, actions, until, limit in ((slow, PEAK, "1h", "rate"), (hpa(most=6), PEAK[0], 20, "maximum")):
        run = kp.simulate(web(scaler), actions, until)
        assert (run.verdict, list(run.scaling["limit"])) == ("stuck", [limit])


def test_a_replacement_is_no_new_pod():
    cluster = placed(node("a"), node("b"), workload("Deployment", "web", 4), hpa())
    assert kp.simulate(cluster, [at(0).traffic(2), at(600).drain("a")]).summary["new_pods"] == 4


def test_on_the_command_line(tmp_path, capsys):
    web(hpa(most=6)).save(tmp_path / "cluster.json")
    (tmp_path / "peak.yaml").write_text(
        "version: 1\nactions:\n- {at: 1m, do: traffic, factor: 2, target: deploy/web}\n"
    )
    assert main(["simulate", str(tmp_path / "cluster.json"), str(tmp_path / "peak.yaml"), "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["scaling"][0]["limit"] == "maximum"
