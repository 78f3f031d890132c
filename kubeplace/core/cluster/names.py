"""Resolve the names that users give for nodes, pods and other objects, in kubectl's syntax."""

from collections.abc import Sequence

from kubeplace.core import workloads
from kubeplace.core.model import POOL_LABELS, Node, Obj, Pod, Ref, Selector, Store
from kubeplace.core.schema import KINDS
from kubeplace.core.workloads import MAIN, WORKLOADS, adopter_of, parent_of, pods_below
from kubeplace.errors import InputError, suggestion

Nodes = str | Sequence[str]

_POOL = "pool"
SHORT_NAMES = {
    "po": "Pod",
    "no": "Node",
    "ns": "Namespace",
    "deploy": "Deployment",
    "rs": "ReplicaSet",
    "sts": "StatefulSet",
    "ds": "DaemonSet",
    "rc": "ReplicationController",
    "svc": "Service",
    "cj": "CronJob",
    "hpa": "HorizontalPodAutoscaler",
    "pdb": "PodDisruptionBudget",
    "pc": "PriorityClass",
    "pvc": "PersistentVolumeClaim",
    "pv": "PersistentVolume",
    "sc": "StorageClass",
}


def is_selector(target: str) -> bool:
    return any(sign in target for sign in "=!<>(,/")


def find_nodes(store: Store, target: Nodes) -> list[Node]:
    """The node of that name, the nodes of a pool or of a label selector, or those of a list of any of these.

    ``gpu`` and ``pool=gpu`` both name the pool that `Cluster.nodes` shows, whichever label it comes from.
    """
    if isinstance(target, list | tuple) and target:
        return list(dict.fromkeys(node for each in target for node in find_nodes(store, each)))
    target = _text(target)
    name = target.removeprefix("node/")
    if name in store.nodes:
        return [store.nodes[name]]
    selector = _node_selector(store, target)
    if found := [node for node in store.nodes.values() if _selects(selector, node)]:
        return found
    pools = sorted({node.pool for node in store.nodes.values() if node.pool})
    if is_selector(name):
        known = {f"{key}={value}" for node in store.nodes.values() for key, value in node.labels.items()}
        known.update(f"{_POOL}={pool}" for pool in pools)
        raise InputError(f"No node matches {target!r}.{suggestion(target, sorted(known))}")
    hint = suggestion(name, [*store.nodes, *pools], "cluster.nodes lists the nodes and their pools.")
    raise InputError(f"No node {name!r} in this cluster.{hint}")


def kubectl_nodes(store: Store, target: Nodes) -> list[str]:
    """kubectl's arguments for the same nodes. A pool is selected by its real label."""
    nodes = find_nodes(store, target)
    if isinstance(target, str) and target.removeprefix("node/") not in store.nodes:
        selector = _node_selector(store, target)
        for key in dict.fromkeys((_POOL, *POOL_LABELS)):
            rules = (rule._replace(key=key) if rule.key == _POOL else rule for rule in selector.requirements)
            literal = Selector(tuple(rules))
            if nodes == [node for node in store.nodes.values() if literal.matches(node.labels)]:
                return ["-l", target if is_selector(target) and literal == selector else str(literal)]
    return [node.name for node in nodes]


def _node_selector(store: Store, target: str) -> Selector:
    if any(node.pool == target for node in store.nodes.values()):
        return Selector.exactly({_POOL: target})
    key, _, value = target.partition("=")
    if value and any((node.pool if key == _POOL else node.labels.get(key)) == value for node in store.nodes.values()):
        return Selector.exactly({key: value})  # even one that no selector could spell
    return Selector.parse(target)


def _selects(selector: Selector, node: Node) -> bool:
    """Whether the node matches. The key ``pool`` matches the node's pool, and also a label called ``pool``."""
    for rule in selector.requirements:
        verdicts = [rule.admits(node.labels.get(rule.key))]
        if rule.key == _POOL:
            verdicts.append(rule.admits(node.pool))
        excludes = rule.operator in ("NotIn", "DoesNotExist")
        if not (all(verdicts) if excludes else any(verdicts)):
            return False
    return True


def find_reference(store: Store, target: str) -> str:
    """``Kind/namespace/name`` for ``deployment/ml/api``, ``node/n1``, ``ml/train`` or ``train``.

    A workload counts as present if its pods are, since many snapshots hold only those.
    """
    reference = _find(store, target)
    if manager := _managing_workload(store, reference):
        kind, _, name = manager.split("/")
        raise InputError(f"{reference} follows its {kind}, {name}. Name that instead.")
    return reference


def find_target(store: Store, target: str) -> tuple[str, str | None]:
    """The reference, and the pod set if the target ends in one, as ``sparkapplication/etl:executor`` does."""
    name, colon, pod_set = _text(target).partition(":")
    if not colon:
        return find_reference(store, target), None
    reference = find_reference(store, name)
    if not (owner := workloads.find(store, reference)):
        raise InputError(f"{reference} has no pod sets. Leave out :{pod_set}.")
    return reference, owner.pod_set(pod_set).name


def find_pod(store: Store, target: str) -> Pod:
    """The pod of that name, or a workload's first pod, Pending ones first."""
    reference, pod_set = find_target(store, target) if ":" in _text(target) else (_find(store, target), None)
    if Ref.of(reference).kind == "Pod":
        return store.pods[Ref.of(reference).key]
    pods = list(pods_below(store, reference))
    if manager := _managing_workload(store, reference):
        pods = [pod for pod in store.pods_of(manager) if pod.cls.controller == reference]
    if pod_set and (owner := workloads.find(store, reference)):
        pods = [pod for pod in pods if owner.set_name(pod.cls.labels) == pod_set]
    if not pods:
        raise InputError(f"{reference} has no {f'{pod_set} ' if pod_set else ''}pods.{_why_no_pods(store, reference)}")
    return min(pods, key=lambda pod: (not pod.waiting, not pod.active, pod.key))


