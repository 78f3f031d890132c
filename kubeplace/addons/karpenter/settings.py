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
        From the launch of a node until it is Ready. One that takes over 15 minutes never registers, and is ordered
        again. Consolidation gives up on a replacement after 10 minutes.
    **flags
        The last three are kubeplace's own.

        - `batch_idle_duration` (1s), `batch_max_duration` (10s): when a batch of Pending pods ends.
        - `preference_policy`: ``"Respect"``, or ``"Ignore"`` to drop all preferences.
        - `min_values_policy`: ``"Strict"``, or ``"BestEffort"`` to launch with too few types for ``minValues``.
        - `feature_gates`: ``"SpotToSpotConsolidation=true"`` lets cheaper spot replace spot. ``NodeRepair``
          and ``StaticCapacity`` make the run unchecked. ``"NodeOverlay=false"`` says that no overlay is in force.
        - `start_time`: the date and time of second 0, for the budgets' schedules. By default, the latest date in the
          snapshot.
        - `startup_taint_duration` (10s): how long a new node keeps its ``startupTaints``.
        - `scale_down_enabled`: with False, it launches nodes, and consolidates or replaces none.

    Raises
    ------
    InputError
        For a bad table, an unknown flag or a bad value.

    Notes
    -----
    Every provider labels a node with its zone, architecture, operating system, instance type and capacity type. KWOK
    adds only the labels and devices of your table. The others add these, which a pod may ask for in any pool.

    - AWS: ``karpenter.k8s.aws/instance-*``; NVIDIA, AMD and Gaudi GPUs, Neuron, EFA, pod ENIs and Windows addresses.
      A type with accelerators or bare metal is launched only if no other will do. The EC2NodeClass gives
      ``blockDeviceMappings`` (20Gi by default, 50Gi for Windows), ``instanceStorePolicy``, the image family, its
      subnets' zones, and the kubelet's ``maxPods``, ``podsPerCore``, ``kubeReserved``, ``systemReserved`` and
      ``evictionHard``.
    - EKS Auto Mode: ``eks.amazonaws.com/instance-*`` and ``eks.amazonaws.com/compute-type=auto``; the same devices,
      and at most 110 pods. The NodeClass gives ``ephemeralStorage.size`` (80Gi), unless local NVMe disks are larger.
    - Azure: ``karpenter.azure.com/sku-*``, and ``kubernetes.azure.com/mode``, ``scalesetpriority`` and the like;
      NVIDIA and AMD GPUs. The AKSNodeClass gives ``osDiskSizeGB`` (128), ``maxPods`` and ``imageFamily``.

    A node class's other fields, such as user data, roles and tags, are dropped at load. A digest of them is kept, to
    detect drift. A pool launches nothing if its class is not Ready, or is missing from a snapshot that has others.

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
