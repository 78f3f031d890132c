"""The fleet as a running cluster, the way that ``kubectl get`` would print it."""

import random
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from benchmarks.support.clusters import fleet, pod_spec
from conformance.generate.dice import manifest
from kubeplace.core.admission.pods import admit_pod
from kubeplace.core.model.objects import Obj
from kubeplace.core.model.store import Store

_BIRTH = datetime(2026, 1, 1, tzinfo=UTC)
_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")


def running_fleet(nodes: int, pods: int, seed: int, verbose: bool = False) -> Iterator[Obj]:
    """Pods are dealt out to the nodes in turn. `verbose` adds the bulk of a real dump, which scheduling never reads."""
    rng, names, policies = random.Random(seed), [], Store()
    for number, obj in enumerate(fleet(nodes, pods, seed)):
        time = (_BIRTH + timedelta(seconds=number)).strftime("%Y-%m-%dT%H:%M:%SZ")
        obj["metadata"] |= {"uid": str(uuid.UUID(int=rng.getrandbits(128))), "creationTimestamp": time}
        if obj["kind"] == "Node":
            names.append(obj["metadata"]["name"])
        elif obj["kind"] == "Pod":
            obj = admit_pod(obj, policies)
            app = obj["metadata"]["labels"]["app"]
            owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{app}-1", "uid": app, "controller": True}
            obj["metadata"]["ownerReferences"] = [owner]
            obj["metadata"]["labels"]["pod-template-hash"] = "1"
            obj["spec"]["nodeName"] = names[int(obj["metadata"]["name"].removeprefix("pod-")) % nodes]
            conditions = [{"type": kind, "status": "True"} for kind in _CONDITIONS]
            obj["status"] = {"phase": "Running", "startTime": time, "conditions": conditions}
            if verbose:
                _add_bulk(obj, time, rng)
        yield obj


def urgent_pods(count: int) -> list[Obj]:
    """Pods that fit no node of the running fleet without victims, and the class that lets them take some."""
    spec = pod_spec("31", "50Gi") | {"priorityClassName": "urgent", "tolerations": [{"key": "pool", "value": "spot"}]}
    pods = [manifest("Pod", f"urgent-{i}", spec=spec) for i in range(count)]
    return [manifest("PriorityClass", "urgent", value=1000), *pods]


def _add_bulk(pod: Obj, time: str, rng: random.Random) -> None:
    spec, status, [container] = pod["spec"], pod["status"], pod["spec"]["containers"]
    token, address = f"kube-api-access-{rng.getrandbits(20):05x}", f"10.{rng.randrange(256)}.{rng.randrange(256)}.9"
    mounts = [{"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": True}]
    probe = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10, "timeoutSeconds": 1}
    container |= {
        "env": [{"name": f"SETTING_{i}", "value": f"the value of setting {i}"} for i in range(12)],
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "livenessProbe": dict(probe),
        "readinessProbe": dict(probe),
        "volumeMounts": mounts,
        "imagePullPolicy": "IfNotPresent",
        "terminationMessagePath": "/dev/termination-log",
    }
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
    ]
    spec |= {"volumes": [{"name": token, "projected": {"defaultMode": 420, "sources": sources}}]}
    spec |= {"dnsPolicy": "ClusterFirst", "serviceAccountName": "default", "enableServiceLinks": True}
    pod["metadata"] |= {"resourceVersion": str(rng.getrandbits(30)), "annotations": {"prometheus.io/scrape": "true"}}
    for condition in status["conditions"]:
        condition |= {"lastProbeTime": None, "lastTransitionTime": time}
    report = {
        "name": container["name"],
        "containerID": f"containerd://{rng.getrandbits(256):064x}",
        "image": container["image"],
        "imageID": f"app@sha256:{rng.getrandbits(256):064x}",
        "ready": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": time}},
        "resources": container["resources"],
        "allocatedResources": container["resources"]["requests"],
        "volumeMounts": mounts,
    }
    status |= {"containerStatuses": [report], "podIP": address, "podIPs": [{"ip": address}], "qosClass": "Burstable"}
