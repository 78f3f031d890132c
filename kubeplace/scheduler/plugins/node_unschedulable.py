from kubeplace.model.objects import Obj
from kubeplace.model.taints import CORDON, untolerated
from kubeplace.scheduler.plugin import Failure, Plugin, Reason
from kubeplace.scheduler.table import Mask
from kubeplace.scheduler.trials import Trials


class NodeUnschedulable(Plugin):
    """Keep a pod off cordoned nodes."""

    name = "NodeUnschedulable"

    def prepare(self, args: Obj) -> None:
        if untolerated([CORDON], self.spec.tolerations):
            self.failures = [Failure(Reason.CORDONED, "node(s) were unschedulable", final=True)]

    def filter(self, trials: Trials) -> list[Mask]:
        return [self.table.cordoned]

    def describe(self, failure: int, row: int) -> list[str]:
        return ["the node is cordoned"]
