"""A file that a release saved must open whole for ever. Never write these again; add new ones beside them."""

import gzip

import yaml
from builders import CASES, workload

import kubeplace as kp


def test_a_version_1_cluster_opens_whole():
    # It holds a LimitRange that would now refuse its pods, and a Deployment whose only pod was deleted.
    path = CASES / "saved/version-1.yaml.gz"
    written = yaml.safe_load(gzip.decompress(path.read_bytes()))["items"]
    cluster = kp.load(path)

    def names(objects):
        return {(obj["kind"], obj["metadata"]["name"], obj.get("spec", {}).get("nodeName")) for obj in objects}

    assert names(cluster.manifests()) == names(written)
    assert cluster.notes == []
    assert cluster.pods.set_index("pod").loc["ml/train", ["cpu", "gpu", "phase"]].tolist() == [6, 2, "Running"]
    assert kp.explain(cluster, "data/kafka-2").summary.endswith("only a cordon keeps it off general-5")


def test_a_version_2_cluster_opens_whole():
    # It has settings, and a Deployment with no digest of its template and no room to surge.
    path = CASES / "saved/version-2.yaml.gz"
    written = yaml.safe_load(gzip.decompress(path.read_bytes()))["items"]
    cluster = kp.load(path)
    assert [obj["metadata"]["name"] for obj in cluster.manifests()] == [obj["metadata"]["name"] for obj in written]
    assert (cluster.kubernetes, list(cluster.pods["phase"])) == ("1.33", ["Running", "Pending"])
    assert kp.check(cluster, workload("Deployment", "api", 1, cpu="3")).verdict == "not_checked"
