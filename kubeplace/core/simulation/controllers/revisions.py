"""A workload's revisions during a run, and the pod template that each of them makes new pods from."""

from functools import cached_property

from kubeplace.core import workloads
from kubeplace.core.admission import Revisions, marked_refused, refusal_in, revision_with
from kubeplace.core.model import Obj, Pod, Store, Toleration, demand_of, dig, replaced
from kubeplace.core.simulation.world import World
from kubeplace.core.workloads import DELETION_COST, hash_of


class PodTemplates:
    def __init__(self, world: World, reference: str, workload: Obj | None, pods: list[Pod]) -> None:
        """`pods` are the workload's pods at the start of the run, oldest first."""
        self._world, self._reference = world, reference
        self._workload = workload
        self._initial = Revisions(world.history.start, reference, _template_of(workload or {}), workload or {}, pods)
        self._templates, self.current = dict(self._initial.templates), self._initial.current
        self._admitted: dict[str, Obj | None] = {}
        self._policy_changes = world.policy_changes

    def update(self, workload: Obj) -> bool:
        """Take a new version of the workload, and say whether its template has changed."""
        old, self._workload = self._workload, workload
        template = _template_of(workload)
        if old and _template_of(old) == template:
            return False
        if self._initial.label:
            known = {r: self._templates[r] for r in (self.current, *self._templates) if r in self._templates}
            same = revision_with(template, known)
            self.current = hash_of(template) if same is None else same
        self._templates[self.current] = template
        self._admitted.pop(self.current, None)
        return True

    def pod_template(self, revision: str) -> Obj | None:
        """The manifest that a revision's new pods share, after admission. None if there is no template or pod."""
        if self._policy_changes != self._world.policy_changes:
            self._policy_changes, self._admitted = self._world.policy_changes, {}
        if revision not in self._admitted:
            is_known = revision in self._templates
            self._admitted[revision] = self._from_template(revision) if is_known else self._from_a_pod(revision)
        return self._admitted[revision]

    def had_no_ready_pod(self, revision: str) -> bool:
        """Whether the revision had pods on healthy nodes at the start, and none of them was Ready."""
        return revision in self._unready

    def reported_refusal(self, revision: str) -> str | None:
        """Why the real cluster refused a revision's pods, if nothing that is loaded explains it."""
        initial = self._initial
        refusal = next((pod.cls.refusal for pod in initial.pods.get(revision, ()) if pod.cls.refusal), None)
        if refusal and revision in initial.templates:
            is_explained = refusal_in(self._admit(initial.templates[revision], revision, self._world.history.start))
            return None if is_explained or self._templates[revision] != initial.templates[revision] else refusal
        return refusal

    def _from_template(self, revision: str) -> Obj:
        admitted = self._admit(self._templates[revision], revision, self._world.store)
        if not (pods := self._initial.pods.get(revision)):
            return admitted
        if all(pod.cls.refusal for pod in pods) and (refusal := self.reported_refusal(revision)):
            return marked_refused(admitted, refusal)
        sample = self._initial.sample(revision)
        if sample.spec.manifest == admitted["spec"]:
            return admitted | {"spec": sample.spec.manifest}  # so that the scheduler sees one class of pod
        is_comparable = _is_from_cluster(sample) and not refusal_in(admitted)
        if is_comparable and (parts := _parts_that_differ(admitted["spec"], sample)):
            text = f"New pods of {self._reference} come from its template, and differ from {sample.key} in {parts}."
            self._world.note(text, scope=self._reference)
        return admitted

    def _admit(self, template: Obj, revision: str, policies: Store) -> Obj:
        owner = workloads.of(self._workload or self._placeholder_workload())
        pod_set = owner.pod_sets[0]._replace(template=template)
        old = workloads.find(self._world.history.start, self._reference)
        mutations = self._world.admission.mutations(owner, pod_set, old)
        return mutations.admitted(owner.pod_template(pod_set, revision), policies)

    def _placeholder_workload(self) -> Obj:
        """A placeholder for a Deployment of which only the ReplicaSets are loaded."""
        kind, namespace, name = self._reference.split("/")
        return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}}

    def _from_a_pod(self, revision: str) -> Obj | None:
        if revision not in self._initial.pods:
            return None
        pod = self._initial.sample(revision)
        metadata = {part: value for part, value in pod.metadata.items() if part in ("namespace", "ownerReferences")}
        metadata["labels"] = pod.cls.labels
        if annotations := replaced(dict(pod.annotations), DELETION_COST, value=None):
            metadata["annotations"] = annotations
        pinned_to = dig(_template_of(self._workload or {}), "spec").get("nodeName")
        spec = replaced(pod.spec.manifest, "nodeName", value=pinned_to)
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    @cached_property
    def _unready(self) -> set[str]:
        nodes = self._world.history.start.nodes
        unready = set()
        for revision, pods in self._initial.pods.items():
            placed = [pod for pod in pods if pod.active and pod.node in nodes and nodes[pod.node or ""].ready]
            is_unready = (_is_from_cluster(pod) and pod.condition("Ready").get("status") == "False" for pod in placed)
            if placed and all(is_unready):
                unready.add(revision)
        return unready


def _template_of(workload: Obj) -> Obj:
    template: Obj = dig(workload, "spec", "template")
    return template


def _is_from_cluster(pod: Pod) -> bool:
    return "uid" in pod.metadata


def _parts_that_differ(spec: Obj, pod: Pod) -> str:
    parts = []
    if demand_of(spec) != pod.spec.demand:
        parts.append("requests")
    if set(map(Toleration.of, spec["tolerations"])) < set(pod.spec.tolerations):
        parts.append("tolerations")
    return " and ".join(parts)
