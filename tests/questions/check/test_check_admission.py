"""What `check` makes of a cluster's admission, of rollouts that look unchanged, and of its autoscalers."""

import json

import pytest
from builders import node, pod, priority_class, workload
from node_pools import TYPES, machine, pool
from snapshots import injector, manifest, namespace, pods_in, policy, snapshot, stored, webhook, with_sidecars
from timelines import with_spec

import kubeplace as kp
from kubeplace.cli import main

TIGHT = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}


def api(replicas=1, metadata=None, container=None, **spec):
    made = workload("Deployment", "api", replicas, **spec)
    del made["metadata"]["namespace"]
    made["spec"]["template"]["metadata"] |= metadata or {}
    made["spec"]["template"]["spec"]["containers"][0] |= container or {}
    return with_spec(made, strategy=TIGHT)


def cluster_of(*objects):
    return kp.load(snapshot(node("n"), namespace("default"), *objects))


def exit_code(tmp_path, cluster, change, *flags):
    cluster.save(tmp_path / "snapshot.json")
    (tmp_path / "change.json").write_text(json.dumps(change))
    return main(["check", str(tmp_path / "snapshot.json"), str(tmp_path / "change.json"), *flags])


class TestDroppedFields:
    @pytest.mark.parametrize(
        "edit",
        [
            {"container": {"env": [{"name": "TOKEN", "value": "s3cret"}]}},
            {"container": {"args": ["--s3cret"]}},
            {"container": {"readinessProbe": {"tcpSocket": {"port": 80}}}},
            {"metadata": {"annotations": {"checksum/config": "s3cret"}}},
            {"volumes": [{"name": "settings", "configMap": {"name": "s3cret"}}]},
        ],
    )
    def test_they_start_a_rollout_and_are_not_kept(self, edit, tmp_path):
        assert "would stall" in kp.check(cluster_of(api(cpu="3")), api(cpu="3", **edit)).problems[0]
        cluster_of(api(cpu="3", **edit)).save(tmp_path / "saved.json")
        assert "s3cret" not in (tmp_path / "saved.json").read_text()
        assert kp.check(kp.load(tmp_path / "saved.json"), api(cpu="3", **edit)).ok

    def test_what_the_api_server_fills_in_is_no_change(self):
        defaults = {"imagePullPolicy": "IfNotPresent", "terminationMessagePath": "/dev/termination-log"}
        restarted = {"annotations": {"kubectl.kubernetes.io/restartedAt": "2026-01-01T00:00:00Z"}}
        live = api(cpu="3", container=defaults, metadata=restarted, dnsPolicy="ClusterFirst", securityContext={})
        assert kp.check(cluster_of(live), api(cpu="3")).ok

    @pytest.mark.parametrize(("cpu", "verdict"), [("3", "not_checked"), ("1", "fits")])
    def test_without_a_digest_a_rollout_that_would_stall_is_not_checked(self, cpu, verdict):
        objects = snapshot(node("n"), api(cpu=cpu))
        for obj in objects:
            obj["metadata"]["annotations"]["kubeplace.dev/saved"] = "from an earlier release"
            obj.get("spec", {}).get("template", {}).get("metadata", {}).pop("annotations", None)
        assert kp.check(kp.load(objects), api(cpu=cpu)).verdict == verdict


class TestWhatMustExist:
    def test_a_namespace(self, tmp_path):
        cluster = cluster_of(namespace("shop"))
        (problem,) = kp.check(cluster, api(), manifest("ConfigMap", "settings"), namespace="shpo").problems
        assert "Deployment/shpo/api" in problem and "Did you mean 'shop'?" in problem
        assert not kp.check(cluster, manifest("Secret", "key"), namespace="shpo")
        assert kp.check(cluster, api(), namespace("new"), namespace="new")
        assert [exit_code(tmp_path, cluster, api(), "-n", "new", *flag) for flag in ([], ["--create-namespace"])] == [
            1,
            0,
        ]

    def test_only_the_named_namespace_is_created(self):
        elsewhere = workload("Deployment", "job", 1, namespace="other")
        assert not kp.check(cluster_of(), api(), elsewhere, namespace="new", create_namespace=True)
        assert kp.check(cluster_of(), elsewhere, create_namespace=True)

    def test_a_service_account(self):
        cluster, own = cluster_of(manifest("ServiceAccount", "reader")), api(serviceAccountName="writer")
        assert "no ServiceAccount 'writer'" in kp.check(cluster, own).problems[0]
        assert kp.check(cluster, own, manifest("ServiceAccount", "writer"))
        assert kp.check(cluster, api(serviceAccountName="reader")) and kp.check(cluster, api())

    def test_without_a_list_of_accounts_only_those_in_use_are_known(self):
        cluster = cluster_of(pod("old", serviceAccountName="reader"))
        assert kp.check(cluster, api(serviceAccountName="reader"))
        assert kp.check(cluster, api(serviceAccountName="writer")).verdict == "not_checked"


class TestPolicies:
    def test_a_denial_fails_once_and_an_audit_does_not(self):
        (problem,) = kp.check(cluster_of(*policy("object.spec.replicas < 3")), api(3)).problems
        assert "Deployment/default/api" in problem and "against the house rules" in problem
        assert kp.check(cluster_of(*policy("object.spec.replicas < 3")), api(2))
        assert kp.check(cluster_of(*policy("object.spec.replicas < 3", actions=["Audit"])), api(3))

    def test_one_on_pods_reads_fields_that_are_dropped_at_load(self):
        cluster = cluster_of(*policy("object.spec.containers.all(c, !has(c.env))", "pods", ""))
        assert kp.check(cluster, api())
        assert kp.check(cluster, api(container={"env": [{"name": "A", "value": "b"}]})).problems

    def test_an_edited_copy_of_the_clusters_own_object_is_judged(self):
        assert kp.check(cluster_of(*policy("object.spec.replicas < 3"), api()), stored(api(3))).problems

    def test_what_cannot_be_evaluated_is_not_checked(self):
        cluster = cluster_of(*policy("request.userInfo.username == 'deployer'"))
        assert kp.check(cluster, api()).verdict == "not_checked"

    def test_a_new_one_may_stop_the_workloads_that_run(self):
        gate = kp.check(cluster_of(api()), policy("has(object.spec.securityContext)", "pods", ""))
        assert "Deployment/default/api" in gate.unchecked[0]
        assert kp.check(cluster_of(api()), policy("true", "services", ""))


