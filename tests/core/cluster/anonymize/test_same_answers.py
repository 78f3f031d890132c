"""Anonymizing changes no verdict. SEEDS=200 tries more clusters, and more of the recorded cases."""

import os
import random
import re

import pytest
from anonymous import answers, drained
from builders import CASES, REQUIRED, ROOT, node, placed, pod, pod_spec, read_case, workload
from devices import claim_spec, claim_template, claiming, device_class, gpu_node, selectors
from gangs import group, members, two_nodes
from node_pools import TYPES, app, node_class, play, pool_of
from snapshots import injector, manifest, namespace, policy, quota, snapshot, stored, webhook

import kubeplace as kp
from kubeplace.addons.cluster_autoscaler.expanders import priorities_in, priority_of
from kubeplace.core.cluster.anonymize.aliases import Aliases
from kubeplace.core.model import is_transient_taint

SEEDS = int(os.environ.get("SEEDS", "4"))
RECORDED = ("advice", "autoscaler", "evictions", "field", "karpenter", "kueue", "scheduler", "versions", "workloads")
WORDS = (
    "a",
    "api",
    "api2",
    "default",
    "defaults",
    "kube",
    "node",
    "nodes",
    "web",
    "worker",
    "z",
    "1",
    "10",
    "2",
    "5d8f",
)


def assert_same(cluster, config=None):
    shared = kp.load(cluster.anonymize().manifests())
    assert answers(shared, config) == answers(cluster, config)
    assert drained(shared, config=config) == drained(cluster, config=config)


def checked(objects, change, **options):
    """The verdicts on a change, which is anonymized together with the cluster."""
    before = kp.load(objects, **options)
    known = {(obj["kind"], obj["metadata"]["name"]) for obj in before.manifests()}
    whole = before.apply(change)
    pairs = list(zip(whole.manifests(), whole.anonymize().manifests(), strict=False))
    old = [new for obj, new in pairs if (obj["kind"], obj["metadata"]["name"]) in known]
    (renamed,) = [new for obj, new in pairs if obj["kind"] == change["kind"] and new not in old]
    renamed["metadata"].pop("annotations", None)
    old += whole.anonymize().manifests()[len(pairs) :]
    return kp.check(before, change).verdict, kp.check(kp.load(old), renamed).verdict


def aliases_of(names):
    aliases = Aliases()
    aliases.names.update(map(aliases, names))
    aliases.assign()
    return aliases


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "kubeplace/example_clusters").glob("*.yaml")))
def test_examples(name):
    assert_same(kp.example(name))


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("folder", RECORDED)
def test_recorded_cases(folder, seed):
    paths = sorted((CASES / folder).glob("*.yaml")) or sorted((CASES / folder).iterdir())
    path = random.Random(folder).sample(paths, len(paths))[seed % len(paths)]
    case = {"objects": path} if path.suffix == ".yaml" else read_case(path)
    assert_same(kp.load(case.get("objects") or [node("n", "64", "256Gi"), case["object"]]), case.get("config"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_snapshots_and_changes(seed):
    rng = random.Random(seed)

    def names(count):
        return rng.sample([f"{first}-{second}" for first in WORDS[:-4] for second in WORDS], count)

    def made(name):
        rules = rng.choice([{}, {"nodeSelector": {"team": rng.choice(teams)}}, {"tolerations": [{"key": teams[0]}]}])
        kind, place = rng.choice(["Deployment", "StatefulSet", "Job"]), rng.choice(["default", "mesh", "capped"])
        return workload(kind, name, rng.randint(1, 4), place, cpu=rng.choice("123"), **rules)

    teams, (change, *running) = names(2), map(str, names(5))
    taints = [[], [], [f"{teams[0]}:NoSchedule"]]
    nodes = [node(name, "8", labels={"team": rng.choice(teams)}, taints=rng.choice(taints)) for name in names(4)]
    spaces = [namespace("default"), namespace("mesh", mesh="on"), namespace("capped"), quota("capped", pods="5")]
    objects = [*snapshot(*nodes, *spaces, *map(made, running)), stored(injector())]
    assert_same(kp.load(objects))
    assert len(set(checked(objects, made(change)))) == 1


@pytest.mark.parametrize("seed", range(SEEDS))
def test_names_keep_their_order_and_their_parts(seed):
    rng = random.Random(seed)
    names = sorted({"-".join(rng.choices(WORDS, k=rng.randint(1, 3))) for _ in range(200)})
    aliases = aliases_of(names)
    assert sorted(set(map(aliases, names))) == list(map(aliases, names))
    assert all(aliases(name) == "-".join(map(aliases, name.split("-"))) for name in names)


def test_ordinals_that_look_like_an_address():
    aliases = aliases_of(["llm-3-1", "llm-3-1-0-1", "ip-3-1-7-9"])
    assert aliases("llm-3-1-0-1") == aliases("llm-3-1") + "-0-1" and "7-9" not in aliases("ip-3-1-7-9")


def test_a_long_name_of_short_words_stays_valid():
    name = "-".join(f"{letter}q" for letter in "abcdefghijklmnopqrs")
    cluster = kp.load(snapshot(node("n"), workload("StatefulSet", name, 2)))
    assert_same(cluster)
    shared = cluster.anonymize()
    assert not shared.notes and [key[-2:] for key in shared._store.pods] == ["-0", "-1"]


def test_large_ordinals():
    db = workload("StatefulSet", "db", 2)
    db["spec"]["ordinals"] = {"start": 4000}
    assert [key[-5:] for key in kp.load(snapshot(node("n"), db)).anonymize()._store.pods] == ["-4000", "-4001"]


@pytest.mark.parametrize("operator", ["Gt", "Lt"])
def test_private_numbers_are_still_compared(operator):
    sizes = ["7", "999", "48212", "48213", "048214", "123456789012"]
    term = {"matchExpressions": [{"key": "size", "operator": operator, "values": ["48213"]}]}
    picky = pod("p", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}})
    cluster = kp.load([node(f"n{size}", labels={"size": size}) for size in sizes], picky)
    assert_same(cluster)
    assert not re.search("4821|123456", str(cluster.anonymize().manifests()))


