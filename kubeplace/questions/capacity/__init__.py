"""`capacity`: count how many more of a pod or a workload fit in a cluster.

`capacity.py` has the entry point and the result. `shapes.py` reads what to count, `copies.py` generates copies of it,
and `headroom.py` counts how many of them are placed.
"""

from kubeplace.questions.capacity.capacity import Capacity, capacity
