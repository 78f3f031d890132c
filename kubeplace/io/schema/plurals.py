"""The plural names that kinds have in URLs, in the API server's refusals and in the files of a bundle."""

import re
from functools import cache

from kubeplace.io.schema.kinds import KINDS

_IN_SUPPORT_BUNDLES = {
    "pvs": "PersistentVolume",
    "pvcs": "PersistentVolumeClaim",
    "storage": "StorageClass",
    "resourcequota": "ResourceQuota",
}


def plural(kind: str) -> str:
    """
    >>> plural("Pod"), plural("StorageClass"), plural("CSIStorageCapacity")
    ('pods', 'storageclasses', 'csistoragecapacities')
    """
    if kind in KINDS and KINDS[kind].plural:
        return KINDS[kind].plural
    return re.sub(r"(?<![aeiou])y$", "ie", kind).lower() + ("es" if kind.endswith(("s", "x", "ch")) else "s")


def kind_named(word: str) -> str | None:
    """The kind that a plural names, if kubeplace reads it.

    >>> kind_named("pod-disruption-budgets"), kind_named("deployments.apps"), kind_named("events")
    ('PodDisruptionBudget', 'Deployment', None)
    """
    name, _, group = word.lower().partition(".")
    kind = _kinds_by_plural().get(name.replace("-", ""))
    return kind if kind and (not group or KINDS[kind].api_version.startswith(f"{group}/")) else None


@cache
def _kinds_by_plural() -> dict[str, str]:
    return {plural(kind): kind for kind in KINDS} | _IN_SUPPORT_BUNDLES
