"""`schedulable_nodes`, a simplified taint check on plain tuples, for teaching."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kubeplace.core.model import EFFECTS, NO_SCHEDULE, Taint, Toleration, untolerated
from kubeplace.errors import InputError, suggestion


def schedulable_nodes(nodes: Iterable[Mapping[str, Any]], tolerations: Iterable[Sequence[str]]) -> list[str]:
    """Name the nodes whose NoSchedule taints are all tolerated, in sorted order.

    A toleration covers a taint with the same key and the same value. Only NoSchedule blocks here. In a real
    cluster an untolerated NoExecute taint keeps a pod out too, and evicts those already there, while
    PreferNoSchedule lowers the node's score. `explain` models all three.

    Parameters
    ----------
    nodes : list of dict
        Each ``{"name": ..., "taints": [(key, value, effect), ...]}``.
    tolerations : list of tuple
        Each ``(key, value)``.

    Returns
    -------
    list of str

    Raises
    ------
    InputError
        If a node, taint or toleration has another shape, or an effect is misspelt.

    Examples
    --------
    >>> nodes = [{"name": "gpu-1", "taints": [("gpu", "true", "NoSchedule")]}, {"name": "cpu-1", "taints": []}]
    >>> schedulable_nodes(nodes, [])
    ['cpu-1']
    >>> schedulable_nodes(nodes, [("gpu", "true")])
    ['cpu-1', 'gpu-1']
    """
    pairs = (_parts(toleration, "(key, value)") for toleration in tolerations)
    # In a real toleration an empty key or a missing value is a wildcard. Here they match literally.
    given = tuple(Toleration(key, "" if value is None else value) for key, value in pairs if key)
    return sorted(_name(node) for node in nodes if not untolerated(_taints(node), given, (NO_SCHEDULE,)))


def _name(node: Any) -> str:
    if not isinstance(node, Mapping) or "name" not in node:
        raise InputError(f"A node is a dict like {{'name': 'n1', 'taints': []}}, not {node!r}.")
    name: str = node["name"]
    return name


def _taints(node: Mapping[str, Any]) -> list[Taint]:
    name, taints = _name(node), []
    for taint in node.get("taints") or ():
        key, value, effect = _parts(taint, "(key, value, effect)")
        if effect not in EFFECTS:
            raise InputError(f"{effect!r} on {name} is not an effect.{suggestion(str(effect), EFFECTS)}")
        taints.append(Taint(key, "" if value is None else value, effect))
    return taints


def _parts(given: Any, shape: str) -> Sequence[Any]:
    if not isinstance(given, tuple | list) or len(given) != shape.count(",") + 1:
        raise InputError(f"Expected {shape}, not {given!r}.")
    return given
