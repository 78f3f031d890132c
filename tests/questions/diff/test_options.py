"""The options that are reported, held to clusters that are loaded afresh."""

import random
from itertools import product

import pytest
from builders import node, placed, workload

import kubeplace as kp

API = "Deployment/default/api"


def app(**spec):
    return workload("Deployment", "api", 1, **spec)


def options(result):
    return [list(own) for _, own in result.causes.groupby("option")["object"]]


def mixed(old, new):
    """Each way to revert some of an object's fields."""
    if not (old and new):
        return [old]
    if old["kind"] == "Node":
        sides = product((old, new), repeat=3)
        return [old | {"metadata": a["metadata"], "spec": b["spec"], "status": c["status"]} for a, b, c in sides]
    specs = [each["spec"]["template"]["spec"] for each in (old, new)]
    return [app(containers=a["containers"], nodeSelector=b["nodeSelector"]) for a, b in product(specs, specs)]


def test_many_like_changes_do_not_hide_another_option():
    before = placed(*(node(f"n-{i}") for i in range(10)), app())
    assert ["Node/n-9"] in options(kp.diff(before, placed(node("n-9", taints=["x:NoSchedule"]), app())))


@pytest.mark.parametrize("seed", range(15))
def test_each_option_works(seed):
    """One replica's own rules decide here, so the answer does not depend on the packing."""
    rng = random.Random(seed)

    def day():
        nodes = [
            node(f"n-{i}", rng.choice("248"), labels={"disk": rng.choice("ab"), "id": str(i)}, taints=taints)
            for i in range(5)
            for taints in [["x:NoSchedule"] * (rng.random() < 0.5)]
            if rng.random() < 0.8
        ]
        api = app(cpu=rng.choice("135"), nodeSelector={"disk": rng.choice("ab")})
        return {f"Node/{each['metadata']['name']}": each for each in nodes} | {API: api}

    def is_stuck(objects):
        return not kp.schedule(kp.load([*filter(None, objects.values()), node("spare")])).ok

    before, after = day(), day()
    while is_stuck(before) or not is_stuck(after):
        before, after = day(), day()
    found = options(kp.diff(*(placed(*objects.values(), node("spare")) for objects in (before, after))))
    assert found
    for option in found:
        mixes = product(*(mixed(before.get(name), after.get(name)) for name in option))
        assert not all(is_stuck(after | dict(zip(option, mix, strict=True))) for mix in mixes)


def test_a_failed_node_that_still_holds_its_terminating_pods():
    before = placed(node("n"), node("small", "1"), app(cpu="3"))
    after = kp.simulate(before, kp.at(1).fail("n"), until="20m").at("20m")
    assert after.pods["terminating"].any() and options(kp.diff(before, after)) == [["Node/n"]]


def test_a_rollout_with_no_room_to_surge():
    before, new = placed(node("n"), app(cpu="3")), app(cpu="3")
    new["spec"]["template"]["spec"]["containers"][0]["image"] = "app:2"
    after = kp.simulate(before, kp.at(1).apply(new), until="5m").at("5m")
    assert "its own change (containers[app].image: app:1 → app:2)" in kp.diff(before, after).summary
