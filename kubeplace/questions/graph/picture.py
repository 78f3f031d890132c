"""The scenes that are shown outside the explorer, and still pictures of them."""

from collections.abc import Collection

from kubeplace.core.cluster import Cluster, store_of
from kubeplace.core.display import html
from kubeplace.core.io import Profile, read_config
from kubeplace.core.scheduler import Scheduler
from kubeplace.questions.diagnosis import Diagnosis
from kubeplace.questions.graph.grouping import MAX_GROUPS
from kubeplace.questions.graph.judge import Judge
from kubeplace.questions.graph.layout import WIDEST
from kubeplace.questions.graph.scene import Roster, Scene, View

_STILL_WIDTHS = (WIDEST, 640, 480, 340)


def scene_of(
    cluster: Cluster, config: Profile | None = None, view: View | None = None, down: Collection[str] = ()
) -> Scene:
    """`down` names nodes to draw as down, beside those that are not Ready."""
    store = store_of(cluster)
    return Scene(Judge(Scheduler(store, read_config(config)), down=down), Roster.of(store), view or View())


def scene_of_one(diagnosis: Diagnosis) -> Scene:
    """One pod against all nodes."""
    key = diagnosis.subject.key
    roster = Roster([key], literal=len(diagnosis.table) <= MAX_GROUPS)
    return Scene(Judge(diagnosis.origin, diagnosis), roster, View(pod=key))


def still(scene: Scene) -> str:
    """HTML that shows the scene with no kernel and no script, laid out for the width that it gets."""
    return html.pictures(
        {width: scene.drawn(width) for width in _STILL_WIDTHS}, "; ".join(filter(None, scene.headline))
    )
