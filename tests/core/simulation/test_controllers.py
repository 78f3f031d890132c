"""What a replacement is made from, paused Deployments, Jobs' failures, and pods that admission refuses."""

import copy

import pytest
from builders import CASES, HOST, REQUIRED, node, pod_spec, priority_class, read_case, workload
from timelines import budget, on, running, seen, with_spec

import kubeplace as kp
from kubeplace import at

RECORDED = read_case(CASES / "faults/controllers.json.gz")
SIDECAR = {"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": "1"}}}
BIGGER = {"spec": pod_spec(cpu="2")}
SPOT = {"key": "spot", "operator": "Exists"}


def snapshot(*objects, change=lambda pod: None, without=()):
    """As if dumped from a cluster, after `change` was made to each pod."""
    dumped = copy.deepcopy([obj for obj in running(*objects).manifests() if obj["kind"] not in without])
    for obj in dumped:
        obj["metadata"]["uid"] = obj["metadata"]["name"]
        if obj["kind"] == "Pod":
            obj.update(copy.deepcopy(obj))  # replicas share their parts
            change(obj)
    return dumped


def replacement_of(objects, *actions):
    cluster = kp.load(objects)
    run = kp.simulate(cluster, [*actions, at(1).delete(f"pod/{cluster.pods['pod'][0]}")])
    name = seen(run, "created", "pod")[-1].partition("/")[2]
    return next(obj for obj in run.cluster.manifests() if obj["kind"] == "Pod" and obj["metadata"]["name"] == name)


def patch(kind, name, **spec):
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def limit_range(**rule):
    spec = {"limits": [{"type": "Container", **rule}]}
    return {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "limits"}, "spec": spec}


def requests_of(pod):
    return pod["spec"]["containers"][0]["resources"]["requests"]


class TestRecording:
    @pytest.mark.parametrize("without", [None, "ReplicaSet", "status"])
    def test_pods_come_and_go_as_they_really_did(self, without):
        objects = [obj for obj in RECORDED["objects"] if obj["kind"] != without]
        if without == "status":
            kinds = ("Deployment", "StatefulSet")
            objects = [{k: v for k, v in o.items() if k != "status" or o["kind"] not in kinds} for o in objects]
        run = kp.simulate(kp.load(objects), RECORDED["actions"], until=45)
        for event in ("evicted", "deleted", "created", "bound"):
            real = [entry["owner"] for entry in RECORDED["events"] if entry["event"] == event]
            assert sorted(seen(run, event, "owner")) == sorted(real), event
        outcomes = dict(zip(run.evicted["owner"].str.rpartition("/")[2], run.evicted["outcome"], strict=True))
        assert outcomes == {
            "on-delete": "pending",
            "resized": "pending",
            "per-index": "lost",
            "plain-delete": "lost",
            "exit-codes": "rescheduled",
            "quorum": "rescheduled",
        }

    def test_a_jobs_back_off_runs_from_the_end_of_its_containers(self):
        job = "Job/default/exit-codes"
        real = {entry["event"]: entry["at"] for entry in RECORDED["events"] if entry.get("owner") == job}
        run = kp.simulate(kp.load(RECORDED["objects"]), RECORDED["actions"], until=45)
        assert seen(run, "created", owner=job) == [pytest.approx(real["created"] - real["evicted"], abs=1)]

    def test_a_paused_deployment_replaces_a_pod_from_its_old_replica_set(self):
        run = kp.simulate(kp.load(RECORDED["objects"]), at(0).delete("pod/paused-6cf764fffd-h7657"))
        assert list(run.evicted["outcome"]) == ["rescheduled"]
        assert run.evicted["replacement"][0].startswith("default/paused-6cf764fffd-")

    def test_a_snapshot_at_rest_stays_at_rest(self):
        assert kp.simulate(kp.load(RECORDED["objects"])).events.empty


