"""kubectl's flags, as argparse reads them."""

import json
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

from kubeplace.core.model import Obj, Selector, duration
from kubeplace.errors import InputError, suggestion
from kubeplace.questions.kubectl.get import read_path


def _pairs(text: str) -> dict[str, str]:
    if not all("=" in pair for pair in text.split(",")):
        raise InputError(f"{text!r} is not like key=value,key=value.")
    return dict(pair.partition("=")[::2] for pair in text.split(","))


def _json_map(text: str) -> Obj:
    try:
        return dict(json.loads(text).items())
    except (ValueError, AttributeError, RecursionError):
        raise InputError("must be a JSON object.") from None


def _timeout(text: str) -> float:
    if not re.fullmatch(r"0|([\d.]+(ms|s|m|h))+", text):
        raise InputError(f"{text!r} is not a time like 90s or 5m.")
    return duration(text, "--timeout")


def _value(read: Callable[[str], object] = str, **options: Any) -> Obj:
    def checked(text: str) -> object:
        try:
            return read(text)
        except InputError as error:  # argparse would put the whole value in its own message
            raise ArgumentTypeError(str(error)) from None
        except ValueError:
            raise ArgumentTypeError(f"{text!r} is not a whole number.") from None

    return {"type": checked, **options}


_SWITCHES = (
    *("all", "all-namespaces", "command", "delete-emptydir-data", "force", "global-default", "ignore-daemonsets"),
    *("ignore-not-found", "local", "no-headers", "now", "overwrite", "show-labels", "wait", "watch"),
)
_VALUES: dict[str, Obj] = {
    **dict.fromkeys(("namespace", "output", "patch", "containers", "restart", "description"), _value()),
    **dict.fromkeys(("min-available", "max-unavailable", "preemption-policy", "image-pull-policy"), _value()),
    **dict.fromkeys(("replicas", "current-replicas", "grace-period", "port", "to-revision", "value"), _value(int)),
    **dict.fromkeys(("filename", "image", "env", "label-columns"), _value(action="append")),
    **dict.fromkeys(("selector", "field-selector"), _value(Selector.parse)),
    **dict.fromkeys(("labels", "requests", "limits"), _value(_pairs)),
    "overrides": _value(_json_map),
    "timeout": _value(_timeout),
    "sort-by": _value(read_path),
    "for": _value(dest="condition"),
    "type": _value(choices=("strategic", "merge", "json"), default="strategic"),
    "dry-run": _value(choices=("none", "client", "server")),
}
_OTHER_NAMES = {
    "namespace": "-n",
    "output": "-o",
    "selector": "-l",
    "labels": "-l",
    "filename": "-f",
    "patch": "-p",
    "all-namespaces": "-A",
    "label-columns": "-L",
    "containers": "-c",
    "watch": "-w",
    "delete-emptydir-data": "--delete-local-data",
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{self.prog}: {message.rstrip('.')}.")


@cache
def _parser(verb: str, flags: str) -> ArgumentParser:
    parser = _Parser(f"kubectl {verb}", add_help=False, allow_abbrev=False)
    parser.add_argument("words", nargs="*")
    for flag in ("namespace", *flags.split()):
        name = flag.rstrip("!")
        names = [f"--{name}", *([_OTHER_NAMES[name]] if name in _OTHER_NAMES else ())]
        if name in _SWITCHES:
            parser.add_argument(*names, action="store_const", const=True)
            parser.add_argument(f"--{name}=false", action="store_const", const=False, dest=name.replace("-", "_"))
        else:
            parser.add_argument(*names, required=flag.endswith("!"), **_VALUES[name])
    return parser


def read_flags(verb: str, flags: str, words: list[str]) -> Namespace:
    """Read the flags that a verb takes, of which those with a ``!`` are required. All others are None."""
    plain = [word.removesuffix("=true") if word[2:].removesuffix("=true") in _SWITCHES else word for word in words]
    given, unknown = _parser(verb, flags).parse_known_intermixed_args(plain)
    # argparse takes an unknown flag for a name if its value has a space.
    if unknown := [word for word in (*unknown, *given.words) if word.startswith("-")]:
        name, known = unknown[0].partition("=")[0], [f"--{flag.rstrip('!')}" for flag in ("namespace", *flags.split())]
        hint = suggestion(name, known, f"It takes {', '.join(known)}.")
        raise InputError(f"The flag {name} of kubectl {verb} is not supported.{hint}")
    unset = {name.replace("-", "_"): None for name in (*_SWITCHES, *_VALUES)}
    return Namespace(**unset | vars(given))
