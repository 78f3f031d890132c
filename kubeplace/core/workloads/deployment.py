"""ReplicaSets, and Deployments, which keep a ReplicaSet for each revision of their template."""

from typing import ClassVar

from kubeplace.core.model import TEMPLATE_HASH, Obj, Store, dig, key_of, replaced, share
from kubeplace.core.workloads.base import PodSet, Replica, Workload, generated_name
from kubeplace.core.workloads.parts import RollingUpdate


class ReplicaSet(Workload):
    pass


class ReplicationController(Workload):
    pass


class Deployment(RollingUpdate):
    revision_label: ClassVar[str] = TEMPLATE_HASH
    keeps_old_pods: ClassVar[bool] = False

    def revision(self, store: Store, pod_set: PodSet) -> str:
        """Take the hash from a ReplicaSet with the same template if there is one, even if it has no pods."""
        label, key = self.revision_label, key_of(self.manifest)
        for replica_set in store.all("ReplicaSet").values():
            template = dig(replica_set, "spec", "template")
            known = dig(template, "metadata", "labels").get(label)
            is_ours = known and key_of(replica_set) == f"{key}-{known}"
            if is_ours and template == replaced(pod_set.template, "metadata", "labels", label, value=known):
                return str(known)
        return super().revision(store, pod_set)

    def pod_template(self, pod_set: PodSet, revision: str | None = None) -> Obj:
        shared = super().pod_template(pod_set, revision)
        if revision == "":
            return shared
        name = f"{self.name}-{shared['metadata']['labels'][self.revision_label]}"
        replica_set = self.owner_reference("apps/v1", "ReplicaSet", name)
        return replaced(shared, "metadata", "ownerReferences", value=[replica_set])

    def replica(self, pod_set: PodSet, index: int, revision: str) -> Replica:
        return Replica(generated_name(f"{self.name}-{revision}".rstrip("-"), index))

    @property
    def rolls_out(self) -> bool:
        return not self.spec.get("paused")

    def rollout_limits(self, replicas: int) -> tuple[int, int]:
        strategy = self.spec.get("strategy", {})
        if strategy.get("type") == "Recreate":
            return 0, 0
        return rolling_limits(strategy.get("rollingUpdate", {}), replicas)


def rolling_limits(settings: Obj, replicas: int) -> tuple[int, int]:
    """maxSurge and maxUnavailable as numbers of pods. The first rounds up and the second down."""
    surge = share(settings.get("maxSurge", "25%"), replicas)
    unavailable = settings.get("maxUnavailable", "25%")
    if isinstance(unavailable, str):
        unavailable = int(unavailable.removesuffix("%")) * replicas // 100
    if not surge and not unavailable:
        unavailable = 1  # or no pod could ever be replaced
    return surge, min(unavailable, replicas)
