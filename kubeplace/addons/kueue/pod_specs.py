"""The changes that admission makes to a pod, and how eviction undoes them."""

from collections.abc import Iterable

from kubeplace.addons.kueue import names
from kubeplace.core.model import REQUIRED, Obj, Pod, PodClass, PodSpec, Store, Toleration, dig, replaced


def with_flavors(spec: Obj, flavors: Iterable[Obj]) -> Obj:
    """The spec with the flavors' node labels and tolerations, and without Kueue's scheduling gates."""
    for flavor in flavors:
        if labels := dig(flavor, "spec", "nodeLabels"):
            spec = spec | {"nodeSelector": spec.get("nodeSelector", {}) | labels}
        own = spec.get("tolerations", [])
        if added := [each for each in dig(flavor, "spec", "tolerations") if each not in own]:
            spec = spec | {"tolerations": own + added}
    if "schedulingGates" in spec:
        gates = [
            gate for gate in spec["schedulingGates"] if gate.get("name") not in (names.ADMISSION_GATE, names.ELASTIC)
        ]
        spec = replaced(spec, "schedulingGates", value=gates or None)
    return spec


def with_any_of(spec: Obj, flavors: list[Obj]) -> Obj:
    """Return a spec that can run on the nodes of any one of the flavors."""
    if len(flavors) == 1:
        return with_flavors(spec, flavors)
    spec = with_flavors(spec, [replaced(flavor, "spec", "nodeLabels", value=None) for flavor in flavors])
    labels = [dig(flavor, "spec", "nodeLabels") for flavor in flavors]
    if not flavors or not all(labels):
        return spec
    path = "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"
    terms = []
    for term in dig(spec, *path) or [{}]:
        for each in labels:
            rules = [{"key": key, "operator": "In", "values": [value]} for key, value in each.items()]
            terms.append(term | {"matchExpressions": [*term.get("matchExpressions", ()), *rules]})
    return replaced(spec, *path, value=terms)


def without_flavors(spec: Obj, original: Obj, flavors: Iterable[Obj]) -> Obj:
    """Remove what the flavors added to a spec. Anything that `original` also has is the user's, and is kept."""
    selector, tolerations = dict(spec.get("nodeSelector", {})), spec.get("tolerations", [])
    own_tolerations = set(map(Toleration.of, original.get("tolerations", ())))
    for flavor in flavors:
        for key, value in dig(flavor, "spec", "nodeLabels").items():
            if selector.get(key) == value and key not in dig(original, "nodeSelector"):
                del selector[key]
        if added := set(map(Toleration.of, dig(flavor, "spec", "tolerations"))) - own_tolerations:
            tolerations = [each for each in tolerations if Toleration.of(each) not in added]
    return replaced(replaced(spec, "nodeSelector", value=selector or None), "tolerations", value=tolerations or None)


def without_its_flavors(store: Store, pod: Pod, original: Obj) -> Obj:
    """The pod's spec without what Kueue has added to it, if it came through a queue."""
    if not any(label.startswith("kueue.x-k8s.io/") for label in pod.cls.labels):
        return pod.spec.manifest
    return without_flavors(pod.spec.manifest, original, store.all(names.FLAVOR).values())


def admitted(pod: Pod, spec: PodSpec, cluster_queue: str, pod_set: str) -> Pod:
    """Return the pod with the labels that Kueue puts on admitted pods."""
    labels = {**pod.cls.labels, names.ADMITTED_LABEL: cluster_queue, names.POD_SET_LABEL: pod_set}
    conditions = [each for each in pod.status.get("conditions", ()) if each.get("reason") != "SchedulingGated"]
    status = replaced(pod.status, "conditions", value=conditions or None) if "conditions" in pod.status else pod.status
    return _rebuilt(pod, spec, pod.metadata | {"labels": labels}, status)


def suspended(pod: Pod, spec: PodSpec, local_queue: str | None) -> Pod:
    """Return an unbound placeholder for the pod that the workload will create when it is admitted again."""
    admission_labels = (names.ADMITTED_LABEL, names.POD_SET_LABEL)
    labels = {key: value for key, value in pod.cls.labels.items() if key not in admission_labels}
    if local_queue:
        labels[names.QUEUE_LABEL] = local_queue
    pod = pod.unbound()
    return _rebuilt(pod, spec, replaced(pod.metadata, "uid", value=None) | {"labels": labels}, pod.status)


def with_spec(pod: Pod, spec: Obj) -> Pod:
    return _rebuilt(pod, PodSpec.of(spec, pod.cls.namespace), pod.metadata, pod.status)


def _rebuilt(pod: Pod, spec: PodSpec, metadata: Obj, status: Obj) -> Pod:
    return Pod(pod.key, PodClass.of({"metadata": metadata}, spec), pod.node, pod.demand, metadata, status)
