"""Reads what the user pastes or uploads. Both are read from memory, and never name a file or a URL on this machine."""

import io
from contextlib import suppress
from typing import NamedTuple

from kubeplace.core.cluster import Apply, Cluster, call, edited, kubectl, load, read_for, store_of
from kubeplace.core.display import html
from kubeplace.core.io import ByteLimit, decompressed, in_archive, named_stream
from kubeplace.core.model import Ref, Store, abridged, counted, reference_to
from kubeplace.errors import InputError
from kubeplace.widgets import status
from kubeplace.widgets.what_if import Revision, WhatIf

MEBIBYTE = 2**20
MAX_UPLOAD = 200 * MEBIBYTE  # of all files together, both as they are sent and once unpacked
MAX_PASTE = 2 * MEBIBYTE
MAX_FILES = 100

UPLOAD_TOO_LARGE = (
    f"That is more than the limit of {MAX_UPLOAD // MEBIBYTE} MiB, unpacked."
    " A file from `kubeplace snapshot` is far smaller than kubectl's, and kp.load reads larger ones."
)
PASTE_TOO_LARGE = f"That is more than the limit of {MAX_PASTE // MEBIBYTE} MiB of text."
TOO_MANY_FILES = f"That is more than the limit of {MAX_FILES} files. Upload them as one zip or tar archive."

_REMARK = "  # the text that you pasted"
_MAX_NAMED = 5


class File(io.BytesIO):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name.replace("\\", "/").rpartition("/")[2][:255] or "upload"


class Pasted(NamedTuple):
    revision: Revision
    pod: str | None  # the first that the text makes or changes, Pending ones first
    report: str  # markup


def uploaded(files: list[File]) -> WhatIf:
    """A new start, from the snapshot that the files hold together."""
    unpacked = ByteLimit("", MAX_UPLOAD)
    for file in files:  # unpacking is many times quicker than parsing, so the size is checked first
        file.seek(0)
        _count(file, unpacked)
        file.seek(0)
    cluster = load(*files, max_bytes=MAX_UPLOAD)
    if not store_of(cluster).nodes:
        raise InputError("That has no nodes, so it is not a snapshot. To add a manifest to this cluster, paste it.")
    return WhatIf(cluster, loading=f"cluster = kp.{call('load', *(file.name for file in files))}")


def _count(file: File, unpacked: ByteLimit) -> None:
    """Add the file's unpacked size, or that of each file in an archive, which may be compressed again."""
    whole = ByteLimit("", MAX_UPLOAD - unpacked.used)
    with suppress(InputError):  # the reader has better words for a damaged file
        data = decompressed(file, file.name, whole)
        if members := in_archive(data, file, whole):
            for member in members:
                with suppress(InputError):  # the reader may skip this one, and go on
                    _read_all(decompressed(member.open(), member.file, unpacked) if member.open else io.BytesIO())
                if unpacked.is_exceeded:
                    break
        else:
            _read_all(data)
            unpacked.spend(whole.used)
    if whole.is_exceeded or unpacked.is_exceeded:
        raise InputError(UPLOAD_TOO_LARGE)


def _read_all(data: io.BufferedIOBase) -> None:
    while data.read1(MEBIBYTE):
        pass


def pasted(what_if: WhatIf, text: str, namespace: str = "") -> Pasted:
    """Apply the text. The code has only the fields that are kept at load, as the text may hold secrets.

    If those fields alone would give another cluster, the code reads the text from a file that the user must write.
    """
    if not text.strip():
        raise InputError("Paste a manifest first.")
    if len(text.encode(errors="replace")) > MAX_PASTE:
        raise InputError(PASTE_TOO_LARGE)
    number = 1 + sum(revision.kubectl.endswith(_REMARK) for revision in what_if.revisions)
    cluster, file, given = what_if.cluster, f"pasted-{number}.yaml" if number > 1 else "pasted.yaml", namespace or None
    after = cluster.apply(named_stream(text, file), namespace=given)
    documents, _, _ = read_for(store_of(cluster).copy(), named_stream(text, file), given)
    edit = Apply(tuple(document.obj for document in documents))
    python = edit.python() if _gives(cluster, edit, after) else call("apply", file, namespace=given) + _REMARK
    command = kubectl("apply", "-f", file, *(["-n", namespace] if namespace else [])) + _REMARK
    references = list(dict.fromkeys(map(reference_to, edit.manifests)))
    pod = _first_pod(store_of(after), references)
    return Pasted(Revision(after, f"cluster = cluster.{python}", command), pod, _report(cluster, after, references))


def _first_pod(store: Store, references: list[str]) -> str | None:
    pods = [
        store.pods[Ref.of(each).key]
        for each in references
        if Ref.of(each).kind == "Pod" and Ref.of(each).key in store.pods
    ]
    pods += (pod for each in references for pod in store.pods_of(each))
    first = min((pod for pod in pods if not pod.finished), key=lambda pod: not pod.waiting, default=None)
    return first.key if first else None


def _report(before: Cluster, after: Cluster, references: list[str]) -> str:
    words = f"Applied {abridged(references, _MAX_NAMED)}." if references else "It has no object that kubeplace models."
    known = set(before.notes)
    report = status.message(words) + html.notes([note for note in after.notes if note not in known], _MAX_NAMED, "")
    if evicted := status.newly_evicted(store_of(before), store_of(after)):
        report += status.warning(
            f"Its NoExecute taints would evict {counted(len(evicted), 'pod')}. Simulate… plays that."
        )
    return report


def _gives(cluster: Cluster, edit: Apply, expected: Cluster) -> bool:
    try:
        return bool(edit.manifests) and _content(store_of(edited(cluster, edit))) == _content(store_of(expected))
    except InputError:
        return False


def _content(store: Store) -> object:
    """All that decides an answer. A note's text is left out, as it may name a line of the file."""
    doubts = {(note.kind, note.scope) for note in store.notes if note.is_unchecked}
    manifests = [node.manifest for node in store.nodes.values()], [pod.manifest for pod in store.pods.values()]
    return doubts, store.settings, manifests, list(store.others())
