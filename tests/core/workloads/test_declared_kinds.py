"""A custom resource that a WorkloadKind describes works wherever a Deployment does."""

import json
import pickle

import pandas as pd
import pytest
import yaml
from builders import node, placed, pod, pod_spec
from snapshots import manifest, namespace, snapshot, stored

import kubeplace as kp
from kubeplace.cli import main

BIRD = {"name": "bird", "replicas": ".spec.size", "template": ".spec.template"}
TASKS = {"name": ".spec.tasks[*].name", "replicas": ".spec.tasks[*].count", "template": ".spec.tasks[*].template"}
ROLES = {"replicas": ".spec.roles.*.count", "template": ".spec.roles.*.template"}


def kind(*pod_sets, **spec):
    spec = {"group": "example.com", "kind": "Flock", "podSets": list(pod_sets or [BIRD]), **spec}
    return manifest("WorkloadKind", "flocks", "kubeplace.dev/v1", spec=spec)


def flock(size=2, cpu="1", name="f", **spec):
    return custom(name, size=size, template={"spec": pod_spec(cpu, **spec)})


def custom(name="f", **spec):
    return manifest("Flock", name, "example.com/v1", "default", spec=spec)


def role(count, cpu, **labels):
    return {"count": count, "template": {"metadata": {"labels": labels}, "spec": pod_spec(cpu)}}


def owned(name, owner, labels=None, **spec):
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    reference |= {"name": owner["metadata"]["name"], "uid": f"uid-{owner['metadata']['name']}"}
    return stored(pod(name, labels, nodeName="n", **spec), ownerReferences=[reference])


def test_it_is_checked_whichever_comes_first():
    assert kp.check(kp.load(node("n"), kind()), flock(4)).ok
    assert kp.check(kp.load(node("n"), kind()), flock(5)).problems
    assert kp.check(kp.load(node("n")), flock(4), kind()).ok
    assert kp.load(node("n"), flock(3), kind()).manifests() == kp.load(kind(), flock(3), node("n")).manifests()


def test_a_generator_may_reuse_its_dict():
    def objects():
        shared = flock(1)
        for name in "abc":
            shared["metadata"]["name"] = name
            yield shared
        yield kind()

    assert kp.load(objects()).pods["owner"].nunique() == 3


