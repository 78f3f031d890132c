"""Read instance types and their prices from the user's tables and from AWS's description."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from kubeplace.core.cluster.instance_types import at_prices, merged_prices, prices_of
from kubeplace.core.io import (
    PriceList,
    Table,
    is_file,
    named_stream,
    read_ec2_types,
    read_price_table,
    read_text,
    read_type_table,
)
from kubeplace.core.model import CPU, InstanceType, InstanceTypes, Note
from kubeplace.errors import InputError

_PRICES_ALONE = "Prices alone go beside a file of types, or to `with_prices`."
Tables: TypeAlias = "Table | Sequence[Table]"


class _FromEc2(NamedTuple):
    response: Any
    file: str


def read_instance_types(sources: Tables) -> InstanceTypes:
    """Read tables and the JSON of ``aws ec2 describe-instance-types``, as files or already parsed.

    Of several, AWS's JSON decides a type's size, and else the first table that has it. The last decides its price.
    """
    types: dict[str, InstanceType] = {}
    prices, notes = PriceList(), list[Note]()
    for source in (each := list(map(_read_once, _each_of(sources)))):
        if isinstance(source, _FromEc2):
            found, remarks = read_ec2_types(*source)
            types |= {kind.name: kind for kind in found}
        else:
            own, has_sizes, remarks = read_price_table(source()) if len(each) > 1 else ({}, True, [])
            found, remarks = _sized_types(source) if has_sizes else ([], remarks)
            types |= {kind.name: kind for kind in found if kind.name not in types}
            prices = merged_prices(prices, own)
        notes += remarks
    if not types:
        raise InputError(f"The tables give no sizes. {_PRICES_ALONE}", field="instance_types")
    return [at_prices(kind, prices_of(kind) | prices.get(kind.name.lower(), {})) for kind in types.values()], notes


def read_prices(sources: Tables) -> tuple[PriceList, list[Note]]:
    """The prices in whatever `read_instance_types` takes, or in tables of prices alone."""
    prices, notes = PriceList(), list[Note]()
    for source in map(_read_once, _each_of(sources)):
        if not isinstance(source, _FromEc2):
            own, _, remarks = read_price_table(source())
            prices, notes = merged_prices(prices, own), notes + remarks
    if not prices:
        problem = "No price was given. Give a table with `name`, and `price` or `spot_price`, for an hour."
        raise InputError(" ".join([problem, *notes]))
    return prices, notes


def _each_of(sources: Any) -> Sequence[Table]:
    """A list is one table if its items are rows, and else several sources."""
    if isinstance(sources, list | tuple) and any(not isinstance(s, Mapping) or _is_from_ec2(s) for s in sources):
        return sources
    return [sources]


def _read_once(source: Table) -> _FromEc2 | Callable[[], Table]:
    """AWS's JSON, or a function that gives the table afresh, since an open file can be read only once."""
    if _is_from_ec2(source):
        return _FromEc2(source, "the instance types")
    if not is_file(source):
        return lambda: source
    file, text = read_text(source)
    if not text.lstrip().startswith(("{", "[")):
        return lambda: named_stream(text, file)
    try:
        return _FromEc2(json.loads(text), file)
    except json.JSONDecodeError as error:
        raise InputError(f"is not valid JSON: {error.msg}.", file=file, line=error.lineno) from None
    except RecursionError:
        raise InputError("is nested too deeply.", file=file) from None


def _sized_types(table: Callable[[], Table]) -> InstanceTypes:
    try:
        return read_type_table(table())
    except InputError as error:
        if error.field == CPU and error.line is None and not read_price_table(table())[1]:
            error.args = (f"{error} {_PRICES_ALONE}",)
        raise


def _is_from_ec2(source: Any) -> bool:
    if isinstance(source, Mapping):
        return "InstanceTypes" in source
    return isinstance(source, Sequence) and any(isinstance(row, Mapping) and "VCpuInfo" in row for row in source[:1])
