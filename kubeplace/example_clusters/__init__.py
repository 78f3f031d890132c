"""Small clusters to learn on, each a YAML file in `clusters`."""

from importlib.resources import files
from io import StringIO

from kubeplace.core.cluster import Cluster, load, store_of
from kubeplace.errors import InputError, suggestion
from kubeplace.questions.pending import schedule

_FOLDER = files(__name__)
_LATER = "--- # not yet scheduled\n"


def examples() -> list[str]:
    """The names that `example` takes.

    Returns
    -------
    list of str

    Examples
    --------
    >>> "gpu-pools" in examples()
    True
    """
    return sorted(file.name.removesuffix(".yaml") for file in _FOLDER.iterdir() if file.name.endswith(".yaml"))


def example(name: str = "data-platform") -> Cluster:
    """A built-in cluster.

    Parameters
    ----------
    name : str
        ``"data-platform"``: five pools, with pods stuck for different reasons.
        ``"dedicated-gpu"``: a tainted GPU node, and a pod that forgot its toleration.
        ``"gpu-claims"``: GPUs that pods ask for by claim, with MIG partitions and a tainted device.
        ``"gpu-pools"``: A100, H100 and L40S nodes, and pods that choose among them.
        ``"nearly-full"``: nodes at 3.5 and 3.75 of 4 CPUs, and a pod that needs 1.
        ``"node-pools"``: Karpenter's nodes, mostly idle, and pods that wait for one more.
        ``"shared-gpus"``: two teams that share GPUs through Kueue, and borrow each other's quota.
        ``"spark-and-ray"``: Spark applications and Ray on a data platform, two of which are stuck.
        ``"web-shop"``: nothing is Pending, but a zone's loss, a spot reclaim or an upgrade would each hurt.

    Returns
    -------
    Cluster
        With some workloads running, and others that are not scheduled yet.

    Examples
    --------
    >>> len(example("nearly-full").nodes)
    2
    """
    if name not in examples():
        raise InputError(f"No example {name!r}.{suggestion(str(name), examples(), 'kp.examples() lists them.')}")
    settled, _, later = (_FOLDER / f"{name}.yaml").read_text(encoding="utf-8").partition(_LATER)
    cluster = schedule(load(StringIO(settled))).cluster
    if later:
        cluster = cluster.apply(StringIO(later))
    store_of(cluster).sources = (f"the example {name}",)
    return cluster
