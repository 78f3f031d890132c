"""`audit` compares kubeplace's verdicts with the PodScheduled conditions that the real scheduler left on pods.

The wording of the scheduler's message differs between Kubernetes versions, so the text cannot be compared directly.
Both messages are parsed into a total number of nodes and a count of nodes per normalised reason, and they agree if
those match.
"""

import re
from collections import Counter
from typing import TYPE_CHECKING, Any

from kubeplace.core.cluster import Cluster, frame, store_of
from kubeplace.core.io import Config, read_config
from kubeplace.core.scheduler import Scheduler
from kubeplace.questions.diagnosis import Diagnosis

if TYPE_CHECKING:
    import pandas as pd

_SUMMARY = re.compile(r"0/(\d+) nodes are available:? ?(.*)", re.S)
_SUFFIXES = re.compile(r" (?:no new claims to deallocate|preemption:|(?<=\. )not found$).*", re.S)
_NEXT_REASON = re.compile(r", (?=\d+ )")
_PINNED = "pinned elsewhere"
# Maps the wordings of all Kubernetes versions to one name per reason. The first match wins.
_WORDINGS = {
    r"affinity/anti-affinity": "",  # ignored: old versions reported this in addition to the specific reason
    r"were unschedulable|taint \{node\.kubernetes\.io/unschedulable": "cordoned",
    r"taint": "taint",
    r"volume node affinity|PersistentVolume's node affinity": "volume affinity",
    r"plugin\(s\) \[?NodeAffinity|prefilter result": _PINNED,
    r"node selector|node affinity": "node affinity",
    r"existing pods anti-affinity": "others' anti-affinity",
    r"Insufficient pods|Too many pods": "too many pods",
    r"ReadWriteOncePod": "claim in use",
    r"unbound immediate": "unbound claim",
    r"is being deleted": "claim being deleted",
    r"persistentvolumeclaim .*not found": "claim not found",
}
_BEFORE_ANY_NODE = ("unbound claim", "claim being deleted", "claim not found")


def audit(cluster: Cluster, *, config: Config = None) -> "pd.DataFrame":
    """Compare kubeplace's verdict on each Pending pod with the real scheduler's, which is in the snapshot.

    Reasons and their counts of nodes are compared, not the wording, which differs between Kubernetes versions.

    Parameters
    ----------
    cluster : Cluster
        A snapshot, as loaded and without edits.
    config : path, dict or Profile, optional
        The cluster's KubeSchedulerConfiguration; kube-scheduler's defaults when left out.

    Returns
    -------
    DataFrame
        `pod`, `agrees` (NA for a pod that cannot be judged), `note` (why not), and the two messages, `ours`
        and `theirs`.

    Examples
    --------
    >>> import kubeplace as kp
    >>> kp.audit(kp.example("nearly-full"))["note"].tolist()
    ['The snapshot holds no verdict of the scheduler on this pod.']
    """
    from kubeplace.questions.pending.tables import AuditTable

    store = store_of(cluster)
    scheduler, rows, cache = Scheduler(store, read_config(config)), [], dict[object, tuple[Any, ...]]()
    waiting = [pod for pod in store.pods.values() if pod.waiting]
    for pod in waiting:
        condition = pod.condition("PodScheduled")
        if (key := (pod.cls, scheduler.equivalence_key(pod), *condition.items())) not in cache:
            diagnosis = Diagnosis(scheduler, pod)
            cache[key] = *_compare(diagnosis), diagnosis.no_fit and diagnosis.no_fit.message, condition.get("message")
        rows.append((pod.key, *cache[key]))
    return AuditTable(frame(rows, pod="string", agrees="boolean", note="string", ours="string", theirs="string"))


def _compare(diagnosis: Diagnosis) -> tuple[bool | None, str]:
    """Whether the diagnosis agrees with the pod's condition (None if unknown), and a note that says why not."""
    condition = diagnosis.subject.condition("PodScheduled")
    if diagnosis.held_back:
        return None, str(diagnosis.held_back)
    if condition.get("reason") != "Unschedulable" or condition.get("status") != "False":
        return None, "The snapshot holds no verdict of the scheduler on this pod."
    if diagnosis.blocked_member and condition.get("message", "").startswith("pod group is unschedulable"):
        return True, ""
    diagnosis = diagnosis.blocked_member or diagnosis
    if not (theirs := _reasons(condition.get("message", ""))):
        return None, "The scheduler's message is not a count of nodes."
    ours = _reasons(diagnosis.no_fit.message) if diagnosis.no_fit else None
    if ours and ours[0] == theirs[0] and _same(ours[1], theirs[1]):
        return True, ""
    if diagnosis.unchecked:
        return None, str(diagnosis.unchecked[0])
    if theirs[0] != len(diagnosis.table):
        return False, f"The scheduler saw {theirs[0]} nodes, and the snapshot has {len(diagnosis.table)}."
    if not ours:
        return False, "The pod fits here. Is the snapshot missing pods, or has room come free since?"
    differing = (reason for reason in theirs[1] | ours[1] if theirs[1][reason] != ours[1][reason])
    return False, "; ".join(f"{reason}: {theirs[1][reason]} there, {ours[1][reason]} here" for reason in differing)


def _reasons(message: str) -> tuple[int, Counter[str]] | None:
    """The number of nodes, and how many fail for each reason."""
    if message.startswith("no nodes available"):
        return 0, Counter()
    if not (summary := _SUMMARY.match(message)):
        return None
    total, counts = int(summary[1]), Counter[str]()
    for part in _NEXT_REASON.split(_SUFFIXES.sub("", summary[2])):
        number, _, text = part.partition(" ") if re.match(r"\d+ ", part) else (str(total), "", part)
        matching = (reason for wording, reason in _WORDINGS.items() if re.search(wording, text))
        if reason := next(matching, text.strip(" .,").removeprefix("node(s) ")):
            counts[reason] = total if reason in _BEFORE_ANY_NODE else counts[reason] + int(number)
    return total, counts


def _same(ours: Counter[str], theirs: Counter[str]) -> bool:
    if _PINNED in ours and _PINNED not in theirs:
        # Older versions ran the filters on the other nodes too, or left those nodes out of the message.
        extra = (theirs - ours).total()
        return ours - Counter({_PINNED: ours[_PINNED]}) <= theirs and extra in (0, ours[_PINNED])
    return ours == theirs
