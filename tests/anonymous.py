"""A cluster's answers without its names. Anonymizing keeps the order of objects, so positions stand for them."""

import kubeplace as kp


def answers(cluster, config=None):
    nodes = {name: i for i, name in enumerate(cluster._store.nodes)}
    pods = list(cluster._store.pods.values())
    explained = [kp.explain(cluster, pod.key, config=config) for pod in [p for p in pods if not p.node][:8] + pods[:2]]
    placed = kp.schedule(cluster, config=config)
    return {
        "notes": sorted(note.kind.name for note in cluster._store.notes if note.kind.name != "REMARK"),
        "explain": [(each.verdict, sorted(nodes[name] for name in each.feasible)) for each in explained],
        "pending": sorted(map(str, kp.pending(cluster, config=config)[["pods", "cause"]].values.tolist())),
        "schedule": (placed.verdict, [nodes.get(pod.node) for pod in placed.cluster._store.pods.values()]),
    }


def drained(cluster, **options):
    run = kp.simulate(cluster, *[kp.at(1).drain(name) for name in list(cluster._store.nodes)[:1]], until=900, **options)
    return run.verdict, len(run.cluster.nodes), len(run.cluster.pods), int(run.cluster.pods["node"].isna().sum())
