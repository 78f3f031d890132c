"""The public function `simulate`, which validates its arguments and starts the simulation."""

import math
from collections.abc import Mapping

from kubeplace.addons.kueue import has_queues
from kubeplace.core.cluster import Cluster, store_of
from kubeplace.core.io import Config, Table, declared_in, read_config, read_jobs
from kubeplace.core.model import Note, duration, gc_paused, progress
from kubeplace.core.simulation import Actions, NodeAutoscaler, Startup, Time, play, read_actions
from kubeplace.errors import InputError
from kubeplace.questions.run.run import Run

_NO_KARPENTER = (
    "NodePools are loaded, but Karpenter does not run. Give autoscaler=kp.Karpenter() for that, "
    "or write karpenter: {} in a scenario file."
)


def simulate(
    cluster: Cluster,
    actions: Actions = (),
    until: Time | None = None,
    jobs: "Table | None" = None,
    autoscaler: NodeAutoscaler | None = None,
    config: Config = None,
    seed: int = 0,
    startup: Time | Mapping[str, Time] | None = None,
) -> Run:
    """Run a cluster in virtual time: the scheduler, the controllers, evictions, and perhaps the autoscaler.

    Parameters
    ----------
    cluster : Cluster
        Left unchanged. Its Pending pods are scheduled at second 0.
    actions : list of dict
        Such as ``kp.at("1m").drain("n1")``, which is ``{"at": 60, "do": "drain", "node": "n1"}``. Actions of the
        same second happen in the order given, before Kubernetes reacts to any of them. One whose target is gone by
        then does nothing, and a note says so.
    until : seconds or text, optional
        By default the run ends when nothing is left to happen, or 7 days after its last action, job or replaced
        node. An action that is due after `until` is listed under `Run.unchecked`. To stop an eviction loop, a run
        also ends once taints, preemption, kubelets and the autoscaler have removed 5,000 pods and nodes, plus 10 for
        each pod of the run.
    jobs : DataFrame or path, optional
        A row per job: `name`, `cpu`, `memory`, `submit`, `duration`, and optionally `replicas`, `gpu`, `gang`,
        `priority`, `tolerations`, `node_selector`, `scheduler_name` and `queue`. In place of `cpu` and `memory` a row
        may hold a `manifest`, as a path or a dict, such as a SparkApplication. Or finished pods, as
        ``kubectl get pods -o json`` or ``-o yaml`` prints them.
    autoscaler : Autoscaler or Karpenter, optional
    config : path, dict or Profile, optional
        A KubeSchedulerConfiguration.
    seed : int
        Breaks the scheduler's and the autoscaler's ties.
    startup : seconds, text or dict, optional
        How long a pod takes from its binding until it is Ready, which paces drains and rollouts. A dict gives it by
        workload, with ``"*"`` for all others: ``{"statefulset/data/db": "5m", "*": 20}``. By default, as long as the
        snapshot shows for the pod's workload (the median), or else 30 seconds. A replayed job's duration includes it.

    Returns
    -------
    Run
        The events, the end state, and what went wrong.

    Raises
    ------
    InputError
        Before the run starts, for a bad action, time or table.

    Examples
    --------
    >>> import kubeplace as kp
    >>> run = kp.simulate(kp.example(), [kp.at("1m").drain("general-1")], startup="20s")
    >>> run.drains  # none is held up
    {}
    """
    if not isinstance(autoscaler, NodeAutoscaler | None):
        problem = f"must be a kp.Autoscaler or a kp.Karpenter, not a {type(autoscaler).__name__}."
        raise InputError(problem, field="autoscaler")
    store = store_of(cluster)
    end = None if until is None else duration(until, "until")
    steps = read_actions(actions)
    table = None
    if jobs is not None:
        kinds, exists = declared_in(store), lambda reference: store.manifest(reference) is not None
        table = read_jobs(jobs, has_queues=has_queues(store), kinds=kinds, exists=exists)
    delays = Startup(startup, store)
    remarks = [Note(_NO_KARPENTER)] if not autoscaler and store.all("NodePool") else []
    with gc_paused(), progress("Simulating", math.ceil(end) if end else None, "s") as advance:
        start, profile = store.as_if_loaded(), read_config(config)
        return Run(play(start, steps, end, table, autoscaler, profile, seed, delays, remarks, advance))
