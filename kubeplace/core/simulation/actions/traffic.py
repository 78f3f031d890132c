"""The action ``traffic``: set the load that HorizontalPodAutoscalers see."""

from dataclasses import dataclass
from fractions import Fraction
from numbers import Real

from kubeplace.core.cluster import find_reference, horizontal_autoscalers
from kubeplace.core.io import MAX_PODS
from kubeplace.core.model import Store
from kubeplace.core.simulation.actions.base import Action, Components, Validation
from kubeplace.core.simulation.scaling.autoscalers import is_within
from kubeplace.errors import InputError

_MAX_FACTOR = 1_000_000


@dataclass(kw_only=True)
class TrafficAction(Action):
    verb = "traffic"
    factor: float
    target: str = ""

    def __post_init__(self) -> None:
        factor: object = self.factor
        if isinstance(factor, bool) or not isinstance(factor, Real) or not 0 <= self.factor <= _MAX_FACTOR:
            problem = f"must be a number from 0 to {_MAX_FACTOR:,}, such as 3 for three times the load, not {factor!r}."
            raise InputError(problem, field="factor")
        self.factor, self._max_new_pods = float(self.factor), 0
        self._scope: str | None = None

    @property
    def max_new_pods(self) -> int:
        return self._max_new_pods

    def validate(self, validation: Validation) -> None:
        store = validation.store
        self._scope = _scope_of(store, self.target) if self.target else None
        reached = [each for each in horizontal_autoscalers(store) if is_within(each, self._scope)]
        if self._scope and not reached:
            problem = f"{self._scope} has no HorizontalPodAutoscaler or ScaledObject, so traffic cannot scale it."
            raise InputError(f"{problem} Use the action scale.", field="target")
        self._max_new_pods = min(sum(each.most for each in reached), MAX_PODS)

    def perform(self, parts: Components) -> None:
        parts.autoscalers.set_traffic(Fraction(self.factor).limit_denominator(), self._scope)

    def __str__(self) -> str:
        return f"traffic x{self.factor:g}" + (f" on {self.target}" if self.target else "")


def _scope_of(store: Store, target: str) -> str:
    kind, _, name = target.partition("/")
    is_namespace = kind.lower() in ("namespace", "namespaces", "ns") and "/" not in name
    return f"Namespace/{name}" if is_namespace else find_reference(store, target)
