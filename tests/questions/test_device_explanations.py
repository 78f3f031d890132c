"""What is said of a pod whose claims get no devices."""

import pytest
from builders import node, pod
from devices import (
    DRIVER,
    claim_template,
    claiming,
    device,
    device_class,
    gpu_node,
    is_model,
    resource_claim,
    resource_slice,
    selectors,
    wish,
)

import kubeplace as kp

LARGE = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('80Gi')) >= 0"
HOT = [{"key": "hot", "effect": "NoSchedule"}]


def stuck(*objects, **request):
    start = kp.schedule(kp.load(device_class(), *objects)).cluster
    return start.apply(claim_template("wanted", **request), claiming(pod("job"), "wanted"))


def remark(cluster):
    return kp.explain(cluster, "job").summary.partition("; ")[2]


def test_the_closest_node_has_such_devices_and_its_holders_and_taints_are_named():
    large = [device(f"gpu-{i}", "h100", "80Gi") for i in range(3)] + [device("gpu-3", "h100", "80Gi", taints=HOT)]
    nodes = [node("a-cpu"), *gpu_node("b-small", 8), node("gpu-3"), resource_slice("gpu-3", large)]
    tune = [claim_template("three", 3, model="h100"), claiming(pod("tune"), "three")]
    cluster = stuck(*nodes, *tune, count=2, selectors=selectors(LARGE))
    expected = (
        "request gpu wants 2 with memory of 80Gi or more; "
        "gpu-3 has 4, of which 3 are held by default/tune and 1 is tainted (hot:NoSchedule)"
    )
    assert remark(cluster) == expected
    assert kp.pending(cluster)[["cause", "detail"]].to_numpy().tolist() == [["device", expected]]
    assert kp.explain(cluster, "job").reasons["node"].iloc[0] == "gpu-3"


def test_of_two_nodes_with_too_few_free_the_one_with_more_is_closest():
    cluster = stuck(*gpu_node("a", 1), *gpu_node("b", 3), count=4)
    assert (
        remark(cluster)
        == f"request gpu wants 4 of class {DRIVER}; b has only 3; 1 other node with such devices falls short too"
    )


def test_a_selector_that_matches_nothing_names_the_values_in_the_cluster():
    cluster = stuck(*gpu_node("a", model="a100"), *gpu_node("b", model="l4"), model="t4")
    assert remark(cluster).endswith("no node has such a device, only devices with model 'a100' or 'l4'")


def test_devices_on_nodes_that_the_pod_does_not_select_are_not_denied():
    cluster = stuck(*gpu_node("a", labels={"pool": "a"}), *gpu_node("b", model="l4"), model="l4")
    assert "no node that it selects has such a device" in remark(cluster.set_node_selector("job", "pool=a"))


def test_every_alternative_is_accounted_for():
    choices = [wish(1, "h100", name="h100"), wish(2, "a100", name="a100")]
    text = remark(stuck(*gpu_node("n", 1), first_available=choices))
    assert "request gpu/h100 wants 1 with model 'h100'; n has none" in text
    assert text.endswith("failing that, request gpu/a100 wants 2 with model 'a100'; n has only 1")


def test_an_error_is_said_once_with_the_name_that_was_meant():
    cluster = stuck(*gpu_node("a"), *gpu_node("b"), selectors=selectors(is_model("a100").replace("model", "modle")))
    why = kp.explain(cluster, "job")
    assert why.summary.endswith("no such key: modle; no device has it. Did you mean 'model'?")
    assert set(why.reasons["detail"]) == {"an error in allocating its claims stops it on every node"}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ml/embed", "mig-1 has 1, which is blocked by the partitions of ml/notebook"),
        ("ml/evaluate", "'A100' or 'H100'"),
    ],
)
def test_the_example(name, words):
    assert words in kp.explain(kp.example("gpu-claims"), name).summary


def test_a_nodes_vertex_counts_its_devices_by_model_and_state():
    nodes = kp.graph(kp.example("gpu-claims")).nodes
    assert nodes["h100-1"]["devices"] == {"H100": {"held": 2, "free": 1, "tainted": 1}}
    assert nodes["mig-1"]["devices"] == {"7g.40gb": {"blocked": 1}, "3g.20gb": {"held": 1, "free": 1}}
    assert nodes["cpu-1"]["devices"] == {}


def test_the_closest_node_is_the_one_that_a_shared_claim_is_on():
    first = [*gpu_node("b", 1), resource_claim(), claiming(pod("first"), claim="shared")]
    start = kp.schedule(kp.load(device_class(), *first)).cluster.apply(*gpu_node("a"), claim_template())
    cluster = start.apply(claiming(claiming(pod("job")), claim="shared"))
    assert remark(cluster).endswith("b has 1, which is held by default/first")
