"""Split the price of the nodes by namespace, workload, pool or label, with the idle part as a row.

exit codes:
  0  the rows are the whole bill
  2  bad input
  3  a node has no price, or nodes or pods are missing
"""

import argparse
import sys

from kubeplace.cli import common
from kubeplace.core.model import EXIT_CODES
from kubeplace.errors import InputError
from kubeplace.questions.cost import cost


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_files(parser)
    add = parser.add_argument
    text = "a CSV table with name, price and spot_price, for each instance type; repeatable"
    add("--prices", "--instance-types", action="append", default=[], metavar="FILE", help=text)
    add("--by", default="namespace", help="namespace (default), workload, pod, pool, zone, node, or the key of a label")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--markdown", action="store_true", help="print Markdown")


def run(arguments: argparse.Namespace) -> int:
    if [*arguments.files, *arguments.prices].count("-") > 1:
        raise InputError("Only one of the files can be standard input.")
    cluster = common.load_cluster(arguments)
    if arguments.prices:
        cluster = cluster.with_prices([sys.stdin.buffer if file == "-" else file for file in arguments.prices])
    table = cost(cluster, arguments.by)
    data = table._as_data()
    if arguments.json:
        common.show_json(data | {"cluster_notes": cluster.notes})
    elif arguments.markdown:
        common.show(table._document().markdown())
    else:
        common.show(common.with_notes(table._document(len(table)).text(None), cluster))
    return EXIT_CODES[data["verdict"]]
