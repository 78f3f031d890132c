"""What differs from 1.35 on, beyond the recorded answers. The values of 1.37 follow its source."""

import pytest
from builders import HOST, REQUIRED, ZONE, node, placed, pod, pod_spec, priority_class, workload
from snapshots import manifest, namespace, stored

import kubeplace as kp

REGION = "topology.kubernetes.io/region"
STORAGE = "storage.k8s.io/v1"


def of_kind(cluster, kind):
    return {obj["metadata"]["name"]: obj for obj in cluster.manifests() if obj["kind"] == kind}


class TestTopologyLabels:
    NODE = node("n", labels={ZONE: "a", REGION: "r"})

    @pytest.mark.parametrize(("version", "labels"), [("1.34", {ZONE: "own"}), ("1.35", {ZONE: "a", REGION: "r"})])
    def test_a_pod_gets_them_however_it_is_bound(self, version, labels):
        pods = pod("pinned", {ZONE: "own"}, nodeName="n"), pod("free", {ZONE: "own"})
        cluster = kp.load(pods, self.NODE, kubernetes=version)
        for bound in (kp.schedule(cluster).cluster, kp.simulate(cluster, until=60).cluster):
            assert [each["metadata"]["labels"] for each in of_kind(bound, "Pod").values()] == [labels, labels]

    @pytest.mark.parametrize(("version", "verdict"), [("1.34", "fits"), ("1.36", "stuck")])
    def test_selectors_see_them(self, version, verdict):
        term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {ZONE: "a"}}}
        shy = pod("shy", affinity={"podAntiAffinity": {REQUIRED: [term]}})
        cluster = kp.schedule(kp.load(self.NODE, pod("first"), kubernetes=version)).cluster
        assert kp.explain(cluster.apply(shy), "shy").verdict == verdict

    def test_a_pod_from_a_cluster_is_taken_as_it_is(self):
        cluster = kp.load(stored(self.NODE), stored(pod("old", {"app": "x"}, nodeName="n")))
        assert of_kind(cluster, "Pod")["old"]["metadata"]["labels"] == {"app": "x"}


