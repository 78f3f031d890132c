"""Long names, and errors as a notebook shows them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from IPython.core.interactiveshell import InteractiveShell

from kubeplace.core.model.durations import format_duration, parse_duration
from kubeplace.core.model.words import short_names

STEM = "analytics-production/nightly-customer-churn-feature-pipeline"


@pytest.mark.parametrize(
    ("pattern", "own"),
    [
        (STEM + "-{}", ["exec-1", "exec-12", "exec-2", "driver"]),
        ("{}-" + STEM, ["blue", "green"]),
        (STEM + "-{}-aggregation-worker-7c9d8f6b5", ["europe", "asia", "americas"]),
        ("gke-production-europe-west4-{}-pool-3f2a9c1d-x7k2", ["highmem", "highcpu"]),
    ],
)
def test_a_long_name_keeps_the_words_that_are_its_own(pattern, own):
    short = short_names(map(pattern.format, own), 24)
    for words in own:
        assert words in short[pattern.format(words)] and len(short[pattern.format(words)]) <= 24


@given(st.text("ab-.", max_size=50), st.sets(st.text("abc-1", max_size=4), max_size=9), st.text("ab-.", max_size=50))
def test_names_that_differ_in_one_place_stay_apart(head, middles, tail):
    names = [head + middle.ljust(4, "0") + tail for middle in middles]
    short = short_names(names, 16)
    assert len(set(short.values())) == len(names)
    assert all(len(short[name]) <= 16 and (len(name) > 16 or short[name] == name) for name in names)


def test_a_cell_shows_an_errors_message_and_the_line_that_led_to_it(capsys, tmp_path):
    shell = InteractiveShell(ipython_dir=str(tmp_path))
    try:
        shell.run_cell("import kubeplace as kp\nkp.explain(kp.example(), 'ml/trian')")
    finally:
        shell.restore_sys_module_state()
    message, line = capsys.readouterr().out.strip().splitlines()
    assert "InputError" in message and "Did you mean 'ml/train'?" in message
    assert line == "  in line 2: kp.explain(kp.example(), 'ml/trian')"


def test_a_duration_skips_no_unit_and_reads_back():
    written = {50430: "14h0m30s", 52200: "14h30m", 88200: "1d0h30m", 86400.5: "1d0h0m0.5s", 3600: "1h"}
    for seconds, text in written.items():
        assert (format_duration(seconds), parse_duration(text)) == (text, seconds)
    assert parse_duration("14h30s") == 50430
