"""Each line runs here and in the real kubectl, against a real control plane, and must print the same."""

import re
import shlex
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from builders import node, pod, workload

import kubeplace as kp
from conformance.controlplane import ApiError, path_of
from kubeplace.core.io import as_yaml

TRIES = 4
CONTROLLERS = "deployment,replicaset,statefulset,daemonset,job,disruption,namespace,taint-eviction-controller"
DEFAULT = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "uid": "1"}}
ON_A = {"nodeSelector": {"disk": "ssd"}}
TOLERATES = [{"key": "dedicated", "operator": "Equal", "value": "gpu", "effect": "NoSchedule"}]
SERVER = {"name": "app", "image": "app:1", "resources": {"limits": {"cpu": "500m", "memory": "1Gi"}}}
FILES = {
    "pods": [
        pod("gpu", {"team": "ml"}, tolerations=TOLERATES, containers=[SERVER], **ON_A),
        pod("plain", {"team": "web"}, **ON_A),
    ],
    "web": [workload("Deployment", "web", 2, **ON_A)],
    "bigger": [workload("Deployment", "web", 3, cpu="200m")],
    "others": [workload("StatefulSet", "db", 2, **ON_A), workload("DaemonSet", "agent", **ON_A)],
    "scratch": [pod("scratch", volumes=[{"name": "tmp", "emptyDir": {}}], **ON_A)],
    "moved": [pod("plain", {"team": "web"}, nodeSelector={"disk": "hdd"})],
    "settings": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"a": "b"}}],
}
SCRIPTS = {
    "taints and pods": """
        kubectl get pods
        kubectl get nodes -o wide --show-labels
        kubectl taint nodes a dedicated=gpu:NoSchedule
        kubectl taint nodes a dedicated=cpu:NoSchedule
        kubectl taint node a dedicated=gpu:NoSchedule --overwrite
        kubectl taint nodes a missing:NoSchedule-
        kubectl taint nodes a missing-
        kubectl taint nodes c x=y:NoSchedule
        kubectl taint nodes a
        kubectl apply -f pods.yaml
        kubectl apply -f pods.yaml
        kubectl apply -f absent.yaml
        kubectl create -f pods.yaml
        kubectl apply -f settings.yaml
        kubectl get pods -o wide
        kubectl get po -A -l team=ml -L team
        kubectl get pods gpu nothing
        kubectl get pod/gpu node/a
        kubectl get pods --field-selector=status.phase=Pending -o name
        kubectl get pods --no-headers --sort-by=.metadata.name -n default
        kubectl get nodes -o custom-columns=NAME:.metadata.name,TAINTS:.spec.taints,KEYS:.spec.taints[*].key
        kubectl get pod gpu -o yaml
        kubectl get node a -o json
        kubectl describe node a
        kubectl describe pod gpu
        kubectl describe pod pla
        kubectl describe pod nothing
        kubectl get events --field-selector reason=FailedScheduling
        kubectl wait --for=condition=Ready pod/plain --timeout=1s
        kubectl taint nodes a dedicated=gpu:NoSchedule-
        kubectl wait --for=condition=Ready pod/plain
        kubectl apply -f moved.yaml
        kubectl patch pod gpu --type=json -p '[{"op": "remove", "path": "/spec/tolerations/0"}]'
        kubectl patch pod gpu --type=json -p '[{"op": "remove", "path": "/spec/nothing"}]'
        kubectl label nodes a disk=hdd
        kubectl label nodes b zone=z
        kubectl label nodes b zone=z
        kubectl label nodes b zone-
        kubectl label nodes b zone-
        kubectl label pod gpu team=web --overwrite
        kubectl run one --image=nginx --labels=a=b
        kubectl run one --image=nginx
        kubectl run two --image=nginx -n nowhere
        kubectl run two --image=nginx --dry-run=client -o yaml
        kubectl delete pod one
        kubectl delete pod one
        kubectl delete pod one --ignore-not-found
        kubectl delete pods
        kubectl delete pods -l no=match
        kubectl delete pod plain --force --grace-period=0
        kubectl delete -f pods.yaml
    """,
    "workloads": """
        kubectl apply -f web.yaml -f others.yaml
        kubectl rollout status deployment/web
        kubectl rollout status sts/db
        kubectl rollout status ds agent
        kubectl get deploy,sts,ds,rs -o wide
        kubectl describe deployment web
        kubectl describe sts db
        kubectl describe ds agent
        kubectl describe rs
        kubectl get deploy web -o yaml
        kubectl rollout undo deploy/web
        kubectl scale deploy web --replicas 4
        kubectl scale deploy nothing --replicas=4
        kubectl scale deploy/web --current-replicas=9 --replicas=1
        kubectl scale ds/agent --replicas=1
        kubectl set resources deploy/web --requests=cpu=50m --limits=cpu=1
        kubectl set resources deploy/web --requests=cpu=50m
        kubectl rollout status deploy/web
        kubectl set image deploy/web nothing=app:2
        kubectl set image deploy/web '*=app:2'
        kubectl rollout status deploy/web
        kubectl rollout undo deploy/web
        kubectl rollout status deploy/web
        kubectl rollout history deploy/web
        kubectl rollout undo deploy/web --to-revision=9
        kubectl rollout undo deploy/web --to-revision=4
        kubectl rollout pause deploy/web
        kubectl rollout pause deploy/web
        kubectl rollout pause sts/db
        kubectl rollout restart deploy/web
        kubectl rollout undo deploy/web
        kubectl rollout resume deploy/web
        kubectl rollout resume deploy/web
        kubectl rollout restart deploy/web
        kubectl rollout status deploy/web
        kubectl apply -f bigger.yaml
        kubectl wait --for=condition=Available deploy/web
        kubectl get deploy -o custom-columns=N:.spec.replicas,R:.spec.template.spec.containers[0].resources
        kubectl get deploy -o custom-columns=S:.spec.template.spec.nodeSelector
        kubectl patch deploy web -p '{"spec": {"replicas": 1}}'
        kubectl patch deploy web -p '{"spec": {"replicas": 1}}'
        kubectl create deployment api --image=example.com/team/api:1 --replicas=2
        kubectl create deployment api --image=api
        kubectl create deploy big --image=big --dry-run=client -o yaml
        kubectl create namespace team
        kubectl create ns team
        kubectl create priorityclass high --value=100
        kubectl get pc high
        kubectl create job once --image=busybox -n team
        kubectl get jobs -n team
        kubectl delete deploy api
        kubectl get deploy api
    """,
    "drains": """
        kubectl apply -f web.yaml -f others.yaml -f scratch.yaml
        kubectl create pdb web --selector=app=web --min-available=2
        kubectl get deploy,sts,ds,pdb
        kubectl cordon b
        kubectl cordon b
        kubectl get nodes
        kubectl drain b
        kubectl uncordon b
        kubectl uncordon b
        kubectl cordon c
        kubectl drain a
        kubectl drain a --ignore-daemonsets --delete-emptydir-data
        kubectl drain a --ignore-daemonsets --delete-emptydir-data --force --dry-run=client
        kubectl drain a --ignore-daemonsets --delete-emptydir-data --force --grace-period=0 --timeout=3s
        kubectl delete pdb web
        kubectl drain a --ignore-daemonsets=true
        kubectl delete node b
    """,
}


