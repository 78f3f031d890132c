"""`explain` and its result, `Explanation`."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from kubeplace.core.cluster import Cluster, Tables, find_pod, frame, names_pod, store_of, with_instance_types
from kubeplace.core.display import MAX_LINES, Document, Result, Section, html
from kubeplace.core.io import Config, read_config
from kubeplace.core.model import Pod, as_text
from kubeplace.core.scheduler import Scheduler
from kubeplace.questions.diagnosis import Diagnosis, notes_on, sentence
from kubeplace.questions.fixes import Fix, fixes_for
from kubeplace.questions.graph import detail_html, scene_of_pod, static_html
from kubeplace.questions.pending.outcome import Outcome, WorkloadAnswer, workload_answer
from kubeplace.questions.pending.placement import outcome_of
from kubeplace.questions.pending.text import explanation_text

if TYPE_CHECKING:
    import pandas as pd


class Preemption(NamedTuple):
    """The node on which the scheduler would make room, and the pods that it would evict there."""

    node: str
    victims: list[str]


class Explanation(Result):
    """Where a pod can go and why it cannot go elsewhere. It shows as a picture in a notebook.

    Attributes
    ----------
    pod : str
        ``namespace/name``.
    feasible : list of str
        The nodes that pass every filter, by name. Read `verdict` before you take that as a fit.
    message : str or None
        The text of kube-scheduler's FailedScheduling event. None when a node fits.
    preemption : Preemption or None
        The `node` and the `victims` that the scheduler would evict there, when no node fits and that would help.
    """

    _exported = ("pod", "summary", "message", "feasible", "best", "notes", "preemption", "scores", "reasons", "devices")

    def __init__(
        self, _diagnosis: Diagnosis, _workload: WorkloadAnswer | None = None, _original: Diagnosis | None = None
    ) -> None:
        """If `_diagnosis` is from after the queue has run, `_original` is the one in the user's own cluster."""
        self._diagnosis, self._workload, self._original = _diagnosis, _workload, _original or _diagnosis
        no_fit = _diagnosis.no_fit
        self.pod = _diagnosis.pod.key
        self.feasible = _diagnosis.names(_diagnosis.rows)
        self.message = no_fit.message if no_fit else None
        eviction = next(iter(_diagnosis.evictions), None)
        self.preemption = Preemption(eviction.node, [pod.key for pod in eviction.victims]) if eviction else None

        if _workload:
            self.problems, self.unchecked = _workload.problems, as_text([*_workload.unchecked, *_diagnosis.unchecked])
        else:
            is_stuck = _diagnosis.not_admitted or not (self.feasible or eviction or _diagnosis.held_back)
            why = _diagnosis.scheduler.why_pending(_diagnosis.pod) if _diagnosis.blocked_member else None
            why = why or (_diagnosis.not_admitted or self.message if is_stuck else None)
            self.problems = [f"{self.pod}: {why}"] if why else []
            self.unchecked = as_text([*_diagnosis.unchecked, *_diagnosis.unchecked_preemption])

    @property
    def best(self) -> list[str]:
        """The feasible nodes with the top score. kube-scheduler picks one of them at random."""
        return list(self._diagnosis.best)

    @cached_property
    def notes(self) -> list[str]:
        """What was not checked, and anything else that affects the answer."""
        return as_text([*notes_on(self._diagnosis), *self.unchecked])

    @cached_property
    def reasons(self) -> "pd.DataFrame":
        """A row per failing check on each node. Near misses come first, and nodes that the pod does not select last.

        The columns are `node`, `plugin`, `reason` (one word), `detail`, `message` (kube-scheduler's words) and
        `lasting`, which is False when the node is only full now and True when emptying it would not help.
        """
        found = (finding for row in self._diagnosis.ranking.tolist() for finding in self._diagnosis.failed_checks(row))
        rows = ((c.node, c.plugin, c.reason.value, c.detail, c.message, c.lasting) for c in found)
        return frame(rows, **dict.fromkeys(("node", "plugin", "reason", "detail", "message"), "string"), lasting="bool")

    @cached_property
    def scores(self) -> "pd.DataFrame":
        """A row per feasible node, best first, with each plugin's weighted score and the `total`."""
        import pandas as pd

        columns = self._diagnosis.scores | {"total": self._diagnosis.totals}
        scores = pd.DataFrame(columns, index=pd.Index(self.feasible, name="node"))
        return scores.sort_values("total", ascending=False, kind="stable")

    @cached_property
    def devices(self) -> "pd.DataFrame":
        """A row per device that the pod would be allocated on each feasible node.

        The columns are `node`, `claim` (the pod's name for it), `request`, `driver`, `pool` and `device`.
        """
        diagnosis, plugin = self._diagnosis, self._diagnosis.framework.devices
        rows = (
            (node, claim.name, pick.request.name, *device.id)
            for node, row in zip(self.feasible, diagnosis.rows.tolist(), strict=True)
            for claim, pick, device in (plugin.picks_on(row) if plugin else ())
        )
        return frame(rows, **dict.fromkeys(("node", "claim", "request", "driver", "pool", "device"), "string"))

    @cached_property
    def fixes(self) -> list[Fix]:
        """Changes that get its workload placed, the best first. Each was tried on a copy of the cluster."""
        return fixes_for(self._original)

    @property
    def summary(self) -> str:
        """The answer in one sentence."""
        return self._prefix() + sentence(self._diagnosis)

    def to_svg(self) -> str:
        """The picture, as the text of an SVG file.

        Returns
        -------
        str

        Examples
        --------
        >>> import kubeplace as kp
        >>> kp.explain(kp.example(), "ml/train").to_svg().startswith("<svg")
        True
        """
        return scene_of_pod(self._diagnosis).svg

    def __reduce__(self) -> tuple[object, ...]:
        return Explanation, (self._diagnosis, self._workload, self._original)

    def __repr__(self) -> str:
        return text_of(self, MAX_LINES)

    def _repr_html_(self) -> str:
        prefix = html.block(html.headline(self._prefix())) if self._prefix() else ""
        picture = static_html(scene_of_pod(self._diagnosis))
        return prefix + picture + detail_html(self._diagnosis, self._diagnosis.ranking)

    def _prefix(self) -> str:
        return f"{self._workload.remark} " if self._workload and self._workload.remark else ""

    def _preempts(self) -> bool:
        return self._workload.preempts if self._workload else bool(self.preemption and not self._diagnosis.held_back)

    def _document(self) -> Document:
        failures = self.reasons.groupby(["reason", "detail"], sort=False).size().reset_index(name="nodes")
        sections = [Section("Failing checks", table=failures), Section("Notes", self.notes, ".notes")]
        return Document([self.summary, *filter(None, [self.message])], sections)


