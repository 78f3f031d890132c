"""Binder's files, installed into a new environment outside the checkout, run every notebook."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
NOTEBOOKS = sorted(path.name for path in ROOT.glob("notebooks/*.ipynb"))
EXECUTED = ROOT / "build/notebooks"  # .ci/run puts these in the site, so that no notebook runs twice
BINDER_MEMORY = 2 * 2**30
SERVER_MEMORY = 300 * 2**20  # left for JupyterLab itself

RUN_NOTEBOOK = """
import json, sys, nbclient, nbformat
book = nbformat.read(sys.argv[1], as_version=4)
probe = "import kubeplace, resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, kubeplace.__file__)"
book.cells.append(nbformat.v4.new_code_cell(probe))
nbclient.NotebookClient(book, timeout=600, record_timing=False).execute()  # timings would miss the site's cache
print(json.dumps([output for cell in book.cells for output in cell.get("outputs", ())]))
del book.cells[-1]
nbformat.write(book, sys.argv[2])
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What Binder would get, without this checkout's environment and caches."""
    copy = tmp_path_factory.mktemp("repository")
    for name in ("binder", "kubeplace", "notebooks"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture(scope="module")
def environment(repository, tmp_path_factory):
    home = tmp_path_factory.mktemp("binder")
    run(sys.executable, "-m", "venv", home / "venv")
    run(home / "venv/bin/pip", "install", "-q", "-r", "binder/requirements.txt", cwd=repository)
    private = {f"JUPYTER_{part}_DIR": str(home / part.lower()) for part in ("CONFIG", "DATA", "RUNTIME")}
    path = f"{home / 'venv/bin'}{os.pathsep}{os.environ['PATH']}"
    return os.environ | private | {"PATH": path, "IPYTHONDIR": str(home / "ipython"), "PYTHONPATH": ""}


def test_repo2docker_would_build_from_the_binder_folder(repository):
    done = subprocess.run(
        [sys.executable, "-m", "repo2docker", "--no-build", repository], capture_output=True, text=True
    )
    plan = done.stdout + done.stderr  # it exits with 0 even for an empty folder
    for step in ("python=3.12", 'pip install --no-cache-dir -r "binder/requirements.txt"', "RUN ./binder/postBuild"):
        assert step in plan


def test_jupyterlab_opens_on_the_tour(repository, environment):
    run(repository / "binder/postBuild", cwd=repository, env=environment)
    layout = json.loads(run("jupyter", "lab", "workspaces", "export", env=environment))["data"]["layout-restorer:data"]
    assert layout["main"]["current"] == f"notebook:notebooks/{NOTEBOOKS[0]}"


def test_the_command_is_installed(environment, tmp_path):
    snapshot = ROOT / "tests/cases/inputs/dump.json.gz"
    assert "nodes fit" in run("kubeplace", "explain", snapshot, "web/api", cwd=tmp_path, env=environment)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_runs_cleanly_within_binders_memory(environment, tmp_path, name):
    EXECUTED.mkdir(parents=True, exist_ok=True)
    files = ROOT / "notebooks" / name, EXECUTED / name
    outputs = json.loads(run("python", "-c", RUN_NOTEBOOK, *files, cwd=tmp_path, env=environment))
    peak, package = outputs[-1]["text"].split(maxsplit=1)
    assert [output["text"] for output in outputs if output.get("name") == "stderr"] == []
    assert not [output for output in outputs if output["output_type"] == "error"]  # as from a failing _repr_html_
    assert "site-packages" in package
    assert int(peak) * (1 if sys.platform == "darwin" else 1024) < BINDER_MEMORY - SERVER_MEMORY
