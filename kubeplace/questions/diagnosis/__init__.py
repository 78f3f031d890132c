"""Works out why one pod fits or fails each node, as plain data that the other questions present.

Read `diagnosis.py` first. `cause` picks the main reason, `headline` puts it in a sentence, and `notes` adds caveats.
"""

from kubeplace.questions.diagnosis.cause import main_cause, unhealthy_taint_test
from kubeplace.questions.diagnosis.diagnosis import REASONS, Diagnosis, FailedCheck
from kubeplace.questions.diagnosis.gang_cause import gang_cause
from kubeplace.questions.diagnosis.headline import headline, sentence
from kubeplace.questions.diagnosis.notes import notes_on, notes_on_cluster
