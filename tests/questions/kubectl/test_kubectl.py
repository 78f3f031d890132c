import json
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from builders import node, placed, pod, workload
from IPython.core.interactiveshell import InteractiveShell

import kubeplace as kp
from conformance.fix_cases import CASES

WEB = placed(node("a"), node("b"), workload("Deployment", "web", 2))
PATIENT = pod(
    "patient", tolerations=[{"key": "repair", "operator": "Exists", "tolerationSeconds": 100, "effect": "NoExecute"}]
)


def applying(*objects):
    return "kubectl apply -f - <<'EOF'\n" + "\n---\n".join(map(json.dumps, objects)) + "\nEOF\n"


def rows(output):
    return [line.split() for line in output.splitlines()]


@pytest.mark.parametrize(
    "line",
    [
        "kubectl scale deployment web --replicas=3",
        "$ k scale deploy/web --replicas 3  # it's busy; | very",
        "kubectl -n default scale --replicas=3 deployments.apps/web\r\n",
        "kubectl --namespace=default scale \\\n  deployment 'web' \\\n  --replicas=\"3\"",
        """kubectl patch deploy web -p '{"spec": {"replicas": 3}, "$patch": "merge"}'""",
        r"""kubectl patch deploy web --type merge -p "{\"spec\": {\"replicas\": 3}}" """,
        """kubectl patch deploy web --type=json -p='[{"op": "replace", "path": "/spec/replicas", "value": 3}]'""",
        "kubectl patch deploy web --patch 'spec:\n  replicas: 3'",
        "kubectl get nodes &&\n kubectl scale deploy -l '!old' --replicas=3; sleep 1",
        f"cat <<EOF | kubectl apply -f -\n{json.dumps(workload('Deployment', 'web', 3))}\nEOF",
        f"  kubectl apply -f - <<-'END'\n  {json.dumps(workload('Deployment', 'web', 3))}\n  END\n",
        "kubectl get deploy web -o yaml | kubectl scale -f - --replicas=3",
    ],
)
def test_spellings(line):
    done = kp.kubectl(WEB, line)
    assert done.ok, done
    assert set(WEB.pods["pod"]) < set(done.cluster.pods["pod"]) and len(done.cluster.pods) == 3


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("touch made", "'touch'"),
        ("kubectl get pods | grep web", "'grep'"),
        ("kubectl get pods | kubectl get nodes", "pipe"),
        ("kubectl get pods > made", "redirect"),
        ("kubectl apply -f - < made", "redirect"),
        ("kubectl get pods &", "background"),
        ("kubectl drain $NODE", "$NODE"),
        ('kubectl drain "${NODE}"', "substitution"),
        ("kubectl drain $(hostname)", "substitution"),
        ("kubectl drain `hostname`", "substitution"),
        ("kubectl apply -f - <<EOF\nname: $NAME\nEOF", "$NAME"),
        ("kubectl apply -f - <<EOF\nkind: Pod", "no last line EOF"),
        ("kubectl apply -f -", "here-document"),
        ("kubectl apply -f https://example.com/pod.yaml", "URL"),
        ("kubectl exec web -- date", "kubectl exec"),
        ("kubectl create secret generic a", "create secret"),
        ("kubectl --context prod get pods", "--context"),
        ("kubectl get pods --kubeconfig='a b'", "--kubeconfig"),
        ("kubectl get pods -w", "-w"),
        ("kubectl get pods -o jsonpath={.items}", "jsonpath"),
        ("kubectl drain a --ignore-daemonset", "Did you mean '--ignore-daemonsets'"),
        ("kubectl get secrets", "'secrets'"),
        ("kubectl scale deploy web --replicas=many", "--replicas"),
        ("kubectl get 'pods", "not closed"),
        ("kubectl get pods |", "not finished"),
        ("sleep soon", "sleep"),
    ],
)
def test_anything_else_is_refused_by_name_before_a_line_runs(line, named, monkeypatch):
    monkeypatch.setattr("kubeplace.questions.kubectl.script.Session", None)
    with pytest.raises(kp.InputError) as error:
        kp.kubectl(WEB, f"kubectl cordon a\n{line}")
    assert named in str(error.value) and error.value.line == 2


