from functools import cached_property, partial, reduce
from operator import or_

import numpy as np

from kubeplace.core.model import NOTHING, Obj, Pod, PodTerm, Store, listed, tags
from kubeplace.core.scheduler.cache.lasting import LastingCache, cached_across_nodes
from kubeplace.core.scheduler.cache.opt_in import PER_CLASS
from kubeplace.core.scheduler.cache.state import State, cached_unless_one_off
from kubeplace.core.scheduler.cache.topology_counts import TopologyCounts
from kubeplace.core.scheduler.dry_run import DryRuns
from kubeplace.core.scheduler.events import ClusterEvent, QueueingHint
from kubeplace.core.scheduler.node_table import Feasible, Ints, Mask
from kubeplace.core.scheduler.plugin import TOP_SCORE, ByGroup, Failure, FrameworkPlugin, Reason, Scores, pod_names

_ALONE = Failure(Reason.POD_AFFINITY, "node(s) didn't match pod affinity rules", unresolvable=True)
_AVOIDS = Failure(Reason.POD_AFFINITY, "node(s) didn't match pod anti-affinity rules", unresolvable=False)
AVOIDED = Failure(Reason.POD_AFFINITY, "node(s) didn't satisfy existing pods anti-affinity rules", unresolvable=False)


class InterPodAffinity(FrameworkPlugin):
    """Put a pod near some pods and away from others, by its own terms and by theirs."""

    name = "InterPodAffinity"
    caching = PER_CLASS

    @classmethod
    def queueing_hint(cls, pod: Pod, args: Obj) -> QueueingHint:
        required = (term for term in pod.spec.terms if term.weight is None)
        selected = [tag for term in required for tag in tags.covering(term.selector)[0]]
        selecting = map(tags.with_term_on, tags.labelled(pod.cls.labels))
        events = ClusterEvent.NODE_LABELS_CHANGED, ClusterEvent.OBJECT_CHANGED
        return QueueingHint(events, pods=(*selected, *selecting))

    def prepare(self, args: Obj) -> None:
        state, own = self.state, self.spec.terms
        about = (term for tag in tags.labelled(self.pod.cls.labels) for term in _terms_on(state, tag))
        theirs = [term for term in about if selects_pod(state.store, (term,), self.pod)]

        needed = tuple(term for term in own if term.attracts and term.weight is None)
        self._near = [(term, _selected(state, needed, term.topology)) for term in needed]
        self._may_go_first = selects_pod(state.store, needed, self.pod)
        self._apart = [(_AVOIDS, t, _selected(state, (t,), t.topology)) for t in own if _forbids(t)]
        self._apart += [(AVOIDED, term, _carriers(state, term)) for term in theirs if _forbids(term)]
        self.failures = [_ALONE] * len(needed) + [failure for failure, _, _ in self._apart]

        self._weights = [(_signed_weight(t, 0), partial(_selected, state, (t,), t.topology)) for t in own if t.weight]
        if self._weights or not args.get("ignorePreferredTermsOfExistingPods"):
            weights = ((_signed_weight(term, args.get("hardPodAffinityWeight", 1)), term) for term in theirs)
            self._weights += [(weight, partial(_carriers, state, term)) for weight, term in weights if weight]
        self.scores = bool(self._weights)

    @cached_property
    def _weighted_counts(self) -> list[tuple[int, TopologyCounts]]:
        return [(weight, count()) for weight, count in self._weights]

    def filter(self, dry_runs: DryRuns) -> list[Mask]:
        if dry_runs and not self._near and not any(k is _AVOIDS or t.counts.any() for k, _, t in self._apart):
            return [self.table.nowhere] * len(self._apart)  # upstream skips the filter, and so overlooks nominated pods
        alone = [counter.around(dry_runs) <= 0 for _, counter in self._near]
        if alone and self._may_go_first:
            # Otherwise no pod of a group that wants to be together could ever start.
            others_exist = reduce(or_, (counter.total(dry_runs) > 0 for _, counter in self._near))
            alone = [mask & (others_exist | ~t.domains.present) for mask, (_, t) in zip(alone, self._near, strict=True)]
        return alone + [counter.around(dry_runs) > 0 for _, _, counter in self._apart]

    def describe(self, failure: int, row: int) -> list[str]:
        labels = self.table.nodes[row].labels
        if failure < len(self._near):
            term, counter = self._near[failure]
            wanted = " and ".join(dict.fromkeys(str(other.selector) for other, _ in self._near))
            if term.topology not in labels:
                return [f"wants to be near {wanted} by {term.topology}, a label that the node lacks"]
            if others := namespaces_overlooked(self.state.store, term):
                return [f"wants to be near {wanted} in {term.where()}, but such pods run only in {listed(others)}"]
            where = f"in {term.topology}={labels[term.topology]}" if counter.counts.any() else "anywhere"
            return [f"wants to be near {wanted}, and no such pod runs {where}"]
        kind, term, counter = self._apart[failure - len(self._near)]
        pods, domain = pod_names(counter.pods_around(row)), f"{term.topology}={labels[term.topology]}"
        if kind is _AVOIDS:
            return [f"keeps away from {term.selector}, and {domain} has {pods}"]
        return [f"{pods} in {domain} will not have {term.selector} near"]

    def score(self, feasible: Feasible) -> Scores:
        raw = reduce(np.add, [weight * counter.around() for weight, counter in self._weighted_counts])
        among = raw.take(feasible.rows)
        least, most = among.item(among.argmin()), among.item(among.argmax())
        if least == most:
            return 0
        if (span := most - least) < len(raw):  # then there are fewer sums to scale than nodes
            return ByGroup(_scaled(np.arange(span + 1), span), raw - least)
        return _scaled((raw - least) * feasible.mask, span)


