"""A run's title and lanes agree with its tables, in random runs. `SEEDS=500` tries more of them."""

import os
import random
import re
from collections import Counter
from functools import cache

import pytest
from builders import pod, priority_class, workload
from quotas import kueue_object, team
from timelines import budget, member, running, with_spec

import kubeplace as kp
from kubeplace import at
from kubeplace.core.cluster.cluster import store_of
from kubeplace.core.model.durations import format_duration, parse_duration
from kubeplace.questions.run.at_risk import history_of, workloads_at_risk
from kubeplace.questions.run.pod_history import pod_histories
from kubeplace.questions.run.run import analysis_of, report_of
from kubeplace.questions.run.timelines import layout, styles
from kubeplace.questions.run.timelines.job_tracks import by_longest_wait, job_tracks
from kubeplace.questions.run.timelines.title import title_of

seeds = pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 60))))
STRATEGIES = [{"type": "Recreate"}, {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}, {}]


def random_cluster(rng, nodes, apps, has_queue):
    objects = [priority_class("high", 9), *(member(name, gpu=2, labels={"model": "a100"}) for name in nodes)]
    if has_queue:
        objects += [kueue_object("ResourceFlavor", "a100", spec={}), *team("team", rng.choice([2, 99]))]
    made = []
    for kind, name in apps:
        app = workload(kind, name, rng.randint(1, 3), cpu=rng.choice(["500m", "1", "2"]))
        made.append(with_spec(app, strategy=rng.choice(STRATEGIES)) if kind == "Deployment" else app)
        if rng.random() < 0.3:
            made.append(budget(name, maxUnavailable=rng.randint(0, 1)))
    if rng.random() < 0.3:
        made.append(pod("bare"))
    return running(objects, *made) if rng.random() < 0.75 else kp.load(objects, made)


def random_actions(rng, nodes, apps):
    spare = rng.sample(nodes, len(nodes))
    for i in range(rng.randint(0, 3)):
        time, name, app = rng.choice([0, 10, 25, 100, 400]), spare.pop(), "/".join(rng.choice(apps)).lower()
        now, later = at(time), at(time + rng.choice([20, 200, 900]))
        yield from rng.choice([
            [now.drain(name)],
            [now.drain(name), later.uncordon(name)],
            [now.cordon(name), later.uncordon(name)],
            [now.fail(name)],
            [now.fail(name), later.recover(name)],
            [now.delete_node(name)],
            [now.taint(name, "bad=yes:NoExecute")],
            [now.restart(app)],
            [now.restart(app), at(time + 5).drain(name)],
            [now.scale(app, rng.randint(0, 4))],
            [now.apply(pod(f"urgent-{i}", cpu="4", priorityClassName="high"))],
        ])  # fmt: skip


def random_jobs(rng, has_queue):
    for i in range(rng.randint(1, 5)):
        row = {"name": f"job{i}", "submit": rng.choice([0, 5, 50]), "duration": rng.choice([60, 600])}
        if rng.random() < 0.5:
            row["manifest"] = workload("Job", f"job{i}", rng.randint(1, 2), cpu="1", gpu=rng.randint(1, 2))
        else:
            row |= {"cpu": 1, "memory": "1Gi", "gpu": rng.randint(1, 2), "replicas": rng.randint(1, 2)}
            row["gang"] = rng.random() < 0.3
        yield row | ({"queue": "team"} if has_queue else {})


def random_karpenter_run(rng):
    cluster = kp.example("node-pools").apply(priority_class("high", 9))
    apps = sorted({tuple(owner.split("/", 1)) for owner in cluster.pods["owner"].dropna() if "Deployment" in owner})
    actions = list(random_actions(rng, list(cluster.nodes["node"]), apps))
    return kp.simulate(cluster, actions, autoscaler=kp.Karpenter(start_time="2026-03-02 18:00"), until=1320)


@cache
def random_run(seed):
    rng = random.Random(seed)
    if seed % 10 == 9:
        return random_karpenter_run(rng)
    nodes = [f"n{i}" for i in range(rng.randint(3, 4))]
    apps = [(rng.choice(["Deployment", "Deployment", "StatefulSet"]), f"app{i}") for i in range(rng.randint(1, 3))]
    has_queue = rng.random() < 0.25
    return kp.simulate(
        random_cluster(rng, nodes, apps, has_queue),
        list(random_actions(rng, nodes, apps)),
        jobs=list(random_jobs(rng, has_queue)) if has_queue or rng.random() < 0.3 else None,
        autoscaler=kp.Autoscaler([kp.NodeGroup("general", max=5)]) if rng.random() < 0.3 else None,
        until=rng.choice([None, None, 1320]),
    )


def number_before(words, title):
    found = re.search(rf"(\d+) {words}", title)
    return int(found[1]) if found else 0


