"""`at`, which writes an action as plain data."""

import os
from collections.abc import Mapping
from typing import Any

from kubeplace.core.io import decode
from kubeplace.core.model import duration
from kubeplace.core.simulation.actions.reading import VERBS, Time
from kubeplace.errors import suggestion


class at:
    """The short way to write an action. Each method returns plain data for `simulate`.

    `node` is a node's name, a pool or a label selector. `target` is a pod or another object, such as
    ``"deployment/ml/api"``. Both ``"spot"`` and ``"pool=spot"`` mean the pool that `Cluster.nodes` shows, whichever
    label it comes from. The nodes are looked up when the action happens.

    Parameters
    ----------
    time : seconds, timedelta, or text such as ``"5m"``

    Returns
    -------
    at
        Its methods are the verbs.

    Examples
    --------
    >>> at("5m").taint("n1", "k=v:NoExecute")
    {'at': 300.0, 'do': 'taint', 'node': 'n1', 'spec': 'k=v:NoExecute'}
    """

    def __init__(self, time: Time) -> None:
        self._time = duration(time, "at")

    def taint(self, node: str, spec: str) -> dict[str, Any]:
        """Set (``"k=v:Effect"``) or remove (``"k:Effect-"``, ``"k-"``) a taint.

        Returns
        -------
        dict

        Examples
        --------
        >>> at("1m").taint("n1", "k=v:NoExecute")
        {'at': 60.0, 'do': 'taint', 'node': 'n1', 'spec': 'k=v:NoExecute'}
        """
        return self._do("taint", node=node, spec=spec)

    def label(self, node: str, spec: str) -> dict[str, Any]:
        """Set (``"k=v"``) or remove (``"k-"``) a label.

        Returns
        -------
        dict

        Examples
        --------
        >>> at("1m").label("n1", "disk=ssd")
        {'at': 60.0, 'do': 'label', 'node': 'n1', 'spec': 'disk=ssd'}
        """
        return self._do("label", node=node, spec=spec)

    def cordon(self, node: str) -> dict[str, Any]:
        """Mark the node unschedulable.

        Returns
        -------
        dict

        Examples
        --------
        >>> at("1m").cordon("n1")
        {'at': 60.0, 'do': 'cordon', 'node': 'n1'}
        """
        return self._do("cordon", node=node)

    def uncordon(self, node: str) -> dict[str, Any]:
        """Undo `cordon`.

        Returns
        -------
        dict

        Examples
        --------
        >>> at("1m").uncordon("n1")
        {'at': 60.0, 'do': 'uncordon', 'node': 'n1'}
        """
        return self._do("uncordon", node=node)

    def drain(self, node: str) -> dict[str, Any]:
        """Start ``kubectl drain --ignore-daemonsets --delete-emptydir-data --force``, with no time limit.

        All the nodes are drained at once. An eviction that a PDB refuses is retried every 5 seconds.

        Returns
        -------
        dict

        Examples
        --------
        >>> at("1m").drain("pool=general")
        {'at': 60.0, 'do': 'drain', 'node': 'pool=general'}
        """
        return self._do("drain", node=node)

    def fail(self, node: str) -> dict[str, Any]:
        """The node sends its last heartbeat.

        A zone is down when this action names it by its label, or when it has two or more nodes and all are down. No
        autoscaler adds a node there until it recovers.

        Returns
        -------
        dict

        Examples
        --------
        >>> at("1m").fail("pool=spot")
        {'at': 60.0, 'do': 'fail', 'node': 'pool=spot'}
        """
        return self._do("fail", node=node)

    def not_ready(self, node: str) -> dict[str, Any]:
        """The node reports Ready=False, and keeps up its heartbeat.

        Returns
        -------
        dict

        Examples
        --------
        >>> at("1m").not_ready("n1")
        {'at': 60.0, 'do': 'not_ready', 'node': 'n1'}
        """
        return self._do("not_ready", node=node)

    def recover(self, node: str) -> dict[str, Any]:
        """The node reports Ready=True.

        Returns
        -------
        dict

        Examples
        --------
        >>> at("1m").recover("n1")
        {'at': 60.0, 'do': 'recover', 'node': 'n1'}
        """
        return self._do("recover", node=node)

    def condition(self, node: str, spec: str) -> dict[str, Any]:
        """The node reports a condition, such as ``"MemoryPressure=True"``.

        The others are ``DiskPressure``, ``PIDPressure`` and ``NetworkUnavailable``. ``=False`` clears one.

        Returns
        -------
        dict

        Examples
        --------
        >>> at("1m").condition("n1", "DiskPressure=True")
        {'at': 60.0, 'do': 'condition', 'node': 'n1', 'spec': 'DiskPressure=True'}
        """
        return self._do("condition", node=node, spec=spec)

    def replace_nodes(
        self,
        node: str,
        surge: int | str = 1,
        unavailable: int | str = 0,
        boot: Time = 180,
        timeout: Time | None = None,
        force: bool = False,
    ) -> dict[str, Any]:
        """Upgrade nodes as a cloud does: add a new one, drain an old one, remove it, and go on.

        Parameters
        ----------
        node : str
            A pool, a label selector or a node's name. Each new node is a copy of the one that it replaces, in the same
            zone and at the same price.
        surge : int or text such as ``"25%"``
            How many nodes may be added before the ones that they replace are drained. Percentages round up.
        unavailable : int or text such as ``"25%"``
            How many nodes may be drained before their replacements are ordered.
        boot : seconds or text
            How long a new node takes to be Ready.
        timeout : seconds or text, optional
            How long one node's drain may take. After that the upgrade stops, and leaves the node cordoned.
        force : bool
            At the time-out, kill the pods that are left and go on, instead of stopping.

        Returns
        -------
        dict
            The action. `Run.replacements` says how it went.

        Examples
        --------
        >>> import kubeplace as kp
        >>> run = kp.simulate(kp.example("nearly-full"), kp.at("1m").replace_nodes("pool=general", boot="2m"))
        >>> run.summary["nodes_added"] == run.summary["nodes_removed"] > 0
        True
        """
        return self._do(
            "replace_nodes",
            node=node,
            surge=surge,
            unavailable=unavailable,
            boot=duration(boot, "boot"),
            timeout=None if timeout is None else duration(timeout, "timeout"),
            force=force,
        )

    def scale(self, target: str, replicas: int) -> dict[str, Any]:
        """Set a workload's replicas, or a Job's parallelism.

        Returns
        -------
        dict

        Examples
        --------
        >>> at("1m").scale("deployment/ml/api", 5)
        {'at': 60.0, 'do': 'scale', 'target': 'deployment/ml/api', 'replicas': 5}
        """
        return self._do("scale", target=target, replicas=replicas)

    def traffic(self, factor: float, target: str | None = None) -> dict[str, Any]:
        """Set the load that HorizontalPodAutoscalers and KEDA's ScaledObjects see.

        Parameters
        ----------
        factor : float
            A multiple of the load at second 0. Then each is at its target, unless its status says otherwise.
        target : str, optional
            A workload, its autoscaler, or ``"namespace/NAME"``. By default, every workload that has an autoscaler.

        Returns
        -------
        dict
            The action. `Run.scaling` says how each workload followed its load.

        Examples
        --------
        >>> at("1h").traffic(3, "deployment/shop/api")
        {'at': 3600.0, 'do': 'traffic', 'factor': 3, 'target': 'deployment/shop/api'}
        """
        return self._do("traffic", factor=factor, **({} if target is None else {"target": target}))

    def restart(self, target: str) -> dict[str, Any]:
        """Start ``kubectl rollout restart``.

        Returns
        -------
        dict

        Examples
        --------
        >>> at("1m").restart("deployment/ml/api")
        {'at': 60.0, 'do': 'restart', 'target': 'deployment/ml/api'}
        """
        return self._do("restart", target=target)

    def use(self, target: str, spec: str) -> dict[str, Any]:
        """A pod, or each pod that a workload has then, uses ``"memory=6Gi"`` or ``"ephemeral-storage=90Gi"``.

        Other pods use what they request. The kubelet evicts one pod every 10 seconds while a node's pods use more than
        is allocatable, or leave under 100Mi of memory or 10% of disk. It takes pods above their requests first, then
        those of lower priority, then those with the larger excess. The pressure condition clears 5 minutes later.

        Returns
        -------
        dict

        Examples
        --------
        >>> at("1m").use("pod/ml/train", "memory=6Gi")
        {'at': 60.0, 'do': 'use', 'target': 'pod/ml/train', 'spec': 'memory=6Gi'}
        """
        return self._do("use", target=target, spec=spec)

    def apply(self, source: Mapping[str, Any] | str | os.PathLike[str]) -> list[dict[str, Any]]:
        """Create each object of a manifest or a file, or merge it into the one of that name. One action for each.

        The merge is a JSON merge patch. The size limits of `load` apply.

        Returns
        -------
        list of dict

        Examples
        --------
        >>> (action,) = at("1m").apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml"}})
        >>> action["do"], action["object"]["kind"]
        ('apply', 'Namespace')
        """
        return [self._do("apply", object=obj) for obj, _ in decode.objects(source)]

    def delete(self, target: str) -> dict[str, Any]:
        """Delete a pod or another object.

        Returns
        -------
        dict

        Examples
        --------
        >>> at("1m").delete("pod/ml/train")
        {'at': 60.0, 'do': 'delete', 'target': 'pod/ml/train'}
        """
        return self._do("delete", target=target)

    def delete_node(self, node: str) -> dict[str, Any]:
        """Delete the Node object, as when a spot instance is reclaimed.

        Returns
        -------
        dict

        Examples
        --------
        >>> at("1m").delete_node("pool=spot")
        {'at': 60.0, 'do': 'delete', 'node': 'pool=spot'}
        """
        return self._do("delete", node=node)

    def _do(self, verb: str, **fields: Any) -> dict[str, Any]:
        return {"at": self._time, "do": verb, **fields}

    def __getattr__(self, verb: str) -> Any:
        raise AttributeError(f"There is no action {verb!r}.{suggestion(verb, VERBS)}")
