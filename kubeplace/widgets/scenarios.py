"""What the explorer can simulate with one click, and the code that gives the same end state."""

from typing import NamedTuple

from kubeplace.addons.cluster_autoscaler import Autoscaler
from kubeplace.addons.karpenter import NODE_POOL, Karpenter
from kubeplace.core.cluster import call, find_nodes, kubectl, kubectl_nodes, object_counts, store_of
from kubeplace.core.io import Config
from kubeplace.core.model import HOSTNAME, OLD_ZONE, POOL_LABELS, ZONE, Node, Store, and_more, counted, format_duration
from kubeplace.core.simulation import at
from kubeplace.errors import InputError
from kubeplace.questions.run import Run, simulate
from kubeplace.widgets import status
from kubeplace.widgets.switches import node_target
from kubeplace.widgets.what_if import Revision, WhatIf, with_config

KARPENTER, CLUSTER_AUTOSCALER, NO_AUTOSCALER = "Karpenter", "Cluster Autoscaler", "no autoscaler"
START = "1m"  # so that the slider also has the cluster from before the action
UPGRADE = {"surge": "10%", "timeout": "1h"}  # the pace at which `review` upgrades a pool
VERBS = {"Drain": "drain", "Fail": "fail", "Upgrade": "replace_nodes"}

_AUTOSCALERS = {KARPENTER: Karpenter, CLUSTER_AUTOSCALER: Autoscaler}
_DRAIN_FLAGS = "--ignore-daemonsets", "--delete-emptydir-data", "--force"


class Played(NamedTuple):
    title: str
    run: Run
    kept: WhatIf  # the explorer's state if the user keeps the end of the run

    @property
    def on_keeping(self) -> str:
        """Markup. What the run could not check is repeated, as the end state itself has no note of it."""
        run = self.run
        words = f"Kept the end of the run, at {format_duration(run.end)}: {object_counts(run.cluster)}."
        doubts = " ".join([*run.unchecked[:1], *and_more(len(run.unchecked[1:]))])
        return status.message(words) + status.warning(doubts and f"Not checked in the run: {doubts}")


class Scenario(NamedTuple):
    """With no `verb`, only time passes, in which taints evict and the autoscaler acts."""

    title: str
    autoscaler: str
    verb: str = ""
    nodes: str = ""

    def play(self, what_if: WhatIf, config: Config) -> Played:
        options = UPGRADE if self.verb == VERBS["Upgrade"] else {}
        actions = [getattr(at(START), self.verb)(self.nodes, **options)] if self.verb else []
        arguments = ["cluster", *([f"kp.at({START!r}).{call(self.verb, self.nodes, **options)}"] if actions else [])]
        autoscaler = None
        if kind := _AUTOSCALERS.get(self.autoscaler):
            autoscaler = kind(scale_down_enabled=False)  # the nodes that it would remove anyway would hide the answer
            arguments.append(f"autoscaler=kp.{kind.__name__}(scale_down_enabled=False)")
        run = simulate(what_if.cluster, actions, autoscaler=autoscaler, config=config)
        python = with_config(f"cluster = kp.simulate({', '.join(arguments)}", config)
        revision = Revision(run.cluster, python, self._kubectl(store_of(what_if.cluster)))
        return Played(f"{self.title}, with {self.autoscaler}", run, what_if.then(revision))

    def _kubectl(self, store: Store) -> str:
        if not self.verb:
            return "# Kubernetes and the autoscaler act by themselves"
        if self.verb == VERBS["Drain"]:
            return kubectl("drain", *kubectl_nodes(store, self.nodes), *_DRAIN_FLAGS)
        nodes = counted(len(find_nodes(store, self.nodes)), "node")
        return (
            f"# kubectl has no command for {'the failure' if self.verb == VERBS['Fail'] else 'an upgrade'} of {nodes}"
        )


def autoscalers_of(store: Store) -> list[str]:
    """The choices, the default first. A snapshot shows Karpenter, but not Cluster Autoscaler."""
    return [KARPENTER, NO_AUTOSCALER] if store.all(NODE_POOL) else [NO_AUTOSCALER, CLUSTER_AUTOSCALER]


def selector_of(store: Store, nodes: list[Node], preferred: str = "") -> str:
    """One name or selector for exactly these nodes, as an upgrade must get them all in one action.

    The wording can matter: no node comes up in a zone that has failed by its label.
    """

    def is_exact(selector: str) -> bool:
        return {node.name for node in find_nodes(store, selector)} == {node.name for node in nodes}

    if preferred and is_exact(preferred):
        return preferred
    if isinstance(target := node_target(store, nodes), str):
        return target
    labels = nodes[0].labels
    shared = [key for key in labels if all(node.labels.get(key) == labels[key] for node in nodes)]
    usual = [key for key in (*POOL_LABELS, ZONE if ZONE in shared else OLD_ZONE) if key in shared]
    hosts = sorted({node.labels.get(HOSTNAME, "") for node in nodes} - {""})
    selectors = [",".join(f"{key}={labels[key]}" for key in keys) for keys in (usual, shared) if keys]
    for selector in [*selectors, *([f"{HOSTNAME} in ({','.join(hosts)})"] if hosts else [])]:
        if is_exact(selector):
            return selector
    raise InputError("No label tells these nodes from the others. Give them one, or choose a pool or a single node.")
