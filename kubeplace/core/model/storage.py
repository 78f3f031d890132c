"""Claims and volumes: the questions that the volume plugins ask of their manifests."""

from kubeplace.core.model.csi_migration import MIGRATED_DISKS
from kubeplace.core.model.nodes import Node
from kubeplace.core.model.objects import Obj, controller_of, dig, is_stored, key_of, replaced
from kubeplace.core.model.quantities import amount, quantity
from kubeplace.core.model.selectors import NodeTerm, Requirement, node_terms
from kubeplace.core.model.store import Store

CLAIM, VOLUME, CLASS = "PersistentVolumeClaim", "PersistentVolume", "StorageClass"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
REACH_UNKNOWN = "kubeplace.dev/reach-unknown"  # on a volume that was made before its pod had a node
NO_PROVISIONER = "kubernetes.io/no-provisioner"


def claims_of(store: Store, keys: tuple[str, ...]) -> list[Obj]:
    """Those of the claims that exist and can be judged."""
    claims = store.all(CLAIM)
    return [claims[key] for key in dict.fromkeys(keys) if key in claims and not kind_left_out(store, key)]


def kind_left_out(store: Store, key: str) -> str | None:
    """The kind of object that is needed to judge a claim and of which none was loaded."""
    claim = store.all(CLAIM).get(key)
    if claim is None:
        return CLAIM if store.lacks(CLAIM) else None
    if volume_name(claim):
        return VOLUME if is_bound(claim) and not volume_of(store, claim) and store.lacks(VOLUME) else None
    wants_class = dig(claim, "spec").get("storageClassName") != ""
    return CLASS if wants_class and not class_of(store, claim) and store.is_snapshot() and store.lacks(CLASS) else None


def is_missing(store: Store, key: str) -> bool:
    """Whether the claim is known not to exist."""
    return key not in store.all(CLAIM) and not store.lacks(CLAIM)


def class_name(claim_or_volume: Obj) -> str:
    name = dig(claim_or_volume, "spec").get("storageClassName", "")
    return str(dig(claim_or_volume, "metadata", "annotations").get(OLD_CLASS, name))


def class_of(store: Store, claim: Obj) -> Obj:
    """The claim's StorageClass, empty if there is none."""
    return store.all(CLASS).get(class_name(claim), {})


def volume_name(claim: Obj) -> str:
    return str(dig(claim, "spec").get("volumeName", ""))


def volume_of(store: Store, claim: Obj) -> Obj | None:
    return store.all(VOLUME).get(volume_name(claim))


def is_bound(claim: Obj) -> bool:
    return bool(volume_name(claim)) and BIND_COMPLETED in dig(claim, "metadata", "annotations")


def waits_for_pod(store: Store, claim: Obj) -> bool:
    """Whether the claim gets its volume only once a node is chosen."""
    return not volume_name(claim) and class_of(store, claim).get("volumeBindingMode") == "WaitForFirstConsumer"


def selected_node(claim: Obj) -> str | None:
    """The node for which the claim's volume is being provisioned."""
    return dig(claim, "metadata", "annotations", SELECTED_NODE) or None


def size_wanted(claim: Obj) -> int:
    return amount("storage", dig(claim, "spec", "resources", "requests", "storage") or "0")


def size_of(volume: Obj) -> int:
    return amount("storage", dig(volume, "spec", "capacity", "storage") or "0")


def reach_of(volume: Obj) -> tuple[NodeTerm, ...] | None:
    """The nodes that can attach the volume, None for all. Kubernetes goes by labels alone, and ignores matchFields."""
    terms = node_terms(dig(volume, "spec", "nodeAffinity").get("required"))
    if terms is None or any(term.on_name and not term.on_labels for term in terms):
        return None
    return tuple(NodeTerm(term.on_labels) for term in terms)


def driver_of(storage_class: Obj) -> str:
    """The CSI driver that provisions for a class. An in-tree provisioner has been migrated to one."""
    provisioner: str = storage_class.get("provisioner", "")
    return next((disk.driver for disk in MIGRATED_DISKS.values() if disk.provisioner == provisioner), provisioner)


def attachment_of(source: Obj) -> tuple[str, str] | None:
    """The CSI driver and the handle of a PersistentVolume's spec or a pod's inline volume, if it is attached."""
    if "volumeHandle" in (csi := source.get("csi", {})):
        return csi.get("driver", ""), csi["volumeHandle"]
    for field, disk in MIGRATED_DISKS.items():
        if field in source:
            return disk.driver, source[field].get(disk.id_field, "").rpartition("/")[2]
    return None


