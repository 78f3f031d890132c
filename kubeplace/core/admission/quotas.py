"""ResourceQuotas on pods: find which of the pods that do not exist yet would be refused."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from kubeplace.core.admission import queueing
from kubeplace.core.model import (
    CPU,
    MEMORY,
    PODS,
    STORAGE,
    Amounts,
    KubernetesVersion,
    Obj,
    Pod,
    PodSpec,
    Ref,
    Requirement,
    Store,
    affinity_terms,
    amount,
    amounts,
    containers_of,
    dig,
    is_stored,
    key_of,
    pod_limits,
    readable,
    replaced,
    storage,
    weak_cache,
)

QUOTA = "ResourceQuota"


@dataclass(frozen=True)
class Quota:
    key: str
    namespace: str
    hard: Amounts
    used: Amounts  # as its status reports
    scopes: tuple[Requirement, ...]  # with any, it counts only pods
    version: KubernetesVersion

    @classmethod
    def of(cls, manifest: Obj, version: KubernetesVersion) -> "Quota":
        hard, used = (entry_amounts(dig(manifest, *path)) for path in (("spec", "hard"), ("status", "used")))
        return cls(
            key_of(manifest), manifest["metadata"]["namespace"], hard, used, tuple(_scopes_of(manifest)), version
        )


def quotas_in(store: Store, namespace: str | None = None) -> list[Quota]:
    found = (each for each in store.all(QUOTA).values() if namespace in (None, each["metadata"]["namespace"]))
    return [Quota.of(each, store.version) for each in found]


def refused_by_quota(store: Store, namespace: str) -> dict[str, str]:
    """The keys of the Pending pods in a namespace that a quota would refuse, each with a sentence that says why."""
    return QuotaLedger(store, namespace).refused


class QuotaLedger:
    """What a namespace's pods are charged. Those that exist come first, then the others in the order they were made."""

    def __init__(self, store: Store, namespace: str) -> None:
        self._store = store
        self._trackers, existing, new = _trackers_and_pods(store, namespace)
        self._charged = {pod.key for pod in existing}
        self._made: set[str] = set()
        self.refused = {
            pod.key: reason
            for tracker in self._trackers
            for pod in existing
            if pod.waiting and (reason := tracker.exceeded_by_edit(pod.spec))
        }
        for pod, claims in new:
            self._admit(pod, claims)

    def follow(self, old: Pod | None, new: Pod | None) -> bool:
        """Take in one pod's change. Returns False if it may affect other pods, and so needs a new ledger."""
        if not self._trackers:
            return True
        if old and old.key in self._charged and old.key not in self.refused:
            if new and new.waiting and old.waiting and new.cls is old.cls:  # it was nominated
                return not queueing.gate.is_held(self._store, new)
            if new and not new.finished:
                return new.spec is old.spec and not new.waiting and (_exists(old) or not self.refused)
            for tracker in self._trackers:
                tracker.used.subtract(tracker.cost(old.spec, []))
            self._charged.remove(old.key)
            return not self.refused
        if old or not new or _exists(new) or not new.waiting:
            return False
        if not all(is_stored(claim.manifest) for claim in storage.claims_of(self._store, new.cls.claims)):
            return False
        if not queueing.gate.is_held(self._store, new):
            self._admit(new, [])
        return True

    def _admit(self, pod: Pod, claims: list[Obj]) -> None:
        claims = [claim for claim in claims if key_of(claim) not in self._made]
        if reason := next(filter(None, (tracker.refusal(pod.spec, claims) for tracker in self._trackers)), None):
            self.refused[pod.key] = reason
            return
        self._made.update(pod.cls.claims)
        self._charged.add(pod.key)
        for tracker in self._trackers:
            tracker.used.update(tracker.cost(pod.spec, claims))


def quotas_needed(store: Store, namespace: str, workload: str) -> dict[str, Amounts]:
    """For each quota, the entries that are too low for all of a workload's pods and those made before them."""
    trackers, _, new = _trackers_and_pods(store, namespace)
    last = max((i for i, (pod, _) in enumerate(new) if pod.workload == workload), default=-1)
    asked = {
        name for pod in store.pods_of(workload) or [store.pods[Ref.of(workload).key]] for name in _pod_usage(pod.spec)
    }
    made: set[str] = set()
    for pod, claims in new[: last + 1]:
        claims = [claim for claim in claims if key_of(claim) not in made]
        made.update(pod.cls.claims)
        asked.update(claim_usage(claims) if pod.workload == workload else ())
        for tracker in trackers:
            tracker.used.update(tracker.cost(pod.spec, claims))
    return {tracker.name: over for tracker in trackers if (over := tracker.exceeded(asked))}


