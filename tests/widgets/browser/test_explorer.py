"""The explorer in real JupyterLab."""

import json
import time

from builders import CASES, write_notebook
from measures import scrolls_sideways, smallest_text, spilling_text
from playwright.sync_api import expect

GPU_TAINT = "gpu=true:NoSchedule"
OPEN = "import kubeplace as kp\nexplorer = kp.explore(kp.example('dedicated-gpu'), 'train')\nexplorer"
OPEN_DUMP = f"import kubeplace as kp\nkp.explore(kp.load({str(CASES / 'inputs/dump.json.gz')!r}), 'ml/urgent-h100')"


def edges(within, reason):
    return within.locator(f"[data-reason={reason}]")


def tab_to(page, control):
    """Reach a control by the keyboard alone."""
    is_behind = "target => Boolean(target.compareDocumentPosition(document.activeElement) & 4)"
    key = "Shift+Tab" if control.evaluate(is_behind) else "Tab"
    for _ in range(80):
        if control.evaluate("target => target === document.activeElement"):
            return
        page.keyboard.press(key)
    raise AssertionError(f"The keyboard does not reach {control}")


def test_a_click_on_the_toggle_turns_a_taint_edge_into_a_fit(lab):
    page = lab(
        OPEN,
        "kp.explore(kp.example('dedicated-gpu'), 'train')",
        "print(kp.explain(explorer.cluster, 'train').feasible)",
    )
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

    first.get_by_role("button", name="Undo").dblclick()
    expect(edges(first, "taint")).to_have_count(1)
    first.get_by_label(GPU_TAINT, exact=True).last.click()
    expect(edges(first, "fits")).to_have_count(1)
    expect(first.get_by_role("alert")).to_have_count(0)


def test_text_stays_readable_down_to_a_narrow_pane(lab):
    page = lab(OPEN_DUMP)
    explorer, canvas, panel = (page.locator(f".kp-{part}") for part in ("explorer", "canvas", "panel"))
    expect(panel).to_be_visible()
    for fold in panel.locator("summary").all():
        fold.click()
    explorer.get_by_role("button", name="Find fixes").click()
    expect(explorer.get_by_role("status")).not_to_contain_text("Looking")
    sidebars = 1440 - round(page.locator(".jp-NotebookPanel").bounding_box()["width"])
    for width in (500, 850, 1300):
        page.set_viewport_size({"width": width + sidebars, "height": 1200})
        page.wait_for_function(
            """width => {
              const [pane, canvas] = [".jp-NotebookPanel", ".kp-canvas"].map(name => document.querySelector(name));
              const drawn = canvas.firstChild.width.baseVal.value;
              return Math.abs(pane.offsetWidth - width) < 2 && Math.abs(drawn - Math.min(canvas.offsetWidth, 880)) < 2;
            }""",
            arg=width,
        )
        size, words = smallest_text(explorer)
        assert size >= 11, words
        assert spilling_text(canvas) == []
        assert not any(map(scrolls_sideways, [explorer, canvas, panel, page.locator(".kp-detail")]))
        assert (panel.bounding_box()["y"] > canvas.bounding_box()["y"] + 300) == (width < 1000)


def test_a_full_edit_by_keyboard(lab):
    page = lab("import kubeplace as kp\nkp.explore(kp.example(), 'data/kafka')")
    explorer, keys = page.locator(".kp-explorer"), page.keyboard
    title, cells = page.locator(".kp-title"), page.locator(".jp-Notebook .jp-Cell")
    expect(explorer).to_have_attribute("data-tended", "true")
    explorer.get_by_placeholder("Search pods and nodes").focus()
    before = cells.count()
    keys.type("ml/train")
    keys.press("Enter")
    expect(title).to_have_text("ml/train: 0 of 22 nodes fit")
    keys.press("Tab")
    keys.press("End")  # in the drop-down of groupings
    expect(page.locator("[data-act^='node pool=']")).to_have_count(0)
    keys.press("ArrowUp")
    keys.press("Home")
    expect(page.locator("[data-act='node pool=gpu']")).to_be_visible()

    tab_to(page, explorer.get_by_role("button", name="Find fixes"))
    keys.press("Enter")
    tab_to(page, explorer.get_by_role("button", name="Apply").first)
    keys.press("Enter")
    expect(title).to_have_text("ml/train: 3 of 22 nodes fit")
    expect(page.locator("[data-act='pod ml/train']")).to_be_focused()

    tab_to(page, explorer.get_by_text("Requests, selector, replicas"))
    keys.press("Enter")
    memory = explorer.get_by_placeholder("memory")
    tab_to(page, memory)
    keys.type("16GB")
    keys.press("Enter")
    problem = explorer.get_by_role("alert")
    expect(problem).to_contain_text("is not a quantity")
    assert 0 < problem.bounding_box()["y"] - memory.bounding_box()["y"] < 50
    keys.press("Backspace")
    keys.type("i")
    keys.press("Enter")
    expect(explorer).to_contain_text("Container train now requests memory 16Gi.")
    expect(memory).to_be_focused()
    expect(memory).to_have_value("")

    tab_to(page, explorer.get_by_placeholder("new taint"))
    keys.type("old")
    for key in ("Tab", "ArrowDown", "ArrowDown", "Enter"):
        keys.press(key)
    expect(problem).to_contain_text("This taint would evict")
    tab_to(page, explorer.get_by_role("button", name="Taint anyway"))
    keys.press("Enter")
    expect(title).to_have_text("ml/train: 0 of 22 nodes fit")
    tab_to(page, explorer.get_by_label("old:NoExecute", exact=True).last)
    keys.press("Enter")
    expect(title).to_have_text("ml/train: 3 of 22 nodes fit")

    tab_to(page, explorer.get_by_role("button", name="Reset"))
    keys.press("b")  # JupyterLab's key for a new cell
    keys.press("Enter")
    expect(title).to_have_text("ml/train: 0 of 22 nodes fit")
    expect(page.locator("[data-act='pod ml/train']")).to_be_focused()
    assert cells.count() == before


