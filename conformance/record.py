"""Put a scenario to the real kube-scheduler, one pod at a time, and write down what it decides.

A recording is the scenario with `snapshot`, its objects as the API server stored them, and with more in each step:

    name                    the pod's ``namespace/name``
    before, after, deleted  how the stored objects changed up to the decision, and after it
    feasible, scores        the scores are weighted, and absent when only one node is feasible
    node                    where the scheduler bound the pod, breaking ties by chance
    devices                 each request with the device that it got on that node
    message, preemption     when no node is feasible
"""

import json
import time
from pathlib import Path

from conformance.binaries import VERSION, Unavailable
from conformance.controlplane import ControlPlane, path_of, wait_for
from conformance.stage import GATE, Stage
from kubeplace.core.model import RESOURCE_CLAIM
from kubeplace.core.model.objects import Obj, dig, key_of, reference_to
from kubeplace.core.model.pods import Pod
from kubeplace.core.model.version import minor_of

# Preempting inside the scheduling cycle picks the same victims, and has done so by the time of the verdict.
# With a long back-off that nothing cuts short, each pod is tried exactly once.
_FLAGS = ["--logging-format=json", "-v=10"]
_GATES_SINCE = {"SchedulerAsyncPreemption": 32, "SchedulerPopFromBackoffQ": 33}
_ONE_TRY = {"podInitialBackoffSeconds": 3600, "podMaxBackoffSeconds": 3600}
_SETTLE_SECONDS = 0.1  # for the scheduler's caches to see the last write; nothing tells when they have
_WARM_UP_SECONDS = 0.5  # its volume cache fills a moment after it reports itself ready


def record(scenario: Obj, release: str = VERSION) -> Obj:
    gates = ",".join(f"{gate}=false" for gate, since in _GATES_SINCE.items() if minor_of(release) >= since)
    with ControlPlane(release=release) as plane:
        if (running := plane.call("GET", "/version")["minor"]) != str(minor_of(release)):
            raise Unavailable(f"KUBE_BIN holds Kubernetes 1.{running}, not {release}.")
        stage = Stage(plane, scenario)
        snapshot, _ = stage.changes()
        log = _Log(plane.start_scheduler((scenario["config"] or {}) | _ONE_TRY, *_FLAGS, f"--feature-gates={gates}"))
        wait_for(lambda: _is_ready(plane), "scheduler", step=0.1)
        time.sleep(_WARM_UP_SECONDS)
        steps = [step | _take(stage, log, step, number) for number, step in enumerate(scenario["steps"])]
    return scenario | {"recorded_with": f"Kubernetes {release}", "snapshot": snapshot, "steps": steps}


class _Log:
    """The scheduler's JSON log, read as it grows."""

    def __init__(self, path: Path) -> None:
        self._path, self._position = path, 0

    def news(self) -> list[Obj]:
        with self._path.open("rb") as file:
            file.seek(self._position)
            whole_lines = file.read().rpartition(b"\n")[0]
        self._position += len(whole_lines)
        return [json.loads(line) for line in whole_lines.splitlines() if line.startswith(b"{")]


def _is_ready(plane: ControlPlane) -> bool:
    try:
        return plane.scheduler_get("/readyz") == "ok"
    except OSError:
        return False


def _take(stage: Stage, log: _Log, step: Obj, number: int) -> Obj:
    plane = stage.plane
    pod = stage.scale_up(step["scale"]) if "scale" in step else stage.create(step["pod"], gated=True)
    stage.wait_for_controllers(pod)
    before, _ = stage.changes()
    time.sleep(_SETTLE_SECONDS)
    log.news()
    plane.call("PATCH", path_of(pod), {"spec": {GATE: None}})
    judged = wait_for(lambda: _judged(stage, pod), f"verdict on {key_of(pod)}")
    answer = _answer(judged, log.news())

    if preemption := answer.get("preemption"):
        if not step.get("waits"):
            for victim in preemption["victims"]:
                stage.delete(f"Pod/{victim}")
            stage.bind(pod, preemption["node"])
            stage.start(pod, number)
    elif judged.node:
        stage.start(pod, number)
    elif "scale" in step:
        stage.scale_down(step["scale"], pod)
    else:
        stage.delete(reference_to(pod))
    after, deleted = stage.changes()
    claims = [obj for obj in after if obj["kind"] == RESOURCE_CLAIM and len(dig(obj, "status", "reservedFor")) == 1]
    if results := [each for claim in claims for each in dig(claim, "status", "allocation", "devices", "results")]:
        answer["devices"] = sorted(f"{each['request']} {each['device']}" for each in results)
    return {"name": judged.key, "before": before, **answer, "after": after, "deleted": deleted}


def _judged(stage: Stage, manifest: Obj) -> Pod | None:
    stage.serve_claims(manifest)
    pod = Pod.of(stage.plane.call("GET", path_of(manifest)))
    return (
        pod if pod.node or pod.condition("PodScheduled").get("reason", "SchedulingGated") != "SchedulingGated" else None
    )


def _answer(pod: Pod, entries: list[Obj]) -> Obj:
    if pod.node:
        scores: dict[str, dict[str, int]] = {}
        for entry in entries:
            if entry["msg"] == "Plugin scored node for pod":
                scores.setdefault(entry["node"], {})[entry["plugin"]] = entry["score"]
            elif entry["msg"] == "Calculated node's final score for pod":
                scores.setdefault(entry["node"], {})
        return {"feasible": sorted(scores) or [pod.node], "scores": scores, "node": pod.node}
    answer: Obj = {"feasible": [], "message": pod.condition("PodScheduled")["message"]}
    if victims := {key_of({"metadata": entry["victim"]}) for entry in entries if dig(entry, "victim")}:
        answer["preemption"] = {"node": pod.nominated, "victims": sorted(victims)}
    return answer
