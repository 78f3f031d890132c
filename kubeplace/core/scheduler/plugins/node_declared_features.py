import numpy as np

from kubeplace.core.model import Obj, Pod, listed
from kubeplace.core.scheduler.cache.opt_in import NODES_ONLY
from kubeplace.core.scheduler.dry_run import DryRuns
from kubeplace.core.scheduler.events import ClusterEvent, QueueingHint
from kubeplace.core.scheduler.node_table import Mask
from kubeplace.core.scheduler.plugin import Failure, FrameworkPlugin, Reason

_UNDECLARED = Failure(Reason.NODE_FEATURE, "node(s) didn't match Pod's required features", unresolvable=True)


class NodeDeclaredFeatures(FrameworkPlugin):
    """Keep a pod off nodes whose kubelet does not declare the features that its spec uses."""

    name = "NodeDeclaredFeatures"
    caching = NODES_ONLY

    @classmethod
    def queueing_hint(cls, pod: Pod, args: Obj) -> QueueingHint:
        return QueueingHint((ClusterEvent.ANY_NODE_CHANGE,) if pod.spec.features else ())

    def prepare(self, args: Obj) -> None:
        gates = self.state.store.version.gates
        self._needed = self.spec.features & gates
        if self._needed and "NodeDeclaredFeatures" in gates:
            self.failures = [_UNDECLARED]

    def filter(self, dry_runs: DryRuns) -> list[Mask]:
        return [np.array([not self._needed <= node.features for node in self.table.nodes], dtype=bool)]

    def describe(self, failure: int, row: int) -> list[str]:
        missing = sorted(self._needed - self.table.nodes[row].features)
        return [f"needs {listed(missing)}, which the node's status.declaredFeatures lacks"]
