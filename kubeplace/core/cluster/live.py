"""A snapshot of a live cluster."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from kubeplace.core.cluster.cluster import Cluster
from kubeplace.core.cluster.loading import load_documents
from kubeplace.core.cluster.settings import FeatureGates, settings_from
from kubeplace.core.io import Client, Document, Source, Unlisted, connect, not_loaded, read
from kubeplace.core.model import Note, Obj, Store, gc_paused, progress
from kubeplace.core.schema import WORKLOAD_KIND
from kubeplace.errors import InputError, KubeplaceError


def from_kubeconfig(
    path: str | os.PathLike[str] | None = None,
    context: str | None = None,
    *,
    timeout: float = 60,
    kubernetes: str | None = None,
    feature_gates: FeatureGates | None = None,
    admission_plugins: Iterable[str] | None = None,
    kinds: Source | None = None,
) -> Cluster:
    """Read what the scheduler needs from a live cluster. Needs ``pip install kubernetes``.

    It only lists, in pages, and never asks for Secrets. A kind that you may not list becomes a note,
    and the answers that need it are not checked. Exec plugins and impersonation work as in kubectl, and a ``socks5``
    proxy needs ``pip install PySocks``.

    Parameters
    ----------
    path
        A kubeconfig. By default those in ``KUBECONFIG``, or else ``~/.kube/config``. In a pod
        with neither, its service account.
    context
        By default the current one.
    timeout
        Seconds to wait for each answer from the server, retries of a busy one included. An exec plugin has no limit.
    kubernetes, feature_gates, admission_plugins
        As for `load`.
    kinds
        WorkloadKind manifests, or a file of them. The custom resources that they describe are listed too.

    Returns
    -------
    Cluster

    Raises
    ------
    InputError
        If the kubeconfig or the context cannot be used.
    KubeplaceError
        If the server cannot be reached, refuses the credentials, or lets you list neither nodes nor pods.

    Examples
    --------
    >>> cluster = from_kubeconfig(context="staging")  # doctest: +SKIP
    """
    store = Store()
    store.settings = settings_from(kubernetes, feature_gates, admission_plugins)
    store.sources = ("the live cluster",)
    notes: list[Note] = []
    documents = [] if kinds is None else list(read(kinds, notes))
    declared = [document.obj for document in documents]
    if any(obj["kind"] != WORKLOAD_KIND for obj in declared) or (kinds is not None and not declared and not notes):
        raise InputError("must hold WorkloadKind manifests, and nothing else.", field="kinds")
    unlisted: dict[str, Unlisted] = {}
    with (
        connect(path, context, timeout) as client,
        gc_paused(),
        progress("Listing", len(client.kinds) + len(declared), " kinds") as advance,
    ):
        for workload_kind in declared:
            client.declare(workload_kind)
        for done, kind in enumerate(client.kinds):
            try:
                found, noted = client.all_of(kind, partial(_read_pages, kinds=declared, tick=partial(advance, done)))
            except Unlisted as refusal:
                unlisted[kind] = refusal
            else:
                documents += found
                notes += noted
            if "Node" in unlisted and "Pod" in unlisted:
                raise _no_access_error(client, unlisted["Pod"])
    for kind, why in unlisted.items():
        notes.append(not_loaded(kind, str(why)))
    load_documents(store, iter(documents), notes, {})
    return Cluster(store)


def _read_pages(pages: Iterator[Obj], kinds: list[Obj], tick: Callable[[], None]) -> tuple[list[Document], list[Note]]:
    documents: list[Document] = []
    notes: list[Note] = []
    for document in read(pages, notes, kinds=kinds):
        documents.append(document)
        tick()
    return documents, notes


def _no_access_error(client: Client, refusal: Unlisted) -> KubeplaceError:
    if client.is_anonymous:
        return KubeplaceError(f"This context has no credentials, and {client.host} lists nothing without them.")
    detail = f" The server says: {refusal.server_says}" if refusal.server_says else ""
    return KubeplaceError(
        f"These credentials can list neither nodes nor pods. docs/inputs.md has the role to ask for.{detail}"
    )
