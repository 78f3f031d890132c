"""kubeplace against the real kube-scheduler: live, and in recordings made by ``python -m conformance --save``."""

import pytest
from builders import CASES, read_case

from conformance import binaries
from conformance.__main__ import themes_for
from conformance.generate.scenarios import THEMES, scenario
from conformance.record import record
from conformance.replay import departures

RECORDINGS = sorted(CASES.glob("conformance/*.json.gz"))


def found_in(recording):
    return [text for step in departures(recording) for text in step]


@pytest.mark.kubernetes
@pytest.mark.parametrize(("theme", "seed"), [("workloads", 100), ("mixed", 100), ("devices", 100)])
def test_a_seeded_round_agrees_with_the_real_scheduler(theme, seed, unavailable):
    try:
        recording = record(scenario(theme, seed, steps=15))
    except binaries.Unavailable as error:
        unavailable(str(error))
    assert any(step["feasible"] for step in recording["steps"])
    assert found_in(recording) == []


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_a_saved_round_agrees(path):
    assert found_in(read_case(path)) == []


@pytest.mark.parametrize(
    ("field", "falsify", "complaint"),
    [
        ("message", lambda step: step.update(message="other words"), "message"),
        ("node", lambda step: step["feasible"].append("node-99"), "feasible"),
        ("scores", lambda step: step["scores"][step["node"]].update(ImageLocality=101), "scores on"),
        ("preemption", lambda step: step["preemption"]["victims"].append("default/other"), "preemption"),
    ],
)
def test_a_wrong_answer_is_caught(field, falsify, complaint):
    recording = read_case(CASES / "conformance/preemption-0001.json.gz")
    number = next(i for i, step in enumerate(recording["steps"]) if step.get(field))
    del recording["steps"][number + 1 :]
    falsify(recording["steps"][number])
    assert [text.split(": ")[0] for text in found_in(recording) if complaint in text] == [
        "snapshot",
        "what-if",
        "manifests",
    ]


def test_a_folder_without_the_binaries_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBE_BIN", str(tmp_path))
    with pytest.raises(binaries.Unavailable, match="lacks etcd, kube-apiserver"):
        binaries.bin_folder()


@pytest.mark.parametrize(("kubernetes", "left_out"), [("1.32", {"devices"}), ("1.33", {"devices"}), ("1.34", set())])
def test_a_full_run_leaves_out_the_themes_that_a_version_does_not_serve(kubernetes, left_out):
    assert set(THEMES) - set(themes_for(kubernetes)) == left_out
