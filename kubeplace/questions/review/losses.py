"""What one event does to one service, read from the same levels as `Run.availability`."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from kubeplace.core import workloads
from kubeplace.core.model import Node, Pod, Store, by_workload
from kubeplace.questions.review.events import START, UPGRADE, Disruption
from kubeplace.questions.run import Level, Service, is_service


@dataclass(frozen=True)
class Loss:
    event: Disruption
    service: Service

    @cached_property
    def before(self) -> Level:
        return [level for level in self.service.levels if level.time < START][-1]

    @cached_property
    def after(self) -> list[Level]:
        """Its levels from the event on."""
        return [self.before, *(level for level in self.service.levels if level.time >= START)]

    @cached_property
    def left(self) -> int:
        """The fewest pods that served at once, from the event on."""
        return min(level.ready for level in self.after)

    @property
    def outage(self) -> float:
        """The seconds without a serving pod, from the event on."""
        return Service(
            self.service.workload, [self.before._replace(time=START), *self.after[1:]], self.service.end
        ).outage

    @property
    def recovers(self) -> bool:
        return not self.after[-1].lost and self.after[-1].ready > 0

    @property
    def is_timed(self) -> bool:
        """False if only the moment of the event was looked at."""
        return self.service.end > START

    @cached_property
    def rank(self) -> tuple[int, int, bool, float]:
        """Of one service's losses, the worst is the least."""
        return self.service.min_ready, self.left, self.recovers, -self.service.outage


Losses: TypeAlias = dict[Disruption, dict[str, Loss]]  # by event, and then by workload


def services_in(store: Store, among: Iterable[Pod]) -> dict[str, list[Pod]]:
    """The pods of each workload that is meant to keep running. A DaemonSet's come and go with their nodes."""
    pods = (pod for pod in among if pod.active and not pod.belongs_to_node and is_service(pod))
    return {name: each for name, each in by_workload(pods).items() if not _is_batch(store, name)}


def _is_batch(store: Store, name: str) -> bool:
    owner = workloads.find(store, name)
    policies = {pod_set.template.get("spec", {}).get("restartPolicy") for pod_set in owner.pod_sets} if owner else set()
    return bool(policies) and policies <= {"Never", "OnFailure"}


def is_worse(service: Service, anyway: Service) -> bool:
    """Whether a service does worse in a trial than it does when nothing happens."""
    if service.levels == anyway.levels:
        return False
    lost, lost_anyway = (max((e.lost for e in each.levels if e.time >= START), default=0) for each in (service, anyway))
    return lost > lost_anyway or service.levels[-1].ready < anyway.levels[-1].ready


def with_pods_down(service: Service, down: int, back_at: float | None) -> Service:
    """A service that was at rest, and loses some pods at the time of the event."""
    last = service.levels[-1]
    levels = [*service.levels, Level(START, last.ready - down, last.wanted, last.lost + down)]
    return Service(service.workload, levels + ([last._replace(time=back_at)] if back_at else []), service.end)


def first_losses(store: Store, services: Mapping[str, list[Pod]], events: Mapping[Disruption, list[Node]]) -> Losses:
    """The pods that each loss of nodes takes down at once. This needs no run, and tells nothing of what follows."""
    serving = {name: [pod for pod in pods if _serves(store, pod)] for name, pods in services.items()}
    keys = {pod.key for pods in serving.values() for pod in pods}
    found: Losses = {}
    for event, nodes in events.items():
        if event.kind != UPGRADE:
            for name, down in Counter(pod.workload for pod in _pods_on(store, nodes, keys)).items():
                at_rest = Service(name, [Level(0, len(serving[name]), len(services[name]), 0)], START)
                found.setdefault(event, {})[name] = Loss(event, with_pods_down(at_rest, down, None))
    return found


def worst_losses(losses: Losses) -> dict[tuple[str, str], Loss]:
    """By workload and kind of event."""
    worst: dict[tuple[str, str], Loss] = {}
    for event, by_name in losses.items():
        for name, loss in by_name.items():
            if (name, event.kind) not in worst or loss.rank < worst[name, event.kind].rank:
                worst[name, event.kind] = loss
    return worst


def _serves(store: Store, pod: Pod) -> bool:
    return pod.healthy and pod.node in store.nodes and store.nodes[pod.node].ready


def _pods_on(store: Store, nodes: Iterable[Node], keys: Collection[str]) -> Iterator[Pod]:
    return (pod for node in nodes for pod in store.node_info(node.name).pods if pod.key in keys)
