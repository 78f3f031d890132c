"""The scenes that are shown outside the explorer."""

from kubeplace.analysis.explain import Diagnosis
from kubeplace.analysis.grouping import MOST_GROUPS
from kubeplace.cluster.cluster import Cluster, store_of
from kubeplace.model.objects import Obj
from kubeplace.scheduler.scheduler import Scheduler
from kubeplace.views.graph import Judge
from kubeplace.views.scene import Roster, Scene, View


def scene_of(cluster: Cluster, config: Obj | None = None, view: View | None = None) -> Scene:
    store = store_of(cluster)
    return Scene(Judge(Scheduler(store, config or {})), Roster.of(store), view or View())


def scene_of_one(diagnosis: Diagnosis) -> Scene:
    """One pod against all nodes."""
    key = diagnosis.subject.key
    roster = Roster([key], literal=len(diagnosis.table) <= MOST_GROUPS)
    return Scene(Judge(diagnosis.origin, diagnosis), roster, View(pod=key))
