"""A table that is made from an earlier one equals a table that is made afresh."""

import random

import pytest
from builders import HOST, ZONE, node

from kubeplace.core.model import Node
from kubeplace.core.scheduler import Column, NodeTable


def random_node(dice, name):
    labels = {key: dice.choice("abc") for key in (ZONE, "rack") if dice.random() < 0.7}
    taints = [f"{key}:NoSchedule" for key in "xy" if dice.random() < 0.3]
    made = node(name, str(dice.randint(1, 9)), gpu=int(dice.random() < 0.1), labels=labels, taints=taints)
    if dice.random() < 0.1:
        made["metadata"]["labels"][HOST] = dice.choice("ab")
    made["status"]["images"] = [{"names": ["app:1"], "sizeBytes": 5}] * (dice.random() < 0.1)
    return Node.of(made).with_cordon(dice.random() < 0.2)


def contents(table, keys):
    columns = [
        (list(each.codes.items()), each.index.tolist()) for each in (table.taint_lists(), *map(table.label, keys))
    ]
    return table.nodes, table.outline, table.allocatable.tolist(), table.cordoned.tolist(), columns


@pytest.mark.parametrize("seed", range(10))
def test_after_any_changes(seed):
    dice, nodes, table = random.Random(seed), {}, NodeTable(())
    for _ in range(60):
        for name in dice.sample("abcdefgh", dice.randint(1, 3)):
            nodes[name] = random_node(dice, name)
            if dice.random() < 0.5:
                del nodes[name]
        table, keys = table.updated(nodes), dice.sample([HOST, ZONE, "rack"], 2)
        assert contents(table, keys) == contents(NodeTable(nodes.values()), keys)
        for key in keys:
            plain = Column.of(each.labels.get(key) for each in table.nodes)
            assert (table.label(key).codes, table.label(key).index.tolist()) == (plain.codes, plain.index.tolist())
