"""Every kind of workload, by its name. An add-on registers its own."""

from collections.abc import Iterable

from kubeplace.core.model import Obj, Ref, Store
from kubeplace.core.workloads.base import Workload
from kubeplace.core.workloads.daemon_set import DaemonSet
from kubeplace.core.workloads.deployment import Deployment, ReplicaSet, ReplicationController
from kubeplace.core.workloads.job import CronJob, Job
from kubeplace.core.workloads.stateful_set import StatefulSet

WORKLOADS: dict[str, type[Workload]] = {
    kind.__name__: kind
    for kind in (Deployment, StatefulSet, DaemonSet, Job, ReplicaSet, ReplicationController, CronJob)
}
BUILT_IN = tuple(WORKLOADS)


def is_workload(obj: Obj) -> bool:
    return obj["kind"] in WORKLOADS


def makes_or_is_pod(obj: Obj) -> bool:
    return obj["kind"] == "Pod" or is_workload(obj)


def kinds_in(store: Store) -> list[str]:
    """The kinds of workload that the store may hold."""
    return list(WORKLOADS)


def kinds_with(part: type) -> list[str]:
    return [name for name, kind in WORKLOADS.items() if issubclass(kind, part)]


def kind_of(reference: str, store: Store | None = None) -> type[Workload]:
    """The class for ``Kind`` or ``Kind/namespace/name``. An unknown owner is taken to work as a ReplicaSet does."""
    return WORKLOADS.get(Ref.of(reference).kind, Workload)


def of(manifest: Obj, store: Store | None = None) -> Workload:
    """`store` is needed only for a workload that takes its template from another object."""
    return kind_of(manifest["kind"])(manifest, store)


def find(store: Store, reference: str | None) -> Workload | None:
    """The workload called ``Kind/namespace/name``, if it is loaded."""
    manifest = store.find(reference)
    return of(manifest, store) if manifest and is_workload(manifest) else None


def all_of(store: Store, kinds: Iterable[str] | None = None) -> list[Workload]:
    return [
        of(obj, store) for kind in (kinds_in(store) if kinds is None else kinds) for obj in store.all(kind).values()
    ]


def dependents(store: Store) -> list[Workload]:
    """The workloads whose pods come from another object, or run on it."""
    kinds = (name for name, kind in WORKLOADS.items() if kind.depends_on is not Workload.depends_on)
    return [owner for owner in all_of(store, kinds) if owner.depends_on]
