"""The explorer's overview in real JupyterLab and Voila."""

import base64
import json
import re
import time

from builders import write_notebook
from measures import scrolls_sideways, smallest_text, spilling_text
from playwright.sync_api import expect

OPEN = "import kubeplace as kp\nkp.explore(kp.example())"
STUCK = "9 pods of 7 workloads are stuck."
THREADS = "import threading\nprint('threads:', [t.name for t in threading.enumerate() if 'kubeplace' in t.name])"
# A review that goes on until a file appears, so that a test does not depend on the machine's speed.
HELD = """
import os
from kubeplace.widgets import survey

def held(review, pause, steps_of=survey.steps_of):
    while not os.path.exists("release"):
        pause()
    return steps_of(review, pause)

survey.steps_of = held
"""


def act(page, action):
    return page.locator(f".kp-canvas [data-act='{action}']")


def test_clicks_and_cells_work_while_the_findings_fill_in_and_they_are_saved(lab):
    page = lab(HELD, OPEN, THREADS)
    title, progress = page.locator(".kp-explorer .kp-title"), page.get_by_role("progressbar", name="Reviewing")
    expect(title).to_have_text(STUCK)
    expect(page.locator(".jp-OutputArea").last).to_contain_text("threads:")
    expect(progress).to_be_visible()
    act(page, "stuck 0").click()
    expect(title).to_contain_text("0 of 22 nodes fit")
    expect(progress).to_be_hidden()
    page.get_by_role("button", name="Overview").click()
    expect(progress).to_be_visible()
    top = page.locator(".kp-canvas .kp-map").bounding_box()["y"]

    (page.notebook.parent / "release").touch()
    expect(act(page, "finding 0")).to_be_visible()
    expect(progress).to_be_hidden()
    assert page.locator(".kp-canvas .kp-map").bounding_box()["y"] == top
    page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 2")
    page.command("notebook:run-cell")
    expect(page.locator(".jp-OutputArea").last).to_contain_text("threads: []")

    deadline = time.monotonic() + 30
    while True:
        page.command("docmanager:save")
        still = "".join(json.loads(page.notebook.read_text())["cells"][1]["outputs"][0]["data"]["text/html"])
        picture = base64.b64decode(re.search(r'base64,([^"]*)"', still)[1]).decode()
        if "Not tried yet" not in picture:
            break
        assert time.monotonic() < deadline
    assert STUCK in picture and "goes down" in picture and "kp-map" in picture


def test_the_keyboard_leads_into_the_graph_and_back(lab):
    page = lab(OPEN)
    expect(act(page, "finding 0")).to_be_visible()
    act(page, "finding 0").focus()
    page.keyboard.press("Enter")
    expect(page.locator(".kp-canvas [aria-pressed=true]")).to_be_focused()
    page.get_by_role("button", name="Overview").press("Enter")

    act(page, "cell 0 0").focus()
    page.keyboard.press("Tab")
    expect(act(page, "cell 0 1")).to_be_focused()
    page.keyboard.press("ArrowRight")
    node = page.evaluate("document.activeElement.dataset.act")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=f"Taints on {node.removeprefix('node ')}")).to_be_visible()
    expect(act(page, node)).to_be_focused()
    assert page.locator(".jp-Cell").count() == 1


def test_both_maps_are_readable_in_a_narrow_pane_and_a_click_scrolls_to_the_graph(lab):
    page = lab(OPEN)
    page.set_viewport_size({"width": 570, "height": 700})
    canvas, reasons = page.locator(".kp-canvas"), page.locator(".kp-reasons")
    expect(canvas.locator(".kp-compact")).to_have_text(STUCK)
    expect(act(page, "finding 0")).to_be_visible()
    assert smallest_text(canvas)[0] >= 11 and spilling_text(canvas) == [] and not scrolls_sideways(canvas)
    act(page, "stuck 0").click()
    expect(reasons).to_contain_text("taint")
    assert smallest_text(reasons)[0] >= 11 and spilling_text(reasons) == [] and not scrolls_sideways(reasons)
    reasons.locator("[data-act='node system-1']").click()
    expect(act(page, "node system-1")).to_be_in_viewport()


def test_the_findings_fill_in_under_voila(voila, tmp_path_factory):
    write_notebook(notebook := tmp_path_factory.mktemp("source") / "overview.ipynb", [OPEN])
    with voila(notebook) as page:
        summary = act(page, "finding 0").get_attribute("aria-label")
        act(page, "finding 0").click()
        expect(page.get_by_role("status")).to_have_text(summary)
        expect(page.locator(".kp-reasons svg")).to_be_visible()
        page.get_by_role("button", name="Overview").click()
        expect(page.locator(".kp-explorer .kp-title")).to_have_text(STUCK)
