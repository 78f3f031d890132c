"""Schemas of Kueue's kinds, in v1beta1 and v1beta2. Where the two name a field differently, both names are read."""

from collections.abc import Iterator

from kubeplace.core.model import EFFECTS, Obj, dig, parse
from kubeplace.core.schema import (
    Finding,
    Kind,
    Reader,
    Rule,
    between,
    checks,
    count,
    custom_resource,
    flag,
    list_of,
    map_of,
    one_of,
    parts,
    plain_template,
    quantity,
    ruled,
    struct,
    structs,
    text,
    timestamp,
)

_GROUP = "kueue.x-k8s.io"


def _kind(plural: str, *rules: Rule, namespaced: bool = False, required: str = "", **fields: Reader) -> Kind:
    return custom_resource(
        _GROUP, "v1beta2 v1beta1", plural, *rules, namespaced=namespaced, required=required, **fields
    )


def _quotas_match_the_group(group: Obj) -> Iterator[Finding]:
    covered = group["coveredResources"]
    for place, flavor in enumerate(group["flavors"]):
        if [entry["name"] for entry in flavor["resources"]] != covered:
            problem = f"must name the coveredResources, in their order: {', '.join(covered)}."
            yield Finding(("flavors", place, "resources"), problem)


def _groups_are_disjoint(groups: list[Obj]) -> Iterator[Finding]:
    seen = set()
    for place, group in enumerate(groups):
        flavors = [flavor["name"] for flavor in group["flavors"]]
        for field, names in (("coveredResources", group["coveredResources"]), ("flavors", flavors)):
            for index, name in enumerate(names):
                if (field, name) in seen:
                    yield Finding((place, field, index), f"names {name} again. Each may be in only one resource group.")
                seen.add((field, name))


def _lending_within_nominal(entry: Obj) -> Iterator[Finding]:
    if "lendingLimit" in entry and parse(entry["lendingLimit"]) > parse(entry["nominalQuota"]):
        yield Finding(("lendingLimit",), "must not be above nominalQuota.")


def _limits_need_a_cohort(spec: Obj) -> Iterator[Finding]:
    if spec.get("cohortName") or spec.get("cohort") or spec.get("parentName"):
        return
    for g, group in enumerate(spec.get("resourceGroups", ())):
        for f, flavor in enumerate(group["flavors"]):
            for r, entry in enumerate(flavor["resources"]):
                for limit in sorted(entry.keys() & {"borrowingLimit", "lendingLimit"}):
                    path = ("resourceGroups", g, "flavors", f, "resources", r, limit)
                    yield Finding(path, "can be set only within a cohort.")


def _borrowing_needs_reclaiming(preemption: Obj) -> Iterator[Finding]:
    borrows = dig(preemption, "borrowWithinCohort").get("policy", "Never") != "Never"
    if borrows and preemption.get("reclaimWithinCohort", "Never") == "Never":
        yield Finding(("borrowWithinCohort", "policy"), "must be Never while reclaimWithinCohort is Never.")


def _cohort_field_matches_version(queue: Obj) -> Iterator[Finding]:
    is_old = queue.get("apiVersion") == f"{_GROUP}/v1beta1"
    wrong, right = ("cohortName", "cohort") if is_old else ("cohort", "cohortName")
    if wrong in dig(queue, "spec"):
        yield Finding(("spec", wrong), f"is called {right} in {'v1beta1' if is_old else 'v1beta2'}.")


def _resource_groups(*rules: Rule) -> Reader:
    quota = struct(
        "name nominalQuota", name=text, nominalQuota=quantity, borrowingLimit=quantity, lendingLimit=quantity
    )
    flavors = structs("name resources", name=parts.name, resources=list_of(ruled(quota, *rules), {}))
    group = struct("coveredResources flavors", coveredResources=parts.texts, flavors=flavors)
    return ruled(list_of(ruled(group, _quotas_match_the_group), {}), _groups_are_disjoint)


