"""Read the GPUs in Slurm's lists of resources, as sacct, squeue and sinfo print them."""

import re

from kubeplace.errors import InputError

# Of a row's columns, the first that names a GPU counts. A job that never started has only what it requested.
COLUMNS = (
    *("alloctres", "tresalloc", "reqtres", "tresreq", "tres"),
    *("allocgres", "reqgres", "gres", "trespernode"),
)

_TOTAL = re.compile(r"gres/gpu(?P<model>:[\w.-]+)?=(?P<count>\d{1,9})")
_PER_NODE = re.compile(r"(?:gres[/:])?gpu(?P<model>:(?!\d+$)[\w.-]+)?(?::(?P<count>\d{1,9}))?")
_NO_DEVICE = re.compile(r"(cpu|v?mem|node|billing|energy|pages|(fs|bb|ic|license)/.+|gres/gpu(mem|util))=.*")
_HINT = "Give each pod's GPUs in a column 'gpu', and remove this one."


def gpus_per_pod(text: str, replicas: str) -> int:
    """A pod stands for the part of a job that runs on one node.

    >>> gpus_per_pod("cpu=8,gres/gpu=16,gres/gpu:a100=16,node=2", "2"), gpus_per_pod("gpu:a100:4(S:0-1)", "1")
    (8, 4)
    """
    entries = re.sub(r"\([^()]*\)", "", text.lower()).replace(",", " ").split()
    of_models, of_any, is_total = 0, 0, False
    for entry in (entry for entry in entries if not _NO_DEVICE.fullmatch(entry)):
        if not (gpu := _TOTAL.fullmatch(entry) or _PER_NODE.fullmatch(entry)):
            raise InputError(f"{entry[:80]!r} is not a whole GPU, and is not read. {_HINT}")
        is_total = gpu.re is _TOTAL
        if gpu["model"]:
            of_models += int(gpu["count"] or 1)
        else:
            of_any += int(gpu["count"] or 1)
    if not is_total:
        return of_models + of_any
    total = max(of_models, of_any)  # the entry without a model includes the others
    nodes = next((entry.removeprefix("node=") for entry in entries if entry.startswith("node=")), "1")
    if total and (nodes != replicas or not re.fullmatch(r"[1-9]\d{0,8}", nodes) or total % int(nodes)):
        raise InputError(f"has {total} GPUs in all and node={nodes[:20]}, while replicas is {replicas[:20]}. {_HINT}")
    return total and total // int(nodes)
