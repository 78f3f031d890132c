"""The public function `kubectl`, and its result."""

import re
from collections.abc import Mapping
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING

from kubeplace.core.cluster import Cluster, store_of
from kubeplace.core.display import Document, Result, Section, html
from kubeplace.core.io import Config, read_config
from kubeplace.core.model import Pod, counted, format_duration
from kubeplace.core.simulation import Time
from kubeplace.errors import InputError
from kubeplace.questions.graph import View, scene_of, static_html
from kubeplace.questions.run import Run

if TYPE_CHECKING:
    from kubeplace.questions.kubectl.script import Outcome, Script

_PRE = "white-space:pre;overflow:auto;max-height:90em;margin:.2em 0 .7em;word-break:normal"


class Transcript(Result):
    """What `kubectl` printed, and the cluster after it. A notebook shows a picture of what changed below the text.

    Attributes
    ----------
    output : str
        What kubectl would have printed, errors included.
    cluster : Cluster
        The end state.
    run : Run
        All that happened, with its tables and timeline.
    problems : list of str
        The commands that failed, and the `problems` of the run, such as pods that are Pending at the end.
    """

    _exported = ("output",)

    def __init__(self, _script: "Script", _outcome: "Outcome") -> None:
        self._script, self._outcome = _script, _outcome
        self.run = Run(_outcome.record)
        self.cluster = self.run.cluster
        self.output = "".join(f"{step.output}\n" for step in _outcome.steps if step.output)
        self.unchecked = self.run.unchecked

    @cached_property
    def problems(self) -> list[str]:  # type: ignore[override]
        failed = (f"{step.command} failed: {step.error}" for step in self._outcome.steps if step.error)
        return [*failed, *self.run.problems]

    def _document(self) -> Document:
        return Document([self._headline()], [Section("Not checked", self.unchecked, "unchecked")], self._picture)

    def _session(self) -> str:
        return "\n\n".join(f"$ {step.command}\n{step.output}".rstrip() for step in self._outcome.steps)

    def _headline(self) -> str:
        steps, passed = self._outcome.steps, self.run.end - self._outcome.began
        failed = sum(bool(step.error) for step in steps)
        ran = f"{counted(len(steps), 'command')} ran" + (
            f" in {format_duration(passed)} of simulated time" if passed else ""
        )
        doubts = ["Not everything could be checked."] if self.unchecked else []
        return " ".join([ran + (f", and {failed} failed." if failed else "."), *self.run.problems[:3], *doubts])

    def __repr__(self) -> str:
        return f"{self._document().text()}\n\n{self._session()}"

    def to_markdown(self) -> str:
        """The result as a comment for a pull request, with the output in a code block.

        Examples
        --------
        >>> import kubeplace as kp
        >>> "$ kubectl get nodes" in kp.kubectl(kp.example(), "kubectl get nodes").to_markdown()
        True
        """
        session = self._session()
        fence = "`" * max(3, *(len(ticks) + 1 for ticks in re.findall("`*", session)))
        return f"{self._document().markdown()}\n\n{fence}\n{session}\n{fence}"

    def _repr_html_(self) -> str:
        blocks = (
            f'<pre style="{_PRE}"><b>$ {escape(step.command)}</b>\n{escape(step.output)}</pre>'
            for step in self._outcome.steps
        )
        return html.block(*blocks) + self._document().html()

    def _picture(self) -> str:
        """The timeline if something happened over time, the graph if it happened at once, and else nothing."""
        history = self._outcome.record.history
        if not (changes := history.changes[self._outcome.changes_before :]):
            return ""
        if changes[-1].time > self._outcome.began and (timeline := self.run._document().picture):
            return timeline()
        pods = store_of(self.cluster).pods
        touched = [pods[new.key] for _, _, new in changes if isinstance(new, Pod) and new.key in pods]
        shown = next((pod for pod in touched if pod.waiting), None) or next(reversed(touched), None)
        return static_html(scene_of(self.cluster, self.run.config, View(pod=shown.key) if shown else None))


def kubectl(
    cluster: Cluster | Transcript,
    commands: str,
    *,
    config: Config = None,
    seed: int | None = None,
    startup: Time | Mapping[str, Time] | None = None,
) -> Transcript:
    """Run kubectl lines on a copy of the cluster in memory. No shell is started, and no real cluster is touched.

    The controllers and the scheduler act after each line. Time passes only in ``sleep`` and in commands that wait.

    Parameters
    ----------
    cluster : Cluster or Transcript
        Left unchanged. An earlier result is continued, with its timers, events and rollout history.
    commands : str
        Lines as you would type them. docs/kubectl.md lists the verbs and flags.
    config, seed, startup : optional
        As for `simulate`. A result that is continued keeps its own.

    Returns
    -------
    Transcript
        With the `output`, the `cluster` after the last line, and the `run`.

    Raises
    ------
    InputError
        Before any line has run, for a program, verb, flag or piece of shell syntax that is not supported.

    Examples
    --------
    >>> import kubeplace as kp
    >>> print(kp.kubectl(kp.example(), "kubectl cordon general-1").output, end="")
    node/general-1 cordoned
    """
    from kubeplace.questions.kubectl.script import Script  # most programs never need the verbs

    if not isinstance(commands, str):
        raise InputError(
            f"must be text, such as 'kubectl get pods', not a {type(commands).__name__}.", field="commands"
        )
    if not isinstance(cluster, Transcript):
        script = Script(store_of(cluster), read_config(config), seed or 0, startup)
    elif config is None and seed is None and startup is None:
        script = cluster._script
    else:
        raise InputError("A result is continued with its own config, seed and startup. For others, give its .cluster.")
    script = script.followed_by(commands, store_of(cluster.cluster if isinstance(cluster, Transcript) else cluster))
    return Transcript(script, script.run())
