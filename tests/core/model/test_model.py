"""The values under the scheduler."""

import pickle

import pytest
from builders import node, pod, workload
from hypothesis import given
from hypothesis import strategies as st

import kubeplace as kp
from kubeplace.core import workloads
from kubeplace.core.cluster.cluster import store_of
from kubeplace.core.model import Pod, budgets
from kubeplace.core.model.pod_specs import demand_of, origin
from kubeplace.core.model.quantities import amount, quantity
from kubeplace.core.model.selectors import Selector
from kubeplace.core.model.taints import Taint, Toleration


def container(name, cpu, **fields):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **fields}


@pytest.mark.parametrize(
    ("resource", "text", "value"),
    [
        ("cpu", "0.1m", 1),
        ("cpu", "1.5", 1500),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "1e3", 1000),
        ("memory", "100m", 1),
    ],
)
def test_a_quantity_is_exact_and_rounds_up(resource, text, value):
    assert amount(resource, text) == value


@given(st.sampled_from(["cpu", "memory", "nvidia.com/gpu"]), st.integers(0, 2**62))
def test_a_written_quantity_reads_back(resource, value):
    assert amount(resource, quantity(resource, value)) == value


SIDECAR, MAIN = container("proxy", "1", restartPolicy="Always"), [container("app", "2")]


@pytest.mark.parametrize(
    ("spec", "cpu", "words"),
    [
        ({"initContainers": [SIDECAR]}, 3000, "container app (2) + sidecar proxy (1)"),
        ({"initContainers": [container("setup", "4"), SIDECAR]}, 4000, "init container setup (4)"),
        ({"initContainers": [SIDECAR, container("setup", "4")]}, 5000, "init container setup (4) + sidecar proxy (1)"),
        ({"overhead": {"cpu": "250m"}}, 2250, "container app (2) + RuntimeClass overhead (0.25)"),
        ({"resources": {"requests": {"cpu": "6"}}}, 6000, "pod-level request (6)"),
    ],
)
def test_a_request_adds_up_and_says_how(spec, cpu, words):
    spec = spec | {"containers": MAIN}
    assert (demand_of(spec)["cpu"], origin(spec, "cpu")) == (cpu, words)


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("a=1", True),
        ("a!=1", False),
        ("b!=1", True),
        ("a in (1, 2),!b", True),
        ("b", False),
        ("a>0", True),
        ("a<1", False),
    ],
)
def test_kubectls_selectors(text, matches):
    assert Selector.parse(text).matches({"a": "1"}) == matches


@pytest.mark.parametrize(
    ("text", "tolerates"),
    [("gpu=a:NoSchedule", True), ("gpu", True), ("*", True), ("gpu=", False), ("gpu:NoExecute", False), ("cpu", False)],
)
def test_tolerations(text, tolerates):
    toleration = Toleration.parse(text)
    assert toleration.tolerates(Taint.parse("gpu=a:NoSchedule")) == tolerates
    assert Toleration.of(toleration.manifest()) == toleration


@pytest.mark.parametrize(
    ("limit", "allowed"),
    [
        ({"minAvailable": 2}, 2),
        ({"minAvailable": "50%"}, 1),
        ({"maxUnavailable": 1}, 0),
        ({"maxUnavailable": "50%"}, 2),
    ],
)
def test_a_budget_counts_the_pending_replica_as_unavailable(limit, allowed):
    store = store_of(kp.schedule(kp.load(node("n"), workload("Deployment", "web", 5, cpu="1"))).cluster)
    budget = {"metadata": {"namespace": "default"}, "spec": {"selector": {"matchLabels": {"app": "web"}}, **limit}}
    assert budgets.Budget(budget).disruptions_allowed(store) == allowed


def test_a_copy_of_a_store_and_its_original_change_apart():
    original = store_of(kp.load(node("n"), pod("a", {"app": "x"}, nodeName="n"), pod("b", {"app": "x"}))).copy()
    copy = original.copy()
    copy.put_pod(copy.pods["default/b"].bound_to("n"))
    original.remove_pod("default/a")
    for store, on_node, selected in ((original, [], ["b"]), (copy, ["a", "b"], ["a", "b"])):
        assert [pod.name for pod in store.pods_on("n")] == on_node
        assert store.requested("n")["cpu"] == 100 * len(on_node)
        assert [pod.name for pod in store.select("default", Selector.parse("app=x"))] == selected


def test_a_cluster_works_after_a_trip_through_pickle():
    cluster = pickle.loads(pickle.dumps(kp.load(node("n"), pod("old", cpu="4", nodeName="n"), pod("new"))))
    assert kp.explain(cluster.delete("pod/default/old"), "default/new").feasible == ["n"]


def test_a_new_replica_takes_the_revision_of_the_pods_that_run():
    web, replica = workload("Deployment", "web", 1), pod("web-abc-1", {"app": "web", "pod-template-hash": "abc"})
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-abc", "uid": "1", "controller": True}
    replica["metadata"] |= {"uid": "2", "ownerReferences": [owner]}
    web["metadata"]["uid"] = "3"
    store = store_of(kp.load(web, replica).scale("deployment/default/web", 2))
    owner = workloads.of(web)
    assert owner.revision(store, owner.pod_sets[0]) == "abc"
    assert [pod.cls.controller for pod in store.pods.values()] == ["ReplicaSet/default/web-abc"] * 2


def test_the_order_of_a_nodes_pods_does_not_depend_on_whether_two_specs_share_a_demand():
    def order_after_edit(shares_demand):
        store = store_of(kp.load(node("n"), pod("a", nodeName="n"), pod("b", nodeName="n"))).copy()
        old = store.pods["default/a"]
        new = Pod.of(old.manifest | {"spec": old.manifest["spec"] | {"activeDeadlineSeconds": 60}})
        demand = old.demand if shares_demand else dict(old.demand)
        store.put_pod(Pod(new.key, new.cls, new.node, demand, new.metadata, new.status))
        return [each.name for each in store.pods_on("n")]

    assert order_after_edit(shares_demand=True) == order_after_edit(shares_demand=False) == ["b", "a"]
