"""What affects a pod's placement but is not modelled, or not loaded. Such a pod is never reported as a plain fit."""

import json
from collections.abc import Iterator

from kubeplace.core.admission import claim_out_of_range, queueing
from kubeplace.core.devices import classes_by_resource, device_gaps, wants_devices
from kubeplace.core.model import (
    MIGRATED_DISKS,
    OS,
    Claim,
    Note,
    NoteKind,
    Obj,
    Pod,
    PodTerm,
    Spread,
    StorageClass,
    Store,
    dig,
    is_stored,
    storage,
    tags,
    unknown_field_in,
    untolerated,
)
from kubeplace.core.scheduler.cache.state import State, cached_on_state
from kubeplace.core.scheduler.plugins.node_volume_limits import nodes_without, volumes_by_driver
from kubeplace.core.scheduler.pod_groups import group_gaps
from kubeplace.core.scheduler.profile import SchedulerProfile, profile_for
from kubeplace.core.schema import IN_TREE_DISKS

_READ_BY_ADMISSION = ("LimitRange", "ResourceQuota", "PriorityClass", "RuntimeClass")
_READ_FOR_CLAIMS = (
    storage.CLAIM,
    storage.VOLUME,
    storage.CLASS,
    "CSINode",
    "CSIDriver",
    "CSIStorageCapacity",
    "VolumeAttachment",
)


def unchecked_for(state: State, pod: Pod, profiles: dict[str, SchedulerProfile]) -> list[Note]:
    """The notes that keep a pod's verdict from being a plain fit. Those that hold the pod back come first."""
    held = list(blocking_notes(state.store, pod, profiles))
    gaps = [*_not_modelled(pod, profiles), *_not_loaded(state, pod, profiles), *_from_loading(state.store, pod)]
    gaps += [*queueing.gate.unchecked(state.store, pod), *_other_operating_system(state, pod)]
    gaps += _beyond_version(state.store, pod)
    gaps += group_gaps(state, pod)
    return held + [Note(f"Not checked: {gap}", NoteKind.NOT_CHECKED, pod.workload) for gap in gaps]


def depends_on_class_alone(store: Store, pod: Pod) -> bool:
    """Whether no node and no other pod bears on the notes that a controller's new pod of this class gets."""
    return not (
        tags.WITH_VOLUMES in pod.cls.tags
        or pod.spec.group
        or "os" in pod.spec.manifest
        or wants_devices(pod.spec, classes_by_resource(store))
        or _left_out(store, "Namespace")
    )


def blocking_notes(store: Store, pod: Pod, profiles: dict[str, SchedulerProfile]) -> Iterator[Note]:
    """What keeps the pod Pending however many nodes pass the filters."""
    texts = (*_holds(pod, profiles), *_unbound_claims(store, pod), *device_gaps(store, pod))
    return (Note(text, NoteKind.HELD_BACK, pod.workload) for text in texts)


def _holds(pod: Pod, profiles: dict[str, SchedulerProfile]) -> Iterator[str]:
    spec = pod.spec.manifest
    names = (gate.get("name", "") for gate in spec.get("schedulingGates", ()))
    if gates := ", ".join(name for name in names if name != queueing.gate.scheduling_gate):
        yield f"Scheduling gates hold the pod back until their owner lifts them: {gates}."
    if pod.spec.scheduler not in profiles:
        listed = [{"schedulerName": name} for name in (*profiles, pod.spec.scheduler)]
        config = json.dumps({"kind": "KubeSchedulerConfiguration", "profiles": listed})
        yield (
            f"The pod is for the scheduler {pod.spec.scheduler!r}; this is {next(iter(profiles))}'s view."
            " If that is a second kube-scheduler, add its profile to the KubeSchedulerConfiguration in config= or"
            f" --config FILE. With default plugins, that is: {config}"
        )


def _unbound_claims(store: Store, pod: Pod) -> Iterator[str]:
    for claim in storage.claims_of(store, pod.cls.claims):
        if not (is_stored(claim.manifest) or claim.is_bound) and (why := claim_out_of_range(claim.manifest, store)):
            yield f"The claim {claim.key} cannot be made: {why}"
        elif claim.binds_at_once(store) and claim.can_provision(store):
            yield f"Not checked: the new claim {claim.key} has yet to get its volume. kp.simulate binds it."


@cached_on_state
def denials(state: State) -> dict[str, Note]:
    """The workloads whose manifests an admission policy denies."""
    return {note.scope: note for note in state.store.notes if note.kind is NoteKind.REFUSED}


