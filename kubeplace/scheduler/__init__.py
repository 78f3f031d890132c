"""kube-scheduler 1.34 as arrays: a plugin judges one class of pod against all nodes at once."""
