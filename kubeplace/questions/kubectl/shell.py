"""The little of a shell's syntax that kubectl lines need. shlex reads the words, and no shell is ever started."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import dedent

from kubeplace.errors import InputError

# shlex drops the quotes, after which a quoted "|" looks like a pipe. So the operators are found first.
_PIECE = re.compile(
    r"""(?P<joint>\\[ \t]*\n)
      | (?P<text>'[^']*'|"(?:[^"\\]|\\.)*"|\\.)
      | (?P<comment>(?<![^\s;])\#[^\n]*)
      | <<-?[ \t]*(?P<marker>'[\w.-]+'|"[\w.-]+"|\\?[\w.-]+)
      | (?P<operator>&&|\|\||<<<|[\n;|&<>()'"])
      | (?P<plain>[\w \t=/:,.-]+|.)""",
    re.VERBOSE | re.DOTALL,
)
_SUBSTITUTION = re.compile(r"\\.|(`|\$[({]|\$[A-Za-z_0-9@*?#!$]\w*)", re.DOTALL)
_REFUSED = {
    **dict.fromkeys(("<", ">", "<<<"), "a redirect"),
    **dict.fromkeys("()", "a subshell"),
    "&": "a background job",
    "||": "an alternative",
}


@dataclass
class Stage:
    """One program of a pipeline."""

    words: list[str] = field(default_factory=list)
    here_document: str | None = None


@dataclass
class Pipeline:
    line: int
    needs_success: bool = False  # it follows &&
    stages: list[Stage] = field(default_factory=lambda: [Stage()])


def pipelines(script: str) -> Iterator[Pipeline]:
    """Raises InputError for any syntax that would need a real shell."""
    script = script.replace("\r\n", "\n").removeprefix("\ufeff") + "\n"
    found, text, position, line = [Pipeline(1)], "", 0, 1
    awaited: list[tuple[str, Stage]] = []
    while piece := _PIECE.match(script, position):
        start, position, kind, current = position, piece.end(), piece.lastgroup, found[-1]
        if kind in ("text", "plain"):
            if not text.strip() and len(current.stages) == 1:
                current.line = line
            if piece[0].startswith('"'):
                text += re.sub(r"\\(.)", _in_double_quotes, _without_substitutions(piece[0], line), flags=re.DOTALL)
            else:
                if piece[0] in ("$", "`"):
                    _without_substitutions(script[start : start + 80].split()[0], line)
                text += piece[0]
        elif kind == "marker":
            awaited.append((piece["marker"], current.stages[-1]))
        elif kind == "operator":
            _refuse(piece[0], line)
            words, text = shlex.split(text), ""
            current.stages[-1].words = words[1:] if words[:1] == ["$"] else words
            if piece[0] != "\n" and not words:
                raise InputError(f"{piece[0]!r} follows no command.", line=line)
            if piece[0] == "|":
                current.stages.append(Stage())
            elif words:
                found.append(Pipeline(line, needs_success=piece[0] == "&&"))
            while piece[0] == "\n" and awaited:
                marker, stage = awaited.pop(0)
                stage.here_document, position = _here_document(script, position, marker, line)
        line += script.count("\n", start, position)
    if text.strip() or len(found[-1].stages) > 1 or found[-1].needs_success:
        raise InputError("The last command is not finished.", line=found[-1].line)
    return (each for each in found if each.stages[0].words)


def _refuse(operator: str, line: int) -> None:
    if operator in "'\"":
        raise InputError(f"The quote {operator} is not closed.", line=line)
    if operator in _REFUSED:
        raise InputError(f"{operator!r} is {_REFUSED[operator]}, which needs a shell. None is started.", line=line)


def _without_substitutions(text: str, line: int) -> str:
    for found in _SUBSTITUTION.finditer(text):
        if found[1]:
            hint = "Write the value out, or keep it as text with single quotes or <<'EOF'."
            raise InputError(f"{found[1]!r} is a substitution, which needs a shell. {hint}", line=line)
    return text


def _in_double_quotes(escape: re.Match[str]) -> str:
    """The escapes that a shell knows and shlex does not."""
    return {"\n": "", "$": "$", "`": "`"}.get(escape[1], escape[0])


def _here_document(script: str, start: int, marker: str, line: int) -> tuple[str, int]:
    """Return the text and where it ends. It may be indented, as in a Python string."""
    word = marker.strip("'\"\\")
    end = re.compile(rf"^[ \t]*{re.escape(word)}[ \t]*\n", re.MULTILINE).search(script, start)
    if not end:
        raise InputError(f"The here-document has no last line {word}.", line=line)
    text = dedent(script[start : end.start()])
    if word == marker:
        text = re.sub(r"\\([$`\\])|\\\n", r"\1", _without_substitutions(text, line))
    return text, end.end()
