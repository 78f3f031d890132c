"""Turn each row of a job table into what it submits: identical pods, or a workload."""

import uuid
from dataclasses import dataclass, field

from kubeplace.core import workloads
from kubeplace.core.admission import PodAdmission, admit_claim, admit_pod
from kubeplace.core.cluster import check_workload, notes_on
from kubeplace.core.io import MAX_PODS, Document, JobRow, JobTable
from kubeplace.core.model import SAFE_TO_EVICT, Obj, Pod, Store, dig, listed, reference_to, replaced, storage
from kubeplace.core.workloads import QUEUE_NAME, Workload, hash_of
from kubeplace.errors import InputError


@dataclass(eq=False)
class ReplayedJob:
    row: JobRow
    pods: list[Pod]  # as submitted; for a manifest, predicted until its controller creates the first
    refusal: str | None = None  # why it never runs, or why it failed
    manifest: Obj | None = None
    start: float | None = None
    end: float | None = None
    restarts: int = 0
    nodes: dict[str, str] = field(default_factory=dict)  # where each pod last ran
    done: set[str] = field(default_factory=set)

    @property
    def owner(self) -> str:
        return self.pods[0].cls.owner or ""


def admit_jobs(table: JobTable, store: Store) -> list[ReplayedJob]:
    """The jobs with their pods. What they need, such as the table's PriorityClasses, goes into the store."""
    for priority_class in table.classes:
        store.put(priority_class)
    submitted = {id(row.manifest): row for row in reversed(table.rows) if row.manifest}
    subjects = {key: _unpack(row, store) for key, row in submitted.items()}
    admission = _Admission(store, table)
    return [admission.job_for(row, subjects.get(id(row.manifest))) for row in table.rows]


def _unpack(row: JobRow, store: Store) -> Obj:
    """The one workload or pod of a row's manifest. Its other objects, such as claims, are there from the start."""
    found: list[Document] = []
    for document in row.manifest:
        obj = document.obj
        if workloads.makes_or_is_pod(obj):
            found.append(document)
        elif obj["kind"] != "Node":
            store.put(admit_claim(obj, store) if obj["kind"] == storage.CLAIM else obj)
    if len(found) != 1:
        names = f": {listed(reference_to(document.obj) for document in found)}" if found else ""
        raise _error(row, f"must hold one workload, and has {len(found)}{names}.")
    if found[0].obj["kind"] == "DaemonSet":
        raise _error(row, "holds a DaemonSet, which is not a job.")
    if found[0].obj["kind"] != "Pod":
        check_workload(store, found[0])
    return found[0].obj


class _Admission:
    def __init__(self, store: Store, table: JobTable) -> None:
        self._store, self._notes = store, table.notes
        self._admission = PodAdmission(store)
        self._templates: dict[tuple[object, ...], Obj | str] = {}
        self._noted: set[int] = set()
        self._taken = {pod.cls.owner for pod in store.pods.values()}
        self._pods_left = MAX_PODS

    def job_for(self, row: JobRow, subject: Obj | None) -> ReplayedJob:
        if subject is None or subject["kind"] == "Pod":
            return self._plain_pod_job(row, subject)
        try:
            owner = _as_submitted(row, subject, self._free_name(row, subject["kind"]), self._store)
        except InputError as error:
            raise _error(row, str(error)) from None
        self._count_pods(sum(pod_set.size for pod_set in owner.pod_sets))
        for note in notes_on(owner, is_manifest=True):
            if note.is_unchecked or id(subject) not in self._noted:
                self._notes.append(note)
        self._noted.add(id(subject))
        if not any(map(owner.wanted, owner.pod_sets)):
            return ReplayedJob(row, [], "It is suspended." if owner.is_suspended else "It makes no pods.")
        pods = [pod for pod_set in owner.pod_sets for pod in _predicted_pods(owner, pod_set, self._admission)]
        if refusal := next((pod.cls.refusal for pod in pods if pod.cls.refusal), None):
            return ReplayedJob(row, [], f"Kubernetes would refuse its pods: {refusal}")
        return ReplayedJob(row, pods, manifest=owner.manifest)

    def _plain_pod_job(self, row: JobRow, pod: Obj | None) -> ReplayedJob:
        if pod:
            row = row._replace(labels=dig(pod, "metadata", "labels") | row.labels, replicas=row.replicas or 1)
        self._count_pods(row.replicas)
        if (shape := (id(row.spec), id(pod), row.namespace, *row.labels.items())) not in self._templates:
            written = _with_additions(replaced(pod["spec"], "nodeName", value=None), row.spec) if pod else row.spec
            metadata = {"name": row.stem, "namespace": row.namespace, "labels": row.labels}
            try:
                injected = self._admission.with_injected({"metadata": metadata, "spec": written})
                self._templates[shape] = admit_pod(injected, self._store)
            except InputError as error:
                self._templates[shape] = f"Kubernetes would refuse its pods: {error}"
        name, template = self._free_name(row, "Job"), self._templates[shape]
        if isinstance(template, str):
            return ReplayedJob(row, [], template)
        return ReplayedJob(row, _pods(row, name, template))

    def _free_name(self, row: JobRow, kind: str) -> str:
        def is_taken(name: str) -> bool:
            reference = f"{kind}/{row.namespace}/{name}"
            has_pods = any(key in self._store.pods for key in _keys(row, name))
            return reference in self._taken or bool(self._store.find(reference)) or has_pods

        name = row.stem
        while is_taken(name):
            name += "-job"
        self._taken.add(f"{kind}/{row.namespace}/{name}")
        return name

    def _count_pods(self, pods: int) -> None:
        self._pods_left -= pods
        if self._pods_left < 0:
            raise InputError(f"the jobs come to more than {MAX_PODS:,} pods.", field="replicas")


