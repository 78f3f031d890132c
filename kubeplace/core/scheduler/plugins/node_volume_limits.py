from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from kubeplace.core.model import MAX_CAPACITY, Obj, Pod, Store, dig, storage, tags
from kubeplace.core.scheduler.cache.opt_in import PER_CLASS
from kubeplace.core.scheduler.cache.state import State, cached_on_state
from kubeplace.core.scheduler.dry_run import Count, DryRuns
from kubeplace.core.scheduler.events import ClusterEvent, QueueingHint
from kubeplace.core.scheduler.node_table import Ints, Mask
from kubeplace.core.scheduler.plugin import Failure, FrameworkPlugin, Reason

_TOO_MANY = Failure(Reason.VOLUME_LIMIT, "node(s) exceed max volume count", unresolvable=False)
_HAS_VOLUMES = Count((tags.WITH_VOLUMES,), lambda pod: 1)


class NodeVolumeLimits(FrameworkPlugin):
    """Hold the number of volumes on a node to what each CSI driver can attach there."""

    name = "NodeVolumeLimits"
    caching = PER_CLASS

    @classmethod
    def queueing_hint(cls, pod: Pod, args: Obj) -> QueueingHint:
        return QueueingHint((ClusterEvent.POD_LEFT_NODE, ClusterEvent.OBJECT_CHANGED))

    def prepare(self, args: Obj) -> None:
        volumes = volumes_by_driver(self.state.store, self.pod) if self.state.store.all("CSINode") else {}
        self._wanted = [(_attachments(self.state, driver), handles) for driver, handles in volumes.items()]
        self.failures = [_TOO_MANY] * len(self._wanted)

    def filter(self, dry_runs: DryRuns) -> list[Mask]:
        return [attachments.overfull(handles, dry_runs) for attachments, handles in self._wanted]

    def describe(self, failure: int, row: int) -> list[str]:
        attachments, handles = self._wanted[failure]
        more = sum(not attachments.users[row][handle] for handle in handles)
        used = f"{attachments.counts[row]} of {attachments.limits[row]}"
        return [f"full now: needs {more} more of {attachments.driver}'s volumes, and {used} are attached"]


class _Attachments:
    """One driver's volumes on each node. A volume counts once, however many pods use it."""

    def __init__(self, state: State, driver: str) -> None:
        self.driver, self._store, table = driver, state.store, state.table
        self.limits: Ints = np.array([self._limit(node.name) for node in table.nodes], dtype=np.int64)
        self.counts: Ints = np.zeros(len(table), dtype=np.int64)
        self.users: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._rows: defaultdict[str, set[int]] = defaultdict(set)
        self._held: dict[str, set[str]] = {}  # as counted, since a claim's handle changes when it is bound
        # VolumeAttachments count too. Upstream does not see that one may be for the very volume that a pod wants.
        self._attached: defaultdict[int, set[str]] = defaultdict(set)
        for attachment in self._store.all("VolumeAttachment").values():
            spec = attachment.get("spec", {})
            csi = dig(self._store.all(storage.VOLUME), dig(spec, "source").get("persistentVolumeName"), "spec", "csi")
            if csi and spec.get("attacher") == driver and spec.get("nodeName") in table.rows:
                row = table.rows[spec["nodeName"]]
                self._attached[row].add(csi.get("volumeHandle", ""))
                self.counts[row] = len(self._attached[row])
        state.watch([tags.WITH_VOLUMES], self._count)

    def overfull(self, handles: set[str], dry_runs: DryRuns) -> Mask:
        counts, new = self.counts.copy(), np.full(len(self.counts), len(handles))
        for handle in handles:
            new[list(self._rows.get(handle, ()))] -= 1
        for row, users in self._users_after(dry_runs, counts + len(handles) > self.limits).items():
            counts[row] = len(self._attached[row].union(+users))
            new[row] = sum(users[handle] <= 0 for handle in handles)
        overfull: Mask = (new > 0) & (counts + new > self.limits)
        return overfull

    def _users_after(self, dry_runs: DryRuns, tight: Mask) -> dict[int, Counter[str]]:
        """The users of each volume where the dry runs can matter: on `tight` nodes, and where pods arrive."""
        users: dict[int, Counter[str]] = {}
        matters = tight | (sum((dry_run.signs > 0).sum(axis=0) for dry_run in dry_runs) > 0)
        for dry_run in dry_runs:
            for slot, row in np.argwhere(dry_run.pod_grid.weights(_HAS_VOLUMES) * dry_run.signs * matters).tolist():
                pod = dry_run.pod_grid.pod(slot, row)
                handles = self._held.get(pod.key) or self._handles(pod)
                if row not in users:
                    users[row] = self.users[row].copy()
                users[row].update(dict.fromkeys(handles, dry_run.signs.item(slot, row)))
        return users

    def _count(self, pod: Pod, row: int, sign: int) -> None:
        if sign > 0:
            self._held[pod.key] = self._handles(pod)
        self._use(self._held[pod.key] if sign > 0 else self._held.pop(pod.key), row, sign)

    def _use(self, handles: Iterable[str], row: int, sign: int) -> None:
        for handle in handles:
            self.users[row][handle] += sign
            self._rows[handle].add(row)
            if not self.users[row][handle]:
                del self.users[row][handle]
                self._rows[handle].remove(row)
        self.counts[row] = len(self._attached[row].union(self.users[row]))

    def _handles(self, pod: Pod) -> set[str]:
        return volumes_by_driver(self._store, pod).get(self.driver, set())

    def _limit(self, node: str) -> int:
        drivers = dig(self._store.all("CSINode"), node, "spec", "drivers")
        return next(
            (dig(d, "allocatable").get("count", MAX_CAPACITY) for d in drivers if d.get("name") == self.driver),
            MAX_CAPACITY,
        )


@cached_on_state
def _attachments(state: State, driver: str) -> _Attachments:
    return _Attachments(state, driver)


def volumes_by_driver(store: Store, pod: Pod) -> dict[str, set[str]]:
    """The handles of the pod's attached volumes. A claim without a volume stands for the one that it will get."""
    attachments = [storage.attachment_of(volume) for volume in pod.spec.manifest.get("volumes", ())]
    for claim in storage.claims_of(store, pod.cls.claims):
        if volume := claim.volume(store):
            attachments.append(storage.attachment_of(volume.spec))
        elif (storage_class := claim.storage_class(store)).provisions:
            attachments.append((storage_class.driver, f"claim {claim.key}"))
    volumes: dict[str, set[str]] = {}
    for driver, handle in filter(None, attachments):
        volumes.setdefault(driver, set()).add(handle)
    return volumes
