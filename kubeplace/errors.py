"""The errors that kubeplace raises."""

import os
import traceback
from collections.abc import Iterable
from difflib import get_close_matches

_PACKAGE = os.path.dirname(__file__) + os.sep


class KubeplaceError(Exception):
    """The base class of every error that kubeplace raises on purpose."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of the traceback: the message, and the user's own lines that led to it."""
        lines = [f"\x1b[1;31m{type(self).__name__}\x1b[0m: {self}"]
        if caller := _users_line(self):
            lines.append(f"  in {caller}")
        cause = self.__cause__
        if cause and not isinstance(cause, KubeplaceError) and (origin := _users_line(cause)):
            lines.append(f"  from {origin}")
        return lines


class InputError(KubeplaceError, ValueError):
    """A file, manifest, name or argument that cannot be used.

    Attributes
    ----------
    file, line, field
        Where the problem is, each None when it does not apply.
    """

    def __init__(
        self, problem: str, *, file: str | None = None, line: int | None = None, field: str | None = None
    ) -> None:
        place = ", ".join(part for part in (file, line and f"line {line}", field) if part)
        super().__init__(f"{place}: {problem}" if place else problem)
        self.file, self.line, self.field = file, line, field


def suggestion(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """Return a "Did you mean" sentence, or else `otherwise`, with a leading space so that it can end a message."""
    known = list(known)
    if len(known) > 2000:  # difflib is slow, and a typo leaves one half of a name intact
        half = len(word) // 2
        known = [name for name in known if name.startswith(word[:half]) or name.endswith(word[half:])][:2000]
    near = [name for name in known if name.lower() == word.lower()] or get_close_matches(word, known, n=1)
    return f" Did you mean {near[0]!r}?" if near else f" {otherwise}".rstrip()


def _users_line(error: BaseException) -> str | None:
    """The innermost line of a traceback that is neither kubeplace's nor a library's."""
    libraries = os.path.dirname(os.__file__) + os.sep
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.line and not frame.filename.startswith((_PACKAGE, libraries)) and "-packages" not in frame.filename:
            return f"line {frame.lineno}: {frame.line}"
    return None
