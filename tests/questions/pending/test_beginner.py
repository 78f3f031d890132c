import pytest

import kubeplace as kp

NODES = [
    {"name": "two", "taints": [("gpu", "true", "NoSchedule"), ("team", "ml", "NoSchedule")]},
    {"name": "soft", "taints": [("spot", "true", "PreferNoSchedule"), ("old", "", "NoExecute")]},
    {"name": "one", "taints": [("gpu", "true", "NoSchedule")]},
    {"name": "bare", "taints": []},
]


@pytest.mark.parametrize(
    ("tolerations", "names"),
    [
        ([], ["bare", "soft"]),
        ([("gpu", "false"), ("gpu", ""), ("gpu", None), ("", "true")], ["bare", "soft"]),
        ([("gpu", "true")], ["bare", "one", "soft"]),
        ([("team", "ml"), ["gpu", "true"]], ["bare", "one", "soft", "two"]),
    ],
)
def test_every_no_schedule_taint_must_be_tolerated(tolerations, names):
    assert kp.schedulable_nodes(iter(NODES), iter(tolerations)) == names


@pytest.mark.parametrize(
    ("nodes", "tolerations", "words"),
    [
        (NODES, ("gpu", "true"), r"Expected \(key, value\)"),
        ([{"name": "n", "taints": [("gpu", "NoSchedule")]}], [], r"Expected \(key, value, effect\)"),
        ([{"name": "n", "taints": [("gpu", "true", "noschedule")]}], [], "Did you mean 'NoSchedule'"),
        (["n"], [], "A node is a dict"),
    ],
)
def test_another_shape_is_refused(nodes, tolerations, words):
    with pytest.raises(kp.InputError, match=words):
        kp.schedulable_nodes(nodes, tolerations)
