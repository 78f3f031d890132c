"""Pod Security admission: whether a manifest's pods meet the level that their namespace enforces.

The fields that it reads are dropped at load, so a manifest is judged as it was written. A custom resource gets those
fields back, and is judged by the pods that its operator would then make. A breach makes the answer "not checked"
rather than "stuck": exemptions are in the API server's own settings, and a webhook may fill in a field.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from kubeplace.core import workloads
from kubeplace.core.admission.security_fields import APPARMOR_ANNOTATION, with_security_fields
from kubeplace.core.model import (
    KubernetesVersion,
    Note,
    NoteKind,
    Obj,
    Ref,
    Store,
    dig,
    fingerprint,
    nearest_version,
    reference_to,
)

POD_SECURITY = "PodSecurity"
LEVELS = ("privileged", "baseline", "restricted")
_ENFORCE = "pod-security.kubernetes.io/enforce"
_ENFORCE_VERSION = f"{_ENFORCE}-version"
_MAX_CACHED = 10_000

_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
_SYSCTLS = (
    *("kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports"),
    *("net.ipv4.ip_unprivileged_port_start", "net.ipv4.ping_group_range", "net.ipv4.tcp_fin_timeout"),
    *("net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes", "net.ipv4.tcp_keepalive_time"),
    *("net.ipv4.tcp_rmem", "net.ipv4.tcp_syncookies", "net.ipv4.tcp_wmem"),
)
_VOLUME_FIELDS = (
    *("name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim"),
    *("projected", "secret"),
)
_SELINUX_TYPES = (None, "", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")
_CONFINING = ("RuntimeDefault", "Localhost")
_HANDLERS = (
    ("livenessProbe",),
    ("readinessProbe",),
    ("startupProbe",),
    ("lifecycle", "postStart"),
    ("lifecycle", "preStop"),
)


def policy_version(store: Store, namespace: str) -> KubernetesVersion:
    """The version whose rules a namespace enforces: the cluster's, unless it is pinned to an earlier one."""
    pinned = re.fullmatch(r"v1\.([0-9]{1,3})", store.namespace_labels(namespace).get(_ENFORCE_VERSION, ""))
    return nearest_version(int(pinned[1])) if pinned and int(pinned[1]) < store.version.minor else store.version


def breaches(written: Obj, version: KubernetesVersion, owner: workloads.Workload | None = None) -> dict[str, str]:
    """For each level that the pods of a manifest do not meet, the first reason. `owner` is the manifest as loaded."""
    if owner and owner.is_custom and owner.template_source == owner.reference:
        pod_sets = workloads.of(with_security_fields(owner.manifest, written), owner.store).pod_sets
        return _first_breaches([{"spec": {}} | pod_set.template for pod_set in pod_sets], version)
    templates = list(_templates(written))
    return _first_breaches(templates, version) if templates else {"restricted": "it holds no pod template to judge"}


def _first_breaches(templates: list[Obj], version: KubernetesVersion) -> dict[str, str]:
    if baseline := next((breach for each in templates for breach in _baseline(each, version)), None):
        return {"baseline": baseline, "restricted": baseline}
    restricted = next((breach for each in templates for breach in _restricted(each["spec"], version)), None)
    return {"restricted": restricted} if restricted else {}


class _BreachCache:
    """Caches the breaches of identical pods, since replicas make up most of a long list of manifests."""

    def __init__(self) -> None:
        self._known: dict[bytes, dict[str, str]] = {}

    def of(self, pod: Obj, version: KubernetesVersion) -> dict[str, str]:
        try:
            key = fingerprint((pod.get("spec"), _at(pod, "metadata", "annotations"), version.minor))
        except ValueError:  # a field that is dropped at load may hold any Python object
            return _first_breaches([pod], version)
        if key not in self._known:
            if len(self._known) > _MAX_CACHED:
                self._known.clear()
            self._known[key] = _first_breaches([pod], version)
        return self._known[key]


