"""List the workloads that are stuck, with the main cause and whether a new node would help.

exit codes:
  0  no pod would stay Pending
  1  a workload is stuck
  2  bad input
  3  none is stuck, but something that may stop a pod, or add more, was not checked
"""

import argparse
from typing import Any

from kubeplace.cli import common
from kubeplace.core.display import plain
from kubeplace.core.model import EXIT_CODES, counted
from kubeplace.questions.pending import pending, verdict_on


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_files(parser)
    common.add_config(parser)
    common.add_instance_types(parser)
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    cluster = common.load_cluster(arguments)
    rows = plain(pending(cluster, config=arguments.config, instance_types=arguments.instance_types))
    verdict = verdict_on(row["cause"] for row in rows)
    if arguments.json:
        common.show_json({"verdict": verdict, "workloads": rows, "notes": cluster.notes})
    else:
        common.show(common.with_notes("\n".join(map(_format_row, rows)) or "No workload is stuck.", cluster))
    return EXIT_CODES[verdict]


def _format_row(row: dict[str, Any]) -> str:
    helps = {True: f"\n  a new node would help: {row['new_node']}", False: "\n  a new node would not help", None: ""}
    pods = f"{counted(row['pods'], 'pod')}, " if row["pods"] else ""
    title = f"{row['workload']}: {pods}{row['cause']}"
    return f"{title}\n  {row['detail']}{helps[row['new_node_helps']]}"
