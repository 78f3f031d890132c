"""How long pods take from their binding until they are Ready."""

import statistics
from collections.abc import Iterator, Mapping

from kubeplace.core.cluster import find_reference
from kubeplace.core.model import Note, Pod, Ref, Store, duration, format_duration, listed, seconds
from kubeplace.errors import InputError

DEFAULT = 30.0
_MAX_PLAUSIBLE = 1800  # seconds; a longer gap means that the pod was unready in between, so it is ignored
_OTHERS = "*"


class Startup:
    """A pod's startup time is the one the user gave, else the one its workload's pods show, else `DEFAULT`."""

    def __init__(self, given: object, store: Store) -> None:
        """`given` is None, one time, or a map of workloads to times. A pod's name means its workload."""
        self.ready_at_once: set[str] = set()  # replayed jobs, whose durations include their startup
        self._snapshot = store
        self._observed: dict[str, float | None] = {}
        self._given: dict[str, float] = {}
        if not isinstance(given, Mapping):
            self._given_default = None if given is None else duration(given, "startup")
            return
        self._given_default = duration(given[_OTHERS], "startup") if _OTHERS in given else None
        for target in given.keys() - {_OTHERS}:
            try:
                reference = find_reference(store, target)
            except InputError as error:
                raise InputError(str(error), field="startup") from None
            kind, key = Ref.of(reference)
            workload = store.pods[key].workload if kind == "Pod" else reference
            self._given[workload] = duration(given[target], f"startup[{target!r}]")

    def of(self, pod: Pod) -> float:
        if (given := self._given.get(workload := pod.workload, self._given_default)) is not None:
            return given
        if workload in self.ready_at_once:
            return 0.0
        if workload not in self._observed:
            self._observed[workload] = _median_startup(self._snapshot.pods_of(workload))
        return DEFAULT if (found := self._observed[workload]) is None else found

    def notes(self) -> Iterator[Note]:
        """Say where the startup times that the run used came from, unless the user gave them."""
        if shown := [f"{name} {format_duration(time)}" for name, time in self._observed.items() if time is not None]:
            yield Note(f"Start-up times as the snapshot's pods show them: {listed(shown)}.")
        if assumed := [name for name, time in self._observed.items() if time is None]:
            text = f"New pods of {listed(assumed, 3)} are taken to be Ready after {format_duration(DEFAULT)}"
            yield Note(f"{text}, as the snapshot shows no start-up time for them. Set startup to use another time.")


def _median_startup(pods: list[Pod]) -> float | None:
    ready = (pod for pod in pods if pod.ready and "uid" in pod.metadata)
    times = (seconds(pod.condition("Ready").get("lastTransitionTime")) - pod.started for pod in ready)
    plausible = [time for time in times if 0 <= time <= _MAX_PLAUSIBLE]
    return statistics.median_high(plausible) if plausible else None
