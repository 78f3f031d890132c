from kubeplace.core.model import HostPort, Obj, Pod, PodSpec, tags
from kubeplace.core.scheduler.cache.opt_in import PER_CLASS
from kubeplace.core.scheduler.cache.state import State, cached_unless_one_off
from kubeplace.core.scheduler.cache.topology_counts import TopologyCounts
from kubeplace.core.scheduler.dry_run import DryRuns
from kubeplace.core.scheduler.events import ClusterEvent, QueueingHint
from kubeplace.core.scheduler.node_table import Mask
from kubeplace.core.scheduler.plugin import Failure, FrameworkPlugin, Reason, pod_names

_TAKEN = Failure(Reason.HOST_PORT, "node(s) didn't have free ports for the requested pod ports", unresolvable=False)


class NodePorts(FrameworkPlugin):
    """Keep a pod off nodes where one of its host ports is taken."""

    name = "NodePorts"
    caching = PER_CLASS

    @classmethod
    def queueing_hint(cls, pod: Pod, args: Obj) -> QueueingHint:
        return QueueingHint((ClusterEvent.POD_LEFT_NODE,))

    def prepare(self, args: Obj) -> None:
        self._ports = _ports_of(self.state, self.spec)
        self._holders = [_holders(self.state, port) for port in self._ports]
        self.failures = [_TAKEN] * len(self._holders)

    def filter(self, dry_runs: DryRuns) -> list[Mask]:
        return [holders.around(dry_runs) > 0 for holders in self._holders]

    def describe(self, failure: int, row: int) -> list[str]:
        return [f"host port {self._ports[failure]} is held by {pod_names(self._holders[failure].pods_around(row))}"]


def _ports_of(state: State, spec: PodSpec) -> tuple[HostPort, ...]:
    if state.store.version.sidecar_host_ports:
        return spec.ports
    return tuple(port for port in spec.ports if not port.of_sidecar)


@cached_unless_one_off
def _holders(state: State, port: HostPort) -> TopologyCounts:
    def holds(pod: Pod) -> bool:
        return any(map(port.clashes_with, _ports_of(state, pod.spec)))

    return TopologyCounts(state, [tags.using_port(port)], holds, state.table.names)
