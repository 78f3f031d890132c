"""Find the cheapest fleet that holds the cluster's pods.

exit codes:
  0  the fleet holds every pod
  1  a pod has no node, or would not survive the loss named by --survive
  2  bad input
  3  the fleet holds every pod, but something that may stop one was not checked
"""

import argparse
import sys

from kubeplace.cli import common
from kubeplace.core.io import refuse_overwriting
from kubeplace.questions.rightsize import rightsize


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_files(parser)
    add = parser.add_argument
    common.add_instance_types(parser, "those to choose from")
    add("--usage", metavar="FILE", help="a CSV table, the output of `kubectl top pods -A`, or PodMetrics")
    add("--margin", type=float, default=0, metavar="SHARE", help="of each node's CPU and memory to keep free, like 0.1")
    add("--survive", choices=("node", "zone"), help="keep room for the pods of any one that is lost")
    add("--spot", action="store_true", help="let any pod go to a spot node")
    add("--change-arch", action="store_true", help="let any pod go to another architecture, such as arm64")
    add("--headroom", type=float, default=0.2, metavar="SHARE", help="above the usage, for trimming (default: 0.2)")
    add("--seconds", type=float, default=60, help="when to stop looking for a cheaper fleet (default: 60)")
    add("--packed", action="store_true", help="give the tightest fleet, which needs a scheduler that packs its nodes")
    add("-o", "--output", metavar="FILE", help="save the cluster on the new fleet, as .yaml or .json")
    common.add_config(parser)
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    tables = [*(arguments.instance_types or ()), arguments.usage]
    if arguments.output:
        refuse_overwriting(arguments.output, [*arguments.files, *tables, arguments.config])
    options = {
        name: getattr(arguments, name) for name in ("margin", "survive", "spot", "change_arch", "headroom", "seconds")
    }
    *instance_types, usage = (sys.stdin.buffer if file == "-" else file for file in tables)
    cluster = common.load_cluster(arguments)
    plan = rightsize(cluster, instance_types or None, usage, arguments.config, **options)
    plan = plan.packed if arguments.packed else plan
    if arguments.output:
        plan.cluster.save(arguments.output)
    return common.answer(arguments, plan, cluster, repr(plan))
