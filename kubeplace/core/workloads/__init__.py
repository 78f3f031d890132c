"""The pods that each kind of workload creates: its pod sets, their names and labels, scaling and rollouts.

Read `base.py` first, then `deployment.py` as an example. `parts.py` has the optional mixins, `operated.py` the base
class for operators' custom resources, and `registry.py` maps each kind to its class.
"""

from kubeplace.core.model import Obj, Pod, Store, requests_of
from kubeplace.core.workloads.base import (
    DELETION_COST,
    MAIN,
    QUEUE_NAME,
    PodSet,
    Replica,
    Workload,
    generated_name,
    hash_of,
    with_labels,
)
from kubeplace.core.workloads.daemon_set import DaemonSet, daemon_node, daemon_runs_on, daemon_spec
from kubeplace.core.workloads.declared import declared_class, with_declaration
from kubeplace.core.workloads.deployment import Deployment, rolling_limits
from kubeplace.core.workloads.job import COMPLETION_INDEX, JOB_NAME, job_labels, job_pod_name, pods_at_once
from kubeplace.core.workloads.job_updates import takes_new_template
from kubeplace.core.workloads.operated import Operated, container, first_image, with_container
from kubeplace.core.workloads.ownership import adopt_pods, adopter_of, dependents_of, owners_of, parent_of, pods_below
from kubeplace.core.workloads.parts import CustomResource, Indexed, RollingUpdate, Suspendable, rolls_out
from kubeplace.core.workloads.registry import (
    BUILT_IN,
    WORKLOADS,
    all_of,
    dependents,
    find,
    is_workload,
    kind_of,
    kinds_in,
    makes_or_is_pod,
    of,
    with_pods,
)
from kubeplace.core.workloads.stateful_set import ordinal_labels, with_claims


def replicas_wanted(workload: Obj, store: Store | None = None) -> int:
    """How many pods the controller keeps active, in all its pod sets."""
    owner = of(workload, store)
    return sum(map(owner.wanted, owner.pod_sets))


def origins(store: Store, pod: Pod) -> dict[str, str]:
    """Explain each request that the pod's operator computes, such as Spark's memory plus its overhead."""
    owner = find(store, pod.cls.owner)
    if (
        not isinstance(owner, CustomResource)
        or not (pod_set := owner.pod_set_of(pod))
        or not (clauses := owner.origins(pod_set))
    ):
        return {}
    # A pod that was edited alone, or is older than the manifest, may ask for something else.
    computed = requests_of(pod_set.template["spec"]["containers"][0])
    asked = [requests_of(each) for each in pod.spec.manifest.get("containers", ())]
    return {name: clause for name, clause in clauses.items() if any(a.get(name) == computed[name] for a in asked)}


def rollout_limits(spec: Obj, replicas: int) -> tuple[int, int]:
    """maxSurge and maxUnavailable of a Deployment's spec, as numbers of pods."""
    return Deployment({"spec": spec}).rollout_limits(replicas)


def replicated_kinds() -> list[str]:
    """The kinds that keep ``spec.replicas`` pods of one template."""
    return [name for name, kind in WORKLOADS.items() if kind.has_scale and not issubclass(kind, Operated)]
