"""A manifest as the API server stores it: with its defaults, and without empty fields."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kubeplace.errors import InputError
from kubeplace.model.objects import Obj
from kubeplace.model.quantities import canonical
from kubeplace.model.specs import service_account_of

_CONTAINER = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "resources": {}}
_PROBE = {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
# By the end of the path to the map that gets them. A list's entries have the path of the list.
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
    """A copy of a pod template, or of an object of a built-in kind.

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
