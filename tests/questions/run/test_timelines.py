"""What a run's picture shows. The figure is plain marks, so these need no browser."""

import re
from collections import Counter
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from builders import node, pod, priority_class, workload
from quotas import job, submitted, team, with_teams
from timelines import budget, member, on, running, with_spec

import kubeplace as kp
from kubeplace import at
from kubeplace.core.cluster.cluster import store_of
from kubeplace.core.display.time_axis import TimeAxis
from kubeplace.core.model.durations import parse_duration
from kubeplace.questions.run.run import analysis_of
from kubeplace.questions.run.timelines import layout, styles
from kubeplace.questions.run.timelines.job_tracks import job_tracks
from kubeplace.questions.run.timelines.panels import CHARTS, COMPACT, FULL

DURATION = re.compile(r"\b(?:[\d.]+[dhms])+\b")


def figure_of(run, which=None, **options):
    return layout.figure(analysis_of(run), which, **options)


def title(run):
    return " ".join(figure_of(run).title)


def words(run, which=None):
    return [text.words for band in figure_of(run, which).bands for text in band.texts]


def bars(figure):
    return [bar for band in figure.bands for bar in band.bars]


def lane(run, name):
    """Each state in a pod's or node's lane, with its start."""
    analysis = analysis_of(run)
    (track,) = (track for track in (*analysis.pods, *analysis.nodes) if track.name.startswith(name))
    return [(interval.start, interval.style.label) for interval in track.intervals]


@pytest.fixture(scope="module")
def dead_node():
    return kp.simulate(kp.example(), [at("1m").fail("general-2")], until="10m")


@pytest.fixture(scope="module")
def fleet():
    nodes = [{"name": "work", "count": 300, "cpu": 16, "memory": "64Gi", "pool": "work"}]
    pods = [{"name": f"app-{i}", "replicas": 30, "cpu": "500m", "memory": "1Gi"} for i in range(30)]
    return kp.schedule(kp.from_frames(nodes, pods)).cluster


def test_a_dead_node_is_shown_by_name_and_the_rest_is_a_count(dead_node):
    assert title(dead_node) == "general-2 fails at 1m: 3 pods go down, and 2 are back after 6m25s"
    assert lane(dead_node, "web/redis-5") == [
        (0, "Running"),
        (60, "Down"),
        (115, "Counting down"),
        (415, "Terminating"),
    ]
    shown = words(dead_node)
    assert set(dead_node.evicted["pod"]) <= set(shown)
    for new_node in dead_node.evicted["new_node"].dropna():
        assert f"replaced on {new_node} · down 6m25s" in shown
    assert {"21 others did not", "not replaced until the node is gone", "falls to 10 of 12"} <= set(shown)
    assert not any("node-exporter" in text for text in shown)


@pytest.mark.parametrize("until", [None, "10m", "30d"])
@pytest.mark.parametrize("width", [440, 900])
def test_each_eviction_from_one_of_300_nodes_has_a_name_and_a_mark(fleet, until, width):
    run = kp.simulate(fleet, [at("1m").drain("work-7")], until=until)
    figure = figure_of(run, width=width)
    marks = [bar for bar in bars(figure) if bar.style is styles.EVICTED]
    assert sorted(bar.tip.subject for bar in marks) == sorted(run.evicted["pod"]) != []
    assert min(bar.area.right - bar.area.left for bar in bars(figure)) >= 5


def test_many_pods_that_changed_alike_share_a_lane_and_the_odd_one_keeps_its_name(fleet):
    cluster = fleet.apply(pod("bare", nodeName="work-1"))
    run = kp.simulate(cluster, [at(10).drain(f"work-{i}") for i in range(1, 21)])
    shown = words(run)
    assert "default/bare" in shown
    lanes = [int(match[1]) for text in shown if (match := re.fullmatch(r"(\d+) pods of .*", text))]
    named = set(shown) & set(run.evicted["pod"])
    assert sum(lanes) + len(named) == len(run.evicted) > FULL.pods
    assert sum(bar.amount for bar in bars(figure_of(run)) if bar.style is styles.EVICTED) == len(run.evicted)


