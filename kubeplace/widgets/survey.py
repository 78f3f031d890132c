"""What the overview says about one cluster. The review is made in turns, so that the explorer stays responsive."""

from collections.abc import Callable
from functools import cached_property

from kubeplace.core.cluster import Cluster
from kubeplace.core.io import Profile
from kubeplace.core.model import gc_paused
from kubeplace.questions.overview import Findings
from kubeplace.questions.pending import PendingRow, outcome_of, triage
from kubeplace.questions.review import Finding, review, steps_of
from kubeplace.widgets.background import Background

_UNDER_WAY = "Trying the loss of each node and zone, and the upgrade of each pool…"
_NOT_MADE = "Not tried yet. kp.review finds out."


class Survey:
    def __init__(self, cluster: Cluster, config: Profile) -> None:
        self.cluster, self._config = cluster, config
        self._review = review(cluster, config=config)
        self.background = Background(self._work)
        self.share = 0.0  # of the review that is done
        self.findings: list[Finding] = []

    @cached_property
    def stuck(self) -> list[PendingRow]:
        with gc_paused():
            return triage(outcome_of(self.cluster, self._config))

    def shown(self, live: bool) -> Findings:
        if not self.background.is_done:
            return Findings(remark=_UNDER_WAY if live else _NOT_MADE, is_final=False)
        if error := self.background.error:
            return Findings(remark=f"The review failed, so this is not known: {error}")
        return Findings([finding.summary for finding in self.findings], self._review.summary)

    def _work(self, pause: Callable[[], None]) -> None:
        for share in steps_of(self._review, pause):
            self.share = max(self.share, share)
            pause()
        self.findings = self._review.findings
