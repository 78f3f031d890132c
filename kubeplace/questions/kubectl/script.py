"""Run the lines of a script, one after another."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from kubeplace.core.io import Profile
from kubeplace.core.model import Note, Store, gc_paused
from kubeplace.core.simulation import RunRecord, Startup
from kubeplace.errors import InputError
from kubeplace.questions.kubectl.grammar import Line, read_script
from kubeplace.questions.kubectl.layout import printable
from kubeplace.questions.kubectl.session import Failure, Session

_NO_AUTOSCALER = "NodePools are loaded, but no autoscaler runs under kubectl. kp.simulate can run Karpenter."


class Step(NamedTuple):
    command: str
    output: str
    error: str  # the first line of its first error


class Outcome(NamedTuple):
    """What the last cell did. The record also has the cells before it."""

    record: RunRecord
    steps: list[Step]
    began: float
    changes_before: int


@dataclass(frozen=True)
class Script:
    """A cluster and the cells to run on it. A run is repeatable, so a result is continued by running them all again."""

    store: Store
    config: Profile
    seed: int
    startup: object
    cells: tuple[list[Line], ...] = ()

    def followed_by(self, commands: str, end_state: Store) -> "Script":
        return replace(self, cells=(*self.cells, read_script(commands, end_state)))

    def run(self) -> Outcome:
        remarks = [Note(_NO_AUTOSCALER)] if self.store.all("NodePool") else []
        with gc_paused():
            session = Session(
                self.store.as_if_loaded(), self.config, self.seed, Startup(self.startup, self.store), remarks
            )
            for cell in self.cells:
                began, changes_before = session.now, len(session.world.history.changes)
                steps: list[Step] = []
                for line in cell:
                    if not (line.needs_success and steps[-1].error):
                        steps.append(_run(session, line))
            session.wait(0)
            return Outcome(session.simulation.record(session.now, session.settled), steps, began, changes_before)


def _run(session: Session, line: Line) -> Step:
    shown: list[str] = []
    session.errors, piped = [], None
    for command in line.commands:
        session.printed, session.stdin = [], piped if command.here_document is None else command.here_document
        try:
            command.handler(session, command.args)
        except Failure as failure:
            session.fail(str(failure))
        except InputError as error:
            session.fail(f"error: {error}")
        piped = "\n".join(text for text, is_output in session.printed if is_output)
        shown += (text for text, is_output in session.printed if not is_output or command is line.commands[-1])
    session.wait(0)
    session.events.update()
    first = session.errors[0].partition("\n")[0] if session.errors else ""
    return Step(*map(printable, (line.text, "\n".join(shown), first)))
