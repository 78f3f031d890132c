"""Edits of nodes, by kubectl's rules. A target is a node's name, a pool, a label selector, or a list of them."""

from collections import Counter
from dataclasses import dataclass

from kubeplace.core.cluster import controllers
from kubeplace.core.cluster.edits import Edit, call, check_count, kubectl
from kubeplace.core.cluster.names import Nodes, find_nodes, is_selector, kubectl_nodes
from kubeplace.core.cluster.new_nodes import NewNodes
from kubeplace.core.cluster.node_templates import copy_node, node_names
from kubeplace.core.io import MAX_NODES
from kubeplace.core.model import Node, Store, Taint, is_label_key, is_label_value
from kubeplace.errors import InputError, suggestion


@dataclass(frozen=True)
class SetTaints(Edit):
    target: Nodes
    specs: tuple[str, ...]
    overwrite: bool = False

    def apply(self, store: Store) -> None:
        nodes, (added, removed) = find_nodes(store, self.target), self.parsed()
        present = dict.fromkeys(taint for node in nodes for taint in node.taints)
        for gone in removed:
            if not any(covers(gone, taint) for taint in present):
                has = f"It has {', '.join(map(str, present))}." if present else "It has none."
                raise InputError(f"{self.target} has no taint {gone._replace(value='')}. {has}")
        changed = []
        for node in nodes:
            clashes = [taint for taint in node.taints if any(covers(new, taint) for new in added)]
            if clashes and not self.overwrite:
                raise InputError(f"{node.name} already has the taint {clashes[0]}. Pass overwrite=True to replace it.")
            kept = [taint for taint in node.taints if not any(covers(other, taint) for other in added + removed)]
            if tuple(added + kept) != node.taints:
                changed.append(node.with_taints(added + kept))
        controllers.put_nodes(store, changed)

    def parsed(self) -> tuple[list[Taint], list[Taint]]:
        _check_specs(self.specs, "'gpu=true:NoSchedule' or 'gpu-'")
        added = [Taint.parse(spec) for spec in self.specs if not spec.endswith("-")]
        removed = [Taint.parse(spec[:-1]) for spec in self.specs if spec.endswith("-")]
        for i, taint in enumerate(added):
            if not taint.effect:
                raise InputError(f"The taint {taint} needs an effect, as in {taint}:NoSchedule.")
            if any(covers(other, taint) for other in added[:i] + removed):
                raise InputError(f"The taint {taint.key} is named twice in one edit.")
        for taint in removed:
            if taint.value and not taint.effect:
                raise InputError(f"To remove a taint, write {taint.key}- or {taint.key}:Effect-.")
        return added, removed

    def python(self) -> str:
        return call("taint", self.target, *self.specs, overwrite=self.overwrite)

    def kubectl(self, store: Store) -> str:
        flags = ["--overwrite"] if self.overwrite else []
        return kubectl("taint", "nodes", *kubectl_nodes(store, self.target), *self.specs, *flags)


@dataclass(frozen=True)
class SetLabels(Edit):
    target: Nodes
    specs: tuple[str, ...]
    overwrite: bool = False

    def apply(self, store: Store) -> None:
        added, removed = label_changes(self.specs)
        changed = []
        for node in find_nodes(store, self.target):
            for key, value in added.items():
                if (old := node.labels.get(key, value)) != value and not self.overwrite:
                    raise InputError(f"{node.name} already has {key}={old}. Pass overwrite=True to replace it.")
            changed.append(node.with_labels({k: v for k, v in node.labels.items() if k not in removed} | added))
        controllers.put_nodes(store, changed)

    def python(self) -> str:
        return call("label", self.target, *self.specs, overwrite=self.overwrite)

    def kubectl(self, store: Store) -> str:
        flags = ["--overwrite"] if self.overwrite else []
        return kubectl("label", "nodes", *kubectl_nodes(store, self.target), *self.specs, *flags)


@dataclass(frozen=True)
class Cordon(Edit):
    target: Nodes
    cordoned: bool = True

    def apply(self, store: Store) -> None:
        controllers.put_nodes(store, [node.with_cordon(self.cordoned) for node in find_nodes(store, self.target)])

    def python(self) -> str:
        return call("cordon" if self.cordoned else "uncordon", self.target)

    def kubectl(self, store: Store) -> str:
        return kubectl("cordon" if self.cordoned else "uncordon", *kubectl_nodes(store, self.target))


@dataclass(frozen=True)
class Resize(Edit):
    pool: str
    size: int

    def apply(self, store: Store) -> None:
        check_count(self.size, "size")
        nodes = self._members(store)
        if len(store.nodes) - len(nodes) + self.size > MAX_NODES:
            raise InputError(f"would take the cluster past {MAX_NODES:,} nodes.", field="size")
        if self.size < len(nodes):
            by_load = sorted(nodes[::-1], key=lambda n: sum(not p.belongs_to_node for p in store.pods_on(n.name)))
            controllers.remove_nodes(store, [node.name for node in by_load[: len(nodes) - self.size]])
            return
        models = {node.zone: node for node in sorted(nodes[::-1], key=lambda node: node.ready)}
        sizes = Counter(node.zone for node in nodes)
        names = node_names(nodes[0].pool, store.nodes)
        added, new_nodes = [], NewNodes(store)
        for _ in range(self.size - len(nodes)):
            zone = min(sizes, key=lambda zone: (sizes[zone], zone or ""))
            sizes[zone] += 1
            added.append(new_nodes.without_daemons(copy_node(models[zone], next(names)), models[zone]))
        controllers.add_nodes(store, added)

    def _members(self, store: Store) -> list[Node]:
        if members := [node for node in store.nodes.values() if node.pool and node.pool == self.pool]:
            return members
        if not isinstance(self.pool, str) or is_selector(self.pool):
            return find_nodes(store, self.pool)
        pools = sorted({node.pool for node in store.nodes.values() if node.pool})
        raise InputError(f"No pool {self.pool!r}.{suggestion(self.pool, pools, 'A label selector works too.')}")

    def python(self) -> str:
        return call("resize", self.pool, self.size)

    def kubectl(self, store: Store) -> str:
        return f"# kubectl cannot do this: have your provider resize the node pool {self.pool!r} to {self.size}"


def label_changes(specs: tuple[str, ...]) -> tuple[dict[str, str], set[str]]:
    """The labels to set, and the keys to remove."""
    _check_specs(specs, "'team=ml' or 'team-'")
    added, removed = {}, set()
    for spec in specs:
        key, equals, value = spec.partition("=")
        if equals and is_label_key(key) and is_label_value(value):
            added[key] = value
        elif not equals and key.endswith("-") and is_label_key(key[:-1]):
            removed.add(key[:-1])
        else:
            raise InputError(
                f"{spec!r} is not key=value or key-. Each has at most 63 letters, digits, '-', '_' and '.'."
            )
    if both := removed & added.keys():
        raise InputError(f"The label {min(both)} is both set and removed in one edit.")
    return added, removed


def covers(spec: Taint, taint: Taint) -> bool:
    """kubectl matches taints by key and effect, never by value."""
    return spec.key == taint.key and spec.effect in ("", taint.effect)


def _check_specs(specs: tuple[str, ...], example: str) -> None:
    if not specs or not all(isinstance(spec, str) for spec in specs):
        raise InputError(f"Give at least one change, as text like {example}.")