def namespaces_overlooked(store: Store, term: PodTerm) -> list[str]:
    """Where the pods that a required affinity wants are running, if it looks in none of those namespaces."""
    if not term.attracts or term.weight is not None:
        return []
    running = {pod.cls: pod for pod in store.tagged(*store.narrowest(term.selector)) if pod.occupied_node}
    matching = [pod for cls, pod in running.items() if term.selector.matches(cls.labels)]
    if any(selects_pod(store, (term,), pod) for pod in matching):
        return []
    return sorted({pod.cls.namespace for pod in matching})


def _scaled(above_least: Ints, span: int) -> Ints:
    return (TOP_SCORE * (above_least / span)).astype(np.int64)


def _forbids(term: PodTerm) -> bool:
    return not term.attracts and term.weight is None


def _signed_weight(term: PodTerm, weight_of_required: int) -> int:
    if term.weight is None:
        return weight_of_required if term.attracts else 0
    return term.weight if term.attracts else -term.weight


def selects_pod(store: Store, terms: tuple[PodTerm, ...], pod: Pod) -> bool:
    namespace = pod.cls.namespace
    for term in terms:
        in_scope = namespace in term.namespaces or (
            term.namespace_selector != NOTHING and term.namespace_selector.matches(store.namespace_labels(namespace))
        )
        if not in_scope or not term.selector.matches(pod.cls.labels):
            return False
    return True


@cached_unless_one_off
def _selected(state: State, terms: tuple[PodTerm, ...], topology: str) -> TopologyCounts:
    """The pods that match all of the terms."""
    store = state.store
    return TopologyCounts(
        state, store.narrowest(terms[0].selector), partial(selects_pod, store, terms), state.table.label(topology)
    )


@cached_unless_one_off
def _carriers(state: State, term: PodTerm) -> TopologyCounts:
    """The pods that have the term."""
    any_of = [tags.with_term_on(tags.covering(term.selector)[0][0])]
    return TopologyCounts(state, any_of, lambda pod: pod.spec.terms.count(term), state.table.label(term.topology))


def _terms_on(state: State, tag: tags.Tag) -> list[PodTerm]:
    """The terms, of any pod, that may select a pod with the tag."""
    return _distinct_terms(state.lasting, tag) if state.store.keys(tags.with_term_on(tag)) else []


@cached_across_nodes
def _distinct_terms(cache: LastingCache, tag: tags.Tag) -> list[PodTerm]:
    specs = dict.fromkeys(pod.spec for pod in cache.store.tagged(tags.with_term_on(tag)))
    terms = dict.fromkeys(term for spec in specs for term in spec.terms)
    return [term for term in terms if tag in tags.covering(term.selector)[0]]
