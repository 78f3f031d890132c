"""The explorer through its own widgets, with no browser."""

from xml.etree import ElementTree

import ipywidgets as ui
import pytest
from builders import ZONE

import kubeplace as kp

GPU_TAINT = "gpu=true:NoSchedule"


class User:
    def __init__(self, cluster, pod=None):
        self.explorer = kp.explore(cluster, pod)

    def widgets(self, kind, within=None):
        within = within or self.explorer
        found = [within] if isinstance(within, kind) else []
        return found + [each for child in getattr(within, "children", ()) for each in self.widgets(kind, child)]

    def boxes(self, text):
        """The taint's checkbox, then the toleration's."""
        return [box for box in self.widgets(ui.Checkbox) if box.description == text]

    def press(self, words):
        next(button for button in self.widgets(ui.Button) if button.description == words).click()

    def fill(self, placeholder, text, position=0):
        """Type into a field, and press the button beside it."""
        rows = ((row, field) for row in self.widgets(ui.HBox) for field in row.children)
        row, field = [pair for pair in rows if getattr(pair[1], "placeholder", None) == placeholder][position]
        field.value = text
        row.children[-1].click()

    def click(self, act):
        assert act in self.drawn("data-act")
        self.explorer._canvas._handle_custom_msg({"act": act}, [])

    def drawn(self, attribute):
        elements = ElementTree.fromstring(self.explorer._canvas.svg).iter()
        return [element.get(attribute) for element in elements if element.get(attribute)]

    def rows(self):
        return [act for act in self.drawn("data-act") if act.startswith("pod ")]

    def reads(self):
        return " ".join(html.value for html in self.widgets(ui.HTML))


@pytest.fixture
def user():
    return User(kp.example(), "ml/train")


@pytest.mark.parametrize("which", [0, 1], ids=["taint", "toleration"])
def test_a_toggle_changes_the_edges_and_flips_back(user, which):
    start, rows = user.explorer.cluster, user.rows()
    box = user.boxes(GPU_TAINT)[which]
    box.value = not box.value
    assert "fits" in user.drawn("data-reason") and "+3 nodes" in user.reads()
    assert kp.explain(user.explorer.cluster, "ml/train").feasible == ["gpu-2", "gpu-3", "gpu-4"]
    assert user.rows() == rows and user.boxes(GPU_TAINT)[which] is box
    box.value = not box.value
    assert "fits" not in user.drawn("data-reason") and user.explorer.cluster is start


def test_on_one_node_a_toggle_changes_only_that_node(user):
    user.click("node pool=gpu")
    user.click("node gpu-3")
    user.boxes(GPU_TAINT)[0].value = False
    assert kp.explain(user.explorer.cluster, "ml/train").feasible == ["gpu-3"]
    user.click("up 0")
    assert user.boxes(GPU_TAINT)[0].value is True


def test_an_edge_opens_its_nodes_and_a_fitting_one_the_scores(user):
    user.click("edge cordoned pool=general")
    assert "general-5" in user.explorer._detail.value and "general-1" not in user.explorer._detail.value
    user.boxes(GPU_TAINT)[-1].value = True
    user.click("edge fits pool=gpu")
    assert "Total score" in user.reads() and "gpu-1" not in user.explorer._detail.value


def test_the_code_shown_makes_the_same_cluster_and_undo_and_reset_go_back(user):
    start = user.explorer.cluster
    user.fill("new toleration", "gpu")
    user.fill("cpu", "3")
    user.fill("label=value or label-", "pool=gpu", position=1)
    user.click("node pool=gpu")
    user.fill("new taint", "slow=yes")
    user.fill("label=value or label-", "team=ml")
    user.fill("nodes", "5")
    user.press("Cordon")
    user.click("pod web/redis-6")
    user.fill("replicas", "5")
    before = user.explorer.cluster
    user.press("Place Pending pods")
    assert len(user.explorer._what_if.steps) == 9
    names = {"cluster": start, "kp": kp}
    exec(user.explorer._what_if.python(), names)
    assert names["cluster"].manifests() == user.explorer.cluster.manifests()
    user.widgets(ui.ToggleButton)[0].value = True
    assert "kubectl taint nodes -l pool=gpu slow=yes:NoSchedule" in user.reads()
    user.press("Undo")
    assert user.explorer.cluster is before
    user.press("Reset")
    assert user.explorer.cluster is start
    user.press("Undo")
    assert user.explorer.cluster is before


def test_a_no_execute_taint_first_lists_whom_it_would_evict():
    user = User(kp.example("dedicated-gpu").tolerate("ml/serve", "old:NoExecute", seconds=60))
    start = user.explorer.cluster
    for answer in ("Cancel", "Taint anyway"):
        user.fill("new taint", "old:NoExecute")
        assert "would evict 4 pods" in user.reads() and "ml/serve on gpu-1, after 60 s" in user.reads()
        assert user.explorer.cluster is start
        user.press(answer)
    assert user.explorer.cluster.nodes["taints"].str.contains("old:NoExecute").all()


def test_an_error_shows_and_leaves_the_old_state(user, monkeypatch):
    start, picture = user.explorer.cluster, user.explorer.to_svg()
    user.fill("memory", "16GB")
    assert "is not a quantity" in user.reads()
    monkeypatch.setattr("kubeplace.views.scene.draw", lambda *_: 1 / 0)
    user.boxes(GPU_TAINT)[1].value = True
    assert "ZeroDivisionError" in user.reads() and user.boxes(GPU_TAINT)[1].value is False
    assert user.explorer.cluster is start and user.explorer.to_svg() == picture


def test_a_fix_is_one_click(user):
    user.press("Find fixes")
    user.press("Apply")
    assert kp.explain(user.explorer.cluster, "ml/train").feasible


def test_search_paging_and_grouping(user):
    first = user.rows()
    user.click("page 1")
    assert len(first) == 10 and len(user.rows()) == 3 and not set(first) & set(user.rows())
    search = user.widgets(ui.Text)[0]
    search.value = "REDIS"
    assert user.rows() == ["pod web/redis-6"]
    search.value = "spot-"
    assert [act for act in user.drawn("data-act") if act.startswith("node ")] == [f"node spot-{i}" for i in range(1, 6)]
    search.value = ""
    user.widgets(ui.Dropdown)[0].value = ZONE
    assert f"node {ZONE}=zone-c" in user.drawn("data-act")


def test_any_pod_of_a_workload_can_be_selected_by_its_name(user):
    user.widgets(ui.Text)[0].value = "redis-2"
    user.click("pod web/redis-2")
    assert repr(user.explorer).startswith("web/redis-2: 1 of 22 nodes fit")
