"""kubeplace against what kube-scheduler 1.32.3, 1.33.4, 1.34.3, 1.35.6 and 1.36.3 did."""

import pytest
from builders import CASES, read_case

import kubeplace as kp

RECORDINGS = [path for folder in ("scheduler", "field", "versions") for path in sorted(CASES.glob(f"{folder}/*.gz"))]


def key_of(pod):
    return f"{pod['metadata'].get('namespace', 'default')}/{pod['metadata']['name']}"


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_each_step_gets_the_real_answer(path):
    case = read_case(path)
    cluster = kp.load(
        case["objects"], kubernetes=case["recorded_with"].split()[1], feature_gates=case.get("feature_gates")
    )
    for step in case["steps"]:
        why = kp.explain(cluster.apply(step["pod"]), key_of(step["pod"]), config=case["config"])
        assert why.feasible == step["feasible"]
        assert why.message == step.get("message")
        preemption = why.preemption and {"node": why.preemption.node, "victims": sorted(why.preemption.victims)}
        assert preemption == step.get("preemption")
        for node, real in step.get("scores", {}).items():
            ours = why.scores.loc[node].to_dict()
            assert ours == dict.fromkeys(ours, 0) | {k: v for k, v in real.items() if v} | {"total": sum(real.values())}
        for victim in step.get("preemption", {}).get("victims", []):
            cluster = cluster.delete(f"pod/{victim}")
        if "node" in step:
            spec = step["pod"]["spec"] | {"nodeName": step["node"]}
            cluster = cluster.apply(step["pod"] | {"spec": spec, "status": step["status"]})
