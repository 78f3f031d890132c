"""Parse numbers, amounts, durations and dates as people and spreadsheets write them. Ambiguous values are errors.

pandas.to_numeric is not enough: it must be given the decimal mark, and it does not handle units.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime
from fractions import Fraction
from functools import cache, partial

from kubeplace.core.io.tables.sheets import Sheet
from kubeplace.core.model import CPU, MEMORY, SECONDS_IN, parse_duration, quantities, refuse_ambiguous_clock
from kubeplace.errors import InputError

_NUMERIC_COLUMNS = ("cpu", "memory", "gpu", "price", "submit", "duration", "count", "replicas", "priority", "pods")
_NUMBER = re.compile(r"([+-]?[.,]?\d(?:[\d.,'\u2019]|\s(?=\d{3}\b))*(?:[eE][+-]?\d{1,3})?)\s*([^\W\d]*)", re.A)
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:(?:\{mark}\d\d)*\{mark}\d{{3}})+") for mark in ".,"}
_CURRENCY = re.compile(r"(US)?\$|[€£¥₹]|(?<![a-z])(USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)(?![a-z])", re.I)
_PER_HOUR = re.compile(r"(/\s*|(?<![a-z])(per|an) )(h|hrs?|hours?)$|(?<![a-z])hourly$", re.I)
_OTHER_PERIOD = re.compile(
    r"sec|min|da(y|ily)|week|month|quarter|year|annu|\b(wk|mo|mon|mth|p\W?a)\b|yr|(/|per )\s*[smdwy]\b|\d\d\W?h", re.I
)
_CPU_UNITS = dict.fromkeys(("", "core", "cores", "cpu", "cpus", "vcpu", "vcpus"), 1000)
_CPU_UNITS |= dict.fromkeys(("m", "milli", "millicores"), 1)
_SERIAL_DATE = re.compile(r"4\d{4}([.,]\d+)?")  # 2009 to 2036, in a cell that has lost its date format
_FROM_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}  # as East Asian keyboards type
_SINCE_START = "a time since the start"
_YES, _NO = ("true", "yes", "y", "x", "1", "wahr", "vrai"), ("false", "no", "n", "0", "falsch", "faux")


class Cells:
    """Parses the cells of one sheet. Other cells of the sheet decide an ambiguous decimal mark or date order."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        texts = {text for name in _NUMERIC_COLUMNS for text in sheet.column(name).values()}
        numbers = (_NUMBER.fullmatch(_plain(text)) for text in texts)
        marks = {_decimal_mark(number[1]) for number in numbers if number} - {None}
        self._decimal = marks.pop() if len(marks) == 1 else None

    def number(self, text: str) -> tuple[Fraction, str]:
        """The value, and the unit that follows it."""
        match = _NUMBER.fullmatch(_plain(text)) if len(text) < 60 else None
        if not match:
            raise InputError(f"{text!r} is not a number.")
        digits = re.sub(r"[\s'\u2019]", "", match[1])
        mark = _decimal_mark(digits) or self._decimal
        if mark is None and ("," in digits or ("." in digits and self._sheet.delimiter == ";")):
            whole, part = re.split(r"[.,]", digits)
            integer, decimal = f"{whole}{part}", f"{whole}.{part}".rstrip("0").rstrip(".")
            exact = decimal if len(decimal) < len(digits) else f"{decimal}0"  # three decimals would look grouped again
            problem = f"could mean {integer} or {decimal}, and no other cell shows the decimal mark."
            raise InputError(f"{text!r} {problem} Write {integer} for the first, or {exact} for the second.")
        whole, _, part = digits.partition(mark or ".")
        group = "." if mark == "," else ","
        whole = whole.replace(group, "") if _GROUPED[group].fullmatch(whole) else whole
        try:
            return Fraction(f"{whole}.{part}" if part else whole), match[2]
        except ValueError:
            raise InputError(f"{text!r} is not a number.") from None

    def integer(self, text: str) -> int:
        value, unit = self.number(text)
        if value.denominator != 1 or unit or abs(value) >= 2**31:
            raise InputError(f"{text!r} is not a whole number of at most nine digits.")
        return int(value)

    def count(self, text: str) -> int:
        return int(_at_least_zero(self.integer(text), text))

    def price(self, text: str) -> float:
        heading = self._sheet.units["price"]
        if _OTHER_PERIOD.search(heading):
            raise InputError(f"{text!r} is not a price per hour, as its heading says {heading!r}.")
        value, unit = (0, text) if _OTHER_PERIOD.search(_plain(text)) else self.number(text)
        if unit:
            raise InputError(f"{text!r} is not a price per hour.")
        return _at_least_zero(value, text)

    def cpu(self, text: str) -> str:
        value, unit = self.number(text)
        unit = unit or self._sheet.units["cpu"]
        if unit.lower() not in _CPU_UNITS:
            raise InputError(f"{text!r} is not an amount of CPU. Write cores, like 2 or 0.5, or millicores, like 500m.")
        _at_least_zero(value, text)
        return quantities.quantity(CPU, -(-value * _CPU_UNITS[unit.lower()] // 1))

    def memory(self, text: str) -> str:
        value, unit = self.number(text)
        unit = unit or self._sheet.units["memory"]
        if unit == "m":
            raise InputError(f"{text!r} means thousandths of a byte to Kubernetes. Write Mi for mebibytes.")
        match = re.fullmatch(r"(?:([kmgtpe])(i?))?(?:b|bytes?)?", unit.lower())
        if not match:
            raise InputError(f"{text!r} is not an amount of memory. Write it like 512Mi or 16Gi.")
        _at_least_zero(value, text)
        size = (1024 if match[2] else 1000) ** " kmgtpe".index(match[1] or " ")
        quantities.refuse_missing_unit(text, value * size)
        return quantities.quantity(MEMORY, -(-value * size // 1))

    def duration(self, text: str) -> float:
        refuse_ambiguous_clock(text)
        if (seconds := self._seconds(text, "duration")) is None:
            raise InputError(f"{text!r} is not a duration. Write seconds, or like 90m, 1h30m or 1:30:00.")
        return seconds

    def submissions(self) -> dict[int, float]:
        """Each row's `submit` in seconds. Dates count from the earliest."""
        sheet, texts = self._sheet, self._sheet.column("submit")
        if not texts:
            return {}
        read = cache(partial(self._submit_time, day_first=day_comes_first(list(set(texts.values())))))
        times = {row: sheet.get(row, "submit", read, None) for row in texts}
        first = min(times)
        first_form = times[first][1]
        for row, (_, form) in times.items():
            if form != first_form:
                raise sheet.error(row, "submit", f"is {form}, while row {first} has {first_form}.")
        if not sheet.units["submit"]:
            self._check_for_dates_as_numbers(texts)
        start = 0.0 if first_form == _SINCE_START else min(seconds for seconds, _ in times.values())
        return {row: seconds - start for row, (seconds, _) in times.items()}

    def _check_for_dates_as_numbers(self, texts: dict[int, str]) -> None:
        sheet, first = self._sheet, min(texts)
        if all(len(text) <= 10 and compact_date(text) for text in texts.values()):
            problem = "could be seconds or a date. Write dates like 2024-02-13, or head the column 'submit (s)'."
            raise sheet.error(first, "submit", f"{texts[first]} {problem}")
        if all(map(_SERIAL_DATE.fullmatch, texts.values())):
            problem = "could be seconds or a spreadsheet's day number. Format it as a date, or head it 'submit (s)'."
            if any(self.number(text)[0] % 1 for text in texts.values()):
                raise sheet.error(first, "submit", f"{texts[first]} {problem}")
            sheet.note(list(texts), "submit", f"{texts[first]} is read as seconds, but {problem}")

    def _submit_time(self, text: str, day_first: bool | None) -> tuple[float, str]:
        """The seconds in a `submit` cell, and a description of its format."""
        if not self._sheet.units["submit"] and (time := from_long_number(text)):
            return time
        if (seconds := self._seconds(text, "submit")) is None:
            date = parse_date(text, day_first)
            form = "a date with a time zone" if date.tzinfo else "a date without a time zone"
            return date.replace(tzinfo=date.tzinfo or UTC).timestamp(), form
        if seconds >= 10 * UNIX_TIMES_START:
            hint = "Write a date like 2024-02-13 14:30, or Unix time in full, under a heading with no unit."
            raise InputError(f"{text!r} is too large for seconds, and may be a date that has lost digits. {hint}")
        return seconds, "a Unix time" if seconds >= UNIX_TIMES_START else _SINCE_START

    def _seconds(self, text: str, column: str) -> float | None:
        text = _plain(text).lower()
        if _NUMBER.fullmatch(text) and not SHORT_DATE.fullmatch(text):
            value, unit = self.number(text)
            length = SECONDS_IN.get(unit or self._sheet.units[column].lower() or "s")
            return _at_least_zero(value * length, text) if length else None
        return parse_duration(text)


def flag(text: str) -> bool:
    if text.lower() not in _YES + _NO:
        raise InputError(f"{text!r} is neither true nor false.")
    return text.lower() in _YES


def _plain(text: str) -> str:
    words = _CURRENCY.sub("", text.translate(_FROM_FULL_WIDTH)).replace("\u2212", "-").split()
    return _PER_HOUR.sub("", " ".join(words)).rstrip()


def _at_least_zero(value: Fraction | float, text: str) -> float:
    if not 0 <= value < 2**63:
        raise InputError(f"{text!r} is {'negative' if value < 0 else 'too large'}.")
    return float(value)


def _decimal_mark(digits: str) -> str | None:
    """The decimal mark that a number must be using. None if it does not show one, as with 1,234 or 12."""
    marks = re.findall(r"[.,]", digits)
    if not marks or SHORT_DATE.fullmatch(digits):
        return None
    if len(marks) == 1 and _GROUPED[marks[0]].fullmatch(digits):
        return None
    last = str(marks[-1])
    if marks.count(last) == 1:
        return last
    return "," if last == "." else "."  # a mark that repeats groups thousands


SHORT_DATE = re.compile(r"(\d\d?)([./-])\s?(\d\d?)\2\s?(\d{4}|\d\d)\b,?(.*)")
UNIX_TIMES_START = 1e9  # seconds, which is 2001. No replay lasts those 31 years.

_YEAR = re.compile(r"\d{4}|\d-[A-Za-z]{3}-\d\d")
_DIGITS = re.compile(r"(\d+)([.,]\d+)?")
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%f"}
_PER_SECOND = {13: 10**3, 16: 10**6, 19: 10**9}  # by the digits of a Unix time from 2001 to 2286


def from_long_number(text: str) -> tuple[float, str] | None:
    """Parse a number with too many digits to be Unix seconds. Return its Unix time and a description of its format."""
    number = _DIGITS.fullmatch(text)
    if not number or len(number[1]) <= 10:
        return None
    if date := compact_date(number[1]):
        fraction = float((number[2] or "0").replace(",", ".")) if len(number[1]) == 14 else 0
        return date.timestamp() + fraction, "a date without a time zone"
    if per_second := _PER_SECOND.get(len(number[1])):
        return int(number[1]) / per_second, "a Unix time"
    return None


def compact_date(text: str) -> datetime | None:
    """Parse a date that is written as digits only.

    >>> str(compact_date("20240213143000")), compact_date("20241302")
    ('2024-02-13 14:30:00+00:00', None)
    """
    if len(text) in _COMPACT and text.isdecimal() and "1990" <= text[:4] < "2100":
        with suppress(ValueError):
            date = datetime.strptime(text, _COMPACT[len(text)]).replace(tzinfo=UTC)
            return date if date.strftime(_COMPACT[len(text)]).startswith(text) else None
    return None


def day_comes_first(texts: list[str]) -> bool | None:
    """Whether the dates put the day first, as 25/12 and any date with dots do. None if they do not show it."""
    dates = [date for text in texts if (date := SHORT_DATE.fullmatch(text))]
    evidence = {int(d[3]) <= 12 for d in dates if max(int(d[1]), int(d[3])) > 12 or d[2] == "."}
    return evidence.pop() if len(evidence) == 1 else None


def parse_date(text: str, day_first: bool | None) -> datetime:
    """Parse a date with pandas. It would guess the order of day and month per row, so that is fixed first."""
    import pandas as pd

    written = " ".join(text.split())
    if short := SHORT_DATE.fullmatch(written):
        one, _, other, year, rest = short.groups()
        if day_first is None and int(one) != int(other):
            raise InputError(f"{text!r} could have the day or the month first. Write dates like 2024-12-25.")
        day, month = (one, other) if day_first else (other, one)
        written = f"{year if len(year) == 4 else f'20{year}'}-{month:0>2}-{day:0>2}{rest}" if int(month) <= 12 else ""
    try:
        if _YEAR.search(written):
            return pd.Timestamp(written).to_pydatetime(warn=False)
    except (ValueError, OverflowError):
        pass
    raise InputError(f"{text!r} is not a time. Write seconds since the start, or a date like 2024-12-25 14:30.")
