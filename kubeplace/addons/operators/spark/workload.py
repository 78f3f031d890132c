"""SparkApplications: a driver, which makes the executors once it runs."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from kubeplace.addons.operators.spark.edits import with_pod_spec
from kubeplace.addons.operators.spark.role import DRIVER, EXECUTOR, Role, is_true
from kubeplace.core.model import NOT_REPLACED, Labels, Note, Obj, Path, dig, is_stored, replaced, suffix
from kubeplace.core.workloads import Operated, PodSet, Replica
from kubeplace.errors import InputError

EXECUTOR_ID = "spark-exec-id"
_ROLE = "spark-role"
_ENDED = ("COMPLETED", "SUCCEEDING", "FAILED", "FAILING", "SUBMISSION_FAILED")


class SparkApplication(Operated):
    can_deadlock: ClassVar[bool] = True
    deadlock: ClassVar[tuple[str, str]] = (
        "{} Spark drivers take all the room, and no executor starts",
        "Run fewer at once, with a Kueue queue or a quota on drivers, or give the drivers nodes of their own.",
    )
    name_label: ClassVar[str] = "sparkoperator.k8s.io/app-name"
    index_labels: ClassVar[tuple[str, ...]] = (EXECUTOR_ID,)
    has_fixed_indexes: ClassVar[bool] = False
    dispensable_set: ClassVar[str] = EXECUTOR
    failed_status: ClassVar[Obj] = {"applicationState": {"state": "FAILED"}}

    def _pod_sets(self) -> Iterator[PodSet]:
        yield PodSet(DRIVER, 1, self._template(DRIVER), ("spec", DRIVER))
        executors = max(self._executor_counts().values(), default=0)
        yield PodSet(EXECUTOR, executors, self._template(EXECUTOR), ("spec", EXECUTOR), after=(DRIVER,))

    def _template(self, name: str) -> Obj:
        role = Role(self.spec, name)
        written = dig(role.fields, "template", "metadata")
        labels = {
            **written.get("labels", {}),
            **role.conf_under(f"spark.kubernetes.{name}.label."),
            **{key: value for key, value in self.labels.items() if not key.startswith("kueue.x-k8s.io/")},
            **role.fields.get("labels", {}),
            self.name_label: self.name,
            "sparkoperator.k8s.io/launched-by-spark-operator": "true",
            "spark-app-name": self.name,
            "spark-app-selector": f"spark-{suffix(self.reference, length=32)}",
            _ROLE: name,
        }
        annotations = {
            **written.get("annotations", {}),
            **role.conf_under(f"spark.kubernetes.{name}.annotation."),
            **role.fields.get("annotations", {}),
        }
        return {"metadata": {"labels": labels, "annotations": annotations}, "spec": role.pod_spec()}

    def _executor_counts(self) -> dict[Path, int]:
        """The settings that give a number of executors, by path. The largest is the initial number."""
        role = Role(self.spec, EXECUTOR)
        counts = {}
        if (instances := role.setting("instances")) is not None:
            counts[role.path_of("instances", "spark.executor.instances")] = int(instances)
        elif not dig(self.spec, "dynamicAllocation").get("enabled"):  # the operator ignores the key in sparkConf
            counts["spec", EXECUTOR] = 1
        return counts | self._dynamic("minExecutors") | self._dynamic("initialExecutors")

    @property
    def _is_dynamic(self) -> bool:
        in_conf = is_true(dig(self.spec, "sparkConf").get("spark.dynamicAllocation.enabled"))
        return in_conf or bool(dig(self.spec, "dynamicAllocation").get("enabled"))

    def _dynamic(self, field: str) -> dict[Path, int]:
        """A dynamic allocation setting, keyed by its path. Empty if it is not in force."""
        fields, conf, key = dig(self.spec, "dynamicAllocation"), dig(self.spec, "sparkConf"), _key(field)
        if fields.get("enabled") and field in fields:
            return {("spec", "dynamicAllocation", field): fields[field]}
        return {("spec", "sparkConf", key): int(conf[key])} if self._is_dynamic and key in conf else {}

    def is_elastic(self, pod_set: PodSet) -> bool:
        return pod_set.name == EXECUTOR and self._is_dynamic

    def progress_rate(self, made: Mapping[str, int], ready: Mapping[str, int]) -> float:
        """The rate of progress: the share of executors that are ready, since Spark works with those it gets."""
        if not ready.get(DRIVER):
            return 0
        if not self.pod_set(EXECUTOR).size and not made.get(EXECUTOR):
            return 1
        return ready.get(EXECUTOR, 0) / max(made.get(EXECUTOR, 0), 1)

    def set_name(self, labels: Labels) -> str:
        return labels.get(_ROLE, DRIVER)

    @property
    def is_finished(self) -> bool:
        return dig(self.status, "applicationState").get("state") in _ENDED

    @property
    def retries(self) -> float:
        """How many more times the operator would resubmit it after it loses its driver."""
        policy = self.spec.get("restartPolicy", {})
        if policy.get("type") == "Always":
            return float("inf")
        used = max(self.status.get("executionAttempts", 1) - 1, 0)
        return int(policy.get("onFailureRetries", 0) - used) if policy.get("type") == "OnFailure" else 0

    def marks(self, labels: Labels) -> dict[str, str]:
        ends_application = self.set_name(labels) == DRIVER and self.retries <= 0
        return super().marks(labels) | ({NOT_REPLACED: "true"} if ends_application else {})

    def replica(self, pod_set: PodSet, index: int, revision: str) -> Replica:
        driver = Role(self.spec, DRIVER).setting("podName", "spark.kubernetes.driver.pod.name") or f"{self.name}-driver"
        if pod_set.name == DRIVER:
            return Replica(f"{driver}-{index + 1}" if index else driver)  # an ended driver may still have the name
        number = str(index + 1)
        return Replica(f"{self.name}-exec-{number}", {EXECUTOR_ID: number}, self.owner_reference("v1", "Pod", driver))

    def origins(self, pod_set: PodSet) -> dict[str, str]:
        return Role(self.spec, pod_set.name).origins()

    def faults(self) -> Iterator[tuple[Path, str]]:
        for name in (DRIVER, EXECUTOR):
            yield from Role(self.spec, name).faults()
        for most in self._dynamic("maxExecutors").values():
            for path, executors in self._executor_counts().items():
                if executors > most:
                    yield path, f"{executors} is above maxExecutors, which is {most}, so the driver would fail."

    def notes(self) -> Iterator[Note]:
        yield from super().notes()
        if self.spec.get("mode") == "client":
            yield self._not_checked("in client mode its driver is no pod of its own, though it is counted as one.")
        for name in (DRIVER, EXECUTOR):
            if (key := f"spark.kubernetes.{name}.podTemplateFile") in dig(self.spec, "sparkConf"):
                yield self._not_checked(f"the file in {key} is not read. Put its text under {name}.template.")
        if self._is_dynamic and self.makes_pods and not is_stored(self.manifest):
            most = "".join(f", up to {most}" for most in self._dynamic("maxExecutors").values())
            text = f"{self.reference} is counted with its first executors. Dynamic allocation may add more{most}."
            yield Note(text, scope=self.reference)

    def written_spec(self, pod_set: PodSet) -> Obj:
        spec: Obj = pod_set.template["spec"]
        return spec

    def with_spec(self, pod_set: PodSet, spec: Obj) -> Obj:
        return self.manifest | {"spec": with_pod_spec(self.spec, pod_set.name, spec)}

    def _scalable(self) -> list[str]:
        return [EXECUTOR]

    def _scaled(self, pod_set: str, replicas: int) -> Obj:
        """Set the number of executors, and widen the bounds of dynamic allocation if they would not allow it."""
        if not replicas and not dig(self.spec, "dynamicAllocation").get("enabled"):
            raise InputError(f"{self.reference} needs at least one executor.", field="replicas")
        floors = self._dynamic("minExecutors") | self._dynamic("initialExecutors")
        moved = [path for path, least in floors.items() if least > replicas]
        moved += [path for path, most in self._dynamic("maxExecutors").items() if most < replicas]
        manifest = replaced(self.manifest, "spec", EXECUTOR, "instances", value=replicas or None)
        if not replicas and "spark.executor.instances" in dig(self.spec, "sparkConf"):
            moved.append(("spec", "sparkConf", "spark.executor.instances"))
        for path in moved:
            manifest = replaced(manifest, *map(str, path), value=str(replicas) if "sparkConf" in path else replicas)
        return manifest


def _key(field: str) -> str:
    return f"spark.dynamicAllocation.{field}"
