"""A cluster in virtual time. Each module models one part of Kubernetes, and all of them act on one `World`.

Start with `engine.py`, which wires the parts together and runs the clock, and then read `world.py` and `clock.py`. Each
part watches the world for changes and sets alarms, so nothing polls.

- `actions/`: what the user does during a run, such as a drain or a scale.
- `controllers/`: the workload controllers, and the base class of operators.
- `scheduling/`: the scheduling queue and loop.
- `nodes/`: kubelets, node failures, evictions, drains and upgrades.
- `scaling/`: HorizontalPodAutoscalers under traffic.
- `replay/`: jobs from a table, submitted at their times.
"""

from kubeplace.core.simulation.actions.apply import ApplyAction, merge_patched
from kubeplace.core.simulation.actions.base import Action
from kubeplace.core.simulation.actions.on_nodes import CordonAction, TaintAction, UncordonAction
from kubeplace.core.simulation.actions.on_objects import ROLLED_KINDS, DeleteAction, RestartAction, ScaleAction
from kubeplace.core.simulation.actions.reading import Actions, Time, read_actions, within
from kubeplace.core.simulation.actions.writing import at
from kubeplace.core.simulation.autoscaler import NodeAutoscaler
from kubeplace.core.simulation.class_set import ClassSet
from kubeplace.core.simulation.clock import Alarm, Stage, Timer
from kubeplace.core.simulation.controllers.backoff import DEFAULT_LIMIT, Backoff
from kubeplace.core.simulation.controllers.base import Controller
from kubeplace.core.simulation.controllers.deployment import DeploymentController
from kubeplace.core.simulation.controllers.job import FAIL_JOB, IGNORE, KILLED, action_for
from kubeplace.core.simulation.controllers.manager import CONTROLLERS, Controllers
from kubeplace.core.simulation.controllers.operator import Operator
from kubeplace.core.simulation.controllers.replica_set import ReplicaSetController
from kubeplace.core.simulation.deadlock import deadlock_of
from kubeplace.core.simulation.disruption import DisruptionBudgets
from kubeplace.core.simulation.engine import QueueController, RunRecord, Simulation, play
from kubeplace.core.simulation.history import Change, Event, EventKind, History
from kubeplace.core.simulation.nodes.kubelets import Kubelets
from kubeplace.core.simulation.nodes.node_lifecycle import as_unreachable, noticed_at
from kubeplace.core.simulation.nodes.taint_eviction import device_times_left, time_left
from kubeplace.core.simulation.replay.jobs import ReplayedJob
from kubeplace.core.simulation.scaling.record import ScalingLimit, ScalingRecord, counts_as_replica
from kubeplace.core.simulation.scheduling.queue import QueuedPods, SchedulingQueue
from kubeplace.core.simulation.scheduling.queueing_hints import QueueingHints
from kubeplace.core.simulation.startup import Startup
from kubeplace.core.simulation.world import World
