"""CEL selectors: whether one matches a device."""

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
