"""Dynamic resource allocation: the devices that nodes offer, the claims that pods make, and which gets which.

Read `slices.py` and `claims.py` first, and then `allocator.py`. The scheduler's part is its plugin DynamicResources.
"""

from kubeplace.core.devices.allocator import AllocationError, Pick, SearchTooLong, allocate, may_raise
from kubeplace.core.devices.claims import (
    ClaimSpec,
    PodClaim,
    Request,
    asked_for,
    claims_of,
    claims_on,
    classes_by_resource,
    extended_claim,
    has_device_plugin,
    has_fresh_claims,
    served_by_classes,
    wants_devices,
)
from kubeplace.core.devices.gaps import device_gaps, why_not_served
from kubeplace.core.devices.gpus import Gpus
from kubeplace.core.devices.matching import blocking_taints, selects
from kubeplace.core.devices.on_nodes import claims_in_use, slices_for, slices_on, write_assumed_claims
from kubeplace.core.devices.phrases import in_words, model_of, names_read, properties, values_of, wish
from kubeplace.core.devices.quota import device_usage, limits_devices, refused_claims
from kubeplace.core.devices.selectors import relevant, verdict, words_in
from kubeplace.core.devices.shortage import Lack, Shortage, in_class, on_offer, states, suitable
from kubeplace.core.devices.slices import Device, inventory_of
from kubeplace.core.devices.usage import Usage, allocation_from, new_claim, reserved_for
