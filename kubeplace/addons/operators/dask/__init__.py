"""Dask's operator: DaskCluster, as data."""

from pathlib import Path

from kubeplace.core.addon import Addon

ADDON = Addon(declared=Path(__file__).with_name("kinds.yaml"))
