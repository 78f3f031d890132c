"""Argo Rollouts: the Rollout kind, with canary and blue-green updates."""

from kubeplace.addons.operators.argo.controller import RolloutController
from kubeplace.addons.operators.argo.schema import KINDS
from kubeplace.addons.operators.argo.workload import Rollout
from kubeplace.core.addon import Addon

ADDON = Addon(kinds=KINDS, workloads={Rollout: RolloutController}, short_names={"ro": "Rollout"})
