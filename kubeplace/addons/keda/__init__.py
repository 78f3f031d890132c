"""KEDA: each ScaledObject counts as the HorizontalPodAutoscaler that KEDA makes for it. A ScaledJob is not modelled."""

from kubeplace.addons.keda.scaled_objects import ANNOTATIONS, autoscalers
from kubeplace.addons.keda.schema import KINDS, SCALED_OBJECT
from kubeplace.core.addon import Addon

ADDON = Addon(
    kinds=KINDS,
    short_names={"so": SCALED_OBJECT},
    annotations=[ANNOTATIONS],
    webhooks=["vscaledobject.kb.io"],
    autoscalers={SCALED_OBJECT: autoscalers},
)
