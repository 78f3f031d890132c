"""Generate copies of a pod or workload, and find how many of them quotas and queues would admit."""

from collections.abc import Iterator
from itertools import chain, count, islice, takewhile
from typing import NamedTuple

from kubeplace.addons import kueue
from kubeplace.addons.kueue import names
from kubeplace.core import workloads
from kubeplace.core.admission import QUOTA
from kubeplace.core.cluster import make_claims
from kubeplace.core.devices import refused_claims
from kubeplace.core.io import MAX_PODS
from kubeplace.core.model import Note, NoteKind, Obj, Pod, Store, dig, reference_to, replaced
from kubeplace.core.scheduler import Scheduler, device_quotas
from kubeplace.core.workloads import QUEUE_NAME
from kubeplace.questions.capacity.shapes import Shape, pods_of_set

_FIRST_BATCH, _GROWTH = 16, 4


class Copy(NamedTuple):
    pods: list[Pod]
    workload: Obj | None  # the source of its pods' claim templates
    is_new_workload: bool = False  # whether `workload` must be added to the store, since its pods refer to it


def is_queued(store: Store, shape: Shape) -> bool:
    if not kueue.has_queues(store):
        return False
    return bool(_queue_of(shape) or kueue.submission_of(store, next(_pod_copies(shape))))


def has_quota(store: Store, shape: Shape) -> bool:
    return any(quota["metadata"]["namespace"] == shape.pod.cls.namespace for quota in store.all(QUOTA).values())


def copies_of(store: Store, shape: Shape) -> Iterator[Copy]:
    if not shape.is_whole:
        pods = _queued_pods(shape) if is_queued(store, shape) else _pod_copies(shape)
        return (Copy([pod], shape.workload) for pod in pods)
    first = _whole_copy(store, shape, 0)
    if is_queued(store, shape) or any(pod.spec.terms or pod.spec.spread or pod.cls.claims for pod in first.pods):
        return (_whole_copy(store, shape, i) for i in count())
    # No rule distinguishes these pods, so those with the same spec can share the scheduler's cached results.
    by_spec = {pod.spec: pod for pod in first.pods}
    models = [by_spec[pod.spec] for pod in first.pods]
    return (Copy([_named(pod, f"{pod.name}+{i}+{j}") for j, pod in enumerate(models)], None) for i in count())


def add_dependencies(scheduler: Scheduler, copies: list[Copy]) -> None:
    """Add the claims and workloads that the copies' pods name."""
    dependent = [copy for copy in copies if copy.is_new_workload or any(pod.cls.claims for pod in copy.pods)]
    for copy in dependent:
        if copy.workload and copy.is_new_workload:
            scheduler.store.put(copy.workload)
        for pod in copy.pods:
            make_claims(scheduler.store, pod, copy.workload)
    if dependent:
        scheduler.objects_changed()


