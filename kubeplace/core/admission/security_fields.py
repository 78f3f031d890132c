"""The fields that only Pod Security reads. They are dropped at load, and can be put back from a manifest as written."""

from typing import Any

from kubeplace.core.model import DIGEST, Obj, digest_of, replaced
from kubeplace.core.schema import Findings, Reader, flag, integer, parts, struct, structs, text

APPARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/"

_profile = struct("", None, type=text)
security_context = struct(
    "",
    None,
    allowPrivilegeEscalation=flag,
    appArmorProfile=_profile,
    capabilities=struct("", None, add=parts.texts, drop=parts.texts),
    privileged=flag,
    procMount=text,
    runAsNonRoot=flag,
    runAsUser=integer,
    seLinuxOptions=struct("", None, type=text, user=text, role=text),
    seccompProfile=_profile,
    sysctls=structs("", None, name=text),
    windowsOptions=struct("", None, hostProcess=flag),
)
_action = struct("", None, host=text)
_handler = struct("", None, httpGet=_action, tcpSocket=_action)  # never its command
_FIELDS: dict[str, Reader] = {
    **dict.fromkeys(("securityContext", "podSecurityContext"), security_context),
    **dict.fromkeys(("hostPID", "hostIPC"), flag),
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), _handler),
    "lifecycle": struct("", None, postStart=_handler, preStop=_handler),
}


def with_security_fields(loaded: Any, written: Any, field: str = "") -> Any:
    """Return what was loaded, with those fields of what was written, wherever they are. `field` holds both."""
    if isinstance(loaded, list) and isinstance(written, list | tuple):
        given = [item for item in written if item is not None]
        if len(given) == len(loaded):
            return [with_security_fields(*pair, field) for pair in zip(loaded, given, strict=True)]
    if not isinstance(loaded, dict) or not isinstance(written, dict):
        return loaded
    restored: Obj = dict(loaded)
    for key, value in written.items():
        if key in loaded:
            restored[key] = with_security_fields(loaded[key], value, key)
        elif value is not None and (kept := _read(field, key, value)) is not None:
            restored[key] = kept
    if "spec" in loaded and digest_of(loaded) and restored["spec"] == written.get("spec"):
        # A saved template has no other field to drop, and these must not give it a new digest.
        saved = ((written.get("metadata") or {}).get("annotations") or {}).get(DIGEST)
        return replaced(restored, "metadata", "annotations", DIGEST, value=saved or digest_of(loaded))
    return restored


def _read(parent: str, key: Any, value: Any) -> Any:
    if parent == "volumes":
        return {}  # only a volume's type matters
    if key == "annotations" and isinstance(value, dict):
        return with_security_fields({}, value, key) or None
    if parent == "annotations":
        return str(value) if str(key).startswith(APPARMOR_ANNOTATION) else None
    return _FIELDS[key].read(value, (key,), Findings()) if key in _FIELDS else None
