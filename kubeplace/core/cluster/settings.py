"""The settings that a snapshot does not state: its Kubernetes version and admission plugins, given or inferred."""

from collections.abc import Iterable, Mapping

from kubeplace.core.admission import optional_plugins
from kubeplace.core.io import word_list
from kubeplace.core.model import AdmissionPlugins, Node, Obj, Pod, Store, minor_of, minor_of_nodes, nearest_version


def settings_from(
    kubernetes: str | None, admission_plugins: Iterable[str] | None, trust_webhooks: Iterable[str] = ()
) -> Obj:
    """The user's choices as plain data, for `Store.settings`."""
    settings: Obj = {}
    if kubernetes is not None:
        settings["kubernetes"] = f"1.{minor_of(kubernetes)}"
    if admission_plugins is not None:
        settings["admission_plugins"] = optional_plugins.checked_names(admission_plugins)
    if trusted := list(word_list(trust_webhooks, "trust_webhooks")):
        settings["trust_webhooks"] = trusted
    return settings


def restore(store: Store, saved: Obj) -> None:
    """Restore the settings that were saved with a cluster. Those that the user gives take precedence."""
    chosen = settings_from(saved.get("kubernetes"), saved.get("admission_plugins"), saved.get("trust_webhooks", ()))
    store.settings = saved | chosen | store.settings


def choose_version(store: Store, new_nodes: list[Node]) -> None:
    given = store.settings.get("kubernetes")
    if not given and not new_nodes:
        return
    minor = minor_of(given) if given else minor_of_nodes([*store.nodes.values(), *new_nodes])
    if minor is None:
        return
    store.version = nearest_version(minor)
    if store.version.stands_in_for:
        store.note(store.version.remark())


def choose_admission_plugins(store: Store, objects: Mapping[str, Obj], has_new_evidence: bool) -> None:
    """`objects` are those being loaded, by reference. There is new evidence if they came with pods from a cluster."""
    given = store.settings.get("admission_plugins")
    if has_new_evidence or any(obj["kind"] == "Namespace" for obj in objects.values()):
        store.admission, notes = optional_plugins.inferred(store, objects)
        if given is None:
            store.notes = list(dict.fromkeys(store.notes + notes))
    if given is not None:
        store.admission = AdmissionPlugins(
            extended_resource_toleration=optional_plugins.EXTENDED_RESOURCE_TOLERATION in given,
            pod_node_selector=optional_plugins.POD_NODE_SELECTOR in given,
            seen_selectors=store.admission.seen_selectors,
        )


def forget_resizes(store: Store) -> None:
    """Reset each pod's demand to its spec's, for versions whose scheduler ignores in-place resize status."""
    for pod in [pod for pod in store.pods.values() if pod.demand is not pod.spec.demand]:
        store.put_pod(Pod(pod.key, pod.cls, pod.node, pod.spec.demand, pod.metadata, pod.status))
