"""The workload controllers, one for each owner of pods."""

from kubeplace.core import workloads
from kubeplace.core.cluster import has_pods
from kubeplace.core.model import Node, Obj, Pod, Ref, reference_to, tags
from kubeplace.core.simulation.controllers.base import Controller
from kubeplace.core.simulation.controllers.daemon_set import DaemonSetController
from kubeplace.core.simulation.controllers.deployment import DeploymentController
from kubeplace.core.simulation.controllers.job import CronJobController, JobController
from kubeplace.core.simulation.controllers.operator import Operator
from kubeplace.core.simulation.controllers.replica_set import ReplicaSetController
from kubeplace.core.simulation.controllers.stateful_set import StatefulSetController
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.world import World
from kubeplace.core.workloads import Operated

CONTROLLERS: dict[str, type[Controller]] = {
    "Deployment": DeploymentController,
    "StatefulSet": StatefulSetController,
    "DaemonSet": DaemonSetController,
    "Job": JobController,
    "CronJob": CronJobController,
}


class Controllers:
    def __init__(self, world: World, kubelets: Kubelets) -> None:
        self._daemon_sets: list[DaemonSetController] = []
        self._world, self._kubelets = world, kubelets
        self._by_owner: dict[str, Controller] = {}
        store = world.store
        owners = dict.fromkeys(pod.cls.owner for pod in store.pods.values() if pod.is_replaced)
        all_workloads = (obj for kind in workloads.kinds_in(store) for obj in store.all(kind).values())
        declared = filter(self._needs_controller, all_workloads)
        for reference in dict.fromkeys([*filter(None, owners), *map(reference_to, declared)]):
            self._add(reference)
        world.pod_watchers.append(self._pod_changed)
        world.node_watchers.append(self._node_changed)
        world.object_watchers.append(self._object_changed)

    def of(self, reference: str) -> Controller | None:
        return self._by_owner.get(reference)

    def active_owners(self) -> set[str]:
        """The owners that would still replace a pod."""
        return {owner for owner, each in self._by_owner.items() if not each.deleted and not each.failed}

    def unfinished_rollouts(self) -> dict[str, str]:
        """What is left of each rollout or scale-up that an action began."""
        return {owner: left for owner, each in self._by_owner.items() if (left := each.unfinished_rollout())}

    def stop(self, reference: str) -> None:
        if controller := self._by_owner.get(reference):
            controller.deleted = True

    def suspend(self, reference: str, cause: str) -> bool:
        """Evict a workload's running pods without counting a failure. Returns False if it has no controller here."""
        controller = self._by_owner.get(reference)
        if not controller or controller.deleted:
            return False
        controller.suspend(cause)
        return True

    def _needs_controller(self, workload: Obj) -> bool:
        """False for a workload that another one manages, such as a Deployment's ReplicaSet or a JobSet's Job."""
        store = self._world.store
        return bool(store.keys(tags.owned_by(reference_to(workload)))) or not has_pods(store, workload)

    def _add(self, reference: str) -> None:
        controller_class = CONTROLLERS.get(Ref.of(reference).kind, Operator)
        store = self._world.store
        if issubclass(controller_class, Operator) and not isinstance(workloads.find(store, reference), Operated):
            controller_class = ReplicaSetController
        controller = self._by_owner[reference] = controller_class(self._world, self._kubelets, reference)
        controller.alarm.set()
        if isinstance(controller, DaemonSetController):
            self._daemon_sets.append(controller)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod and (controller := self._by_owner.get(pod.cls.owner or "")) and not controller.deleted:
            controller.observe(old, new)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if node := new or old:
            for daemon_set in self._daemon_sets:
                daemon_set.node_changed(node.name)

    def _object_changed(self, old: Obj | None, new: Obj | None) -> None:
        if (obj := new or old) and workloads.is_workload(obj):
            controller = self._by_owner.get(reference := reference_to(obj))
            if controller and not controller.deleted:
                controller.update(new)
            elif new and self._needs_controller(new):
                self._add(reference)
        for dependent in workloads.dependents(self._world.store):
            if obj and dependent.depends_on == reference_to(obj) and dependent.reference in self._by_owner:
                self._by_owner[dependent.reference].update(dependent.manifest)
