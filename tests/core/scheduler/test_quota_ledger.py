"""The quotas' ledger follows the pods without counting them again."""

import random

import pytest
from builders import node, pod
from snapshots import manifest

import kubeplace as kp
from kubeplace.core.admission import quotas
from kubeplace.core.cluster import store_of
from kubeplace.core.io import read_config
from kubeplace.core.model import Pod
from kubeplace.core.scheduler import Scheduler
from kubeplace.core.simulation.world import with_status


def quota(used=None, **hard):
    made = manifest("ResourceQuota", "cap", "v1", "default", spec={"hard": hard}, status={"used": used or {}})
    return made | {"metadata": made["metadata"] | {"uid": "cap"}}


def stored(obj):
    return obj | {"metadata": obj["metadata"] | {"uid": obj["metadata"]["name"], "namespace": "default"}}


def on_n(obj):
    return obj | {"spec": obj["spec"] | {"nodeName": "n"}}


@pytest.mark.parametrize("seed", range(30))
def test_it_agrees_with_a_new_count_after_every_change(seed):
    rng = random.Random(seed)
    running = [stored(on_n(pod(f"old-{i}", cpu="1"))) for i in range(3)]
    wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    old, new = (manifest("PersistentVolumeClaim", name, "v1", "default", spec=wanted) for name in ("old", "new"))
    cap = quota({"cpu": "3"}, cpu="7", persistentvolumeclaims="2")
    cluster = kp.load(node("n", "99"), running, cap, stored(old), new)
    scheduler = Scheduler(store_of(cluster).copy(), read_config(None))
    state, store = scheduler.state, scheduler.store
    for step in range(60):
        chosen = rng.choice([*store.pods.values(), None])
        if chosen is None or rng.random() < 0.4:
            claims = rng.choice([[], [], ["old"], ["new"]])
            volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
            new = pod(f"new-{step}", cpu=rng.choice("123"), volumes=volumes)
            state.put(Pod.of(new | {"metadata": new["metadata"] | {"namespace": "default"}}))
        elif chosen.waiting and rng.random() < 0.3:
            state.put(with_status(chosen, nominatedNodeName="n"))
        elif chosen.waiting and chosen.key not in scheduler.over_quota("default"):
            state.put(chosen.bound_to("n"))
        elif rng.random() < 0.8:
            state.remove(chosen.key)
        else:
            state.put(chosen.unbound())
        assert scheduler.over_quota("default") == quotas.refused_by_quota(store, "default")


def test_a_rollout_counts_the_pods_only_a_few_times(monkeypatch):
    template = {"metadata": {"labels": {"app": "api"}}, "spec": pod("api", cpu="1m")["spec"]}
    spec = {"replicas": 100, "selector": {"matchLabels": {"app": "api"}}, "template": template}
    spec["strategy"] = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    api = manifest("Deployment", "api", "apps/v1", "default", spec=spec)
    cluster = kp.schedule(kp.load(node("n", memory="99Ti", pods="200"), api, quota(pods="500"))).cluster
    counts, count = [], quotas._trackers_and_pods
    monkeypatch.setattr(quotas, "_trackers_and_pods", lambda *given: counts.append(1) or count(*given))
    assert kp.simulate(cluster, kp.at(0).restart("deployment/api"), startup="1s").ok
    assert len(counts) < 10


def test_the_reported_usage_does_not_come_back_when_the_snapshots_pods_are_gone(tmp_path):
    cluster = kp.load(stored(node("n", "9")), stored(on_n(pod("old", cpu="3"))), quota({"cpu": "3"}, cpu="4"))
    emptied = cluster.delete("pod/old")
    emptied.save(tmp_path / "saved.json")
    for each in (emptied, kp.load(tmp_path / "saved.json")):
        assert not kp.schedule(each.apply(pod("new", cpu="4"))).problems
        assert kp.schedule(each.apply(pod("new", cpu="5"))).problems
