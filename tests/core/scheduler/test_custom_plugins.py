"""kp.Plugin and kp.Profile hold wherever config= goes."""

import gc
import weakref

import pytest
from builders import GPU, node, pod, priority_class, workload

import kubeplace as kp
from kubeplace.core.cluster.cluster import store_of
from kubeplace.core.scheduler.plugin import Failure, FrameworkPlugin, Reason
from kubeplace.core.scheduler.plugins import DEFAULT_PLUGINS
from kubeplace.core.scheduler.profile import _PLUGINS
from kubeplace.core.scheduler.scheduler import Scheduler


def has(node, app):
    return any(other.labels.get("app") == app for other in node.pods)


def near_database(pod, node):
    return None if pod.labels.get("app") != "api" or has(node, "db") else "has no database"


def at_most(number):
    crowded = kp.Plugin("Quiet", filter=lambda pod, node: "is crowded" if len(node.pods) >= number else None)
    return kp.Profile(plugins=[crowded])


NEAR = kp.Profile(plugins=[kp.Plugin("NearDatabase", filter=near_database)])
NODES = [node("a"), node("b")]


def test_an_explanation_names_the_plugin_and_its_reason():
    why = kp.explain(kp.load(NODES, pod("p", {"app": "api"})), "p", config=NEAR)
    assert why.verdict == "stuck"
    assert "2 node(s) were refused by NearDatabase: has no database" in why.message
    assert set(why.reasons[["plugin", "reason"]].itertuples(index=False, name=None)) == {("NearDatabase", "plugin")}


def test_a_score_is_weighted_and_decides():
    likes_b = kp.Profile(plugins=[kp.Plugin("LikesB", score=lambda pod, node: 99.6 * (node.name == "b"), weight=7)])
    cluster = kp.load(NODES, workload("Deployment", "web", 5))
    assert kp.explain(cluster, "web", config=likes_b).scores["LikesB"].to_dict() == {"b": 700, "a": 0}
    assert set(kp.schedule(cluster, config=likes_b).pods["node"]) == {"b"}


def test_the_views_give_cores_bytes_and_gpus_and_cannot_be_changed():
    seen = []
    spy = kp.Profile(plugins=[kp.Plugin("Spy", filter=lambda pod, node: seen.append((pod, node)))])
    objects = node("a", gpu=4, taints=["k=v:PreferNoSchedule"]), pod("old", cpu="1500m", gpu=1, nodeName="a")
    kp.explain(kp.load(objects, pod("p", {"x": "y"}, memory="1Gi")), "p", config=spy)
    new, on = seen[0]
    assert (new.name, new.namespace, dict(new.requests)) == ("p", "default", {"cpu": 0.1, "memory": 2**30})
    assert (on.requested["cpu"], on.requested["gpu"], on.allocatable[GPU], new.requests[GPU]) == (1.5, 1, 4, 0)
    assert ([other.name for other in on.pods], on.taints[0].key) == (["old"], "k")
    with pytest.raises(TypeError):
        new.labels["x"] = "z"
    with pytest.raises(AttributeError):
        on.name = "b"


@pytest.mark.parametrize("run", [kp.schedule, kp.simulate])
def test_replicas_are_told_apart_by_name(run):
    not_first = kp.Profile(plugins=[kp.Plugin("NotFirst", filter=lambda pod, _: "no" if pod.name == "p0" else None)])
    pods = run(kp.load(NODES, [pod(f"p{i}") for i in range(3)]), config=not_first).cluster.pods
    assert pods["node"].notna().tolist() == [False, True, True]


def test_a_refused_pod_is_tried_again_after_a_binding():
    cluster = kp.load(NODES, pod("api", {"app": "api"}), pod("db", {"app": "db"}))
    assert kp.schedule(cluster, config=NEAR).pods["node"].nunique(dropna=False) == 1


def test_a_refused_pod_is_tried_again_when_the_cluster_changes():
    waiting = kp.load(NODES, pod("api", {"app": "api"}))
    run = kp.simulate(waiting, kp.at(60).apply(pod("db", {"app": "db"})), config=NEAR)
    assert run.events.query("event == 'bound'")["time"].tolist() == [60, 60]

    marked = kp.Plugin("Marked", filter=lambda pod, node: None if node.taints else "has no mark")
    run = kp.simulate(waiting, kp.at(30).taint("b", "mark:PreferNoSchedule"), config=kp.Profile(plugins=marked))
    assert run.cluster.pods["node"].tolist() == ["b"]


