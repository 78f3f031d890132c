"""Bin packing with bins of many sizes and prices. It works on plain numbers and knows nothing of Kubernetes.

`problem.py` defines the terms, and `search.py` has the algorithm. It uses `greedy.py` and `programs.py`.
"""
