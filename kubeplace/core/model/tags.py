"""The keys of the store's pod index, which finds a few pods among 150,000 without a scan."""

from collections.abc import Iterable
from functools import lru_cache
from typing import TypeAlias

from kubeplace.core.model.objects import Labels
from kubeplace.core.model.pod_groups import GroupRef
from kubeplace.core.model.rules import HostPort, PodTerm
from kubeplace.core.model.selectors import Selector

Tag: TypeAlias = str  # text keeps its hash, and tags are looked up at each change to a pod

EVERY_POD: Tag = "pod"
WITH_VOLUMES: Tag = "volumes"  # claims, or disks named in the pod itself
WITH_DEVICE_CLAIMS: Tag = "device claims"
WITH_TERMS: Tag = "terms"  # of pod affinity or anti-affinity
UNOWNED: Tag = "unowned"
NOMINATED: Tag = "nominated"


def finished_on(node: str) -> Tag:
    return f"finished {node}"


def in_namespace(name: str) -> Tag:
    return f"namespace {name}"


def owned_by(owner: str) -> Tag:
    return f"owner {owner}"


def in_group(group: GroupRef) -> Tag:
    return f"group {group!r}"


def using_port(port: HostPort) -> Tag:
    return f"port {port.number}"


def using_claim(key: str) -> Tag:
    return f"claim {key}"


def with_label(key: str, value: str) -> Tag:
    return f"label {key}={value}"


def with_term_on(tag: Tag) -> Tag:
    """Pods with an affinity term that may select a pod that has `tag`."""
    return f"term {tag}"


def labelled(labels: Labels) -> list[Tag]:
    return [EVERY_POD, *map(with_label, labels, labels.values())]


@lru_cache(maxsize=4096)
def covering(selector: Selector) -> tuple[tuple[Tag, ...], ...]:
    """Alternative lists of tags that cover `selector`: each selected pod has exactly one tag from each list."""
    exact = [rule for rule in selector.requirements if rule.operator == "In"]
    found = tuple(tuple(with_label(rule.key, value) for value in dict.fromkeys(rule.values)) for rule in exact)
    return found or ((EVERY_POD,),)


def of_pod(
    labels: Labels,
    owner: str | None,
    terms: tuple[PodTerm, ...],
    ports: Iterable[HostPort],
    claims: tuple[str, ...],
    has_disks: bool,
) -> tuple[Tag, ...]:
    """The tags of a pod that do not depend on its node."""
    found = [*labelled(labels), *map(using_port, ports), *map(using_claim, claims)]
    if claims or has_disks:
        found.append(WITH_VOLUMES)
    if terms:
        found.append(WITH_TERMS)
    found += [with_term_on(tag) for term in terms for tag in covering(term.selector)[0]]
    return tuple(dict.fromkeys([*found, owned_by(owner) if owner else UNOWNED]))
