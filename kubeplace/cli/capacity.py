"""Count how many more of a pod fit, where, and what runs out.

Name the pod with --pod, or describe one with --cpu, --memory and --gpu.
With --whole, count copies of a workload with all their pods.

exit codes:
  0  one more of each pod fits
  1  there is no room for one of them
  2  bad input
  3  there is room, but something that may stop a pod was not checked
"""

import argparse
from typing import Any

from kubeplace.cli import common
from kubeplace.errors import InputError
from kubeplace.questions.capacity import capacity

_FIELDS = {
    "cpu": "cores, like 4 or 500m",
    "memory": "like 16Gi",
    "gpu": "a number of GPUs",
    "tolerations": "like gpu=true:NoSchedule, separated by commas",
    "node_selector": "like pool=gpu, separated by commas",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_files(parser)
    parser.add_argument(
        "--pod", action="append", default=[], help="NAMESPACE/NAME, deployment/NAMESPACE/NAME or a manifest; repeatable"
    )
    for name, help_text in _FIELDS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", help=help_text)
    parser.add_argument("--whole", action="store_true", help="count copies of a workload with all their pods")
    parser.add_argument("--empty-node", action="store_true", help="also count for a new node of each pool")
    common.add_config(parser)
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    described = {name: value for name in _FIELDS if (value := getattr(arguments, name))}
    shapes: list[Any] = [*arguments.pod, described] if described else arguments.pod
    if not shapes:
        raise InputError("Say which pod to count, with --pod, or with --cpu, --memory or --gpu.")
    cluster = common.load_cluster(arguments)
    result = capacity(cluster, shapes, config=arguments.config, whole=arguments.whole)
    if not arguments.empty_node:
        return common.answer(arguments, result, cluster, repr(result))
    table = result.empty_node[["pod", "pool", "count", "limited_by"]].to_string(index=False)
    text = f"{result!r}\n\nOn a new node, after its DaemonSets:\n{table}" if len(result.empty_node) else repr(result)
    return common.answer(arguments, result, cluster, text, empty_node=result.empty_node)
