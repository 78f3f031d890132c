"""Kubernetes objects as immutable values, and the store that holds the objects of one cluster.

Read `objects.py` (manifests and references) first, then `pods.py`, `nodes.py` and `store.py`. `notes.py` and
`verdict.py` define how an answer reports what was not checked.
"""

from kubeplace.core.model.budgets import BUDGET, Budget, BudgetStatus, budgets_in, share
from kubeplace.core.model.cel import CEL_TEXT, CelError, cel_quantity, cel_version, compile_error, evaluate, is_semver
from kubeplace.core.model.csi_migration import MIGRATED_DISKS
from kubeplace.core.model.custom_plugin import NodeView, Plugin, PodView
from kubeplace.core.model.durations import (
    MAX_DURATION,
    SECONDS_IN,
    duration,
    format_duration,
    parse_duration,
    refuse_ambiguous_clock,
)
from kubeplace.core.model.injection import is_injection_setting
from kubeplace.core.model.memory import HasCache, differing_keys, gc_paused, weak_cache
from kubeplace.core.model.node_info import NO_PODS, POD_STATS, NodeInfo
from kubeplace.core.model.nodes import (
    ARCH,
    INSTANCE_TYPE,
    OLD_LABELS,
    OLD_ZONE,
    ON_DEMAND,
    OS,
    POOL_LABELS,
    SPOT,
    InstanceType,
    Node,
    with_standard_labels,
)
from kubeplace.core.model.notes import CLUSTER, Note, NoteKind, as_text
from kubeplace.core.model.objects import (
    HOSTNAME,
    NATIVE_WORKLOAD,
    PREFERRED,
    REGION,
    REQUIRED,
    SCHEDULING_API,
    ZONE,
    Labels,
    Obj,
    Path,
    Ref,
    controller_of,
    deep_copy,
    dig,
    fingerprint,
    has_field,
    is_stored,
    key_of,
    reference_to,
    replaced,
    seconds,
    suffix,
    unique_kind,
    value_at,
    with_value,
)
from kubeplace.core.model.pod_groups import POD_GROUP, GroupRef
from kubeplace.core.model.pod_specs import (
    SCORED,
    affinity_terms,
    containers_of,
    containers_total,
    containers_with_paths,
    demand_of,
    demand_to_score,
    is_sidecar,
    limits_of,
    merged_label_keys,
    origin,
    pod_limits,
    requests_of,
    rules_with_selectors,
    service_account_of,
    with_label_keys_merged,
)
from kubeplace.core.model.pods import (
    CLAIM_STATUSES,
    DEFAULT_SCHEDULER,
    LIMIT_RANGER,
    MIRROR,
    MUTATED,
    NOT_CHECKED,
    NOT_REPLACED,
    OWNER,
    REFUSED,
    SAFE_TO_EVICT,
    TEMPLATE_HASH,
    UNKNOWN_FIELD,
    Pod,
    PodClass,
    PodSpec,
    by_workload,
    held_by,
    unknown_field_in,
)
from kubeplace.core.model.progress_bar import Advance, progress
from kubeplace.core.model.quantities import (
    CPU,
    GPU,
    MAX_CAPACITY,
    MAX_REQUEST,
    MEMORY,
    PODS,
    STORAGE,
    Amounts,
    amount,
    amounts,
    canonical,
    gpus,
    in_bytes,
    is_extended,
    is_gpu,
    parse,
    quantity,
    readable,
    refuse_missing_unit,
)
from kubeplace.core.model.resizes import may_be_resizing
from kubeplace.core.model.resource_claims import (
    CLAIM_TEMPLATE,
    DEVICE_CLASS,
    DEVICE_KINDS,
    DEVICE_TAINT_RULE,
    RESOURCE_CLAIM,
    RESOURCE_SLICE,
    after_deletion,
    allocation_of,
    claim_key,
    claim_keys,
    extended_claim_key,
    users_of,
)
from kubeplace.core.model.rules import ANY_ADDRESS, HostPort, NodeRules, PodTerm, Spread, SpreadScope
from kubeplace.core.model.selectors import (
    NOTHING,
    NodeTerm,
    Requirement,
    Selector,
    is_domain,
    is_integer,
    is_label_key,
    is_label_value,
    node_terms,
)
from kubeplace.core.model.storage import Claim, StorageClass, Volume
from kubeplace.core.model.store import AdmissionPlugins, InstanceTypes, Lineage, Store
from kubeplace.core.model.tags import EVERY_POD, UNOWNED, WITH_DEVICE_CLAIMS, WITH_TERMS, WITH_VOLUMES, Tag
from kubeplace.core.model.taints import (
    BUILT_IN,
    CORDON,
    EFFECTS,
    HARD_EFFECTS,
    NO_EXECUTE,
    NO_SCHEDULE,
    PREFER_NO_SCHEDULE,
    TROUBLE_WORDS,
    Taint,
    Toleration,
    is_tolerated,
    is_transient_taint,
    untolerated,
    whole_number,
)
from kubeplace.core.model.templates import (
    DIGEST,
    JOB_UID_LABELS,
    RESTARTED_AT,
    defaulted,
    digest_of,
    same_template,
    spec_digest,
    with_digest_of_dropped,
)
from kubeplace.core.model.topology_labels import with_topology_labels
from kubeplace.core.model.verdict import EXIT_CODES, FITS, verdict_of
from kubeplace.core.model.version import (
    DEFAULT_VERSION,
    GATED_FIELDS,
    GATES,
    REFUSED_WITHOUT,
    SPEED_GATES,
    VERSIONS,
    KubernetesVersion,
    minor_of,
    minor_of_nodes,
    nearest_version,
    uses_gate,
)
from kubeplace.core.model.words import abridged, and_more, counted, listed, short_names
