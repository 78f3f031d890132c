"""The main reason that a pod fits no node. A fact about the whole cluster comes before any one node's."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kubeplace.core.model import (
    CORDON,
    CPU,
    HOSTNAME,
    PODS,
    Store,
    Taint,
    counted,
    dig,
    is_extended,
    is_trouble,
    listed,
    storage,
    untolerated,
)
from kubeplace.core.scheduler import Mask, Reason, Rejection, namespaces_overlooked
from kubeplace.questions.diagnosis.diagnosis import CORDON_DISTANCE, Diagnosis

_NOT_FOR_THE_POD = (Reason.NODE_AFFINITY, Reason.NODE_NAME, Reason.VOLUME)
_SHARED_FAILURES = {
    Reason.CORDONED: "are cordoned",
    Reason.HOST_PORT: "have its host port taken",
    Reason.SPREAD: "would skew its topology spread",
    Reason.POD_AFFINITY: "fail pod affinity or anti-affinity",
    Reason.VOLUME_LIMIT: "cannot take its volumes",
}


class Cause(NamedTuple):
    reason: Reason
    detail: str


def main_cause(diagnosis: Diagnosis) -> Cause:
    """For a pod that fits no node."""
    if fact := fact_about_cluster(diagnosis):
        return fact
    closest, shared = closest_node(diagnosis), shared_failure(diagnosis)
    return Cause(shared.reason, f"{shared.detail}; {closest.detail}") if shared else closest


def fact_about_cluster(diagnosis: Diagnosis) -> Cause | None:
    """What keeps the pod off every node, however empty."""
    if not len(diagnosis.table):
        return Cause(Reason.RESOURCES, "the cluster has no nodes")
    if refusal := diagnosis.framework.refusal:
        return Cause(refusal.reason, refusal.detail)
    return _device_not_offered(diagnosis) or _volume_out_of_reach(diagnosis) or _wrong_namespace(diagnosis)


def shared_failure(diagnosis: Diagnosis) -> Cause | None:
    """What most of the nodes that are meant for the pod have against it, if several have the same."""
    meant = _meant_for_pod(diagnosis)
    alike: dict[tuple[Reason, str], Mask] = {}
    for rejection in diagnosis.rejections:
        if words := _shared_words(rejection):
            key = rejection.failure.reason, words
            alike[key] = alike.get(key, diagnosis.table.nowhere) | (rejection.nodes & meant)
    for (reason, words), count in Counter({key: int(nodes.sum()) for key, nodes in alike.items()}).most_common(1):
        total = int(meant.sum())
        if count > 1:
            which = f"all {total:,}" if count == total else f"{count:,} of the {total:,}"
            return Cause(reason, f"{which} nodes that it may use {words}")
    return None


def closest_node(diagnosis: Diagnosis) -> Cause:
    row = int(diagnosis.ranking[0])
    check = diagnosis.failed_checks(row)[0]
    if diagnosis.distances[row] == CORDON_DISTANCE:
        return Cause(check.reason, f"only a cordon keeps it off {check.node}")
    return Cause(check.reason, f"closest is {check.node}: {check.brief}")


def _meant_for_pod(diagnosis: Diagnosis) -> Mask:
    """The nodes that its selector, its tolerations, its volumes and its devices allow."""
    tolerations = diagnosis.pod.spec.tolerations
    meant: Mask = diagnosis.table.by_taints(lambda taints: not set(untolerated(taints, tolerations)) - {CORDON}) > 0
    for rejection in diagnosis.rejections:
        resource = rejection.failure.resource or ""
        if rejection.failure.reason in _NOT_FOR_THE_POD:
            meant &= ~rejection.nodes
        elif is_extended(resource):
            meant &= diagnosis.table.allocatable[diagnosis.table.resource_row(resource)] > 0
    return meant


def _shared_words(rejection: Rejection) -> str | None:
    reason, resource = rejection.failure.reason, rejection.failure.resource
    if resource:
        return {PODS: "have no pod slot free", CPU: "lack CPU"}.get(resource, f"lack {resource}")
    return f"are refused by {rejection.plugin.name}" if reason is Reason.PLUGIN else _SHARED_FAILURES.get(reason)


def _device_not_offered(diagnosis: Diagnosis) -> Cause | None:
    table = diagnosis.table
    lacking = (rejection.failure.resource or "" for rejection in diagnosis.rejections)
    for device in filter(is_extended, lacking):
        wanted = ~diagnosis.unwanted if not diagnosis.unwanted.all() else table.everywhere(True)
        if np.any(table.allocatable[table.resource_row(device)][wanted]):
            continue
        nowhere = "no node that it selects" if table.largest(device) else "no node"
        vendor = device.partition("/")[0]
        relatives = [name for name in table.offered if name.startswith(f"{vendor}/")]
        offering = {
            name: int(np.count_nonzero(table.allocatable[table.resource_row(name)][wanted])) for name in relatives
        }
        if others := [
            f"{name}{_sharing(name)} on {counted(nodes, 'node')}" for name, nodes in offering.items() if nodes
        ]:
            return Cause(Reason.RESOURCES, f"{nowhere} offers {device}; there is {listed(others)}")
        if not table.largest(device):
            return Cause(Reason.RESOURCES, f"no node offers {device}")
    return None


def _sharing(resource: str) -> str:
    return " (time-slicing)" if resource.endswith(".shared") else " (MIG)" if "/mig-" in resource else ""


def _volume_out_of_reach(diagnosis: Diagnosis) -> Cause | None:
    store = diagnosis.store
    for claim in storage.claims_of(store, diagnosis.pod.cls.claims):
        volume = claim.volume(store) if claim.is_bound else None
        terms = volume.node_affinity if volume else None
        if volume and terms and not diagnosis.table.matching(terms).any():
            hosts = [name for term in terms for rule in term.on_labels if rule.key == HOSTNAME for name in rule.values]
            where = (
                f"is on the node {listed(hosts)}, which is gone"
                if hosts
                else f"needs a node with {' or '.join(map(str, terms))}, and there is none"
            )
            return Cause(Reason.VOLUME, f"its volume {volume.key} {where}")
    return None


def _wrong_namespace(diagnosis: Diagnosis) -> Cause | None:
    if not any(rejection.failure.reason is Reason.POD_AFFINITY for rejection in diagnosis.rejections):
        return None
    for term in diagnosis.pod.spec.terms:
        if others := namespaces_overlooked(diagnosis.store, term):
            detail = (
                f"its affinity looks for {term.selector} in {term.where()}, but such pods run only in {listed(others)}"
            )
            return Cause(Reason.POD_AFFINITY, detail)
    return None


def trouble_in(store: Store) -> Callable[[Taint], bool]:
    """`is_trouble`, and also the start-up taints that the cluster's own NodePools declare, whatever their names."""
    specs = (dig(pool, "spec", "template", "spec") for pool in store.all("NodePool").values())
    declared = {taint.get("key") for spec in specs for taint in spec.get("startupTaints", ())}
    return lambda taint: taint.key in declared or is_trouble(taint)
