"""Parse actions from plain data, and report which action an error is in."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeAlias

from kubeplace.core.io import MAX_DEPTH, TOO_DEEP
from kubeplace.core.simulation.actions import on_nodes, on_objects
from kubeplace.core.simulation.actions.apply import ApplyAction
from kubeplace.core.simulation.actions.base import Action
from kubeplace.core.simulation.actions.traffic import TrafficAction
from kubeplace.errors import InputError, suggestion

Time: TypeAlias = float | str | timedelta
Actions: TypeAlias = Mapping[str, Any] | Iterable["Actions"]

_CLASSES: tuple[type[Action], ...] = (
    on_nodes.TaintAction,
    on_nodes.LabelAction,
    on_nodes.ConditionAction,
    on_nodes.CordonAction,
    on_nodes.UncordonAction,
    on_nodes.DrainAction,
    on_nodes.FailAction,
    on_nodes.NotReadyAction,
    on_nodes.RecoverAction,
    on_nodes.ReplaceNodesAction,
    on_objects.ScaleAction,
    on_objects.RestartAction,
    on_objects.UseAction,
    TrafficAction,
    ApplyAction,
    on_objects.DeleteAction,
)
VERBS = {action.verb: action for action in _CLASSES}


def read_actions(given: Actions | None) -> list[Action]:
    """The actions in order of time, and within one second in the order given."""
    actions = []
    for position, entry in enumerate(_flattened(given if given is not None else ())):
        with locating_errors(position):
            actions.append(_read(position, entry))
    return sorted(actions, key=lambda action: action.time)


@contextmanager
def locating_errors(position: int) -> Iterator[None]:
    """Add the action's position to the field of any InputError."""
    try:
        yield
    except InputError as error:
        raise within(error, f"actions[{position}]") from None


def within(error: InputError, outer: str = "", file: str | None = None) -> InputError:
    """The error, with its field placed inside `outer` and `file`."""
    place = str(InputError("", file=error.file, line=error.line, field=error.field))
    field = ".".join(filter(None, (outer, error.field))) or None
    return InputError(str(error).removeprefix(place), file=error.file or file, line=error.line, field=field)


def _flattened(given: object, depth: int = 0) -> Iterator[object]:
    if depth > MAX_DEPTH:
        raise InputError(f"are {TOO_DEEP}", field="actions")
    if isinstance(given, Mapping | str | bytes) or not isinstance(given, Iterable):
        yield given
    else:
        for entry in given:
            yield from _flattened(entry, depth + 1)


def _read(position: int, entry: object) -> Action:
    if not isinstance(entry, Mapping):
        raise InputError("must be a map like {'at': 60, 'do': 'drain', 'node': 'n1'}, or kp.at(60).drain('n1').")
    verb = entry.get("do")
    if not isinstance(verb, str) or verb not in VERBS:
        hint = suggestion(str(verb), VERBS, f"The verbs are {', '.join(VERBS)}.")
        raise InputError(f"{verb!r} is no action.{hint}" if verb else f"is required.{hint}", field="do")
    return VERBS[verb].read(position, entry)
