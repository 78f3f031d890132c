"""CEL selectors: whether one matches a device, and what it asks for in words."""

import marshal
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from kubeplace.core.model import CEL_TEXT, CelError, Obj, cel_quantity, cel_version, evaluate, fingerprint

# With any of these, an expression may read attributes that it does not name: a macro, a computed key, a whole map.
_READS_UNNAMED = re.compile(
    r"\b(all|exists\w*|filter|map|size|transform\w+)\b|[+{]|[\w)\]]\s*\[(?!\??\s*('|\d))|[^'\s]\s+in\s+[^\[\s]"
    r"|(attributes|capacity)(\[[^\]]*\])?\s*[=!]="
)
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


def words_in(expressions: Iterable[str]) -> frozenset[str] | None:
    """A set that has the name of every attribute that the expressions read. None if they may read any."""
    words: set[str] = set()
    for expression in expressions:
        if _READS_UNNAMED.search(re.sub(CEL_TEXT, "''", expression)):
            return None
        words.update(re.findall(r"\w+", expression))
    return frozenset(words)


def relevant(attributes: Obj, words: frozenset[str] | None) -> Obj:
    """Leave out the attributes that are not read. Most devices differ only in those, such as their UUID."""
    if words is None:
        return attributes
    return {name: value for name, value in attributes.items() if name.rpartition("/")[2] in words}


def verdict(expression: str, driver: str, device: Obj) -> bool | str:
    """Whether a selector matches a device's manifest, or the error that it raises."""
    attributes = relevant(device.get("attributes", {}), _words_of(expression))
    is_shared = device.get("allowMultipleAllocations", False)
    return _verdict(expression, driver, fingerprint([attributes, device.get("capacity", {}), is_shared]))


@lru_cache(maxsize=1024)
def _words_of(expression: str) -> frozenset[str] | None:
    return words_in([expression])


@lru_cache(maxsize=2**16)
def _verdict(expression: str, driver: str, device: bytes) -> bool | str:
    attributes, capacity, is_shared = marshal.loads(device)
    variable = {
        "driver": driver,
        "attributes": _by_domain(driver, {name: _cel_value(value) for name, value in attributes.items() if value}),
        "capacity": _by_domain(driver, {name: cel_quantity(each["value"]) for name, each in capacity.items()}),
        "allowMultipleAllocations": is_shared,
    }
    try:
        result = evaluate(expression, {"device": variable})
    except CelError as error:
        return re.sub(r'^Key not found in map *: *"?([^"]*)"?', r"no such key: \1", str(error))
    return result if isinstance(result, bool) else "the result is not true or false"


def _cel_value(attribute: Obj) -> Any:
    return cel_version(attribute["version"]) if "version" in attribute else next(iter(attribute.values()))


def _by_domain(driver: str, values: Obj) -> Obj:
    domains: Obj = {}
    for qualified, value in values.items():
        domain, _, name = qualified.rpartition("/")
        domains.setdefault(domain or driver, {})[name] = value
    return domains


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