def restarting(obj):
    rule = {"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [42]}}
    spec = obj["spec"].get("template", obj)["spec"]
    spec["containers"][0] |= {"restartPolicy": "Never", "restartPolicyRules": [rule]}
    return obj


def declaring(name, *features, **options):
    each = node(name, **options)
    each["status"]["declaredFeatures"] = list(features)
    return each


class TestDeclaredFeatures:
    FEATURE = "RestartAllContainersOnContainerExits"

    def test_the_explanation_names_the_feature(self):
        why = kp.explain(kp.load(node("a"), node("b"), restarting(pod("p"))), "p")
        assert "2 node(s) didn't match Pod's required features" in why.message
        assert "all 2 nodes that it may use do not declare a feature" in why.summary and self.FEATURE in why.summary
        assert set(why.reasons["reason"]) == {"node_feature"}

    def test_1_35_refuses_the_action_and_1_34_drops_it(self):
        with pytest.raises(kp.InputError, match=self.FEATURE):
            kp.load(node("a"), restarting(pod("p")), kubernetes="1.35")
        assert kp.explain(kp.load(node("a"), restarting(pod("p")), kubernetes="1.34"), "p").verdict == "fits"

    def test_a_new_node_declares_what_its_pool_does(self):
        full = declaring("a", self.FEATURE, cpu="1", labels={"pool": "p"})
        cluster = placed(full, restarting(workload("Deployment", "web", 2, cpu="1")))
        assert kp.schedule(cluster.resize("p", 2)).ok
        assert kp.simulate(cluster, until=600, autoscaler=kp.Autoscaler([kp.NodeGroup("p", max=2)])).pending.empty

    def test_a_pod_wakes_when_its_node_declares_the_feature(self):
        cluster = kp.load(node("a"), restarting(pod("p")))
        run = kp.simulate(cluster, kp.at(60).apply(declaring("a", self.FEATURE)), until=300)
        assert list(run.events.query("event == 'bound'")["time"]) == [60]

    def test_alpha_fields_need_their_features(self):
        mounts, shared = pod("mounts"), pod("shared", hostNetwork=True, hostUsers=False)
        mounts["spec"]["containers"][0]["volumeMounts"] = [
            {"name": "v", "mountPath": "/", "bindMountOptions": ["noexec"]}
        ]
        nodes = declaring("a", "VolumeBindMountOptions"), declaring("b", "UserNamespacesHostNetworkSupport")
        cluster = kp.load(nodes, map(stored, (pod("plain", hostUsers=False), mounts, shared)), kubernetes="1.37")
        assert [kp.explain(cluster, name).feasible for name in ("plain", "mounts", "shared")] == [
            ["a", "b"],
            ["a"],
            ["b"],
        ]


class TestResizes:
    @staticmethod
    def held(version, spec, status):
        resized = stored(pod("p", nodeName="n"))
        resized = resized | {"spec": resized["spec"] | spec, "status": {"phase": "Running"} | status}
        return kp.load(stored(node("n", cpu="64")), resized, kubernetes=version).nodes["cpu_requested"][0]

    @staticmethod
    def cpu(amount, name=None):
        return ({"name": name} if name else {}) | {"resources": {"requests": {"cpu": amount}}}

    def containers(self, **amounts):
        return [self.cpu(amount, name) | {"image": "app"} for name, amount in amounts.items()]

    @pytest.mark.parametrize(("version", "cores"), [("1.32", 4), ("1.36", 6), ("1.37", 4)])
    def test_cpu_moved_between_containers(self, version, cores):
        spec, status = (
            {"containers": self.containers(a="1", b="3")},
            {"containerStatuses": self.containers(a="3", b="1")},
        )
        assert self.held(version, spec, status) == cores

    @pytest.mark.parametrize(("version", "cores"), [("1.36", 3), ("1.37", 1)])
    def test_an_infeasible_resize_and_a_container_without_a_status(self, version, cores):
        status = {
            "containerStatuses": self.containers(a="1"),
            "conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}],
        }
        assert self.held(version, {"containers": self.containers(a="9", b="2")}, status) == cores

    @pytest.mark.parametrize(("version", "cores"), [("1.36", 1), ("1.37", 5)])
    def test_an_ordinary_init_container(self, version, cores):
        spec = {"containers": self.containers(a="1"), "initContainers": self.containers(i="1")}
        assert self.held(version, spec, {"initContainerStatuses": self.containers(i="5")}) == cores

    @pytest.mark.parametrize(("version", "cores"), [("1.36", 2), ("1.37", 7)])
    def test_the_pods_own_totals(self, version, cores):
        status = {"containerStatuses": self.containers(a="2"), "allocatedResources": {"cpu": "7"}} | self.cpu("3")
        assert self.held(version, {"containers": self.containers(a="1")}, status) == cores

    @pytest.mark.parametrize("version", ["1.35", "1.36", "1.37"])
    def test_a_stored_pod_level_resize_counts_wherever_it_is_found(self, version):
        assert self.held(version, self.cpu("2"), {"allocatedResources": {"cpu": "5"}} | self.cpu("4")) == 5


class TestPodLevelDefaults:
    RANGE = manifest(
        "LimitRange", "r", spec={"limits": [{"type": "Container", "default": {"cpu": "2", "memory": "1Gi"}}]}
    )

    def admitted(self, version, resources):
        bare = pod("p", resources=resources)
        bare["spec"]["containers"][0]["resources"] = {}
        return of_kind(kp.load(self.RANGE, bare, kubernetes=version), "Pod")["p"]["spec"]["resources"]

    def test_they_see_a_limit_ranges_defaults_from_1_37(self):
        assert self.admitted("1.36", {"limits": {"cpu": "4"}})["requests"] == {"cpu": "4"}
        assert self.admitted("1.37", {"limits": {"cpu": "4"}})["requests"] == {"cpu": "2", "memory": "1Gi"}

    def test_a_request_is_enough_from_1_37(self):
        assert self.admitted("1.36", {"requests": {"cpu": "3"}}) == {"requests": {"cpu": "3"}}
        both = {"cpu": "3", "memory": "1Gi"}
        assert self.admitted("1.37", {"requests": {"cpu": "3"}}) == {"requests": both, "limits": both}

    def test_defaults_above_the_pods_request_are_refused(self):
        with pytest.raises(kp.InputError, match=r"is below the 2 that the containers request\. LimitRange default/r"):
            self.admitted("1.36", {"requests": {"cpu": "1"}})


@pytest.mark.parametrize(("version", "verdict"), [("1.33", "fits"), ("1.36", "stuck"), ("1.37", "fits")])
def test_empty_pod_level_resources_and_a_quota_on_best_effort_pods(version, verdict):
    quota = manifest("ResourceQuota", "q", spec={"hard": {"pods": "0"}, "scopes": ["BestEffort"]})
    assert kp.explain(kp.load(node("n"), quota, pod("p", resources={}), kubernetes=version), "p").verdict == verdict


@pytest.mark.parametrize(("version", "score"), [("1.35", 0), ("1.36", 48), ("1.37", 24)])
def test_the_image_of_a_volume_scores(version, score):
    holder = node("a")
    holder["status"]["images"] = [{"names": ["model:1"], "sizeBytes": 1000 * 2**20}]
    mounting = pod("p", volumes=[{"name": "m", "image": {"reference": "model:1"}}])
    why = kp.explain(kp.load(holder, node("b"), mounting, kubernetes=version), "p")
    assert why.scores.loc["a", "ImageLocality"] == score


class TestMessagesOf137:
    FULL = (node("n"), priority_class("high", 9), pod("low", cpu="4", nodeName="n"))

    def message(self, **spec):
        return kp.explain(kp.load(self.FULL, pod("p", **spec), kubernetes="1.37"), "p").message

    def test_nothing_is_said_of_claims(self):
        assert self.message(cpu="1") == (
            "0/1 nodes are available: 1 Insufficient cpu. preemption: 0/1 nodes are available:"
            " 1 No preemption victims found for incoming pod."
        )

    def test_a_preemption_names_its_node(self):
        assert self.message(cpu="1", priorityClassName="high") == (
            "0/1 nodes are available: 1 Insufficient cpu."
            " preemption: found a potential placement for pod on node n, preempting 1 victims"
        )

    def test_the_stray_words_stay(self):
        volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "gone"}}]
        cluster = kp.load(node("n"), TestStorageOf137.CLAIM, pod("p", volumes=volumes), kubernetes="1.37")
        assert kp.explain(cluster, "p").message.endswith('persistentvolumeclaim "gone" not found. not found')


