"""What happens to nodes and to the pods on them: kubelets, failures, taints, drains and pressure."""
