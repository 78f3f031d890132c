"""Split one node's price between CPU, memory and GPUs, and each of those between the node's pods."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from kubeplace.core.devices import Gpus
from kubeplace.core.model import CPU, MEMORY, Node, Pod, Store, is_gpu

Parts = tuple[float, float, float]  # CPU, memory and GPUs

# OpenCost's default prices of a core, a GiB and a GPU for an hour. Only their ratio matters.
_CORE, _GIB, _GPU = 0.031611, 0.004237, 0.95
METHOD = (
    f"Each node's price is split as OpenCost does: a core weighs as much as {_CORE / _GIB:.1f} GiB, and a GPU as"
    f" {_GPU / _CORE:.0f} cores. A pod pays for what it requests. The rest, with what the system reserves, is idle."
)
_PHYSICAL_GPUS = "nvidia.com/gpu.count"
_MIG = re.compile(r"nvidia\.com/mig-([1-7])g\..*")


def shares_of(store: Store, node: Node, price: float, devices: Gpus) -> Iterator[tuple[Pod | None, Parts]]:
    """What each pod on the node pays, and then what is idle, with None for the pod. They add up to `price`."""
    pods = store.pods_on(node.name)
    requests = [_sizes(pod.demand) for pod in pods]
    capacity = _sizes(node.allocatable | node.capacity)
    if (claimed := devices.shares(node)) is not None:
        requests = [(*sizes[:2], claimed[pod.key]) for pod, sizes in zip(pods, requests, strict=True)]
        capacity = (*capacity[:2], _sizes(devices.allocatable(node))[2])
    requested = [sum(each[i] for each in requests) for i in range(3)]
    room = [max(pair) for pair in zip(capacity, requested, strict=True)]  # an overcommitted node is shared pro rata
    physical = node.labels.get(_PHYSICAL_GPUS, "")  # time slicing makes one GPU look like several
    gpus = (int(physical) if physical.isdecimal() else 0) or capacity[2] or requested[2]
    weights = [capacity[0] * _CORE, capacity[1] * _GIB, gpus * _GPU]
    if not (total := sum(weights)):
        yield None, (price, 0, 0)
        return
    prices = [price * weight / total for weight in weights]
    rates = [part / size if size else 0 for part, size in zip(prices, room, strict=True)]
    for pod, (cores, gibibytes, held) in zip(pods, requests, strict=True):
        yield pod, (cores * rates[0], gibibytes * rates[1], held * rates[2])
    cpu, memory, gpu = (prices[i] * (1 - requested[i] / room[i]) if room[i] else prices[i] for i in range(3))
    yield None, (cpu, memory, gpu)


def _sizes(held: Mapping[str, int]) -> Parts:
    gpus = sum(count * share for resource, count in held.items() if (share := _share_of_gpu(resource)))
    return held.get(CPU, 0) / 1000, held.get(MEMORY, 0) / 2**30, gpus


@lru_cache(maxsize=1024)
def _share_of_gpu(resource: str) -> float:
    if profile := _MIG.fullmatch(resource):
        return int(profile[1]) / 7  # MIG has seven compute slices
    return float(is_gpu(resource.removesuffix(".shared")))
