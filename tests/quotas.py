"""Short ways to write Kueue's objects, and Jobs for its queues."""

from builders import GPU, node, workload

import kubeplace as kp

QUEUE_NAME = "kueue.x-k8s.io/queue-name"


def kueue_object(kind, name, namespace=None, version="v1beta2", **body):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": f"kueue.x-k8s.io/{version}", "kind": kind, "metadata": metadata, **body}


def team(name, gpus, limits=None, version="v1beta2", **spec):
    """A ClusterQueue with that many GPUs of the flavor a100, and a LocalQueue of the same name."""
    resources = [
        {"name": "cpu", "nominalQuota": 1000},
        {"name": "memory", "nominalQuota": "1Ti"},
        {"name": GPU, "nominalQuota": gpus, **(limits or {})},
    ]
    group = {"coveredResources": ["cpu", "memory", GPU], "flavors": [{"name": "a100", "resources": resources}]}
    spec = {"namespaceSelector": {}, "resourceGroups": [group], **spec}
    return [
        kueue_object("ClusterQueue", name, version=version, spec=spec),
        kueue_object("LocalQueue", name, "default", version, spec={"clusterQueue": name}),
    ]


def with_teams(*objects, gpus=64, **flavor):
    """One node with that many GPUs, its flavor, and the priority classes low and high."""
    return kp.load(
        node("n", "64", "256Gi", gpu=gpus, labels={"model": "a100"}),
        kueue_object("ResourceFlavor", "a100", spec={"nodeLabels": {"model": "a100"}, **flavor}),
        kueue_object("WorkloadPriorityClass", "low", value=1),
        kueue_object("WorkloadPriorityClass", "high", value=9),
        *objects,
    )


def job(name, queue, gpus, pods=1, priority=None, **spec):
    made = workload("Job", name, pods, gpu=gpus, terminationGracePeriodSeconds=0, **spec)
    labels = {QUEUE_NAME: queue} | ({"kueue.x-k8s.io/priority-class": priority} if priority else {})
    made["metadata"]["labels"] = labels
    made["spec"]["suspend"] = True
    return made


def marked(made, part, values):
    """A copy with more of Kueue's "labels" or "annotations", which are given without their prefix."""
    added = {f"kueue.x-k8s.io/{key}": value for key, value in values.items()}
    return made | {"metadata": made["metadata"] | {part: made["metadata"].get(part, {}) | added}}


def submitted(cluster, *jobs):
    """Each is admitted and placed before the next comes."""
    for each in jobs:
        cluster = kp.schedule(cluster.apply(each)).cluster
    return cluster


def states(cluster):
    return {row.workload.rpartition("/")[2]: row.state for row in kp.queues(cluster).itertuples()}


def message(cluster, name):
    return kp.queues(cluster).set_index("workload")["message"][f"Job/default/{name}"]
