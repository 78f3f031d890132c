"""What the user does to the cluster during a run.

`writing.py` has `at`, which builds actions as plain data, and `reading.py` parses them into subclasses of
`base.Action`. Those are in `on_nodes.py`, `on_objects.py` and `apply.py`.
"""
