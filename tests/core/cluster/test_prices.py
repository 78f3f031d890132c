import io
import json

import pytest

import kubeplace as kp
from kubeplace.cli import main
from tests.builders import node, workload

TYPE = "node.kubernetes.io/instance-type"
PRICES = [{"name": "m5.large", "price": 2, "spot_price": 0.5}, {"name": "m5.xlarge", "price": 3}]
EC2 = {
    "InstanceTypes": [
        {"InstanceType": name, "VCpuInfo": {"DefaultVCpus": cpu}, "MemoryInfo": {"SizeInMiB": cpu * 4096}}
        for name, cpu in (("m5.large", 2), ("m5.xlarge", 4))
    ]
}


def machine(name="n", kind="m5.large", **labels):
    return node(name, cpu="2", labels={TYPE: kind, "pool": "main", **labels})


def per_hour(cluster):
    return kp.cost(cluster)["per_hour"].sum()


@pytest.mark.parametrize(("label", "price"), [
    ("karpenter.sh/capacity-type=spot", 0.5), ("karpenter.sh/capacity-type=on-demand", 2),
    ("eks.amazonaws.com/capacityType=SPOT", 0.5), ("eks.amazonaws.com/capacityType=ON_DEMAND", 2),
    ("cloud.google.com/gke-spot=true", 0.5), ("cloud.google.com/gke-preemptible=true", 0.5),
    ("kubernetes.azure.com/scalesetpriority=spot", 0.5), ("node.kubernetes.io/lifecycle=spot", 0.5),
])  # fmt: skip
def test_each_clouds_spot_label(label, price):
    assert per_hour(kp.load(machine(**dict([label.split("=")]))).with_prices(PRICES)) == pytest.approx(price)


def test_a_spot_node_does_not_get_the_price_on_demand():
    cluster = kp.load(machine(kind="m5.xlarge", **{"cloud.google.com/gke-spot": "true"}))
    assert kp.cost(cluster.with_prices(PRICES)).unpriced == ["n"]


def test_the_last_price_wins_and_case_does_not_matter():
    cluster = kp.load(machine(), machine("m", "Standard_D2s_v5")).with_prices(PRICES)
    later = cluster.with_prices([{"name": "standard_d2s_v5", "price": 1}, {"name": "m5.large", "price": 4}])
    assert (per_hour(cluster), per_hour(later)) == pytest.approx((2, 5))


def test_prices_survive_a_save_and_reach_other_questions_and_new_nodes(tmp_path):
    kp.load(machine(), workload("Deployment", "web", 2)).with_prices(PRICES).save(tmp_path / "priced.yaml")
    cluster = kp.load(tmp_path / "priced.yaml")
    larger = cluster.resize("main", 2).apply(machine("other", "m5.xlarge"))
    assert per_hour(larger) == pytest.approx(7)
    assert list(kp.compare({"a": cluster, "b": larger}).summary["price_per_hour"]) == [2, 7]
    assert kp.simulate(larger, until="2h").summary["cost"] == pytest.approx(14)
    assert (kp.rightsize(larger).today_price, kp.rightsize(larger, spot=True).price) == (7, 0.5)
    assert kp.rightsize(cluster, EC2).price == 2


def test_karpenter_launches_at_the_clusters_prices():
    reference = {"group": "example.com", "kind": "NodeClass", "name": "default"}
    on_demand = {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}
    spec = {"template": {"spec": {"requirements": [on_demand], "nodeClassRef": reference}}}
    pool = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "main"}, "spec": spec}
    cluster = kp.load(pool, workload("Deployment", "web", 1, cpu="3"))
    for given, types in ((cluster.with_prices(PRICES), EC2), (cluster, [EC2, PRICES])):
        run = kp.simulate(given, autoscaler=kp.Karpenter(types), until="1h")
        assert run.summary["cost"] == pytest.approx(3, rel=0.05)


def test_prices_stand_beside_aws_types_in_any_order(tmp_path, capsys):
    types, prices, snapshot = (tmp_path / name for name in ("types.json", "prices.csv", "cluster.json"))
    types.write_text(json.dumps(EC2))
    prices.write_text("Instance name,On-Demand hourly rate\nm5.large,$2.00\nm5.xlarge,$3.00\nunknown,$0.01\n")
    cluster = kp.load(workload("Deployment", "web", 3, cpu="1"))
    for given in (
        [types, prices],
        (prices, types),
        [EC2, PRICES],
        [EC2["InstanceTypes"], io.StringIO(prices.read_text())],
    ):
        assert kp.rightsize(cluster, given).price == 3
    cluster.save(snapshot)
    assert (
        main(["rightsize", str(snapshot), "--instance-types", str(types), "--instance-types", str(prices), "--json"])
        == 0
    )
    assert json.loads(capsys.readouterr().out)["price"] == 3


@pytest.mark.parametrize(("table", "words"), [
    (EC2, "No price was given"),
    ([{"name": "a", "price": -1}], "row 0, column price"),
    ([{"name": "a", "price": 1}, {"name": "A", "price": 2}], "another price"),
    ([{"name": "a", "price (per month)": 70}], "not a price per hour"),
    ([{"price": 1}], "needs a column 'name'"),
    ([{"name": "a", "cost": 1}], "not read: cost"),
])  # fmt: skip
def test_bad_prices_are_refused(table, words):
    with pytest.raises(kp.InputError, match=words):
        kp.load(machine()).with_prices(table)


@pytest.mark.parametrize("given", [PRICES, [PRICES, PRICES]])
def test_prices_alone_are_no_instance_types(given):
    with pytest.raises(kp.InputError, match="beside a file of types"):
        kp.Karpenter(given)
