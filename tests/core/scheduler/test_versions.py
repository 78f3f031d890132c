"""The choice of a Kubernetes version. test_recordings.py holds each one's answers."""

import pytest
from builders import node, pod

import kubeplace as kp


def running(*versions):
    nodes = [node(f"n{i}", taints=["k=v:NoSchedule"]) for i in range(len(versions))]
    for each, version in zip(nodes, versions, strict=True):
        each["status"]["nodeInfo"] = {"kubeletVersion": version}
    return [*nodes, pod("p")]


@pytest.mark.parametrize(
    ("kubelets", "given", "chosen"),
    [
        ([""], None, "1.36"),
        (["v1.32.3-eks-1", "v1.33.1+k3s1"], None, "1.33"),
        (["v1.33.1"], "v1.32.3", "1.32"),
        (["v1.29.0"], None, "1.32"),
        (["v1.32.0"], "1.35", "1.35"),
        (["v1.39.0"], None, "1.37"),
    ],
)
def test_the_version_is_the_one_given_or_else_the_newest_kubelets(kubelets, given, chosen, tmp_path):
    cluster = kp.load(running(*kubelets), kubernetes=given)
    cluster.cordon("n0").save(tmp_path / "saved.json")
    assert cluster.kubernetes == cluster.apply(node("new")).kubernetes == chosen
    assert kp.load(tmp_path / "saved.json").kubernetes == chosen
    assert ("{k: v}" in kp.explain(cluster, "p").message) == (chosen < "1.34")


def test_a_saved_cluster_keeps_the_version_of_nodes_that_are_gone(tmp_path):
    kp.load(running("v1.33.1"), node("new")).delete("node/n0").save(tmp_path / "saved.json")
    assert kp.load(tmp_path / "saved.json").kubernetes == "1.33"


def test_a_version_that_is_not_modelled_gets_a_note():
    assert any("1.29 is not modelled" in note for note in kp.explain(kp.load(running("v1.29.0")), "p").notes)
    assert kp.load(running("v1.33.0")).notes == []


@pytest.mark.parametrize("given", [1.3, "latest", "2.1", ""])
def test_what_is_no_version_is_refused(given):
    with pytest.raises(kp.InputError, match="kubernetes"):
        kp.load(node("n"), kubernetes=given)
