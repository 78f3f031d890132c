"""Where in a file a value came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kubeplace.core.io.files.yaml import Repeat, Spelling, spelling_of
from kubeplace.core.model import Path


@dataclass(eq=False, slots=True)
class Piece:
    """A stretch of a file that was parsed as one value: a document, or one entry of a long list."""

    file: str | None
    text: str = ""
    first_line: int = 1
    repeats: Sequence[Repeat] = ()
    _spelling: Spelling | None = None

    @property
    def spelling(self) -> Spelling:
        if self._spelling is None:
            self._spelling = spelling_of(self.text, self.first_line)
        return self._spelling

    def line_of(self, path: Path) -> int | None:
        """The line of the value at `path`, or of the nearest one around it."""
        if not self.text:
            return None
        lines = self.spelling.lines
        around = (lines[path[:length]] for length in range(len(path), 0, -1) if path[:length] in lines)
        return next(around, None) or min(lines.values(), default=self.first_line)


class Origin(NamedTuple):
    """The place of a value in its piece."""

    piece: Piece
    path: Path = ()

    @property
    def file(self) -> str | None:
        return self.piece.file

    def line(self, *path: str | int) -> int | None:
        return self.piece.line_of(self.path + path)

    def letter(self, *path: str | int) -> str | None:
        """The y or n that is written at `path` without quotes."""
        return self.piece.spelling.letters.get(self.path + path)

    def at(self, *path: str | int) -> "Origin":
        return Origin(self.piece, self.path + path)

    def without_text(self) -> "Origin":
        return Origin(Piece(self.file))

    def repeats(self) -> list[Repeat]:
        depth = len(self.path)
        return [r._replace(path=r.path[depth:]) for r in self.piece.repeats if r.path[:depth] == self.path]


class Parsed(NamedTuple):
    """A document, or an entry of a long list, which comes before the rest of its document."""

    value: Any
    origin: Origin
    list_so_far: dict[str, Any] | None = None  # for an entry: the fields of its list that came before `items`


NOWHERE = Origin(Piece(None))
