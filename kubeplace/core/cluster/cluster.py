"""The `Cluster` class, and `load`."""

import os
from collections.abc import Callable, Iterable
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kubeplace.core.admission import active_plugins, queueing
from kubeplace.core.cluster import tables
from kubeplace.core.cluster.anonymize.whole_cluster import anonymized
from kubeplace.core.cluster.device_edits import SetDeviceRequests, TaintDevices, TolerateDevices
from kubeplace.core.cluster.edits import Delete, Edit, Scale
from kubeplace.core.cluster.instance_types import PRICES, listed_price, merged_prices
from kubeplace.core.cluster.loading import load_into
from kubeplace.core.cluster.names import Nodes
from kubeplace.core.cluster.node_edits import Cordon, Resize, SetLabels, SetTaints
from kubeplace.core.cluster.node_templates import with_price
from kubeplace.core.cluster.pod_edits import SetNodeSelector, SetRequests, Tolerate, Untolerate
from kubeplace.core.cluster.saving import manifests_of
from kubeplace.core.cluster.settings import FeatureGates, settings_from
from kubeplace.core.cluster.type_files import Tables, read_instance_types, read_prices
from kubeplace.core.io import MAX_FILE_BYTES, Source, save
from kubeplace.core.model import Store, as_text, counted, deep_copy, gc_paused
from kubeplace.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_NOTES_SHOWN = 10


