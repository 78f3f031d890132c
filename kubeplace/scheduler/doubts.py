"""What bears on a pod's placement but is not modelled, or not loaded. A pod with a doubt never plainly fits."""

from typing import NamedTuple

from kubeplace.io.findings import doubts_from_loading
from kubeplace.io.schema import IN_TREE_DISKS
from kubeplace.model import storage
from kubeplace.model.objects import dig
from kubeplace.model.pods import Pod
from kubeplace.model.store import Store
from kubeplace.scheduler.profile import Profile


class Doubt(NamedTuple):
    text: str
    holds_back: bool = False  # whether the pod stays Pending however many nodes pass the filters


def doubts_about(store: Store, pod: Pod, profiles: dict[str, Profile]) -> list[Doubt]:
    spec, found = pod.spec.manifest, []
    if gates := ", ".join(gate.get("name", "") for gate in spec.get("schedulingGates", ())):
        found.append(Doubt(f"Scheduling gates hold the pod back until their owner lifts them: {gates}.", True))
    if pod.spec.scheduler not in profiles:
        stand_in = next(iter(profiles))
        found.append(Doubt(f"The pod is for the scheduler {pod.spec.scheduler!r}; this is {stand_in}'s view.", True))
    elif outside := profiles[pod.spec.scheduler].not_modelled:
        found.append(Doubt(f"Not checked: the scheduler's {', '.join(outside)}, which kubeplace does not model."))
    if spec.get("resourceClaims"):
        found.append(
            Doubt("Not checked: the pod's resourceClaims, as dynamic resource allocation is not modelled.", True)
        )
    if (name := spec.get("runtimeClassName")) and not store.all("RuntimeClass") and "uid" not in pod.metadata:
        found.append(Doubt(f"Not checked: the overhead and node rules of RuntimeClass {name!r}, which is not loaded."))
    if spec.get("volumes"):
        found += _storage_doubts(store, pod)
    keys = {rule.key for term in pod.spec.terms for rule in term.namespace_selector.requirements}
    if keys - {"", "kubernetes.io/metadata.name"} and store.is_snapshot() and store.lacks("Namespace"):
        found.append(Doubt("Not checked: the pod's namespaceSelector, as no Namespace is loaded."))
    return found + [Doubt(text) for text in doubts_from_loading(store.notes, pod)]


def _storage_doubts(store: Store, pod: Pod) -> list[Doubt]:
    gaps = ((key, storage.kind_left_out(store, key)) for key in pod.cls.claims)
    found = [Doubt(f"Not checked: the claim {key}, as no {kind} is loaded.") for key, kind in gaps if kind]
    volumes = [dig(storage.volume_of(store, claim) or {}, "spec") for claim in storage.claims_of(store, pod.cls.claims)]
    if disks := [kind for kind in IN_TREE_DISKS if any(kind in v for v in volumes + pod.spec.manifest["volumes"])]:
        found.append(Doubt(f"Not checked: attach limits and conflicts of in-tree volumes ({', '.join(disks)})."))
    if any("csi" in volume for volume in volumes) and store.is_snapshot() and store.lacks("CSINode"):
        found.append(Doubt("Not checked: how many volumes a node can attach, as no CSINode is loaded."))
    return found