class AdmittedCopies:
    """Yields the copies that quotas and queues let through, with their flavors. It submits batches of growing size."""

    def __init__(self, scheduler: Scheduler, shape: Shape) -> None:
        self.stopped_by: Note | None = None  # why the next one is not admitted, once that is known
        self._scheduler, self._shape, self._admitted = scheduler, shape, list[Copy]()
        pods_each = len(next(copies_of(scheduler.store, shape)).pods)
        self.most = max((MAX_PODS - len(scheduler.store.pods)) // pods_each, 1)  # that can be submitted

    def __iter__(self) -> Iterator[Copy]:
        return (self._admitted[number] for number in takewhile(lambda number: self.has(number + 1), count()))

    def has(self, number: int) -> bool:
        """Whether at least that many are admitted."""
        while len(self._admitted) < min(number, self.most) and not self.stopped_by:
            self._submit(min(max(_GROWTH * len(self._admitted), _FIRST_BATCH), self.most))
        return len(self._admitted) >= number

    def _submit(self, number: int) -> None:
        """Submit that many copies behind the cluster's own Pending pods. No queue preempts for them."""
        store, namespace = self._scheduler.store.copy(), self._shape.pod.cls.namespace
        copies = list(islice(copies_of(store, self._shape), number))
        for copy in copies:
            for pod in copy.pods:
                store.put_pod(pod)
        scheduler = self._scheduler.on(store)
        add_dependencies(scheduler, copies)
        if is_queued(store, self._shape):
            for queue in list(store.all(names.CLUSTER_QUEUE).values()):
                store.put(replaced(queue, "spec", "preemption", value=None))
            scheduler.admit()
        quotas = device_quotas(scheduler.state, namespace)
        claimless = refused_claims(store, namespace, quotas) if quotas else {}
        for copy in copies[len(self._admitted) :]:
            pods = [store.pods[pod.key] for pod in copy.pods]
            over_quota = (Note(claimless[pod.key], NoteKind.OVER_QUOTA) for pod in pods if pod.key in claimless)
            self.stopped_by = next(filter(None, chain(map(scheduler.not_admitted_alone, pods), over_quota)), None)
            if self.stopped_by:
                return
            self._admitted.append(copy._replace(pods=pods))


def _whole_copy(store: Store, shape: Shape, number: int) -> Copy:
    assert shape.workload
    original = shape.workload["metadata"]
    name = f"{original['name']}+{number}"  # the + keeps it from clashing with a real name
    metadata = {
        "name": name,
        **{key: original[key] for key in ("namespace", "labels", "annotations") if key in original},
    }
    owner = workloads.of(shape.workload | {"metadata": metadata}, store)
    source = reference_to(shape.workload) if "uid" in original else None
    pods = [pod for pod_set in owner.pod_sets for pod in pods_of_set(store, owner, pod_set, pod_set.size, source)]
    # As for a driver with a fixed name.
    pods = [pod if name in pod.name else pod.renamed(f"{pod.name}+{number}") for pod in pods]
    return Copy(pods, owner.manifest, is_new_workload=True)


def _pod_copies(shape: Shape) -> Iterator[Pod]:
    pod = shape.pod
    templates = workloads.of(shape.workload).claim_templates if shape.workload else []
    own_claims = {dig(template, "metadata").get("name") for template in templates}
    for i in count():
        name = f"{pod.name}+{i}"  # the + keeps it from clashing with a real name
        if not pod.cls.claims:
            yield _named(pod, name)
            continue
        volumes = list(pod.spec.manifest["volumes"])
        for j, volume in enumerate(volumes):
            if volume.get("name") in own_claims:
                volumes[j] = volume | {"persistentVolumeClaim": {"claimName": f"{volume['name']}-{name}"}}
        metadata = replaced(pod.metadata, "uid", value=None) | {"name": name}
        yield Pod.of({"metadata": metadata, "spec": pod.spec.manifest | {"volumes": volumes}})


def _queued_pods(shape: Shape) -> Iterator[Pod]:
    """Yield copies that are each queued on their own, without the Kueue admission that the original may have."""
    labels = {key: value for key, value in shape.pod.cls.labels.items() if not key.startswith("kueue.x-k8s.io/")}
    if queue := _queue_of(shape):
        labels[QUEUE_NAME] = queue
    for pod in _pod_copies(shape):
        metadata = {"name": pod.name, "namespace": pod.cls.namespace, "labels": labels}
        yield Pod.of({"metadata": metadata, "spec": pod.spec.manifest})


def _queue_of(shape: Shape) -> str | None:
    of_workload = workloads.of(shape.workload).queue if shape.workload else None
    return of_workload or shape.pod.cls.labels.get(QUEUE_NAME)


def _named(pod: Pod, name: str) -> Pod:
    namespace = pod.cls.namespace
    return Pod(f"{namespace}/{name}", pod.cls, None, pod.demand, {"name": name, "namespace": namespace}, {})
