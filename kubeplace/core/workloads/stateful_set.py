"""StatefulSets: numbered pods, each with claims of its own."""

from collections.abc import Iterator
from typing import Any, ClassVar

from kubeplace.core.model import Note, Obj, Pod, dig, replaced
from kubeplace.core.workloads.base import REVISION_HASH, PodSet, Replica
from kubeplace.core.workloads.parts import Indexed, RollingUpdate

_MAX_NAME_LENGTH = 52  # the revision label holds 63 characters: the name, a dash and a hash of up to ten


class StatefulSet(RollingUpdate, Indexed):
    revision_label: ClassVar[str] = REVISION_HASH

    def out_of_range(self, pod_set: PodSet, pods: list[Pod]) -> list[Pod]:
        names = {self.replica(pod_set, index, "").name for index in range(self.wanted(pod_set))}
        return [pod for pod in pods if pod.name not in names and pod.name.rpartition("-")[2].isdecimal()]

    def replica(self, pod_set: PodSet, index: int, revision: str) -> Replica:
        return Replica(f"{self.name}-{dig(self.spec, 'ordinals').get('start', 0) + index}")

    def pod(self, shared: Obj, replica: Replica) -> Obj:
        pod = super().pod(shared, replica._replace(labels=ordinal_labels(replica.name)))
        return with_claims(pod, self.claim_templates)

    def notes(self) -> Iterator[Note]:
        if len(self.name) > _MAX_NAME_LENGTH:
            why = f"its pods' label {REVISION_HASH} will most likely be too long, and they will be refused"
            yield self._not_checked(f"with a name of more than {_MAX_NAME_LENGTH} characters, {why}.")

    @property
    def claim_templates(self) -> list[Obj]:
        return list(self.spec.get("volumeClaimTemplates", ()))

    @property
    def rolls_out(self) -> bool:
        strategy = self.spec.get("updateStrategy", {})
        return strategy.get("type") != "OnDelete" and not dig(strategy, "rollingUpdate").get("partition")

    def rollout_limits(self, replicas: int) -> tuple[int, int]:
        return 0, min(1, replicas)

    @classmethod
    def scale_down_key(cls, pod: Pod, pods_on_node: int, created: float) -> tuple[Any, ...]:
        """The highest ordinal goes first."""
        ordinal = pod.name.rpartition("-")[2]
        return (-int(ordinal) if ordinal.isdecimal() else 0,)


def ordinal_labels(pod_name: str) -> dict[str, str]:
    return {"statefulset.kubernetes.io/pod-name": pod_name, "apps.kubernetes.io/pod-index": pod_name.rpartition("-")[2]}


def with_claims(pod: Obj, claim_templates: list[Obj]) -> Obj:
    """The pod with a volume for each template, whose claim is named after the pod."""
    names = [dig(template, "metadata").get("name") for template in claim_templates]
    pod_name = pod["metadata"]["name"]
    claimed = [{"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{pod_name}"}} for name in names]
    others = [volume for volume in pod["spec"].get("volumes", ()) if volume.get("name") not in names]
    return replaced(pod, "spec", "volumes", value=claimed + others or None)
