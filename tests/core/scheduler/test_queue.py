"""`schedule`: the order of the queue, second chances and preemption."""

import pytest
from builders import HOST, REQUIRED, ZONE, node, pod, priority_class, workload

import kubeplace as kp
from kubeplace.core.cluster.cluster import store_of
from kubeplace.core.scheduler.scheduler import Scheduler

CLASSES = [priority_class("low", 1), priority_class("high", 9), priority_class("polite", 9, preemptionPolicy="Never")]


def made(manifest, day):
    return manifest | {"metadata": manifest["metadata"] | {"creationTimestamp": f"2026-01-{day:02}T00:00:00Z"}}


def homes(done):
    return dict(zip(done.pods["pod"].str.removeprefix("default/"), done.pods["node"].fillna(""), strict=True))


def budget(app, **limit):
    spec = {"selector": {"matchLabels": {"app": app}}, **limit}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec}


def test_the_queue_goes_by_priority_and_then_age():
    pods = [pod("unborn"), made(pod("young"), 9), made(pod("old"), 1), made(pod("vip", priorityClassName="high"), 20)]
    assert list(homes(kp.schedule(kp.load(node("n"), CLASSES, pods)))) == ["vip", "old", "young", "unborn"]


def test_a_stuck_pod_is_tried_again_after_a_binding_that_helps():
    def near(app):
        return {"podAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOST}]}}

    chain = [pod("c", affinity=near("b")), pod("b", {"app": "b"}, affinity=near("a")), pod("a", {"app": "a"})]
    placed = homes(kp.schedule(kp.load(node("n1"), node("n2"), chain)))
    assert list(placed) == ["a", "b", "c"]
    assert len(set(placed.values())) == 1


def test_a_stuck_pod_comes_last_with_the_message_of_the_end_state():
    done = kp.schedule(kp.load(node("n", cpu="2"), pod("huge", cpu="3"), pod("a", cpu="2"), pod("b", cpu="1")))
    assert homes(done) == {"a": "n", "huge": "", "b": ""}
    assert done.pods["message"].iloc[2] == kp.explain(done.cluster, "default/b").message
    assert done.cluster.pods["phase"].tolist() == ["Pending", "Running", "Pending"]


def test_an_owned_victim_returns_to_the_queue_and_a_bare_one_is_lost():
    before = kp.schedule(kp.load(node("big"), CLASSES, workload("Deployment", "web", 1, cpu="1"), pod("bare", cpu="2")))
    done = kp.schedule(before.cluster.apply(node("small", cpu="1"), pod("vip", cpu="4", priorityClassName="high")))
    [web] = [name for name in homes(before) if name.startswith("web")]
    assert homes(done) == {"vip": "big", web: "small"}
    assert sorted(done.preempted.itertuples(index=False, name=None)) == [
        ("default/bare", "big", "default/vip", False),
        (f"default/{web}", "big", "default/vip", True),
    ]
    assert "default/bare" not in done.cluster.pods["pod"].tolist()


@pytest.mark.parametrize("name", ["polite", "low"])
def test_nobody_is_preempted_by_an_equal_or_a_pod_that_never_does(name):
    held = pod("held", cpu="4", nodeName="n", priorityClassName="low")
    done = kp.schedule(kp.load(node("n"), CLASSES, held, pod("new", cpu="1", priorityClassName=name)))
    assert homes(done) == {"new": ""}
    assert done.preempted.empty


def test_a_budget_spent_by_one_preemptor_steers_the_next():
    guarded = [pod(f"db{i}", {"app": "db"}, cpu="4", nodeName=f"n{i}") for i in (1, 2)]
    dearer = pod("dearer", cpu="4", nodeName="n3", priorityClassName="low")
    urgent = [pod(f"vip{i}", cpu="4", priorityClassName="high") for i in (1, 2)]
    nodes = [node(f"n{i}") for i in (1, 2, 3)]
    done = kp.schedule(kp.load(nodes, CLASSES, guarded, dearer, urgent, budget("db", minAvailable=1)))
    assert done.preempted["pod"].str.rstrip("12").tolist() == ["default/db", "default/dearer"]


def test_room_promised_to_a_nominated_pod_is_kept_for_it():
    nominee = made(pod("nominee", cpu="3"), 9) | {"status": {"nominatedNodeName": "n"}}
    assert homes(kp.schedule(kp.load(node("n"), made(pod("older", cpu="3"), 1), nominee))) == {
        "nominee": "n",
        "older": "",
    }


def test_a_deployment_spreads_by_default():
    nodes = [node(f"n{i}", cpu="64" if i == 0 else "16", labels={ZONE: f"z{i}"}) for i in range(3)]
    done = kp.schedule(kp.load(nodes, workload("Deployment", "web", 6)))
    assert done.pods["node"].value_counts().tolist() == [2, 2, 2]


def test_an_anti_affinity_term_counts_again_when_its_pod_returns():
    apart = {"podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": {"app": "a"}}, "topologyKey": HOST}]}}
    store = store_of(kp.load(node("n"), pod("loner", nodeName="n", affinity=apart), pod("a", {"app": "a"}))).copy()
    scheduler = Scheduler(store, kp.Profile())
    for _ in range(2):
        loner = scheduler.state.remove("default/loner")
        scheduler.state.forget()
        assert scheduler.choose(store.pods["default/a"]) == "n"
        scheduler.state.put(loner)
        assert scheduler.choose(store.pods["default/a"]) is None


