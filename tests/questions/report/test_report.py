"""The report, for a colleague who must act."""

import copy
import errno
import os
import pickle
import re
from datetime import UTC, datetime

import pytest
import yaml
from builders import node, pod, priority_class, workload
from explorer_user import text_of

import kubeplace as kp
from kubeplace.cli import main

FARM = {"apiVersion": "example.com/v1", "kind": "Farm", "metadata": {"name": "f"}}
FARM["spec"] = workload("Deployment", "f", 9)["spec"]


def words(markup):
    return " ".join(text_of(markup).split())


def written(cluster, folder):
    """The report's result, the text of its top, and that of each workload's section."""
    result = kp.report(cluster, folder / "report.html")
    top, *sections = re.split("<section[^>]*>", result.path.read_text(encoding="utf-8"))
    return result, words(top), sections


@pytest.mark.slow
def test_it_says_of_each_workload_what_pending_and_the_fixes_say(tmp_path):
    cluster = kp.example()
    table, (result, top, sections) = kp.pending(cluster), written(cluster, tmp_path)
    assert repr(table).startswith(result.summary) and result.summary in top and result.verdict == "stuck"
    for row, section in zip(table.itertuples(), map(words, sections), strict=True):
        assert re.match(rf"{row.workload} {row.pods} (of \d+ pods|pod) stuck", section) and row.detail in section
        assert row.message in section
        fixes = kp.explain(cluster, row.pod).fixes
        assert all(fix.summary in section and " ".join(fix.command.split()) in section for fix in fixes)
        assert fixes or repr(fixes) in section


def test_a_workload_of_which_some_pods_fit_is_stuck(tmp_path):
    result, top, (section,) = written(kp.load(node("n1", cpu="11"), workload("Job", "etl", 16, cpu="1")), tmp_path)
    assert result.summary == "5 pods of 1 workload are stuck." and "5 of 16 pods stuck" in top
    assert 'data-reason="resources"' in section and 'data-reason="fits"' not in section
    assert "fits as it is" not in section and "Job/default/etl: 11 pods" in top


def test_it_tells_of_pods_that_would_be_preempted(tmp_path):
    running = kp.schedule(kp.load(node("n1", cpu="2"), priority_class("high", 9), pod("batch", cpu="2"))).cluster
    result, top, _ = written(running.apply(pod("urgent", cpu="2", priorityClassName="high")), tmp_path)
    assert result.verdict == "stuck"  # the victim is lost
    assert "1 pod would be preempted" in result.summary and "default/batch on n1, by default/urgent; lost" in top


@pytest.mark.parametrize("doubtful", [FARM, pod("p", runtimeClassName="gvisor"), pod("p", schedulerName="volcano")])
def test_what_was_not_checked_rules_out_an_all_clear(tmp_path, doubtful):
    result, top, _ = written(kp.load(node("n1"), doubtful), tmp_path)
    assert result.verdict == "not_checked" and "No workload is stuck" not in top and "Not checked More may" in top


def test_it_gives_the_date_and_the_source_but_not_the_folder(tmp_path):
    (tmp_path / "prod.yaml").write_text(yaml.dump(node("n1")))
    days = {f"Written {datetime.now(UTC):%Y-%m-%d}"}
    result, top, _ = written(kp.load(tmp_path / "prod.yaml"), tmp_path)
    days.add(f"Written {datetime.now(UTC):%Y-%m-%d}")
    assert "Source prod.yaml: 1 node and 0 pods" in top and any(day in top for day in days)
    assert tmp_path.name not in top and result.verdict == "fits"


def test_the_result_is_a_link_and_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = kp.report(kp.load(node("n1")), "a #1.html")
    assert 'href="a%20%231.html"' in result._repr_html_() and os.path.exists(result)
    assert pickle.loads(pickle.dumps(result)) == copy.deepcopy(result) == result


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster"])
def test_it_never_replaces_its_input(tmp_path, name):
    source, link = tmp_path / name, tmp_path / "link.html"
    source.write_text(text := yaml.dump(node("n1")))
    link.symlink_to(source)
    for target in (source, link):
        with pytest.raises(kp.InputError, match="would be overwritten"):
            kp.report(kp.load(source).cordon("n1"), target)
        assert main(["report", str(source), "-o", str(target)]) == 2
    assert source.read_text() == text


def test_a_full_disk_gives_one_message_and_leaves_the_old_report(tmp_path, capsys, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "c.yaml").write_text(yaml.dump(node("n1")))
    (old := tmp_path / "r.html").write_text("old")
    monkeypatch.setattr(os, "fsync", no_space)
    assert main(["report", str(tmp_path / "c.yaml"), "-o", str(old)]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert "r.html: cannot be written: No space left on device" in message
    assert old.read_text() == "old" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("obj", "code", "said"),
    [
        (pod("p"), 0, "No workload is stuck"),
        (pod("p", cpu="9"), 1, "1 pod of 1 workload is stuck"),
        (FARM, 3, "checked"),
    ],
)
def test_the_command_prints_the_verdict_and_exits_by_it(tmp_path, capsys, obj, code, said):
    (tmp_path / "c.yaml").write_text(yaml.dump_all([node("n1"), obj]))
    command = ["report", str(tmp_path / "c.yaml"), "-o", str(tmp_path / "r.html")]
    assert main([*command, "--no-strict"]) == 0 and said in capsys.readouterr().err
    assert main(command) == main([*command, "--strict"]) == code == main(["pending", command[1]])


@pytest.mark.parametrize("name", ["study.ipynb", "notes"])
def test_only_an_html_file_is_replaced(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(kp.InputError, match="not an HTML file"):
        kp.report(kp.load(node("n")), tmp_path / name)
    assert (tmp_path / name).read_text() == "{}"
    assert kp.report(kp.load(node("n")), kp.report(kp.load(node("n")), tmp_path / "report.html")).ok
