"""Default pod templates as the API server does, and decide whether a change to one starts a rollout.

Loading drops the fields that do not affect scheduling, such as env, but a change to one of them still starts a rollout.
So each loaded template gets an annotation with a digest of its dropped fields. Templates are defaulted before they are
hashed or compared, so a manifest and the API server's copy of it compare as the same.
"""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kubeplace.core.model.objects import Obj, dig, replaced, suffix
from kubeplace.core.model.pod_specs import service_account_of
from kubeplace.core.model.quantities import canonical
from kubeplace.errors import InputError

_CONTAINER = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "resources": {}}
_PROBE = {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
# Keyed by the last steps of the path to the map that gets the defaults. List indexes are not steps.
_DEFAULTS: dict[tuple[str, ...], Obj] = {
    ("template", "spec"): {
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "terminationGracePeriodSeconds": 30,
    },
    **{("spec", part): _CONTAINER for part in ("containers", "initContainers")},
    **{(probe,): _PROBE for probe in ("livenessProbe", "readinessProbe", "startupProbe")},
    **{("volumes", source): {"defaultMode": 0o644} for source in ("configMap", "secret", "projected", "downwardAPI")},
    ("ports",): {"protocol": "TCP"},
    ("httpGet",): {"path": "/", "scheme": "HTTP"},
    ("fieldRef",): {"apiVersion": "v1"},
    ("resourceFieldRef",): {"divisor": "0"},
    ("fileKeyRef",): {"optional": False},
    ("serviceAccountToken",): {"expirationSeconds": 3600},
    ("volumeClaimTemplate", "spec"): {"volumeMode": "Filesystem"},
    ("azureDisk",): {"cachingMode": "ReadWrite", "fsType": "ext4", "kind": "Shared"},
    ("iscsi",): {"iscsiInterface": "default"},
    ("rbd",): {"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"},
    ("Deployment", "spec"): {
        "replicas": 1,
        "revisionHistoryLimit": 10,
        "progressDeadlineSeconds": 600,
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},
    },
    ("StatefulSet", "spec"): {
        "replicas": 1,
        "revisionHistoryLimit": 10,
        "podManagementPolicy": "OrderedReady",
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}},
    },
    ("DaemonSet", "spec"): {
        "revisionHistoryLimit": 10,
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
    },
    **{("spec", strategy): {"type": "RollingUpdate"} for strategy in ("strategy", "updateStrategy")},
    ("Job", "spec"): {"parallelism": 1, "backoffLimit": 6, "completionMode": "NonIndexed", "suspend": False},
    ("CronJob", "spec"): {
        "concurrencyPolicy": "Allow",
        "suspend": False,
        "successfulJobsHistoryLimit": 3,
        "failedJobsHistoryLimit": 1,
    },
    ("Service", "spec"): {"type": "ClusterIP", "sessionAffinity": "None"},
    ("PersistentVolumeClaim", "spec"): {"volumeMode": "Filesystem"},
}
_TEXT_MAPS = {"annotations", "labels", "matchLabels", "nodeSelector", "volumeAttributes"}
_QUANTITY_MAPS = {"limits", "overhead", "requests"}
_QUANTITIES = {"divisor", "sizeLimit"}
# Go leaves these out when they are false, 0 or an empty map. In other fields such a value means something.
_OMITTED_IF_ZERO = {
    *("hostIPC", "hostNetwork", "hostPID", "hostPort", "initialDelaySeconds", "metadata", "readOnly"),
    *("stdin", "stdinOnce", "tty", *_PROBE, *_TEXT_MAPS, *_QUANTITY_MAPS),
}


def defaulted(template: Obj, kind: str = "template") -> Obj:
    """Return a copy of a pod template, or of an object of a built-in kind, with the API server's defaults.

    Fields that kubeplace drops are not validated, so any of them may have any type.

    >>> container = {"name": "app", "image": "app:1", "resources": {"limits": {"cpu": 0.5}}, "env": []}
    >>> (stored,) = defaulted({"spec": {"containers": [container]}})["spec"]["containers"]
    >>> stored["resources"], stored["imagePullPolicy"], "env" in stored
    ({'limits': {'cpu': '500m'}}, 'IfNotPresent', False)
    """
    stored: Obj = _defaulted(template, "", kind)
    return stored


