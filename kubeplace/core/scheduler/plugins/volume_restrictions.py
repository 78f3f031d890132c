import numpy as np

from kubeplace.core.model import Obj, Pod, dig, storage, tags
from kubeplace.core.scheduler.cache.opt_in import PER_CLASS
from kubeplace.core.scheduler.cache.state import State, cached_unless_one_off
from kubeplace.core.scheduler.cache.topology_counts import TopologyCounts
from kubeplace.core.scheduler.dry_run import DryRuns
from kubeplace.core.scheduler.events import ClusterEvent, QueueingHint
from kubeplace.core.scheduler.node_table import Mask
from kubeplace.core.scheduler.plugin import Failure, FrameworkPlugin, Reason, pod_names
from kubeplace.core.scheduler.plugins.volume_binding import missing_claim


class VolumeRestrictions(FrameworkPlugin):
    """Let only one pod at a time use a ReadWriteOncePod claim."""

    name = "VolumeRestrictions"
    caching = PER_CLASS

    @classmethod
    def queueing_hint(cls, pod: Pod, args: Obj) -> QueueingHint:
        return QueueingHint((ClusterEvent.OBJECT_CHANGED,), pods=tuple(map(tags.using_claim, pod.cls.claims)))

    def prepare(self, args: Obj) -> None:
        store, keys = self.state.store, self.pod.cls.claims
        if not keys:
            return
        for volume in self.spec.manifest["volumes"]:
            name = dig(volume, "persistentVolumeClaim").get("claimName")
            if name and storage.is_missing(store, key := f"{self.pod.cls.namespace}/{name}"):
                self.refusal = missing_claim(self.name, key)
                return
        claims = storage.claims_of(store, keys)
        self._exclusive = [claim.key for claim in claims if "ReadWriteOncePod" in claim.access_modes]
        self._users = [_users(self.state, key) for key in self._exclusive]
        in_use = Failure(Reason.VOLUME_LIMIT, store.version.claim_in_use_message, unresolvable=False)
        self.failures = [in_use] * len(self._users)

    def filter(self, dry_runs: DryRuns) -> list[Mask]:
        in_use = [bool(users.counts.any()) for users in self._users]
        if not dry_runs or not any(in_use):
            return [self.table.everywhere(used) for used in in_use]
        # Upstream counts the claims in use, and then one more or less for each user that comes or goes.
        conflicts = sum(in_use) + sum(users.around(dry_runs) - users.around() for users in self._users)
        return [np.greater(conflicts, 0)] * len(in_use)

    def describe(self, failure: int, row: int) -> list[str]:
        users = pod_names(self._users[failure].pods_around(None))
        return [f"the ReadWriteOncePod claim {self._exclusive[failure]} is in use by {users}"]


@cached_unless_one_off
def _users(state: State, claim: str) -> TopologyCounts:
    return TopologyCounts(state, [tags.using_claim(claim)], lambda pod: claim in pod.cls.claims, state.table.names)
