"""The model of Kubernetes itself, which the add-ons extend and the questions query.

Each package imports only from those before it: `model`, `schema`, `workloads`, `io`, `admission`, `cluster`,
`scheduler`, `simulation` and `display`. Start with `model`. The core imports no add-on: each add-on registers itself
through `addon.py`.
"""
