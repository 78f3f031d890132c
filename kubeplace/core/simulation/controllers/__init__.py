"""The controllers of workloads. `manager` gives each workload its own."""
