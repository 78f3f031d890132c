"""Prices, Slurm's resources and usage, as the tools that export them write them."""

import io
import json

import pytest

import kubeplace as kp
from kubeplace.core.io import read_jobs, read_nodes, read_type_table
from kubeplace.questions.rightsize.usage import read_usage


def price(cell, heading="price"):
    (kind,), _ = read_type_table(io.StringIO(f"Instance name|vCPU|Memory|{heading}\nm5.large|2|8 GiB|{cell}\n"))
    return kind.price


@pytest.mark.parametrize(
    "cell",
    ["$0.20 hourly", "$0.20 per Hour", "0.20 USD per hour", "USD 0.20", "0.20USD/Hrs", "US$0.20 an hour", "0,20 €/h"],
)
def test_an_hourly_price(cell):
    assert price(cell) == 0.2


@pytest.mark.parametrize("heading", ["On-Demand hourly rate", "Price/hr", "price (USD per hour)", "price (on-demand)"])
def test_a_heading_of_hourly_prices(heading):
    assert price("$0.20", heading) == 0.2


@pytest.mark.parametrize("period", ["monthly", "per Month", "/mo", "/yr", "annually", "daily", "/s", "per 730 hours"])
def test_a_price_for_another_period_is_refused(period):
    for cell, heading in ((f"$146 {period}", "price"), ("146", f"price (USD {period})")):
        with pytest.raises(kp.InputError, match=r"row 2, column price.*per hour"):
            price(cell, heading)


def gpus(**cells):
    (job,) = read_jobs([{"name": "j", "cpu": 4, "memory": "16G", "submit": 0, "duration": 60, **cells}]).rows
    return int(job.spec["containers"][0]["resources"]["requests"].get("nvidia.com/gpu", 0))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"AllocTRES": "billing=4,cpu=4,gres/gpu=8,mem=16G,node=1"}, 8),
        ({"AllocTRES": "cpu=4,gres/gpu:a100=2,gres/gpu=2,gres/gpumem=80G"}, 2),
        ({"AllocTRES": "", "ReqTRES": "cpu=4,gres/gpu:h100=1"}, 1),
        ({"AllocTRES": "gres/gpu=16,node=2", "replicas": 2}, 8),
        ({"AllocTRES": "gres/gpu=16,node=2", "gpu": 4}, 4),
        ({"AllocTRES": "cpu=4,mem=16G,node=1"}, 0),
        ({"gres": "gpu"}, 1),
        ({"GRES": "gpu:2"}, 2),
        ({"GRES": "gpu:2080ti:3(IDX:0,1,2),gpu:v100"}, 4),
        ({"GRES": "(null)"}, 0),
        ({"TRES_PER_NODE": "gres/gpu:4"}, 4),
    ],
)
def test_gpus_of_a_slurm_job(cells, expected):
    assert gpus(**cells) == expected


@pytest.mark.parametrize("cell", ["gres/gpu=16,node=2", "gres/shard=2", "1=4,2=16000,1001=8", "gpu:a100:many"])
def test_slurm_resources_that_are_no_whole_gpus_of_one_pod(cell):
    with pytest.raises(kp.InputError, match=r"column alloctres.*column 'gpu'"):
        gpus(AllocTRES=cell)


def test_a_slurm_node_has_its_gres_and_not_what_is_allocated():
    row = {"name": "n", "cpu": 8, "memory": "32Gi", "AllocTRES": "gres/gpu=1", "GRES": "gpu:a100:4(S:0-1)"}
    assert read_nodes([row])[0][0]["status"]["allocatable"]["nvidia.com/gpu"] == "4"


@pytest.mark.parametrize("header", ["NAME   CPU(cores)   MEMORY(bytes)   \n", ""])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_sum_of_kubectl_top_is_no_pod(header, newline):
    run = f"{header}a   10m   1Mi   \nb   20m   2Mi   \n    ________   ________   \n    30m   3Mi   \n"
    expected = {"a": {"cpu": 10, "memory": 2**20}, "b": {"cpu": 20, "memory": 2**21}}
    assert read_usage((run * 2).replace("\n", newline)) == (expected, [])
    with pytest.raises(kp.InputError, match=f"line {run.count(chr(10)) + 1}"):
        read_usage(f"{run}oops\n")


def test_pod_metrics_with_nulls():
    containers = [{"name": "app", "usage": {"cpu": "5m", "memory": "1Ki"}}]
    items = [{"metadata": {"name": n, "namespace": None}, "containers": c} for n, c in (("a", containers), ("b", None))]
    text = json.dumps({"kind": "PodMetricsList", "items": items})
    assert read_usage(io.StringIO(text))[0] == {"a": {"cpu": 5, "memory": 1024}}


def test_a_null_in_a_node_class_is_no_edit():
    def loaded(**disk):
        spec = {"role": "node", "blockDeviceMappings": [{"ebs": {"volumeSize": "50Gi", **disk}}]}
        kind = {"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "default"}}
        return kp.load(kind | {"spec": spec}).manifests()

    assert loaded(iops=None) == loaded() != loaded(iops=4000)
