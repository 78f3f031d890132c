"""A NodeOverlay is a doubt where it may keep a pod from running, and a caveat where it may change a type."""

import pytest
from builders import placed, pod
from node_pools import ARCH, POOL, TYPE, app, asking, machine, play, pool, rule
from snapshots import manifest, stored

import kubeplace as kp

GPU, TUNNEL = "nvidia.com/gpu", "example.com/tunnel"
TYPES = [
    {"name": "small", "cpu": 4, "memory": "8Gi", "price": 1},
    {"name": "large", "cpu": 16, "memory": "32Gi", "price": 4},
    {"name": "gpu", "cpu": 4, "memory": "8Gi", "gpu": 1, "price": 9},
]
ANY = pool(requirements=[])


def overlay(*requirements, status=None, **spec):
    made = manifest("NodeOverlay", "own", "karpenter.sh/v1alpha1", spec={"requirements": list(requirements), **spec})
    return stored(made | ({"status": {"conditions": [{"type": "Ready", "status": status}]}} if status else {}))


def check(change, *objects, **flags):
    return kp.check(kp.load(*objects), change, autoscaler=kp.Karpenter(TYPES, **flags))


def test_a_resource_that_only_the_overlay_adds():
    tunnels = overlay(capacity={TUNNEL: "4"})
    assert "NodeOverlay own may give" in check(asking(TUNNEL, "1"), ANY, tunnels).unchecked[0]
    assert check(app("web"), ANY, tunnels).ok
    too_large = asking(TUNNEL, "1")
    too_large["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "20"
    assert check(too_large, ANY, tunnels).verdict == "stuck"


def test_a_resource_that_the_overlay_adds_to_a_larger_type():
    large = asking(GPU, "1")
    large["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "8"
    assert check(large, ANY).verdict == "stuck"
    assert check(large, ANY, overlay(rule(TYPE, "In", "large"), capacity={GPU: "1"})).verdict == "not_checked"
    assert check(large, ANY, overlay(rule(TYPE, "In", "small"), capacity={GPU: "1"})).verdict == "stuck"


def test_karpenter_may_launch_a_type_that_only_claims_to_have_the_resource():
    assert check(asking(GPU, "1"), ANY).ok
    result = check(asking(GPU, "1"), ANY, overlay(rule(TYPE, "In", "small"), capacity={GPU: "1"}))
    assert result.verdict == "not_checked" and "NodeOverlay own" in result.unchecked[0]


@pytest.mark.parametrize(("memory", "has_caveat"), [("1Gi", False), ("6Gi", True)])
def test_huge_pages_come_out_of_memory(memory, has_caveat):
    pages = overlay(capacity={"hugepages-2Mi": "4Gi"})
    result = check(app("web", memory=memory), ANY, pages)
    assert result.ok and ("NodeOverlay own" in result.warnings[0]) == has_caveat
    assert "huge pages" in check(app("web", memory="30Gi"), ANY, pages).unchecked[0]


@pytest.mark.parametrize("price", [{"price": "0.5"}, {"priceAdjustment": "-90%"}])
def test_a_price_changes_the_type_and_not_the_verdict(price, tmp_path):
    kp.load(ANY, overlay(rule(TYPE, "In", "large"), status="True", **price)).save(tmp_path / "saved.json")
    result = check(app("web"), tmp_path / "saved.json")
    assert result.ok and "unless NodeOverlay own" in result.warnings[0]
    run = play(tmp_path / "saved.json", app("web"), types=TYPES, feature_gates="NodeOverlay=true")
    assert run.ok and any("at another cost: own" in note for note in run.notes)


def test_larger_types_may_use_up_a_limit():
    cheap, grow = overlay(rule(TYPE, "In", "large"), price="0.5"), [kp.at("5m").scale("deployment/default/web", 2)]

    def verdict(cores, *overlays):
        limited = pool(requirements=[], limits={"cpu": cores})
        return play(limited, app("web", cpu="3"), *overlays, actions=grow, types=TYPES).verdict

    assert (verdict(16), verdict(16, cheap), verdict(32, cheap)) == ("fits", "not_checked", "fits")


@pytest.mark.parametrize(
    ("requirements", "status", "gates"),
    [
        ([], "False", ""),
        ([], None, "NodeOverlay=false"),
        ([rule(POOL, "In", "other")], "True", ""),
        ([rule(TYPE, "In", "absent")], "True", "NodeOverlay=true"),
        ([rule(ARCH, "In", "arm64")], None, ""),
    ],
)
def test_an_overlay_that_does_not_apply_changes_nothing(requirements, status, gates):
    idle = overlay(*requirements, status=status, price="0.1", capacity={GPU: "2", "hugepages-1Gi": "30Gi"})
    for change in (asking(GPU, "1"), asking(GPU, "2"), app("web", memory="30Gi")):
        assert str(check(change, ANY, idle, feature_gates=gates)) == str(check(change, ANY))
    assert not any("NodeOverlay" in note for note in play(ANY, idle, types=TYPES, feature_gates=gates).notes)


def test_the_forecast_has_the_same_doubts_and_caveats():
    def explained(*overlays):
        cluster = placed(pool(), machine("m0", "compute-4"), pod("old", cpu="3500m"), *overlays)
        return str(kp.explain(cluster.apply(pod("new", cpu="2", memory="6Gi")), "new"))

    assert "will launch" in explained() and "unless NodeOverlay own" in explained(overlay(price="1"))
    assert "may launch" in explained(overlay(capacity={"hugepages-2Mi": "4Gi"}))


def test_an_overlay_that_is_applied_again_is_no_change():
    old = overlay(price="1")
    again = old | {"metadata": {"name": "own"}}
    assert check(again, ANY, old).ok
    assert check(again | {"spec": {"price": "2"}}, ANY, old).verdict == "not_checked"


@pytest.mark.parametrize("faulty", [rule("a/b", "Gte"), rule("a/b", "Lte", "x"), rule("a/b", "Near"), {"key": "a/b"}])
def test_a_faulty_requirement_from_a_cluster_is_no_error(faulty):
    assert check(app("web"), ANY, overlay(faulty, price="1")).verdict != "stuck"


def test_rightsize_says_which_prices_it_used():
    plan = kp.rightsize(kp.load(app("web"), overlay(priceAdjustment="-30%")), TYPES)
    assert plan.price == 1 and any("NodeOverlay own" in note for note in plan.notes)


def test_a_comparison_that_is_no_whole_number_is_not_passed_over():
    result = check(app("web"), ANY, overlay(rule("cores", "Gte", "many"), price="1"))
    assert result.verdict == "not_checked"
    assert "exactly one whole number with Gte" in result.unchecked[0]