_priority = between(-(2**31))
_stop_policy = one_of("None", "Hold", "HoldAndDrain")
_fair_sharing = struct(weight=quantity)
_fair_share = struct("", None)  # Kueue reports it only when fair sharing is on
_preemption = struct(
    reclaimWithinCohort=one_of("Never", "LowerPriority", "Any"),
    withinClusterQueue=one_of("Never", "LowerPriority", "LowerOrNewerEqualPriority"),
    borrowWithinCohort=struct(policy=one_of("Never", "LowerPriority"), maxPriorityThreshold=_priority),
)
_cluster_queue = struct(
    cohortName=text,
    cohort=text,
    resourceGroups=_resource_groups(_lending_within_nominal),
    queueingStrategy=one_of("BestEffortFIFO", "StrictFIFO"),
    namespaceSelector=parts.selector,
    flavorFungibility=struct(
        whenCanBorrow=one_of("MayStopSearch", "TryNextFlavor", "Borrow"),
        whenCanPreempt=one_of("MayStopSearch", "TryNextFlavor", "Preempt"),
        preference=one_of("BorrowingOverPreemption", "PreemptionOverBorrowing"),
    ),
    preemption=ruled(_preemption, _borrowing_needs_reclaiming),
    admissionChecks=parts.texts,
    admissionChecksStrategy=struct(admissionChecks=structs("name", name=text, onFlavors=parts.texts)),
    stopPolicy=_stop_policy,
    fairSharing=_fair_sharing,
    admissionScope=struct(admissionMode=one_of("UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing")),
    concurrentAdmissionPolicy=struct("", None),
)
_reserved = structs("name", None, name=text, resources=structs("name", None, name=text, total=quantity))
_flavor = struct(
    nodeLabels=parts.labels,
    nodeTaints=ruled(
        structs("key effect", "timeAdded", key=parts.label_key, value=parts.label_value, effect=one_of(*EFFECTS)),
        checks.distinct("key and effect", lambda taint: (taint["key"], taint["effect"])),
    ),
    tolerations=parts.tolerations,
    topologyName=text,
)
_workload = struct(
    "",
    None,
    queueName=text,
    priority=_priority,
    active=flag,
    preemptionGates=structs("name", None, name=text),
    podSets=structs("template", None, name=text, count=count, template=plain_template),
)
_assignments = structs("", None, name=text, count=count, flavors=map_of(text), resourceUsage=parts.amounts)
_workload_status = struct(
    "",
    None,
    admission=struct("clusterQueue", None, clusterQueue=text, podSetAssignments=_assignments),
    conditions=structs("", None, type=text, status=text, reason=text, message=text, lastTransitionTime=timestamp),
    admissionChecks=structs("", None, name=text, state=text),
    reclaimablePods=structs("name", None, name=text, count=count),
)

KINDS = {
    "ResourceFlavor": _kind("resourceflavors", spec=_flavor),
    "ClusterQueue": _kind(
        "clusterqueues",
        _cohort_field_matches_version,
        spec=ruled(_cluster_queue, _limits_need_a_cohort),
        status=struct("", None, flavorsReservation=_reserved, fairSharing=_fair_share),
    ),
    "Cohort": _kind(
        "cohorts",
        spec=ruled(
            struct(parentName=text, resourceGroups=_resource_groups(), fairSharing=_fair_sharing), _limits_need_a_cohort
        ),
        status=struct("", None, fairSharing=_fair_share),
    ),
    "LocalQueue": _kind(
        "localqueues",
        namespaced=True,
        required="spec",
        spec=struct("clusterQueue", clusterQueue=parts.name, stopPolicy=_stop_policy, fairSharing=_fair_sharing),
    ),
    "AdmissionCheck": _kind(
        "admissionchecks",
        spec=struct("", None),
        status=struct("", None, conditions=structs("", None, type=text, status=text)),
    ),
    "Topology": _kind("topologies", spec=struct("", None)),
    "WorkloadPriorityClass": _kind("workloadpriorityclasses", value=_priority, description=text),
    "Workload": _kind("workloads", namespaced=True, required="spec", spec=_workload, status=_workload_status),
}
