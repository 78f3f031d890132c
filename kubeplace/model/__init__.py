"""Kubernetes objects as frozen values, and the store that holds a cluster's worth of them."""
