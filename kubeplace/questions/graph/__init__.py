"""TODO."""

from kubeplace.questions.graph.detail import DETAIL_STYLE, detail_html, details, label_of, preemption_words
from kubeplace.questions.graph.graph import check_label, graph
from kubeplace.questions.graph.grouping import group_id, grouping_labels, row_id
from kubeplace.questions.graph.judge import Judge
from kubeplace.questions.graph.layout import WIDEST
from kubeplace.questions.graph.picture import scene_of, scene_of_one, still
from kubeplace.questions.graph.scene import Roster, Scene, View
from kubeplace.questions.graph.style import ALARM, INK, LINK, LOOKS, MUTED, PAPER, themed
