# The site's sidebar. A page that is not listed here fails the build.
root: README
subtrees:
  - caption: Your cluster
    entries:
      - file: docs/recipes
      - file: docs/inputs
      - file: docs/tables
      - file: docs/explorer
      - file: docs/kubectl
  - caption: Scheduling
    entries:
      - file: docs/pending
      - file: docs/diff
      - file: docs/check
      - file: docs/what-if
      - file: docs/plugins
  - caption: Outages and load
    entries:
      - file: docs/review
      - file: docs/simulation
      - file: docs/timelines
      - file: docs/traffic
  - caption: Batch and GPUs
    entries:
      - file: docs/workloads
      - file: docs/queues
      - file: docs/devices
      - file: docs/gangs
      - file: docs/replay
  - caption: Nodes and cost
    entries:
      - file: docs/autoscaler
      - file: docs/karpenter
      - file: docs/cost
      - file: docs/rightsize
  - caption: Lessons
    entries:
      - file: notebooks/README
        entries:
          - glob: notebooks/[0-9]*
          - file: notebooks/dashboard
      - file: docs/binder
  - caption: Reference
    entries:
      - file: docs/api
      - file: docs/reference
      - file: docs/cli
      - file: docs/accuracy
      - file: docs/performance
      - file: docs/architecture
      - file: CONTRIBUTING
      - file: CHANGELOG
