"""Predict what mutating webhooks would add to a new pod, from the pods of other workloads that they select.

Webhooks cannot be run offline. So for each webhook that selects the new pod, its closest peers are examined: first
those with the same injection settings in the same namespace, then in any namespace, then any that the webhook selects.
A mutation is predicted only if the peers agree on it. If they do not, or there are none, the pod is marked as not
checked, unless the webhook is trusted.
"""

import json
import math
from collections.abc import Callable
from functools import cached_property, reduce
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from kubeplace.core import workloads
from kubeplace.core.admission.mutations import Mutations
from kubeplace.core.admission.revisions import reflects_admission
from kubeplace.core.admission.webhooks import Request, mutating_hooks
from kubeplace.core.model import CPU, MEMORY, NOT_CHECKED, Obj, Store, containers_of, demand_of, dig, injection
from kubeplace.core.workloads import PodSet, Workload

_MAX_COMPARED = 50  # workloads


class InjectionKey(NamedTuple):
    """What decides how the webhooks treat a pod."""

    namespace: str
    hooks: frozenset[int]  # the indices of the hooks that select it
    settings: frozenset[tuple[str, str]]  # its own injection labels and annotations
    inherited: frozenset[tuple[str, str]]  # its namespace's injection settings, and hostNetwork


class Observed(NamedTuple):
    """The mutations seen on the pods of one pod set."""

    mutations: Mutations
    created: float  # the creation time of the newest pod


class Injectors:
    """The mutating webhooks and policies of a snapshot. `observe` infers mutations from one pod set's pods."""

    def __init__(self, snapshot: Store, observe: Callable[[Workload, PodSet], Observed | None]) -> None:
        self.hooks = mutating_hooks(snapshot)
        self._snapshot, self._observe = snapshot, observe
        self._untrusted = {i for i, hook in enumerate(self.hooks) if not hook.is_trusted(snapshot)}
        self._observed: dict[tuple[str, str], Observed | None] = {}

    def key_for(self, pod: Obj) -> InjectionKey:
        store, namespace = self._snapshot, pod["metadata"]["namespace"]
        request = Request({"apiVersion": "v1", "kind": "Pod"} | pod)
        hooks = frozenset(i for i, hook in enumerate(self.hooks) if hook.selects(request, store))
        inherited = _injection_settings(dig(store.all("Namespace"), namespace, "metadata"))
        host_network = {("hostNetwork", "true")} if pod["spec"].get("hostNetwork") else set()
        return InjectionKey(namespace, hooks, _injection_settings(pod["metadata"]), inherited | host_network)

    def predicted(self, new: InjectionKey, workload: str = "") -> Mutations:
        """Predict the mutations of a pod whose own workload has no comparable pod."""
        found = Mutations()
        for i in sorted(new.hooks):
            if (inferred := self._infer_for_hook(i, new, workload)) is not None:
                found = found.merged_with(inferred)
            elif i in self._untrusted:
                hook = self.hooks[i]
                text = f"what {hook} would add to its pods, as no similar pod shows that. {hook.how_to_trust}"
                found = found.merged_with(Mutations(annotations={NOT_CHECKED: text}))
        return found

    def newly_injected(self, own: Observed, new: InjectionKey, workload: str) -> Mutations:
        """Return the sidecars that a workload's pods lack only because they predate injection in its namespace."""
        if own.mutations.container_names or self._untrusted.isdisjoint(new.hooks):
            return Mutations()
        inferred = _consensus([each for each in self._observations([new], workload) if each.created > own.created])
        return inferred if inferred and inferred.container_names else Mutations()

    def _infer_for_hook(self, hook: int, new: InjectionKey, workload: str) -> Mutations | None:
        """Return the mutations that the most similar pods all have, or None if those pods are inconclusive."""
        selected = [peer for peer in self._peers if hook in peer.hooks]
        unseen = new.settings.difference(*(peer.settings for peer in selected))
        domain = _domain(self.hooks[hook].name)
        if any(value in injection.OFF and _domain(key.partition("/")[0]) == domain for key, value in unseen):
            return Mutations()
        # Skip peers that another webhook also selects, or its mutations would be attributed to this one.
        comparable = [peer for peer in selected if peer.hooks & self._untrusted <= new.hooks]
        same_settings = [
            peer for peer in comparable if (peer.settings, peer.inherited) == (new.settings, new.inherited)
        ]
        for peers in ([peer for peer in same_settings if peer.namespace == new.namespace], same_settings):
            if observed := self._observations(peers, workload):
                return _consensus(observed)
        inferred = _consensus(self._observations(comparable or selected, workload))
        if inferred is None or (not comparable and inferred != Mutations()):
            return None
        # If no peer has this pod's settings, the peers count only if those just turn on the sidecar they have.
        requests = {value for _, value in unseen}.difference(injection.OFF)
        is_satisfied = (
            inferred.container_names and len(new.hooks & self._untrusted) <= 1 and requests <= set(injection.ON)
        )
        return inferred if is_satisfied or not requests else None

    def _observations(self, peers: list[InjectionKey], except_workload: str) -> list[Observed]:
        """Return the mutations seen on the peers, newest first. It samples their pod sets round-robin."""
        round_robin = chain.from_iterable(zip_longest(*(self._peers.get(peer, ()) for peer in peers)))
        found = []
        for owner, pod_set in islice(
            (each for each in round_robin if each and each[0].reference != except_workload), _MAX_COMPARED
        ):
            if (key := (owner.reference, pod_set.name)) not in self._observed:
                self._observed[key] = self._observe(owner, pod_set)
            found.append(self._observed[key])
        return sorted(filter(None, found), key=lambda observed: -observed.created)

    @cached_property
    def _peers(self) -> dict[InjectionKey, list[tuple[Workload, PodSet]]]:
        """The pod sets whose pods show what the webhooks do. Operators add unmodelled fields, so theirs do not."""
        peers: dict[InjectionKey, list[tuple[Workload, PodSet]]] = {}
        for owner in workloads.all_of(self._snapshot):
            if not owner.recreates_all_pods and any(map(reflects_admission, self._snapshot.pods_of(owner.reference))):
                for pod_set in owner.pod_sets:
                    peers.setdefault(self.key_for(owner.pod_template(pod_set, "any")), []).append((owner, pod_set))
        return peers


