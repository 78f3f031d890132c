"""The reader of ``aws ec2 describe-instance-types``."""

import io
import json
from dataclasses import asdict

import pytest

import kubeplace as kp
from kubeplace.core.cluster import read_instance_types

MIB, GIB = 2**20, 2**30
PREFIX = "karpenter.k8s.aws/instance-"


def entry(name="m5.large", cpus=2, mebibytes=8192, arch="x86_64", **parts):
    return {
        "InstanceType": name,
        "VCpuInfo": {"DefaultVCpus": cpus},
        "MemoryInfo": {"SizeInMiB": mebibytes},
        "ProcessorInfo": {"SupportedArchitectures": [arch]},
        "NetworkInfo": {"MaximumNetworkInterfaces": 3, "Ipv4AddressesPerInterface": 10},
    } | parts


def read(*entries, **parts):
    return read_instance_types(io.StringIO(json.dumps({"InstanceTypes": entries, **parts})))


def only(*entries):
    (kind,), _ = read(*entries)
    return kind


def test_what_eks_keeps_from_pods():
    kind = only(entry())
    assert kind.capacity == {"cpu": 2000, "memory": 7577 * MIB, "pods": 29, "ephemeral-storage": 20 * GIB}
    assert kind.allocatable == {"cpu": 1930, "memory": 6903 * MIB, "pods": 29, "ephemeral-storage": 17 * GIB}
    assert kind.price is None and kind.capacity_types == ("on-demand", "spot")


def test_graviton_keeps_more_memory():
    kind = only(entry("m7g.large", arch="arm64"))
    assert kind.labels["kubernetes.io/arch"] == "arm64" and kind.capacity["memory"] == 7518 * MIB


def test_only_the_default_network_card_gives_addresses():
    cards = [{"MaximumNetworkInterfaces": 2}, {"MaximumNetworkInterfaces": 15}]
    network = {"MaximumNetworkInterfaces": 17, "Ipv4AddressesPerInterface": 50, "NetworkCards": cards}
    assert only(entry(NetworkInfo=network)).capacity["pods"] == 100


def test_gpus_and_labels():
    gpus = [{"Name": "A10G", "Manufacturer": "NVIDIA", "Count": 4, "MemoryInfo": {"SizeInMiB": 24576}}]
    kind = only(entry("g5.12xlarge", 48, GpuInfo={"Gpus": gpus}, SupportedUsageClasses=["on-demand"]))
    assert kind.allocatable["nvidia.com/gpu"] == 4 and kind.capacity_types == ("on-demand",)
    expected = {"category": "g", "generation": "5", "size": "12xlarge", "gpu-name": "a10g", "gpu-memory": "24576"}
    assert {name: kind.labels[PREFIX + name] for name in expected} == expected


def test_neuron_chips_and_their_cores():
    kind = only(entry("inf2.24xlarge", NeuronInfo={"NeuronDevices": [{"Count": 6, "CoreInfo": {"Count": 2}}]}))
    assert (kind.capacity["aws.amazon.com/neuron"], kind.capacity["aws.amazon.com/neuroncore"]) == (6, 12)


def test_null_is_read_as_absent():
    nulls = entry(GpuInfo=None, Hypervisor=None, SupportedUsageClasses=None, NeuronInfo={"NeuronDevices": [None]})
    assert asdict(only(nulls)) == asdict(only(entry())) and len(read(nulls, NextToken=None)[1]) == 1


def test_whole_numbers_with_a_point():
    assert only(entry(cpus=2.0, mebibytes=8192.0)).labels == only(entry()).labels


def test_parsed_json_and_its_list():
    for source in ({"InstanceTypes": [entry()]}, [entry()]):
        assert asdict(read_instance_types(source)[0][0]) == asdict(only(entry()))


def test_what_is_left_out_is_noted():
    types, notes = read(entry(), entry("mac2.metal", arch="arm64_mac"), entry("t2.nano", 1, 512), NextToken="x")
    assert [kind.name for kind in types] == ["m5.large"]
    assert "left out 2 instance types" in notes[1] and "one page" in notes[2]


@pytest.mark.parametrize(
    ("entries", "problem"),
    [
        ([], "holds no InstanceTypes"),
        ([entry(), entry(MemoryInfo=None)], r"InstanceTypes\[1\].*lacks MemoryInfo"),
        ([entry(cpus="two")], "is not as"),
        ([entry("m5 large")], "is not as"),
        ([None], "is not as"),
        ([entry(arch="i386")], "no instance type that can be a Linux node"),
    ],
)
def test_bad_input(entries, problem):
    with pytest.raises(kp.InputError, match=problem):
        read(*entries)
