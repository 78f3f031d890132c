"""A DaemonSet's pod gets the same node through its template's framework as through its own."""

import pytest
from builders import ZONE, node, placed, pod

import kubeplace as kp
from kubeplace.core.cluster import store_of
from kubeplace.core.io import read_config
from kubeplace.core.model import Pod
from kubeplace.core.scheduler import Scheduler

PORT = {"containers": [{"name": "app", "image": "app:1", "ports": [{"containerPort": 80, "hostPort": 80}]}]}
SPREAD = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "minDomains": 2}
SPECS = {
    "plain": {},
    "large": {"cpu": "3"},
    "port": PORT,
    "selector": {"nodeSelector": {ZONE: "a"}},
    "spread": {"topologySpreadConstraints": [SPREAD | {"labelSelector": {"matchLabels": {"app": "agent"}}}]},
}
NO_AFFINITY = {"plugins": {"multiPoint": {"disabled": [{"name": "NodeAffinity"}]}}}
CONFIGS = {
    "default": None,
    "without NodeAffinity": {"kind": "KubeSchedulerConfiguration", "profiles": [NO_AFFINITY]},
    "own filter": kp.Profile(plugins=[kp.Plugin("NotB", filter=lambda pod, node: "b" if node.name == "b" else None)]),
}


@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize("spec", SPECS)
def test_the_shortcut_changes_no_choice(spec, config):
    nodes = [node(name, labels={ZONE: name}) for name in "ab"] + [
        node("c", labels={ZONE: "a"}, taints=["x:NoSchedule"])
    ]
    others = [pod(f"on-{name}", {"app": "agent"}, nodeName=name) for name in "ab"]
    store = store_of(placed(*nodes, *others, pod("web", nodeName="a", **PORT), pod("big", cpu="2", nodeName="b")))
    template = Pod.of(pod("agent", {"app": "agent"}, **SPECS[spec]))
    shortcut, plain = (Scheduler(store.copy(), read_config(CONFIGS[config])) for _ in range(2))
    for name in ("a", "b", "c", "gone"):
        pinned = template.pinned_to(name)
        parsed = Pod.of(pinned.manifest)
        assert (parsed.spec, parsed.cls.unpinned) == (pinned.spec, None)
        assert shortcut.choose(pinned) == plain.choose(parsed)
    assert [shortcut.choose(template) for _ in range(9)] == [plain.choose(template) for _ in range(9)]