def _consensus(newest_first: list[Observed]) -> Mutations | None:
    """Return the mutations that all have, with the largest sidecars, or None if they disagree.

    Pods that are older than every pod with a sidecar are ignored, since they may predate the webhook.
    """
    since = min((each.created for each in newest_first if each.mutations.container_names), default=-math.inf)
    inferred = [each.mutations.for_another_workload() for each in newest_first if each.created >= since]
    if len(set(map(_comparison_key, inferred))) != 1:
        return None
    largest = max(inferred, key=_size)
    return reduce(
        Mutations.merged_with, (Mutations(default_resources=each.default_resources) for each in inferred), largest
    )


def _comparison_key(mutations: Mutations) -> object:
    """The part of a webhook's mutations that is the same for all pods.

    Sidecar versions may differ, and volumes do not affect placement.
    """
    varying = ("containers", "initContainers", "tolerations", "volumes")
    rules = {name: value for name, value in mutations.added.items() if name not in varying}
    return mutations.container_names, json.dumps([rules, mutations.node_terms, mutations.forced], sort_keys=True)


def _size(mutations: Mutations) -> tuple[int, int]:
    demand = demand_of({"containers": [*mutations.first_init_containers, *containers_of(mutations.added)]})
    return demand.get(CPU, 0), demand.get(MEMORY, 0)


def _injection_settings(metadata: Obj) -> frozenset[tuple[str, str]]:
    pairs = (pair for part in ("labels", "annotations") for pair in metadata.get(part, {}).items())
    return frozenset((key, value.lower()) for key, value in pairs if injection.is_injection_setting(key, value))


def _domain(name: str) -> list[str]:
    return name.split(".")[-2:]
