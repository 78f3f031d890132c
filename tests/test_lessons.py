"""What the lessons claim is so in the outputs beside the claims."""

from pathlib import Path

import nbformat
import pytest

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"


def cells_of(prefix):
    (path,) = NOTEBOOKS.glob(f"{prefix}*.ipynb")
    return [cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


def variables(cells, **given):
    for source in cells:
        exec(source, given)
    return given


def test_prefer_no_schedule_costs_300_points_against_the_row_above():
    rows = variables(cell for cell in cells_of("02") if cell[0] != "%")["rows"]
    assert rows["no taint"]["cpu-2"] - rows["PreferNoSchedule"]["cpu-2"] == 300
    assert [row["pods evicted"] for row in rows.values()] == [0, 0, 0, 1]


def test_only_the_drain_keeps_to_the_budget_and_the_dead_node_costs_most():
    rows = variables(cells_of("05"))["rows"]
    assert [row["fewest of 12 serving"] for row in rows.values()] == [11, 10, 10]
    assert [row["each pod is down for (s)"] for row in rows.values()] == [30, 30, 385]


@pytest.mark.slow
def test_the_study_covers_one_week_in_which_packing_helps_and_autoscaling_wins():
    lesson = variables(cells_of("06")[:-1])
    results = lesson["results"].set_index(["fleet", "profile"])
    assert results["error"].isna().all()
    assert (results["jobs_finished"] == lesson["COUNT"]).all()
    assert results["cost"]["6 nodes", "pack"] == 6 * 7 * 24 * lesson["PRICE"]
    waits = results["8_gpu_mean_wait_minutes"].unstack()
    assert (waits["pack"] < waits["spread"]).all()
    assert results["cost"].idxmin()[0] == results["wait_p95_minutes"].idxmin()[0] == "1 to 8 nodes"


def test_the_dashboard_shows_nothing_but_the_explorer_which_follows_an_upload():
    first, last = cells_of("dashboard")
    assert "stuck" in repr(eval(last, variables([first])))


def test_only_a_quota_and_a_node_together_end_most_of_the_waiting():
    lesson = variables(cells_of("09"))
    assert lesson["copies"].tolist() == [2, 3, 4]
    assert repr(lesson["rush"]).startswith("Deadlock")
    queues = lesson["today"].queues.set_index("cluster_queue")
    assert (queues["wait_max"]["language"], queues["preemptions"]["vision"]) == (0, 2)
    lost = lesson["waits"] / lesson["waits"].loc["today"]
    assert lost["waiting for quota"]["a larger quota"] < 0.7
    assert lost["in all"]["both"] < 0.3 and lost["in all"][["a larger quota", "another node"]].min() > 0.9


def test_the_h100_outscores_two_a100s_and_the_whole_gpu_waits_for_its_half(capsys):
    serve = variables(cells_of("03")[:-1])["serve"]
    assert serve.devices.groupby(["node", "request"]).size().to_dict() == {
        ("a100-1", "gpu/a100"): 2,
        ("h100-1", "gpu/h100"): 1,
    }
    printed = capsys.readouterr().out
    assert "best: ['h100-1']" in printed
    assert "blocked by the partitions of ml/notebook\nml/embed: 1 of 4 nodes fit" in printed
    assert "on the pod:   stuck\nin the claim: fits" in printed


def test_three_fixes_clear_the_review_and_only_that_of_search_costs_money():
    lesson = variables(cells_of("11"))
    assert [(finding.kind, finding.event, finding.workload) for finding in lesson["review"].findings] == [
        ("outage", "node", "Deployment/shop/cart"),
        ("outage", "spot", "Deployment/search/search"),
        ("drain", None, "Deployment/billing/payments"),
    ]
    steps = [(step["findings"], step["nodes"], step["per month"]) for step in lesson["steps"]]
    assert steps == [(3, 5, 1095), (2, 5, 1095), (1, 7, 1496), (0, 7, 1496)]
    spread, on_demand = (lesson["monthly"](fix.cluster) for fix in lesson["search"].fixes)
    assert spread < on_demand
    today, fixed = (bill.set_index("namespace")["per_month"] for bill in lesson["bills"].values())
    assert today.idxmax() == "(idle)"
    assert (fixed - today)["(idle)"] > (fixed - today).sum() / 2
