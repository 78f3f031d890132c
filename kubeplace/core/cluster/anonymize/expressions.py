"""Rewrite a CEL expression for the aliases, or else make it one that cannot be evaluated, and so is not checked."""

import re
from collections.abc import Callable

from kubeplace.core.cluster.anonymize import public
from kubeplace.core.cluster.anonymize.aliases import WORD, Aliases
from kubeplace.core.model import CEL_TEXT

UNKNOWN = "anonymized()"
_TOKEN = re.compile(
    rf"(?P<comment>//[^\n]*)|(?P<raw>\b[rR])?(?P<text>{CEL_TEXT})|(?P<name>[^\W\d]\w*)|(?P<number>\d[\w.]*)|\S"
)
_BUILT_IN = """
    authorizer device namespaceObject object oldObject params request variables operation userInfo username groups
    dryRun subResource true false null in has all exists exists_one filter map size cel bind orValue hasValue value
    optional of int uint double string bool dyn type quantity isQuantity semver isSemver compareTo isLessThan
    isGreaterThan add sub sign isInteger asInteger asApproximateFloat major minor patch sum min max join split trim
    lowerAscii contains startsWith endsWith matches
"""
_TESTS: dict[str, Callable[[str, str], object]] = {
    "startsWith": str.startswith,
    "endsWith": str.endswith,
    "contains": str.__contains__,
    "matches": lambda text, pattern: re.search(pattern, text),
    "split": lambda text, separator: text.count(separator),
}
# What depends on the letters of a name: its length, its order, or a test against text that is computed.
_READS_LETTERS = re.compile(
    r"size\([\w.?]*([nN]ame|namespace|image|labels(\.\w+|\[''\]))\)|([nN]ame|namespace|image|labels(\.\w+|\[''\]))\.size\("
    rf"|[<>+]=?''|''[<>+]|\b({'|'.join(_TESTS)})\((?![rR]?''\))"
)
_DECLARED = re.compile(r"(?:\b(?:all|exists|exists_one|filter|map|bind)\(|\bvariables\.)(\w+)")
_PATTERN_PART = re.compile(rf"(\\.|\{{[\d,]*\}}|\(\?\w+[:)]|\[\^?(?:a-z|A-Z|a-f|0-9|\\.|[^\w\]])*\])|{WORD}")


def rewritten(expression: str, aliases: Aliases) -> str:
    shape = re.sub(r"\s", "", re.sub(f"{CEL_TEXT}|(//.*)", lambda found: "" if found[1] else "''", expression))
    declared, faults = set(_DECLARED.findall(shape)), [bool(_READS_LETTERS.search(shape))]

    def replace(token: re.Match[str]) -> str:
        if token["comment"]:
            return ""
        if token["text"]:
            called = re.search(r"(\w+)\(\s*$", expression[: token.start()])
            new = _text(token["text"][1:-1], called[1] if called else "", bool(token["raw"]), aliases)
        elif token["name"]:
            new = _name(token["name"], token["name"] in declared, aliases)
        else:
            new = token[0] if re.fullmatch(r"[\d.]{1,10}u?|[!-/:-@\[-`{-~]", token[0]) else None
        faults.append(new is None)
        return f"{token['raw'] or ''}{token['text'][0]}{new}{token['text'][0]}" if token["text"] else new or ""

    result = _TOKEN.sub(replace, expression)
    # A dropped field has values that no list here knows, and a manifest that is checked later has them as they are.
    reads_dropped = not public.dropped_fields().isdisjoint(re.findall(r"\.\??(\w+)", shape))
    has_alias = re.findall(CEL_TEXT, result) != re.findall(CEL_TEXT, expression)
    return UNKNOWN if any(faults) or (reads_dropped and has_alias) else result


def _name(name: str, is_declared: bool, aliases: Aliases) -> str | None:
    if name in public.fields() or name in _BUILT_IN.split():
        if name in aliases.keys or is_declared:  # `labels.type` must go on finding the label
            aliases.kept.update(name.split("_"))
        return name
    # Any other name may be a function, or a field that is dropped at load. Under an alias it would just be absent.
    alias = aliases(name)
    is_key = name in aliases.keys or any(key.endswith(f"/{name}") for key in aliases.keys)
    return alias if is_declared or is_key else None


def _text(text: str, function: str, is_raw: bool, aliases: Aliases) -> str | None:
    if function in ("quantity", "semver") and re.fullmatch(r"v?[\d.]{1,15}[A-Za-z]{0,2}", text):
        return text
    if function != "matches":
        new = aliases(text)
        if "\\" in text or (function in _TESTS and not _agrees(function, text, new, aliases)):
            return None
        return new
    before = text if is_raw else text.replace("\\\\", "\\")
    new = _PATTERN_PART.sub(lambda part: part[1] or aliases(part[0]), before)
    if not _agrees(function, before, new, aliases):
        return None
    return new if is_raw else new.replace("\\", "\\\\")


def _agrees(function: str, old: str, new: str, aliases: Aliases) -> bool:
    """Whether a test of part of a text gives the same for every text of the cluster as it does for its alias."""
    test = _TESTS[function]
    try:
        return not aliases.is_assigned or all(
            bool(test(text, old)) == bool(test(aliases(text), new)) for text in aliases.texts
        )
    except re.error:
        return False
