"""PersistentVolumeClaims, PersistentVolumes and StorageClasses, as the volume plugins read them."""

from dataclasses import dataclass

from kubeplace.core.model.csi_migration import MIGRATED_DISKS
from kubeplace.core.model.nodes import Node
from kubeplace.core.model.objects import Labels, Obj, controller_of, dig, is_stored, key_of, replaced
from kubeplace.core.model.quantities import amount, quantity
from kubeplace.core.model.selectors import NodeTerm, Requirement, Selector, node_terms
from kubeplace.core.model.store import Store

CLAIM, VOLUME, CLASS = "PersistentVolumeClaim", "PersistentVolume", "StorageClass"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
NO_PARAMETERS = "none"  # the digest of a StorageClass that has none
SELECTED_NODE = "volume.kubernetes.io/selected-node"
OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
TOPOLOGY_UNKNOWN = "kubeplace.dev/reach-unknown"  # on a volume that was made before its pod had a node
NO_PROVISIONER = "kubernetes.io/no-provisioner"


@dataclass(frozen=True, slots=True)
class StorageClass:
    manifest: Obj  # empty for a class that does not exist

    @property
    def provisioner(self) -> str:
        return str(self.manifest.get("provisioner", ""))

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", NO_PROVISIONER)

    @property
    def driver(self) -> str:
        """The name of its CSI driver. An in-tree provisioner maps to the driver that it was migrated to."""
        migrated = (disk.driver for disk in MIGRATED_DISKS.values() if disk.provisioner == self.provisioner)
        return next(migrated, self.provisioner)

    @property
    def allowed_topologies(self) -> tuple[NodeTerm, ...] | None:
        """The nodes for which it can provision, None for all."""
        terms = (term.get("matchLabelExpressions", ()) for term in self.manifest.get("allowedTopologies", ()))
        requirements = (tuple(Requirement.of(rule | {"operator": "In"}) for rule in term) for term in terms)
        return tuple(map(NodeTerm, requirements)) or None


@dataclass(frozen=True, slots=True)
class _ClaimOrVolume:
    manifest: Obj

    @property
    def key(self) -> str:
        return key_of(self.manifest)

    @property
    def spec(self) -> Obj:
        spec: Obj = self.manifest.get("spec", {})
        return spec

    @property
    def labels(self) -> Labels:
        labels: Labels = dig(self.manifest, "metadata", "labels")
        return labels

    @property
    def annotations(self) -> Labels:
        annotations: Labels = dig(self.manifest, "metadata", "annotations")
        return annotations

    @property
    def class_name(self) -> str:
        return str(self.annotations.get(OLD_CLASS, self.spec.get("storageClassName", "")))

    @property
    def access_modes(self) -> frozenset[str]:
        return frozenset(self.spec.get("accessModes", ()))

    @property
    def is_terminating(self) -> bool:
        return "deletionTimestamp" in self.manifest["metadata"]


class Claim(_ClaimOrVolume):
    @property
    def size(self) -> int:
        return amount("storage", dig(self.spec, "resources", "requests", "storage") or "0")

    @property
    def selector(self) -> Selector:
        return Selector.of(self.spec.get("selector", {}))

    @property
    def volume_name(self) -> str:
        return str(self.spec.get("volumeName", ""))

    @property
    def is_bound(self) -> bool:
        return bool(self.volume_name) and BIND_COMPLETED in self.annotations

    @property
    def selected_node(self) -> str | None:
        """The node for which its volume is being provisioned."""
        return self.annotations.get(SELECTED_NODE) or None

    def storage_class(self, store: Store) -> StorageClass:
        return StorageClass(store.all(CLASS).get(self.class_name, {}))

    def volume(self, store: Store) -> "Volume | None":
        manifest = store.all(VOLUME).get(self.volume_name)
        return Volume(manifest) if manifest else None

    def waits_for_pod(self, store: Store) -> bool:
        """Whether it gets its volume only once a node is chosen."""
        return (
            not self.volume_name
            and self.storage_class(store).manifest.get("volumeBindingMode") == "WaitForFirstConsumer"
        )

    def binds_at_once(self, store: Store) -> bool:
        """Whether it is a new claim with immediate binding. Such a claim from a cluster would already be bound."""
        return not (is_stored(self.manifest) or self.is_bound or self.waits_for_pod(store))

    def can_provision(self, store: Store) -> bool:
        return not self.volume_name and "selector" not in self.spec and self.storage_class(store).provisions

    def is_made_for(self, pod: Obj) -> bool:
        """Whether an ephemeral volume's claim belongs to the pod with this metadata.

        A claim with no uid and no owner was created by kubeplace, from the pod's own template.
        """
        owner = controller_of(self.manifest)
        if owner is None:
            return not is_stored(self.manifest)
        same_uid = not (is_stored(self.manifest) and pod.get("uid")) or owner.get("uid") == pod["uid"]
        return (owner.get("kind"), owner.get("name")) == ("Pod", pod["name"]) and same_uid


