"""`cost`: split the price of a cluster's nodes between its namespaces, workloads, pools or labels.

`shares` splits one node between its pods, `cost` adds the shares up, and `table` shows them.
"""

from kubeplace.questions.cost.cost import cost
