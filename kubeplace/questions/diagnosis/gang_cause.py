"""Says why a pod's gang does not start."""

from kubeplace.core.scheduler import TRIED_TOO_EARLY, Reason
from kubeplace.questions.diagnosis.cause import Cause, main_cause
from kubeplace.questions.diagnosis.diagnosis import Diagnosis


def gang_cause(diagnosis: Diagnosis) -> Cause | None:
    """How many members fit and what stops the next, if too few do."""
    if not diagnosis.gang or not (member := diagnosis.blocked_member):
        return None
    if len(member.rows):
        return Cause(Reason.POD_AFFINITY, f"{diagnosis.gang.summary}: {member.pod.key} {TRIED_TOO_EARLY}")
    reason, detail = main_cause(member)
    return Cause(reason, f"{diagnosis.gang.summary}. For {member.pod.key}, {detail}")
