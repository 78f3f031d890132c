"""Save what the scheduler needs from a live cluster, without Secrets, env values or commands.

It only lists. Notes, such as a kind that you may not list, go to standard error and are saved in the file.
With --anonymize, the file has no names either. Given saved files, it reads those in place of a live cluster.

Exit codes: 0 saved, 2 the cluster could not be read or the file not written.
"""

import argparse
import os
import sys

from kubeplace.cli.common import OK, printable, show, sources
from kubeplace.core.cluster import from_kubeconfig, load, object_counts
from kubeplace.core.io import as_json, kubeconfig_names, refuse_overwriting
from kubeplace.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="to read in place of a live cluster; - is standard input"
    )
    parser.add_argument("--anonymize", action="store_true", help="replace all that is private, for sharing")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help=".json or .yaml, packed with .gz; - prints JSON"
    )
    parser.add_argument("--kubeconfig", metavar="FILE", help="by default $KUBECONFIG, or ~/.kube/config")
    parser.add_argument("--context", metavar="NAME", help="by default the current one")
    parser.add_argument("--timeout", type=float, default=60, metavar="SECONDS", help="for each answer (default: 60)")
    parser.add_argument(
        "--kubernetes", metavar="VERSION", help="to save with the snapshot (default: that of the nodes)"
    )
    parser.add_argument("--feature-gates", metavar="GATES", help="like A=true,B=false, to save with it")
    parser.add_argument("--admission-plugins", metavar="NAMES", help="the optional ones that are on, to save with it")
    parser.add_argument("--kinds", metavar="FILE", help="WorkloadKind manifests, to list those custom resources too")


def run(arguments: argparse.Namespace) -> int:
    if arguments.files and (arguments.kubeconfig or arguments.context):
        raise InputError("Give either files, or --kubeconfig and --context for a live cluster.")
    inputs = [*(arguments.files or kubeconfig_names(arguments.kubeconfig).split(os.pathsep)), arguments.kinds]
    if arguments.output != "-":
        refuse_overwriting(arguments.output, inputs)
    settings = {name: getattr(arguments, name) for name in ("kubernetes", "feature_gates", "admission_plugins")}
    if arguments.files:
        cluster = load(*sources([*filter(None, [arguments.kinds]), *arguments.files]), **settings)
    else:
        cluster = from_kubeconfig(
            arguments.kubeconfig, arguments.context, kinds=arguments.kinds, timeout=arguments.timeout, **settings
        )
    for note in cluster.notes:
        print(printable(f"note: {note}"), file=sys.stderr)
    if arguments.anonymize:
        cluster = cluster.anonymize()
    if arguments.output == "-":
        show("".join(as_json(cluster.manifests())).rstrip())
    else:
        cluster.save(arguments.output)
        show(f"Saved {object_counts(cluster)} to {arguments.output}")
    return OK
