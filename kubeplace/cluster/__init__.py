"""The `Cluster` that users hold, and the edits that make one cluster from another."""
