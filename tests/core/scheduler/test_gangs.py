"""Kubernetes' own gangs. The first test holds what 1.35.6 and 1.36.3 were recorded to do."""

import pytest
from builders import node, pod, priority_class
from gangs import APIS, bound, group, job, joins, members, two_nodes
from snapshots import manifest, quota, stored

import kubeplace as kp
from kubeplace.core.cluster import store_of
from kubeplace.core.io import read_config
from kubeplace.core.scheduler import Scheduler, gang_of, try_gang

FULL = "0/2 nodes are available: 2 Insufficient cpu."
HIGH = priority_class("high", 100)


def low(name, cpu, on, **spec):
    return pod(name, cpu=cpu, nodeName=on, **spec)


@pytest.mark.parametrize("version", APIS)
@pytest.mark.parametrize(
    ("min_count", "pods", "cpu", "placed", "why"),
    [
        (3, 3, "2", 3, None),
        (3, 5, "2", 4, f"1 pod is stuck. {FULL}"),
        (3, 3, "3", 0, "Only 2 of the gang's 3 pods fit"),
        (3, 2, "1", 0, "The gang has only 2 pods to schedule"),
        ("missing", 1, "1", 0, "which does not exist"),
        (None, 3, "3", 2, f"1 pod is stuck. {FULL}"),
    ],
)
def test_no_member_is_bound_unless_enough_fit(version, min_count, pods, cpu, placed, why):
    groups = [] if min_count == "missing" else [group(min_count, version=version)]
    cluster = two_nodes(*groups, *members(pods, cpu, version=version), version=version)
    result = kp.schedule(cluster)
    assert len(bound(result.cluster)) == len(bound(kp.simulate(cluster).cluster)) == placed
    assert (result.verdict, kp.pending(cluster).empty) == ("stuck" if why else "fits", not why)
    assert not why or why in result.problems[0]
    assert kp.explain(cluster, "team-0").verdict == ("fits" if placed else "stuck")


def test_bound_members_count():
    running = [low(f"old-{i}", "1", "n0", **joins()) for i in range(2)]
    assert "team-0" in bound(kp.schedule(two_nodes(group(3), *running, *members(1, "3"))).cluster)
    assert "team-0" not in bound(kp.schedule(two_nodes(group(4), *running, *members(2, "3"))).cluster)


def test_a_member_that_does_not_fit_does_not_stop_the_others():
    cluster = two_nodes(group(2), pod("huge", cpu="9", **joins()), *members(2, "3"))
    assert bound(kp.schedule(cluster).cluster) == ["team-0", "team-1"]


def test_each_replica_key_is_a_gang_of_its_own():
    reference = joins(version="1.35")["workloadRef"]
    pods = [pod(f"{key}{i}", workloadRef=reference | {"podGroupReplicaKey": key}) for i, key in enumerate("aab")]
    assert bound(kp.schedule(two_nodes(group(2, version="1.35"), *pods, version="1.35")).cluster) == ["a0", "a1"]


def test_a_gang_that_fails_leaves_its_room_and_volumes_to_others():
    storage = manifest("StorageClass", "local", "storage.k8s.io/v1", provisioner="kubernetes.io/no-provisioner")
    storage["volumeBindingMode"] = "WaitForFirstConsumer"
    common = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    volume = manifest("PersistentVolume", "disk", spec=common | {"capacity": {"storage": "1Gi"}, "nfs": {}})
    volume["status"] = {"phase": "Available"}
    asked = common | {"resources": {"requests": {"storage": "1Gi"}}}
    claims = [manifest("PersistentVolumeClaim", name, namespace="default", spec=asked) for name in "ab"]
    a, b = ([{"name": "data", "persistentVolumeClaim": {"claimName": name}} for name in each] for each in "ab")
    pods = [pod("first", cpu="4", volumes=a, **joins()), *members(2, "4"), pod("later", cpu="4", volumes=b)]
    cluster = two_nodes(storage, volume, *claims, group(3), *pods)
    assert bound(kp.schedule(cluster).cluster) == bound(kp.simulate(cluster).cluster) == ["later"]

    store = store_of(cluster).copy()
    scheduler = Scheduler(store, read_config(None))
    trial = try_gang(scheduler, gang_of(scheduler, store.pods["default/first"]))
    assert [member.name for member, _ in trial.placed] == ["first", "team-0"]
    assert (store.pods, list(store.others())) == (store_of(cluster).pods, list(store_of(cluster).others()))


