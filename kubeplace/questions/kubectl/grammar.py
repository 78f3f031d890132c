"""Which commands there are. A script is read whole, so that what is not supported is refused before any line runs."""

import os
import re
import shlex
from argparse import Namespace
from collections.abc import Callable
from typing import NamedTuple

from kubeplace.core.model import Obj, Store, duration
from kubeplace.errors import InputError, suggestion
from kubeplace.questions.kubectl import generators, nodes, waiting, writing
from kubeplace.questions.kubectl.describe import describe
from kubeplace.questions.kubectl.flags import read_flags
from kubeplace.questions.kubectl.get import COLUMNS, events, get, read_columns
from kubeplace.questions.kubectl.resources import EVENT, read_file, read_targets
from kubeplace.questions.kubectl.session import Session
from kubeplace.questions.kubectl.shell import Pipeline, Stage, pipelines

Handler = Callable[[Session, Namespace], None]
_WRITES, _SELECTS = "dry-run output", "selector filename"
_LISTS = "all-namespaces field-selector"
_VERBS: dict[str, tuple[Handler, str]] = {
    "get": (get, f"{_SELECTS} {_LISTS} output no-headers show-labels label-columns sort-by ignore-not-found"),
    "describe": (describe, f"{_SELECTS} all-namespaces"),
    "events": (events, "all-namespaces for no-headers"),
    "apply": (writing.apply, f"filename! {_WRITES}"),
    "create": (writing.create, f"filename! {_WRITES}"),
    "replace": (writing.replace, "filename! force"),
    "run": (generators.run, f"image! labels port env restart overrides command image-pull-policy {_WRITES}"),
    "create deployment": (generators.deployment, f"image! replicas port {_WRITES}"),
    "create job": (generators.job, f"image! {_WRITES}"),
    "create namespace": (generators.namespace, _WRITES),
    "create priorityclass": (
        generators.priority_class,
        f"value global-default preemption-policy description {_WRITES}",
    ),
    "create poddisruptionbudget": (generators.budget, f"selector! min-available max-unavailable {_WRITES}"),
    "delete": (
        writing.delete,
        f"{_SELECTS} {_LISTS} all force now grace-period wait timeout ignore-not-found {_WRITES}",
    ),
    "label": (writing.label, f"{_SELECTS} {_LISTS} all overwrite {_WRITES}"),
    "scale": (writing.scale, f"replicas! current-replicas {_SELECTS} all {_WRITES}"),
    "patch": (writing.patch, f"patch! type filename local {_WRITES}"),
    "set resources": (writing.set_resources, f"requests limits containers {_SELECTS} all local {_WRITES}"),
    "set image": (writing.set_image, f"{_SELECTS} all local {_WRITES}"),
    "taint": (nodes.taint, f"selector all overwrite {_WRITES}"),
    "cordon": (nodes.cordon, "selector dry-run"),
    "uncordon": (nodes.cordon, "selector dry-run"),
    "drain": (nodes.drain, "selector ignore-daemonsets delete-emptydir-data force grace-period timeout dry-run"),
    "rollout status": (waiting.status, f"{_SELECTS} timeout watch"),
    "rollout restart": (waiting.restart, _SELECTS),
    "rollout pause": (waiting.pause, _SELECTS),
    "rollout resume": (waiting.pause, _SELECTS),
    "rollout history": (waiting.history, _SELECTS),
    "rollout undo": (waiting.undo, f"{_SELECTS} to-revision"),
    "wait": (waiting.wait, f"for! timeout {_SELECTS} {_LISTS} all"),
}
_SHORT_VERBS = {"deploy": "deployment", "ns": "namespace", "pc": "priorityclass", "pdb": "poddisruptionbudget"}
_CONDITIONS = ("ready", "podscheduled", "available", "complete", "failed")
_PRIVATE = re.compile(r"(--env|--overrides|--patch|-p)(.*)", re.DOTALL)


class Command(NamedTuple):
    handler: Handler
    args: Namespace
    here_document: str | None


class Line(NamedTuple):
    """A pipeline."""

    text: str  # as it is shown, without what may be private
    commands: list[Command]
    needs_success: bool


def read_script(script: str, store: Store) -> list[Line]:
    return [_line(pipeline, store) for pipeline in pipelines(script)]


def _line(pipeline: Pipeline, store: Store) -> Line:
    try:
        commands = [_command(stage, store) for stage in pipeline.stages]
        for position, command in enumerate(commands):
            reads_stdin = "-" in (getattr(command.args, "filename", None) or ())
            if position and not reads_stdin:
                raise InputError(
                    f"A pipe into {pipeline.stages[position].words[0]} is not supported. Only kubectl -f - reads one."
                )
            if reads_stdin and not position and command.here_document is None:
                raise InputError("-f - needs a here-document or a pipe.")
    except InputError as error:
        raise InputError(f"{error} Nothing was run.", line=pipeline.line) from None
    return Line(" | ".join(_shown(stage.words) for stage in pipeline.stages), commands, pipeline.needs_success)


def _shown(words: list[str]) -> str:
    shown, hides_next = list[str](), False
    for word in words:
        if word == "--" or shown == ["printf"] or shown == ["echo"]:
            return shlex.join([*shown, "..."])
        private = _PRIVATE.fullmatch(word)
        shown.append("..." if hides_next else f"{private[1]}=..." if private and private[2] else word)
        hides_next = bool(private and not private[2])
    return shlex.join(shown)


