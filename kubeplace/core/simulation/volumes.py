"""The volume controller and the provisioners, for new claims that do not wait for their first consumer.

A claim that was already unbound in the real cluster is left as it is, since that cluster failed to bind it.
"""

from kubeplace.core.model import Claim, Obj, Pod, Volume, dig, replaced, storage
from kubeplace.core.simulation.clock import Alarm, Stage
from kubeplace.core.simulation.world import World


class VolumeController:
    def __init__(self, world: World) -> None:
        self._world, self._store = world, world.store
        self._unbound: dict[str, None] = {}
        self._alarm = Alarm(world.clock, self._sync, Stage.CONTROLLER)
        for claim in self._store.all(storage.CLAIM).values():
            self._consider(Claim(claim))
        world.pod_watchers.append(self._pod_changed)
        world.object_watchers.append(self._object_changed)

    def _consider(self, claim: Claim) -> None:
        if claim.binds_at_once(self._store) and claim.key not in self._unbound:
            self._unbound[claim.key] = None
            self._alarm.set()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and not old and new.cls.claims:  # a StatefulSet's claims are made with its pods
            for claim in storage.claims_of(self._store, new.cls.claims):
                self._consider(claim)

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        if new and new["kind"] == storage.CLAIM:
            self._consider(Claim(new))
        elif new and new["kind"] in (storage.VOLUME, storage.CLASS) and self._unbound:
            self._alarm.set()

    def _sync(self) -> None:
        for key in list(self._unbound):
            claim = Claim(self._store.all(storage.CLAIM).get(key, {}))
            if not claim.manifest or not claim.binds_at_once(self._store):
                del self._unbound[key]
            elif volume := self._existing_volume(claim) or self._new_volume(claim):
                del self._unbound[key]
                for obj in storage.bound_together(claim, volume):
                    self._world.put_object(obj)

    def _existing_volume(self, claim: Claim) -> Volume | None:
        """The volume that is reserved for the claim, or else the smallest free one that suits it."""
        name, wanted = claim.volume_name, claim.selector
        suitable = [
            volume for volume in storage.volumes_in(self._store) if name in ("", volume.key) and volume.can_bind(claim)
        ]
        reserved = [volume for volume in suitable if volume.reserved_for]
        free = [v for v in suitable if v.is_free and (name or wanted.matches(v.labels))]
        return min(reserved or free, key=lambda volume: volume.size, default=None)

    def _new_volume(self, claim: Claim) -> Volume | None:
        storage_class = claim.storage_class(self._store)
        if not claim.can_provision(self._store):
            return None
        volume = storage.volume_for(claim, storage_class.driver)
        if self._may_have_topology(storage_class.driver):
            volume = replaced(volume, "metadata", "annotations", storage.TOPOLOGY_UNKNOWN, value="true")
        return Volume(volume)

    def _may_have_topology(self, driver: str) -> bool:
        """Whether the driver's volumes may be tied to a zone or a node. Only CSINodes can rule that out."""
        entries = (entry for node in self._store.all("CSINode").values() for entry in dig(node, "spec", "drivers"))
        registered = [entry for entry in entries if entry.get("name") == driver]
        return not registered or any(entry.get("topologyKeys") for entry in registered)