class Volume(_ClaimOrVolume):
    @property
    def size(self) -> int:
        return amount("storage", dig(self.spec, "capacity", "storage") or "0")

    @property
    def node_affinity(self) -> tuple[NodeTerm, ...] | None:
        """The nodes that can attach it, None for all. Kubernetes matches only labels, and ignores matchFields."""
        terms = node_terms(dig(self.spec, "nodeAffinity").get("required"))
        if terms is None or any(term.on_name and not term.on_labels for term in terms):
            return None
        return tuple(NodeTerm(term.on_labels) for term in terms)

    @property
    def reserved_for(self) -> str | None:
        """The key of the claim that its claimRef names."""
        holder = self.spec.get("claimRef")
        return f"{holder.get('namespace')}/{holder.get('name')}" if holder else None

    @property
    def is_free(self) -> bool:
        """Whether any claim may take it."""
        is_available = dig(self.manifest, "status").get("phase", "Available") == "Available"
        return is_available and not self.reserved_for and not self.is_terminating

    def can_bind(self, claim: Claim) -> bool:
        """Whether it can serve the claim, if it is free or reserved for it. The claim's selector is not read."""
        if self.reserved_for:
            has_uid = self.spec["claimRef"].get("uid") in (None, "", claim.manifest["metadata"].get("uid"))
            is_usable = self.reserved_for == claim.key and has_uid and not self.is_terminating
        else:
            is_usable = claim.access_modes <= self.access_modes
        return (
            is_usable
            and self.class_name == claim.class_name
            and self.size >= claim.size
            and self.spec.get("volumeMode", "Filesystem") == claim.spec.get("volumeMode", "Filesystem")
            and self.spec.get("volumeAttributesClassName") == claim.spec.get("volumeAttributesClassName")
        )


def volumes_in(store: Store) -> list[Volume]:
    return list(map(Volume, store.all(VOLUME).values()))


def claims_of(store: Store, keys: tuple[str, ...]) -> list[Claim]:
    """The claims among `keys` that exist, and whose volume or StorageClass was not left out of the load."""
    claims = store.all(CLAIM)
    return [Claim(claims[key]) for key in dict.fromkeys(keys) if key in claims and not kind_left_out(store, key)]


def objects_of(store: Store, keys: tuple[str, ...]) -> list[Obj]:
    """The manifests of the claims, and of their volumes."""
    return [each.manifest for claim in claims_of(store, keys) for each in (claim, claim.volume(store)) if each]


def kind_left_out(store: Store, key: str) -> str | None:
    """The kind that is needed to check a claim but was not loaded, if any."""
    if key not in store.all(CLAIM):
        return CLAIM if store.lacks(CLAIM) else None
    claim = Claim(store.all(CLAIM)[key])
    if name := claim.volume_name:
        return VOLUME if name not in store.all(VOLUME) and claim.is_bound and store.lacks(VOLUME) else None
    lacks_class = claim.spec.get("storageClassName") != "" and claim.class_name not in store.all(CLASS)
    return CLASS if lacks_class and store.is_snapshot() and store.lacks(CLASS) else None


def is_missing(store: Store, key: str) -> bool:
    """Whether the claim is known not to exist."""
    return key not in store.all(CLAIM) and not store.lacks(CLAIM)


def attachment_of(source: Obj) -> tuple[str, str] | None:
    """The CSI driver and the handle of a PersistentVolume's spec or a pod's inline volume, if it is attached."""
    if "volumeHandle" in (csi := source.get("csi", {})):
        return csi.get("driver", ""), csi["volumeHandle"]
    for field, disk in MIGRATED_DISKS.items():
        if field in source:
            return disk.driver, source[field].get(disk.id_field, "").rpartition("/")[2]
    return None


def bind(store: Store, claim: Claim, volume: Volume) -> None:
    """Bind a claim to a volume, as the volume controller does once the scheduler has paired them."""
    for obj in bound_together(claim, volume):
        store.put(obj)


def bound_together(claim: Claim, volume: Volume) -> tuple[Obj, Obj]:
    """Return the manifests of the volume and the claim, each referring to the other."""
    holder = {field: claim.manifest["metadata"][field] for field in ("namespace", "name")}
    named = replaced(claim.manifest, "metadata", "annotations", BIND_COMPLETED, value="yes")
    named, bound = replaced(named, "spec", "volumeName", value=volume.key), {"status": {"phase": "Bound"}}
    return replaced(volume.manifest, "spec", "claimRef", value=holder) | bound, named | bound


def provision(store: Store, claim: Claim, node: Node) -> None:
    """Create the claim's volume in the node's topology. If that is unknown, pin the claim to the node."""
    name = claim.storage_class(store).driver
    drivers = [d for d in dig(store.all("CSINode"), node.name, "spec", "drivers") if d.get("name") == name]
    if not drivers:
        store.put(replaced(claim.manifest, "metadata", "annotations", SELECTED_NODE, value=node.name))
        return
    volume = volume_for(claim, name)
    if keys := [key for key in drivers[0].get("topologyKeys", ()) if key in node.labels]:
        here = [{"key": key, "operator": "In", "values": [node.labels[key]]} for key in keys]
        volume["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": here}]}}
    bind(store, claim, Volume(volume))


def volume_for(claim: Claim, driver: str) -> Obj:
    """A new volume that every node can attach."""
    name = f"pvc-{claim.key.replace('/', '.')}"
    spec = {
        "accessModes": claim.spec.get("accessModes", ["ReadWriteOnce"]),
        "capacity": {"storage": quantity("storage", claim.size)},
        "storageClassName": claim.class_name,
        "csi": {"driver": driver, "volumeHandle": name},
    }
    return {"apiVersion": "v1", "kind": VOLUME, "metadata": {"name": name}, "spec": spec}
