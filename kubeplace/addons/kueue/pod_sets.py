"""Work out what a submitted workload asks for, from its object, or else from its pods."""

from collections import Counter
from collections.abc import Iterator

from kubeplace.addons.kueue import names, records
from kubeplace.addons.kueue.pod_groups import pods_to_come
from kubeplace.addons.kueue.pod_specs import without_flavors
from kubeplace.addons.kueue.submissions import Submission, has_left_queue
from kubeplace.addons.kueue.workload import PodSetRequest
from kubeplace.core import workloads
from kubeplace.core.admission import admit_or_mark
from kubeplace.core.model import Obj, Pod, PodSpec, Store, dig, is_stored


def pod_sets_of(store: Store, submission: Submission, record: Obj | None, pods: list[Pod]) -> tuple[PodSetRequest, ...]:
    """Return a workload's pod sets without any flavor applied. A finished workload has none."""
    owner = None if submission.is_pods else workloads.find(store, submission.owner)
    if owner:
        return () if owner.is_finished else tuple(_of_owner(store, submission, owner, record))
    return tuple(_of_pods(store, submission, record, pods)) if pods else ()


def recorded_pod_sets(store: Store, record: Obj) -> Iterator[PodSetRequest]:
    for pod_set in dig(record, "spec", "podSets"):
        spec = with_api_defaults(store, record["metadata"]["namespace"], dig(pod_set, "template", "spec"))
        yield PodSetRequest(pod_set.get("name", "main"), pod_set.get("count", 1), spec)


def pod_set_index(store: Store, submission: Submission, pod_sets: tuple[PodSetRequest, ...], pod: Pod) -> int:
    """The index of the pod set that best matches a pod: by name, then by spec, then by requests."""
    if len(pod_sets) <= 1:
        return 0
    owner = None if submission.is_pods else workloads.find(store, submission.owner)
    name = owner.set_name(pod.cls.labels) if owner else pod.cls.labels.get(names.POD_SET_LABEL)
    scores = [(each.name == name, each.spec is pod.spec, each.spec.demand == pod.spec.demand) for each in pod_sets]
    return scores.index(max(scores))


def spec_before_flavors(store: Store, submission: Submission, record: Obj | None, pod: Pod) -> PodSpec:
    """Return a pod's spec without what its flavors added. If the original is unknown, the spec is unchanged."""
    if names.ADMITTED_LABEL not in pod.cls.labels and not has_left_queue(pod):
        return pod.spec
    owner, templates = workloads.find(store, submission.owner), records.templates_of(record)
    name = pod.cls.labels.get(names.POD_SET_LABEL) or (owner.set_name(pod.cls.labels) if owner else "")
    original = templates.get(name, next(iter(templates.values()), None))
    if original is None and owner and (pod_set := owner.pod_set_of(pod)):
        original = dig(pod_set.template, "spec")
    if original is None:
        return pod.spec
    return PodSpec.of(without_flavors(pod.spec.manifest, original, store.all(names.FLAVOR).values()), pod.cls.namespace)


def _of_owner(
    store: Store, submission: Submission, owner: workloads.Workload, record: Obj | None
) -> Iterator[PodSetRequest]:
    groups = 1 if submission.key == submission.owner else max(owner.spec.get("replicas", 1), 1)
    # In a real cluster, Kueue writes the flavor into the templates of the object that it admits.
    originals = records.templates_of(record) if is_stored(owner.manifest) and not owner.is_suspended else {}
    for pod_set in owner.pod_sets:
        spec = dig(pod_set.template, "spec")
        if pod_set.name in originals:
            spec = without_flavors(spec, originals[pod_set.name], store.all(names.FLAVOR).values())
        if pod_set.size:
            yield PodSetRequest(pod_set.name, pod_set.size // groups, with_api_defaults(store, owner.namespace, spec))


def _of_pods(store: Store, submission: Submission, record: Obj | None, pods: list[Pod]) -> Iterator[PodSetRequest]:
    samples = {pod.cls: pod for pod in pods}
    specs = {cls: spec_before_flavors(store, submission, record, pod) for cls, pod in samples.items()}
    labelled = {specs[cls]: cls.labels[names.POD_SET_LABEL] for cls in samples if names.POD_SET_LABEL in cls.labels}
    sizes = Counter(specs[pod.cls] for pod in pods)
    sizes[specs[pods[0].cls]] += pods_to_come(store, submission)
    for number, (spec, size) in enumerate(sizes.items(), 1):
        yield PodSetRequest(labelled.get(spec) or ("main" if number == 1 else f"main-{number}"), size, spec)


def with_api_defaults(store: Store, namespace: str, spec: Obj) -> PodSpec:
    """Apply the defaults, the LimitRange's requests and the RuntimeClass's overhead, all of which Kueue counts."""
    return PodSpec.of(admit_or_mark({"metadata": {"namespace": namespace}, "spec": spec}, store)["spec"], namespace)
