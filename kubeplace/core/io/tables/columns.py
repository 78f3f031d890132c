"""The columns that the tables share: names, amounts, labels, taints and tolerations."""

import re
import unicodedata
from collections.abc import Callable

from kubeplace.core.io.tables.cells import Cells
from kubeplace.core.io.tables.sheets import Sheet
from kubeplace.core.model import CPU, EFFECTS, GPU, MEMORY, Obj, Taint, Toleration, is_label_key, is_label_value, suffix
from kubeplace.errors import InputError

REQUIRED_COLUMNS = ("name", "cpu", "memory")

_EFFECT = re.compile(rf":\s*({'|'.join(EFFECTS)})$", re.I)
_MAX_NAME_LENGTH = 63  # names become the values of labels


def amounts_in(sheet: Sheet, cells: Cells, row: int) -> dict[str, str]:
    amounts = {CPU: sheet.get(row, "cpu", cells.cpu, ""), MEMORY: sheet.get(row, "memory", cells.memory, "")}
    return amounts | ({GPU: str(gpus)} if (gpus := sheet.get(row, "gpu", cells.count, 0)) else {})


def valid_name(text: str) -> str:
    """The closest valid Kubernetes name. One that is too long is cut and ends in a digest, so that it stays unique."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c)).lower()
    parts = (re.sub(r"[^a-z0-9-]+", "-", part).strip("-") for part in letters.split("."))
    name = ".".join(filter(None, parts)) or f"x{suffix(letters, length=8)}"
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 6].rstrip('-.')}-{suffix(name)}"


def _listed(text: str) -> list[str]:
    parts = (re.sub(r"\s*([=:])\s*", r"\1", part.strip()) for part in re.split(r"[,;\n]", text))
    return [_EFFECT.sub(lambda m: f":{next(e for e in EFFECTS if e.lower() == m[1].lower())}", p) for p in parts if p]


def parse_labels(text: str) -> dict[str, str]:
    labels: dict[str, str] = {}
    for part in _listed(text):
        key, equals, value = part.partition("=")
        if not equals or not is_label_key(key):
            raise InputError(f"{part!r} is not key=value.")
        if labels.setdefault(key, label_value(value)) != value:
            raise InputError(f"{key} has two values, {labels[key]} and {value}.")
    return labels


def label_value(text: str) -> str:
    if not is_label_value(text):
        raise InputError(f"{text!r} cannot be a label's value, which has at most 63 letters, digits, '-', '_' and '.'.")
    return text


def parse_taints(text: str) -> list[Obj]:
    taints = list(dict.fromkeys(map(Taint.parse, _listed(text))))
    for taint in taints:
        if not taint.effect:
            raise InputError(f"The taint {taint} needs an effect, as in {taint}:NoSchedule.")
    return [taint.manifest() for taint in taints]


def parse_tolerations(text: str) -> list[Obj]:
    return [Toleration.parse(part).manifest() for part in _listed(text)]


def note_renamed(sheet: Sheet) -> None:
    def renamed(text: str) -> str | None:
        valid = "/".join(map(valid_name, text.rsplit("/", 1)))
        return None if valid == text else f"Kubernetes would refuse {text!r}, so it is called {valid!r}."

    _note(sheet, "name", renamed)


def note_memory(sheet: Sheet, cells: Cells) -> None:
    def decimal(text: str) -> str | None:
        unit = (cells.number(text)[1] or sheet.units["memory"]).upper()
        if unit in ("MB", "GB", "TB"):
            return f"{unit} is read as a power of 1000. Write {unit[0]}i for 1024."
        return None

    _note(sheet, "memory", decimal)


def _note(sheet: Sheet, column: str, remark_on: Callable[[str], str | None]) -> None:
    texts = sheet.column(column)
    remarks = {text: remark_on(text) for text in set(texts.values())}
    if rows := [row for row, text in texts.items() if remarks[text]]:
        sheet.note(rows, column, str(remarks[texts[rows[0]]]))