def enforced_level(store: Store, namespace: str) -> str:
    """Return the namespace's level. Like Kubernetes, treat an unknown level as restricted."""
    level = dig(store.all("Namespace").get(namespace, {}), "metadata", "labels").get(_ENFORCE, "privileged")
    return level if level in LEVELS else "restricted"


def update_notes(store: Store, written: dict[str, Obj]) -> None:
    """Replace the Pod Security notes on the pods and workloads that were just loaded, or whose templates were."""
    applied = {reference_to(manifest): manifest for manifest in workloads.with_pods(store, written.values())}
    for owner in workloads.dependents(store):
        if owner.template_source != owner.reference and owner.template_source in written:
            applied[owner.reference] = written[owner.template_source]
        elif owner.depends_on in written and not workloads.find(store, owner.depends_on):  # as a TrainJob's runtime
            applied.setdefault(owner.reference, owner.manifest)
    store.notes = [note for note in store.notes if note.missing != POD_SECURITY or note.scope not in applied]
    pods = _BreachCache()
    for reference, manifest in applied.items():
        if enforced_level(store, namespace := manifest["metadata"]["namespace"]) != "privileged":
            version, maker = policy_version(store, namespace), workloads.find(store, reference)
            found = pods.of(manifest, version) if manifest["kind"] == "Pod" else breaches(manifest, version, maker)
            store.notes += notes_on(store, reference, found)


def notes_on(store: Store, reference: str, by_level: dict[str, str]) -> list[Note]:
    """Return the note for a manifest with these breaches, or nothing if its namespace allows them."""
    level = enforced_level(store, Ref.of(reference).namespace)
    if level not in by_level:
        return []
    text = (
        f"Pod Security would refuse {reference} unless it is exempt or a webhook fixes it:"
        f" its namespace enforces {level}, and {by_level[level]}."
    )
    return [Note(text, NoteKind.NOT_CHECKED, reference, missing=POD_SECURITY)]


def _baseline(template: Obj, version: KubernetesVersion) -> Iterator[str]:
    spec = template["spec"]
    yield from (f"it sets {field}" for field in ("hostNetwork", "hostPID", "hostIPC") if spec.get(field))
    if any(_at(volume, "hostPath") is not None for volume in _list(spec, "volumes")):
        yield "it has a hostPath volume"
    for sysctl in _list(spec, "securityContext", "sysctls"):
        if _at(sysctl, "name") not in _SYSCTLS + version.more_safe_sysctls:
            yield f"it sets the sysctl {_at(sysctl, 'name')}"
    annotations = _at(template, "metadata", "annotations")
    for key, profile in annotations.items() if isinstance(annotations, Mapping) else ():
        is_confining = profile in (None, "", "runtime/default") or str(profile).startswith("localhost/")
        if str(key).startswith(APPARMOR_ANNOTATION) and not is_confining:
            yield "an annotation disables AppArmor"
    yield from (f"the pod {breach}" for breach in _unconfined(_at(spec, "securityContext")))
    for container in _containers(spec):
        yield from (f"container {container.get('name')} {breach}" for breach in _beyond_baseline(container))
    if not _is_excused(spec, version):
        yield from _proc_mounts(spec)


def _is_excused(spec: Obj, version: KubernetesVersion) -> bool:
    """Whether the pod may run as root, because it has a user namespace of its own."""
    return version.excuses_user_namespaces and spec.get("hostUsers") is False


def _proc_mounts(spec: Obj) -> Iterator[str]:
    for container in _containers(spec):
        if _at(container, "securityContext", "procMount") not in (None, "Default"):
            yield f"container {container.get('name')} sets procMount"


def _beyond_baseline(container: Obj) -> Iterator[str]:
    context = _at(container, "securityContext")
    yield from _unconfined(context)
    if _at(context, "privileged"):
        yield "is privileged"
    yield from (f"adds {name}" for name in _list(context, "capabilities", "add") if name not in _CAPABILITIES)
    if any(_at(port, "hostPort") for port in _list(container, "ports")):
        yield "has a hostPort"
    if any(_at(container, *handler, action, "host") for handler in _HANDLERS for action in ("httpGet", "tcpSocket")):
        yield "names a host in a probe or a hook"


