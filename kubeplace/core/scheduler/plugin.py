"""The plugin interface, and the types in which a plugin reports a failure."""

from collections.abc import Sequence
from enum import StrEnum
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from kubeplace.core.model import Obj, Pod, abridged
from kubeplace.core.scheduler.cache.opt_in import Caching
from kubeplace.core.scheduler.cache.state import State
from kubeplace.core.scheduler.dry_run import DryRuns
from kubeplace.core.scheduler.events import ANY_CHANGE, QueueingHint
from kubeplace.core.scheduler.node_table import Feasible, Ints, Mask, NodeTable

TOP_SCORE = 100


class Reason(StrEnum):
    """One word for the verdict on a pod and a node."""

    FITS = "fits"
    NOT_CHECKED = "not_checked"
    TAINT = "taint"
    CORDONED = "cordoned"
    NODE_AFFINITY = "node_affinity"
    NODE_NAME = "node_name"
    NODE_FEATURE = "node_feature"
    RESOURCES = "resources"
    HOST_PORT = "host_port"
    SPREAD = "spread"
    POD_AFFINITY = "pod_affinity"
    VOLUME = "volume"
    VOLUME_LIMIT = "volume_limit"
    DEVICE = "device"
    PLUGIN = "plugin"  # one of the user's own


class Failure(NamedTuple):
    """One way in which a node can fail a plugin's filter."""

    reason: Reason
    message: str  # kube-scheduler's own words
    unresolvable: bool | Mask  # whether, or on which nodes, evicting pods cannot fix it
    resource: str | None = None  # the one that the node lacks


class Refusal(NamedTuple):
    """Why a pod is turned down before any node is tried."""

    plugin: str
    reason: Reason
    message: str
    detail: str
    is_error: bool = False  # kube-scheduler gave up on the pod with an error, and `message` is all that it says


class ByGroup(NamedTuple):
    """Scores that many nodes share."""

    scores: Sequence[int] | Ints
    groups: Ints  # each node's place in `scores`; one beyond either end counts as that end


Scores: TypeAlias = Ints | ByGroup | int


class FrameworkPlugin:
    """One of kube-scheduler's plugins, set up for one pod.

    A subclass computes what it needs in `prepare`. It takes part in filtering if it sets `failures`, and in scoring
    if it sets `scores`. It evaluates all nodes at once, and builds messages only for the nodes that are asked about.
    """

    name: ClassVar[str]
    reports_all: ClassVar[bool] = False  # whether the message counts each of a node's failures, or only the first

    refusal: Refusal | None = None  # PreFilter's verdict
    score_error: Refusal | None = None  # PreScore's, which counts only where there are nodes to choose between
    failures: Sequence[Failure] = ()
    may_raise = False  # whether the filter may end in an error, which `error_on` gives
    scores = False
    caching = Caching()  # optional, for speed

    def __init__(self, state: State, pod: Pod, args: Obj) -> None:
        self.state, self.pod, self.spec = state, pod, pod.spec
        self.prepare(args)

    @classmethod
    def queueing_hint(cls, pod: Pod, args: Obj) -> QueueingHint:
        """The changes after which a pod that this filter refused is worth another try."""
        only_scores = cls.filter is FrameworkPlugin.filter
        return QueueingHint() if only_scores else ANY_CHANGE

    @property
    def table(self) -> NodeTable:
        return self.state.table

    @property
    def filters(self) -> bool:
        return bool(self.caching.filter_request or self.failures)

    @property
    def follows_pods(self) -> bool:
        """Whether binding a pod can change the filter's verdict."""
        return not self.caching.filter_ignores_pods

    def prepare(self, args: Obj) -> None:
        """`args` is the plugin's part of the KubeSchedulerConfiguration."""

    def filter(self, dry_runs: DryRuns) -> Sequence[Mask]:
        """For each of `failures`, the nodes that fail in that way. Callers never write to the masks."""
        raise NotImplementedError

    def error_on(self, nodes: Mask) -> Refusal | None:
        """The filter's error on any of these failing nodes. One such node stops the pod, though others fit."""
        return None

    def describe(self, failure: int, row: int) -> list[str]:
        """The details of one node's failure."""
        raise NotImplementedError

    def origin(self, failure: int) -> str:
        """Where the pod's side of a failure comes from, as text to append to that of `describe`."""
        return ""

    def score(self, feasible: Feasible) -> Scores:
        """From 0 to 100 for each node, or one number for them all. Only the feasible nodes' scores mean anything."""
        raise NotImplementedError

    def reserve(self, pod: Pod, row: int) -> None:
        """Take what a pod of this class needs, other than its requests, on the node chosen."""


def weighted(scores: Scores, weight: Ints) -> Ints:
    """Multiply the scores by a scalar `weight`, in its dtype. One score for all nodes gives a scalar."""
    if isinstance(scores, ByGroup):
        return (np.array(scores.scores, weight.dtype) * weight).take(scores.groups, mode="clip")
    return np.asarray(scores, weight.dtype) * weight


def scaled_to_top(raw: Ints, feasible: Feasible) -> Ints | int:
    raw = raw * feasible.mask
    top = int(raw.max())
    return raw * TOP_SCORE // top if top else 0


def pod_names(pods: Sequence[Pod]) -> str:
    return abridged([pod.key for pod in pods], 3) or "a pod nominated for this node"
