"""`simulate` and its result, `Run`. The simulation itself is in `core.simulation`.

Read `simulate.py` and then `run.py`. `pod_history`, `run_summary` and `availability` derive the tables from the
recorded history, `document` writes the summary, and `timelines` draws it. `scenario` reads the CLI's scenario file.
"""

from kubeplace.questions.run.availability import Level, Service, is_service
from kubeplace.questions.run.run import (
    Run,
    analysis_of,
    autoscaler_verdict,
    is_undecided_in,
    outages_of,
    report_of,
    unchecked_in_run,
)
from kubeplace.questions.run.scenario import in_file, read_scenario
from kubeplace.questions.run.simulate import simulate
from kubeplace.questions.run.timelines import layout, moment
from kubeplace.questions.run.timelines.panels import COMPACT
from kubeplace.questions.run.timelines.svg import SvgRenderer
