from kubeplace.core.model import REGION, ZONE, NodeTerm, Obj, Pod, Requirement, storage
from kubeplace.core.scheduler.cache.opt_in import NODES_ONLY
from kubeplace.core.scheduler.dry_run import DryRuns
from kubeplace.core.scheduler.events import ClusterEvent, QueueingHint
from kubeplace.core.scheduler.node_table import Mask
from kubeplace.core.scheduler.plugin import Failure, FrameworkPlugin, Reason, Refusal

_ELSEWHERE = Failure(Reason.VOLUME, "node(s) had no available volume zone", unresolvable=True)
_SUCCESSORS = {"failure-domain.beta.kubernetes.io/zone": ZONE, "failure-domain.beta.kubernetes.io/region": REGION}
_KEYS = (*_SUCCESSORS, ZONE, REGION)


class VolumeZone(FrameworkPlugin):
    """Keep a pod in the zones that its volumes' labels name."""

    name = "VolumeZone"
    caching = NODES_ONLY

    @classmethod
    def queueing_hint(cls, pod: Pod, args: Obj) -> QueueingHint:
        return QueueingHint((ClusterEvent.NODE_LABELS_CHANGED, ClusterEvent.OBJECT_CHANGED))

    def prepare(self, args: Obj) -> None:
        self._wanted: list[tuple[str, Requirement]] = []
        for claim in storage.claims_of(self.state.store, self.pod.cls.claims):
            name, volume = claim.volume_name, claim.volume(self.state.store)
            if name and volume is None and not self.refusal:
                message = f'persistentvolume "{name}" not found'
                self.refusal = Refusal(self.name, Reason.VOLUME, message, f"the volume {name} does not exist")
            for key, zones in volume.labels.items() if volume else ():
                if key in _KEYS and all(zones.split("__")):
                    self._wanted.append((name, Requirement(key, "In", tuple(zones.split("__")))))
        self.failures = [_ELSEWHERE] * len(self._wanted)
        if self._wanted:
            self.caching = NODES_ONLY._replace(filter_terms=tuple(_ways_to_pass(rule) for _, rule in self._wanted))

    def filter(self, dry_runs: DryRuns) -> list[Mask]:
        return [~self.table.matching(terms) for terms in self.caching.filter_terms or ()]

    def describe(self, failure: int, row: int) -> list[str]:
        volume, rule = self._wanted[failure]
        return [f"the volume {volume} is in {rule}, and the node in {self.table.nodes[row].zone or 'no zone'}"]


def _ways_to_pass(rule: Requirement) -> tuple[NodeTerm, ...]:
    """The node has the label, or that label's newer name, or is in a cluster without zones."""
    renamed = Requirement(rule.key, "DoesNotExist"), rule._replace(key=_SUCCESSORS.get(rule.key, rule.key))
    return NodeTerm((rule,)), NodeTerm(renamed), NodeTerm(tuple(Requirement(key, "DoesNotExist") for key in _KEYS))
