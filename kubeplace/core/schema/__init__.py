"""Validate objects as the API server would, and keep only the fields that affect scheduling.

Read `fields.py` first: it has the readers that every schema is built from. `kinds.py` has the schema of each built-in
kind, using `pod.py` and `parts.py`. `checks.py` has the rules that span several fields.
"""

from kubeplace.core.schema.admission import (
    HOOK_KINDS,
    MUTATING_POLICY,
    MUTATING_WEBHOOKS,
    SAVED_WEBHOOKS,
    VALIDATING_POLICY,
    VALIDATING_WEBHOOKS,
    WEBHOOK_KINDS,
    with_webhooks_disabled,
)
from kubeplace.core.schema.autoscaling import METRIC_SOURCES, METRIC_TARGETS, has_metrics, scaling_behavior
from kubeplace.core.schema.declared import WORKLOAD_KIND, Steps, declared_schema, is_path, steps_of
from kubeplace.core.schema.fields import (
    CHOICES,
    Check,
    Reader,
    Rule,
    between,
    count,
    count_or_percent,
    flag,
    integer,
    list_of,
    map_of,
    one_of,
    only,
    prepared,
    quantity,
    quoted,
    ruled,
    string,
    struct,
    structs,
    text,
    timestamp,
)
from kubeplace.core.schema.findings import UNRENDERED, Fault, Finding, Findings, format_path, key_text
from kubeplace.core.schema.kinds import KINDS, PRIORITY_EXPANDER, kind_named, plural
from kubeplace.core.schema.parts import (
    ANNOTATION_PREFIXES,
    DEFAULT_CLASS,
    HOOK_ANNOTATIONS,
    Kind,
    custom_resource,
    group_of,
    is_kept_annotation,
)
from kubeplace.core.schema.pod import (
    IN_TREE_DISKS,
    conditions,
    job_spec_with,
    plain_template,
    pod_status,
    spec_cache_key,
    with_ready_time,
    without_redundant_status,
)
