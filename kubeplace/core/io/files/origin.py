"""Where in a file a value came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kubeplace.core.io.files.yaml import DuplicateKeys, SourceMap, source_map_of
from kubeplace.core.model import Path


@dataclass(eq=False, slots=True)
class Piece:
    """A part of a file that was parsed as one value: a document, or one entry of a long list."""

    file: str | None
    text: str = ""
    first_line: int = 1
    duplicates: Sequence[DuplicateKeys] = ()
    _source_map: SourceMap | None = None

    @property
    def source_map(self) -> SourceMap:
        if self._source_map is None:
            self._source_map = source_map_of(self.text, self.first_line)
        return self._source_map

    def line_of(self, path: Path) -> int | None:
        """The line of the value at `path`, or of its nearest ancestor."""
        if not self.text:
            return None
        lines = self.source_map.lines
        ancestors = (lines[path[:length]] for length in range(len(path), 0, -1) if path[:length] in lines)
        return next(ancestors, None) or min(lines.values(), default=self.first_line)


class Origin(NamedTuple):
    """The location of a value: its `Piece` of the file, and its path within that."""

    piece: Piece
    path: Path = ()

    @property
    def file(self) -> str | None:
        return self.piece.file

    def line(self, *path: str | int) -> int | None:
        return self.piece.line_of(self.path + path)

    def letter(self, *path: str | int) -> str | None:
        """The unquoted y or n at `path`, if there is one."""
        return self.piece.source_map.bare_letters.get(self.path + path)

    def at(self, *path: str | int) -> "Origin":
        return Origin(self.piece, self.path + path)

    def without_text(self) -> "Origin":
        return Origin(Piece(self.file))

    def duplicates(self) -> list[DuplicateKeys]:
        depth = len(self.path)
        return [r._replace(path=r.path[depth:]) for r in self.piece.duplicates if r.path[:depth] == self.path]


class Parsed(NamedTuple):
    """A document, or an entry of a long list. The entries are yielded before the rest of their document."""

    value: Any
    origin: Origin
    list_so_far: dict[str, Any] | None = None  # for an entry: the fields of its list that came before `items`


NOWHERE = Origin(Piece(None))
