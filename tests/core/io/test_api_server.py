"""Validation, admission and quotas, each case put to a real API server too."""

import itertools

import pytest
from builders import GPU, HOST, PREFERRED, REQUIRED, ZONE, node, pod, priority_class, workload

import kubeplace as kp
from conformance.controlplane import ApiError, collection, path_of, wait_for
from kubeplace.core.admission.quotas import refused_by_quota
from kubeplace.core.cluster.cluster import store_of

SELECTOR = {"matchLabels": {"app": "a"}}
_serial = itertools.count()


def container(name="c", **fields):
    return {"name": name, "image": "app", **fields}


def asking(requests=None, limits=None, **spec):
    return pod("a", containers=[container(resources={"requests": requests, "limits": limits})], **spec)


def spread(**fields):
    return {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": SELECTOR} | fields


def on_nodes(**term):
    return pod("a", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}})


def apart(**term):
    return pod("a", labels={"v": "1"}, affinity={"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST} | term]}})


def of_kind(kind, version="v1", name="x", **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def deployment(**fields):
    manifest = workload("Deployment", "web")
    return manifest | {"spec": manifest["spec"] | fields}


def ports(*numbers, **spec):
    return pod("a", containers=[container(ports=[{"containerPort": 80, "hostPort": n} for n in numbers])], **spec)


ODD_VALUE = {"key": "k", "operator": "In", "values": ["a b"]}
BY_NAME = {"key": "metadata.name", "operator": "In", "values": ["n"]}
DISK = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
MANIFESTS = [
    *(pod(name) for name in ("a.b", "Web", "a_b", "-a")),
    *(
        pod("a", labels=labels)
        for labels in ({"a/b/c": "x"}, {"": "x"}, {"k": "x" * 63}, {"k": "x" * 64}, {"A.b_c": ""})
    ),
    *(pod("a", containers=listed) for listed in ([], [{"name": "c"}], [container("C")], [container(), container()])),
    pod("a", initContainers=[container("app")]),
    pod("a", initContainers=[container(restartPolicy="always")]),
    *(ports(*numbers) for numbers in ([80, 80], [80, 81], [70000], [0, 0])),
    *(ports(number, hostNetwork=True) for number in (80, 81)),
    *(asking(limits={name: "1"}) for name in ("CPU", "storage", "example.com/a", "ephemeral-storage")),
    asking({"hugepages-2Mi": "2Mi", "cpu": "1"}),
    asking({GPU: 1}, {GPU: "1000m"}),
    asking({"memory": "1Gi"}, {"memory": "1G"}),
    *(
        pod("a", resources={"requests": asked})
        for asked in ({"cpu": "50m"}, {"cpu": "1"}, {"ephemeral-storage": "1Gi"})
    ),
    pod("a", resources={"limits": {"cpu": "50m"}}),
    pod("a", nodeName="n", schedulingGates=[{"name": "g"}]),
    *(pod("a", tolerations=[{"key": "k", **more}]) for more in ({"value": "a b"}, {"effect": ""}, {"operator": "Gt"})),
    *(
        pod("a", topologySpreadConstraints=constraints)
        for constraints in (
            [spread(), spread()],
            [spread(), spread(whenUnsatisfiable="ScheduleAnyway")],
            [spread(minDomains=2, whenUnsatisfiable="ScheduleAnyway")],
            [spread(minDomains=0)],
            [spread(topologyKey="")],
            [spread(labelSelector=None, matchLabelKeys=["v"])],
            [spread(labelSelector={"app": "a"})],
        )
    ),
    *(on_nodes(matchFields=[BY_NAME | more]) for more in ({}, {"values": ["a", "b"]}, {"key": "spec.x"})),
    on_nodes(matchExpressions=[ODD_VALUE]),
    pod("a", affinity={"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": {"matchExpressions": [ODD_VALUE]}}]}}),
    apart(),
    apart(labelSelector={"matchExpressions": [ODD_VALUE]}),
    apart(labelSelector={"matchExpressions": [{"key": "k", "operator": "Gt", "values": ["1"]}]}),
    apart(labelSelector={}, matchLabelKeys=["v"]),
    apart(labelSelector={}, matchLabelKeys=["v"], mismatchLabelKeys=["v"]),
    apart(labelSelector={}, namespaces=["Bad"]),
    *(deployment(replicas=replicas) for replicas in (0, -1, "2", 2.5)),
    deployment(selector={}),
    deployment(selector=None),
    deployment(strategy={"type": "Recreate", "rollingUpdate": {"maxSurge": 1}}),
    *(deployment(strategy={"rollingUpdate": {"maxSurge": s, "maxUnavailable": 0}}) for s in (0, "10%", "1", -1)),
    workload("Deployment", "web", restartPolicy="Never"),
    deployment(selector=None) | {"apiVersion": "batch/v1", "kind": "Job"},
    workload("Job", "once"),
    *(node("n", taints=taints) for taints in (["k=a:NoSchedule", "k=b:NoSchedule"], ["k:NoSchedule", "k:NoExecute"])),
    *(node("n", **room) for room in ({"cpu": "-1"}, {"pods": "1.5"}, {"gpu": 0.5})),
    *(
        of_kind("PodDisruptionBudget", "policy/v1", selector=SELECTOR, **bounds)
        for bounds in ({"minAvailable": 1, "maxUnavailable": 1}, {"minAvailable": "101%"}, {"maxUnavailable": "0%"})
    ),
    *(priority_class("p", value) for value in (10**9, 10**9 + 1, -5)),
    *(of_kind("PersistentVolumeClaim", **DISK | more) for more in ({}, {"accessModes": ["RWO"]}, {"resources": {}})),
]


