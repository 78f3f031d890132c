"""Kueue 0.17: which workloads get quota, on which flavors, and at whose expense.

`quota`, `flavors`, `preemption`, `pending` and `cycles` are its scheduler, and know nothing of a store. `manager`
feeds them a store's workloads, and `admitting` writes the outcome back.
"""

from kubeplace.admission.kueue.admitting import (
    Admissions,
    account_for_the_rest,
    admit,
    admitted_by,
    hold_on,
    with_likely_flavors,
)
from kubeplace.admission.kueue.names import ADMISSION_GATE
from kubeplace.admission.kueue.pod_specs import without_its_flavors
from kubeplace.admission.kueue.submissions import has_queues, is_held, submission_of
from kubeplace.admission.kueue.unchecked import admission_gaps, queue_marks

__all__ = [
    "ADMISSION_GATE",
    "Admissions",
    "account_for_the_rest",
    "admission_gaps",
    "admit",
    "admitted_by",
    "has_queues",
    "hold_on",
    "is_held",
    "queue_marks",
    "submission_of",
    "with_likely_flavors",
    "without_its_flavors",
]
