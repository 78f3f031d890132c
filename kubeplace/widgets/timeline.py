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
from kubeplace.widgets.static_picture import WithStaticPicture

_NARROWEST, _WIDEST = 440, 1100
_GRAPH_LAYOUT = {"max_height": "max(100vh - 200px, 400px)", "overflow": "hidden auto", "flex": "none"}


class Timeline(WithStaticPicture, ipywidgets.VBox):  # type: ignore[misc]
    """Set `time` to move the slider. `cluster` is the cluster at that moment."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._analysis = analysis_of(run)
        self._times = sorted({0.0, run.end, *(event.time for event in self._analysis.history.events)})
        self._view = moment.initial_view(self._analysis)
        self._scrubber = Scrubber(self._times, on_step=self._step, on_width=self._lay_out)
        self._scrubber.observe(lambda _: self._show(), "time")
        self._caption = ipywidgets.HTML()
        self._graph = Canvas(layout=_GRAPH_LAYOUT)
        self._graph.on_action(self._on_action)
        details = ipywidgets.HTML(report_of(run).html(has_code=False))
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
        self._scrubber.show(SvgRenderer(layout.figure(self._analysis, width=width, limits=COMPACT)))

    def _step(self, forward: bool) -> None:
        if forward:
            self.time = self._times[min(bisect_right(self._times, self.time), len(self._times) - 1)]
        else:
            self.time = self._times[max(bisect_left(self._times, self.time) - 1, 0)]

    def _on_action(self, action: str) -> None:
        view = self._scene.after(action)
        # A resize is not a selection, so the view keeps following the pods that the run changed.
        self._view = view if view.width == self._view.width else replace(self._view, width=view.width)
        self._show()

    def _show(self) -> None:
        try:
            cluster = self.cluster
            down = moment.down_nodes(cluster, self._analysis, self.time)
            pod = moment.pod_or_replacement(self._view.pod, self._analysis, self.time)
            scene = scene_of(cluster, self._run.config, replace(self._view, pod=pod), down)
            self._scene = moment.changed_first(scene, self._analysis)
            self._graph.markup = self._scene.svg
        except Exception as error:  # a callback's error would otherwise only go to the kernel's log
            self._caption.value = html.block(html.headline(f"Could not draw {format_duration(self.time)}: {error}"))
            return
        counts, events = moment.caption(cluster, down, self._analysis, self.time)
        self._caption.value = html.block(f'<p class="kp-moment"><b>{escape(counts)}</b> {escape(events)}</p>')

    def _static_bundle(self) -> dict[str, Any]:
        return {"text/html": self._run._repr_html_(), "text/plain": repr(self._run)}
