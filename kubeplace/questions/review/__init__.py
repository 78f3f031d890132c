"""`review`: what would break if a node, a zone or the spot nodes were lost, or a pool were upgraded.

Read `review.py` first. `trials` runs each of the `events` and keeps its `losses`, and `node_losses` saves most nodes a
run. `concerns`, `drains` and `headroom` say what is wrong with each workload, `findings` groups and ranks that,
`remedies` finds the fixes, and `picture` draws the answer. `changes` is the part that `check` uses.
"""

from kubeplace.questions.review.changes import NewFindings, new_findings
from kubeplace.questions.review.findings import Finding, fixes_as_data
from kubeplace.questions.review.next_pods import NextPods
from kubeplace.questions.review.picture import REVIEW_STYLE
from kubeplace.questions.review.review import Review, document_of, fixes_as_text, picture_of, review, steps_of
from kubeplace.questions.review.trials import Settings, growing_autoscaler
