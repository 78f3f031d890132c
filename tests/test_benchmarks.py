"""The benchmarks run. Their figures are not judged here."""

import importlib
import re

import pytest

from benchmarks.support.measure import Options
from conformance.binaries import Unavailable


@pytest.mark.parametrize(
    ("name", "figure"),
    [
        pytest.param("fleet", r"ratio: \d+x", marks=pytest.mark.kubernetes),
        pytest.param("devices", r"plain requests: \d.*\n(.|\n)*kube-scheduler", marks=pytest.mark.kubernetes),
        ("growth", r"ratio: \d"),
        ("diff", r"culprit found: .* times one schedule"),
        ("review", r"ratio: \d"),
        ("overview", r"a click on a node, .* median \d"),
        ("labels", r"ratio: \d"),
        ("load", r"YAML, .* peak"),
        ("edit", r"must preempt \(preempts\): median"),
        ("preemption", r"\d+ preempted"),
    ],
)
def test_a_benchmark_reports_at_a_small_size(name, figure, unavailable):
    try:
        report = "\n".join(importlib.import_module(f"benchmarks.{name}").run(Options(scale=0.003)))
    except Unavailable as error:
        unavailable(str(error))
    assert re.search(figure, report)