def _unconfined(context: Any) -> Iterator[str]:
    """Yield the baseline breaches in the fields that pod and container securityContexts share."""
    if _at(context, "windowsOptions", "hostProcess"):
        yield "is a hostProcess"
    for profile in ("appArmorProfile", "seccompProfile"):
        if _at(context, profile, "type") not in (None, *_CONFINING):
            yield f"has an unconfined {profile}"
    selinux = _at(context, "seLinuxOptions")
    if _at(selinux, "type") not in _SELINUX_TYPES or _at(selinux, "user") or _at(selinux, "role"):
        yield "has seLinuxOptions of its own"


def _restricted(spec: Obj, version: KubernetesVersion) -> Iterator[str]:
    for volume in _maps(spec, "volumes"):
        kinds = [field for field, value in volume.items() if field not in _VOLUME_FIELDS and value is not None]
        yield from (f"it has a volume of the type {kind}" for kind in kinds)
    yield from _proc_mounts(spec)
    shared, may_be_root = _at(spec, "securityContext"), _is_excused(spec, version)
    if not may_be_root and (_at(shared, "runAsNonRoot") is False or _at(shared, "runAsUser") == 0):
        yield "the pod may run as root"
    checks = [] if may_be_root else [_as_root]
    if _at(spec, "os", "name") != "windows":
        checks.append(_beyond_restricted)
    for container in _containers(spec):
        found = (breach for check in checks for breach in check(_at(container, "securityContext"), shared))
        yield from (f"container {container.get('name')} {breach}" for breach in found)


def _as_root(own: Any, shared: Any) -> Iterator[str]:
    non_root = _at(own, "runAsNonRoot")
    if not (_at(shared, "runAsNonRoot") if non_root is None else non_root):
        yield "does not set runAsNonRoot"
    if _at(own, "runAsUser") == 0:
        yield "runs as user 0"


def _beyond_restricted(own: Any, shared: Any) -> Iterator[str]:
    if _at(own, "allowPrivilegeEscalation") is not False:
        yield "does not set allowPrivilegeEscalation to false"
    if not (_at(own, "seccompProfile", "type") or _at(shared, "seccompProfile", "type")):
        yield "has no seccompProfile"
    if "ALL" not in _list(own, "capabilities", "drop"):
        yield "does not drop ALL capabilities"
    yield from (f"adds {name}" for name in _list(own, "capabilities", "add") if name != "NET_BIND_SERVICE")


def _templates(manifest: Obj) -> Iterator[Obj]:
    """The manifest itself if it is a pod, or else its pod templates, wherever its kind keeps them."""
    to_visit: list[Any] = [manifest]
    seen = set()  # YAML aliases can form cycles
    for value in to_visit:
        if id(value) in seen:
            continue
        seen.add(id(value))
        if _list(value, "spec", "containers"):
            yield value
        else:
            parts = value.values() if isinstance(value, Mapping) else value
            to_visit += (part for part in parts if isinstance(part, Mapping | list))


def _containers(spec: Obj) -> list[Obj]:
    return [*_maps(spec, "initContainers"), *_maps(spec, "containers")]


def _maps(spec: Obj, field: str) -> list[Obj]:
    return [item for item in _list(spec, field) if isinstance(item, dict)]


def _at(value: Any, *path: str) -> Any:
    """Return the value at a path, or None if it is missing. These fields are not validated, and may have any type."""
    for step in path:
        value = value.get(step) if isinstance(value, Mapping) else None
    return value


def _list(value: Any, *path: str) -> list[Any]:
    found = _at(value, *path)
    return [item for item in found if item is not None] if isinstance(found, list | tuple) else []
