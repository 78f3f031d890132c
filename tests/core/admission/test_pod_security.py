"""Pod Security admission, against a real API server and in the verdicts."""

import copy
from datetime import date

import pytest
from builders import node, pod, workload

import kubeplace as kp
from conformance.controlplane import ApiError

CONFINED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def without(field):
    return {name: value for name, value in CONFINED.items() if name != field}


def context(**fields):
    return {"securityContext": CONFINED | fields}


# What the container has, what the pod has, and the strictest level that they meet.
CASES = [
    ({}, {}, "baseline"),
    (context(), {}, "restricted"),
    *(({"securityContext": without(field)}, {}, "baseline") for field in CONFINED),
    ({"securityContext": without("runAsNonRoot")}, {"securityContext": {"runAsNonRoot": True}}, "restricted"),
    (context(), {"securityContext": {"runAsNonRoot": False}}, "baseline"),
    (context(runAsNonRoot=False), {"securityContext": {"runAsNonRoot": True}}, "baseline"),
    (context(runAsUser=0), {}, "baseline"),
    (context(), {"securityContext": {"runAsUser": 0}}, "baseline"),
    (
        {"securityContext": without("seccompProfile")},
        {"securityContext": {"seccompProfile": {"type": "RuntimeDefault"}}},
        "restricted",
    ),
    (context(), {"securityContext": {"seccompProfile": {"type": "Unconfined"}}}, "privileged"),
    (context(appArmorProfile={"type": "Unconfined"}), {}, "privileged"),
    (context(capabilities={"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}), {}, "restricted"),
    (context(capabilities={"drop": ["ALL"], "add": ["CHOWN"]}), {}, "baseline"),
    (context(capabilities={"drop": ["ALL"], "add": ["NET_ADMIN"]}), {}, "privileged"),
    ({"securityContext": {"privileged": True}}, {}, "privileged"),
    (context(seLinuxOptions={"type": "container_t", "level": "s0"}), {}, "restricted"),
    (context(seLinuxOptions={"type": "spc_t"}), {}, "privileged"),
    (context(procMount="Unmasked"), {"hostUsers": False}, "privileged"),
    (context() | {"ports": [{"containerPort": 80, "hostPort": 80}]}, {}, "privileged"),
    (context() | {"livenessProbe": {"tcpSocket": {"port": 80, "host": "db"}}}, {}, "privileged"),
    *((context(), {field: True}, "privileged") for field in ("hostNetwork", "hostPID", "hostIPC")),
    (context(), {"volumes": [{"name": "v", "hostPath": {"path": "/x"}}]}, "privileged"),
    (context(), {"volumes": [{"name": "v", "nfs": {"server": "s", "path": "/x"}}]}, "baseline"),
    (context(), {"volumes": [{"name": "v", "emptyDir": {}}, {"name": "w"}]}, "restricted"),
    (context(), {"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_rmem", "value": "1"}]}}, "restricted"),
    (context(), {"securityContext": {"sysctls": [{"name": "net.core.somaxconn", "value": "1"}]}}, "privileged"),
    (context(), {"initContainers": [{"name": "init", "image": "x"}]}, "baseline"),
    ({"securityContext": {"runAsNonRoot": True}}, {"os": {"name": "windows"}}, "restricted"),
]
LEVELS = ["privileged", "baseline", "restricted"]


def namespace(level, name=None):
    labels = {"pod-security.kubernetes.io/enforce": level}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name or level, "labels": labels}}


def pod_in(level, container, spec):
    spec = {"containers": [{"name": "app", "image": "x", **container}], **spec}
    return copy.deepcopy(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": level}, "spec": spec}
    )


@pytest.mark.parametrize(("container", "spec", "strictest"), CASES)
def test_a_pod_plainly_fits_only_up_to_the_level_that_it_meets(container, spec, strictest):
    cluster = kp.load(node("n"), *map(namespace, LEVELS), kubernetes="1.34")  # as the API server below
    verdicts = [kp.explain(cluster.apply(pod_in(level, container, spec)), f"{level}/p").verdict for level in LEVELS]
    met = LEVELS.index(strictest) + 1
    assert verdicts == ["fits"] * met + ["not_checked"] * (3 - met)


def test_the_api_server_admits_the_same_pods(control_plane):
    def is_admitted(manifest):
        try:
            plane.call("POST", f"/api/v1/namespaces/{manifest['metadata']['namespace']}/pods?dryRun=All", manifest)
        except ApiError as error:
            assert "violates PodSecurity" in str(error)
            return False
        return True

    with control_plane() as plane:
        for level in LEVELS:
            plane.create(namespace(level))
        met = [[level for level in LEVELS if is_admitted(pod_in(level, *case[:2]))][-1] for case in CASES]
    assert met == [strictest for _, _, strictest in CASES]


def test_the_doubt_outlives_a_save_and_ends_with_a_mended_manifest(tmp_path):
    lax, confined = workload("Deployment", "api", 1), workload("Deployment", "api", 1)
    confined["spec"]["template"]["spec"]["containers"][0]["securityContext"] = CONFINED
    cluster = kp.load(node("n"), namespace("restricted", "default"))

    def saved(cluster):
        cluster.save(tmp_path / "saved.yaml")
        return kp.load(tmp_path / "saved.yaml")

    def verdict(cluster):
        return kp.explain(cluster, "deployment/default/api").verdict

    assert verdict(saved(cluster.apply(lax))) == "not_checked"
    assert verdict(saved(cluster.apply(lax)).apply(confined)) == "fits"
    assert verdict(saved(cluster.apply(confined))) == "fits"
    assert "does not set runAsNonRoot" in kp.check(cluster, lax).unchecked[0]
    running = kp.schedule(cluster.apply(confined)).cluster
    confined["spec"]["template"]["spec"]["containers"][0]["image"] = "app:2"
    assert kp.check(running, confined).ok


def test_a_stricter_level_over_running_workloads_is_not_checked():
    running = kp.schedule(
        kp.load(node("n"), namespace("baseline", "default"), workload("Deployment", "api", 1))
    ).cluster
    assert kp.check(running, namespace("privileged", "default")).ok
    assert "restricted level" in kp.check(running, namespace("restricted", "default")).unchecked[0]


def test_fields_of_any_type_do_not_crash_a_load():
    odd = pod("odd", securityContext=["x"])
    odd["spec"]["containers"][0] |= {"securityContext": {"capabilities": {"add": [["a"]], "drop": 3}}, "lifecycle": 1}
    assert kp.explain(kp.load(node("n"), namespace("baseline", "default"), odd), "default/odd").verdict == "not_checked"


def test_pods_that_are_loaded_together_are_each_judged_as_written():
    pods = {name: pod_in("baseline", {}, {}) for name in ("plain", "privileged", "unconfined", "dated", "twin")}
    pods["privileged"]["spec"]["containers"][0]["securityContext"] = {"privileged": True}
    pods["unconfined"]["metadata"]["annotations"] = {"container.apparmor.security.beta.kubernetes.io/app": "unconfined"}
    pods["dated"]["spec"] |= {"hostPID": True, "dnsConfig": date(2026, 1, 1)}
    for name, manifest in pods.items():
        manifest["metadata"]["name"] = name
    cluster = kp.load(node("n"), namespace("baseline"), *pods.values())
    assert [name for name in pods if kp.explain(cluster, f"baseline/{name}").verdict == "fits"] == ["plain", "twin"]
