"""The scheduler's filter results and scores for one pod, computed lazily.

To show the near misses first, nodes are ranked by how far they are from fitting. Each failing check adds to a node's
distance: little if it can pass later (a cordon, or being full), and more the harder it is to change. Nodes that the
pod's own selector excludes come last, whatever their distance. Among equal distances the higher score wins, and then
the smaller share of the pod's requests that is lacking.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from kubeplace.addons.karpenter import Forecast, forecast_for
from kubeplace.addons.kueue import after_admission, with_likely_flavors
from kubeplace.core.devices import Lack
from kubeplace.core.model import CORDON, Note, Pod, Store, untolerated
from kubeplace.core.scheduler import (
    Eviction,
    Floats,
    Framework,
    GangTrial,
    Ints,
    Mask,
    NoFit,
    Reason,
    Rejection,
    Scheduler,
    gang_of,
    preemption_gaps,
    try_gang,
)

REASONS = list(Reason)
_SELDOM_SCORING = ("DynamicResources", "VolumeBinding")  # they get a column only for a pod that they score
_UNWANTED = (Reason.NODE_AFFINITY, Reason.NODE_NAME)
# The distance that an unresolvable failure adds. A node that is only full adds 2. A cordon is meant to be lifted, a
# taint is meant to stay, and a node that is too small cannot grow.
CORDON_DISTANCE = 1
_DISTANCES = {Reason.CORDONED: CORDON_DISTANCE, Reason.TAINT: 7, Reason.RESOURCES: 100, Reason.DEVICE: 0}
_DEVICE_DISTANCES = np.array([2, 7, 100, 200, 300, 0])  # by `Lack`, as for their likes above; the last is for -1
_OUT_OF_REACH = 400  # of a claim that has its devices already


class FailedCheck(NamedTuple):
    """One failing check on one node."""

    node: str
    plugin: str
    reason: Reason
    detail: str
    message: str  # kube-scheduler's words for it
    lasting: bool  # whether it would remain if the node were emptied
    brief: str  # the detail, without the explanation of where the pod's request comes from


class Diagnosis:
    """The verdict on a pod. The scheduler's state must not change afterwards.

    A bound pod is judged as if it had been taken off its node and were Pending again.
    """

    def __init__(self, scheduler: Scheduler, pod: Pod) -> None:
        self.subject, self.pod = pod, pod.unbound() if pod.node else pod
        if pod.node and pod.is_static:  # it exists on no other node
            self.pod = self.pod.pinned_to(pod.node)
        self.origin = scheduler  # with the pod still where it is
        if pod.occupied_node:
            scheduler = scheduler.fork()
            scheduler.state.put(self.pod)
        if (admitting := after_admission(scheduler, self.pod)) is not scheduler:
            scheduler, self.pod = admitting, admitting.store.pods.get(pod.key, self.pod)  # with its flavor
        self.pod = with_likely_flavors(scheduler.store, self.pod)
        self.scheduler = scheduler
        self.store: Store = scheduler.store
        self.table = scheduler.state.table
        self.framework: Framework = scheduler.framework_for(self.pod)
        self._feasible = self.framework.feasible(self.pod)
        self.rows = self._feasible.rows
        self.unchecked = scheduler.unchecked(self.pod)
        self.not_admitted = scheduler.not_admitted(self.pod)
        self.held_back = scheduler.held_back(self.pod)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the inputs. The copy computes the answer again."""
        return Diagnosis, (self.origin, self.subject)

    def names(self, rows: Ints) -> list[str]:
        return [self.table.nodes[row].name for row in rows.tolist()]

    @cached_property
    def no_fit(self) -> NoFit | None:
        return None if len(self.rows) else self.scheduler.no_fit(self.pod)

    @cached_property
    def gang(self) -> GangTrial | None:
        """The trial of the gang that the pod waits for."""
        gang = None if self.held_back else gang_of(self.scheduler, self.pod)
        return try_gang(self.scheduler.fork(), gang) if gang else None

    @cached_property
    def blocked_member(self) -> "Diagnosis | None":
        """If too few of its gang fit, the verdict on the first that does not, once those that do are placed."""
        if not self.gang or self.gang.starts:
            return None
        scheduler = self.gang.bind_in(self.scheduler.fork())
        return Diagnosis(scheduler, self.gang.first_blocked(scheduler))

    @cached_property
    def evictions(self) -> list[Eviction]:
        """The equally good ways in which the pod, or else another of its gang, would make room."""
        if self.blocked_member:
            return []
        placed = self.gang.placed if self.gang else []
        if for_gang := [each for pod, each in sorted(placed, key=lambda p: p[0].key != self.pod.key) if each.victims]:
            return for_gang[:1]
        return self.no_fit.evictions if self.no_fit else []

    @cached_property
    def unchecked_preemption(self) -> list[Note]:
        if self.gang:
            return list(self.gang.unchecked)
        return preemption_gaps(self.store, self.pod, self.evictions[0].victims) if self.evictions else []

    @cached_property
    def karpenter(self) -> Forecast | None:
        """What Karpenter will do, if the cluster has it and the pod would get no node otherwise."""
        is_stuck = self.blocked_member or (self.no_fit and not self.evictions)
        return forecast_for(self.scheduler, self.pod) if is_stuck else None

    @cached_property
    def rejections(self) -> list[Rejection]:
        return [rejection for rejection in self.framework.rejections(self.pod).each if rejection.nodes.any()]

    @cached_property
    def verdicts(self) -> Ints:
        """For each node, the index in `REASONS` of the reason that kube-scheduler would give."""
        if self.framework.refusal:
            return np.full(len(self.table), REASONS.index(self.framework.refusal.reason))
        passing = Reason.NOT_CHECKED if self.unchecked or self.not_admitted else Reason.FITS
        verdicts = np.full(len(self.table), REASONS.index(passing))
        for rejection in self.rejections:
            verdicts[rejection.reported] = REASONS.index(rejection.failure.reason)
        return verdicts

    @cached_property
    def passing(self) -> int:
        """How many nodes pass the filters. That is more than `rows` if the pod is nominated for one of them."""
        return int(np.count_nonzero(~self.framework.failing(self.pod)))

    @cached_property
    def scores(self) -> dict[str, Ints]:
        """Each score plugin's weighted score on the feasible nodes. A skipped one gives 0, but for that of devices."""
        given = self.framework.scores(self._feasible) if len(self.rows) else {}
        zeros = np.zeros(len(self.rows), dtype=np.int64)
        names = (plugin.name for plugin in self.framework.profile.weights)
        return {name: given.get(name, zeros) for name in names if name in given or name not in _SELDOM_SCORING}

    @cached_property
    def totals(self) -> Ints:
        return sum(self.scores.values(), np.zeros(len(self.rows), dtype=np.int64))

    @cached_property
    def best(self) -> list[str]:
        """The top scorers, among which kube-scheduler picks at random."""
        return self.names(self.rows[self.totals == self.totals.max(initial=0)])

    @cached_property
    def unwanted(self) -> Mask:
        """The nodes that the pod's own selector or node affinity rules out."""
        unwanted = self.table.everywhere(False)
        for rejection in self.rejections:
            unwanted |= rejection.nodes & (rejection.failure.reason in _UNWANTED)
        return unwanted

    @cached_property
    def distances(self) -> Ints:
        """How far each node is from fitting, 0 if it does."""
        distances = np.zeros(len(self.table), dtype=np.int64)
        cordon_only = self.table.by_taints(lambda taints: untolerated(taints, self.pod.spec.tolerations) == [CORDON])
        for rejection in self.rejections:
            reason, _, unresolvable, _ = rejection.failure
            nodes = rejection.nodes
            if reason is Reason.TAINT:  # a cordon's taint does not count as a second failure
                nodes = nodes & ~(self.table.cordoned & (cordon_only > 0))
            distances += nodes * np.where(unresolvable, _DISTANCES.get(reason, 10), 2)
        if plugin := self.framework.devices:
            distances += _DEVICE_DISTANCES[self.device_lacks] + _OUT_OF_REACH * plugin.out_of_reach
        return distances

    @property
    def device_lacks(self) -> Ints:
        """For each node, the `Lack` for which its devices do not meet the pod's claims, or -1 if they do."""
        return self._device_gaps[0]

    @cached_property
    def _device_gaps(self) -> tuple[Ints, Floats]:
        lacks, missing = np.full(len(self.table), -1), np.zeros(len(self.table))
        if plugin := self.framework.devices:
            for shortage, rows in plugin.shortages():
                lacks[rows], missing[rows] = shortage.lack, shortage.missing
        return lacks, missing

    @cached_property
    def shortfall(self) -> Floats:
        """For each node, the shares of the pod's requests that it lacks, added up. Any other failure counts 1."""
        shortfall = np.zeros(len(self.table))
        for rejection in self.rejections:
            name = rejection.failure.resource
            lacking = 1 - self.scheduler.state.free(name) / float(self.pod.demand[name]) if name else 1
            shortfall += rejection.nodes * lacking
        return shortfall + self._device_gaps[1]

    @cached_property
    def ranking(self) -> Ints:
        """All rows: the feasible ones by descending score, then near misses, and last the `unwanted` ones."""
        total = np.zeros(len(self.table), dtype=np.int64)
        total[self.rows] = self.totals + 1
        return np.lexsort((self.shortfall, -total, self.distances, self.unwanted))

    def failed_checks(self, row: int) -> list[FailedCheck]:
        """Every check that a node fails, in kube-scheduler's order."""
        node, found = self.table.nodes[row].name, []
        if refusal := self.framework.refusal:
            is_said_once = refusal.reason is Reason.DEVICE and self.framework.devices  # in the headline
            detail = "an error in allocating its claims stops it on every node" if is_said_once else refusal.detail
            found.append(FailedCheck(node, refusal.plugin, refusal.reason, detail, refusal.message, True, detail))
        for rejection in self.rejections:
            if rejection.nodes[row] and not (refusal and refusal.reason is rejection.failure.reason is Reason.DEVICE):
                plugin, (reason, message, unresolvable, _) = rejection.plugin, rejection.failure
                lasting = unresolvable if isinstance(unresolvable, bool) else bool(unresolvable[row])
                lasting &= not (reason is Reason.DEVICE and self.device_lacks[row] == Lack.HELD)
                details = plugin.describe(rejection.check, row)
                origin = plugin.origin(rejection.check)
                found += [
                    FailedCheck(node, plugin.name, reason, text + origin, message, lasting, text) for text in details
                ]
        return list(dict.fromkeys(found))
