"""Does long work in short turns, between which the kernel answers clicks and runs cells."""

import threading
import time
from collections.abc import Callable

_TURN_SECONDS, _PATIENCE_SECONDS = 0.1, 10.0


class _Abandoned(BaseException):
    """Unwinds the work, as an interrupt would."""


class Background:
    """Runs `work` only during calls to `turn`. It calls its argument wherever it can be paused.

    A thread keeps the work's place between two turns. It ends once no more turns come, and a later turn calls `work`
    again, which should go on from what it has kept.
    """

    def __init__(self, work: Callable[[Callable[[], None]], object]) -> None:
        self._work = work
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._is_paused, self._is_stopped, self._due = False, False, 0.0
        self.is_done = False
        self.error: Exception | None = None

    def turn(self) -> None:
        """Let the work go on for a moment. If it is slow to pause, this returns first, so as not to delay a click."""
        with self._changed:
            self._is_paused, self._is_stopped, self._due = False, False, time.monotonic() + _TURN_SECONDS
            if self._thread is None and not self.is_done:
                self._thread = threading.Thread(target=self._run, name="kubeplace-background", daemon=True)
                self._thread.start()
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._is_paused or self._thread is None, 1.5 * _TURN_SECONDS)

    def stop(self) -> None:
        """End the thread at its next pause."""
        with self._changed:
            self._is_stopped, self._due = True, 0.0
            self._changed.notify_all()

    def _run(self) -> None:
        try:
            self._work(self._pause)
            self.is_done = True
        except _Abandoned:
            pass
        except Exception as error:
            self.is_done, self.error = True, error
        finally:
            with self._changed:
                self._thread = None
                self._changed.notify_all()

    def _pause(self) -> None:
        if time.monotonic() < self._due:
            return
        with self._changed:
            self._is_paused = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._is_stopped or not self._is_paused, _PATIENCE_SECONDS)
            if self._is_paused:
                raise _Abandoned
