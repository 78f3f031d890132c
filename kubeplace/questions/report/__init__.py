"""TODO."""

from kubeplace.questions.report.report import report