def test_one_lost_replica_of_many_is_still_visible():
    cluster = kp.schedule(
        kp.from_frames(
            [{"name": "n", "count": 200, "cpu": 1, "memory": "4Gi"}],
            [{"name": "web", "replicas": 200, "cpu": 1, "memory": "1Gi"}],
        )
    ).cluster
    (lost,) = (
        b for b in bars(figure_of(kp.simulate(cluster, [at(5).drain("n-1")]), "availability")) if b.style.severity
    )
    assert lost.area.bottom - lost.area.top >= 4


def test_the_autoscalers_chart_has_the_wait_the_order_the_boot_and_the_limit():
    autoscaler = kp.Autoscaler([kp.NodeGroup("general", max=5)], boot="3m")
    run = kp.simulate(kp.example("nearly-full"), autoscaler=autoscaler, until="6m")
    assert title(run) == "default/web waits 3m40s; 1 node is added"
    assert lane(run, "general-new-1") == [(10, "Booting"), (190, "New")]
    for which in (None, "autoscaler"):
        assert {"peak 3, limit 5", "limit 5", "2 Ready, 1 booting"} <= set(words(run, which))
        assert styles.PENDING in {bar.style for bar in bars(figure_of(run, which))}


def test_a_node_is_drawn_from_its_order_to_its_removal():
    jobs = [{"name": "once", "cpu": 3, "memory": "1Gi", "submit": 0, "duration": 600}]
    cluster = running([member("n1")], pod("resident", cpu="3"))
    run = kp.simulate(cluster, jobs=jobs, autoscaler=kp.Autoscaler(boot=60))
    assert [style for _, style in lane(run, "general-new")] == ["Booting", "New", "Unneeded", "Draining", "Gone"]
    assert "waited 1m10s" in words(run)


@pytest.mark.parametrize(
    ("strategy", "finding"),
    [
        ({"type": "Recreate"}, "default/web is down for 50s; 2 pods go down, and all are back after 50s"),
        ({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}, "2 pods are replaced with no downtime"),
    ],
)
def test_in_a_rollout_each_old_pod_shares_a_lane_with_a_new_one(strategy, finding):
    cluster = running([node("n1")], with_spec(workload("Deployment", "web", 2), strategy=strategy))
    run = kp.simulate(cluster, [at(10).restart("deployment/web")], startup=20)
    assert title(run) == f"Restart deployment/web at 10s: {finding}"
    assert [len(track.histories) for track in analysis_of(run).pods] == [2, 2]


def test_pods_of_a_scale_up_do_not_replace_those_of_a_scale_down():
    cluster = running([node("n1")], workload("Deployment", "web", 2))
    run = kp.simulate(cluster, [at(10).scale("deployment/web", 1), at(100).scale("deployment/web", 2)])
    assert title(run) == "2 actions from 10s: 1 pod starts; 1 pod stops"


def test_nodes_keep_their_names_where_replicas_with_the_same_history_share_a_lane():
    shown = words(kp.simulate(kp.example(), [at(60).drain("pool=general")]))
    assert {"general-1", "general-7", "11 pods of web/api"} <= set(shown)


def test_a_blocked_drain_names_its_budget():
    cluster = running([node("n1")], workload("Deployment", "web", 1), budget("web", maxUnavailable=0))
    run = kp.simulate(cluster, [at(10).drain("n1")], until=60)
    assert title(run) == "Drain n1 at 10s: 1 eviction stays blocked"
    assert "PodDisruptionBudget default/web allows no disruption" in words(run)


def test_a_rollout_that_stalls_says_so_in_the_title():
    cluster = running([node("n1")], workload("Deployment", "web", 1, cpu="3"))
    run = kp.simulate(cluster, [at(10).restart("deployment/web")])
    assert title(run) == "Restart deployment/web at 10s: 1 rollout does not end; 1 pod stays Pending"


def test_a_preemption_shows_the_victim_and_the_pod_that_waits_for_it():
    cluster = running([node("n1")], priority_class("high", 9), pod("victim", cpu="3"))
    run = kp.simulate(cluster, [at(10).apply(pod("urgent", cpu="3", priorityClassName="high"))])
    assert lane(run, "default/victim") == [(0, "Running"), (10, "Terminating"), (40, "Down")]
    assert lane(run, "default/urgent") == [(10, "Pending"), (40, "Starting"), (70, "New")]


def test_only_a_long_wait_for_an_action_or_the_end_is_folded():
    assert TimeAxis([0, 7200, 7230], [7200], 86400, 600, 100).folds == [(0, 7200), (7230, 86400)]
    assert TimeAxis([0, 10, 3600], [], 3700, 600, 100).folds == []