def _trackers_and_pods(
    store: Store, namespace: str
) -> tuple[list["_QuotaTracker"], list[Pod], list[tuple[Pod, list[Obj]]]]:
    """Return the namespace's quotas with existing usage charged, the existing pods, and the new pods with claims.

    The pods of a workload that waits in one of Kueue's queues are not created yet, and are left out.
    """
    trackers = list(map(_QuotaTracker, quotas_in(store, namespace)))
    if not trackers:
        return [], [], []
    pods = [pod for pod in store.pods_in(namespace) if not pod.finished]
    existing, new = [pod for pod in pods if _exists(pod)], [pod for pod in pods if not _exists(pod)]
    claims = {key: claim for key, claim in store.all(storage.CLAIM).items() if key.startswith(f"{namespace}/")}
    not_created = {key for pod in new for key in pod.cls.claims if key in claims and not is_stored(claims[key])}
    for tracker in trackers:
        tracker.charge_existing(store, existing, [claim for key, claim in claims.items() if key not in not_created])
    unqueued = (pod for pod in new if not queueing.gate.is_held(store, pod))
    return (
        trackers,
        existing,
        [(pod, [claims[key] for key in pod.cls.claims if key in not_created]) for pod in unqueued],
    )


def stopped_replacements(store: Store, namespace: str) -> dict[str, str]:
    """Map each workload of a namespace whose replacement pod a quota would refuse to the reason."""
    pods = [pod for pod in store.pods_in(namespace) if _exists(pod) and not pod.finished]
    samples = {(pod.workload, pod.spec): pod for pod in pods if pod.is_replaced}
    stopped: dict[str, str] = {}
    for tracker in map(_QuotaTracker, quotas_in(store, namespace)):
        tracker.charge_existing(store, pods, [])
        for workload, spec in samples:
            tracker.used.subtract(tracker.cost(spec, []))
            if reason := tracker.refusal(spec, []):
                stopped.setdefault(workload, reason)
            tracker.used.update(tracker.cost(spec, []))
    return stopped


class _QuotaTracker:
    """One ResourceQuota and what is charged to it."""

    def __init__(self, quota: Quota) -> None:
        self.used: Counter[str] = Counter()
        self.name, self._hard, self._reported, self._scopes = quota.key, quota.hard, quota.used, quota.scopes
        self._version = quota.version
        self._pod_costs: dict[PodSpec, Amounts] = {}
        self._complete: set[PodSpec] = set()  # those that state every amount that the quota needs

    def charge_existing(self, store: Store, pods: list[Pod], claims: list[Obj]) -> None:
        for spec, count in Counter(pod.spec for pod in pods).items():
            self.used.update({name: count * value for name, value in self._pod_cost(spec).items()})
        self.used.update(self._claim_cost(claims))
        # If the snapshot holds none of the objects that an entry counts, use the quota's reported total.
        has_pods = self.name.partition("/")[0] in store.lost_stored_pods or any("uid" in p.metadata for p in pods)
        has_claims = any("uid" in claim["metadata"] for claim in claims)
        for name, value in self._reported.items():
            is_loaded = has_claims if _counts_claims(name) else has_pods
            if not is_loaded:
                self.used[name] += value

    def cost(self, spec: PodSpec, claims: list[Obj]) -> Amounts:
        """What a pod adds, with the claims that are made for it."""
        if not claims:
            return self._pod_cost(spec)
        return self._pod_cost(spec) | self._claim_cost(claims)

    def refusal(self, spec: PodSpec, claims: list[Obj]) -> str | None:
        if spec not in self._complete:
            if self._covers(spec) and (unspecified := _unspecified(spec.manifest, self._hard)):
                return self._refusal_message(f"every container must state {', '.join(unspecified)}")
            self._complete.add(spec)
        for name, value in self.cost(spec, claims).items():
            if value and name in self._hard and self.used[name] + value > self._hard[name]:
                added = readable(unit_of(name), value)
                return self._refusal_message(f"it adds {added} to {name}, with {self._used_of_hard(name)} used")
        return None

    def exceeded(self, among: set[str]) -> Amounts:
        return {name: self.used[name] for name, most in self._hard.items() if name in among and self.used[name] > most}

    def exceeded_by_edit(self, spec: PodSpec) -> str | None:
        """Say why an edited pod would be refused. It passed the quota once, but must be recreated and pass again."""
        for name, value in self._pod_cost(spec).items():
            was_within = self._reported.get(name, 0) <= self._hard[name]
            if value and was_within and self.used[name] > self._hard[name]:
                return self._refusal_message(f"with it, {name} comes to {self._used_of_hard(name)}")
        return None

    def _pod_cost(self, spec: PodSpec) -> Amounts:
        if spec not in self._pod_costs:
            usage = _pod_usage(spec) if self._covers(spec) else {}
            self._pod_costs[spec] = {name: value for name, value in usage.items() if name in self._hard}
        return self._pod_costs[spec]

    def _covers(self, spec: PodSpec) -> bool:
        return not self._scopes or _in_scope(spec, self._scopes, self._version)

    def _claim_cost(self, claims: list[Obj]) -> Amounts:
        return {} if self._scopes else claim_usage(claims)  # a quota with scopes counts only pods

    def _used_of_hard(self, name: str) -> str:
        """Format an entry's usage, as in ``3 of 4``."""
        return f"{readable(unit_of(name), self.used[name])} of {readable(unit_of(name), self._hard[name])}"

    def _refusal_message(self, reason: str) -> str:
        return f"ResourceQuota {self.name} would stop the pod from being created: {reason}."


