import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from builders import pod, workload

import kubeplace as kp

POOL = [{"name": "cpu", "count": 2, "cpu": 4, "memory": "16Gi", "price": 0.5}]


@pytest.fixture
def today():
    return kp.schedule(
        kp.from_frames(POOL).apply(workload("Deployment", "web", 2, cpu="2"), pod("huge", cpu="9"))
    ).cluster


def test_a_change_that_still_fits(today):
    result = kp.compare({"today": today, "plan": today.resize("cpu", 1)})
    assert result.fits and result
    assert result.summary.to_dict("index") == {
        "today": {"nodes": 2, "running": 2, "stuck": 1, "moved": 0, "price_per_hour": 1.0},
        "plan": {"nodes": 1, "running": 2, "stuck": 1, "moved": 1, "price_per_hour": 0.5},
    }
    assert result.moved[["scenario", "before", "after"]].to_numpy().tolist() == [["plan", "cpu-2", "cpu-1"]]
    assert not result.stuck["new"].any()


def test_a_change_that_does_not_fit(today):
    result = kp.compare({"today": today, "<helm>": today.apply(workload("Deployment", "web", 3, cpu="3"))})
    assert not result.fits and not result
    assert result.stuck.query("new")["owner"].tolist() == ["Deployment/default/web"]
    assert "Deployment/default/web has 1 more pod stuck: 0/2 nodes" in repr(result)
    assert "<helm>" not in result._repr_html_() and "&lt;helm&gt;" in result._repr_html_()


def test_a_lost_pod_is_a_problem_and_an_unchecked_one_is_not_checked(today):
    today = today.apply(pod("bare", nodeName="cpu-2"))
    claimed = pod("db", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    both = kp.compare({"today": today, "a": today.delete("node/cpu-2"), "b": today.apply(claimed)})
    (lost,), (unchecked,) = both.problems, both.unchecked
    assert lost.startswith("a: ") and "default/bare" in lost
    assert unchecked.startswith("b: Pod/default/db may not fit. Not checked")


def test_runs():
    jobs = pd.DataFrame({"name": ["a", "b"], "cpu": 4, "memory": "1Gi", "submit": 0, "duration": 3600})
    cluster = kp.from_frames(POOL)
    runs = {"two": kp.simulate(cluster, jobs=jobs), "one": kp.simulate(cluster.resize("cpu", 1), jobs=jobs)}
    result = kp.compare(runs | {"big": kp.simulate(cluster, jobs=jobs.assign(cpu=[4, 5]))})
    assert result.summary.loc[["two", "one"], ["cost", "wait_median"]].to_numpy().tolist() == [[1, 0], [1, 1800]]
    assert result.problems and all(problem.startswith("big: ") for problem in result.problems)
    assert "Cost" in set(result.chart().data["panel"])


@pytest.mark.parametrize("scenarios", [[], {"one": 1}, {"a": 1, "b": 2}])
def test_bad_scenarios(scenarios):
    with pytest.raises(kp.InputError):
        kp.compare(scenarios)


def study_on(cluster):
    def study(nodes, cpu):
        return {"fit": kp.capacity(cluster.resize("cpu", nodes), {"cpu": cpu}).count, "nodes": nodes}

    return study


def check_sweep(executor):
    table = kp.sweep(study_on(kp.from_frames(POOL)), {"nodes": [1, -1, 3], "cpu": {"small": 1, "large": 4}}, executor)
    assert list(table.columns) == ["nodes", "cpu", "fit", "error"]
    assert table.dropna(subset="fit")[["nodes", "cpu", "fit"]].to_numpy().tolist() == [
        [1, "small", 4],
        [1, "large", 1],
        [3, "small", 12],
        [3, "large", 3],
    ]
    assert table["error"].notna().tolist() == [False, False, True, True, False, False]
    assert table["error"][2].startswith("InputError: size")


def test_sweep_here_and_on_threads():
    check_sweep(None)
    with ThreadPoolExecutor(2) as executor:
        check_sweep(executor)


def test_sweep_on_a_real_dask_cluster(unavailable, tmp_path):
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        unavailable("Dask is not installed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path, "threads_per_worker": 1}
    with (
        LocalCluster(
            n_workers=2, processes=True, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
        ) as dask,
        Client(dask) as client,
    ):
        check_sweep(client.get_executor())
        table = kp.sweep(
            lambda value: {"got": 1}, {"value": {"plain": 1, "lock": threading.Lock()}}, client.get_executor()
        )
    assert table["error"].notna().tolist() == [False, True]


def test_odd_results():
    table = kp.sweep(lambda x: [{"x": 7, "error": 0.1}, 5][x], {"x": [0, 1]})
    assert table.loc[0, ["x", "x_result", "error_result"]].tolist() == [0, 7, 0.1]
    assert "returned a int" in table["error"][1]


@pytest.mark.parametrize("grid", [{}, {"x": "abc"}, {"x": 3}, {"x": []}, {"error": [1]}])
def test_bad_grids(grid):
    with pytest.raises(kp.InputError):
        kp.sweep(dict, grid)