def test_karpenters_consolidation_is_not_squeezed_by_the_hours_before_it():
    run = kp.simulate(kp.example("node-pools"), autoscaler=kp.Karpenter(start_time="2026-03-02 18:00"))
    ((start, stop),) = figure_of(run).axis.folds
    assert stop - start > 3600
    assert any(text.startswith("removed · ") for text in words(run))


def test_a_queue_shows_what_it_holds_against_its_quota_and_why_a_pod_waited():
    actions = [at(f"{minute}m").delete(f"job/vision/sweep-{minute}") for minute in (1, 2)]
    run = kp.simulate(kp.example("shared-gpus"), actions, until="5m")
    shown = words(run)
    assert "GPUs held in each ClusterQueue" in shown
    assert any(re.fullmatch(r"peak \d+, quota \d+", text) for text in shown)
    assert styles.BORROWED in {bar.style for bar in bars(figure_of(run))}
    assert any(text.startswith("Waiting for quota") for text in shown)


def test_pods_that_were_pending_before_are_no_finding_of_an_action():
    run = kp.simulate(kp.example(), [at(10).cordon("general-1")])
    assert title(run) == "Cordon general-1 at 10s: no pod is evicted"
    assert "Still Pending, as before the run" in repr(run)


def test_long_names_are_cut_where_they_are_alike():
    names = [f"ip-10-0-1-{i}.a-very-long-region.compute.some-company.internal" for i in (17, 93)]
    run = kp.simulate(kp.load(*map(node, names)), [at(5).cordon(name) for name in names])
    assert [text[:12] for text in words(run) if text.startswith("ip-")] == ["ip-10-0-1-17", "ip-10-0-1-93"]


ZONE_A = "topology.kubernetes.io/zone=zone-a"
SCENARIOS = {
    "nothing": {},
    "dead node, ended by its eviction": {"actions": [at(0).fail("general-2")]},
    "cut off in a countdown": {"actions": [at(60).fail("general-2")], "until": 200},
    "no time at all": {"actions": [at(0).drain("general-2")], "until": 0},
    "back in time": {"actions": [at(5).fail("general-2"), at(100).recover("general-2")]},
    "zone": {"actions": [at(60).fail(ZONE_A)], "autoscaler": kp.Autoscaler(), "until": "1h"},
    "spot": {"actions": [at(60).delete_node("pool=spot")], "autoscaler": kp.Autoscaler()},
    "upgrade": {"actions": [at(60).replace_nodes("pool=general")], "startup": 30},
    "rollouts": {"actions": [at(t).restart("deployment/web/api") for t in (0, 10, 500)], "startup": 20},
    "deletion": {"actions": [at(1).delete("deployment/web/api"), at(2).delete("pod/web/redis-0")]},
    "jobs": {"jobs": [{"name": f"j{i}", "cpu": i, "memory": "1Gi", "submit": i, "duration": i} for i in range(1, 40)]},
}


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_every_picture_keeps_the_rules(scenario):
    run = kp.simulate(kp.example(), **scenario)
    ElementTree.fromstring(run.to_svg())
    for figure in (*(figure_of(run, which) for which in (None, *CHARTS)), figure_of(run, width=440, limits=COMPACT)):
        for bar in bars(figure):
            assert bar.area.right - bar.area.left >= 5 - 1e-6
            assert bar.area.bottom - bar.area.top >= 4 - 1e-6
            assert 0 <= bar.area.left < bar.area.right <= figure.axis.width + 10
        tips = [tip for band in figure.bands for _, tip in band.tips]
        assert all(parse_duration(time) <= run.end for tip in tips for time in DURATION.findall(tip.time))
        assert all(left < right for (left, _), (right, _) in pairwise(figure.axis.ticks()))
        everything = " ".join([*figure.title, *map(str, tips), *(t.words for s in figure.bands for t in s.texts)])
        assert not re.search(r"(?<![\d,.-])1 (pods|nodes|jobs|others|workloads|groups)\b", everything)


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_availability_agrees_with_the_cluster_at_each_moment(scenario):
    run = kp.simulate(kp.example(), **scenario)
    events, fewest = run.events, {}
    for time in {0, *events["time"]}:
        past = events[events["time"] <= time]
        last = past[past["event"].isin(["node_failed", "node_recovered"])].groupby("node")["event"].last()
        store = store_of(run.at(time))
        alive = {name for name, node in store.nodes.items() if node.ready} - set(last[last == "node_failed"].index)
        serving = Counter(pod.workload for pod in store.pods.values() if pod.healthy and pod.node in alive)
        fewest = {name: min(fewest.get(name, serving[name]), serving[name]) for name in run.availability["workload"]}
    assert dict(zip(run.availability["workload"], run.availability["min_ready"], strict=True)) == fewest


