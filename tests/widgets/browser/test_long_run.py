"""A long `schedule` in JupyterLab: its progress bar, the stop button, and the result."""

import nbformat
from playwright.sync_api import expect

SLOW_RUN = """
import time
import kubeplace as kp
from kubeplace.core.scheduler.scheduler import Scheduler

cluster = kp.from_frames(
    [{"name": "work", "count": 20, "cpu": 8, "memory": "32Gi", "pool": "work"}],
    [{"name": "web", "replicas": 2000, "cpu": "100m", "memory": "128Mi"}],
)
pauses, bind = iter([0, 0.2, 0]), Scheduler.bind

def place():
    pause = next(pauses)  # only the second run is slow, on any machine
    Scheduler.bind = lambda *given: time.sleep(pause) or bind(*given)
    return kp.schedule(cluster)
"""


def test_a_long_run_shows_a_bar_and_survives_the_stop_button(lab):
    page = lab(SLOW_RUN, "place()")
    cell = page.locator(".jp-CodeCell").nth(1)
    output = cell.locator(".jp-OutputArea")
    expect(output).to_contain_text("1,600 of 2,000 pods placed, 400 left Pending.")
    first = output.locator("table").all_inner_texts()

    def run_again():
        cell.locator(".cm-content").click()
        page.keyboard.press("Control+Enter")

    run_again()
    expect(output).to_contain_text("Placing")
    expect(output).to_contain_text("/2000")
    page.command("notebook:interrupt-kernel")
    expect(output).to_contain_text("KeyboardInterrupt")
    expect(output).not_to_contain_text("/2000")

    run_again()
    expect(output.get_by_alt_text("Requested against allocatable in each pool")).to_be_visible()
    assert output.locator("table").all_inner_texts() == first != []


def test_a_bar_leaves_nothing_in_the_saved_notebook(lab):
    page = lab(
        "import time\nfrom kubeplace.core.model import progress\n"
        "with progress('Placing', 30, 'pod') as step:\n    for _ in range(30):\n        time.sleep(0.15), step()\n"
        "print('done', 1 + 1)"
    )
    output = page.locator(".jp-OutputArea")
    expect(output).to_have_text("done 2")
    page.command("docmanager:save")
    bar, _ = nbformat.read(page.notebook, 4).cells[0].outputs
    assert set(bar.data.values()) == {""}
