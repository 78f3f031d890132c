"""Which pods the ResourceQuotas stop, kept until a pod changes."""

from kubeplace.core.admission import refused_by_quota
from kubeplace.core.scheduler.cache.state import State, cached_on_state


def over_quota(state: State, namespace: str) -> dict[str, str]:
    known = _known(state)
    if namespace not in known or known[namespace][0] != state.edits:
        known[namespace] = state.edits, refused_by_quota(state.store, namespace)
    return known[namespace][1]


@cached_on_state
def _known(state: State) -> dict[str, tuple[int, dict[str, str]]]:
    return {}