def test_a_title_does_not_deny_what_the_tables_show():
    run = kp.simulate(kp.example("gpu-pools"), at(0).fail("a100-2"))
    assert len(run.evicted) and "no pod is evicted" not in title(run)
    unstarted = kp.load(node("n1"), node("n2"), workload("Deployment", "web", 2))
    run = kp.simulate(unstarted, at(0).fail("n1"))
    assert run.evicted["downtime"].max() == 385 and "1 pod waits 6m25s" in title(run)


def test_a_pod_behind_a_cordon_is_not_said_to_lack_room():
    run = kp.simulate(kp.load(node("n"), workload("Deployment", "web", 1)).cordon("n"), at(60).uncordon("n"))
    assert "waits for n to be uncordoned" in words(run)


def test_a_wait_for_quota_ends_at_the_admission():
    cluster = submitted(with_teams(*team("a", 8), gpus=8), job("first", "a", 8)).apply(job("second", "a", 8))
    actions = [at(0).cordon("n"), at(100).delete("job/first"), at(200).uncordon("n")]
    (track,) = (each for each in analysis_of(kp.simulate(cluster, actions)).pods if "second" in each.name)
    waits = [(each.start, each.what[:28]) for each in track.intervals if each.style is styles.PENDING]
    assert waits[0][1].startswith("Waiting for quota") and waits[1:] == [(100, "waits for n to be uncordoned")]


def test_a_job_does_not_run_while_it_is_preempted_or_its_node_is_dead():
    jobs = [{"name": "train", "cpu": 3, "memory": "1Gi", "submit": 0, "duration": 600}]
    urgent = pod("urgent", cpu="3", priorityClassName="high", terminationGracePeriodSeconds=0)
    actions = [at(50).fail("n"), at(80).recover("n"), at(100).apply(urgent), at(300).delete("pod/urgent")]
    analysis = analysis_of(kp.simulate(kp.load(node("n"), priority_class("high", 9)), actions, jobs=jobs))
    (track,) = job_tracks(analysis.record.jobs, analysis.pod_histories.values(), analysis.waits, analysis.reasons)
    states = [track.at(time).style.label for time in (40, 60, 90, 110, 200, 400, 1000)]
    assert states == ["Running", "Down", "Running", "Terminating", "Pending", "Running", "Gone"]


def test_a_drain_that_is_not_checked_is_not_said_to_stay_blocked():
    guard = budget("db", maxUnavailable=0)
    owner = {"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": "1", "controller": True}
    guard["metadata"]["ownerReferences"] = [owner]
    run = kp.simulate(running([node("n1")], workload("StatefulSet", "db", 1), guard), at(10).drain("n1"))
    assert run.verdict == "not_checked"
    assert title(run) == "Drain n1 at 10s: 1 drain depends on an operator; 1 thing is not checked"


def test_a_large_loss_leads_with_the_workloads_that_went_down(fleet):
    lone = workload("StatefulSet", "db", 1, **on("work-1")), workload("Deployment", "cache", 1)
    cluster = kp.schedule(fleet.apply(lone)).cluster
    cache = cluster.pods.query("owner == 'Deployment/default/cache'")["node"].item()
    run = kp.simulate(cluster, [at(60).fail(name) for name in {cache, *(f"work-{i}" for i in range(1, 61))}])
    assert re.search(": default/db is still down at the end; default/cache is down for ", title(run))
    outages, *others = figure_of(run).bands[1:]
    names = [text.words for text in outages.texts if text.anchor == "end"]
    assert names[:3] == ["default/db", "down at 1m, not back", "default/cache"]
    assert sum(text.anchor == "end" and text.style == "plain" for band in others for text in band.texts) <= 19
    assert run.availability["still_down"].tolist()[:3] == [True, False, False]
    assert "StatefulSet/default/db: no pod served from 1m on, and it is still down at the end." in run.problems
