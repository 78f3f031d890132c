"""What the commands share: exit codes, options, reading files and printing."""

import argparse
import json
import os
import re
import sys
from collections.abc import Container, Sequence

from kubeplace.core.cluster import Cluster, load
from kubeplace.core.display import Result, plain
from kubeplace.core.io import Source
from kubeplace.core.model import EXIT_CODES
from kubeplace.errors import KubeplaceError

OK = 0
BAD_INPUT = 2
INTERRUPTED = 130

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="snapshots, manifests or folders; - is standard input")
    add_load_options(parser)


def add_load_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", "--namespace", help="for the manifests that name none (default: default)")
    parser.add_argument("--kubernetes", metavar="VERSION", help="1.32 to 1.37 (default: that of the nodes, or 1.36)")
    parser.add_argument(
        "--feature-gates", metavar="GATES", help="like A=true,B=false (default: as the version and the snapshot show)"
    )
    parser.add_argument(
        "--admission-plugins",
        metavar="NAMES",
        help="which of PodNodeSelector,ExtendedResourceToleration are on (default: as the snapshot's pods show)",
    )
    parser.add_argument(
        "--trust-webhook",
        action="append",
        default=[],
        metavar="NAME",
        help="take this admission webhook to let everything through as it is; a name or a pattern, repeatable",
    )


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="a KubeSchedulerConfiguration")


def add_instance_types(parser: argparse.ArgumentParser, which: str = "those that Karpenter can launch") -> None:
    text = f"{which}, as CSV or AWS's JSON; repeat it to add a table of prices"
    parser.add_argument("--instance-types", action="append", metavar="FILE", help=text)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def load_cluster(arguments: argparse.Namespace, files: Sequence[str] | None = None) -> Cluster:
    """Load the command's files, or else `files`, with the options of `add_load_options`."""
    return load(
        *sources(arguments.files if files is None else files),
        namespace=arguments.namespace,
        kubernetes=arguments.kubernetes,
        feature_gates=arguments.feature_gates,
        admission_plugins=arguments.admission_plugins,
        trust_webhooks=arguments.trust_webhook,
    )


def sources(files: Sequence[str]) -> list[Source]:
    return [sys.stdin.buffer if file == "-" else file for file in files]


def printable(text: str) -> str:
    """Escape control characters. Names come from users' files, and must not be able to control the terminal."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def show(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # the reader, such as head, closed the pipe
        _discard_output()
    except OSError as error:
        _discard_output()
        raise KubeplaceError(f"The output cannot be written: {error.strerror}.") from None


def _discard_output() -> None:
    """Redirect stdout to the null device, or Python would fail again when it flushes the buffer at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def answer(arguments: argparse.Namespace, result: Result, cluster: Cluster, text: str, **more: object) -> int:
    """Print the result, as `text` or as JSON with `more` in it, and return its exit code."""
    if arguments.json:
        show_json(result.to_dict() | plain(more) | {"cluster_notes": cluster.notes})
    else:
        show(text)
    return EXIT_CODES[result.verdict]


def with_notes(text: str, cluster: Cluster, already_shown: Container[str] = ()) -> str:
    return "\n".join([text, *(f"Note: {note}" for note in cluster.notes if note not in already_shown)])


def show_json(value: object) -> None:
    show(json.dumps(value, indent=2))
