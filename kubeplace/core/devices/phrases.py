"""Selectors and devices in words."""

import re
from collections.abc import Iterable

from kubeplace.core.devices.claims import Request
from kubeplace.core.devices.slices import Device
from kubeplace.core.model import CEL_TEXT, MEMORY, readable

_DOMAIN = re.compile(r"device\.(?:attributes|capacity)\[[^\]]*\](?:\.\??(\w+)|\[\??\s*['\"](\w+)['\"]\s*\])")
_VALUE = r"""(?:quantity|semver)\(['"]([^'"]*)['"]\)"""
_TEXT = r"""('[^']*'|"[^"]*")"""
_WORDS = {
    r"(\w+)\.orValue\(''\)": r"\1",
    rf"(\w+)\.compareTo\({_VALUE}\) *>= *0": r"\1 of \2 or more",
    rf"(\w+)\.compareTo\({_VALUE}\) *<= *0": r"\1 of \2 or less",
    rf"(\w+)\.compareTo\({_VALUE}\) *== *0": r"\1 of \2",
    rf"(\w+)\.isGreaterThan\({_VALUE}\)": r"\1 above \2",
    rf"(\w+)\.isLessThan\({_VALUE}\)": r"\1 below \2",
    rf"(\w+) *== *{_VALUE}": r"\1 of \2",
    rf"(?<![!\w.])(\w+)\.contains\({_TEXT}\)": r"\2 in \1",
    r"(\w+) *== *": r"\1 ",
    r" *&& *": " and ",
    r" *\|\| *": " or ",
}
# Kubernetes has no standard attribute for these. A partition's profile says more than the model that it is cut from.
_MODEL_ATTRIBUTES = ("profile", "productName", "model", "product", "family")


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


def wish(request: Request) -> str:
    """What a request asks for, such as "2 with memory of 80Gi or more"."""
    terms = [*map(in_words, request.selectors)]
    terms += [f"a share of {readable(MEMORY if n >= 2**20 else '', round(n))} {name}" for name, n in request.capacity]
    what = f"with {' and '.join(terms)}" if terms else f"of class {request.device_class}"
    return f"{request.number or 'all devices'} {what}"


def properties(device: Device) -> dict[str, str]:
    """A device's attributes and capacities by their bare names. Only text is in quotes, as in a selector."""
    found = {}
    for part in ("attributes", "capacity"):
        for name, entry in device.manifest.get(part, {}).items():
            kind, value = ("value", entry["value"]) if "value" in entry else next(iter(entry.items()), ("", ""))
            shown = repr(value) if kind == "string" else str(value).lower() if kind == "bool" else str(value)
            found[name.rpartition("/")[2]] = shown
    return found


def values_of(name: str, devices: Iterable[Device]) -> list[str]:
    """The distinct values that the devices have for an attribute or a capacity."""
    return list(dict.fromkeys(filter(None, (properties(device).get(name) for device in devices))))


def model_of(device: Device) -> tuple[str | None, str]:
    """The attribute that names a device's model, and its value. Without one, None and the driver."""
    attributes = device.manifest.get("attributes", {})
    for name in _MODEL_ATTRIBUTES:
        if (entry := attributes.get(name) or attributes.get(f"{device.id[0]}/{name}")) and "string" in entry:
            return name, entry["string"]
    return None, device.id[0]


def _reworded(found: re.Match[str], words: str) -> str:
    return found[0] if found[0][0] in "'\"" else found.expand(words)
