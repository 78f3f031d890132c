"""Which pods go through a queue, and which of them Kueue admits together."""

from typing import NamedTuple

from kubeplace.addons.kueue import names
from kubeplace.addons.operators.lws import GROUP_INDEX
from kubeplace.core import workloads
from kubeplace.core.model import Labels, Pod, PodClass, Ref, Store, dig, is_stored, tags

_POD_BY_POD = ("Deployment/", "Rollout/", "ReplicaSet/", "ReplicationController/", "DaemonSet/")
_NEVER_BY_DEFAULT = ("kube-system", "kueue-system")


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

    def pods(self, store: Store) -> list[Pod]:
        """Those that have not finished."""
        kind, namespace, name, *group = self.key.split("/")
        if kind == "Pod":
            found = [pod] if (pod := store.pods.get(f"{namespace}/{name}")) else []
        elif kind == names.WORKLOAD:
            found = [pod for pod in pods_in_group(store, name) if pod.cls.namespace == namespace]
        else:
            found = store.pods_of(self.owner or "")
        return [pod for pod in found if not pod.finished and (not group or pod.cls.labels.get(GROUP_INDEX) in group)]


def has_queues(store: Store) -> bool:
    return bool(store.all(names.LOCAL_QUEUE))


def submission_of(store: Store, pod: Pod) -> Submission | None:
    """The workload as part of which the pod is queued, if it is."""
    owner, labels = pod.cls.owner, pod.cls.labels
    maker = workloads.find(store, owner)
    owners_queue = maker.queue if maker else None
    if not owners_queue and names.QUEUE_LABEL not in labels and _goes_to_default_queue(store, pod, maker):
        owners_queue = names.DEFAULT_QUEUE
    if not (queue := owners_queue or labels.get(names.QUEUE_LABEL)):
        return None
    if not owners_queue and (group := labels.get(names.POD_GROUP_LABEL)):
        return Submission(f"{names.WORKLOAD}/{pod.cls.namespace}/{group}", queue, owner)
    if not owner or owner.startswith(_POD_BY_POD) or (maker and not owners_queue):
        return Submission(f"Pod/{pod.key}", queue, owner)
    if Ref.of(owner).kind == "LeaderWorkerSet" and GROUP_INDEX in labels:
        return Submission(f"{owner}/{labels[GROUP_INDEX]}", queue, owner)
    return Submission(owner, queue, owner)


def all_submissions(store: Store) -> dict[str, Submission]:
    """Those that have pods, in the order of their first pods."""
    found: dict[str, Submission] = {}
    done: set[PodClass] = set()
    for pod in store.pods.values():
        if pod.cls in done or not pod.active:
            continue
        submission = submission_of(store, pod)
        if submission:
            found.setdefault(submission.key, submission)
        # Pods of one class share their workload, unless that goes by their own name or uid.
        goes_by_the_pod = submission.is_pods if submission else _has_default_queue(store, pod)
        if not goes_by_the_pod:
            done.add(pod.cls)
    return found


def labels_of(store: Store, submission: Submission, pods: list[Pod]) -> Labels:
    """The labels that Kueue reads: those of the submitted object, and failing that of a pod."""
    manifest = store.find(submission.owner) or {}
    of_jobs = dig(manifest, "spec", "jobTemplate", "metadata", "labels")
    return {**(pods[0].cls.labels if pods else {}), **dig(manifest, "metadata", "labels"), **of_jobs}


def pods_in_group(store: Store, group: str) -> list[Pod]:
    _, by_label = tags.labelled({names.POD_GROUP_LABEL: group})
    return store.tagged(by_label)


def is_gated(pod: Pod) -> bool:
    gates = pod.spec.manifest.get("schedulingGates")
    return gates is not None and any(gate.get("name") == names.ADMISSION_GATE for gate in gates)


def is_past_the_queue(pod: Pod) -> bool:
    """Whether the pod shows that its workload was admitted: it has a node, or a cluster has made it with no gate."""
    return pod.node is not None or ("uid" in pod.metadata and not is_gated(pod))


def is_held(store: Store, pod: Pod) -> bool:
    """Whether a pod must wait for Kueue. Without LocalQueues, only its gate can tell."""
    if is_gated(pod):
        return pod.waiting
    if not has_queues(store) or is_past_the_queue(pod) or names.ADMITTED_LABEL in pod.cls.labels:
        return False
    return pod.waiting and submission_of(store, pod) is not None


def _has_default_queue(store: Store, pod: Pod) -> bool:
    return f"{pod.cls.namespace}/{names.DEFAULT_QUEUE}" in store.all(names.LOCAL_QUEUE)


def _goes_to_default_queue(store: Store, pod: Pod, maker: workloads.Workload | None) -> bool:
    """Kueue labels a workload when it is created, so one that exists already stays outside."""
    if not _has_default_queue(store, pod) or pod.cls.namespace in _NEVER_BY_DEFAULT or pod.belongs_to_node:
        return False
    is_new = "uid" not in pod.metadata and not (maker and is_stored(maker.manifest))
    return is_new and (pod.node is None or names.ADMITTED_LABEL in pod.cls.labels)
