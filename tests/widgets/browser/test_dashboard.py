"""The explorer and the timelines in real Voila."""

import re

from builders import ROOT
from playwright.sync_api import expect

DASHBOARD = ROOT / "notebooks/dashboard.ipynb"


def test_the_dashboard_answers_clicks(voila):
    with voila(DASHBOARD) as page:
        explorer = page.locator(".kp-explorer")
        explorer.get_by_role("button", name="Graph ▸").click()
        explorer.locator("[data-act='pod ml/train']").click()
        expect(explorer.locator(".kp-title")).to_have_text("ml/train: 0 of 22 nodes fit")
        explorer.get_by_label("gpu=true:NoSchedule", exact=True).last.click()
        expect(explorer.locator("[data-reason=fits]")).to_be_visible()

        explorer.get_by_role("button", name="Simulate…").click()
        explorer.locator("select[name=action]").select_option("Fail")
        zone = explorer.locator("select[name=nodes] option", has_text="zone zone-a").text_content()
        explorer.locator("select[name=nodes]").select_option(zone)
        explorer.get_by_role("button", name="Play", exact=True).click()
        expect(page.locator(".kp-picture")).to_contain_text("zone-a fails at 1m")
        expect(page.get_by_text("At 0s: 22 nodes")).to_be_visible()
        page.get_by_role("button", name="Next event").click()
        expect(page.get_by_text("At 0s: 22 nodes")).to_have_count(0)
        expect(page.get_by_text(re.compile(r" in \.[a-z]")).filter(visible=True)).to_have_count(0)
    assert [url for url in page.outside if "fontawesome" not in url.replace("-", "")] == []