def test_it_starts_no_process_opens_no_socket_and_repeats_itself(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    monkeypatch.setattr(socket, "socket", None)
    lines = "k rollout restart deploy/web; k drain a; k get all -o wide; k get events"
    first, again = kp.kubectl(WEB, lines), kp.kubectl(WEB, lines)
    assert first.output == again.output == pickle.loads(pickle.dumps(first)).output
    assert "node/a drained" in first.output and not WEB.nodes["cordoned"].any()


def test_an_error_is_printed_and_is_a_problem():
    done = kp.kubectl(WEB, "kubectl cordon c && kubectl cordon a && kubectl cordon a\nkubectl cordon b")
    assert done.output == 'Error from server (NotFound): nodes "c" not found\nnode/b cordoned\n'
    assert done.verdict == "stuck" and done.problems[0].startswith("kubectl cordon c failed")
    assert json.dumps(done.to_dict())


def test_a_result_is_continued_with_its_timers():
    tainted = kp.kubectl(placed(node("a"), PATIENT), "kubectl taint nodes a repair:NoExecute; sleep 90")
    assert rows(kp.kubectl(tainted, "sleep 9; kubectl get pods").output)[1] == ["patient", "1/1", "Running", "0", "99s"]
    later = kp.kubectl(tainted, "sleep 10; kubectl get pods; kubectl events --for pod/patient")
    assert "Terminating" in later.output and "TaintManagerEviction" in later.output
    assert kp.kubectl(later, "sleep 30").cluster.pods.empty


def test_a_pod_that_is_starting_in_the_end_state_still_becomes_ready():
    started = kp.kubectl(WEB, "kubectl run new --image=app; kubectl get pod new")
    assert rows(started.output)[2][:3] == ["new", "0/1", "Running"]
    assert kp.kubectl(started.cluster, "kubectl wait pod/new --for=condition=ready").run.end == 30


def test_a_drain_is_the_drain_of_simulate():
    budget = "kubectl create pdb web --selector app=web --max-unavailable 1"
    cluster = kp.kubectl(placed(node("a"), workload("Deployment", "web", 3)).apply(node("b")), budget).cluster
    done, run = kp.kubectl(cluster, "kubectl drain a"), kp.simulate(cluster, [kp.at(0).drain("a")])
    assert done.run.end == run.events.query("event == 'drained'")["time"].item() > 60
    assert done.run.evicted["time"].tolist() == run.evicted["time"].tolist()


def test_a_blocked_drain_is_stopped_and_evicts_nothing_later():
    done = kp.kubectl(
        WEB, "k create pdb web --selector=app=web --min-available=2; k drain a; k delete pdb web; sleep 99"
    )
    assert "would wait for ever" in done.output and "default/web allows no disruption" in done.output
    assert done.run.evicted.empty and not done.ok


@pytest.mark.parametrize(
    ("flags", "seconds"), [("", 30), ("--grace-period=90", 90), ("--now", 1), ("--force", 0), ("--wait=false", 0)]
)
def test_delete_waits_for_the_grace_period(flags, seconds):
    assert kp.kubectl(WEB, f"kubectl delete pods --all {flags}").run.end == seconds


def test_a_rollout_that_does_not_fit_misses_its_deadline_and_is_undone():
    stuck = kp.kubectl(WEB, "kubectl set resources deploy web --requests=cpu=9; kubectl rollout status deploy web")
    assert stuck.output.endswith('error: deployment "web" exceeded its progress deadline\n') and stuck.run.end == 600
    undone = kp.kubectl(stuck, "kubectl rollout undo deploy web; kubectl rollout status deploy web")
    assert undone.ok and set(undone.cluster.pods["pod"]) == set(WEB.pods["pod"])


def test_apply_removes_what_the_manifest_no_longer_has():
    pinned = workload("Deployment", "web", 2, nodeSelector={"disk": "none"})
    free = applying(workload("Deployment", "web", 2)) + "kubectl rollout status deploy/web"
    assert kp.kubectl(kp.load(node("a"), pinned), free).ok
    assert kp.kubectl(kp.load(node("a")), applying(pinned) + free).ok


def test_a_change_to_a_dropped_field_starts_one_rollout():
    changed = applying(workload("Deployment", "web", 2, containers=[{"name": "app", "image": "app:1", "args": ["-v"]}]))
    assert kp.kubectl(WEB, changed * 2).output == "deployment.apps/web configured\ndeployment.apps/web unchanged\n"


def test_pods_that_a_quota_refuses_do_not_exist():
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"pods": "2"}}}
    done = kp.kubectl(
        WEB, applying(quota) + "k scale deploy web --replicas=3; k get pods -o name; k run x --image=x; k describe rs"
    )
    assert done.output.count("\npod/web-") == 2 and 'pods "x" is forbidden' in done.output
    assert "FailedCreate" in done.output and not done.ok


