import json
import pickle
import shlex

import pytest
from builders import CASES, GPU, HOST, REQUIRED, ZONE, node, pod, priority_class, workload
from hypothesis import given, settings
from hypothesis import strategies as st

import kubeplace as kp

CONTROL_PLANE = "node-role.kubernetes.io/control-plane:NoSchedule"


def fixes(*objects, then=(), name="p"):
    """The fixes, each checked to place the pod, to keep its GPUs, and to be the same as its Python code."""
    cluster = kp.schedule(kp.load(*objects)).cluster.apply(list(then)) if then else kp.load(*objects)
    return checked(cluster, name)


def checked(cluster, name):
    why = kp.explain(cluster, name)
    assert not why.feasible
    before = cluster.pods.set_index("pod")
    for fix in why.fixes:
        after = kp.schedule(fix.cluster).cluster.pods.set_index("pod")
        assert after["node"].notna()[fix.pod], fix
        assert after["gpu"][fix.pod] >= before["gpu"][fix.pod]
        assert fix.leaves or fix.pod == why.pod
        assert fix.command.strip() and fix.side_effects
        replayed = eval(".".join(["cluster", *(edit.python() for edit in fix._edits)]), {"cluster": cluster})
        assert replayed.pods.to_dict("records") == fix.cluster.pods.to_dict("records"), fix
        assert kp.schedule(replayed).cluster.pods.set_index("pod")["node"].notna()[fix.pod], fix
    return why.fixes


def summaries(*objects, **options):
    return [fix.summary for fix in fixes(*objects, **options)]


def requiring(*rules):
    expressions = [{"key": key, "operator": operator, "values": list(values)} for key, operator, *values in rules]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": expressions}]}}}


def apart(app, kind="podAntiAffinity"):
    return {kind: {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOST}]}}


def spread(**fields):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    return [rule | {"labelSelector": {"matchLabels": {"app": "p"}}, **fields}]


def container(name, cpu, **fields):
    return {"name": name, "image": "app", "resources": {"requests": {"cpu": cpu}}, **fields}


def not_ready(manifest):
    return manifest | {"status": manifest["status"] | {"conditions": [{"type": "Ready", "status": "False"}]}}


