"""Builders for Kubernetes' own gangs."""

from builders import node, pod, workload
from snapshots import manifest

import kubeplace as kp

GATES = {"GenericWorkload": True, "GangScheduling": True}
APIS = {"1.35": "v1alpha1", "1.36": "v1alpha2", "1.37": "v1beta1"}


def group(min_count, name="team", version="1.36", **spec):
    """A `min_count` of None gives the basic policy."""
    policy = {"gang": {"minCount": min_count}} if min_count else {"basic": {}}
    api = f"scheduling.k8s.io/{APIS[version]}"
    if version == "1.35":
        return manifest("Workload", name, api, "default", spec={"podGroups": [{"name": "all", "policy": policy}]})
    return manifest("PodGroup", name, api, "default", spec={"schedulingPolicy": policy, **spec})


def joins(name="team", version="1.36"):
    if version == "1.35":
        return {"workloadRef": {"name": name, "podGroup": "all"}}
    return {"schedulingGroup": {"podGroupName": name}}


def members(count, cpu, name="team", version="1.36", **spec):
    return [pod(f"{name}-{i}", cpu=cpu, **joins(name, version), **spec) for i in range(count)]


def job(count, cpu, name="team", kind="Job", **spec):
    return workload(kind, name, count, cpu=cpu, **joins(name), **spec)


def two_nodes(*objects, version="1.36", gates=GATES, **fields):
    nodes = [node("n0", **fields), node("n1", **fields)]
    return kp.load(*nodes, *objects, kubernetes=version, feature_gates=gates)


def bound(cluster):
    pods = (obj for obj in cluster.manifests() if obj["kind"] == "Pod")
    return sorted(obj["metadata"]["name"] for obj in pods if "nodeName" in obj["spec"])
