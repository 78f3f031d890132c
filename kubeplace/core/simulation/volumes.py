"""The volume controller and the provisioners, for the new claims that do not wait for a pod.

A claim from a cluster that is still unbound has had its chance, and is left as it is.
"""

from kubeplace.core.model import Obj, Pod, Selector, dig, key_of, replaced, storage
from kubeplace.core.simulation.clock import Alarm, Turn
from kubeplace.core.simulation.world import World


class VolumeController:
    def __init__(self, world: World) -> None:
        self._world, self._store = world, world.store
        self._unbound: dict[str, None] = {}
        self._alarm = Alarm(world.clock, self._sync, Turn.CONTROLLER)
        for claim in self._store.all(storage.CLAIM).values():
            self._consider(claim)
        world.pod_watchers.append(self._pod_changed)
        world.object_watchers.append(self._object_changed)

    def _consider(self, claim: Obj) -> None:
        if storage.binds_at_once(self._store, claim) and key_of(claim) not in self._unbound:
            self._unbound[key_of(claim)] = None
            self._alarm.set()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and not old and new.cls.claims:  # a StatefulSet's claims are made with its pods
            for claim in storage.claims_of(self._store, new.cls.claims):
                self._consider(claim)

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        if new and new["kind"] == storage.CLAIM:
            self._consider(new)
        elif new and new["kind"] in (storage.VOLUME, storage.CLASS) and self._unbound:
            self._alarm.set()

    def _sync(self) -> None:
        for key in list(self._unbound):
            claim = self._store.all(storage.CLAIM).get(key)
            if not claim or not storage.binds_at_once(self._store, claim):
                del self._unbound[key]
            elif volume := self._existing_volume(claim) or self._new_volume(claim):
                del self._unbound[key]
                for obj in storage.bound_together(claim, volume):
                    self._world.put_object(obj)

    def _existing_volume(self, claim: Obj) -> Obj | None:
        """The one that is set aside for the claim, or else the smallest that suits it."""
        name, wanted = storage.volume_name(claim), Selector.of(dig(claim, "spec").get("selector", {}))
        suitable = [
            volume
            for volume in self._store.all(storage.VOLUME).values()
            if name in ("", key_of(volume)) and storage.suits(volume, claim)
        ]
        set_aside = [volume for volume in suitable if dig(volume, "spec", "claimRef")]
        free = [v for v in suitable if storage.is_free(v) and (name or wanted.matches(dig(v, "metadata", "labels")))]
        return min(set_aside or free, key=storage.size_of, default=None)

    def _new_volume(self, claim: Obj) -> Obj | None:
        storage_class = storage.class_of(self._store, claim)
        if not storage.can_provision(self._store, claim):
            return None
        volume = storage.volume_for(claim, storage.driver_of(storage_class))
        if self._may_be_out_of_reach(storage.driver_of(storage_class)):
            return replaced(volume, "metadata", "annotations", storage.REACH_UNKNOWN, value="true")
        return volume

    def _may_be_out_of_reach(self, driver: str) -> bool:
        """Whether the driver's volumes may be tied to a zone or a node. Only CSINodes can rule that out."""
        entries = (entry for node in self._store.all("CSINode").values() for entry in dig(node, "spec", "drivers"))
        registered = [entry for entry in entries if entry.get("name") == driver]
        return not registered or any(entry.get("topologyKeys") for entry in registered)
