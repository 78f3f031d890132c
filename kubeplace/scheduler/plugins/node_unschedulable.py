from kubeplace.model.objects import Obj
from kubeplace.model.pods import Pod
from kubeplace.model.taints import CORDON, untolerated
from kubeplace.scheduler.cache.opt_in import BY_TAINTS
from kubeplace.scheduler.dry_run import DryRuns
from kubeplace.scheduler.events import ClusterEvent, QueueingHint
from kubeplace.scheduler.node_table import Mask
from kubeplace.scheduler.plugin import Failure, FrameworkPlugin, Reason


class NodeUnschedulable(FrameworkPlugin):
    """Keep a pod off cordoned nodes."""

    name = "NodeUnschedulable"
    caching = BY_TAINTS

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
