"""TODO."""

from kubeplace.questions.check.check import Check, check
from kubeplace.questions.check.regressions import newly_stuck, newly_unchecked
