"""How a placement shows itself, in a notebook and on the command line."""

import gc
import io
import json
import sys

import pytest
from builders import node, pod, priority_class

import kubeplace as kp
from kubeplace.cli import main
from kubeplace.core.model import progress_bar
from kubeplace.core.scheduler.scheduler import Scheduler

NODES = [
    node("a", labels={"pool": "cpu"}),
    node("g", cpu="8", gpu=2, labels={"pool": "gpu"}, taints=["gpu:NoSchedule"]),
]
PODS = [pod("old", cpu="1", memory="4Gi", nodeName="a"), pod("new", cpu="2", memory="4Gi"), pod("huge", cpu="9")]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def done():
    return kp.schedule(kp.load(NODES, PODS))


def test_text_gives_the_pools_and_the_fate_of_each_pod(done):
    text = repr(done)
    assert text.startswith("1 of 2 pods placed, 1 left Pending.")
    assert "3 of 4 (75%)" in text
    assert "default/new -> a" in text
    assert "default/huge\n    0/2 nodes are available: 1 Insufficient cpu" in text


def test_the_chart_sets_requests_against_allocatable(done):
    amounts = done.chart().data.set_index(["label", "panel", "part"])["value"].sort_index()
    assert amounts["cpu", "CPU (cores)"].to_dict() == {"requested before": 1, "added": 2, "free": 1}
    assert amounts["cpu", "Memory (GiB)"].to_dict() == {"requested before": 4, "added": 4, "free": 8}
    assert amounts["gpu", "GPUs", "free"] == 2


def test_html_has_a_picture_and_keeps_names_as_text():
    stored = pod("<b>x</b>")
    stored["metadata"]["uid"] = "1"
    page = kp.schedule(kp.load(NODES, stored))._repr_html_()
    assert "data:image/svg+xml" in page
    assert "default/&lt;b&gt;x" in page


@pytest.mark.parametrize(("objects", "words"), [(NODES, "No pod is Pending."), ([pod("p")], "no nodes available")])
def test_an_empty_run_shows_itself(objects, words):
    done = kp.schedule(kp.load(objects))
    assert words in repr(done)
    assert words in done._repr_html_()


@pytest.mark.parametrize(
    ("patience", "stream", "shown"), [(60, Terminal, False), (0, Terminal, True), (0, io.StringIO, False)]
)
def test_the_bar_shows_only_on_a_long_run_in_a_terminal(monkeypatch, patience, stream, shown):
    monkeypatch.setattr(progress_bar, "_DELAY_SECONDS", patience)
    monkeypatch.setattr(sys, "stderr", stream())
    kp.schedule(kp.load(NODES, PODS))
    assert ("Placing" in sys.stderr.getvalue()) == shown


def test_the_bar_shows_also_when_no_pod_fits(monkeypatch):
    monkeypatch.setattr(progress_bar, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", Terminal())
    kp.schedule(kp.load(NODES, PODS[-1]))
    assert "Placing" in sys.stderr.getvalue()


def test_an_interrupted_run_leaves_no_trace(monkeypatch):
    cluster = kp.load(NODES, [pod(f"p{i}") for i in range(9)])
    manifests, expected, bind = cluster.manifests(), kp.schedule(cluster).pods, Scheduler.bind

    def interrupt_the_fifth(scheduler, pod, node):
        bind(scheduler, pod, node)
        if pod.name == "p4":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Scheduler, "bind", interrupt_the_fifth)
        kp.schedule(cluster)
    assert gc.isenabled()
    assert cluster.manifests() == manifests
    assert kp.schedule(cluster).pods.equals(expected)


@pytest.mark.parametrize(
    ("objects", "code", "words"),
    [
        (PODS[:2], 0, "default/new -> a"),
        (PODS, 1, "Insufficient cpu"),
        ([PODS[0], priority_class("high", 9), pod("vip", cpu="4", priorityClassName="high")], 1, "and lost"),
        ([pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}])], 3, "Not checked"),
    ],
)
def test_the_command_prints_the_placement(tmp_path, capsys, objects, code, words):
    file = tmp_path / "cluster.json"
    file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": NODES + objects}))
    assert main(["schedule", str(file)]) == code
    assert words in capsys.readouterr().out
    assert main(["schedule", str(file), "--json"]) == code
    assert json.loads(capsys.readouterr().out)["pods"][0]["node"] == "a"
