"""The model of Kubernetes itself, which the add-ons extend and the questions query.

Each package imports only from those before it: `model`, `schema`, `devices`, `workloads`, `io`, `admission`, `cluster`,
`scheduler`, `simulation` and `display`. Start with `model`. None of them imports an add-on: each add-on registers
itself through `addon.py`.
"""

from kubeplace.core.model import gc_paused

# Without the add-ons, answers would be wrong. So they load with the core, even if that is only to unpickle a cluster.
with gc_paused():
    import kubeplace.addons
