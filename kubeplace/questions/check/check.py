"""The `check` function and its result."""

from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from typing import Literal

from kubeplace.core.cluster import Cluster, store_of
from kubeplace.core.display import Document, Result, Section
from kubeplace.core.io import Config, Source, connect, read_config, word_list
from kubeplace.core.model import as_text, counted, gc_paused
from kubeplace.core.simulation import NodeAutoscaler
from kubeplace.errors import InputError
from kubeplace.questions.check.change import applied_change
from kubeplace.questions.check.simulated_change import SimulatedChange


class Check(Result):
    """Whether a change's pods would be created and placed, and what else it would make worse.

    Attributes
    ----------
    problems : list of str
        Objects that would be refused, pods that would be stuck or lost, rollouts that would stall, and budgets that
        would block every drain.
    unchecked : list of str
        What could not be judged, and may yet make the change fail.
    warnings : list of str
        What fits now and may not later, such as a HorizontalPodAutoscaler's maximum, and what `review` would newly
        find. These do not fail the check.
    notes : list of str
        Anything else that affects the answer.
    cluster : Cluster
        The cluster after the change and its rollouts.
    """

    _exported = ("summary", "warnings", "notes")

    def __init__(self, _simulated: SimulatedChange) -> None:
        self.problems = as_text(_simulated.problems())
        self.unchecked = as_text(_simulated.unchecked())
        self.warnings = as_text(_simulated.warnings())
        self.notes = [note for note in as_text(_simulated.notes()) if note not in self.unchecked]
        end = store_of(_simulated.run.cluster).copy()
        end.dry_runs = {}  # they would be stale after an edit of their workloads
        self.cluster = Cluster(end)

    @property
    def summary(self) -> str:
        """The answer in one sentence."""
        if self.problems:
            return f"The change fails, with {counted(len(self.problems), 'problem')}."
        if self.unchecked:
            return f"The change cannot be cleared: {counted(len(self.unchecked), 'thing')} could not be checked."
        warnings = f", with {counted(len(self.warnings), 'warning')}" if self.warnings else ""
        return f"The change passes{warnings}: its pods would be created and placed."

    def _document(self) -> Document:
        lists = {
            "Problems": self.problems,
            "Not checked": self.unchecked,
            "Warnings": self.warnings,
            "Notes": self.notes,
        }
        return Document([self.summary], [Section(title, lines) for title, lines in lists.items()])


def check(
    cluster: Cluster,
    *sources: Source,
    namespace: str | None = None,
    config: Config = None,
    autoscaler: NodeAutoscaler | Literal[False] | None = None,
    create_namespace: bool = False,
    trust_webhooks: Iterable[str] = (),
    server: str | None = None,
) -> Check:
    """Apply a change to a copy of the cluster, roll it out, and say whether its pods would be created and placed.

    Pods that were stuck already do not fail it. A workload starts at its HorizontalPodAutoscaler's minimum.
    Whether containers start is not known.

    Parameters
    ----------
    cluster : Cluster
        Left unchanged.
    *sources
        The change: anything that `load` takes, such as the output of ``helm template``.
    namespace : str, optional
        For the manifests that name none.
    config : path, dict or Profile, optional
        A KubeSchedulerConfiguration; kube-scheduler's defaults when left out.
    autoscaler : Autoscaler, Karpenter or False, optional
        What adds nodes. By default Karpenter, if NodePools are loaded. False for none.
    create_namespace : bool
        Make `namespace` if it does not exist, as Helm's flag does. Without one, make each that the change names.
    trust_webhooks : list of str
        Names or patterns of the admission webhooks that are taken to let the change through as it is.
    server : str, optional
        A kubeconfig's context. Its API server gets a dry run of each object and of its next pod, and stores nothing.

    Returns
    -------
    Check

    Raises
    ------
    InputError
        If the change is empty, cannot be read, or has an object that is not valid.
    KubeplaceError
        If `server` cannot be reached.

    Examples
    --------
    >>> import kubeplace as kp
    >>> container = {"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "500"}}}
    >>> pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "big"}, "spec": {"containers": [container]}}
    >>> kp.check(kp.example(), pod, namespace="ml").summary
    'The change fails, with 1 problem.'
    """
    if not sources:
        raise InputError("Give a change to check, such as kp.check(cluster, 'rendered.yaml').")
    store = store_of(cluster).copy()
    if trusted := word_list(trust_webhooks, "trust_webhooks"):
        store.settings = store.settings | {"trust_webhooks": [*store.settings.get("trust_webhooks", ()), *trusted]}
    with gc_paused(), nullcontext() if server is None else connect(None, server or None, timeout=60) as client:
        apply = partial(
            applied_change, sources=sources, namespace=namespace, create_namespace=create_namespace, server=client
        )
        return Check(SimulatedChange(Cluster(store), apply, read_config(config), autoscaler))