def text_of(answer: Explanation, limit: int | None) -> str:
    return answer._prefix() + explanation_text(answer._diagnosis, limit)


def explanation_of(scheduler: Scheduler, pod: Pod, outcome: Outcome | None = None) -> Explanation:
    """Explain one pod or, given the `outcome` of the queue, all the Pending pods of its workload."""
    original = Diagnosis(scheduler, pod)
    if outcome is None:
        return Explanation(original)
    answer = workload_answer(outcome, original)
    left = outcome.still_pending.get(pod.workload, [])
    if answer.problems and answer.remark:  # the pod fits by itself, so explain the first replica that does not
        return Explanation(Diagnosis(outcome.scheduler, left[0]), answer, original)
    return Explanation(original, answer)


def explain(
    cluster: Cluster, pod: str, config: Config = None, *, instance_types: "Tables | None" = None
) -> Explanation:
    """Say which nodes can take a pod, and why the others cannot, as kube-scheduler would.

    Parameters
    ----------
    cluster : Cluster
        Left unchanged.
    pod : str
        ``"namespace/name"``. It is judged alone, and a running pod as if it had been taken off its node. For a
        workload, such as ``"deployment/ml/api"``, the verdict is on all its Pending pods in the whole queue.
    config : path, dict or Profile, optional
        A KubeSchedulerConfiguration; kube-scheduler's defaults when left out.
    instance_types : DataFrame, path or list of dict, optional
        Those that Karpenter can launch, as for `Karpenter`. By default only the types of the nodes are known.

    Returns
    -------
    Explanation

    Raises
    ------
    InputError
        If the cluster has no such pod, or the configuration is not valid.

    Examples
    --------
    >>> import kubeplace as kp
    >>> kp.explain(kp.example(), "ml/train").verdict
    'stuck'
    """
    cluster = with_instance_types(cluster, instance_types)
    store = store_of(cluster)
    found = find_pod(store, pod)
    is_about_queue = found.waiting and not names_pod(store, pod)
    scheduler = Scheduler(store, read_config(config))
    return explanation_of(scheduler, found, outcome_of(cluster, config) if is_about_queue else None)
