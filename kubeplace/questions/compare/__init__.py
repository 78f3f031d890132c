"""`compare` puts clusters or runs side by side, and `sweep` runs a study over a grid of parameters."""

from kubeplace.questions.compare.comparison import Comparison, compare
from kubeplace.questions.compare.sweep import sweep