def test_a_real_snapshot_by_arrow_keys_and_in_the_dark(lab):
    page = lab(OPEN_DUMP)
    cells = page.locator(".jp-Notebook .jp-Cell")
    page.locator("[data-act='pod data/wide-join']").focus()
    before = cells.count()
    for key in ("b", "ArrowDown", "ArrowDown", "Enter"):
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


def test_a_notebook_that_is_saved_and_reopened_shows_the_picture_as_last_edited(lab):
    page = lab(OPEN)
    output = page.locator(".jp-OutputArea").first
    still = output.locator("img:visible")
    page.get_by_label(GPU_TAINT, exact=True).first.click()
    expect(edges(page, "fits")).to_be_visible()
    expect(still).to_have_count(0)
    for _ in range(100):
        page.command("docmanager:save")
        outputs = json.loads(page.notebook.read_text())["cells"][0]["outputs"]
        if outputs and 'data-reason="fits"' in "".join(outputs[0]["data"]["image/svg+xml"]):
            break
        time.sleep(0.2)
    assert "".join(outputs[0]["data"]["text/plain"]).startswith("ml/train: 1 of 3 nodes fit")

    # Somebody else's copy is untrusted, and here it is open beside the live one.
    copy = page.notebook.with_name(f"copy-of-{page.notebook.name}")
    copy.write_text(page.notebook.read_text().replace("import kubeplace as kp", "import kubeplace as kp  # copied"))
    page.command("docmanager:open", path=copy.name, options={"mode": "split-right"})
    expect(page.locator(".jp-OutputArea img:visible")).to_have_count(1)
    page.command("application:close")

    page.evaluate("() => jupyterapp.serviceManager.sessions.shutdownAll()")
    page.reload()
    expect(output.get_by_text("model not found")).to_be_attached()
    expect(output.get_by_text("model not found")).to_be_hidden()
    expect(still).to_have_attribute("alt", "ml/train: 1 of 3 nodes fit; gpu-1 scores highest")
    expect(output.get_by_text("taint('gpu-1'")).to_be_visible()


def test_voila_shows_the_widget_and_not_its_still_picture(voila, tmp_path_factory):
    notebook = tmp_path_factory.mktemp("source") / "explorer.ipynb"
    write_notebook(notebook, [OPEN])
    with voila(notebook) as page:
        page.get_by_placeholder("new toleration").fill("gpu")
        page.keyboard.press("Enter")
        expect(edges(page, "fits")).to_be_visible()
        expect(page.locator("img:visible")).to_have_count(0)


def test_a_device_taint_and_its_toleration_are_toggled(lab):
    page = lab("import kubeplace as kp\nkp.explore(kp.example('gpu-claims'), 'ml/train')")
    explorer = page.locator(".kp-explorer")
    boxes, card = explorer.get_by_label("device xid=79:NoSchedule", exact=True), explorer.locator(".kp-devices")
    expect(card.filter(has_text="H100: 1 free, 2 held, 1 tainted")).to_be_visible()

    boxes.first.click()
    expect(explorer.get_by_role("status")).to_have_text("+1 node for ml/train")
    expect(card.filter(has_text="H100: 2 free, 2 held")).to_be_visible()
    explorer.get_by_role("button", name="Undo").click()
    expect(edges(explorer, "fits")).to_have_count(0)

    boxes.last.click()
    expect(edges(explorer, "fits")).to_have_count(1)
    explorer.get_by_role("button", name="Show code").click()
    expect(explorer.locator(".kp-code")).to_contain_text("tolerate_devices('pod/ml/train', 'xid=79:NoSchedule')")