@pytest.mark.parametrize(("size", "placed"), [(2, ["m0", "m1"]), (3, ["later"])])
def test_a_gang_that_fails_leaves_its_devices_to_others(size, placed):
    api = "resource.k8s.io/v1"
    pool = {"name": "n0", "generation": 1, "resourceSliceCount": 1}
    offer = {"driver": "gpu.example.com", "nodeName": "n0", "pool": pool, "devices": [{"name": "a"}, {"name": "b"}]}
    wants = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
    objects = [manifest("DeviceClass", "gpu", api, spec={}), manifest("ResourceSlice", "n0", api, spec=offer)]
    for name in (*(f"m{i}" for i in range(size)), "later"):
        claims = [{"name": "gpu", "resourceClaimName": name}]
        objects.append(manifest("ResourceClaim", name, api, "default", spec=wants))
        objects.append(pod(name, resourceClaims=claims, **({} if name == "later" else joins())))
    cluster = two_nodes(group(size), *objects)
    for result in (kp.schedule(cluster), kp.simulate(cluster)):
        claims = (obj for obj in result.cluster.manifests() if obj["kind"] == "ResourceClaim")
        allocated = [claim["metadata"]["name"] for claim in claims if "allocation" in claim.get("status", {})]
        assert bound(result.cluster) == allocated == placed


@pytest.mark.parametrize(("size", "left"), [(2, ["team-0", "team-1"]), (3, ["a", "b"])])
def test_a_gang_preempts_only_if_that_starts_it(size, left):
    pods = members(size, "3", priorityClassName="high")
    cluster = two_nodes(HIGH, group(size), low("a", "3", "n0"), low("b", "3", "n1"), *pods)
    result, why = kp.schedule(cluster), kp.explain(cluster, "team-0")
    assert bound(result.cluster) == bound(kp.simulate(cluster).cluster) == left
    assert result.verdict == why.verdict == ("preempts" if size == 2 else "stuck")
    assert bool(why.preemption) == (size == 2)
    assert any("may preempt" in note for note in result.unchecked) == (size == 3)


def test_a_member_that_fits_preempts_if_its_gang_must():
    cluster = two_nodes(HIGH, group(2), low("a", "3", "n0"), *members(2, "3", priorityClassName="high"))
    why = kp.explain(cluster, "team-0")
    assert (why.verdict, why.preemption) == ("preempts", ("n0", ["default/a"]))


def test_preemption_by_group_is_not_checked_where_it_happens():
    def change(cpu):
        return group(2, version="1.37"), job(2, cpu, priorityClassName="high")

    web = job(2, "2", "web", "Deployment")
    cluster = kp.schedule(two_nodes(HIGH, group(None, "web", "1.37"), web, version="1.37", cpu="5")).cluster
    assert kp.check(cluster, *change("1")).ok
    assert "takes PodGroup default/team as a whole" in kp.check(cluster, *change("4")).unchecked[0]
    assert "as a whole" in kp.schedule(cluster.apply(*change("4"))).unchecked[0]


def test_a_victim_whose_group_goes_with_it_is_not_checked():
    victims = [low(f"v{i}", "3", f"n{i}", **joins()) for i in range(2)]
    urgent = pod("urgent", cpu="3", priorityClassName="high")
    for mode, notes in (("all", 1), ("single", 0)):
        cluster = two_nodes(HIGH, group(2, version="1.37", disruptionMode={mode: {}}), *victims, urgent, version="1.37")
        for result in (kp.schedule(cluster), kp.explain(cluster, "urgent"), kp.simulate(cluster)):
            assert len(result.unchecked) == notes


def test_a_gated_member_leaves_the_gang_undecided_and_one_over_quota_leaves_it_stuck():
    gated = pod("gated", schedulingGates=[{"name": "example.com/wait"}], **joins())
    result = kp.schedule(two_nodes(group(3), gated, *members(2, "1")))
    assert (result.verdict, bound(result.cluster)) == ("not_checked", [])
    result = kp.schedule(two_nodes(group(3), quota(pods="2"), *members(3, "1")))
    assert (result.verdict, bound(result.cluster)) == ("stuck", [])


@pytest.mark.parametrize(
    ("objects", "options", "words"),
    [
        ([group(2)], {"gates": None}, "The API server drops schedulingGroup"),
        ([group(2)], {"gates": {"GenericWorkload": True}}, "has GangScheduling on"),
        ([group(2)], {"version": "1.35"}, "A pod has no schedulingGroup in Kubernetes 1.35"),
        ([group(2, version="1.37")], {}, "1.36 does not serve scheduling.k8s.io/v1beta1"),
        ([group(2, schedulingConstraints={"topology": [{"key": "rack"}]})], {}, "schedulingConstraints"),
        ([group(2, version="1.37", parentCompositePodGroupName="all")], {"version": "1.37"}, "parentComposite"),
        ([group(2, priorityClassName="high"), HIGH], {}, "differs from the pod's"),
        ([group(2, podGroupTemplateRef={"workload": {"workloadName": "w"}})], {}, "unless the Workload w exists"),
    ],
)
def test_what_is_off_or_not_modelled_is_no_all_clear(objects, options, words):
    change = [*objects, job(2, "1")]
    cluster = two_nodes(*change, **options)
    results = kp.schedule(cluster), kp.explain(cluster, "job/team"), kp.simulate(cluster)
    for result in (*results, kp.check(two_nodes(**options), change), kp.capacity(cluster, "job/team")):
        assert result.verdict == "not_checked"
        assert any(words in note for note in result.unchecked)


