"""The source of chance, and the small world of names from which scenarios draw."""

import random
from collections.abc import Sequence
from typing import Any, TypeVar

from kubeplace.core.model.objects import Obj
from kubeplace.core.model.quantities import GPU
from kubeplace.core.schema.kinds import KINDS

T = TypeVar("T")

PRODUCT, HUGE = "nvidia.com/gpu.product", "hugepages-2Mi"
ZONES, PRODUCTS, APPS = ["z-a", "z-b", "z-c"], ["A100", "H100", "L40S"], ["web", "db", "etl", "train"]
TAINTS = [("dedicated", "gpu"), ("dedicated", "batch"), ("spot", "true"), ("maintenance", ""), (GPU, "present")]
IMAGES = {"spark:3.5": 900_000_000, "torch:2.4": 4_200_000_000, "nginx:latest": 70_000_000}


class Dice(random.Random):
    """Random choices for one scenario. `topics` says which parts of Kubernetes it goes into."""

    def __init__(self, seed: str, topics: Sequence[str], nodes: range) -> None:
        super().__init__(seed)
        self.topics = topics
        self.nodes = [f"node-{i:02}" for i in range(self.choice(nodes))]

    def chance(self, odds: float, topic: str | None = None) -> bool:
        return (topic is None or topic in self.topics) and self.random() < odds

    def some(self, items: Sequence[T], most: int = 2) -> list[T]:
        return self.sample(items, self.randint(1, most))

    def maybe(self, odds: float, **fields: Any) -> Obj:
        """Each of the fields, with the odds given."""
        return {name: value for name, value in fields.items() if self.chance(odds)}


def manifest(kind: str, name: str, metadata: Obj | None = None, **fields: Any) -> Obj:
    namespace = {"namespace": "default"} if KINDS[kind].namespaced else {}
    metadata = {"name": name, **namespace, **(metadata or {})}
    return {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": metadata, **fields}


def within(key: str, values: list[str]) -> Obj:
    return {"matchExpressions": [{"key": key, "operator": "In", "values": values}]}
