"""Replay 8,152 jobs through four of Kueue's queues, against the same replay with no queues."""

import time
from collections.abc import Iterator

import kubeplace as kp
from benchmarks.replay import workload
from benchmarks.support.measure import Options
from kubeplace.addons.kueue import names
from kubeplace.core.model.objects import HOSTNAME, Obj, dig
from kubeplace.core.model.quantities import CPU, GPU, MEMORY, amounts, quantity

_TEAMS = ("amber", "blue", "coral", "dune")
_RESOURCES = (CPU, MEMORY, GPU)
_POLICIES = {"borrowing": "Never", "borrowing and reclaiming": "Any"}


def run(options: Options) -> Iterator[str]:
    _, nodes, jobs = workload(options)
    plain, figures = _replay(kp.load(nodes), jobs)
    yield f"{len(jobs):,} jobs on {len(nodes):,} nodes, {'from the trace' if options.trace else 'generated'}"
    yield f"no queues: {plain:.2f} s of CPU; {figures}"
    queued = [job | {"labels": f"{names.QUEUE_LABEL}={_TEAMS[i % len(_TEAMS)]}"} for i, job in enumerate(jobs)]
    for title, reclaim in _POLICIES.items():
        seconds, figures = _replay(kp.load(nodes, list(_queues(nodes, reclaim))), queued)
        yield f"four queues, {title}: {seconds:.2f} s, {seconds / plain:.2f} times as long; {figures}"


def _replay(cluster: kp.Cluster, jobs: list[Obj]) -> tuple[float, str]:
    start = time.process_time()
    done = kp.simulate(cluster, jobs=jobs)
    summary = done.summary
    seconds = time.process_time() - start
    waits = f"p95 wait {summary['wait_p95'] / 3600:.1f} h"
    return seconds, f"{summary['jobs_finished']:,} finished, {summary['evicted']:,} preempted, {waits}"


def _queues(nodes: list[Obj], reclaim: str) -> Iterator[Obj]:
    """A flavor for each node, and four queues in one cohort that each own a quarter of every flavor."""
    nodes = sorted(nodes, key=lambda node: GPU in node["status"]["allocatable"])
    for node in nodes:
        labels = {key: value for key, value in node["metadata"]["labels"].items() if key != HOSTNAME}
        spec = {"nodeLabels": labels, "nodeTaints": list(dig(node, "spec", "taints"))}
        yield _object(names.FLAVOR, labels["pool"], spec)
    for place, team in enumerate(_TEAMS):
        flavors = [{"name": node["metadata"]["labels"]["pool"], "resources": _share(node, place)} for node in nodes]
        spec = {
            "cohortName": "all",
            "namespaceSelector": {},
            "preemption": {"reclaimWithinCohort": reclaim},
            "resourceGroups": [{"coveredResources": _RESOURCES, "flavors": flavors}],
        }
        yield _object(names.CLUSTER_QUEUE, team, spec)
        yield _object(names.LOCAL_QUEUE, team, {"clusterQueue": team})


def _share(node: Obj, place: int) -> list[Obj]:
    room = amounts(node["status"]["allocatable"])
    shares = {resource: (room.get(resource, 0) + place) // len(_TEAMS) for resource in _RESOURCES}
    return [{"name": resource, "nominalQuota": quantity(resource, share)} for resource, share in shares.items()]


def _object(kind: str, name: str, spec: Obj) -> Obj:
    return {"apiVersion": f"{names.GROUP}/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec}