@pytest.mark.parametrize("key", ["acme.io/agent-not-ready", "acme.io/AcmeNotReady", "acme/draining", "acme/team"])
def test_a_taint_is_still_recognised(key):
    cluster = kp.load(node("n", taints=[f"{key}:NoSchedule"]))
    (old,), (new,) = (next(iter(each._store.nodes.values())).taints for each in (cluster, cluster.anonymize()))
    assert is_transient_taint(new) == is_transient_taint(old) == (key != "acme/team") and "acme" not in new.key.lower()


@pytest.mark.parametrize(
    ("expression", "verdicts"),
    [
        ("object.metadata.name != 'shop'", ("stuck", "stuck")),
        ("object.spec.template.metadata.labels.app == 'shop'", ("fits", "fits")),
        ("has(object.metadata.labels.team) && object.metadata.labels.type == 'batchwork'", ("fits", "fits")),
        ("object.spec.template.spec.containers.all(each, each.image.startsWith('acme.io/'))", ("stuck", "stuck")),
        ("object.metadata.name.matches('^(shop|blog)$')", ("fits", "fits")),
        ("!object.metadata.name.startsWith('sh')", ("stuck", "not_checked")),
        ("size(object.metadata.name) < 4", ("stuck", "not_checked")),
        ("object.metadata.name.substring(1) != 'hop'", ("stuck", "not_checked")),
        ("object.metadata.name != 'sh' + 'op'", ("stuck", "not_checked")),
        ("object.spec.template.spec.dnsPolicy != 'ClusterFirst'", ("stuck", "not_checked")),
        ("!has(object.spec.template.spec.unheardOf)", ("fits", "not_checked")),
    ],
)
def test_a_policy_decides_alike_or_is_not_checked(expression, verdicts):
    change = workload("Deployment", "shop", 1)
    change["metadata"]["labels"] = {"team": "sales", "type": "batchwork"}
    assert checked([*snapshot(node("n"), namespace("default")), *map(stored, policy(expression))], change) == verdicts


@pytest.mark.parametrize(
    ("name", "verdict"), [("a.acme.io", "fits"), ("acme.k8s.aws", "fits"), ("a.io", "not_checked")]
)
def test_the_same_webhooks_are_trusted(name, verdict):
    objects = [*snapshot(node("n"), namespace("default")), stored(webhook("Validating", name))]
    assert checked(objects, workload("Deployment", "shop", 1), trust_webhooks=["*.acme.io"]) == (verdict, verdict)


