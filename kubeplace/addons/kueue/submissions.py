"""Which pods go through a queue, and which of them Kueue admits together."""

from collections.abc import Iterable
from typing import NamedTuple

from kubeplace.addons.kueue import names
from kubeplace.addons.operators.lws import GROUP_INDEX
from kubeplace.core import workloads
from kubeplace.core.model import Labels, Obj, Pod, Ref, Store, dig, is_stored, tags

_QUEUED_PER_POD = ("Deployment/", "Rollout/", "ReplicaSet/", "ReplicationController/", "DaemonSet/")
_EXEMPT_FROM_DEFAULT_QUEUE = ("kube-system", "kueue-system")


class Submission(NamedTuple):
    """One workload in a queue: a Job or the like, a single pod, or a group of pods."""

    key: str  # "Kind/namespace/name"; a group of a LeaderWorkerSet adds "/index"
    queue: str  # the LocalQueue
    owner: str | None = None  # the object that makes the pods, which need not be loaded

    @property
    def namespace(self) -> str:
        return self.key.split("/")[1]

    @property
    def is_pods(self) -> bool:
        """Whether the pods themselves are submitted, so that the workload ends with them."""
        return self.key.startswith(("Pod/", f"{names.WORKLOAD}/"))

    @property
    def is_group(self) -> bool:
        return self.key.startswith(f"{names.WORKLOAD}/")

    def pods(self, store: Store) -> list[Pod]:
        """Its pods that have not finished."""
        kind, namespace, name, *group = self.key.split("/")
        if kind == "Pod":
            found = [pod] if (pod := store.pods.get(f"{namespace}/{name}")) else []
        elif kind == names.WORKLOAD:
            found = pods_in_group(store, self)
        else:
            found = store.pods_of(self.owner or "")
        return [pod for pod in found if not pod.finished and (not group or pod.cls.labels.get(GROUP_INDEX) in group)]


def has_queues(store: Store) -> bool:
    return bool(store.all(names.LOCAL_QUEUE))


def submission_of(store: Store, pod: Pod) -> Submission | None:
    """The queued workload that the pod belongs to, if any."""
    owner, labels = pod.cls.owner, pod.cls.labels
    owner_workload = workloads.find(store, owner)
    owners_queue = owner_workload.queue if owner_workload else None
    if not owners_queue and names.QUEUE_LABEL not in labels and _goes_to_default_queue(store, pod, owner_workload):
        owners_queue = names.DEFAULT_QUEUE
    if not (queue := owners_queue or labels.get(names.QUEUE_LABEL)):
        return None
    if not (owner and owners_queue) and (group := group_name(pod.metadata)):
        return Submission(f"{names.WORKLOAD}/{pod.cls.namespace}/{group}", queue, owner)
    if not owner or owner.startswith(_QUEUED_PER_POD) or (owner_workload and not owners_queue):
        return Submission(f"Pod/{pod.key}", queue, owner)
    if Ref.of(owner).kind == "LeaderWorkerSet" and GROUP_INDEX in labels:
        return Submission(f"{owner}/{labels[GROUP_INDEX]}", queue, owner)
    return Submission(owner, queue, owner)


def all_submissions(store: Store) -> dict[str, Submission]:
    """Find the submissions that have active pods, in the order of their first pods."""
    found: dict[str, Submission] = {}
    done: set[tuple[tags.Tag, ...]] = set()
    for pod in store.pods.values():
        if pod.cls.tags in done or not pod.active:
            continue
        submission = submission_of(store, pod)
        if submission:
            found.setdefault(submission.key, submission)
        # Pods with the same owner and labels share a submission, unless it depends on each pod's name or uid.
        is_per_pod = submission.is_pods if submission else has_default_queue(store, pod.cls.namespace)
        if not is_per_pod:
            done.add(pod.cls.tags)
    return found


def settings_of(store: Store, submission: Submission, pods: list[Pod], part: str) -> Labels:
    """The "labels" or "annotations" that Kueue reads: the submitted object's, with a pod's as the fallback."""
    manifest = store.find(submission.owner) or {}
    of_jobs = dig(manifest, "spec", "jobTemplate", "metadata", part)
    return {**(dig(pods[0].metadata, part) if pods else {}), **dig(manifest, "metadata", part), **of_jobs}


def prebuilt_workload(store: Store, submission: Submission, pods: list[Pod]) -> str | None:
    """The key of the Workload that it names, and that Kueue uses in place of making one."""
    for part in ("annotations", "labels"):
        if name := settings_of(store, submission, pods if submission.is_pods else [], part).get(
            names.PREBUILT_WORKLOAD
        ):
            return f"{submission.namespace}/{name}"
    return None


def group_name(metadata: Obj) -> str | None:
    name: str | None = dig(metadata, "annotations").get(names.POD_GROUP) or dig(metadata, "labels").get(names.POD_GROUP)
    return name


def pods_in_group(store: Store, group: Submission) -> list[Pod]:
    """Annotations have no index, so the queue's pods are searched unless the label finds the whole group."""
    _, namespace, name = group.key.split("/")

    def members(pods: Iterable[Pod]) -> list[Pod]:
        return [pod for pod in pods if pod.cls.namespace == namespace and group_name(pod.metadata) == name]

    found = members(store.tagged(tags.with_label(names.POD_GROUP, name)))
    if found and dig(found[0].metadata, "annotations").get(names.GROUP_SIZE) == str(len(found)):
        return found
    return list({pod.key: pod for pod in found + members(pods_in_queue(store, group.queue))}.values())


def pods_in_queue(store: Store, queue: str) -> list[Pod]:
    """The pods that may go to a LocalQueue of that name by themselves, in any namespace."""
    unlabelled = store.tagged(tags.UNOWNED) if queue == names.DEFAULT_QUEUE else []
    return store.tagged(tags.with_label(names.QUEUE_LABEL, queue)) + unlabelled


def is_gated(pod: Pod) -> bool:
    gates = pod.spec.manifest.get("schedulingGates")
    return gates is not None and any(gate.get("name") == names.ADMISSION_GATE for gate in gates)


def has_left_queue(pod: Pod) -> bool:
    """Whether the pod shows that its workload was admitted: it has a node, or exists in a cluster with no gate."""
    return pod.node is not None or ("uid" in pod.metadata and not is_gated(pod))


def is_held(store: Store, pod: Pod) -> bool:
    """Whether a pod must wait for Kueue. If no LocalQueue is loaded, only its scheduling gate shows this."""
    if is_gated(pod):
        return pod.waiting
    if not has_queues(store) or has_left_queue(pod) or names.ADMITTED_LABEL in pod.cls.labels:
        return False
    return pod.waiting and submission_of(store, pod) is not None


def has_default_queue(store: Store, namespace: str) -> bool:
    exists = f"{namespace}/{names.DEFAULT_QUEUE}" in store.all(names.LOCAL_QUEUE)
    return exists and namespace not in _EXEMPT_FROM_DEFAULT_QUEUE


def _goes_to_default_queue(store: Store, pod: Pod, owner_workload: workloads.Workload | None) -> bool:
    """Kueue assigns the default queue when a workload is created, so an existing workload does not get it."""
    if not has_default_queue(store, pod.cls.namespace) or pod.belongs_to_node:
        return False
    is_new = "uid" not in pod.metadata and not (owner_workload and is_stored(owner_workload.manifest))
    return is_new and (pod.node is None or names.ADMITTED_LABEL in pod.cls.labels)
