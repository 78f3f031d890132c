"""The autoscaler's flags, under upstream's names and with the defaults of 1.34."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NewType

from kubeplace.core.io import boolean, number, read_options, whole, word_list
from kubeplace.core.model import DEFAULT_VERSION, KubernetesVersion, duration, is_label_key
from kubeplace.errors import InputError, suggestion

Ratio = NewType("Ratio", float)
Percent = NewType("Percent", float)
MinMax = tuple[int, int]
Words = tuple[str, ...]
GpuLimits = tuple[tuple[str, int, int], ...]  # each GPU type, with its minimum and maximum

EXPANDERS = ("least-waste", "most-pods", "least-nodes", "priority", "random")
_HALF, _TENTH, _TWENTIETH = Ratio(0.5), Ratio(0.1), Ratio(0.05)
_MEMORY_DIFFERENCE = Ratio(0.015)
_UNREADY = Percent(45)


@dataclass(frozen=True)
class Flags:
    """Fields of type `float` are durations in seconds."""

    scan_interval: float = 10
    expander: Words = ("least-waste",)
    new_pod_scale_up_delay: float = 0
    expendable_pods_priority_cutoff: int = -10
    max_node_provision_time: float = 900
    max_nodes_total: int = 0
    cores_total: MinMax = (0, 320_000)
    memory_total: MinMax = (0, 6_400_000)
    gpu_total: GpuLimits = ()
    max_nodes_per_scaleup: int = 1000
    initial_node_group_backoff_duration: float = 300
    max_node_group_backoff_duration: float = 1800
    node_group_backoff_reset_timeout: float = 10_800
    ok_total_unready_count: int = 3
    max_total_unready_percentage: Percent = _UNREADY
    scale_up_from_zero: bool = True
    balance_similar_node_groups: bool = False
    balancing_ignore_label: Words = ()
    balancing_label: Words = ()
    memory_difference_ratio: Ratio = _MEMORY_DIFFERENCE
    max_allocatable_difference_ratio: Ratio = _TWENTIETH
    max_free_difference_ratio: Ratio = _TWENTIETH
    enforce_node_group_min_size: bool = False
    startup_taint: Words = ()
    ignore_taint: Words = ()  # the old name of the flag above
    status_taint: Words = ()

    scale_down_enabled: bool = True
    scale_down_unready_enabled: bool = True
    scale_down_utilization_threshold: Ratio = _HALF
    scale_down_gpu_utilization_threshold: Ratio = _HALF
    scale_down_unneeded_time: float = 600
    scale_down_unready_time: float = 1200
    scale_down_delay_after_add: float = 600
    scale_down_delay_after_delete: float = 0
    scale_down_delay_after_failure: float = 180
    scale_down_delay_type_local: bool = False
    unremovable_node_recheck_timeout: float = 300
    max_bulk_soft_taint_count: int = 10
    max_scale_down_parallelism: int = 10
    max_empty_bulk_delete: int = 0  # a 1.30 flag, where it defaults to 10; 0 defers to the flag above
    max_drain_parallelism: int = 1
    node_delete_delay_after_taint: float = 5
    node_deletion_batcher_interval: float = 0
    cordon_node_before_terminating: bool = True
    max_graceful_termination_sec: float = 600
    max_pod_eviction_time: float = 120
    skip_nodes_with_system_pods: bool = True
    skip_nodes_with_local_storage: bool = True
    skip_nodes_with_custom_controller_pods: bool = True
    blocking_system_pod_distruption_timeout: float = 3600
    ignore_daemonsets_utilization: bool = False
    ignore_mirror_pods_utilization: bool = False
    min_replica_count: int = 0
    daemonset_eviction_for_occupied_nodes: bool = True
    daemonset_eviction_for_empty_nodes: bool = False

    # These bound the real autoscaler's own computing time, or are unused in 1.34. They change nothing here.
    max_nodegroup_binpacking_duration: float = 10
    max_binpacking_time: float = 300
    scale_down_simulation_timeout: float = 30
    max_bulk_soft_taint_time: float = 3
    node_deletion_delay_timeout: float = 120
    scale_down_non_empty_candidates_count: int = 30
    scale_down_candidates_pool_ratio: Ratio = _TENTH
    scale_down_candidates_pool_min_count: int = 50


def read_flags(given: Mapping[str, Any], version: KubernetesVersion = DEFAULT_VERSION) -> Flags:
    """Parse and validate the flags. Those that are not given get the defaults of the Kubernetes version."""
    readers = {field.name: _READERS[field.type] for field in fields(Flags)}
    readers["expendable_pods_priority_cutoff"] = partial(whole, signed=True)
    defaults: dict[str, Any] = dict(version.autoscaler_flags)
    flags = Flags(**defaults | read_options(given, readers, "The autoscaler"))
    if flags.scan_interval < 0.1:
        raise InputError("must be at least 0.1 s.", field="scan_interval")
    for word in flags.expander or ("",):
        if word not in EXPANDERS:
            problem = "needs your cloud or a service of yours" if word in ("price", "grpc") else "is not an expander"
            hint = suggestion(word, EXPANDERS, f"Use {', '.join(EXPANDERS)}.")
            raise InputError(f"{word!r} {problem}.{hint}", field="expander")
    if flags.balancing_label and flags.balancing_ignore_label:
        raise InputError("cannot be combined with balancing_ignore_label.", field="balancing_label")
    for name in ("startup_taint", "ignore_taint", "status_taint", "balancing_label"):
        for key in getattr(flags, name):
            if not is_label_key(key):
                raise InputError(f"takes keys alone, such as 'example.com/ready', not {key!r}.", field=name)
    return flags


def _min_max(value: object, name: str) -> MinMax:
    ends = value if isinstance(value, tuple | list) else str(value).split(":")
    if len(ends) != 2 or (minimum := whole(ends[0], name)) > (maximum := whole(ends[1], name)):
        raise InputError(f"must be the least and the most, like '0:64', not {value!r}.", field=name)
    return minimum, maximum


def _gpu_limits(value: object, name: str) -> GpuLimits:
    limits = []
    for text in word_list(value, name):
        kind, _, bounds = text.partition(":")
        if not kind or bounds.count(":") != 1:
            problem = f"must be a type, the least and the most, like 'nvidia-l4:0:16', not {text!r}."
            raise InputError(problem, field=name)
        limits.append((kind, *_min_max(bounds, name)))
    return tuple(limits)


_READERS: dict[object, Callable[[object, str], Any]] = {
    float: duration,
    int: whole,
    bool: boolean,
    Ratio: lambda value, name: number(value, name, 1),
    Percent: lambda value, name: number(value, name, 100),
    MinMax: _min_max,
    Words: word_list,
    GpuLimits: _gpu_limits,
}
