"""Which group a pod is in, and what the group asks for."""

from typing import NamedTuple

from kubeplace.core.model.objects import NATIVE_WORKLOAD, Obj, Ref, dig

POD_GROUP = "PodGroup"


class GroupRef(NamedTuple):
    """The group that a pod names. Pods with equal ones are in the same group."""

    field: str  # of the pod's spec
    reference: str  # of the object that describes the group
    part: str = ""  # in 1.35, which of the Workload's groups
    replica: str = ""  # and which copy of that group

    @staticmethod
    def of(spec: Obj, namespace: str) -> "GroupRef | None":
        if named := spec.get("schedulingGroup"):
            return GroupRef("schedulingGroup", f"{POD_GROUP}/{namespace}/{named.get('podGroupName')}")
        if named := spec.get("workloadRef"):
            reference = f"{NATIVE_WORKLOAD}/{namespace}/{named.get('name')}"
            return GroupRef("workloadRef", reference, named.get("podGroup", ""), named.get("podGroupReplicaKey", ""))
        return None

    @property
    def kind(self) -> str:
        return Ref.of(self.reference).kind

    def __str__(self) -> str:
        key = Ref.of(self.reference).key
        if self.kind == POD_GROUP:
            return f"{POD_GROUP} {key}"
        return f"the group {self.part}{self.replica and f' ({self.replica})'} of Workload {key}"

    def min_count(self, described_by: Obj | None) -> int | None:
        """How many members must fit together. It is 0 for the `basic` policy, and None if there is no such group."""
        if described_by is None:
            return None
        if self.kind == POD_GROUP:
            return int(dig(described_by, "spec", "schedulingPolicy", "gang").get("minCount", 0))
        parts = (part for part in dig(described_by, "spec", "podGroups") if part.get("name") == self.part)
        return next((dig(part, "policy", "gang").get("minCount", 0) for part in parts), None)