@pytest.mark.parametrize(("switch", "verdict"), [("enabled", "fits"), ("disabled", "not_checked")])
def test_the_plugin_in_a_configuration(switch, verdict):
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    config["profiles"] = [{"plugins": {"multiPoint": {switch: [{"name": "GangScheduling"}]}}}]
    assert kp.schedule(two_nodes(group(2), job(2, "1")), config=config).verdict == verdict
    assert kp.schedule(two_nodes(pod("alone")), config=config).ok


def test_one_gate_is_enough_in_1_37():
    cluster = two_nodes(group(3, version="1.37"), job(3, "3"), version="1.37", gates={"GenericWorkload": True})
    assert bound(kp.schedule(cluster).cluster) == []


def test_a_job_that_may_get_a_group_is_not_checked():
    plain = job(2, "1", "next")
    del plain["spec"]["template"]["spec"]["schedulingGroup"]
    asking, indexed = (
        plain | {"spec": plain["spec"] | fields}
        for fields in ({"scheduling": {"policy": {"gang": {}}}}, {"completionMode": "Indexed", "completions": 2})
    )
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "earlier", "uid": "1", "controller": True}
    made = stored(group(2, "earlier"), ownerReferences=[owner])
    verdicts = [kp.schedule(two_nodes(*each)).verdict for each in ([asking], [made, indexed], [made, plain], [indexed])]
    assert verdicts == ["not_checked", "not_checked", "fits", "fits"]


@pytest.mark.parametrize("version", APIS)
def test_a_snapshot_shows_the_gates_and_a_saved_one_keeps_them(version, tmp_path):
    objects = [node("n0"), node("n1"), group(3, version=version), *members(3, "3", version=version)]
    kp.load([stored(obj) for obj in objects], kubernetes=version).save(tmp_path / "saved.yaml")
    result = kp.schedule(kp.load(tmp_path / "saved.yaml"))
    assert (result.verdict, bound(result.cluster)) == ("stuck", [])


def test_a_group_that_a_snapshot_left_out_is_not_checked():
    result = kp.schedule(kp.load([stored(obj) for obj in (node("n0"), *members(2, "1"))]))
    assert (result.verdict, bound(result.cluster)) == ("not_checked", [])


def test_kinds_of_the_same_name_stay_apart(tmp_path):
    sets = [{"name": "main", "count": 1, "template": {"spec": pod("p")["spec"]}}]
    kueue = stored(manifest("Workload", "team", "kueue.x-k8s.io/v1beta1", "default", spec={"podSets": sets}))
    apis = ("scheduling.volcano.sh/v1beta1", "scheduling.x-k8s.io/v1alpha1", "scheduling.sigs.k8s.io/v1alpha1")
    foreign = [manifest("PodGroup", "team", api, "default", spec={"minMember": 1}) for api in apis]
    two_nodes(group(3, version="1.35"), kueue, *members(3, "3", version="1.35"), version="1.35").save(
        tmp_path / "c.yaml"
    )
    cluster = kp.load(tmp_path / "c.yaml")
    saved = {obj["apiVersion"] for obj in cluster.manifests() if obj["kind"] == "Workload"}
    assert saved == {"scheduling.k8s.io/v1alpha1", "kueue.x-k8s.io/v1beta1"}
    assert "Only 2 of" in kp.schedule(cluster).problems[0]
    assert "Only 2 of" in kp.schedule(two_nodes(group(3), *foreign, job(3, "3"))).problems[0]
    assert "does not exist" in kp.schedule(two_nodes(*foreign, job(3, "1"))).problems[0]


@pytest.mark.parametrize(
    "policy", [{}, {"gang": {}}, {"gang": {"minCount": 0}}, {"basic": {}, "gang": {"minCount": 1}}]
)
def test_a_bad_policy_is_an_error(policy):
    with pytest.raises(kp.InputError, match="schedulingPolicy"):
        kp.load(group(1) | {"spec": {"schedulingPolicy": policy}})


@pytest.mark.parametrize("ask", [kp.schedule, kp.simulate])
def test_a_stuck_gang_of_unlike_pods_is_not_tried_once_for_each(ask, monkeypatch):
    pods = [pod(f"p{i}", {"index": str(i)}, cpu=f"{1000 + i}m", **joins()) for i in range(40)]
    cluster, tried, choose = two_nodes(group(40), *pods), [], Scheduler.choose
    monkeypatch.setattr(Scheduler, "choose", lambda self, pod: tried.append(pod) or choose(self, pod))
    assert ask(cluster).verdict == "stuck"
    assert 40 <= len(tried) <= 3 * 40
