"""Rules seen on Kubernetes 1.34.3, in the dumps under cases/faults, and their relatives."""

import pytest
from builders import CASES, GPU, PREFERRED, node, pod, read_case, workload

import kubeplace as kp
from kubeplace.core.model import storage


def items(name):
    return read_case(CASES / f"faults/{name}.json.gz")["items"]


def find(objects, kind):
    return next(obj for obj in objects if obj["kind"] == kind)


def test_an_in_tree_class_counts_against_the_csi_limit():
    assert "exceed max volume count" in kp.explain(kp.load(items("migrated-class")), "default/p").message


def test_an_in_tree_volume_counts_against_the_csi_limit():
    objects = items("migrated-class")
    spec = find(objects, "PersistentVolume")["spec"]
    spec["awsElasticBlockStore"] = {"volumeID": f"aws://a/{spec.pop('csi')['volumeHandle']}"}
    assert "exceed max volume count" in kp.explain(kp.load(objects), "default/p").message


def test_a_disk_named_in_the_pod_counts_against_the_csi_limit():
    inline = pod("q", volumes=[{"name": "v", "awsElasticBlockStore": {"volumeID": "vol-9"}}])
    assert "exceed max volume count" in kp.explain(kp.load(items("migrated-class"), inline), "default/q").message


def test_an_ephemeral_claim_of_another_owner():
    message = kp.explain(kp.load(items("ephemeral-not-owned")), "default/p").message
    assert "was not created for pod default/p (pod is not owner)" in message


def test_a_preference_that_cannot_be_parsed_stops_a_pod_that_has_a_choice():
    assert kp.explain(kp.load(items("preferred-gt-decimal")), "default/p").verdict == "stuck"
    rule = {"key": "size", "operator": "Gt", "values": ["1.5"]}
    picky = pod(
        "p", affinity={"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": {"matchExpressions": [rule]}}]}}
    )
    assert kp.schedule(kp.load(node("a"), picky)).verdict == "fits"
    (message,) = kp.schedule(kp.load(node("a"), node("b"), picky)).pods["message"]
    assert message.startswith('running PreScore plugin "NodeAffinity": [0].matchExpressions[0].values[0]: Invalid')


def test_another_schedulers_nominee_holds_no_room():
    assert kp.explain(kp.load(items("nominee-of-other-scheduler")), "default/p").feasible == ["n1"]


def test_match_fields_of_a_volume_are_ignored():
    assert "n2" in kp.explain(kp.load(items("volume-match-fields")), "default/p").feasible


def scaled_up(objects, **options):
    cluster = kp.load(objects, **options).scale("deployment/default/infer", 2).scale("deployment/team/fenced", 2)
    rows = kp.schedule(cluster).pods
    return {key.split("-")[0]: bound for key, bound in zip(rows["pod"], rows["node"].notna(), strict=True)}


@pytest.mark.parametrize("without", [None, "Namespace"])
def test_the_clouds_admission_plugins_are_inferred(without):
    objects = [obj for obj in items("admission") if obj["kind"] != without]
    assert scaled_up(objects) == {"default/infer": True, "team/fenced": False}
    cluster = kp.load(objects)
    assert cluster.admission_plugins == ["ExtendedResourceToleration", "PodNodeSelector"]
    assert sum("is taken to be on" in note for note in cluster.notes) == 2


def test_the_user_can_set_the_admission_plugins():
    assert scaled_up(items("admission"), admission_plugins=[]) == {"default/infer": False, "team/fenced": True}
    objects = node("g", gpu=1, taints=[f"{GPU}:NoSchedule"]), pod("p", gpu=1)
    assert kp.explain(kp.load(objects), "p").verdict == "stuck"
    assert kp.explain(kp.load(objects, admission_plugins=["ExtendedResourceToleration"]), "p").verdict == "fits"
    with pytest.raises(kp.InputError, match="Did you mean 'PodNodeSelector'"):
        kp.load(objects, admission_plugins=["PodNodeSelecter"])


def test_a_toleration_that_the_author_wrote_is_no_sign_of_the_plugin():
    written = pod("p", gpu=1, nodeName="g", tolerations=[{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}])
    stored = kp.load(written).manifests()[0]
    stored["metadata"] = {"name": "p", "uid": "1"}
    assert kp.load(stored).admission_plugins == []


def test_a_selector_that_conflicts_with_the_namespaces_is_refused():
    change = workload("Deployment", "other", 1, "team", nodeSelector={"pool": "else"})
    (problem,) = kp.check(kp.load(items("admission")), change).problems
    assert "PodNodeSelector" in problem


def local_disks(nodes):
    disks = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    claim = {"metadata": {"name": "data"}, "spec": disks | {"resources": {"requests": {"storage": "1Gi"}}}}
    database = workload("StatefulSet", "db", nodes + 1)
    database["spec"]["volumeClaimTemplates"] = [claim]
    objects = [database, *(node(f"n{i}") for i in range(nodes))]
    kind = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "local"}}
    objects.append(kind | {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"})
    for i in range(nodes):
        here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [f"n{i}"]}]}
        spec = {
            "capacity": {"storage": "2Gi"},
            "local": {"path": "/d"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
        }
        objects.append(
            {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": f"pv{i}"}, "spec": disks | spec}
        )
    return kp.load(objects)


def test_each_local_volume_is_given_once_and_looked_at_once(monkeypatch):
    looks, read = [], storage.Volume.node_affinity.fget
    monkeypatch.setattr(storage.Volume, "node_affinity", property(lambda volume: looks.append(volume) or read(volume)))
    nodes = kp.schedule(local_disks(40)).pods["node"]
    assert (nodes.nunique(), nodes.isna().sum()) == (40, 1)
    assert len(looks) == 40
