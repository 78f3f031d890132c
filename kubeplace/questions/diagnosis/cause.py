"""Picks the main reason that a pod fits no node.

A cause that applies to the whole cluster comes first, such as a device that no node offers. Without one, the reason is
the failure that most candidate nodes share, followed by the failure of the node that is closest to fitting.
"""

from collections import Counter
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from kubeplace.core.devices import Lack, classes_by_resource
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
    is_transient_taint,
    listed,
    storage,
    untolerated,
)
from kubeplace.core.scheduler import Mask, Reason, Rejection, namespaces_overlooked
from kubeplace.questions.diagnosis.device_cause import closest_shortage, devices_not_offered, with_device_hint
from kubeplace.questions.diagnosis.diagnosis import CORDON_DISTANCE, Diagnosis

_NOT_FOR_THE_POD = (Reason.NODE_AFFINITY, Reason.NODE_NAME, Reason.VOLUME)
_SHARED_FAILURES = {
    Reason.CORDONED: "are cordoned",
    Reason.NODE_FEATURE: "do not declare a feature that it needs",
    Reason.HOST_PORT: "have its host port taken",
    Reason.SPREAD: "would skew its topology spread",
    Reason.POD_AFFINITY: "fail pod affinity or anti-affinity",
    Reason.VOLUME_LIMIT: "cannot take its volumes",
    Reason.DEVICE: "lack free devices for it",
}


class Cause(NamedTuple):
    reason: Reason
    detail: str


def main_cause(diagnosis: Diagnosis) -> Cause:
    """The main cause, for a pod that fits no node."""
    if cause := cluster_wide_cause(diagnosis):
        return cause
    if shortage := closest_shortage(diagnosis):
        return Cause(Reason.DEVICE, shortage)
    closest, shared = closest_node(diagnosis), shared_failure(diagnosis)
    return Cause(shared.reason, f"{shared.detail}; {closest.detail}") if shared else closest


def cluster_wide_cause(diagnosis: Diagnosis) -> Cause | None:
    """A cause that would keep the pod off every node even if they were all empty."""
    if not len(diagnosis.table):
        return Cause(Reason.RESOURCES, "the cluster has no nodes")
    if refusal := diagnosis.framework.refusal:
        return Cause(refusal.reason, with_device_hint(diagnosis, refusal.detail))
    if detail := devices_not_offered(diagnosis):
        return Cause(Reason.DEVICE, detail)
    return _device_not_offered(diagnosis) or _volume_unreachable(diagnosis) or _wrong_namespace(diagnosis)


def shared_failure(diagnosis: Diagnosis) -> Cause | None:
    """The most common failure among the pod's candidate nodes, if more than one has it."""
    candidates = _candidate_nodes(diagnosis)
    by_failure: dict[tuple[Reason, str], Mask] = {}
    for rejection in _devices_first(diagnosis):
        if phrase := _failure_phrase(rejection):
            key = rejection.failure.reason, phrase
            by_failure[key] = by_failure.get(key, diagnosis.table.nowhere) | (rejection.nodes & candidates)
    for (reason, phrase), count in Counter({key: int(nodes.sum()) for key, nodes in by_failure.items()}).most_common(1):
        total = int(candidates.sum())
        if count > 1:
            which = f"all {total:,}" if count == total else f"{count:,} of the {total:,}"
            return Cause(reason, f"{which} nodes that it may use {phrase}")
    return None


def closest_node(diagnosis: Diagnosis) -> Cause:
    row = int(diagnosis.ranking[0])
    check, *others = diagnosis.failed_checks(row)
    if check.reason is Reason.RESOURCES and not check.lasting:
        first = next(rejection for rejection in _devices_first(diagnosis) if rejection.nodes[row])
        check = next((other for other in others if other.message == first.failure.message), check)
    if diagnosis.distances[row] == CORDON_DISTANCE:
        return Cause(check.reason, f"only a cordon keeps it off {check.node}")
    return Cause(check.reason, f"closest is {check.node}: {check.brief}")


def _devices_first(diagnosis: Diagnosis) -> list[Rejection]:
    """The rejections, with GPUs ahead of other resources: a pod that lacks both waits for the GPUs."""
    return [
        rejection
        for _, alike in groupby(diagnosis.rejections, lambda each: each.failure.reason)
        for rejection in sorted(alike, key=lambda each: not is_extended(each.failure.resource or ""))
    ]


def _candidate_nodes(diagnosis: Diagnosis) -> Mask:
    """The nodes that its selector, its tolerations, its volumes and its devices allow."""
    tolerations = diagnosis.pod.spec.tolerations
    tolerated = diagnosis.table.by_taints(lambda taints: not set(untolerated(taints, tolerations)) - {CORDON})
    candidates: Mask = (tolerated > 0) & (diagnosis.device_lacks < Lack.NONE_SUITS)
    if plugin := diagnosis.framework.devices:
        candidates &= ~plugin.out_of_reach
    for rejection in diagnosis.rejections:
        resource = rejection.failure.resource or ""
        if rejection.failure.reason in _NOT_FOR_THE_POD:
            candidates &= ~rejection.nodes
        elif is_extended(resource):
            offers = diagnosis.table.allocatable[diagnosis.table.resource_row(resource)] > 0
            candidates &= offers | ~rejection.nodes  # a DeviceClass serves it on the nodes that pass
    return candidates


def _failure_phrase(rejection: Rejection) -> str | None:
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
        if device in classes_by_resource(diagnosis.store):
            continue
        nowhere = "no node that it selects" if table.largest(device) else "no node"
        vendor = device.partition("/")[0]
        same_vendor = [name for name in table.offered if name.startswith(f"{vendor}/")]
        offering = {
            name: int(np.count_nonzero(table.allocatable[table.resource_row(name)][wanted])) for name in same_vendor
        }
        others = [f"{name}{_sharing(name)} on {counted(nodes, 'node')}" for name, nodes in offering.items() if nodes]
        if others:
            return Cause(Reason.RESOURCES, f"{nowhere} offers {device}; there is {listed(others)}")
        if not table.largest(device):
            classes = [name for name in diagnosis.store.all("DeviceClass") if name.endswith(f".{vendor}")]
            by_claim = f"; a claim can ask for the DeviceClass {listed(sorted(classes))}" if classes else ""
            return Cause(Reason.RESOURCES, f"no node offers {device}{by_claim}")
    return None


def _sharing(resource: str) -> str:
    return " (time-slicing)" if resource.endswith(".shared") else " (MIG)" if "/mig-" in resource else ""


def _volume_unreachable(diagnosis: Diagnosis) -> Cause | None:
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
            wanted = f"its affinity looks for {term.selector} in {term.where()}"
            detail = f"{wanted}, but such pods run only in {listed(others)}"
            return Cause(Reason.POD_AFFINITY, detail)
    return None


def unhealthy_taint_test(store: Store) -> Callable[[Taint], bool]:
    """Extends `is_transient_taint` to the startup taints that the cluster's NodePools declare, whatever their names."""
    specs = (dig(pool, "spec", "template", "spec") for pool in store.all("NodePool").values())
    declared = {taint.get("key") for spec in specs for taint in spec.get("startupTaints", ())}
    return lambda taint: taint.key in declared or is_transient_taint(taint)
