"""`diff`: what changed between two snapshots, and which change left each workload stuck.

Read `changes.py` for what counts as a change, `reverting.py` for how one is undone, and `causes.py` for the search,
which asks `trials.py`.
"""

from kubeplace.questions.diff.diff import Diff, diff
