"""A user's own scheduler plugin, and the read-only pods and nodes that it is given."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from kubeplace.core.model.node_info import NodeInfo
from kubeplace.core.model.nodes import Node
from kubeplace.core.model.objects import Labels
from kubeplace.core.model.pod_specs import SCORED
from kubeplace.core.model.pods import Pod
from kubeplace.core.model.quantities import CPU, PODS, gpus
from kubeplace.core.model.taints import Taint
from kubeplace.errors import InputError


class AmountsView(Mapping[str, float]):
    """Amounts by resource: CPU in cores and memory in bytes. ``"gpu"`` is GPUs of any vendor, and absent is 0."""

    def __init__(self, amounts: Mapping[str, int]) -> None:
        self._amounts = {name: value for name, value in amounts.items() if name not in SCORED.values()}

    def __getitem__(self, resource: str) -> float:
        if resource == "gpu":
            return gpus(self._amounts)
        value = self._amounts.get(resource, 0)
        return value / 1000 if resource == CPU else value

    def __contains__(self, resource: object) -> bool:
        return resource in self._amounts or (resource == "gpu" and gpus(self._amounts) > 0)

    def get(self, resource: str, default: Any = None) -> Any:
        if resource not in self:
            return default
        return self[resource]

    def __iter__(self) -> Iterator[str]:
        return iter(self._amounts)

    def __len__(self) -> int:
        return len(self._amounts)

    def __repr__(self) -> str:
        return repr(dict(self))


class PodView:
    __slots__ = ("_pod",)

    def __init__(self, pod: Pod) -> None:
        self._pod = pod

    @property
    def name(self) -> str:
        return self._pod.name

    @property
    def namespace(self) -> str:
        return self._pod.cls.namespace

    @property
    def labels(self) -> Labels:
        return MappingProxyType(self._pod.cls.labels)

    @property
    def requests(self) -> AmountsView:
        return AmountsView({name: value for name, value in self._pod.demand.items() if name != PODS})

    def __repr__(self) -> str:
        return f"<pod {self._pod.key}>"


class NodeView:
    __slots__ = ("_info", "_node")

    def __init__(self, node: Node, info: NodeInfo) -> None:
        self._node, self._info = node, info

    @property
    def name(self) -> str:
        return self._node.name

    @property
    def labels(self) -> Labels:
        return MappingProxyType(self._node.labels)

    @property
    def taints(self) -> tuple[Taint, ...]:
        """Each has a `key`, a `value` and an `effect`."""
        return self._node.taints

    @property
    def allocatable(self) -> AmountsView:
        return AmountsView(self._node.allocatable)

    @property
    def requested(self) -> AmountsView:
        return AmountsView({name: total for name, total in self._info.requested.items() if total})

    @property
    def pods(self) -> tuple[PodView, ...]:
        return tuple(map(PodView, self._info.pods))

    def __repr__(self) -> str:
        return f"<node {self._node.name}>"


_MAX_WEIGHT = 1_000_000


@dataclass(frozen=True)
class Plugin:
    """A scheduling rule of your own, in plain Python. Put it in a `Profile` to use it.

    Both functions get read-only views. A pod has `name`, `namespace`, `labels` and `requests`. A node has `name`,
    `labels`, `taints`, `allocatable`, `requested`, and `pods`, the views of the pods on it. Amounts are keyed by
    resource: ``"cpu"`` in cores, ``"memory"`` in bytes, ``"gpu"`` for GPUs of any vendor, and 0 for any that is absent.
    A taint has `key`, `value` and `effect`. An exception or an invalid return value becomes a `KubeplaceError`.

    Parameters
    ----------
    name : str
        As it appears in explanations, scores and legends.
    filter : function of a pod and a node, optional
        Returns None if the pod may run on the node, or else a short reason why not.
    score : function of a pod and a node, optional
        Returns a number from 0 to 100 for a node that passes every filter. The node does not hold the pod yet.
    weight : int
        What the score is multiplied by. The built-in scores have weights from 1 to 3.

    Examples
    --------
    >>> import kubeplace as kp
    >>> small = kp.Plugin("FewPods", filter=lambda pod, node: "is crowded" if len(node.pods) > 100 else None)
    >>> kp.explain(kp.example(), "ml/train", config=kp.Profile(plugins=[small])).verdict
    'stuck'
    """

    name: str
    filter: Callable[[Any, Any], str | None] | None = None
    score: Callable[[Any, Any], float] | None = None
    weight: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"must be text like 'NearDatabase', not {self.name!r}.", field="name")
        if self.filter is None and self.score is None:
            raise InputError(f"The plugin {self.name} needs a filter, a score or both.")
        for field, function in (("filter", self.filter), ("score", self.score)):
            if function is not None and not callable(function):
                raise InputError(f"must be a function of a pod and a node, not {function!r}.", field=field)
        is_integer = hasattr(self.weight, "__index__") and not isinstance(self.weight, bool)
        if not is_integer or not 1 <= self.weight <= _MAX_WEIGHT:
            raise InputError(f"must be a whole number from 1 to {_MAX_WEIGHT:,}, not {self.weight!r}.", field="weight")
