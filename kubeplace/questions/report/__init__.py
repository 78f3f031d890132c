"""`report`, which writes the stuck workloads and their fixes to one HTML file. `page` renders the HTML."""

from kubeplace.questions.report.report import report
