"""What Karpenter's CustomResourceDefinitions refuse in a NodePool, and the edits that take a pool past its limits."""

from collections import Counter
from collections.abc import Iterator

from kubeplace.addons.karpenter import managed
from kubeplace.addons.karpenter.node_pool import NODE_POOL, NODES
from kubeplace.addons.karpenter.objections import describe_amount
from kubeplace.addons.karpenter.providers import CAPACITY_TYPE, provider_of
from kubeplace.core.model import Note, NoteKind, Obj, Store, amounts, dig, is_stored, readable
from kubeplace.errors import suggestion

POOL_LIMITS = "limits"  # `Note.missing` of the notes on limits
_OF_V1BETA1 = (("disruption", "expireAfter"), ("template", "spec", "kubelet"))


def refusals(store: Store, pool: Obj, old: Obj | None) -> Iterator[str]:
    """The server has accepted what a stored pool says already, perhaps under a newer definition."""
    if pool["kind"] == NODE_POOL:
        accepted = set(_faults(old, None)) if old and is_stored(old) else ()
        yield from (fault for fault in _faults(pool, old) if fault not in accepted)


def _faults(pool: Obj, old: Obj | None) -> Iterator[str]:
    """The schema reads v1beta1 too, so it lets these through."""
    if pool["apiVersion"] != "karpenter.sh/v1":
        return
    spec, claim = pool["spec"], dig(pool, "spec", "template", "spec")
    if dig(spec, "disruption").get("consolidationPolicy") == "WhenUnderutilized":
        yield "in v1, the consolidationPolicy WhenUnderutilized is called WhenEmptyOrUnderutilized."
    if "disruption" in spec and "consolidateAfter" not in spec["disruption"]:
        yield "spec.disruption.consolidateAfter is required."
    yield from (
        f"spec.{'.'.join(path)} is no field of v1." for path in _OF_V1BETA1 if path[-1] in dig(spec, *path[:-1])
    )
    reference, before = claim.get("nodeClassRef", {}), dig(old, "spec", "template", "spec", "nodeClassRef")
    for field in ("group", "kind", "name"):
        if not reference.get(field):
            yield f"spec.template.spec.nodeClassRef.{field} is required."
        elif field != "name" and before.get(field, reference[field]) != reference[field]:
            yield f"spec.template.spec.nodeClassRef.{field} cannot be changed."
    if old and ("replicas" in spec) != ("replicas" in old["spec"]):
        yield "spec.replicas cannot be added or removed."
    provider = provider_of(reference)
    allowed = {CAPACITY_TYPE, f"{provider.group}/{provider.kind.lower()}", *provider.labels, *provider.chosen_labels}
    restricted = ("karpenter.sh", *([provider.group] if provider.restricts_domain else []))
    for key in (*dig(spec, "template", "metadata", "labels"), *(each["key"] for each in claim.get("requirements", ()))):
        if key.partition("/")[0].endswith(restricted) and key not in allowed:
            yield f"the label {key} is in a restricted domain.{suggestion(key, sorted(allowed))}"


def update_limit_notes(before: Store, after: Store) -> None:
    """Karpenter would not launch the nodes that take a pool past a limit. A lowered limit only stops it growing."""
    if not after.all(NODE_POOL):
        return
    earlier = {note.scope: note for note in after.notes if note.missing == POOL_LIMITS}
    if not earlier and before.nodes == after.nodes and before.all(NODE_POOL) == after.all(NODE_POOL):
        return
    after.notes = [note for note in after.notes if note.missing != POOL_LIMITS]
    added = (node for name, node in after.nodes.items() if name not in before.nodes and not is_stored(node.manifest))
    grown = set(map(managed.pool_name, added))  # a node from a cluster was launched, whatever the limit is now
    for name, pool in after.all(NODE_POOL).items():
        old, new, reference = _usage(before, name), _usage(after, name), f"{NODE_POOL}/{name}"
        for resource, limit in amounts(pool["spec"].get("limits", {})).items():
            if new[resource] <= limit:
                continue
            text = f"NodePool {name} has {describe_amount(resource, new[resource])}, past its limit of"
            text += f" {readable(resource, limit)}."
            if (name in grown and new[resource] > old[resource]) or (
                reference in earlier and earlier[reference].is_unchecked
            ):
                text += " Karpenter would not launch those nodes."
                after.notes.append(Note(text, NoteKind.PODS_NOT_MODELLED, reference, POOL_LIMITS))
            elif reference in earlier or dig(before.find(reference), "spec", "limits") != pool["spec"]["limits"]:
                after.notes.append(
                    Note(f"{text} Karpenter launches no more for it.", scope=reference, missing=POOL_LIMITS)
                )


def _usage(store: Store, pool: str) -> Counter[str]:
    used = Counter[str]()
    for node in store.nodes.values():
        if managed.pool_name(node) == pool and not managed.is_leaving(node):
            used.update({**node.capacity, NODES: 1})
    return used
