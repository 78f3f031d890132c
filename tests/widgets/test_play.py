"""Simulating in the explorer, and setting the limits that keep a pod waiting."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from builders import node, pod, workload
from explorer_user import User, text_of
from ipywidgets import Button

import kubeplace as kp
from kubeplace.widgets.limits import LimitForms
from kubeplace.widgets.player import PlayForm
from kubeplace.widgets.timeline import Timeline

ZONE = "topology.kubernetes.io/zone"


def form_of(user):
    (form,) = user.widgets(PlayForm)
    if not form.markup:
        user.press("Simulate…")
    return form


def options(user, name):
    (select,) = re.findall(f'<select name="{name}".*?</select>', form_of(user).markup)
    return re.findall("<option>(.*?)</option>", select)


def play(user, action, nodes=None, autoscaler=None):
    values = {"nodes": nodes or options(user, "nodes")[0], "autoscaler": autoscaler or options(user, "autoscaler")[0]}
    form_of(user)._handle_custom_msg({"form": "play", "values": {"action": action, **values}}, [])


def run_in(user):
    return next((timeline._run for timeline in user.widgets(Timeline)), None)


def assert_rebuilds(user, start):
    names = {"cluster": start, "kp": kp}
    exec(user.code()[0], names)
    assert names["cluster"].manifests() == user.cluster.manifests()


def limits(user):
    return " ".join(text_of(user.widgets(LimitForms)[0].markup).split())


def set_limit(user, owner, name, amount):
    user.submit(f"limit {owner} {name}", **{f"new {name}": amount})


@pytest.mark.parametrize("action", ["Drain", "Fail", "Upgrade"])
@pytest.mark.parametrize(
    ("example", "autoscaler"),
    [("data-platform", "no autoscaler"), ("nearly-full", "Cluster Autoscaler"), ("node-pools", "Karpenter")],
)
def test_the_end_of_a_run_is_kept_and_the_code_gives_the_same_cluster(example, autoscaler, action):
    start = kp.example(example)
    user = User(start, overview=True)
    play(user, action, autoscaler=f"with {autoscaler}")
    run = run_in(user)
    assert user.cluster is start and f"with {autoscaler}" in user.reads()
    assert {"Drain": "drain_started", "Fail": "node_failed", "Upgrade": "node_added"}[action] in set(run.events.event)
    previewed = user.code()
    user.click("keep")
    assert run_in(user) is None and user.cluster is run.cluster and user.code() == previewed
    assert_rebuilds(user, start)
    user.press("Undo")
    assert user.cluster is start and user.code() == ["# no edits yet"] * 2


@pytest.mark.parametrize("leave", [lambda user: user.click("go back"), lambda user: user.press("Undo")])
def test_going_back_keeps_earlier_edits_and_frees_the_timeline(leave):
    user = User(kp.example("dedicated-gpu"), "ml/train")
    user.submit("label", **{"label=value or label-": "a=b"})
    before = user.cluster
    play(user, "Drain")
    (timeline,) = user.widgets(Timeline)
    assert {each.description for each in user.widgets(Button) if not each.disabled} == {"Undo", "Reset"}
    leave(user)
    assert user.cluster is before and run_in(user) is None and timeline.comm is None
    assert "simulate" not in user.code()[0]


def test_in_a_kernel_a_timeline_stays_open_for_a_message_that_is_under_way(monkeypatch):
    monkeypatch.setattr("kubeplace.widgets.player._SECONDS_TO_CLOSE", 0)
    user = User(kp.example("dedicated-gpu"), "ml/train")
    play(user, "Drain")
    (timeline,) = user.widgets(Timeline)

    async def go_back():
        user.click("go back")
        assert timeline.comm is not None
        await asyncio.sleep(0.01)

    with ThreadPoolExecutor() as pool:  # the browser's tests may have a loop running in this thread
        pool.submit(asyncio.run, go_back()).result()
    assert timeline.comm is None


def test_a_double_click_plays_and_keeps_once():
    user = User(kp.example("dedicated-gpu"), "ml/train")
    play(user, "Drain")
    run, bar = run_in(user), user.sheet('data-act="keep"')
    play(user, "Fail")
    assert run_in(user) is run
    for _ in range(2):
        bar._handle_custom_msg({"act": "keep"}, [])
    assert user.code()[0].count("simulate") == 1


def test_the_chosen_nodes_come_first_and_only_they_are_struck():
    user = User(kp.example(), "ml/train")
    user.search("general-1")
    found = {name for name in user.cluster.nodes.node if "general-1" in name}
    play(user, "Fail")
    events = run_in(user).events
    assert set(events[events.event == "node_failed"].node) == found


def test_nodes_that_share_no_label_are_upgraded_as_one_set():
    hosts = [node(name, labels={"kubernetes.io/hostname": name, "pool": "p"}) for name in ("a1", "a2", "b1")]
    start = kp.load(*hosts, pod("web"))
    user = User(start, "web")
    user.search("a")
    play(user, "Upgrade")
    assert run_in(user).replacements[["nodes", "replaced"]].to_numpy().tolist() == [[2, 2]]
    user.click("keep")
    assert "b1" in set(user.cluster.nodes.node)
    assert_rebuilds(user, start)


def test_a_zone_is_failed_by_its_label_so_that_no_node_comes_up_in_it():
    nodes = [node(zone, labels={ZONE: zone, "pool": zone}) for zone in "ab"]
    web = workload("Deployment", "web", replicas=1, nodeSelector={ZONE: "a"})
    user = User(kp.schedule(kp.load(*nodes, web)).cluster, overview=True)
    play(user, "Fail", "zone a (1 node)", "with Cluster Autoscaler")
    assert (run_in(user).summary["nodes_added"], run_in(user).summary["pending"]) == (0, 1)


def test_what_a_run_could_not_check_is_repeated_when_it_is_kept():
    user = User(kp.example("gpu-claims"), overview=True)
    form_of(user)
    user.click("play autoscaler")
    first, *_ = run_in(user).unchecked
    user.click("keep")
    assert f"Not checked in the run: {first}" in user.reads()


def test_a_drain_has_its_kubectl_line():
    user = User(kp.example(), overview=True)
    play(user, "Drain")
    assert re.fullmatch(
        r"kubectl drain -l \S+=general --ignore-daemonsets --delete-emptydir-data --force", user.code()[1]
    )


def test_a_stale_choice_is_an_error_beside_the_form():
    user = User(kp.example(), overview=True)
    play(user, "Drain", "pool general (999 nodes)")
    assert "Choose again" in form_of(user).markup and run_in(user) is None


def test_the_run_uses_the_explorers_config():
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    config["profiles"] = [{"plugins": {"multiPoint": {"disabled": [{"name": "TaintToleration"}]}}}]
    start = kp.example("dedicated-gpu")
    user = User(start, "ml/train", config=config)
    form_of(user)
    user.click("play autoscaler")
    user.click("keep")
    assert user.cluster.pods.set_index("pod").node["ml/train"] in set(start.nodes.node)
    assert_rebuilds(user, start)


@pytest.mark.parametrize("at_once", [True, False])
def test_a_no_execute_taint_takes_its_course(at_once):
    start = kp.schedule(kp.load(node("n1"), node("n2"), workload("Deployment", "web", replicas=2))).cluster
    user = User(start, "web")
    assert "NoExecute" not in form_of(user).markup
    user.search("n1")
    user.submit("taint", new_taint="old", effect="NoExecute")
    if at_once:
        user.click("play")
        user.click("go back")
        assert user.cluster is start
        user.submit("taint", new_taint="old", effect="NoExecute")
        user.click("play")
    else:
        user.click("confirm")
        assert "Let NoExecute taints evict 1 pod" in user.reads()
        user.click("play taints")
    user.click("keep")
    assert list(user.cluster.pods.node) == ["n2", "n2"]
    assert_rebuilds(user, start)


def test_the_autoscaler_adds_a_node_for_what_is_pending_and_removes_none():
    start = kp.example("nearly-full")
    user = User(start, overview=True)
    assert "Let Cluster Autoscaler act on" in form_of(user).markup
    user.click("play autoscaler")
    user.click("keep")
    assert set(user.cluster.nodes.node) > set(start.nodes.node) and user.cluster.pods.node.notna().all()
    assert_rebuilds(user, start)


def test_karpenter_without_scale_down_leaves_empty_nodes():
    start = kp.example("node-pools")
    for each in start.manifests():
        if each["kind"] == "Deployment":
            start = start.scale(f"deployment/{each['metadata']['namespace']}/{each['metadata']['name']}", 0)
    runs = [kp.simulate(start, autoscaler=kp.Karpenter(scale_down_enabled=flag)) for flag in (True, False)]
    assert [run.summary["nodes_removed"] > 0 for run in runs] == [True, False]


def test_a_node_pools_limit_is_raised_and_karpenter_then_acts():
    start = kp.example("node-pools")
    row = next(row for row in kp.pending(start).itertuples() if "its limit of" in row.detail)
    user, pool = User(start, row.pod), re.search(r"(NodePool \S+): its limit", row.detail)[1]
    assert limits(user) == f"{pool} Its cpu limit is 32. Set"
    set_limit(user, pool, "cpu limit", "200")
    assert '"cpu": "200"' in user.code()[1]
    user.click("play")
    user.click("keep")
    assert user.cluster.pods.set_index("pod").node.notna()[row.pod] and limits(user) == ""
    assert_rebuilds(user, start)


@pytest.fixture
def over_quota():
    hard = {"requests.cpu": "1", "requests.memory": "1Gi", "pods": "10"}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": hard}}
    return kp.load(node("n1"), quota, pod("big", cpu="2", memory="2Gi"), pod("other", namespace="elsewhere"))


def test_the_entries_of_a_resource_quota_that_are_too_low_are_set(over_quota):
    assert limits(User(over_quota, "other")) == ""
    user = User(over_quota, "big")
    assert "requests.cpu is 1. The workload needs 2." in limits(user) and "pods" not in limits(user)
    set_limit(user, "ResourceQuota default/team", "requests.cpu", "2")
    assert "The workload needs 2." not in limits(user)
    set_limit(user, "ResourceQuota default/team", "requests.memory", "2Gi")
    assert kp.explain(user.cluster, "big").verdict == "fits" and "which is now admitted" in user.reads()
    assert_rebuilds(user, over_quota)


@pytest.mark.parametrize(
    ("amount", "problem"), [("", "Give an amount"), ("-1", "below 0"), ("4", "Did you mean 4Gi?"), ("<b>", "<b>")]
)
def test_a_bad_amount_is_an_error_beside_its_form(over_quota, amount, problem):
    user = User(over_quota, "big")
    set_limit(user, "ResourceQuota default/team", "requests.memory", amount)
    assert problem in limits(user) and "kubeplace failed" not in limits(user) and user.cluster is over_quota


def test_a_cluster_queues_quota_is_raised_until_the_workload_is_admitted():
    start = kp.example("shared-gpus")
    row = next(row for row in kp.pending(start).itertuples() if "Waiting for quota" in row.detail)
    user = User(start, row.pod)
    actions = re.findall(r'data-form="limit (ClusterQueue \S+) (.*?)"', user.widgets(LimitForms)[0].markup)
    assert actions and all("gpu" in name for _, name in actions)
    set_limit(user, *actions[0], "100")
    assert "Waiting for quota" not in kp.explain(user.cluster, row.pod).summary
    assert user.code()[0].startswith("cluster = cluster.set_quota(")
    assert_rebuilds(user, start)


def test_a_quota_can_be_raised_for_a_running_pod_that_kueue_would_preempt():
    start = kp.example("shared-gpus")
    assert "will be preempted" in kp.explain(start, "job/vision/sweep-2").summary
    assert limits(User(start, "job/vision/detector")) == ""
    user = User(start, "job/vision/sweep-2")
    set_limit(user, "ClusterQueue vision", "nvidia.com/gpu on a100", "16")
    assert "will be preempted" not in kp.explain(user.cluster, "job/vision/sweep-2").summary


def test_the_overview_says_nothing_of_a_pod_that_it_does_not_show():
    user = User(kp.example(), overview=True)
    play(user, "Drain")
    user.click("keep")
    user.press("Undo")
    assert "feasible" not in user.reads() and "Kept" not in user.reads()
