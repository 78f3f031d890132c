import gc
import weakref

from kubeplace.core.model import gc_paused, memory


class Cycle:
    def __init__(self):
        self.itself = self


def test_garbage_that_the_collector_never_scanned_is_freed_in_the_end(monkeypatch):
    monkeypatch.setattr(memory, "_MAX_UNSCANNED", 150_000)
    monkeypatch.setattr(memory, "_unscanned", 0)
    frozen, firsts = gc.get_freeze_count(), []
    for _ in range(2):
        with gc_paused():
            firsts.append(weakref.ref(next(iter([Cycle() for _ in range(100_000)]))))
    assert [first() for first in firsts] == [None, None]
    assert gc.isenabled()
    assert gc.get_freeze_count() <= frozen


def test_a_programs_own_frozen_objects_stay_frozen():
    own = [Cycle() for _ in range(60_000)]
    gc.freeze()
    try:
        with gc_paused():
            more = [Cycle() for _ in range(60_000)]
        assert gc.get_freeze_count() >= len(own) == len(more)
    finally:
        gc.unfreeze()
