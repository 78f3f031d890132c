"""The autoscaler as users declare it."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from kubeplace.addons.cluster_autoscaler.expanders import no_match_note, priorities_in, priority_of
from kubeplace.addons.cluster_autoscaler.flags import Flags, read_flags
from kubeplace.addons.cluster_autoscaler.groups import Group
from kubeplace.addons.cluster_autoscaler.loop import PreparedGroups
from kubeplace.addons.cluster_autoscaler.node_group import KARPENTER, NodeGroup, inferred, spec_of
from kubeplace.addons.cluster_autoscaler.readiness import gpu_type
from kubeplace.core.cluster import ZoneLabels
from kubeplace.core.model import Note, Store, duration
from kubeplace.core.simulation import NodeAutoscaler, Time
from kubeplace.errors import InputError

Groups = Iterable[NodeGroup] | NodeGroup | str | os.PathLike[str] | Mapping[str, Any]


class Autoscaler(NodeAutoscaler):
    """Cluster Autoscaler 1.34, to pass to `simulate`. It holds no state, so one can serve many runs.

    Parameters
    ----------
    groups : list of NodeGroup, or the path of an eksctl ClusterConfig, optional
        By default those of `NodeGroup.from_cluster`.
    boot : seconds or text such as ``"3m"``
        The time from ordering a node until it is Ready.
    **flags
        Upstream's flags with underscores, such as ``scale_down_unneeded_time="5m"`` or ``expander="priority"``.
        The defaults are those of the cluster's Kubernetes version.

    Raises
    ------
    InputError
        For an unknown flag or a bad value.

    Notes
    -----
    These are the flags, with the defaults of 1.34. Hyphens work too. Times are seconds or text such as ``"10m"``.

    - Scale-up: `scan_interval` 10s, `new_pod_scale_up_delay` 0s, `expendable_pods_priority_cutoff` -10,
      `scale_up_from_zero` true, `enforce_node_group_min_size` false.
    - `expander`: ``least-waste`` (the default), ``most-pods``, ``least-nodes``, ``random``, or ``priority``, which
      needs the ConfigMap ``kube-system/cluster-autoscaler-priority-expander`` in the cluster. A comma list applies
      them in turn. ``price`` and ``grpc`` are refused.
    - Balancing: `balance_similar_node_groups` false, `balancing_label`, `balancing_ignore_label`,
      `memory_difference_ratio` 0.015, `max_allocatable_difference_ratio` 0.05, `max_free_difference_ratio` 0.05. The
      clouds' own zone and pool labels are always ignored.
    - Taints that templates drop: `startup_taint`, `ignore_taint`, `status_taint`, each a list of keys.
    - Limits: `max_nodes_total` 0 (none), `cores_total` 0:320000, `memory_total` 0:6400000 (GiB), `gpu_total` (such
      as ``nvidia-l4:0:16``, by the cloud's GPU label), `max_nodes_per_scaleup` 1000.
    - Failures: `max_node_provision_time` 15m, `initial_node_group_backoff_duration` 5m,
      `max_node_group_backoff_duration` 30m, `node_group_backoff_reset_timeout` 3h, `ok_total_unready_count` 3,
      `max_total_unready_percentage` 45.
    - Unneeded nodes: `scale_down_enabled` true, `scale_down_unready_enabled` true, `scale_down_utilization_threshold`
      0.5, `scale_down_gpu_utilization_threshold` 0.5, `ignore_daemonsets_utilization` false,
      `ignore_mirror_pods_utilization` false.
    - Timers: `scale_down_unneeded_time` 10m, `scale_down_unready_time` 20m, `scale_down_delay_after_add` 10m,
      `scale_down_delay_after_delete` 0s, `scale_down_delay_after_failure` 3m, `scale_down_delay_type_local` false,
      `unremovable_node_recheck_timeout` 5m.
    - Blockers: `skip_nodes_with_system_pods`, `skip_nodes_with_local_storage` and
      `skip_nodes_with_custom_controller_pods` true, `blocking_system_pod_distruption_timeout` 1h (upstream's
      spelling), `min_replica_count` 0.
    - Removal: `max_bulk_soft_taint_count` 10, `max_scale_down_parallelism` 10, `max_drain_parallelism` 1,
      `max_empty_bulk_delete` (of 1.30; off), `node_delete_delay_after_taint` 5s, `cordon_node_before_terminating`
      true, `max_graceful_termination_sec` 600, `max_pod_eviction_time` 2m, `node_deletion_batcher_interval` 0s,
      `daemonset_eviction_for_occupied_nodes` true, `daemonset_eviction_for_empty_nodes` false.
    - Accepted and ignored: `max_nodegroup_binpacking_duration`, `max_binpacking_time`,
      `scale_down_simulation_timeout`, `max_bulk_soft_taint_time`, `node_deletion_delay_timeout`,
      `scale_down_non_empty_candidates_count`, `scale_down_candidates_pool_ratio`,
      `scale_down_candidates_pool_min_count`.

    The annotations ``safe-to-evict``, ``safe-to-evict-local-volumes``, ``pod-scale-up-delay``,
    ``enable-ds-eviction``, ``daemonset-pod`` and ``scale-down-disabled`` are honoured.

    Examples
    --------
    >>> Autoscaler([NodeGroup("general", max=20)], boot="2m", expander="most-pods")
    Autoscaler([NodeGroup('general', min=0, max=20)], boot=120, expander='most-pods')
    """

    def __init__(self, groups: Groups | None = None, boot: Time = 180, **flags: Any) -> None:
        if isinstance(groups, str | os.PathLike | Mapping):
            listed = NodeGroup.from_eksctl(groups)
        elif isinstance(groups, Iterable):
            listed = list(groups)
        else:
            listed = [] if groups is None else [groups]
        if not all(isinstance(group, NodeGroup) for group in listed):
            raise InputError("must be a list of kp.NodeGroup.", field="groups")
        for name in (name for name, uses in Counter(group.name for group in listed).items() if uses > 1):
            raise InputError(f"two groups are called {name!r}.", field="groups")
        self._groups = None if groups is None else listed
        self._boot = duration(boot, "boot")
        self._given_flags = flags
        read_flags(flags)  # reject a bad flag immediately

    def __repr__(self) -> str:
        flags = "".join(f", {name}={value!r}" for name, value in self._given_flags.items())
        return f"Autoscaler({self._groups!r}, boot={self._boot:g}{flags})"

    def _prepare(self, store: Store, notes: list[Note]) -> PreparedGroups:
        flags = read_flags(self._given_flags, store.version)
        if not self._scales_down:
            flags = replace(flags, scale_down_enabled=False)
        groups = _groups_for(self, flags, store, notes)
        notes += map(Note, _configuration_warnings(groups, flags, store))
        return PreparedGroups(groups, flags)


def _groups_for(autoscaler: Autoscaler, flags: Flags, store: Store, notes: list[Note]) -> list[Group]:
    """Build the groups' state for one run, and add their notes to `notes`."""
    declared = autoscaler._groups
    if any(KARPENTER in node.labels for node in store.nodes.values()):
        notes.append(Note("Karpenter manages nodes here. This run models a different autoscaler: Cluster Autoscaler."))
    if declared is None:
        declared = inferred(store)
        notes.append(
            Note(
                "Nodes do not tell their groups' limits: each group is taken to go from 0 to twice its size, or to 10."
                if declared
                else "No node has a pool label, so the autoscaler has no group. Give it kp.NodeGroup."
            )
        )
    specs = [spec_of(group) for group in declared]
    notes += [note for spec in specs for note in spec.notes]
    zones = ZoneLabels(store.nodes.values())
    return [Group(spec, autoscaler._boot, flags, store, zones) for spec in specs]


def _configuration_warnings(groups: list[Group], flags: Flags, store: Store) -> Iterator[str]:
    if "priority" in flags.expander:
        priorities = priorities_in(store)
        if not priorities:
            yield "The priority expander's ConfigMap is not loaded, so it prefers no group."
        elif groups and all(priority_of(group.name, priorities) is None for group in groups):
            yield no_match_note([group.name for group in groups])
    if store.is_snapshot() and store.lacks("PodDisruptionBudget"):
        yield "No PodDisruptionBudget is loaded, so none blocks a scale-down."
    gpu_types = {gpu_type(group.launch_template) for group in groups}
    for name, _, _ in flags.gpu_total:
        if name not in gpu_types:
            yield f"gpu_total limits {name}, but no group has that in its cloud's GPU label, so it limits nothing."
