"""*Show code* makes the explorer's cluster again: its Python in kubeplace, and its kubectl on a real API server."""

import io
import os
import random
import subprocess

import pytest
from builders import CASES, HOST, REQUIRED, node, pod, workload
from explorer_user import User
from ipywidgets import Checkbox

import kubeplace as kp
from kubeplace.core.cluster.cluster import store_of

ENTRIES = {
    "taint": {"new_taint": ["slow=yes", "old", "gpu-"], "effect": ["NoSchedule", "NoExecute", "PreferNoSchedule"]},
    "label": {"label=value or label-": ["team=ml", "team-", "a=b c=d"]},
    "cordon": {},
    "uncordon": {},
    "resize": {"pool": ["general", "gpu", "spot"], "nodes": ["1", "3", "8"]},
    "tolerate": {"new_toleration": ["gpu", "*", "old:NoExecute"], "seconds": ["", "", "30"]},
    "request": {"cpu": ["", "250m", "3"], "memory": ["", "1Gi"], "gpu": ["", "", "1"]},
    "select": {"label=value or label-": ["pool=gpu", "pool-", "team=ml"]},
    "scale": {"replicas": ["0", "1", "4"]},
}


def assert_rebuilds(user, start, **names):
    names |= {"cluster": start, "kp": kp}
    python, _ = user.code()
    exec(python, names)
    assert names["cluster"].manifests() == user.cluster.manifests(), python


def do_something(user, dice):
    match dice.choice(["form", "form", "form", "flip", "look", "look", "fix", "fix", "button"]):
        case "form":
            form, fields = dice.choice(list(ENTRIES.items()))
            user.submit(form, **{name: dice.choice(values) for name, values in fields.items()})
        case "flip" if boxes := user.widgets(Checkbox):
            box = dice.choice(boxes)
            box.value = not box.value
        case "look":
            user.click(dice.choice(user.drawn("data-act")))
        case "fix":
            user.press("Find fixes")
            if offered := user.reads().count("Apply"):
                user.click(f"fix {dice.randrange(offered)}")
        case "button":
            user.press(dice.choice(["Place Pending pods", "Undo"]))
    if "Taint anyway" in user.reads():
        user.click("confirm")
    assert "kubeplace failed" not in user.reads()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", kp.examples())
def test_the_python_rebuilds_the_cluster_after_any_edits_and_fixes(name, seed):
    start, dice = kp.example(name), random.Random(f"{name} {seed}")
    user = User(start)
    for _ in range(16):
        do_something(user, dice)
    assert_rebuilds(user, start)


@pytest.mark.slow
def test_the_python_holds_both_parts_of_a_fix():
    start = kp.load(CASES / "inputs/dump.json.gz")
    user = User(start, "deployment/web/redis")
    (number,) = (i for i, fix in enumerate(kp.explain(start, user.selected()).fixes) if "maxUnavailable" in fix.summary)
    user.press("Find fixes")
    user.click(f"fix {number}")
    assert_rebuilds(user, start)


def test_the_python_places_pods_by_the_users_own_rule():
    config = kp.Profile(plugins=[kp.Plugin("Last", score=lambda pod, node: 100 * (node.name == "b"), weight=50)])
    nodes = node("a", cpu="64", pods="900"), node("b", cpu="60", pods="900")
    start = kp.load(nodes, workload("Deployment", "many", 201, memory="1Mi"), pod("p", nodeSelector={HOST: "aa"}))
    user = User(start, "p", config=config)
    user.press("Find fixes")  # behind a long queue, a fix starts from where that queue ends
    user.click("fix 0")
    assert user.cluster.pods["node"].value_counts().to_dict() == {"b": 201}
    user.press("Place Pending pods")
    assert_rebuilds(user, start, config=config)


def test_the_python_of_a_fix_for_a_pod_that_kueue_admits_by_preemption():
    start = kp.example("shared-gpus").cordon(HOST)
    fixed = 0
    for stuck in kp.pending(start).query("cause != 'queue'")["pod"].dropna():
        user = User(start, stuck)
        user.press("Find fixes")
        if "Apply" in user.reads():
            user.click("fix 0")
            assert_rebuilds(user, start)
            fixed += 1
    assert fixed


def as_written(cluster):
    """What people write of nodes, workloads and bare pods, which is all that changes where no controller runs."""
    store = store_of(cluster)
    nodes = {
        each.name: (each.labels, each.cordoned, {taint for taint in each.taints if "unschedulable" not in taint.key})
        for each in store.nodes.values()
    }
    specs = {key: each.spec.manifest for key, each in store.pods.items() if not each.cls.owner}
    rollouts = {}
    for key, deployment in store.all("Deployment").items():
        specs[key] = deployment["spec"]["template"]["spec"]
        rollouts[key] = deployment["spec"]["replicas"], deployment["spec"]["strategy"]
    rules = {
        key: (
            [spec.get(part) for part in ("nodeSelector", "affinity")],
            sorted((each.get("key"), each.get("effect", "")) for each in spec.get("tolerations", ())),
            [container["resources"] for container in spec["containers"]],
        )
        for key, spec in specs.items()
    }
    return nodes, rules, rollouts


def test_the_kubectl_lines_do_the_same_to_a_real_api_server(control_plane, tmp_path):
    apart = {"podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": HOST}]}}
    objects = [
        *(node(name, labels={"pool": "general"}) for name in "ab"),
        node("g", labels={"pool": "gpu"}, taints=["gpu=true:NoSchedule"]),
        pod("train", cpu="9", terminationGracePeriodSeconds=0),
        workload("Deployment", "db", 3, affinity=apart),
    ]
    with control_plane() as plane:

        def snapshot():
            return kp.load(io.StringIO(plane.kubectl("get", "nodes,pods,deployments", "-o", "json").stdout))

        for obj in objects:
            plane.create(obj)
        start = snapshot()
        user = User(start, "deployment/db")
        user.press("Place Pending pods")
        user.click(f"pod {kp.pending(user.cluster).set_index('workload').pod['Deployment/default/db']}")
        fixes = kp.explain(user.cluster, user.selected()).fixes
        user.press("Find fixes")
        user.click(f"fix {next(i for i, fix in enumerate(fixes) if 'maxUnavailable' in fix.summary)}")
        user.submit("scale", replicas="4")
        user.submit("request", memory="1Gi")
        user.click("pod default/train")
        user.boxes("gpu=true:NoSchedule")[1].value = True
        user.submit("request", cpu="2")
        user.submit("select", **{"label=value or label-": "pool=gpu"})
        user.submit("taint", new_taint="slow=yes", effect="PreferNoSchedule")
        user.boxes("gpu=true:NoSchedule")[0].value = False
        user.click("node a")
        user.submit("label", **{"label=value or label-": "team=ml"})
        user.submit("cordon")
        python, kubectl = user.code()
        assert len(python.splitlines()) == 12

        own = {
            "PATH": f"{plane.bin}{os.pathsep}{os.defpath}",
            "KUBECONFIG": str(plane.kubeconfig),
            "HOME": str(plane.dir),
        }
        shell = ["bash", "-e", "-o", "pipefail", "-c", kubectl]
        done = subprocess.run(shell, env=own, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, f"{kubectl}\n{done.stderr}"
        assert as_written(snapshot()) == as_written(user.cluster) != as_written(start)
    assert_rebuilds(user, start)
