import pickle
import re

import pytest

import kubeplace as kp
from kubeplace.questions.rightsize import savings

BIG = {"name": "big", "cpu": 8, "memory": "32Gi", "price": 1}
TYPES = [
    BIG,
    {"name": "lean", "cpu": 8, "memory": "8Gi", "price": 0.8, "spot_price": 0.4},
    {"name": "arm", "cpu": 8, "memory": "8Gi", "price": 0.7, "spot_price": 0.3, "arch": "arm64"},
]


def today(*more):
    """Six nodes: two are empty, and four are half full."""
    nodes = [BIG | {"name": "n", "count": 6, "labels": "node.kubernetes.io/instance-type=big"}]
    pods = [{"name": f"p{i}", "cpu": 4, "memory": "1Gi", "node": f"n-{i}"} for i in range(1, 5)]
    return kp.from_frames(nodes, [*pods, *more])


def by_cause(plan):
    assert plan.savings["saving"].sum() == pytest.approx(plan.saving)
    return plan.savings.set_index("cause")["saving"].to_dict()


def test_each_cause_gets_only_what_needs_it():
    plan = kp.rightsize(today(), TYPES, spot=True, change_arch=True)
    assert by_cause(plan) == pytest.approx(
        {"idle nodes": 2, "packing": 2, "types": 0.4, "spot": 0.8, "architecture": 0.2}
    )
    assert "idle nodes -33%, packing -33%, types -7%, spot -13%, architecture -3%." in repr(plan)
    assert set(plan.savings["cause"]) < set(plan.chart().data["label"]) and len(plan.to_dict()["savings"]) == 5


def test_each_row_is_a_fleet_that_holds_the_pods_at_that_price():
    plan = kp.rightsize(today({"name": "waits", "cpu": 7, "memory": "1Gi"}), TYPES, spot=True, change_arch=True)
    for row in plan.savings.itertuples():
        fleet = plan.after(row.cause)
        assert len(fleet.pods) == 5 and fleet.pods["node"].notna().all()
        assert (fleet.nodes["cpu_requested"] <= fleet.nodes["cpu"]).all() and len(fleet.nodes) == row.nodes
        assert kp.cost(fleet)["per_hour"].sum() == pytest.approx(row.price)
    assert by_cause(plan)["idle nodes"] == 1  # the Pending pod needs the other empty node
    with pytest.raises(kp.InputError, match="They have idle nodes, packing"):
        plan.after("luck")


def test_todays_type_need_not_be_in_the_table():
    assert by_cause(kp.rightsize(today(), TYPES[1:])) == pytest.approx({"idle nodes": 2, "packing": 2, "types": 0.4})


def test_a_lower_price_for_the_same_type_is_not_packing():
    plan = kp.rightsize(today(), [BIG | {"price": 0.5}])
    assert by_cause(plan) == pytest.approx({"idle nodes": 2, "packing": 2, "types": 1})


def test_room_for_trouble_is_no_fault_of_the_types():
    plan = kp.rightsize(today(), [BIG], survive="node")
    assert by_cause(plan) == pytest.approx({"idle nodes": 2, "packing": 1, "types": 0})


def test_what_the_scheduler_needs_beyond_the_tight_fleet_is_a_row():
    pods = [{"name": f"p{i}", "cpu": 2, "memory": "1Gi", "node": "n-1"} for i in range(2)]
    nodes = [BIG | {"name": "n", "count": 4, "cpu": 4}]
    plan = kp.rightsize(kp.from_frames(nodes, [*pods, {"name": "z", "cpu": 4, "memory": "1Gi", "node": "n-2"}]))
    assert by_cause(plan) == pytest.approx({"idle nodes": 2, "packing": 0, "types": 0, "scheduler": -1})
    assert by_cause(plan.packed) == pytest.approx({"idle nodes": 2, "packing": 0, "types": 0})


def test_trimmed_requests_are_a_row_of_the_trimmed_plan():
    usage = [{"pod": f"p{i}", "cpu": 1, "memory": "1Gi"} for i in range(1, 5)]
    plan = kp.rightsize(today(), [BIG], usage)
    assert by_cause(plan.trimmed) == pytest.approx({"idle nodes": 2, "packing": 2, "types": 0, "requests": 1})


def test_without_prices_there_are_no_rows():
    assert kp.rightsize(kp.example("nearly-full")).savings.empty


def test_other_fleets_are_searched_for_late_once_and_only_if_needed(monkeypatch):
    searches, search = [], savings.FleetSearch
    monkeypatch.setattr(savings, "FleetSearch", lambda *given: searches.append(given) or search(*given))
    plan = kp.rightsize(today(), TYPES, spot=True, change_arch=True)
    assert not searches
    assert repr(plan) and plan.to_dict() and len(searches) == 3
    assert repr(kp.rightsize(today(), [BIG], spot=True, change_arch=True)) and len(searches) == 3


def test_nodes_for_pending_pods_are_a_row_of_their_own():
    plan = kp.rightsize(today({"name": "waits", "replicas": 3, "cpu": 7, "memory": "1Gi"}), [BIG]).packed
    assert by_cause(plan) == pytest.approx({"pending pods": -1, "idle nodes": 0, "packing": 2, "types": 0})
    assert plan.after("pending pods").pods["node"].notna().all()


def test_a_plan_can_be_pickled():
    plan = kp.rightsize(today(), TYPES)
    assert by_cause(pickle.loads(pickle.dumps(plan))) == by_cause(plan)


def test_a_plan_that_costs_more_than_today_says_which_pods_need_its_nodes():
    types = [{"name": "big", "cpu": 64, "memory": "256Gi", "gpu": 8, "price": 30}]
    small = {"name": "small", "replicas": 8, "cpu": 1, "memory": "1Gi", "gpu": 1, "node": "big-1"}
    whole = {"name": "whole", "replicas": 1, "cpu": 1, "memory": "1Gi", "gpu": 8, "node": "big-2"}
    plan = kp.rightsize(kp.from_frames([types[0] | {"count": 2}], [small, whole]), types)
    assert (plan.today_price, plan.packed.price, plan.price) == (60, 60, 270)
    assert re.search(r"pods of \S*whole fit only with more: above all 7 more big nodes, for 210", str(plan))
    advised = kp.rightsize(kp.from_frames([types[0] | {"count": 2}], [whole, small]), types)
    assert advised.price == 60 and "costs more" not in str(advised)
