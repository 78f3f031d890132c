from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import repeat

import numpy as np

from kubeplace.core.model import MAX_CAPACITY, Obj, Pod, PodClass, Store, differing_keys, dig, storage, tags
from kubeplace.core.scheduler.cache.lasting import LastingCache, cached_across_nodes
from kubeplace.core.scheduler.cache.opt_in import PER_CLASS
from kubeplace.core.scheduler.cache.state import State, cached_on_state
from kubeplace.core.scheduler.dry_run import Count, DryRuns
from kubeplace.core.scheduler.events import ClusterEvent, QueueingHint
from kubeplace.core.scheduler.node_table import Ints, Mask
from kubeplace.core.scheduler.plugin import Failure, FrameworkPlugin, Reason

_TOO_MANY = Failure(Reason.VOLUME_LIMIT, "node(s) exceed max volume count", unresolvable=False)
_HAS_VOLUMES = Count((tags.WITH_VOLUMES,), lambda pod: 1)


class NodeVolumeLimits(FrameworkPlugin):
    """Hold the number of volumes on a node to what each CSI driver can attach there, if it is installed."""

    name = "NodeVolumeLimits"
    caching = PER_CLASS

    @classmethod
    def queueing_hint(cls, pod: Pod, args: Obj) -> QueueingHint:
        return QueueingHint((ClusterEvent.POD_LEFT_NODE, ClusterEvent.OBJECT_CHANGED))

    def prepare(self, args: Obj) -> None:
        store = self.state.store
        has_csi_nodes = bool(store.all("CSINode"))
        # A snapshot without CSINodes does not show where a driver is, and gets a note instead.
        may_lack_drivers = "VolumeLimitScaling" in store.version.gates and (has_csi_nodes or not store.is_snapshot())
        volumes = volumes_by_driver(store, self.pod) if has_csi_nodes or may_lack_drivers else {}
        self._required = [driver for driver in volumes if may_lack_drivers and _must_be_installed(store, driver)]
        self._wanted = [(_attachments(self.state, driver), handles) for driver, handles in volumes.items()]
        self.failures = [*map(_not_installed, self._required), *[_TOO_MANY] * len(self._wanted)]

    def filter(self, dry_runs: DryRuns) -> list[Mask]:
        lacking = [nodes_without(self.state, driver) for driver in self._required]
        return lacking + [attachments.overfull(handles, dry_runs) for attachments, handles in self._wanted]

    def describe(self, failure: int, row: int) -> list[str]:
        if failure < len(self._required):
            return [f"needs the CSI driver {self._required[failure]}, which is not installed on the node"]
        attachments, handles = self._wanted[failure - len(self._required)]
        more = sum(not attachments.users[row][handle] for handle in handles)
        used = f"{attachments.counts[row]} of {attachments.limits[row]}"
        return [f"full now: needs {more} more of {attachments.driver}'s volumes, and {used} are attached"]


def _must_be_installed(store: Store, driver: str) -> bool:
    return bool(dig(store.all("CSIDriver"), driver, "spec").get("preventPodSchedulingIfMissing"))


def _not_installed(driver: str) -> Failure:
    return Failure(Reason.VOLUME_LIMIT, f"{driver} CSI driver is not installed on the node", unresolvable=False)


@cached_on_state
def nodes_without(state: State, driver: str) -> Mask:
    installed = (dig(state.store.all("CSINode"), node.name, "spec", "drivers") for node in state.table.nodes)
    return np.array([all(each.get("name") != driver for each in drivers) for drivers in installed], dtype=bool)


class _Attachments:
    """One driver's volumes on each node. A volume counts once, however many pods use it."""

    def __init__(self, state: State, driver: str) -> None:
        self.driver, self._store, table = driver, state.store, state.table
        self._known = _known_handles(state.lasting, driver)
        self.limits: Ints = _limits(state, driver)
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
        if (handles := self._known.get(pod.cls)) is None:
            handles = volumes_by_driver(self._store, pod).get(self.driver, set())
            if all(claim.is_bound for claim in storage.claims_of(self._store, pod.cls.claims)):
                self._known[pod.cls] = handles
        return handles


@cached_across_nodes
def _known_handles(cache: LastingCache, driver: str) -> dict[PodClass, set[str]]:
    return {}


def _limits(state: State, driver: str) -> Ints:
    """Only the CSINodes that have changed since the last call are read."""
    csi_nodes, (read, limits) = state.store.all("CSINode"), _known_limits(state.lasting, driver)
    for name in differing_keys(read, csi_nodes):
        entries = (each for each in dig(csi_nodes, name, "spec", "drivers") if each.get("name") == driver)
        limits[name] = dig(next(entries, {}), "allocatable").get("count", MAX_CAPACITY)
    read.clear()
    read.update(csi_nodes)
    return np.fromiter(map(limits.get, state.table.rows, repeat(MAX_CAPACITY)), np.int64, len(state.table))


@cached_across_nodes
def _known_limits(cache: LastingCache, driver: str) -> tuple[dict[str, Obj], dict[str, int]]:
    return {}, {}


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
