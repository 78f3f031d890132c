"""What a CEL selector reads and asks for, in words."""

import re

from kubeplace.core.model import CEL_TEXT

_DOMAIN = re.compile(r"device\.(?:attributes|capacity)\[[^\]]*\](?:\.\??(\w+)|\[\??\s*['\"](\w+)['\"]\s*\])")
_VALUE = r"""(?:quantity|semver)\(['"]([^'"]*)['"]\)"""
_WORDS = {
    rf"(\w+)\.compareTo\({_VALUE}\) *>= *0": r"\1 of \2 or more",
    rf"(\w+)\.compareTo\({_VALUE}\) *<= *0": r"\1 of \2 or less",
    rf"(\w+)\.(?:isGreaterThan\({_VALUE}\))": r"\1 above \2",
    rf"(\w+)\.(?:isLessThan\({_VALUE}\))": r"\1 below \2",
    rf"(\w+) *== *{_VALUE}": r"\1 of \2",
    r"(\w+) *== *": r"\1 ",
    r" *&& *": " and ",
    r" *\|\| *": " or ",
}


def names_read(expression: str) -> list[str]:
    """The attributes and capacities that an expression reads directly."""
    names = [dotted or quoted for dotted, quoted in _DOMAIN.findall(expression)]
    for variable in re.findall(r"cel\.bind\(\s*(\w+),\s*device\.\w+\[[^\]]*\]\s*,", expression):
        names += re.findall(rf"\b{variable}\.\??(\w+)", expression)
    return list(dict.fromkeys(names))


def in_words(expression: str) -> str:
    """Shorten a selector for a message.

    >>> in_words("device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('80Gi')) >= 0")
    'memory of 80Gi or more'
    """
    text = _DOMAIN.sub(lambda found: found[1] or found[2], " ".join(expression.split()))
    for pattern, words in _WORDS.items():
        text = re.sub(f"{pattern}|{CEL_TEXT}", lambda found, new=words: _reworded(found, new), text)  # type: ignore[misc]
    return text


def _reworded(found: re.Match[str], words: str) -> str:
    return found[0] if found[0][0] in "'\"" else found.expand(words)
