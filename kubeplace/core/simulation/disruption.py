"""The disruption controller, which tracks each budget's pods, and the eviction API, which enforces the budgets."""

from collections.abc import Callable

from kubeplace.core.model import (
    BUDGET,
    Budget,
    BudgetStatus,
    Note,
    NoteKind,
    Obj,
    Pod,
    Ref,
    Selector,
    Store,
    budgets_in,
    dig,
    key_of,
    reference_to,
    tags,
)
from kubeplace.core.schema import KINDS

_MANAGED_BY = "app.kubernetes.io/managed-by"


class DisruptionBudgets:
    """Budgets are identified by key. A budget's status is computed on first use, and then updated incrementally."""

    def __init__(self, store: Store, snapshot: Store, notes: dict[Note, None]) -> None:
        self.watchers: list[Callable[[str], None]] = []  # called with each budget whose status may have changed
        self._store, self._snapshot, self._notes = store, snapshot, notes
        self._statuses: dict[str, BudgetStatus] = {}
        self._covering: dict[frozenset[tags.Tag], list[str]] = {}  # by a pod's tags, which hold its labels
        self._selectors: dict[tuple[str, tags.Tag], list[tuple[str, Selector]]] | None = None

    def over(self, pod: Pod) -> list[str]:
        """The budgets that cover the pod."""
        if (keys := self._covering.get(pod.cls.tag_set)) is None:
            cls, selectors, labels = pod.cls, self._by_label(), tags.labelled(pod.cls.labels)
            candidates = (entry for tag in labels for entry in selectors.get((cls.namespace, tag), ()))
            keys = sorted(key for key, selector in candidates if selector.matches(cls.labels))
            self._covering[cls.tag_set] = keys
        return keys

    def allowed(self, key: str) -> int:
        """How many of the budget's pods may be evicted now."""
        status = self._status(key)
        if owner := status.expected.guessed:
            text = (
                f"Not checked: how many pods PodDisruptionBudget {key} expects. Its status does not say, and the"
                f" replicas of {owner} are not known, so that owner's pods are counted instead."
            )
            self._notes[Note(text, NoteKind.NOT_CHECKED, owner)] = None
        return status.allowed

    def guarding(self, pod: Pod) -> list[str]:
        """The budgets that the eviction API would check for the pod."""
        keys = self.over(pod)
        return keys if keys and pod.active and pod.phase != "Pending" else []

    def objection(self, pod: Pod) -> str | None:
        """Why the eviction API would refuse the pod."""
        if len(keys := self.guarding(pod)) > 1:
            return f"it is under more than one PodDisruptionBudget ({', '.join(keys)})"
        if not keys or self.permits(keys[0], pod.healthy):
            return None
        refusal = f"PodDisruptionBudget {keys[0]} allows no disruption"
        if owner := self._status(keys[0]).expected.without_scale:
            refusal += f", as Kubernetes cannot read the scale of {owner}"
        if not pod.healthy:
            refusal += ", and a pod that is not ready can then be evicted only under"
            refusal += " unhealthyPodEvictionPolicy: AlwaysAllow"
        return refusal

    def permits(self, key: str, is_ready: bool) -> bool:
        """Whether the budget lets one of its ready pods be evicted now, or one of the others."""
        status = self._status(key)
        if not is_ready and status.spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow":
            return True
        return self.allowed(key) > 0 or (not is_ready and status.healthy >= status.required > 0)

    def unready(self, key: str) -> list[str]:
        """The budget's pods that would count towards it if they were ready."""
        pods = Budget(self._store.all(BUDGET)[key]).pods(self._store)
        return [pod.key for pod in pods if pod.active and not pod.healthy]

    def operator_of(self, pod: Pod) -> str | None:
        """The operator that may end a refusal to evict the pod, by changing its budget or by moving the pod itself."""
        for key in self.over(pod):
            metadata = self._store.all(BUDGET)[key]["metadata"]
            for owner in metadata.get("ownerReferences", ()):
                if owner["kind"] not in KINDS:
                    return f"the operator of {owner['kind']} {owner['name']}"
            if "operator" in (manager := dig(metadata, "labels").get(_MANAGED_BY, "")):
                return str(manager)
        if pod.cls.owner and (own := Ref.of(pod.cls.owner)).kind not in KINDS:
            return f"the operator of {own.kind} {own.name}"
        return None

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not self._statuses:
            return
        if old and new and old.cls is new.cls:
            for key in self.over(new) if old.healthy != new.healthy else ():
                if status := self._statuses.get(key):
                    status.healthy += new.healthy - old.healthy
                    self._notify(key)
            return
        for pod, sign in ((old, -1), (new, 1)):
            for key in self.over(pod) if pod else ():
                if pod and (status := self._statuses.get(key)):
                    status.count(pod, sign)
                    self._notify(key)

    def object_changed(self, obj: Obj) -> None:
        if obj["kind"] == BUDGET:
            self._statuses.pop(key_of(obj), None)
            self._covering, self._selectors = {}, None
        elif self._statuses:
            classes = {pod.cls: pod for pod in self._store.pods_of(reference_to(obj))}
            for key in dict.fromkeys(key for pod in classes.values() for key in self.over(pod)):
                if status := self._statuses.get(key):
                    status.owner_changed()
                    self._notify(key)

    def _status(self, key: str) -> BudgetStatus:
        if key not in self._statuses:
            budget = Budget(self._store.all(BUDGET)[key])
            self._statuses[key] = BudgetStatus(self._store, budget, budget.pods(self._store), self._snapshot)
        return self._statuses[key]

    def _by_label(self) -> dict[tuple[str, tags.Tag], list[tuple[str, Selector]]]:
        """Index the budgets' selectors by namespace and by a label that their pods must have."""
        if self._selectors is None:
            self._selectors = {}
            for budget in budgets_in(self._store):
                selector = budget.selector
                for tag in self._store.narrowest(selector):
                    self._selectors.setdefault((budget.namespace, tag), []).append((budget.key, selector))
        return self._selectors

    def _notify(self, key: str) -> None:
        for watcher in self.watchers:
            watcher(key)
