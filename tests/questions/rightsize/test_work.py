"""The searches that `rightsize` can do without."""

from collections import Counter

import numpy as np
import pytest
from builders import HOST, REQUIRED, ZONE, node, workload

import kubeplace as kp
from kubeplace.questions.rightsize import filling, trials
from kubeplace.questions.rightsize import search as fleet_search
from kubeplace.questions.rightsize.planner import Planner
from kubeplace.questions.rightsize.solver import search
from kubeplace.questions.rightsize.solver.problem import Deadline, Packing

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
HARD = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
SHARED = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


def pools(count, sizes, counts, rooms, prices):
    """The same problem `count` times, each with offerings of its own."""
    return Packing(
        sizes=np.tile(np.array(sizes, dtype=float)[:, None], (count, 1)),
        counts=np.tile(counts, count),
        allowed_row=np.arange(count).repeat(len(sizes)),
        allowed=np.eye(count, dtype=bool).repeat(len(rooms), axis=1),
        room=np.tile(np.array(rooms, dtype=float)[:, None], (count, 1)),
        cost=np.tile(np.array(prices, dtype=float), count),
        is_kept=np.zeros(count * len(rooms), dtype=bool),
    )


@pytest.fixture
def integer_programs(monkeypatch):
    """How many items each one had."""
    sizes, solve = [], search.solve_integer
    monkeypatch.setattr(search, "solve_integer", lambda p, *rest: sizes.append((p.counts > 0).sum()) or solve(p, *rest))
    return sizes


def test_pools_that_share_no_pod_get_a_small_program_each(integer_programs):
    packing = pools(4, [3, 4], [3, 2], [10, 13], [1.01, 1.4])
    nodes = search.pack(packing, Deadline(60))
    assert (packing.counts_in(nodes) == packing.counts).all() and packing.cost_of(nodes) == pytest.approx(4 * 2.02)
    assert set(integer_programs) == {2}


def test_no_program_looks_for_a_saving_that_whole_nodes_cannot_have(integer_programs):
    packing = pools(1, [3, 4], [3, 2], [10, 20], [0.3, 0.6])
    assert packing.cost_of(search.pack(packing, Deadline(60))) == pytest.approx(0.6) and not integer_programs


@pytest.fixture
def trials_run(monkeypatch):
    """The names of the pods, and the number of nodes, in each trial of a cluster that is too large to repeat any."""
    found, schedule = [], trials.schedule

    def counting(planner, scheduler, pods, *choose):
        found.append(([each.name for each in pods], len(scheduler.store.nodes)))
        return schedule(planner, scheduler, pods, *choose)

    monkeypatch.setattr(filling, "_PLACEMENT_BUDGET", 0)
    monkeypatch.setattr(trials, "schedule", counting)
    return found


FOUR = [{"name": "four", "cpu": 4, "memory": "16Gi", "price": 1}]


def app(name, replicas, cpu, pool=None, **spec):
    selector = {"nodeSelector": {"pool": pool}} if pool else {}
    return workload("Deployment", name, replicas, cpu=cpu, memory="1Gi", **selector | spec)


def about(name, key):
    return {"labelSelector": {"matchLabels": {"app": name}}, "topologyKey": key}


def two_pools(*objects):
    return kp.load([node(pool + zone, labels={"pool": pool, ZONE: zone}) for pool in "ab" for zone in "xyz"], *objects)


def test_no_fleet_is_filled_twice(trials_run):
    plan = kp.rightsize(kp.load(app("small", 4, "1"), app("whole", 1, "4")), FOUR)
    fleets = [nodes for pods, nodes in trials_run if len(pods) == 5]
    assert len(plan.nodes) == 5 and len(fleets) == len(set(fleets)) > 2


@pytest.mark.parametrize(("survive", "placements"), [(None, 40), ("zone", 80)])
def test_a_pool_that_needs_more_nodes_costs_the_others_no_trial(trials_run, survive, placements):
    cluster = two_pools(app("web", 40, "1", "a"), app("small", 12, "1", "b"), app("whole", 1, "4", "b"))
    plan = kp.rightsize(cluster, FOUR, survive=survive)
    placed = Counter(name.partition("-")[0] for pods, _ in trials_run for name in pods)
    assert plan.ok and placed["web"] == placements and placed["small"] > 3 * 12


@pytest.mark.parametrize(
    ("tie", "count"),
    [
        ({}, 2),
        ({"affinity": {"podAntiAffinity": {REQUIRED: [about("api", HOST)]}}}, 2),
        ({"topologySpreadConstraints": [about("api", ZONE) | HARD]}, 2),
        ({"nodeSelector": {}}, 1),
        ({"affinity": {"podAffinity": {REQUIRED: [about("web", ZONE)]}}}, 1),
        ({"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": about("web", ZONE)}]}}}, 1),
        ({"topologySpreadConstraints": [about("web", ZONE) | HARD]}, 1),
        ({"topologySpreadConstraints": [about("api", ZONE) | HARD | {"nodeAffinityPolicy": "Ignore"}]}, 1),
        ({"volumes": SHARED}, 1),
    ],
)
def test_pools_are_tried_together_if_anything_ties_them(monkeypatch, tie, count):
    found, parts_of = [], fleet_search.parts_of
    monkeypatch.setattr(fleet_search, "parts_of", lambda *given: found.append(parts_of(*given)) or found[-1])
    agent = workload("DaemonSet", "agent", cpu="100m")
    kp.rightsize(two_pools(agent, app("web", 3, "1", "a", volumes=SHARED), app("api", 3, "1", "b", **tie)), FOUR)
    assert len(found[0]) == count


def test_an_outage_gets_all_the_spares_that_the_scheduler_needs():
    """Each spare attracts one of the small pods, which come first."""
    plan = kp.rightsize(two_pools(app("small", 36, "500m", "b"), app("whole", 3, "4", "b")), FOUR, survive="zone")
    assert plan.at_risk.empty and plan.packed.at_risk.empty


def test_nodes_move_to_other_zones_before_more_are_bought(monkeypatch):
    assign = Planner._assign_pods

    def lopsided(planner, *given):
        """As when the packing puts all pods that can go anywhere into one zone."""
        nodes = assign(planner, *given)
        for each in (each for each in nodes if all(p.name.startswith("any") for p in each.pods)):
            each.offering = 0
        return nodes

    monkeypatch.setattr(Planner, "_assign_pods", lopsided)
    zonal = app("zonal", 6, "2", "a", topologySpreadConstraints=[about("zonal", ZONE) | HARD])
    plan = kp.rightsize(two_pools(app("any", 6, "4", "a"), zonal), FOUR)
    assert plan.ok and plan.price == 9 and plan.nodes["zone"].value_counts().tolist() == [3, 3, 3]
