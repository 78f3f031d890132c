"""The workload controllers. `manager.py` creates one for each workload.

`base.py` has what they share. The built-in kinds extend `replica_set.py`, and custom resources extend `operator.py`.
"""
