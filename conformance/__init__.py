"""Hold kubeplace against a real Kubernetes control plane on loopback."""
