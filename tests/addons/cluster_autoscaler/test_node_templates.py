"""What the autoscaler's new nodes are like, and the flags and files that say so."""

import pytest
import yaml
from builders import GPU, HOST, ZONE, node, pod, workload
from timelines import member, running, seen

import kubeplace as kp
from kubeplace import Autoscaler, NodeGroup, at
from kubeplace.cli import main

CSI_ZONE, ZONE_ID = "topology.ebs.csi.aws.com/zone", "topology.k8s.aws/zone-id"
GPU_TYPE = "k8s.amazonaws.com/accelerator"
TYPES = [{"name": "m5.xlarge", "cpu": 4, "memory": "16Gi", "price": 0.2, "spot_price": 0.1}]


def new_nodes(run):
    names = set(seen(run, "node_added", "node"))
    return [obj for obj in run.cluster.manifests() if obj["kind"] == "Node" and obj["metadata"]["name"] in names]


def scaled_up(objects, groups=None, actions=(), **flags):
    return kp.simulate(kp.load(objects), actions, until="9m", autoscaler=Autoscaler(groups, **flags))


def test_a_new_node_has_the_labels_of_one_zone_and_names_no_other_node():
    def zoned(zone):
        labels = {"pool": "g", ZONE: zone, CSI_ZONE: zone, ZONE_ID: f"id-{zone}", "example.com/node": f"n-{zone}"}
        return node(f"n-{zone}", labels=labels)

    cluster = running([zoned("a"), zoned("b")], workload("Deployment", "web", 2, cpu="3"))
    run = kp.simulate(cluster, [at(10).fail(f"{ZONE}=a")], "30m", autoscaler=Autoscaler([NodeGroup("g", min=2)]))
    assert new_nodes(run)
    for made in new_nodes(run):
        labels = made["metadata"]["labels"]
        assert (labels[CSI_ZONE], labels[ZONE_ID]) == (labels[ZONE], f"id-{labels[ZONE]}")
        assert labels["example.com/node"] == labels[HOST] == made["metadata"]["name"]


def test_a_node_from_a_short_template_has_the_standard_labels():
    wanted = pod("p", nodeSelector={"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"})
    assert scaled_up([wanted], [NodeGroup("g", cpu=4, memory="8Gi")]).pending.empty


@pytest.mark.parametrize(
    ("taint", "flags", "grows"),
    [
        ("cloud.google.com/impending-node-termination", {}, True),
        ("node.cloudprovider.kubernetes.io/shutdown", {}, True),
        ("status-taint.cluster-autoscaler.kubernetes.io/busy", {}, True),
        ("example.com/busy", {}, False),
        ("example.com/busy", {"status-taint": "example.com/busy"}, True),
    ],
)
def test_a_template_drops_passing_taints(taint, flags, grows):
    run = scaled_up([member("n", taints=[f"{taint}:NoSchedule"]), pod("p")], **flags)
    assert run.pending.empty is grows


@pytest.mark.parametrize("flag", ["startup_taint", "ignore_taint"])
def test_a_flag_names_a_start_up_taint(flag):
    groups = [NodeGroup("g", cpu=4, memory="8Gi", taints="example.com/booting:NoSchedule")]
    assert not scaled_up([pod("p")], groups).pending.empty
    assert scaled_up([pod("p")], groups, **{flag: "example.com/booting"}).pending.empty


@pytest.mark.parametrize(("flags", "sizes"), [({}, [4]), ({"balancing_label": "team"}, [2, 2])])
def test_a_balancing_label_makes_groups_similar(flags, sizes):
    groups = [NodeGroup(name, cpu=4, memory="8Gi", labels=f"team=x,disk={name}") for name in ("ssd", "hdd")]
    run = scaled_up([workload("Deployment", "web", 4, cpu="3")], groups, balance_similar_node_groups=True, **flags)
    assert run.cluster.nodes["pool"].value_counts().tolist() == sizes


def test_the_clouds_zone_labels_do_not_make_groups_differ():
    groups = [NodeGroup("g", cpu=4, memory="8Gi", zone=z, labels=f"{CSI_ZONE}={z},{ZONE_ID}=id-{z}") for z in "ab"]
    run = scaled_up([workload("Deployment", "web", 4, cpu="3")], groups, balance_similar_node_groups=True)
    assert run.cluster.nodes["zone"].value_counts().tolist() == [2, 2]


