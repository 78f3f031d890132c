"""The whole cluster in one picture: what is stuck, what would break, and a map of the nodes.

Read `overview.py` first. `node_map` lays out the map, `bars` says which nodes each of its bars stands for, and
`fullness` how full they are. `painter` draws them, and `captions` has the words.
"""

from kubeplace.questions.overview.node_map import NodeMap
from kubeplace.questions.overview.overview import FINDING, STUCK, Findings, Overview
from kubeplace.questions.overview.style import MAP_STYLE
