"""What the custom resources that make their pods in several sets have in common."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from kubeplace.errors import InputError
from kubeplace.model.notes import Note
from kubeplace.model.objects import Labels, Obj, Path, controller_of, dig, replaced
from kubeplace.model.pods import Pod
from kubeplace.workloads.kind import PodSet, Replica, WorkloadKind

_GANG_LABELS = (
    "ray.io/gang-scheduling-enabled",
    "ray.io/scheduler-name",
    "volcano.sh/queue-name",
    "yunikorn.apache.org/queue",
    "kai.scheduler/queue",
)


class Operated(WorkloadKind):
    name_label: ClassVar[str] = ""  # on each pod, with the workload's name
    place_labels: ClassVar[tuple[str, ...]] = ()  # number a pod within its set, the most significant first
    has_fixed_places: ClassVar[bool] = True
    failed_status: ClassVar[Obj] = {"conditions": [{"type": "Failed", "status": "True"}]}

    suspend_path: ClassVar[Path] = ("spec", "suspend")
    replicas_path: ClassVar[Path] = ()
    has_scale: ClassVar[bool] = False
    is_custom: ClassVar[bool] = True
    keeps_old_pods: ClassVar[bool] = False
    restarts_whole: ClassVar[bool] = True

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

    def place_of(self, labels: Labels) -> tuple[str | None, ...]:
        place = tuple(map(labels.get, self.place_labels))
        return place if any(place) else ()

    def misplaced(self, pod_set: PodSet, pods: list[Pod]) -> list[Pod]:
        if not self.has_fixed_places or not pods:
            return []
        places = {self.place_of(self.replica(pod_set, i, "").labels) for i in range(self.wanted(pod_set))}
        return [pod for pod in pods if (place := self.place_of(pod.cls.labels)) and place not in places]

    def successor(self, pod: Pod) -> Replica:
        pod_set = self.pod_set_of(pod)
        own = self.replica(pod_set, 0, "").labels if pod_set else {}
        labels = {key: pod.cls.labels[key] for key in own if key in pod.cls.labels}
        return Replica(pod.name, labels, controller_of(pod.manifest))

    @classmethod
    def scale_down_key(cls, pod: Pod, crowd: int, born: float) -> tuple[Any, ...]:
        """The highest number goes first."""
        numbers = (pod.cls.labels.get(label, "") for label in cls.place_labels)
        return *(-int(number) if number.isdecimal() else 0 for number in numbers), bool(pod.node), -born


def container(name: str, image: str, requests: Obj, limits: Obj | None = None) -> Obj:
    """One that an operator adds. Its limits are its requests, unless they are given."""
    return {"name": name, "image": image, "resources": {"requests": requests, "limits": limits or requests}}


def with_container(template: Obj, part: str, added: Obj) -> Obj:
    """`part` is ``containers`` or ``initContainers``."""
    return replaced(template, "spec", part, value=[*dig(template, "spec", part), added])


def first_image(template: Obj) -> str:
    return str(next((each.get("image", "") for each in dig(template, "spec", "containers")), ""))
