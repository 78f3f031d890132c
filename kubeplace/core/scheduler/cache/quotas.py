"""Which pods the ResourceQuotas stop. Each namespace's ledger is kept for as long as it can follow the pods."""

from kubeplace.core.admission import QUOTA, QuotaLedger
from kubeplace.core.model import Pod
from kubeplace.core.scheduler.cache.state import State, cached_on_state


def over_quota(state: State, namespace: str) -> dict[str, str]:
    ledgers = _ledgers(state)
    if namespace not in ledgers:
        ledgers[namespace] = QuotaLedger(state.store, namespace)
    return ledgers[namespace].refused


@cached_on_state
def _ledgers(state: State) -> dict[str, QuotaLedger]:
    ledgers: dict[str, QuotaLedger] = {}

    def follow(pod: Pod, old: Pod | None, new: Pod | None) -> None:
        if (ledger := ledgers.get(pod.cls.namespace)) and not ledger.follow(old, new):
            del ledgers[pod.cls.namespace]

    if state.store.all(QUOTA):
        state.edit_watchers.append(follow)
    return ledgers
