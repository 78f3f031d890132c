"""A run's pictures and its slider, in JupyterLab with no network."""

import pytest
from playwright.sync_api import expect

DEAD_NODE = """
import kubeplace as kp
run = kp.simulate(kp.example(), [kp.at("1m").fail("general-2")], until="10m")
"""
ONE_OF_300 = """
import kubeplace as kp
cluster = kp.from_frames(
    [{"name": "work", "count": 300, "cpu": 16, "memory": "64Gi"}],
    [{"name": f"app-{i}", "replicas": 30, "cpu": "500m", "memory": "1Gi"} for i in range(30)],
)
run = kp.simulate(kp.schedule(cluster).cluster, [kp.at("1m").drain("work-7")], until="1d")
"""
# What the kernel says of a widget's failed callback goes to no cell, but to JupyterLab's log.
WATCH_LOG = """() => {
    window.logged = [];
    jupyterapp.shell.currentWidget.sessionContext.iopubMessage.connect((_, { header, content }) => {
        if (header.msg_type === "error" || content.name === "stderr") logged.push(content);
    });
}"""
TOOLTIP = "() => getComputedStyle(document.querySelector('.kp-tip:hover'), '::after').content"


def output(page, index):
    return page.locator(".jp-CodeCell .jp-OutputArea").nth(index)


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_runs_own_output_and_its_chart_have_tooltips(lab):
    page = lab(DEAD_NODE, "run", "run.chart()")
    expect(output(page, 1).get_by_alt_text("general-2 fails at 1m").first).to_be_visible()
    output(page, 1).locator(".kp-tip[title*='not replaced until']").hover()
    assert "web/redis-5" in page.evaluate(TOOLTIP)
    assert "6m55s to the end of the run, at 10m" in page.evaluate(TOOLTIP)

    chart = output(page, 2).locator("svg.marks")
    expect(chart.get_by_text("web/redis-5", exact=True)).to_be_visible()
    chart.locator("[aria-label*='not replaced until']").first.hover(position={"x": 5, "y": 2})
    expect(page.locator("#vg-tooltip-element")).to_contain_text("web/redis-5")

    page.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(output(page, 1).locator(".kp-timeline")).to_have_css("color-scheme", "dark")
    ink = chart.get_by_text("web/redis-5", exact=True).evaluate("text => getComputedStyle(text).color")
    assert ink.startswith(("rgb(255, 255, 255", "rgba(255, 255, 255"))
    page.command("apputils:change-theme", theme="JupyterLab Light")


def test_each_eviction_from_one_of_300_nodes_has_a_mark_that_can_be_seen(lab):
    page = lab(ONE_OF_300, "len(run.evicted)", "run", "kp.explore(run)")
    expect(output(page, 3).locator(".kp-moment")).to_contain_text("300 nodes")
    evicted = int(output(page, 1).inner_text().split()[-1])
    for marks in (
        output(page, 2).locator(".kp-tip[title*='Evicted, at 1m']"),
        output(page, 3).locator("rect[data-state=Evicted]"),
    ):
        sizes = [mark.bounding_box() for mark in marks.all()]
        assert len(sizes) == evicted > 0
        assert min(min(size["width"], size["height"]) for size in sizes) >= 5
    expect(output(page, 3).locator(".kp-canvas").get_by_text("work-7", exact=True)).to_be_visible()


def test_the_slider_lies_on_the_axis_follows_the_hand_and_shares_a_small_screen(lab, page):
    page.set_viewport_size({"width": 1366, "height": 768})
    lab(DEAD_NODE, "kp.explore(run)")
    widget = output(page, 1)
    caption, readout, graph = (widget.locator(part) for part in (".kp-moment", "output", ".kp-canvas"))
    slider, cursor = widget.get_by_role("slider"), widget.locator(".kp-cursor")
    expect(caption).to_contain_text("At 0s: 22 nodes")
    page.evaluate(WATCH_LOG)
    expect(graph.get_by_text("general-2", exact=True)).to_be_visible()
    expect(graph).to_contain_text("it runs on general-2")
    expect(widget.locator(".kp-picture svg")).not_to_have_attribute("width", "900")  # it is laid out for this pane
    graph.evaluate("graph => graph.scrollIntoView({block: 'end'})")
    for part in (widget.locator(".kp-picture").get_by_text("web/redis", exact=True), slider, graph):
        expect(part).to_be_in_viewport(ratio=0.99)

    def tick(label):
        return middle(widget.locator(".kp-picture text").get_by_text(label, exact=True))[0]

    height = middle(slider)[1]
    page.mouse.move(tick("0s"), height)
    page.mouse.down()
    page.mouse.move(tick("1m"), height, steps=5)
    expect(readout).to_have_text("1m")  # while the button is still held
    expect(caption).to_contain_text("At 1m: 22 nodes (1 down)")
    expect(graph).to_contain_text("general-2, which is down")
    expect(graph).not_to_contain_text("runs here")
    assert middle(cursor)[0] == pytest.approx(tick("1m"), abs=1.5)
    page.mouse.move(middle(widget.locator("rect[data-state=Evicted]").first)[0], height, steps=20)
    page.mouse.up()
    expect(readout).to_have_text("6m55s")
    expect(caption).to_contain_text("3 pods evicted")
    expect(graph).to_contain_text("it is Terminating on general-2")
    expect(graph).to_be_in_viewport(ratio=0.99)

    widget.get_by_role("button", name="Previous event").click()
    expect(readout).to_have_text("1m55s")
    slider.press("End")
    expect(caption).to_contain_text("At 10m:")
    assert middle(cursor)[0] == pytest.approx(tick("10m"), abs=1.5)

    widget.locator(".kp-picture .kp-tip[title*='tainted unreachable']").hover()
    assert "general-2" in page.evaluate(TOOLTIP)
    graph.locator("[data-act^='pod ']").first.click()
    expect(graph.locator("[data-act^='pod ']").first).to_have_attribute("aria-pressed", "true")
    assert page.evaluate("logged") == []
    assert "Traceback" not in (page.notebook.parent / "server.log").read_text()
