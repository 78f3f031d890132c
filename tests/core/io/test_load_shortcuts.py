"""The short ways of a load give what the long ones give."""

import io
import json
import random

import pytest
from builders import CASES, node, pod, read_case

import kubeplace as kp
from kubeplace.core.io.objects.replicas import Replicas
from kubeplace.core.model.node_info import NodeInfo

JUNK = [None, "", "X y", "2026-13-01T00:00:00Z", "2026-01-01T00:00:00+01:00", 7, [], {}, "Failed", "\ud800"]


def running_pod(name, **spec):
    manifest = pod(name, labels={"app": "a"}, **spec)
    manifest["metadata"] |= {"uid": name, "creationTimestamp": "2026-01-01T00:00:00Z"}
    return manifest | {"status": {"phase": "Running", "startTime": "2026-01-01T00:00:01Z"}}


def slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def outcome(source):
    try:
        cluster = kp.load(source)
    except kp.InputError as error:
        return str(error)
    return cluster.manifests(), cluster.notes, cluster.pods.to_csv(), cluster.nodes.to_csv()


def the_long_way(source):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Replicas, "read", lambda self, pod: None)
        patch.setattr(Replicas, "remember", lambda *_, **__: None)
        return outcome(source)


def test_replicas_of_a_real_dump():
    dump = read_case(CASES / "inputs/dump.json.gz")
    assert outcome(dump) == the_long_way(dump)


@pytest.mark.parametrize("seed", range(5))
def test_replicas_with_any_field_changed(seed):
    rng, pods = random.Random(seed), []
    for i in range(200):
        pods.append(json.loads(json.dumps(running_pod(f"p{i}", nodeName=rng.choice(["a", "b"])))))
        if i % 2:
            holder, key = rng.choice(list(slots(pods[-1])))
            if key not in ("uid", "metadata", "kind"):
                holder[key] = rng.choice(JUNK)
    objects = [node("a"), node("b"), *pods]
    assert isinstance(outcome(objects), tuple) and outcome(objects) == the_long_way(objects)


def test_a_dict_that_its_generator_changes_is_read_anew():
    def pods():
        manifest = running_pod("p")
        for cpu in "123":
            manifest["metadata"]["name"] = f"p{cpu}"
            manifest["spec"]["containers"][0]["resources"]["requests"]["cpu"] = cpu
            yield manifest

    assert list(kp.load(pods()).pods["cpu"]) == [1, 2, 3]


@pytest.mark.parametrize("indent", [None, 1])
def test_entries_parsed_in_runs_keep_their_values_and_lines(indent, monkeypatch):
    monkeypatch.setattr("kubeplace.core.io.files.documents._LARGE", 10)
    monkeypatch.setattr("kubeplace.core.io.files.json_stream._BATCH_SIZE", 1500)
    pods = [pod(f"p{i}", cpu=f"{i + 1}m") for i in range(60)]
    for each in pods[::7]:  # the text between entries, inside one
        each["metadata"]["managedFields"] = [{"apiVersion": "v1"}, {"apiVersion": float("nan")}]
    text = json.dumps({"apiVersion": "v1", "items": pods, "kind": "List"}, indent=indent)
    assert outcome(io.StringIO(text)) == outcome(pods)
    for i in (1, 30, 60):
        with pytest.raises(kp.InputError) as caught:
            kp.load(io.StringIO(text.replace(f'"{i}m"', '"oops"')))
        assert f'"{i}m"' in text.splitlines()[caught.value.line - 1]


@pytest.mark.parametrize("make", [running_pod, pod])
def test_a_crowded_node_is_not_copied_for_each_pod(make, monkeypatch):
    copied, plus = [], NodeInfo.plus
    monkeypatch.setattr(NodeInfo, "plus", lambda self, *pods: copied.append(len(self.pods)) or plus(self, *pods))
    cluster = kp.load(node("a"), [make(f"p{i}", nodeName="a") for i in range(300)])
    assert cluster.nodes["cpu_requested"][0] == pytest.approx(30) and sum(copied) < 300
