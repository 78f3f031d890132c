"""One simulation, on which commands act in turn, and what they have printed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from kubeplace.core.io import Profile
from kubeplace.core.model import Note, NoteKind, Obj, Pod, Store, reference_to
from kubeplace.core.simulation import Action, EventKind, Simulation, Startup
from kubeplace.questions.kubectl.events import Events


class Failure(Exception):
    """What kubectl prints before it exits with an error."""


class Session:
    def __init__(self, store: Store, config: Profile, seed: int, startup: Startup, remarks: list[Note]) -> None:
        self.simulation = Simulation(store, [], None, None, config, seed, startup, remarks)
        self.parts = self.simulation.parts
        self.world, self.store = self.parts.world, store
        self.parts.kubelets.resume_starts()
        self.applied: dict[str, Obj] = {}  # the last manifest of each object, which kubectl keeps in an annotation
        self.settled = False
        self.printed: list[tuple[str, bool]] = []  # by the current command; with whether it goes into a pipe
        self.errors: list[str] = []  # of the current command
        self.stdin: str | None = None
        self._created: dict[str, float] = {}
        self._performed = 0
        self.world.object_watchers.append(self._changed)
        self.world.node_watchers.append(
            lambda *both: self._changed(*(node.manifest if node else None for node in both))
        )

    @property
    def now(self) -> float:
        return self.world.clock.now

    @cached_property
    def events(self) -> Events:
        return Events(self.world, self.refusal)

    def say(self, text: str) -> None:
        self.printed.append((text, True))

    def warn(self, text: str) -> None:
        self.printed.append((text, False))

    def fail(self, text: str) -> None:
        """Print an error after which the command goes on."""
        self.warn(text)
        self.errors.append(text)

    def perform(self, kind: type[Action], label: str = "", **fields: Any) -> None:
        self._performed += 1
        action = kind(position=self._performed, time=self.now, **fields)
        self.world.record(EventKind.ACTION, detail=label or str(action))
        action.perform(self.parts)

    def wait(self, seconds: float | None, is_done: Callable[[], bool] = lambda: False) -> bool:
        """Let time pass until `is_done`, and say whether it is. With None, for as long as anything happens."""
        self.settled = self.simulation.advance(None if seconds is None else self.now + seconds, is_done)
        if not (done := is_done()) and seconds is not None:
            self.world.clock.now = self.world.history.end
        self.world.history.end = self.now
        return done

    def refusal(self, pod: Pod) -> Note | None:
        """Why the pod only stands in for one that its controller could not create."""
        if not pod.waiting or "uid" in pod.metadata:
            return None
        note = self.world.scheduler.not_admitted_alone(pod)
        return note if note and (pod.cls.owner or note.kind is not NoteKind.QUEUED) else None

    def age_of(self, obj: Obj) -> float:
        """An object with no date counts as created at second 0."""
        date = obj["metadata"].get("creationTimestamp")
        if obj["kind"] == "Pod":
            return self.now - self.world.created_at(self.pod(obj))
        return self.now - self._created.get(reference_to(obj), min(self.world.time_of(date), 0) if date else 0)

    def pod(self, obj: Obj) -> Pod:
        return self.store.pods[f"{obj['metadata']['namespace']}/{obj['metadata']['name']}"]

    def _changed(self, old: Obj | None, new: Obj | None) -> None:
        if new and not old:
            self._created[reference_to(new)] = self.now
        elif old and not new:
            self.applied.pop(reference_to(old), None)


def never_ends(why: str) -> Failure:
    return Failure(f"kubeplace: kubectl would wait for ever, so it was stopped. {why}".rstrip())
