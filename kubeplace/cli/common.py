"""What the commands share: exit codes, options, reading files and printing."""

import argparse
import json
import os
import re
import sys
from collections.abc import Callable, Container, Sequence
from typing import Literal

from kubeplace.addons.cluster_autoscaler import Autoscaler, NodeGroup, spec_of
from kubeplace.addons.karpenter import Karpenter
from kubeplace.core.cluster import Cluster, load
from kubeplace.core.display import Result, plain
from kubeplace.core.io import Source
from kubeplace.core.model import EXIT_CODES
from kubeplace.core.simulation import NodeAutoscaler
from kubeplace.errors import InputError, KubeplaceError, suggestion

OK = 0
BAD_INPUT = 2
INTERRUPTED = 130

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

# Markdown escapes underscores. No Kubernetes name has a space, so a pattern that starts at one cannot match inside one.
_NAME = r"[a-z]+(?:\\?_[a-z]+)*"
_KEYWORDS = r"admission\\?_plugins|feature\\?_gates"
_REWORDINGS: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (rf"(?<= )(?:\.{_NAME}|{_KEYWORDS}) \((--[a-z-]+)\)", r"\1"),  # in .scores (--all-nodes)
    (rf"(?<= ){_NAME}=(?:True)? or (?=--)|, or give autoscaler=|cluster\.with_prices\(table\), or with ", ""),
    (rf"(?<= )(?:load\(\) )?({_KEYWORDS})=(?=[ .])", lambda found: "--" + re.sub(r"\\?_", "-", found[1])),
    (r"(?<= )(?:\.(packed)\b|`(seconds)`)", r"--\1\2"),
    (r"(?<= )kp\.(capacity|check|pending|queues|simulate)(?= )", r"kubeplace \1"),
    (r" \(all are in \.cluster\.nodes\)| cluster\.(?:nodes|pods) lists [a-z ]+\.", ""),
    (rf"(\d more in|\(all are in) \.{_NAME}", r"\1 the output of --json"),
)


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


def add_autoscaler(parser: argparse.ArgumentParser) -> None:
    add_instance_types(parser, "those that Karpenter can launch, or that --node-groups names")
    groups = parser.add_mutually_exclusive_group()
    groups.add_argument(
        "--node-group", action="append", metavar="NAME=MAX", help="a pool that Cluster Autoscaler grows; repeatable"
    )
    groups.add_argument("--node-groups", metavar="FILE", help="Cluster Autoscaler's groups, as an eksctl ClusterConfig")
    groups.add_argument("--no-autoscaler", action="store_true", help="add no nodes, even if NodePools are loaded")


def add_formats(parser: argparse.ArgumentParser) -> None:
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--markdown", action="store_true", help="print a comment for a pull request")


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


def autoscaler(arguments: argparse.Namespace, cluster: Cluster) -> NodeAutoscaler | Literal[False] | None:
    if arguments.node_groups:
        return Autoscaler(NodeGroup.from_eksctl(arguments.node_groups, arguments.instance_types))
    if not arguments.node_group and not arguments.no_autoscaler:
        return Karpenter(arguments.instance_types) if arguments.instance_types else None
    if arguments.instance_types:
        raise InputError("is for Karpenter or for --node-groups.", field="--instance-types")
    return Autoscaler([_group(text, cluster) for text in arguments.node_group]) if arguments.node_group else False


def _group(text: str, cluster: Cluster) -> NodeGroup:
    """NAME is a pool, or a pool in one zone as `NodeGroup.from_cluster` calls it."""
    name, _, max_nodes = text.rpartition("=")
    if not name or not max_nodes.isdecimal():
        raise InputError(f"must be a pool and its maximum size, like general=20, not {text!r}.", field="--node-group")
    places = {group.name: (group.pool, group.zone) for group in map(spec_of, NodeGroup.from_cluster(cluster))}
    places |= {pool: (pool, None) for pool, _ in places.values()}
    if name not in places:
        raise InputError(f"no node is in the pool {name!r}.{suggestion(name, places)}", field="--node-group")
    return NodeGroup(places[name][0], max=int(max_nodes), zone=places[name][1])


def sources(files: Sequence[str]) -> list[Source]:
    return [sys.stdin.buffer if file == "-" else file for file in files]


def printable(text: str) -> str:
    """Escape control characters. Names come from users' files, and must not be able to control the terminal."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def for_command_line(text: str) -> str:
    """Reword the hints that name something in Python, so that they name the command or the flag instead.

    >>> for_command_line("and 3 more in .at_risk. Say so with feature_gates=. Then kp.check places them.")
    'and 3 more in the output of --json. Say so with --feature-gates. Then kubeplace check places them.'
    """
    for pattern, replacement in _REWORDINGS:
        text = re.sub(pattern, replacement, text)
    return text


def show(text: str) -> None:
    _write(for_command_line(text))


def _write(text: str) -> None:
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
    _write(json.dumps(value, indent=2))
