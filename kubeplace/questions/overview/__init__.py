"""The whole cluster in one picture: what is stuck, what would break, and a map of the nodes.

Read `overview.py` first. `node_map` draws the map, `bars` says which nodes each of its bars stands for, and `fullness`
says how full they are.
"""

from kubeplace.questions.overview.node_map import NodeMap
from kubeplace.questions.overview.overview import FINDING, STUCK, Findings, Overview
from kubeplace.questions.overview.style import MAP_STYLE