def _not_modelled(pod: Pod, profiles: dict[str, SchedulerProfile]) -> Iterator[str]:
    if pod.cls.doubt:
        yield pod.cls.doubt
    profile = profiles.get(pod.spec.scheduler)
    if profile and pod.spec.group and not profile.holds_gangs:
        yield f"what becomes of {pod.spec.group} with the scheduler's GangScheduling plugin turned off."
    if profile and profile.not_modelled:
        yield f"the scheduler's {', '.join(profile.not_modelled)}, which kubeplace does not model."


def _beyond_version(store: Store, pod: Pod) -> Iterator[str]:
    if not pod.cls.doubt and "uid" not in pod.metadata:
        makers = filter(None, map(store.find, {pod.cls.controller, pod.cls.owner}))
        yield from sorted(filter(None, (unknown_field_in(maker["metadata"]) for maker in makers)))[:1]
    gate = "TaintTolerationComparisonOperators"
    if gate not in store.version.gates and not pod.cls.refusal and any(t.sign != "=" for t in pod.spec.tolerations):
        yield f"its tolerations with Gt or Lt, which match nothing while {gate} is off."


def _other_operating_system(state: State, pod: Pod) -> Iterator[str]:
    """The scheduler does not read a pod's `os`, but a kubelet of another one turns the pod away."""
    if not (wanted := dig(pod.spec.manifest, "os").get("name")):
        return
    for node in state.store.nodes.values():
        is_other = node.labels.get(OS, wanted) != wanted
        if is_other and pod.spec.node_rules.admit(node) and not untolerated(node.taints, pod.spec.tolerations):
            yield f"whether it goes to a {wanted} node. It may go to {node.name}, whose kubelet would turn it away."
            return


def _not_loaded(state: State, pod: Pod, profiles: dict[str, SchedulerProfile]) -> Iterator[str]:
    """The kinds that a rule of the pod or of a neighbour needs, and of which no object is loaded."""
    store, spec = state.store, pod.spec.manifest
    if (name := spec.get("runtimeClassName")) and not store.all("RuntimeClass") and "uid" not in pod.metadata:
        yield f"the overhead and node rules of RuntimeClass {name!r}, which is not loaded."
    if spec.get("volumes"):
        yield from _storage_gaps(state, pod)
    if _left_out(store, "Namespace"):
        if any(map(_selects_namespaces, pod.spec.terms)):
            yield "the pod's namespaceSelector, as no Namespace is loaded."
        elif any(term.selector.matches(pod.cls.labels) for term in _repelling_by_namespace(state)):
            yield "the namespaceSelector of another pod's anti-affinity, as no Namespace is loaded."
    defaults = dig(profile_for(pod, profiles).args, "PodTopologySpread", "defaultConstraints")
    if not pod.spec.spread and any(Spread.of(rule).hard for rule in defaults):
        yield from (f"the scheduler's default spread, as {gap} loaded." for gap in default_spread_gaps(store, pod))


def default_spread_gaps(store: Store, pod: Pod) -> Iterator[str]:
    """The missing objects whose selectors the default spread constraints would use."""
    kind = pod.cls.controller_kind
    is_loaded = store.find(pod.cls.controller) or store.find(pod.cls.owner)
    if store.is_snapshot() and kind in ("ReplicaSet", "StatefulSet", "ReplicationController") and not is_loaded:
        yield f"its {kind} is not"
    elif _left_out(store, "Service"):
        yield "no Service is"


def _left_out(store: Store, kind: str) -> bool:
    return store.is_snapshot() and store.lacks(kind)


def _selects_namespaces(term: PodTerm) -> bool:
    """Whether the term reads a label of namespaces other than their name."""
    return any(rule.key not in ("", "kubernetes.io/metadata.name") for rule in term.namespace_selector.requirements)


@cached_on_state
def _repelling_by_namespace(state: State) -> set[PodTerm]:
    terms = (term for spec in {pod.spec for pod in state.store.tagged(tags.WITH_TERMS)} for term in spec.terms)
    return {term for term in terms if term.weight is None and not term.attracts and _selects_namespaces(term)}


