"""Simulating, pasting and uploading in the explorer, in real JupyterLab and Voila."""

import gzip
import json
import os

import pytest
from builders import ROOT, node, pod
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

MANIFEST = """{apiVersion: v1, kind: Pod, metadata: {name: mine},
  spec: {containers: [{name: a, image: a, resources: {requests: {cpu: %s}}}]}}"""


@pytest.fixture(params=["lab", "voila"])
def explorer(request):
    if request.param == "lab":
        yield request.getfixturevalue("lab")("import kubeplace as kp\nkp.explore(kp.example())").locator(".kp-explorer")
    else:
        with request.getfixturevalue("voila")(ROOT / "notebooks/dashboard.ipynb") as page:
            yield page.locator(".kp-explorer")


def press(explorer, name):
    explorer.get_by_role("button", name=name, exact=True).click()


def test_a_failure_plays_in_place_and_its_end_is_kept(explorer):
    picture = explorer.locator(".kp-body > .kp-canvas")
    press(explorer, "Simulate…")
    explorer.get_by_label("action").select_option("Fail")
    explorer.locator("select[name=nodes]").select_option(index=1)
    press(explorer, "Play")
    expect(explorer.locator(".kp-picture")).to_contain_text("at 1m")
    expect(picture).to_be_hidden()
    expect(explorer.get_by_role("button", name="Go back")).to_be_focused()
    expect(explorer.get_by_text("At 0s: 22 nodes")).to_be_visible()
    explorer.get_by_label("Time", exact=True).press("End")
    expect(explorer.locator(".kp-moment")).to_contain_text("down)")

    press(explorer, "Go back")
    expect(picture).to_be_visible()
    expect(explorer.get_by_label("action")).to_have_value("Fail")
    press(explorer, "Play")
    press(explorer, "Keep the end state")
    expect(explorer.locator(".kp-status")).to_contain_text("Kept the end of the run")
    press(explorer, "Show code")
    expect(explorer.locator(".kp-code")).to_contain_text("kp.simulate(cluster, kp.at('1m').fail(")
    explorer.get_by_role("button", name="Undo").click()
    expect(explorer.locator(".kp-code")).to_contain_text("# no edits yet")


def test_a_manifest_is_pasted_and_a_snapshot_uploaded(explorer, tmp_path):
    press(explorer, "Load…")
    paste, upload = explorer.locator("[data-place=paste]"), explorer.locator("[data-place=upload]")
    expect(upload).to_contain_text("goes to the machine that runs the kernel")
    paste.get_by_label("Manifest").fill(MANIFEST % "lots")
    press(explorer, "Apply manifest")
    expect(paste.get_by_role("alert")).to_contain_text("pasted.yaml, line 2")
    expect(paste.get_by_label("Manifest")).to_have_value(MANIFEST % "lots")
    paste.get_by_label("Manifest").fill(MANIFEST % "500")
    press(explorer, "Apply manifest")
    expect(explorer.locator(".kp-body .kp-title")).to_have_text("default/mine: 0 of 22 nodes fit")

    picker = upload.locator("input[type=file]")
    (large := tmp_path / "large.json").touch()
    os.truncate(large, 201 * 2**20)
    picker.set_input_files(large)
    expect(upload.get_by_role("alert")).to_contain_text("limit of 200 MiB")
    (cut := tmp_path / "cut.json.gz").write_bytes(gzip.compress(json.dumps(node("n1")).encode())[:-20])
    picker.set_input_files(cut)
    expect(upload.get_by_role("alert")).to_contain_text("cut.json.gz: is a damaged")

    # It is larger than one message on Jupyter's websocket may be.
    padded = [
        node(f"n{i}") | {"status": node("n")["status"] | {"images": [{"names": ["x" * 2**20]}]}} for i in range(12)
    ]
    (nodes := tmp_path / "nodes.json").write_text(json.dumps({"kind": "List", "items": padded}))
    (pods := tmp_path / "pods.json.gz").write_bytes(gzip.compress(json.dumps(pod("theirs")).encode()))
    picker.set_input_files([nodes, pods])
    expect(explorer.locator(".kp-status")).to_contain_text("This cluster has 12 nodes, 1 pod, 1 Pending.")
    explorer.get_by_role("button", name="Undo").click()
    expect(explorer.locator(".kp-status")).to_contain_text("This cluster has 22 nodes")
