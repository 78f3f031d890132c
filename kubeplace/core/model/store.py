"""All the objects of one cluster, indexed."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from typing import NamedTuple, TypeAlias

from kubeplace.core.model import tags
from kubeplace.core.model.node_info import NO_PODS, NodeInfo
from kubeplace.core.model.nodes import InstanceType, Node
from kubeplace.core.model.notes import CLUSTER, Note, NoteKind
from kubeplace.core.model.objects import Labels, Obj, dig, is_stored, key_of, unique_kind
from kubeplace.core.model.pods import CLAIM_STATUSES, Pod, PodClass
from kubeplace.core.model.resource_claims import RESOURCE_CLAIM, claim_keys, released
from kubeplace.core.model.selectors import Selector
from kubeplace.core.model.tags import Tag
from kubeplace.core.model.version import DEFAULT_VERSION, KubernetesVersion

InstanceTypes: TypeAlias = tuple[list[InstanceType], list[Note]]  # with notes on where they came from


class AdmissionPlugins(NamedTuple):
    """Which of the API server's optional admission plugins are on."""

    extended_resource_toleration: bool = False
    pod_node_selector: bool = True  # it does nothing until a namespace has its annotation
    seen_selectors: Mapping[str, Labels] = {}  # by namespace; inferred from its pods if no Namespace is loaded


class Lineage:
    """A token shared by a store and all its copies. A cache keyed on it serves them all, and is freed with the last."""


