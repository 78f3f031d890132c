"""Builders for HorizontalPodAutoscalers and ScaledObjects."""

import kubeplace as kp
from tests.builders import node, placed, workload


def cpu(percent=60, name="cpu"):
    target = {"type": "Utilization", "averageUtilization": percent}
    return {"type": "Resource", "resource": {"name": name, "target": target}}


def custom(source, target_type="AverageValue", amount="10"):
    target = {"type": target_type, "value" if target_type == "Value" else "averageValue": amount}
    metric = {"name": "private-name", "selector": {"matchLabels": {"queue": "private-queue"}}}
    return {"type": source, source.lower(): {"metric": metric, "target": target}}


def hpa(name="web", least=1, most=100, metrics=None, status=None, namespace="default", **spec):
    spec |= {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}}
    spec |= {"minReplicas": least, "maxReplicas": most, "metrics": metrics or [cpu()]}
    kind = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    metadata = {"name": name, "namespace": namespace}
    return {**kind, "metadata": metadata, "spec": spec, **({"status": status} if status else {})}


def scaled_object(annotations=None, **spec):
    trigger = {"type": "prometheus", "metadata": {"query": "private-query"}, "authenticationRef": {"name": "private"}}
    annotations = {f"autoscaling.keda.sh/{key}": value for key, value in (annotations or {}).items()}
    return {
        "apiVersion": "keda.sh/v1alpha1",
        "kind": "ScaledObject",
        "metadata": {"name": "web", "annotations": annotations},
        "spec": {"scaleTargetRef": {"name": "web"}, "triggers": [trigger], **spec},
    }


def web(*objects, replicas=4, **spec):
    return placed(node("n", "64", "256Gi", pods="500"), workload("Deployment", "web", replicas, **spec), *objects)


def sizes(cluster, *actions, **options):
    """Each time at which an autoscaler set the replicas, with their number."""
    return sizes_in(kp.simulate(cluster, list(actions), **options))


def sizes_in(run):
    events = run.events.query("event == 'rescaled'")
    replicas = events["detail"].str.extract(r" to (\d+),")[0].astype(int)
    return list(zip(events["time"], replicas, strict=True))