class Cluster:
    """A cluster's nodes, pods and policies. Get one from `load` or `example`.

    A cluster never changes: each edit returns a new one. No edit binds a pod or evicts one for a taint;
    `schedule` and `simulate` do that. An edit that cannot be made raises `InputError`.
    """

    def __init__(self, _store: Store) -> None:
        self._store = _store

    @property
    def nodes(self) -> "pd.DataFrame":
        """A row per node: allocatable `cpu` (cores), `memory` (bytes), `gpu` and `pods`, and each `_requested`."""
        return tables.node_table(self._store)

    @property
    def pods(self) -> "pd.DataFrame":
        """A row per pod, with its requests for `cpu` (cores), `memory` (bytes) and `gpu`. `node` is NA if unbound."""
        return tables.pod_table(self._store)

    @property
    def kubernetes(self) -> str:
        """The version whose answers you get, such as ``"1.33"``: as given, else from the nodes, else 1.36."""
        return str(self._store.version)

    @property
    def feature_gates(self) -> list[str]:
        """The modelled feature gates that are on: as given, else as stored objects show, else the version's own."""
        return sorted(self._store.version.gates)

    @property
    def admission_plugins(self) -> list[str]:
        """The optional admission plugins that change new pods: as given, else inferred from the snapshot's pods."""
        return active_plugins(self._store)

    @property
    def notes(self) -> list[str]:
        """What was skipped, missing or suspect, and the side effects of edits."""
        return as_text(self._store.notes)

    def manifests(self) -> list[dict[str, Any]]:
        """Every object, with only the fields that affect scheduling, in a form that `load` and kubectl accept.

        Returns
        -------
        list of dict

        Examples
        --------
        >>> import kubeplace as kp
        >>> kp.example("nearly-full").manifests()[0]["kind"]
        'Node'
        """
        with gc_paused():
            return list(map(deep_copy, manifests_of(self._store)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `manifests` to a ``.yaml`` or ``.json`` file, compressed if the name ends in ``.gz``.

        ``.bz2``, ``.xz`` and ``.zst`` work too. A write that fails leaves the old file intact.

        Examples
        --------
        >>> import kubeplace as kp
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     kp.example("nearly-full").save(f"{folder}/cluster.yaml")
        ...     len(kp.load(f"{folder}/cluster.yaml").nodes)
        2
        """
        save(manifests_of(self._store), Path(path).expanduser())

    def anonymize(self) -> "Cluster":
        """Replace every name, image, address, id and private label, so that the cluster can be shared.

        Only what is known to be public stays, such as quantities, times and well-known keys. The verdicts are the same.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> shared = kp.example().anonymize()
        >>> "redis" in str(shared.manifests()), len(kp.pending(shared)) == len(kp.pending(kp.example()))
        (False, True)
        """
        return Cluster(anonymized(self._store))

    def apply(self, *sources: Source, namespace: str | None = None, max_bytes: int = MAX_FILE_BYTES) -> "Cluster":
        """Add or replace objects, from anything that `load` takes.

        If a workload's template changes, its pods become Pending with the new spec and their old names.
        `namespace` is for the manifests that name none.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"}}
        >>> pod["spec"] = {"containers": [{"name": "main", "image": "probe"}]}
        >>> kp.explain(kp.example().apply(pod, namespace="ml"), "ml/probe").verdict
        'fits'
        """
        store = self._store.copy()
        load_into(store, sources, namespace=namespace, max_bytes=max_bytes)
        return _after_edit(self, store)

    def delete(self, target: str) -> "Cluster":
        """Remove an object: ``"pod/ml/train"``, ``"deployment/ml/api"``, ``"node/n1"``.

        A workload's pods are deleted too. A node's owned pods return to Pending, and its bare pods are lost.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> len(kp.example().delete("node/gpu-1").nodes) - len(kp.example().nodes)
        -1
        """
        return edited(self, Delete(target))

    def taint(self, nodes: Nodes, *taints: str, overwrite: bool = False) -> "Cluster":
        """Add (``"gpu=true:NoSchedule"``) or remove (``"gpu-"``) taints on a node or a label selector's nodes.

        As in kubectl, replacing a value needs ``overwrite=True``.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> kp.explain(kp.example("dedicated-gpu").taint("gpu-1", "gpu-"), "ml/train").verdict
        'fits'
        """
        return edited(self, SetTaints(nodes, taints, overwrite))

    def label(self, nodes: Nodes, *labels: str, overwrite: bool = False) -> "Cluster":
        """Set (``"team=ml"``) or remove (``"team-"``) labels on a node or a label selector's nodes.

        As in kubectl, replacing a value needs ``overwrite=True``.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> labelled = kp.example().label("gpu-1", "team=vision")
        >>> int(labelled.cordon("team=vision").nodes["cordoned"].sum() - labelled.nodes["cordoned"].sum())
        1
        """
        return edited(self, SetLabels(nodes, labels, overwrite))

    def cordon(self, nodes: Nodes) -> "Cluster":
        """Mark a node, or a label selector's nodes, unschedulable.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> nodes = kp.example().cordon("gpu-1").nodes
        >>> "gpu-1" in set(nodes[nodes["cordoned"]]["node"])
        True
        """
        return edited(self, Cordon(nodes))

    def uncordon(self, nodes: Nodes) -> "Cluster":
        """Undo `cordon`.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> nodes = kp.example().cordon("gpu-1").uncordon("gpu-1").nodes
        >>> "gpu-1" in set(nodes[nodes["cordoned"]]["node"])
        False
        """
        return edited(self, Cordon(nodes, cordoned=False))

    def resize(self, pool: str, size: int) -> "Cluster":
        """Give a pool, named or chosen by a label selector, `size` nodes.

        New nodes copy the pool's own and even out its zones. The nodes with the fewest pods go first.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> list(kp.example().resize("memory", 5).nodes["pool"]).count("memory")
        5
        """
        return edited(self, Resize(pool, size))

    def tolerate(self, target: str, *tolerations: str, seconds: int | None = None) -> "Cluster":
        """Add tolerations to a pod or a workload.

        ``"gpu=true:NoSchedule"`` is the operator Equal and ``"gpu:NoSchedule"`` is Exists. ``"gpu"`` covers
        every effect and ``"*"`` every taint. `seconds` is the tolerationSeconds of a NoExecute toleration.
        ``"tier>900"`` and ``"tier<900"`` are Gt and Lt, which need their feature gate.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> kp.explain(kp.example().tolerate("ml/train", "gpu=true:NoSchedule"), "ml/train").verdict
        'fits'
        """
        return edited(self, Tolerate(target, tolerations, seconds))

    def untolerate(self, target: str, *tolerations: str) -> "Cluster":
        """Remove tolerations, written as for `tolerate`. A running pod becomes Pending, as it must be recreated.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> tolerant = kp.example().tolerate("ml/train", "*")
        >>> kp.explain(tolerant.untolerate("ml/train", "*"), "ml/train").verdict
        'stuck'
        """
        return edited(self, Untolerate(target, tolerations))

    def set_node_selector(self, target: str, *labels: str) -> "Cluster":
        """Set (``"pool=gpu"``) or remove (``"pool-"``) entries of a nodeSelector. The pods become Pending.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> tolerant = kp.example().tolerate("ml/train", "*")
        >>> kp.explain(tolerant.set_node_selector("ml/train", "kubernetes.io/hostname=gpu-2"), "ml/train").feasible
        ['gpu-2']
        """
        return edited(self, SetNodeSelector(target, labels))

    def scale(self, workload: str, replicas: int) -> "Cluster":
        """Set a workload's replicas, or a Job's parallelism. New pods are Pending.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> int(kp.example().scale("deployment/web/api", 7).pods["owner"].eq("Deployment/web/api").sum())
        7
        """
        return edited(self, Scale(workload, replicas))

    def set_requests(self, target: str, *, container: str | None = None, **requests: str | float) -> "Cluster":
        """Set requests, such as ``cpu="500m", memory="2Gi", gpu=1``, in the first or the named container.

        A limit that is too low rises with its request. The pods become Pending.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> smaller = kp.example("nearly-full").set_requests("default/web", cpu="500m")
        >>> kp.explain(smaller, "default/web").verdict
        'fits'
        """
        return edited(self, SetRequests(target, tuple(requests.items()), container))

    def taint_devices(self, devices: Nodes, *taints: str) -> "Cluster":
        """Add or remove taints, as for `taint`, on all devices of some nodes, or on one: ``"h100-1:gpu-0"``.

        A new taint is a DeviceTaintRule. Removing one that comes from a rule deletes that rule.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> kp.explain(kp.example("gpu-claims").taint_devices("h100-1", "xid-"), "ml/train").feasible
        ['h100-1']
        """
        return edited(self, TaintDevices(devices, taints))

    def tolerate_devices(self, target: str, *tolerations: str) -> "Cluster":
        """Add tolerations, as for `tolerate`, to every request of a claim or a template, or of those of a workload.

        A pod's own tolerations do not count for devices. Running pods keep the claims that they have.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> kp.explain(kp.example("gpu-claims").tolerate_devices("ml/train", "xid"), "ml/train").feasible
        ['h100-1']
        """
        return edited(self, TolerateDevices(target, tolerations))

    def untolerate_devices(self, target: str, *tolerations: str) -> "Cluster":
        """Undo `tolerate_devices`.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> tolerant = kp.example("gpu-claims").tolerate_devices("ml/train", "xid")
        >>> kp.explain(tolerant.untolerate_devices("ml/train", "xid"), "ml/train").verdict
        'stuck'
        """
        return edited(self, TolerateDevices(target, tolerations, tolerated=False))

    def set_device_requests(self, target: str, *requests: dict[str, Any]) -> "Cluster":
        """Replace the requests of a ResourceClaimTemplate, or of a ResourceClaim that has no devices yet.

        Unlike `apply`, this also renews the claims that Pending pods already have from the template.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> any_two = {"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": 2}}
        >>> cluster = kp.example("gpu-claims").set_device_requests("resourceclaimtemplate/ml/two-large", any_two)
        >>> kp.explain(cluster, "ml/train").verdict
        'fits'
        """
        return edited(self, SetDeviceRequests(target, requests))

    def set_quota(self, cluster_queue: str, *, flavor: str | None = None, **quotas: str | float) -> "Cluster":
        """Set the nominalQuota of one of Kueue's ClusterQueues, such as ``flavor="a100", gpu=16``.

        `flavor` may be left out if only one has the resource. What is admitted stays admitted.

        Returns
        -------
        Cluster

        Examples
        --------
        >>> import kubeplace as kp
        >>> larger = kp.example("shared-gpus").set_quota("vision", flavor="a100", gpu=12)
        >>> int(kp.queue_quotas(larger)["borrowed"].sum())
        0
        """
        return edited(self, queueing.gate.quota_edit(cluster_queue, tuple(quotas.items()), flavor))

    def with_prices(self, instance_types: "Tables") -> "Cluster":
        """Give each node the hourly price of its instance type, on demand or spot as its labels say.

        `instance_types` is a table with `name`, and `price` or `spot_price`, or a list of such tables. A node that it
        has no price for keeps its own. The prices are saved with the cluster, and apply to new nodes too.

        `name` is matched to the label ``node.kubernetes.io/instance-type``, in any letter case. A spot node never
        gets the on-demand price. The sizes in a table of instance types are not kept, so to let `rightsize` or
        `Karpenter` choose new types, give them the table as well.

        Returns
        -------
        Cluster

        Notes
        -----
        A node is spot if it has one of these labels.

        - Karpenter: ``karpenter.sh/capacity-type=spot``
        - EKS: ``eks.amazonaws.com/capacityType=SPOT``
        - GKE: ``cloud.google.com/gke-spot=true``, ``cloud.google.com/gke-preemptible=true`` or
          ``cloud.google.com/gke-provisioning=spot``
        - AKS: ``kubernetes.azure.com/scalesetpriority=spot`` or ``kubernetes.azure.com/priority=spot``
        - OKE: ``oci.oraclecloud.com/oke-is-preemptible=true``
        - Self-managed groups: ``node.kubernetes.io/lifecycle=spot``, ``node-lifecycle=spot`` or
          ``node-role.kubernetes.io/spot-worker=true``

        Examples
        --------
        >>> import kubeplace as kp
        >>> nodes = [{"name": "n", "cpu": 2, "memory": "8Gi", "labels": "node.kubernetes.io/instance-type=small"}]
        >>> float(kp.cost(kp.from_frames(nodes).with_prices([{"name": "small", "price": 0.1}]))["per_month"].sum())
        73.0
        """
        prices, notes = read_prices(instance_types)
        store = self._store.copy()
        store.nodes = {name: with_price(node, listed_price(node, prices)) for name, node in store.nodes.items()}
        store.settings = store.settings | {PRICES: merged_prices(store.settings.get(PRICES, {}), prices)}
        store.notes = list(dict.fromkeys(store.notes + notes))
        return Cluster(store)

    def __repr__(self) -> str:
        return f"<Cluster: {object_counts(self)}>"

    def _repr_html_(self) -> str:
        pools = tables.pool_table(self._store)
        gibibytes = {column: lambda size: f"{size / 2**30:,.1f} GiB" for column in ("memory", "memory_requested")}
        table = pools.to_html(index=False, formatters=dict(gibibytes), float_format="{:,.2f}".format, max_rows=30)
        if len(pools) > 30:
            table += f"<p>30 of {len(pools):,} pools are shown. cluster.nodes has every node and its pool.</p>"
        shown = self.notes[:_NOTES_SHOWN]
        if more := len(self.notes) - len(shown):
            shown.append(f"And {counted(more, 'more note')}, in cluster.notes.")
        notes = "".join(f"<li>{escape(note)}</li>" for note in shown)
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{repr(self)[1:-1]}</b>{table}<ul>{notes}</ul></div>'


def load(
    *sources: Source,
    namespace: str | None = None,
    kubernetes: str | None = None,
    feature_gates: FeatureGates | None = None,
    admission_plugins: Iterable[str] | None = None,
    trust_webhooks: Iterable[str] = (),
    max_bytes: int = MAX_FILE_BYTES,
) -> Cluster:
    """Read a cluster from snapshots and manifests.

    Objects that came from a cluster (they have a ``metadata.uid``) are taken as they are. All others are
    checked and defaulted as the API server would, and applied over those. A workload none of whose pods
    is loaded gets the Pending pods that its controller would make.

    Parameters
    ----------
    *sources
        YAML or JSON files (compressed too), folders or archives of them, open files, dicts, or lists of any of these.
    namespace : str, optional
        For the manifests that name none, as those of ``helm template`` do. By default ``default``.
    kubernetes : str, optional
        ``"1.32"`` to ``"1.37"``. By default that of the nodes, else 1.36. Any other gets the nearest, with a note.
    feature_gates : dict or str, optional
        Like ``{"DRADeviceTaints": True}`` or ``"DRADeviceTaints=true"``. The other gates are on if the version has
        them on by default, or if a stored object has a field that needs them.
    admission_plugins : list of str, optional
        Which of ``PodNodeSelector`` and ``ExtendedResourceToleration`` are on. By default inferred from the pods.
    trust_webhooks : list of str
        Admission webhooks and policies that are assumed to accept manifests, and to add only what existing pods show.
    max_bytes : int
        The most to read from one file, after decompression.

    Returns
    -------
    Cluster

    Raises
    ------
    InputError
        If a file cannot be read, or Kubernetes would refuse a manifest.

    Examples
    --------
    >>> room = {"cpu": "4", "memory": "16Gi", "pods": "110"}
    >>> node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "status": {"allocatable": room}}
    >>> load(node).kubernetes
    '1.36'
    """
    store = Store()
    store.settings = settings_from(kubernetes, feature_gates, admission_plugins, trust_webhooks)
    load_into(store, sources, namespace=namespace, max_bytes=max_bytes)
    return Cluster(store)


def store_of(cluster: Cluster) -> Store:
    """The cluster's objects, for kubeplace's own use. Take a copy before changing them."""
    if not isinstance(cluster, Cluster):
        raise InputError(f"Expected a Cluster, not a {type(cluster).__name__}. kp.load(...) makes one.")
    return cluster._store


def object_counts(cluster: Cluster) -> str:
    store = store_of(cluster)
    waiting = sum(pod.waiting for pod in store.pods.values())
    return f"{counted(len(store.nodes), 'node')}, {counted(len(store.pods), 'pod')}, {waiting:,} Pending"


def with_instance_types(cluster: Cluster, source: "Tables | None") -> Cluster:
    """The cluster, knowing which types its autoscaler can launch."""
    if source is None:
        return cluster
    store = store_of(cluster).copy()
    store.instance_types = read_instance_types(source)
    return Cluster(store)


EDIT_WATCHERS: list[Callable[[Store, Store], None]] = []  # see `Addon.after_edit`


def edited(cluster: Cluster, *edits: Edit) -> Cluster:
    store = store_of(cluster).copy()
    for edit in edits:
        edit.apply(store)
    store.sources = tuple(dict.fromkeys((*store.sources, "edits made in kubeplace")))
    return _after_edit(cluster, store)


def _after_edit(cluster: Cluster, store: Store) -> Cluster:
    for watcher in EDIT_WATCHERS:
        watcher(store_of(cluster), store)
    return Cluster(store)
