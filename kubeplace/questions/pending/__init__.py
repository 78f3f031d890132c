"""TODO."""

from kubeplace.questions.pending.beginner import schedulable_nodes
from kubeplace.questions.pending.explanation import Explanation, explain, explanation_of, text_of
from kubeplace.questions.pending.pending import audit, pending
from kubeplace.questions.pending.placement import Placement, outcome_of, schedule
from kubeplace.questions.pending.text import stuck_words
from kubeplace.questions.pending.triage import Trouble, triage, verdict_on
