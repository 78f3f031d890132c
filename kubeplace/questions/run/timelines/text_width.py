"""Measures and fits the text of the timelines, which is set in Helvetica or Arial. Those have the same widths.

`core.display.width_of` is for the reader's system font, and has to allow for wide ones. Used here, it would shorten
captions that do fit.
"""

from collections.abc import Sequence

from kubeplace.questions.run.timelines.figure import TEXT_SIZE

_WIDTHS = {
    character: width
    for characters, width in (
        ("ijl'|", 0.23),
        (" ft.,:;/!I[]·", 0.28),
        ('r-()"', 0.34),
        ("cksvxyzJ", 0.5),
        ("abdeghnopqu0123456789_=", 0.56),
        ("w", 0.73),
        ("mM", 0.84),
    )
    for character in characters
}
_MIN_CAPTION = 14  # characters; a caption that is cut shorter is useless


def width_of(words: str, size: float = TEXT_SIZE, bold: bool = False) -> float:
    shares = sum(_WIDTHS.get(c, 0.72 if c.isascii() and c not in "W@%" else 1.0) for c in words)
    return shares * size * (1.1 if bold else 1.02)


def fitted(choices: Sequence[str], room: float) -> str:
    """The first choice that fits. The last two may be truncated if enough is left. Empty if there is no room."""
    for words in choices[:-1]:
        if width_of(words) <= room:
            return words
    if len(choices) > 1 and len(cut := _cut(choices[-2], room)) >= len(choices[-1]) + _MIN_CAPTION:
        return cut
    return _cut(choices[-1], room) if choices else ""


def _cut(words: str, room: float) -> str:
    if width_of(words) <= room:
        return words
    words = words[: int(room / 3)]
    while len(words) >= _MIN_CAPTION and width_of(f"{words}…") > room:
        words = words[:-1]
    return f"{words.rstrip()}…" if len(words) >= _MIN_CAPTION else ""


def wrapped(words: str, room: float, size: float = TEXT_SIZE, bold: bool = False) -> list[str]:
    lines: list[str] = []
    for word in words.split():
        if lines and width_of(f"{lines[-1]} {word}", size, bold) <= room:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines
