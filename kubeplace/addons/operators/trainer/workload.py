"""A TrainJob is the JobSet of its runtime, with the job's own size, resources and patches."""

from collections.abc import Iterator
from typing import Any

from kubeplace.addons.operators.jobset import JobSet
from kubeplace.addons.operators.trainer.schema import CLUSTER_RUNTIME
from kubeplace.core.model import Note, NoteKind, Obj, Path, Store, dig, is_stored, replaced
from kubeplace.core.workloads import PodSet
from kubeplace.errors import InputError

_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
_NODE = "node"  # the name of the container that trains, and of MPI's workers
_MANAGER = "kubeplace.dev/edit"
_POD_TEMPLATE = ("template", "spec", "template")
_PATCHED_JOBS = ("trainingRuntimeSpec", "template", "spec", "replicatedJobs")
_PATCHABLE = ("serviceAccountName", "nodeSelector", "affinity", "tolerations", "volumes", "schedulingGates")


class TrainJob(JobSet):
    """`spec` and `status` are those of the JobSet that it generates. `written` is the TrainJob's own spec."""

    def __init__(self, manifest: Obj, store: Store | None = None) -> None:
        super().__init__(manifest, store)
        self.written = self.spec
        self._runtime: Obj = dig(store.find(self._runtime_reference) if store else None, "spec")
        self._policy: Obj = self._runtime.get("mlPolicy", {})
        jobset = dig(self._runtime, "template", "spec")
        self.spec = jobset | {"replicatedJobs": [self._job(job) for job in jobset.get("replicatedJobs", ())]}
        self.status = self.status | {"replicatedJobsStatus": self.status.get("jobsStatus", ())}

    @property
    def _runtime_reference(self) -> str:
        reference = dig(self.written, "runtimeRef")
        kind, name = reference.get("kind", CLUSTER_RUNTIME), reference.get("name")
        return f"{kind}/{name}" if kind == CLUSTER_RUNTIME else f"{kind}/{self.namespace}/{name}"

    @property
    def depends_on(self) -> str | None:
        """Its runtime, until it has started. After that, changes to the runtime do not affect it."""
        return None if is_stored(self.manifest) and not self.is_suspended else self._runtime_reference

    @property
    def adopts(self) -> bool:
        """If its runtime is not loaded, it leaves its pods to its JobSet, which has their templates."""
        return bool(self._runtime)

    @property
    def is_finished(self) -> bool:
        return self._has_condition("Complete", "Failed")

    # Its JobSet

    def _job(self, job: Obj) -> Obj:
        for _, name, patch in self._patches():
            job = _merged(job, patch) if name == job.get("name") else job
        containers = [self._container(job, each) for each in dig(job, *_POD_TEMPLATE, "spec", "containers")]
        job = replaced(job, *_POD_TEMPLATE, "spec", "containers", value=containers)
        size = self._size(job)
        spec = job["template"]["spec"] | {"parallelism": size, "completions": size}
        return replaced(job, "template", "spec", value=spec) | ({"replicas": 1} if _step(job) else {})

    def _patches(self) -> Iterator[tuple[Path, str, Obj]]:
        """Yield each patch of a replicated job as its path, the job's name and the patch."""
        for field in ("podSpecOverrides", "podTemplateOverrides"):
            for i, override in enumerate(self.written.get(field, ())):
                own = replaced(override, "targetJobs", value=None)
                patch = replaced({}, *_POD_TEMPLATE, value={"spec": own} if field == "podSpecOverrides" else own)
                yield from ((("spec", field, i), job.get("name", ""), patch) for job in override.get("targetJobs", ()))
        for i, entry in enumerate(self.written.get("runtimePatches", ())):
            for job in dig(entry, *_PATCHED_JOBS):
                yield ("spec", "runtimePatches", i), job.get("name", ""), job

    def _container(self, job: Obj, container: Obj) -> Obj:
        trainer = dig(self.written, "trainer")
        if container.get("name") != _NODE:
            return container
        if _step(job) == "trainer" and "image" in trainer:
            container = container | {"image": trainer["image"]}
        if self._is_trainer(job) and "resourcesPerNode" in trainer:
            container = container | {"resources": _merged(container.get("resources", {}), trainer["resourcesPerNode"])}
        return container

    def _is_trainer(self, job: Obj) -> bool:
        """Whether its pods get `resourcesPerNode`."""
        return _step(job) == "trainer" or (self._launcher_is_node and job.get("name") == _NODE)

    @property
    def _launcher_is_node(self) -> bool:
        return bool(dig(self._policy, "mpi").get("runLauncherAsNode"))

    def _is_sized_by_nodes(self, job: Obj) -> bool:
        return job.get("name") == _NODE if "mpi" in self._policy else _step(job) == "trainer"

    def _size(self, job: Obj) -> int:
        nodes: int | None = dig(self.written, "trainer").get("numNodes")
        if nodes is not None and self._is_sized_by_nodes(job):
            return max(nodes - 1, 1) if self._launcher_is_node else nodes
        if _step(job) == "trainer" and "mlPolicy" in self._runtime:
            return int(self._policy.get("numNodes", 1))
        return int(dig(job, "template", "spec").get("parallelism", 1))

    # Validation and notes

    def faults(self) -> Iterator[tuple[Path, str]]:
        yield from ((("metadata", "name"), problem) for _, problem in super().faults())
        for path, name, _ in self._patches():
            if self._runtime and name not in self._jobs:
                yield path, f"is for the job {name!r}, and its runtime has only {', '.join(self._jobs)}."

    def notes(self) -> Iterator[Note]:
        if not self._runtime and not (self.store and self.store.find(f"JobSet/{self.namespace}/{self.name}")):
            text = f"{self.reference} takes its pods from {self._runtime_reference}, which is not loaded."
            yield Note(text, NoteKind.PODS_NOT_MODELLED, self.reference)
        if self._runtime.get("podGroupPolicy"):
            yield self._not_checked("its runtime's podGroupPolicy is for a gang scheduler, which is not modelled.")
        if "flux" in self._policy:
            yield self._not_checked("what Flux adds to its pods is not modelled.")
        patched = (dig(entry, "trainingRuntimeSpec", "template") for entry in self.written.get("runtimePatches", ()))
        for template in (dig(self._runtime, "template"), *patched):
            own = {"metadata": self.manifest["metadata"] | template.get("metadata", {})}
            yield from JobSet(own | {"kind": self.manifest["kind"]}).notes() if "metadata" in template else ()
        yield from super().notes()

    # Edits

    def _scalable(self) -> list[str]:
        return [name for name, job in self._jobs.items() if self._is_sized_by_nodes(job)]

    def _scaled(self, pod_set: str, replicas: int) -> Obj:
        return replaced(self.manifest, "spec", "trainer", "numNodes", value=replicas + self._launcher_is_node)

    def written_spec(self, pod_set: PodSet) -> Obj:
        spec: Obj = dig(self._jobs[pod_set.name], *_POD_TEMPLATE, "spec")
        return spec

    def with_spec(self, pod_set: PodSet, spec: Obj) -> Obj:
        """Other jobs share the runtime, so the change goes into the TrainJob, which can only add and override."""
        old, manifest = self.written_spec(pod_set), self.manifest
        for container in (each for each in spec["containers"] if each not in old["containers"]):
            if container["name"] == _NODE and self._is_trainer(self._jobs[pod_set.name]):
                manifest = replaced(manifest, "spec", "trainer", "resourcesPerNode", value=container.get("resources"))
        if changed := {field: spec.get(field) for field in _PATCHABLE if spec.get(field) != old.get(field)}:
            manifest = manifest | {"spec": _with_patch(manifest["spec"], pod_set.name, changed)}
        result = TrainJob(manifest, self.store).written_spec(pod_set)
        if fields := [field for field in (*result, *spec) if (result.get(field) or None) != (spec.get(field) or None)]:
            problem = f"cannot make that change to the {fields[0]} of its {pod_set.name} pods"
            raise InputError(f"{self.reference} {problem}. Change {self._runtime_reference}, or the job's own patch.")
        return manifest


def _step(job: Obj) -> str:
    return str(dig(job, "template", "metadata", "labels").get(_STEP, ""))


def _merged(base: Obj, patch: Obj) -> Obj:
    """A strategic merge patch: maps merge, and so do containers, volumes and gates by name. [] changes nothing."""
    merged: dict[str, Any] = dict(base)
    for key, value in patch.items():
        if isinstance(value, dict):
            merged[key] = _merged(base.get(key, {}), value)
        elif key in ("volumes", "schedulingGates"):
            merged[key] = list({each.get("name"): each for each in (*base.get(key, ()), *value)}.values())
        elif key in ("containers", "initContainers"):
            patches = {each.get("name"): each for each in value}
            if key in base:
                merged[key] = [_merged(each, patches.get(each.get("name"), {})) for each in base[key]]
        elif value != []:
            merged[key] = value
    return merged


def _with_patch(spec: Obj, job: str, changed: Obj) -> Obj:
    """Add a patch in the form that the job already uses, or else as runtimePatches (Trainer 2.2 and later).

    An entry that an earlier edit added to runtimePatches is extended.
    """
    changed = {field: value for field, value in changed.items() if value}
    if "podSpecOverrides" in spec:
        return spec | {"podSpecOverrides": [*spec["podSpecOverrides"], {"targetJobs": [{"name": job}], **changed}]}
    if "podTemplateOverrides" in spec:
        override = {"targetJobs": [{"name": job}], "spec": changed}
        return spec | {"podTemplateOverrides": [*spec["podTemplateOverrides"], override]}
    patches = {entry.get("manager"): entry for entry in spec.get("runtimePatches", ())}
    jobs = {each["name"]: each for each in dig(patches.get(_MANAGER), *_PATCHED_JOBS)}
    earlier = dig(jobs.get(job), *_POD_TEMPLATE, "spec")
    jobs[job] = replaced({"name": job}, *_POD_TEMPLATE, "spec", value=earlier | changed)
    patches[_MANAGER] = replaced({"manager": _MANAGER}, *_PATCHED_JOBS, value=list(jobs.values()))
    return spec | {"runtimePatches": list(patches.values())}
