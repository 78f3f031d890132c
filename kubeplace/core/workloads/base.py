"""The base class of all workloads: their pod sets, and how their pods are built. `parts` has the optional mixins."""

import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from kubeplace.core.model import (
    OWNER,
    Labels,
    Note,
    NoteKind,
    Obj,
    Path,
    Pod,
    Store,
    dig,
    reference_to,
    replaced,
    same_template,
    suffix,
    value_at,
    with_label_keys_merged,
    with_value,
)
from kubeplace.errors import InputError, suggestion

MAIN = "main"  # the name of a workload's only pod set, as in Kueue
QUEUE_NAME = "kueue.x-k8s.io/queue-name"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
REVISION_HASH = "controller-revision-hash"


class PodSet(NamedTuple):
    """Pods that a workload makes from one template."""

    name: str
    size: int  # how many run at once, when the workload is not suspended
    template: Obj  # with what an operator adds, and before admission
    path: Path = ("spec", "template")  # where the user writes the template
    after: tuple[str, ...] = ()  # the pod sets that must be running before these pods are made


class Replica(NamedTuple):
    """The fields that distinguish one pod from the others in its set."""

    name: str
    labels: Labels = MappingProxyType({})
    controller: Obj | None = None  # its owner reference, where that is not the same for the whole set


