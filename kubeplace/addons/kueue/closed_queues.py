"""The queues that admit nothing after a change, though they did before it or are new."""

from collections.abc import Iterator
from typing import NamedTuple

from kubeplace.addons.kueue import names
from kubeplace.addons.kueue.manager import QueueManager
from kubeplace.addons.kueue.obstacles import (
    Obstacle,
    cluster_queue_obstacle,
    cluster_queue_of,
    queue_obstacle,
    unmet_needs,
)
from kubeplace.core import workloads
from kubeplace.core.model import Store, abridged, dig


class ClosedQueue(NamedTuple):
    text: str
    is_certain: bool
    has_work: bool  # whether a workload waits there, or a CronJob would submit one


def newly_closed(before: Store, after: Store) -> Iterator[ClosedQueue]:
    if all(before.all(kind) == after.all(kind) for kind in (*names.SETTINGS, "Namespace")):
        return
    earlier, manager = dict(_obstacles(QueueManager(before))), QueueManager(after)
    work = _work_by_queue(manager)
    closed: dict[Obstacle, list[str]] = {}
    for key, obstacle in _obstacles(manager):
        old = earlier.get(key)
        if not old or (not old.certain and old != obstacle):
            closed.setdefault(obstacle, []).extend(work.get(key, ()))
    for obstacle, held in closed.items():
        verb = "would" if obstacle.certain else "may"
        result = f"Kueue {verb} not admit {abridged(held, 3)}." if held else f"Kueue {verb} admit no new work there."
        yield ClosedQueue(f"{obstacle.text} {result}", obstacle.certain, bool(held))


def _obstacles(manager: QueueManager) -> Iterator[tuple[str, Obstacle]]:
    """By the name of each ClusterQueue that has one, and by the key of each such LocalQueue."""
    store = manager.store
    for name in store.all(names.CLUSTER_QUEUE):
        queue = manager.queue(name)
        if found := cluster_queue_obstacle(store, queue) or next(unmet_needs(store, queue), None):
            yield name, found
    for key in store.all(names.LOCAL_QUEUE):
        namespace, name = key.split("/")
        queue = manager.queue(cluster_queue_of(store, namespace, name))
        if found := queue_obstacle(store, namespace, name, queue) or next(unmet_needs(store, queue), None):
            yield key, found


def _work_by_queue(manager: QueueManager) -> dict[str, list[str]]:
    work: dict[str, dict[str, None]] = {}
    for entry in manager.entries.values():
        if not entry.is_admitted and dig(entry.record, "spec").get("active", True):
            work.setdefault(f"{entry.submission.namespace}/{entry.submission.queue}", {})[entry.submission.key] = None
    for cron_job in workloads.all_of(manager.store, ["CronJob"]):
        if not cron_job.manifest["spec"].get("suspend"):
            queue = f"{cron_job.namespace}/{cron_job.queue or names.DEFAULT_QUEUE}"
            work.setdefault(queue, {})[cron_job.reference] = None
    return {queue: list(held) for queue, held in work.items()}