class TestWebhooks:
    def test_a_validating_one_is_not_checked_until_it_is_trusted(self, tmp_path):
        cluster = cluster_of(webhook("Validating", "rules.corp.test"))
        (doubt,) = kp.check(cluster, api()).unchecked
        flag = ["--trust-webhook", "rules.corp.test"]
        assert " ".join(flag) in doubt
        assert [exit_code(tmp_path, cluster, api(), *flags) for flags in ([], flag)] == [3, 0]
        assert kp.check(cluster, api(), trust_webhooks=["*.corp.test"])

    @pytest.mark.parametrize(
        "hook",
        [
            webhook("Validating", "rules.corp.test", "ingresses", "networking.k8s.io"),
            webhook("Validating", "rules.corp.test", objectSelector={"matchLabels": {"audit": "yes"}}),
            webhook("Mutating", "pod-identity-webhook.amazonaws.com"),
        ],
    )
    def test_one_that_does_not_match_or_is_the_clouds_own_is_no_doubt(self, hook):
        assert kp.check(cluster_of(hook), api())

    def test_a_snapshot_keeps_no_address(self):
        assert "clientConfig" not in json.dumps(cluster_of(injector()).manifests())

    @pytest.fixture
    def mesh(self):
        objects = snapshot(node("n"), namespace("default", mesh="on"), workload("Deployment", "cart", 2))
        return [*with_sidecars(objects, "1"), stored(injector())]

    def test_a_new_workload_gets_the_sidecar_of_the_others(self, mesh):
        assert kp.check(kp.load(mesh), api(1)) and kp.check(kp.load(mesh), api(2)).problems
        assert kp.check(kp.load(mesh), api(2), namespace("plain"), namespace="plain")
        assert kp.check(kp.load(mesh), pod("bare", cpu="1")).problems

    def test_with_no_pod_to_learn_from_it_is_not_checked(self):
        assert (
            kp.check(cluster_of(namespace("shop", mesh="on"), injector()), api(), namespace="shop").verdict
            == "not_checked"
        )

    def test_a_namespace_that_joins_the_mesh_is_not_checked(self):
        gate = kp.check(cluster_of(injector(), api()), namespace("default", mesh="on"))
        assert "sidecar.mesh.test" in gate.unchecked[0]

    def test_the_successor_of_a_pod_keeps_what_a_webhook_gave_it(self):
        objects = snapshot(node("x", labels={"pool": "x"}), api(cpu="3"))
        pods_in(objects)[0]["spec"]["nodeSelector"] = {"pool": "x"}
        cluster = kp.load(objects, stored(node("y")))
        assert kp.check(cluster, api(2, cpu="3")).problems and not kp.schedule(cluster.scale("api", 2))


class TestOutages:
    def test_one_that_the_strategy_allows_is_a_warning(self):
        gate = kp.check(cluster_of(api()), with_spec(api(cpu="200m"), strategy={"type": "Recreate"}))
        assert gate.ok and "no pod served" in gate.warnings[0]

    def test_that_of_another_workload_is_a_problem(self):
        cluster = kp.schedule(cluster_of(priority_class("high", 9), api(cpu="3")).apply(node("small", "3"))).cluster
        (problem,) = kp.check(cluster, pod("urgent", cpu="4", priorityClassName="high")).problems
        assert problem.startswith("Deployment/default/api: no pod served")

    def test_a_new_template_must_place_the_pods_that_were_stuck_before(self):
        cluster = cluster_of(api(cpu="9"))
        assert kp.check(cluster, api(cpu="8")).problems and kp.check(cluster, api(cpu="1"))
        assert "as before the change" in kp.check(cluster, api(cpu="9")).warnings[0]


class TestAutoscalers:
    def test_node_groups(self, tmp_path):
        cluster = kp.from_frames([{"name": "general", "count": 2, "cpu": 4, "memory": "16Gi"}])
        assert "--node-group" in str(kp.check(cluster, api(3, cpu="3")).notes)
        gate = kp.check(cluster, api(3, cpu="3"), autoscaler=kp.Autoscaler([kp.NodeGroup("general", max=3)]))
        assert gate.ok and "would add 1 node to general" in gate.warnings[0]
        flags = "--node-group", "general=3"
        assert [exit_code(tmp_path, cluster, api(replicas, cpu="3"), *flags) for replicas in (3, 4)] == [0, 1]
        assert [exit_code(tmp_path, cluster, api(), "--node-group", bad) for bad in ("general", "genral=3")] == [2, 2]

    def test_instance_types_and_none(self, tmp_path):
        cluster = kp.load(pool(), machine("n", "compute-2"))
        flags = [], ["--instance-types", str(TYPES)], ["--no-autoscaler"]
        assert [exit_code(tmp_path, cluster, api(cpu="6"), *each) for each in flags] == [3, 0, 1]


def test_the_passing_line_claims_no_more_than_is_known():
    assert kp.check(cluster_of(), api()).summary == "The change passes: its pods would be created and placed."
