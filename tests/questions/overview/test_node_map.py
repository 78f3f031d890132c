"""The map of the nodes agrees with the cluster, at any size."""

import re
from collections import Counter
from xml.etree import ElementTree

import pytest
from builders import node, pod

import kubeplace as kp
from kubeplace.questions.graph import scene_of
from kubeplace.questions.overview import NodeMap

ZONE = "topology.kubernetes.io/zone"


def drawn(cluster, key=None, width=880, **options):
    diagnoser = scene_of(cluster).diagnoser
    selected = key and diagnoser.store.pods[key]
    return ElementTree.fromstring(NodeMap(diagnoser, width, selected, live=True, **options).svg())


def words(svg):
    return " ".join(" ".join(each.itertext()) for each in svg.iterfind(".//{*}text")).replace("\xa0", " ")


def tooltips(svg):
    """By the name of each bar's first node."""
    return {each.get("data-act")[5:]: each[0].text for each in svg.iterfind(".//*[@class='kp-target']")}


def heights(svg, classes):
    path = svg.find(f".//*[@class='kp-map']/*[@class='{classes}']")
    return [] if path is None else [float(height) for height in re.findall(r"v([\d.]+)", path.get("d"))]


def test_a_bar_is_filled_by_its_fullest_resource_with_each_namespaces_part():
    pods = [
        pod("a", namespace="shop", memory="8Gi", nodeName="n"),
        pod("b", namespace="ml", memory="4Gi", nodeName="n"),
    ]
    svg = drawn(kp.load(node("n"), node("tiny", pods="2"), pods, pod("c", namespace="ml", nodeName="tiny")))
    assert tooltips(svg) == {
        "n": "n\nCPU 5%, memory 75%\nshop 50%, ml 25%",
        "tiny": "tiny\nCPU 2%, memory 1%, pods 50%\nml 50%",
    }
    assert heights(svg, "kp-tint kp-others") == [32, 32]
    assert (heights(svg, "kp-solid kp-namespace-0"), heights(svg, "kp-solid kp-namespace-1")) == ([8, 16], [16])


@pytest.mark.parametrize(
    ("held", "caption"),
    [
        ([5, 6, 7], "6 of 24 GPUs free, but at most 3 on one node"),
        ([8, 8, 2], "6 of 24 GPUs free A"),
        ([0, 7, 7], "10 of 24 GPUs free A"),
        ([8, 8, 8], "0 of 24 GPUs free A"),
    ],
)
def test_each_gpu_has_a_box_and_scattered_ones_are_called_so(held, caption):
    nodes = [node(f"g{i}", gpu=8) for i in range(3)]
    svg = drawn(kp.load(nodes, [pod(f"p{i}", gpu=count, nodeName=f"g{i}") for i, count in enumerate(held) if count]))
    assert len(heights(svg, "kp-solid kp-namespace-0")) == sum(held)
    assert len(heights(svg, "kp-outline")) == 24 - sum(held)
    assert caption.removesuffix(" A") in words(svg) and ("at most" in words(svg)) == ("at most" in caption)


def test_the_gpus_of_a_cordoned_node_are_not_counted_as_free():
    svg = drawn(kp.load(node("a", gpu=4), node("b", gpu=4)).cordon("b"))
    assert "4 of 8 GPUs free" in words(svg) and "1 cordoned" in words(svg)


def test_gpus_that_are_claimed_count_as_the_clusters_table_counts_them():
    cluster = kp.example("gpu-claims")
    nodes, svg = cluster.nodes, drawn(cluster)
    counts = [list(map(int, found)) for found in re.findall(r"(\d+) of (\d+) GPUs? free", words(svg))]
    assert sum(total for _, total in counts) == nodes["gpu"].sum() > 0
    assert sum(total - free for free, total in counts) == nodes["gpu_requested"].sum() > 0


def test_with_a_pod_each_cell_counts_the_graphs_reasons_in_words():
    cluster = kp.example()
    reasons = Counter(edge["reason"] for edge in kp.graph(cluster)["ml/train"].values())
    svg, counted = drawn(cluster, "ml/train"), Counter()
    for cell in svg.iterfind(".//*[@tabindex='0']"):
        for count, label in re.findall(r"(\d+) ([a-z ]+)", words(cell)):
            counted[label.replace(" ", "_")] += int(count)
    assert counted == reasons and len(reasons) == 3
    assert all(svg.find(f".//*[@class='kp-line kp-under kp-{reason}']") is not None for reason in reasons)


@pytest.mark.parametrize("width", [340, 880])
def test_at_5000_nodes_it_is_bounded_and_the_one_node_that_fits_has_its_own_bar(width):
    nodes = [node(f"n{i}", labels={"pool": f"p{i % 20}", ZONE: f"z{i % 9}"}) for i in range(4999)]
    cluster = kp.load(nodes, node("big", cpu="64", labels={"pool": "p0", ZONE: "z0"}), pod("p", cpu="32"))
    svg = drawn(cluster, "default/p", width)
    bars = tooltips(svg)
    sizes = [int(found[1]) if (found := re.match(r"(\d+) nodes", text)) else 1 for text in bars.values()]
    assert sum(sizes) == 5000 and len(bars) < 2500 and int(svg.get("height")) < 2200
    assert bars["big"].startswith("big\n") and bars["big"].endswith("fits")
    assert all(float(bar.get("x")) + float(bar.get("width")) <= width for bar in svg.iterfind(".//*[@tabindex='-1']"))


def test_the_rows_follow_the_label_to_group_by():
    nodes = [node(f"n{i}", labels={"pool": "all", "team": f"team-{i % 2}"}) for i in range(4)]
    assert "team-1" in words(drawn(kp.load(nodes), group_by="team")) and "team" not in words(drawn(kp.load(nodes)))


def test_names_stay_text():
    evil = '<img src=x onerror="alert(1)">&\x00'
    objects = [
        node(evil, labels={"pool": evil, ZONE: evil}),
        pod(evil, namespace=evil, nodeName=evil),
        pod(evil, cpu="9"),
    ]
    for obj in objects:
        obj["metadata"]["uid"] = "1"
    cluster = kp.load(objects)
    for svg in (
        drawn(cluster),
        drawn(cluster, f"default/{evil}"),
        ElementTree.fromstring(kp.explore(cluster).to_svg()),
    ):
        assert "<img" in words(svg) and svg.find(".//{*}img") is None


def test_the_report_has_the_map(tmp_path):
    kp.report(kp.load(node("a", gpu=2), node("b", gpu=2), pod("p", gpu=1, nodeName="a")), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "3 of 4 GPUs free" in page and "data-act" not in page
