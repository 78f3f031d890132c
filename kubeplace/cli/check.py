"""Fail unless a change's pods would be created and placed. This is the gate for CI.

Only what the change makes worse counts, so pods that were Pending already do not fail it.
It does not know whether containers start.

  helm template api ./chart | kubeplace check snapshot.json - -n shop

exit codes:
  0  the change's pods would be created and placed
  1  an object would be refused, a pod would be stuck or lost, a rollout would stall,
     or a budget would block every drain
  2  bad input
  3  no problem was found, but something that may cause one was not checked
"""

import argparse

from kubeplace.cli import common
from kubeplace.errors import InputError
from kubeplace.questions.check import check


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("snapshot", metavar="SNAPSHOT", help="the cluster as it is: a file, a folder or an archive")
    add("change", nargs="+", metavar="CHANGE", help="manifests or folders; - is standard input")
    common.add_load_options(parser)
    common.add_config(parser)
    add("--create-namespace", action="store_true", help="make the namespace if it does not exist, as Helm does")
    add("--server", nargs="?", const="", metavar="CONTEXT", help="dry-run the change on this context's API server")
    common.add_autoscaler(parser)
    common.add_formats(parser)


def run(arguments: argparse.Namespace) -> int:
    if [arguments.snapshot, *arguments.change].count("-") > 1:
        raise InputError("Only one of the files can be standard input.")
    cluster = common.load_cluster(arguments, [arguments.snapshot])
    options = {name: getattr(arguments, name) for name in ("namespace", "config", "create_namespace", "server")}
    result = check(
        cluster, *common.sources(arguments.change), autoscaler=common.autoscaler(arguments, cluster), **options
    )
    return common.answer(arguments, result, cluster, result.to_markdown() if arguments.markdown else repr(result))