def test_gpu_total_limits_one_type_of_gpu():
    groups = [NodeGroup("g", cpu=4, memory="8Gi", gpu=2, labels=f"{GPU_TYPE}=l4")]
    work = [workload("Deployment", "train", 4, gpu=2)]
    assert scaled_up(work, groups, gpu_total="l4:0:4").summary["nodes_added"] == 2
    other = scaled_up(work, groups, gpu_total="a100:0:4")
    assert other.summary["nodes_added"] == 4 and "limits nothing" in " ".join(other.notes)


def test_a_node_whose_gpus_have_not_shown_up_is_no_template():
    nodes = [member("new", labels={GPU_TYPE: "l4"}), member("old", gpu=1, labels={GPU_TYPE: "l4"})]
    (made, *_) = new_nodes(scaled_up([*nodes, workload("Deployment", "train", 3, gpu=1)]))
    assert made["status"]["allocatable"][GPU] == "1"


def test_a_note_says_when_no_priority_pattern_matches():
    metadata = {"name": "cluster-autoscaler-priority-expander", "namespace": "kube-system"}
    priorities = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"priorities": "9: [spot]"}}
    run = scaled_up([priorities, pod("p")], [NodeGroup("general", cpu=4, memory="8Gi")], expander="priority")
    assert any("priority" in note and "general" in note for note in run.notes)


def cluster_config(**group):
    batch = {"name": "batch", "instanceType": "m5.xlarge", "minSize": 0, "maxSize": 2} | group
    metadata = {"name": "shop", "region": "eu-west-1"}
    return {
        "apiVersion": "eksctl.io/v1alpha5",
        "kind": "ClusterConfig",
        "metadata": metadata,
        "managedNodeGroups": [batch],
    }


@pytest.mark.parametrize(
    "taints", [[{"key": "batch", "value": True, "effect": "NoSchedule"}], {"batch": "true:NoSchedule"}]
)
def test_an_eksctl_group_has_its_size_labels_taints_and_price(taints):
    config = cluster_config(spot=True, labels={"team": "data"}, taints=taints, availabilityZones=["eu-west-1b"])
    work = workload("Deployment", "etl", 3, cpu="3", tolerations=[{"key": "batch", "value": "true"}])
    (group,) = NodeGroup.from_eksctl(config, TYPES)
    run = scaled_up([work, pod("intolerant")], [group])
    assert (group.price, run.summary["nodes_added"], len(run.pending)) == (0.1, 2, 2)
    labels = new_nodes(run)[0]["metadata"]["labels"]
    assert (labels["team"], labels[ZONE], labels["node.kubernetes.io/instance-type"]) == (
        "data",
        "eu-west-1b",
        "m5.xlarge",
    )


@pytest.mark.parametrize(
    ("tags", "added"),
    [
        ({}, 0),
        ({"propagateASGTags": True}, 1),
        ({"tags": {"k8s.io/cluster-autoscaler/node-template/label/team": "data"}}, 1),
    ],
)
def test_an_empty_self_managed_group_is_known_only_by_its_tags(tags, added):
    config = cluster_config(labels={"team": "data"}, **tags)
    config["nodeGroups"] = config.pop("managedNodeGroups")
    run = scaled_up([pod("p", nodeSelector={"team": "data"})], NodeGroup.from_eksctl(config, TYPES))
    assert run.summary["nodes_added"] == added
    assert any("propagateASGTags" in note for note in run.notes) == (not added)


def test_an_eksctl_group_copies_its_member_and_needs_a_table_without_one():
    full = [node("n", labels={"eks.amazonaws.com/nodegroup": "batch"}), workload("Deployment", "etl", 2, cpu="3")]
    assert scaled_up(full, cluster_config()).summary["nodes_added"] == 1
    with pytest.raises(kp.InputError, match=r"the size of m5\.xlarge is not known"):
        scaled_up([pod("p")], cluster_config())


@pytest.mark.parametrize(
    ("group", "cause"),
    [({"maxSize": "many"}, "maxSize"), ({"taints": [{"key": "k"}]}, "managedNodeGroups"), ({"name": None}, "name")],
)
def test_a_bad_eksctl_group_is_named(group, cause):
    with pytest.raises(kp.InputError, match=cause):
        NodeGroup.from_eksctl(cluster_config(**group))


def test_a_scenario_file_takes_its_groups_from_eksctl(tmp_path, capsys):
    scenario = {"autoscaler": {"groups": "eksctl.yaml", "instance_types": TYPES}}
    for name, content in {"eksctl": cluster_config(), "scenario": scenario, "pod": pod("p")}.items():
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(content))
    assert main(["simulate", str(tmp_path / "pod.yaml"), str(tmp_path / "scenario.yaml"), "--events"]) == 0
    assert "batch-new-1" in capsys.readouterr().out
