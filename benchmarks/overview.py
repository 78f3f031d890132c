"""CPU time in the kernel for a click on the explorer's overview or its map, at 1,000 nodes and 30,000 pods."""

import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import kubeplace as kp
from benchmarks.support.clusters import pod_spec
from benchmarks.support.measure import Options
from benchmarks.support.snapshots import running_fleet
from conformance.generate.dice import manifest

_STUCK, _CLICKS = 20, 8


def run(options: Options) -> Iterator[str]:
    stuck = [manifest("Pod", f"huge-{i}", {}, spec=pod_spec(str(900 + i), "1Gi")) for i in range(_STUCK)]
    cluster = kp.load(list(running_fleet(options.size(1000), options.size(30_000), options.seed)), stuck)
    kp.explore(kp.example(), "ml/train")  # so that nothing below pays for imports
    start = time.process_time()
    explorer: Any = kp.explore(cluster)
    yield f"opening, with {_STUCK} stuck workloads: {time.process_time() - start:.2f} s"
    canvas, turns = explorer._canvas, explorer._cluster_view.turns

    def take_turn() -> None:
        turns._handle_custom_msg({"turn": turns.turn}, [])

    def click(action: str) -> None:
        canvas._handle_custom_msg({"act": action}, [])
        take_turn()  # in which the map of reasons is drawn

    back = []
    for verb, name in (("stuck", "a stuck workload"), ("cell", "a pool in a zone"), ("node", "a node")):
        times = []
        for action in re.findall(f'data-act="({verb} [^"]*)"', canvas.svg)[:_CLICKS]:
            times.append(_milliseconds(partial(click, action)))
            back.append(_milliseconds(explorer._flip.click))
        yield _line(f"a click on {name}, with its map", times)
    yield _line("back to the overview", back)
    yield _line("a turn of the review", [_milliseconds(take_turn) for _ in range(options.size(200)) if turns.turn])


def _milliseconds(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return (time.process_time() - start) * 1000


def _line(name: str, times: list[float]) -> str:
    return f"{name}, {len(times)} times: median {median(times):.0f} ms, slowest {max(times):.0f} ms"
