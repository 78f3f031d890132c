"""The search for devices: what it prunes, what it caches, and what it cannot judge."""

import random
from itertools import combinations

import pytest
from builders import node, pod
from devices import (
    API,
    DRIVER,
    claim_spec,
    claim_template,
    claiming,
    device,
    device_class,
    gpu_node,
    held,
    resource_slice,
    selectors,
    wish,
)
from snapshots import manifest

import kubeplace as kp
from kubeplace.core.devices import allocator
from kubeplace.core.devices import selectors as cel_selectors

OWN = f"device.attributes['{DRIVER}']"


def template_of(*wishes, **more):
    requests = [{"name": f"r{i}", "exactly": each} for i, each in enumerate(wishes)]
    return manifest(
        "ResourceClaimTemplate", "gpu", API, "default", spec={"spec": {"devices": {"requests": requests, **more}}}
    )


def explained(template, devices, **spec):
    objects = node("n"), resource_slice("n", devices, spec=spec), device_class(), template, claiming(pod("p"))
    return kp.explain(kp.load(*objects), "p")


@pytest.fixture
def searches(monkeypatch):
    made, run = [], allocator._Search.run
    monkeypatch.setattr(allocator._Search, "run", lambda search: made.append(search) or run(search))
    return made


@pytest.mark.parametrize("counts", [[17], [8, 9], [5, 6, 6]])
def test_too_many_of_16_like_devices_fail_in_a_few_steps(counts, searches):
    why = explained(template_of(*map(wish, counts)), 16)
    assert (why.verdict, why.unchecked) == ("stuck", [])
    assert 0 < max(search._steps for search in searches) < 500


def test_a_search_that_is_too_long_is_not_passed_off_as_an_answer():
    counters = [{"name": "all", "counters": {"memory": {"value": "1000"}}}]
    parts = [
        device(f"part-{i}", consumesCounters=[{"counterSet": "all", "counters": {"memory": {"value": str(70 + i)}}}])
        for i in range(40)
    ]
    why = explained(template_of(wish(14)), parts, sharedCounters=counters)
    assert not why.ok
    assert "too many combinations" in why.unchecked[0]


@pytest.mark.parametrize("seed", range(60))
def test_pruning_loses_no_solution_and_keeps_the_first(seed):
    rng = random.Random(seed)
    looks = [(rng.choice("ab"), rng.choice("xyz")) for _ in range(7)]
    devices = [device(f"d{i}", model) for i, (model, _) in enumerate(looks)]
    for each, (_, root) in zip(devices, looks, strict=True):
        each["attributes"]["root"] = {"string": root}
    asked = [(rng.randint(1, 3), rng.choice(["a", "b", None])) for _ in range(2)]
    rule = rng.choice(["matchAttribute", "distinctAttribute", None])

    def options(count, model):
        return combinations([i for i, look in enumerate(looks) if model in (None, look[0])], count)

    def is_valid(picks):
        roots = {looks[i][1] for i in picks}
        return len(set(picks)) == len(picks) and (not rule or len(roots) == (1 if "match" in rule else len(picks)))

    solutions = (one + other for one in options(*asked[0]) for other in options(*asked[1]))
    constraints = [{rule: f"{DRIVER}/root"}] if rule else []
    why = explained(template_of(*(wish(*each) for each in asked), constraints=constraints), devices)
    assert list(why.devices["device"]) == [f"d{i}" for i in next(filter(is_valid, solutions), ())]


def test_nodes_that_look_alike_share_their_searches(searches):
    nodes = [gpu_node(f"n{i}", 4, cpu="64") for i in range(50)]
    pods = [claiming(pod(f"p{i}")) for i in range(201)]
    result = kp.schedule(kp.load(nodes, device_class(), claim_template(), pods))
    assert len({each for devices in held(result.cluster).values() for each in devices}) == 200
    assert len(searches) <= 10


def test_a_cluster_without_devices_never_looks_for_any(monkeypatch):
    monkeypatch.setattr("kubeplace.core.devices.usage.Usage.__init__", None)
    assert kp.schedule(kp.load(node("n", gpu=1), pod("p", gpu=1))).ok


@pytest.mark.parametrize(
    ("expression", "matching"),
    [
        (f"{OWN}.serial == 'b'", ["d1"]),
        (f"{OWN}['ser' + 'ial'] == 'b'", ["d1"]),
        (f"{OWN}.exists(name, {OWN}[name] == 'b')", ["d1"]),
        (f"{OWN}[{OWN}.which] == 'b'", ["d1"]),
        ("'other.io' in device.attributes && device.attributes['other.io'].x == 1", []),
        (f"{OWN}.serial.substring(0, 1) == 'b'", ["d1"]),
        (f"{OWN}.serial != '.substring(' && {OWN}.serial != 'a'", ["d1"]),
    ],
)
def test_a_selector_sees_attributes_that_it_does_not_name(expression, matching):
    devices = [device("d0"), device("d1")]
    for each, serial in zip(devices, "ab", strict=True):
        each["attributes"] |= {"serial": {"string": serial}, "which": {"string": "serial"}}
    why = explained(template_of(wish(selectors=selectors(expression))), devices)
    assert (list(why.devices["device"]), why.unchecked) == (matching, [])
    assert "error" not in (why.message or "")


def test_a_selector_is_evaluated_once_for_devices_that_differ_only_in_other_attributes():
    cel_selectors._verdict.cache_clear()
    devices = [device(f"d{i}") for i in range(30)]
    for i, each in enumerate(devices):
        each["attributes"]["uuid"] = {"string": str(i)}
    assert explained(template_of(wish(30, "a100")), devices).ok
    assert cel_selectors._verdict.cache_info().misses == 2


def test_a_selector_with_a_function_that_kubeplace_lacks_is_not_checked():
    why = explained(template_of(wish(selectors=selectors(f"isIP({OWN}.model)"))), 1)
    assert why.verdict == "not_checked"


@pytest.mark.parametrize("expression", ["device.driver ==", f"device.capacity['{DRIVER}'].memory > quantity('1Gi')"])
def test_a_selector_that_the_api_server_refuses(expression):
    with pytest.raises(kp.InputError, match="not valid CEL"):
        explained(template_of(wish(selectors=selectors(expression))), 1)


def test_schedule_frees_an_unused_claim_that_is_tied_to_a_node_that_is_gone():
    claim = manifest("ResourceClaim", "shared", API, "default", spec=claim_spec())
    before = kp.schedule(kp.load(gpu_node("old"), device_class(), claim, claiming(pod("a"), claim="shared"))).cluster
    allocated = next(obj for obj in before.manifests() if obj["kind"] == "ResourceClaim")
    unused = allocated | {"status": {"allocation": allocated["status"]["allocation"]}}
    cluster = kp.load(gpu_node("new"), device_class(), unused, claiming(pod("b"), claim="shared"))
    assert "deallocation of ResourceClaim completed" in kp.explain(cluster, "b").message
    assert held(kp.schedule(cluster).cluster) == {"shared": ["new/gpu-0"]}
