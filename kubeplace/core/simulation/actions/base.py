"""The base class of actions, and the objects that they are validated against and act on."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

from kubeplace.core.io import refuse_unknown
from kubeplace.core.model import Node, Pod, Store, duration
from kubeplace.core.simulation.controllers.manager import Controllers
from kubeplace.core.simulation.nodes.drain import Drains
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.nodes.node_lifecycle import NodeLifecycle
from kubeplace.core.simulation.nodes.pressure import Pressure
from kubeplace.core.simulation.nodes.replacement import NodeReplacements
from kubeplace.core.simulation.scaling.autoscalers import HorizontalAutoscalers
from kubeplace.core.simulation.world import World
from kubeplace.errors import InputError

_TEXT_FIELDS = ("node", "target", "spec")


class Components(NamedTuple):
    """The parts of a running cluster that actions reach."""

    world: World
    kubelets: Kubelets
    node_lifecycle: NodeLifecycle
    controllers: Controllers
    drains: Drains
    pressure: Pressure
    replacements: NodeReplacements
    autoscalers: HorizontalAutoscalers


class Validation:
    """A copy of the cluster on which the actions are tried before the run, so that bad ones are rejected early.

    `future_nodes` and `future_pods` represent those that an autoscaler and a table of jobs will add.
    """

    def __init__(self, store: Store, future_nodes: Iterable[Node], future_pods: Iterable[Pod]) -> None:
        self.store = store.copy()
        self.future_nodes = {node.name: node for node in future_nodes}
        self.future_daemon_pods = 0  # pods that DaemonSets will put on the nodes that actions add
        self.store.nodes.update(self.future_nodes)
        for pod in future_pods:
            self.store.put_pod(pod)


@dataclass(kw_only=True)
class Action(ABC):
    """One verb. A subclass's fields are those of the action as plain data, and `__post_init__` checks their form."""

    verb: ClassVar[str]

    position: int  # in the user's list
    time: float

    @classmethod
    def read(cls, position: int, entry: Mapping[str, Any]) -> Self:
        own = [field for field in fields(cls) if field.name not in ("position", "time")]
        refuse_unknown(entry, ("at", "do", *(field.name for field in own)), f"This {cls.verb}")
        for name in ("at", *(field.name for field in own if field.default is MISSING)):
            if entry.get(name) is None:
                raise InputError(f"is required in {cls.verb}.", field=name)
        given = {field.name: entry[field.name] for field in own if entry.get(field.name) is not None}
        for name, value in given.items():
            if name in _TEXT_FIELDS and not (isinstance(value, str) and value.strip()):
                raise InputError(f"must be text, not {value!r}.", field=name)
        return cls(position=position, time=duration(entry["at"], "at"), **given)

    @property
    def max_new_pods(self) -> int:
        """How many pods the action may add. The run's limit on evictions grows with this."""
        return 1

    @abstractmethod
    def validate(self, validation: Validation) -> None:
        """Raise InputError if the action cannot work. Otherwise record the objects that later actions may name."""

    @abstractmethod
    def perform(self, parts: Components) -> None:
        """Act on the running cluster. Raises InputError if its target does not exist at that time."""

    def __str__(self) -> str:
        return " ".join([self.verb, *filter(None, (getattr(self, name, "") for name in _TEXT_FIELDS))])