class TestReplacements:
    @pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"])
    def test_it_has_the_templates_size_and_the_injected_container(self, kind):
        def resize_and_inject(pod):
            requests_of(pod)["cpu"] = "500m"
            pod["spec"]["containers"].append(SIDECAR)

        web = workload(kind, "web", None if kind == "DaemonSet" else 1, cpu="2")
        new = replacement_of(snapshot([node("n1", cpu="8")], web, change=resize_and_inject))
        assert [c["resources"]["requests"]["cpu"] for c in new["spec"]["containers"]] == ["2", "1"]

    def test_what_was_done_to_one_pod_by_hand_is_not_inherited(self):
        def by_hand(pod):
            pod["spec"]["tolerations"].append(SPOT)
            pod["metadata"]["labels"] = pod["metadata"]["labels"] | {"debug": "yes"}
            pod["metadata"]["annotations"] = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}

        new = replacement_of(snapshot([node("n1")], workload("Deployment", "web", 1), change=by_hand))
        assert SPOT not in new["spec"]["tolerations"]
        assert "debug" not in new["metadata"]["labels"]
        assert "cluster-autoscaler.kubernetes.io/safe-to-evict" not in new["metadata"]["annotations"]

    def test_a_rule_that_only_a_webhook_can_have_added_is_kept_through_a_rollout(self):
        def steer(pod):
            pod["spec"]["nodeSelector"] = {HOST: "n1"}
            pod["spec"]["tolerations"].append(SPOT)

        objects = snapshot([node("n1")], workload("Deployment", "web", 1), change=steer)
        run = kp.simulate(
            kp.load(objects, node("n2", cpu="64")), [at(0).taint("n1", "spot:NoSchedule"), at(1).restart("web")]
        )
        assert seen(run, "bound", "node") == ["n1"]

    def test_the_vertical_pod_autoscaler_sizes_it_again(self):
        def recommend(pod):
            requests_of(pod)["cpu"] = "3"
            pod["metadata"]["annotations"] = {"vpaUpdates": "Pod resources updated by web: container 0: cpu request"}

        new = replacement_of(snapshot([node("n1", cpu="8")], workload("Deployment", "web", 1), change=recommend))
        assert requests_of(new)["cpu"] == "3"

    def test_it_gets_the_defaults_of_the_limit_range_as_it_is_now(self):
        web = workload("Deployment", "web", 1)
        del web["spec"]["template"]["spec"]["containers"][0]["resources"]
        objects = [node("n1"), limit_range(defaultRequest={"cpu": "300m"})], web
        raised = at(0).apply(limit_range(defaultRequest={"cpu": "2"}))
        assert requests_of(replacement_of(snapshot(*objects), raised))["cpu"] == "2"
        assert requests_of(replacement_of(snapshot(*objects, without=["LimitRange"])))["cpu"] == "300m"

    def test_a_priority_class_that_is_not_loaded_outlives_its_last_pod(self):
        objects = [node("n1"), priority_class("gold", 7)], workload("StatefulSet", "db", 1, priorityClassName="gold")
        new = replacement_of(snapshot(*objects, without=["PriorityClass"]))
        assert (new["spec"]["priority"], new["spec"]["nodeName"]) == (7, "n1")

    def test_a_priority_class_that_was_deleted_stops_it(self):
        classes = [priority_class("gold", 7), priority_class("silver", 3)]
        cluster = kp.load(snapshot([node("n1"), *classes], workload("Deployment", "web", 1, priorityClassName="gold")))
        run = kp.simulate(cluster, [at(0).delete("pc/gold"), at(1).delete(f"pod/{cluster.pods['pod'][0]}")])
        assert "no PriorityClass 'gold'" in run.pending["message"][0]

    def test_a_rule_on_the_pods_own_index_follows_each_replacement(self):
        term = {"labelSelector": {"matchLabels": {"app": "shard"}}, "topologyKey": HOST}
        beside = {"podAffinity": {REQUIRED: [term | {"matchLabelKeys": ["apps.kubernetes.io/pod-index"]}]}}
        shards = workload("StatefulSet", "shard", 2, affinity={"podAntiAffinity": {REQUIRED: [term]}})
        objects = snapshot([node("n1"), node("n2")], shards, workload("StatefulSet", "cache", 2, affinity=beside))
        pods = kp.simulate(kp.load(objects), at(0).restart("sts/cache")).cluster.pods.set_index("pod")["node"]
        assert [pods[f"default/cache-{i}"] for i in range(2)] == [pods[f"default/shard-{i}"] for i in range(2)]

    def test_scaling_down_heeds_the_deletion_cost_as_the_edit_does(self):
        costs = iter(["100", "-5", "0"])

        def price(pod):
            pod["metadata"]["annotations"] = {"controller.kubernetes.io/pod-deletion-cost": next(costs)}

        cluster = kp.load(snapshot([node("n1")], workload("Deployment", "web", 3), change=price))
        run = kp.simulate(cluster, [at(0).scale("web", 2), at(1).scale("web", 1)])
        assert seen(run, "evicted", "pod") == list(cluster.pods["pod"][1:])
        assert list(run.cluster.pods["pod"]) == list(cluster.scale("web", 1).pods["pod"])