@contextmanager
def kubelets(plane):
    """Start and stop pods at once."""
    stop = threading.Event()

    def sync():
        while not stop.wait(0.1):
            for each in plane.call("GET", "/api/v1/pods")["items"]:
                path = path_of(each | {"apiVersion": "v1", "kind": "Pod"})
                with suppress(ApiError):
                    if "deletionTimestamp" in each["metadata"]:
                        plane.call("DELETE", f"{path}?gracePeriodSeconds=0")
                    elif "nodeName" in each["spec"] and each["status"]["phase"] == "Pending":
                        running = {"ready": True, "state": {"running": {}}}
                        containers = [running | {"name": c["name"]} for c in each["spec"]["containers"]]
                        ready = [{"type": "Ready", "status": "True"}]
                        status = {"phase": "Running", "conditions": ready, "containerStatuses": containers}
                        status["startTime"] = each["metadata"]["creationTimestamp"]
                        status["conditions"] += each["status"].get("conditions", [])
                        plane.call("PATCH", f"{path}/status", {"status": status})

    thread = threading.Thread(target=sync)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def comparable(line, text):
    """Without ages, generated names, and what goes by the order of goroutines."""
    text = re.sub(r"web-\w{8,10}(-\w{5})?|agent-\w{5}|(?<=pod-template-hash=)\w+", "GENERATED", text)
    text = re.sub(r"\d{4}-\d\d-\d\dT[\d:]+Z", "DATE", text)
    text = re.sub(r"\b\d+[smh](\d+s)?\b(?=  |$)", "AGE", text, flags=re.MULTILINE)
    lines = [each.rstrip() for each in text.splitlines() if "kubeplace.dev" not in each]
    if (
        "GENERATED" in text
        or "AGE" in text
        or " describe " in line
        or " history " in line
        or re.search("yaml$|json$", line)
    ):
        lines = [" ".join(each.split()) for each in lines]
    if " drain " in line:
        return {tuple(sorted(re.split(r"[][,:; ]+", each))) for each in lines}
    if " rollout status " in line:
        return lines[-1:]
    return lines[:1] if "pod updates may not" in text else lines


def agree(line, ours, theirs):
    """We print only a part of a description or a manifest."""
    ours, theirs = comparable(line, ours), comparable(line, theirs)
    if " describe " in line:
        rest = iter(theirs)
        return all(
            any(f"{other} ".startswith(f"{each} ") or other == each for other in rest) or not each for each in ours
        )
    if re.search("-o (yaml|json)", line):
        return {each.strip("- ,") for each in ours} - {"annotations:"} <= {each.strip("- ,") for each in theirs}
    return ours == theirs


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_real_kubectl_prints_the_same(script, control_plane, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, objects in FILES.items():
        (tmp_path / f"{name}.yaml").write_text("---\n".join(map(as_yaml, objects)))
    nodes = [node("a", labels={"disk": "ssd"}), node("b", labels={"node-role.kubernetes.io/worker": ""})]
    for each in nodes:
        each["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
    done, differences = kp.kubectl(kp.load(nodes, DEFAULT), "", startup=0), []
    with control_plane() as plane, kubelets(plane):
        plane.start_scheduler()
        plane.start_controllers(f"--controllers={CONTROLLERS}")
        for each in nodes:
            plane.create(each)
        for line in map(str.strip, SCRIPTS[script].strip().splitlines()):
            done, words = kp.kubectl(done, line), shlex.split(line)[1:]
            command = [plane.bin / "kubectl", f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={plane.dir}/c", *words]
            # A read is repeated until the controllers have caught up.
            for _ in range(TRIES if words[0] in ("get", "describe") else 1):
                real = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=60)
                has_failed = any(" failed: " in problem for problem in done.problems)
                if agree(line, done.output, real.stdout) and has_failed == bool(real.returncode):
                    break
                time.sleep(0.5)
            else:
                differences.append(f"$ {line}\n{done.output}--- but kubectl ({real.returncode}) ---\n{real.stdout}")
    assert not differences, "\n".join(differences)
