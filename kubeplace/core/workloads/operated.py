"""The base class for custom resources whose operator creates their pods, in one or more pod sets."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from kubeplace.core.model import Labels, Note, Obj, Path, Pod, controller_of, dig, replaced
from kubeplace.core.workloads.base import PodSet, Replica
from kubeplace.core.workloads.parts import CustomResource, Indexed, Suspendable
from kubeplace.errors import InputError

_GANG_LABELS = (
    "ray.io/gang-scheduling-enabled",
    "ray.io/scheduler-name",
    "volcano.sh/queue-name",
    "yunikorn.apache.org/queue",
    "kai.scheduler/queue",
)


class Operated(CustomResource, Indexed, Suspendable):
    name_label: ClassVar[str] = ""  # on each pod, with the workload's name
    can_deadlock: ClassVar[bool] = False  # whether its started pods hold their resources while waiting for the rest
    deadlock: ClassVar[tuple[str, str]] = (
        "{} jobs each hold some room, and none gets all its pods",
        "Let each start only as a whole, with a Kueue queue or a gang scheduler.",
    )
    dispensable_set: ClassVar[str] = ""  # the pod set whose pods can be lost without losing progress
    failed_status: ClassVar[Obj] = {"conditions": [{"type": "Failed", "status": "True"}]}

    replicas_path: ClassVar[Path] = ()
    has_scale: ClassVar[bool] = False
    keeps_old_pods: ClassVar[bool] = False
    recreates_all_pods: ClassVar[bool] = True

    @classmethod
    def names_in(cls, labels: Labels, controller: str) -> Iterable[str]:
        return [labels[cls.name_label]] if cls.name_label in labels else []

    def notes(self) -> Iterator[Note]:
        for label in _GANG_LABELS:
            if label in self.labels:
                yield self._not_checked(f"its label {label} asks for a batch scheduler, which is not modelled.")

    def resubmitted(self) -> Obj:
        return replaced(self.manifest, "status", value=None)

    def with_replicas(self, replicas: int, pod_set: str | None = None) -> Obj:
        scalable = self._scalable()
        if pod_set and self.pod_set(pod_set).name in scalable:
            return self._scaled(pod_set, int(replicas))
        if not pod_set and len(scalable) == 1:
            return self._scaled(scalable[0], int(replicas))
        if not scalable:
            raise InputError(f"{self.reference} has no pod set that can be scaled.")
        choices = " or ".join(f"{self.reference}:{name}" for name in scalable)
        problem = f"has only one {pod_set}" if pod_set else "has several pod sets"
        raise InputError(f"{self.reference} {problem}. Scale {choices}.")

    def _scalable(self) -> list[str]:
        """The names of the pod sets whose size the user sets."""
        raise NotImplementedError

    def _scaled(self, pod_set: str, replicas: int) -> Obj:
        raise NotImplementedError

    def is_elastic(self, pod_set: PodSet) -> bool:
        """Whether the application itself adds and removes these pods, so that `size` is only the initial size."""
        return False

    def successor(self, pod: Pod) -> Replica:
        pod_set = self.pod_set_of(pod)
        own = self.replica(pod_set, 0, "").labels if pod_set else {}
        labels = {key: pod.cls.labels[key] for key in own if key in pod.cls.labels}
        return Replica(pod.name, labels, controller_of(pod.manifest))

    @classmethod
    def scale_down_key(cls, pod: Pod, pods_on_node: int, created: float) -> tuple[Any, ...]:
        """The pod with the highest index is removed first."""
        numbers = (pod.cls.labels.get(label, "") for label in cls.index_labels)
        return *(-int(number) if number.isdecimal() else 0 for number in numbers), bool(pod.node), -created


def container(name: str, image: str, requests: Obj, limits: Obj | None = None) -> Obj:
    """Build a container that an operator adds. Its limits default to its requests."""
    return {"name": name, "image": image, "resources": {"requests": requests, "limits": limits or requests}}


def with_container(template: Obj, part: str, added: Obj) -> Obj:
    """`part` is ``containers`` or ``initContainers``."""
    return replaced(template, "spec", part, value=[*dig(template, "spec", part), added])


def first_image(template: Obj) -> str:
    return str(next((each.get("image", "") for each in dig(template, "spec", "containers")), ""))
