"""The driver or the executors of a SparkApplication: how Spark computes their resources, and the resulting pod spec."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from kubeplace.addons.operators.spark.schema import is_size, size_in_bytes
from kubeplace.core.model import CPU, MEMORY, Obj, Path, amount, dig, readable, replaced

DRIVER, EXECUTOR = "driver", "executor"
MEBIBYTE = 2**20
LOCAL_DIR = "spark-local-dir-"
# The webhook sets these over whatever the template has.
OVERRIDES = ("affinity", "priorityClassName", "schedulerName", "hostNetwork", "terminationGracePeriodSeconds")

_LANGUAGES = {"py": "Python", "R": "R", "r": "R"}
_JVM_FACTOR, _OTHER_FACTOR, _MIN_OVERHEAD = 0.1, 0.4, "384m"


class MemoryPart(NamedTuple):
    """One component of a container's memory, such as the heap or the overhead."""

    mebibytes: int
    description: str


class Role:
    def __init__(self, application_spec: Obj, name: str) -> None:
        self.name, self.application = name, application_spec
        self.fields: Obj = application_spec.get(name, {})
        self.conf: dict[str, str] = application_spec.get("sparkConf", {})
        self.template_spec: Obj = dig(self.fields, "template", "spec")
        self._language = _LANGUAGES.get(application_spec.get("mainApplicationFile", "").rpartition(".")[2])

    def setting(self, field: str, key: str | None = None) -> Any:
        """Read a setting. The role's field takes precedence over its key in sparkConf."""
        return self.fields.get(field, self.conf.get(key or f"spark.{self.name}.{field}"))

    def conf_under(self, prefix: str) -> dict[str, str]:
        return {key.removeprefix(prefix): value for key, value in self.conf.items() if key.startswith(prefix)}

    # Requests

    @property
    def cores(self) -> int:
        return int(self.setting("cores") or 1)

    @property
    def cpu_request(self) -> str:
        return str(self.setting("coreRequest", f"spark.kubernetes.{self.name}.request.cores") or self.cores)

    @property
    def cpu_limit(self) -> str | None:
        limit: str | None = self.setting("coreLimit", f"spark.kubernetes.{self.name}.limit.cores")
        return limit

    @property
    def heap(self) -> MemoryPart:
        return _part(self.setting("memory") or "1g")

    def overhead(self, heap: int) -> MemoryPart:
        if given := self.setting("memoryOverhead"):
            return _part(given, " overhead")
        is_spark_3 = self.application.get("sparkVersion", "").startswith(("2.", "3."))
        least = None if is_spark_3 else self.conf.get(f"spark.{self.name}.minMemoryOverhead")
        floor = _part(least or _MIN_OVERHEAD, " overhead, the least that Spark adds")
        factors = (
            self.conf.get(f"spark.{self.name}.memoryOverheadFactor"),
            self.conf.get("spark.kubernetes.memoryOverheadFactor"),
            self.application.get("memoryOverheadFactor"),
        )
        given = next(filter(None, factors), None)
        factor = float(given) if given else _OTHER_FACTOR if self._language else _JVM_FACTOR
        why = f" for {self._language}" if self._language and not given else ""
        share = MemoryPart(int(factor * heap), f"{factor * 100:.6g}% overhead{why}")
        return share if share.mebibytes >= floor.mebibytes else floor

    @property
    def extras(self) -> list[MemoryPart]:
        """What an executor adds beside its heap and overhead."""
        if self.name != EXECUTOR:
            return []
        extras = []
        if self._language == "Python" and (size := self.conf.get("spark.executor.pyspark.memory")):
            extras.append(_part(size, " for PySpark"))
        if is_true(self.conf.get("spark.memory.offHeap.enabled")):
            extras.append(_part(self.conf.get("spark.memory.offHeap.size", "0"), " off heap", bare_unit="b"))
        return extras

    @property
    def memory_parts(self) -> list[MemoryPart]:
        return [self.heap, self.overhead(self.heap.mebibytes), *self.extras]

    @property
    def memory_request(self) -> str:
        return f"{sum(part.mebibytes for part in self.memory_parts)}Mi"

    @property
    def memory_limit(self) -> str:
        limit: str = self.fields.get("memoryLimit", self.memory_request)
        return str(size_in_bytes(limit, "b")) if is_size(limit) else limit

    @property
    def gpus(self) -> dict[str, str]:
        gpus, setting = {}, self.conf_under(f"spark.{self.name}.resource.gpu.")
        if int(setting.get("amount", 0)) and "vendor" in setting:
            gpus[f"{setting['vendor']}/gpu"] = setting["amount"].strip()
        field = self.fields.get("gpu", {})
        if field.get("name") and field.get("quantity"):
            gpus[field["name"]] = str(field["quantity"])
        return gpus

    def origins(self) -> dict[str, str]:
        *firsts, last = (part.description for part in self.memory_parts)
        total = readable(MEMORY, amount(MEMORY, self.memory_request))
        origins = {MEMORY: f"{total} is {', '.join(firsts)} and {last}"}
        if (cpu := amount(CPU, self.cpu_request)) != self.cores * 1000:
            origins[CPU] = f"{readable(CPU, cpu)} is its coreRequest, which beats cores: {self.cores}"
        return origins

    def faults(self) -> Iterator[tuple[Path, str]]:
        if self.cpu_limit and amount(CPU, self.cpu_limit) < amount(CPU, self.cpu_request):
            path = self.path_of("coreLimit", f"spark.kubernetes.{self.name}.limit.cores")
            yield path, f"{self.cpu_limit} is below the {self.name}'s request of {self.cpu_request}."
        if amount(MEMORY, self.memory_limit) < amount(MEMORY, self.memory_request):
            yield ("spec", self.name, "memoryLimit"), f"is below the request: {self.origins()[MEMORY]}."
        gpu = f"spark.{self.name}.resource.gpu"
        if int(self.conf.get(f"{gpu}.amount", 0)) and f"{gpu}.vendor" not in self.conf:
            yield ("spec", "sparkConf", f"{gpu}.amount"), f"needs {gpu}.vendor beside it, such as nvidia.com."

    def path_of(self, field: str, key: str) -> Path:
        return ("spec", self.name, field) if field in self.fields else ("spec", "sparkConf", key)

    # The pod

    @property
    def container_name(self) -> str:
        return f"spark-kubernetes-{self.name}"

    @property
    def spark_container_index(self) -> int:
        """The position of Spark's container among the template's."""
        names = [each.get("name") for each in self.template_spec.get("containers", ())]
        return names.index(self.container_name) if self.container_name in names else 0

    @property
    def node_selector(self) -> dict[str, str]:
        return {
            **self.template_spec.get("nodeSelector", {}),
            **self.conf_under("spark.kubernetes.node.selector."),
            **self.application.get("nodeSelector", {}),
            **self.conf_under(f"spark.kubernetes.{self.name}.node.selector."),
            **self.fields.get("nodeSelector", {}),
        }

    def pod_spec(self) -> Obj:
        """Build the pod spec, with Spark's container first."""
        others = list(self.template_spec.get("containers", ()))
        own = others.pop(self.spark_container_index) if others else {"name": self.container_name}
        spec = self.template_spec | {
            "containers": [self._spark_container(own), *others, *self.fields.get("sidecars", ())],
            "initContainers": [*self.template_spec.get("initContainers", ()), *self.fields.get("initContainers", ())],
            "tolerations": [*self.template_spec.get("tolerations", ()), *self.fields.get("tolerations", ())],
            "nodeSelector": self.node_selector,
            "volumes": self._volumes(),
            "restartPolicy": "Never",
        }
        if scheduler := self._shared_setting("scheduler.name"):
            spec["schedulerName"] = scheduler
        spec |= {field: self.fields[field] for field in OVERRIDES if field in self.fields}
        if self._has_host_network:  # the webhook never turns it off
            spec["hostNetwork"] = True
        if "podSecurityContext" in self.fields:
            spec["securityContext"] = self.fields["podSecurityContext"]
        if self.application.get("batchScheduler"):
            spec["schedulerName"] = self.application["batchScheduler"]
        return {field: value for field, value in spec.items() if value not in ([], {})}

    def _shared_setting(self, key: str) -> str | None:
        return self.conf.get(f"spark.kubernetes.{self.name}.{key}") or self.conf.get(f"spark.kubernetes.{key}")

    def _spark_container(self, written: Obj) -> Obj:
        requests = {CPU: self.cpu_request, MEMORY: self.memory_request}
        limits = {MEMORY: self.memory_limit, **({CPU: self.cpu_limit} if self.cpu_limit else {}), **self.gpus}
        resources = {
            "requests": dig(written, "resources", "requests") | requests,
            "limits": dig(written, "resources", "limits") | limits,
        }
        image = self.fields.get("image") or self.application.get("image") or self._shared_setting("container.image")
        added: Obj = {key: value for key, value in self.fields.items() if key in ("securityContext", "lifecycle")}
        if self._has_host_network:  # elsewhere a container's ports do not bear on placement
            ports = [*self._own_ports(), *self.fields.get("ports", ()), *written.get("ports", ())]
            added["ports"] = list({port.get("containerPort"): port for port in ports}.values())
        return written | added | {"image": image or written.get("image") or "spark", "resources": resources}

    @property
    def _has_host_network(self) -> bool:
        return bool(self.fields.get("hostNetwork") or self.template_spec.get("hostNetwork"))

    def _own_ports(self) -> list[Obj]:
        """The ports that Spark declares. It leaves out one that is set to 0, which means any."""
        ports = {"spark.blockManager.port": "7079"}
        if self.name == DRIVER:
            block_manager = self.conf.get("spark.blockManager.port", "7079")
            ports = {
                "spark.driver.port": "7078",
                "spark.driver.blockManager.port": block_manager,
                "spark.ui.port": "4040",
            }
        numbers = (int(self.conf.get(key, default)) for key, default in ports.items())
        return [{"containerPort": number} for number in numbers if number]

    def _volumes(self) -> list[Obj]:
        mounted = {mount.get("name") for mount in self.fields.get("volumeMounts", ())}
        volumes = [
            *self.template_spec.get("volumes", ()),
            *(volume for volume in self.application.get("volumes", ()) if volume.get("name") in mounted),
            *self._claimed_volumes(),
            *self._path_volumes(),
        ]
        if not any(volume.get("name", "").startswith(LOCAL_DIR) for volume in volumes):
            volumes.append({"name": f"{LOCAL_DIR}1", "emptyDir": {}})
        return volumes

    def _path_volumes(self) -> Iterator[Obj]:
        for key, path in self.conf_under(f"spark.kubernetes.{self.name}.volumes.").items():
            if match := re.fullmatch(r"(hostPath|nfs)\.(.+)\.options\.path", key):
                yield {"name": match[2], match[1]: {"path": path}}

    def _claimed_volumes(self) -> Iterator[Obj]:
        """Yield the PVC volumes in sparkConf. An OnDemand claim is created per pod, like an ephemeral volume's."""
        options = self.conf_under(f"spark.kubernetes.{self.name}.volumes.persistentVolumeClaim.")
        for key, claim in options.items():
            if not (match := re.fullmatch(r"(.+)\.options\.claimName", key)):
                continue
            name = match[1]
            if claim != "OnDemand" and "SPARK_EXECUTOR_ID" not in claim:
                yield {"name": name, "persistentVolumeClaim": {"claimName": claim}}
                continue
            size = options.get(f"{name}.options.sizeLimit", "1Gi")
            spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
            spec = replaced(spec, "storageClassName", value=options.get(f"{name}.options.storageClass"))
            yield {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}


def is_true(setting: str | None) -> bool:
    return (setting or "").strip().lower() == "true"


def _part(size: str, purpose: str = "", bare_unit: str = "m") -> MemoryPart:
    with_unit = size.strip() + bare_unit if size.strip().isdecimal() else size.strip()
    return MemoryPart(size_in_bytes(size, bare_unit) // MEBIBYTE, with_unit + purpose)
