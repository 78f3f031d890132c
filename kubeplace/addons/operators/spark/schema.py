"""The schema of SparkApplication. sparkConf may hold credentials, so only the settings that affect a pod are kept."""

import re
from collections.abc import Iterator
from typing import Any

from kubeplace.core.model import Obj, Path
from kubeplace.core.schema import (
    Check,
    Fault,
    Finding,
    Findings,
    Reader,
    between,
    checks,
    count,
    custom_resource,
    flag,
    integer,
    key_text,
    map_of,
    one_of,
    parts,
    pod,
    quantity,
    quoted,
    ruled,
    string,
    struct,
    structs,
    text,
)

_SIZE = re.compile(r"([0-9]{1,15})(b|[kmgtp]b?)?")
_annotations = parts.metadata_with(text).fields["annotations"] or map_of(text)


def is_size(size: str) -> bool:
    return bool(_SIZE.fullmatch(size.strip().lower()))


def size_in_bytes(size: str, bare_unit: str = "m") -> int:
    """Parse a size as Spark does: ``4g`` is 4 GiB. `bare_unit` is the unit of a number with no suffix."""
    match = _SIZE.fullmatch(size.strip().lower())
    assert match, "sizes are checked at load"
    return int(match[1]) << 10 * "bkmgtp".index((match[2] or bare_unit)[0])


def _validated_text(check: Check) -> Reader:
    """A reader for text that is used in arithmetic, and so is dropped unless it passes the check."""

    def read(value: Any, path: Path, findings: Findings) -> Any:
        kept = text.read(value, path, findings)
        if kept is not None and (problem := check(kept)):
            findings.append(Finding(path, problem, Fault.UNREADABLE))
            return None
        return kept

    return Reader(read)


def _size_problem(size: str) -> str | None:
    if is_size(size):
        return None
    hint = "Write a whole number and k, m, g or t, like 512m or 4g."
    if match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) *([mgt])(?:i|ib|b)?", size.strip().lower()):
        mebibytes = round(float(match[1]) * 1024 ** "mgt".index(match[2]))
        valid = match[1] + match[2] if match[1].isdecimal() else f"{mebibytes}m"
        hint = f"Did you mean {valid}?"
    return f"{quoted(size)} is no size that Spark takes. {hint}"


def _matching(pattern: str, wanted: str) -> Reader:
    def check(value: str) -> str | None:
        return None if re.fullmatch(pattern, value.strip(), re.IGNORECASE) else f"{quoted(value)} is not {wanted}."

    return _validated_text(check)


def _read_memory_limit(value: Any, path: Path, findings: Findings) -> Any:
    """The operator takes Spark's sizes here, and Kubernetes' quantities too."""
    return value if isinstance(value, str) and is_size(value) else quantity.read(value, path, findings)


def _read_file_name(value: Any, path: Path, findings: Findings) -> Any:
    """Keep only the file extension, since the rest of a URL may hold a password or a token."""
    if (url := text.read(value, path, findings)) is None:
        return None
    return "application" + next((ending for ending in (".py", ".R", ".r", ".jar") if url.endswith(ending)), "")


_size = _validated_text(_size_problem)
_whole = _matching("[0-9]{1,9}", "a whole number")
_positive = _matching("0*[1-9][0-9]{0,8}", "a whole number above 0")
_factor = _matching(r"[0-9]{1,3}(\.[0-9]*)?|\.[0-9]+", "a factor like 0.25")
_ROLE = "(driver|executor)"
_CLAIM = rf"kubernetes\.{_ROLE}\.volumes\.persistentVolumeClaim\.[^.]+\.options"
_SETTINGS = {
    rf"{_ROLE}\.(memory|memoryOverhead|minMemoryOverhead)|executor\.pyspark\.memory|memory\.offHeap\.size": _size,
    rf"{_ROLE}\.cores|kubernetes\.allocation\.batch\.size": _positive,
    rf"executor\.instances|dynamicAllocation\.(min|max|initial)Executors|{_ROLE}\.resource\.gpu\.amount": _whole,
    r"(driver|executor|kubernetes)\.memoryOverheadFactor": _factor,
    r"(dynamicAllocation|memory\.offHeap)\.enabled": _matching("true|false", "true or false"),
    rf"kubernetes\.{_ROLE}\.(request|limit)\.cores|{_CLAIM}\.sizeLimit": quantity,
    rf"kubernetes\.({_ROLE}\.)?node\.selector\..+|kubernetes\.{_ROLE}\.label\..+": parts.label_value,
    rf"kubernetes\.({_ROLE}\.)?(scheduler\.name|container\.image)|{_CLAIM}\.(claimName|storageClass)": text,
    rf"{_ROLE}\.resource\.gpu\.vendor|kubernetes\.driver\.pod\.name": parts.name,
    rf"kubernetes\.{_ROLE}\.annotation\.(cluster-autoscaler\.kubernetes\.io|karpenter\.sh)/.+": text,
    rf"kubernetes\.{_ROLE}\.volumes\.(hostPath|nfs)\.[^.]+\.options\.path": text,
    r"(driver|ui|(driver\.)?blockManager)\.port": _whole,
    rf"kubernetes\.{_ROLE}\.podTemplateFile": Reader(_read_file_name),
}
_KEYS = [(re.compile(rf"spark\.(?:{pattern})"), reader) for pattern, reader in _SETTINGS.items()]
_any_settings = map_of(Reader(lambda value, *_: value))


