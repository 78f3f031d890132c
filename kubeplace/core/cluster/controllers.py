"""What the workload controllers would do, applied instantly. `core.simulation` models the same over time."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count, islice

from kubeplace.core import workloads
from kubeplace.core.admission import Mutations, PodAdmission, admit_claim, admit_or_mark, refusal_in
from kubeplace.core.cluster.new_nodes import NewNode, objects_on, unloaded_daemons
from kubeplace.core.io import MAX_PODS
from kubeplace.core.model import (
    REFUSED,
    Node,
    Obj,
    Pod,
    Ref,
    Store,
    controller_of,
    counted,
    dig,
    key_of,
    reference_to,
    replaced,
    storage,
    tags,
    with_topology_labels,
)
from kubeplace.core.workloads import Indexed, Operated, PodSet, Replica, Workload, adopter_of
from kubeplace.errors import InputError


def make_pods(
    store: Store,
    owner: Workload,
    pod_set: PodSet,
    replicas: Iterable[tuple[Replica, str | None]],
    mutations: Mutations | None = None,
) -> list[Pod]:
    """Add a Pending pod for each replica. For a DaemonSet, each replica is paired with its node.

    Pods that the API server would refuse are annotated as such, and stay Pending. Pass `mutations` if the workload's
    template has changed; otherwise they are inferred from its pods.
    """
    mutations = mutations or PodAdmission(store).mutations(owner, pod_set, owner)
    shared = mutations.admitted(owner.pod_template(pod_set, owner.revision(store, pod_set)), store)
    made = ((Pod.of(owner.pod(shared, replica)), node) for replica, node in replicas)
    pods = [pod.pinned_to(node) if node else pod for pod, node in made]
    for pod in pods:
        store.put_pod(pod)
        make_claims(store, pod, owner.manifest)
    return pods


def make_claims(store: Store, pod: Pod, workload: Obj | None = None) -> None:
    """Add the claims that come from a pod's ephemeral volumes and its workload's claim templates."""
    if not pod.cls.claims or not (store.all(storage.CLASS) or store.all(storage.CLAIM)):
        return  # with no storage objects loaded, the claims stay absent and are noted as not checked
    shared = workloads.of(workload).claim_templates if workload else []
    templates = {f"{dig(template, 'metadata').get('name')}-{pod.name}": template for template in shared}
    for volume in pod.spec.manifest.get("volumes", ()):
        if "ephemeral" in volume:
            uid = pod.metadata.get("uid") or str(uuid.uuid5(uuid.NAMESPACE_URL, f"Pod/{pod.key}"))
            owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": uid, "controller": True}
            template = dig(volume, "ephemeral", "volumeClaimTemplate")
            owned = replaced(template, "metadata", "ownerReferences", value=[owner])
            templates[f"{pod.name}-{volume.get('name')}"] = owned
    for name, template in templates.items():
        metadata = template.get("metadata", {}) | {"name": name, "namespace": pod.cls.namespace}
        claim = {"apiVersion": "v1", "kind": storage.CLAIM, "metadata": metadata, "spec": template.get("spec", {})}
        if key_of(claim) not in store.all(storage.CLAIM):
            store.put(admit_claim(claim, store))


def fresh_replicas(store: Store, owner: Workload, pod_set: PodSet, number: int) -> list[Replica]:
    """The first `number` replicas whose names and indexes are free. A Terminating pod may still hold a name."""
    if len(store.pods) + number > MAX_PODS:
        raise InputError(f"{owner.reference} would take the cluster past {MAX_PODS:,} pods.", field="replicas")
    revision = owner.revision(store, pod_set)
    indexes = range(owner.wanted(pod_set)) if isinstance(owner, Indexed) and owner.has_fixed_indexes else count()
    replicas = (owner.replica(pod_set, index, revision) for index in indexes)
    if isinstance(owner, Indexed):
        taken = {owner.index_of(pod.cls.labels) for pod in active_pods(store, owner, pod_set)} - {()}
        replicas = (replica for replica in replicas if owner.index_of(replica.labels) not in taken)
    return list(islice((each for each in replicas if f"{owner.namespace}/{each.name}" not in store.pods), number))


def active_pods(store: Store, owner: Workload, pod_set: PodSet) -> list[Pod]:
    pods = store.pods_of(owner.reference)
    return [pod for pod in pods if pod.active and owner.set_name(pod.cls.labels) == pod_set.name]


def has_pods(store: Store, workload: Obj) -> bool:
    """Whether its pods are loaded, or are managed through a Deployment or a custom resource that owns it."""
    reference, owner = reference_to(workload), controller_of(workload)
    if workload["kind"] == "ReplicaSet" and owner and owner.get("kind") == "Deployment":
        deployment = f"Deployment/{workload['metadata']['namespace']}/{owner.get('name')}"
        if store.find(deployment) or any(pod.cls.controller == reference for pod in store.pods_of(deployment)):
            return True
    return bool(store.keys(tags.owned_by(reference)) or (owner and adopter_of(store, workload)))


def reconcile(store: Store, workload: Obj) -> None:
    """Add or drop pods until the workload has those that it wants."""
    owner = workloads.of(workload, store)
    for pod_set in owner.pod_sets:
        reconcile_set(store, owner, pod_set)


def reconcile_set(store: Store, owner: Workload, pod_set: PodSet, mutations: Mutations | None = None) -> None:
    if isinstance(owner, workloads.DaemonSet):
        _add_daemons(store, owner, pod_set, store.nodes.values(), mutations)
        return
    for pod in owner.out_of_range(pod_set, active_pods(store, owner, pod_set)) if isinstance(owner, Indexed) else ():
        store.remove_pod(pod.key)
    pods = active_pods(store, owner, pod_set)
    missing = owner.wanted(pod_set) - len(pods)
    if missing > 0:
        replicas = fresh_replicas(store, owner, pod_set, missing)
        make_pods(store, owner, pod_set, ((replica, None) for replica in replicas), mutations)
    elif missing < 0:
        for pod in owner.in_scale_down_order(pods)[:-missing]:
            store.remove_pod(pod.key)


def add_daemons(store: Store, daemon_set: Obj, nodes: Iterable[Node]) -> list[Pod]:
    """Add a pod for each of the nodes that should have one and has none."""
    owner = workloads.of(daemon_set)
    return _add_daemons(store, owner, owner.pod_sets[0], nodes)


def _add_daemons(
    store: Store, owner: Workload, pod_set: PodSet, nodes: Iterable[Node], mutations: Mutations | None = None
) -> list[Pod]:
    spec = workloads.daemon_spec(owner.manifest)
    wanted = [node.name for node in nodes if workloads.daemon_runs_on(spec, node)]
    if not wanted:
        return []
    served = {workloads.daemon_node(pod) for pod in store.pods_of(owner.reference) if not pod.finished}
    wanted = [name for name in wanted if name not in served]
    replicas = fresh_replicas(store, owner, pod_set, len(wanted))
    return make_pods(store, owner, pod_set, zip(replicas, wanted, strict=True), mutations)


def put_nodes(store: Store, nodes: list[Node]) -> None:
    """Add or replace nodes. Each gets a pod of every DaemonSet that matches it and did not before."""
    before = [store.nodes.get(node.name) for node in nodes]
    store.nodes.update((node.name, node) for node in nodes)
    for daemon_set in list(store.all("DaemonSet").values()):
        spec = workloads.daemon_spec(daemon_set)
        pairs = zip(nodes, before, strict=True)
        candidates = (node for node, old in pairs if not (old and workloads.daemon_runs_on(spec, old)))
        add_daemons(store, daemon_set, candidates)


def add_nodes(store: Store, nodes: list[NewNode], *, running: bool = False) -> None:
    """Add new nodes, with Pending DaemonSet pods. With `running`, those in `NewNode.pods` are bound instead."""
    before, unloaded = len(store.pods), unloaded_daemons(store)
    for new in nodes:
        for obj in new.objects:
            if not store.find(reference_to(obj)):
                store.put(obj)
        for pod in new.static_pods:
            store.put_pod(pod)
        for daemon in unloaded:
            if daemon.runs_on(new.node):
                named = daemon.pod.renamed(f"{daemon.pod.name}-{new.node.name}")
                store.put_pod(named.pinned_to(new.node.name))
    put_nodes(store, [new.node for new in nodes])
    starting = {(new.node.name, pod.cls.owner) for new in nodes if running for pod in new.pods}
    for pod in list(islice(reversed(store.pods.values()), len(store.pods) - before)):
        if pod.waiting and ((node := workloads.daemon_node(pod) or ""), pod.cls.owner) in starting:
            store.put_pod(with_topology_labels(store, pod.bound_to(node)))


def remove_nodes(store: Store, names: list[str]) -> None:
    """Remove nodes. Their owned pods return to Pending, and their bare pods are lost."""
    gone = set(names)
    for pod in [pod for pod in store.pods.values() if pod.node is None and pod.belongs_to_node]:
        if workloads.daemon_node(pod) in gone:
            store.remove_pod(pod.key)
    for obj in objects_on(store, gone):
        store.remove(obj)
    lost = []
    for name in names:
        del store.nodes[name]
        for pod in store.assigned_to(name):
            if pod.is_replaced and not pod.belongs_to_node:
                store.put_pod(pod.unbound())
            elif store.remove_pod(pod.key).active and not pod.belongs_to_node:
                lost.append(pod)
    if lost:
        keys = ", ".join(pod.key for pod in lost)
        store.note(f"Lost with their node, as no controller would make them again: {keys}.")
    for pod in lost:
        if (owner := workloads.find(store, pod.cls.owner)) and (others := store.pods_of(owner.reference)):
            for other in others:
                store.remove_pod(other.key)
            store.note(f"{owner.reference} ends with {pod.key}, and takes {counted(len(others), 'other pod')} along.")


def roll_out(store: Store, owner: Workload, pod_set: PodSet, old_owner: Workload | None) -> None:
    """Recreate a set's pods as Pending, with the new template and their old names.

    `old_owner` is the workload before the change, if it was loaded.
    """
    mutations = PodAdmission(store).mutations(owner, pod_set, old_owner)
    if old := active_pods(store, owner, pod_set):
        recreate(store, owner, pod_set, old, mutations)
        text = f"{owner.reference} changed, so its pods are Pending with the new spec. kp.simulate shows the rollout."
        store.note(text, scope=owner.reference)
    old_size = (old_owner or owner).pod_set(pod_set.name).size
    is_elastic = isinstance(owner, Operated) and owner.is_elastic(pod_set)
    has_grown = is_elastic and pod_set.size == old_size < len(old)  # it would grow again, so keep the extra pods
    if not (has_grown and owner.makes_pods):
        reconcile_set(store, owner, pod_set, mutations)


def recreate(
    store: Store, owner: Workload, pod_set: PodSet, old: list[Pod], mutations: Mutations | None = None
) -> None:
    for pod in old:
        store.remove_pod(pod.key)
    successors = (owner.successor(pod) if isinstance(owner, Indexed) else Replica(pod.name) for pod in old)
    replicas: list[tuple[Replica, str | None]] = [(replica, None) for replica in successors]
    if isinstance(owner, workloads.DaemonSet):
        spec = workloads.daemon_spec(owner.manifest)
        by_node = {workloads.daemon_node(pod) or "": Replica(pod.name) for pod in old}
        nodes = [store.nodes[name] for name in by_node if name in store.nodes]
        replicas = [(by_node[node.name], node.name) for node in nodes if workloads.daemon_runs_on(spec, node)]
    make_pods(store, owner, pod_set, replicas, mutations)


@contextmanager
def retrying_refused(store: Store) -> Iterator[None]:
    """Wrap a change of policies. Afterwards refused pods go through admission again, since controllers retry."""
    owners = dict.fromkeys(pod.cls.owner for pod in store.pods.values() if pod.cls.refusal)
    before = {reference: refusals_of(store, reference) for reference in owners}
    yield
    for pod in store.tagged(tags.UNOWNED):
        if pod.cls.refusal:
            asked_for = replaced(pod.manifest, "metadata", "annotations", REFUSED, value=None)
            store.put_pod(Pod.of(admit_or_mark(asked_for, store)))
    for reference, refusals in before.items():
        if (owner := workloads.find(store, reference)) and refusals_of(store, reference) != refusals:
            for pod_set in owner.pod_sets:
                if refused := [pod for pod in active_pods(store, owner, pod_set) if pod.cls.refusal]:
                    recreate(store, owner, pod_set, refused)


def refusals_of(store: Store, reference: str | None) -> list[str | None]:
    """For each pod set of a workload, why admission would refuse its next pod, or None."""
    if not (owner := workloads.find(store, reference)):
        return []
    admission = PodAdmission(store)
    return [refusal_in(admission.next_pod(owner, pod_set)) for pod_set in owner.pod_sets]


def workload_of(store: Store, reference: str) -> Obj:
    """Return the workload's manifest, or raise if only its pods are loaded. An edit needs its template."""
    if workload := store.find(reference):
        return workload
    kind = Ref.of(reference).kind
    raise InputError(f"{reference} is known only from its pods. Load a snapshot that holds {kind.lower()}s too.")