class TestStorageOf137:
    CLASS = manifest("StorageClass", "fast", STORAGE, provisioner="d.io", volumeBindingMode="WaitForFirstConsumer")
    CLAIM = manifest(
        "PersistentVolumeClaim",
        "c",
        spec={
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": "fast",
            "resources": {"requests": {"storage": "10Gi"}},
        },
    )
    POD = pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}])
    OBJECTS = (node("a"), node("b"), CLASS, CLAIM, POD)
    ON_A = manifest("CSINode", "a", STORAGE, spec={"drivers": [{"name": "d.io", "nodeID": "a"}]})

    def scores(self, version, config=None):
        pools = [
            manifest(
                "CSIStorageCapacity",
                name,
                STORAGE,
                storageClassName="fast",
                capacity=size,
                nodeTopology={"matchLabels": {HOST: name}},
            )
            for name, size in (("a", "20Gi"), ("b", "100Gi"))
        ]
        driver = manifest("CSIDriver", "d.io", STORAGE, spec={"storageCapacity": True})
        why = kp.explain(kp.load(self.OBJECTS, driver, pools, kubernetes=version), "p", config=config)
        return why.scores.get("VolumeBinding")

    def test_free_storage_scores(self):
        assert self.scores("1.36") is None
        assert self.scores("1.37").to_dict() == {"a": 50, "b": 90}

    def test_the_shape_can_favour_full_nodes(self):
        def config(*points):
            shape = [{"utilization": use, "score": score} for use, score in points]
            profile = {"pluginConfig": [{"name": "VolumeBinding", "args": {"shape": shape}}]}
            return {
                "apiVersion": "kubescheduler.config.k8s.io/v1",
                "kind": "KubeSchedulerConfiguration",
                "profiles": [profile],
            }

        assert self.scores("1.37", config((0, 0), (100, 10))).to_dict() == {"a": 50, "b": 10}
        with pytest.raises(kp.InputError, match="rising order"):
            self.scores("1.37", config((100, 0), (0, 10)))

    @pytest.mark.parametrize(("version", "feasible"), [("1.36", ["a", "b"]), ("1.37", ["a"])])
    def test_a_driver_can_keep_pods_off_nodes_without_it(self, version, feasible):
        driver = manifest("CSIDriver", "d.io", STORAGE, spec={"preventPodSchedulingIfMissing": True})
        assert kp.explain(kp.load(self.OBJECTS, driver, self.ON_A, kubernetes=version), "p").feasible == feasible

    def test_a_snapshot_without_its_drivers_is_not_checked(self):
        why = kp.explain(kp.load(map(stored, (*self.OBJECTS, self.ON_A)), kubernetes="1.37"), "p")
        assert any("a node without the driver d.io" in note for note in why.unchecked)