def _as_submitted(row: JobRow, subject: Obj, name: str, store: Store) -> Workload:
    """A new workload under the row's name, with what the row's other columns add."""
    metadata = {"name": name, "namespace": row.namespace, "labels": dig(subject, "metadata", "labels") | row.labels}
    metadata = replaced(metadata, "annotations", value=subject["metadata"].get("annotations"))
    owner = workloads.of(replaced(subject, "status", value=None) | {"metadata": metadata}, store)
    if row.queue:
        owner = workloads.of(owner.with_queue(row.queue), store)
    if row.replicas:
        owner = workloads.of(owner.with_replicas(row.replicas), store)
    if row.spec:
        for set_name in {pod_set.path: pod_set.name for pod_set in owner.pod_sets}.values():
            pod_set = owner.pod_set(set_name)
            spec = _with_additions(owner.written_spec(pod_set), row.spec)
            owner = workloads.of(owner.with_spec(pod_set, spec), store)
    if row.gang and (later := next((pod_set for pod_set in owner.pod_sets if pod_set.after), None)):
        raise InputError(f"cannot be a gang, as its {later.name} pods are made only once its {later.after[0]} runs.")
    return owner


def _with_additions(spec: Obj, additions: Obj) -> Obj:
    merged = spec | additions
    if "tolerations" in additions:
        merged["tolerations"] = [*spec.get("tolerations", ()), *additions["tolerations"]]
    if "nodeSelector" in additions:
        merged["nodeSelector"] = spec.get("nodeSelector", {}) | additions["nodeSelector"]
    return replaced(merged, "priority", value=None) if "priorityClassName" in additions else merged


def _predicted_pods(owner: Workload, pod_set: workloads.PodSet, admission: PodAdmission) -> list[Pod]:
    """Predict a pod set's pods, so that actions can name them. They all have the labels of the first."""
    revision = hash_of(pod_set.template)
    shared = admission.next_pod(owner, pod_set, revision)
    first = Pod.of(owner.pod(shared, owner.replica(pod_set, 0, revision)))
    return [first.renamed(owner.replica(pod_set, i, revision).name) for i in range(pod_set.size)]


def _keys(row: JobRow, name: str) -> list[str]:
    return [f"{row.namespace}/{name}-{i}" for i in range(row.replicas)]


def _pods(row: JobRow, name: str, template: Obj) -> list[Pod]:
    uid = str(uuid.uuid5(uuid.NAMESPACE_URL, f"Job/{row.namespace}/{name}"))
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid, "controller": True}
    metadata = {
        "name": name,
        "namespace": row.namespace,
        "labels": row.labels | {QUEUE_NAME: row.queue} if row.queue else row.labels,
        "annotations": dig(template, "metadata", "annotations") | {SAFE_TO_EVICT: "false"},
        "ownerReferences": [owner],
    }
    first = Pod.of({"metadata": metadata, "spec": template["spec"], "status": {"phase": "Pending"}})
    return [first.renamed(key.partition("/")[2]) for key in _keys(row, name)]


def _error(row: JobRow, problem: str) -> InputError:
    error = InputError(f"{row.place}, column manifest: {problem}")
    error.field = "manifest"
    return error
