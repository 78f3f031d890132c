"""LeaderWorkerSet: replicated groups of one leader pod and its workers."""

from kubeplace.addons.operators.lws.controller import LeaderWorkerSetOperator
from kubeplace.addons.operators.lws.schema import KINDS
from kubeplace.addons.operators.lws.workload import GROUP_INDEX, LeaderWorkerSet
from kubeplace.core.addon import Addon

ADDON = Addon(
    kinds=KINDS,
    workloads={LeaderWorkerSet: LeaderWorkerSetOperator},
    short_names={"lws": "LeaderWorkerSet"},
    annotations=[f"leaderworkerset.sigs.k8s.io/{part}exclusive-topology" for part in ("", "subgroup-")],
    webhooks=["lws-*webhook*"],
)
