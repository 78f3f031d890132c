"""Whether there is room for what comes without any failure: a rollout's surge, an HPA's maximum, a waiting GPU job."""

from collections.abc import Container, Iterator

from kubeplace.core import workloads
from kubeplace.core.cluster import HorizontalAutoscaler, Scale, horizontal_autoscalers, store_of
from kubeplace.core.model import Pod, Ref, by_workload, counted, gpus
from kubeplace.core.scheduler import Scheduler
from kubeplace.core.simulation import at
from kubeplace.questions.diagnosis import Diagnosis, main_cause
from kubeplace.questions.review.concerns import FRAGMENTED, MAXIMUM, SURGE, Concern
from kubeplace.questions.review.trials import Trials
from kubeplace.questions.run import Run, is_undecided_in


def surge_concerns(trials: Trials, names: Container[str] | None = None) -> Iterator[Concern]:
    """A rollout can stall for lack of room only if it may take no old pod down before a new one is ready."""
    store = trials.at_start
    for name, pods in trials.services.items():
        if Ref.of(name).kind != "Deployment" or (names is not None and name not in names):
            continue
        if not (manifest := store.find(name)) or manifest["spec"].get("paused") or not all(p.healthy for p in pods):
            continue
        surge, unavailable = workloads.rollout_limits(manifest["spec"], len(pods))
        if unavailable or not surge or trials.next_pods.surely_fit(name, 1):
            continue
        run = trials.noted(trials.simulate([at(0).restart(name)], store=store))
        if name in run.rollouts and (stuck := _stuck(run, name)):
            text = f"{name} has no room to surge, so its next rollout would stall: {_why(trials, run, stuck[0])}"
            yield Concern(SURGE, name, text)


def maximum_concerns(trials: Trials, names: Container[str] | None = None) -> Iterator[Concern]:
    for autoscaler in horizontal_autoscalers(trials.at_start):
        name, replicas = autoscaler.target, autoscaler.replicas_in(trials.at_start)
        if not replicas or replicas >= autoscaler.most or (names is not None and name not in names):
            continue
        if trials.next_pods.surely_fit(name, autoscaler.most - replicas):
            continue
        run = trials.noted(at_maximum(trials, autoscaler))
        if stuck := _stuck(run, name):
            fit = sum(bool(pod.node) for pod in store_of(run.cluster).pods_of(name) if pod.active)
            text = f"{name} has room for {fit:,} of its autoscaler's maximum of {autoscaler.most:,} replicas:"
            yield Concern(MAXIMUM, name, f"{text} {_why(trials, run, stuck[0])}", number=fit)


def at_maximum(trials: Trials, autoscaler: HorizontalAutoscaler) -> Run:
    grown = trials.at_start.copy()
    Scale(autoscaler.target, autoscaler.most).apply(grown)
    return trials.simulate(store=grown)


def fragmentation_concerns(trials: Trials) -> Iterator[Concern]:
    """A pod waits though the nodes that suit it have enough free GPUs between them."""
    store = store_of(trials.baseline.cluster)
    waiting = by_workload(pod for pod in store.pods.values() if pod.waiting and gpus(pod.demand) > 1)
    scheduler = Scheduler(store.copy(), trials.settings.config) if waiting else None
    for name, (pod, *_) in waiting.items():
        assert scheduler
        if scheduler.held_back(pod) or is_undecided_in(trials.baseline, pod.key):
            continue
        wanted, ruled_out = gpus(pod.demand), scheduler.framework_for(pod).rejections(pod).unresolvable
        nodes = [node for node, is_out in zip(scheduler.state.table.nodes, ruled_out, strict=True) if not is_out]
        suited = (node for node in nodes if gpus(node.allocatable) >= wanted)
        free = [count for node in suited if (count := gpus(node.allocatable) - gpus(store.requested(node.name))) > 0]
        if sum(free) >= wanted > max(free):
            text = f"{name} waits for {wanted:,} GPUs on one node. {sum(free):,} are free, but scattered over"
            yield Concern(FRAGMENTED, name, f"{text} {counted(len(free), 'node')}.", pod=pod)


def _stuck(run: Run, name: str) -> list[Pod]:
    pods = store_of(run.cluster).pods_of(name)
    return [pod for pod in pods if pod.waiting and not is_undecided_in(run, pod.key)]


def _why(trials: Trials, run: Run, pod: Pod) -> str:
    scheduler = Scheduler(store_of(run.cluster).copy(), trials.settings.config)
    scheduler.admit()
    why = scheduler.held_back(pod) or main_cause(Diagnosis(scheduler, pod)).detail
    return f"{why.removesuffix('.')}."
