"""The public `Karpenter` class, which holds a user's settings."""

from typing import TYPE_CHECKING, Any

from kubeplace.addons.karpenter.flags import read_flags
from kubeplace.addons.karpenter.loop import PreparedKarpenter
from kubeplace.addons.karpenter.notes import notes_on_inputs, notes_on_pools
from kubeplace.addons.karpenter.pools import Catalog, NodePools
from kubeplace.core.cluster import Tables, read_instance_types
from kubeplace.core.model import Note, Store, counted, duration
from kubeplace.core.simulation import NodeAutoscaler, Time

if TYPE_CHECKING:
    pass

_BOOT = 60


class Karpenter(NodeAutoscaler):
    """Karpenter 1.13, to pass to `simulate`. It reads the cluster's NodePools and NodeClaims.

    It holds no state, so one can serve many runs.

    Parameters
    ----------
    instance_types : DataFrame, path or list of dict, optional
        A table with `name`, `cpu` and `memory`, and optionally `gpu`, `pods`, `arch`, `zones`, `labels`, `price` and
        `spot_price`; or the JSON of ``aws ec2 describe-instance-types``. By default, the types of the cluster's nodes.
    boot : seconds or text such as ``"1m"``
        From the launch of a node until it is Ready.
    **flags
        Karpenter's `batch_idle_duration`, `batch_max_duration`, `preference_policy`, `min_values_policy` and
        `feature_gates`. Also `start_time`, the date and time at which the run starts for the budgets' schedules,
        and `startup_taint_duration`, how long a new node keeps its start-up taints. With
        ``scale_down_enabled=False`` it launches nodes, and consolidates or replaces none.

    Raises
    ------
    InputError
        For a bad table, an unknown flag or a bad value.

    Examples
    --------
    >>> Karpenter([{"name": "small", "cpu": 4, "memory": "16Gi"}], preference_policy="Ignore")
    Karpenter(<1 instance type>, boot=60, preference_policy='Ignore')
    """

    def __init__(self, instance_types: "Tables | None" = None, boot: Time = _BOOT, **flags: Any) -> None:
        self._types = None if instance_types is None else read_instance_types(instance_types)
        self._boot, self._flags, self._given = duration(boot, "boot"), read_flags(flags), flags

    def __repr__(self) -> str:
        types = f"<{counted(len(self._types[0]), 'instance type')}>, " if self._types else ""
        flags = "".join(f", {name}={value!r}" for name, value in self._given.items())
        return f"Karpenter({types}boot={self._boot:g}{flags})"

    def _prepare(self, store: Store, notes: list[Note]) -> PreparedKarpenter:
        pools = NodePools(store, Catalog(store, self._types), self._flags)
        notes += [*pools.catalog.notes, *notes_on_inputs(store, pools), *notes_on_pools(pools)]
        return PreparedKarpenter(pools, self._boot, self._scales_down and self._flags.scale_down_enabled)