def namespaced(kind, name, version="v1", **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def claim(name, storage_class):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return namespaced("PersistentVolumeClaim", name, spec=spec | {"storageClassName": storage_class})


GP3 = namespaced(
    "StorageClass", "gp3", "storage.k8s.io/v1", provisioner="ebs", volumeBindingMode="WaitForFirstConsumer"
)


@pytest.mark.parametrize(
    ("case", "name", "best"),
    [
        ("daemonset-pod-frozen-out", "log-collector-1", "Move default/batch-2 off node-1"),
        ("gpu-fragmentation", "finetune", "Move default/job-2 and default/job-3 off gpu-1"),
        ("max-pods-with-affinity", "backend", "Move default/small-16 off node-1"),
        ("notebook-volume-in-other-zone", "notebook", "Add a node like gpu-b in zone-a"),
        ("real-reason-buried-by-other-pools", "pretrain", "Lower the memory request from 1500Gi to 1300Gi"),
        ("rollout-blocked-by-anti-affinity", "proxy-new-1", "Delete default/proxy-old-3 of the old revision"),
        ("spark-drivers-starve-executors", "job-3-exec-1", "Lower the cpu request from 1 to 920m"),
        ("spark-executor-memory-units", "rollup-exec-2", "Lower the memory request from 600Gi to 594Gi"),
        ("toleration-is-not-a-wildcard", "probe", f"Tolerate {CONTROL_PLANE}"),
    ],
)
def test_field_reports(case, name, best):
    assert checked(kp.load(CASES / "field" / f"{case}.yaml"), name)[0].summary.startswith(best)


def test_every_stuck_workload_of_a_real_snapshot():
    cluster = kp.load(CASES / "inputs" / "dump.json.gz")
    stuck = kp.pending(cluster).query("cause != 'not_checked'")["pod"]
    assert len(stuck) == 14 and [name for name in stuck if not checked(cluster, name)] == []


BEST = {
    "Tolerate gpu=true:NoSchedule in place of gpu=yes:NoSchedule": [
        node("n", taints=["gpu=true:NoSchedule"]),
        workload("Deployment", "p", tolerations=[{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]),
    ],
    "Tolerate a=1:NoExecute, which its toleration a=1:NoSchedule misses": [
        node("n", taints=["a=1:NoExecute"]),
        pod("p", tolerations=[{"key": "a", "value": "1", "effect": "NoSchedule"}]),
    ],
    "Select model=NVIDIA-A100 in place of model=a100": [
        node("a", labels={"model": "NVIDIA-L4"}),
        node("b", labels={"model": "NVIDIA-A100"}),
        pod("p", nodeSelector={"model": "a100"}),
    ],
    "Select agentpool=train in place of pool=train": [
        node("n", labels={"agentpool": "train"}),
        pod("p", nodeSelector={"pool": "train"}),
    ],
    "Select disk=ssd in place of disk=sdd": [
        node("n", labels={"disk": "ssd", "x": "1"}),
        pod("p", affinity=requiring(("disk", "In", "sdd"), ("x", "Exists"))),
    ],
    "Label n with team=ml": [node("n"), pod("p", nodeSelector={"team": "ml"})],
    "Stop requiring !spot": [
        node("n", labels={"spot": "true"}),
        pod("p", affinity=requiring(("spot", "DoesNotExist"))),
    ],
    "Select pool=gpu in place of pool=gpus; tolerate gpu:NoSchedule; lower the cpu request from 5 to 4": [
        node("n", gpu=1, labels={"pool": "gpu"}, taints=["gpu:NoSchedule"]),
        pod("p", cpu="5", gpu=1, nodeSelector={"pool": "gpus"}),
    ],
    "Lower the cpu request from 5 to 4 and the memory request from 17Gi to 16Gi": [
        node("n"),
        pod("p", cpu="5", memory="17Gi"),
    ],
    "Lower the cpu request of container init from 6 to 3500m": [
        node("n"),
        pod("p", initContainers=[container("proxy", "500m", restartPolicy="Always"), container("init", "6")]),
    ],
    "Lower the cpu request of container app from 4 to 3900m": [
        node("n"),
        pod("p", containers=[container("proxy", "100m"), container("app", "4")]),
    ],
    "Lower the cpu request from 4 to 3750m": [
        node("n"),
        namespaced("RuntimeClass", "kata", "node.k8s.io/v1", handler="kata", overhead={"podFixed": {"cpu": "250m"}}),
        pod("p", cpu="4", runtimeClassName="kata"),
    ],
    "Lower the cpu request of the pod from 5 to 4": [node("n"), pod("p", resources={"requests": {"cpu": "5"}})],
    "Lower the cpu request from 6 to 4": [
        node("n"),
        namespaced("LimitRange", "l", spec={"limits": [{"type": "Container", "default": {"cpu": "6"}}]}),
        workload("Deployment", "p", containers=[{"name": "app", "image": "app"}]),
    ],
    "Lower the cpu request from 500 to 500m": [node("n"), pod("p", cpu="500")],
    "Lower the memory request from 512Gi to 512Mi": [node("n"), workload("Job", "p", memory="512Gi")],
    "Remove the request for hugepages-2Mi": [
        node("n"),
        pod(
            "p", containers=[{"name": "c", "image": "app", "resources": {"limits": {"cpu": 1, "hugepages-2Mi": "4Mi"}}}]
        ),
    ],
    "Uncordon n": [node("n") | {"spec": {"unschedulable": True}}, pod("p")],
    "Move default/old off a": [
        node("a", gpu=1),
        node("b"),
        pod("old", nodeName="a", labels={"app": "old"}, affinity=apart("p")),
        pod("p", gpu=1, labels={"app": "p"}),
    ],
    "Move default/holder off a": [
        node("a", gpu=1),
        node("b"),
        pod("holder", nodeName="a", containers=[container("c", "1", ports=[{"containerPort": 80, "hostPort": 80}])]),
        pod(
            "p",
            nodeSelector={HOST: "a"},
            gpu=1,
            initContainers=[container("c", "1", restartPolicy="Always", ports=[{"containerPort": 80, "hostPort": 80}])],
        ),
    ],
    "Prefer, not require, to be near app=gone": [node("n"), pod("p", affinity=apart("gone", "podAffinity"))],
    "Set whenUnsatisfiable: ScheduleAnyway in the spread over topology.kubernetes.io/zone": [
        node("n"),
        pod("p", topologySpreadConstraints=spread(minDomains=2)),
    ],
    "Remove minDomains from the spread over topology.kubernetes.io/zone": [
        node("n", labels={ZONE: "a"}),
        pod("other", labels={"app": "p"}, nodeName="n"),
        pod("p", labels={"app": "p"}, topologySpreadConstraints=spread(minDomains=3)),
    ],
    "Raise maxSkew to 3 in the spread over topology.kubernetes.io/zone": [
        node("a", labels={ZONE: "a"}),
        node("b", cpu="1m", labels={ZONE: "b"}),
        *(pod(f"other-{i}", labels={"app": "p"}, nodeName="a") for i in range(2)),
        pod("p", labels={"app": "p"}, topologySpreadConstraints=spread()),
    ],
    "Add a node to pool cpu": [
        not_ready(node("n", labels={"pool": "cpu"}, taints=["node.kubernetes.io/unreachable:NoSchedule"])),
        pod("p"),
    ],
    "Add 3 nodes to pool gpu": [
        node("n", gpu=2, labels={"pool": "gpu"}),
        pod("running", gpu=2, nodeName="n"),
        *(pod(f"ahead-{i}", gpu=1) for i in range(4)),
        pod("p", gpu=1),
    ],
    "Request nvidia.com/gpu in place of nvidia.com/gpus": [
        node("n", gpu=1),
        pod("p", containers=[{"name": "c", "image": "app", "resources": {"limits": {f"{GPU}s": 1}}}]),
    ],
    "Make the claim default/data again with the StorageClass gp3 in place of gp2": [
        node("n"),
        GP3,
        claim("data", "gp2"),
        pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]),
    ],
    "Mount the claim dataset in place of datasets": [
        node("n"),
        GP3,
        claim("dataset", "gp3"),
        pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "datasets"}}]),
    ],
}


