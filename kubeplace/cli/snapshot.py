"""Save what the scheduler needs from a live cluster, without Secrets, env values or commands.

It only lists. Notes, such as a kind that you may not list, go to standard error and are saved in the file.

Exit codes: 0 saved, 2 the cluster could not be read or the file not written.
"""

import argparse
import os
import sys

from kubeplace.cli.common import OK, printable, show
from kubeplace.core.cluster import from_kubeconfig, object_counts
from kubeplace.core.io import as_json, kubeconfig_names, refuse_overwriting


def add_arguments(parser: argparse.ArgumentParser) -> None:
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
    if arguments.output != "-":
        inputs = [*kubeconfig_names(arguments.kubeconfig).split(os.pathsep), *filter(None, [arguments.kinds])]
        refuse_overwriting(arguments.output, inputs)
    cluster = from_kubeconfig(
        arguments.kubeconfig,
        arguments.context,
        kinds=arguments.kinds,
        timeout=arguments.timeout,
        kubernetes=arguments.kubernetes,
        feature_gates=arguments.feature_gates,
        admission_plugins=arguments.admission_plugins,
    )
    for note in cluster.notes:
        print(printable(f"note: {note}"), file=sys.stderr)
    if arguments.output == "-":
        show("".join(as_json(cluster.manifests())).rstrip())
    else:
        cluster.save(arguments.output)
        show(f"Saved {object_counts(cluster)} to {arguments.output}")
    return OK
