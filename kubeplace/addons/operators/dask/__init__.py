"""The Dask operator: DaskCluster, declared as a WorkloadKind in kinds.yaml."""

from pathlib import Path

from kubeplace.core.addon import Addon

ADDON = Addon(declared=Path(__file__).with_name("kinds.yaml"))
