"""Each recipe's commands run in a shell, on its own files, and print what the page quotes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import kubeplace as kp

PAGE = (Path(__file__).parent.parent / "docs/recipes.md").read_text(encoding="utf-8")
RECIPES = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
GATE = RECIPES.pop("A pull request's gate")


def blocks(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def bash(script):
    """As GitHub runs a step whose shell is `bash`."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": "summary.md"}
    return subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=env, capture_output=True, text=True)


@pytest.fixture(autouse=True)
def snapshot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(dict(blocks(PAGE.split("\n## ")[0]))["python"], {})


@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe_prints_what_the_page_quotes(title):
    quoted = []
    for language, code in blocks(RECIPES[title]):
        if language == "python":
            exec(code, {"kp": kp})
        elif language == "yaml":
            Path(code.split()[1]).write_text(code, encoding="utf-8")
        elif language == "sh":
            done = bash(code)
            assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr  # each finds a problem
        else:
            quoted += code.splitlines()
            assert [line for line in code.splitlines() if line not in done.stdout] == [], done.stdout
    assert quoted


@pytest.mark.parametrize(("cpu", "code", "words"), [(1, 0, "passes"), (7, 1, "would stall"), (9, 3, "Not checked")])
def test_the_workflow_passes_only_a_change_that_fits(cpu, code, words):
    workflow = yaml.safe_load(dict(blocks(GATE))["yaml"])
    assert workflow["defaults"]["run"]["shell"] == "bash"
    container = {"name": "web", "image": "web:2", "resources": {"requests": {"cpu": cpu}}}
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
    change = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}
    Path("rendered.yaml").write_text(yaml.safe_dump(change), encoding="utf-8")
    done = bash(workflow["jobs"]["check"]["steps"][-1]["run"])
    assert done.returncode == code, done.stdout + done.stderr
    assert words in Path("summary.md").read_text(encoding="utf-8")
