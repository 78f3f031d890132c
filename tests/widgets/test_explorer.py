"""The explorer through its own widgets, with no browser."""

import re

import ipywidgets as ui
import pytest
from builders import ZONE, node, pod, priority_class, workload
from explorer_user import User

import kubeplace as kp

GPU_TAINT = "gpu=true:NoSchedule"
EXAMPLE = kp.example()


@pytest.fixture
def user():
    return User(EXAMPLE, "ml/train")


@pytest.mark.parametrize("which", [0, 1], ids=["taint", "toleration"])
def test_a_toggle_changes_the_edges_and_flips_back(user, which):
    start, rows = user.cluster, user.acts("pod")
    box = user.boxes(GPU_TAINT)[which]
    box.value = not box.value
    assert "fits" in user.drawn("data-reason") and "+3 nodes" in user.reads()
    assert kp.explain(user.cluster, "ml/train").feasible == ["gpu-2", "gpu-3", "gpu-4"]
    assert user.acts("pod") == rows and user.boxes(GPU_TAINT)[which] is box
    box.value = not box.value
    assert "fits" not in user.drawn("data-reason") and user.cluster is start


def test_the_form_takes_a_toleration_that_compares():
    objects = node("good", taints=["sla=950:NoSchedule"]), node("poor", taints=["sla=800:NoSchedule"])
    web = workload("Deployment", "web", 1)
    user = User(kp.load(objects, web, feature_gates={"TaintTolerationComparisonOperators": True}), "web")
    user.submit("tolerate", new_toleration="sla>900")
    assert kp.explain(user.cluster, "web").feasible == ["good"]
    assert '"operator": "Gt"' in user.code()[1].replace('":"', '": "')
    user.boxes("sla>900")[0].value = False
    assert kp.explain(user.cluster, "web").feasible == []

    user = User(kp.load(objects, web), "web")
    user.submit("tolerate", new_toleration="sla<900")
    assert "needs the feature gate TaintTolerationComparisonOperators" in user.reads()


def test_on_one_node_a_toggle_changes_only_that_node(user):
    user.click("node pool=gpu")
    user.click("node gpu-3")
    user.boxes(GPU_TAINT)[0].value = False
    assert kp.explain(user.cluster, "ml/train").feasible == ["gpu-3"]
    user.click("up 0")
    assert user.boxes(GPU_TAINT)[0].value is True


def test_an_edge_opens_its_nodes_and_a_fitting_one_the_scores(user):
    user.click("edge cordoned pool=general")
    assert "general-5" in user.sheet("kp-detail").markup and "general-1" not in user.sheet("kp-detail").markup
    user.boxes(GPU_TAINT)[-1].value = True
    user.click("edge fits pool=gpu")
    assert "Total score" in user.reads() and "gpu-1" not in user.sheet("kp-detail").markup


def test_undo_and_reset_go_back_and_one_undo_too_many_does_nothing(user):
    user.submit("tolerate", new_toleration="gpu")
    tolerating = user.cluster
    user.press("Place Pending pods")
    user.press("Undo")
    assert user.cluster is tolerating
    user.press("Reset")
    assert user.cluster is EXAMPLE
    user.press("Undo")
    assert user.cluster is tolerating
    user.press("Undo")
    user.press("Undo")
    assert user.cluster is EXAMPLE and "failed" not in user.reads()


def test_a_no_execute_taint_first_lists_all_whom_it_would_evict_and_the_lost_ones_first():
    patient = {"tolerations": [{"key": "old", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 90}]}
    objects = node("n"), workload("Deployment", "api", 30), pod("zz-bare", **patient)
    user = User(start := kp.schedule(kp.load(objects)).cluster)
    for answer in ("cancel", "confirm"):
        user.submit("taint", new_taint="old", effect="NoExecute")
        preview = user.beside("taint")
        assert "would evict 31 pods, and 1 would be lost" in preview and user.cluster is start
        first, *others = re.findall(r"default/\S+ on n, [a-z]+ \w+", preview)
        assert first == "default/zz-bare on n, after 1m30s" and len(others) == 30
        sheet = user.sheet('data-act="confirm"')
        for _ in range(2):  # a double click
            sheet._handle_custom_msg({"act": answer}, [])
    assert user.code()[0] == "cluster = cluster.taint('n', 'old:NoExecute', overwrite=True)"


def test_placing_says_how_many_it_placed_and_whom_it_preempted():
    running = kp.schedule(kp.load(node("n", cpu="2"), priority_class("high", 9), pod("batch", cpu="2"))).cluster
    user = User(running.apply(pod("urgent", cpu="2", priorityClassName="high"), pod("huge", cpu="9")))
    user.press("Place Pending pods")
    assert "1 of 2 pods placed" in user.reads()
    assert "default/batch on n was preempted by default/urgent, and is lost" in user.reads()
    placed = user.cluster
    user.press("Place Pending pods")
    assert "0 of 1 pod placed" in user.reads() and user.cluster is placed


