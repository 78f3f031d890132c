"""Look up workloads and their classes by kind. Add-ons register their kinds here; declared kinds are in the store."""

from collections.abc import Iterable

from kubeplace.core.model import Obj, Ref, Store, dig, reference_to
from kubeplace.core.schema import KINDS
from kubeplace.core.workloads.base import Workload
from kubeplace.core.workloads.daemon_set import DaemonSet
from kubeplace.core.workloads.declared import DECLARATION, declared_class
from kubeplace.core.workloads.deployment import Deployment, ReplicaSet, ReplicationController
from kubeplace.core.workloads.job import CronJob, Job
from kubeplace.core.workloads.stateful_set import StatefulSet

WORKLOADS: dict[str, type[Workload]] = {
    kind.__name__: kind
    for kind in (Deployment, StatefulSet, DaemonSet, Job, ReplicaSet, ReplicationController, CronJob)
}
BUILT_IN = tuple(WORKLOADS)


def _class_of(obj: Obj) -> type[Workload] | None:
    if obj["kind"] in WORKLOADS:
        return WORKLOADS[obj["kind"]]
    declaration = None if obj["kind"] in KINDS else dig(obj, "metadata", "annotations").get(DECLARATION)
    return declared_class(declaration) if declaration else None


def is_workload(obj: Obj) -> bool:
    return _class_of(obj) is not None


def makes_or_is_pod(obj: Obj) -> bool:
    return obj["kind"] == "Pod" or is_workload(obj)


def with_pods(store: Store, written: Iterable[Obj]) -> list[Obj]:
    """The pods and workloads among the `written` manifests that are in the store."""
    kinds = {"Pod", *kinds_in(store)}
    return [obj for obj in written if obj["kind"] in kinds and store.manifest(reference_to(obj))]


def kinds_in(store: Store, part: type = Workload) -> list[str]:
    """The kinds of workload that the store may hold, or only those that inherit from `part`, such as `Operated`."""
    names = [*WORKLOADS, *sorted(kind for kind in store.kinds() if kind not in KINDS)]
    return [name for name in names if issubclass(kind_of(name, store), part)]


def kind_of(reference: str, store: Store | None = None) -> type[Workload]:
    """The class for ``Kind`` or ``Kind/namespace/name``. An unknown owner is taken to work as a ReplicaSet does.

    `store` is needed for a declared kind.
    """
    kind = Ref.of(reference).kind
    example = next(iter(store.all(kind).values()), None) if store and kind not in WORKLOADS else None
    return (_class_of(example) if example else WORKLOADS.get(kind)) or Workload


def of(manifest: Obj, store: Store | None = None) -> Workload:
    """`store` is needed only for a workload that takes its template from another object."""
    return (_class_of(manifest) or Workload)(manifest, store)


def find(store: Store, reference: str | None) -> Workload | None:
    """The workload called ``Kind/namespace/name``, if it is loaded."""
    manifest = store.find(reference)
    return kind(manifest, store) if manifest and (kind := _class_of(manifest)) else None


def all_of(store: Store, kinds: Iterable[str] | None = None) -> list[Workload]:
    return [
        of(obj, store) for kind in (kinds_in(store) if kinds is None else kinds) for obj in store.all(kind).values()
    ]


def dependents(store: Store) -> list[Workload]:
    """The workloads whose pods come from another object, or run on it."""
    kinds = (name for name, kind in WORKLOADS.items() if kind.depends_on is not Workload.depends_on)
    return [owner for owner in all_of(store, kinds) if owner.depends_on]