def test_everything_can_be_deleted():
    done = kp.kubectl(WEB, "k delete all --all; k wait --for=delete deploy/web; k delete ns default; k get pods")
    assert done.problems == done.run.problems and done.run.at(done.run.end).pods.empty


def test_a_pod_that_leaves_its_selector_is_no_all_clear():
    assert kp.kubectl(WEB, "kubectl label pods --all app=other --overwrite").verdict == "not_checked"
    assert kp.kubectl(WEB, "kubectl label pods --all tier=other").ok


@pytest.mark.parametrize("patch", ['[{"op": "add", "path": "", "value": 1}]', '[{"op": "test"}]', "[1]", "{}", "["])
def test_a_bad_json_patch_is_an_error(patch):
    assert " failed: " in kp.kubectl(WEB, f"kubectl patch deploy web --type=json -p '{patch}'").problems[0]


def test_text_stays_text_and_secrets_are_not_shown():
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"key": "hunter2"}}
    lines = "k run x --image='<b>\x1b[2J```' --env KEY=hunter2 -- hunter2; k describe pod x"
    lines += "; k get pod x -o yaml; k get pod '<i>'"
    done = kp.kubectl(WEB, applying(secret) + lines)
    page, markdown = done._repr_html_(), done.to_markdown()
    assert "&lt;b&gt;" in page and "<i>" not in page and "\x1b" not in done.output and "\n````\n" in markdown
    assert "secret/s created" in done.output and "hunter2" not in page + markdown + repr(done) + str(done.to_dict())


@pytest.mark.parametrize(("line", "has_picture"), [("get pods", False), ("cordon a", True), ("drain a", True)])
def test_a_picture_shows_only_a_change(line, has_picture):
    assert ("<img" in kp.kubectl(WEB, f"kubectl {line}")._repr_html_()) == has_picture


@pytest.mark.parametrize(
    "name", ["dedicated-gpu", "gpu-pools", "nearly-full", "data-platform", "gpu-claims", "spark-and-ray", "shared-gpus"]
)
def test_every_example_can_be_listed_and_described(name):
    cluster = kp.example(name)
    kinds = ",".join({each["kind"] for each in cluster.manifests()} - {"ConfigMap"})
    done = kp.kubectl(cluster, f"k get {kinds} -A -o wide; k get all -A -o json; k describe {kinds} -A")
    assert done.problems == done.run.problems
    assert all(f"node/{each} " in done.output for each in cluster.nodes["node"])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_commands_of_each_fix_run_and_free_the_pod(case):
    cluster = kp.schedule(kp.load(case.stages[0])).cluster
    for stage in case.stages[1:]:
        cluster = kp.kubectl(cluster, applying(*stage) + "sleep 10m").cluster
    fixes = kp.explain(cluster, case.stuck).fixes
    assert fixes
    for fix in fixes:
        if "# kubectl cannot" not in fix.command and " > " not in fix.command:
            done = kp.kubectl(cluster, f"{fix.command}\nsleep 10m")
            assert done.problems == done.run.problems, done
            assert len(done.run.pending) <= len(kp.simulate(fix.cluster).pending), done


@pytest.fixture
def shell():
    shell = InteractiveShell.instance()
    shell.user_ns["cluster"] = WEB
    yield shell
    InteractiveShell.clear_instance()


def test_the_lesson_practises_with_the_magic(shell):
    lesson = nbformat.read(Path(__file__).parents[3] / "notebooks/02-taints-and-tolerations.ipynb", as_version=4)
    shell.user_ns["cluster"] = kp.example("dedicated-gpu")
    _, tainted, described, opened = (
        shell.run_cell(cell.source).result for cell in lesson.cells if cell.source[0] == "%"
    )
    assert [row[2] for row in rows(tainted.output)[-2:]] == ["Running", "Pending"]
    assert "team=data:NoSchedule" in described.output and "untolerated taint" in described.output
    assert [row[:3] for row in rows(opened.output)[-2:]] == [["ours", "1/1", "Running"], ["theirs", "1/1", "Running"]]


@pytest.mark.parametrize(
    ("line", "said"), [("clutser", "Did you mean 'cluster'"), ("as cluster", "another name"), ("a b", "Write")]
)
def test_the_magic_says_what_its_first_line_needs(shell, line, said):
    shell.run_line_magic("load_ext", "kubeplace")
    with pytest.raises(kp.InputError, match=said):
        shell.run_cell_magic("kubectl", line, "kubectl get pods")


def test_import_loads_neither_ipython_nor_the_verbs():
    code = "import sys, kubeplace; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"IPython", "kubeplace.questions.kubectl.grammar"} & set(loaded)