def test_preemption_evicts_just_enough():
    running = [pod(f"low{i}", nodeName="a") for i in range(3)]
    cluster = kp.load(node("a"), running, priority_class("high", 9), pod("p", priorityClassName="high"))
    assert len(kp.explain(cluster, "p", config=at_most(2)).preemption.victims) == 2


def test_capacity_fixes_check_and_the_autoscaler_obey_it():
    nodes = [node(name, labels={"pool": "g"}) for name in "ab"]
    assert kp.capacity(kp.load(nodes), {"cpu": "100m"}, config=at_most(3)).count == 6
    cluster = kp.load(nodes, workload("Deployment", "web", 6))
    assert kp.simulate(cluster, autoscaler=kp.Autoscaler(), until="9m", config=at_most(2)).summary["nodes_added"] == 1
    assert not kp.check(kp.load(nodes), workload("Deployment", "web", 6), config=at_most(2)).ok
    full = kp.schedule(cluster, config=at_most(2)).cluster
    assert kp.pending(full, config=at_most(2))["cause"].tolist() == ["plugin"]
    assert "node" in kp.explain(full, "web", config=at_most(2)).fixes[0].summary


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"filter": lambda pod, node: node.labels["rack"]}, "KeyError: 'rack'"),
        ({"filter": lambda pod, node: True}, "gave True"),
        ({"score": lambda pod, node: 101}, "gave 101"),
        ({"score": lambda pod, node: float("nan")}, "gave nan"),
        ({"score": lambda pod, node: None}, "gave None"),
    ],
)
def test_a_failure_names_the_plugin_the_pod_and_the_node(rule, words):
    with pytest.raises(kp.KubeplaceError, match=f"plugin Mine failed on the pod default/p and the node a: .*{words}"):
        kp.schedule(kp.load(NODES, pod("p")), config=kp.Profile(plugins=[kp.Plugin("Mine", **rule)]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: kp.Plugin("Idle"),
        lambda: kp.Plugin("", filter=near_database),
        lambda: kp.Plugin("Mine", filter="text"),
        lambda: kp.Plugin("Mine", score=near_database, weight=0),
        lambda: kp.Profile(plugins=[near_database]),
        lambda: kp.Profile(plugins=[kp.Plugin("NodeAffinity", filter=near_database)]),
        lambda: kp.Profile(NEAR, NEAR.plugins),
        lambda: kp.schedule(kp.load(NODES), config=NEAR.plugins[0]),
    ],
)
def test_a_bad_declaration_is_refused(make):
    with pytest.raises(kp.InputError):
        make()


def test_a_plain_framework_plugin_needs_to_know_nothing_of_caches_or_events(monkeypatch):
    class NotAlone(FrameworkPlugin):
        name = "NotAlone"
        failures = (Failure(Reason.PLUGIN, "node(s) were empty", unresolvable=True),)

        def filter(self, dry_runs):
            return [self.state.free("pods") == 110]

    monkeypatch.setitem(DEFAULT_PLUGINS, NotAlone, 0)
    monkeypatch.setitem(_PLUGINS, "NotAlone", NotAlone)
    run = kp.simulate(kp.load(NODES, pod("p")), kp.at(60).apply(pod("first", nodeName="b")))
    assert run.cluster.pods["node"].tolist() == ["b", "b"]


def test_no_cache_keeps_a_cluster_alive():
    cluster = kp.load(NODES, pod("p", cpu="9"))
    assert kp.explain(cluster, "p").fixes
    first = weakref.ref(store_of(cluster).nodes["a"])
    del cluster
    for _ in range(3):  # a weak dictionary lets go of its values one collection after their keys
        gc.collect()
    assert first() is None


def test_pods_that_differ_in_labels_that_no_rule_reads_share_a_framework():
    away = {"labelSelector": {"matchLabels": {"index": "2"}}, "topologyKey": "kubernetes.io/hostname"}
    loner = pod(
        "loner", nodeName="a", affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [away]}}
    )
    pods = [pod(f"p{i}", {"index": str(i), "serial": f"s{i}"}) for i in range(4)]

    def frameworks(*more):
        scheduler = Scheduler(store_of(kp.load(NODES, pods, *more)), kp.Profile())
        return {scheduler.framework_for(scheduler.store.pods[f"default/p{i}"]) for i in range(4)}

    assert len(frameworks()) == 1
    assert len(frameworks(loner)) > 1
    placed = kp.schedule(kp.load(node("a"), pods, loner)).pods.dropna(subset="node")
    assert placed["pod"].tolist() == ["default/p0", "default/p1", "default/p3"]
