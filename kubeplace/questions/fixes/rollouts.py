"""Fixes for a rollout whose new pods wait for room that only its old pods can give up."""

from collections.abc import Iterator

from kubeplace.core import workloads
from kubeplace.core.cluster import Delete
from kubeplace.core.model import TEMPLATE_HASH, Pod, Ref, Selector, Store, counted, dig, listed, replaced
from kubeplace.core.scheduler import Scheduler
from kubeplace.core.workloads import rollout_limits
from kubeplace.questions.fixes.edits import SetMaxUnavailable
from kubeplace.questions.fixes.steps import Situation, Step

_MAX_RETIRED = 4


def retire_old_pods(situation: Situation) -> Iterator[Step]:
    labels, store = dict(situation.pod.cls.labels), situation.base
    if not (revision := labels.pop(TEMPLATE_HASH, None)) or situation.steps or not situation.blocked_by_pods.any():
        return
    if situation.pod.cls.owner:
        pods = store.pods_of(situation.target)
    else:
        pods = store.select(situation.pod.cls.namespace, Selector.exactly(labels))
    pods = [pod for pod in pods if pod.active and pod.cls.owner == situation.pod.cls.owner]
    older = (pod for pod in pods if pod.node and pod.created <= situation.pod.created)
    outdated = [pod for pod in older if pod.cls.labels.get(TEMPLATE_HASH, revision) != revision]
    old = workloads.Deployment.in_scale_down_order(outdated)
    for count in range(1, min(len(old), _MAX_RETIRED) + 1):
        keys = tuple(pod.key for pod in old[:count])
        effects = (f"{counted(count, 'old pod')}, such as {keys[0]}, must stop before a new one is Ready.",)
        if Ref.of(situation.target).kind == "Deployment":
            replicas, _, unavailable = _limits(store, situation.target)
            allowed = max(replicas - sum(pod.ready for pod in pods), unavailable) + count
            edit = SetMaxUnavailable(situation.target, allowed, keys, store.find(situation.target))
            yield Step("rollout", _summary(edit), 1 + count, after=(edit,), side_effects=effects, complete=True)
        elif not situation.pod.cls.owner:
            summary = f"delete {listed(keys)} of the old revision, as a rollout with maxUnavailable: {count} would"
            deletions = tuple(Delete(f"pod/{key}") for key in keys)
            yield Step("rollout", summary, 1 + count, after=deletions, side_effects=effects, complete=True)


def unblocking_rollout(scheduler: Scheduler, deployment: str, new: list[Pod]) -> Step | None:
    """Return the step that raises maxUnavailable, if a change of template would stall without it.

    In a real rollout, old pods leave only as new ones arrive. `scheduler` holds the old pods, and is modified.
    """
    store = scheduler.store
    replicas, surge, allowed = _limits(store, deployment)
    old = workloads.Deployment.in_scale_down_order(
        [pod for pod in store.pods_of(deployment) if pod.node and pod.active]
    )[::-1]
    needed, placed = allowed, 0
    while placed < len(new) and old:
        pod = Pod.of(replaced(new[placed].unbound().manifest, "metadata", "name", value=f"{placed} (new)"))
        if len(old) + placed < replicas + surge and (node := scheduler.choose(pod)):
            scheduler.bind(pod, node)
            placed += 1
        else:
            scheduler.state.remove(old.pop().key)
            needed = max(needed, replicas - len(old) - placed)
    if needed == allowed or dig(store.find(deployment) or {}, "spec", "strategy").get("type") == "Recreate":
        return None
    edit = SetMaxUnavailable(deployment, needed, (), store.find(deployment))
    effect = f"The rollout would stall otherwise. During it, {needed} of the {replicas} replicas may be down."
    return Step("rollout", _summary(edit), 1, before=(edit,), side_effects=(effect,))


def _summary(edit: SetMaxUnavailable) -> str:
    return f"set the rollout's maxUnavailable to {edit.count}"


def _limits(store: Store, deployment: str) -> tuple[int, int, int]:
    """Return replicas, maxSurge and maxUnavailable. A Deployment that is known only from its pods gets the defaults."""
    spec = dig(store.find(deployment) or {}, "spec")
    pods = [pod for pod in store.pods_of(deployment) if pod.active]
    is_rolling = len({pod.cls.controller for pod in pods}) > 1
    replicas = spec.get("replicas", 1) if spec else len(pods) * 4 // 5 if is_rolling else len(pods)
    return replicas, *rollout_limits(spec, replicas)
