"""`rightsize`: find the cheapest fleet of nodes that holds a cluster's pods.

Read `search.py` first: it runs the steps. `offerings` lists the nodes that could be bought, and `eligibility` asks the
scheduler which of them each pod may use. `planner` turns the pods and their rules about each other into a bin-packing
problem for `solver`. The packing is only a proposal: `fleet` binds each pod through the scheduler's own filters,
`repair` deals with the pods that they reject, and `filling` adds the nodes that the scheduler needs to place the pods
by itself, in each of the fleet's `parts`. `rightsize.py` is the entry point, and `fleet_plan.py` is its result.
"""

from kubeplace.questions.rightsize.fleet_plan import FleetPlan
from kubeplace.questions.rightsize.rightsize import rightsize
