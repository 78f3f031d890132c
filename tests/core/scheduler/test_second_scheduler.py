"""The advice for a pod that names another kube-scheduler works as it is given."""

import json

from builders import node, pod

import kubeplace as kp
from kubeplace.cli import main


def test_the_suggested_configuration_places_the_pods_of_both_schedulers(tmp_path):
    cluster = kp.load(node("n"), pod("web"), pod("notebook", schedulerName="hub-user-scheduler"))
    (advice,) = kp.explain(cluster, "notebook").unchecked
    config = advice[advice.index("{") :]
    assert kp.schedule(cluster, config=json.loads(config)).ok
    cluster.save(saved := str(tmp_path / "cluster.json"))
    (tmp_path / "config.yaml").write_text(config)
    assert main(["pending", saved]) != 0
    assert main(["pending", saved, "--config", str(tmp_path / "config.yaml")]) == 0
