"""What the trials on one cluster can share, as long as they only change or evict pods that Kueue does not queue."""

from collections.abc import Sequence
from typing import NamedTuple

from kubeplace.addons.kueue import submission_of
from kubeplace.core.admission import Admissions
from kubeplace.core.cluster import Edit
from kubeplace.core.model import Pod, PodClass, Store, weak_cache
from kubeplace.core.scheduler import Reason, Scheduler
from kubeplace.questions.fixes.edits import Evict
from kubeplace.questions.fixes.steps import Situation, Step

# Where these are unresolvable, they depend on nothing but the pod and the node.
_FIXED_REASONS = (Reason.TAINT, Reason.CORDONED, Reason.NODE_AFFINITY, Reason.NODE_NAME, Reason.RESOURCES)


class TrialStart(NamedTuple):
    store: Store
    admissions: Admissions | None = None  # set if Kueue has run on `store`
    fits_nowhere: frozenset[PodClass] = frozenset()


def trial_start(root: Situation, steps: Sequence[Step]) -> TrialStart:
    if any(step.before for step in steps) or _needs_own_start(root, [edit for step in steps for edit in step.after]):
        return TrialStart(root.base)
    if root.base not in (shared := _shared(root.scheduler)):
        scheduler = root.scheduler.on(root.base.copy())
        scheduler.admit()
        stuck = {pod.cls: pod for pod in root.store.pods.values() if pod.waiting}
        fits_nowhere = frozenset(cls for cls, pod in stuck.items() if _fits_nowhere(root.scheduler, pod))
        shared[root.base] = TrialStart(scheduler.store, scheduler.admissions, fits_nowhere)
    return shared[root.base]


@weak_cache
def _shared(scheduler: Scheduler) -> dict[Store, TrialStart]:
    return {}


def _needs_own_start(root: Situation, edits: list[Edit]) -> bool:
    """Whether an edit does more than evict, or the trial touches a pod that Kueue queues."""
    pods = [*{pod.cls: pod for pod in (root.pod, *root.base.pods_of(root.target))}.values()]
    for edit in edits:
        if not isinstance(edit, Evict):
            return True
        pods += (*edit.pods, *edit.replacements)
    return any(submission_of(root.base, pod) for pod in pods)


def _fits_nowhere(scheduler: Scheduler, pod: Pod) -> bool:
    if pod.spec.manifest.get("resourceClaims"):  # its turn may free a claim
        return False
    ruled_out = scheduler.state.table.everywhere(False)
    for rejection in scheduler.framework_for(pod).rejections(pod).each:
        if rejection.failure.reason in _FIXED_REASONS:
            ruled_out |= rejection.nodes & rejection.failure.unresolvable
    return bool(ruled_out.all())
