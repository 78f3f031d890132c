"""Plain pods that Kueue admits together, once as many exist as each of them says."""

from kubeplace.addons.kueue import names
from kubeplace.addons.kueue.obstacles import Obstacle
from kubeplace.addons.kueue.submissions import Submission, pods_in_group
from kubeplace.core.model import Obj, Pod, Store, counted, dig


def whole_number(text: str) -> int:
    """The value of a label or an annotation that holds a count, or 0 if it is none."""
    return int(text) if text.isascii() and text.isdecimal() and len(text) <= 10 else 0


def total_count(metadata: Obj) -> int:
    return whole_number(dig(metadata, "annotations").get(names.GROUP_SIZE, ""))


def pods_to_come(store: Store, submission: Submission) -> int:
    """How many pods that do not exist yet get quota too. With fast admission, the first pod stands for them all."""
    members = _members(store, submission)
    return max(total_count(members[0].metadata) - len(members), 0) if members and _is_fast(members[0]) else 0


def group_obstacle(store: Store, submission: Submission) -> Obstacle | None:
    """Why Kueue makes no Workload for a pod group."""
    if not (members := _members(store, submission)):
        return None
    if len({(total_count(pod.metadata), pod.cls.labels.get(names.QUEUE_LABEL)) for pod in members}) > 1:
        return Obstacle("The pods of its group differ in their queue-name or their pod-group-total-count.")
    total = total_count(members[0].metadata)
    text = f"Its group has {counted(len(members), 'pod')}, and its pod-group-total-count is {total:,}."
    if 0 < total < len(members):
        return Obstacle(f"{text} Kueue deletes the extra pods.", certain=False)
    return Obstacle(text) if len(members) < total and not _is_fast(members[0]) else None


def _members(store: Store, submission: Submission) -> list[Pod]:
    pods = pods_in_group(store, submission) if submission.is_group else []
    return [pod for pod in pods if pod.active or pod.phase == "Succeeded"]


def _is_fast(pod: Pod) -> bool:
    return pod.annotations.get(names.FAST_ADMISSION) == "true"
