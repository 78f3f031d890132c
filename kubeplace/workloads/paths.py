"""Read and replace a value deep in a manifest, where some steps are positions in lists."""

from typing import Any

from kubeplace.model.objects import Path, replaced


def value_at(holder: Any, path: Path) -> Any:
    """The value, or an empty dict if a field on the way is missing."""
    for step in path:
        holder = holder[step] if isinstance(step, int) else holder.get(step, {})
    return holder


def with_value(holder: Any, path: Path, value: object) -> Any:
    """A copy with `value` at `path`, sharing all else. None removes a field."""
    step, rest = path[0], path[1:]
    if rest:
        value = with_value(value_at(holder, (step,)), rest, value)
    if isinstance(step, int):
        return [*holder[:step], value, *holder[step + 1 :]]
    return replaced(holder, step, value=value)
