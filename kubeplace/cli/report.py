"""Write one HTML file that explains every Pending workload, and opens offline.

exit codes:
  0  the file is written
  2  bad input
"""

import argparse
import os

from kubeplace.cli import common
from kubeplace.errors import InputError
from kubeplace.results.report import report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_files(parser)
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the HTML file to write")
    common.add_config(parser)


def run(arguments: argparse.Namespace) -> int:
    if os.path.realpath(arguments.output) in map(os.path.realpath, arguments.files):
        raise InputError("is also an input, and would be overwritten.", file=arguments.output)
    report(common.load_files(arguments.files), arguments.output, config=arguments.config)
    return common.FINE
