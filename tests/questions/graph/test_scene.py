"""The headline, the cards and the edges say what the cluster holds."""

import pytest
from builders import node, pod
from explorer_user import User, text_of
from gangs import group, members, two_nodes

import kubeplace as kp
from kubeplace.core.cluster import store_of
from kubeplace.questions.graph import View, scene_of


def headline_of(cluster, name):
    return User(cluster, name).headline()


def node_cards(scene):
    return {id: vertex for id, vertex in scene._picture.graph.nodes(data=True) if vertex["bipartite"]}


@pytest.mark.parametrize("width", [340, 500, 880])
@pytest.mark.parametrize(
    ("name", "reason"),
    [("backfill", "its limit of 32 CPU is reached."), ("thumbnails", "the pool requires kubernetes.io/arch=amd64.")],
)
def test_the_headline_says_why_karpenter_launches_no_node(name, reason, width):
    user = User(kp.example("node-pools"), name)
    user.send(f"width {width}")
    assert reason in " ".join(text_of(user.canvas.svg).split())


def test_advice_is_in_the_notes_and_not_in_the_headline():
    user = User(kp.load(node("n"), pod("p", schedulerName="other")))
    assert user.headline().endswith("The pod is for the scheduler 'other'; this is default-scheduler's view.")
    assert "add its profile" in user.reads()


def test_the_graph_opens_on_a_pod_that_is_stuck():
    assert User(kp.load(node("n"), pod("a-fits"), pod("b-huge", cpu="99"))).selected() == "default/b-huge"
    assert User(kp.load(node("n"), pod("a-fits"), pod("b-fits"))).selected() == "default/a-fits"
    assert User(kp.example("shared-gpus")).selected().startswith("language/pretrain")


def test_both_sides_of_a_preemption_by_kueue_are_told():
    cluster = kp.example("shared-gpus")
    running = headline_of(cluster, "sweep-2")
    assert "it runs on a100-1, but will be preempted by Job/language/evaluate" in running
    assert "it is not admitted" not in running
    assert "which preempts vision/sweep-2" in headline_of(cluster, "evaluate")
    assert "preempt" not in headline_of(cluster, "distill")


@pytest.mark.parametrize("name", ["shared-gpus", "gpu-claims", "node-pools"])
def test_the_cards_show_the_same_room_whichever_pod_is_selected(name):
    cluster = kp.example(name)
    whole = kp.graph(cluster)
    for key in store_of(cluster).pods:
        for id, card in node_cards(scene_of(cluster, view=View(pod=key))).items():
            assert card.items() >= whole.nodes[id].items(), key


def test_gpus_that_are_held_by_claim_are_counted():
    cluster = kp.example("gpu-claims")
    graph = kp.graph(cluster)
    assert graph.nodes["ml/train"]["gpu"] == 2
    assert (graph.nodes["h100-1"]["gpu"], graph.nodes["h100-1"]["gpu_requested"]) == (4, 2)


def static_pods(nodes):
    objects = [node(name) for name in nodes]
    for name in nodes:
        for component in ("kube-proxy", "etcd"):
            mirror = pod(f"{component}-{name}", nodeName=name)
            owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": name, "controller": True}
            mirror["metadata"] |= {"uid": f"{component}-{name}", "ownerReferences": [owner]}
            objects.append(mirror)
    return kp.load(objects, pod("web", cpu="99"))


def test_static_pods_are_listed_by_their_own_name():
    cluster = static_pods([f"worker-{i}" for i in range(20)])
    vertices = kp.graph(cluster, group_by="pool").nodes.values()
    rows = {vertex["label"]: vertex["pods"] for vertex in vertices if not vertex["bipartite"]}
    assert rows == {"default/web": 1, "default/etcd": 20, "default/kube-proxy": 20}


@pytest.mark.parametrize("size", [8, 20], ids=["literal", "grouped"])
def test_a_search_for_a_node_leaves_its_static_pods_alone(size):
    user = User(static_pods([f"worker-{i}" for i in range(size)]))
    rows = user.acts("pod")
    user.send("find worker-7")
    assert (user.selected(), user.acts("pod"), user.acts("node")) == ("default/web", rows, ["worker-7"])
    user.send("find etcd-worker-7")
    assert user.selected() == "default/etcd-worker-7"


@pytest.mark.parametrize(("needed", "reason"), [(3, "gang"), (2, "fits")])
def test_a_member_fits_only_if_its_gang_does(needed, reason):
    cluster = two_nodes(group(needed), members(3, "3"))
    assert {each for *_, each in kp.graph(cluster).edges(data="reason")} == {reason}
    user = User(cluster)
    assert set(user.drawn("data-reason")) == {reason}
    assert ("Would pass, without its gang" in user.reads()) == (reason == "gang")


def test_a_gang_is_tried_once_for_the_whole_graph():
    known = scene_of(two_nodes(group(9), members(9, "3"))).diagnoser
    pods = known.store.pods.values()
    assert all(known.verdict_counts(each) == {"gang": 2} for each in pods)
    assert sum("gang" in vars(known.diagnose(each)) for each in pods) == 1


def test_the_panel_acts_on_the_nodes_of_the_edge_that_was_clicked():
    nodes = [node(f"n{i}", labels={"pool": "ab"[i // 7]}, cpu="1" if i < 3 else "8") for i in range(14)]
    user = User(kp.load(nodes, pod("p", cpu="4"), pod("q", nodeName="n5")))
    user.click("edge fits pool=a")
    assert "Taints on a, edge “fits” (4 nodes)" in user.reads()
    user.submit("taint", new_taint="x", effect="NoSchedule")
    assert [name for name, each in store_of(user.cluster).nodes.items() if each.taints] == ["n3", "n4", "n5", "n6"]
    user.submit("cordon")  # the edge is gone, and the panel keeps its nodes
    assert sum(each.cordoned for each in store_of(user.cluster).nodes.values()) == 4
    user.click("pod default/q")
    user.click("edge bound pool=a")
    assert "Taints on n5" in user.reads()
