"""While nodes come and go, most classes place one pod before the caches are dropped again. So that pod fills none."""

from kubeplace.core.model import DEVICE_CLASS, Pod, PodClass
from kubeplace.core.scheduler.cache.state import State, cached_on_state
from kubeplace.core.scheduler.framework import Framework
from kubeplace.core.scheduler.node_table import Ints
from kubeplace.core.scheduler.profile import SchedulerProfile


def best_without_keeping(state: State, pod: Pod, profiles: dict[str, SchedulerProfile]) -> Ints | None:
    """As `Framework.best`, for the first pod of a class since its caches were dropped. None for any other pod."""
    cls, tried = pod.cls, _tried(state)
    if cls in tried or cls in state.frameworks or not (kept := state.lasting.plugins.get(cls)):
        return None
    if cls.claims or cls.spec.manifest.get("resourceClaims") or state.store.all(DEVICE_CLASS):
        return None  # the binding needs the framework too
    tried.add(cls)
    state.is_one_off = True
    try:
        return Framework(state, pod, profiles, kept).best(pod)
    finally:
        state.is_one_off = False


@cached_on_state
def _tried(state: State) -> set[PodClass]:
    return set()
