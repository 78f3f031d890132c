"""The work of a what-if follows its events. Lines of Python are counted, which no other load can blur."""

import sys

import pytest

from benchmarks.growth import CASES


def lines_run(work):
    lines = 0

    def trace(frame, event, arg):
        nonlocal lines
        lines += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(before)
    return lines


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("drain") or name.endswith("rollout")])
def test_six_times_the_nodes_take_under_seven_times_the_work(name):
    CASES[name].prepare(4)()  # imports and caches
    small, large = (lines_run(CASES[name].prepare(nodes)) for nodes in (16, 96))
    assert 4 * small < large < 7 * small


def test_a_scale_down_of_four_times_the_nodes_takes_under_five_times_the_work():
    CASES["scale_down"].prepare(8)()
    small, large = (lines_run(CASES["scale_down"].prepare(nodes)) for nodes in (40, 160))
    assert 3 * small < large < 5 * small
