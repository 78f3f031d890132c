"""Whether a pod's group takes effect in this cluster, and what of it is not modelled."""

from collections.abc import Iterator, Sequence

from kubeplace.core.model import (
    NATIVE_WORKLOAD,
    POD_GROUP,
    SCHEDULING_API,
    GroupRef,
    KubernetesVersion,
    Note,
    NoteKind,
    Obj,
    Pod,
    Store,
    dig,
    is_stored,
    tags,
)
from kubeplace.core.scheduler.cache.state import State, cached_on_state
from kubeplace.core.workloads import parent_of


def group_in_effect(store: Store, pod: Pod) -> GroupRef | None:
    """The pod's group, unless the cluster ignores it."""
    group = pod.spec.group
    return group if group and not _why_ignored(store.version, group) else None


def members_needed(store: Store, group: GroupRef) -> int:
    """How many more members must fit together. Those on nodes count, even while they are Terminating."""
    min_count = group.min_count(store.find(group.reference)) or 0
    bound = sum(pod.occupied_node is not None for pod in store.tagged(tags.in_group(group))) if min_count else 0
    return max(min_count - bound, 0)


def missing_group(store: Store, pod: Pod) -> Note | None:
    """A pod waits until its group exists, whatever the policy."""
    if not (group := group_in_effect(store, pod)) or group.min_count(store.find(group.reference)) is not None:
        return None
    if store.is_snapshot() and store.lacks(group.kind) and not store.find(group.reference):
        return Note(f"Not checked: the pod waits for {group}, which is not loaded.", NoteKind.HELD_BACK, pod.workload)
    return Note(f"The pod waits for {group}, which does not exist.", NoteKind.NO_QUORUM, pod.workload)


def group_gaps(state: State, pod: Pod) -> Iterator[str]:
    """What cannot be judged of the pod's group, or of one that its controller may give it."""
    store, group = state.store, pod.spec.group
    if not group:
        if "uid" not in pod.metadata and pod.cls.owner and _may_get_group(state, pod):
            yield f"the PodGroup that its controller may make for {pod.cls.owner}, which could make its pods a gang."
        return
    if why := _why_ignored(store.version, group):
        yield f"whether {group} is a gang. {why} The pods are placed one by one here."
    elif obj := store.find(group.reference):
        if why := why_group_is_refused(store, obj):
            yield f"whether {group} can be created. {why}"
        fields = ("schedulingConstraints", "parentCompositePodGroupName", "resourceClaims")
        yield from (f"the {field} of {group}, which is not modelled." for field in fields if dig(obj, "spec", field))
        if _has_other_priority(obj, pod):
            yield f"the priority of {group}, which differs from the pod's."


def why_group_is_refused(store: Store, obj: Obj) -> str | None:
    """Why the API server would not take the manifest of a PodGroup or a Workload, as far as the cluster shows."""
    version = store.version
    if is_stored(obj):
        return None
    if obj["apiVersion"].removeprefix(f"{SCHEDULING_API}/") not in version.gang_apis:
        return f"Kubernetes {version} does not serve {obj['apiVersion']}."
    if "GenericWorkload" not in version.gates:
        return f"The API server does not serve it. {_gates_off(version)}"
    name = dig(obj, "spec", "podGroupTemplateRef", "workload", "workloadName")
    if name and not store.find(f"{NATIVE_WORKLOAD}/{obj['metadata']['namespace']}/{name}"):
        return f"It is refused unless the Workload {name} exists, which is not loaded."
    return None


def preemption_gaps(store: Store, pod: Pod, victims: Sequence[Pod]) -> list[Note]:
    """Notes on a preemption in which a group would act, or be evicted, as a whole."""
    groups = [group for victim in victims if (group := _group_preempted_whole(store, victim))]
    if victims and (own := group_in_effect(store, pod)):
        is_by_group = store.version.preempts_by_group or dig(store.find(own.reference), "spec", "disruptionMode")
        groups += [own] if is_by_group else []
    texts = (f"Not checked: preemption that takes {group} as a whole." for group in dict.fromkeys(groups))
    return [Note(text, NoteKind.NOT_CHECKED, pod.workload, POD_GROUP) for text in texts]


def _why_ignored(version: KubernetesVersion, group: GroupRef) -> str | None:
    if group.field != version.gang_field:
        return f"A pod has no {group.field} in Kubernetes {version}."
    if version.gates.issuperset(version.gang_gates):
        return None
    drops = "" if "GenericWorkload" in version.gates else f"The API server drops {group.field}, and serves no groups. "
    return drops + _gates_off(version)


def _gates_off(version: KubernetesVersion) -> str:
    off = " and ".join(gate for gate in version.gang_gates if gate not in version.gates)
    return f"If your cluster has {off} on, say so with feature_gates (--feature-gates)."


def _has_other_priority(group: Obj, pod: Pod) -> bool:
    spec, own_class = dig(group, "spec"), pod.spec.manifest.get("priorityClassName")
    if "priority" in spec:
        return bool(spec["priority"] != pod.spec.priority)
    return bool(spec.get("priorityClassName", own_class) != own_class)


def _group_preempted_whole(store: Store, victim: Pod) -> GroupRef | None:
    if not (group := group_in_effect(store, victim)) or not (obj := store.find(group.reference)):
        return None
    is_whole = dig(obj, "spec", "disruptionMode") in ("PodGroup", {"all": {}})
    return group if is_whole or _has_other_priority(obj, victim) else None


def _may_get_group(state: State, pod: Pod) -> bool:
    """Whether the pod's Job asks for a group, or a controller is seen to make groups for such workloads."""
    store = state.store
    controller = store.find(pod.cls.controller) or store.find(pod.cls.owner) or {}
    spec = dig(controller, "spec", "jobTemplate", "spec") or dig(controller, "spec")
    if controller.get("kind") in ("Job", "CronJob") and "scheduling" in spec:
        return True
    if not store.all(POD_GROUP):
        return False
    owners = _owners_of_groups(state)
    is_parallel = spec.get("completionMode") == "Indexed" and spec.get("parallelism", 1) > 1
    for_any_job = is_parallel and any(owner.startswith("Job/") for owner in owners)
    return for_any_job or not owners.isdisjoint((pod.cls.owner, pod.cls.controller))


@cached_on_state
def _owners_of_groups(state: State) -> set[str]:
    return {owner for group in state.store.all(POD_GROUP).values() if (owner := parent_of(group))}
