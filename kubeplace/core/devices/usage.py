"""Which claims hold which devices, and the writing of an allocation into a claim."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, reduce

from kubeplace.core.devices.allocator import AllocationError, Pick, SearchTooLong, allocate
from kubeplace.core.devices.claims import ClaimSpec, claims_on, classes_by_resource, wants_devices
from kubeplace.core.devices.matching import Share, added
from kubeplace.core.devices.slices import Device, DeviceId, inventory_of
from kubeplace.core.model import RESOURCE_CLAIM, Node, Obj, Pod, Store, allocation_of, claim_keys, dig, parse, users_of


class Usage:
    """The devices in use. Call `follow` for each pod that comes to a node or leaves one.

    A bound pod whose claim has no allocation, as in a hand-written cluster, is taken to hold the first free devices.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.inventory, self.classes = inventory_of(store), classes_by_resource(store)
        self.in_use: dict[DeviceId, Share | None] = {}
        self._holders: dict[DeviceId, dict[str, Share | None]] = {}  # by the claim's key
        self.results: dict[str, list[Obj]] = {}  # the devices of each allocated claim, as in its status
        self.assumed_users: dict[str, str] = {}  # the pod of each claim whose allocation is only assumed
        self.changed_pools: set[tuple[str, str]] = set()  # for the caller to empty
        for key, claim in store.all(RESOURCE_CLAIM).items():
            self.hold(key, _results_of(claim))
        specs = {spec for spec in {pod.spec for pod in store.pods.values()} if wants_devices(spec, self.classes)}
        for pod in store.pods.values() if specs else ():
            if pod.occupied_node and pod.spec in specs:
                self._assume(pod)

    def follow(self, pod: Pod, has_come: bool) -> None:
        claims, is_allocated = self._store.all(RESOURCE_CLAIM), False
        for key in claim_keys(pod):
            if (claim := claims.get(key)) or key in self.results:
                self.hold(key, results := _results_of(claim))
                is_allocated |= results is not None
        if has_come and not is_allocated:
            self._assume(pod)

    def devices_of(self, pod: Pod) -> Iterator[tuple[Device, Obj]]:
        """The devices that a bound pod holds, each with its entry in the allocation."""
        if node := self._store.nodes.get(pod.occupied_node or ""):
            results = [result for key in claim_keys(pod) for result in self.results.get(key, ())]
            for pool in self.inventory.on(node).pools if results else ():
                yield from ((device, each) for device in pool.devices for each in results if device.id == _id_of(each))

    def users(self, device: Device) -> list[str]:
        """The pods that hold a device, or its claim if that has none."""
        users = []
        for key in self._holders.get(device.id, ()):
            names = [user["name"] for user in users_of(self._store.all(RESOURCE_CLAIM).get(key))]
            users += [f"{key.partition('/')[0]}/{name}" for name in names] or [
                self.assumed_users.get(key, f"the claim {key}")
            ]
        return users

    def _assume(self, pod: Pod) -> None:
        store, node = self._store, self._store.nodes.get(pod.node or "")
        if node is None or all(key in self.results for key in claim_keys(pod)[:-1] or claim_keys(pod)):
            return
        claims = [each for each in claims_on(store, pod, node, self.classes) if each.key not in self.results]
        specs, devices = [ClaimSpec.of(store, each.spec or {}) for each in claims], self.inventory.on(node)
        with suppress(AllocationError, SearchTooLong):
            picks = allocate(specs, devices, self.in_use) if claims else None
            for number, claim in enumerate(claims if picks else ()):
                mine = (pick for pick in picks or () if pick.claim == number)
                self.hold(claim.key, [result_of(pick, devices.devices[pick.device]) for pick in mine])
                self.assumed_users[claim.key] = pod.key

    def hold(self, key: str, results: list[Obj] | None) -> None:
        """Record all the devices that a claim holds now."""
        before = self.results.get(key, ())
        if before is results:
            return
        for result in before:
            self._holders.get(device := _id_of(result), {}).pop(key, None)
            self._add_up(device)
        for result in results or ():
            if result.get("adminAccess"):
                continue
            shares = self._holders.setdefault(device := _id_of(result), {})
            if (consumed := result.get("consumedCapacity")) is None:
                shares[key] = self.in_use[device] = None
                self.changed_pools.add(device[:2])
            else:
                shares[key] = added(shares.get(key) or (), tuple((name, parse(q)) for name, q in consumed.items()))
                self._add_up(device)
        if results is None:
            self.results.pop(key, None)
        else:
            self.results[key] = results

    def _add_up(self, device: DeviceId) -> None:
        self.changed_pools.add(device[:2])
        if not (shares := self._holders.get(device)):
            self.in_use.pop(device, None)
        elif None in shares.values():
            self.in_use[device] = None
        else:
            self.in_use[device] = reduce(added, [share or () for share in shares.values()])


def result_of(pick: Pick, device: Device) -> Obj:
    """A pick as an entry of a claim's allocation."""
    driver, pool, name = device.id
    result: Obj = {"request": pick.request.name, "driver": driver, "pool": pool, "device": name}
    if pick.request.is_admin:
        result["adminAccess"] = True
    if pick.request.tolerations:
        result["tolerations"] = [toleration.manifest() for toleration in pick.request.tolerations]
    if pick.share is not None:
        result["consumedCapacity"] = {n: str(x) if x.denominator == 1 else f"{x * 10**9}n" for n, x in pick.share}
    return result


def allocation_from(picks: list[tuple[Pick, Device]], node: Node) -> Obj:
    """A claim's allocation: its devices, and the nodes that reach all of them."""
    allocation: Obj = {"devices": {"results": [result_of(pick, device) for pick, device in picks]}}
    term: Obj = {}
    for _, device in picks:
        if "nodeName" in (reach := device.reach) or device.manifest.get("bindsToNode"):
            allocation["nodeSelector"] = only_on(node.name)
            return allocation
        for each in dig(reach, "nodeSelector", "nodeSelectorTerms"):
            for part, rules in each.items():
                term[part] = [*term.get(part, ()), *(rule for rule in rules if rule not in term.get(part, ()))]
    return allocation | {"nodeSelector": {"nodeSelectorTerms": [term]}} if term else allocation


@lru_cache(maxsize=2**13)
def only_on(node: str) -> Obj:
    return {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]}


def new_claim(key: str, spec: Obj | None, pod: Pod, allocation: Obj) -> Obj:
    """The claim that is made for a pod, with its allocation."""
    name, uid = pod.metadata["name"], pod.metadata.get("uid") or pod.key
    owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": True}
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": RESOURCE_CLAIM,
        "metadata": {"name": key.partition("/")[2], "namespace": pod.cls.namespace, "ownerReferences": [owner]},
        "spec": spec,
        "status": {"allocation": allocation, "reservedFor": [{"resource": "pods", "name": name, "uid": uid}]},
    }


def reserved_for(claim: Obj, pod: Pod, allocation: Obj) -> Obj:
    """An existing claim, with its allocation and one more user."""
    users = [user for user in users_of(claim) if user["name"] != pod.name]
    users.append({"resource": "pods", "name": pod.name, "uid": pod.metadata.get("uid") or pod.key})
    return claim | {"status": {"allocation": allocation, "reservedFor": users}}


def _results_of(claim: Obj | None) -> list[Obj] | None:
    allocation = allocation_of(claim)
    return None if allocation is None else dig(allocation, "devices").get("results", [])


def _id_of(result: Obj) -> DeviceId:
    return result["driver"], result["pool"], result["device"]
