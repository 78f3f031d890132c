"""What a plugin may promise so that its results can be cached. One that promises nothing is called every time."""

from typing import NamedTuple

from kubeplace.core.model import NodeTerm
from kubeplace.core.scheduler.cache.resource_scores import ResourceRequest


class Caching(NamedTuple):
    per_class: bool = False  # the compiled plugin serves every pod of the class, whatever is bound meanwhile
    reads_taints: bool = False  # with `per_class`: it is compiled again when a node's taints or cordon change
    outlasts_nodes: bool = False  # with `per_class`: it has read nothing of the nodes but their table's `outline`
    filter_ignores_pods: bool = False  # no binding changes the filter's verdict
    score_ignores_pods: bool = False  # no binding changes the scores of the same feasible nodes
    score_is_constant: bool = False  # all nodes get one score, so it cannot change the ranking
    filter_request: ResourceRequest | None = None  # the filter, if it depends on requests alone; true where it fails
    filter_terms: tuple[tuple[NodeTerm, ...] | None, ...] | None = None  # the filter, if a node just has to match each
    score_request: ResourceRequest | None = None  # the score, if it depends on requests alone


PER_CLASS = Caching(per_class=True)
NODES_ONLY = Caching(per_class=True, filter_ignores_pods=True, score_ignores_pods=True)
LASTING = NODES_ONLY._replace(outlasts_nodes=True)
CONSTANT_SCORE = NODES_ONLY._replace(score_is_constant=True)
BY_TAINTS = NODES_ONLY._replace(reads_taints=True)