def is_made_for(claim: Obj, pod: Obj) -> bool:
    """Whether an ephemeral volume's claim belongs to the pod with this metadata.

    A claim that is neither from a cluster nor owned was made here, from the pod's own template.
    """
    owner = controller_of(claim)
    if owner is None:
        return not is_stored(claim)
    same_uid = not (is_stored(claim) and pod.get("uid")) or owner.get("uid") == pod["uid"]
    return (owner.get("kind"), owner.get("name")) == ("Pod", pod["name"]) and same_uid


def allowed_topologies(storage_class: Obj) -> tuple[NodeTerm, ...] | None:
    """The nodes for which the class can provision, None for all."""
    terms = (term.get("matchLabelExpressions", ()) for term in storage_class.get("allowedTopologies", ()))
    return tuple(NodeTerm(tuple(Requirement.of(rule | {"operator": "In"}) for rule in term)) for term in terms) or None


def provisions(storage_class: Obj) -> bool:
    return storage_class.get("provisioner", "") not in ("", NO_PROVISIONER)


def bind(store: Store, claim: Obj, volume: Obj) -> None:
    """What the volume controller does once the scheduler has paired the two."""
    for obj in bound_together(claim, volume):
        store.put(obj)


def bound_together(claim: Obj, volume: Obj) -> tuple[Obj, Obj]:
    """The volume and the claim, each naming the other."""
    holder, bound = {field: claim["metadata"][field] for field in ("namespace", "name")}, {"status": {"phase": "Bound"}}
    claim = replaced(claim, "metadata", "annotations", BIND_COMPLETED, value="yes")
    claim = replaced(claim, "spec", "volumeName", value=key_of(volume))
    return replaced(volume, "spec", "claimRef", value=holder) | bound, claim | bound


def provision(store: Store, claim: Obj, node: Node) -> None:
    """Make the claim's volume where the node is. If the driver's topology is unknown, hold the claim to that node."""
    name = driver_of(class_of(store, claim))
    drivers = [d for d in dig(store.all("CSINode"), node.name, "spec", "drivers") if d.get("name") == name]
    if not drivers:
        store.put(replaced(claim, "metadata", "annotations", SELECTED_NODE, value=node.name))
        return
    volume = volume_for(claim, name)
    if keys := [key for key in drivers[0].get("topologyKeys", ()) if key in node.labels]:
        here = [{"key": key, "operator": "In", "values": [node.labels[key]]} for key in keys]
        volume["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": here}]}}
    bind(store, claim, volume)


def volume_for(claim: Obj, driver: str) -> Obj:
    """A new volume that every node reaches."""
    name = f"pvc-{key_of(claim).replace('/', '.')}"
    spec = {
        "accessModes": dig(claim, "spec").get("accessModes", ["ReadWriteOnce"]),
        "capacity": {"storage": quantity("storage", size_wanted(claim))},
        "storageClassName": class_name(claim),
        "csi": {"driver": driver, "volumeHandle": name},
    }
    return {"apiVersion": "v1", "kind": VOLUME, "metadata": {"name": name}, "spec": spec}


def is_free(volume: Obj) -> bool:
    """Whether any claim may take the volume."""
    available = dig(volume, "status").get("phase", "Available") == "Available"
    return available and not dig(volume, "spec", "claimRef") and "deletionTimestamp" not in volume["metadata"]


def suits(volume: Obj, claim: Obj) -> bool:
    """Whether a volume that is free, or set aside for the claim, can serve it. The claim's selector is not read."""
    offer, spec = volume.get("spec", {}), claim.get("spec", {})
    if holder := offer.get("claimRef"):
        is_usable = _refers_to(holder, claim) and "deletionTimestamp" not in volume["metadata"]
    else:
        is_usable = set(spec.get("accessModes", ())) <= set(offer.get("accessModes", ()))
    return (
        is_usable
        and class_name(volume) == class_name(claim)
        and size_of(volume) >= size_wanted(claim)
        and offer.get("volumeMode", "Filesystem") == spec.get("volumeMode", "Filesystem")
        and offer.get("volumeAttributesClassName") == spec.get("volumeAttributesClassName")
    )


def _refers_to(reference: Obj, claim: Obj) -> bool:
    same_name = f"{reference.get('namespace')}/{reference.get('name')}" == key_of(claim)
    return same_name and reference.get("uid") in (None, "", claim["metadata"].get("uid"))


def binds_at_once(store: Store, claim: Obj) -> bool:
    """Whether it is a new claim that does not wait for a pod. One from a cluster has had its chance."""
    return not (is_stored(claim) or is_bound(claim) or waits_for_pod(store, claim))


def can_provision(store: Store, claim: Obj) -> bool:
    return not volume_name(claim) and "selector" not in dig(claim, "spec") and provisions(class_of(store, claim))
