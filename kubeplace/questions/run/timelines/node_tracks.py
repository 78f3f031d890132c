"""Builds a track for each node that changed."""

from dataclasses import dataclass, field

from kubeplace.addons.cluster_autoscaler import CANDIDATE
from kubeplace.core.model import BUILT_IN, CORDON, NO_EXECUTE, format_duration
from kubeplace.core.simulation import Event, EventKind, History
from kubeplace.questions.run.timelines import styles
from kubeplace.questions.run.timelines.tracks import Interval, Track, extend

NO_GROUP = "no group"


@dataclass
class _Status:
    """A node's state after the events read so far. Each string is the lane's caption while that state applies."""

    name: str
    is_new: bool
    gone: str = ""
    booting: str = ""
    down: str = ""
    draining: str = ""
    drained: bool = False
    unneeded: bool = False
    taints: list[str] = field(default_factory=list)  # those set during the run
    ready: str = "Ready"
    added: float | None = None  # when it joined: its initial taints are not shown as changes

    def read(self, event: Event) -> None:
        detail = event.detail or ""
        match event.event:
            case EventKind.NODE_ORDERED:
                self.booting = f"ordered · {detail}" if detail else "ordered"
            case EventKind.NODE_ADDED:
                self.gone = self.booting = ""
                self.added = event.time
            case EventKind.ORDER_FAILED:
                self.gone = f"never came · {detail}"
            case EventKind.NODE_REMOVED:
                self.gone = detail if detail == "deleted" else f"removed · {detail}"
            case EventKind.NODE_FAILED:
                self.down = "fails"
            case EventKind.NODE_NOT_READY:
                self.down = "NotReady"
            case EventKind.NODE_RECOVERED | EventKind.NODE_READY:
                self.down, self.ready = "", "Ready again"
            case EventKind.DRAIN_STARTED | EventKind.SCALE_DOWN:
                self.draining, self.drained = f"draining · {detail}" if detail else "draining", False
            case EventKind.DRAINED:
                self.draining, self.drained = "", True
            case EventKind.DRAIN_TIMED_OUT:
                self.draining = "the drain timed out"
            case EventKind.SCALE_DOWN_FAILED:
                self.draining, self.ready = "", f"stays: {detail}"
            case EventKind.NODE_UNNEEDED | EventKind.NODE_NEEDED:
                self.unneeded = event.event == EventKind.NODE_UNNEEDED
            case EventKind.TAINTED if detail != str(CANDIDATE) and event.time != self.added:
                self.taints.append(detail)
                if self.down and detail.endswith(NO_EXECUTE):
                    self.down = f"tainted {detail.removeprefix(BUILT_IN)} · at {format_duration(event.time)}"
            case EventKind.UNTAINTED if detail != str(CANDIDATE):
                self._untaint(detail)

    def _untaint(self, taint: str) -> None:
        if taint == str(CORDON):
            self.draining, self.drained, self.ready = "", False, "uncordoned"
        elif not taint.startswith(BUILT_IN) and taint not in self.taints:
            self.ready = f"untainted {taint}"
        if taint in self.taints:
            self.taints.remove(taint)

    def interval(self, time: float) -> Interval:
        closed = ("cordoned" if taint == str(CORDON) else f"tainted {taint}" for taint in self.taints)
        for style, what in (
            (styles.GONE, self.gone),
            (styles.BOOTING, self.booting),
            (styles.DOWN, self.down),
            (styles.DRAINING, self.draining),
            (styles.CORDONED_OR_TAINTED, "drained" if self.drained else ", ".join(closed).replace(BUILT_IN, "")),
            (styles.UNNEEDED, "unneeded" if self.unneeded else ""),
        ):
            if what:
                return Interval(time, style, self.name, what)
        return Interval(time, styles.NEW if self.is_new else styles.READY, self.name, self.ready)


def node_tracks(history: History) -> list[Track]:
    tracks: dict[str, Track] = {}
    statuses: dict[str, _Status] = {}
    initial: dict[str, list[Interval]] = {}
    purpose = None
    for event in history.events:
        if event.event == EventKind.SCALE_UP:
            purpose = f"for {event.pod}" if event.pod else event.detail
        elif event.event == EventKind.NODE_ORDERED and not event.detail:
            event = event._replace(detail=purpose)
        if not (name := event.node) or event.pod:
            continue
        if name not in tracks:
            node = history.start.nodes.get(name)
            status = statuses[name] = _Status(name, is_new=node is None)
            status.down = "NotReady" if node and not node.ready else ""
            status.taints = [str(CORDON)] if node and node.cordoned else []
            initial[name] = [status.interval(0.0)] if node else []
            tracks[name] = Track(name, history.groups.get(name, NO_GROUP), initial[name].copy())
        statuses[name].read(event)
        extend(tracks[name].intervals, statuses[name].interval(event.time))
    return [track for name, track in tracks.items() if track.intervals != initial[name]]
