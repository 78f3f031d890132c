"""Put a recording's questions to kubeplace, and list where its answers depart from the real ones.

Each question is put in three ways, and all three must agree:

    snapshot   every object as the API server stored it
    what-if    that snapshot, with the new pod as it was typed or as kubeplace makes it from its workload
    manifests  every object as it was typed, so that all defaulting and every pod of a workload is kubeplace's own
"""

import re
from collections.abc import Iterator

import kubeplace as kp
from kubeplace.core.cluster.cluster import store_of
from kubeplace.core.io.config import read_config
from kubeplace.core.model import storage
from kubeplace.core.model.objects import Obj, dig, key_of, replaced
from kubeplace.core.model.pods import CLAIM_STATUSES, Pod
from kubeplace.core.scheduler.scheduler import Scheduler


def departures(recording: Obj) -> Iterator[list[str]]:
    """For each step, how kubeplace differs. An empty list is agreement."""
    config, version = recording["config"], recording["recorded_with"].split()[1]
    gates = recording.get("feature_gates")
    stored, typed = (
        kp.load(recording[part], kubernetes=version, feature_gates=gates) for part in ("snapshot", "objects")
    )
    our_names: dict[str, str] = {}  # kubeplace names a workload's pods differently
    for step in recording["steps"]:
        what_if, what_if_name = _with_new_pod(stored, step)
        stored = stored.apply(step["before"])
        typed, name = _with_new_pod(typed, step)
        our_names[step["name"]] = name
        ways = {"snapshot": (stored, step["name"]), "what-if": (what_if, what_if_name), "manifests": (typed, name)}
        found = [f"{way}: {text}" for way, asked in ways.items() for text in differences(*asked, config, step)]

        if step.get("node") in kp.explain(typed, name, config=config).feasible:
            typed = _bound(typed, name, step["node"], config)
            found += _other_volumes(typed, step["after"])
        typed = _following(typed, step, our_names)
        stored = stored.apply(step["after"])
        for reference in step["deleted"]:
            if store_of(stored).manifest(reference):  # a pod takes its own claims along
                stored = stored.delete(reference)
        yield found


def differences(cluster: kp.Cluster, pod: str, config: Obj | None, real: Obj) -> list[str]:
    why = kp.explain(cluster, pod, config=config)
    preemption = why.preemption and {"node": why.preemption.node, "victims": sorted(why.preemption.victims)}
    pairs: dict[str, tuple[object, object]] = {
        "feasible": (why.feasible, real["feasible"]),
        "message": (_without_claim_name(why.message), _without_claim_name(real.get("message"))),
        "preemption": (preemption, real.get("preemption")),
    }
    if why.feasible == real["feasible"] and real.get("scores"):
        ours = why.scores.to_dict("index")
        for node, scores in real["scores"].items():
            both = (
                {str(plugin): score for plugin, score in ours[node].items()},
                scores | {"total": sum(scores.values())},
            )
            pairs[f"scores on {node}"] = _unequal(*both), _unequal(*both[::-1])
        pairs["the real choice is a top scorer"] = real["node"] in why.best, True
    if "devices" in real and real["node"] in why.feasible:
        here = why.devices[why.devices["node"] == real["node"]]
        pairs["devices"] = sorted(here["request"] + " " + here["device"]), real["devices"]
    return [f"{what}: ours {ours!r}, real {theirs!r}" for what, (ours, theirs) in pairs.items() if ours != theirs]


def _without_claim_name(message: str | None) -> str | None:
    """The real name of a pod's own claim is random."""
    return message and re.sub(r"(?<=plugin: claim )[\w./-]+", "...", message)


def _unequal(scores: Obj, others: Obj) -> Obj:
    return {plugin: score for plugin, score in scores.items() if score != others.get(plugin, 0)}


def _with_new_pod(cluster: kp.Cluster, step: Obj) -> tuple[kp.Cluster, str]:
    if "pod" in step:
        return cluster.apply(step["pod"]), step["name"]
    cluster = cluster.scale(step["scale"], len(store_of(cluster).pods_of(step["scale"])) + 1)
    [new] = [pod.key for pod in store_of(cluster).pods_of(step["scale"]) if pod.waiting]
    return cluster, new


def _bound(cluster: kp.Cluster, pod: str, node: str, config: Obj | None) -> kp.Cluster:
    """Bound by kubeplace's scheduler, which also gives the pod's claims their volumes."""
    scheduler = Scheduler(store_of(cluster).copy(), read_config(config))
    scheduler.bind(scheduler.store.pods[pod], node)
    return kp.Cluster(scheduler.store)


def _other_volumes(cluster: kp.Cluster, changed: list[Obj]) -> Iterator[str]:
    """The claims for which kubeplace chose another of the existing volumes."""
    claims = store_of(cluster).all(storage.CLAIM)
    for claim in (obj for obj in changed if obj["kind"] == storage.CLAIM):
        names = storage.Claim(claims[key_of(claim)]).volume_name, storage.Claim(claim).volume_name
        ours, real = (name if name and not name.startswith("pvc-") else "a new one" for name in names)
        if ours != real:
            yield f"volume of {key_of(claim)}: ours {ours}, real {real}"


def _following(cluster: kp.Cluster, step: Obj, our_names: dict[str, str]) -> kp.Cluster:
    """With each pod where the real one is, and in the same condition."""
    store = store_of(cluster).copy()
    for real in (Pod.of(obj) for obj in step["after"] if obj["kind"] == "Pod"):
        pod = store.pods[our_names.get(real.key, real.key)]
        metadata = replaced(pod.metadata, "deletionTimestamp", value=dig(real.metadata, "deletionTimestamp") or None)
        store.put_pod(
            Pod(pod.key, pod.cls, real.node, pod.demand, metadata, replaced(real.status, CLAIM_STATUSES, value=None))
        )
    for key in (reference.removeprefix("Pod/") for reference in step["deleted"] if reference.startswith("Pod/")):
        store.remove_pod(our_names.get(key, key))
    return kp.Cluster(store)
