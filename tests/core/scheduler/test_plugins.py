"""The particulars that `reasons` gives, and what a configuration changes. The recordings hold the verdicts."""

import pytest
from builders import HOST, REQUIRED, ZONE, node, pod

import kubeplace as kp

WEB = {"app": "web"}
TERM = {"labelSelector": {"matchLabels": WEB}, "topologyKey": HOST}
SPREAD = [TERM | {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
IN_B = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b"]}]}]}


def thing(kind, name, **fields):
    api = "storage.k8s.io/v1" if kind in ("StorageClass", "CSINode") else "v1"
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **fields}


def claim(mode="ReadWriteOnce", **spec):
    asked = {"accessModes": [mode], "resources": {"requests": {"storage": "5Gi"}}}
    return thing("PersistentVolumeClaim", "data", spec=asked | spec)


def bound_claim(mode="ReadWriteOnce", **spec):
    held = claim(mode, volumeName="pv")
    held["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    offer = {"accessModes": [mode], "capacity": {"storage": "5Gi"}, "csi": {"driver": "disk", "volumeHandle": "h"}}
    return [held, thing("PersistentVolume", "pv", spec=offer | spec)]


def with_port(manifest):
    manifest["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8080}]
    return manifest


LOCAL = thing(
    "StorageClass", "local", provisioner="kubernetes.io/no-provisioner", volumeBindingMode="WaitForFirstConsumer"
)
PARTICULARS = {
    "full now": (
        [pod("p", cpu="1"), pod("old", cpu="3.5", nodeName="n")],
        "full now: needs 1 CPU, 0.5 of 4 free; from container app (1)",
    ),
    "too big": (
        [pod("p", gpu=1)],
        "would never fit: needs 1 nvidia.com/gpu, the node has none; from container app (1)",
    ),
    "promised": (
        [pod("p", cpu="1"), pod("q", cpu="4") | {"status": {"nominatedNodeName": "n"}}],
        "full now: needs 1 CPU, 4 of 4 free, but promised to a nominated pod; from container app (1)",
    ),
    "selector": ([pod("p", nodeSelector={ZONE: "b"})], f"nodeSelector wants {ZONE}=b (the node has 'a')"),
    "port": ([with_port(pod("p")), with_port(pod("old", nodeName="n"))], "host port 8080/TCP is held by default/old"),
    "spread": (
        [pod("p", WEB, topologySpreadConstraints=SPREAD), pod("old", WEB, nodeName="n"), node("m", labels={ZONE: "b"})],
        f"{ZONE}=a would hold 2 of app=web and the emptiest holds 0; maxSkew is 1",
    ),
    "affinity": (
        [pod("p", affinity={"podAffinity": {REQUIRED: [TERM]}})],
        "wants to be near app=web, and no such pod runs anywhere",
    ),
    "anti-affinity": (
        [pod("p", affinity={"podAntiAffinity": {REQUIRED: [TERM]}}), pod("old", WEB, nodeName="n")],
        f"keeps away from app=web, and {HOST}=n has default/old",
    ),
    "their anti-affinity": (
        [pod("p", WEB), pod("old", nodeName="n", affinity={"podAntiAffinity": {REQUIRED: [TERM]}})],
        f"default/old in {HOST}=n will not have app=web near",
    ),
    "volume elsewhere": (
        [pod("p", volumes=DATA), *bound_claim(nodeAffinity={"required": IN_B})],
        f"the volume pv wants {ZONE}=b (the node has 'a')",
    ),
    "claim in use": (
        [pod("p", volumes=DATA), pod("old", volumes=DATA, nodeName="n"), *bound_claim("ReadWriteOncePod")],
        "the ReadWriteOncePod claim default/data is in use by default/old",
    ),
    "attach limit": (
        [
            pod("p", volumes=DATA),
            *bound_claim(),
            thing("CSINode", "n", spec={"drivers": [{"name": "disk", "nodeID": "n", "allocatable": {"count": 0}}]}),
        ],
        "full now: needs 1 more of disk's volumes, and 0 of 0 are attached",
    ),
    "no local volume": (
        [pod("p", volumes=DATA), claim(storageClassName="local"), LOCAL],
        "the claim default/data wants 5Gi of local, which provisions nothing,"
        " and no free volume that suits it is within the node's reach",
    ),
    "no class": (
        [pod("p", volumes=DATA), claim(storageClassName="fast"), LOCAL],
        "the claim default/data has no volume yet, and its StorageClass fast does not exist",
    ),
}


@pytest.mark.parametrize(("objects", "detail"), PARTICULARS.values(), ids=PARTICULARS)
def test_a_failure_gives_its_particulars(objects, detail):
    reasons = kp.explain(kp.load(node("n", labels={ZONE: "a"}), objects), "default/p").reasons
    assert reasons[reasons["node"] == "n"]["detail"].tolist() == [detail]


def test_every_failing_check_is_listed_but_the_message_counts_the_first():
    tolerations = [{"key": "gpu", "value": "a100"}]
    why = kp.explain(
        kp.load(node("n", taints=["gpu=h100:NoSchedule"]), pod("p", cpu="5", tolerations=tolerations)), "default/p"
    )
    assert why.reasons["reason"].tolist() == ["taint", "resources"]
    assert "its toleration gpu=a100 has another value" in why.reasons["detail"].iloc[0]
    assert "Insufficient" not in why.message


def test_two_pods_cannot_take_one_local_volume():
    offer = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "9Gi"}, "storageClassName": "local"}
    scratch = [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": claim(storageClassName="local")["spec"]}}}]
    volume = thing("PersistentVolume", "pv", spec=offer | {"hostPath": {"path": "/disk"}})
    done = kp.schedule(kp.load(node("n"), LOCAL, volume, pod("p", volumes=scratch), pod("q", volumes=scratch)))
    assert done.pods["node"].notna().tolist() == [True, False]
    assert "didn't find available persistent volumes" in done.pods["message"].iloc[1]


def test_each_pod_gets_the_profile_that_it_names():
    packing = [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}]
    config = {"profiles": [{"schedulerName": "default-scheduler"}, {"schedulerName": "pack", "pluginConfig": packing}]}
    pods = [pod("old", cpu="2", memory="8Gi", nodeName="busy"), pod("p"), pod("q", schedulerName="pack")]
    assert kp.schedule(kp.load(node("busy"), node("idle"), pods), config=config).pods["node"].tolist() == [
        "idle",
        "busy",
    ]


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Coscheduling"}]}}}]}, "Coscheduling"),
        ({"profiles": [{"plugins": {"preFilter": {"enabled": [{"name": "Coscheduling"}]}}}]}, "Coscheduling"),
        ({"profiles": [{"plugins": {"preFilter": {"disabled": [{"name": "NodePorts"}]}}}]}, "NodePorts without"),
        ({"profiles": [{"plugins": {"preScore": {"disabled": [{"name": "*"}]}}}]}, "PodTopologySpread without"),
        ({"extenders": [{"urlPrefix": "http://localhost"}]}, "extenders"),
    ],
)
def test_what_a_configuration_adds_is_not_checked(config, named):
    why = kp.explain(kp.load(node("n"), pod("p")), "default/p", config=config)
    assert why.verdict == "not_checked"
    assert named in why.notes[0]


@pytest.mark.parametrize(
    ("name", "args", "field"),
    [
        ("NodeResourcesFit", {"scoringStrategy": {"type": "RequestedToCapacityRatio"}}, "shape"),
        ("PodTopologySpread", {"defaultConstraints": SPREAD}, "defaultingType"),
    ],
)
def test_a_configuration_that_kube_scheduler_refuses_is_refused(name, args, field):
    with pytest.raises(kp.InputError, match=field):
        kp.schedule(kp.load(node("n")), config={"profiles": [{"pluginConfig": [{"name": name, "args": args}]}]})
