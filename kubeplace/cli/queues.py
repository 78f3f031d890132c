"""Say which workloads Kueue admits, on which flavors, and why the others wait.

exit codes:
  0  every workload in a queue is admitted and placed
  1  a workload waits for quota, or is admitted but cannot be placed
  2  bad input
  3  none does, but something that may stop one was not checked
"""

import argparse
from typing import Any

from kubeplace.addons.kueue import NOT_CHECKED, UNPLACED, WAITING, queue_quotas, queues
from kubeplace.cli import common
from kubeplace.core.display import plain
from kubeplace.core.model import EXIT_CODES, verdict_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_files(parser)
    parser.add_argument("--quotas", action="store_true", help="also print each queue's use of its quota")
    common.add_config(parser)
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from kubeplace.addons.kueue.tables import summarize_queues

    cluster = common.load_cluster(arguments)
    table = queues(cluster, config=arguments.config)
    rows, unchecked = plain(table), table.attrs["unchecked"]
    states = {row["state"] for row in rows}
    verdict = verdict_of(states & {WAITING, UNPLACED}, NOT_CHECKED in states or unchecked)
    if arguments.json:
        tables = {"workloads": rows, "quotas": plain(queue_quotas(cluster))}
        common.show_json({"verdict": verdict, **tables, "unchecked": unchecked, "notes": cluster.notes})
    else:
        lines = [summarize_queues(table), *map(_format_row, rows)]
        if arguments.quotas:
            lines.append(f"\n{queue_quotas(cluster)!r}")
        common.show(common.with_notes("\n".join(lines), cluster))
    return EXIT_CODES[verdict]


def _format_row(row: dict[str, Any]) -> str:
    queue = f" in {row['cluster_queue']}" if row["cluster_queue"] else ""
    flavors = f", on {', '.join(dict.fromkeys(row['flavors'].values()))}" if row["flavors"] else ""
    message = f"\n  {row['message']}" if row["message"] else ""
    return f"{row['workload']}: {row['state']}{queue}{flavors}{message}"