def test_the_seed_breaks_ties():
    cluster = kp.load([node(f"n{i}") for i in range(4)], pod("p"))
    assert {homes(kp.schedule(cluster, seed=seed))["p"] for seed in range(30)} == {"n0", "n1", "n2", "n3"}
    with pytest.raises(kp.InputError, match="seed: must be a whole number"):
        kp.schedule(cluster, seed=None)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"schedulingGates": [{"name": "example.com/quota"}]}, "example.com/quota"),
        ({"schedulerName": "volcano"}, "'volcano'"),
        ({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}, "resourceClaims"),
    ],
)
def test_a_pod_that_is_not_this_schedulers_to_place_stays_pending(spec, words):
    cluster = kp.load(node("n"), pod("p", **spec))
    done = kp.schedule(cluster)
    assert homes(done) == {"p": ""}
    assert words in done.pods["message"].iloc[0]
    assert kp.explain(cluster, "default/p").verdict == "not_checked"


def test_a_pod_with_a_claim_that_is_not_loaded_is_placed_but_marked():
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    done = kp.schedule(kp.load(node("n"), pod("p", volumes=volumes), pod("q")))
    assert done.pods["checked"].tolist() == [False, True]
    assert done.summary == "2 of 2 pods placed, 1 of them with something not checked."
    assert "no PersistentVolumeClaim is loaded" in done.notes[0]


def test_a_quota_holds_back_only_the_replicas_beyond_it():
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"pods": "2"}}}
    cluster = kp.load(node("n"), quota, workload("StatefulSet", "db", 3))
    done = kp.schedule(cluster)
    assert homes(done) == {"db-0": "n", "db-1": "n", "db-2": ""}
    assert "ResourceQuota default/q" in done.pods["message"].iloc[2]
    assert kp.explain(cluster, "default/db-1").verdict == "fits"
    assert kp.explain(cluster, "default/db-2").verdict != "fits"


@pytest.mark.parametrize("amount", ["1e17", "1e19", "1e999"])
def test_an_absurd_request_never_fits_and_breaks_nothing(amount):
    hog, vip = pod("hog", memory=amount, nodeName="n1"), pod("vip", cpu="4", priorityClassName="high")
    done = kp.schedule(kp.load(node("n1"), node("n2", cpu="1"), CLASSES, hog, vip, pod("p", memory=amount)))
    assert homes(done) == {"vip": "n1", "p": ""}
    assert done.preempted["pod"].tolist() == ["default/hog"]
