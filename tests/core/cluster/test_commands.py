"""The kubectl command that an edit prints does to a real API server what the edit does to a cluster."""

import io
import os
import subprocess

import pytest
from builders import node, pod, workload

import kubeplace as kp
from kubeplace.core.cluster.cluster import edited, store_of
from kubeplace.core.cluster.edits import Apply, Delete, Scale
from kubeplace.core.cluster.node_edits import Cordon, SetLabels, SetTaints
from kubeplace.core.cluster.pod_edits import SetNodeSelector, SetRequests, Tolerate, Untolerate

OWN = {"tolerations": [{"key": "old", "operator": "Exists"}], "terminationGracePeriodSeconds": 0}
EDITS = [
    SetTaints("pool in (x)", ("gpu=true:NoSchedule",)),
    SetTaints(["a", "c"], ("spot:NoExecute",)),
    SetTaints("a", ("gpu=true:NoSchedule-",)),
    SetLabels("b", ("pool=y", "disk=ssd"), overwrite=True),
    Cordon("pool=x"),
    Tolerate("waiting", ("gpu:NoExecute",), 60),
    Tolerate("waiting", ("gpu:NoExecute",), 5),
    Untolerate("placed", ("old",)),
    SetRequests("waiting", (("cpu", 2), ("gpu", 1))),
    SetNodeSelector("waiting", ("example.com/pool=x",)),
    Tolerate("deployment/api", ("*",)),
    Untolerate("deployment/api", ("old",)),
    SetRequests("deployment/api", (("memory", "1Gi"),)),
    SetNodeSelector("job/once", ("pool=x",)),
    Scale("deployment/api", 3),
    Scale("job/once", 2),
    Apply((pod("extra", labels={"a": "b"}),)),
    Delete("pod/extra"),
]


@pytest.fixture
def plane(control_plane):
    with control_plane() as plane:
        yield plane


def essence(cluster):
    store = store_of(cluster)
    nodes = {
        n.name: (n.labels, n.cordoned, {t for t in n.taints if "unschedulable" not in t.key})
        for n in store.nodes.values()
    }
    pods = [
        (p.cls.owner or p.key, p.node, p.demand, set(p.spec.tolerations), p.spec.node_rules)
        for p in store.pods.values()
    ]
    return nodes, sorted(pods, key=lambda entry: entry[0])


def test_each_command_has_the_effect_of_its_edit(plane):
    def snapshot():
        return kp.load(io.StringIO(plane.kubectl("get", "nodes,pods,deployments,jobs", "-o", "json").stdout))

    nodes = [node(name, labels={"pool": pool}) for name, pool in zip("abc", "xxz", strict=True)]
    pods = [pod("waiting", **OWN), pod("placed", nodeName="a", **OWN)]
    for obj in [*nodes, *pods, workload("Deployment", "api", 1, **OWN), workload("Job", "once", 1)]:
        plane.create(obj)
    own = {"PATH": f"{plane.bin}{os.pathsep}{os.defpath}", "KUBECONFIG": str(plane.kubeconfig), "HOME": str(plane.dir)}
    cluster = snapshot()
    only_pods = kp.load([obj for obj in cluster.manifests() if obj["kind"] == "Pod"])
    plain = Tolerate("job/once", ("gpu",)).kubectl(
        store_of(only_pods)
    )  # its pods have tolerations; its template has none
    assert subprocess.run(["bash", "-o", "pipefail", "-c", plain], env=own, capture_output=True).returncode == 0
    cluster = snapshot()
    for edit in EDITS:
        command, expected = edit.kubectl(store_of(cluster)), edited(cluster, edit)
        done = subprocess.run(["bash", "-o", "pipefail", "-c", command], env=own, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        assert essence(expected) != essence(cluster)
        cluster = snapshot()
        assert essence(cluster) == essence(expected), command
