"""kubeplace beside the real kube-scheduler, on the same objects, in one run.

The real one gets every advantage: its default sampling of nodes, first claim on the cores, and only the time of
its scheduling algorithm, without API calls.
"""

import json
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import kubeplace as kp
from benchmarks.support.measure import in_new_process, timed
from conformance.binaries import VERSION
from conformance.controlplane import ControlPlane, wait_for
from kubeplace.core.model.objects import Obj

_ALGORITHM = "scheduler_scheduling_algorithm_duration_seconds"
_TOLERANCE = 0.03  # the two break ties differently, so they need not bind exactly as many


def race(objects: list[Obj]) -> Iterator[str]:
    nodes, pods = (sum(obj["kind"] == kind for obj in objects) for kind in ("Node", "Pod"))
    yield f"{nodes:,} nodes, {pods:,} pods"
    real_seconds, real_bound = real_scheduler(objects, pods)
    yield f"kube-scheduler: {real_seconds:.2f} s, {real_bound:,} bound"
    loading, first, second, bound = in_new_process(_kubeplace, json.dumps(objects))
    yield f"kubeplace: {first:.3f} s, {bound:,} bound, after {loading:.2f} s to load; a second run takes {second:.3f} s"
    if abs(bound - real_bound) > _TOLERANCE * real_bound:
        yield "no ratio, as the two did not do the same work"
    else:
        ratios = (real_seconds / seconds for seconds in (first, first + loading, second))
        yield "ratio: {:.0f}x ({:.0f}x with the load, {:.0f}x for the second run)".format(*ratios)


def _kubeplace(text: str) -> tuple[float, float, float, int]:
    """Seconds to load, to schedule and to schedule again, and the pods bound. The first table imports pandas."""
    load = partial(kp.load, kubernetes=VERSION)  # the rules of the scheduler that it races
    loading, cluster = timed(load, json.loads(text))  # as in a file, no two pods share a dict
    first, table = timed(lambda: kp.schedule(cluster).pods)
    second, _ = timed(lambda: kp.schedule(cluster).pods)
    return loading, first, second, int(table["node"].notna().sum())


def real_scheduler(objects: list[Obj], pods: int) -> tuple[float, int]:
    """Seconds spent choosing nodes, for one attempt per pod, and the number of pods bound."""
    with ControlPlane() as plane:
        with ThreadPoolExecutor(4) as pool:
            for _ in pool.map(plane.create, objects):
                pass
        _make_claims(plane, objects)
        for thread in (task for pid in plane.pids() for task in Path(f"/proc/{pid}/task").glob("*")):
            with suppress(ProcessLookupError):
                os.setpriority(os.PRIO_PROCESS, int(thread.name), 19)
        plane.start_scheduler({"percentageOfNodesToScore": 0})
        wait_for(lambda: _metric(plane, f"{_ALGORITHM}_count") >= pods, "end of the queue", 7200, step=1)
        seconds, attempts = (_metric(plane, f"{_ALGORITHM}_{part}") for part in ("sum", "count"))
        failed = _metric(plane, r'scheduler_schedule_attempts_total\{.*result="unschedulable"\}')
        return seconds * pods / attempts, round(attempts - failed)


def _make_claims(plane: ControlPlane, objects: list[Obj]) -> None:
    """Have the pods' ResourceClaims made before the race. The scheduler does not try a pod that lacks its own."""
    if wanted := sum("resourceClaims" in obj.get("spec", ()) for obj in objects):
        plane.start_controllers(
            "--controllers=resourceclaim-controller", "--kube-api-qps=2000", "--kube-api-burst=2000"
        )

        def have_claims() -> bool:
            pods = plane.call("GET", "/api/v1/pods")["items"]
            return sum("resourceClaimStatuses" in pod["status"] for pod in pods) == wanted

        wait_for(have_claims, "ResourceClaims", 900, step=1 + wanted / 1000)
        plane.stop("kube-controller-manager")


def _metric(plane: ControlPlane, pattern: str) -> float:
    try:
        text = plane.scheduler_get("/metrics")
    except OSError:  # it is still starting
        return 0
    return sum(map(float, re.findall(rf"^{pattern} (\S+)$", text, re.MULTILINE)))
