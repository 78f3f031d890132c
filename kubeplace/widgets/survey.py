"""What the overview says about one cluster. What takes long is done in turns, so that clicks are not held up."""

from collections.abc import Callable

from kubeplace.core.cluster import Cluster, store_of
from kubeplace.core.io import Profile
from kubeplace.core.model import gc_paused
from kubeplace.core.scheduler import Scheduler
from kubeplace.questions.overview import Findings
from kubeplace.questions.pending import Outcome, PendingRow, outcome_of, triage
from kubeplace.questions.review import Finding, review, steps_of
from kubeplace.widgets.background import Background

_UNDER_WAY = "Trying the loss of each node and zone, and the upgrade of each pool…"
_NOT_MADE = "Not tried yet. kp.review finds out."
_QUICK = 5000  # Pending pods times nodes, which take about as long to place as a click may


class Survey:
    """`stuck` is None until it is known, which for a small queue or with `at_once` is from the start."""

    def __init__(self, cluster: Cluster, config: Profile, at_once: bool) -> None:
        self.cluster, self._config, store = cluster, config, store_of(cluster)
        self._review = review(cluster, config=config)
        self.background = Background(self._work)
        self.share = 0.0  # of the review that is done
        self.findings: list[Finding] = []
        self.stuck: list[PendingRow] | None = None
        if at_once or sum(pod.waiting for pod in store.pods.values()) * len(store.nodes) <= _QUICK:
            with gc_paused():
                self.stuck = triage(outcome_of(cluster, config))

    @property
    def stage(self) -> tuple[bool, bool]:
        """It changes when there is more to show."""
        return self.stuck is not None, self.background.is_done

    def shown(self, live: bool) -> Findings:
        if not self.background.is_done:
            return Findings(remark=_UNDER_WAY if live else _NOT_MADE, is_final=False)
        if error := self.background.error:
            return Findings(remark=f"Not known, as the review failed: {error}")
        return Findings([finding.summary for finding in self.findings], self._review.summary)

    def _work(self, pause: Callable[[], None]) -> None:
        if self.stuck is None:
            self.stuck = triage(Outcome(Scheduler(store_of(self.cluster).copy(), self._config), pause), pause)
        for share in steps_of(self._review, pause):
            self.share = max(self.share, share)
            pause()
        self.findings = self._review.findings
