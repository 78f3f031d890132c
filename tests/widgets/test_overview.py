"""The explorer's overview, and the ways from it into the graph and back."""

import threading
from xml.etree import ElementTree

import ipywidgets as ui
import pytest
from builders import node, pod, workload
from explorer_user import User, text_of

import kubeplace as kp
from kubeplace.widgets import background, survey
from kubeplace.widgets.background import Background
from kubeplace.widgets.overview import ReasonsMap, Turns

EXAMPLE = kp.example()
BACK = "◂ Overview"


@pytest.fixture
def user():
    return User(EXAMPLE, overview=True)


def cards(user, verb):
    """The descriptions of a list's cards, over all its pages."""
    found = {}
    while True:
        for each in ElementTree.fromstring(user.canvas.svg).iterfind(".//*[@data-act]"):
            if each.get("data-act").startswith(f"{verb} "):
                found[each.get("data-act")] = each.get("aria-label")
        if f"{verb} {len(found)}" not in user.acts("page"):
            return list(found.values())
        user.click(f"page {verb} {len(found)}")


def workers():
    for thread in threading.enumerate():
        if thread.name == "kubeplace-background":
            thread.join(30)
    return [thread for thread in threading.enumerate() if thread.name == "kubeplace-background"]


def test_it_opens_on_what_pending_says_and_starts_no_review_by_itself(monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a thread was started"))
    user, table = User(EXAMPLE, overview=True), kp.pending(EXAMPLE)
    assert user.headline() == repr(user.explorer) == "9 pods of 7 workloads are stuck."
    assert [card.partition("). ")[2] for card in cards(user, "stuck")] == table["detail"].tolist()
    assert not user.acts("finding") and "Trying the loss" in text_of(user.canvas.svg)
    assert "Not tried yet" in text_of(user.explorer.to_svg()) and "data-act" not in user.explorer.to_svg()


def test_the_findings_fill_in_and_leave_no_thread(user):
    user.wait()
    assert cards(user, "finding") == kp.review(EXAMPLE).problems != []
    assert "Not tried yet" not in user.explorer._static_bundle()["image/svg+xml"]
    assert workers() == []


def test_a_review_that_is_left_and_taken_up_again_finds_the_same(user, monkeypatch):
    monkeypatch.setattr(background, "_TURN_SECONDS", 0.002)
    (turns,) = user.widgets(Turns)
    for _ in range(12):
        for _ in range(4):
            turns._handle_custom_msg({"turn": turns.turn}, [])
        user.press("Graph ▸")
        assert workers() == []
        user.press(BACK)
    user.wait()
    assert cards(user, "finding") == kp.review(EXAMPLE).problems


def test_work_goes_on_only_in_its_turns_and_ends_when_they_stop(monkeypatch):
    monkeypatch.setattr(background, "_PATIENCE_SECONDS", 0.01)
    starts = []

    def endless(pause):
        starts.append(1)
        while True:
            pause()

    work = Background(endless)
    for count in (1, 2):
        work.turn()
        assert workers() == [] and len(starts) == count and not work.is_done


def test_a_second_view_of_the_widget_gets_no_turns_of_its_own(user):
    (turns,) = user.widgets(Turns)
    message = {"turn": turns.turn}
    turns._handle_custom_msg(message, [])
    after = turns.turn
    turns._handle_custom_msg(message, [])
    assert turns.turn == after != message["turn"]
    user.press("Graph ▸")


def test_a_review_that_fails_is_no_all_clear(user, monkeypatch):
    def failing(*_):
        raise kp.InputError("<b>no")

    monkeypatch.setattr(survey, "steps_of", failing)
    user.wait()
    assert "the review failed: <b>no" in text_of(user.canvas.svg) and "<b>" not in user.canvas.svg


def test_every_card_leads_to_its_workload_and_there_is_a_way_back(user):
    user.wait()
    first = user.canvas.svg
    for number, row in enumerate(kp.pending(EXAMPLE).itertuples()):
        user.send(f"stuck {number}")
        assert user.selected() == row.pod and user.boxes("gpu=true:NoSchedule")
        user.press(BACK)
    for number, finding in enumerate(kp.review(EXAMPLE).findings):
        user.send(f"finding {number}")
        for name in finding.workloads[:8]:
            if len(finding.workloads) > 1:
                user.click(f"workload {name}")
            assert user.explorer._scene.pod.workload == name and finding.summary in user.reads()
        user.press(BACK)
    assert user.canvas.svg == first and user.cluster is EXAMPLE


def test_every_node_leads_to_its_card_and_its_largest_pod():
    nodes = [node(f"n{i}", labels={"pool": f"p{i % 2}"}) for i in range(40)]
    user = User(kp.load(nodes, pod("a", cpu="1", nodeName="n7"), pod("b", cpu="2", nodeName="n7")), overview=True)
    names = user.acts("node")
    assert len(names) == 40
    for name in names:
        user.click(f"node {name}")
        assert name in user.acts("node") and f"Taints on {name} " in user.reads()
        assert f"{name} has {2 if name == 'n7' else 'no'} pods" in user.reads()
        user.press(BACK)
    user.click("node n7")
    assert user.selected() == "default/b"
    user.click("workload Pod/default/a")
    assert user.selected() == "default/a" and "Taints on n7 " in user.reads()


def test_a_cell_opens_its_pool_and_zone():
    labels = [{"pool": f"p{i % 2}", "topology.kubernetes.io/zone": f"z{i % 3}"} for i in range(36)]
    user = User(kp.load([node(f"n{i}", labels=each) for i, each in enumerate(labels)], pod("p")), overview=True)
    user.click("cell 1 2")
    assert set(user.acts("node")) == {f"n{i}" for i in range(36) if i % 2 == 1 and i % 3 == 2}


def test_the_map_under_the_graph_follows_the_pod_and_the_edits():
    user = User(EXAMPLE, "ml/train")
    (reasons,) = user.widgets(ReasonsMap)
    assert user.wait() == 1 and "ml/train" in reasons.markup and 'kp-fits"' not in reasons.markup
    user.boxes("gpu=true:NoSchedule")[-1].value = True
    user.wait()
    assert 'kp-fits"' in reasons.markup
    user.search("general")
    reasons._handle_custom_msg({"act": "node gpu-2"}, [])
    assert user.selected() == "ml/train" and "Taints on gpu-2 " in user.reads()
    assert user.widgets(ui.Text)[0].value == "" and user.wait() == 0
    user.press(BACK)
    assert reasons.markup == ""


@pytest.mark.parametrize("quick", [0, 10**6])
def test_the_overview_is_of_the_edited_cluster(user, quick, monkeypatch):
    monkeypatch.setattr(survey, "_QUICK", quick)
    user.wait()
    first = user.canvas.svg
    user.search("ml/train")
    user.send("find ml/train")
    user.boxes("gpu=true:NoSchedule")[-1].value = True
    user.press(BACK)
    assert ("not known yet" in user.headline()) == (not quick) and not user.acts("finding")
    user.wait()
    assert user.headline() == "8 pods of 6 workloads are stuck."
    user.press("Undo")
    assert user.canvas.svg == first and user.wait() == 0


@pytest.mark.parametrize("action", ["stuck 99", "finding 0", "node gone", "cell 9 9", "pod ml/train"])
def test_a_click_on_what_is_gone_changes_nothing(user, action):
    first = user.canvas.svg
    user.send(action)
    assert user.canvas.svg == first and "failed" not in user.reads()


@pytest.mark.parametrize(
    "objects",
    [
        [node("n")],
        [pod("p")],
        [{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}}, pod("p", nodeName="n")],
        [node("n", cpu="1e999"), pod("p", cpu="2e999", nodeName="n"), pod("q", nodeName="gone")],
        [
            node("n"),
            workload("Deployment", "a", 2),
            {"apiVersion": "x.io/v1", "kind": "X", "spec": {"replicas": 1}, "metadata": {"name": "x"}},
        ],
    ],
)
def test_everything_on_the_overview_of_an_odd_cluster_can_be_clicked(objects):
    user = User(kp.load(objects), overview=True)
    user.wait()
    for action in user.drawn("data-act"):
        user.click(action)
        assert "failed" not in user.reads() + text_of(user.canvas.svg)
        user.press(BACK)