def _defaulted(value: Any, parent: str, name: str) -> Any:
    if isinstance(value, list | tuple):
        return [_defaulted(entry, parent, name) for entry in value]
    if not isinstance(value, Mapping):
        return _quantity(value) if name in _QUANTITIES else value
    if name in _TEXT_MAPS or name in ("data", "stringData"):
        return {key: "" if text is None else text for key, text in value.items()}
    if name in _QUANTITY_MAPS:
        return {resource: _quantity(amount) for resource, amount in value.items()}
    stored = dict(_DEFAULTS.get((parent, name)) or _DEFAULTS.get((name,), {}))
    for key, given in value.items():
        given = _defaulted(given, name, key)
        if not (given is None or (not given and (key in _OMITTED_IF_ZERO or isinstance(given, str | list)))):
            stored[key] = given
    if (parent, name) == ("template", "spec") and (account := service_account_of(stored)):
        stored |= {"serviceAccountName": account, "serviceAccount": account}
    elif parent == "spec" and name in ("containers", "initContainers"):
        stored.setdefault("imagePullPolicy", _pull_policy(stored.get("image")))
    elif (parent, name) == ("volumes", "image"):
        stored.setdefault("pullPolicy", _pull_policy(stored.get("reference")))
    return stored


def _pull_policy(image: object) -> str:
    name, _, digest = str(image).partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def _quantity(given: object) -> object:
    with suppress(InputError):
        return canonical(str(given or 0))
    return given


DIGEST = "kubeplace.dev/template-digest"  # of the fields that were dropped
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
JOB_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_GENERATED_LABELS = {*JOB_UID_LABELS, "job-name", "batch.kubernetes.io/job-name"}
# Tools write these into a live template to restart it. No manifest has them, and kubectl apply leaves them.
_RESTART_ANNOTATIONS = ("cattle.io/timestamp", "reloader.stakater.com/last-reloaded-from")
_DIGEST_LENGTH = 8  # 32 bits, as many as pod-template-hash has


def with_digest_of_dropped(written: Obj, kept: Obj, may_be_saved: bool) -> Obj:
    """Return the `kept` part of a template, annotated with a digest of the dropped fields.

    A template from a saved file has no fields to drop. It keeps its digest, and gets none if it has none.
    """
    dropped = _difference(defaulted(written), defaulted(kept)) or {}
    annotations = dig(dropped, "metadata", "annotations")
    own = {key: text for key, text in annotations.items() if key not in _RESTART_ANNOTATIONS}
    rest = [own, dropped.get("spec", {})]
    is_from_api_server = "dnsPolicy" in (written.get("spec") or ())  # it always sets that, and no saved file has it
    if not any(rest) and (digest_of(kept) or (may_be_saved and not is_from_api_server)):
        return kept
    digest = hashlib.sha256(json.dumps(rest, default=str).encode()).hexdigest()[:_DIGEST_LENGTH]
    return replaced(kept, "metadata", "annotations", DIGEST, value=digest)


def digest_of(template: Obj) -> str | None:
    digest: str | None = dig(template, "metadata", "annotations").get(DIGEST)
    return digest


def spec_digest(obj: Obj) -> str:
    """It changes with any field of the object's spec, kept or not."""
    return suffix(obj.get("spec"), digest_of(obj), length=8)


def same_template(one: Obj, other: Obj) -> bool:
    """Whether two templates are equal after defaulting.

    If either has no digest, only the fields that every saved file holds are compared.
    """
    if one == other:
        return True
    have_digests = bool(digest_of(one) and digest_of(other))
    return _comparable(one, have_digests) == _comparable(other, have_digests)


def _comparable(template: Obj, have_digests: bool) -> object:
    stored = defaulted(template)
    labels, annotations = (dig(stored, "metadata", part) for part in ("labels", "annotations"))
    labels = {key: value for key, value in labels.items() if key not in _GENERATED_LABELS}
    if have_digests:
        return labels, annotations, dig(stored, "spec")
    return labels, annotations.get(RESTARTED_AT), dig(stored, "spec") | {"serviceAccount": "", "serviceAccountName": ""}


def _difference(whole: Any, part: Any) -> Any:
    """The fields of `whole` that its reduced copy `part` lacks, with sorted keys. None if there are none."""
    if isinstance(whole, list) and isinstance(part, list):
        whole, part = _by_name(whole), _by_name(part)
    if isinstance(whole, list):
        return [_difference(entry, None) for entry in whole]
    if not isinstance(whole, dict):
        return whole if part is None else None
    inner = part if isinstance(part, dict) else {}
    rest = {str(key): _difference(whole[key], inner.get(key)) for key in sorted(whole, key=str)}
    return {key: value for key, value in rest.items() if value is not None} or ({} if part is None else None)


def _by_name(entries: list[Any]) -> dict[object, Any]:
    """Key a list's entries by name, or else by index.

    Volumes that do not affect placement are dropped entirely, so theirs is the only list whose indexes shift.
    """
    has_names = all(isinstance(entry, dict) and "name" in entry and "containerPort" not in entry for entry in entries)
    return {str(entry["name"]) if has_names else i: entry for i, entry in enumerate(entries)}
