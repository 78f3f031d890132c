"""Say what would break if a node, a zone or the spot nodes were lost, or a pool were upgraded.

exit codes:
  0  no service goes down, and nothing blocks a drain
  1  there is a finding
  2  bad input
  3  there is no finding, but something was not checked
"""

import argparse
from pathlib import Path

from kubeplace.cli import common
from kubeplace.core.io import refuse_overwriting, write_atomically
from kubeplace.errors import InputError
from kubeplace.questions.review import document_of, fixes_as_data, fixes_as_text, review


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_files(parser)
    common.add_config(parser)
    common.add_autoscaler(parser)
    add = parser.add_argument
    add("--startup", metavar="TIME", help="from a pod's binding until it is Ready (default: as the snapshot shows)")
    add("--seed", type=int, default=0, help="breaks the scheduler's ties (default 0)")
    add("--fixes", action="store_true", help="also find each finding's fixes, which takes more trials")
    add("--svg", metavar="FILE", help="also write the picture")
    common.add_formats(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.svg:
        refuse_overwriting(arguments.svg, [*arguments.files, arguments.config, arguments.instance_types])
        if not arguments.svg.endswith(".svg"):
            raise InputError("must be a file's name that ends in .svg.", field="--svg")
    cluster = common.load_cluster(arguments)
    options = {name: getattr(arguments, name) for name in ("config", "startup", "seed")}
    result = review(cluster, autoscaler=common.autoscaler(arguments, cluster), **options)
    if arguments.svg:
        write_atomically(result.to_svg().encode(errors="replace"), Path(arguments.svg))
    text = result.to_markdown() if arguments.markdown else document_of(result).text(None)
    text = "\n\n".join([text, *(fixes_as_text(result, arguments.markdown) if arguments.fixes else ())])
    text = text if arguments.markdown else common.with_notes(text, cluster, [*result.unchecked, *result.notes])
    more = {"fixes": list(map(fixes_as_data, result.findings))} if arguments.fixes else {}
    return common.answer(arguments, result, cluster, text, **more)
