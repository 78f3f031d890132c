from builders import node, pod, priority_class

import kubeplace as kp


def test_a_pod_waits_for_a_victim_that_was_already_terminating():
    leaving = pod("old", cpu="3", nodeName="n1")
    leaving["metadata"] |= {"uid": "1", "deletionTimestamp": "2026-01-01T00:00:30Z", "deletionGracePeriodSeconds": 30}
    cluster = kp.load(node("n1"), leaving, priority_class("high", 10), pod("new", cpu="3", priorityClassName="high"))
    events = kp.simulate(cluster, until=60).events.set_index("event")
    assert events.loc["bound", "time"] == events.loc["deleted", "time"] > 0
