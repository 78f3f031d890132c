"""Which services lost replicas or went down in a run, and for how long."""

import math

import pytest
from builders import node, pod, workload
from snapshots import pods_in, snapshot
from timelines import on, running, with_spec

import kubeplace as kp
from benchmarks.support.mixed import TYPES, mixed
from kubeplace import at
from kubeplace.core.model import Pod
from kubeplace.core.simulation import Change
from kubeplace.questions.run.at_risk import workloads_at_risk
from kubeplace.questions.run.run import analysis_of


def levels(run):
    return {row.workload: (row.replicas, row.min_ready, row.outage) for row in run.availability.itertuples()}


@pytest.fixture(scope="module")
def solo():
    return running([node("a")], workload("Deployment", "solo", 1), node("b"))


def test_a_pod_is_down_from_the_moment_that_its_node_dies(solo):
    run = kp.simulate(solo, [at(60).fail("a")])
    assert list(run.evicted["downtime"]) == [385]
    assert levels(run) == {"Deployment/default/solo": (1, 0, 385)}


def test_a_node_that_is_back_before_anybody_notices_was_still_down(solo):
    run = kp.simulate(solo, [at(60).fail("a"), at(80).recover("a")], until=600)
    assert run.evicted.empty
    assert levels(run) == {"Deployment/default/solo": (1, 0, 20)}


def test_an_earlier_failure_is_no_part_of_an_evictions_downtime(solo):
    run = kp.simulate(solo, [at(60).fail("a"), at(80).recover("a"), at(200).fail("a")])
    assert list(run.evicted["downtime"]) == [385]
    assert levels(run) == {"Deployment/default/solo": (1, 0, 405)}


@pytest.mark.parametrize("action", [at(60).not_ready("a"), at(60).delete_node("a")])
def test_a_node_that_is_not_ready_or_deleted_serves_nothing(solo, action):
    run = kp.simulate(solo, [action])
    (downtime,) = run.evicted["downtime"]
    assert downtime == run.evicted["time"][0] - 60 + 30
    assert levels(run) == {"Deployment/default/solo": (1, 0, downtime)}


def test_a_replacement_sent_to_a_dead_node_does_not_end_the_downtime(solo):
    run = kp.simulate(solo, [at(0).fail("b"), at(10).drain("a"), at(20).apply(node("c"))])
    assert list(run.evicted["downtime"]) == [375, 375]
    assert levels(run) == {"Deployment/default/solo": (1, 0, 375)}


def test_a_stateful_pod_is_down_while_it_stops_and_a_bare_one_for_good():
    cluster = running([node("a")], workload("StatefulSet", "db", 1), pod("bare"), workload("Job", "once", 1), node("b"))
    run = kp.simulate(cluster.apply(workload("Deployment", "calm", 2, **on("b"))), [at(10).drain("a")], until=100)
    assert list(levels(run).items()) == [
        ("Pod/default/bare", (1, 0, 90)),
        ("StatefulSet/default/db", (1, 0, 60)),
        ("Deployment/default/calm", (2, 2, 0)),
    ]
    downtime = dict(zip(run.evicted["pod"], run.evicted["downtime"], strict=True))
    assert downtime["default/db-0"] == 60
    assert math.isnan(downtime["default/bare"])


def test_a_workload_that_wants_no_pod_has_no_outage(solo):
    run = kp.simulate(solo, [at(10).scale("deployment/solo", 0), at(50).scale("deployment/solo", 3)], until=100)
    assert levels(run) == {"Deployment/default/solo": (3, 0, 0)}


def test_a_recreate_rollout_is_an_outage_and_a_rolling_one_is_not():
    web = workload("Deployment", "web", 4)
    cluster = running([node("a")], with_spec(web, strategy={"type": "Recreate"}), workload("Deployment", "api", 4))
    run = kp.simulate(cluster, [at(10).restart("deployment/web"), at(10).restart("deployment/api")])
    assert levels(run) == {"Deployment/default/web": (4, 0, 60), "Deployment/default/api": (4, 3, 0)}


def test_a_snapshot_of_pods_alone_gives_the_same_figures(solo):
    pods_alone = kp.load([obj for obj in solo.manifests() if obj["kind"] in ("Node", "Pod")])
    assert levels(kp.simulate(pods_alone, [at(60).fail("a")])) == {"Deployment/default/solo": (1, 0, 385)}


def test_a_daemon_set_loses_a_pod_to_a_dead_node_but_none_to_a_removed_one():
    cluster = running([node("a"), node("b")], workload("DaemonSet", "driver", **on("a")))
    assert levels(kp.simulate(cluster, [at(10).fail("a")], until=100)) == {"DaemonSet/default/driver": (1, 0, 90)}
    removed = kp.simulate(cluster, [at(10).delete_node("a")], until=100)
    assert levels(removed) == {"DaemonSet/default/driver": (0, 0, 0)}
    assert "Outages" not in repr(removed)


