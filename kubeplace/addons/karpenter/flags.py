"""Karpenter's settings, under its own names and with the defaults of 1.13."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

from kubeplace.core.io import boolean, choice, feature_gates, read_options
from kubeplace.core.model import duration
from kubeplace.errors import InputError

SPOT_TO_SPOT = "SpotToSpotConsolidation"
_GATES = (SPOT_TO_SPOT, "NodeRepair", "ReservedCapacity", "NodeOverlay", "StaticCapacity")


@dataclass(frozen=True)
class KarpenterFlags:
    batch_idle_duration: float = 1
    batch_max_duration: float = 10
    preference_policy: str = "Respect"
    min_values_policy: str = "Strict"
    feature_gates: Mapping[str, bool] = field(default_factory=dict)

    # These two are not Karpenter's flags. They supply facts that a snapshot lacks.
    startup_taint_duration: float = 10
    start_time: float | None = None  # of the run, in seconds since the epoch

    scale_down_enabled: bool = True  # Cluster Autoscaler's flag; here it stands for all of Karpenter's disruption


def read_flags(given: Mapping[str, Any]) -> KarpenterFlags:
    return KarpenterFlags(**read_options(given, _READERS, "Karpenter"))


def _read_date(value: object, name: str) -> float:
    try:
        date = datetime.fromisoformat(str(value))
    except ValueError:
        raise InputError(f"must be a date and time like '2026-03-02 18:00', not {value!r}.", field=name) from None
    if not 2000 <= date.year < 3000:
        raise InputError(f"must be in the years 2000 to 2999, not {value!r}.", field=name)
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


_READERS: dict[str, Callable[[object, str], Any]] = {
    "batch_idle_duration": duration,
    "batch_max_duration": duration,
    "preference_policy": partial(choice, ("Respect", "Ignore")),
    "min_values_policy": partial(choice, ("Strict", "BestEffort")),
    "feature_gates": partial(feature_gates, _GATES),
    "startup_taint_duration": duration,
    "start_time": _read_date,
    "scale_down_enabled": boolean,
}
