"""Which of the columns that are not read may still decide where a pod can go."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_DEVICES = r"v?gpus?|tpus?|npus?|fpgas?|accelerators?|mig|neuron|gaudi|rdma|efa|hugepages?|ephemeral|devices?"
_BEARING = {
    "node": re.compile(
        rf"\b({_DEVICES}|taints?|cordon\w*|(un)?schedulable|reserved|allocatable|labels?|(max|maximum) pods)\b"
    ),
    "pod": re.compile(
        rf"\b({_DEVICES}|v?cpus?|cores|mem|memory|ram|storage|disks?|volumes?|pvcs?|requests?|resources?|overhead"
        r"|sidecars?|host ?ports?|\w*affinity|\w*selectors?|tolerat\w+|taints?|spread|topology|constraints?|placement"
        r"|zones?|az|region|\w*pool|nodes?|hosts?|hostname|arch|architecture|os|(instance|machine) type"
        r"|priority|runtime class|scheduler|replicas?|count|instances|workers|executors|pods|parallelism)\b"
    ),
}
_BEARING["job"] = _BEARING["pod"]
_MEASURED = re.compile(r"\b(us(ed|age)|util\w*|peak|avg|average|mean|p\d\d|cost|price|hours|time|restarts?|retry)\b")
_LIMIT_BESIDE_A_REQUEST = re.compile(r"\b(cpu|mem|memory)\b.*\blimits?\b|\blimits?\b.*\b(cpu|mem|memory)\b")
_DESCRIBES_A_DEVICE = re.compile(r"\b(model|type|name|product|vendor|mem|memory)\b")
_NOTHING = re.compile(r"0+([.,]0+)?\s*[a-z]*|false|no|\[\]|\{\}", re.IGNORECASE)


def may_affect_placement(heading: str, what: str, missing: Iterable[str]) -> bool:
    """`what` is what the rows are. `missing` are the columns that would be read, but that the table lacks.

    >>> headings = "amd.com/gpu", "tolerations2", "cpu usage", "team"
    >>> [may_affect_placement(heading, "pod", ["tolerations"]) for heading in headings]
    [True, True, False, False]
    """
    if what not in _BEARING:
        return False
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:200])).lower().strip()
    if re.match(r"[\w-]+(\.[\w-]+)+/", heading):  # the name of a resource, or the key of a label
        return True
    if _MEASURED.search(words) or _LIMIT_BESIDE_A_REQUEST.search(words):
        return False
    if what == "node" and _DESCRIBES_A_DEVICE.search(words):
        return False
    misspelt = get_close_matches(words, [name for name in missing if name != "price"], n=1, cutoff=0.8)
    return bool(misspelt or _BEARING[what].search(words))


def asks_for_something(cell: str) -> bool:
    return not _NOTHING.fullmatch(cell)
