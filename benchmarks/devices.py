"""GPUs by claim: over the same pods with plain GPU requests, and in a race with kube-scheduler."""

import random
from collections.abc import Iterator

import kubeplace as kp
from benchmarks.support.clusters import node, pod_spec
from benchmarks.support.measure import Options, timed
from benchmarks.support.race import race
from conformance.generate.devices import ATTRIBUTES, DRIVER, MODELS, device_class, gpu_slice, template, wish
from conformance.generate.dice import PRODUCT, manifest
from kubeplace.core.model.objects import Obj

_GPUS, _REPEATS = 8, 3


def run(options: Options) -> Iterator[str]:
    seconds = {}
    for title, by_claim in (("plain requests", False), ("claims", True)):
        objects = list(cluster(options, by_claim))
        times = (timed(kp.schedule, kp.load(objects)) for _ in range(_REPEATS))  # a new load shares no cache
        seconds[title], result = min(times, key=lambda each: each[0])
        yield f"{title}: {seconds[title]:.2f} s, {result.pods['node'].count():,} bound"
    yield f"claims over plain requests: {seconds['claims'] / seconds['plain requests']:.2f}"
    yield from race(objects)


def cluster(options: Options, by_claim: bool) -> Iterator[Obj]:
    """Nodes of 8 GPUs, and a pod for each GPU. A third of the pods want one model."""
    rng, nodes = random.Random(options.seed), options.size(1000)
    for i in range(nodes):
        name, model = f"node-{i:04}", rng.choice(list(MODELS))
        yield node(name, {PRODUCT: model}, "96", "768Gi", 0 if by_claim else _GPUS)
        if by_claim:
            yield gpu_slice(name, model, _GPUS)
    if by_claim:
        yield device_class(DRIVER)
        yield template("any", {"name": "gpu", "exactly": wish(1)})
        for model in MODELS:
            yield template(model.lower(), {"name": "gpu", "exactly": wish(1, f"{ATTRIBUTES}.productName == '{model}'")})
    for i in range(nodes * _GPUS):
        model = rng.choice(list(MODELS)) if rng.random() < 1 / 3 else ""
        spec = pod_spec(rng.choice(["2", "4", "8"]), rng.choice(["16Gi", "64Gi"]), 0 if by_claim else 1)
        if by_claim:
            spec["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": model.lower() or "any"}]
        elif model:
            spec["nodeSelector"] = {PRODUCT: model}
        yield manifest("Pod", f"task-{i:04}", spec=spec)
