import json
import subprocess
import sys

import pytest
from builders import CASES, node, pod, read_case

from kubeplace.cli import main
from kubeplace.cli.common import for_command_line

DUMP = str(CASES / "inputs/dump.json.gz")
REAL = read_case(CASES / "inputs/dump.expected.json")["unscheduled"]


@pytest.mark.parametrize(("name", "code"), [("ml/label-typo", 1), ("deployment/web/api", 0), ("ml/queued-sweep", 3)])
def test_the_exit_code_is_the_verdict(name, code):
    assert main(["explain", DUMP, name]) == code


def test_without_a_pod_each_pending_one_gets_the_schedulers_message(capsys):
    assert main(["explain", DUMP]) == 1
    out = capsys.readouterr().out
    assert all(real["message"] in out for real in REAL.values() if real and real["reason"] == "Unschedulable")
    assert "1 Secret" in out


def test_fixes_come_on_request(capsys):
    main(["explain", DUMP, "ml/forgot-toleration", "--fixes", "--json"])
    fix = json.loads(capsys.readouterr().out)["fixes"][0]
    main(["explain", DUMP, "ml/forgot-toleration", "--fixes"])
    assert "nvidia.com/gpu" in fix["command"] and fix["summary"] in capsys.readouterr().out


def test_json_is_one_object_for_a_pod_and_otherwise_a_list(capsys):
    main(["explain", DUMP, "ml/forgot-toleration", "--json"])
    one = json.loads(capsys.readouterr().out)
    main(["explain", DUMP, "--json"])
    (listed,) = (each for each in json.loads(capsys.readouterr().out) if each["pod"] == one["pod"])
    assert one | {"problems": []} == listed | {"problems": []}  # in the list, they are those of its workload
    assert (one["message"], one["feasible"]) == (REAL["ml/forgot-toleration"]["message"], [])
    assert one["reasons"][0]["detail"] == "does not tolerate nvidia.com/gpu=present:NoSchedule"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["explain", DUMP, "ml/label-tpyo"], "Did you mean 'ml/label-typo'"),
        (["explain", DUMP, "missing.yaml"], "missing.yaml: "),
        (["report", DUMP, "-o", "no/such/folder/report.html"], "cannot be written"),
    ],
)
def test_bad_input_is_one_line_and_exit_code_2(capsys, arguments, words):
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


def test_a_report_does_not_overwrite_its_snapshot(tmp_path):
    (file := tmp_path / "cluster.json").write_text(text := json.dumps(node("n")))
    assert main(["report", str(file), "-o", str(file)]) == 2
    assert file.read_text() == text


def test_standard_input_is_read_and_a_name_cannot_drive_the_terminal():
    odd = node("n\x1b[2J")
    odd["metadata"]["uid"] = "1"
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": [odd, pod("p")]})
    done = subprocess.run(
        [sys.executable, "-m", "kubeplace", "explain", "-"], input=text, capture_output=True, text=True
    )
    assert done.returncode == 3  # no real node has such a name
    assert "n\\x1b[2J scores" in done.stdout and "\x1b" not in done.stdout


@pytest.mark.parametrize(
    ("hint", "reworded"),
    [
        ("and 4 more in .scores (--all-nodes)", "and 4 more in --all-nodes"),
        (r"and 12 more in .at\_risk", "and 12 more in the output of --json"),
        ("say so with feature_gates= or --feature-gates.", "say so with --feature-gates."),
        ("say so with feature_gates (--feature-gates).", "say so with --feature-gates."),
        ("pass change_arch=True or --change-arch.", "pass --change-arch."),
        ("with --node-group NAME=MAX, or give autoscaler=.", "with --node-group NAME=MAX."),
        (r"Give load() admission\_plugins= to say otherwise.", "Give --admission-plugins to say otherwise."),
        ("Give prices with cluster.with_prices(table), or with --prices.", "Give prices with --prices."),
        ("More `seconds` may help. kp.pending says why.", "More --seconds may help. kubeplace pending says why."),
        ("No pod 'x'. cluster.pods lists them.", "No pod 'x'."),
        ("web.packed and kp.check-1: cluster = kp.simulate(cluster)", None),
    ],
)
def test_hints_name_the_flag(hint, reworded):
    assert for_command_line(hint) == (reworded or hint)


def test_the_packed_fleet_has_a_flag(tmp_path, capsys):
    pods = [*(pod(f"small-{i}", cpu="1") for i in range(4)), pod("whole", cpu="4")]
    (tmp_path / "cluster.json").write_text(json.dumps({"kind": "List", "items": [node("n", cpu="4"), *pods]}))
    main(["rightsize", str(tmp_path / "cluster.json")])
    assert "only 2 nodes: see --packed." in capsys.readouterr().out
    main(["rightsize", str(tmp_path / "cluster.json"), "--packed"])
    assert capsys.readouterr().out.startswith("2 nodes hold 5 pods")
