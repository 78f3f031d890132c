"""No result says "1 pods"."""

import re

from builders import node, pod, priority_class, workload
from explorer_user import User, text_of

import kubeplace as kp

WRONG = re.compile(
    r"(?<![\w.,/:-])(?<!of )1 (?:more |other |running |Pending )?(?:pod|node|workload|replica|note|row)s\b"
)


def test_one_of_each_is_singular(tmp_path):
    one = kp.load(node("n1", cpu="2"), priority_class("high", 9), workload("Deployment", "api", 1, cpu="2"))
    running = kp.schedule(one).cluster
    stuck, urgent = (running.apply(pod("p", cpu="1", **spec)) for spec in ({}, {"priorityClassName": "high"}))
    texts = []
    for cluster in (one, stuck, urgent):
        why = kp.explain(cluster, cluster.pods["pod"].iloc[-1])
        tables = kp.pending(cluster), kp.audit(cluster)
        judged = kp.schedule(cluster), kp.compare({"before": running, "after": cluster}), kp.simulate(cluster)
        texts += map(repr, [cluster, why, why.fixes, *tables, *judged, kp.capacity(cluster, {"cpu": "2"})])
        user = User(cluster)
        user.press("Place Pending pods")
        report = kp.report(cluster, tmp_path / "report.html").path.read_text(encoding="utf-8")
        texts += [user.reads(), text_of(user.canvas.svg), text_of(report)]
    assert WRONG.findall("\n".join(texts)) == []
