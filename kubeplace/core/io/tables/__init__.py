"""Read nodes, instance types, pods and jobs from DataFrames and CSV files.

Start with `sheets.py`, which turns a table into rows of text. `cells.py` and `columns.py` parse the cells, and
`nodes.py`, `pods.py` and `jobs.py` build objects from them.
"""
