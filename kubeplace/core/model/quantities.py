"""Kubernetes quantities as exact integers: millicores for CPU, whole units for all else."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

from kubeplace.errors import InputError

Amounts = dict[str, int]

CPU = "cpu"
MEMORY = "memory"
STORAGE = "ephemeral-storage"
PODS = "pods"
GPU = "nvidia.com/gpu"

# Arrays cap capacities and requests at these, so that no score overflows and a huge request never fits.
MAX_CAPACITY, MAX_REQUEST = 2**53, 2**54

_PATTERN = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]{1,3})|([KMGTPE]i|[numkMGTPE]))?")
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {letter: Fraction(1000) ** power for power, letter in enumerate("num kMGTPE", -3)}
_MAX_AMOUNT = 10**30  # the API server accepts 1e999, which no float can hold
_MAX_LENGTH = 100


@lru_cache(maxsize=4096)
def parse(text: str) -> Fraction:
    """The exact value of a quantity such as ``1.5Gi``, ``250m`` or ``1e3``."""
    text = text.strip()
    match = _PATTERN.fullmatch(text) if 0 < len(text) <= _MAX_LENGTH else None
    if not match:
        raise InputError(f"{text[:_MAX_LENGTH]!r} is not a quantity. Write it like 2, 500m, 512Mi or 16Gi.")
    sign, whole, decimals, exponent, suffix = match.groups("")
    value = Fraction(int(whole + decimals or 0), 10 ** len(decimals)) * Fraction(10) ** int(exponent or 0)
    return value * (_BINARY.get(suffix) or _DECIMAL.get(suffix, 1)) * (-1 if sign == "-" else 1)


@lru_cache(maxsize=4096)
def amount(resource: str, text: str) -> int:
    """A quantity in the scheduler's unit for `resource`, rounded up."""
    return min(math.ceil(parse(text) * (1000 if resource == CPU else 1)), _MAX_AMOUNT)


def amounts(quantities: Mapping[str, str]) -> Amounts:
    return {resource: amount(resource, text) for resource, text in quantities.items()}


def refuse_missing_unit(text: str, size: Fraction, field: str | None = None) -> None:
    """Raise if an amount of memory or disk is so small that its unit must be missing.

    This is only for amounts that the user passes to kubeplace. A manifest may legally request 30 bytes.
    """
    if 0 < size < 2**20 and not re.search(r"[KkBb]", text):
        number = text.rstrip("m")
        unit = "Mi" if size < 1 or size > 512 else "Gi"
        raise InputError(f"{text} is only {float(size):,g} bytes. Did you mean {number}{unit}?", field=field)


def in_bytes(resource: str) -> bool:
    return resource in (MEMORY, STORAGE, "storage") or resource.startswith("hugepages-")


def is_extended(resource: str) -> bool:
    """Whether a device plugin or an operator, not Kubernetes itself, provides the resource."""
    return "/" in resource and "kubernetes.io/" not in resource


@lru_cache(maxsize=256)
def is_gpu(resource: str) -> bool:
    return resource.endswith("/gpu") or resource.startswith("gpu.intel.com/")


def gpus(held: Mapping[str, int]) -> int:
    return sum(map(held.__getitem__, filter(is_gpu, held)))


def quantity(resource: str, value: int) -> str:
    """The shortest exact spelling of an amount, for a manifest."""
    if resource == CPU:
        return f"{value}m" if value % 1000 else str(value // 1000)
    units = reversed(_BINARY.items()) if value and in_bytes(resource) else ()
    return next((f"{value // size}{suffix}" for suffix, size in units if value % size == 0), str(value))


@lru_cache(maxsize=4096)
def canonical(text: str) -> str:
    """A quantity as the API server writes it.

    >>> canonical("0.5"), canonical("1024Mi"), canonical("1.5Gi"), canonical("1000")
    ('500m', '1Gi', '1536Mi', '1k')
    """
    value = parse(text)
    units = [*reversed(_BINARY.items())] if text.strip().endswith("i") else []
    for suffix, size in (*units, *reversed(_DECIMAL.items())):
        if value and value % size == 0:
            return f"{value // size}{suffix.strip()}"
    return "0"


def readable(resource: str, value: int, digits: int = 2) -> str:
    """Format an amount for display: cores, or bytes rounded to `digits` decimals of a binary unit."""
    if resource == CPU:
        return _trimmed(value / 1000, 3)
    units = reversed(_BINARY.items()) if in_bytes(resource) else ()
    return next((_trimmed(value / size, digits) + suffix for suffix, size in units if value >= size), str(value))


def _trimmed(number: float, digits: int) -> str:
    text = f"{number:.{digits}f}"
    return text.rstrip("0").rstrip(".") if digits else text
