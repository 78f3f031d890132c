"""What happens to nodes and to the pods on them: kubelets, failures, taints, drains, pressure and upgrades.

Start with `kubelets.py`, through which the other modules start and delete pods.
"""
