"""The operators whose custom resources create pods, one package each.

Most have a `schema` (the fields that are read), a `workload` or `workloads` module (the pod sets of a resource) and a
`controller` (how the operator behaves in a simulation). `jobset` is a good first read. Simple kinds are declared as
WorkloadKinds in a `kinds.yaml` instead.
"""