@seeds
def test_the_title_agrees_with_the_tables(seed):
    run = random_run(seed)
    title, evicted, services = title_of(analysis_of(run)), run.evicted, run.availability
    if "no pod is evicted" in title or "Nothing changes" in title:
        assert evicted.empty and not run.events["event"].isin(["evicted", "preempted"]).any()
    if "no downtime" in title:
        assert evicted.empty and not re.search("down (for|at)|go(es)? down", title)
    if len(evicted):
        assert re.search("evicted|go(es)? down", title)
    back = re.search(r"(?:, and is|all are) back (?:after|within) (\w+)", title)
    if back and "evicted" not in title:
        assert not run.stranded or len(run.jobs)
        assert set(evicted["outcome"]) <= {"rescheduled", "unwanted"}
        assert parse_duration(back[1]) >= max(evicted["downtime"].dropna(), default=0)
    owned = services[services["still_down"] & ~services["workload"].str.startswith("Pod/")]
    clause = next((each for each in re.split("[;:] ", title) if "still down at the end" in each), "")
    assert sorted(re.findall(r"[\w-]+/[\w-]+", clause)) == sorted(name.split("/", 1)[1] for name in owned["workload"])
    assert len(owned) == sum("still down at the end" in problem for problem in run.problems)
    assert number_before(r"pods? stays? Pending", title) <= len(run.pending)
    assert bool(run.drains) == bool(re.search(r"blocked|drains? do", title))
    assert number_before("rollouts? do", title) == len(run.rollouts)
    if len(run.jobs):
        assert number_before(r"of \d+ jobs? finish", title) == run.jobs["end"].notna().sum()


def check_wait(interval, pods, store, queued):
    is_queued = [bool(queued.get(each.workload) or queued.get(f"Pod/{each.key}")) for each in pods if each.waiting]
    assert ("for quota" in interval.what) in is_queued, interval
    if cordoned := re.match(r"waits for (\S+) to be uncordoned", interval.what):
        assert store.nodes[cordoned[1]].cordoned


def dead_nodes(run, time):
    events = run.events[(run.events["time"] <= time) & run.events["event"].isin(["node_failed", "node_recovered"])]
    last = events.groupby("node")["event"].last()
    return set(last[last == "node_failed"].index)


@seeds
def test_each_lane_agrees_with_the_cluster_at_each_moment(seed):
    run = random_run(seed)
    analysis = analysis_of(run)
    jobs = by_longest_wait(analysis.record)
    tracks = job_tracks(jobs, analysis.pod_histories.values(), analysis.waits, analysis.reasons)
    queued = {}
    for time in sorted({0, run.end, *run.events["time"]}):
        store = store_of(run.at(time))
        alive = {name for name, each in store.nodes.items() if each.ready} - dead_nodes(run, time)
        serving = {key: each.node for key, each in store.pods.items() if each.healthy and each.node in alive}
        for event in run.events[run.events["time"] == time].itertuples():
            if event.event in ("queued", "admitted") and isinstance(event.detail, str):
                queued[event.detail.partition(": ")[0]] = event.event == "queued"

        for track in analysis.pods:
            if now := track.at(time):
                if now.style in (styles.RUNNING, styles.NEW):
                    assert serving.get(now.subject) == now.node, (time, now)
                elif now.style is styles.PENDING:
                    assert store.pods[now.subject].waiting
                    check_wait(now, [store.pods[now.subject]], store, queued)
                elif now.style in (styles.DOWN, styles.STARTING, styles.TERMINATING):
                    assert now.subject not in serving, (time, now)
        for job, track in zip(jobs, tracks, strict=True):
            if now := track.at(time):
                pods = store.pods_of(job.owner)
                nodes = {serving[each.key] for each in pods if each.key in serving}
                if now.style is styles.JOB_RUNNING:
                    assert now.node == (min(nodes) if len(nodes) == 1 else f"{len(nodes)} nodes"), (time, now)
                    assert all(each.node in alive for each in pods if each.active and each.node)
                elif now.style is styles.PENDING and pods:
                    assert any(each.waiting for each in pods)
                    check_wait(now, pods, store, queued)
                assert (now.style is styles.GONE) == (job.end is not None and job.end <= time)


@seeds
def test_the_picture_leads_with_the_outages_and_names_no_attribute(seed):
    run = random_run(seed)
    figure = layout.figure(analysis_of(run))
    words = [text.words for band in figure.bands for text in band.texts]
    outages = [problem.partition(":")[0] for problem in run.problems if "no pod served" in problem]
    headings = [text.words for band in figure.bands for text in band.texts if text.style == "bold"]
    assert bool(outages) == (next(each for each in headings if each != "Actions") == "Workloads that went down")
    for row in run.availability[run.availability["workload"].isin(outages)].itertuples():
        remark = words[words.index(row.workload.split("/", 1)[1]) + 1]
        assert remark.endswith("not back") if row.still_down else remark == f"down for {format_duration(row.outage)}"
    assert not re.search(r" \.[a-z]+", " ".join([*words, report_of(run).html(has_code=False)]))


def test_the_random_runs_have_every_kind_of_event():
    events = Counter(event for seed in range(60) for event in set(random_run(seed).events["event"]))
    wanted = ("preempted", "eviction_blocked", "node_failed", "node_added", "queued", "completed", "tainted")
    assert all(events[event] >= 2 for event in wanted), events


@seeds
def test_every_workload_that_went_down_is_at_risk(seed):
    analysis = analysis_of(random_run(seed))
    went_down = {service.workload for service in analysis.services if service.went_down}
    assert went_down <= workloads_at_risk(analysis.record)


@seeds
def test_a_workloads_own_history_gives_the_same_phases(seed):
    analysis = analysis_of(random_run(seed))
    for name in {each.pod.workload for each in analysis.pod_histories.values()}:
        alone = pod_histories(history_of(analysis.history, {name}))
        whole = {key: each for key, each in analysis.pod_histories.items() if each.pod.workload == name}
        assert {key: each.phases for key, each in alone.items()} == {key: each.phases for key, each in whole.items()}
