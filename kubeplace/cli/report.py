"""Write one HTML file with each stuck workload, its cause and its proven fixes. It opens offline.

The command prints the report's headline.

exit codes:
  0  the file is written, and no workload is stuck
  1  the file is written, and a workload is stuck
  2  bad input, or the file cannot be written
  3  the file is written and none is stuck, but something was not checked
"""

import argparse
import sys

from kubeplace.cli import common
from kubeplace.core.cluster import with_instance_types
from kubeplace.core.io import refuse_overwriting
from kubeplace.core.model import EXIT_CODES
from kubeplace.questions.report import report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_files(parser)
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the HTML file to write")
    parser.add_argument(
        "--strict",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="set the exit code from the verdict; with --no-strict, exit 0 once the file is written",
    )
    common.add_config(parser)
    common.add_instance_types(parser)


def run(arguments: argparse.Namespace) -> int:
    refuse_overwriting(arguments.output, [*arguments.files, arguments.config])
    cluster = with_instance_types(common.load_cluster(arguments), arguments.instance_types)
    written = report(cluster, arguments.output, config=arguments.config)
    print(common.printable(repr(written)), file=sys.stderr)  # the report itself may be going to standard output
    return EXIT_CODES[written.verdict] if arguments.strict else common.OK
