from kubeplace.core.model import CORDON, Obj, Pod, untolerated
from kubeplace.core.scheduler.cache.opt_in import LASTING
from kubeplace.core.scheduler.dry_run import DryRuns
from kubeplace.core.scheduler.events import ClusterEvent, QueueingHint
from kubeplace.core.scheduler.node_table import Mask
from kubeplace.core.scheduler.plugin import Failure, FrameworkPlugin, Reason


class NodeUnschedulable(FrameworkPlugin):
    """Keep a pod off cordoned nodes."""

    name = "NodeUnschedulable"
    caching = LASTING

    @classmethod
    def queueing_hint(cls, pod: Pod, args: Obj) -> QueueingHint:
        return QueueingHint((ClusterEvent.NODE_TAINT_LIFTED,))

    def prepare(self, args: Obj) -> None:
        if untolerated([CORDON], self.spec.tolerations):
            self.failures = [Failure(Reason.CORDONED, "node(s) were unschedulable", unresolvable=True)]

    def filter(self, dry_runs: DryRuns) -> list[Mask]:
        return [self.table.cordoned]

    def describe(self, failure: int, row: int) -> list[str]:
        return ["the node is cordoned"]
