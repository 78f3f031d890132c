"""Paste the commands of kubeplace's fixes into a shell that points at real Kubernetes, and see what comes of them.

Run as ``python -m conformance.fixes``. The scheduler and the workload controllers are real; a thread stands
in for the kubelets, and new nodes are created as a provider would.
"""

import json
import os
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import StringIO

import kubeplace as kp
from conformance.controlplane import ApiError, ControlPlane, wait_for
from conformance.fix_cases import CASES, Case
from kubeplace.core.cluster.cluster import store_of
from kubeplace.core.model.objects import Obj
from kubeplace.core.model.pods import Pod

_CONTROLLERS = "deployment,replicaset,statefulset,daemonset,job,persistentvolume-binder,pvc-protection,pv-protection"
_PODS = "/api/v1/namespaces/default/pods"
_OWNERS = ("deployments", "replicasets", "statefulsets", "daemonsets", "controllerrevisions")
_STORAGE = ("/api/v1/namespaces/default/persistentvolumeclaims", "/api/v1/persistentvolumes")
_DEVICES = "/apis/resource.k8s.io/v1"
_CLAIMS = f"{_DEVICES}/namespaces/default/resourceclaims"
_RUNNING = {"phase": "Running", "conditions": [{"type": kind, "status": "True"} for kind in ("PodScheduled", "Ready")]}
_DELAY_SECONDS = 90  # the scheduler looks for pods to retry every 30


def main(cases: Sequence[Case] = CASES) -> int:
    """Print a line for each case, and return the number that failed."""
    failed = 0
    with running_cluster() as plane:
        for case in cases:
            problem = confirm(plane, case)
            failed += problem is not None
            print(f"fix for {case.name}: {problem or 'confirmed'}", flush=True)
    print(f"{len(cases) - failed} of {len(cases)} fixes confirmed")
    return failed


@contextmanager
def running_cluster(kind: type[ControlPlane] = ControlPlane) -> Iterator[ControlPlane]:
    with kind() as plane:
        # No event retries a pod that only another pod's anti-affinity kept out. It waits for this, 5m by default.
        retry = "--pod-max-in-unschedulable-pods-duration=1s"
        plane.start_scheduler({"podInitialBackoffSeconds": 1, "podMaxBackoffSeconds": 1}, retry)
        plane.start_controllers(
            f"--controllers={_CONTROLLERS},resourceclaim-controller,garbagecollector", "--kube-api-qps=500"
        )
        done = threading.Event()
        kubelet = threading.Thread(target=_play_kubelets, args=(plane, done))
        kubelet.start()
        try:
            yield plane
        finally:
            done.set()
            kubelet.join()


def confirm(plane: ControlPlane, case: Case) -> str | None:
    """What went wrong, if anything. Each workload must end with as many pods running as kubeplace foretold."""
    _clear(plane)
    for stage in case.stages:
        _shell(plane, "kubectl apply -f -", json.dumps({"apiVersion": "v1", "kind": "List", "items": stage}))
        wait_for(lambda: _has_settled(plane), f"end of a stage of {case.name}", _DELAY_SECONDS, 0.1)
    snapshot = kp.load(StringIO(_shell(plane, f"kubectl get nodes,pods,{case.kinds} -o json")))
    fixes = kp.explain(snapshot, case.stuck).fixes
    if not (fix := next((fix for fix in fixes if case.fix in fix.summary), None)):
        return f"not among {[fix.summary for fix in fixes]}"
    foretold = list(store_of(kp.schedule(fix.cluster).cluster).pods.values())
    expected = _tally(foretold)
    if expected == _tally(_pods(plane)):
        return "the fix foretells no change"
    try:
        _shell(plane, fix.command)
    except subprocess.CalledProcessError as error:
        return f"{fix.command}\n{error.stderr}"
    for name in store_of(fix.cluster).nodes.keys() - store_of(snapshot).nodes.keys():
        plane.create(store_of(fix.cluster).nodes[name].manifest)
    try:
        wait_for(lambda: _tally(pods := _pods(plane)) == expected and _are_current(pods), "match", _DELAY_SECONDS, 0.1)
    except TimeoutError:
        return f"expected {dict(expected)}, found {dict(_tally(_pods(plane)))} after: {fix.command}"
    kept = all(pod.spec.manifest["containers"][0].get("env") for pod in _pods(plane))
    return None if kept else "the command lost a field that kubeplace does not load"


def _shell(plane: ControlPlane, script: str, given: str = "") -> str:
    path = f"{plane.bin}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": path, "KUBECONFIG": str(plane.kubeconfig), "HOME": str(plane.dir)}
    return subprocess.run(
        ["sh", "-ec", script], input=given, env=environment, cwd=plane.dir, capture_output=True, text=True, check=True
    ).stdout


def _pods(plane: ControlPlane) -> list[Pod]:
    return [Pod.of(pod) for pod in plane.call("GET", _PODS)["items"]]


def _tally(pods: list[Pod]) -> Counter[tuple[str, str]]:
    return Counter((pod.cls.owner or pod.key, "bound" if pod.node else "Pending") for pod in pods if pod.active)


def _are_current(pods: list[Pod]) -> bool:
    """Whether no Deployment is left halfway through a rollout."""
    return len({pod.cls.controller for pod in pods if pod.active}) == len({pod.cls.owner for pod in pods if pod.active})


def _has_settled(plane: ControlPlane) -> bool:
    """Whether each workload has made pods, and each pod runs or has been refused, twice in a row."""
    seen = []
    for _ in range(2):
        pods, owners = _pods(plane), json.loads(_shell(plane, "kubectl get deploy,sts,ds,jobs -o json"))["items"]
        made = {pod.cls.labels["app"] for pod in pods}
        judged = all(pod.ready or pod.condition("PodScheduled").get("status") == "False" for pod in pods)
        if not judged or not all(owner["metadata"]["name"] in made and _is_observed(owner) for owner in owners):
            return False
        seen.append([(pod.key, pod.node) for pod in pods])
    return seen[0] == seen[1]


def _is_observed(owner: Obj) -> bool:
    return bool(owner["kind"] == "Job" or owner["status"].get("observedGeneration") == owner["metadata"]["generation"])


def _clear(plane: ControlPlane) -> None:
    def is_empty() -> bool:
        paths = [f"/apis/apps/v1/namespaces/default/{kind}" for kind in _OWNERS]
        paths += ["/apis/batch/v1/namespaces/default/jobs", _PODS, "/api/v1/nodes", *_STORAGE]
        paths += [_CLAIMS, f"{_DEVICES}/namespaces/default/resourceclaimtemplates", f"{_DEVICES}/resourceslices"]
        for path in paths:
            plane.call("DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
        return not any(plane.call("GET", path)["items"] for path in (_PODS, _CLAIMS, *_STORAGE))

    wait_for(lambda: is_empty() and is_empty(), "empty cluster", _DELAY_SECONDS, 0.1)


def _play_kubelets(plane: ControlPlane, done: threading.Event) -> None:
    while not done.wait(0.1):
        for pod in _pods(plane):
            with suppress(ApiError):  # it has gone, or has been made again, in the meantime
                if pod.terminating:
                    options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.metadata["uid"]}}
                    plane.call("DELETE", f"{_PODS}/{pod.name}", options)
                elif pod.node and pod.phase == "Pending":
                    plane.call("PATCH", f"{_PODS}/{pod.name}/status", {"status": _RUNNING})


if __name__ == "__main__":
    sys.exit(bool(main()))
