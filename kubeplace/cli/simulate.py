"""Play a scenario in virtual time, and print what it evicts and what is left waiting.

The scenario is a YAML or JSON file of timed actions, and perhaps an autoscaler and jobs.
No file and no real cluster is changed.

exit codes:
  0  every workload keeps serving, every evicted pod runs again, and nothing is left waiting
  1  a workload has an outage; a pod is Pending, lost, stranded or not replaced; a drain, rollout,
     job or replacement of nodes has not ended well; or the run never settles
  2  bad input
  3  all looks well, but something was not checked
"""

import argparse

from kubeplace.cli import common
from kubeplace.questions.run import in_file, read_scenario, simulate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_files(parser)
    parser.add_argument("scenario", metavar="SCENARIO", help="the scenario file")
    common.add_config(parser)
    parser.add_argument("--events", action="store_true", help="print every event too")
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    scenario = read_scenario(arguments.scenario)
    cluster = common.load_cluster(arguments)
    with in_file(arguments.scenario):
        result = simulate(cluster, config=arguments.config, **scenario)
    text = common.with_notes(repr(result), cluster, result.notes)
    if not arguments.events:
        return common.answer(arguments, result, cluster, text)
    rows = result.events.fillna("").itertuples(index=False)
    events = "".join(f"{time:>9g}  {'  '.join(filter(None, fields))}\n" for time, *fields in rows)
    return common.answer(arguments, result, cluster, f"{events}\n{text}".lstrip("\n"), events=result.events)
