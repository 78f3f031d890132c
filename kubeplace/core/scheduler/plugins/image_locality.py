import numpy as np

from kubeplace.core.model import Obj
from kubeplace.core.scheduler.cache.opt_in import CONSTANT_SCORE, NODES_ONLY
from kubeplace.core.scheduler.cache.state import State, cached_on_state
from kubeplace.core.scheduler.node_table import Feasible, Ints
from kubeplace.core.scheduler.plugin import TOP_SCORE, FrameworkPlugin

_LEAST, _MAX_PER_CONTAINER = 23 * 2**20, 1000 * 2**20


class ImageLocality(FrameworkPlugin):
    """Favour nodes that already hold the pod's images."""

    name = "ImageLocality"
    scores = True
    caching = CONSTANT_SCORE._replace(outlasts_nodes=True)
    _scores: Ints | int = 0

    def prepare(self, args: Obj) -> None:
        if not self.table.has_images:
            return
        version, images = self.state.store.version, self.spec.images
        if version.scores_image_volumes and "ImageVolume" in version.gates:
            volumes = self.spec.manifest.get("volumes", ())
            images += tuple(volume["image"].get("reference", "") for volume in volumes if "image" in volume)
        containers = len(images if version.image_volumes_raise_ceiling else self.spec.images)
        self._scores = _scores(self.state, images, containers)
        self.caching = CONSTANT_SCORE if isinstance(self._scores, int) else NODES_ONLY

    def score(self, feasible: Feasible) -> Ints | int:
        return self._scores


@cached_on_state
def _scores(state: State, images: tuple[str, ...], containers: int) -> Ints | int:
    nodes = state.table.nodes
    total = np.zeros(len(nodes), dtype=np.int64)
    for image in images:
        name = image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
        if rows := state.table.holding(name):
            # An image that few nodes hold counts for less, or those few would draw every replica.
            total[rows] += int(nodes[rows[0]].images[name] * (len(rows) / len(nodes)))
    most = _MAX_PER_CONTAINER * max(containers, 1)
    return TOP_SCORE * (total.clip(_LEAST, most) - _LEAST) // (most - _LEAST) if total.any() else 0
