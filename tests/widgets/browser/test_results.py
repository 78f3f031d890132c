"""Results in a cell of real JupyterLab, and the report in a browser."""

from builders import CASES
from measures import brightness, scrolls_sideways, smallest_text, spilling_text
from playwright.sync_api import expect

import kubeplace as kp


def test_results_show_themselves(lab):
    page = lab(
        "import kubeplace as kp\ncluster = kp.example('dedicated-gpu')\nkp.explain(cluster, 'train')",
        "kp.pending(cluster)",
        "kp.report(cluster, 'stuck pods.html')",
        "kp.explain(cluster, 'ml/trian')",
    )
    explanation, table, report, error = (page.locator(".jp-OutputArea").nth(i) for i in range(4))
    expect(error).to_contain_text("Did you mean 'ml/train'?")
    assert len(error.inner_text().strip().splitlines()) == 2
    expect(table).to_contain_text("1 pod of 1 workload is stuck.")
    expect(table).to_contain_text(kp.pending(kp.example("dedicated-gpu"))["message"][0])

    picture = explanation.locator("img:visible")
    assert brightness(picture) > 240
    page.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    in_the_dark = brightness(picture)
    page.command("apputils:change-theme", theme="JupyterLab Light")
    assert in_the_dark < 40

    page.set_viewport_size({"width": 570, "height": 1200})
    expect(picture).to_have_js_property("naturalWidth", 340)
    assert picture.bounding_box()["width"] >= 340

    report.get_by_role("link").click()
    expect(page.frame_locator(".jp-HTMLViewer iframe").locator("h1")).to_have_text("1 pod of 1 workload is stuck.")


def test_a_report_opens_offline_and_on_a_phone(page, tmp_path):
    report = kp.report(kp.load(CASES / "inputs/dump.json.gz"), tmp_path / "report.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.path.as_uri())
    assert page.locator("section").count() == 16 and len(requests) == 1
    page.get_by_role("link", name="ml/forgot-toleration").click()
    expect(page.locator("section:target pre").first).to_contain_text("kubectl patch")
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    for width in (1440, 768, 360, 320):
        page.set_viewport_size({"width": width, "height": 740})
        expect(page.locator("section:target svg:visible [data-reason=taint]").first).to_be_visible()
        size, words = smallest_text(page.locator("body"))
        assert size >= 11, words
        assert not scrolls_sideways(page.locator("html")) and spilling_text(page.locator("body")) == []


def test_a_run_and_the_charts_fit_their_cells(lab):
    page = lab(
        "import kubeplace as kp\nrun = kp.simulate(kp.example(), kp.at(60).fail('general-2'))\nrun",
        "run.chart()",
        "kp.compare({'the cluster as it is on a Monday': kp.example(), 'without general-2': run}).chart()",
    )
    page.command("application:toggle-left-area")
    page.set_viewport_size({"width": 1300, "height": 2000})
    expect(page.locator("svg.marks")).to_have_count(2)
    outputs = page.locator(".jp-OutputArea-output")
    expect(outputs.first.locator("img:visible")).to_have_js_property("naturalWidth", 900)
    assert not any(map(scrolls_sideways, outputs.all()))

    page.command("application:toggle-left-area")
    page.set_viewport_size({"width": 640, "height": 2000})
    expect(outputs.first.locator("img:visible")).to_have_js_property("naturalWidth", 420)
    assert not scrolls_sideways(outputs.first)