@pytest.mark.parametrize(
    ("expression", "verdict"),
    [
        ("device.attributes['gpu.nvidia.com'].model == 'acme-one'", "fits"),
        ("device.attributes['gpu.nvidia.com'].model == 'acme-two'", "stuck"),
        ("device.capacity['gpu.nvidia.com'].memory.isGreaterThan(quantity('40000Mi'))", "fits"),
        ("device.attributes['gpu.nvidia.com'].model.contains('cm')", "not_checked"),
    ],
)
def test_device_selectors(expression, verdict):
    template = claim_template()
    template["spec"]["spec"] = claim_spec(selectors=selectors(expression))
    shared = kp.load(gpu_node("n", model="acme-one"), device_class(), template, claiming(pod("p"))).anonymize()
    assert kp.schedule(shared).verdict == verdict and shared.nodes["gpu"].sum() == 2


def test_gangs():
    for count in (2, 3):
        assert_same(two_nodes(group(count), *members(count, "3")))


def test_a_declared_kind():
    roles = {"replicas": ".spec.acmeRoles.*.acmeCount", "template": ".spec.acmeRoles.*.template"}
    spec = {"group": "acme.io", "kind": "Acme", "podSets": [roles | {"labels": {"acme": "$(name)-$(podSet)"}}]}
    roles = {"AcmeBoss": {"acmeCount": 3, "template": {"spec": pod_spec("2")}}}
    kind = manifest("WorkloadKind", "acmes", "kubeplace.dev/v1", spec=spec)
    cluster = placed(node("n"), kind, manifest("Acme", "a", "acme.io/v1", "default", spec={"acmeRoles": roles}))
    assert_same(cluster)
    assert "acme" not in str(cluster.anonymize().manifests()).lower()


def test_nodes_do_not_drift_from_their_class():
    settings = node_class(name="acme", userData="acme", amiSelectorTerms=[{"alias": "al2023@v20260101"}])
    cluster = play(pool_of(name="acme", node_class="acme"), settings, app("web")).cluster
    run = kp.simulate(shared := cluster.anonymize(), autoscaler=kp.Karpenter(TYPES), until=3600)
    assert list(run.cluster._store.nodes) == list(shared._store.nodes) != []


def test_the_priority_expander_prefers_the_same_pools():
    data = {"priorities": "50: ['.*cheap.*']\n10: ['.*']"}
    settings = manifest("ConfigMap", "cluster-autoscaler-priority-expander", namespace="kube-system", data=data)
    shared = kp.load(settings, [node(name, labels={"pool": name}) for name in ("cheapest", "dear")]).anonymize()
    assert [priority_of(name, priorities_in(shared._store)) for name in shared.nodes["pool"]] == [50, 10]
    assert "cheap" not in str(shared.manifests())


def test_every_key_that_a_rule_names_stays():
    """If this fails, add the new key's domain or words to `anonymize/public.py`."""
    folders = ("addons", "core/admission", "core/devices", "core/model", "core/scheduler", "core/workloads")
    source = "".join(file.read_text() for each in folders for file in (ROOT / "kubeplace" / each).rglob("*.py"))
    keys = set(re.findall(r'"([a-z][\w.-]+\.[a-z]+/[\w.-]+)"', re.sub(r"(?m)^\s*(>>>|\.\.\.).*", "", source)))
    dropped = {"cattle.io/timestamp", "reloader.stakater.com/last-reloaded-from"}  # at load
    aliases = aliases_of(keys)
    assert len(keys) > 80 and {key for key in keys if aliases(key) != key} == dropped


def test_prices_stay():
    machines = [node(name, labels={"node.kubernetes.io/instance-type": name}) for name in ("acme-big", "m5.large")]
    cluster = kp.load(machines).with_prices([{"name": "acme-big", "price": 32.7726}, {"name": "m5.large", "price": 1}])
    assert kp.cost(cluster.anonymize()).to_dict() == kp.cost(cluster).to_dict()


@pytest.mark.parametrize(
    "key", ["key", "values", "acme.io/" + "q1-" * 20 + "q", "q1-" * 8 + "0badc0de-0123-0456-0789-000000000123"]
)
def test_odd_label_keys(key):
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": ["sales"]}]}
    picky = pod("p", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}})
    assert_same(kp.load(node("a"), node("b", labels={key: "sales"}), picky))


def test_a_second_pass_and_an_empty_cluster():
    assert_same(kp.example().anonymize())
    assert kp.load({"apiVersion": "v1", "kind": "List", "items": []}).anonymize().manifests() == []
