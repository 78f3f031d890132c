"""Remember a verdict on a class of pod, so that it is not worked out again for each replica."""

from collections import defaultdict

from kubeplace.core import workloads
from kubeplace.core.model import Obj, PodClass, reference_to
from kubeplace.core.scheduler import NODE_DRIVER_KINDS
from kubeplace.core.simulation.world import World


class ClassSet:
    """A workload's change drops the classes of its own pods. Any other object's change drops them all.

    What a node's drivers publish is the exception, so the verdict must not depend on that.
    """

    def __init__(self, world: World) -> None:
        self._classes: set[PodClass] = set()
        self._by_workload: dict[str | None, list[PodClass]] = defaultdict(list)
        world.object_watchers.insert(0, self._object_changed)  # before the watchers that may change pods

    def add(self, cls: PodClass) -> None:
        if cls not in self:
            self._classes.add(cls := cls.unpinned or cls)
            for workload in (cls.owner, cls.controller):
                self._by_workload[workload].append(cls)

    def __contains__(self, cls: PodClass) -> bool:
        return (cls.unpinned or cls) in self._classes

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        if workloads.is_workload(obj := new or old or {}):
            self._classes.difference_update(self._by_workload.pop(reference_to(obj), ()))
        elif obj["kind"] not in NODE_DRIVER_KINDS:
            self._classes.clear()
            self._by_workload.clear()
