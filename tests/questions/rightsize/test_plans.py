"""What `rightsize` answers in cases that can be worked out by hand."""

import json
import pickle

import pytest
from builders import HOST, REQUIRED, ZONE, node, pod, workload
from node_pools import pool as node_pool
from quotas import job, team, with_teams

import kubeplace as kp
from kubeplace.cli import main

SMALL = {"name": "small", "cpu": 2, "memory": "8Gi", "price": 0.1}
LARGE = {"name": "large", "cpu": 8, "memory": "32Gi", "price": 0.3}


def types_in(plan):
    return plan.nodes["instance_type"].value_counts().to_dict()


def web(replicas, **spec):
    return workload("Deployment", "web", replicas, **{"cpu": "1", "memory": "1Gi"} | spec)


def test_the_cheapest_mix_meets_its_bound_and_binds_every_pod():
    plan = kp.rightsize(kp.load(web(10)), [SMALL, LARGE])
    assert (types_in(plan), plan.verdict) == ({"large": 1, "small": 1}, "fits")
    assert plan.lower_bound <= plan.price == pytest.approx(0.4)
    assert plan.cluster.pods["node"].notna().all()
    assert pickle.loads(pickle.dumps(plan)).price == plan.price
    assert plan.chart().to_dict()


def test_daemon_sets_take_their_share_of_each_node():
    plan = kp.rightsize(kp.load(web(4), workload("DaemonSet", "logs", cpu="1")), [SMALL])
    assert (types_in(plan), len(plan.cluster.pods)) == ({"small": 4}, 8)