def _storage_gaps(state: State, pod: Pod) -> Iterator[str]:
    store = state.store
    for key in pod.cls.claims:
        if kind := storage.kind_left_out(store, key):
            yield f"the claim {key}, as no {kind} is loaded."

    claims = storage.claims_of(store, pod.cls.claims)
    kinds = {kind for volume in pod.spec.manifest["volumes"] for kind in volume}  # two pods may not share such a disk
    for claim in claims:
        volume = claim.volume(store) or storage.Volume({})
        kinds |= volume.spec.keys() - MIGRATED_DISKS.keys()
        if storage.TOPOLOGY_UNKNOWN in volume.annotations:
            yield (
                f"where the volume of the claim {claim.key} is made. Its StorageClass binds at once, and may pick"
                " a zone that has no room for the pod. WaitForFirstConsumer avoids this."
            )
    if disks := [kind for kind in IN_TREE_DISKS if kind in kinds]:
        yield f"attach limits and conflicts of in-tree volumes ({', '.join(disks)})."

    attached = volumes_by_driver(store, pod) if store.is_snapshot() else {}
    if attached and store.lacks("CSINode"):
        yield "how many volumes a node can attach, as no CSINode is loaded."
    elif (
        attached
        and store.lacks(storage.VOLUME)
        and any(Claim(each).is_bound for each in store.all(storage.CLAIM).values())
    ):
        yield "the volumes that other pods have attached, as no PersistentVolume is loaded."
    elif store.lacks("VolumeAttachment") and any(_may_hit_limit(state, d, len(h)) for d, h in attached.items()):
        yield "the volumes that are still attached but unused, as no VolumeAttachment is loaded."
    if "VolumeLimitScaling" in store.version.gates and _left_out(store, "CSIDriver") and not store.lacks("CSINode"):
        for driver in (driver for driver in attached if nodes_without(state, driver).any()):
            yield f"whether it may go to a node without the driver {driver}, as no CSIDriver is loaded."
    to_provision = (claim.storage_class(store) for claim in claims if claim.waits_for_pod(store))
    if _left_out(store, "CSIDriver") and any(_may_track_capacity(state, each) for each in to_provision):
        yield "whether the volume's driver has space for it, as no CSIDriver is loaded."


@cached_on_state
def _may_hit_limit(state: State, driver: str, wanted: int) -> bool:
    """Whether volumes that are attached but unused could put a node at its limit for a driver."""
    store = state.store
    entries = _registered(state, driver)
    limits = [entry["allocatable"]["count"] for entry in entries if "count" in dig(entry, "allocatable")]
    volumes = (storage.attachment_of(volume.spec) for volume in storage.volumes_in(store))
    handles = {handle for name, handle in filter(None, volumes) if name == driver}
    if not limits or len(handles) + wanted <= min(limits):
        return False
    running = (pod for pod in store.tagged(tags.WITH_VOLUMES) if pod.occupied_node)
    return bool(handles.difference(*(volumes_by_driver(store, pod).get(driver, ()) for pod in running)))


def _may_track_capacity(state: State, storage_class: StorageClass) -> bool:
    """Only a CSI driver tracks capacity. It is recognized by its CSINode entries or its CSIStorageCapacity objects."""
    pools = state.store.all("CSIStorageCapacity").values()
    name = dig(storage_class.manifest, "metadata").get("name")
    published = any(pool.get("storageClassName") == name for pool in pools)
    return published or bool(_registered(state, storage_class.provisioner))


@cached_on_state
def _registered(state: State, driver: str) -> list[Obj]:
    """The driver's entry on each node that has it."""
    entries = (entry for node in state.store.all("CSINode").values() for entry in dig(node, "spec", "drivers"))
    return [entry for entry in entries if entry.get("name") == driver]


def _from_loading(store: Store, pod: Pod) -> Iterator[str]:
    """What the load left open for the pod: faults in the input, and lists that were withheld or cut off."""
    faults = [note for note in store.notes if note.kind is NoteKind.NOT_CHECKED and note.applies_to(pod)]
    if faults:
        more = f" The cluster's notes have {len(faults) - 1:,} more." if len(faults) > 1 else ""
        yield f"{'admission' if faults[0].missing else 'part of the input'}. {faults[0]}{more}"
    for note in store.notes:
        if note.kind is NoteKind.NOT_LOADED and note.applies_to(pod) and _reads(pod, note.missing):
            yield f"the {note.missing} objects that are missing. {note}"


def _reads(pod: Pod, kind: str) -> bool:
    """Whether objects of a kind can change the verdict on the pod."""
    if kind in _READ_BY_ADMISSION:
        return "uid" not in pod.metadata
    if kind in _READ_FOR_CLAIMS:
        return bool(pod.cls.claims)
    if kind == "Namespace":
        return "uid" not in pod.metadata or any(map(_selects_namespaces, pod.spec.terms))
    return kind in ("Pod", "Node")