@pytest.mark.parametrize("best", BEST)
def test_the_best_fix(best):
    assert summaries(*BEST[best])[0] == best


def test_a_smaller_pod_and_a_moved_neighbour_are_combined():
    objects = [node("a", gpu=2), node("b", gpu=1), pod("other", gpu=1, nodeName="a"), pod("p", gpu=2, cpu="5")]
    assert summaries(*objects)[0] == "Lower the cpu request from 5 to 4; move default/other off a"


def test_a_pod_that_may_not_preempt_keeps_its_priority():
    classes = [priority_class("calm", 50, preemptionPolicy="Never"), priority_class("firm", 50)]
    objects = [node("n", gpu=1), pod("other", gpu=1, nodeName="n"), pod("p", gpu=1, priorityClassName="calm")]
    assert "Let it preempt with the PriorityClass firm" in summaries(*classes, *objects)


def test_a_fix_outlasts_the_pods_ahead_in_the_queue():
    objects = [
        node("a", gpu=1, taints=["gpu:NoSchedule"]),
        pod("rival", gpu=1, tolerations=[{"key": "gpu", "operator": "Exists"}]),
    ]
    assert summaries(*objects, pod("p", gpu=1)) == [
        "Tolerate gpu:NoSchedule; add a node like a",
        "Tolerate gpu:NoSchedule; raise the priority to 1 with a new PriorityClass preempts-below-1",
    ]


