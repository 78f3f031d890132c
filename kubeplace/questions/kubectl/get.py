"""``kubectl get`` and ``kubectl events``."""

import json
import re
from argparse import Namespace
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from kubeplace.core.model import Obj, dig
from kubeplace.errors import InputError
from kubeplace.questions.kubectl.layout import joined, pairs, serialized, table
from kubeplace.questions.kubectl.resources import EVENT, is_namespaced, name_of, selected
from kubeplace.questions.kubectl.session import Session
from kubeplace.questions.kubectl.status import with_status
from kubeplace.questions.kubectl.tables import row_of

COLUMNS = "custom-columns="
_STEP = re.compile(r"\.?((?:[\w/-]|\\\.)+)|\[(\*|\d+)\]")


def get(session: Session, args: Namespace) -> None:
    found, form = list(selected(session, args)), args.output or ""
    if args.sort_by:
        found.sort(key=lambda obj: _sort_key(session, obj, args.sort_by))
    if form in ("json", "yaml"):
        items = [with_status(session, obj) for obj in found]
        if len(args.targets) == 1 and args.targets[0].name:
            for item in items:
                session.say(serialized(item, form))
        else:
            listing = {"apiVersion": "v1", "kind": "List", "items": items, "metadata": {"resourceVersion": ""}}
            session.say(serialized(listing, form))
    elif form == "name":
        for obj in found:
            session.say(name_of(obj))
    elif found:
        by_kind = [list(group) for _, group in groupby(found, key=lambda obj: obj["kind"])]
        has_kinds = len(by_kind) > 1 or len({kind for kind, _ in args.targets}) > 1
        session.say("\n\n".join(_table(session, group, args, has_kinds) for group in by_kind))
    else:
        say_none_found(session, args)
    session.printed.sort(key=lambda line: not line[1])  # kubectl prints its errors last


def events(session: Session, args: Namespace) -> None:
    found = list(selected(session, args))
    for kind, name in args.subjects:
        found = [obj for obj in found if (obj["involvedObject"]["kind"], obj["involvedObject"]["name"]) == (kind, name)]
    if found:
        session.say(_table(session, found, args, has_kinds=False))
    else:
        session.warn(f"No events found{'' if args.all_namespaces else f' in {_namespace(args)} namespace'}.")


def _namespace(args: Namespace) -> str:
    return str(args.namespace or "default")


def say_none_found(session: Session, args: Namespace) -> None:
    if not session.errors and not args.ignore_not_found:
        is_scoped = not args.all_namespaces and any(is_namespaced(kind) for kind, _ in args.targets)
        session.warn(f"No resources found in {_namespace(args)} namespace." if is_scoped else "No resources found")


def _table(session: Session, found: list[Obj], args: Namespace, has_kinds: bool) -> str:
    rows = [list(_cells(session, obj, args, has_kinds)) for obj in found]
    header = [] if args.no_headers else [[name for name, _ in rows[0]]]
    return table([*header, *([value for _, value in row] for row in rows)])


def _cells(session: Session, obj: Obj, args: Namespace, has_kinds: bool) -> Iterator[tuple[str, object]]:
    if (args.output or "").startswith(COLUMNS):
        whole = with_status(session, obj)
        yield from ((name, joined(map(_as_go, _values(whole, path)))) for name, path in read_columns(args.output))
        return
    if args.all_namespaces and is_namespaced(obj["kind"]):
        yield "NAMESPACE", obj["metadata"]["namespace"]
    named = {"NAME": name_of(obj)} if has_kinds and obj["kind"] != EVENT else {}
    yield from (row_of(session, obj, args.output == "wide") | named).items()
    labels = dig(obj, "metadata", "labels")
    for key in (key for keys in args.label_columns or () for key in keys.split(",")):
        yield key.rpartition("/")[2].upper(), labels.get(key, "")
    if args.show_labels:
        yield "LABELS", joined(pairs(labels))


def read_columns(form: str) -> list[tuple[str, list[str]]]:
    columns = (column.partition(":") for column in form.removeprefix(COLUMNS).split(","))
    return [(name, read_path(path)) for name, _, path in columns]


def read_path(text: str) -> list[str]:
    """The steps of a JSONPath that has only names, ``[0]`` and ``[*]``."""
    if not (path := text.strip("{}")) or _STEP.sub("", path):
        raise InputError(f"{text!r} is not a path like .spec.taints[*].key.")
    return [name.replace("\\.", ".") or index for name, index in _STEP.findall(path)]


def _values(value: Any, path: list[str]) -> list[Any]:
    if not path:
        return [] if value == [] else [value]
    step, rest = path[0], path[1:]
    if isinstance(value, list):
        entries = value if step == "*" else value[int(step) :][:1] if step.isdecimal() else []
        return [found for entry in entries for found in _values(entry, rest)]
    return _values(value[step], rest) if isinstance(value, dict) and step in value else []


def _sort_key(session: Session, obj: Obj, path: list[str]) -> tuple[float, str]:
    if path == ["metadata", "creationTimestamp"] and obj["kind"] != EVENT:
        return -session.age_of(obj), ""
    value = next(iter(_values(with_status(session, obj), path)), "")
    return (value, "") if isinstance(value, int | float) else (0, str(value))


def _as_go(value: object) -> str:
    if isinstance(value, dict):
        return f"map[{' '.join(f'{key}:{_as_go(value[key])}' for key in sorted(value))}]"
    if isinstance(value, list):
        return f"[{' '.join(map(_as_go, value))}]"
    return value if isinstance(value, str) else json.dumps(value)
