"""`pending`, `audit` and `sweep` are DataFrames that lead with their answer and cut nothing in silence."""

import copy
import pickle

import pandas as pd
import pytest
from builders import node, pod, workload
from explorer_user import text_of

import kubeplace as kp
from kubeplace.core.display import html


def shown(table):
    """As a terminal shows it, and as a notebook does before anything is unfolded."""
    return repr(table), " ".join(text_of(table._repr_html_().partition("<details")[0]).split())


def test_pending_leads_with_the_count_and_shows_whole_reasons():
    table = kp.pending(kp.example())
    for text in shown(table):
        assert text.startswith(f"{table['pods'].sum()} pods of {len(table)} workloads are stuck.")
        assert all(row.detail in text and row.message in text for row in table.itertuples())


def test_it_stays_a_dataframe_and_a_part_of_it_claims_nothing():
    table = kp.pending(kp.load(node("n"), workload("Deployment", "api", 1, cpu="9")))
    assert isinstance(table, pd.DataFrame) and repr(table).startswith("1 pod of 1 workload is stuck.")
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table) and copy.deepcopy(table).equals(table)
    assert all("stuck" not in text for text in shown(table[table["pods"] > 1]))
    assert all(table["message"][0] in text for text in shown(table[["workload", "message"]]))
    changed = pickle.loads(pickle.dumps(table))
    changed.loc[1] = changed.loc[0]
    assert all("stuck" not in text for text in shown(changed))
    del table["cause"]
    assert all(table["message"][0] in text for text in shown(table))


def test_audit_shows_every_disagreement_among_many_rows():
    def stuck(i, message):
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
        made = pod(f"p{i}", cpu="9") | {"status": {"phase": "Pending", "conditions": [condition]}}
        return made | {"metadata": made["metadata"] | {"uid": str(i)}}

    said = {True: "1 Insufficient cpu", False: "1 Insufficient memory"}
    pods = [stuck(i, f"0/1 nodes are available: {said[not 20 <= i < 50]}.") for i in range(74)]
    table = kp.audit(kp.load(node("n"), pods))
    for text in shown(table):
        assert text.startswith("Of 74 Pending pods, 30 disagree with the real scheduler, 44 agree.")
        assert all(f"default/p{i} " in text for i in range(20, 50))
    assert "and 44 more in the table" in repr(table) and "default/p73" in table._repr_html_()
    assert table["pod"].tolist() == [f"default/p{i}" for i in range(74)]


def test_sweep_shows_why_a_combination_failed():
    reason = "no node offers that many GPUs, <b>however long one waits for one to come free"

    def study(gpus):
        if gpus == 70:
            raise ValueError(reason)
        return {"wait": gpus / 3}

    for text in shown(kp.sweep(study, {"gpus": range(80)})):
        assert text.startswith("80 combinations, of which 1 failed.") and reason in text


@pytest.mark.parametrize("count", [3, 30, 600])
def test_a_list_is_whole_or_says_where_the_rest_is(count):
    lines = [f"line {i}." for i in range(count)]
    for markup in (html.notes(lines, where="there"), html.table(pd.DataFrame({"a": lines}), where="there")):
        missing = sum(line not in markup for line in lines)
        assert not missing or f"and {missing} more in there" in markup


def test_no_table_cuts_a_reason():
    cluster = kp.example()
    tables = (
        kp.explain(cluster, "ml/train").reasons,
        kp.schedule(cluster).pods.dropna(subset="message"),
        kp.compare({"now": cluster, "later": cluster.cordon("general-1")}).stuck,
        kp.simulate(cluster).pending,
    )
    for table in tables:
        table = table.head(10)
        long = [cell for cell in table.to_numpy().flat if isinstance(cell, str) and len(cell) > 50]
        assert long and all(" ".join(cell.split()) in text for cell in long for text in shown(table))
    assert pd.get_option("display.max_colwidth") == 50