class Store:
    """Nodes, pods and other objects, with each node's total requests and an index of the pods.

    A store is mutable, so take a `copy` before changing a shared one. That is cheap: the index is copy-on-write, so
    copies share each entry until one of them writes to it.
    """

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.pods: dict[str, Pod] = {}
        self.notes: list[Note] = []
        self.sources: tuple[str, ...] = ()  # the files that were loaded, or a description of another source
        self.settings: Obj = {}  # the options that the user gave at load; replaced whole, never modified
        self.version: KubernetesVersion = DEFAULT_VERSION
        self.admission = AdmissionPlugins()
        self.dry_runs: Mapping[tuple[str, str], Pod] = {}  # a live API server's dry-run result for each pod set
        self.instance_types: InstanceTypes | None = None  # those that the user gave for new nodes
        self.lineage = Lineage()
        self.priority_floor = 2**31  # no pod's priority is lower
        self.lost_stored_pods: frozenset[str] = frozenset()  # the namespaces from which such a pod was removed
        self.object_edits: Counter[str] = Counter()  # by kind, so that a reader need not compare the objects
        self._objects: dict[str, dict[str, Obj]] = {}
        self._originals: dict[str, dict[str, Obj]] | None = None  # what `restoring_objects` puts back
        self._node_info: dict[str, NodeInfo] = {}
        self._index: dict[Tag, dict[str, None]] = {}  # dicts, not sets, so that order never depends on hashing
        self._unshared: set[Tag] = set()
        self._has_replaced_pods = False

    def copy(self) -> "Store":
        copy = Store()
        copy.nodes, copy.pods, copy.notes = self.nodes.copy(), self.pods.copy(), self.notes.copy()
        copy._objects = {kind: objects.copy() for kind, objects in self._objects.items()}
        copy._node_info, copy._index = self._node_info.copy(), self._index.copy()
        copy.settings, copy.version, copy.admission = self.settings, self.version, self.admission
        copy.lineage, copy.sources, copy.dry_runs = self.lineage, self.sources, self.dry_runs
        copy.priority_floor, copy.instance_types = self.priority_floor, self.instance_types
        copy._has_replaced_pods, copy.lost_stored_pods = self._has_replaced_pods, self.lost_stored_pods
        self._unshared = set()
        return copy

    def as_if_loaded(self) -> "Store":
        """Return a copy that lists each node's pods, and each tag's, in the order of `pods`, as after a save and load.

        Otherwise they are in the order in which they were bound or changed, which a saved file does not record.
        """
        return self.with_only(self.pods.values()) if self._has_replaced_pods else self.copy()

    def with_only(self, pods: Iterable[Pod]) -> "Store":
        """Return a copy that has these pods and no others."""
        copy = self.copy()
        copy.pods, copy._node_info, copy._index = {}, {}, {}
        copy._has_replaced_pods = False
        with copy.adding_pods() as add:
            for pod in pods:
                add(pod)
        return copy

    def note(self, text: str, kind: NoteKind = NoteKind.REMARK, scope: str = CLUSTER) -> None:
        if text not in self.notes:
            self.notes.append(Note(text, kind, scope))

    # Objects other than nodes and pods stay manifests.

    def all(self, kind: str) -> Mapping[str, Obj]:
        """The objects of a kind, by ``namespace/name`` or by name."""
        return self._objects.get(kind, {})

    def find(self, reference: str | None) -> Obj | None:
        """The object called ``Kind/namespace/name``."""
        kind, _, key = (reference or "").partition("/")
        return self.all(kind).get(key)

    def manifest(self, reference: str) -> Obj | None:
        """Like `find`, but it also finds pods and nodes."""
        kind, _, key = reference.partition("/")
        if kind not in ("Pod", "Node"):
            return self.find(reference)
        found = self.pods.get(key) if kind == "Pod" else self.nodes.get(key)
        return found.manifest if found else None

    def put(self, obj: Obj) -> None:
        self._writable_objects(obj)[key_of(obj)] = obj

    def remove(self, obj: Obj) -> None:
        del self._writable_objects(obj)[key_of(obj)]

    @contextmanager
    def restoring_objects(self) -> Iterator[Collection[str]]:
        """Undo every `put` and `remove` when the block ends. Yields the kinds that it has changed."""
        outer, self._originals, edits = self._originals, {}, self.object_edits.copy()
        try:
            yield self._originals.keys()
        finally:
            self._objects |= self._originals
            self._originals, self.object_edits = outer, edits

    def _writable_objects(self, obj: Obj) -> dict[str, Obj]:
        objects = self._objects.setdefault(kind := unique_kind(obj), {})
        self.object_edits[kind] += 1
        if self._originals is not None and kind not in self._originals:
            self._originals[kind] = objects.copy()
        return objects

    def kinds(self) -> list[str]:
        return [kind for kind, objects in self._objects.items() if objects]

    def others(self) -> Iterator[Obj]:
        return (obj for objects in self._objects.values() for obj in objects.values())

    def is_snapshot(self) -> bool:
        """Whether the nodes came from a real cluster, which may hold more than was loaded."""
        return any(is_stored(node.manifest) for node in islice(self.nodes.values(), 1))

    def lacks(self, kind: str) -> bool:
        """Whether the kind was not loaded, so that a missing object of that kind may still exist."""
        return not any(map(is_stored, self.all(kind).values())) if self.is_snapshot() else not self.all(kind)

    def namespace_labels(self, name: str) -> Labels:
        return {**dig(self.all("Namespace"), name, "metadata", "labels"), "kubernetes.io/metadata.name": name}

    # Pods

    def put_pod(self, pod: Pod) -> Pod | None:
        """Add or replace a pod, and return the one replaced."""
        old = self.pods.get(pod.key)
        self.pods[pod.key] = pod
        self._has_replaced_pods |= old is not None
        if old is None or old.cls is not pod.cls:
            self._untag(pod.key, old.cls.tag_set - pod.cls.tag_set if old else ())
            self._tag(pod.key, pod.cls.tag_set - old.cls.tag_set if old else pod.cls.indexed_by)
            self.priority_floor = min(self.priority_floor, pod.spec.priority)
        node = pod.occupied_node
        if old and not node and (old.occupied_node or old.status.get(CLAIM_STATUSES) != pod.status.get(CLAIM_STATUSES)):
            self._release_claims(old)
        # Whether two specs share a demand depends on a cache, which must not decide the order of a node's pods.
        if old and node and old.spec is pod.spec and pod.holds_same_as(old):
            self._node_info[node] = self._node_info[node].replacing(old, pod)
            return old
        if old and (old.node or old.nominated):
            self._remove_from_node(old)
        if node:
            self._node_info[node] = self._node_info.get(node, NO_PODS).plus(pod)
        else:
            self._tag(pod.key, _node_tags(pod))
        return old

    @contextmanager
    def adding_pods(self) -> Iterator[Callable[[Pod], None]]:
        """Yield a faster `put_pod` for many pods. The nodes' pods and totals are stale until the block ends."""
        added_by_node: dict[str, list[Pod]] = {}
        indexes: dict[PodClass, list[dict[str, None]]] = {}
        replacements: list[Pod] = []

        def add(pod: Pod) -> None:
            if pod.key in self.pods:
                replacements.append(pod)
            elif not pod.occupied_node:
                self.put_pod(pod)
            else:
                if pod.cls not in indexes:
                    indexes[pod.cls] = [self._writable(tag) for tag in pod.cls.indexed_by]
                    self.priority_floor = min(self.priority_floor, pod.spec.priority)
                for keys in indexes[pod.cls]:
                    keys[pod.key] = None
                self.pods[pod.key] = pod
                added_by_node.setdefault(pod.occupied_node, []).append(pod)

        yield add
        for node, pods in added_by_node.items():
            self._node_info[node] = self.node_info(node).plus(*pods)
        for pod in replacements:
            self.put_pod(pod)

    def remove_pod(self, key: str) -> Pod:
        pod = self.pods.pop(key)
        self._untag(key, pod.cls.indexed_by)
        self._remove_from_node(pod)
        self._release_claims(pod)
        if "uid" in pod.metadata and pod.cls.namespace not in self.lost_stored_pods:
            self.lost_stored_pods |= {pod.cls.namespace}
        return pod

    def requested(self, node: str) -> Mapping[str, int]:
        """The sum of the demands of the pods on a node."""
        return self._node_info.get(node, NO_PODS).requested

    def node_info(self, node: str) -> NodeInfo:
        return self._node_info.get(node, NO_PODS)

    def node_infos(self) -> dict[str, NodeInfo]:
        """A copy, to compare with later."""
        return self._node_info.copy()

    def keys(self, tag: Tag) -> Collection[str]:
        return self.pods if tag == tags.EVERY_POD else self._index.get(tag, ())

    def tagged(self, *any_of: Tag) -> list[Pod]:
        return list(map(self.pods.__getitem__, chain.from_iterable(map(self.keys, any_of))))

    def pods_on(self, node: str) -> list[Pod]:
        """The pods that hold resources on a node."""
        return list(self.node_info(node).pods)

    def assigned_to(self, node: str) -> list[Pod]:
        """The pods on a node, and then those that have finished there."""
        return self.pods_on(node) + self.tagged(tags.finished_on(node))

    def pods_of(self, owner: str) -> list[Pod]:
        return self.tagged(tags.owned_by(owner))

    def pods_in(self, namespace: str) -> list[Pod]:
        return self.tagged(tags.in_namespace(namespace))

    def narrowest(self, selector: Selector) -> tuple[Tag, ...]:
        """The tags with the fewest pods that still cover every pod that `selector` selects."""
        if len(options := tags.covering(selector)) == 1:
            return options[0]
        return min(options, key=lambda any_of: sum(map(len, map(self.keys, any_of))))

    def select(self, namespace: str, selector: Selector) -> list[Pod]:
        candidates = self.tagged(*self.narrowest(selector))
        classes = {pod.cls for pod in candidates}
        selected = {cls for cls in classes if cls.namespace == namespace and selector.matches(cls.labels)}
        return candidates if selected == classes else [pod for pod in candidates if pod.cls in selected]

    def _release_claims(self, pod: Pod) -> None:
        """Do the claim controller's work here, so that devices are freed whichever way a pod goes."""
        if claims := self._objects.get(RESOURCE_CLAIM):
            for claim in filter(None, map(claims.get, claim_keys(pod))):
                if after := released(claim, pod):
                    self.put(after)
                else:
                    self.remove(claim)

    def _remove_from_node(self, pod: Pod) -> None:
        if pod.occupied_node:
            self._node_info[pod.occupied_node] = self._node_info[pod.occupied_node].minus(pod)
        else:
            self._untag(pod.key, _node_tags(pod))

    def _tag(self, key: str, each: Iterable[Tag]) -> None:
        for tag in each:
            self._writable(tag)[key] = None

    def _untag(self, key: str, each: Iterable[Tag]) -> None:
        for tag in each:
            keys = self._writable(tag)
            del keys[key]
            if not keys:
                del self._index[tag]
                self._unshared.remove(tag)

    def _writable(self, tag: Tag) -> dict[str, None]:
        if tag not in self._unshared:
            self._index[tag] = self._index.get(tag, {}).copy()
            self._unshared.add(tag)
        return self._index[tag]


def _node_tags(pod: Pod) -> tuple[Tag, ...]:
    """The tags that record where a pod finished or is nominated, for a pod that holds no resources."""
    return (tags.finished_on(pod.node),) if pod.node else (tags.NOMINATED,) if pod.nominated else ()
