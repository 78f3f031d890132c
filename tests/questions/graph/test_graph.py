from collections import Counter
from xml.etree import ElementTree

import ipywidgets
import networkx as nx
import numpy as np
import pytest
from builders import CASES, ZONE, node, pod, workload
from explorer_user import User, text_of

import kubeplace as kp
from kubeplace.core.cluster.cluster import store_of
from kubeplace.core.scheduler.node_table import NodeTable
from kubeplace.questions.graph.grouping import partition
from kubeplace.questions.graph.scene import View, scene_of
from kubeplace.widgets.canvas import Markup


def drawn_reasons(svg):
    return Counter(filter(None, (element.get("data-reason") for element in ElementTree.fromstring(svg).iter())))


def test_the_graph_joins_each_pending_pod_to_every_node_and_each_bound_pod_to_its_own():
    graph = kp.graph(kp.example("dedicated-gpu"))
    assert nx.is_bipartite(graph)
    assert {id for id, side in graph.nodes(data="bipartite") if side == 1} == {"cpu-1", "cpu-2", "gpu-1"}
    reasons = {pod: {node: edge["reason"] for node, edge in graph[pod].items()} for pod in ("ml/train", "ml/serve")}
    assert reasons == {
        "ml/train": {"cpu-1": "resources", "cpu-2": "resources", "gpu-1": "taint"},
        "ml/serve": {"gpu-1": "bound"},
    }


@pytest.mark.parametrize("name", ["dedicated-gpu", "gpu-pools", "nearly-full"])
def test_a_small_cluster_is_drawn_edge_for_edge(name):
    cluster = kp.example(name)
    assert drawn_reasons(scene_of(cluster).svg) == Counter(
        reason for *_, reason in kp.graph(cluster).edges(data="reason")
    )


@pytest.mark.parametrize("label", ["pool", ZONE, "kubernetes.io/hostname"])
def test_grouped_edges_add_up_to_the_literal_ones(label):
    cluster = kp.load(CASES / "inputs/dump.json.gz")
    literal, grouped = kp.graph(cluster), kp.graph(cluster, group_by=label)
    assert sum(side for _, side in grouped.nodes(data="bipartite")) <= 12
    stuck = [id for id, pending in grouped.nodes(data="pending") if pending]
    assert len(stuck) == 16
    for id in stuck:
        counts = Counter()
        for _, _, edge in grouped.edges(id, data=True):
            counts[edge["reason"]] += edge["count"] * (edge["reason"] != "bound")
        assert +counts == Counter(edge["reason"] for edge in literal[grouped.nodes[id]["pod"]].values())
        assert counts.total() == 24


def test_an_unknown_label_is_refused():
    with pytest.raises(kp.InputError, match=f"Did you mean '{ZONE}'"):
        kp.graph(kp.example(), group_by="topology.kubernetes.io/zones")


@pytest.mark.parametrize("labels", [lambda i: {}, lambda i: {"pool": f"p{i % 40}", ZONE: f"z{i % 3}"}])
def test_opening_groups_reaches_each_node_once(labels):
    table = NodeTable(store_of(kp.load([node(f"n{i}", labels=labels(i)) for i in range(700)])).nodes.values())

    def leaves(rows, depth):
        groups = partition(table, rows, None)
        assert len(groups) <= 12 and depth < 7
        return [n for g in groups for n in ([g.id] if g.id in table.rows else leaves(g.rows, depth + 1))]

    assert sorted(leaves(np.arange(700), 0)) == sorted(table.rows)


def test_hostile_names_stay_text(tmp_path):
    evil = '<img src=x onerror="alert(1)">&\x00'
    objects = [node(evil, labels={"pool": evil}), pod(evil, nodeSelector={"pool": evil + "!"})]
    objects[0]["spec"]["taints"] = [{"key": evil, "effect": "NoSchedule"}]
    for obj in objects:
        obj["metadata"]["uid"] = "1"
    cluster = kp.load(objects)
    why = kp.explain(cluster, f"default/{evil}")
    kp.report(cluster, tmp_path / "report.html")
    assert any("<img" in (element.text or "") for element in ElementTree.fromstring(why.to_svg()).iter())
    user = User(cluster)
    pages = [why._repr_html_(), cluster._repr_html_(), (tmp_path / "report.html").read_text()]
    sheets, headings = user.widgets(Markup), user.widgets(ipywidgets.HTML)
    for markup in [*pages, "".join(each.markup for each in sheets), "".join(each.value for each in headings)]:
        assert "<img src=x" not in markup and "&lt;img" in markup


