"""Reads the scenario file of ``kubeplace simulate``. The format must stay backward compatible, so only add to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kubeplace.addons.cluster_autoscaler import SHAPE, Autoscaler, NodeGroup
from kubeplace.addons.karpenter import Karpenter
from kubeplace.core.io import decode, refuse_unknown, whole
from kubeplace.core.model import Obj, duration
from kubeplace.core.simulation import NodeAutoscaler, read_actions, within
from kubeplace.errors import InputError

VERSION = 1

_KEYS = ("version", "about", "actions", "until", "jobs", "autoscaler", "seed", "startup", "karpenter")
_GROUP_KEYS = ("name", "template", "min", "max", "price", "zone", "boot", *SHAPE)


def read_scenario(path: str) -> dict[str, Any]:
    """Read a scenario file into the keyword arguments of `simulate`."""
    with in_file(path):
        if Path(path).is_dir():
            raise InputError("is a folder. A scenario is one YAML or JSON file.")
        documents = [document for document, _ in decode.objects(path)]
        if documents and all("do" in document for document in documents):
            documents = [{"actions": documents}]  # the file is a bare list of actions
        if len(documents) != 1:
            raise InputError("must be one map, with keys such as actions and until.")
        given = {key: value for key, value in documents[0].items() if value is not None}
        if str(version := given.get("version", VERSION)) != str(VERSION):
            raise InputError(f"is {version!r}, and this kubeplace reads version {VERSION}.", field="version")
        refuse_unknown(documents[0], _KEYS, "A scenario")
        read_actions(actions := _as_list(given.get("actions", []), "actions"))
        if not isinstance(jobs := given.get("jobs"), str | list | None):
            raise InputError("must be the path of a CSV file or of finished pods, or a list of rows.", field="jobs")
        return {
            "actions": actions,
            "until": duration(given["until"], "until") if "until" in given else None,
            "jobs": Path(path).parent / jobs if isinstance(jobs, str) else jobs,
            "autoscaler": _node_autoscaler(documents[0], Path(path).parent),
            "seed": whole(given.get("seed", 0), "seed"),
            "startup": given.get("startup"),
        }


@contextmanager
def in_file(path: str | None, outer: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise within(error, outer, path) from None


def _node_autoscaler(document: Obj, folder: Path) -> NodeAutoscaler | None:
    """The autoscaler that the scenario names. A key with no value selects that autoscaler with its defaults."""
    if "karpenter" not in document:
        return _autoscaler(document["autoscaler"] or {}, folder) if "autoscaler" in document else None
    if "autoscaler" in document:
        raise InputError("cannot be given together with autoscaler. A run has one of the two.", field="karpenter")
    return _karpenter(document["karpenter"] or {}, folder)


def _karpenter(given: object, folder: Path) -> Karpenter:
    with in_file(None, "karpenter"):
        settings = _as_map(given, ("instance_types", "boot", "flags"), "Karpenter")
        table, flags = _instance_types(settings, folder), settings.get("flags", {})
        if not isinstance(flags, dict) or {"instance_types", "boot", "self"} & flags.keys():
            raise InputError("must be a map of Karpenter's flags, such as preference-policy: Ignore.", field="flags")
        return Karpenter(table, settings.get("boot", 60), **{str(name): value for name, value in flags.items()})


def _autoscaler(given: object, folder: Path) -> Autoscaler:
    with in_file(None, "autoscaler"):
        settings = _as_map(given, ("groups", "instance_types", "boot", "flags"), "The autoscaler")
        if not isinstance(flags := settings.get("flags", {}), dict) or {"groups", "boot", "self"} & flags.keys():
            raise InputError("must be a map of the autoscaler's flags, such as scan-interval: 10s.", field="flags")
        return Autoscaler(_groups(settings, folder), settings.get("boot", 180), **flags)


def _groups(settings: dict[str, Any], folder: Path) -> list[NodeGroup] | None:
    given = settings.get("groups")
    if isinstance(given, str) and (folder / given).is_file():
        return NodeGroup.from_eksctl(folder / given, _instance_types(settings, folder))
    if "instance_types" in settings:
        raise InputError("is only for groups that name an eksctl ClusterConfig file.", field="instance_types")
    if not isinstance(given, list | None):
        raise InputError("must be a list, or the path of an eksctl ClusterConfig.", field="groups")
    return None if given is None else [_group(position, group) for position, group in enumerate(given)]


def _instance_types(settings: dict[str, Any], folder: Path) -> Path | list[Any] | None:
    types = settings.get("instance_types")
    if not isinstance(types, str | list | None):
        raise InputError("must be the path of a CSV or JSON file, or a list of rows or paths.", field="instance_types")
    if isinstance(types, list):
        return [folder / each if isinstance(each, str) else each for each in types]
    return folder / types if isinstance(types, str) else types


def _group(position: int, given: object) -> NodeGroup:
    with in_file(None, f"groups[{position}]"):
        settings = _as_map(given, _GROUP_KEYS, "A node group")
        if "name" not in settings:
            raise InputError("is required.", field="name")
        return NodeGroup(**settings)


def _as_map(given: object, keys: tuple[str, ...], what: str) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise InputError(f"must be a map. {what} takes {', '.join(keys)}.")
    refuse_unknown(given, keys, what)
    return {key: value for key, value in given.items() if value is not None}


def _as_list(given: object, field: str) -> list[Any]:
    if not isinstance(given, list):
        raise InputError("must be a list.", field=field)
    return given
