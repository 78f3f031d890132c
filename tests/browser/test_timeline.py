"""A run's charts and its slider, in JupyterLab with no network."""

from playwright.sync_api import expect

RUN = """
import kubeplace as kp
cluster = kp.from_frames(
    [{"name": "work", "count": 2, "cpu": 4, "memory": "16Gi"}],
    [{"name": "web", "replicas": 2, "cpu": 3, "memory": "1Gi"}],
)
run = kp.simulate(cluster, kp.at("1m").taint("work-1", "x:NoExecute"), until="10m", autoscaler=kp.Autoscaler())
"""


def test_both_charts_are_drawn_and_the_slider_moves_the_graph(lab):
    page = lab(RUN, "run.chart('evictions')", "run.chart('autoscaler')", "kp.explore(run)")
    cells = page.locator(".jp-CodeCell .jp-OutputArea")
    for alone in (cells.nth(1), cells.nth(2)):
        expect(alone.locator(".vega-embed canvas, .vega-embed svg.marks").first).to_be_visible()

    widget = cells.nth(3)
    widget.scroll_into_view_if_needed()
    for words in ("Pods", "Nodes per group", "Pending pods", "work (up to 3)", "Terminating", "booting"):
        expect(widget.locator("svg.marks").get_by_text(words, exact=True)).to_be_visible()
    assert widget.locator("svg.marks .mark-rect path").count() > 5
    expect(widget).to_contain_text("At 0s: 2 nodes, 2 pods, 0 Pending")
    new_node = widget.locator("svg:not(.marks)").get_by_text("work-new-1", exact=True)
    expect(new_node).to_have_count(0)
    cursor = widget.get_by_label("The slider's time").first
    start = cursor.get_attribute("transform")

    widget.get_by_role("button", name="Next event").click()
    expect(widget).to_contain_text("At 1m: 2 nodes, 3 pods, 1 Pending")

    handle, track = widget.locator(".noUi-handle"), widget.locator(".noUi-base")
    handle.drag_to(track, target_position={"x": track.bounding_box()["width"] * 0.8, "y": 1})
    expect(widget).to_contain_text("3 nodes, 2 pods, 0 Pending")
    expect(new_node.last).to_be_visible()
    expect(cursor).not_to_have_attribute("transform", start)

    widget.locator("[data-act^='pod ']").last.click()
    expect(widget.locator("[data-act^='pod ']").last).to_have_attribute("aria-pressed", "true")