def claim_usage(claims: list[Obj]) -> Amounts:
    """What the claims add to each entry that a quota may have."""
    total: Counter[str] = Counter()
    for claim in map(storage.Claim, claims):
        for prefix in ("", f"{claim.class_name}.storageclass.storage.k8s.io/"):
            total[f"{prefix}persistentvolumeclaims"] += 1
            total[f"{prefix}requests.storage"] += claim.size
        total["count/persistentvolumeclaims"] += 1
    return dict(total)


def _exists(pod: Pod) -> bool:
    return bool(pod.node) or "uid" in pod.metadata


def without_stale_usage(store: Store, quota: Obj) -> Obj:
    """Drop the pods' reported usage once they are all gone. A later load would take it for pods that it lacks."""
    namespace, used = quota["metadata"]["namespace"], dig(quota, "status", "used")
    pods = (pod for pod in store.pods_in(namespace) if not pod.finished)
    if not used or namespace not in store.lost_stored_pods or any("uid" in pod.metadata for pod in pods):
        return quota
    of_objects = {name: text for name, text in used.items() if not _counts_pods(name)}
    return replaced(quota, "status", "used", value=of_objects)


def _counts_pods(name: str) -> bool:
    is_resource = name.startswith(("requests.", "limits.", "hugepages-")) or name in (CPU, MEMORY, STORAGE)
    return name in (PODS, f"count/{PODS}") or (is_resource and not _counts_claims(name))


def unit_of(name: str) -> str:
    """The resource in which a quota's entry, such as ``limits.cpu``, is measured."""
    if name.endswith("requests.storage"):
        return "storage"
    return name.removeprefix("requests.").removeprefix("limits.")


def _counts_claims(name: str) -> bool:
    return name.endswith(("persistentvolumeclaims", "requests.storage"))


def entry_amounts(entries: Obj) -> Amounts:
    return {name: amount(unit_of(name), text) for name, text in entries.items()}


@weak_cache
def _pod_usage(spec: PodSpec) -> Amounts:
    """What a pod adds to each entry that a quota may have."""
    overhead = amounts(spec.manifest.get("overhead", {}))
    limits = {f"limits.{name}": value + overhead.get(name, 0) for name, value in pod_limits(spec.manifest).items()}
    requests = {f"requests.{name}": value for name, value in spec.demand.items()}
    return {**spec.demand, **requests, **limits, f"count/{PODS}": 1}


def _unspecified(spec: Obj, entries: Iterable[str]) -> list[str]:
    """Return the cpu and memory entries for which a container sets no amount. Pod-level resources exempt the pod."""
    if any(dig(spec, "resources").values()):
        return []
    unspecified = []
    for name in entries:
        resource = unit_of(name)
        part = "limits" if name.startswith("limits.") else "requests"
        if resource in (CPU, MEMORY) and any(resource not in dig(c, "resources", part) for c in containers_of(spec)):
            unspecified.append(name)
    return unspecified


def _scopes_of(quota: Obj) -> list[Requirement]:
    scopes = [Requirement(scope, "Exists") for scope in dig(quota, "spec", "scopes")]
    for rule in dig(quota, "spec", "scopeSelector", "matchExpressions"):
        scopes.append(Requirement.of(rule | {"key": rule.get("scopeName", "")}))
    return scopes


def _in_scope(spec: PodSpec, scopes: Iterable[Requirement], version: KubernetesVersion) -> bool:
    """Scopes are matched like labels: the pod has the ones that it falls in, and only PriorityClass has a value."""
    manifest = spec.manifest
    asks_for_any = any(spec.demand.get(name) or pod_limits(manifest).get(name) for name in (CPU, MEMORY))
    if "resources" in manifest and not any(manifest["resources"].values()) and version.empty_resources_are_best_effort:
        asks_for_any = False
    pod_scopes = {
        "Terminating" if "activeDeadlineSeconds" in manifest else "NotTerminating": "",
        "NotBestEffort" if asks_for_any else "BestEffort": "",
    }
    if priority_class := manifest.get("priorityClassName"):
        pod_scopes["PriorityClass"] = priority_class
    if any(term.get("namespaces") or "namespaceSelector" in term for term in affinity_terms(manifest)):
        pod_scopes["CrossNamespacePodAffinity"] = ""
    return all(scope.admits(pod_scopes.get(scope.key)) for scope in scopes)
