"""Validate parsed objects against the schema, and report those that are invalid or not modelled.

Start with `validate.py`. It uses `kind_filter.py` to pick out the modelled kinds, `skipped.py` to report the rest, and
`fault_notes.py` to report invalid fields. `replicas.py` is a fast path for pods.
"""
