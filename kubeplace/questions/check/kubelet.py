"""Failures that the scheduler cannot see: a kubelet rejects a pod with a nodeName, or a disk is in use elsewhere."""

from collections.abc import Iterator

from kubeplace.core import workloads
from kubeplace.core.devices import claims_in_use
from kubeplace.core.io import Profile
from kubeplace.core.model import NO_EXECUTE, Claim, NodeRules, Pod, Store, dig, node_terms, storage, tags, untolerated
from kubeplace.core.scheduler import Reason, Scheduler
from kubeplace.core.workloads import RollingUpdate

_CHECKED_BY_KUBELET = (Reason.RESOURCES, Reason.NODE_AFFINITY, Reason.NODE_FEATURE, Reason.HOST_PORT)


def kubelet_rejections(before: Store, after: Store, config: Profile) -> dict[str, str]:
    """For each workload with a new pod that its node would not run, the reason. `after` is not scheduled yet."""
    pinned = [pod for pod in after.pods.values() if pod.occupied_node and _is_new(pod, before.pods.get(pod.key))]
    store = after.copy()
    for pod in pinned:
        store.remove_pod(pod.key)
    scheduler, found = Scheduler(store, config), dict[str, str]()
    for pod in pinned:
        if why := next(_rejection_reasons(scheduler, pod), None):
            found.setdefault(pod.workload, f"its nodeName is {pod.node}, where it cannot run ({why}).")
        else:
            scheduler.state.put(pod)
    return found


def _is_new(pod: Pod, before: Pod | None) -> bool:
    is_changed = before is None or before.node != pod.node or before.spec is not pod.spec
    return is_changed and "uid" not in pod.metadata


def _rejection_reasons(scheduler: Scheduler, pod: Pod) -> Iterator[str]:
    node, unbound = scheduler.store.nodes.get(pod.node or ""), pod.unbound()
    if node is None:
        yield "there is no such node"
        return
    for taint in untolerated(node.taints, pod.spec.tolerations, (NO_EXECUTE,)):
        yield f"the pod does not tolerate {taint}"
    for claim in claims_in_use(scheduler.store, pod):
        if claim.allocation is None:
            yield f"only the scheduler allocates claims, so {claim.name or 'its extended resource'} gets no device"
        elif not NodeRules(required=node_terms(claim.allocation.get("nodeSelector"))).admit(node):
            yield f"the claim {claim.key} has its devices on other nodes"
    row = scheduler.state.table.rows[node.name]
    for rejection in scheduler.framework_for(unbound).rejections(unbound).each:
        if rejection.nodes[row] and rejection.failure.reason in _CHECKED_BY_KUBELET:
            yield from rejection.plugin.describe(rejection.check, row)


def contested_claims(scheduler: Scheduler, workload: str, is_rolling_out: bool) -> Iterator[str]:
    """Why a pod of the workload may wait for ever for a volume that a pod on another node holds."""
    store = scheduler.store
    owner = workloads.find(store, workload)
    pods = [pod for pod in store.pods_of(workload) if pod.occupied_node and pod.active]
    if not owner or not pods:
        return
    surge, unavailable = owner.rollout_limits(len(pods)) if isinstance(owner, RollingUpdate) else (0, len(pods))
    keeps_old_pod = is_rolling_out and surge > 0 and unavailable == 0
    for claim in storage.claims_of(store, pods[0].cls.claims):
        if not _attaches_to_one_node(store, claim):
            continue
        key = claim.key
        users = [pod for pod in store.tagged(tags.using_claim(key)) if pod.occupied_node and pod.active]
        if len({pod.node for pod in users}) > 1 or (len(users) > 1 and _may_go_elsewhere(scheduler, pods[0])):
            yield f"the claim {key} is ReadWriteOnce, and the pods that share it may land on different nodes."
        elif keeps_old_pod and _may_go_elsewhere(scheduler, pods[0]):
            yield (
                f"the claim {key} is ReadWriteOnce, and the old pod keeps it until the new one is Ready. If that lands"
                " on another node, the rollout stalls. The strategy Recreate avoids this."
            )


def _attaches_to_one_node(store: Store, claim: Claim) -> bool:
    if claim.spec.get("accessModes") != ["ReadWriteOnce"]:
        return False
    if volume := claim.volume(store):
        attachment = storage.attachment_of(volume.spec)
        if not attachment or {"ReadWriteMany", "ReadOnlyMany"}.intersection(volume.access_modes):
            return False
        driver = attachment[0]
    else:
        driver = claim.storage_class(store).driver
    return bool(driver) and dig(store.all("CSIDriver"), driver, "spec").get("attachRequired", True)


def _may_go_elsewhere(scheduler: Scheduler, pod: Pod) -> bool:
    """Whether one more pod like it could get another node."""
    another = pod.unbound().renamed(f"{pod.name}+next")
    passing = ~scheduler.framework_for(another).failing(another)
    return any(scheduler.state.table.nodes[row].name != pod.node for row in passing.nonzero()[0])