def test_only_the_named_fields_are_kept_and_saved(tmp_path):
    given = flock(3)
    given["spec"] |= {"token": "canary", "more": {"password": "canary"}}
    given["spec"]["template"] |= {"secret": "canary"}
    given["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "canary"}]
    cluster = placed(node("n"), given | {"status": {"url": "canary"}, "data": "canary"}, kind())
    cluster.save(tmp_path / "saved.json")
    assert "canary" not in (text := (tmp_path / "saved.json").read_text()) and "workload-kind" not in text
    again = kp.load(tmp_path / "saved.json")
    assert again.manifests() == cluster.manifests() and again.notes == []
    assert len(again.scale("flock/default/f", 2).pods) == 2
    assert len(pickle.loads(pickle.dumps(again)).scale("f", 4).pods) == 4


@pytest.mark.parametrize(
    ("pod_set", "spec"),
    [
        (TASKS, {"tasks": [{"name": "Head", **role(1, "2")}, {"name": "tail", **role(3, "1")}]}),
        (ROLES, {"roles": {"Head": role(1, "2"), "tail": role(3, "1")}}),
    ],
)
def test_lists_and_maps_of_pod_sets(pod_set, spec):
    cluster = kp.load(node("n", "8"), kind(pod_set), custom(**spec))
    assert sorted(cluster.pods["cpu"]) == [1, 1, 1, 2]
    assert sorted(cluster.scale("f:tail", 1).set_requests("f:head", cpu=4).pods["cpu"]) == [1, 4]
    assert kp.capacity(kp.load(node("n", "16"), kind(pod_set)), custom(**spec), whole=True).count == 3
    with pytest.raises(kp.InputError, match="Scale Flock/default/f:head or Flock/default/f:tail"):
        cluster.scale("f", 2)


def test_a_fix_patches_the_resource_at_its_path():
    cluster = kp.load(node("n", taints=["team=ml:NoSchedule"]), kind(ROLES), custom(roles={"Head": role(1, "2")}))
    fix = next(fix for fix in kp.explain(cluster, "flock/default/f:head").fixes if "tolerations" in fix.command)
    assert fix.command.startswith("kubectl patch flock") and "/spec/roles/Head/template/spec/tolerations" in fix.command
    assert kp.schedule(fix.cluster).ok


def test_its_controller_replaces_scales_and_restarts():
    cluster = placed(node("a"), node("b"), kind(), flock(2))
    steps = [kp.at(10).drain("a"), kp.at(100).scale("f", 3), kp.at(200).apply(flock(4, "500m"))]
    run = kp.simulate(cluster, steps)
    assert list(run.at(90).pods["node"]) == ["b", "b"] and len(run.at(190).pods) == 3
    assert list(run.at(run.end).pods["cpu"]) == [0.5] * 4
    assert kp.simulate(placed(node("a"), kind(), flock(2)), kp.at(10).fail("a")).problems
    assert len(kp.simulate(kp.load(node("a"), kind()), kp.at(5).apply(flock(3))).at(60).pods) == 3


def test_check_tries_its_autoscaler_and_pod_security():
    target = {"apiVersion": "example.com/v1", "kind": "Flock", "name": "f"}
    spec = {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 9}
    autoscaler = manifest("HorizontalPodAutoscaler", "f", "autoscaling/v2", "default", spec=spec)
    gate = kp.check(kp.load(node("n"), kind()), flock(3), autoscaler)
    assert "9" in " ".join([*gate.problems, *gate.warnings]) and "takes" not in " ".join(gate.notes)
    strict = kp.load(node("n"), kind(), namespace("default", **{"pod-security.kubernetes.io/enforce": "baseline"}))
    assert kp.check(strict, flock()).ok and "hostPID" in kp.check(strict, flock(hostPID=True)).unchecked[0]


def test_it_is_replayed_and_queued():
    batch = kind(suspend=".spec.paused", finishedWhen=["Done"])
    jobs = pd.DataFrame({"name": ["a", "b"], "submit": 0, "duration": 100, "manifest": [flock(4), flock(4)]})
    assert kp.simulate(kp.load(node("n"), batch), jobs=jobs, startup=0).jobs["end"].tolist() == pytest.approx(
        [100, 200], abs=3
    )
    done = stored(flock(4)) | {"status": {"conditions": [{"type": "Done", "status": "True"}]}}
    assert kp.load(node("n"), batch, done).pods.empty
    paused = flock(4)
    paused["spec"]["paused"] = True
    assert "is suspended" in kp.check(kp.load(node("n"), batch), paused).unchecked[0]
    paused["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    assert "no suspend field" in kp.check(kp.load(node("n"), kind()), paused).unchecked[0]


def test_a_clusters_pods_are_told_apart_by_their_labels():
    given = custom(roles={"head": role(1, "1", part="head"), "tail": role(2, "1", part="tail")})
    pods = [owned(f"p{i}", given, {"part": part}, cpu="1") for i, part in enumerate(["head", "tail", "tail"])]
    cluster = kp.load(stored(node("n")), kind(ROLES), stored(given), pods)
    assert kp.schedule(cluster).ok and len(cluster.pods) == 3
    assert "default/p0" in set(cluster.scale("f:tail", 0).pods["pod"])

    alike = custom(roles={"head": role(1, "1"), "tail": role(2, "1")})
    assert (
        "pod set is unclear" in kp.simulate(kp.load(stored(node("n")), kind(ROLES), stored(alike), pods)).unchecked[0]
    )
    labelled = kind(ROLES | {"labels": {"part": "$(podSet)"}})
    assert kp.schedule(kp.load(stored(node("n")), labelled, stored(alike), pods)).ok


def test_a_snapshot_of_its_pods_is_not_doubled():
    assert len(kp.load(snapshot(node("n"), kind(), flock(3))).pods) == 3


@pytest.mark.parametrize(
    ("pod_set", "given", "words"),
    [
        (BIRD | {"template": ".spec.tempalte"}, flock(), "spec.tempalte: is required"),
        (TASKS, flock(), "spec.tasks: is required"),
        (TASKS, custom(tasks=[{"name": "a"}]), r"spec.tasks\[0\].template: is required"),
        (TASKS, custom(tasks=[{"name": "a", **role(1, "1")}] * 2), "second pod set called 'a'"),
        (TASKS, custom(tasks={"name": "a"}), "must be a list"),
        (BIRD, flock("3"), "spec.size: must be a whole number"),
        (BIRD, flock(10**7), "past the limit"),
        (ROLES, custom(roles={"a": {"template": {"spec": pod_spec(nodeSelecter={})}}}), "Did you mean 'nodeSelector'"),
    ],
)
def test_a_resource_that_does_not_match_its_kind_is_an_error(pod_set, given, words):
    with pytest.raises(kp.InputError, match=words):
        kp.load(kind(pod_set), given)


def test_what_a_kind_leaves_open_is_not_checked():
    def unchecked(declared, given):
        return " ".join(kp.check(kp.load(node("n"), declared), given).unchecked)

    assert "has no spec.sise" in unchecked(kind(BIRD | {"replicas": ".spec.sise"}), flock(9))
    assert not unchecked(kind(BIRD | {"replicas": ".spec.sise", "defaultReplicas": 2}), flock(9))
    assert "none of the pod templates" in unchecked(kind(TASKS | {"optional": True}), flock())
    assert "spec.size is not modelled" in unchecked(
        kind({"template": ".spec.template"}, notModelled=[".spec.size"]), flock()
    )
    assert "are not modelled" in unchecked(kind(versions=["v2"]), flock())
    assert "are not modelled" in unchecked(kind(group="example.org"), flock())


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        (kind(BIRD | {"template": "spec.template"}), "Write it like .spec.template"),
        (kind(BIRD | {"template": ".spec.tasks[0].template"}), r"with \[\*\] for each entry"),
        (kind(BIRD | {"replica": 2}), "Did you mean 'replicas'"),
        (kind(TASKS | {"replicas": ".spec.others[*].count"}), "the same list or map"),
        (kind(BIRD | {"replicas": ".spec.template"}), "overlap"),
        (kind(ROLES, {"template": ".spec.roles.head"}), "overlap"),
        (kind(group="example.com/v1"), "with no version"),
        (kind(kind="Job", group="batch.volcano.sh"), "cannot be Job"),
        (stored(kind(podSets=[])), "podSets: is required"),
        ([kind(), kind(TASKS)], "Load only one"),
    ],
)
def test_a_faulty_kind_is_an_error(declared, words):
    with pytest.raises(kp.InputError, match=words):
        kp.load(declared)


def test_a_kind_that_is_modelled_keeps_its_own_model():
    assert "models RayJob itself" in kp.load(kind(kind="RayJob", group="ray.io")).notes[0]


@pytest.mark.parametrize(
    ("given", "pods"),
    [
        (flock(3), 3),
        (custom(tasks=[{"name": "a", **role(2, "1")}, {"name": "b", **role(1, "1")}]), 3),
        (custom(roles={"head": role(1, "1"), "tail": role(3, "1")}), 4),
    ],
)
def test_the_note_on_an_unknown_kind_holds_a_workload_kind_for_it(given, pods):
    (note,) = kp.check(kp.load(node("n")), given).unchecked
    assert len(kp.load(given, json.loads(note[note.index("{") :])).pods) == pods


def test_on_the_command_line(tmp_path, capsys):
    for name, objects in {"cluster": [node("n"), kind()], "small": [flock(4)], "large": [flock(5)]}.items():
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump_all(objects))
    codes = [main(["check", f"{tmp_path}/cluster.yaml", f"{tmp_path}/{name}.yaml"]) for name in ("small", "large")]
    assert codes == [0, 1] and "Flock/default/f" in capsys.readouterr().out
