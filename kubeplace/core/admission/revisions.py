"""The revisions of a workload's template in a snapshot: which one is current, and which pods were made from each.

Kubernetes' template hash cannot be recomputed offline, so the current revision is inferred. The evidence, strongest
first: a pod with kubeplace's own hash of the template, a ReplicaSet with the same template, the workload's
`status.updateRevision`, and the pods that differ least from the template. If no pod seems to be of the current
template, it gets a revision of its own.
"""

from itertools import chain
from statistics import mode

from kubeplace.core import workloads
from kubeplace.core.model import MUTATED, Obj, Pod, Store, amounts, containers_of, dig, replaced, same_template
from kubeplace.core.workloads import hash_of


class Revisions:
    """Groups a workload's pods by the revision hash in their labels. Pods without one have the revision ``""``."""

    def __init__(self, snapshot: Store, reference: str, template: Obj | None, workload: Obj, pods: list[Pod]) -> None:
        """`template` is the workload's, if it is loaded. `pods` are ordered oldest first."""
        self.label = workloads.kind_of(reference).revision_label
        self.pods: dict[str, list[Pod]] = {}
        for pod in pods:
            self.pods.setdefault(pod.cls.labels.get(self.label, ""), []).append(pod)
        self.templates: dict[str, Obj] = {}
        for revision, (pod, *_) in self.pods.items():
            replica_set = snapshot.find(pod.cls.controller) if pod.cls.controller != reference else None
            if replica_set and replica_set["kind"] == "ReplicaSet":
                labelled = dig(replica_set, "spec", "template")
                self.templates[revision] = replaced(labelled, "metadata", "labels", self.label, value=None)
        self.current = self._current(template, workload) if template else next(reversed(self.pods), "")
        if template:
            self.templates[self.current] = template

    def sample(self, revision: str) -> Pod:
        """A pod with the commonest spec, and if possible one that shows what admission adds."""
        pods = self.pods[revision]
        pods = list(filter(reflects_admission, pods)) or [pod for pod in pods if not pod.cls.refusal] or pods
        specs = [pod.spec for pod in pods]
        return pods[specs.index(mode(specs))]

    def _current(self, template: Obj, workload: Obj) -> str:
        if not self.label:
            return ""
        own = hash_of(template)
        if own in self.pods or not self.pods:
            return own
        newest_first = list(reversed(self.pods))
        if same := revision_with(template, {r: self.templates[r] for r in newest_first if r in self.templates}):
            return same
        update_revision: str = dig(workload, "status").get("updateRevision", "")
        # An edit makes the status and the ReplicaSets stale, and gives the pods that it makes a new hash.
        is_unedited = all(any("uid" in pod.metadata for pod in pods) for pods in self.pods.values())
        if is_unedited and update_revision:
            return update_revision
        if self.templates.keys() == self.pods.keys():
            return own
        unknown = [revision for revision in newest_first if revision not in self.templates]
        if len(unknown) > 1:
            unknown.sort(key=lambda revision: _differences(template, self.sample(revision)))
        differs = any(_differences(template, self.sample(unknown[0])))
        return own if _has_no_current_pod(workload, differs, trusts_status=is_unedited) else unknown[0]


def revision_with(template: Obj, templates: dict[str, Obj]) -> str | None:
    """Return the first revision with an identical template, or else one with an equivalent template."""
    exact = (revision for revision, other in templates.items() if other == template)
    equivalent = (revision for revision, other in templates.items() if same_template(other, template))
    return next(chain(exact, equivalent), None)


def reflects_admission(pod: Pod) -> bool:
    """Whether the pod has been through the cluster's admission, or was made like one that has."""
    mark = pod.annotations.get(MUTATED)
    return not pod.cls.refusal and not pod.cls.doubt and (mark == "true" if mark else "uid" in pod.metadata)


def _differences(template: Obj, pod: Pod) -> tuple[bool, bool]:
    """Whether the pod lacks an image of the template, and whether it lacks a request, a node rule or a toleration."""
    spec, real = template.get("spec", {}), pod.spec.manifest
    requests = {c.get("name"): amounts(dig(c, "resources", "requests")) for c in containers_of(real)}
    has_images = all(container.get("image") in pod.spec.images for container in containers_of(spec))
    has_rules = (
        all(
            amounts(dig(container, "resources", "requests")).items() <= requests.get(container.get("name"), {}).items()
            for container in containers_of(spec)
        )
        and spec.get("nodeSelector", {}).items() <= real.get("nodeSelector", {}).items()
        and spec.get("affinity", {}).keys() <= real.get("affinity", {}).keys()
        and (pod.belongs_to_node or dig(spec, "affinity", "nodeAffinity") == dig(real, "affinity", "nodeAffinity"))
        and {t.get("key") for t in spec.get("tolerations", ())} <= {t.get("key") for t in real.get("tolerations", ())}
    )
    return not has_images, not has_rules


def _has_no_current_pod(workload: Obj, pods_differ: bool, trusts_status: bool) -> bool:
    """Pods that differ from the template may just have been resized, unless something keeps them from being updated."""
    spec, strategy = workload["spec"], dig(workload, "spec", "updateStrategy")
    holds_back = (
        spec.get("paused") or strategy.get("type") == "OnDelete" or dig(strategy, "rollingUpdate").get("partition")
    )
    status = dig(workload, "status") if trusts_status else {}
    if workload["kind"] != "StatefulSet" and (status.get("replicas") or status.get("currentNumberScheduled")):
        none_updated = not (status.get("updatedReplicas") or status.get("updatedNumberScheduled"))
        return none_updated and bool(holds_back or pods_differ)
    return bool(holds_back) and pods_differ
