"""What the benchmarks share: options, clocks, generated clusters and the race against kube-scheduler."""
