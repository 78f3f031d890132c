"""Place every Pending pod as kube-scheduler would, and say which are left.

No file and no real cluster is changed.

exit codes:
  0  every Pending pod gets a node, or none is Pending
  1  a pod is stuck, or a pod is preempted
  2  bad input
  3  none is stuck, but something that may stop a pod, or add more, was not checked
"""

import argparse

from kubeplace.cli import common
from kubeplace.questions.pending import schedule


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_files(parser)
    common.add_config(parser)
    parser.add_argument("--seed", type=int, default=0, help="breaks ties between top-scoring nodes (default 0)")
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    result = schedule(common.load_cluster(arguments), config=arguments.config, seed=arguments.seed)
    text = common.with_notes(result._document().text(limit=None), result.cluster, result.notes)
    return common.answer(arguments, result, result.cluster, text)
