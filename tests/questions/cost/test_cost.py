import json
import math
import pickle
import random

import pytest

import kubeplace as kp
from kubeplace.cli import main
from tests.builders import node, placed, pod
from tests.devices import claim_template, claiming, device, device_class, resource_claim, resource_slice

TYPE = "node.kubernetes.io/instance-type"
PRICES = [{"name": "small", "price": 2, "spot_price": 0.5}]


def small(name="n", labels=None, **size):
    return node(name, labels={TYPE: "small", **(labels or {})}, **size)


def running(name, on="n", namespace="shop", labels=None, **requests):
    made = pod(name, labels, namespace, nodeName=on, **requests)
    made["metadata"]["uid"] = name
    resources = made["spec"]["containers"][0]["resources"]
    resources["requests"] |= resources.get("limits", {})
    return made | {"status": {"phase": "Running"}}


def bill(*objects, by="namespace", column="per_hour"):
    return kp.cost(kp.load(*objects).with_prices(PRICES), by).set_index(by)[column].to_dict()


def test_a_pod_pays_for_its_requests_and_the_rest_is_idle():
    objects = small(), running("api", cpu="1", memory="4Gi"), pod("waits", namespace="ml")
    assert bill(*objects) == pytest.approx({"shop": 0.5, "(idle)": 1.5})
    assert bill(*objects, column="per_month") == pytest.approx({"shop": 365, "(idle)": 1095})


def test_a_node_is_split_by_opencosts_weights():
    cpu, memory, gpu = 4 * 0.031611, 16 * 0.004237, 2 * 0.95
    found = bill(
        small(gpu=2), running("a", cpu="4", memory="0"), running("b", namespace="ml", cpu="0", memory="0", gpu=1)
    )
    rate = 2 / (cpu + memory + gpu)
    assert found == pytest.approx({"shop": cpu * rate, "ml": gpu / 2 * rate, "(idle)": (memory + gpu / 2) * rate})


def test_what_the_system_reserves_is_idle():
    machine = small()
    machine["status"] = {"capacity": machine["status"]["allocatable"], "allocatable": {"cpu": "3", "memory": "12Gi"}}
    assert bill(machine, running("a", cpu="3", memory="12Gi")) == pytest.approx({"shop": 1.5, "(idle)": 0.5})


def test_an_overcommitted_node_costs_its_price_and_no_more():
    found = bill(small(), running("a", cpu="6", memory="24Gi"), running("b", namespace="ml", cpu="2", memory="8Gi"))
    assert found == pytest.approx({"shop": 1.5, "ml": 0.5, "(idle)": 0})


def test_a_finished_pod_pays_nothing():
    assert bill(small(), running("a", cpu="2") | {"status": {"phase": "Succeeded"}}) == pytest.approx({"(idle)": 2})


@pytest.mark.parametrize(("resource", "has", "asks", "share"), [
    ("nvidia.com/gpu", 8, 2, 1 / 4), ("nvidia.com/gpu.shared", 4, 2, 1 / 2), ("nvidia.com/mig-1g.5gb", 7, 1, 1 / 7),
])  # fmt: skip
def test_parts_of_one_gpu_share_the_price_of_one(resource, has, asks, share):
    machine, user = small(labels={"nvidia.com/gpu.count": "1"}), running("a")
    machine["status"]["allocatable"] |= {resource: str(has)}
    user["spec"]["containers"][0]["resources"] = {"requests": {resource: str(asks)}, "limits": {resource: str(asks)}}
    gpu = 2 * 0.95 / (4 * 0.031611 + 16 * 0.004237 + 0.95)
    assert bill(machine, user, column="gpu_per_hour") == pytest.approx(
        {"shop": gpu * share, "(idle)": gpu * (1 - share)}
    )


def test_gpus_by_claim_count_and_a_shared_one_counts_once():
    pods = [claiming(pod("own")), *(claiming(pod(name), claim="shared") for name in "ab"), pod("plain")]
    cluster = placed(small(), resource_slice("n", 4), device_class(), claim_template(), resource_claim(), *pods)
    costs = kp.cost(cluster.with_prices(PRICES), "pod").set_index("pod")["gpu_per_hour"]
    gpus = costs / (2 * 0.95 / (4 * 0.031611 + 16 * 0.004237 + 4 * 0.95))
    expected = {"default/own": 1, "default/a": 0.5, "default/b": 0.5, "default/plain": 0, "(idle)": 2}
    assert gpus.to_dict() == pytest.approx(expected)


