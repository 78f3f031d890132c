"""Replay 8,152 jobs over 149 days on a cluster where they queue, against kube-scheduler placing them once."""

import csv
import random
from collections.abc import Iterator
from pathlib import Path

import kubeplace as kp
from benchmarks.support.clusters import gpu_cluster, gpu_trace
from benchmarks.support.measure import Options, timed
from benchmarks.support.race import real_scheduler
from conformance.generate.dice import PRODUCT
from kubeplace.core.model.objects import REQUIRED, Obj, dig
from kubeplace.core.model.quantities import GPU

_DAY = 86400


def run(options: Options) -> Iterator[str]:
    objects, nodes, jobs = workload(options)
    cluster = kp.load(nodes)
    seconds, figures = timed(lambda: kp.simulate(cluster, jobs=jobs).summary)
    yield f"{len(jobs):,} jobs on {len(nodes):,} nodes, {'from the trace' if options.trace else 'generated'}"
    yield (
        f"kubeplace: {seconds:.2f} s for {figures['duration'] / _DAY:.0f} days; {figures['jobs_finished']:,} finished,"
        f" p95 wait {figures['wait_p95'] / 3600:.1f} h"
    )
    scaled, figures = timed(lambda: kp.simulate(cluster, jobs=jobs, autoscaler=kp.Autoscaler()).summary)
    yield f"with the autoscaler: {scaled:.2f} s; {figures['nodes_added']:,} nodes added"
    real, _ = real_scheduler(objects, len(jobs))
    yield f"kube-scheduler, placing them once on the whole cluster: {real:.2f} s"
    yield f"ratio: {seconds / real:.2f} of its time ({scaled / real:.2f} with the autoscaler)"


def workload(options: Options) -> tuple[list[Obj], list[Obj], list[Obj]]:
    """The whole cluster with its tasks, the largest node of each GPU model, and the tasks as a table."""
    if options.trace:
        objects, times = list(gpu_trace(options.trace)), _traced_times(options.trace)
    else:
        objects = list(gpu_cluster(options.size(1523), options.size(8152), options.seed))
        times = _generated_times(options)
    largest: dict[str, Obj] = {}
    for node in sorted((obj for obj in objects if obj["kind"] == "Node"), key=_size):
        model = node["metadata"]["labels"].get(PRODUCT, "cpu").lower()
        metadata = node["metadata"] | {"labels": node["metadata"]["labels"] | {"pool": model}}
        largest[model] = node | {"metadata": metadata}
    tasks = (obj for obj in objects if obj["kind"] == "Pod")
    return objects, list(largest.values()), [_row(task, *span) for task, span in zip(tasks, times, strict=False)]


def _size(node: Obj) -> tuple[int, int]:
    room = node["status"]["allocatable"]
    return int(room.get(GPU, 0)), int(room["cpu"].removesuffix("m"))


def _row(task: Obj, submit: float, duration: float) -> Obj:
    """A table's selector takes one value, so a task that would take several GPU models gets the first."""
    resources = task["spec"]["containers"][0]["resources"]
    terms = dig(task, "spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")
    gpus = int(dig(resources, "limits").get(GPU, 0))
    return {
        "name": task["metadata"]["name"],
        **resources["requests"],
        "gpu": gpus,
        "tolerations": GPU if gpus else "",
        "node_selector": f"{PRODUCT}={terms[0]['matchExpressions'][0]['values'][0]}" if terms else "",
        "submit": submit,
        "duration": duration,
    }


def _traced_times(folder: Path) -> list[tuple[float, float]]:
    with (folder / "openb_pod_list_gpuspec33.csv").open() as file:
        spans = [(int(row["creation_time"]), int(row["deletion_time"])) for row in csv.DictReader(file)]
    return [(start, max(end - start, 1)) for start, end in spans]


def _generated_times(options: Options) -> list[tuple[float, float]]:
    rng = random.Random(options.seed)
    submits = sorted(round(rng.uniform(0, 149 * _DAY * options.scale)) for _ in range(options.size(8152)))
    return [(submit, round(rng.lognormvariate(9.6, 1.3)) + 1) for submit in submits]
