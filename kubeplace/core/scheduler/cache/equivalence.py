"""Pods that differ only in labels that no rule reads, as a StatefulSet's do, share one compiled framework."""

from collections.abc import Hashable, Iterable

from kubeplace.core.model import TEMPLATE_HASH, WITH_TERMS, PodClass, PodSpec, Selector, dig
from kubeplace.core.scheduler.cache.lasting import LastingCache, cached_across_nodes


def representative(cache: LastingCache, cls: PodClass) -> PodClass:
    """The first class seen that the built-in plugins cannot tell from this one."""
    families = _families(cache)
    apart_from_labels = cls.spec, cls.controller, cls.claims, cls.refusal, cls.doubt
    family = families.get(apart_from_labels)
    if family is None:
        family = families[apart_from_labels] = _Family(cls)
    return cls if cls is family.first else family.representative(cache, cls)


class _Family:
    """Classes of pod that differ only in their labels."""

    def __init__(self, first: PodClass) -> None:
        self.first = first
        self._keys: list[str] = []  # computed only when a second class appears, which is rare
        self._by_values: dict[tuple[str | None, ...], PodClass] = {}

    def representative(self, cache: LastingCache, cls: PodClass) -> PodClass:
        if not self._keys:
            self._keys = _keys_read(cache, cls.spec, cls.controller, cls.owner)
            self._by_values[tuple(map(self.first.labels.get, self._keys))] = self.first
        return self._by_values.setdefault(tuple(map(cls.labels.get, self._keys)), cls)


@cached_across_nodes
def _families(cache: LastingCache) -> dict[Hashable, _Family]:
    return {}


def _keys_read(cache: LastingCache, spec: PodSpec, controller: str | None, owner: str | None) -> list[str]:
    """The labels of such a pod that its own rules, its owner's selector, or anybody else's selector reads."""
    keys = _keys_of([*(term.selector for term in spec.terms), *(rule.selector for rule in spec.spread)])
    keys.update(key for rule in spec.spread for key in rule.label_keys)
    for workload in filter(None, (cache.store.find(controller), cache.store.find(owner))):
        selector = dig(workload, "spec", "selector")
        keys.update(
            _keys_of([Selector.of(selector)]), selector, dig(workload, "spec", "template", "metadata", "labels")
        )
    return [TEMPLATE_HASH, *(keys | _keys_read_by_others(cache))]


@cached_across_nodes
def _keys_read_by_others(cache: LastingCache) -> set[str]:
    specs = {pod.spec for pod in cache.store.tagged(WITH_TERMS)}
    keys = _keys_of(term.selector for spec in specs for term in spec.terms)
    return keys.union(*(dig(service, "spec", "selector") for service in cache.store.all("Service").values()))


def _keys_of(selectors: Iterable[Selector]) -> set[str]:
    return {requirement.key for selector in selectors for requirement in selector.requirements}
