"""The cheapest fleet that holds a cluster's pods.

`offerings` lists the nodes that could be bought, and `reach` asks the scheduler which of them each pod may use.
`planner` turns the pods' rules about each other into a packing problem for `solver`. `fleet` then binds each pod
through the scheduler's own filters, so the packing is only ever a proposal. `search` runs it all.
"""

from kubeplace.questions.rightsize.fleet_plan import FleetPlan
from kubeplace.questions.rightsize.rightsize import rightsize