class TestHeldBackTemplates:
    def test_a_paused_deployment_rolls_out_when_it_is_resumed_even_in_a_later_run(self):
        cluster = running([node("n1")], with_spec(workload("Deployment", "web", 1), paused=True))
        paused = kp.simulate(cluster, at(0).apply(patch("Deployment", "web", template=BIGGER)))
        assert seen(paused, "created") == []
        assert "new template of Deployment/default/web" in paused.unchecked[0]
        resumed = kp.simulate(paused.cluster, at(5).apply(patch("Deployment", "web", paused=False)))
        assert (list(resumed.cluster.pods["cpu"]), resumed.unchecked) == ([2], [])

    @pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
    def test_on_delete_brings_the_new_template(self, kind):
        db = with_spec(workload(kind, "db"), updateStrategy={"type": "OnDelete"})
        objects = snapshot([node("n1")], db)
        next(obj for obj in objects if obj["kind"] == kind)["spec"]["template"].update(BIGGER)
        assert requests_of(replacement_of(objects))["cpu"] == "2"

    def test_a_pod_that_crashes_is_not_taken_to_be_cured_by_a_drain(self):
        def crash(pod):
            pod["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}

        cluster = kp.load(snapshot([node("n1")], workload("Deployment", "web", 2), node("n2"), change=crash))
        assert kp.simulate(cluster, at(0).drain("n2")).unchecked == []
        assert "become Ready" in kp.simulate(cluster, at(0).drain("n1")).unchecked[0]

    def test_a_rollout_that_waits_for_an_unready_pod_is_no_all_clear(self):
        def crash(pod):
            if pod["metadata"]["name"] == "db-0":
                pod["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}

        cluster = kp.load(snapshot([node("n1")], workload("StatefulSet", "db", 2), change=crash))
        assert kp.simulate(cluster).problems == []
        run = kp.simulate(cluster, at(0).restart("sts/db"))
        assert run.rollouts == {"StatefulSet/default/db": "2 old pods are left, and default/db-0 is not available"}
        assert run.pending.empty
        assert run.problems


class TestRefusedPods:
    @staticmethod
    def asking_for(kind, priority):
        return patch(kind, "web", template={"spec": {"priorityClassName": priority}})

    @pytest.mark.parametrize(("kind", "still_running"), [("Deployment", 2), ("StatefulSet", 1), ("DaemonSet", 1)])
    def test_they_stall_a_rollout_until_their_priority_class_comes(self, kind, still_running):
        cluster = running([node("n1"), node("n2")], workload(kind, "web", None if kind == "DaemonSet" else 2))
        change = at(0).apply(self.asking_for(kind, "gold"))
        stalled = kp.simulate(cluster, change)
        assert (len(stalled.pending), stalled.cluster.pods["node"].count()) == (1, still_running)
        assert "would refuse" in stalled.pending["message"][0]
        run = kp.simulate(cluster, [change, at(100).apply(priority_class("gold", 5))])
        assert (seen(run, "admitted"), list(run.cluster.pods["priority"]), run.problems) == ([100], [5, 5], [])

    @pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"])
    def test_a_mended_template_replaces_them(self, kind):
        typo = workload(kind, "web", None if kind == "DaemonSet" else 2, priorityClassName="glod")
        cluster = kp.load(node("n1"), node("n2"), priority_class("gold", 5), typo)
        run = kp.simulate(cluster, at(9).apply(self.asking_for(kind, "gold")))
        assert (list(run.cluster.pods["priority"]), run.problems) == ([5, 5], [])

    @pytest.mark.parametrize("relief", [at(9).apply(limit_range(max={"cpu": "4"})), at(9).delete("limitrange/limits")])
    def test_a_wider_limit_range_admits_them(self, relief):
        cluster = kp.load(node("n1"), limit_range(max={"cpu": "1"}), workload("Job", "report", 2, cpu="2"))
        run = kp.simulate(cluster, [at(3).apply(priority_class("other", 1)), relief])
        assert (seen(run, "bound"), run.problems) == ([9, 9], [])


class TestJobs:
    @staticmethod
    def indexed(parallelism, completions, **spec):
        job = workload("Job", "train", parallelism, terminationGracePeriodSeconds=0)
        return with_spec(job, completions=completions, completionMode="Indexed", **spec)

    @staticmethod
    def indexes(run):
        return sorted(int(name.split("-")[1]) for name in run.cluster.pods["pod"])

    def test_an_index_that_is_over_its_limit_is_lost_and_the_next_one_starts(self):
        job = self.indexed(2, 3, backoffLimitPerIndex=1)
        cluster = running([node("n1")], job)
        first = kp.simulate(cluster, at(0).delete(f"pod/{min(cluster.pods['pod'])}"))
        assert (seen(first, "created"), self.indexes(first)) == ([10], [0, 1])
        again = [
            at(0).delete(f"pod/{min(cluster.pods['pod'])}"),
            at(50).taint("n1", "x:NoExecute"),
            at(51).taint("n1", "x-"),
        ]
        run = kp.simulate(cluster, again)
        assert (seen(run, "index_failed"), seen(run, "job_failed"), self.indexes(run)) == ([50], [], [1, 2])
        assert sorted(run.evicted["outcome"]) == ["lost", "rescheduled", "rescheduled"]
        assert self.indexes(kp.simulate(run.cluster)) == [1, 2]

    @pytest.mark.parametrize(("grace", "created"), [(3, 13), (30, 10)])
    def test_the_back_off_of_an_index_starts_again_when_its_pod_ends_first(self, grace, created):
        job = self.indexed(1, 1, backoffLimitPerIndex=1)
        job["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = grace
        assert seen(kp.simulate(running([node("n1")], job, node("n2")), at(0).drain("n1")), "created") == [created]

    def test_too_many_failed_indexes_fail_the_job(self):
        cluster = running([node("n1")], self.indexed(2, 9, backoffLimitPerIndex=0, maxFailedIndexes=1))
        run = kp.simulate(cluster, at(5).taint("n1", "x:NoExecute"))
        assert (seen(run, "job_failed"), seen(run, "created"), run.summary["lost"]) == ([6], [], 2)
        assert kp.simulate(run.cluster).cluster.pods.empty

    def test_the_failures_before_the_snapshot_count(self):
        def failed_once(pod):
            pod["metadata"]["annotations"] = {"batch.kubernetes.io/job-index-failure-count": "1"}

        cluster = kp.load(snapshot([node("n1")], self.indexed(1, 1, backoffLimitPerIndex=1), change=failed_once))
        assert list(kp.simulate(cluster, at(0).drain("n1")).evicted["outcome"]) == ["lost"]

    @pytest.mark.parametrize(
        ("rule", "action", "outcome"),
        [
            ({"onExitCodes": {"operator": "In", "values": [137, 143]}}, "Ignore", "rescheduled"),
            ({"onExitCodes": {"operator": "In", "values": [42]}}, "Ignore", "lost"),
            ({"onExitCodes": {"operator": "NotIn", "values": [42]}}, "Ignore", "rescheduled"),
            ({"onExitCodes": {"operator": "NotIn", "values": [137, 143]}}, "Ignore", "lost"),
            ({"onPodConditions": [{"type": "DisruptionTarget", "status": "False"}]}, "Ignore", "lost"),
        ],
    )
    def test_a_rule_matches_the_exit_code_of_a_killed_container(self, rule, action, outcome):
        job = with_spec(
            workload("Job", "r", 1), backoffLimit=0, podFailurePolicy={"rules": [rule | {"action": action}]}
        )
        run = kp.simulate(running([node("n1")], job, node("n2")), at(0).drain("n1"))
        assert (list(run.evicted["outcome"]), run.unchecked) == ([outcome], [])

    def test_a_pod_whose_node_is_gone_has_no_exit_code(self):
        rules = [{"action": "Ignore", "onExitCodes": {"operator": "In", "values": [137, 143]}}]
        job = with_spec(workload("Job", "report", 1), backoffLimit=0, podFailurePolicy={"rules": rules})
        run = kp.simulate(running([node("n1")], job, node("n2")), at(0).delete_node("n1"))
        assert list(run.evicted["outcome"]) == ["lost"]

    def test_an_answer_that_hangs_on_the_exit_code_is_not_checked(self):
        rules = [{"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [137]}}]
        job = with_spec(workload("Job", "report", 1), podFailurePolicy={"rules": rules})
        run = kp.simulate(running([node("n1")], job, node("n2")), at(0).drain("n1"))
        assert (run.problems, "exit code" in run.unchecked[0]) == ([], True)

    def test_a_job_that_is_not_loaded_may_not_outlive_its_pod(self):
        objects = snapshot([node("n1")], workload("Job", "report", 1), node("n2"), without=["Job"])
        assert "Job/default/report" in kp.simulate(kp.load(objects), at(0).drain("n1")).unchecked[0]


class TestBudgets:
    @staticmethod
    def drained(kind, status=None, api="apps/v1", **limit):
        """Three pods of an owner that is not loaded."""

        def adopt(pod):
            pod["metadata"]["ownerReferences"] = [
                pod["metadata"]["ownerReferences"][0] | {"kind": kind, "apiVersion": api}
            ]

        db, guard = workload("StatefulSet", "db", 3), budget("db", **limit or {"maxUnavailable": 1})
        objects = snapshot([node("n1")], db, guard, node("n2"), change=adopt, without=["StatefulSet"])
        if status:
            next(obj for obj in objects if obj["kind"] == "PodDisruptionBudget")["status"] = status
        return kp.simulate(kp.load(objects), at(0).drain("n1"), startup=0)

    def test_its_status_says_how_many_pods_it_expects(self):
        run = self.drained("StatefulSet", {"expectedPods": 3})
        assert (seen(run, "evicted"), run.unchecked) == ([0, 35, 70], [])
        assert "allows no disruption" in self.drained("StatefulSet", {"expectedPods": 4}).drains["n1"]

    def test_without_a_status_the_pods_at_the_start_are_counted_and_that_is_said(self):
        run = self.drained("StatefulSet")
        assert seen(run, "evicted") == [0, 35, 70]
        assert "PodDisruptionBudget default/db" in run.unchecked[0]

    def test_a_number_of_pods_to_keep_needs_no_owner(self):
        run = self.drained("StatefulSet", minAvailable=2)
        assert (seen(run, "evicted"), run.unchecked) == ([0, 35, 70], [])

    @pytest.mark.parametrize("limit", [{"maxUnavailable": 1}, {"minAvailable": "10%"}])
    def test_an_owner_without_a_scale_blocks_every_eviction(self, limit):
        failed = {"conditions": [{"type": "DisruptionAllowed", "status": "False", "reason": "SyncFailed"}]}
        for run in (
            self.drained("Flock", failed, "example.com/v1", **limit),
            self.drained("Job", None, "batch/v1", **limit),
        ):
            assert run.evicted.empty
            assert "default/db allows no disruption, as Kubernetes cannot read the scale of" in run.drains["n1"]

    def test_scaling_its_owner_frees_a_drain(self):
        cluster = running([node("n1")], workload("Deployment", "web", 2), budget("web", minAvailable=2), node("n2"))
        run = kp.simulate(cluster, [at(1).drain("n1"), at(62).scale("web", 3)], startup=0)
        assert (seen(run, "evicted"), run.drains) == ([66, 71], {})

    def test_drains_that_began_apart_keep_their_own_rhythm(self):
        apart = {
            "podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": HOST}]}
        }
        db = workload("StatefulSet", "db", 2, affinity=apart)
        cluster = running([node("n1"), node("n2")], db, budget("db", maxUnavailable=1), [node("n3"), node("n4")])
        assert seen(kp.simulate(cluster, [at(0).drain("n1"), at(2).drain("n2")], startup=0), "evicted") == [0, 32]

    def test_a_pod_that_leaves_its_budget_is_evicted(self):
        cluster = running([node("n1")], workload("StatefulSet", "db", 1, **on("n1")), budget("db", minAvailable=1))
        relabel = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db-0", "labels": {"app": "other"}}}
        assert seen(kp.simulate(cluster, [at(0).drain("n1"), at(12).apply(relabel)]), "evicted") == [15]
