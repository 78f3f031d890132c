"""Guess which of the columns that are not read may still affect where a pod can run."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_DEVICES = (
    r"[nv]?gpus?|[gt]res|tpus?|npus?|fpgas?|accelerators?|mig|neuron|gaudi|rdma|efa|hugepages?|ephemeral|devices?"
)
_PLACEMENT_WORDS = {
    "node": re.compile(
        rf"\b({_DEVICES}|taints?|cordon\w*|(un)?schedulable|reserved|allocatable|labels?|(max|maximum) pods)\b"
    ),
    "pod": re.compile(
        rf"\b({_DEVICES}|v?cpus?|cores|mem|memory|ram|storage|disks?|volumes?|pvcs?|requests?|resources?|overhead"
        r"|sidecars?|host ?ports?|\w*affinity|\w*selectors?|tolerat\w+|taints?|spread|topology|constraints?|placement"
        r"|zones?|az|region|\w*pool|n?nodes?|hosts?|hostname|arch|architecture|os|(instance|machine) type"
        r"|priority|runtime class|scheduler|replicas?|count|instances|workers|executors|pods|parallelism)\b"
    ),
}
_PLACEMENT_WORDS["job"] = _PLACEMENT_WORDS["pod"]
_MEASURED = re.compile(r"\b(us(ed|age)|util\w*|peak|avg|average|mean|p\d\d|cost|price|hours|time|restarts?|retry)\b")
_LIMIT_BESIDE_A_REQUEST = re.compile(r"\b(cpu|mem|memory)\b.*\blimits?\b|\blimits?\b.*\b(cpu|mem|memory)\b")
_DESCRIBES_A_DEVICE = re.compile(r"\b(model|type|name|product|vendor|mem|memory)\b")
_ZERO = re.compile(r"0+([.,]0+)?\s*[a-z]*|false|no|\[\]|\{\}", re.IGNORECASE)


def may_affect_placement(heading: str, what: str, missing: Iterable[str]) -> bool:
    """Whether an unread column looks like a resource or a placement rule.

    `what` names the rows, such as "pod". `missing` are the known columns that the table lacks.

    >>> headings = "amd.com/gpu", "tolerations2", "cpu usage", "team"
    >>> [may_affect_placement(heading, "pod", ["tolerations"]) for heading in headings]
    [True, True, False, False]
    """
    if what not in _PLACEMENT_WORDS:
        return False
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:200])).lower().strip()
    if re.match(r"[\w-]+(\.[\w-]+)+/", heading):  # the name of a resource, or the key of a label
        return True
    if _MEASURED.search(words) or _LIMIT_BESIDE_A_REQUEST.search(words):
        return False
    if what == "node" and _DESCRIBES_A_DEVICE.search(words):
        return False
    misspelt = get_close_matches(words, [name for name in missing if name != "price"], n=1, cutoff=0.8)
    return bool(misspelt or _PLACEMENT_WORDS[what].search(words))


def is_zero(cell: str) -> bool:
    """Whether the cell holds zero, false, or an empty list or map."""
    return bool(_ZERO.fullmatch(cell))
