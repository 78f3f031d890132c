"""The timeline widget's logic, with no browser."""

import pytest
from builders import node, workload
from timelines import running

import kubeplace as kp
from kubeplace import at


def seen_at(timeline, time):
    timeline.time = time
    return timeline._caption.value + timeline._graph.svg


def test_the_graph_follows_a_pod_from_its_dead_node_to_its_replacement():
    cluster = running([node("a")], workload("Deployment", "web", 1), node("b"))
    timeline = kp.explore(kp.simulate(cluster, [at(60).fail("a"), at(500).recover("a")], until=600))
    assert "it runs on a" in seen_at(timeline, 0)
    for time in ("1m", "3m"):  # before and after Kubernetes notices
        assert "2 nodes (1 down)" in seen_at(timeline, time)
        assert "it is on a, which is down" in seen_at(timeline, time)
        assert "runs here" not in seen_at(timeline, time)
    assert "it is Terminating on a" in seen_at(timeline, "6m55s")
    assert "it runs on b" in seen_at(timeline, "1h")
    assert timeline.time == 600
    assert list(timeline.cluster.pods["node"]) == ["b"]


def test_the_graph_opens_on_the_node_and_the_workloads_that_were_touched():
    timeline = kp.explore(kp.simulate(kp.example(), [at(60).fail("general-2")]))
    timeline._on_action("width 700")
    assert all(f">{name}<" in timeline._graph.svg for name in ("general-2", "web/api", "web/redis"))


@pytest.mark.parametrize("options", [{}, {"autoscaler": kp.Autoscaler()}, {"actions": [at(5).delete_node("node-1")]}])
def test_the_buttons_visit_every_event_and_each_moment_can_be_drawn(options):
    run = kp.simulate(kp.example("nearly-full"), **options)
    timeline, visited = kp.explore(run), {0}
    for _ in range(len(run.events) + 1):
        timeline._step(forward=True)
        visited.add(timeline.time)
        assert "Could not draw" not in timeline._caption.value
    assert visited == {0, *run.events["time"]}
