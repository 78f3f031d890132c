"""The explorer in real JupyterLab."""

import json
import time

from builders import CASES
from playwright.sync_api import expect

import kubeplace as kp

GPU_TAINT = "gpu=true:NoSchedule"
OPEN = "import kubeplace as kp\nexplorer = kp.explore(kp.example('dedicated-gpu'))\nexplorer"


def edges(within, reason):
    return within.locator(f"[data-reason={reason}]")


def test_a_click_on_the_toggle_turns_a_taint_edge_into_a_fit(lab):
    page = lab(OPEN, "kp.explore(kp.example('dedicated-gpu'))", "print(kp.explain(explorer.cluster, 'train').feasible)")
    first, second = (page.locator(".kp-explorer").nth(i) for i in range(2))
    expect(edges(first, "taint")).to_be_visible()
    expect(edges(first, "fits")).to_have_count(0)

    first.get_by_label(GPU_TAINT, exact=True).first.click()
    expect(edges(first, "fits")).to_be_visible()
    expect(edges(first, "taint")).to_have_count(0)
    expect(first.get_by_role("status")).to_have_text("+1 node for ml/train")
    expect(edges(second, "taint")).to_have_count(1)

    page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 2")
    page.command("notebook:run-cell")
    expect(page.locator(".jp-OutputArea").last).to_contain_text("['gpu-1']")

    first.get_by_role("button", name="Undo").click()
    expect(edges(first, "taint")).to_have_count(1)
    first.get_by_label(GPU_TAINT, exact=True).last.click()
    expect(edges(first, "fits")).to_have_count(1)


def test_a_real_snapshot_by_keyboard_and_in_the_dark(lab):
    page = lab(f"import kubeplace as kp\nkp.explore(kp.load({str(CASES / 'inputs/dump.yaml.gz')!r}))")
    cells = page.locator(".jp-Notebook .jp-Cell")
    page.locator("[data-act='pod data/wide-join']").focus()
    before = cells.count()
    for key in ("b", "ArrowDown", "ArrowDown", "Enter"):  # "b" is JupyterLab's key for a new cell
        page.keyboard.press(key)
    expect(page.locator(".kp-title")).to_have_text("ml/forgot-toleration: 0 of 24 nodes fit")
    expect(page.locator("[data-act='pod ml/forgot-toleration']")).to_be_focused()
    assert cells.count() == before

    page.locator("[data-act='node pool=gpu-l40s']").press("Enter")
    expect(edges(page, "taint")).to_have_count(3)
    expect(edges(page, "taint").first).to_have_css("color", "rgb(138, 52, 16)")
    page.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(edges(page, "taint").first).to_have_css("color", "rgb(255, 159, 128)")
    page.command("apputils:change-theme", theme="JupyterLab Light")


def test_a_saved_notebook_holds_the_picture(lab):
    page = lab(OPEN)
    expect(edges(page, "taint")).to_be_visible()
    for _ in range(100):
        page.command("docmanager:save")
        if outputs := json.loads(page.notebook.read_text())["cells"][0]["outputs"]:
            break
        time.sleep(0.2)
    saved = {kind: "".join(data) for kind, data in outputs[0]["data"].items()}
    assert 'data-reason="taint"' in saved["image/svg+xml"]
    assert "data:image/svg+xml;base64," in saved["text/html"]
    assert saved["text/plain"].startswith("ml/train: 0 of 3 nodes fit")


def test_a_report_opens_offline(page, tmp_path):
    kp.report(kp.load(CASES / "inputs/dump.json.gz"), tmp_path / "report.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    page.get_by_role("link", name="ml/forgot-toleration").click()
    expect(edges(page.locator("section:target"), "taint").first).to_be_in_viewport()
    assert page.locator("section").count() == 16 and len(requests) == 1