def names_pod(store: Store, target: str) -> bool:
    """Whether the target is one pod, and not a workload or one of its pod sets."""
    return _find(store, target.partition(":")[0]).startswith("Pod/")


def target_of(store: Store, pod: Pod) -> str:
    """The target that an edit must name to change the pod's spec at its source: a pod set, a workload or the pod."""
    reference = pod.cls.owner or ""
    kind = WORKLOADS.get(Ref.of(reference).kind)
    if kind and not kind.is_custom:
        return reference
    owner = workloads.find(store, reference)
    if not owner or not (pod_set := owner.pod_set_of(pod)):
        return f"Pod/{pod.key}"
    return reference if pod_set.name == MAIN and len(owner.pod_sets) == 1 else f"{reference}:{pod_set.name}"


def written_spec(store: Store, pod: Pod) -> Obj:
    """The pod's spec as its author wrote it: the template's, or failing that the pod's own."""
    owner = workloads.find(store, pod.cls.owner)
    pod_set = owner.pod_set_of(pod) if owner else None
    return owner.written_spec(pod_set) if owner and pod_set else pod.spec.manifest


def _find(store: Store, target: str) -> str:
    word, _, rest = _text(target).partition("/")
    with_pods = workloads.kinds_in(store)
    spellings = {kind.lower() + plural: kind for kind in (*KINDS, *with_pods) for plural in ("", "s", "es")}
    kind = (spellings | SHORT_NAMES).get(word.lower()) if rest else None
    searches = [(["Pod"], target), (with_pods, target)]
    if kind:
        searches.insert(0, ([kind], rest))
    for kinds, name in searches:
        if found := _matches(store, kinds, name):
            found = [reference for reference in found if not _managing_workload(store, reference)] or found
            if len(found) > 1:
                others = f", or one of {len(found) - 5:,} more" if len(found) > 5 else ""
                raise InputError(f"{target!r} could be {' or '.join(found[:5])}{others}. Say which.")
            return found[0]
    if kind:
        raise InputError(f"No {kind.lower()} {rest!r} in this cluster.{_suggest_of_kind(store, kind, rest)}")
    hint = _suggest(target, _workloads(store), list(store.pods)) or " cluster.pods lists them."
    raise InputError(f"No pod or workload {target!r} in this cluster.{hint}")


def _suggest_of_kind(store: Store, kind: str, name: str) -> str:
    """A workload of another kind that has this very name, or else the nearest name of this kind."""
    references = _workloads(store)
    if namesakes := [each for each in references if each.endswith(f"/{name}")]:
        return f" Did you mean {namesakes[0]!r}?"
    return _suggest(name, [each for each in references if Ref.of(each).kind == kind], _keys(store, kind))


def _suggest(target: str, references: list[str], keys: list[str]) -> str:
    """Compare the target with each name in the form in which it is written: with its kind, its namespace or neither."""
    keys = [*(Ref.of(each).key for each in references), *keys]
    if "/" not in target:
        return suggestion(target, (key.rpartition("/")[2] for key in keys)) or suggestion(target, keys)
    parts = [each.lower().split("/") for each in references]
    return suggestion(target, [*keys, *map("/".join, parts), *(f"{each[0]}/{each[-1]}" for each in parts)])


def _workloads(store: Store) -> list[str]:
    """The references of the workloads that can be named, including those of which only the pods are loaded."""
    loaded = (f"{kind}/{key}" for kind in workloads.kinds_in(store) for key in store.all(kind))
    owners = (pod.cls.owner for pod in store.pods.values() if Ref.of(pod.cls.owner).kind in WORKLOADS)
    return [each for each in dict.fromkeys((*loaded, *owners)) if each and not _managing_workload(store, each)]


def _managing_workload(store: Store, reference: str) -> str | None:
    """The workload that would undo any change to this one, such as a ReplicaSet's Deployment."""
    owner = workloads.find(store, reference)
    if not owner or not (parent := parent_of(owner.manifest)):
        return None
    if Ref.of(reference).kind == "ReplicaSet" and Ref.of(parent).kind == "Deployment":
        return parent
    adopter = adopter_of(store, owner.manifest)
    return adopter.reference if adopter else None


def _why_no_pods(store: Store, reference: str) -> str:
    owner = workloads.find(store, reference)
    if owner and owner.is_finished:
        return " It has finished."
    if owner and owner.is_suspended:
        return " It is suspended."
    if Ref.of(reference).kind == "CronJob":
        return " No run is under way. kp.capacity says whether one would fit."
    return ""


def _text(target: object) -> str:
    if not isinstance(target, str):
        raise InputError(f"A name must be text, like 'ml/train' or 'pool=gpu', not a {type(target).__name__}.")
    return target


def _matches(store: Store, kinds: list[str], name: str) -> list[str]:
    exact = [f"{kind}/{key}" for kind in kinds for key in (name, f"default/{name}") if _exists(store, kind, key)]
    if exact or "/" in name:
        return exact
    return [f"{kind}/{key}" for kind in kinds for key in _keys(store, kind) if key.endswith(f"/{name}")]


def _exists(store: Store, kind: str, key: str) -> bool:
    if kind in ("Pod", "Node"):
        return key in (store.pods if kind == "Pod" else store.nodes)
    return key in store.all(kind) or (kind in WORKLOADS and bool(store.pods_of(f"{kind}/{key}")))


def _keys(store: Store, kind: str) -> list[str]:
    return list(store.pods if kind == "Pod" else store.nodes if kind == "Node" else store.all(kind))