def test_a_request_names_its_container_and_needs_its_unit():
    api = workload("Deployment", "api", 1)
    api["spec"]["template"]["spec"]["containers"].append({"name": "proxy", "image": "proxy:1"})
    user = User(kp.load(node("n"), api))
    user.submit("request", container="proxy", memory="16")
    assert "16 is only 16 bytes. Did you mean 16Gi?" in user.beside("request")
    user.submit("request", container="proxy", memory="16Mi")
    assert "Container proxy now requests memory 16Mi." in user.beside("request")
    assert user.cluster.pods["memory"].tolist() == [144 * 2**20]
    user.submit("request", container="app", cpu="500", memory="512Mi")
    assert "Did you mean 500m?" in user.beside("request")
    user.submit("request", container="app", cpu="2", memory="16Gi")
    assert "Did you mean" not in user.reads()


def test_an_error_shows_beside_its_control_and_leaves_the_old_state(user, monkeypatch):
    picture = user.explorer.to_svg()
    user.submit("request", memory="16GB")
    assert "is not a quantity" in user.beside("request")
    user.submit("scale", replicas="many")
    assert "is not a whole number" in user.beside("scale") and "quantity" not in user.reads()
    with monkeypatch.context() as patch:
        patch.setattr("kubeplace.questions.graph.scene.fill", lambda *_, **__: 1 / 0)
        user.boxes(GPU_TAINT)[1].value = True
    assert "ZeroDivisionError" in user.reads() and user.boxes(GPU_TAINT)[1].value is False
    assert user.cluster is EXAMPLE and user.explorer.to_svg() == picture
    user.press("Undo")
    assert user.cluster is EXAMPLE


def test_a_fix_is_one_click(user):
    user.press("Find fixes")
    user.click("fix 0")
    assert kp.explain(user.cluster, "ml/train").feasible


def test_paging_and_grouping_keep_the_selected_row(user):
    first = user.acts("pod")
    user.click("rows 10")
    assert len(first) == 10 and len(user.acts("pod")) == 4 and set(first) & set(user.acts("pod")) == {"ml/train"}
    user.widgets(ui.Dropdown)[0].value = ZONE
    assert f"{ZONE}=zone-c" in user.acts("node")


def assert_all_is_about(user, key):
    assert user.selected() == key and user.headline().startswith(f"{key}: ")
    why = kp.explain(user.cluster, key)
    assert ("fits" in user.drawn("data-reason")) == bool(why.feasible)
    assert (why.message or "Total score") in user.reads()


def test_a_search_for_a_pod_of_the_selected_workload_moves_everything_to_that_pod(user):
    user.click("pod web/redis-6")
    assert_all_is_about(user, "web/redis-6")
    for length in range(1, 8):
        user.search("REDIS-3"[:length])
    assert_all_is_about(user, "web/redis-3")
    user.search("")
    assert_all_is_about(user, "web/redis-3")


def test_a_search_for_another_pod_keeps_the_selection_in_sight_until_enter(user):
    user.search("web/")
    assert_all_is_about(user, "ml/train")
    user.search("no such thing")
    assert_all_is_about(user, "ml/train")
    assert "Nothing found" in user.canvas.svg
    last = User(EXAMPLE)
    last.click("rows 10")
    key = last.acts("pod")[-1]
    user.search(key)
    user.send(f"find {key}")
    user.search("")
    assert_all_is_about(user, key)
    assert user.acts("pod") == last.acts("pod")[1:]


def test_a_whole_name_finds_that_pod_before_longer_ones():
    user = User(kp.load(node("n"), workload("StatefulSet", "db", 30)), "db-12")
    user.search("db-1")
    assert user.selected() == "default/db-1"


def test_a_search_finds_a_node_whose_name_is_part_of_a_pods():
    user = User(EXAMPLE.apply(pod("etcd-spot-2")), "ml/train")
    user.search("spot-2")
    assert user.acts("node") == ["spot-2"] and "default/etcd-spot-2" in user.acts("pod")
    user.search("spot-3")
    assert user.acts("node") == ["spot-3"] and len(user.acts("pod")) == 10


