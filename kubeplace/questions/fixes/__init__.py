"""The search for changes that get a pod placed.

Each kind of change is a function from a `Situation` to `Step`s. `search` combines them, least harmful first,
and `trial` puts each combination to the scheduler.
"""

from kubeplace.questions.fixes.fix import Fix, fixes_for
from kubeplace.questions.fixes.nodes import helpful_nodes, where
from kubeplace.questions.fixes.steps import Situation