def created(plane, manifest, dry=False):
    try:
        return plane.call("POST", f"{collection(manifest)}?fieldValidation=Strict{'&dryRun=All' * dry}", manifest)
    except ApiError as error:
        assert error.status in (400, 403, 422)
        return None


def loaded(*manifests):
    try:
        return kp.load(manifests)
    except kp.InputError:
        return None


def in_new_namespace(plane, *manifests):
    name = f"test-{next(_serial)}"
    plane.create(of_kind("Namespace", name=name))
    return name, [obj | {"metadata": obj["metadata"] | {"namespace": name}} for obj in manifests]


@pytest.mark.parametrize("manifest", MANIFESTS)
def test_same_manifests_are_refused(plane, manifest):
    assert bool(loaded(manifest)) == bool(created(plane, manifest, dry=True))


@pytest.mark.parametrize("whole", [{"requests": {"memory": "6Gi"}}, {"limits": {"cpu": "2"}}, {}])
@pytest.mark.parametrize("limits", [None, {"hugepages-2Mi": "128Mi"}])
def test_pod_level_defaults(plane, whole, limits):
    manifest = asking({"cpu": "500m", "memory": "4Gi"}, limits, resources=whole)
    assert (
        kp.load(manifest).manifests()[0]["spec"]["resources"] == created(plane, manifest, dry=True)["spec"]["resources"]
    )


@pytest.mark.parametrize(
    "rule",
    [
        {"type": "Container", "max": {"cpu": "1"}},
        {"type": "Container", "min": {"cpu": "200m"}},
        {"type": "Container", "default": {"cpu": "1", "memory": "1Gi"}, "defaultRequest": {"cpu": "250m"}},
        {"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}},
        {"type": "Pod", "max": {"cpu": "1"}},
        {"type": "Pod", "min": {"cpu": "200m"}},
    ],
)
def test_limit_range(plane, rule):
    amounts = (None, {"cpu": "100m"}, {"cpu": "500m"}, {"cpu": "2"})
    pods = [asking(requests, limits) for requests in amounts for limits in amounts]
    _, (limit_range, *pods) = in_new_namespace(plane, of_kind("LimitRange", limits=[rule]), *pods)
    plane.create(limit_range)
    for manifest in pods:
        ours, real = loaded(manifest, limit_range), created(plane, manifest, dry=True)
        assert bool(ours) == bool(real), manifest
        assert not real or ours.pods.equals(kp.load(real).pods)


def wait_for_quotas(plane, namespace):
    """Admission learns of quotas in order, so once a later one refuses a ConfigMap it knows the earlier ones."""
    metadata, none = {"name": "probe", "namespace": namespace}, {"count/configmaps": "0"}
    quota = of_kind("ResourceQuota", hard=none) | {"metadata": metadata, "status": {"hard": none, "used": none}}
    plane.create(quota)
    probe = ("create", "configmap", "probe", "--dry-run=server", "-n", namespace)
    wait_for(lambda: "exceeded quota" in plane.kubectl(*probe).stderr, "quota", seconds=20)


@pytest.mark.parametrize(
    "spec",
    [
        {"hard": {"pods": "2"}},
        {"hard": {"count/pods": "3"}},
        {"hard": {"cpu": "1500m"}},
        {"hard": {"requests.memory": "1Gi"}},
        {"hard": {"limits.cpu": "3"}},
        {"hard": {f"requests.{GPU}": "1"}},
        {"hard": {"pods": "0"}, "scopes": ["BestEffort"]},
        {"hard": {"pods": "1"}, "scopes": ["NotBestEffort", "NotTerminating"]},
        {"hard": {"pods": "0"}, "scopes": ["Terminating"]},
        {"hard": {"pods": "0"}, "scopes": ["CrossNamespacePodAffinity"]},
        *(
            {"hard": {"pods": "0"}, "scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", **rule}]}}
            for rule in ({"operator": "Exists"}, {"operator": "NotIn", "values": ["system-node-critical"]})
        ),
    ],
)
def test_quota_stops_the_same_pods(plane, spec):
    pods = [
        asking(),
        asking(limits={"cpu": "1", "memory": "512Mi"}),
        asking({"cpu": "1"}, {"cpu": "3"}),
        asking({"cpu": "500m", "memory": "1Gi"}, {"cpu": "2"}, activeDeadlineSeconds=5),
        asking(limits={GPU: 1}),
        pod("a", gpu=1, priorityClassName="system-node-critical"),
        apart(labelSelector={}, namespaces=["other"]),
        asking(resources={"limits": {"cpu": "100m"}}),
    ]
    pods = [manifest | {"metadata": {"name": f"p{i}"}} for i, manifest in enumerate(pods)]
    namespace, (quota, *pods) = in_new_namespace(plane, of_kind("ResourceQuota", **spec), *pods)
    plane.create(quota | {"status": {"hard": spec["hard"], "used": dict.fromkeys(spec["hard"], "0")}})
    wait_for_quotas(plane, namespace)
    real = [f"{namespace}/{manifest['metadata']['name']}" for manifest in pods if not created(plane, manifest)]
    assert real and list(refused_by_quota(store_of(kp.load(quota, pods)), namespace)) == real
    assert plane.call("GET", path_of(quota))["status"]["hard"]