def test_the_lowest_class_that_outranks_the_neighbours_is_used():
    classes = [
        priority_class("high", 100),
        priority_class("top", 900),
        priority_class("calm", 50, preemptionPolicy="Never"),
    ]
    found = fixes(node("n", gpu=1), *classes, workload("Deployment", "other", gpu=1), then=[pod("p", gpu=1)])
    assert [fix.summary for fix in found] == [
        "Add a node like n",
        "Raise the priority to 100 with the PriorityClass high",
    ]
    assert any(effect.startswith("Preempted and left Pending: default/other-") for effect in found[1].side_effects)


def test_lowering_replicas_makes_room_for_one_more_and_keeps_the_rollout_going():
    cluster = kp.schedule(kp.load(node("n"), workload("Deployment", "p", 3, cpu="1500m"))).cluster
    fix = checked(cluster, "deployment/p")[0]
    assert fix.summary == "Lower the cpu request from 1500m to 1333m; set the rollout's maxUnavailable to 2"
    assert kp.schedule(fix.cluster).cluster.pods["node"].notna().all()


@pytest.mark.parametrize(
    "barred",
    [
        node("n", taints=[CONTROL_PLANE]),
        node("n", taints=["CriticalAddonsOnly=true:NoExecute"], labels={"node-role.kubernetes.io/master": "true"}),
        node("n", taints=["node.kubernetes.io/disk-pressure:NoSchedule"]),
        node("n", taints=["ToBeDeletedByClusterAutoscaler=1:NoSchedule"]),
        node("n", taints=["node.cilium.io/agent-not-ready:NoSchedule"]),
        not_ready(node("n", taints=["spot:NoSchedule"])),
        not_ready(node("n") | {"spec": {"unschedulable": True}}),
    ],
)
def test_no_fix_aims_at_the_control_plane_or_a_failing_node(barred):
    found = fixes(barred, node("worker"), pod("other", cpu="4", nodeName="worker"), pod("p", cpu="4"))
    assert found
    for fix in found:
        assert kp.schedule(fix.cluster).cluster.pods.set_index("pod")["node"]["default/p"] != "n"


def test_the_gpu_is_never_dropped():
    found = fixes(node("a", gpu=2), node("b"), pod("p", gpu=4))
    assert found == [] and "the largest node offers 2" in repr(found)


@pytest.mark.parametrize("nodes", [2, 150])
def test_a_daemon_stays_on_its_node(nodes):
    others = [node(f"n{i}", "8") for i in range(nodes)]
    cluster = kp.load(
        node("full"), others, pod("other", cpu="3500m", nodeName="full"), workload("DaemonSet", "d", cpu="1")
    )
    cluster = kp.schedule(cluster).cluster
    found = checked(cluster, "daemonset/d")
    assert {fix.summary.split()[0] for fix in found} == {"Move", "Raise", "Lower"}
    for fix in found:
        assert kp.schedule(fix.cluster).cluster.pods.query("owner.notna()")["node"].nunique() == nodes + 1


def test_a_disruption_budget_keeps_a_neighbour_in_place():
    budget = namespaced("PodDisruptionBudget", "b", "policy/v1", spec={"minAvailable": 1, "selector": {}})
    objects, later = [node("a", gpu=2), workload("Deployment", "other", gpu=1)], [node("b", gpu=1), pod("p", gpu=2)]
    assert summaries(*objects, then=later)[0].startswith("Move default/other-")
    assert not any("Move" in summary for summary in summaries(*objects, budget, then=later))


