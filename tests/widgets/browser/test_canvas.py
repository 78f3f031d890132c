"""The mouse, the keys and the focus in the explorer, in real JupyterLab."""

from measures import overprinted_text, spilling_text
from playwright.sync_api import expect

import kubeplace as kp
from kubeplace.questions.graph import scene_of

OPEN = "import kubeplace as kp\nkp.explore(kp.example(), 'ml/train')"
MANY_POOLS = """import kubeplace as kp
room = {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110"}}
nodes = [{"kind": "Node", "metadata": {"name": f"n{i}", "labels": {"pool": f"p{i // 2:02}"}}, "status": room}
         for i in range(24)]
pods = [{"kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [{"name": "c", "image": "i"}], **spec}}
        for name, spec in [("web", {}), *((f"old-{i}", {"nodeName": "n23"}) for i in range(20))]]
kp.explore(kp.load([{"apiVersion": "v1", **each} for each in nodes + pods]), "web")"""
SLOW_LINK = """import ipywidgets, time
send = ipywidgets.Widget.send_state
ipywidgets.Widget.send_state = lambda *args, **named: (time.sleep(0.3), send(*args, **named))"""


def test_the_picture_and_the_focus_stay_on_the_screen(lab):
    page = lab(MANY_POOLS, "print('\\n' * 99)")
    page.set_viewport_size({"width": 900, "height": 560})
    page.locator(".kp-canvas [data-act='node pool=p11']").click()
    back = page.locator("[data-act='up 0']")
    expect(back).to_be_focused()
    expect(back).to_be_in_viewport()
    expect(page.locator(".kp-title").first).to_be_in_viewport()

    taint = page.get_by_placeholder("new taint")
    taint.fill("old:NoExecute")
    taint.press("Enter")
    cancel = page.get_by_role("button", name="Cancel")
    cancel.evaluate("button => button.scrollIntoView({block: 'start'})")
    cancel.click()
    expect(taint).to_be_focused()
    expect(taint).to_be_in_viewport()


def test_the_focus_is_followed_through_slow_redraws_until_the_user_scrolls(lab):
    page = lab(MANY_POOLS, SLOW_LINK, "print('\\n' * 99)")
    page.set_viewport_size({"width": 900, "height": 560})
    taint, confirm = page.get_by_placeholder("new taint"), page.locator("[data-act=confirm]")
    taint.fill("old:NoExecute")
    taint.press("Enter")
    confirm.evaluate("button => button.scrollIntoView({block: 'start'})")
    confirm.click()
    expect(taint).to_be_focused()
    expect(taint).to_be_in_viewport()

    taint.fill("new")
    taint.press("Enter")
    page.mouse.move(10, 300)  # outside the explorer
    page.mouse.wheel(0, 1)
    page.locator(".jp-OutputArea").last.evaluate("output => output.scrollIntoView({block: 'end'})")
    expect(taint).to_have_value("")
    page.wait_for_timeout(500)
    expect(taint).not_to_be_in_viewport(timeout=1)


def test_a_double_click_counts_once(lab):
    page = lab(OPEN)
    explorer = page.locator(".kp-explorer")
    explorer.locator(".kp-canvas [data-act='node pool=gpu']").dblclick(delay=150)
    explorer.get_by_text("Labels, cordon, pool size").click()
    expect(explorer.locator(".kp-panel")).to_contain_text("Taints on gpu (")
    explorer.get_by_role("button", name="Cordon", exact=True).dblclick(delay=150)
    explorer.get_by_placeholder("new taint").fill("a")
    explorer.locator("[data-form=taint]").evaluate("form => [form.requestSubmit(), form.requestSubmit()]")
    explorer.get_by_role("button", name="Show code").dblclick(delay=150)
    python = explorer.locator(".kp-code pre").first
    expect(python).to_contain_text("taint(")
    assert [line.partition("(")[0] for line in python.inner_text().splitlines()] == [
        "cluster = cluster.cordon",
        "cluster = cluster.taint",
    ]


def test_ctrl_s_saves_from_every_kind_of_control(lab):
    page = lab(OPEN)
    explorer = page.locator(".kp-explorer")
    expect(explorer).to_have_attribute("data-tended", "true")
    page.evaluate("""() => {
      window.saves = 0;
      jupyterapp.commands.commandExecuted.connect((_, {id}) => { saves += id === "docmanager:save" });
    }""")
    for count, selector in enumerate(["[type=checkbox]", ".kp-search input", "form input", "[aria-pressed]"], 1):
        explorer.locator(selector).first.press("Control+s")
        page.wait_for_function(f"saves === {count}")


def test_after_a_restart_the_still_picture_takes_the_widgets_place(lab):
    page = lab(OPEN)
    expect(page.locator(".kp-canvas svg")).to_be_visible()
    expect(page.get_by_text("Run the cell to make it live")).to_be_hidden()
    page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(page.get_by_text("Run the cell to make it live")).to_be_visible()
    expect(page.locator(".kp-explorer")).to_be_hidden()
    page.command("notebook:run-all-cells")
    expect(page.locator(".kp-canvas svg")).to_be_visible()
    page.evaluate("kernelErrors.length = 0")  # a kernel's debugger prints warnings as it starts
    expect(page.get_by_text("Run the cell to make it live")).to_be_hidden()


def test_no_caption_touches_its_neighbour_at_any_width(page):
    scenes = [scene_of(kp.example(name)) for name in ("node-pools", "shared-gpus", "gpu-claims", "data-platform")]
    page.set_content("".join(f"<div>{scene.svg_at(width)}</div>" for scene in scenes for width in range(340, 700, 12)))
    assert [each for picture in page.locator("div").all() for each in overprinted_text(picture)] == []
    assert spilling_text(page.locator("body")) == []