def _read_settings(value: Any, path: Path, findings: Findings) -> Any:
    settings = _any_settings.read(value, path, findings)
    kept = {}
    for key, given in (settings or {}).items():
        reader = next((reader for pattern, reader in _KEYS if pattern.fullmatch(key_text(key))), None)
        if reader and (setting := reader.read(given, (*path, key), findings)) is not None:
            kept[key] = setting
    return None if settings is None else kept


def _role(dropped: str, **fields: Reader) -> Reader:
    return struct(
        "",
        "configMaps dnsConfig env envFrom envSecretKeyRefs envVars hostAliases javaOptions lifecycle podSecurityContext"
        f" secrets securityContext serviceAccount shareProcessNamespace {dropped}",
        template=pod.partial_template,
        image=text,
        cores=between(1),
        coreRequest=quantity,
        coreLimit=quantity,
        memory=_size,
        memoryOverhead=_size,
        memoryLimit=Reader(_read_memory_limit),
        gpu=struct("name", name=string(checks.container_resource), quantity=count),
        labels=parts.labels,
        annotations=_annotations,
        nodeSelector=parts.labels,
        affinity=pod.affinity,
        tolerations=parts.tolerations,
        priorityClassName=parts.name,
        schedulerName=text,
        sidecars=pod.containers,
        initContainers=pod.containers,
        volumeMounts=structs("name", None, name=text, mountPath=text),
        hostNetwork=flag,
        ports=structs("containerPort", "name", containerPort=between(1, 65535), protocol=text),
        terminationGracePeriodSeconds=integer,
        **fields,
    )


def _one_node_selector(spec: Obj) -> Iterator[Finding]:
    for role in ("driver", "executor"):
        if "nodeSelector" in spec and "nodeSelector" in spec.get(role, ()):
            yield Finding((role, "nodeSelector"), "cannot be set beside spec.nodeSelector. Keep one of them.")


_spec = struct(
    "",
    "arguments batchSchedulerOptions deps driverIngressOptions driverPodDisruptionBudget failureRetries hadoopConf"
    " hadoopConfigMap imagePullPolicy imagePullSecrets mainClass monitoring proxyUser pythonVersion retryInterval"
    " sparkConfigMap sparkUIOptions timeToLiveSeconds",
    type=one_of("", "Java", "Python", "Scala", "R"),
    mode=one_of("", "cluster", "client"),
    sparkVersion=text,
    image=text,
    mainApplicationFile=Reader(_read_file_name),
    suspend=flag,
    sparkConf=Reader(_read_settings),
    memoryOverheadFactor=_factor,
    nodeSelector=parts.labels,
    batchScheduler=text,
    volumes=pod.all_volumes,
    driver=_role("kubernetesMaster serviceAnnotations serviceLabels", podName=parts.name),
    executor=_role("deleteOnTermination", instances=between(1)),
    dynamicAllocation=struct(
        "",
        "shuffleTrackingEnabled shuffleTrackingTimeout",
        enabled=flag,
        minExecutors=count,
        initialExecutors=count,
        maxExecutors=count,
    ),
    restartPolicy=struct(
        "",
        "onSubmissionFailureRetries onSubmissionFailureRetryInterval",
        type=one_of("", "Never", "OnFailure", "Always"),
        onFailureRetries=count,
        onFailureRetryInterval=count,
    ),
)

KINDS = {
    "SparkApplication": custom_resource(
        "sparkoperator.k8s.io",
        "v1beta2",
        "sparkapplications",
        namespaced=True,
        required="spec",
        spec=ruled(_spec, _one_node_selector),
        status=struct("", None, applicationState=struct("", None, state=text), executionAttempts=count),
    )
}