def test_the_command_is_quoted_and_aimed_at_the_workload():
    (fix,) = fixes(node("n", taints=["a=b:NoSchedule"]), workload("Deployment", "p", namespace="ml"))
    toleration = {"key": "a", "operator": "Equal", "value": "b", "effect": "NoSchedule"}
    patch = json.dumps({"spec": {"template": {"spec": {"tolerations": [toleration]}}}})
    assert shlex.split(fix.command) == ["kubectl", "patch", "deployment/p", "-n", "ml", "-p", patch]


def test_names_stay_text():
    name = "<b>'$(x)\nrm"
    stored = node(name, labels={HOST: "h", "pool": name}) | {"spec": {"unschedulable": True}}
    stored["metadata"]["uid"] = "1"
    found = kp.explain(kp.load(stored, pod("p")), "p").fixes
    assert shlex.split(found[0].command) == ["kubectl", "uncordon", name]
    assert all(line.startswith("#") for fix in found[1:] for line in fix.command.splitlines())
    assert "<b>'" not in found._repr_html_() and "&lt;b&gt;" in found._repr_html_()


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([pod("p")], "fits as it is"),
        ([pod("p", nodeName="n")], "not waiting"),
        ([pod("p", cpu="9", schedulingGates=[{"name": "example.com/queue"}])], "gates"),
        (
            [pod("p", affinity=apart("db", "podAffinity")), pod("db", labels={"app": "db"})],
            "once the other Pending pods",
        ),
    ],
)
def test_an_empty_list_says_why(objects, words):
    found = kp.explain(kp.load(node("n"), objects), "p").fixes
    assert found == [] and words in repr(found) and words in found._repr_html_()


def test_fixes_pickle():
    found = checked(kp.example(), "data/kafka-2")
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)


@pytest.mark.parametrize(
    ("daemon", "words"),
    [
        ({}, "does not tolerate spot:NoSchedule"),
        ({"tolerations": [{"operator": "Exists"}], "nodeSelector": {"has": "it"}}, "selector or affinity leaves"),
        ({"tolerations": [{"operator": "Exists"}], "cpu": "9"}, "is Pending"),
    ],
)
def test_a_note_names_the_device_plugin(daemon, words):
    nodes = [node("gpu-1", taints=["spot:NoSchedule"]), node("web-1", taints=["web:NoSchedule"])]
    daemons = [workload("DaemonSet", "nvidia-device-plugin", **daemon), workload("DaemonSet", "logs")]
    (note,) = kp.explain(kp.load(nodes, daemons, pod("p", gpu=1)), "p").notes
    assert note.startswith("gpu-1 offers no") and "DaemonSet/default/nvidia-device-plugin" in note and words in note
    assert "more such" not in note


sizes, zones = st.integers(1, 6).map(str), st.sampled_from([{}, {ZONE: "a"}, {ZONE: "b"}])
specs = st.fixed_dictionaries(
    {"cpu": sizes, "gpu": st.integers(0, 2), "nodeSelector": zones},
    optional={
        "affinity": st.sampled_from([apart("p"), apart("w0"), apart("w0", "podAffinity")]),
        "topologySpreadConstraints": st.just(spread()),
    },
)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(sizes, st.integers(0, 2), zones, st.sampled_from([[], ["t:NoSchedule"]])), min_size=1, max_size=4
    ),
    st.lists(
        st.tuples(st.sampled_from(["Deployment", "StatefulSet", "Job"]), st.integers(1, 3), specs),
        min_size=1,
        max_size=3,
    ),
)
def test_every_fix_works(machines, apps):
    nodes = [
        node(f"n{i}", cpu, gpu=gpu, labels=zone, taints=taints) for i, (cpu, gpu, zone, taints) in enumerate(machines)
    ]
    names = ["p", "w0", "w1"]
    cluster = kp.schedule(
        kp.load(nodes, [workload(k, n, r, **s) for n, (k, r, s) in zip(names, apps, strict=False)])
    ).cluster
    for name in cluster.pods.query("node.isna()")["pod"][-1:]:
        checked(cluster, name)