def test_what_the_run_harmed_comes_before_what_never_ran(solo):
    run = kp.simulate(solo.apply(workload("Deployment", "huge", 1, cpu="99")), [at(60).fail("a")])
    assert list(levels(run).items()) == [
        ("Deployment/default/solo", (1, 0, 385)),
        ("Deployment/default/huge", (1, 0, 445)),
    ]


def test_problems_say_what_was_wrong_at_the_end(solo):
    assert kp.simulate(solo, [at(0).drain("a")], startup=0).problems == []
    assert kp.simulate(solo, [at(0).drain("a")]).problems == ["Deployment/default/solo: no pod served for 30s."]
    assert kp.simulate(solo, [at(0).cordon("b"), at(0).drain("a")]).problems[0] == "1 pod still Pending."


def test_a_pod_takes_as_long_to_start_as_the_snapshot_shows(tmp_path):
    objects = snapshot(node("a"), workload("Deployment", "solo", 1))
    times = {"PodScheduled": "2026-03-01T10:00:00Z", "Ready": "2026-03-01T10:01:35Z"}
    conditions = [{"type": kind, "status": "True", "lastTransitionTime": time} for kind, time in times.items()]
    pods_in(objects)[0]["status"] = {"phase": "Running", "startTime": times["PodScheduled"], "conditions": conditions}
    kp.load(objects, node("b")).save(tmp_path / "saved.json")
    run = kp.simulate(kp.load(tmp_path / "saved.json"), at(0).drain("a"))
    assert run.problems == ["Deployment/default/solo: no pod served for 1m35s."] and "1m35s" in str(run.notes)


def test_jobs_daemons_and_a_first_start_are_no_outage():
    cluster = running([node("a")], workload("Job", "once", 1), workload("DaemonSet", "agent", **on("a")), node("b"))
    actions = [at(0).apply(workload("Deployment", "new", 1, **on("b"))), at(10).drain("a"), at(20).restart("ds/agent")]
    assert kp.simulate(cluster, actions).problems == []


@pytest.mark.parametrize(
    "actions",
    [
        [at(60).fail("a"), at(80).recover("a")],
        [at(590).fail("a")],
        [at(590).delete_node("a")],
        [at(60).drain("a")],
    ],
    ids=["unnoticed", "failed at the end", "deleted at the end", "drained"],
)
def test_an_outage_is_found_among_many_workloads_that_have_none(actions):
    cluster = running([node("a")], workload("Deployment", "solo", 1))
    others = [workload("Deployment", "calm", 8, nodeName="b"), pod("huge", cpu="999")]
    run = kp.simulate(kp.schedule(cluster.apply([node("b", cpu="64"), *others])).cluster, actions, until=600)
    analysis = analysis_of(run)
    assert [service.workload for service in analysis.outages] == ["Deployment/default/solo"]
    assert [track.name for track in analysis.still_pending] == ["default/huge"]
    assert "pod_histories" not in vars(analysis)
    assert analysis.outages == [service for service in analysis.services if service.went_down]


def test_the_summary_of_an_upgrade_traces_few_pods():
    cluster = kp.schedule(kp.load(list(mixed(28, 0)))).cluster
    upgrade = at(60).replace_nodes("general", surge="10%")
    analysis = analysis_of(run := kp.simulate(cluster, upgrade, until="1h", autoscaler=kp.Karpenter(TYPES)))
    assert "an outage" in str(run)
    assert "pod_histories" not in vars(analysis)
    assert len(analysis._at_risk.pod_histories) < len(analysis.pod_histories) / 4
    down = [service for service in analysis.services if service.went_down]
    assert sorted(analysis.outages, key=down.index) == down


def test_a_pod_on_a_node_that_was_down_from_the_start_prevents_no_outage():
    cluster = running([node("a"), node("b")], workload("Deployment", "web", 2))
    dead = node("a", taints=[f"node.kubernetes.io/not-ready:{effect}" for effect in ("NoSchedule", "NoExecute")])
    dead["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    run = kp.simulate(cluster.apply(dead), at(10).delete(f"pod/{cluster.pods.set_index('node').pod['b']}"), until=60)
    assert [service.workload for service in analysis_of(run).outages] == ["Deployment/default/web"]


def test_both_workloads_are_at_risk_if_a_pod_passes_from_one_to_the_other():
    record = analysis_of(kp.simulate(running([node("a")], workload("Deployment", "web", 2)))).record
    assert not workloads_at_risk(record)
    owned = next(iter(record.store.pods.values()))
    orphan = Pod.of(owned.manifest | {"metadata": owned.metadata | {"ownerReferences": []}})
    record.history.changes.append(Change(1, owned, orphan))
    assert workloads_at_risk(record) == {owned.workload, orphan.workload}
