"""TODO."""

from kubeplace.questions.run.run import Run, analysis_of, autoscaler_verdict, outages_of, report_of, unchecked_in_run
from kubeplace.questions.run.scenario import in_file, read_scenario
from kubeplace.questions.run.simulate import simulate
from kubeplace.questions.run.timelines import layout, moment
from kubeplace.questions.run.timelines.panels import COMPACT
from kubeplace.questions.run.timelines.svg import SvgRenderer
