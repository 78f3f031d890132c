"""Whether two pod templates differ, and so start a rollout, although env, commands and the like are dropped at load."""

import hashlib
import json
from typing import Any

from kubeplace.model.defaults import defaulted
from kubeplace.model.objects import Obj, dig, replaced

DIGEST = "kubeplace.dev/template-digest"  # of the fields that were dropped
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
JOB_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_LABELS_OF_THE_CLUSTER = {*JOB_UID_LABELS, "job-name", "batch.kubernetes.io/job-name"}
# Tools write these into a live template to restart it. No manifest has them, and kubectl apply leaves them.
_ANNOTATIONS_OF_THE_CLUSTER = ("cattle.io/timestamp", "reloader.stakater.com/last-reloaded-from")
_DIGEST_LENGTH = 8  # 32 bits, as many as pod-template-hash has


def with_digest_of_dropped(written: Obj, kept: Obj, may_be_saved: bool) -> Obj:
    """What was `kept` of a template, with a digest of the rest.

    A template from a saved file has no rest. It keeps the digest that it has, and gets none if it has none.
    """
    dropped = _beyond(defaulted(written), defaulted(kept)) or {}
    annotations = dig(dropped, "metadata", "annotations")
    own = {key: text for key, text in annotations.items() if key not in _ANNOTATIONS_OF_THE_CLUSTER}
    rest = [own, dropped.get("spec", {})]
    is_from_api_server = "dnsPolicy" in (written.get("spec") or ())  # it always sets that, and no saved file has it
    if not any(rest) and (digest_of(kept) or (may_be_saved and not is_from_api_server)):
        return kept
    digest = hashlib.sha256(json.dumps(rest, default=str).encode()).hexdigest()[:_DIGEST_LENGTH]
    return replaced(kept, "metadata", "annotations", DIGEST, value=digest)


def digest_of(template: Obj) -> str | None:
    digest: str | None = dig(template, "metadata", "annotations").get(DIGEST)
    return digest


def same_template(one: Obj, other: Obj) -> bool:
    """Apart from their spelling. If one has no digest, only the fields that every saved file holds are compared."""
    if one == other:
        return True
    is_whole = bool(digest_of(one) and digest_of(other))
    return _comparable(one, is_whole) == _comparable(other, is_whole)


def _comparable(template: Obj, is_whole: bool) -> object:
    stored = defaulted(template)
    labels, annotations = (dig(stored, "metadata", part) for part in ("labels", "annotations"))
    labels = {key: value for key, value in labels.items() if key not in _LABELS_OF_THE_CLUSTER}
    if is_whole:
        return labels, annotations, dig(stored, "spec")
    return labels, annotations.get(RESTARTED_AT), dig(stored, "spec") | {"serviceAccount": "", "serviceAccountName": ""}


def _beyond(whole: Any, part: Any) -> Any:
    """What a value holds that a reduced copy of it does not, with its keys in order. None if there is nothing."""
    if isinstance(whole, list) and isinstance(part, list):
        whole, part = _by_name(whole), _by_name(part)
    if isinstance(whole, list):
        return [_beyond(entry, None) for entry in whole]
    if not isinstance(whole, dict):
        return whole if part is None else None
    inner = part if isinstance(part, dict) else {}
    rest = {str(key): _beyond(whole[key], inner.get(key)) for key in sorted(whole, key=str)}
    return {key: value for key, value in rest.items() if value is not None} or ({} if part is None else None)


def _by_name(entries: list[Any]) -> dict[object, Any]:
    """Volumes that do not bear on placement are dropped whole, so theirs is the one list whose entries move."""
    has_names = all(isinstance(entry, dict) and "name" in entry and "containerPort" not in entry for entry in entries)
    return {str(entry["name"]) if has_names else i: entry for i, entry in enumerate(entries)}
