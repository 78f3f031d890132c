"""Each culprit is hidden among changes that do no harm."""

import random

import pytest
from builders import HOST, REQUIRED, ZONE, node, placed, pod, priority_class, workload
from devices import claim_template, claiming, device_class, gpu_node, taint_rule
from node_pools import TYPES, apart, machine, pool, spread, term
from quotas import job, team, with_teams
from snapshots import manifest, quota, snapshot

import kubeplace as kp
from kubeplace.questions.diff import trials

API = "Deployment/default/api"


def app(name="api", replicas=1, image="app:1", kind="Deployment", **spec):
    made = workload(kind, name, replicas, **spec)
    made["spec"]["template"]["spec"]["containers"][0]["image"] = image
    return made


def noise(day):
    """Nodes that nothing else may use, with workloads that come, go and roll out."""
    own = {"nodeSelector": {"pool": "other"}, "tolerations": [{"key": "other"}], "namespace": "other"}
    labels = {"pool": "other", "day": str(day)}
    nodes = [node(f"other-{i + day}", labels=labels, taints=["other:NoSchedule"]) for i in range(3)]
    return [*nodes, app(f"day-{day}", **own), app("rolling", 2 + day, f"app:{day}", **own)]


def causes(result, name=API):
    """The objects of each option."""
    rows = result.causes.query("workload == @name").dropna(subset="object")
    return sorted(sorted(own) for _, own in rows.groupby("option")["object"])


def cordoned(made):
    return made | {"spec": {"unschedulable": True}}


def limit_range(cpu):
    limits = [{"type": "Container", "defaultRequest": {"cpu": cpu}}]
    return manifest("LimitRange", "defaults", namespace="default", spec={"limits": limits})


def without_requests(made):
    del made["spec"]["template"]["spec"]["containers"][0]["resources"]
    return made


def volume(name, zone="a"):
    size = {"storage": "1Gi"}
    where = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]}
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    claim = manifest("PersistentVolumeClaim", name, namespace="default", status={"phase": "Bound"})
    claim["spec"] = spec | {"volumeName": name, "resources": {"requests": size}}
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    spec |= {"capacity": size, "csi": {"driver": "disks", "volumeHandle": name}, "nodeAffinity": {"required": where}}
    return [claim, manifest("PersistentVolume", name, spec=spec | {"claimRef": {"namespace": "default", "name": name}})]


