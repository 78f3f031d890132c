"""The parts that many kinds share, such as metadata and selectors, and the `Kind` that holds a schema."""

from typing import NamedTuple

from kubeplace.core.model import EFFECTS, LIMIT_RANGER, MIRROR, PREFERRED, REQUIRED, is_injection_setting, storage
from kubeplace.core.schema import checks
from kubeplace.core.schema.fields import (
    Reader,
    Rule,
    between,
    flag,
    integer,
    list_of,
    map_of,
    one_of,
    only,
    quantity,
    ruled,
    shared,
    string,
    struct,
    structs,
    text,
    timestamp,
)

DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
HOOK_ANNOTATIONS = ("helm.sh/hook", "argocd.argoproj.io/hook", "kustomize.toolkit.fluxcd.io/force")
_ANNOTATIONS = {
    *HOOK_ANNOTATIONS,
    *(MIRROR, LIMIT_RANGER, DEFAULT_CLASS, storage.BIND_COMPLETED, storage.SELECTED_NODE, storage.OLD_CLASS),
    *("controller.kubernetes.io/pod-deletion-cost", "kubectl.kubernetes.io/restartedAt"),
    *("batch.kubernetes.io/job-index-failure-count", "vpaUpdates"),
    *("scheduler.alpha.kubernetes.io/node-selector", "storage.alpha.kubernetes.io/migrated-plugins"),
    *("scheduling.volcano.sh/queue-name", "scheduling.k8s.io/group-name"),
    *("yunikorn.apache.org/queue", "yunikorn.apache.org/app-id", "yunikorn.apache.org/task-group-name"),
}
ANNOTATION_PREFIXES = ["kubeplace.dev/"]


def is_kept_annotation(key: str, value: object) -> bool:
    return key in _ANNOTATIONS or key.startswith(tuple(ANNOTATION_PREFIXES)) or is_injection_setting(key, value)


label_key, label_value = string(checks.label_key), string(checks.label_value)
name, short_name = string(checks.name), string(checks.short_name)
texts, labels = list_of(text), shared(map_of(label_value, keys=checks.map_key))
amounts = map_of(quantity, "0")
quantities = ruled(amounts, checks.whole_devices, checks.plausible_units)
_owners = structs("kind name", "blockOwnerDeletion", apiVersion=text, kind=text, name=text, uid=text, controller=flag)


def metadata_with(name: Reader) -> Reader:
    return struct(
        "",
        "finalizers generation managedFields resourceVersion selfLink",
        name=name,
        generateName=text,
        namespace=short_name,
        uid=text,
        labels=labels,
        annotations=map_of(text, keep=is_kept_annotation),
        ownerReferences=shared(only(_owners, lambda owner: owner.get("kind") and owner.get("name"))),
        creationTimestamp=timestamp,
        deletionTimestamp=timestamp,
        deletionGracePeriodSeconds=integer,
    )


def _requirements(values: Reader, *operators: str) -> Reader:
    operator = one_of("In", "NotIn", "Exists", "DoesNotExist", *operators)
    entry = struct("key operator", key=label_key, operator=operator, values=list_of(values))
    return list_of(ruled(entry, checks.requirement), {})


def _node_term(values: Reader) -> Reader:
    by_name = struct("key operator values", key=one_of("metadata.name"), operator=one_of("In", "NotIn"), values=texts)
    return struct(
        matchExpressions=_requirements(values, "Gt", "Lt"), matchFields=list_of(ruled(by_name, checks.one_value), {})
    )


selector = struct(matchLabels=labels, matchExpressions=_requirements(label_value))
node_selector = ruled(
    struct("nodeSelectorTerms", nodeSelectorTerms=list_of(_node_term(label_value), {})), checks.node_terms
)
_weight = between(1, 100)
node_affinity = struct(
    **{REQUIRED: node_selector, PREFERRED: structs("weight", weight=_weight, preference=_node_term(text))}
)
_pod_term = ruled(
    struct(
        "topologyKey",
        topologyKey=label_key,
        labelSelector=selector,
        namespaces=list_of(short_name),
        namespaceSelector=selector,
        matchLabelKeys=list_of(label_key),
        mismatchLabelKeys=list_of(label_key),
    ),
    checks.pod_selection,
)
_preferred_terms = structs("weight podAffinityTerm", weight=_weight, podAffinityTerm=_pod_term)
pod_affinity = struct(**{REQUIRED: list_of(_pod_term, {}), PREFERRED: _preferred_terms})
spread_constraint = struct(
    "maxSkew topologyKey whenUnsatisfiable",
    maxSkew=between(1),
    topologyKey=text,
    whenUnsatisfiable=one_of("DoNotSchedule", "ScheduleAnyway"),
    labelSelector=selector,
    minDomains=between(1),
    nodeAffinityPolicy=one_of("Honor", "Ignore"),
    nodeTaintsPolicy=one_of("Honor", "Ignore"),
    matchLabelKeys=list_of(label_key),
)
spread = ruled(
    list_of(ruled(spread_constraint, checks.pod_selection, checks.min_domains), {}),
    checks.distinct("topologyKey and whenUnsatisfiable", lambda c: (c["topologyKey"], c["whenUnsatisfiable"])),
)
_toleration = struct(
    key=label_key,
    operator=one_of("", "Equal", "Exists", "Gt", "Lt"),
    value=text,
    effect=one_of("", *EFFECTS),
    tolerationSeconds=integer,
)
tolerations = shared(list_of(ruled(_toleration, checks.toleration), {}))


class Kind(NamedTuple):
    api_version: str
    namespaced: bool
    reader: Reader
    other_versions: tuple[str, ...] = ()  # other apiVersions, with their group, that `reader` accepts
    plural: str = ""  # only a custom resource needs to give its own

    @property
    def is_custom(self) -> bool:
        """Whether a cluster has the kind only once its CustomResourceDefinition is installed."""
        return bool(self.plural)

    @property
    def api_versions(self) -> tuple[str, ...]:
        return (self.api_version, *self.other_versions)


def custom_resource(
    group: str, versions: str, plural: str, *rules: Rule, namespaced: bool, required: str = "", **fields: Reader
) -> Kind:
    """Build the schema of a custom resource.

    `versions` and `required` are space-separated names. A live cluster is read in the first version that it serves.
    """
    reader = struct(required, "spec status", apiVersion=text, kind=text, metadata=metadata_with(name), **fields)
    first, *others = (f"{group}/{version}" for version in versions.split())
    return Kind(first, namespaced, ruled(reader, *rules) if rules else reader, tuple(others), plural)


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]
