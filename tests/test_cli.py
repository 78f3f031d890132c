import json
import subprocess
import sys

import pytest
from builders import CASES, node, pod, read_case

from kubeplace.cli import main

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
