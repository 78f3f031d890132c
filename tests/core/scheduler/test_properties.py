"""What must hold for any cluster."""

import json
import os
import subprocess
import sys

import pytest
from builders import node, pod
from hypothesis import given, settings
from hypothesis import strategies as st

import kubeplace as kp
from conformance.generate.scenarios import THEMES, scenario
from kubeplace.core.cluster.cluster import store_of
from kubeplace.core.io.config import read_config
from kubeplace.core.model.pod_specs import SCORED
from kubeplace.core.model.taints import EFFECTS
from kubeplace.core.scheduler.cache import state
from kubeplace.core.scheduler.plugins.pod_topology_spread import domains_in
from kubeplace.core.scheduler.queue import place_all
from kubeplace.core.scheduler.scheduler import Scheduler

seeds = st.integers(0, 10**6)
keys, values = st.sampled_from("abc"), st.sampled_from(["", "x", "y"])
taints = st.dictionaries(st.tuples(keys, st.sampled_from(EFFECTS)), values, max_size=3).map(
    lambda drawn: [f"{key}={value}:{effect}" for (key, effect), value in drawn.items()]
)
effects = {"effect": st.sampled_from(EFFECTS)}
tolerations = st.one_of(
    st.fixed_dictionaries({"key": keys, "value": values}, optional=effects),
    st.fixed_dictionaries({"operator": st.just("Exists")}, optional={"key": keys, **effects}),
)


def queued(theme, seed):
    """A scenario's objects with all its new pods Pending at once, each with some twins, and its configuration."""
    drawn = scenario(theme, seed, steps=14)
    pods = [step["pod"] for step in drawn["steps"] if "pod" in step]
    twins = [p | {"metadata": p["metadata"] | {"name": f"{p['metadata']['name']}-{i}"}} for i in range(3) for p in pods]
    scaled = any("scale" in step for step in drawn["steps"])
    objects = [
        obj | {"spec": obj["spec"] | {"replicas": 12}} if scaled and "replicas" in obj.get("spec", {}) else obj
        for obj in drawn["objects"]
    ]
    return objects + twins, drawn["config"]


class Watched(Scheduler):
    """Holds each decision, made with all that a long run remembers, to that of a scheduler that starts afresh."""

    def afresh(self):
        fresh = self.fork()
        assert not fresh.state.cached_entries()
        return fresh

    def choose(self, pod):
        chosen, framework = super().choose(pod), self.afresh().framework_for(pod)
        feasible = framework.feasible(pod)
        rows = feasible.rows
        assert self.framework_for(pod).feasible(pod).rows.tolist() == rows.tolist()
        if len(rows):
            totals = sum(framework.scores(feasible).values(), 0 * rows)
            top = rows[totals == totals.max()].tolist()
            assert self.framework_for(pod).best(pod).tolist() == top
            assert self.state.table.rows[chosen] in top
        else:
            assert chosen is None
            assert self.no_fit(pod) == self.afresh().no_fit(pod)
        return chosen


@pytest.mark.parametrize("theme", THEMES)
@settings(max_examples=5)
@given(seed=seeds)
def test_nothing_remembered_changes_an_answer(theme, seed):
    objects, config = queued(theme, seed)
    scheduler = Watched(store_of(kp.load(objects)).copy(), read_config(config))
    outcome = place_all(scheduler)
    assert len(outcome.stuck) == sum(pod.waiting for pod in scheduler.store.pods.values())
    for key in outcome.stuck:
        assert scheduler.afresh().choose(scheduler.store.pods[key]) is None


@settings(max_examples=25)
@given(theme=st.sampled_from(["resources", "neighbours", "workloads", "storage", "preemption"]), seed=seeds)
def test_no_binding_overcommits_a_node(theme, seed):
    done = kp.schedule(kp.load(queued(theme, seed)[0]))
    store = store_of(done.cluster)
    for key, name in done.pods.dropna(subset="node")[["pod", "node"]].itertuples(index=False):
        on_node = [other for other in store.pods.values() if other.occupied_node == name]
        for resource in store.pods[key].demand.keys() - SCORED.values():
            assert sum(other.demand.get(resource, 0) for other in on_node) <= store.nodes[name].allocatable[resource]


@given(st.lists(taints, min_size=1, max_size=5), st.lists(tolerations, max_size=3), tolerations)
def test_a_toleration_never_shuts_a_node(taint_lists, held, another):
    nodes = [node(f"n{i}", taints=each) for i, each in enumerate(taint_lists)]
    cluster = kp.load(nodes, pod("fewer", tolerations=held), pod("more", tolerations=[*held, another]))
    assert set(kp.explain(cluster, "default/fewer").feasible) <= set(kp.explain(cluster, "default/more").feasible)


@settings(max_examples=20)
@given(seed=seeds)
def test_spread_takes_in_the_same_nodes_one_by_one_as_all_at_once(seed):
    store = store_of(kp.load(queued("neighbours", seed)[0]))
    state = Scheduler(store.copy(), kp.Profile()).state
    for spec in {each.spec for each in store.pods.values()}:
        for scope in (rule.scope(spec.spread, spec.node_rules, spec.tolerations) for rule in spec.spread):
            assert domains_in(state, scope).present.tolist() == [*map(scope.includes_node, state.table.nodes)]


def test_the_result_is_the_same_under_any_hash_seed():
    program = (
        "import json, sys, kubeplace as kp\n"
        "for objects, config in json.load(sys.stdin):\n"
        "    done = kp.schedule(kp.load(objects), config=config, seed=7)\n"
        "    print(done.pods.to_csv(), done.preempted.to_csv(), done.notes, done.cluster.manifests())"
    )
    cases = json.dumps([queued(theme, seed) for theme in THEMES for seed in (1, 2)])
    first, *others = (
        subprocess.check_output(
            [sys.executable, "-c", program], input=cases, text=True, env=os.environ | {"PYTHONHASHSEED": hash_seed}
        )
        for hash_seed in ("0", "1", "4242")
    )
    assert ",node-0" in first
    assert others == [first, first]


def test_caches_stay_bounded_and_harmless_when_every_spec_differs(monkeypatch):
    cluster = kp.load([node(f"n{i}") for i in range(9)], [pod(f"p{i}", memory=f"{100 + i}Mi") for i in range(200)])
    roomy = kp.schedule(cluster).pods
    monkeypatch.setattr(state, "_MEMO_CELLS", 300)
    scheduler, sizes = Scheduler(store_of(cluster).copy(), kp.Profile()), []
    outcome = place_all(scheduler, lambda: sizes.append(scheduler.state.cached_entries()))
    assert max(sizes) < 40
    assert list(outcome.bound.items()) == list(zip(roomy["pod"], roomy["node"], strict=True))
