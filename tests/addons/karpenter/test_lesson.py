"""What the lesson "Which nodes should we have?" claims is so in the outputs beside the claims."""

import nbformat
import pandas as pd
import pytest
from builders import ROOT

LESSON = ROOT / "notebooks/10-which-nodes.ipynb"


@pytest.mark.slow
def test_the_lessons_claims():
    lesson = {}
    with pd.option_context("display.max_colwidth", 50):  # the lesson changes it
        for cell in nbformat.read(LESSON, as_version=4).cells:
            if cell.cell_type == "code":
                exec(cell.source, lesson)
    assert lesson["evening"].summary["nodes_removed"] == 0
    night = lesson["night"]
    assert (night.summary["nodes_removed"], night.events.query("event == 'scale_down'")["time"].min() // 3600) == (4, 2)
    services = night.availability.set_index("workload").filter(regex="web|api|ledger", axis=0)
    assert (services["outage"].sum(), services["min_ready"]["Deployment/shop/web"]) == (0, 7)
    large = lesson["morning"].query("cpu > 15")["node"].map(night.kept).tolist()
    assert ("do-not-disrupt" in large[0], "shop/ledger" in large[1], len(large)) == (True, True, 2)
    assert list(lesson["prices"].values()) == sorted(set(lesson["prices"].values()), reverse=True)
