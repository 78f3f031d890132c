"""Pods with claims, against the recorded decisions of kube-scheduler 1.34, 1.35 and 1.36."""

import re
from collections import Counter

import pytest
from builders import CASES, read_case

import kubeplace as kp
from conformance.controlplane import path_of
from kubeplace.core.model import key_of

RECORDINGS = sorted(CASES.glob("devices/*.json.gz"))
# CEL's own words differ between libraries, but for a missing key. So does the name of a claim that kubeplace makes.
FREE_WORDS = re.compile(r"(?<=runtime error: )(?!no such key).*|(?<=claim )\S+/[\w.-]+")


def questions(recording):
    """Each step with two clusters: the stored objects, and the same with the pod as typed and without its claims."""
    version, stored = recording["recorded_with"].split()[1], {}
    for step in recording["steps"]:
        stored = {path: obj for path, obj in stored.items() if path not in step["gone"]}
        stored |= {path_of(obj): obj for obj in step["stored"]}
        uid = stored[path_of(step["pod"])]["metadata"]["uid"]
        others = [obj for obj in stored.values() if uid not in str(obj["metadata"])]
        for objects in (list(stored.values()), [*others, step["pod"]]):
            yield step, kp.load(objects, kubernetes=version, feature_gates=recording["feature_gates"])


def has_one_slice_per_driver(cluster, node):
    """Among several, the order in which 1.34 searches is chance."""
    specs = [obj["spec"] for obj in cluster.manifests() if obj["kind"] == "ResourceSlice"]
    drivers = Counter(spec["driver"] for spec in specs if spec.get("devices") and spec.get("nodeName", node) == node)
    return max(drivers.values(), default=0) <= 1


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name.removesuffix(".json.gz"))
def test_a_recording_agrees(path):
    for step, cluster in questions(read_case(path)):
        name = key_of({"metadata": {"namespace": "default"} | step["pod"]["metadata"]})
        why = kp.explain(cluster, name)
        assert why.feasible == step["feasible"], name
        assert why.verdict == ("fits" if step["feasible"] else "preempts" if "preemption" in step else "stuck"), name
        if "message" in step:
            assert FREE_WORDS.sub("", why.message) == FREE_WORDS.sub("", step["message"]), name
        if "preemption" in step:
            assert sorted(why.preemption.victims) == step["preemption"]["victims"], name
        for node, scores in step.get("scores", {}).items():
            assert not scores or why.scores.loc[node, "total"] == sum(scores.values()), name
            here = why.devices[why.devices["node"] == node]
            picked = sorted(here["driver"] + "/" + here["pool"] + "/" + here["device"])
            assert len(picked) == len(step["picks"][node]), name
            assert picked == sorted(step["picks"][node]) or not has_one_slice_per_driver(cluster, node), name