@pytest.mark.parametrize(
    "objects", [[node("n")], [pod("p")], [{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}}, pod("p")]]
)
def test_a_cluster_with_next_to_nothing_is_still_drawn(objects):
    assert "fits" not in drawn_reasons(User(kp.load(objects)).explorer.to_svg())


@pytest.mark.parametrize("room", ["4", "1e999"])
def test_an_absurd_amount_is_drawn_and_never_fits(room):
    cluster = kp.load(node("n", cpu=room, memory=room), pod("p", cpu="2e999", memory="2e999"))
    assert drawn_reasons(User(cluster).explorer.to_svg()) == {"resources": 1}
    assert "resources" in kp.explain(cluster, "p")._repr_html_()


def test_each_plugin_of_the_users_has_its_own_line_and_label():
    def refusing(name, refused):
        return kp.Plugin(name, filter=lambda pod, node: "is not for this pod" if node.name == refused else None)

    like = kp.Plugin("Like<b>", score=lambda pod, node: 7)
    profile = kp.Profile(plugins=[refusing("Near Database", "a"), refusing("Licensed", "b"), like])
    cluster = kp.load(node("a"), node("b"), node("c"), pod("p"))
    edges = kp.graph(cluster, config=profile)["default/p"]
    assert [(edge["reason"], edge.get("plugin")) for edge in edges.values()] == [
        ("plugin", "Near Database"),
        ("plugin", "Licensed"),
        ("fits", None),
    ]
    user = User(cluster, config=profile)
    svg = ElementTree.fromstring(user.canvas.svg)
    assert len({edge.get("class") for edge in svg.iterfind(".//*[@data-reason]")}) == 3
    legend = "".join(svg.find(".//*[@class='kp-legend']").itertext())
    assert "Near Database" in legend and "Licensed" in legend and "Like<b>" in user.reads()
    user.click(f"edge {user.acts('edge')[0]}")
    assert "Near Database: is not for this pod" in user.reads() and "Licensed" not in user.reads()
    assert "Licensed: is not for this pod" in repr(kp.explain(cluster, "p", profile))


def quota(pods):
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"pods": pods}}}


@pytest.mark.parametrize(
    ("objects", "row"),
    [
        ([workload("Deployment", "api", 30), quota("25")], "5 of 30 not admitted"),
        ([workload("Deployment", "api", 30, priorityClassName="misspelt")], "30 of 30 not admitted"),
    ],
)
def test_a_pod_that_is_not_admitted_is_never_drawn_as_fitting(objects, row):
    cluster = kp.load(node("n"), objects)
    user = User(cluster)
    assert user.drawn("data-reason") == ["not_admitted"] and "not admitted" in user.headline()
    assert row in text_of(user.canvas.svg) and "Would pass, once admitted" in user.reads()
    assert kp.graph(cluster).edges[user.selected(), "n"]["reason"] == "not_admitted"


@pytest.mark.parametrize("others", [0, 30], ids=["literal", "grouped"])
def test_a_pod_that_is_leaving_or_on_a_down_node_does_not_run_there(others):
    dead, leaving = node("dead"), pod("leaving", nodeName="alive")
    dead["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    leaving["metadata"] |= {"uid": "1", "deletionTimestamp": "2025-01-01T00:00:00Z"}
    spare = [node(f"n{i}", labels={"pool": "spare"}) for i in range(others)]
    cluster = kp.load(dead, node("alive"), spare, leaving, pod("stranded", nodeName="dead"))
    for name, standing in (("leaving", "Terminating"), ("stranded", "node is down")):
        scene = scene_of(cluster, view=View(pod=f"default/{name}", node="dead"))
        words = text_of(scene.svg)
        assert standing in words and " down " in words and "runs here" not in words and "node dead" in scene.svg


@pytest.mark.parametrize("width", [340, 500, 640, 880])
def test_long_names_keep_what_tells_them_apart(width):
    zones = ("europe", "asia")
    nodes = [node(f"gke-analytics-production-{zone}-highmem-pool-3f2a9c1d-node") for zone in zones]
    pods = [pod(f"nightly-customer-churn-features-{zone}-aggregation-worker-main") for zone in zones]
    svg = ElementTree.fromstring(scene_of(kp.load(nodes, pods), view=View(width=width)).svg)
    cards = [g for g in svg.iterfind(".//*[@data-act]") if not g.get("data-act").startswith("edge")]
    for card in cards:
        own = next(zone for zone in zones if zone in card.get("data-act"))
        assert own in card.find("{*}text").text
    assert len(cards) == 4


def test_a_running_pod_is_not_counted_twice_in_its_nodes_bar():
    svg = scene_of(kp.load(node("n"), pod("p", cpu="3", nodeName="n"))).svg
    assert "1/4 CPU free" in text_of(svg) and "kp-small kp-lacking" not in svg
