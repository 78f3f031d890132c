"""List what changed between two snapshots, and which change left each workload newly stuck.

exit codes:
  0  no workload is newly stuck
  1  one is
  2  bad input
  3  none is known to be, but something was not checked
"""

import argparse

from kubeplace.cli import common
from kubeplace.errors import InputError
from kubeplace.questions.diff import diff


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "before", metavar="BEFORE", help="the earlier snapshot: a file or a folder; - is standard input"
    )
    parser.add_argument("after", metavar="AFTER", help="the later one")
    common.add_load_options(parser)
    common.add_config(parser)
    common.add_instance_types(parser)
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--markdown", action="store_true", help="print Markdown")


def run(arguments: argparse.Namespace) -> int:
    if arguments.before == arguments.after == "-":
        raise InputError("Only one of the files can be standard input.")
    before, after = (common.load_cluster(arguments, [file]) for file in (arguments.before, arguments.after))
    result = diff(before, after, config=arguments.config, instance_types=arguments.instance_types)
    if arguments.markdown:
        return common.answer(arguments, result, after, result.to_markdown())
    text = common.with_notes(result._document().text(None), after, result.unchecked)
    return common.answer(arguments, result, after, text)
