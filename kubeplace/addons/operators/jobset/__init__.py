"""JobSet: a group of Jobs that run as one workload."""

from kubeplace.addons.operators.jobset.controller import JobSetOperator
from kubeplace.addons.operators.jobset.schema import KINDS, SPEC
from kubeplace.addons.operators.jobset.workload import JobSet
from kubeplace.core.addon import Addon

ADDON = Addon(
    kinds=KINDS,
    workloads={JobSet: JobSetOperator},
    annotations=["alpha.jobset.sigs.k8s.io/exclusive-topology"],
    webhooks=["jobset-*webhook*"],
)