class TestPodSecurity:
    def verdict(self, version, level, context, pinned="latest", **spec):
        label = "pod-security.kubernetes.io/enforce"
        strict = {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        new = pod("p", **spec)
        new["spec"]["containers"][0]["securityContext"] = strict | context
        home = namespace("default", **{label: level, f"{label}-version": pinned})
        return kp.explain(kp.load(node("n"), home, new, kubernetes=version), "p").verdict

    @pytest.mark.parametrize(
        ("level", "context", "verdict"),
        [
            ("baseline", {"procMount": "Unmasked"}, "fits"),
            ("restricted", {"runAsUser": 0}, "fits"),
            ("restricted", {"procMount": "Unmasked"}, "not_checked"),
        ],
    )
    def test_a_user_namespace_is_an_excuse_from_1_35(self, level, context, verdict):
        assert self.verdict("1.35", level, context, hostUsers=False) == verdict
        assert self.verdict("1.35", level, context) == "not_checked"
        assert self.verdict("1.34", level, context, hostUsers=False) == "not_checked"
        assert self.verdict("1.36", level, context, "v1.34", hostUsers=False) == "not_checked"

    @pytest.mark.parametrize(("version", "verdict"), [("1.36", "not_checked"), ("1.37", "fits")])
    def test_more_sysctls_are_safe_in_1_37(self, version, verdict):
        sysctls = [{"name": "net.ipv4.tcp_notsent_lowat", "value": "1"}]
        assert self.verdict(version, "baseline", {}, securityContext={"sysctls": sysctls}) == verdict


STOPPED = {"startTime": "2026-01-01T00:00:00Z", "conditions": [{"type": "Suspended", "status": "True"}]}


class TestSuspendedJobs:
    def is_refused(self, version, status, **spec):
        old, new = workload("Job", "j"), workload("Job", "j")
        old["spec"]["suspend"] = True
        new["spec"]["template"]["spec"] |= spec
        cluster = kp.load(node("n"), stored(old) | {"status": status}, kubernetes=version)
        return any("cannot be changed" in problem for problem in kp.check(cluster, new).problems)

    def test_requests_may_change_from_1_36(self):
        assert self.is_refused("1.35", {}, **pod_spec(cpu="2"))
        assert not self.is_refused("1.36", {}, **pod_spec(cpu="2"))
        assert not self.is_refused("1.36", STOPPED, **pod_spec(cpu="2"))
        assert self.is_refused("1.36", STOPPED | {"active": 1}, **pod_spec(cpu="2"))

    def test_a_selector_may_change_after_a_start_from_1_36(self):
        assert not self.is_refused("1.35", {}, nodeSelector={HOST: "n"})
        assert self.is_refused("1.35", STOPPED, nodeSelector={HOST: "n"})
        assert not self.is_refused("1.36", STOPPED, nodeSelector={HOST: "n"})

    def test_other_fields_never_may(self):
        assert self.is_refused("1.36", {}, hostNetwork=True)

    def test_a_change_that_may_be_a_command_is_not_checked(self):
        old, new = workload("Job", "j"), workload("Job", "j")
        old["spec"]["suspend"] = True
        new["spec"]["template"]["spec"]["containers"][0]["command"] = ["true"]
        assert kp.check(kp.load(node("n"), old), new).verdict == "not_checked"


class TestMaxUnavailable:
    def deletions(self, version, limit, policy="OrderedReady", stuck=False):
        """How many pods a rollout deletes at each time."""
        old = workload("StatefulSet", "db", 5, cpu="1")
        old["spec"] |= {"podManagementPolicy": policy, "updateStrategy": {"rollingUpdate": {"maxUnavailable": limit}}}
        cluster = kp.schedule(kp.load(node("n", cpu="3" if stuck else "8"), old, kubernetes=version)).cluster
        old["spec"]["template"]["spec"] = pod_spec(cpu="900m" if stuck else "500m")
        events = kp.simulate(cluster, kp.at(10).apply(old), until=900).events
        return list(events[events["event"] == "deleted"].groupby("time").size())

    def test_it_is_ignored_before_1_37(self):
        assert self.deletions("1.36", 2) == [1] * 5

    @pytest.mark.parametrize(("limit", "batches"), [(2, [2, 2, 1]), ("70%", [3, 2]), ("1%", [1] * 5)])
    @pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
    def test_that_many_go_at_once(self, limit, batches, policy):
        assert self.deletions("1.37", limit, policy) == batches

    def test_old_pods_that_are_unavailable_go_whatever_the_limit(self):
        assert sum(self.deletions("1.36", 1, "Parallel", stuck=True)) == 1
        assert sum(self.deletions("1.37", 1, "Parallel", stuck=True)) == 2
