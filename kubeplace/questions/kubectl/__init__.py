"""`kubectl`: run a tutorial's or a runbook's lines on a copy of a cluster, and print what kubectl would.

Read `result.py` first. `shell` splits the lines, and `grammar` reads each command, before any has run. A `Session` is
one simulation that the commands act on in turn. The verbs are in `get`, `describe`, `writing`, `generators`, `nodes`
and `waiting`, and they change the cluster through the actions of `core.simulation`. `magic` is ``%%kubectl``.
"""

from kubeplace.questions.kubectl.magic import load_ipython_extension
from kubeplace.questions.kubectl.result import Transcript, kubectl
