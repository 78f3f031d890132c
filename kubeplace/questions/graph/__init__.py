"""The bipartite pod-node graph, and the picture of it in `explain`, the report and the explorer.

Read `graph.py` first: it builds the networkx graph from the verdicts of `diagnoser` and the groups of `grouping`.
`scene` decides which part of it is on screen. `drawing` renders that as SVG, with `cards`, `layout` and `style`, and
`detail` writes the tables below it.
"""

from kubeplace.questions.graph.detail import (
    DETAIL_STYLE,
    detail_html,
    detail_without_label,
    label_of,
    preemption_summary,
)
from kubeplace.questions.graph.diagnoser import Diagnoser
from kubeplace.questions.graph.graph import check_label, graph
from kubeplace.questions.graph.grouping import (
    MAX_GROUPS,
    POOL,
    NodeSet,
    by_value,
    column_of,
    grouping_labels,
    partition,
    row_id,
)
from kubeplace.questions.graph.layout import WIDEST, Layout
from kubeplace.questions.graph.scene import STATIC_WIDTHS, PodRows, Scene, View, scene_of, scene_of_pod, static_html
from kubeplace.questions.graph.style import (
    ALARM,
    LINK,
    MUTED,
    PAPER,
    STYLE,
    TEXT_COLOUR,
    VERDICT_STYLES,
    Colour,
    themed,
)
