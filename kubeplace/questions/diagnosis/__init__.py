"""Questions put to the scheduler, answered as plain data."""

from kubeplace.questions.diagnosis.cause import main_cause, trouble_in
from kubeplace.questions.diagnosis.diagnosis import REASONS, Diagnosis, FailedCheck
from kubeplace.questions.diagnosis.headline import headline, sentence
from kubeplace.questions.diagnosis.notes import notes_on, notes_on_cluster
