"""All the pods on all the nodes, as the grid that preemption works on."""

from kubeplace.core.scheduler.cache.state import State, cached_on_state
from kubeplace.core.scheduler.dry_run import PodGrid


def bound_pods(state: State) -> PodGrid:
    """After the first call, only the nodes that changed are read again."""
    return _grid_cache(state).up_to_date()


class _GridCache:
    def __init__(self, state: State) -> None:
        self._state, self._grid = state, PodGrid(state, {})
        self._version: int | None = None

    def up_to_date(self) -> PodGrid:
        state = self._state
        if self._version != state.version:
            rows = range(len(state.table)) if self._version is None else state.changed_since(self._version)
            self._grid.set_pods({row: state.store.node_info(state.table.nodes[row].name) for row in rows})
            self._version = state.version
        return self._grid


_grid_cache = cached_on_state(_GridCache)
