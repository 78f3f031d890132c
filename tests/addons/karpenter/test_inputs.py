import copy
import pickle
import shutil

import pytest
import yaml
from builders import placed, pod
from node_pools import TYPES, app, fleet, machine, play, pool, rule

import kubeplace as kp
from benchmarks import karpenter as benchmark
from benchmarks.support.measure import Options
from kubeplace.cli import main


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"after": "soon"}, "consolidateAfter: must be like 30s"),
        ({"template": {"expireAfter": "30d"}}, "expireAfter: must be like"),
        ({"template": {"expireAfter": "999999999h"}}, "at most 100 years"),
        ({"disruption": {"budgets": [{"nodes": "110%"}]}}, "nodes: must be like"),
        ({"disruption": {"budgets": [{"nodes": "0", "schedule": "@daily"}]}}, "duration: is required with schedule"),
        ({"disruption": {"budgets": [{"nodes": "0", "schedule": "9 to 5", "duration": "1h"}]}}, "no cron schedule"),
        ({"disruption": {"budgets": [{"nodes": "0", "reasons": ["empty"]}]}}, "Did you mean 'Empty'"),
        ({"requirements": [rule("cores", "Gte", "many")]}, "one whole number"),
        ({"requirements": [rule("family", "In", "c", minValues=2)]}, "more than the number of values"),
        ({"requirements": [rule("kubernetes.io/hostname", "Exists")]}, "set by Karpenter"),
        ({"weight": 0}, "from 1 to 100"),
    ],
)
def test_a_bad_pool_is_refused(settings, words):
    with pytest.raises(kp.InputError, match=words):
        kp.load(pool(**settings))


def test_a_pool_of_v1beta1_is_read():
    old = pool(disruption={"consolidationPolicy": "WhenUnderutilized", "expireAfter": "1h"}, after="0s")
    run = play(placed(old | {"apiVersion": "karpenter.sh/v1beta1"}, machine("m0"), app("web")), until="61m")
    assert [detail.split(",")[0] for detail in run.events[run.events["event"] == "scale_down"]["detail"]] == [
        "it is underutilized",
        "it expired after 1h",
    ]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"preference_polcy": "Ignore"}, "Did you mean 'preference_policy'"),
        ({"preference_policy": "ignore"}, "must be Respect or Ignore"),
        ({"feature_gates": "SpotToSpot=true"}, "Did you mean 'SpotToSpotConsolidation'"),
        ({"feature_gates": "NodeRepair"}, "must be true or false"),
        ({"start_time": "tonight"}, "date and time"),
        ({"boot": "soon"}, "is not a time"),
        ({"instance_types": [{"name": "a"}]}, "cpu"),
    ],
)
def test_a_bad_setting_is_refused(flags, words):
    with pytest.raises(kp.InputError, match=words):
        kp.Karpenter(**flags)


def test_a_gate_that_is_not_modelled_is_not_checked():
    assert "NodeRepair" in play(pool(), feature_gates={"NodeRepair": True}).unchecked[0]


def test_one_karpenter_serves_many_runs_and_can_be_copied():
    karpenter, cluster = kp.Karpenter(TYPES), kp.example("node-pools")
    first = kp.simulate(cluster, autoscaler=karpenter)
    for other in (karpenter, copy.deepcopy(karpenter), pickle.loads(pickle.dumps(karpenter))):
        assert kp.simulate(cluster, autoscaler=other).events.equals(first.events)
    assert pickle.loads(pickle.dumps(first)).kept == first.kept


def test_a_cluster_with_new_nodes_and_claims_saves_and_opens(tmp_path):
    cluster = play(pool(), app("web", 3, cpu="1")).cluster
    cluster.save(tmp_path / "cluster.json")
    opened = kp.load(tmp_path / "cluster.json")
    assert (opened.notes, fleet(play(opened))) == ([], {"compute-4": 1})


def test_the_scenario_file(tmp_path, capsys):
    def run(scenario):
        (tmp_path / "scenario.yaml").write_text(yaml.safe_dump(scenario))
        return main(["simulate", str(tmp_path / "cluster.yaml"), str(tmp_path / "scenario.yaml"), "--events"])

    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump_all([pool(), pod("p", cpu="3")]))
    shutil.copy(TYPES, tmp_path / "types.csv")
    flags = {"batch-idle-duration": "3s"}
    assert run({"karpenter": {"instance_types": "types.csv", "boot": "2m", "flags": flags}}) == 0
    assert "123  node_added" in capsys.readouterr().out
    assert run({"karpenter": None}) == 1
    assert "no instance type is known" in capsys.readouterr().out
    assert run({"karpenter": None, "autoscaler": None}) == 2
    assert run({"karpenter": {"flags": {"boot": 1}}}) == 2
    assert run({"karpenter": {"instance_types": "missing.csv"}}) == 2


def test_the_benchmark_runs_at_a_small_size():
    lines = list(benchmark.run(Options(scale=0.006)))
    assert all("ratio: " in line for line in lines)
    assert "6 nodes tried and kept" in lines[-1]
