"""Decides which pods and nodes are on screen, and how a click, a search or a resize changes that.

A `View` is the user's state: selection, page, search and open node groups. A `Scene` resolves it against a cluster and
is immutable: `Scene.after` returns the next view, from which the caller builds a new scene.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, takewhile

import numpy as np

from kubeplace.core.cluster import Cluster, store_of
from kubeplace.core.display import html
from kubeplace.core.io import Profile, read_config
from kubeplace.core.model import Pod, Store, counted
from kubeplace.core.scheduler import Ints, Scheduler
from kubeplace.questions.diagnosis import Diagnosis, headline
from kubeplace.questions.graph.diagnoser import Diagnoser
from kubeplace.questions.graph.drawing import Captions, Link, Picture, draw
from kubeplace.questions.graph.graph import Row, fill, verdict_on
from kubeplace.questions.graph.grouping import (
    MAX_GROUPS,
    NodeSet,
    PodGroup,
    has_name,
    matches,
    partition,
    row_id,
    row_ids,
)
from kubeplace.questions.graph.layout import WIDEST, Layout
from kubeplace.questions.graph.style import BOUND, NODE_DOWN

_PAGE, _COMPACT_PAGE = 10, 7
_MAX_PODS, _MAX_EDGES = 24, 60
STATIC_WIDTHS = (WIDEST, 640, 480, 340)


@dataclass(frozen=True)
class PodRows:
    """The rows on the pod side. They are kept across edits, so that rows do not move when verdicts change."""

    ids: list[str]
    ungrouped: bool  # whether each pod and node is drawn, with all edges

    @classmethod
    def of(cls, store: Store) -> "PodRows":
        ungrouped = (
            len(store.nodes) <= MAX_GROUPS
            and len(store.pods) <= _MAX_PODS
            and sum(pod.waiting for pod in store.pods.values()) * len(store.nodes) <= _MAX_EDGES
        )
        return cls(row_ids(store, ungrouped=ungrouped), ungrouped)


@dataclass(frozen=True)
class View:
    pod: str | None = None
    workload: str | None = None  # the id of the selected pod's group, which stays selected when the pod is gone
    first_row: int | None = None  # of the page; None follows the selected pod
    search: str = ""
    group_by: str | None = None
    path: tuple[str, ...] = ()  # the node groups opened, outermost first
    node: str | None = None  # open the groups that contain this node, in place of `path`
    focus: tuple[str, str | None] | None = None  # a node group, and the verdict of one of its edges
    edge_nodes: tuple[str, ...] = ()  # those of that edge when it was clicked, which an edit does not change
    width: int = WIDEST
    rows: int | None = None  # rows per page; with None it depends on the width, and a small cluster is drawn whole
    short: bool = False  # whether to save height by leaving out the nodes' bars
    overview: bool = False  # whether the explorer shows the whole cluster in place of the graph


class Scene:
    """A view of a cluster. The headline, edges, detail and controls are about `pod`, whose row is always drawn."""

    def __init__(self, diagnoser: Diagnoser, pod_rows: PodRows, view: View) -> None:
        self.diagnoser, self.pod_rows, self.store = diagnoser, pod_rows, diagnoser.store
        self._found_ids, self._found_nodes = self._search(view.search)
        self._ids = self._found_ids or pod_rows.ids
        self._all_nodes = NodeSet("", "all nodes", np.arange(len(diagnoser.table)))
        self.opened, self.nodes = self._open(view)
        self.pod, self.workload = self._select(view)
        self.selected = self._row_of(self.pod) if self.pod else self.workload
        self.view = replace(
            view,
            pod=self.pod.key if self.pod else view.pod,
            workload=self.workload,
            path=tuple(group.id for group in self.opened),
            node=None,
        )

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        return self.diagnoser.diagnose(self.pod) if self.pod else None

    @cached_property
    def headline(self) -> tuple[str, str]:
        if self.diagnosis:
            return headline(self.diagnosis, down=self.diagnoser.bound_state(self.diagnosis.subject) == NODE_DOWN)
        if not self.workload:
            return "No pod to show", ""
        label = PodGroup(self.workload, []).label
        return f"{label} has no pods" if self.empty_workload else f"{label} is gone", ""

    @property
    def empty_workload(self) -> str | None:
        """The selected workload, if it exists but has no pods."""
        reference = (self.workload or "").partition(":")[0]
        return self.workload if self.pod is None and self.store.find(reference) else None

    @cached_property
    def svg(self) -> str:
        return self.svg_at(self.view.width)

    def svg_at(self, width: int, embedded: bool = False) -> str:
        """The SVG for a given width. An `embedded` one omits the remark, as its page states the cause."""
        picture = self._picture
        if embedded:
            picture = picture._replace(captions=picture.captions._replace(remark=""))
        return draw(picture, width, embedded)

    @cached_property
    def scope(self) -> NodeSet:
        """The nodes that the detail and the node controls are about."""
        focused = [group for group in self.nodes if self.view.focus and group.id == self.view.focus[0]]
        group = [self._found_nodes or self._all_nodes, *self.opened, *focused][-1]
        if not (focused and self.view.focus and (verdict := self.view.focus[1])):
            return group
        table = self.diagnoser.table
        rows = group.rows[np.isin(group.rows, [table.rows.get(name, -1) for name in self.view.edge_nodes])]
        if len(rows) in (0, len(group.rows)):
            return group
        if len(rows) == 1:
            return NodeSet.single(table, rows[0])
        return NodeSet(group.id, f"{group.label}, edge “{self.diagnoser.styles[verdict].label}”", rows)

    def rows_in_focus(self) -> Ints:
        """The nodes of the scope, nearest to fitting first."""
        return self._ranked(self.scope, None)

    def after(self, action: str) -> View:
        """The view that follows when the user activates an element of the picture, searches, or resizes it."""
        view, (verb, _, what) = self.view, action.partition(" ")
        match verb:
            case "pod" if what in self.store.pods:
                return replace(view, pod=what, first_row=self._first_row, focus=None)
            case "rows":
                return replace(view, first_row=int(what))
            case "up":
                return replace(view, path=view.path[: int(what)], focus=None)
            case "node" if what not in self.store.nodes:
                return replace(view, path=(*view.path, what), focus=None)
            case "node":
                return self._toggle_focus(what, None)
            case "edge":
                verdict, _, group = what.partition(" ")
                return self._toggle_focus(group, verdict)
            case "search" | "find":
                return self._after_search(what.strip().lower(), select=verb == "find")
            case "width":
                return replace(view, width=int(what))
        return view

    def _toggle_focus(self, id: str, verdict: str | None) -> View:
        if self.view.focus == (id, verdict):
            return replace(self.view, focus=None)
        rows = [row for group in self.nodes if verdict and group.id == id for row in self._ranked(group, verdict)]
        names = tuple(self.diagnoser.table.nodes[row].name for row in rows)
        return replace(self.view, focus=(id, verdict), edge_nodes=names)

    def _after_search(self, query: str, select: bool) -> View:
        """Typing moves the selection only within its workload. With `select`, it moves to the first row found."""
        ids, _ = self._search(query)
        view = replace(self.view, search=query, first_row=0 if ids else None, focus=None)
        if not ids:
            return view
        group = PodGroup.of(self.store, self.workload or "")
        if select and self.selected not in ids:
            group = PodGroup.of(self.store, ids[0])
        elif not any(matches(pod, query) for pod in group.pods):
            return view
        found = group.representative(self.diagnoser.is_not_admitted, query)
        stays = self.pod and matches(self.pod, query) and not (found and has_name(found, query))
        return view if stays or found is None else replace(view, pod=found.key)

    # Selection and search

    def _select(self, view: View) -> tuple[Pod | None, str | None]:
        """The selected pod and its workload. If the pod is gone, only a pod of the same workload replaces it."""
        pod = self.store.pods.get(view.pod or "")
        if pod is None and view.workload:
            return PodGroup.of(self.store, view.workload).representative(self.diagnoser.is_not_admitted), view.workload
        if pod is None:
            pod = self._first_pod()
        return pod, row_id(self.store, pod) if pod else None

    def _first_pod(self) -> Pod | None:
        """The first that is stuck among the first rows, or else the first of all."""
        groups = (PodGroup.of(self.store, id) for id in self._ids)
        pods = filter(None, (group.representative(self.diagnoser.is_not_admitted) for group in groups))
        if (first := next(pods, None)) is None:
            return None
        waiting = takewhile(lambda pod: pod.waiting, islice(chain([first], pods), _MAX_PODS))
        return next(filter(self.diagnoser.is_stuck, waiting), first)

    def _row_of(self, pod: Pod) -> str:
        has_own_row = self.pod_rows.ungrouped or pod.finished or self.pod_rows.ids == [pod.key]
        return pod.key if has_own_row else row_id(self.store, pod)

    def _search(self, query: str) -> tuple[list[str], NodeSet | None]:
        """The rows and the nodes whose names contain the query. A side with no match is not filtered."""
        if not query:
            return [], None
        pods = [pod for pod in self.store.pods.values() if matches(pod, query) and not pod.finished]
        if not self.pod_rows.ungrouped:
            # Replicas share a row.
            pods = list({pod.cls if pod.cls.owner and not pod.is_static else pod.key: pod for pod in pods}.values())
        by_pod = set(map(self._row_of, pods))
        named = {
            id for id in self.pod_rows.ids if id not in self.store.pods and query in PodGroup(id, []).label.lower()
        }
        ids = [id for id in self.pod_rows.ids if id in by_pod or id in named]
        rows = [row for row, node in enumerate(self.diagnoser.table.nodes) if query in node.name.lower()]
        return ids, NodeSet("*", f"nodes named *{query}*", np.array(rows)) if rows else None

    def _open(self, view: View) -> tuple[list[NodeSet], list[NodeSet]]:
        """The groups that are opened, and those inside the last of them."""
        table, opened = self.diagnoser.table, list[NodeSet]()
        groups = partition(table, (self._found_nodes or self._all_nodes).rows, view.group_by)
        path, wanted = iter(view.path), table.rows.get(view.node or "")
        while True:
            id = next(path, None)
            chosen = (group for group in groups if (group.id == id if wanted is None else wanted in group.rows))
            if (group := next(chosen, None)) is None or group.id in self.store.nodes:
                return opened, groups
            opened.append(group)
            groups = partition(table, group.rows, view.group_by)

    def _ranked(self, group: NodeSet, verdict: str | None) -> Ints:
        if self.pod is None:
            return group.rows
        ranking = self.diagnoser.diagnose(self.pod).ranking
        rows = ranking[np.isin(ranking, group.rows)]
        if verdict not in self.diagnoser.verdict_names:
            return rows
        matching = rows[self.diagnoser.verdicts(self.pod)[rows] == self.diagnoser.verdict_names.index(verdict)]
        if verdict == self.diagnoser.bound_state(self.pod):
            matching = rows[rows == self.diagnoser.scheduler.state.row_of(self.pod)]
        return matching if len(matching) else rows

    # The picture

    @cached_property
    def _page_size(self) -> int:
        if self.view.rows or self.pod_rows.ungrouped:
            return self.view.rows or max(len(self._ids), 1)
        return _COMPACT_PAGE if Layout.of(self.view.width).compact else _PAGE

    @cached_property
    def _first_row(self) -> int:
        row = self.view.first_row
        if row is None:
            row = self._ids.index(self.selected) if self.selected in self._ids else 0
        return max(min(row, len(self._ids) - 1), 0) // self._page_size * self._page_size

    def _rows(self) -> list[Row]:
        ids = self._ids[self._first_row :][: self._page_size]
        if self.selected and self.selected not in ids:
            ids.insert(0, self.selected)
        rows, ungrouped = [], self.pod_rows.ungrouped
        for id in ids:
            group = PodGroup.of(self.store, id)
            selected = id == self.selected
            pod = self.pod if selected else group.representative(self.diagnoser.is_not_admitted, self.view.search)
            if pod is None:
                if selected:
                    rows.append(Row(group, None, has_verdict_edges=False, bound=[]))
                continue
            rows.append(
                Row(
                    group,
                    pod,
                    has_verdict_edges=selected or (ungrouped and pod.waiting),
                    bound=[pod] if ungrouped or selected else [],
                )
            )
        return rows

    @cached_property
    def _picture(self) -> Picture:
        import networkx as nx

        graph: nx.Graph[str] = nx.MultiGraph()
        fill(graph, self.diagnoser, self._rows(), self.nodes)
        for nodes in self.nodes:
            graph.nodes[nodes.id]["opens"] = nodes.id not in self.store.nodes
            for _, pod, edge in graph.edges(nodes.id, data=True):
                if pod == self.selected and edge["reason"] != BOUND:
                    edge["detail"] = self._detail(nodes, verdict_on(edge))
        single_pod = self.pod_rows.ids == [self.selected]
        captions = Captions(*self.headline, [] if single_pod else self._over_pods(), self._over_nodes())
        view = self.view
        return Picture(
            graph,
            self.diagnoser.styles,
            captions,
            self.selected,
            view.focus,
            self.pod_rows.ungrouped,
            single_pod,
            view.short,
        )

    def _detail(self, group: NodeSet, verdict: str) -> str:
        """The failing checks of the edge's node that is closest to fitting."""
        checks = self.diagnosis.failed_checks(int(self._ranked(group, verdict)[0])) if self.diagnosis else []
        return "\n".join(f"{check.node}: {check.detail}" if len(group.rows) > 1 else check.detail for check in checks)

    def _over_pods(self) -> list[Link]:
        total, first, size = len(self._ids), self._first_row, self._page_size
        words = counted(total, "pod" if self.pod_rows.ungrouped else "workload")
        if total > size:
            words = f"{first + 1:,} to {min(first + size, total):,} of {total:,}"
        links = [Link(f"{words} found" if self._found_ids else words)]
        if self.view.search and not (self._found_ids or self._found_nodes):
            links.insert(0, Link("Nothing found."))
        if first > 0:
            links.append(Link("◂ back", f"rows {first - size}"))
        if first + size < total:
            links.append(Link("more ▸", f"rows {first + size}"))
        return links

    def _over_nodes(self) -> list[Link]:
        words = counted(sum(len(group.rows) for group in self.nodes), "node")
        if self._found_nodes:
            words += f" found, of {len(self.diagnoser.table):,}"
        if not self.opened:
            return [Link(words)]
        above = self.opened[-2].label if len(self.opened) > 1 else "all nodes"
        return [Link(f"◂ {above}", f"up {len(self.opened) - 1}"), Link(f"{self.opened[-1].label}: {words}")]


def scene_of(
    cluster: Cluster, config: Profile | None = None, view: View | None = None, down: Collection[str] = ()
) -> Scene:
    """The scene of a whole cluster. `down` names nodes to draw as down, besides those that are not Ready."""
    store = store_of(cluster)
    return Scene(Diagnoser(Scheduler(store, read_config(config)), down=down), PodRows.of(store), view or View())


def scene_of_pod(diagnosis: Diagnosis) -> Scene:
    """The scene of one pod against all nodes."""
    key = diagnosis.subject.key
    pod_rows = PodRows([key], ungrouped=len(diagnosis.table) <= MAX_GROUPS)
    return Scene(Diagnoser(diagnosis.origin, diagnosis), pod_rows, View(pod=key))


def static_html(scene: Scene) -> str:
    """HTML that shows the scene with no kernel and no script, laid out for the width that it gets."""
    by_width = {width: scene.svg_at(width) for width in STATIC_WIDTHS}
    return html.pictures(by_width, "; ".join(filter(None, scene.headline)))
