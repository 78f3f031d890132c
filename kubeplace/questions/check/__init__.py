"""`check`: find out whether a change's pods would be created and scheduled, before it is applied.

`check.py` is the entry point. `change.py` applies the manifests to a copy of the cluster, and `simulated_change.py`
simulates the rollouts and collects the findings. Each other module looks for one kind of problem.
"""

from kubeplace.questions.check.check import Check, check
from kubeplace.questions.check.immutable_fields import immutable_field_added, why_update_is_refused
from kubeplace.questions.check.regressions import newly_stuck, newly_unchecked