@pytest.mark.parametrize("others", [1, 40], ids=["literal", "grouped"])
def test_a_workload_scaled_to_nothing_stays_selected_and_takes_the_next_edit(others):
    user = User(kp.load(node("n"), workload("Deployment", "a", others), workload("Deployment", "b", 2)), "deploy/b")
    user.submit("scale", replicas="0")
    assert user.headline().startswith("default/b has no pods") and "Tolerations of default/b" in user.reads()
    assert user.drawn("data-reason").count("fits") == (others == 1)
    user.submit("request", cpu="3")
    user.submit("scale", replicas="1")
    assert user.cluster.pods["cpu"].tolist() == [0.1] * others + [3]
    assert user.selected().startswith("default/b-")


def test_a_pod_that_is_lost_leaves_no_stranger_selected():
    running = kp.schedule(kp.load(node("n", cpu="2"), priority_class("high", 9), pod("batch", cpu="2"))).cluster
    user = User(running.apply(pod("urgent", cpu="2", priorityClassName="high")), "batch")
    user.press("Place Pending pods")
    placed = user.cluster
    user.submit("request", cpu="1")
    assert user.headline().startswith("default/batch is gone") and user.cluster is placed
    user.press("Undo")
    assert_all_is_about(user, "default/batch")


def test_a_new_width_keeps_what_is_said(user):
    user.press("Find fixes")
    user.send("width 420")
    assert user.drawn("width")[0] == "420" and 'width="880"' in user.explorer.to_svg()
    user.click("fix 0")


def test_what_was_not_checked_of_the_cluster_stands_over_the_picture():
    unknown = {"apiVersion": "example.com/v1", "kind": "Farm", "metadata": {"name": "f"}}
    unknown["spec"] = workload("Deployment", "f", 9)["spec"]
    assert "Not checked:" in User(kp.load(node("n"), pod("p"), unknown)).sheet("kp-warning").markup


def test_each_shape_of_a_custom_resource_has_a_row_and_takes_its_own_edits():
    user = User(start := kp.example("spark-and-ray"), "data/backfill-driver")
    assert "data/backfill:driver" in user.canvas.svg and "data/backfill:executor" in user.canvas.svg
    user.press("Find fixes")  # the driver fits, so they are for the executor
    assert user.selected().startswith("data/backfill-exec") and "Tolerations of data/backfill:executor" in user.reads()
    user.submit("scale", replicas="3")
    user.submit("select", **{"label=value or label-": "pool=nowhere"})
    assert user.headline().startswith(f"{user.selected()}: 0 of 8") and "3 of 3 Pending" in user.canvas.svg
    assert (
        kp.explain(user.cluster, "data/backfill-driver").feasible == kp.explain(start, "data/backfill-driver").feasible
    )
    user.send("find ml/tune:gpu")
    user.submit("scale", replicas="0")
    assert user.headline() == "ml/tune:gpu has no pods"
    user.submit("scale", replicas="4")
    assert "4 of 4 Pending" in user.canvas.svg


def test_a_row_and_the_headline_agree_on_what_kueue_admits():
    user = User(kp.example("shared-gpus"))
    queues = kp.queues(user.cluster).set_index("workload")["admitted"]
    assert not queues.all()
    for row in kp.graph(user.cluster).nodes.values():
        if row.get("pending"):
            user.click(f"pod {row['pod']}")
            admitted = queues[f"Job/{row['pod'].rpartition('-')[0]}"]
            assert bool(row["not_admitted"]) == ("not admitted" in user.headline()) == (not admitted)


def test_device_taints_and_tolerations_have_toggles():
    start = kp.example("gpu-claims")
    user = User(start, "ml/train")
    taint, toleration = user.boxes("device xid=79:NoSchedule")
    assert (taint.value, toleration.value) == (True, False)
    for box, call, command in [
        (taint, "taint_devices('h100-1:gpu-3'", "resourceslice/h100-1"),
        (toleration, "tolerate_devices(", "replace --force"),
    ]:
        box.value = not box.value
        assert "+1 node for ml/train" in user.reads()
        python, kubectl = user.code()
        assert call in python
        assert command in kubectl
        user.press("Undo")
        assert user.cluster.manifests() == start.manifests()

    user.submit("taint-devices", new_device_taint="hot", device="gpu-2", effect="NoSchedule")
    assert [box.value for box in user.boxes("device hot:NoSchedule")] == [True, False]
    assert "A100: 3 free, 1 tainted" in user.canvas.svg


def test_a_device_taint_that_evicts_asks_first():
    user = User(kp.example("gpu-claims"), "ml/train")
    user.submit("taint-devices", new_device_taint="dead", device="half-0", effect="NoExecute")
    assert "This taint would evict 1 pod, and 1 would be lost: ml/notebook on mig-1, at once" in user.reads()
    assert not user.boxes("device dead:NoExecute")
    user.click("confirm")
    assert user.boxes("device dead:NoExecute")
