"""Kernel time from a click on one of the explorer's checkboxes to its new picture, at 5,000 nodes and 150,000 pods."""

from collections.abc import Iterator
from statistics import median
from typing import Any

from ipywidgets import Checkbox

import kubeplace as kp
from benchmarks.support.clusters import pod_spec
from benchmarks.support.measure import Options, timed
from benchmarks.support.snapshots import running_fleet
from conformance.generate.dice import manifest
from kubeplace.widgets.controls import Switches

_PENDING, _ROUNDS = 20, 4


def run(options: Options) -> Iterator[str]:
    objects = list(running_fleet(options.size(5000), options.size(150_000), options.seed))
    apps = [obj["spec"]["selector"] for obj in objects if obj["kind"] == "Service"][:_PENDING]
    pending = [manifest("Pod", f"new-{i}", {"labels": app}, spec=pod_spec("1", "1Gi")) for i, app in enumerate(apps)]
    cluster = kp.load(objects, pending)
    del objects
    opening, explorer = timed(kp.explore, cluster, "new-0")
    yield f"opening, with {len(pending)} Pending workloads: {opening:.2f} s"
    for kind, switches in zip(("taint", "toleration"), _within(explorer, Switches), strict=True):
        boxes = _within(switches, Checkbox)
        times = [timed(_click, explorer, box)[0] * 1000 for box in boxes * _ROUNDS]
        yield f"a {kind}, {len(times)} clicks: median {median(times):.0f} ms, slowest {max(times):.0f} ms"


def _within(widget: Any, kind: type) -> list[Any]:
    if isinstance(widget, kind):
        return [widget]
    return [found for child in getattr(widget, "children", ()) for found in _within(child, kind)]


def _click(explorer: Any, box: Any) -> None:
    before = explorer.cluster
    box.value = not box.value
    if explorer.cluster is before:
        raise RuntimeError(f"The click on {box.description} changed nothing.")