class Workload:
    """One subclass for each kind, and one instance for each manifest. The defaults are those of a ReplicaSet."""

    revision_label: ClassVar[str] = ""  # marks the pods of one version of the template
    replicas_path: ClassVar[Path] = ("spec", "replicas")  # empty if the kind has no such number
    has_scale: ClassVar[bool] = True  # whether kubectl scale, autoscalers and disruption budgets can read that number
    is_custom: ClassVar[bool] = False  # a custom resource, which takes no strategic merge patch
    keeps_old_pods: ClassVar[bool] = True  # whether pods stay as they are when the template changes
    is_immutable: ClassVar[bool] = False  # whether a new template takes effect only if the workload is recreated
    recreates_all_pods: ClassVar[bool] = False  # whether a change to one pod set restarts all of them

    def __init__(self, manifest: Obj, store: Store | None = None) -> None:
        self.manifest, self.store = manifest, store
        self.spec: Obj = manifest.get("spec", {})
        self.status: Obj = manifest.get("status", {})

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.manifest["metadata"]["namespace"])

    @property
    def reference(self) -> str:
        return reference_to(self.manifest)

    @property
    def labels(self) -> Labels:
        labels: Labels = dig(self.manifest, "metadata", "labels")
        return labels

    # Pod sets

    @cached_property
    def pod_sets(self) -> list[PodSet]:
        """Its pod sets, at their sizes when it is running. A DaemonSet's size depends on the nodes instead."""
        return list(self._pod_sets())

    def _pod_sets(self) -> Iterator[PodSet]:
        yield PodSet(MAIN, self.spec.get("replicas", 1), self.spec.get("template", {}))

    def pod_set(self, name: str) -> PodSet:
        for pod_set in self.pod_sets:
            if pod_set.name == name:
                return pod_set
        names = [pod_set.name for pod_set in self.pod_sets]
        hint = suggestion(name, names, f"It has {', '.join(names)}." if names else "")
        raise InputError(f"{self.reference} has no pod set {name!r}.{hint}")

    @property
    def replicas(self) -> int | None:
        """The replica count that a HorizontalPodAutoscaler would set. None if there is no single such count."""
        return int(self.spec.get("replicas", 1))

    def sets_changed_since(self, old: "Workload") -> set[str]:
        """The names of the pod sets whose templates differ from those of an earlier version."""
        before = {pod_set.name: pod_set.template for pod_set in old.pod_sets}
        after = ((pod_set.name, pod_set.template) for pod_set in self.pod_sets)
        return {name for name, template in after if not same_template(template, before.get(name, template))}

    def set_name(self, labels: Labels) -> str:
        """The name of the pod set to which a pod with these labels belongs."""
        return MAIN

    def pod_set_of(self, pod: Pod) -> PodSet | None:
        name = self.set_name(pod.cls.labels)
        return next((pod_set for pod_set in self.pod_sets if pod_set.name == name), None)

    # Whether it should have pods

    @property
    def is_suspended(self) -> bool:
        return False

    @property
    def is_finished(self) -> bool:
        return False

    @property
    def queue(self) -> str | None:
        """The LocalQueue that it is submitted to."""
        return self.labels.get(QUEUE_NAME) or None

    @property
    def makes_pods(self) -> bool:
        """Whether kubeplace creates its pods.

        A workload that is suspended in a queue gets placeholders for the pods that it will have once admitted.
        """
        return not self.is_finished and (not self.is_suspended or self.queue is not None)

    def wanted(self, pod_set: PodSet) -> int:
        return pod_set.size if self.makes_pods else 0

    def progress_rate(self, made: Mapping[str, int], ready: Mapping[str, int]) -> float:
        """Its rate of progress, from 0 to 1, given how many pods of each set exist and how many are ready."""
        return float(all(ready.get(pod_set.name, 0) >= pod_set.size for pod_set in self.pod_sets))

    def _has_condition(self, *types: str) -> bool:
        return any(c.get("type") in types and c.get("status") == "True" for c in self.status.get("conditions", ()))

    # Validation and notes

    def faults(self) -> Iterable[tuple[Path, str]]:
        """The invalid values that the schema alone cannot detect, each as a path and a problem."""
        return ()

    def notes(self) -> Iterator[Note]:
        """Notes on settings in the manifest that its generated pods do not reflect."""
        return iter(())

    def _not_checked(self, what: str) -> Note:
        return Note(f"{self.reference}: {what}", NoteKind.NOT_CHECKED, self.reference)

    # Ownership of pods

    @property
    def adopts(self) -> bool:
        """Whether the pods of the objects that it creates, such as Jobs, count as its own."""
        return self.is_custom

    def marks(self, labels: Labels) -> dict[str, str]:
        """The annotations for one of its pods, which name the pod's owner and say whether a lost pod is replaced."""
        return {OWNER: f"{self.manifest['kind']}/{self.name}"} if self.adopts else {}

    # Edits, each of which returns a changed manifest

    def with_queue(self, queue: str) -> Obj:
        return replaced(self.manifest, "metadata", "labels", QUEUE_NAME, value=queue)

    def with_replicas(self, replicas: int, pod_set: str | None = None) -> Obj:
        """`pod_set` may be left out if only one can be scaled."""
        if not self.replicas_path:
            raise InputError(f"{self.reference} cannot be scaled, as it has no number of replicas.")
        if pod_set:
            self.pod_set(pod_set)
        changed: Obj = with_value(self.manifest, self.replicas_path, int(replicas))
        return changed

    def resubmitted(self) -> Obj:
        """The manifest to store after one of its templates has changed."""
        return self.manifest

    @property
    def template_source(self) -> str:
        """The reference of the workload in which its templates are written."""
        return self.reference

    @property
    def depends_on(self) -> str | None:
        """The reference of another object that its pods come from or run on."""
        return None

    def flattened(self) -> Obj:
        """For a kind with one template: the manifest with that template also at ``spec.template``."""
        return self.manifest

    def written_spec(self, pod_set: PodSet) -> Obj:
        """The pod spec as the user wrote it, which is what an edit changes."""
        spec: Obj = value_at(self.manifest, (*pod_set.path, "spec"))
        return spec

    def with_spec(self, pod_set: PodSet, spec: Obj) -> Obj:
        changed: Obj = with_value(self.manifest, (*pod_set.path, "spec"), spec)
        return changed

    # Making pods

    def revision(self, store: Store, pod_set: PodSet) -> str:
        """The revision hash for new pods of the template, assuming that no active pod is outdated.

        Kubernetes' own hash cannot be computed from a snapshot, but an existing pod may carry it. A new replica must
        have the same hash, or it would not be spread away from the others.
        """
        label, pods = self.revision_label, [pod for pod in store.pods_of(self.reference) if pod.active]
        if not label or not pods:
            return hash_of(pod_set.template)
        return max(pods, key=lambda pod: (label in pod.cls.labels, pod.created)).cls.labels.get(label, "")

    def pod_template(self, pod_set: PodSet, revision: str | None = None) -> Obj:
        """The manifest that all pods of the set share, before admission and without a name."""
        written = pod_set.template.get("metadata", {})
        labels = dict(written.get("labels", {}))
        if self.revision_label and revision != "":  # its other pods have no such label either
            labels[self.revision_label] = revision or hash_of(pod_set.template)
        annotations = written.get("annotations", {}) | self.marks(labels)
        metadata: Obj = {"annotations": annotations} if annotations else {}
        metadata |= {"namespace": self.namespace, "labels": labels, "ownerReferences": [self.owner_reference()]}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_set.template.get("spec", {})}

    def owner_reference(self, api_version: str = "", kind: str = "", name: str = "") -> Obj:
        """An owner reference to the workload, or to an object between it and its pods, such as a ReplicaSet."""
        uid = self.manifest["metadata"].get("uid") or str(uuid.uuid5(uuid.NAMESPACE_URL, self.reference))
        return {
            "apiVersion": api_version or self.manifest["apiVersion"],
            "kind": kind or self.manifest["kind"],
            "name": name or self.name,
            "uid": uid,
            "controller": True,
        }

    def replica(self, pod_set: PodSet, index: int, revision: str) -> Replica:
        """The replica at `index` in the set, counting from 0."""
        return Replica(generated_name(self.name, index))

    def pod(self, shared: Obj, replica: Replica) -> Obj:
        """One pod from the `shared` pod template."""
        metadata = shared["metadata"] | {"name": replica.name}
        if replica.labels:
            metadata["labels"] = {**metadata["labels"], **replica.labels}
        if replica.controller:
            metadata["ownerReferences"] = [replica.controller]
        pod = shared | {"metadata": metadata}
        return with_label_keys_merged(pod) if replica.labels else pod

    @property
    def claim_templates(self) -> list[Obj]:
        """The templates from which each pod gets its own PersistentVolumeClaims."""
        return []

    @classmethod
    def scale_down_key(cls, pod: Pod, pods_on_node: int, created: float) -> tuple[Any, ...]:
        """The sort key for scaling down. The pod with the lowest key is removed first.

        In order of precedence, that is a pod that is unbound, is not ready, has a low deletion cost, shares its node
        with more replicas, or is newer. `pods_on_node` is the number of the workload's active pods on the pod's node.
        """
        return bool(pod.node), pod.phase == "Running", pod.ready, _deletion_cost(pod), -pods_on_node, -created

    @classmethod
    def in_scale_down_order(cls, pods: Sequence[Pod]) -> list[Pod]:
        """The pods in the order that scaling down removes them. In a tie, the one created later goes first."""
        pods_on_node = Counter(pod.node for pod in pods)
        return sorted(reversed(pods), key=lambda pod: cls.scale_down_key(pod, pods_on_node[pod.node], pod.created))


def _deletion_cost(pod: Pod) -> int:
    cost = pod.annotations.get(DELETION_COST, "0")
    return int(cost) if cost.removeprefix("-").isdecimal() and len(cost) < 12 else 0


def hash_of(template: Obj) -> str:
    return suffix(template, length=10)


def generated_name(stem: str, index: int) -> str:
    """A name like those that the API server generates from a generateName."""
    return f"{stem}-{suffix(stem, index)}"


def with_labels(template: Obj, labels: Labels) -> Obj:
    return replaced(template, "metadata", "labels", value={**dig(template, "metadata", "labels"), **labels})
