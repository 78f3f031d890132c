"""What the scheduler works out without reading a node, and so keeps when nodes are added or removed."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from kubeplace.core.admission import QuotaLedger
from kubeplace.core.model import Pod, PodClass, Store

P = ParamSpec("P")
T = TypeVar("T")


class LastingCache:
    """`memo` and `plugins` are valid until a pod brings a new affinity term, or an object that they read changes."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.memo: dict[Hashable, Any] = {}
        self.plugins: dict[PodClass, Any] = {}  # for each class, the compiled plugins that hold nothing about nodes
        self._ledgers: dict[str, QuotaLedger] = {}

    def __len__(self) -> int:
        return len(self.memo) + len(self.plugins)

    def over_quota(self, namespace: str) -> dict[str, str]:
        if namespace not in self._ledgers:
            self._ledgers[namespace] = QuotaLedger(self.store, namespace)
        return self._ledgers[namespace].refused

    def drop_ledgers(self, namespace: str | None = None) -> None:
        """Those of one namespace, or else all."""
        self._ledgers = {name: each for name, each in self._ledgers.items() if namespace not in (None, name)}

    def pod_changed(self, namespace: str, old: Pod | None, new: Pod | None) -> None:
        if (ledger := self._ledgers.get(namespace)) and not ledger.follow(old, new):
            del self._ledgers[namespace]


def cached_across_nodes(
    build: Callable[Concatenate[LastingCache, P], T],
) -> Callable[Concatenate[LastingCache, P], T]:
    """Cache the result of a function that reads no node, and of the store's pods only their affinity terms."""

    @wraps(build)
    def recall(cache: LastingCache, /, *arguments: P.args, **options: P.kwargs) -> T:
        result: T | None = cache.memo.get(key := (build, arguments, *options.items()))
        if result is None:
            result = cache.memo[key] = build(cache, *arguments, **options)
        return result

    return recall
