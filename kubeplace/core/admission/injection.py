"""What the mutating webhooks would add to a new pod, learnt from the other workloads that they select."""

import json
import math
from collections.abc import Callable
from functools import cached_property, reduce
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from kubeplace.core import workloads
from kubeplace.core.admission.mutations import Mutations
from kubeplace.core.admission.revisions import shows_mutations
from kubeplace.core.admission.webhooks import Request, mutating_hooks
from kubeplace.core.model import CPU, MEMORY, NOT_CHECKED, Obj, Store, containers_of, demand_of, dig, injection
from kubeplace.core.workloads import PodSet, Workload

_MAX_COMPARED = 50  # workloads


class Traits(NamedTuple):
    """What decides how the webhooks treat a pod."""

    namespace: str
    hooks: frozenset[int]  # those that select it
    switches: frozenset[tuple[str, str]]  # its own injection labels and annotations
    inherited: frozenset[tuple[str, str]]  # those of its namespace, and whether it has the node's network


class Observed(NamedTuple):
    """What the pods of one pod set show."""

    mutations: Mutations
    created: float  # when the newest of them was


class Injectors:
    """The mutating webhooks and policies of a snapshot. `observe` looks at the pods of one of its pod sets."""

    def __init__(self, snapshot: Store, observe: Callable[[Workload, PodSet], Observed | None]) -> None:
        self.hooks = mutating_hooks(snapshot)
        self._snapshot, self._observe = snapshot, observe
        self._untrusted = {i for i, hook in enumerate(self.hooks) if not hook.is_trusted(snapshot)}
        self._observed: dict[tuple[str, str], Observed | None] = {}

    def traits_of(self, pod: Obj) -> Traits:
        store, namespace = self._snapshot, pod["metadata"]["namespace"]
        request = Request({"apiVersion": "v1", "kind": "Pod"} | pod)
        hooks = frozenset(i for i, hook in enumerate(self.hooks) if hook.selects(request, store))
        inherited = _switches(dig(store.all("Namespace"), namespace, "metadata"))
        host_network = {("hostNetwork", "true")} if pod["spec"].get("hostNetwork") else set()
        return Traits(namespace, hooks, _switches(pod["metadata"]), inherited | host_network)

    def predicted(self, new: Traits, workload: str = "") -> Mutations:
        """For a pod that has no like among the pods of its own workload."""
        found = Mutations()
        for i in sorted(new.hooks):
            if (shown := self._shown_by(i, new, workload)) is not None:
                found = found.also(shown)
            elif i in self._untrusted:
                hook = self.hooks[i]
                doubt = f"what {hook} would add to its pods, as no pod like them shows that. {hook.how_to_trust}"
                found = found.also(Mutations(annotations={NOT_CHECKED: doubt}))
        return found

    def begun_since(self, own: Observed, new: Traits, workload: str) -> Mutations:
        """The sidecars that a workload's pods lack only because they are older than its namespace's injection."""
        if own.mutations.container_names or self._untrusted.isdisjoint(new.hooks):
            return Mutations()
        shown = _agreed([each for each in self._among([new], workload) if each.created > own.created])
        return shown if shown and shown.container_names else Mutations()

    def _shown_by(self, hook: int, new: Traits, workload: str) -> Mutations | None:
        """What the pods that are most like the new one have all got. None if they do not tell."""
        selected = [peer for peer in self._peers if hook in peer.hooks]
        unseen = new.switches.difference(*(peer.switches for peer in selected))
        domain = _domain(self.hooks[hook].name)
        if any(value in injection.OFF and _domain(key.partition("/")[0]) == domain for key, value in unseen):
            return Mutations()
        # The work of a webhook that leaves the new pod alone must not be taken for this one's.
        comparable = [peer for peer in selected if peer.hooks & self._untrusted <= new.hooks]
        asking_alike = [peer for peer in comparable if (peer.switches, peer.inherited) == (new.switches, new.inherited)]
        for peers in ([peer for peer in asking_alike if peer.namespace == new.namespace], asking_alike):
            if observed := self._among(peers, workload):
                return _agreed(observed)
        shown = _agreed(self._among(comparable or selected, workload))
        if shown is None or (not comparable and shown != Mutations()):
            return None
        # No pod asks for what this one does. That is no matter only if it asks for the sidecar that they all have.
        requests = {value for _, value in unseen}.difference(injection.OFF)
        is_served = shown.container_names and len(new.hooks & self._untrusted) <= 1 and requests <= set(injection.ON)
        return shown if is_served or not requests else None

    def _among(self, peers: list[Traits], but: str) -> list[Observed]:
        """What the pods of the peers show, the newest first. It takes a pod set of each in turn."""
        in_turn = chain.from_iterable(zip_longest(*(self._peers.get(peer, ()) for peer in peers)))
        found = []
        for owner, pod_set in islice((each for each in in_turn if each and each[0].reference != but), _MAX_COMPARED):
            if (key := (owner.reference, pod_set.name)) not in self._observed:
                self._observed[key] = self._observe(owner, pod_set)
            found.append(self._observed[key])
        return sorted(filter(None, found), key=lambda observed: -observed.created)

    @cached_property
    def _peers(self) -> dict[Traits, list[tuple[Workload, PodSet]]]:
        """The pod sets whose pods show what the webhooks do. An operator adds more to its own than is modelled."""
        peers: dict[Traits, list[tuple[Workload, PodSet]]] = {}
        for owner in workloads.all_of(self._snapshot):
            if not owner.restarts_whole and any(map(shows_mutations, self._snapshot.pods_of(owner.reference))):
                for pod_set in owner.pod_sets:
                    peers.setdefault(self.traits_of(owner.pod_template(pod_set, "any")), []).append((owner, pod_set))
        return peers


def _agreed(newest_first: list[Observed]) -> Mutations | None:
    """What all of them got, at its largest. Pods that are older than all those with a sidecar may predate it."""
    since = min((each.created for each in newest_first if each.mutations.container_names), default=-math.inf)
    shown = [each.mutations.for_another_workload() for each in newest_first if each.created >= since]
    if len(set(map(_outline, shown))) != 1:
        return None
    largest = max(shown, key=_size)
    return reduce(Mutations.also, (Mutations(default_resources=each.default_resources) for each in shown), largest)


def _outline(mutations: Mutations) -> object:
    """What one webhook does alike to all pods. The versions of its sidecar may differ, and volumes move no pod."""
    varying = ("containers", "initContainers", "tolerations", "volumes")
    rules = {name: value for name, value in mutations.added.items() if name not in varying}
    return mutations.container_names, json.dumps([rules, mutations.node_terms, mutations.forced], sort_keys=True)


def _size(mutations: Mutations) -> tuple[int, int]:
    demand = demand_of({"containers": [*mutations.first_init_containers, *containers_of(mutations.added)]})
    return demand.get(CPU, 0), demand.get(MEMORY, 0)


def _switches(metadata: Obj) -> frozenset[tuple[str, str]]:
    pairs = (pair for part in ("labels", "annotations") for pair in metadata.get(part, {}).items())
    return frozenset((key, value.lower()) for key, value in pairs if injection.is_injection_setting(key, value))


def _domain(name: str) -> list[str]:
    return name.split(".")[-2:]
