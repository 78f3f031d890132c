"""Suggest changes that get a Pending pod scheduled.

Read `steps.py` first: each kind of change is a function from a `Situation` to `Step`s. `search.py` combines the steps,
least harmful first, and `trial.py` verifies each combination by running the scheduler. `fix.py` has the public result,
and `edits.py` has the edits. Each other module proposes one family of steps.
"""

from kubeplace.questions.fixes.fix import Advice, Fix, Fixes, fixes_for
from kubeplace.questions.fixes.karpenter import SetLimits
from kubeplace.questions.fixes.nodes import node_options_that_fit, where
from kubeplace.questions.fixes.operators import put_back_warning
from kubeplace.questions.fixes.quotas import SetHard
from kubeplace.questions.fixes.steps import Situation