def _command(stage: Stage, store: Store) -> Command:
    program, *words = stage.words
    if program in ("kubectl", "k"):
        return Command(*_kubectl(words, store), stage.here_document)
    if program == "sleep" and len(words) == 1:
        return Command(waiting.sleep, Namespace(seconds=duration(words[0], "sleep")), None)
    if program == "cat" and words in ([], ["-"]) and stage.here_document is not None:
        return Command(_echo, Namespace(text=stage.here_document.removesuffix("\n")), None)
    if program == "echo" and not "".join(words[:1]).startswith("-"):
        return Command(_echo, Namespace(text=" ".join(words)), None)
    if program == "printf" and words[:1] in (["%s"], ["%s\\n"]):
        return Command(_echo, Namespace(text="\n".join(words[1:])), None)
    allowed = "kubectl, sleep SECONDS, echo TEXT, printf %s TEXT and cat <<EOF"
    raise InputError(f"{program.partition('=')[0]!r} is not run here, as no shell is started. A line can be {allowed}.")


def _echo(session: Session, args: Namespace) -> None:
    session.say(args.text)


def _kubectl(words: list[str], store: Store) -> tuple[Handler, Namespace]:
    rest: list[str] = []
    if "--" in words:
        words, rest = words[: words.index("--")], words[words.index("--") + 1 :]
    verb, words = _verb(words)
    handler, flags = _VERBS[verb]
    args = read_flags(verb, flags, words)
    args.verb, args.rest, args.dry_run = verb, rest, None if args.dry_run == "none" else args.dry_run
    args.files = [("STDIN", None) if name == "-" else (name, _file(name)) for name in args.filename or ()]
    _check_values(args)
    if verb == "run" or verb.startswith("create "):
        if len(args.words) != 1:
            raise InputError(f"kubectl {verb} takes one name. A container's command follows --.")
        args.name = args.words[0]
    elif rest:
        raise InputError(f"kubectl {verb} takes nothing after --.")
    else:
        _read_targets(args, store)
    return handler, args


def _verb(words: list[str]) -> tuple[str, list[str]]:
    """Take the verb out of the words. A namespace may come before it, or between its two words."""
    places = [
        i
        for i, word in enumerate(words)
        if not word.startswith("-") and words[i - 1 : i] not in (["-n"], ["--namespace"])
    ]
    if early := [word for word in words[: places[0] if places else None] if re.match("-(?!n|-namespace)", word)]:
        raise InputError(f"The flag {early[0].partition('=')[0]} is not supported before the verb.")
    first, second = [*(words[i] for i in places[:2]), "", ""][:2]
    is_from_file = first == "create" and any(re.match("-f|--filename", word) for word in words)
    has_two = not is_from_file and any(verb.startswith(f"{first} ") for verb in _VERBS)
    verb = f"{first} {_SHORT_VERBS.get(second, second)}" if has_two else first
    if verb not in _VERBS:
        hint = suggestion(verb, _VERBS, f"The verbs are {', '.join(_VERBS)}.")
        raise InputError(f"{f'kubectl {verb}'.strip()} is not supported.{hint}")
    return verb, [word for i, word in enumerate(words) if i not in places[: 1 + has_two]]


def _file(name: str) -> list[Obj] | str:
    if re.match(r"\w+://", name):
        raise InputError("-f names a URL, and kubeplace does not download. Save the file first, and give its path.")
    return read_file(name) if os.path.exists(os.path.expanduser(name)) else f'error: the path "{name}" does not exist'


def _check_values(args: Namespace) -> None:
    forms = {"get": ("wide", "yaml", "json", "name"), "delete": ("name",)}.get(args.verb, ("yaml", "json", "name"))
    if args.verb == "get" and (args.output or "").startswith(COLUMNS):
        read_columns(args.output)
    elif args.output and args.output not in forms:
        others = ", ".join([*forms, *([f"{COLUMNS}..."] if args.verb == "get" else ())])
        raise InputError(f"-o {args.output.partition('=')[0]} is not supported. Use one of {others}.")
    if args.verb == "wait" and not re.fullmatch(
        rf"delete|condition=({'|'.join(_CONDITIONS)})(=\w+)?", args.condition.lower()
    ):
        raise InputError(
            f"--for={args.condition} is not supported. Use delete, or condition= with {', '.join(_CONDITIONS)}."
        )


def _read_targets(args: Namespace, store: Store) -> None:
    words = args.words
    if args.verb in ("taint", "label", "set image"):
        first = next((i for i, word in enumerate(words) if re.search("[=:]|-$", word)), len(words))
        words, args.changes = words[:first], words[first:]
    elif args.verb in ("cordon", "uncordon", "drain"):
        words = [word if "/" in word else f"node/{word}" for word in words] or ["nodes"]
    if args.verb in ("events", "apply", "create", "replace") and words:
        raise InputError(f"kubectl {args.verb} takes no argument {words[0]!r}.")
    if args.verb == "events":
        words, args.subjects = ["events"], read_targets([args.condition], store) if args.condition else []
    args.targets = read_targets(words, store)
    if not args.targets and not args.files:
        raise InputError(f"kubectl {args.verb} needs a type of resource, such as pods.")
    if args.verb not in ("get", "events") and any(kind == EVENT for kind, _ in args.targets):
        raise InputError(f"kubectl {args.verb} is not supported for events. Use kubectl get events.")
    is_unnamed = any(not name for _, name in args.targets) and not (args.all or args.selector or args.field_selector)
    if is_unnamed and args.verb in ("label", "scale", "patch", "set image", "set resources", "wait"):
        raise InputError(f"kubectl {args.verb} needs a name, a selector or --all.")
