"""`jobs=` with finished pods, as kubectl prints them."""

import gzip
import io
import json

import pytest
import yaml

import kubeplace as kp
from kubeplace.cli import main
from tests.builders import node, pod


def date(minute):
    return f"2026-03-02T10:{minute:02}:00Z"


def finished(name, created, started, ended, phase="Succeeded", **spec):
    done = pod(name, namespace="etl", cpu="3", restartPolicy="Never", nodeName="gone", **spec)
    done["metadata"] |= {"uid": name, "creationTimestamp": date(created)}
    done["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": "private"}]
    state = {"terminated": {"exitCode": 0, "startedAt": date(started), "finishedAt": date(ended)}}
    return done | {"status": {"phase": phase, "containerStatuses": [{"name": "app", "state": state}]}}


PODS = [finished("b", 10, 12, 22, "Failed"), finished("a", 0, 1, 31)]
LIST = {"apiVersion": "v1", "items": PODS, "kind": "List"}


def replay(jobs, *objects):
    return kp.simulate(kp.load(node("n"), *objects), jobs=jobs)


def times(run):
    return run.jobs[["job", "submit", "start", "end"]].values.tolist()


@pytest.mark.parametrize(
    "data",
    [json.dumps(LIST).encode(), yaml.safe_dump(LIST).encode(), gzip.compress(json.dumps(LIST).encode())],
    ids=["json", "yaml", "gzip"],
)
def test_each_runs_for_as_long_as_it_did(data, tmp_path):
    (tmp_path / "pods").write_bytes(data)
    for source in (tmp_path / "pods", io.BytesIO(data), LIST, PODS):
        run = replay(source)
        assert (times(run), run.verdict) == ([["etl/a", 0, 0, 1800], ["etl/b", 600, 1800, 2400]], "fits")
    run.at(60).save(tmp_path / "c.json")
    assert "private" not in (tmp_path / "c.json").read_text()


def test_it_holds_its_node_from_its_start_time():
    pulled = finished("a", 0, 5, 10)
    pulled["status"]["startTime"] = date(2)
    assert times(replay(pulled)) == [["etl/a", 0, 0, 480]]


def test_its_own_rules_hold():
    assert replay(finished("a", 0, 0, 1, nodeSelector={"pool": "absent"})).verdict == "stuck"


def test_what_is_left_out():
    running = finished("r", 0, 0, 0) | {"status": {"phase": "Running"}}
    rejected = finished("x", 0, 0, 0) | {"status": {"phase": "Failed", "reason": "OutOfcpu"}}
    timeless = finished("t", 0, 0, 0) | {"status": {"phase": "Succeeded"}}
    assert replay([*PODS, rejected]).verdict == "fits"
    assert "etl/t" in replay([*PODS, timeless]).unchecked[0]
    assert "etl/r" in replay([*PODS, running]).unchecked[0]
    assert replay([*PODS, running], node("gone"), running).verdict == "fits"


def test_a_claim_that_was_deleted_with_its_job():
    run = replay(finished("a", 0, 0, 1, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "scratch"}}]))
    assert (times(run), run.verdict) == ([["etl/a", 0, 0, 60]], "not_checked")


def test_bad_input():
    with pytest.raises(kp.InputError, match="no finished pod"):
        replay(io.StringIO(json.dumps(LIST | {"items": []})))
    with pytest.raises(kp.InputError, match="Did you mean 'Pod'"):
        replay([PODS[0] | {"kind": "pod"}, PODS[1]])
    with pytest.raises(kp.InputError, match="finishedAt"):
        replay(io.StringIO(json.dumps(LIST).replace(date(31), "soon")))


def test_in_a_scenario_file(tmp_path, capsys):
    for name, content in (("nodes", node("n")), ("pods", LIST), ("scenario", {"jobs": "pods.json"})):
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    assert main(["simulate", str(tmp_path / "nodes.json"), str(tmp_path / "scenario.json")]) == 0
    assert "2 of 2 jobs finished" in capsys.readouterr().out
