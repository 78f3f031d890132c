"""PodTopologyLabels admission: a pod gets its node's zone and region labels when it is bound."""

from kubeplace.core.model.objects import REGION, ZONE
from kubeplace.core.model.pods import Pod, PodClass
from kubeplace.core.model.store import Store


def with_topology_labels(store: Store, pod: Pod) -> Pod:
    """The bound pod as the API server stores it. Its node's labels replace its own."""
    node = store.nodes.get(pod.node or "")
    if node is None or "PodTopologyLabelsAdmission" not in store.version.gates:
        return pod
    place = node.labels.get(ZONE), node.labels.get(REGION)
    if place == (None, None):
        return pod
    if (cls := pod.cls.placed.get(place)) is None:
        labels = {**pod.cls.labels, **{key: node.labels[key] for key in (ZONE, REGION) if key in node.labels}}
        manifest = {"metadata": pod.metadata | {"labels": labels}, "spec": pod.spec.manifest}
        cls = pod.cls.placed[place] = PodClass.of(manifest, pod.spec)
    return Pod(pod.key, cls, pod.node, pod.demand, pod.metadata | {"labels": cls.labels}, pod.status)
