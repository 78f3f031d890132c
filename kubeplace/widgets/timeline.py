"""A run's timelines, with a slider that shows the pod-node graph at any moment."""

from bisect import bisect_left, bisect_right
from dataclasses import replace
from html import escape
from typing import Any

import ipywidgets

from kubeplace.core.cluster import Cluster
from kubeplace.core.display import html
from kubeplace.core.model import duration, format_duration
from kubeplace.core.simulation import Time
from kubeplace.questions.graph import scene_of
from kubeplace.questions.run import COMPACT, Run, SvgRenderer, analysis_of, layout, moment, report_of
from kubeplace.widgets.canvas import Canvas
from kubeplace.widgets.scrubber import Scrubber
from kubeplace.widgets.still import WithSnapshotImage

_NARROWEST, _WIDEST = 440, 1100
_BESIDE_THE_SLIDER = {"max_height": "max(100vh - 200px, 400px)", "overflow": "hidden auto", "flex": "none"}


class Timeline(WithSnapshotImage, ipywidgets.VBox):  # type: ignore[misc]
    """Set `time` to move the slider. `cluster` is the cluster at that moment."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._story = analysis_of(run)
        self._times = sorted({0.0, run.end, *(event.time for event in self._story.history.events)})
        self._view = moment.opening_view(self._story)
        self._scrubber = Scrubber(self._times, on_step=self._step, on_width=self._lay_out)
        self._scrubber.observe(lambda _: self._show(), "time")
        self._caption = ipywidgets.HTML()
        self._graph = Canvas(layout=_BESIDE_THE_SLIDER)
        self._graph.on_act(self._look)
        details = ipywidgets.HTML(report_of(run).html())
        super().__init__([self._scrubber, self._caption, self._graph, details])
        self._lay_out(layout.WIDTH)
        self._show()

    @property
    def time(self) -> float:
        """In seconds. It may be set to text such as ``"5m55s"``."""
        return float(self._scrubber.time)

    @time.setter
    def time(self, time: Time) -> None:
        self._scrubber.time = min(duration(time, "time"), self._run.end)

    @property
    def cluster(self) -> Cluster:
        return self._run.at(self.time)

    def to_svg(self) -> str:
        """The run's picture, as `Run.to_svg` gives it."""
        return self._run.to_svg()

    def __repr__(self) -> str:
        return repr(self._run)

    def _lay_out(self, width: float) -> None:
        width = min(max(width, _NARROWEST), _WIDEST)
        self._scrubber.show(SvgRenderer(layout.figure(self._story, width=width, budget=COMPACT)))

    def _step(self, forward: bool) -> None:
        if forward:
            self.time = self._times[min(bisect_right(self._times, self.time), len(self._times) - 1)]
        else:
            self.time = self._times[max(bisect_left(self._times, self.time) - 1, 0)]

    def _look(self, act: str) -> None:
        view = self._scene.after(act)
        # A new width is no choice of the user's, so the graph goes on following what the run touched.
        self._view = view if view.width == self._view.width else replace(self._view, width=view.width)
        self._show()

    def _show(self) -> None:
        try:
            cluster = self.cluster
            down = moment.down_nodes(cluster, self._story, self.time)
            pod = moment.pod_in_place_of(self._view.pod, self._story, self.time)
            scene = scene_of(cluster, self._run.config, replace(self._view, pod=pod), down)
            self._scene = moment.touched_first(scene, self._story)
            self._graph.markup = self._scene.svg
        except Exception as error:  # a callback's error would otherwise go to a log that nobody reads
            self._caption.value = html.block(html.headline(f"Could not draw {format_duration(self.time)}: {error}"))
            return
        object_counts, events = moment.caption(cluster, down, self._story, self.time)
        self._caption.value = html.block(f'<p class="kp-moment"><b>{escape(object_counts)}</b> {escape(events)}</p>')

    def _still(self) -> dict[str, Any]:
        return {"text/html": self._run._repr_html_(), "text/plain": repr(self._run)}
