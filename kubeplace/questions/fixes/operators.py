"""What a fix must know of operators: what they would put back, and what they failed to give a pod."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from kubeplace.core import workloads
from kubeplace.core.cluster import Edit, Tolerate
from kubeplace.core.model import Ref, Store, Taint, Toleration, listed, reference_to, untolerated
from kubeplace.core.workloads import BUILT_IN, Operated
from kubeplace.questions.fixes.edits import Change, SpecPatch
from kubeplace.questions.fixes.steps import Situation


def put_back_warnings(base: Store, edits: Sequence[Edit]) -> Iterator[str]:
    """Yield a warning for each edited object that belongs to a custom resource."""
    for reference in dict.fromkeys(_edited(base, edits)):
        yield from put_back_warning(base, reference)


def put_back_warning(base: Store, reference: str) -> Iterator[str]:
    for owner in (base.find(reference) or {"metadata": {}})["metadata"].get("ownerReferences", ()):
        if owner["kind"] not in (*BUILT_IN, "Pod", "Node"):
            yield (
                f"{reference} belongs to {owner['kind']} {owner['name']}, whose operator may undo this change."
                f" Make it in the {owner['kind']}."
            )


def _edited(base: Store, edits: Iterable[Edit]) -> Iterator[str]:
    store = base.copy()
    for edit in edits:
        if isinstance(edit, SpecPatch):  # not applied, which would make all its pods again
            yield from map(reference_to, edit.result[:1])
            yield edit.target.partition(":")[0]
        else:
            edit.apply(store)
    for kind in store.kinds():
        if (after := store.all(kind)) is not (before := base.all(kind)):
            yield from (reference_to(obj) for key, obj in before.items() if after.get(key) != obj)


def without_written_tolerations(root: Situation, changes: Iterable[Change]) -> tuple[list[Change], list[str]]:
    """Split off the taints that the pod's template tolerates already. Return the other changes, and those taints."""
    written = tuple(map(Toleration.of, root.written.get("tolerations", ())))
    others, tolerated = list[Change](), list[str]()
    for change in changes:
        if not isinstance(change, Tolerate):
            others.append(change)
            continue
        missing = tuple(spec for spec in change.specs if untolerated((Taint.parse(spec),), written))
        tolerated += (spec for spec in change.specs if spec not in missing)
        if missing:
            others.append(replace(change, specs=missing))
    return others, tolerated


def why_not_tolerated(root: Situation, taints: list[str]) -> str:
    """Say why a pod lacks a toleration that its template has."""
    owner, text = workloads.find(root.base, root.target), f"{root.target} tolerates {listed(taints)} already"
    if isinstance(owner, Operated) and not owner.keeps_old_pods:
        return (
            f"{text}, and its pod does not: the operator's webhook did not apply it. Check that the webhook runs and"
            f" covers the namespace {Ref.of(root.target).namespace}, or the next pod is stuck again."
        )
    return f"{text}, and its pod does not: the pod is older than that template, or a webhook changed it."
