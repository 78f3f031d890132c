"""TODO."""

from kubeplace.questions.compare.comparison import Comparison, compare
from kubeplace.questions.compare.sweep import sweep