def test_anti_affinity_buys_small_nodes():
    apart = {"podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOST}]}}
    assert types_in(kp.rightsize(kp.load(web(5, affinity=apart)), [SMALL, LARGE])) == {"small": 5}


def test_without_prices_it_finds_the_fewest_nodes():
    types = [{key: value for key, value in kind.items() if key != "price"} for kind in (SMALL, LARGE)]
    assert len(kp.rightsize(kp.load(web(10)), types).nodes) == 2


def test_without_a_table_it_takes_the_types_that_it_sees_and_says_so():
    nodes = [node(f"n{i}", labels={"node.kubernetes.io/instance-type": "m"}) for i in range(5)]
    plan = kp.rightsize(kp.schedule(kp.load(nodes, web(7))).cluster)
    assert types_in(plan) == {"m": 2}
    assert any("may exist" in note for note in plan.notes)


def test_a_pod_that_no_type_holds_is_named():
    plan = kp.rightsize(kp.load(web(2), pod("huge", cpu="64")), [SMALL, LARGE])
    assert (plan.verdict, plan.unplaced["pod"].tolist()) == ("stuck", ["default/huge"])
    assert "default/huge" in str(plan) and "default/huge" in set(plan.cluster.pods["pod"])


def test_another_schedulers_pod_is_no_all_clear():
    assert kp.rightsize(kp.load(web(2, schedulerName="volcano")), [SMALL]).verdict == "not_checked"


def test_a_margin_stays_free():
    assert types_in(kp.rightsize(kp.load(web(8)), [LARGE], margin=0.25)) == {"large": 2}


@pytest.mark.parametrize("survive", ["node", "zone"])
def test_the_fleet_survives_each_loss(survive):
    plan = kp.rightsize(kp.load(web(8)), [SMALL | {"zones": "a,b,c"}], survive=survive)
    losses = plan.cluster.nodes["node"] if survive == "node" else [f"{ZONE}={zone}" for zone in "abc"]
    assert plan.ok and len(plan.nodes) == {"node": 5, "zone": 6}[survive]
    for lost in losses:
        assert not kp.simulate(plan.cluster, [kp.at(0).fail(lost)]).problems


def test_no_spare_is_bought_for_a_pod_that_is_lost_with_its_disk():
    disks = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "local"}}
    disks |= {"provisioner": "example.com/local", "volumeBindingMode": "WaitForFirstConsumer"}
    claim = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": 1}}}
    database = workload("StatefulSet", "db", 1)
    database["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    plan = kp.rightsize(kp.load(disks, database), [SMALL | {"zones": "a,b"}], survive="zone")
    assert len(plan.nodes) <= 2 and list(plan.at_risk["pod"]) == ["default/db-0"]


def test_it_quotes_the_fleet_that_the_scheduler_fills():
    pods = [*(pod(f"a-{i}", cpu="500m") for i in range(4)), pod("b", cpu="2")]
    plan = kp.rightsize(kp.load(pods), [SMALL])
    assert (len(plan.packed.nodes), plan.packed.scheduler_pending, plan.packed.extra_nodes) == (2, 1, 1)
    # The four small pods come first and take a node each, so the large one needs a fifth.
    assert (len(plan.nodes), plan.scheduler_pending, plan.ok) == (5, 0, True)
    assert "see .packed" in repr(plan) and plan.to_dict()["packed"]["price"] == plan.packed.price < plan.price
    packing = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    tight = kp.rightsize(kp.load(pods), [SMALL], config=config | {"profiles": [{"pluginConfig": [packing]}]})
    assert len(tight.nodes) == 2 and tight.packed is tight


def test_a_rule_of_the_users_own_holds():
    few = kp.Plugin("Few", filter=lambda pod, node: "has three pods" if len(node.pods) >= 3 else None)
    plan = kp.rightsize(kp.load(web(6)), [LARGE], config=kp.Profile(plugins=[few]))
    assert plan.ok and plan.cluster.pods["node"].value_counts().max() == 3


def usage_as(form, pods):
    if form == "table":
        return "pod,cpu,memory\n" + "".join(f"default/{name},200m,500Mi\n" for name in pods)
    if form == "top":
        return "NAMESPACE   NAME   CPU(cores)   MEMORY(bytes)\n" + "".join(f"default  {n}  200m  500Mi\n" for n in pods)
    containers = [{"name": "app", "usage": {"cpu": "200000000n", "memory": "512000Ki"}}]
    kind = {"apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics", "containers": containers}
    return json.dumps(
        {"kind": "List", "items": [kind | {"metadata": {"name": n, "namespace": "default"}} for n in pods]}
    )


@pytest.mark.parametrize("form", ["table", "top", "metrics"])
def test_usage_tells_what_trimming_would_save(form, tmp_path):
    cluster = kp.load(web(8))
    (tmp_path / "usage.txt").write_text(usage_as(form, [key.split("/")[1] for key in cluster.pods["pod"]]))
    plan = kp.rightsize(cluster, [SMALL], tmp_path / "usage.txt")
    assert plan.over_requested["workload"].tolist() == ["Deployment/default/web"]
    assert (len(plan.nodes), len(plan.trimmed.nodes)) == (4, 1)


@pytest.mark.parametrize(("cpu", "code"), [("1", 0), ("64", 1)])
def test_the_command(tmp_path, capsys, cpu, code):
    kp.load(web(4, cpu=cpu)).save(tmp_path / "cluster.yaml")
    (tmp_path / "types.csv").write_text("name,cpu,memory,price\nsmall,2,8Gi,0.1\n")
    arguments = [tmp_path / "cluster.yaml", "--instance-types", tmp_path / "types.csv", "-o", tmp_path / "plan.yaml"]
    assert main(["rightsize", *map(str, arguments), "--json"]) == code
    assert json.loads(capsys.readouterr().out)["price"] == pytest.approx(0 if code else 0.2)
    assert len(kp.load(tmp_path / "plan.yaml").pods) == 4


ARM = SMALL | {"name": "arm", "arch": "arm64", "price": 0.01}


def test_a_pod_changes_its_architecture_only_when_asked_to_or_when_it_names_the_other():
    def today(**rules):
        return kp.schedule(
            kp.load(node("n", labels={"kubernetes.io/arch": "amd64"}), workload("Deployment", "a", 1, **rules))
        ).cluster

    def chosen(cluster, **options):
        return list(kp.rightsize(cluster, [SMALL, ARM], **options).nodes["instance_type"])

    either = {"matchExpressions": [{"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64", "arm64"]}]}
    assert chosen(today()) == [SMALL["name"]] and chosen(today(), change_arch=True) == ["arm"]
    assert chosen(today(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [either]}}})) == ["arm"]
    assert "change_arch=True" in kp.rightsize(today(), [ARM]).problems[0]


def test_daemons_that_want_one_host_port_do_not_both_run():
    daemons = [workload("DaemonSet", name) for name in "ab"]
    for daemon in daemons:
        daemon["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    plan = kp.rightsize(kp.load(node("n"), daemons, pod("p")), [SMALL])
    assert list(plan.unplaced["workload"]) == ["DaemonSet/default/b"] and "free ports" in plan.problems[0]


def test_a_plan_above_a_node_pools_limit_is_no_all_clear():
    verdicts = [
        kp.rightsize(kp.load(node_pool(requirements=[], limits={"cpu": most}), pod("p")), [SMALL]).verdict
        for most in (1, 99)
    ]
    assert verdicts == ["not_checked", "fits"]


def test_what_kueue_admits_gets_a_node_and_what_it_holds_back_does_not():
    cluster = with_teams(team("vision", 2), job("first", "vision", 2), job("second", "vision", 2))
    assert list(kp.rightsize(cluster).unplaced["workload"]) == ["Job/default/second"]
