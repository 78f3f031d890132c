"""What the user does to the cluster during a run."""
