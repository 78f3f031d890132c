"""What happens between a manifest and the scheduler: API defaults, admission plugins, webhooks and quotas.

- `pods.py` applies the defaults and the built-in plugins. Read it first.
- `next_pod.py` predicts a workload's next pod, and infers what mutating webhooks add from existing pods.
- `manifests.py` and `pod_security.py` report what validating webhooks, policies and Pod Security would refuse.
- `quotas.py` and `object_quotas.py` apply ResourceQuotas.
- `queueing.py` is the interface to a queueing system such as Kueue.
"""

from kubeplace.core.admission.existence import SERVICE_ACCOUNT, missing_namespace, update_account_notes
from kubeplace.core.admission.limit_ranges import claim_out_of_range
from kubeplace.core.admission.manifests import (
    ADMISSION,
    VALIDATORS,
    Validator,
    Validators,
    after_edit,
    newly_selecting,
    pod_from_manifest,
    refusal_notes,
)
from kubeplace.core.admission.mutations import Mutations, refusal_in
from kubeplace.core.admission.next_pod import PodAdmission
from kubeplace.core.admission.object_quotas import quota_notes, refused_objects
from kubeplace.core.admission.optional_plugins import active_plugins
from kubeplace.core.admission.pod_security import LEVELS, enforced_level
from kubeplace.core.admission.pods import Missing, Refused, admit_claim, admit_or_mark, admit_pod, marked_refused
from kubeplace.core.admission.queueing import Admissions, PodWriter, QueueGate
from kubeplace.core.admission.quotas import (
    QUOTA,
    QuotaLedger,
    quotas_in,
    quotas_needed,
    refused_by_quota,
    stopped_replacements,
    unit_of,
    without_stale_usage,
)
from kubeplace.core.admission.revisions import Revisions, revision_with
from kubeplace.core.admission.security_fields import security_context, with_security_fields
from kubeplace.core.admission.webhooks import TRUSTED, Request, all_hooks, mutating_hooks
