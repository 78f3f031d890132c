"""The custom resources from which operators make pods. Each keeps only what bears on those pods."""

from kubeplace.io.schema.operators.job_set import KINDS as _2
from kubeplace.io.schema.operators.kubeflow import KINDS as _3
from kubeplace.io.schema.operators.leader_worker_set import KINDS as _4
from kubeplace.io.schema.operators.ray import KINDS as _1
from kubeplace.io.schema.operators.rollout import KINDS as _5
from kubeplace.io.schema.operators.spark import KINDS as _0

KINDS = _0 | _1 | _2 | _3 | _4 | _5
