"""PodNodeSelector and ExtendedResourceToleration, which are off upstream and which the clouds turn on.

A snapshot does not say whether they are on, but the pods that they have changed show it.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import compress

from kubeplace.core.model import (
    BUILT_IN,
    NO_SCHEDULE,
    AdmissionPlugins,
    Labels,
    Note,
    Obj,
    Pod,
    PodClass,
    Store,
    Toleration,
    containers_of,
    dig,
    is_extended,
    is_stored,
)
from kubeplace.errors import InputError, suggestion

EXTENDED_RESOURCE_TOLERATION, POD_NODE_SELECTOR = NAMES = "ExtendedResourceToleration", "PodNodeSelector"
_ANNOTATION = "scheduler.alpha.kubernetes.io/node-selector"
_HOW_TO_SET = "Give load() admission_plugins= to say otherwise."


def checked_names(given: Iterable[str] | str) -> list[str]:
    if isinstance(given, str):
        given = [name.strip() for name in given.split(",") if name.strip()]
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError(f"must be a list of those that are on, like {list(NAMES)}.", field="admission_plugins")
    names = list(given)
    for name in names:
        if name not in NAMES:
            hint = suggestion(str(name), NAMES, f"Those that can be set are {' and '.join(NAMES)}.")
            raise InputError(f"{name!r} is not modelled as an optional plugin.{hint}", field="admission_plugins")
    return names


def device_tolerations(spec: Obj) -> list[Toleration]:
    """What ExtendedResourceToleration adds to a pod."""
    asked = {name for container in containers_of(spec) for name in dig(container, "resources", "requests")}
    return [Toleration(name, None, NO_SCHEDULE) for name in sorted(asked) if is_extended(name)]


def namespace_selector(store: Store, namespace: str) -> Labels:
    """What PodNodeSelector adds to the pods of a namespace."""
    if not store.admission.pod_node_selector:
        return {}
    return _selector_if_enabled(store, namespace)


def _selector_if_enabled(store: Store, namespace: str) -> Labels:
    annotated = _annotated_selector(store.all("Namespace").get(namespace, {}))
    return annotated or store.admission.seen_selectors.get(namespace, {})


def with_optional_plugins(spec: Obj, store: Store, namespace: str) -> Obj:
    """The spec as it would be if both plugins were on."""
    selector = _selector_if_enabled(store, namespace)
    tolerations = [*spec.get("tolerations", ()), *(each.manifest() for each in device_tolerations(spec))]
    return spec | {"nodeSelector": spec.get("nodeSelector", {}) | selector, "tolerations": tolerations}


def active_plugins(store: Store) -> list[str]:
    namespaces = [*store.all("Namespace"), *store.admission.seen_selectors]
    is_active = store.admission.extended_resource_toleration, any(namespace_selector(store, n) for n in namespaces)
    return list(compress(NAMES, is_active))


def inferred(store: Store, objects: Mapping[str, Obj]) -> tuple[AdmissionPlugins, list[Note]]:
    """Infer from the store's pods which plugins are on, with a note on each.

    `objects` are those being loaded, by reference.
    """
    newest: dict[PodClass, Pod] = {pod.cls: pod for pod in store.pods.values() if "uid" in pod.metadata}
    pods = sorted(newest.values(), key=lambda pod: pod.created, reverse=True)

    def template_of(pod: Pod) -> Obj | None:
        owner = objects.get(pod.cls.controller or "") or store.find(pod.cls.controller)
        return dig(owner, "spec", "template", "spec") or None if owner and is_stored(owner) else None

    notes = []
    evidence = _pod_with_added_toleration(
        (pod, template_of(pod)) for pod in pods if device_tolerations(pod.spec.manifest)
    )
    if evidence:
        notes.append(f"{EXTENDED_RESOURCE_TOLERATION} is taken to be on, as {evidence.key} was given its toleration.")

    namespaces = [*store.all("Namespace").values(), *(obj for obj in objects.values() if obj["kind"] == "Namespace")]
    selectors = {obj["metadata"]["name"]: _annotated_selector(obj) for obj in namespaces if _annotated_selector(obj)}
    affected = [pod for pod in pods if pod.cls.namespace in selectors and not pod.belongs_to_node]
    is_on = not affected or any(_has_selector(pod, selectors[pod.cls.namespace]) for pod in affected)
    seen: dict[str, Labels] = {}
    if selectors and is_on:
        notes.append(f"{POD_NODE_SELECTOR} is taken to be on, as the namespace {min(selectors)} has its annotation.")
    elif selectors:
        notes.append(f"{POD_NODE_SELECTOR} is taken to be off, as {affected[0].key} lacks its namespace's selector.")
    elif not any(map(is_stored, namespaces)):
        seen = dict(_added_selectors(pods, map(template_of, pods)))
        if seen:
            notes.append(f"{POD_NODE_SELECTOR} is taken to be on, as pods in {min(seen)} were given a nodeSelector.")
    return AdmissionPlugins(bool(evidence), is_on, seen), [Note(f"{text} {_HOW_TO_SET}") for text in notes]


def _annotated_selector(namespace: Obj) -> Labels:
    text = dig(namespace, "metadata", "annotations").get(_ANNOTATION, "")
    pairs = (part.partition("=") for part in text.split(",") if part.strip())
    return {key.strip(): value.strip() for key, _, value in pairs}


def _has_selector(pod: Pod, selector: Labels) -> bool:
    own: Labels = pod.spec.manifest.get("nodeSelector", {})
    return selector.items() <= own.items()


def _pod_with_added_toleration(newest_first: Iterable[tuple[Pod, Obj | None]]) -> Pod | None:
    """The newest pod that shows the plugin at work, unless a newer one shows that it is not."""
    for pod, template in newest_first:
        own, expected = pod.spec.tolerations, device_tolerations(pod.spec.manifest)
        if not all(toleration in own for toleration in expected):
            return None
        if template is not None:
            was_added = expected[0] not in map(Toleration.of, template.get("tolerations", ()))
        else:  # the plugin runs after the one that adds the default tolerations, which follow those of the author
            was_added = any(t.key.startswith(BUILT_IN) and t.seconds for t in own[: own.index(expected[0])])
        if was_added:
            return pod
    return None


def _added_selectors(pods: Iterable[Pod], templates: Iterable[Obj | None]) -> Iterator[tuple[str, Labels]]:
    """Yield each namespace with the selector that all its pods have, and that some did not get from a template."""
    shared: dict[str, set[tuple[str, str]]] = {}
    added: dict[str, set[tuple[str, str]]] = {}
    for pod, template in zip(pods, templates, strict=True):
        namespace, selector = pod.cls.namespace, set(pod.spec.manifest.get("nodeSelector", {}).items())
        shared[namespace] = shared.get(namespace, selector) & selector
        is_of_that_template = pod.cls.controller_kind in ("ReplicaSet", "Job")
        if template is not None and is_of_that_template and "runtimeClassName" not in template:
            added.setdefault(namespace, set()).update(selector - template.get("nodeSelector", {}).items())
    for namespace, selector in added.items():
        if selector & shared[namespace]:
            yield namespace, dict(sorted(selector & shared[namespace]))