def test_a_partition_pays_for_its_part_of_the_gpu():
    def taking(name, model, slices):
        return device(name, model, consumesCounters=[{"counterSet": "card", "counters": {"slices": {"value": slices}}}])

    card = resource_slice("n", [taking("whole", "a100", "4"), taking("part", "mig", "1")])
    card["spec"]["sharedCounters"] = [{"name": "card", "counters": {"slices": {"value": "4"}}}]
    objects = small(), card, device_class(), claim_template(model="mig"), claiming(pod("a"))
    cluster = kp.schedule(kp.load(*objects, kubernetes="1.34", feature_gates="DRAPartitionableDevices=true")).cluster
    used, idle = kp.cost(cluster.with_prices(PRICES))["gpu_per_hour"]
    assert used > 0 and idle == pytest.approx(3 * used)


def test_a_label_is_the_pods_else_its_namespaces_else_its_nodes():
    space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": {"team": "space"}}}
    quarter = {"cpu": "1", "memory": "4Gi"}
    pods = [running("a", labels={"team": "own"}, **quarter), running("b", **quarter)]
    pods += [running("c", namespace="ml", **quarter), running("d", "m", "ml", **quarter)]
    found = bill(space, small(labels={"team": "node"}), small("m"), *pods, by="team")
    assert found == pytest.approx({"own": 0.5, "space": 0.5, "node": 0.5, "(none)": 0.5, "(idle)": 2})


def test_a_label_may_have_the_name_of_a_grouping():
    objects = small(), running("a", labels={"workload": "batch"})
    assert list(bill(*objects, by="workload")) == ["Pod/shop/a", "(idle)"]
    assert list(bill(*objects, by="label:workload")) == ["batch", "(idle)"]


@pytest.mark.parametrize(("by", "words"), [("taem", "Did you mean 'team'"), (None, "must be"), ("per_hour", "label:")])
def test_a_bad_grouping_is_refused(by, words):
    with pytest.raises(kp.InputError, match=words):
        bill(small(), running("a", labels={"team": "x"}), by=by)


@pytest.mark.parametrize("seed", range(10))
def test_the_rows_add_up_to_the_bill(seed):
    rng = random.Random(seed)
    nodes = [
        small(f"n{i}", {"pool": rng.choice("ab")}, cpu=rng.choice("028"), gpu=rng.choice([0, 2])) for i in range(5)
    ]
    pods = [
        running(f"p{i}", f"n{rng.randrange(4)}", rng.choice("xyz"), cpu=rng.choice("013"), gpu=rng.choice([0, 0, 1]))
        for i in range(40)
    ]
    cluster = kp.load(nodes, pods).with_prices(PRICES)
    for by in ("namespace", "workload", "pod", "pool", "zone", "node"):
        table = kp.cost(cluster, by)
        assert table["per_hour"].sum() == pytest.approx(10) and (table["per_hour"] >= 0).all()
        assert sum(table.chart().data["value"]) == pytest.approx(7300)


def half_priced():
    other = node("odd", labels={TYPE: "large"})
    return kp.load(small(), other, running("a", cpu="2", memory="8Gi"), running("b", "odd", "ml")).with_prices(PRICES)


def test_a_node_without_a_price_is_named_and_never_free():
    table = kp.cost(half_priced())
    costs = table.set_index("namespace")["per_hour"]
    assert table.unpriced == ["odd"] and math.isnan(costs["ml"]) and math.isnan(costs["(no price)"])
    assert repr(table).startswith("At least 2.000 an hour, or 1,460 a month: 1 node has no price (odd).")
    assert "large on-demand" in table._repr_html_() and repr(pickle.loads(pickle.dumps(table))) == repr(table)


def test_without_any_price_the_cost_is_not_known():
    table = kp.cost(kp.load(small(), running("a")))
    assert table["per_hour"].isna().all() and "not known" in repr(table) and "with_prices" in table._repr_html_()


def test_a_changed_table_shows_as_any_other():
    table = kp.cost(kp.load(small(), running("a")).with_prices(PRICES))
    assert "The nodes cost" in repr(table) and "The nodes cost" not in repr(table.head(1))
    del table["namespace"]
    assert "The nodes cost" not in repr(table) + table._repr_html_()


def test_the_command(tmp_path, capsys):
    snapshot, prices = str(tmp_path / "cluster.json"), tmp_path / "prices.csv"
    half_priced().save(snapshot)
    assert main(["cost", snapshot, "--json"]) == 3
    answer = json.loads(capsys.readouterr().out)
    assert (answer["verdict"], answer["unpriced"], answer["per_hour"]) == ("not_checked", ["odd"], pytest.approx(2))
    prices.write_text("name,price\nlarge,3\n")
    assert main(["cost", snapshot, "--prices", str(prices), "--by", "node", "--markdown"]) == 0
    assert capsys.readouterr().out.startswith("### kubeplace: The nodes cost 5.000 an hour, or 3,650 a month.")
    assert main(["cost", snapshot, "--by", "nothing"]) == 2


def test_pods_on_nodes_that_are_not_loaded_leave_the_bill_open():
    table = kp.cost(kp.load(small(), running("a", "gone")).with_prices(PRICES))
    assert table.unchecked == ["Pods run on 1 node that is not loaded: gone."]
