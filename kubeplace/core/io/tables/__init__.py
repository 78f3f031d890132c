"""Nodes, pods and jobs from DataFrames and CSV files."""
