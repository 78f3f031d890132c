"""Why pods are Pending, and where they would go: `explain`, `schedule`, `pending` and `audit`.

Read `explanation.py` for one pod, and `outcome.py` for the whole scheduling queue. `placement.py` presents that outcome
for `schedule`, and `triage.py` for `pending`.
"""

from kubeplace.questions.pending.audit import audit
from kubeplace.questions.pending.beginner import schedulable_nodes
from kubeplace.questions.pending.explanation import Explanation, explain, explanation_of, text_of
from kubeplace.questions.pending.outcome import Outcome
from kubeplace.questions.pending.pending import pending
from kubeplace.questions.pending.placement import Placement, outcome_of, schedule
from kubeplace.questions.pending.text import stuck_summary
from kubeplace.questions.pending.triage import PendingRow, stuck_reason, triage, verdict_on
