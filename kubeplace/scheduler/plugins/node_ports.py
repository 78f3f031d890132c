from kubeplace.model import tags
from kubeplace.model.objects import Obj
from kubeplace.model.rules import HostPort
from kubeplace.scheduler.counting import Tally
from kubeplace.scheduler.plugin import Failure, Plugin, Reason, naming
from kubeplace.scheduler.state import State, remembered
from kubeplace.scheduler.table import Mask
from kubeplace.scheduler.trials import Trials

_TAKEN = Failure(Reason.HOST_PORT, "node(s) didn't have free ports for the requested pod ports", final=False)


class NodePorts(Plugin):
    """Keep a pod off nodes where one of its host ports is taken."""

    name = "NodePorts"
    follows_pods = True

    def prepare(self, args: Obj) -> None:
        self._holders = [_holders(self.state, port) for port in self.spec.ports]
        self.failures = [_TAKEN] * len(self._holders)

    def filter(self, trials: Trials) -> list[Mask]:
        return [holders.around(trials) > 0 for holders in self._holders]

    def describe(self, failure: int, row: int) -> list[str]:
        return [f"host port {self.spec.ports[failure]} is held by {naming(self._holders[failure].pods_around(row))}"]


@remembered
def _holders(state: State, port: HostPort) -> Tally:
    return Tally(
        state, [tags.using_port(port)], lambda pod: any(map(port.clashes_with, pod.spec.ports)), state.table.names
    )