N, ZONED, BIG = node("n"), node("n", labels={ZONE: "a"}), app(cpu="3")
FAST = app(nodeSelector={"disk": "fast"})
MOUNTING = app(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
SPREAD = app(replicas=3, topologySpreadConstraints=spread("api"), nodeSelector={"pool": "main"})
HIGH = [priority_class("high", 100), priority_class("low", 10)]
RANKED = [N, app(cpu="3", priorityClassName="low"), app("rival", cpu="3", priorityClassName="high"), HIGH[1]]
NEAR = app(affinity={"podAffinity": {REQUIRED: [term("cache")]}})
CLAIMING = [device_class(), claim_template(count=2), claiming(app())]
AGENT = app("agent", None, kind="DaemonSet", cpu="2", priorityClassName="high", nodeSelector={"scan": "yes"})
SCANNED = node("n", labels={"scan": "yes"})


def in_zone(zone, *taints):
    return node(zone, labels={ZONE: zone, "pool": "main"}, taints=taints)


CULPRITS = {  # what stays, what was, what is, and the cause
    "taint": ([BIG], [N], [node("n", taints=["gpu=true:NoSchedule"])], "Node/n", "taints: gpu=true:NoSchedule added"),
    "label": ([FAST], [node("n", labels={"disk": "fast"})], [node("n", labels={"disk": "slow", "rack": "1"})], "Node/n",
              "labels.disk: fast → slow."),
    "cordon": ([BIG], [N], [cordoned(N)], "Node/n", "unschedulable"),
    "lost node": ([BIG, node("small", "1")], [N], [], "Node/n", "removed"),
    "smaller node": ([BIG], [N], [node("n", "2", "8Gi")], "Node/n", "allocatable.cpu: 4 → 2."),
    "named node replaced": ([app(nodeSelector={HOST: "n"})], [N], [node("m")], "Node/n", "replaced by m"),
    "new zone": ([in_zone("a"), SPREAD], [], [in_zone("b", "new:NoSchedule")], "Node/b", "added"),
    "request": ([N], [BIG], [app(cpu="5", memory="1Gi", image="app:2")], API, "containers[app].requests.cpu: 3 → 5."),
    "own replicas": ([N], [BIG], [app(replicas=2, cpu="3")], API, "replicas: 1 → 2"),
    "own selector": ([N], [app()], [FAST], API, "nodeSelector.disk: fast added"),
    "own affinity": ([N], [app(replicas=2)], [app(replicas=2, affinity=apart("api"))], API, "podAntiAffinity"),
    "neighbour": ([N, BIG, *HIGH], [app("web", 1, cpu="1", priorityClassName="high")],
                  [app("web", 3, "app:2", cpu="1", priorityClassName="high")], "Deployment/default/web",
                  "replicas: 1 → 3."),
    "bare pod": ([N, BIG], [], [pod("debug", cpu="2", nodeName="n")], "Pod/default/debug", "added"),
    "lost neighbour": ([N, NEAR], [app("cache")], [], "Deployment/default/cache", "removed"),
    "quota": ([N, BIG], [quota(cpu="4")], [quota(cpu="2")], "ResourceQuota/default/cap", "hard.cpu: 4 → 2"),
    "new quota": ([N, BIG], [], [quota(cpu="2")], "ResourceQuota/default/cap", "added"),
    "limit range": ([N, without_requests(app())], [limit_range("1")], [limit_range("5")], "LimitRange/default/defaults",
                    "defaultRequest.cpu: 1 → 5"),
    "priority": (RANKED, [priority_class("high", 1)], [HIGH[0]], "PriorityClass/high", "value: 1 → 100"),
    "lost class": ([N, app(priorityClassName="low"), HIGH[0]], [HIGH[1]], [], "PriorityClass/low", "removed"),
    "daemon set": ([SCANNED, BIG, *HIGH], [], [AGENT], "DaemonSet/default/agent", "added"),
    "daemon's label": ([AGENT, BIG, *HIGH], [N], [SCANNED], "Node/n", "labels.scan: yes added"),
    "volume": ([ZONED, MOUNTING, *volume("spare"), volume("data")[0]], volume("data")[1:], [], "PersistentVolume/data",
               "removed"),
    "claim": ([ZONED, MOUNTING, *volume("spare"), volume("data")[1]], volume("data")[:1], [],
              "PersistentVolumeClaim/default/data", "removed"),
    "devices": ([N, *CLAIMING], gpu_node("n", 2)[1:], gpu_node("n", 1)[1:], "ResourceSlice/n-gpu.nvidia.com", "gpu-1"),
    "node with devices": (CLAIMING, gpu_node("n", 2), [], "Node/n", "removed"),
}  # fmt: skip


@pytest.mark.parametrize("load", [kp.load, lambda objects: kp.load(snapshot(*objects))], ids=["manifests", "snapshots"])
@pytest.mark.parametrize("name", CULPRITS)
def test_the_culprit_is_found_and_nothing_else(name, load):
    same, old, new, culprit, detail = CULPRITS[name]
    before, after = load([*same, *old, *noise(0)]), load([*same, *new, *noise(1)])
    result = kp.diff(before, after)
    assert causes(result) == [[culprit]], result
    assert detail in result.causes.set_index("workload").loc[API, "detail"]
    assert result.verdict == "stuck" and culprit in result.summary
    assert kp.diff(after, after).problems == [] and kp.diff(after, after).objects.empty


def test_a_node_pools_limit():
    same = [machine("n", "compute-4"), app(replicas=2, cpu="3")]
    before, after = (kp.load(*same, pool(limits={"cpu": most})) for most in (100, 4))
    assert causes(kp.diff(before, after, instance_types=TYPES)) == [["NodePool/default"]]
    assert causes(kp.diff(before, after)) == [["NodePool/default"]]


def test_a_pod_that_gets_a_node_from_karpenter_is_not_stuck():
    before = placed(machine("n", "compute-4"), pool(), BIG)
    result = kp.diff(before, before.scale(API, 2))
    assert result.ok and result.notes == [f"Pending until Karpenter launches a node: {API}."]


def test_a_queues_quota():
    before, after = (with_teams(*team("ml", gpus), job("train", "ml", 4)) for gpus in (8, 2))
    result = kp.diff(before, after)
    assert causes(result, "Job/default/train") == [["ClusterQueue/ml"]]
    assert "nominalQuota: 8 → 2" in result.summary


def test_a_new_job_that_takes_a_queues_quota():
    before = with_teams(*team("ml", 4), job("train", "ml", 4))
    after = kp.schedule(with_teams(*team("ml", 4), job("first", "ml", 4))).cluster.apply(job("train", "ml", 4))
    assert causes(kp.diff(before, after), "Job/default/train") == [["Job/default/first"]]


def test_a_devices_taint():
    same, gates = [*gpu_node("n"), *CLAIMING], {"DRADeviceTaints": True, "DRADeviceTaintRules": True}
    before, after = (kp.load(*same, *more, feature_gates=gates) for more in ([], [taint_rule(pool="n")]))
    assert causes(kp.diff(before, after)) == [["DeviceTaintRule/broken"]]


def test_a_feature_gate():
    objects = [*gpu_node("n"), *CLAIMING, taint_rule(pool="n", effect="NoSchedule")]
    gates = ("DRADeviceTaints", "DRADeviceTaintRules")
    before, after = (kp.load(objects, feature_gates=dict.fromkeys(gates, on)) for on in (False, True))
    assert causes(kp.diff(before, after)) == [["Cluster"]]


def test_changes_that_must_be_reverted_together():
    result = kp.diff(placed(N, BIG, *noise(0)), placed(cordoned(N), BIG, quota(cpu="1"), *noise(1)))
    assert causes(result) == [["Node/n", "ResourceQuota/default/cap"]]
    assert "together frees it" in result.problems[0]


def test_changes_that_would_each_do():
    result = kp.diff(placed(N, node("m"), BIG), placed(cordoned(N), BIG))
    assert causes(result) == [["Node/m"], ["Node/n"]]
    assert "So does reverting" in result.problems[0] and "Other reversals" not in result.problems[0]


def test_a_whole_pool_gives_a_few_options_and_says_that_there_are_more():
    nodes = [node(f"n-{i}", labels={"pool": "main"}) for i in range(20)]
    result = kp.diff(placed(*nodes, BIG), placed(*map(cordoned, nodes), BIG))
    assert "because of 20 nodes of pool main (unschedulable: true)." in result.summary
    assert list(map(len, causes(result))) == [1, 1] and "Other reversals" in result.problems[0]


def test_pods_that_are_only_packed_differently():
    def packed(*where):
        return kp.load(N, node("m"), BIG, [pod(f"p{i}", cpu="2", nodeName=name) for i, name in enumerate(where)])

    result = kp.diff(packed("n", "n"), packed("n", "m"))
    assert result.objects.empty and result.verdict == "stuck"
    assert result.causes["object"].isna().all() and "packed differently" in result.causes["detail"][0]


def test_reverting_a_neighbours_image_does_not_give_its_room_away():
    def packed(image, *names):
        cluster = placed(*map(node, names), app("web", 2, image, cpu="2"))
        return cluster.apply(BIG, *(node(name) for name in "nm" if name not in names))

    result = kp.diff(packed("app:1", "n"), packed("app:2", "n", "m"))
    assert result.problems and causes(result) == []


def test_a_new_workload_is_its_own_cause_only_if_it_would_not_have_fitted():
    assert causes(kp.diff(placed(N), placed(cordoned(N), BIG))) == [["Node/n"]]
    result = kp.diff(placed(N), placed(cordoned(N), app(cpu="9")))
    assert causes(result) == [[API]] and "would not have fitted" in result.summary


def test_a_new_workload_brings_its_volume():
    result = kp.diff(
        placed(ZONED, *volume("spare")), placed(cordoned(ZONED), *volume("spare"), *volume("data"), MOUNTING)
    )
    assert causes(result) == [["Node/n"]]


def test_what_was_stuck_before_is_not_new_unless_more_of_it_is():
    before = placed(N, app(replicas=2, cpu="3"))
    same = kp.diff(before, placed(N, app(replicas=2, cpu="3", image="app:2")))
    assert same.ok and same.causes.empty and same.notes == [f"Stuck before too: {API}."]
    assert kp.diff(before, before.scale(API, 5)).causes["pods"].tolist() == [3]


def test_snapshots_that_hold_only_nodes_and_pods():
    def bare(*objects):
        return kp.load([obj for obj in snapshot(N, *HIGH, BIG, *objects) if obj["kind"] in ("Node", "Pod")])

    before, after = (bare(app("web", count, cpu="1", priorityClassName="high")) for count in (1, 3))
    result = kp.diff(before, after)
    assert causes(result) == [["Deployment/default/web"]] and "pods: 1 → 3" in result.summary


def test_pods_that_grew_although_their_template_did_not():
    objects = snapshot(N, BIG)
    before = kp.load(objects)
    (grown,) = (obj for obj in objects if obj["kind"] == "Pod")
    grown["spec"]["containers"].append({"name": "proxy", "image": "proxy:1", "resources": {"requests": {"cpu": "2"}}})
    del grown["spec"]["nodeName"], grown["status"]
    assert "pods' requests.cpu: 3 → 5" in kp.diff(before, kp.load(objects)).summary


def test_what_is_not_checked_gives_no_all_clear():
    result = kp.diff(placed(N), kp.load(N, app(schedulerName="volcano")))
    assert result.verdict == "not_checked" and not result.problems and "not everything was checked" in result.summary


def test_a_pod_that_is_lost_to_preemption():
    before = placed(N, *HIGH, pod("bare", cpu="3"))
    result = kp.diff(before, before.apply(app(cpu="3", priorityClassName="high")))
    assert result.verdict == "stuck" and result.problems[0].startswith("Pod/default/bare")


@pytest.fixture
def tried(monkeypatch):
    calls, real = [], trials.Reversal
    monkeypatch.setattr(trials, "Reversal", lambda *given: calls.append(given) or real(*given))
    return calls


def relabelled(size, culprits):
    apps = [app(f"app-{i}", nodeSelector={"id": f"old-{i}"}) for i in culprits]
    return (kp.load(apps, [node(f"n-{i}", labels={"id": f"{day}-{i}"}) for i in range(size)]) for day in ("old", "new"))


@pytest.mark.parametrize("seed", range(3))
def test_the_search_bisects(tried, seed):
    culprit = random.Random(seed).randrange(256)
    assert kp.diff(*relabelled(256, [culprit])).causes["object"].tolist() == [f"Node/n-{culprit}"]
    assert len(tried) <= 2 * 8 + 3


def test_workloads_with_one_cause_share_their_trials(tried):
    apps = [app(f"app-{i}") for i in range(20)]
    result = kp.diff(placed(N, *apps, *noise(0)), placed(cordoned(N), *apps, *noise(1)))
    assert set(result.causes["object"]) == {"Node/n"} and len(result.causes) == 20 and len(tried) < 12


def test_a_search_that_stops_early_says_so_and_keeps_the_culprit(monkeypatch):
    monkeypatch.setattr(trials, "_LEAST_WORK", 60)
    result = kp.diff(*relabelled(32, [20]))
    assert "Node/n-20" in set(result.causes["object"]) and "fewer changes may do" in result.problems[0]
